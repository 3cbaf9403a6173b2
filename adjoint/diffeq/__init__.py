"""Solvers for ordinary and stochastic differential equations.

They are ordinary Python, which adjoint differentiates and compiles together with the user's functions.
"""

from adjoint.diffeq.events import Ending, solve_until
from adjoint.diffeq.model import SolverError
from adjoint.diffeq.ode import odeint
from adjoint.diffeq.sde import sdeint

__all__ = ["Ending", "SolverError", "odeint", "sdeint", "solve_until"]

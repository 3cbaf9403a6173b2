"""`odeint`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from adjoint.diffeq import tables
from adjoint.diffeq.adjoints import solve
from adjoint.diffeq.model import Model, prepare
from adjoint.diffeq.runge_kutta import Explicit, Rosenbrock
from adjoint.diffeq.steps import Adaptive, Fixed

METHODS = ("euler", tables.EULER), ("rk4", tables.RK4), ("dopri5", tables.DOPRI5), ("rosenbrock", tables.ROSENBROCK)


def _table(method: str) -> tables.Table:
    for name, table in METHODS:
        if name == method:
            return table
    raise ValueError(f"method must be 'euler', 'rk4', 'dopri5' or 'rosenbrock', not {method!r}")


def make_solver(model: Model, ts: Any, method: str, dt: Any, rtol: Any, atol: Any, max_steps: int) -> Any:
    table = _table(method)
    scheme = Rosenbrock(table) if table.gamma else Explicit(table)
    if table.error:
        return Adaptive(scheme, model.shape, dt, rtol, atol, max_steps)
    if dt is None:
        raise ValueError(f"the method {method!r} takes fixed steps, so it needs dt")
    return Fixed(scheme, ts, dt)


def odeint(
    f: Callable[..., Any],
    y0: Any,
    ts: Any,
    args: Any = (),
    method: str = "dopri5",
    dt: float | None = None,
    rtol: float = 1e-6,
    atol: Any = 1e-9,
    adjoint: str = "checkpoint",
    max_steps: int = 10_000_000,
) -> Any:
    """Solve `dy/dt = f(t, y, *args)` from `y0` at `ts[0]`. The result has the shape `(len(ts), *y0.shape)`.

    `"euler"` and `"rk4"` take steps of at most `dt`. `"dopri5"` and, for stiff problems, `"rosenbrock"` choose up to
    `max_steps` steps by `rtol` and `atol`, starting with `dt` if it is given. `adjoint` says how reverse mode gets the
    states back: `"direct"` keeps them all, `"checkpoint"` a few, and `"backsolve"`, which is approximate, none.
    """
    model, y, times = prepare(f, None, y0, ts, args)
    return solve(make_solver(model, times, method, dt, rtol, atol, max_steps), model, y, times, adjoint)

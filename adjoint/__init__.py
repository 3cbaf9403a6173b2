"""Source-transforming automatic differentiation of ordinary Python and NumPy."""

from adjoint.api.annotations import Active, BatchDuplicated, Const, Duplicated, DuplicatedNoNeed, Mode, make_zero
from adjoint.api.autodiff import autodiff, autodiff_thunk
from adjoint.api.derivatives import differentiable, grad, jvp, stop_gradient, value_and_grad, vjp
from adjoint.api.matrices import hessian, hvp, jacobian
from adjoint.diagnostics.nonfinite import debug_nans
from adjoint.errors import ActivityError, AdjointError, NonFiniteError, SourceError, UnsupportedError

__version__ = "0.1.0"

Forward, Reverse, ReverseWithPrimal = Mode.Forward, Mode.Reverse, Mode.ReverseWithPrimal

__all__ = [
    "Active",
    "ActivityError",
    "AdjointError",
    "BatchDuplicated",
    "Const",
    "Duplicated",
    "DuplicatedNoNeed",
    "Forward",
    "NonFiniteError",
    "Reverse",
    "ReverseWithPrimal",
    "SourceError",
    "UnsupportedError",
    "autodiff",
    "autodiff_thunk",
    "debug_nans",
    "differentiable",
    "grad",
    "hessian",
    "hvp",
    "jacobian",
    "jvp",
    "make_zero",
    "stop_gradient",
    "value_and_grad",
    "vjp",
]


def load_ipython_extension(shell: object) -> None:
    """What `%load_ext adjoint` runs."""
    from adjoint.notebook import register

    register(shell)

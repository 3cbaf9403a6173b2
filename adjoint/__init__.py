"""Source-transforming automatic differentiation of ordinary Python and NumPy."""

# ruff: noqa: E402
from adjoint.support import importing as _importing

_importing.install()

from adjoint.api.annotations import Active, BatchDuplicated, Const, Duplicated, DuplicatedNoNeed, Mode, make_zero
from adjoint.api.autodiff import autodiff, autodiff_thunk
from adjoint.api.checkpoints import checkpoint, checkpointed
from adjoint.api.checks import check_grads
from adjoint.api.custom import custom_jvp, custom_vjp, opaque, register_elementwise, registered_elementwise
from adjoint.api.derivatives import differentiable, grad, jvp, stop_gradient, value_and_grad, vjp
from adjoint.api.implicit import implicit
from adjoint.api.matrices import hessian, hvp, jacobian
from adjoint.api.threads import set_num_threads
from adjoint.api.ways_out import by_differences, inactive, obstacles, substitute
from adjoint.diagnostics.nonfinite import debug_nans
from adjoint.driver import dispatch as _dispatch
from adjoint.runtime.derivatives import dynamic as _dynamic
from adjoint.runtime.derivatives.converted import closure_convert
from adjoint.runtime.derivatives.rule_calls import is_active
from adjoint.runtime.threads import get_num_threads, prange
from adjoint.support.errors import (
    ActivityError,
    AdjointError,
    GradientMismatch,
    NonFiniteError,
    SourceError,
    UnsupportedError,
)
from adjoint.support.suspicion import SuspectDerivativeWarning

__version__ = "0.1.0"

_dynamic.use_compiler(_dispatch.compiled_call)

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
    "GradientMismatch",
    "NonFiniteError",
    "Reverse",
    "ReverseWithPrimal",
    "SourceError",
    "SuspectDerivativeWarning",
    "UnsupportedError",
    "autodiff",
    "autodiff_thunk",
    "by_differences",
    "checkpoint",
    "checkpointed",
    "check_grads",
    "closure_convert",
    "custom_jvp",
    "custom_vjp",
    "debug_nans",
    "differentiable",
    "get_num_threads",
    "grad",
    "hessian",
    "hvp",
    "implicit",
    "inactive",
    "is_active",
    "jacobian",
    "jvp",
    "make_zero",
    "obstacles",
    "opaque",
    "prange",
    "register_elementwise",
    "registered_elementwise",
    "set_num_threads",
    "stop_gradient",
    "substitute",
    "value_and_grad",
    "vjp",
]


def load_ipython_extension(shell: object) -> None:
    """What `%load_ext adjoint` runs."""
    from adjoint.notebook import register

    register(shell)

"""The functions and classes that generated code uses.

Generated source imports the names below from here, wherever they are defined, so saved dumps depend on this list:
add to it, and remove nothing that has been released.
"""

# ruff: noqa: F401
from adjoint.runtime.arrays.operations import (
    accumulate,
    add_stack,
    address,
    broadcast,
    detach,
    diagonal,
    fresh,
    make_complex,
    mirror,
    mirrored_copy,
    scale,
    scaled_matmul,
    sum_to,
    viewable,
)  # fmt: skip
from adjoint.runtime.checks import attempt, require_assignable, require_disjoint
from adjoint.runtime.derivatives.dynamic import call
from adjoint.runtime.derivatives.residual import Residual, run_sweep
from adjoint.runtime.derivatives.rule_calls import as_derivative, wrong_shape
from adjoint.runtime.derivatives.shadows import Shadows, add_all, assemble, clear_all, read_all
from adjoint.runtime.derivatives.tape import Tape
from adjoint.runtime.objects.structure import build, build_function, refill, set_field
from adjoint.runtime.objects.syntax import (
    concatenate,
    enter_context,
    exception,
    exit_context,
    format_value,
    make_dict,
    make_list,
    make_tuple,
    unpack,
)  # fmt: skip

"""For `debug_nans`: checks each product of the chain rule where it is made."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from adjoint.ir.nodes import Function
from adjoint.ir.operations import Primitive, Role, is_map
from adjoint.ir.rewrite import rewrite_program
from adjoint.runtime.checks import debugging
from adjoint.support.errors import NonFiniteError


@contextmanager
def debug_nans() -> Iterator[None]:
    """Inside, a derivative raises `NonFiniteError` at the first line that makes it NaN or infinite."""
    token = debugging.set(True)
    try:
        yield
    finally:
        debugging.reset(token)


def check_products(function: Function) -> None:
    for builder, op in rewrite_program(function):
        builder.keep(op)
        if is_map(op, "scale") or isinstance(op, Primitive) and op.name == "scaled_matmul":
            builder.foreign(require_finite, [op.result, *op.args], [], Role.DISCARDS)


def require_finite(product: Any, derivative: Any, partial: Any) -> None:
    bad = ~np.isfinite(product)
    if not np.any(bad):
        return
    index = tuple(map(int, np.argwhere(bad)[0])) if np.ndim(bad) else ()
    try:
        first, second = (np.broadcast_to(factor, np.shape(product))[index] for factor in (derivative, partial))
    except ValueError:
        first, second = derivative, partial
    raise NonFiniteError(
        f"a derivative becomes {np.asarray(product)[index]}{f' at index {index}' if index else ''}: "
        f"the chain rule multiplies {first} by this operation's slope, {second}",
        "Keep the operand away from where the slope is not finite, for example with np.where or a small offset.",
    )

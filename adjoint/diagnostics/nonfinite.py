"""For `debug_nans`: checks each product of the chain rule where it is made."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np

from adjoint.ir.builder import Builder
from adjoint.ir.kinds import Role
from adjoint.ir.nodes import Function
from adjoint.support.errors import NonFiniteError

debugging = ContextVar("debugging", default=False)


@contextmanager
def debug_nans() -> Iterator[None]:
    """Inside, a derivative raises `NonFiniteError` at the first line that makes it NaN or infinite."""
    token = debugging.set(True)
    try:
        yield
    finally:
        debugging.reset(token)


def check_products(function: Function) -> None:
    for block in list(function.blocks()):
        ops, block.ops = block.ops, []
        for op in ops:
            block.ops.append(op)
            if op.name in ("scale", "scaled_matmul"):
                Builder(block, op.position).foreign(require_finite, [op.result, *op.args], [], Role.DISCARDS)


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

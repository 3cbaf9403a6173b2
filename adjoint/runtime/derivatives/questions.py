"""Placeholder calls by which a definition asks about enclosing derivatives. `transform/questions.py` answers them."""

from __future__ import annotations

from typing import Any

from adjoint.support.errors import UnsupportedError


def derivative_order(order: int, *values: Any) -> int:
    """Each transform for which one of `values` is varied adds 1 to the constant `order`."""
    return order


def stays_unchanged(array: Any) -> None:
    """Marks a copy that stands for a view. If the array is written later, this becomes `changes_later`."""


def changes_later(array: Any) -> None:
    raise UnsupportedError(
        "this view of windows has no derivative, because its array is written afterwards", "Take it of a copy."
    )

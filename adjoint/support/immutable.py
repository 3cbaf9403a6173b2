"""Dataclasses that only mypy keeps from changing. Frozen ones are slower to define, and much slower to make."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TypeVar, dataclass_transform

T = TypeVar("T")


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
def immutable(cls: type[T]) -> type[T]:
    """Its instances compare and hash by their fields."""
    return dataclass(slots=True, unsafe_hash=True)(cls)


@dataclass_transform(eq_default=False, frozen_default=True, field_specifiers=(field,))
def immutable_object(cls: type[T]) -> type[T]:
    """Its instances compare by identity."""
    return dataclass(slots=True, eq=False)(cls)

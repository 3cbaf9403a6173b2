"""Emits calls of the run-time table that has the shadows of what Python objects hold."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from adjoint.ir.builder import Builder
from adjoint.ir.nodes import Value
from adjoint.ir.operations import Role
from adjoint.ir.types import BOOL, OBJECT, Type


def call_table(
    builder: Builder, table: Value, method: Callable[..., Any], *args: Value, result: Type | None = None
) -> Value:
    """Call a method of `Shadows`. Give its result, unboxed if it has the type `result`."""
    objects = [arg if arg.type in (OBJECT, BOOL) else builder.box(arg) for arg in args]
    [found] = builder.foreign(method, [table, *objects], [OBJECT], Role.SHADOWS)
    return builder.unbox(found, result) if result else found

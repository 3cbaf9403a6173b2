"""Checks the invariants of IR. A failure is a bug in the compiler, never in the user's program."""

from __future__ import annotations

import functools
import numbers
import types
import typing
from collections.abc import Callable, Sequence
from typing import Any

from adjoint.ir.nodes import Block, Constant, Function, Op, Value
from adjoint.ir.operations import Exit, If, Labeled, Raise, Untyped
from adjoint.ir.types import OBJECT


class InvalidIR(AssertionError):
    """A pass made IR that breaks an invariant."""


def verify(entry: Function) -> None:
    """Check a typed function and all that it reaches."""
    defined: set[Value] = set()
    for function in entry.reachable():
        _verify_block(function.body, set(), defined, _is_valid_typed)


def verify_untyped(body: Block) -> None:
    """Check what the front end makes of one function."""
    _verify_block(body, set(), set(), _is_valid_untyped)


def _verify_block(block: Block, visible: set[Value], defined: set[Value], is_valid: Callable[[Op], bool]) -> None:
    local: list[Value] = []

    def define(values: Sequence[Value], op: Op | None) -> None:
        for value in values:
            if value in defined or isinstance(value, Constant) or value.op is not op:
                raise InvalidIR(f"{value} is not assigned exactly once, at {op}")
            defined.add(value)
            visible.add(value)
            local.append(value)

    def use(values: Sequence[Value], user: object) -> None:
        for value in values:
            if value not in visible and not isinstance(value, Constant):
                raise InvalidIR(f"{user} uses {value} out of scope")

    define(block.params, None)
    for op in block.ops:
        use(op.args, op)
        for inner in op.blocks:
            _verify_block(inner, visible, defined, is_valid)
        _verify_attributes(op)
        try:
            valid = is_valid(op)
        except (IndexError, ValueError, AssertionError):
            # A named operand, the one result, or the dtype of either is missing.
            valid = False
        if not valid:
            raise InvalidIR(f"{op} has the wrong operands or results")
        define(op.results, op)
    use(block.yields, "a yield")
    visible.difference_update(local)


def _is_valid_typed(op: Op) -> bool:
    if type(op) is Op or isinstance(op, Untyped):
        return False
    return op.is_well_typed() and all(source.type == target.type for source, target in op.flows())


def _is_valid_untyped(op: Op) -> bool:
    if any(value.type != OBJECT for value in (*op.args, *op.results)):
        return False
    if isinstance(op, If):
        return len(op.args) == 1 and len(op.blocks) == 2 and not op.results
    return isinstance(op, Untyped | Labeled | Exit | Raise) and op.is_well_typed()


_annotations = functools.cache(typing.get_type_hints)


def _verify_attributes(op: Op) -> None:
    cls: type = type(op)
    for name, value in op.attributes().items():
        if not _has_type(value, _annotations(cls)[name]):
            raise InvalidIR(f"{op} has a value of the wrong type for `{name}`")


def _has_type(value: Any, annotation: Any) -> bool:
    origin, parts = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is None:
        return annotation is Any or isinstance(value, numbers.Integral if annotation is int else annotation)
    if origin is typing.Literal:
        return value in parts
    if origin in (typing.Union, types.UnionType):
        return any(_has_type(value, part) for part in parts)
    if not isinstance(value, origin):
        return False
    if origin is frozenset or origin is tuple and parts[-1] is ...:
        return all(_has_type(item, parts[0]) for item in value)
    return origin is not tuple or len(value) == len(parts) and all(map(_has_type, value, parts))

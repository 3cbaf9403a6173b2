"""Checks the invariants of IR. A failure is a bug in the compiler, never in the user's program."""

from __future__ import annotations

import functools
import numbers
import operator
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


def _verify_attributes(op: Op) -> None:
    tests = _tests_of(type(op))  # type: ignore[arg-type]
    for name, value in op.attributes().items():
        if not tests[name](value):
            raise InvalidIR(f"{op} has a value of the wrong type for `{name}`")


@functools.cache
def _tests_of(cls: type) -> dict[str, Callable[[Any], bool]]:
    return {name: _test_of(annotation) for name, annotation in typing.get_type_hints(cls).items()}


def _test_of(annotation: Any) -> Callable[[Any], bool]:
    """What tells whether a value has a type."""
    origin, parts = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is None:
        cls = object if annotation is Any else (int, numbers.Integral) if annotation is int else annotation
        return lambda value: isinstance(value, cls)
    if origin is typing.Literal:
        return parts.__contains__
    if origin is frozenset or origin is tuple and parts[-1] is ...:
        test = _test_of(parts[0])
        return lambda value: isinstance(value, origin) and all(map(test, value))
    if origin not in (typing.Union, types.UnionType, tuple):
        return lambda value: isinstance(value, origin)
    tests = [_test_of(part) for part in parts]
    if origin is tuple:
        return lambda value: (
            isinstance(value, tuple) and len(value) == len(tests) and all(map(operator.call, tests, value))
        )
    return lambda value: any(test(value) for test in tests)

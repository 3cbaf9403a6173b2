"""Finds the calls of Python that may have side effects, and so must not be run twice."""

from __future__ import annotations

from collections.abc import Collection, Iterator

from adjoint.ir.nodes import Block, Constant, Function, Op
from adjoint.ir.operations import DynamicCall, Foreign, Loop, Map, Raise, Role
from adjoint.primitives.definitions import role_of
from adjoint.support.errors import UnsupportedError


def may_have_effects(op: Op) -> bool:
    """Writes to arrays do not count here."""
    if not isinstance(op, Foreign):
        return isinstance(op, DynamicCall)
    callee = op.known_function
    makes_error = isinstance(callee, type) and issubclass(callee, BaseException)
    only_looks = op.role is Role.FORMATS or role_of(callee) is Role.DISCARDS
    return not (op.pure or makes_error or only_looks)


def _may_outgrow(op: Op) -> bool:
    """Whether machine code may fail at an operation where Python would go on with a wider number."""
    if isinstance(op, Raise):
        return bool(op.args) and not (isinstance(op.error, Constant) and op.error.value is not UnsupportedError)
    return isinstance(op, Map) and op.checks_overflow


def outgrows_before_effects(entry: Function, writes: Collection[Op]) -> bool:
    """Whether no number can outgrow its type after an effect, or after one of the `writes` that a caller sees."""
    is_safe = True
    # Whether an effect may have happened after a function, by whether one may have before it.
    after: dict[tuple[Function, bool], bool] = {}

    def visit(block: Block, is_dirty: bool) -> bool:
        nonlocal is_safe
        for op in block.ops:
            is_safe &= not (is_dirty and _may_outgrow(op))
            for callee in op.callees():
                if (key := (callee, is_dirty)) not in after:
                    after[key] = is_dirty or any(map(is_effect, callee.walk()))
                    visit(callee.body, is_dirty)
                is_dirty = after[key]
            is_dirty |= isinstance(op, Loop) and any(map(is_effect, _with_callees(op.body)))
            is_dirty = any([is_effect(op), is_dirty, *(visit(inner, is_dirty) for inner in op.blocks)])
        return is_dirty

    def is_effect(op: Op) -> bool:
        return op in writes or may_have_effects(op)

    visit(entry.body, False)
    return is_safe


def _with_callees(block: Block) -> Iterator[Op]:
    for op in block.walk():
        yield op
        for callee in op.callees():
            yield from callee.walk()

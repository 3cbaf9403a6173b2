"""Moves work out of a counted loop: bounds checks, invariant views, and the growing of tapes.

    loop %i in 0..%n                         tests: 0 <= 1 < dim %x, 0 <= %n < dim %x, %n < MOST_TRIPS
      %a = load[checked] %x, %i + 1    =>    %items = reserve %tape, %n
      push %tape, %a                         loop %i in 0..%n
                                               %a = load[in_bounds] %x, %i + 1
                                               store[in_bounds] %items, %i, %a

The changed loop is right only where the tests hold. `versioning` keeps the original for the other cases.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from adjoint.analysis.linear import Linear, atom
from adjoint.ir import ranges
from adjoint.ir.builder import Builder, integer
from adjoint.ir.nodes import Block, Constant, Op, Value
from adjoint.ir.operations import (
    Access,
    AxisQuery,
    Broadcast,
    If,
    ItemTransfer,
    Load,
    Loop,
    Map,
    Push,
    Release,
    Reserve,
    Reshape,
    Store,
    Subscript,
    View,
)
from adjoint.ir.rewrite import clone_op, definitions, rewrite, substitute, use_counts
from adjoint.ir.types import INT, Array, lanes_of
from adjoint.passes.loops.affine import MOST_TRIPS, STEEPEST, Affine, AffineForms


def _below(builder: Builder, value: Value, limit: Value) -> Value:
    """`0 <= value < limit`."""
    return builder.map("less", *(builder.map("cast", operand, dtype=np.uint64) for operand in (value, limit)))


def normalized(before: Builder, loop: Loop) -> Loop:
    """A copy of a counted loop whose index goes from 0 up to the trip count, in steps of 1."""
    copy, step = clone_op(loop, {}), loop.step
    assert isinstance(step, Constant)
    copy.bounds = integer(0), ranges.trips(before, *loop.bounds), integer(1)
    inside, iteration = Builder(Block(), loop.position), Value(INT)
    # With a longer step the product may wrap around, and the sum wrap back.
    no_wrap = abs(step.value) == 1
    index = inside.map("add", loop.start, inside.map("multiply", iteration, step, no_wrap=no_wrap), no_wrap=no_wrap)
    substitute(copy.body, {copy.index: index})
    copy.body.params[0], copy.body.ops[:0] = iteration, inside.block.ops
    return copy


def hoist_checks(forms: AffineForms, loop: Loop, everywhere: bool) -> list[Value]:
    """Declare the affine indices of a normalized loop in bounds, and give the tests that must hold instead.

    Without `everywhere`, the checks in nested blocks stay, since a branch often keeps an index in bounds.
    """
    body, tests = loop.body, list[Value]()
    # For each array, axis and form, the constants that are added to that form.
    offsets: dict[tuple[Value, int, Affine], list[int]] = {}
    branches = {inner for op in body.walk() if isinstance(op, If) for block in op.blocks for inner in block.nested()}
    for block in list(body.nested()) if everywhere else [body]:
        for builder, op in rewrite(block):
            # A new shape may fit only where a branch is taken, and nothing here would test that.
            if _is_invariant(forms, op) and not (isinstance(op, Reshape | Broadcast) and block in branches):
                tests += _move_out(forms, op, is_conditional=block is not body)
                continue
            if isinstance(op, Access) and op.array not in forms.inner:
                for axis, form in _affine_axes(forms, op):
                    op.set_index(axis, forms.at(builder, form, loop.index))
                    op.in_bounds = tuple(sorted((*op.in_bounds, axis)))
                    key = op.array, axis, Affine(Linear(form.first.terms), form.slope)
                    offsets.setdefault(key, []).append(form.first.constant)
            builder.keep(op)
    before = forms.before
    for (array, axis, form), constants in offsets.items():
        for end, offset in enumerate((min(constants), max(constants))):
            extreme = forms.ends(Affine(form.first + Linear((), offset), form.slope))[end]
            tests.append(_below(before, extreme, before.dim(array, axis)))
        if form.slope.known is None:
            tests.append(_below(before, before.map("add", forms.value(form.slope), STEEPEST), integer(2 * STEEPEST)))
    return tests + [before.map("less", forms.trips, MOST_TRIPS)] * bool(offsets)


def drop_overflow_checks(forms: AffineForms, loop: Loop) -> None:
    """An index that is in bounds on each iteration has not overflowed, so its affine form can stand for it.

    All such indices of a normalized loop change together, so that LLVM sees which are equal.
    """
    places = [(op, axis) for op in loop.body.ops if isinstance(op, Access) for axis in op.in_bounds]
    if any(isinstance(made := op.index[axis].op, Map) and made.checks_overflow for op, axis in places):
        first = Builder(Block(), loop.position)
        for op, axis in places:
            if form := forms.of(op.index[axis]):
                op.set_index(axis, forms.at(first, form, loop.index))
        loop.body.ops[:0] = first.block.ops
        forms.inner.update(definitions(first.block))


def fails_only_by_error(fast: Loop, original: Loop) -> bool:
    """Whether a failure of the tests that `hoist_checks` gave for `fast` means that the original loop would raise.

    A negative index fails them without being an error. So does a huge trip count, but such a loop can afford a retry.
    """
    accesses = [[op for op in loop.body.ops if isinstance(op, Access)] for loop in (fast, original)]
    for ours, theirs in zip(*accesses, strict=True):
        hoisted = set(ours.in_bounds) - {*theirs.in_bounds, *theirs.nonnegative}
        if any(not isinstance(theirs.index[axis], Constant) for axis in hoisted):
            return False
    return True


def _affine_axes(forms: AffineForms, access: Access) -> Iterator[tuple[int, Affine]]:
    """The axes that are not yet in bounds and have an affine index. A negative constant is counted from the end."""
    for axis, index in enumerate(access.index):
        if axis not in access.in_bounds and (form := forms.of(index)):
            if form.slope.known == 0 and (form.first.known or 0) < 0:
                form = Affine(form.first + atom(forms.before.dim(access.array, axis)))
            yield axis, form


def _is_invariant(forms: AffineForms, op: Op) -> bool:
    """Whether an operation gives the same length, stride or view in each iteration."""
    if not isinstance(op, AxisQuery | View) or op.array in forms.inner:
        return False
    # A step must be checked before it divides.
    if isinstance(op, Subscript) and any(isinstance(entry, tuple) and entry[2] for entry in op.pattern):
        return False
    return all((form := forms.of(arg)) is not None and form.slope.known == 0 for arg in op.args[1:])


def _move_out(forms: AffineForms, op: Op, is_conditional: bool) -> list[Value]:
    """Put an invariant operation before the loop, and give the tests that its indices are in bounds."""
    before, tests = forms.before, []
    op.args[1:] = [forms.value(form.first) for arg in op.args[1:] if (form := forms.of(arg))]
    if isinstance(op, Subscript) and (op.checked or is_conditional):
        for axis, entry in enumerate(entry for entry in op.entries() if entry is not None):
            if isinstance(entry, Value):
                length = before.dim(op.array, axis)
                tests.append(_below(before, before.map("add", entry, length), before.map("add", length, length)))
    op.checked = False
    before.keep(op)
    forms.inner.discard(op.result)
    return tests


def reserve_tape(before: Builder, loop: Loop) -> bool:
    """Turn a normalized loop's pushes and pops into accesses to items that are reserved or released before it.

    Say whether any are reserved.
    """
    body, trips, reserves = loop.body, loop.stop, False
    counts, inner = use_counts(body), set(definitions(body))
    first = Builder(Block(), loop.position)
    left = first.map("subtract", before.map("subtract", trips, 1), loop.index, no_wrap=True)
    for builder, op in rewrite(body):
        if isinstance(op, ItemTransfer) and counts[op.stack] == 1 and op.stack not in inner:
            pushes, item = isinstance(op, Push), op.item if isinstance(op, Push) else op.result
            if item.is_scalar:
                reserves |= pushes
                width = lanes_of(item.type)
                transfer = (Reserve if pushes else Release)([op.stack, before.map("multiply", trips, width)])
                items = before.append(transfer, Array(item.dtype, 1)).result
                at = first.map("multiply", loop.index if pushes else left, width, no_wrap=True)
                access = Store([items, at, item]) if pushes else Load([items, at], results=[item])
                access.in_bounds, access.unit_axis = (0,), 0
                builder.append(access)
                continue
        builder.keep(op)
    body.ops[:0] = first.block.ops
    return reserves

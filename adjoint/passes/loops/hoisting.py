"""Replaces the checks in a loop by tests that are made once, before it."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from adjoint.analysis.linear import Linear, atom
from adjoint.ir import ranges
from adjoint.ir.builder import TRUE, Builder, integer
from adjoint.ir.kinds import Effect, effect
from adjoint.ir.nodes import Block, Constant, Op, Value
from adjoint.ir.rewrite import clone_op, definitions, substitute, use_counts
from adjoint.ir.types import INT, Array, lanes_of
from adjoint.passes.loops.affine import MOST_TRIPS, STEEPEST, Affine, Forms

ACCESSES = "load", "store", "increment"


def indices(access: Op) -> list[Value]:
    return access.args[1 : 1 + access.args[0].ndim]


def _below(builder: Builder, value: Value, limit: Value) -> Value:
    """`0 <= value < limit`."""
    return builder.map("less", *(builder.map("cast", operand, dtype=np.uint64) for operand in (value, limit)))


def from_zero(before: Builder, loop: Op) -> Op:
    """A copy of a counted loop whose index counts its trips."""
    copy = clone_op(loop, {})
    [body], (start, stop, step) = copy.blocks, copy.args[:3]
    assert isinstance(step, Constant)
    trips = ranges.trips(before, start, stop, step)
    inside, trip = Builder(Block(), loop.position), Value(INT)
    # With a longer step the product may wrap around, and the sum wrap back.
    small = abs(step.value) == 1
    index = inside.map("add", start, inside.map("multiply", trip, step, small=small), small=small)
    substitute(body, {body.params[0]: index})
    body.params[0], body.ops[:0], copy.args[:3] = trip, inside.block.ops, (integer(0), trips, integer(1))
    return copy


def hoist_checks(forms: Forms, body: Block, everywhere: bool) -> list[Value]:
    """Free affine indices of their checks, and give the tests that must hold instead.

    Without `everywhere` those in nested blocks stay, since a branch often keeps an index in range.
    """
    tests: list[Value] = []
    spans: dict[tuple[Value, int, Affine], list[int]] = {}
    branches = {inner for op in body.walk() if op.kind == "if" for block in op.blocks for inner in block.nested()}
    for block in list(body.nested()) if everywhere else [body]:
        ops, block.ops = block.ops, []
        for op in ops:
            # A new shape may fit only where a branch is taken, and nothing here would test that.
            if _is_invariant(forms, op) and not (op.kind in ("reshape", "broadcast") and block in branches):
                tests += _move_out(forms, op, tested=block is not body)
                continue
            if op.kind in ACCESSES and op.args[0] not in forms.inner:
                for axis, form in _free_axes(forms, op):
                    op.args[1 + axis] = forms.at(Builder(block, op.position), form, body.params[0])
                    op.attrs["inside"] = tuple(sorted((*op.attrs.get("inside", ()), axis)))
                    key = op.args[0], axis, Affine(Linear(form.first.terms), form.slope)
                    spans.setdefault(key, []).append(form.first.constant)
            block.ops.append(op)
    before = forms.before
    for (array, axis, form), offsets in spans.items():
        for end, offset in enumerate((min(offsets), max(offsets))):
            extreme = forms.ends(Affine(form.first + Linear((), offset), form.slope))[end]
            tests.append(_below(before, extreme, before.dim(array, axis)))
        if form.slope.known is None:
            tests.append(_below(before, before.map("add", forms.value(form.slope), STEEPEST), integer(2 * STEEPEST)))
    return tests + [before.map("less", forms.trips, MOST_TRIPS)] * bool(spans)


def fails_only_by_error(fast: Block, slow: Block) -> bool:
    """Whether a failed test for the accesses of the first body means that one of the second would raise.

    That leaves out loops of very many trips, which do not mind being run twice.
    """
    accesses = [[op for op in body.ops if op.kind in ACCESSES] for body in (fast, slow)]
    for ours, theirs in zip(*accesses, strict=True):
        freed = set(ours.attrs.get("inside", ())) - {*theirs.attrs.get("inside", ()), *theirs.attrs.get("positive", ())}
        if any(not isinstance(indices(theirs)[axis], Constant) for axis in freed):
            return False
    return True


def _free_axes(forms: Forms, access: Op) -> Iterator[tuple[int, Affine]]:
    for axis, index in enumerate(indices(access)):
        if axis not in access.attrs.get("inside", ()) and (form := forms.of(index)):
            if form.slope.known == 0 and (form.first.known or 0) < 0:
                form = Affine(form.first + atom(forms.before.dim(access.args[0], axis)))
            yield axis, form


def _is_invariant(forms: Forms, op: Op) -> bool:
    """Whether an operation only asks for, or derives, the same geometry on each trip."""
    if not (op.kind in ("dim", "stride") or effect(op) is Effect.VIEW) or op.args[0] in forms.inner:
        return False
    # A step must be checked before it divides.
    if any(isinstance(entry, tuple) and entry[2] for entry in op.attrs.get("index", ())):
        return False
    return all((form := forms.of(arg)) is not None and form.slope.known == 0 for arg in op.args[1:])


def _move_out(forms: Forms, op: Op, tested: bool) -> list[Value]:
    before, tests = forms.before, []
    op.args[1:] = [forms.value(form.first) for arg in op.args[1:] if (form := forms.of(arg))]
    if (op.attrs.pop("checked", False) or tested) and op.kind == "view":
        rest = iter(op.args[1:])
        for axis, entry in enumerate(entry for entry in op.attrs["index"] if entry is not None):
            given = [next(rest) for _ in range(1 if entry == "i" else sum(entry))]
            if entry == "i":
                length = before.dim(op.args[0], axis)
                tests.append(_below(before, before.map("add", *given, length), before.map("add", length, length)))
    before.block.ops.append(op)
    forms.inner.discard(op.result)
    return tests


def reserve_tape(before: Builder, loop: Op) -> bool:
    """Make room on a stack, or take items off it, once for all trips. Say whether any room is made."""
    [body], trips = loop.blocks, loop.args[1]
    counts, inner = use_counts(body), set(definitions(body))
    inside = Builder(Block(), loop.position)
    done, reserves = body.params[0], False
    left = inside.map("subtract", before.map("subtract", trips, 1), done, small=True)
    for op in body.ops:
        item = op.args[-1] if op.kind == "push" else op.result if op.kind == "pop" else None
        if item and item.is_scalar and counts[op.args[0]] == 1 and op.args[0] not in inner:
            pushes, width = op.kind == "push", lanes_of(item.type)
            reserves |= pushes
            count = before.map("multiply", trips, width)
            items = before.emit("reserve" if pushes else "release", [op.args[0], count], Array(item.dtype, 1))
            at = inside.map("multiply", done if pushes else left, width, small=True)
            op.kind, op.args = ("store", [items, at, item]) if pushes else ("load", [items, at])
            op.attrs.update(inside=(0,), unit=0)
    body.ops[:0] = inside.block.ops
    return reserves


def all_of(builder: Builder, tests: list[Value]) -> Value:
    return builder.all(list(dict.fromkeys(tests))) if tests else TRUE

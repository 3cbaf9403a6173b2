"""Gives each innermost loop a second version without checks, to run when one test beforehand shows it to be safe.

The first version stays for all other cases, so an error still comes on the very trip where Python would raise it.
"""

from __future__ import annotations

from collections import Counter

from adjoint.ir.builder import Builder, integer
from adjoint.ir.nodes import Block, Constant, Function, Op, Value, is_constant
from adjoint.ir.rewrite import clone_op, definitions, use_counts
from adjoint.ir.types import INT, Array

# With bounds and offsets below this, no index that has at most one product in it can overflow.
SMALL = 2**30


def version_loops(entry: Function) -> None:
    for block in list(entry.blocks()):
        ops, block.ops = block.ops, []
        for op in ops:
            if op.kind == "loop":
                _mark_sums(op.blocks[0])
            if op.kind == "loop" and _is_candidate(op):
                _version(Builder(block, op.position), op)
            else:
                block.ops.append(op)


def _mark_sums(body: Block) -> None:
    """Let a carried float that is only ever added to be summed in any order."""
    counts = use_counts(body)
    for param, value in zip(body.params[1:], body.yields[1:]):
        if param.is_scalar and param.dtype.kind == "f" and counts[param] == 1:
            for op in _chain(value, param, counts) or ():
                op.attrs["reorder"] = True


def _chain(value: Value, param: Value, counts: Counter[Value]) -> list[Op] | None:
    op = value.op
    if value is param:
        return []
    if op and op.name in ("add", "subtract") and counts[value] == 1:
        for arg in op.args[: 1 + (op.name == "add")]:
            if (rest := _chain(arg, param, counts)) is not None:
                return [op, *rest]
    return None


def _is_candidate(loop: Op) -> bool:
    [body] = loop.blocks
    if "fused" in loop.attrs:
        return False
    plain = all(op.kind not in ("loop", "call", "foreign", "alloc") for op in body.walk())
    counted = is_constant(loop.args[3], True) and is_constant(body.yields[0], True)
    return plain and counted and any(is_constant(loop.args[2], step) for step in (1, -1))


class _Affine:
    """Integers that change by the same amount on each trip, and so are at their extremes on the first and last."""

    def __init__(self, body: Block) -> None:
        self.index, self.inner = body.params[0], set(definitions(body))
        self.outer: dict[Value, None] = {}
        self.ops: dict[Op, None] = {}

    def degree(self, value: Value, depth: int = 0) -> tuple[int, int] | None:
        """Its degree in the index, and in all variables."""
        if value is self.index or value not in self.inner:
            small = not isinstance(value, Constant) or abs(value.value) < SMALL
            return (int(value is self.index), 1) if small else None
        op = value.op
        if op is None or op.name not in ("add", "subtract", "multiply", "negative") or value.type != INT or depth > 2:
            return None
        degrees = [self.degree(arg, depth + 1) for arg in op.args]
        if None in degrees:
            return None
        ours, total = (sum(column) if op.name == "multiply" else max(column) for column in zip(*degrees))  # type: ignore[misc]
        return (ours, total) if ours <= 1 and total <= 2 else None

    def at(self, builder: Builder, value: Value, index: Value) -> Value:
        if value not in self.inner:
            self.outer.update({} if isinstance(value, Constant) else {value: None})
            return value
        if value.op is None:
            return index
        self.ops[value.op] = None
        return builder.map(value.op.name, *(self.at(builder, arg, index) for arg in value.op.args))


def _version(builder: Builder, loop: Op) -> None:
    fast = clone_op(loop, {})
    [body], (start, stop, step) = fast.blocks, fast.args[:3]
    affine, tests = _Affine(body), list[Value]()
    ends = start, builder.map("subtract", stop, step)
    for op in body.ops:
        if op.kind in ("load", "store", "increment") and op.args[0] not in affine.inner:
            array, inside = op.args[0], list(op.attrs.get("inside", ()))
            for axis, index in enumerate(op.args[1 : 1 + array.ndim]):
                if (
                    axis not in inside
                    and affine.degree(index)
                    and not (isinstance(index, Constant) and index.value < 0)
                ):
                    inside.append(axis)
                    for at in (affine.at(builder, index, end) for end in ends):
                        tests += builder.map("greater_equal", at, 0), builder.map("less", at, builder.dim(array, axis))
            op.attrs["inside"] = tuple(inside)
            if op.kind == "increment" and affine.inner.isdisjoint(op.args[:-1]):
                op.attrs["reorder"] = True
    for value in (*ends, *affine.outer):
        tests += builder.map("less", value, SMALL), builder.map("greater", value, -SMALL)
    for op in affine.ops:
        op.attrs.pop("exact", None)
        op.attrs["small"] = True
    fast.attrs["bounded"] = True
    quick, careful = Block(), Block([], [loop])
    _reserve_tape(Builder(quick, loop.position), fast)
    quick.ops.append(fast)
    quick.yields, results = list(fast.results), loop.results
    loop.results = []
    careful.yields = [loop.add_result(result.like()) for result in results]
    choice = builder.op("if", [builder.all(tests)], blocks=[quick, careful])
    for result in results:
        choice.add_result(result)


def _reserve_tape(builder: Builder, loop: Op) -> None:
    """Make room on a stack, or take items off it, once for all trips."""
    [body], (start, stop, step) = loop.blocks, loop.args[:3]
    counts, inner = use_counts(body), set(definitions(body))
    rising, index, prologue = is_constant(step, 1), body.params[0], Builder(Block(), loop.position)
    trips = builder.map("maximum", builder.map("subtract", *((stop, start) if rising else (start, stop))), integer(0))
    done = prologue.map("subtract", *((index, start) if rising else (start, index)), small=True)
    left = prologue.map("subtract", builder.map("subtract", trips, 1), done, small=True)
    for op in body.ops:
        item = op.args[-1] if op.kind == "push" else op.result if op.kind == "pop" else None
        if item and item.is_scalar and counts[op.args[0]] == 1 and op.args[0] not in inner:
            pushes = op.kind == "push"
            items = builder.emit("reserve" if pushes else "release", [op.args[0], trips], Array(item.dtype, 1))
            op.kind, op.args = ("store", [items, done, item]) if pushes else ("load", [items, left])
            op.attrs["inside"] = (0,)
    body.ops[:0] = prologue.block.ops

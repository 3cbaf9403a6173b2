"""Constant folding, common subexpression elimination and the removal of constant branches, in one walk.

a = load x[i]                       a = load x[i]
b = load x[i]                       c = multiply a, a
c = multiply a, b           =>      increment x[i], c
d = add a, c
store x[i], d
"""

from __future__ import annotations

from typing import Any

from adjoint.analysis.repeats import computation
from adjoint.ir.builder import Builder
from adjoint.ir.nodes import Block, Constant, Function, Op, Value, identity, is_constant
from adjoint.ir.operations import (
    Assign,
    AxisQuery,
    Call,
    Copy,
    Dim,
    Foreign,
    If,
    Increment,
    ItemTransfer,
    Load,
    Loop,
    Map,
    Raise,
    Reduce,
    Store,
    Stride,
    Subscript,
    Transpose,
    is_map,
)
from adjoint.ir.rewrite import resolve, within
from adjoint.ir.types import BOOL, INT
from adjoint.passes.scalar.algebra import simplify_dim, simplify_map, simplify_stride

# The values in scope, by the keys of their operations; and under a value, an older one that it is known to equal.
Known = dict[Any, Value]
# What holds until memory changes: the results of loads, by their keys, and under a copy its original.
Loads = dict[Any, Value]


def simplify(function: Function, memory: bool = True, branches: bool = False) -> None:
    """Without `memory` loads stay as they are, and so do regions unless `branches`."""
    for callee in function.reachable():
        _Simplifier(memory, memory or branches).block(callee.body, {}, {})


def _changes_memory(op: Op) -> bool:
    return any(
        isinstance(inner, (Call, Foreign)) or inner.writes() and not isinstance(inner, ItemTransfer)
        for inner in within(op)
    )


def _assume(condition: Value, holds: bool, known: Known) -> None:
    """Past a check, its condition is a constant, and lengths that it compared are one."""
    if isinstance(condition, Constant):
        return
    known.setdefault(condition, Constant(holds, BOOL))
    op = condition.op
    if is_map(op, "invert"):
        _assume(op.args[0], not holds, known)
    elif is_map(op, "equal" if holds else "not_equal") and op.args[0].type == INT:
        older, newer = sorted(op.args, key=lambda value: (not isinstance(value, Constant), value.serial))
        if not isinstance(newer, Constant):
            known.setdefault(newer, older)


class _Simplifier:
    def __init__(self, memory: bool, branches: bool) -> None:
        self.memory, self.branches = memory, branches
        self.replaced: dict[Value, Value] = {}
        # The block of each load that has been kept.
        self.homes: dict[Op, Block] = {}

    def replace(self, old: Value, new: Value) -> None:
        self.replaced[old] = new
        if not isinstance(new, Constant):
            new.name = new.name or old.name

    def block(self, block: Block, known: Known, loads: Loads) -> None:
        # A work list, since the arm of a constant branch takes the place of the branch.
        pending, block.ops, outer = block.ops[::-1], [], len(known)
        while pending:
            op = pending.pop()
            op.args = [known.get(arg, arg) for arg in (resolve(value, self.replaced) for value in op.args)]
            if isinstance(op, If) and isinstance(condition := op.condition, Constant) and self.branches:
                taken = op.then if condition.value else op.otherwise
                pending += taken.ops[::-1]
                self.replaced.update(zip(op.results, taken.yields))
            elif op.blocks:
                self.region(op, known, loads)
                block.ops.append(op)
            elif found := self.value_of(op, known, loads):
                self.replace(op.result, found)
            elif not (isinstance(op, Assign) and op.array is op.source):
                if isinstance(op, Store):
                    op = self.as_increment(op, block, loads) or op
                elif isinstance(op, Load):
                    self.homes[op] = block
                elif isinstance(op, Raise) and op.args:
                    self.make_error_in_place(op, block)
                elif self.memory:
                    self.read_through_copies(op, loads)
                if loads and _changes_memory(op):
                    loads.clear()
                block.ops.append(op)
        block.yields = [resolve(value, self.replaced) for value in block.yields]
        while len(known) > outer:
            known.popitem()

    def value_of(self, op: Op, known: Known, loads: Loads) -> Value | None:
        """An existing value that equals an operation's result. If there is none, the result is remembered."""
        match op:
            case Map():
                if (found := simplify_map(op)) or not op.result.is_scalar:
                    return found
            case Dim() if found := simplify_dim(op):
                return found
            case Stride() if found := simplify_stride(op):
                return found
            case AxisQuery() | Subscript() | Transpose():
                pass
            case Load() if self.memory:
                known = loads
            case _:
                return None
        earlier = known.setdefault((computation(op), *map(identity, op.args)), op.result)
        if earlier is op.result or op.checked and not (earlier.op and earlier.op.checked):
            return None
        return earlier

    def as_increment(self, store: Store, block: Block, loads: Loads) -> Increment | None:
        """`a[i] = a[i] + x` as `a[i] += x`, whose adjoint need not write to the shadow of `a`."""
        total = store.item.op
        if not is_map(total, "add", "subtract") or total.result.dtype.kind not in "fc":
            return None
        old, change = total.args
        load = old.op
        if not isinstance(load, Load) or old not in loads.values():
            return None
        if load.array is not store.array or list(map(identity, load.index)) != list(map(identity, store.index)):
            return None
        if total.name == "subtract":
            change = Builder(block, total.position).map("negative", change)
        if store.checked and self.homes.get(load) is block:
            load.rechecked = True
        return Increment([store.array, *store.index, change], position=store.position, **store.attributes())

    def read_through_copies(self, op: Op, loads: Loads) -> None:
        """While no write comes between, reading a copy is reading its original, if their layouts agree."""
        if isinstance(op, (Map, Reduce)):
            op.args = [loads.get(arg, arg) for arg in op.args]
        if is_map(op, "positive") and op.result.is_array or isinstance(op, Copy) and op.result.ndim == 1:
            loads[op.result] = op.args[0]

    def make_error_in_place(self, op: Raise, block: Block) -> None:
        """An exception that is made only to be raised is made by the `Raise`, which leaves its loop free of calls."""
        made = op.error.op
        if isinstance(made, Foreign) and block.ops and made is block.ops[-1] and not made.keywords:
            if isinstance(cls := made.known_function, type) and issubclass(cls, BaseException):
                op.args = block.ops.pop().args

    def region(self, op: Op, known: Known, loads: Loads) -> None:
        changes = bool(loads) and _changes_memory(op)
        if isinstance(op, Loop):
            for start, param, updated, result in zip(op.carried, op.params, op.updated, op.results):
                end = resolve(updated, self.replaced)
                if end is param or identity(end) == identity(start):
                    self.replaced[param] = self.replaced[result] = start
            self.block(op.body, known, {} if changes else dict(loads))
        elif isinstance(op, If):
            self.branch(op, known, loads)
        else:
            for block in op.blocks:
                self.block(block, known, {})
        if changes:
            loads.clear()

    def branch(self, op: If, known: Known, loads: Loads) -> None:
        for block in op.blocks:
            self.block(block, known, dict(loads))
        for result, then, otherwise in zip(op.results, op.then.yields, op.otherwise.yields):
            if identity(then) == identity(otherwise):
                self.replaced[result] = then
            elif result.type == BOOL and is_constant(then, True) and is_constant(otherwise, False):
                self.replaced[result] = op.condition
            elif result.type == BOOL and is_constant(then, False) and is_constant(otherwise, True):
                if is_map(negation := op.condition.op, "invert"):
                    self.replaced[result] = negation.args[0]
        for arm, holds in ((op.then, False), (op.otherwise, True)) if self.branches else ():
            if any(isinstance(inner, Raise) for inner in arm.ops):
                _assume(op.condition, holds, known)

"""Folds constants, reuses values that were computed before, and removes branches and loops that do nothing."""

from __future__ import annotations

from typing import Any

from adjoint.ir.builder import Builder
from adjoint.ir.kinds import writes
from adjoint.ir.nodes import Block, Constant, Function, Op, Value, identity, is_constant
from adjoint.ir.rewrite import resolve, within
from adjoint.ir.types import BOOL, INT
from adjoint.passes.scalar.algebra import simplify_dim, simplify_map, simplify_stride

# What is in scope, by the key of its operation; and under a value, an older one that it is known to equal.
Known = dict[Any, Value]
_IDENTITIES = {"map": simplify_map, "dim": simplify_dim, "stride": simplify_stride}


def simplify(function: Function, memory: bool = True, branches: bool = False) -> None:
    """Without `memory` loads stay as they are, and so do regions unless `branches`."""
    for callee in function.reachable():
        _Simplifier(memory, memory or branches).block(callee.body, {}, {})


def _changes_memory(op: Op) -> bool:
    return any(
        inner.kind == "call" or inner.kind == "foreign" or writes(inner) and inner.kind not in ("push", "pop")
        for inner in within(op)
    )


def _assume(condition: Value, holds: bool, known: Known) -> None:
    """Past a check, its condition is a constant, and lengths that it compared are one."""
    if isinstance(condition, Constant):
        return
    known.setdefault(condition, Constant(holds, BOOL))
    op = condition.op
    if op and op.name == "invert":
        _assume(op.args[0], not holds, known)
    elif op and op.name == ("equal" if holds else "not_equal") and op.args[0].type == INT:
        older, newer = sorted(op.args, key=lambda value: (not isinstance(value, Constant), value.serial))
        if not isinstance(newer, Constant):
            known.setdefault(newer, older)


class _Simplifier:
    def __init__(self, memory: bool, branches: bool) -> None:
        self.memory, self.branches = memory, branches
        self.replaced: dict[Value, Value] = {}

    def replace(self, old: Value, new: Value) -> None:
        self.replaced[old] = new
        if not isinstance(new, Constant):
            new.name = new.name or old.name

    def block(self, block: Block, known: Known, loads: dict[Any, Value]) -> None:
        pending, block.ops, outer = block.ops[::-1], [], len(known)
        while pending:
            op = pending.pop()
            op.args = [known.get(arg, arg) for arg in (resolve(value, self.replaced) for value in op.args)]
            if op.kind == "if" and isinstance(op.args[0], Constant) and self.branches:
                taken = op.blocks[not op.args[0].value]
                pending += taken.ops[::-1]
                self.replaced.update(zip(op.results, taken.yields))
            elif op.blocks:
                self.region(op, known, loads)
                for arm, holds in zip(op.blocks, (False, True)) if op.kind == "if" and self.branches else ():
                    if any(inner.kind == "raise" for inner in arm.ops):
                        _assume(op.args[0], holds, known)
                block.ops.append(op)
            elif found := self.value_of(op, known, loads):
                self.replace(op.result, found)
            elif not (op.kind == "assign" and op.args[0] is op.args[1]):
                if op.kind == "store":
                    self.make_increment(op, block, loads)
                elif op.kind == "raise" and op.args:
                    self.make_error_in_place(op, block)
                elif self.memory:
                    self.read_through_copies(op, loads)
                if _changes_memory(op):
                    loads.clear()
                block.ops.append(op)
        block.yields = [resolve(value, self.replaced) for value in block.yields]
        while len(known) > outer:
            known.popitem()

    def value_of(self, op: Op, known: Known, loads: dict[Any, Value]) -> Value | None:
        if op.kind in _IDENTITIES and (found := _IDENTITIES[op.kind](op)):
            return found
        if op.kind == "load" and self.memory:
            table: Any = loads
        elif op.kind == "map" and op.result.is_scalar or op.kind in ("dim", "stride", "view", "transpose"):
            table = known
        else:
            return None
        attrs = tuple(sorted((key, repr(value)) for key, value in op.attrs.items() if key != "checked"))
        key = (op.kind, op.result.type, attrs, *map(identity, op.args))
        earlier: Value = table.setdefault(key, op.result)
        if earlier is op.result or op.attrs.get("checked") and not (earlier.op and earlier.op.attrs.get("checked")):
            return None
        return earlier

    def make_increment(self, store: Op, block: Block, loads: dict[Any, Value]) -> None:
        """`a[i] = a[i] + x`, whose adjoint need not write to the shadow of `a`."""
        total = store.args[-1].op
        if total and total.name in ("add", "subtract") and total.result.dtype.kind in "fc":
            old, change = total.args
            load = old.op if old in loads.values() else None
            if load and load.kind == "load" and list(map(identity, load.args)) == list(map(identity, store.args[:-1])):
                change = change if total.name == "add" else Builder(block, total.position).map("negative", change)
                store.kind, store.args[-1] = "increment", change
                if "checked" in store.attrs and load in block.ops:
                    load.attrs["rechecked"] = True

    def read_through_copies(self, op: Op, loads: dict[Any, Value]) -> None:
        """While no write comes between, reading a copy is reading its original, if their layouts agree."""
        if op.kind in ("map", "reduce"):
            op.args = [loads.get(("copy", arg), arg) for arg in op.args]
        if op.name == "positive" and op.result.is_array or op.kind == "copy" and op.result.ndim == 1:
            loads["copy", op.result] = op.args[0]

    def make_error_in_place(self, op: Op, block: Block) -> None:
        """An exception that is made only to be raised is made by the `raise`, which leaves its loop free of calls."""
        made = op.args[0].op
        if made and block.ops and made is block.ops[-1] and made.kind == "foreign" and "keywords" not in made.attrs:
            cls = getattr(made.args[0], "value", None)
            if isinstance(cls, type) and issubclass(cls, BaseException):
                op.args = block.ops.pop().args

    def region(self, op: Op, known: Known, loads: dict[Any, Value]) -> None:
        changes = _changes_memory(op)
        if op.kind == "loop":
            [body] = op.blocks
            for k, (start, param) in enumerate(zip(op.args[4:], body.params[1:])):
                end = resolve(body.yields[k + 1], self.replaced)
                if end is param or identity(end) == identity(start):
                    self.replaced[param] = self.replaced[op.results[k]] = start
            self.block(body, known, {} if changes else dict(loads))
        elif op.kind == "chunks":
            self.block(op.blocks[0], known, {})
        else:
            for block in op.blocks:
                self.block(block, known, dict(loads))
            for result, then, otherwise in zip(op.results, *(block.yields for block in op.blocks)):
                if identity(then) == identity(otherwise):
                    self.replaced[result] = then
                elif result.type == BOOL and is_constant(then, True) and is_constant(otherwise, False):
                    self.replaced[result] = op.args[0]
                elif result.type == BOOL and is_constant(then, False) and is_constant(otherwise, True):
                    if (negation := op.args[0].op) and negation.name == "invert":
                        self.replaced[result] = negation.args[0]
        if changes:
            loads.clear()

"""Removes `block` and `exit`, so that no later pass knows of break, continue, early return or handlers."""

from __future__ import annotations

from adjoint.ir.builder import FALSE, TRUE
from adjoint.ir.nodes import Block, Function, Op, Value, placeholder
from adjoint.ir.rewrite import resolve, substitute, within
from adjoint.ir.types import BOOL


def remove_all_exits(entry: Function) -> None:
    for function in entry.reachable():
        remove_exits(function.body)


def remove_exits(body: Block) -> None:
    replaced: dict[Value, Value] = {}
    _flatten(body, replaced)
    substitute(body, replaced)
    for op in body.walk():
        op.attrs.pop("diverges", None)


def _flatten(block: Block, replaced: dict[Value, Value]) -> None:
    ops = []
    for op in block.ops:
        for inner in op.blocks:
            _flatten(inner, replaced)
        if op.kind == "block":
            [inner] = op.blocks
            if not op.attrs.get("diverges"):
                _Label(op.attrs["label"], op.results, replaced).absorb(inner)
                replaced.update(zip(op.results, inner.yields))
                for result, value in zip(op.results, inner.yields):
                    value.name = value.name or result.name
            ops += inner.ops
        else:
            ops.append(op)
    block.ops = ops


def _diverges(ops: list[Op]) -> bool:
    if not ops:
        return False
    last = ops[-1]
    if last.kind == "if":
        return all(_diverges(block.ops) for block in last.blocks)
    return last.kind in ("exit", "raise") or bool(last.attrs.get("diverges"))


class _Label:
    def __init__(self, label: object, results: list[Value], replaced: dict[Value, Value]) -> None:
        self.label, self.results, self.replaced = label, results, replaced

    def exits(self, op: Op) -> list[Op]:
        return [inner for inner in within(op) if inner.kind == "exit" and inner.attrs["label"] == self.label]

    def absorb(self, block: Block) -> None:
        """Make a block whose end is the label's end yield what its exits would have given."""
        index = next((k for k, op in enumerate(block.ops) if self.exits(op)), None)
        if index is None:
            return
        op, rest = block.ops[index], block.ops[index + 1 :]
        del block.ops[index + 1 :]
        if op.kind == "exit":
            block.ops.pop()
            block.yields = op.args
            return
        going_on = [arm for arm in op.blocks if not _diverges(arm.ops)]
        if op.kind == "loop" or len(going_on) == 2:
            left, values = self.defer(op, [] if rest else block.yields)
            if not rest and values == [resolve(value, self.replaced) for value in block.yields]:
                return
            leaving = Block([], [Op("exit", values, attrs={"label": self.label})])
            op = Op("if", [left], [], {}, [leaving, Block()], op.position)
            block.ops.append(op)
            going_on = op.blocks[1:]
        for arm in op.blocks:
            if arm in going_on:
                self.replaced.update(zip(op.results, arm.yields))
                arm.ops += rest
                arm.yields = block.yields
            else:
                arm.yields = [placeholder(result.type) for result in self.results]
            self.absorb(arm)
        op.results = []
        block.yields = [op.add_result(result.like()) for result in self.results]

    def defer(self, op: Op, wanted: list[Value]) -> tuple[Value, list[Value]]:
        """Have a region end normally in place of exiting. Give whether it exited, and with what.

        A value goes in the region's own result where that is what the label would otherwise get (`wanted`).
        """
        is_loop, own = op.kind == "loop", list(op.results)
        places: list[int] = []
        for k, result in enumerate(self.results):
            usual = resolve(wanted[k], self.replaced) if wanted else None
            if usual not in own or own.index(usual) in places:
                usual = op.add_result(result.like())
            places.append(op.results.index(usual))
        left = op.add_result(Value(BOOL, "left"))
        padding = [placeholder(result.type) for result in op.results[len(own) :]]
        inner = object()
        for exit in self.exits(op):
            values: list[Value] = [placeholder(result.type) for result in op.results[:-1]]
            for place, value in zip(places, exit.args):
                values[place] = value
            exit.args, exit.attrs["label"] = [FALSE] * is_loop + values + [TRUE], inner
        for block in op.blocks:
            block.yields = block.yields + padding
            _Label(inner, [Value(BOOL, "go")] * is_loop + op.results, self.replaced).absorb(block)
        if is_loop:
            op.args += padding
            op.blocks[0].params += [result.like() for result in op.results[len(own) :]]
            if op.attrs.pop("diverges", False):
                left = TRUE
        return left, [op.results[place] for place in places]

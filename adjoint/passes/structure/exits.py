"""Removes labeled blocks and their exits, so that no later pass meets break, continue, early return or a handler.

    r = labeled L:                      r = if c:
          if c: exit L (a)      =>            yield a
          b = sin x                         else:
          yield b                             b = sin x; yield b

What follows a branch moves into the arm that does not exit. A loop, or a branch of which both arms may go on, instead
gives a flag that says whether it was left, and a new branch tests that flag.
"""

from __future__ import annotations

from adjoint.ir.builder import FALSE, TRUE
from adjoint.ir.nodes import Block, Function, Op, Value, placeholder
from adjoint.ir.operations import Exit, If, Labeled, Loop, Raise
from adjoint.ir.rewrite import resolve, rewrite, substitute, substitute_program, within
from adjoint.ir.types import BOOL


def remove_all_exits(entry: Function) -> None:
    # Functions are not closed yet, so one may use the results of a label in another.
    replaced: dict[Value, Value] = {}
    for function in entry.reachable():
        replaced |= remove_exits(function.body)
    substitute_program(entry, replaced)


def remove_exits(body: Block) -> dict[Value, Value]:
    """Give the values that have been replaced."""
    replaced: dict[Value, Value] = {}
    _flatten(body, replaced)
    substitute(body, replaced)
    for op in body.walk():
        op.diverges = False
    return replaced


def _flatten(block: Block, replaced: dict[Value, Value]) -> None:
    for builder, op in rewrite(block):
        for inner in op.blocks:
            _flatten(inner, replaced)
        if not isinstance(op, Labeled):
            builder.keep(op)
            continue
        if not op.diverges:
            _Label(op.label, op.results, replaced).absorb(op.body)
            replaced.update(zip(op.results, op.body.yields))
            for result, value in zip(op.results, op.body.yields):
                value.name = value.name or result.name
        block.ops += op.body.ops


def _diverges(block: Block) -> bool:
    """Whether control never reaches the end of a block."""
    if not block.ops:
        return False
    last = block.ops[-1]
    if isinstance(last, If):
        return all(map(_diverges, last.blocks))
    return isinstance(last, Exit | Raise) or last.diverges


class _Label:
    """Removes the exits to one label, whose block gives `results`."""

    def __init__(self, label: object, results: list[Value], replaced: dict[Value, Value]) -> None:
        self.label, self.results, self.replaced = label, results, replaced

    def exits(self, op: Op) -> list[Exit]:
        return [inner for inner in within(op) if isinstance(inner, Exit) and inner.label == self.label]

    def absorb(self, block: Block) -> None:
        """Make a block whose end is the label's end yield what its exits would have given."""
        index = next((k for k, op in enumerate(block.ops) if self.exits(op)), None)
        if index is None:
            return
        op, rest = block.ops[index], block.ops[index + 1 :]
        del block.ops[index + 1 :]
        if isinstance(op, Exit):
            block.ops.pop()
            block.yields = op.args
            return
        going_on = [arm for arm in op.blocks if not _diverges(arm)]
        if isinstance(op, Loop) or len(going_on) == 2:
            left, values = self.defer(op, [] if rest else block.yields)
            if not rest and values == [resolve(value, self.replaced) for value in block.yields]:
                return
            leaving, staying = Block([], [Exit(values, label=self.label)]), Block()
            op = If([left], blocks=[leaving, staying], position=op.position)
            block.ops.append(op)
            going_on = [staying]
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
        is_loop, own = isinstance(op, Loop), list(op.results)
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
            exit.args, exit.label = [FALSE] * is_loop + values + [TRUE], inner
        for block in op.blocks:
            block.yields = block.yields + padding
            _Label(inner, [Value(BOOL, "go")] * is_loop + op.results, self.replaced).absorb(block)
        if isinstance(op, Loop):
            op.carried = [*op.carried, *padding]
            op.params = [*op.params, *(result.like() for result in op.results[len(own) :])]
            if op.diverges:
                op.diverges, left = False, TRUE
        return left, [op.results[place] for place in places]

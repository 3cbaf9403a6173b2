"""Decides which values are written out as parts of expressions, instead of getting a variable.

A folded operation runs where its user does: later than in the IR, and perhaps several times or not at all. Each rule
here says when nobody could tell.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from adjoint.ir.kinds import Effect, effect, reads
from adjoint.ir.nodes import Block, Constant, Function, Op, Value, is_constant
from adjoint.ir.rewrite import within
from adjoint.ir.types import INT, Stack

# How deeply an expression may nest, and how many times one element of an array may be spelt out.
DEEPEST = 12
MOST_LOADS = 3


@dataclass(frozen=True, slots=True)
class _Site:
    """One evaluation of a value, by the statement `index` of `block`; past the last statement come the yields."""

    block: Block
    index: int
    depth: int = 0
    # Whether the statement may skip it, as a conditional expression skips one arm.
    lazy: bool = False


def folded_values(function: Function) -> set[Value]:
    folder = _Folder()
    folder.block(function.body)
    return folder.folded


def evaluated(values: Iterable[Value], folded: set[Value]) -> Iterator[Value]:
    """The values that the expressions for these are made of, folded ones included."""
    for value in values:
        if not isinstance(value, Constant):
            yield value
            if value in folded and value.op:
                yield from evaluated(value.op.args, folded)


def _acts(op: Op) -> bool:
    """Whether an operation does more than compute its results. Only stacks notice a push or a pop."""
    quiet = op.kind in ("push", "pop") or op.kind == "foreign" and op.attrs.get("pure")
    return not quiet and effect(op) in (Effect.WRITE, Effect.ANY)


def _uses_stack(op: Op) -> bool:
    return any(isinstance(arg.type, Stack) for arg in op.args)


def _is_lazy(op: Op, position: int) -> bool:
    if op.kind == "loop":
        return position < 3 and not (is_constant(op.args[3], True) and is_constant(op.blocks[0].yields[0], True))
    return op.kind == "map" and op.name == "where" and position > 0


def _is_trivial(op: Op) -> bool:
    """Whether an operation reads better written out at each use."""
    if op.kind == "map":
        shift = op.name in ("add", "subtract") and op.result.type == INT and isinstance(op.args[1], Constant)
        return shift or op.name == "negative" and op.result.is_scalar
    return op.kind in ("dim", "view", "transpose")


class _Folder:
    def __init__(self) -> None:
        self.folded: set[Value] = set()
        self.sites: dict[Value, list[_Site]] = defaultdict(list)

    def block(self, block: Block) -> None:
        # The nearest statements after the current one that act, and that use a stack.
        acts = stacks = len(block.ops) + 1
        for value in block.yields:
            self.sites[value].append(_Site(block, len(block.ops)))
        for index, op in reversed(list(enumerate(block.ops))):
            for inner in op.blocks:
                self.block(inner)
            sites = [_Site(block, index)]
            if self.can_fold(op, block, acts, stacks):
                self.folded.add(op.result)
                sites = self.sites[op.result]
            for position, arg in enumerate(op.args):
                lazy = _is_lazy(op, position)
                self.sites[arg] += [_Site(s.block, s.index, s.depth + 1, s.lazy or lazy) for s in sites]
            acts = index if any(map(_acts, within(op))) else acts
            stacks = index if any(map(_uses_stack, within(op))) else stacks

    def can_fold(self, op: Op, block: Block, acts: int, stacks: int) -> bool:
        if len(op.results) != 1 or op.blocks or op.result.name or _acts(op) or op.attrs.get("packed"):
            return False
        sites = self.sites[op.result]
        if not sites or any(site.depth > DEEPEST for site in sites) or isinstance(op.result.type, Stack):
            return False
        checked = op.attrs.get("checked")
        if _is_trivial(op) and not checked:
            return True
        if any(site.block is not block for site in sites) or len(sites) > (MOST_LOADS if op.kind == "load" else 1):
            return False
        last = max(site.index for site in sites)
        if op.kind == "pop":
            return last <= acts and last < stacks and not sites[0].lazy
        if checked and (any(site.lazy for site in sites) or not _stays_on_line(op, block, sites)):
            return False
        return last <= acts or not (checked or reads(op) or op.kind in ("foreign", "unbox"))


def _stays_on_line(op: Op, block: Block, sites: list[_Site]) -> bool:
    """Whether an exception from this operation would be reported at its own line of the user's program."""
    first = min(site.index for site in sites)
    here, there = op.position, block.ops[first].position if first < len(block.ops) else None
    return here is None or there is not None and (here.file, here.line) == (there.file, there.line)

"""Decides which values are written out as parts of expressions, instead of getting a variable.

    %t = load(%x, %i)
    %u = multiply(%t, %k)      =>      y[i] = x[i] * k
    store(%y, %i, %u)

A folded operation runs where its user does: later than in the IR, and perhaps several times or not at all. Each rule
here says when nobody could tell.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator

from adjoint.ir import operations as ops
from adjoint.ir.nodes import Block, Constant, Effect, Function, Op, Value, is_constant
from adjoint.ir.rewrite import within
from adjoint.ir.types import INT, Stack
from adjoint.support.immutable import immutable

# How deeply an expression may nest, and how many times one element of an array may be spelt out.
MOST_NESTED_EXPRESSIONS = 12
MOST_LOADS = 3


@immutable
class _Use:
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


def _has_side_effects(op: Op) -> bool:
    """Whether an operation does more than compute its results. Only stacks notice a push or a pop."""
    quiet = isinstance(op, ops.ItemTransfer) or isinstance(op, ops.Foreign) and op.pure
    return not quiet and op.effect in (Effect.WRITE, Effect.ANY)


def _uses_stack(op: Op) -> bool:
    return any(isinstance(arg.type, Stack) for arg in op.args)


def runs_to_end(loop: ops.Loop) -> bool:
    """Whether a loop is a plain `for`, with no test before its first trip or after any."""
    return is_constant(loop.begins, True) and is_constant(loop.continues, True)


def unpacks(op: Op) -> bool:
    """Whether an operation's expression gives a tuple even for one result."""
    return isinstance(op, ops.Foreign) and op.unpacks


def _is_lazy(op: Op, position: int) -> bool:
    """Whether the text of an operation may skip its operand at this position."""
    if isinstance(op, ops.Loop):
        return position < len(op.bounds) and not runs_to_end(op)
    return ops.is_map(op, "where") and position > 0


def _is_trivial(op: Op) -> bool:
    """Whether an operation reads better written out at each use."""
    if isinstance(op, ops.Map):
        shift = op.name in ("add", "subtract") and op.result.type == INT and isinstance(op.args[1], Constant)
        return shift or op.name == "negative" and op.result.is_scalar
    return isinstance(op, ops.Dim | ops.Subscript | ops.Transpose)


class _Folder:
    def __init__(self) -> None:
        self.folded: set[Value] = set()
        self.uses: dict[Value, list[_Use]] = defaultdict(list)

    def block(self, block: Block) -> None:
        # The nearest statements after the current one that have side effects, and that use a stack.
        next_effect = next_stack_use = len(block.ops) + 1
        for value in block.yields:
            self.uses[value].append(_Use(block, len(block.ops)))
        for index, op in reversed(list(enumerate(block.ops))):
            for inner in op.blocks:
                self.block(inner)
            uses = [_Use(block, index)]
            if self.can_fold(op, block, next_effect, next_stack_use):
                self.folded.add(op.result)
                uses = self.uses[op.result]
            for position, arg in enumerate(op.args):
                lazy = _is_lazy(op, position)
                self.uses[arg] += [_Use(use.block, use.index, use.depth + 1, use.lazy or lazy) for use in uses]
            next_effect = index if any(map(_has_side_effects, within(op))) else next_effect
            next_stack_use = index if any(map(_uses_stack, within(op))) else next_stack_use

    def can_fold(self, op: Op, block: Block, next_effect: int, next_stack_use: int) -> bool:
        if len(op.results) != 1 or op.blocks or op.result.name or _has_side_effects(op) or unpacks(op):
            return False
        uses = self.uses[op.result]
        if not uses or any(use.depth > MOST_NESTED_EXPRESSIONS for use in uses) or isinstance(op.result.type, Stack):
            return False
        if _is_trivial(op) and not op.checked:
            return True
        if any(use.block is not block for use in uses) or len(uses) > (MOST_LOADS if isinstance(op, ops.Load) else 1):
            return False
        last = max(use.index for use in uses)
        if isinstance(op, ops.Pop):
            return last <= next_effect and last < next_stack_use and not uses[0].lazy
        if op.checked and (any(use.lazy for use in uses) or not _stays_on_line(op, block, uses)):
            return False
        return last <= next_effect or not (op.checked or op.reads() or isinstance(op, ops.Foreign | ops.Unbox))


def _stays_on_line(op: Op, block: Block, uses: list[_Use]) -> bool:
    """Whether an exception from this operation would be reported at its own line of the user's program."""
    first = min(use.index for use in uses)
    here, there = op.position, block.ops[first].position if first < len(block.ops) else None
    return here is None or there is not None and (here.file, here.line) == (there.file, there.line)

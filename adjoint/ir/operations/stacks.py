"""Operations on the stacks that make up a tape, and the placeholders from which tapes are made."""

from __future__ import annotations

from collections.abc import Sequence

from adjoint.ir.nodes import Effect, Op, Value, operation
from adjoint.ir.operations.base import Operand
from adjoint.ir.types import INT, Stack


@operation
class NewStack(Op):
    """Makes an empty stack."""

    effect = Effect.FRESH

    # Its pops are in regions that mirror those of its pushes.
    tape: bool = False
    # Each iteration of the loop around it leaves it empty.
    balanced: bool = False

    def is_well_typed(self) -> bool:
        return not self.args and isinstance(self.result.type, Stack)


@operation
class StackOp(Op):
    """Any operation on an existing stack."""

    stack = Operand(0)

    def is_well_typed(self) -> bool:
        return isinstance(self.stack.type, Stack)


@operation
class StackCopy(StackOp):
    """Copies a stack."""

    effect = Effect.READ


@operation
class StackSize(StackOp):
    """The number of items on a stack."""

    effect = Effect.READ


@operation
class StackAdd(StackOp):
    """Adds the scalars of `source` to those of a stack, and empties `source`. An empty stack counts as zeros."""

    effect = Effect.WRITE
    source = Operand(1)


@operation
class ItemTransfer(StackOp):
    """`Push` or `Pop`."""

    effect = Effect.WRITE


@operation
class Push(ItemTransfer):
    """Puts an item on a stack. An array is kept by reference."""

    item = Operand(1)

    def reads(self) -> Sequence[Value]:
        return [self.stack]

    def is_well_typed(self) -> bool:
        return self.stack.type == Stack(self.item.type)


@operation
class Pop(ItemTransfer):
    """Takes the last item off a stack."""

    def is_well_typed(self) -> bool:
        return self.stack.type == Stack(self.result.type)


@operation
class BulkTransfer(StackOp):
    """`Reserve` or `Release`, on a stack of scalars."""

    effect = Effect.WRITE
    count = Operand(1)

    def is_well_typed(self) -> bool:
        return isinstance(self.stack.type, Stack) and self.count.type == INT and self.result.ndim == 1


@operation
class Reserve(BulkTransfer):
    """Pushes `count` undefined items, and gives a view of them."""


@operation
class Release(BulkTransfer):
    """Pops `count` items, and gives a view of them."""


@operation
class ReadPrimal(Op):
    """In a draft of a reverse sweep only: the contents that an array had at the matching point of the primal."""

    effect = Effect.READ
    array = Operand(0)


@operation
class Undo(Op):
    """In a draft of a reverse sweep only: the place where a write of the primal could be taken back."""

    effect = Effect.NONE

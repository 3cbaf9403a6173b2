"""A reverse sweep before it has a tape, with its links to the primal."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from adjoint.ir.nodes import Block, Function, Op, Value


@dataclass(slots=True)
class Draft:
    """A sweep that still uses the primal's values directly. In it, `ReadPrimal` stands for an array's old contents,
    and `Undo` for the place at which a write could be taken back."""

    sweep: Function
    # The primal's block for each block of the sweep, and its operation for each operation.
    blocks: dict[Block, Block] = field(default_factory=dict)
    origins: dict[Op, Op] = field(default_factory=dict)
    shadows: set[Value] = field(default_factory=set)
    shadow_of: dict[Value, Value] = field(default_factory=dict)
    # Allocations of shadows that the primal has no use for, and that can wait until the sweep.
    deferred: set[Value] = field(default_factory=set)

    def move_origins(self, replaced: Mapping[Op, Op]) -> None:
        """Follow operations of the primal that others have taken the place of."""
        self.origins.update({op: replaced[origin] for op, origin in self.origins.items() if origin in replaced})

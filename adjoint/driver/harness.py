"""What has to be done around a program's code. It is plain data, so code from the disk has it too."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from adjoint.driver import reruns
from adjoint.runtime.arrays.operations import overlap
from adjoint.runtime.objects.copies import keeping_changes
from adjoint.runtime.objects.pools import Pooling

Pairs = tuple[tuple[int, int], ...]


class Harness(NamedTuple):
    # By their positions: the arrays that the program writes, and those whose overlap calls for another variant.
    written: tuple[int, ...]
    pairs: Pairs
    has_copies: bool
    pooling: Pooling | None

    @property
    def is_idle(self) -> bool:
        return not (self.pairs or self.has_copies or self.pooling)

    def overlaps(self, leaves: Sequence[Any]) -> Pairs:
        return tuple(pair for pair in self.pairs if overlap(leaves[pair[0]], leaves[pair[1]])) if self.pairs else ()

    def run(self, code: Callable[..., Any], *leaves: Any) -> Any:
        if self.pooling:
            return reruns.run(code, leaves, self.written, self.pooling)
        if not self.has_copies:
            return code(*leaves)
        with keeping_changes():
            return code(*leaves)

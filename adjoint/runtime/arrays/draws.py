"""Draws random numbers in blocks for a loop that takes them one by one, and gives back those that it has not taken."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

# How many draws of a loop are made singly, since a generator's state takes as long to save; and the length of a block.
SINGLE, BLOCK = 1024, 8192


def _is_same(a: Any, b: Any) -> bool:
    return all(_is_same(a[key], b[key]) for key in a) if isinstance(a, dict) else np.array_equal(a, b)


class DrawnAhead:
    """`method(generator, n)` gives what n single calls would. The loop counts in `taken` how many it has used."""

    def __init__(self, method: Callable[..., Any], generator: Any, block: Any, taken: Any) -> None:
        self.method, self.generator, self.block, self.taken = method, generator, block, taken
        # The generator's states before and after the block.
        self.states: tuple[Any, Any] | None = None
        is_legacy = isinstance(generator, np.random.RandomState)
        self.bits = generator._bit_generator if is_legacy else generator.bit_generator
        # Other sources of bits may have no state to go back to.
        taken[0] = -SINGLE if type(self.bits).__module__.startswith("numpy.random") else -(2**63)

    def _state(self) -> Any:
        is_legacy = isinstance(self.generator, np.random.RandomState)
        return np.random.RandomState.get_state(self.generator, legacy=False) if is_legacy else self.bits.state

    def refill(self) -> None:
        before, self.states = self._state(), None
        self.block[:] = self.method(self.generator, BLOCK)
        self.states = before, self._state()

    def settle(self) -> None:
        """If another thread has drawn since, going back would repeat its numbers."""
        states, self.states = self.states, None
        if states and self.taken[0] % BLOCK and _is_same(states[1], self._state()):
            if isinstance(self.generator, np.random.RandomState):
                np.random.RandomState.set_state(self.generator, states[0])
            else:
                self.bits.state = states[0]
            self.method(self.generator, self.taken[0] % BLOCK)

    # Native code that fails releases its objects before Python sees the error.
    __del__ = settle

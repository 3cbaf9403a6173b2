"""What the dispatcher knows of a call that runs as generic code."""

from __future__ import annotations

from typing import Any

from adjoint.runtime.objects.guards import Guards
from adjoint.support.position import Position


class Generic:
    """The verdict on the calls for which `guards` hold: typed code was given up at `position`, because of `problem`."""

    def __init__(self, guards: list[Guards], problem: str, position: Position | None = None) -> None:
        self.guards, self.problem, self.position = guards, problem, position
        self._tests = [one.fetcher() for one in guards]

    def fetch(self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[()] | None:
        return () if all(test(function, args, kwargs) is not None for test in self._tests) else None

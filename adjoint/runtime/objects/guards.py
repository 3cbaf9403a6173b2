"""The function that tests whether compiled code fits a call."""

from __future__ import annotations

import numbers
import operator
import os
import threading
from collections.abc import Callable
from typing import Any, NamedTuple

# Held while anything is compiled.
compiler_lock = threading.RLock()
if hasattr(os, "register_at_fork"):
    # A child would wait for ever for a thread that it does not have.
    os.register_at_fork(
        before=compiler_lock.acquire, after_in_parent=compiler_lock.release, after_in_child=compiler_lock.release
    )

# From (function, args, kwargs) to the compiled code's parameters, or to None if a guard fails.
Fetch = Callable[[Any, tuple[Any, ...], dict[str, Any]], tuple[Any, ...] | None]


def is_same(one: Any, other: Any) -> bool:
    """Whether two constants are equal, and alike in what `==` ignores: classes, signs of zeros and a set's order."""
    if one is other or type(one) is not type(other):
        return one is other
    if isinstance(one, tuple | frozenset):
        return len(one) == len(other) and (all(map(operator.is_, one, other)) or all(map(is_same, one, other)))
    return bool(one == other) and (not isinstance(one, numbers.Number) or str(one) == str(other))


class Guards(NamedTuple):
    """The source of a function `fetch`, and its globals."""

    source: str
    constants: tuple[tuple[str, Any], ...]

    def fetcher(self) -> Fetch:
        namespace = dict(self.constants)
        exec(compile(self.source, "<adjoint guards>", "exec"), namespace)
        return namespace["fetch"]  # type: ignore[no-any-return]

"""State of the specializer that holds for the length of a `with` statement."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


class Scoped:
    __slots__ = ()

    @contextmanager
    def setting(self, **values: Any) -> Iterator[None]:
        outer = {name: getattr(self, name) for name in values}
        for name, value in values.items():
            setattr(self, name, value)
        try:
            yield
        finally:
            for name, value in outer.items():
                setattr(self, name, value)

"""State of the specializer that holds for the length of a `with` statement."""

from __future__ import annotations

from typing import Any


class _Setting:
    """A class, since a generator takes three times as long."""

    __slots__ = ("holder", "values")

    def __init__(self, holder: object, values: dict[str, Any]) -> None:
        self.holder, self.values = holder, values

    def __enter__(self) -> None:
        for name, value in self.values.items():
            self.values[name] = getattr(self.holder, name)
            setattr(self.holder, name, value)

    def __exit__(self, *error: object) -> None:
        self.__enter__()


class Scoped:
    __slots__ = ()

    def setting(self, **values: Any) -> _Setting:
        return _Setting(self, values)

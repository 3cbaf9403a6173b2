"""Keeps a call's guards and machine code on disk, so that a new process can run it without importing the compiler."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import astuple
from typing import TYPE_CHECKING, Any

from adjoint.cache.calls import Call
from adjoint.cache.slots import Slot
from adjoint.driver import native
from adjoint.driver.tiers import Generic
from adjoint.runtime.objects.guards import Fetch, Guards
from adjoint.support.position import Position
from adjoint.support.settings import settings
from adjoint.support.suspicion import is_checked

if TYPE_CHECKING:
    from adjoint.driver.specialization import Specialization


def _position(places: Any) -> Position | None:
    return Position(*places[-1], caller=_position(places[:-1])) if places else None  # type: ignore[misc]


class StoredShortcut:
    """It may also say that a call is generic code, which saves the attempt to type it."""

    def __init__(self, backend: str, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self._call = function, args, kwargs
        self._slot = Slot(Call, (native.host(), astuple(settings), backend, is_checked(), function), (args, kwargs))

    def load(self) -> tuple[Fetch, Callable[..., Any], bool] | Generic | None:
        if (image := self._slot.load()) is None:
            return None
        code, objects = image
        if not code:
            generic = Generic(
                [Guards(*guards) for guards in objects["guards"]], objects["problem"], _position(objects["places"])
            )
            return None if generic.fetch(*self._call) is None else generic
        fetch, is_pure = Guards(*objects.pop("guards")).fetcher(), objects.pop("is_pure")
        run = None if fetch(*self._call) is None else native.link_stored(code, objects)
        return None if run is None else (fetch, run, is_pure)

    def save(self, specialization: Specialization | Generic, leaves: tuple[Any, ...]) -> None:
        """A program with dynamic operations depends on more than its call shows: on all that those might change."""
        if isinstance(specialization, Generic):
            chain = specialization.position.chain() if specialization.position else ()
            places = tuple((at.file, at.line, at.function, at.start, at.end) for at in chain)
            guards = tuple(map(tuple, specialization.guards))
            self._slot.save((b"", {"guards": guards, "problem": specialization.problem, "places": places}))
            return
        if not specialization.is_direct or specialization.has_dynamic:
            return
        if image := specialization.code(leaves).image:
            self._slot.save(
                (image[0], image[1] | {"guards": tuple(specialization.guards), "is_pure": specialization.is_pure()})
            )

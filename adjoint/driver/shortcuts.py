"""Keeps a call's guards and machine code on disk, so that a new process can run it without importing the compiler."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import astuple
from typing import TYPE_CHECKING, Any

from adjoint.cache.calls import Call
from adjoint.cache.slots import Slot
from adjoint.cache.verdicts import VerdictSlot
from adjoint.driver import native
from adjoint.driver.tiers import Generic
from adjoint.primitives.registry import USER_RULES
from adjoint.runtime.objects.guards import Fetch, Guards
from adjoint.support.settings import settings
from adjoint.support.suspicion import is_checked

if TYPE_CHECKING:
    from adjoint.driver.specialization import Specialization


class StoredShortcut:
    """It may also say that a call is generic code, which saves the attempt to type it."""

    def __init__(self, backend: str, key: Any, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        """`key` is that of the dispatcher."""
        self._call = function, args, kwargs
        self._conditions = native.host(), astuple(settings), backend, is_checked()
        ruled = [known for known, _ in USER_RULES.values()]
        self._verdict = VerdictSlot((self._conditions, key, ruled, [*map(type, args)], [*kwargs]))

    @functools.cached_property
    def _slot(self) -> Slot:
        function, args, kwargs = self._call
        return Slot(Call, (*self._conditions, function), (args, kwargs))

    def load(self) -> tuple[Fetch, Callable[..., Any], bool] | Generic | None:
        if verdict := self._verdict.load(*self._call):
            guards, (problem, position) = verdict
            if (generic := Generic(guards, problem, position)).fetch(*self._call) is not None:
                return generic
        if (image := self._slot.load()) is None:
            return None
        code, objects = image
        fetch, is_pure = Guards(*objects.pop("guards")).fetcher(), objects.pop("is_pure")
        run = None if fetch(*self._call) is None else native.link_stored(code, objects)
        return None if run is None else (fetch, run, is_pure)

    def save(self, specialization: Specialization | Generic, leaves: tuple[Any, ...]) -> None:
        """A program with dynamic operations depends on more than its call shows: on all that those might change."""
        if isinstance(specialization, Generic):
            self._verdict.save(specialization.guards, (specialization.problem, specialization.position))
            return
        if not specialization.is_direct or specialization.has_dynamic:
            return
        if image := specialization.code(leaves).image:
            self._slot.save(
                (image[0], image[1] | {"guards": tuple(specialization.guards), "is_pure": specialization.is_pure()})
            )

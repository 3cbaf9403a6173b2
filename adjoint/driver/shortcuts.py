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
from adjoint.driver.harness import Harness, Pairs
from adjoint.driver.tiers import Generic
from adjoint.primitives.registry import USER_RULES
from adjoint.runtime.objects.guards import Fetch, Guards
from adjoint.runtime.objects.pools import Pooling
from adjoint.support.settings import settings
from adjoint.support.suspicion import is_checked

if TYPE_CHECKING:
    from adjoint.driver.specialization import Specialization

# By whether the code is careful.
_VARIANTS = {False: "", True: "careful"}


def _with_overlaps(fetch: Fetch, harness: Harness, overlaps: Pairs) -> Fetch:
    def fetch_alike(*call: Any) -> tuple[Any, ...] | None:
        leaves = fetch(*call)
        return leaves if leaves is not None and harness.overlaps(leaves) == overlaps else None

    return fetch_alike if harness.pairs else fetch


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

    def load(self, careful: bool) -> tuple[Fetch, Callable[..., Any], bool] | Generic | None:
        """The guards, the code, and whether it is certain not to warn."""
        if verdict := self._verdict.load(*self._call):
            guards, (problem, position) = verdict
            if (generic := Generic(guards, problem, position)).fetch(*self._call) is not None:
                return generic
        if (image := self._slot.load(_VARIANTS[careful])) is None:
            return None
        codes, (links, tests, (written, pairs, has_copies), pooling, overlaps, is_pure) = image
        harness = Harness(written, pairs, has_copies, pooling and Pooling(*pooling))
        fetch = _with_overlaps(Guards(*tests).fetcher(), harness, overlaps)
        if fetch(*self._call) is None or (run := native.link_stored(codes, links)) is None:
            return None
        return fetch, run if harness.is_idle else functools.partial(harness.run, run), is_pure and not careful

    def save(self, specialization: Specialization | Generic, leaves: tuple[Any, ...]) -> None:
        """Keep the variants that the call has run."""
        if isinstance(specialization, Generic):
            self._verdict.save(specialization.guards, (specialization.problem, specialization.position))
            return
        # A program with dynamic operations depends on more than its call shows: on all that those might change.
        if specialization.has_dynamic:
            return
        *plain, pooling = specialization.harness
        overlaps, guards = specialization.harness.overlaps(leaves), tuple(specialization.guards)
        shortcut = guards, tuple(plain), pooling and tuple(pooling), overlaps, specialization.is_pure()
        for careful, variant in _VARIANTS.items():
            if (compiled := specialization.compiled(overlaps, careful)) and compiled.image:
                codes, links = compiled.image
                self._slot.save((codes, (links, *shortcut)), variant)

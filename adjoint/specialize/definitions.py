"""Calls of functions that the library defines, or whose source must not be followed."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from adjoint.errors import UnsupportedError
from adjoint.library import registry
from adjoint.runtime.naming import public_name
from adjoint.specialize import callbacks, calls, keywords, warning_filters
from adjoint.specialize.context import Abandon, Context, Decline
from adjoint.specialize.values import Abstract, Kwargs

# Imported for the intrinsics that they register.
_INTRINSICS = callbacks, warning_filters


def strategies(cx: Context, target: Any, args: Sequence[Abstract], kwargs: Kwargs) -> Iterator[Callable[[], Abstract]]:
    def read(definition: Any) -> Abstract:
        if str(getattr(target, "__module__", "")).startswith("adjoint"):
            return calls.call_definition(cx, definition, args, kwargs)
        return calls.call_definition(cx, definition, *keywords.fit(cx, target, definition, args, kwargs))

    def on_trial(definition: Any) -> Abstract:
        """A callback that needs dynamic operations waits for the run, which may find that nothing is active."""
        try:
            with cx.setting(on_trial=True):
                return read(definition)
        except Abandon:
            raise Decline from None

    # The whole of a dynamic operation is compiled only if it is active.
    is_active = cx.facts.nested and not cx.frames
    if definition := registry.definition_of(target):
        yield lambda: on_trial(definition) if registry.seal_of(target) and not is_active else read(definition)
    if is_active and (active := registry.active_definition_of(target)):
        yield lambda: read(active)


def waits_for_run(cx: Context, target: Any) -> bool:
    """Whether a call that no definition has taken must not be compiled from its source."""
    undecided = registry.active_definition_of(target) and not (cx.facts.nested and not cx.frames)
    return bool(undecided or registry.seal_of(target))


def refusal(target: Any) -> Any:
    advice = registry.seal_of(target)
    return advice and UnsupportedError(f"{public_name(target)} has no derivative with these arguments", advice)

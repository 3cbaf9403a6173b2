"""The calls whose model is close to CPython's but not exact. Generic code takes a program that makes one."""

from __future__ import annotations

import functools
import itertools
import types
from collections.abc import Callable
from typing import Any

from adjoint.runtime.derivatives.generators import Resumable
from adjoint.specialize.core import exceptions
from adjoint.specialize.core.context import Context
from adjoint.specialize.core.values import Abstract, Args, Const, class_of
from adjoint.specialize.python import resuming


def _always(cx: Context, first: Abstract) -> bool:
    return True


def _is_beyond_pools(cx: Context, first: Abstract) -> bool:
    """Pools have an exact cache, so they get their try first."""
    if cx.budget.limits and cx.budget.before_dynamic_call and not (cx.has_pools or cx.budget.on_trial):
        cx.budget.before_dynamic_call(Const(functools.cache))
    return not cx.has_pools


def _is_iterator(cx: Context, first: Abstract) -> bool:
    return class_of(first) in (types.GeneratorType, Resumable)


def _is_next(cx: Context, first: Abstract) -> bool:
    return isinstance(first, Const) and first.value is next


def _is_no_function(cx: Context, first: Abstract) -> bool:
    return class_of(first) is not types.FunctionType


_DROPPED = "typed code does not close a generator that is dropped before its end"
# For each function: a test of its first argument, and what differs if that holds.
_APPROXIMATE: dict[int, tuple[Callable[[Context, Abstract], bool], str]] = {
    id(itertools.groupby): (_always, "typed code gathers each group of `groupby` before it hands it on"),
    id(itertools.cycle): (_is_iterator, "typed code runs an iterator to its end before it cycles"),
    id(functools.lru_cache): (_is_beyond_pools, "typed code has a cache of its own in place of `lru_cache`"),
    id(functools.update_wrapper): (_is_no_function, "typed code copies no attributes to an object that wraps"),
    id(map): (_is_next, "typed code does not end a `map` at a StopIteration"),
    id(next): (resuming.cleans_up, _DROPPED),
    id(Resumable.send): (resuming.cleans_up, _DROPPED),
    id(Resumable.__next__): (resuming.cleans_up, _DROPPED),
}


def check_call(cx: Context, target: Any, args: Args) -> None:
    if row := _APPROXIMATE.get(id(target)):
        applies, problem = row
        if applies(cx, cx.force(args[0]) if args else Const(None)):
            exceptions.prefer_generic(cx, problem)

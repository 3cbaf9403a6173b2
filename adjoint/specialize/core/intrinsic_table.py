"""The table of functions that the specializer evaluates itself."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar

from adjoint.support.immutable import immutable

F = TypeVar("F", bound=Callable[..., Any])


@immutable
class Intrinsic:
    """`evaluate(cx, *args, **kwargs)` gives an abstract value, or raises `Decline` to pass the call on.

    The first `splits` arguments come as one thing each, never a `Choice`, nor a `Number` unless `numbers`.
    """

    target: Any
    evaluate: Callable[..., Any]
    splits: int
    numbers: bool


@functools.cache
def accepts(evaluate: Callable[..., Any], count: int, keywords: tuple[str, ...]) -> bool:
    """Whether an intrinsic takes this many arguments after the context, and these keywords."""
    try:
        inspect.signature(evaluate).bind(None, *range(count), **dict.fromkeys(keywords))
    except TypeError:
        return False
    return True


# By the identity of the function, and whether they serve only programs with pools.
_table: dict[tuple[int, bool], list[Intrinsic]] = {}


def intrinsic(*targets: Any, splits: int = 99, numbers: bool = False, pooled: bool = False) -> Callable[[F], F]:
    def register(evaluate: F) -> F:
        for target in targets:
            entry = Intrinsic(target, evaluate, splits, numbers)
            _table.setdefault((id(target), pooled), []).append(entry)
        return evaluate

    return register


pooled_intrinsic = functools.partial(intrinsic, pooled=True)


def intrinsics_of(function: Any, has_pools: bool = False) -> list[Intrinsic]:
    found = _table.get((id(function), False), [])
    return _table.get((id(function), True), []) + found if has_pools else found

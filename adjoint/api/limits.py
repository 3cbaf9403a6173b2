"""Takes a derivative at repeated eigenvalues or singular values, as the limit of those where the values are apart.

A smooth derivative has the same mean over any splits that add up to zero. Two such sets give it, and test that it is.
"""

from __future__ import annotations

import contextlib
import functools
import io
import math
import warnings
from collections.abc import Callable, Sequence
from typing import Any, TypeVar, cast

import numpy as np

from adjoint.runtime.arrays.repeated import Split, repeats, unit
from adjoint.runtime.objects.walking import DESCEND, copy_replacing, walk
from adjoint.support.suspicion import one_call, suspect

F = TypeVar("F", bound=Callable[..., Any])

# The first two add up to zero, and so do the last three.
SPLITS = (-1, 0), (1, 0), (0, 1), (-1, -1)
# If those disagree, they are tried once more at this share of their size, for a function that bends sharply.
FINER = 1 / 300

_PROBLEM = "a matrix has repeated eigenvalues or singular values, "
_NOT_SMOOTH = _PROBLEM + "and the result has no derivative there"
_NOT_REPEATABLE = _PROBLEM + "where the derivative needs further runs, and this call cannot be repeated"
_SYMMETRIC = "Use the repeated values and their vectors all alike, as in V f(w) Vᵀ, or start where they are apart."
_REPEATABLE = "Use grad, jvp or vjp on a function that changes none of its inputs and draws no random numbers."


def _is_leaf(thing: Any) -> bool:
    return isinstance(thing, float | complex | np.inexact) or type(thing) is np.ndarray and thing.dtype.kind in "fc"


def _numbers(thing: Any) -> Any:
    """A sparse matrix stands for its entries."""
    return thing.data if hasattr(thing, "indptr") else thing


def _leaves(result: Any) -> list[Any]:
    return [leaf for thing, _ in walk(result) if _is_leaf(leaf := _numbers(thing))]


def _limit(own: Any, nearby: Sequence[Any], step: float) -> Any:
    """The limit of numbers or arrays, or None if there is none. It is `own` where that is as good."""
    if any(np.shape(one) != np.shape(own) for one in nearby):
        return None
    pair, triple = (nearby[0] + nearby[1]) / 2, (nearby[1] + nearby[2] + nearby[3]) / 3
    known = np.isfinite(pair) | np.isfinite(own)
    size, spread = (np.max(np.abs(x), initial=0, where=known) for x in (np.array(nearby), pair - triple))
    if not spread <= math.sqrt(step) * size + step < math.inf:
        return None
    is_as_good = ~known | (np.abs(own - pair) <= spread)
    return own if np.all(is_as_good) else np.where(is_as_good, own, pair).astype(np.result_type(own))[()]


def combined(own: Any, nearby: Sequence[Any], step: float) -> Any:
    """A structure of derivatives with their limits in its places, or None if one of them has none."""
    rows = [_leaves(result) for result in (own, *nearby)]
    if len(set(map(len, rows))) > 1:
        return None
    with np.errstate(all="ignore"):
        limits = {id(leaf): _limit(leaf, others, step) for leaf, *others in zip(*rows)}
    if any(limit is None for limit in limits.values()):
        return None

    def replace(thing: Any, _: Any) -> Any:
        if (limit := limits.get(id(leaf := _numbers(thing)))) is None:
            return DESCEND
        if type(leaf) is not np.ndarray:
            return type(leaf)(limit)
        if leaf is not thing:
            leaf[...] = limit
        return thing if leaf is not thing else np.asarray(limit)

    return copy_replacing(own, replace)


class Reruns:
    """Further runs of a call that has met repeated values, in which they are apart. None leaves a trace."""

    def __init__(self, run: Callable[[], Any], reached: Sequence[Any], count: int) -> None:
        """`reached` leads to all that the call may change, and `count` is that of `repeats` before it."""
        self.run, self.reached, self.order = run, reached, repeats.order
        self.step = unit(repeats.epsilon, self.order)
        repeats.count, repeats.order, repeats.epsilon = count, 0, 0.0

    def results(self, scale: float = 1.0) -> list[Any] | None:
        """One for each of `SPLITS`, or None after a warning."""
        from adjoint.runtime.objects.snapshots import Snapshot

        snapshot, found = Snapshot(self.reached), []
        for ascending, rotated in SPLITS:
            repeats.split = Split(scale * ascending, scale * rotated, self.order)
            try:
                with _unheard():
                    found.append(self.run())
            except Exception:
                found.append(None)
            finally:
                repeats.split = None
                is_repeatable = snapshot.restore(100 * self.step)
            if not is_repeatable:
                warn_unrepeated()
                return None
        return found

    def limit(self, own: Any, derivatives: Callable[[Any], Any] = lambda result: result) -> Any:
        """The limit of the `derivatives` in the call's result. `own` are those of the first run."""
        for scale in (1.0, FINER):
            if (results := self.results(scale)) is None:
                return own
            if all(result is not None for result in results):
                if (found := combined(own, list(map(derivatives, results)), self.step)) is not None:
                    return found
        warn_not_smooth()
        return own

    def with_limit(self, pair: tuple[Any, Any], place: int) -> tuple[Any, Any]:
        """A result that has derivatives in one of its two places, and in the other what the first run gave."""
        found = self.limit(pair[place], lambda result: result[place])
        return (pair[0], found) if place else (found, pair[1])


@contextlib.contextmanager
def _unheard() -> Any:
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"), one_call() as suspicions:
            count = len(suspicions)
            yield
            del suspicions[count:]


def warn_not_smooth() -> None:
    suspect(_NOT_SMOOTH, _SYMMETRIC)


def warn_unrepeated() -> None:
    suspect(_NOT_REPEATABLE, _REPEATABLE)


def _limited(settle: Callable[[Reruns, Any], Any]) -> Callable[[F], F]:
    """A decorator for what takes a derivative of its first argument. `settle` gives the result at repeated values."""

    def decorate(call: F) -> F:
        @functools.wraps(call)
        def limited(*args: Any, **kwargs: Any) -> Any:
            count, result = repeats.count, call(*args, **kwargs)
            if repeats.count == count:
                return result
            reached = [*map(innermost, args), *map(innermost, kwargs.values())]
            return settle(Reruns(lambda: call(*args, **kwargs), reached, count), result)

        return cast(F, limited)

    return decorate


def _with_pullback(reruns: Reruns, result: Any) -> Any:
    (value, own), nearby = result, reruns.results()
    if nearby is None:
        return result
    if any(one is None for one in nearby):
        warn_not_smooth()
        return result
    return value, functools.partial(_pull_back, own, [pullback for _, pullback in nearby], reruns.step)


def _pull_back(own: Any, nearby: list[Any], step: float, cotangent: Any) -> Any:
    first = own(cotangent)
    if (found := combined(first, [pullback(cotangent) for pullback in nearby], step)) is None:
        warn_not_smooth()
    return first if found is None else found


at_limit = _limited(Reruns.limit)
jvp_at_limit = _limited(lambda reruns, result: reruns.with_limit(result, 1))
vjp_at_limit = _limited(_with_pullback)


def warns_at_repeats(call: F) -> F:
    """For a function that writes its derivatives, and so cannot run again."""

    @functools.wraps(call)
    def checked(*args: Any, **kwargs: Any) -> Any:
        count, result = repeats.count, call(*args, **kwargs)
        if repeats.count != count:
            repeats.count = count
            warn_unrepeated()
        return result

    return cast(F, checked)


def innermost(derivative: Any) -> Any:
    """The user's function, without the compiled code around it."""
    while hasattr(type(derivative), "_dispatch"):
        derivative = derivative.function
    return derivative

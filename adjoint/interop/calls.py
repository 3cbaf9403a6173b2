"""A call as a framework sees it: a flat sequence of arrays, and everything else.

`Call`, `pull_back` and `push_forward` are ordinary functions that adjoint compiles. A bridge hands the last two to
its framework as it does the user's function, which gives derivatives of any order.
"""

from __future__ import annotations

import functools
from collections import OrderedDict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

import adjoint as ad

# Keys are strings because the compiler takes those as constants.
Leaves = dict[str, Any]


@dataclass(frozen=True)
class Slot:
    """Stands for an array in a template."""

    key: str


def _map(change: Callable[[Any], Any], tree: Any) -> Any:
    if type(tree) is dict or type(tree) is OrderedDict:
        return {key: _map(change, item) for key, item in tree.items()}
    if type(tree) is list:
        return [_map(change, item) for item in tree]
    if isinstance(tree, tuple):
        items = [_map(change, item) for item in tree]
        return tuple(items) if type(tree) is tuple else type(tree)(*items)
    return change(tree)


def split(tree: Any, classes: Any) -> tuple[Any, list[Any]]:
    """A template with a slot for each instance of `classes`, and those instances."""
    leaves: list[Any] = []

    def take(leaf: Any) -> Any:
        if not isinstance(leaf, classes):
            return leaf
        leaves.append(leaf)
        return Slot(str(len(leaves) - 1))

    return _map(take, tree), leaves


def split_arguments(args: tuple[Any, ...], kwargs: dict[str, Any], classes: Any) -> tuple[Any, list[Any]]:
    """Like `split`, but an instance that is left behind in another object would lose its derivative."""
    template, leaves = split((args, kwargs), classes)
    for other in split(template, object)[1]:
        if split(list(getattr(other, "__dict__", {}).values()), classes)[1] and not isinstance(other, type):
            raise TypeError(f"pass the arrays of this {type(other).__name__} in a tuple, named tuple, list or dict")
    return template, leaves


def split_result(result: Any) -> tuple[Any, list[Any]]:
    template, leaves = split(result, (int, float, complex, np.number, np.bool_, np.ndarray))
    for other in split(template, object)[1]:
        if not isinstance(other, Slot | str | None):
            raise TypeError(
                f"the result must be numbers and arrays, in tuples, lists or dicts, not a {type(other).__name__}"
            )
    return template, leaves


def keyed(leaves: Sequence[Any]) -> Leaves:
    return {str(k): leaf for k, leaf in enumerate(leaves)}


def fill(template: Any, leaves: Leaves) -> Any:
    return _map(lambda leaf: leaves[leaf.key] if isinstance(leaf, Slot) else leaf, template)


def pick(template: Any, tree: Any) -> list[Any]:
    """What a tree of the same structure holds in the place of each of a template's slots."""
    pairs = zip(split(template, object)[1], split(tree, object)[1], strict=True)
    return [leaf for slot, leaf in pairs if isinstance(slot, Slot)]


def partition(leaves: Sequence[Any], varied: Collection[int]) -> tuple[Leaves, Leaves]:
    """The leaves that are held fixed, and the others."""
    fixed = {str(k): leaf for k, leaf in enumerate(leaves) if k not in varied}
    return fixed, {str(k): leaves[k] for k in varied}


def as_argument(array: Any) -> Any:
    """A framework has no scalars, and a NumPy function expects them where the framework has no axes."""
    return np.asarray(array)[()]


class Call:
    """A function with a template of its arguments. The arrays that it gets are copies, so it may write to them."""

    def __init__(self, function: Callable[..., Any], template: Any, backend: str, check_branches: bool = True) -> None:
        self.function, self.template, self.backend = function, template, backend
        self.check_branches = check_branches

    def __call__(self, fixed: Leaves, varied: Leaves) -> Any:
        copies = {
            key: np.copy(leaf) if isinstance(leaf, np.ndarray) else leaf for key, leaf in (fixed | varied).items()
        }
        args, kwargs = fill(self.template, copies)
        # A function that returns 0 on one branch and a float on another needs one dtype for both.
        return _map(lambda leaf: float(leaf) if type(leaf) is int else leaf, self.function(*args, **kwargs))

    def evaluate(self, leaves: Sequence[Any]) -> Any:
        return _compiled(self.backend, self.check_branches)(self, keyed(leaves), {})

    def vjp(self, fixed: Leaves, varied: Leaves) -> tuple[Any, Any]:
        return ad.vjp(
            lambda given: self(fixed, given), varied, backend=self.backend, check_branches=self.check_branches
        )


@functools.cache
def _compiled(backend: str, check_branches: bool = True) -> Callable[..., Any]:
    return ad.differentiable(Call.__call__, backend=backend, check_branches=check_branches)


def pull_back(call: Call, fixed: Leaves, varied: Leaves, cotangent: Any) -> tuple[Any, Leaves]:
    """A gradient, not a pullback, because that stays typed inside another derivative."""

    def weighted(given: Leaves) -> tuple[Any, Any]:
        value = call(fixed, given)
        return _inner(value, cotangent), value

    gradient, value = ad.grad(weighted, has_aux=True, backend=call.backend, check_branches=call.check_branches)(varied)
    return value, gradient


def _inner(value: Any, cotangent: Any) -> Any:
    if cotangent is None or isinstance(cotangent, str):
        return 0.0
    if isinstance(value, dict):
        return sum(_inner(item, cotangent[key]) for key, item in value.items())
    if isinstance(value, (tuple, list)):
        return sum(_inner(item, weight) for item, weight in zip(value, cotangent))
    return np.sum(np.real(np.conj(cotangent) * value))


def push_forward(call: Call, fixed: Leaves, varied: Leaves, tangents: Leaves) -> tuple[Any, Any]:
    return ad.jvp(
        lambda given: call(fixed, given),
        (varied,),
        (tangents,),
        backend=call.backend,
        check_branches=call.check_branches,
    )


def require_repeatable(first: Sequence[Any], second: Sequence[Any]) -> None:
    """A derivative that runs the function again is right only if the function does the same again."""
    for a, b in zip(map(np.asarray, first), map(np.asarray, second), strict=True):
        # The two runs are different programs, which may round differently.
        tolerance = float(np.sqrt(np.finfo(a.dtype).eps)) if a.dtype.kind in "fc" else 0.0
        scale = np.max(np.abs(a), initial=1.0, where=np.isfinite(a)) if tolerance else 0.0
        if a.shape != b.shape or not np.allclose(a, b, rtol=0, atol=tolerance * scale, equal_nan=True):
            raise ad.UnsupportedError(
                "this derivative has to run the function again, and the second run gave another result",
                "Pass random numbers, and any other state that changes, as arguments.",
            )

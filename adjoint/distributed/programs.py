"""The two functions of a job, and those of its derivatives. Workers compile them.

A mapper takes `(inputs, partition)` and a combiner `(inputs, left, right)`, where `inputs` are the active values.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

import adjoint as ad

Function = Callable[..., Any]
Inputs = tuple[Any, ...]


def _first(function: Function, owned: tuple[None, ...], inputs: Inputs, partition: Any) -> Any:
    return function(inputs[: len(owned)], partition)


def _rest(function: Function, owned: tuple[None, ...], inputs: Inputs, left: Any, right: Any) -> Any:
    return function(inputs[len(owned) :], left, right)


def _map_tangent(mapper: Function, inputs: Inputs, partition: Any) -> Any:
    """The inputs are followed by their tangents, and so is the result."""
    half = len(inputs) // 2
    return ad.jvp(lambda values: mapper(values, partition), (inputs[:half],), (inputs[half:],))


def _combine_tangent(combiner: Function, inputs: Inputs, left: Any, right: Any) -> Any:
    half = len(inputs) // 2
    return ad.jvp(combiner, (inputs[:half], left[0], right[0]), (inputs[half:], left[1], right[1]))


def _map_paired(mapper: Function, inputs: Inputs, partition: Any) -> Any:
    """The result's inner product with the last input."""
    return np.sum(np.real(np.conj(inputs[-1]) * mapper(inputs[:-1], partition)))


def _is_real(value: Any) -> bool:
    if isinstance(value, np.ndarray):
        return value.ndim == 0 and value.dtype.kind in "biuf"
    return isinstance(value, int | float | np.integer | np.floating | np.bool_)


def _map_gradient(mapper: Function, inputs: Inputs, partition: Any) -> Any:
    """The result and, if that is a real number, its gradient."""

    def run(values: Inputs) -> Any:
        result = mapper(values, partition)
        return result if _is_real(result) else 0.0, result

    gradient, value = ad.grad(run, has_aux=True)(inputs)
    return value, gradient if _is_real(value) else None


def _add(inputs: Inputs, left: Any, right: Any) -> Any:
    return left + right


def _combine_gradient(add: Function, inputs: Inputs, left: Any, right: Any) -> Any:
    value = add(inputs, left[0], right[0])
    if left[1] is None or right[1] is None:
        return value, None
    return value, tuple([a + b for a, b in zip(left[1], right[1])])


def compose(mapper: Function, reducer: Function, count: int, steps: Sequence[str]) -> tuple[Function, Function]:
    """The functions after some steps of derivation. The mapper owns the first `count` inputs."""
    # The length of a tuple is known at compile time, and an integer is not.
    owned = (None,) * count
    map_one: Function = partial(_first, mapper, owned)
    combine: Function = partial(_rest, reducer, owned)
    for step in steps:
        if step == "tangent":
            map_one, combine = partial(_map_tangent, map_one), partial(_combine_tangent, combine)
        elif step == "paired":
            map_one, combine = partial(_map_paired, map_one), _add
        else:
            map_one, combine = partial(_map_gradient, map_one), partial(_combine_gradient, combine)
    return map_one, combine

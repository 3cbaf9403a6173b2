"""Jacobians of results and arguments that are complex, or hold several numbers and arrays."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from adjoint.runtime.derivatives.shadows import map_leaves
from adjoint.runtime.objects import structure
from adjoint.runtime.objects.containers import container_of
from adjoint.runtime.objects.walking import DESCEND, copy_replacing
from adjoint.support.errors import ActivityError


def _without_labels(thing: Any) -> Any:
    def replace(part: Any, _: Any) -> Any:
        container = container_of(type(part))
        return container.plain(part) if container else DESCEND

    return copy_replacing(thing, replace, structure.parts, keep_sharing=False)


def _leaves(thing: Any) -> list[Any]:
    found: list[Any] = []
    map_leaves(_without_labels(thing), found.append)
    return found


def _like(thing: Any, leaves: list[Any]) -> Any:
    rest = iter(leaves)
    return map_leaves(_without_labels(thing), lambda _: next(rest))


def _without_integers(value: Any) -> Any:
    """The 0 in a result such as `[x * y, 0]` is a row of the matrix like any other."""
    if type(value) in (list, tuple):
        return type(value)(map(_without_integers, value))
    return float(value) if type(value) is int else value


def jacobian_blocks(value: Any, inputs: Any, pullback: Callable[[Any], Any]) -> Any:
    """The structure of `value`, in which each leaf is the structure of `inputs` with a block for each of its leaves.

    `pullback` maps a cotangent of `value` to one of `inputs`.
    """
    value = _without_integers(value)
    outputs, columns = _leaves(value), _leaves(inputs)
    if not outputs:
        raise ActivityError(f"a Jacobian needs a result that holds numbers, and this is a {type(value).__name__}")
    if any(map(np.iscomplexobj, outputs)) and any(map(np.iscomplexobj, columns)):
        raise ActivityError(
            "a complex function of a complex argument has a Jacobian only if it is holomorphic",
            "Pass the real and imaginary parts as arguments of their own, or use adjoint.jvp.",
        )

    def row(k: int, index: tuple[int, ...], unit: complex) -> list[Any]:
        seeds = [np.zeros_like(output) for output in outputs]
        seeds[k][index] = unit
        return _leaves(pullback(_like(value, [seed[()] for seed in seeds])))

    def blocks(k: int, output: Any) -> Any:
        found = [np.zeros(np.shape(output) + np.shape(x), np.result_type(output, x)) for x in columns]
        for index in np.ndindex(np.shape(output)):
            for unit in (1, 1j) if np.iscomplexobj(output) else (1,):
                for block, cotangent in zip(found, row(k, index, unit), strict=True):
                    block[index] += cotangent if unit == 1 else 1j * cotangent
        return _like(inputs, [block[()] for block in found])

    return _like(value, [blocks(k, output) for k, output in enumerate(outputs)])

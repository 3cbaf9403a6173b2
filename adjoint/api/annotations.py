"""Enzyme's annotations and modes, and zero shadows."""

from __future__ import annotations

import enum
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from adjoint.runtime.arrays.operations import address, overlap
from adjoint.runtime.derivatives.shadows import owner
from adjoint.runtime.objects.reachability import reachable
from adjoint.runtime.objects.walking import DESCEND, Place, copy_replacing


class Mode(enum.Enum):
    Forward = "forward"
    Reverse = "reverse"
    ReverseWithPrimal = "reverse, also returning the value"


@dataclass(frozen=True, eq=False)
class Const:
    """An argument through which no derivative is wanted."""

    value: Any


@dataclass(frozen=True, eq=False)
class Active:
    """A float or complex number, or a tuple of them, whose derivative reverse mode returns."""

    value: Any


@dataclass(frozen=True, eq=False)
class Duplicated:
    """A value with a shadow of the same structure, which holds its derivative."""

    value: Any
    shadow: Any


class DuplicatedNoNeed(Duplicated):
    """Like `Duplicated`; as the return activity of forward mode, it leaves the value out of the result."""


@dataclass(frozen=True, eq=False)
class BatchDuplicated:
    """A value with several shadows, each of which gets a derivative of its own from one call of the function."""

    value: Any
    shadows: Sequence[Any]


def make_zero(x: Any) -> Any:
    """A zero shadow of any structure. Parts that are one object, or that overlap in memory, do so in it too."""
    views = defaultdict(list)
    for thing in reachable([x]):
        if type(thing) is np.ndarray and thing.dtype.kind in "fc":
            views[id(owner(thing))].append(thing)
    made: dict[int, Any] = {}
    buffers: dict[int, Any] = {}

    def zero_array(array: Any) -> Any:
        root = owner(array)
        if not any(other is not array and overlap(array, other) for other in views[id(root)]):
            return np.zeros_like(array)
        low, high = byte_bounds(root)
        if id(root) not in buffers:
            buffers[id(root)] = np.zeros(high - low, np.uint8)
        return np.ndarray(array.shape, array.dtype, buffers[id(root)], address(array) - low, array.strides)

    def zero(thing: Any, _: Place | None) -> Any:
        if isinstance(thing, np.ndarray):
            return made[id(thing)] if id(thing) in made else made.setdefault(id(thing), zero_array(thing))
        return type(thing)(0) if isinstance(thing, float | complex | np.inexact) else DESCEND

    return copy_replacing(x, zero)

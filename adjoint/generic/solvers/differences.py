"""`by_differences` under generic code.

The function's outputs are the floats in its result and the arrays among its arguments that it writes to. Further calls
get copies of the arguments, and start from the state before the first, as those of a solver's functions do.
"""

from __future__ import annotations

import contextlib
import copy
import types
from collections.abc import Iterator
from decimal import Decimal
from fractions import Fraction
from typing import Any

import numpy as np

from adjoint.generic.core.calls import call
from adjoint.generic.core.looking import reaches_active
from adjoint.generic.core.partials import is_inexact
from adjoint.generic.core.recording import at_depth, depth, thread
from adjoint.generic.core.refusals import fail, refuse
from adjoint.generic.core.slots import attach, copy_of, is_active, is_array, slots_of
from adjoint.generic.core.tables import handles, kernels
from adjoint.generic.derivatives.inputs import leaves_of
from adjoint.generic.solvers.callbacks import Callbacks
from adjoint.runtime.derivatives import rule_calls, ways_out
from adjoint.runtime.objects.containers import container_of
from adjoint.runtime.objects.reachability import reachable
from adjoint.runtime.objects.walking import DESCEND, copy_replacing, variables, walk
from adjoint.support.naming import public_name

# A step in proportion to a number below the first may be lost in rounding: in fewer than the second's units of it.
_SMALL, _FEWEST_UNITS = 1e-2, 1e7
# How much of the differences may be noise.
_MOST_NOISE = 1e-3
# In a result, floats in the first would get no derivative, and so would the second themselves.
_HIDING = set, frozenset, np.ndarray
_NO_FLOATS = Iterator, Fraction, Decimal


class _Written(Exception):
    """A call has changed an array that was not counted among the outputs."""


class _Calls(Callbacks):
    """No call gives derivatives to what it stores."""

    stored = "what a function under by_differences has stored, and not returned,"

    def rewind(self) -> None:
        """The first call may have stored the very values that were there."""
        known = {place for place, _ in self.changed}
        for place in self.places:
            if place not in known and place.has_changed():
                self.changed.append((place, copy.copy(place.before)))
        super().rewind()

    def _with_slots(self, left: Any, repeated: Any) -> Any:
        return super()._with_slots(left, None)


def _copied(thing: Any, moved: int = -1, step: Any = None) -> tuple[Any, list[Any], list[Any]]:
    """A copy with the same slots, the original's numbers and arrays, and the copy's. One may be moved by a step."""
    old: list[Any] = []
    new: list[Any] = []
    arrays: dict[int, Any] = {}

    def replace(part: Any, _: Any) -> Any:
        if container_of(type(part)) or not is_inexact(part):
            return part if callable(part) and not leaves_of(part) else DESCEND
        if id(part) in arrays:
            return arrays[id(part)]
        if len(new) == moved:
            twin = kernels.add(part, step if is_array(part) or isinstance(part, np.generic) else step.item())
            twin = call(np.array, twin) if is_array(part) else twin
        else:
            twin = attach(copy_of(part), slots_of(part))
        old.append(part)
        new.append(twin)
        return arrays.setdefault(id(part), twin) if is_array(part) else twin

    return copy_replacing(thing, replace), old, new


def _values(leaves: list[Any]) -> list[Any]:
    with at_depth(0):
        return [np.array(leaf) for leaf in leaves]


def _changes(leaves: list[Any], before: list[Any]) -> set[int]:
    return {k for k, (leaf, old) in enumerate(zip(leaves, before)) if np.asarray(leaf).tobytes() != old.tobytes()}


def _size(leaves: Any) -> float:
    return max((float(np.max(np.abs(leaf), initial=0, where=np.isfinite(leaf))) for leaf in leaves), default=0.0)


def _are_near(ours: list[Any], theirs: list[Any], gap: float) -> bool:
    with np.errstate(invalid="ignore"):
        return [*map(np.shape, ours)] == [*map(np.shape, theirs)] and _size(map(np.subtract, ours, theirs)) <= gap


def _labelled_values(given: Any) -> list[bytes]:
    held = [thing for thing, _ in walk(given, variables) if container_of(type(thing))]
    return [value.tobytes() for value in _values(leaves_of(held))]


def _has_strays(given: Any, inputs: list[Any]) -> bool:
    """Whether active values lie where a copy cannot move them."""
    slots = lambda things: np.concatenate([[0], *(np.ravel(slots_of(thing)) for thing in things if is_active(thing))])
    return not np.isin(slots(reachable(given)), slots(inputs)).all()


def _hides_floats(result: Any) -> bool:
    others = [thing for thing, _ in walk(result, variables) if not is_inexact(thing)]
    held = reachable([thing for thing in others if isinstance(thing, _HIDING)])
    return any(isinstance(thing, _NO_FLOATS) for thing in others) or any(map(is_inexact, held))


class _Differences:
    def __init__(self, function: Any, given: Any, callbacks: Callbacks) -> None:
        self.function, self.given, self.callbacks = function, given, callbacks
        # The places, among the arguments' numbers and arrays, of those that the function writes to.
        self.written: set[int] = set()
        self.order = thread.recording.notes.get(_Differences, 0) + depth()
        self.centre: list[Any] = []

    def outputs(self, moved: int = -1, step: Any = None) -> list[Any]:
        """Those of one more call, which the derivatives further out see."""
        self.callbacks.rewind()
        with at_depth(depth() - 1):
            (args, kwargs), _, leaves = _copied(self.given, moved, step)
            before = _values(leaves)
            result = _call_by_differences(self.function, *args, **kwargs)
            found = _copied(result)[2]
        if more := _changes(leaves, before) - self.written:
            self.written |= more
            raise _Written
        found += [leaves[k] for k in sorted(self.written)]
        if step is not None and [*map(np.shape, found)] != [*map(np.shape, self.centre)]:
            refuse(f"the result of {public_name(self.function)} changes its shape with a small change of an argument")
        return found

    def _slopes(self, ends: list[Any], starts: list[Any], length: float) -> list[Any]:
        with at_depth(depth() - 1):
            return [kernels.truediv(kernels.sub(end, start), length) for end, start in zip(ends, starts)]

    def _column(self, moved: int, unit: Any, value: float) -> tuple[list[Any], float]:
        """The outputs' slopes along a real number, and the largest difference that they come from."""
        eps = float(np.finfo(unit.dtype).eps)
        # Each order of differences needs a longer step against rounding.
        relative = eps ** (1 / (2 + self.order))
        length = relative * (abs(value) or 1.0)
        slopes = self._slopes(self.outputs(moved, length * unit), self.outputs(moved, -length * unit), 2 * length)
        difference = length * _size(_values(slopes))
        if 0 < abs(value) < _SMALL and difference < _FEWEST_UNITS * eps * _size(_values(self.centre)):
            # Longer steps lead away from zero. They count where they agree with the short ones, up to rounding.
            far = float(np.copysign(relative, value))
            with contextlib.suppress(ArithmeticError, ValueError):
                one, two = (self._slopes(self.outputs(moved, k * far * unit), self.centre, k * far) for k in (1, 2))
                with at_depth(depth() - 1):
                    rows = zip(slopes, one, two, _values(self.centre))
                    slopes = [call(_better, *row, 4 * eps / length) for row in rows]
        return slopes, difference

    def columns(self) -> list[tuple[float, list[Any], float]]:
        """For each active real number among the arguments: its slot, and its `_column`."""
        notes, outer = thread.recording.notes, self.order - depth()
        notes[_Differences] = outer + 1
        try:
            while True:
                with contextlib.suppress(_Written):
                    self.centre = self.outputs()
                    return [column for k, leaf in enumerate(_copied(self.given)[1]) for column in self._along(k, leaf)]
        finally:
            notes[_Differences] = outer

    def _along(self, moved: int, leaf: Any) -> Any:
        slots, values = np.asarray(slots_of(leaf)), np.asarray(leaf)
        for index in np.ndindex(slots.shape) if is_active(leaf) else ():
            for pick, one in ((np.real, 1), (np.imag, 1j)):
                if slot := float(pick(slots[index])):
                    unit = np.zeros_like(values)
                    unit[index] = one
                    yield slot, *self._column(moved, unit[()], float(pick(values[index])))


def _better(short: Any, one: Any, two: Any, value: Any, rounding: float) -> Any:
    long = 2 * one - two
    return np.where(np.abs(long - short) <= rounding * np.abs(value), long, short)[()]


@handles(ways_out.call_by_differences)
def _call_by_differences(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    given, name = (args, kwargs), public_name(function)
    if not reaches_active((function, given)):
        return function(*args, **kwargs)
    if isinstance(function, types.MethodType):
        return _call_by_differences(function.__func__, function.__self__, *args, **kwargs)
    start, inputs, _ = _copied(given)
    if reaches_active([function]) or _has_strays(given, inputs):
        fail(rule_calls.stray(name))
    before, labelled = _values(inputs), _labelled_values(given)
    callbacks = _Calls(function, given)
    differences = _Differences(function, start, callbacks)
    returned = callbacks.run(function, *args, **kwargs)
    if _labelled_values(given) != labelled:
        fail(rule_calls.changed(name))
    if _hides_floats(returned):
        refuse(
            f"{name} returns numbers in a form that has no differences",
            "Return floats in tuples, lists, dicts or arrays.",
        )
    with at_depth(0):
        result, _, outputs = _copied(returned)
    differences.written, after = _changes(inputs, before), _values(inputs)
    with callbacks:
        columns = differences.columns()
    written = sorted(differences.written)
    largest = max((difference for *_, difference in columns), default=np.inf)
    if not _are_near(
        _values(outputs) + [after[k] for k in written], _values(differences.centre), _MOST_NOISE * largest
    ):
        refuse(
            f"{name} gives another result when it is called again, so its differences mean nothing",
            "Have it make its own random generator from a seed, and keep nothing between calls.",
        )
    targets = [kernels.new_slots(leaf) for leaf in outputs + [inputs[k] for k in written]]
    for source, slopes, _ in columns:
        for target, slope in zip(targets, slopes):
            kernels.link(target, source, slope)
    return result

"""Moves numbers and arrays, with their slots, between the structures that a solver uses and one real vector."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from adjoint.generic.core.partials import is_inexact
from adjoint.generic.core.recording import Sweep, depth, thread
from adjoint.generic.core.refusals import here
from adjoint.generic.core.slots import attach, base_view, copy_of, is_array, slots_of, unused_slots
from adjoint.generic.core.tables import kernels
from adjoint.generic.derivatives.inputs import leaves_of
from adjoint.generic.derivatives.levels import Level
from adjoint.generic.numpy.conversion import as_array
from adjoint.runtime.objects.walking import DESCEND, copy_replacing
from adjoint.support.errors import UnsupportedError
from adjoint.support.position import Position

_REALS = frozenset([float, np.float64, int])


def _reals(values: Any, is_complex: bool) -> Any:
    return np.array(values, complex if is_complex else float, order="C").reshape(-1).view(float)


def split(thing: Any, is_complex: bool | None = None) -> tuple[Any, Any]:
    """The values of `as_vector(thing)`, and its slots or None. Neither is active, which makes this the cheaper."""
    cls = type(thing)
    if not is_complex and cls is not np.ndarray:
        items = thing if cls is list or cls is tuple else (thing,)
        if _REALS.issuperset(map(type, items)):
            return np.array(items, float), np.array(list(map(kernels.find, items)), float)
    array = base_view(thing if is_array(thing) else as_array(thing))
    if array.dtype == object:
        array = as_array(array.tolist())
    is_complex = array.dtype.kind == "c" if is_complex is None else is_complex
    slots = slots_of(array)
    return _reals(array, is_complex), None if slots is None else _reals(slots, is_complex)


def gathered(pairs: list[tuple[Any, Any]]) -> Any:
    """One vector from several pairs of values and slots."""
    whole = np.concatenate([np.zeros(0), *(values for values, _ in pairs)])
    if all(slots is None for _, slots in pairs):
        return whole
    return attach(whole, np.concatenate([np.zeros(len(values)) if slots is None else slots for values, slots in pairs]))


def as_vector(thing: Any, is_complex: bool | None = None) -> Any:
    """What `np.ravel` accepts, as a new float64 vector. A complex element gives its two parts."""
    values, slots = split(thing, is_complex)
    return values if slots is None else attach(values, slots)


def shaped_like(model: Any, vector: Any) -> Any:
    """The inverse of `as_vector`: a new number or array with the class, dtype and shape of `model`."""
    kind, shape, slots = complex if np.iscomplexobj(model) else float, np.shape(model), slots_of(vector)
    values = np.ascontiguousarray(vector).view(kind).reshape(shape)
    slots = None if slots is None else np.ascontiguousarray(slots).view(kind).reshape(shape)[()]
    if is_array(model):
        return attach(values.astype(model.dtype if is_inexact(model) else float), slots)
    return attach((type(model) if is_inexact(model) else float)(values.item()), slots)


def joined(vectors: list[Any]) -> Any:
    """`np.concatenate`, which keeps slots."""
    return gathered([(vector, slots_of(vector)) for vector in vectors])


def flattened(structure: Any) -> Any:
    """All the floats of a structure."""
    return gathered([split(leaf) for leaf in leaves_of(structure)])


def unflattened(model: Any, vector: Any) -> Any:
    """The inverse of `flattened`."""
    used = 0

    def fill(part: Any, _: Any) -> Any:
        nonlocal used
        if not is_inexact(part):
            return DESCEND
        start, used = used, used + np.size(part) * (1 + np.iscomplexobj(part))
        return shaped_like(part, vector[start:used])

    return copy_replacing(model, fill)


def with_derivatives(value: Any, computed: Any) -> Any:
    """A copy of a solver's number or array, with the slots of a nearly equal one that generic code has computed."""
    vector = as_vector(value).copy()
    return shaped_like(value, attach(vector, slots_of(as_vector(computed, np.iscomplexobj(value)))))


@dataclass(slots=True)
class _UnknownStep:
    slots: Any
    names: list[str]
    position: Position | None
    # The derivatives in forward mode, which refuse if a tangent of their result is NaN.
    forward: list[Level]

    def _error(self, what: str) -> UnsupportedError:
        problem = f"{what} has no derivative, and the result depends on it"
        return UnsupportedError(problem, "Compute it from the solution, which has one.", self.position)

    def pull(self, sweep: Sweep) -> None:
        if (found := sweep.read(self.slots)) is not None:
            raise self._error(self.names[np.flatnonzero(found)[0]])

    def push(self, sweep: Sweep) -> None:
        for level in self.forward:
            level.unknown = level.unknown or self._error(" or ".join(self.names))
        sweep.add(self.slots, np.nan)


def unknown_slots(names: list[str]) -> Any:
    """A slot for each of some values whose derivatives are not known. It is an error if the result depends on one."""
    slots = unused_slots((len(names),))
    levels = [thread.recording.notes.get((Level, number + 1)) for number in range(depth())]
    thread.recording.add_step(_UnknownStep(slots, names, here(), [level for level in levels if level and level.lanes]))
    return slots


def with_unknown_derivatives(values: dict[str, Any]) -> list[Any]:
    """Copies of structures, by their names for errors, whose floats have `unknown_slots`."""

    def marked(part: Any, slot: float) -> Any:
        if type(part).__module__.startswith("scipy.") and not isinstance(part, dict) and hasattr(part, "__dict__"):
            vars(part).update({name: marked(item, slot) for name, item in vars(part).items() if is_inexact(item)})
            return part
        if not is_inexact(part):
            return DESCEND
        return attach(copy_of(part), slot * (1 + 1j) if np.iscomplexobj(part) else slot)

    return [
        copy_replacing(value, lambda part, _, slot=slot: marked(part, slot))  # type: ignore[misc]
        for value, slot in zip(values.values(), unknown_slots(list(values)))
    ]

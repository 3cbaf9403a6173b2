"""Moves numbers and arrays, with their slots, between the structures that a solver uses and one real vector."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from adjoint.generic.core.partials import is_inexact
from adjoint.generic.core.recording import Sweep, thread
from adjoint.generic.core.refusals import here
from adjoint.generic.core.slots import attach, base_view, is_array, slots_of, unused_slots
from adjoint.generic.core.tables import kernels
from adjoint.generic.derivatives.inputs import leaves_of
from adjoint.generic.numpy.conversion import as_array
from adjoint.runtime.objects.walking import DESCEND, copy_replacing
from adjoint.support.errors import UnsupportedError


def _reals(values: Any, is_complex: bool) -> Any:
    return np.array(values, complex if is_complex else float, order="C").reshape(-1).view(float)


def as_vector(thing: Any, is_complex: bool | None = None) -> Any:
    """What `np.ravel` accepts, as a new float64 vector. A complex element gives its two parts."""
    array = base_view(thing if is_array(thing) else as_array(thing))
    if array.dtype == object:
        array = as_array(array.tolist())
    is_complex = array.dtype.kind == "c" if is_complex is None else is_complex
    slots = slots_of(array)
    vector = _reals(array, is_complex)
    return vector if slots is None else attach(vector, _reals(slots, is_complex))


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
    whole, slots = np.concatenate([np.zeros(0), *vectors]), [slots_of(vector) for vector in vectors]
    if all(part is None for part in slots):
        return whole
    return attach(whole, np.concatenate([np.zeros(len(v)) if s is None else s for v, s in zip(vectors, slots)]))


def flattened(structure: Any) -> Any:
    """All the floats of a structure."""
    return joined([as_vector(leaf) for leaf in leaves_of(structure)])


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


@dataclass(slots=True)
class _UnknownStep:
    slots: Any
    error: UnsupportedError

    def pull(self, sweep: Sweep) -> None:
        if sweep.read(self.slots) is not None:
            raise self.error

    def push(self, sweep: Sweep) -> None:
        sweep.add(self.slots, np.nan)


def unknown_slots(model: Any, what: str) -> Any:
    """Slots for a value whose derivative is not known. If the result depends on it, reverse mode refuses and forward
    mode gives NaN."""
    slots = unused_slots(np.shape(model), np.iscomplexobj(model))
    error = UnsupportedError(
        f"{what} has no derivative, and the result depends on it",
        "Compute it from the solution, which has one.",
        here(),
    )
    thread.recording.add_step(_UnknownStep(slots, error))
    return slots[()]


def with_unknown_derivative(value: Any, what: str) -> Any:
    """A copy of a structure, whose floats have `unknown_slots`."""
    vector = flattened(value)
    kernels.link(kernels.new_slots(vector), unknown_slots(0.0, what), 1.0)
    return unflattened(value, vector)

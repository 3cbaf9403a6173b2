"""Reads and writes the slots of numbers and arrays, and links slots by edges.

The slots of a buffer lie in a *region*: a second buffer of the same size, after a header with the first one's address.
Every view therefore has its slots at the same place in the region, whichever code made it. Slots are handed out as
floats (or complex numbers, for the two parts), so a function that only moves elements moves slots too if it is run on
them, and whatever it fills with zeros or NaN is constant. Beside a float32, the region holds an int32. The slots of
a structured array have its fields, each of them double.
"""

from __future__ import annotations

import array as arrays
import ctypes
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from adjoint.generic.core.recording import thread
from adjoint.generic.core.refusals import refuse
from adjoint.generic.core.tables import kernel, kernels
from adjoint.runtime.arrays.operations import Detached, overlap

HEADER = 16
COMPLEX = complex, np.complexfloating
NUMBERS = float, complex, np.inexact
_DOUBLE = np.dtype(float)
_WIDE = _DOUBLE, np.dtype(complex)
# Python reads and writes these element by element, behind the back of any kernel.
_SHARED_WITH_PYTHON = ctypes.Array, ctypes._Pointer, arrays.array
_LONGEST_CHAIN_OF_BASES = 8


@kernel
def address(array: Any) -> int:
    return int(array.__array_interface__["data"][0])


def is_array(thing: Any) -> bool:
    return issubclass(type(thing), np.ndarray)


def base_view(array: Any) -> Any:
    """The same memory as a plain array, whatever a subclass overrides."""
    return array if type(array) is np.ndarray else np.ndarray.view(array, np.ndarray)


def owner_of_buffer(array: Any) -> Any:
    """The array that owns a view's memory, or else the object that lent it to NumPy."""
    for _ in range(_LONGEST_CHAIN_OF_BASES):
        while isinstance(array, np.ndarray) and isinstance(array.base, np.ndarray):
            array = array.base
        base = array.obj if type(array) is memoryview else getattr(array, "base", None)
        if base is None or type(base) is Detached:
            break
        if not isinstance(base, np.ndarray | np.void) and not hasattr(base, "base") and not _is_buffer(base):
            break
        array = base
    return array


def _is_buffer(thing: Any) -> bool:
    try:
        with memoryview(thing) as view:
            return view.contiguous
    except (TypeError, ValueError):
        return False


def _new_region(owner: Any) -> bytearray:
    if isinstance(owner, _SHARED_WITH_PYTHON):
        refuse(
            f"active values are written to memory that belongs to a {type(owner).__name__}, where no kernel sees them",
            "Keep them in an array of NumPy's own.",
        )
    if type(getattr(owner, "base", None)) is np.nditer:
        refuse("active values are written to the buffer of a numpy.nditer", 'Leave out the flag "buffered".')
    low, high = byte_bounds(base_view(owner) if is_array(owner) else np.frombuffer(owner, np.uint8))
    region = bytearray(HEADER + high - low)
    region[:8] = low.to_bytes(8, "little")
    recording = thread.recording
    recording.state.allowance -= len(region) + 256
    if recording.state.allowance < 0:
        recording.tidy()
    return region


class Watch:
    """Notes whether the memory of an input is also reached through an array that is not that input."""

    def __init__(self, array: Any) -> None:
        self.array, self.is_touched, self.owner = array, False, owner_of_buffer(array)
        recording, key = thread.recording, id(self.owner)
        if key not in recording.watched:
            recording.watched[key] = [recording.regions.get(key, (None, None))[1]]
        recording.watched[key].append(self)
        # Native kernels leave an owner without a region to those in Python.
        recording.regions[key] = self.owner, None

    def end(self) -> None:
        recording, key = thread.recording, id(self.owner)
        region, *watches = entry = recording.watched[key]
        entry.remove(self)
        if len(watches) == 1:
            del recording.watched[key], recording.regions[key]
            recording.regions.update({key: (self.owner, region)} if region else {})


def _region(array: Any, create: bool) -> bytearray | None:
    recording = thread.recording
    if recording is None or not recording.state.depth or not array.size:
        return None
    owner = array if array.base is None else owner_of_buffer(array)
    entry = recording.regions.get(id(owner))
    if entry is None:
        if not create:
            return None
        entry = recording.regions[id(owner)] = owner, _new_region(owner)
    if entry[1] is not None:
        return entry[1]  # type: ignore[no-any-return]
    watched = recording.watched[id(owner)]
    for watch in watched[1:]:
        watch.is_touched = watch.is_touched or overlap(watch.array, array)
    watched[0] = watched[0] or (_new_region(owner) if create else None)
    return watched[0]  # type: ignore[no-any-return]


def _window(array: Any, region: bytearray) -> Any:
    offset = HEADER + kernels.address(array) - int.from_bytes(region[:8], "little")
    return np.ndarray(array.shape, array.dtype, region, offset, array.strides)


def slot_dtype(dtype: Any) -> Any:
    """The dtype of the slots of an array."""
    if dtype.names:
        return np.dtype([(name, slot_dtype(dtype[name].base), dtype[name].shape) for name in dtype.names])
    return _WIDE[dtype.kind == "c"]


@kernel
def array_slots(array: Any, create: bool = False) -> Any:
    """The slots of an array's elements, or None if its buffer never held an active one.

    Where `is_wide(array)`, writing to the result changes the slots.
    """
    array = base_view(array)
    dtype = array.dtype
    if not (dtype.kind in "fc" or dtype.names) or (region := _region(array, create)) is None:
        return None
    if is_wide(array):
        return _window(array, region)
    slots = np.zeros_like(array, slot_dtype(dtype))
    if slots.flags.fnc and not array.flags.fnc:
        # The gaps make the order "A" mean what it means for the array.
        slots = np.zeros((2, *array.shape), slots.dtype, "F")[0]
    for name in dtype.names or ():
        slots[name] = 0 if (field := kernels.array_slots(array[name])) is None else field
    if not dtype.names:
        for part, stored in zip((slots.real, slots.imag), _narrow_parts(array, region)):
            part[...] = stored
    return slots


def _narrow_parts(array: Any, region: bytearray) -> list[Any]:
    """The slots of an array of single precision as they are stored: of the real parts, then of any imaginary ones."""
    if array.dtype.char not in "fF":
        refuse(f"arrays of dtype {array.dtype} cannot be differentiated", "Use float32 or float64.")
    window = _window(array, region)
    return [part.view(np.int32) for part in ((window.real, window.imag) if array.dtype.kind == "c" else (window,))]


def is_wide(array: Any) -> bool:
    return bool(array.dtype.char in "dD")


def slots_of(value: Any) -> Any:
    """The slots of an array or number, or None for anything that is surely constant."""
    if issubclass(type(value), np.ndarray):
        return kernels.array_slots(value)
    if slot := kernels.find(value):
        return complex(slot, slot + 1) if isinstance(value, COMPLEX) else float(slot)
    return kernels.array_slots(np.asarray(value)) if type(value) in (np.void, np.record) else None


def is_active(value: Any) -> bool:
    slots = slots_of(value)
    return slots is not None and (type(slots) is not np.ndarray or bool(np.count_nonzero(slots)))


def attach(value: Any, slots: Any) -> Any:
    """Give a number that is a new object, or the elements of an array, these slots. None stands for constants."""
    if issubclass(type(value), np.ndarray):
        kernels.attach_to_array(value, slots)
    elif slots is None or not isinstance(value, NUMBERS):
        pass
    elif isinstance(value, COMPLEX):
        if slots == slots and slots:
            kernels.link(kernels.new_slots(value), complex(slots), 1.0)
    elif slots.real > 0:
        _require_precision(value)
        kernels.bind(value, int(slots.real))
    return value


def _require_precision(number: Any) -> None:
    if isinstance(number, np.float16 | np.longdouble | np.clongdouble):
        refuse(f"numbers of dtype {number.dtype} cannot be differentiated", "Use float32 or float64.")


@kernel
def attach_to_array(array: Any, slots: Any) -> None:
    array = base_view(array)
    for name in array.dtype.names or ():
        attach(array[name], None if slots is None else slots[name])
    if array.dtype.kind not in "fc" or (region := _region(array, create=slots is not None)) is None:
        return
    own = _window(array, region) if is_wide(array) else np.empty(array.shape, slot_dtype(array.dtype))
    slots = 0 if slots is None else slots
    own[...] = np.real(slots) if own.dtype.kind == "f" else slots
    own[np.isnan(own)] = 0
    if not is_wide(array):
        for stored, part in zip(_narrow_parts(array, region), (own.real, own.imag)):
            stored[...] = part


def attach_to_new(made: Any, slots: Any) -> Any:
    """Attach slots to a function's result, or to each of several, but for views and numbers that have theirs."""
    if type(made) is list or isinstance(made, tuple):
        # The results may be views of one new buffer, which has slots as soon as the first of them has.
        for part, inner in [pair for pair in zip(made, slots) if slots_of(pair[0]) is None]:
            _attach_reshaped(part, inner)
    elif slots_of(made) is None:
        _attach_reshaped(made, slots)
    return made


def _attach_reshaped(value: Any, slots: Any) -> None:
    if type(value) is list or isinstance(value, tuple):
        attach_to_new(value, slots)
    elif type(slots) is not np.ndarray:
        attach(value, slots)
    elif is_array(value) or isinstance(value, np.void):
        attach(plain := np.asarray(value), slots.reshape(plain.shape))
    else:
        attach(value, slots.flat[0])


def forget_buffer(array: Any) -> None:
    """An array that owns its memory is about to get other memory."""
    if thread.recording and array.base is None:
        thread.recording.regions.pop(id(array), None)


@kernel
def new_slots(value: Any) -> Any:
    """Give a number that is a new object, or each element of an array, a new slot, and return those."""
    recording = thread.recording
    if not issubclass(type(value), np.ndarray):
        _require_precision(value)
        is_complex = isinstance(value, COMPLEX)
        kernels.bind(value, first := recording.reserve_slots(1 + is_complex))
        return complex(first, first + 1) if is_complex else float(first)
    slots = unused_slots(value.shape, value.dtype.kind == "c")
    if value.dtype is _DOUBLE and value.size:
        kernels.array_slots(value, True)[...] = slots
    else:
        attach(value, slots)
    return slots


def unused_slots(shape: tuple[int, ...], is_complex: bool = False) -> Any:
    """New slots that belong to no value yet."""
    count = 1 + is_complex
    for length in shape:
        count *= length
    first = thread.recording.reserve_slots(count)
    return np.arange(first, first + count, dtype=float).view(_WIDE[is_complex]).reshape(shape)


def _is_complex(value: Any) -> bool:
    return bool(value.dtype.kind == "c" if isinstance(value, np.ndarray) else isinstance(value, COMPLEX))


@kernel
def link(targets: Any, sources: Any, weights: Any) -> None:
    """Record that each target gains its weight times its source; a real target gains the real part of that.

    All three broadcast. Edges must be linked in the order of the computation: none into a slot after one out of it.
    For derivatives of higher order to be right, `weights` must be a value that generic code has computed.
    """
    if sources is None:
        return
    varying = slots_of(weights) if thread.recording.state.depth > 1 else None
    weights = np.asarray(weights, complex if _is_complex(weights) else float)
    wide_target, wide_source = _is_complex(targets), _is_complex(sources)
    if not (wide_target or wide_source or _is_complex(weights)):
        kernels.link_reals(targets, sources, weights, varying)
        return
    has_imaginary = _is_complex(weights)
    real, imaginary = (None, None) if varying is None else (varying.real, varying.imag)
    kernels.link_reals(targets.real, sources.real, np.real(weights), real)
    if wide_source and has_imaginary:
        kernels.link_reals(targets.real, sources.imag, -weights.imag, None if imaginary is None else -imaginary)
    if wide_target and has_imaginary:
        kernels.link_reals(targets.imag, sources.real, weights.imag, imaginary)
    if wide_target and wide_source:
        kernels.link_reals(targets.imag, sources.imag, np.real(weights), real)


@kernel
def link_reals(targets: Any, sources: Any, weights: Any, varying: Any) -> None:
    """`varying` holds the slots of the weights, or is None."""
    recording, together = thread.recording, np.broadcast(targets, sources, weights)
    span = recording.reserve_edges(together.size)
    edges = recording.edges[span].reshape(together.shape)
    edges["target"], edges["source"], edges["weight"] = targets, sources, weights
    if varying is not None:
        recording.slots_of_weights(span).reshape(together.shape)[...] = varying


def copy_of(value: Any) -> Any:
    """An equal number or plain array that is new, and constant."""
    if is_array(value):
        return base_view(value).copy("K")
    flipped = -value
    return -flipped


def saved(value: Any) -> Any:
    """A number or array as it is now, for a sweep. It stays active only for the derivatives further out."""
    if not is_array(value) and not isinstance(value, NUMBERS):
        return value
    return attach(copy_of(value), slots_of(value) if thread.recording.state.depth > 1 else None)


def slots_now(value: Any) -> Any:
    """The slots of a value, in memory that later writes leave alone."""
    slots = slots_of(value)
    return None if slots is None else np.array(slots)

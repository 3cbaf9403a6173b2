"""Functions that only move the elements of arrays. Run on the slots as well, they move those in the same way."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from adjoint.generic.core.calls import opaque
from adjoint.generic.core.looking import is_inert
from adjoint.generic.core.slots import attach, base_view, is_array, is_wide, slots_of
from adjoint.generic.core.tables import handles, handles_each, kernels, runs_as_is
from adjoint.generic.numpy.conversion import as_array, filled, nested_slots, no_slots, prepared
from adjoint.generic.numpy.definitions import has_overrides, without_handler
from adjoint.generic.python.attributes import SETTERS


def moved(made: Any, slots: Any) -> Any:
    """Give what a function has made the slots that it made from slots, unless it is a view."""
    if type(made) is list or type(made) is tuple:
        for part, inner in zip(made, slots):
            moved(part, inner)
    elif not is_array(made):
        if slots_of(made) is None:
            attach(made, slots[()] if is_array(slots) else slots)
    elif (plain := base_view(made)).dtype.kind in "fcV" and kernels.array_slots(plain) is None:
        attach(plain, np.reshape(slots, plain.shape))
    return made


def _holds_objects(thing: Any) -> bool:
    if type(thing) is list or type(thing) is tuple:
        return any(map(_holds_objects, thing))
    return is_array(thing) and base_view(thing).dtype == object


def _as_objects(thing: Any) -> Any:
    if type(thing) is list or type(thing) is tuple:
        return type(thing)(map(_as_objects, thing))
    return filled(thing.astype(object), thing) if is_array(thing) and slots_of(thing) is not None else thing


def moves(*targets: Any, data: Sequence[int] = (0,)) -> None:
    """Declare functions whose result holds elements of the arguments `data`, and zeros, in places that the other
    arguments decide."""

    @handles_each(*targets)
    def make(function: Any) -> Any:
        is_compiled = not hasattr(getattr(function, "_implementation", function), "__code__")

        def handler(*args: Any, **kwargs: Any) -> Any:
            is_usual = len(args) > max(data) and kwargs.get("out") is None and is_inert(kwargs.values())
            if not is_usual or has_overrides(args, subclasses=not is_compiled):
                return without_handler(function)(*args, **kwargs)
            given = [prepared(arg) if k in data else arg for k, arg in enumerate(args)]
            if any(_holds_objects(given[k]) for k in data):
                return function(*(_as_objects(arg) if k in data else arg for k, arg in enumerate(given)), **kwargs)
            made = function(*given, **kwargs)
            if any(made is arg for k, arg in enumerate(args) if k not in data):
                return without_handler(function)(*args, **kwargs)
            slots = {k: nested_slots(given[k]) for k in data}
            if all(found is None for found in slots.values()):
                return made
            for k, found in slots.items():
                given[k] = no_slots(given[k]) if found is None else found
            if isinstance(args[0], np.generic) and 0 in data:
                given[0] = np.asarray(given[0])[()]
            kwargs.pop("dtype", None), kwargs.pop("casting", None)
            return moved(made, function(*given, **kwargs))

        return handler


def _methods(names: str, classes: Any = (np.ndarray,)) -> list[Any]:
    return [vars(cls)[name] for cls in classes for name in names.split()]


def _functions(names: str) -> list[Any]:
    return [getattr(np, name) for name in names.split()]


moves(*_methods("flatten ravel reshape take repeat compress"))
moves(*_functions("concatenate stack vstack hstack dstack column_stack block ravel reshape take repeat tile roll"))
moves(*_functions("delete diag diagonal diagflat tril triu copy resize take_along_axis broadcast_to"))
moves(np.append, data=(0, 1))
moves(np.where, data=(1, 2))
moves(np.choose, np.ndarray.choose, np.compress, np.extract, data=(1,))
_LOOKING = "__int__ __bool__ __hash__ __round__ is_integer"
# These give views, or look at an array without computing from its numbers.
runs_as_is(*_methods("transpose swapaxes squeeze diagonal setflags __len__ __bool__ __int__ __index__ __contains__"))
runs_as_is(*_methods("argmax argmin argsort argpartition searchsorted nonzero __array_finalize__ __array_namespace__"))
runs_as_is(*_functions("empty zeros empty_like result_type can_cast min_scalar_type promote_types dtype"))
runs_as_is(*_functions("may_share_memory shares_memory lexsort"), np._core.multiarray.count_nonzero)  # type: ignore[attr-defined]
runs_as_is(np.ndarray, np.ndarray.__new__, *(np.dtype(code).type for code in "?bhilqBHILQ"))
runs_as_is(*(getattr(cls, name) for cls in (np.float32, np.float64) for name in _LOOKING.split()))
runs_as_is(np.generic.all, np.generic.any)


_AS_ARRAY = (
    "reshape ravel flatten squeeze transpose repeat take sum prod mean max min clip conj conjugate round std var"
)


@handles_each(*_methods(_AS_ARRAY, (np.generic,)))
def _scalar_method(method: Any) -> Any:
    """As NumPy does, by the method of an array of rank 0."""

    def handler(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        made = kernels.method(as_array(self), method.__name__)(*args, **kwargs)
        return _element(made, ()) if is_array(made) and not made.ndim else made

    return handler


@handles(np.ndarray.__getitem__)
def _element(array: Any, key: Any) -> Any:
    key = _prepared_key(key)
    made, slots = np.ndarray.__getitem__(array, key), kernels.array_slots(array)
    if slots is None:
        return made
    if slots.dtype.names and not is_array(made) and np.ndim(slots[key]) == 0 and isinstance(made, np.void):
        return made
    return moved(made, slots[key])


def _prepared_key(key: Any) -> Any:
    """An index that is an object with `__array__`, such as a labelled mask, is converted once."""
    if type(key) is tuple:
        return tuple(map(_prepared_key, key))
    return key if is_array(key) or not hasattr(type(key), "__array__") or isinstance(key, np.generic) else prepared(key)


@handles(*(vars(cls)["__getitem__"] for cls in (np.generic, np.float64, np.complex128) if "__getitem__" in vars(cls)))
def _scalar_element(number: Any, key: Any) -> Any:
    return (
        moved(made, np.asarray(slots)[key]) if (made := number[key], slots := slots_of(number))[1] is not None else made
    )


def written(array: Any, write: Any, value: Any) -> None:
    """`write(array, value)`, which puts elements of `value` in the array, and the same for the slots."""
    plain = base_view(array)
    kind = plain.dtype.kind
    if kind == "O":
        write(array, _as_objects(value) if is_array(value) else value)
        return
    value = prepared(value, plain.dtype)
    write(array, value)
    if kind in "fc":
        source = nested_slots(value)
        if (slots := kernels.array_slots(plain, create=source is not None)) is not None:
            source = no_slots(value) if source is None else source
            write(slots, np.real(source) if kind == "f" else source)
            if not is_wide(plain):
                attach(plain, slots)
    elif kind == "V" and not is_inert([value, array]):
        source = np.asarray(value, plain.dtype)
        source = slots_of(filled(source, value))
        write(
            kernels.array_slots(plain, True),
            np.zeros(np.shape(value) if is_array(value) else (), plain.dtype) if source is None else source,
        )
    elif kind in "UST":
        filled(np.asarray(value, plain.dtype), value)


@handles(np.ndarray.__setitem__)
def _set_elements(array: Any, key: Any, value: Any) -> None:
    key = _prepared_key(key)
    if base_view(array).dtype == object and not is_array(np.broadcast_to(0, array.shape)[key]):
        np.ndarray.__setitem__(array, key, value)
    else:
        written(array, lambda target, given: np.ndarray.__setitem__(target, key, given), value)


def writes(*targets: Any, value: int, name: str) -> None:
    """Declare functions that put elements of the argument `value`, or `name`, in their first argument."""

    @handles_each(*targets)
    def make(function: Any) -> Any:
        def handler(array: Any, /, *args: Any, **kwargs: Any) -> None:
            if not is_array(array) or has_overrides((array, *args), subclasses=False):
                return without_handler(function)(array, *args, **kwargs)  # type: ignore[no-any-return]

            def write(target: Any, given: Any) -> None:
                options = kwargs | {"casting": "unsafe"} if function is np.copyto and target is not array else kwargs
                if name in kwargs:
                    function(target, *args, **options | {name: given})
                else:
                    function(target, *args[: value - 1], given, *args[value:], **options)

            written(array, write, kwargs[name] if name in kwargs else args[value - 1])

        return handler


writes(np.ndarray.fill, value=1, name="value")
writes(np.copyto, value=1, name="src")
writes(np.ndarray.put, np.putmask, value=2, name="values")
writes(np.place, value=2, name="vals")


def _set_field(field: Any, array: Any, value: Any) -> None:
    written(array, field.__set__, value)


SETTERS.update({id(field): functools.partial(_set_field, field) for field in _methods("real imag flat")})


@handles(np.ndarray.__iter__)
def _rows(array: Any) -> Any:
    """Each element is read when its turn comes, since the loop may write to the array."""
    plain = base_view(array)
    if not plain.ndim or plain.dtype.kind not in "fc" and type(array) is np.ndarray:
        return np.ndarray.__iter__(array)
    return map(kernels.get_item, itertools.repeat(array), range(len(plain)))


@handles(np.flatiter.__getitem__)
def _flat_element(flat: Any, key: Any) -> Any:
    slots = kernels.array_slots(flat.base)
    return flat[key] if slots is None else moved(flat[key], slots.flat[key])


@handles(np.flatiter.__setitem__)
def _set_flat_elements(flat: Any, key: Any, value: Any) -> None:
    written(flat.base, lambda target, given: np.ndarray.flat.__get__(target).__setitem__(key, given), value)  # type: ignore[attr-defined]


@handles(np.flatiter.__next__)
def _next_flat_element(flat: Any) -> Any:
    index, slots = flat.index, kernels.array_slots(flat.base)
    return next(flat) if slots is None else moved(next(flat), slots.flat[index])


handles(np.flatiter.copy)(lambda flat: prepared(flat))
handles(np.void.__getitem__)(lambda record, key: _element(np.asarray(record)[_field(record, key)], ()))
handles(np.void.__setitem__)(
    lambda record, key, value: _set_elements(np.asarray(record)[_field(record, key)], ..., value)
)


def _field(record: Any, key: Any) -> Any:
    return record.dtype.names[key] if isinstance(key, int) else key


@handles_each(*(vars(np.ndarray)[name] for name in ("data", "ctypes", "__array_struct__")))
def _pointer(field: Any) -> Any:
    def take_the_memory_of_an_array(array: Any) -> Any:
        return field.__get__(array)

    return opaque(take_the_memory_of_an_array)

"""Functions that only move the elements of arrays. Run on the slots as well, they move those in the same way."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy._core import _multiarray_umath  # type: ignore[attr-defined]

from adjoint.generic.core.calls import opaque
from adjoint.generic.core.looking import SCALARS, is_inert
from adjoint.generic.core.slots import attach, attach_to_new, base_view, is_array, is_wide, slots_of
from adjoint.generic.core.tables import handles, handles_each, kernels, runs_as_is
from adjoint.generic.numpy.conversion import (
    PLAIN,
    as_array,
    as_objects,
    filled,
    holds_objects,
    nested_slots,
    nesting,
    no_slots,
    prepared,
)
from adjoint.generic.numpy.definitions import has_overrides, looker, out_of, without_handler
from adjoint.generic.python.attributes import SETTERS

# Gives what a function has made the slots that it made from slots, unless it is a view.
moved = attach_to_new
_ANY_NUMBER = range(64)


def moves(*targets: Any, data: Sequence[int] = (0,), joins: bool = False) -> None:
    """Declare functions whose result holds elements of the arguments `data`, and zeros, in places that the other
    arguments decide. One that `joins` takes a sequence of arrays."""
    for target in targets:
        implementation = getattr(target, "_implementation", target)
        is_compiled = not hasattr(implementation, "__code__")
        general = without_handler(target)
        handles(target)(_mover(target, data, joins, general, is_compiled))
        if is_compiled and implementation is not target:
            handles(implementation)(_mover(implementation, data, joins, None, True))


def _mover(function: Any, data: Sequence[int], joins: bool, general: Any, is_compiled: bool) -> Any:
    """`general` serves the unusual calls. Without it, `function` is what they come down to."""
    is_variadic = type(data) is range
    least = data[0] + 1 if is_variadic else max(data) + 1

    def handler(*args: Any, **kwargs: Any) -> Any:
        given, places = list(args), range(data[0], len(args)) if is_variadic else data
        is_plain = PLAIN.issuperset(map(type, args))
        out = out_of(function, args, kwargs) if len(args) > 2 and not is_variadic else kwargs.get("out")
        if len(args) < least or out is not None or kwargs and not is_inert(kwargs.values()):
            return (general or opaque(function))(*args, **kwargs)
        if not is_plain and general and has_overrides(args, subclasses=not is_compiled):
            return general(*args, **kwargs)
        if joins and is_array(args[0]) and holds_objects(args[0]):
            given[0] = list(base_view(args[0]))
        for k in () if is_plain else places:
            given[k] = prepared(given[k])
        made = function(*given, **kwargs)
        first = made[0] if type(made) in (list, tuple) and made else made
        if is_array(made) and base_view(made).base is not None and kernels.array_slots(made) is not None:
            return made
        if holds_objects(first) or not is_array(first) and any(holds_objects(given[k]) for k in places):
            for k in places:
                given[k] = [as_objects(x) for x in given[k]] if joins else as_objects(given[k])
            return function(*given, **kwargs)
        if is_array(first) and base_view(first).dtype.kind in "UST":
            return filled(made, [given[k] for k in places])
        slots = [nested_slots(given[k]) for k in places]
        if all(found is None for found in slots):
            return made
        for k, found in zip(places, slots):
            given[k] = no_slots(given[k]) if found is None else found
        kwargs.pop("dtype", None), kwargs.pop("casting", None)
        return moved(made, function(*given, **kwargs))

    return handler


def _methods(names: str, classes: Any = (np.ndarray,)) -> list[Any]:
    return [vars(cls)[name] for cls in classes for name in names.split()]


def _functions(names: str) -> list[Any]:
    return [getattr(np, name) for name in names.split()]


moves(*_methods("flatten ravel reshape take repeat compress"))
moves(*_functions("concatenate stack vstack hstack dstack column_stack"), joins=True)
moves(*_functions("block ravel reshape take repeat tile roll delete diag diagflat tril triu copy resize"))
moves(*_functions("take_along_axis broadcast_to transpose moveaxis swapaxes expand_dims squeeze diagonal"))
moves(*_functions("flip fliplr flipud rot90 split array_split hsplit vsplit dsplit"))
moves(*_functions("atleast_1d atleast_2d atleast_3d broadcast_arrays meshgrid"), data=_ANY_NUMBER)
moves(np.append, data=(0, 1))
moves(np.where, data=(1, 2))
moves(np.choose, np.compress, np.extract, data=(1,))
moves(np.ndarray.choose, data=_ANY_NUMBER[1:])
handles_each(*_functions("shape ndim size zeros_like ones_like iscomplexobj isrealobj nonzero flatnonzero"))(looker)
_LOOKING = "__int__ __bool__ __hash__ __round__ is_integer"
# These give views, or look at an array without computing from its numbers.
runs_as_is(*_methods("transpose swapaxes squeeze diagonal setflags __len__ __bool__ __int__ __index__ __contains__"))
runs_as_is(*_methods("argmax argmin argsort argpartition searchsorted nonzero __array_finalize__ __array_namespace__"))
runs_as_is(*_functions("empty zeros empty_like result_type can_cast min_scalar_type promote_types dtype"))
runs_as_is(*_functions("may_share_memory shares_memory lexsort"), np._core.multiarray.count_nonzero)  # type: ignore[attr-defined]
runs_as_is(np.ndarray, np.ndarray.__new__, *(np.dtype(code).type for code in "?bhilqBHILQ"))
runs_as_is(*(getattr(cls, name) for cls in (np.float32, np.float64) for name in _LOOKING.split()))
runs_as_is(np.generic.all, np.generic.any)


_AS_ARRAY = """reshape ravel flatten squeeze transpose repeat take compress view sum prod mean max min std var cumsum
    cumprod clip conj conjugate round argmax argmin argsort nonzero"""
handles(vars(np.generic)["flat"])(lambda number: as_array(number).flat)


@handles_each(*_methods(_AS_ARRAY, (np.generic,)))
def _scalar_method(method: Any) -> Any:
    """As NumPy does, by the method of an array of rank 0."""

    def handler(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        made = kernels.method(as_array(self), method.__name__)(*args, **kwargs)
        return _element(made, ()) if is_array(made) and not made.ndim else made

    return handler


@handles(np.ndarray.__getitem__)
def _element(array: Any, key: Any) -> Any:
    key, plain = _prepared_key(key), base_view(array)
    made = np.ndarray.__getitem__(array, key)
    if plain.dtype.kind not in "fcV":
        return made
    if not is_wide(plain) and (view := _view(plain, key)) is not None:
        # The slots of such an array are a copy, so only those that are needed are read.
        return made if is_array(made) or plain.dtype.names else moved(made, kernels.array_slots(view))
    slots = kernels.array_slots(plain)
    return made if slots is None else moved(made, slots[key])


def _view(array: Any, key: Any) -> Any:
    """What a key picks, as a view even if it is one element, or None if it picks copies."""
    if type(key) is str:
        return array[key]
    keys = key if type(key) is tuple else (key,)
    if not all(type(k) in (int, slice) or isinstance(k, np.integer) or k is None or k is ... for k in keys):
        return None
    return array[keys if any(k is ... for k in keys) else (*keys, ...)]


def _prepared_key(key: Any) -> Any:
    """An index that is an object with `__array__`, such as a labelled mask, is converted once."""
    if type(key) is tuple:
        return tuple(map(_prepared_key, key))
    return key if is_array(key) or not hasattr(type(key), "__array__") or isinstance(key, np.generic) else prepared(key)


@handles(*(vars(cls)["__getitem__"] for cls in (np.generic, np.float64, np.complex128) if "__getitem__" in vars(cls)))
def _scalar_element(number: Any, key: Any) -> Any:
    made, slots = number[key], slots_of(number)
    return made if slots is None else moved(made, np.asarray(slots)[key])


def written(array: Any, write: Any, value: Any) -> None:
    """`write(array, value)`, which puts elements of `value` in the array, and the same for the slots."""
    plain = base_view(array)
    kind = plain.dtype.kind
    if kind == "O":
        write(array, as_objects(value))
        return
    value = prepared(value, plain.dtype)
    write(array, value)
    if kind in "UST":
        filled(np.asarray(value, plain.dtype), value)
    elif kind in "fc" or plain.dtype.names:
        source = nested_slots(value)
        if (slots := kernels.array_slots(plain, source is not None)) is not None:
            source = no_slots(value) if source is None else source
            write(slots, np.real(source) if kind == "f" else source)
            if not is_wide(plain):
                attach(plain, slots)


@handles(np.ndarray.__setitem__)
def _set_elements(array: Any, key: Any, value: Any) -> None:
    key, plain = _prepared_key(key), base_view(array)
    if plain.dtype.kind == "O":
        picked = np.broadcast_to(0, plain.shape)[key]
        if is_array(picked) and (is_array(value) or 1 < nesting(value) <= picked.ndim):
            value = as_objects(value)
        np.ndarray.__setitem__(array, key, value)
    elif plain.dtype.names and isinstance(key[0] if type(key) is list and key else key, str):
        _set_elements(plain[key], ..., value)
    elif not is_wide(plain) and type(value) in SCALARS and (view := _view(plain, key)) is not None:
        written(view, lambda target, given: target.__setitem__(..., given), value)
    else:
        written(array, lambda target, given: np.ndarray.__setitem__(target, key, given), value)


def writes(*targets: Any, value: int, name: str) -> None:
    """Declare functions that put elements of the argument `value`, or `name`, in their first argument."""

    @handles_each(*targets)
    def make(function: Any) -> Any:
        general = without_handler(function)

        def handler(*given: Any, **kwargs: Any) -> Any:
            array, *args = given or [kwargs.pop("arr", None)]
            is_complete = name in kwargs or len(args) >= value
            if not is_array(array) or not is_complete or has_overrides(given, subclasses=False):
                return general(array, *args, **kwargs)
            if function is np.ndarray.fill and holds_objects(array):
                return function(array, *args)

            def write(target: Any, given: Any) -> None:
                if name in kwargs:
                    function(target, *args, **kwargs | {name: given})
                else:
                    function(target, *args[: value - 1], given, *args[value:], **kwargs)

            written(array, write, kwargs[name] if name in kwargs else args[value - 1])
            return None

        return handler


writes(np.ndarray.fill, value=1, name="value")
writes(np.ndarray.put, np.putmask, value=2, name="values")
writes(np.place, value=2, name="vals")


@handles(np.copyto)
def _copy_to(dst: Any, src: Any, casting: Any = "same_kind", where: Any = True) -> Any:
    if not is_array(dst) or has_overrides((dst, src), subclasses=False):
        return without_handler(np.copyto)(dst, src, casting, where)
    if holds_objects(dst):
        return np.copyto(dst, as_objects(src), casting, where)
    written(dst, lambda target, given: np.copyto(target, given, casting if target is dst else "unsafe", where), src)
    return None


@handles(*filter(None, [vars(_multiarray_umath).get("_unique_hash")]))
def _distinct(array: Any, /, **options: Any) -> Any:
    """The distinct elements in no order, if NumPy can hash them. Of equal ones, the first gives the derivative."""
    made, slots = _multiarray_umath._unique_hash(array, **options), slots_of(array)
    if made is NotImplemented or slots is None:
        return made
    order = np.argsort(flat := np.ravel(array), kind="stable")
    return attach(made, np.ravel(slots)[order[np.searchsorted(flat[order], made)]])


@handles_each(np.ndarray.sort, np.ndarray.partition)
def _sorter(method: Any) -> Any:
    def handler(array: Any, /, *args: Any, **kwargs: Any) -> None:
        plain = base_view(array)
        if (slots := kernels.array_slots(plain)) is None:
            return method(array, *args, **kwargs)  # type: ignore[no-any-return]
        given = dict(zip(("kth", "axis", "kind", "order")[method is np.ndarray.sort :], args)) | kwargs
        axis, order = given.get("axis", -1), given.get("order")
        ranked = np.take_along_axis(slots, plain.argsort(axis, "stable", order), axis)
        method(array, *args, **kwargs)
        if method is np.ndarray.partition:
            ranked = np.take_along_axis(ranked, plain.argsort(axis, "stable", order).argsort(axis), axis)
        attach(plain, ranked)

    return handler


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


@handles(np.void.getfield)
def _getfield(record: Any, /, *args: Any, **kwargs: Any) -> Any:
    return _element(np.asarray(record).getfield(*args, **kwargs), ())


@handles(np.void.setfield, np.ndarray.setfield)
def _setfield(array: Any, /, val: Any, *args: Any, **kwargs: Any) -> None:
    _set_elements(np.asarray(array).getfield(*args, **kwargs), ..., val)


def _field(record: Any, key: Any) -> Any:
    return record.dtype.names[key] if isinstance(key, int) else key

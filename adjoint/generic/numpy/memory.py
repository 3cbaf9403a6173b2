"""What reaches an array's memory by other ways than its elements: views of another dtype, bytes, files, iterators."""

from __future__ import annotations

import sys
import types
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from adjoint.generic.core.calls import opaque
from adjoint.generic.core.refusals import refuse
from adjoint.generic.core.slots import attach, base_view, forget_buffer, is_active, is_array, slots_now, slots_of
from adjoint.generic.core.tables import handles, handles_each, kernels, runs_as_is
from adjoint.generic.numpy.conversion import as_array, prepared
from adjoint.generic.numpy.definitions import without_handler
from adjoint.generic.python.attributes import SETTERS
from adjoint.generic.python.classes import note_class
from adjoint.generic.python.text import exported, imported

_MEMBERS = vars(np.ndarray)


def _numbers_in(dtype: Any) -> set[Any]:
    """The dtypes of the real numbers that an element is made of."""
    if dtype.names:
        return {part for name in dtype.names for part in _numbers_in(dtype[name].base)}
    return {np.finfo(dtype).dtype if dtype.kind == "c" and dtype.isnative else dtype}


def _require_same_numbers(array: Any, dtype: Any) -> None:
    """Memory keeps its slots under another dtype only if that finds the same floats in it."""
    given = np.asarray(array).dtype
    if dtype != given and len(_numbers_in(dtype) | _numbers_in(given)) > 1 and is_active(array):
        refuse(
            f"active values of {given} are viewed as {dtype}, which loses their derivatives",
            "Use the numbers themselves, or wrap them in adjoint.stop_gradient.",
        )


@handles_each(np.ndarray.view, np.ndarray.getfield)
def _viewer(method: Any) -> Any:
    def handler(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        for given in (*args, *kwargs.values()):
            if isinstance(given, type):
                note_class(given)
        view = method(self, *args, **kwargs)
        if (dtype := base_view(view).dtype) not in _numbers_in(base_view(self).dtype):
            _require_same_numbers(self, dtype)
        return view

    return handler


def _dtype_setter(setter: Any) -> Any:
    def handler(array: Any, dtype: Any) -> None:
        _require_same_numbers(array, np.dtype(dtype))
        setter(array, dtype)

    return handler


SETTERS[id(_MEMBERS["dtype"])] = _dtype_setter(_MEMBERS["dtype"].__set__)
# NumPy's own code uses these methods since it has deprecated the setters.
if "_set_dtype" in _MEMBERS:
    handles_each(_MEMBERS["_set_dtype"])(_dtype_setter)
if "_set_shape" in _MEMBERS:
    runs_as_is(_MEMBERS["_set_shape"])


@handles_each(*(_MEMBERS[name] for name in ("data", "ctypes", "__array_struct__")))
def _pointer(field: Any) -> Any:
    def take_the_memory_of_an_array(array: Any) -> Any:
        return field.__get__(array)

    return opaque(take_the_memory_of_an_array)


# An array that gets other memory


def _references(array: Any, /, *args: Any, **kwargs: Any) -> int:
    return sys.getrefcount(array)


def _references_to_a_variable() -> int:
    """What a method finds as the count of references to an object that only one variable holds."""
    alone = object()
    return types.MethodType(_references, alone)(refcheck=True)


@handles(np.ndarray.resize)
def _resize(array: Any, /, *args: Any, refcheck: bool = True) -> None:
    slots = slots_now(array)
    forget_buffer(array)
    # NumPy would count the references of this call too.
    is_shared = sys.getrefcount(array) > _references_to_a_variable()
    try:
        np.ndarray.resize(array, *args, refcheck=refcheck and is_shared)
        if slots is not None:
            slots.resize(base_view(array).shape, refcheck=False)
    finally:
        attach(array, slots)


@handles(np.ndarray.__setstate__)
def _set_state(array: Any, state: Any) -> None:
    forget_buffer(array)
    np.ndarray.__setstate__(array, state)
    imported(array)


# Bytes and files


def _export(array: Any) -> None:
    if is_active(array):
        plain = np.asarray(array)
        for name in plain.dtype.names or ():
            _export(plain[name])
        if not plain.dtype.names:
            exported(plain[np.asarray(slots_of(array)) != 0], array)


@handles_each(np.ndarray.tobytes, np.generic.tobytes, np.ndarray.tofile)
def _writer(method: Any) -> Any:
    def handler(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        _export(self)
        return method(self, *args, **kwargs)

    return handler


@handles_each(np.save, np.savez, np.savez_compressed)
def _saver(function: Any) -> Any:
    from_source = without_handler(function)

    def handler(*args: Any, **kwargs: Any) -> Any:
        arrays = [as_array(x) for x in (*args[1:], *(x for key, x in kwargs.items() if key != "file"))]
        if any(base_view(array).dtype.hasobject for array in arrays):
            return from_source(*args, **kwargs)
        for array in arrays:
            _export(array)
        return function(*args, **kwargs)

    return handler


@handles_each(np.frombuffer, np.fromfile, np.fromstring, np.load, np.loadtxt, np.genfromtxt)
def _reader(function: Any) -> Any:
    def handler(*args: Any, **kwargs: Any) -> Any:
        made = function(*args, **kwargs)
        if args and is_active(args[0]):
            _require_same_numbers(args[0], made.dtype)
            return made
        return made if is_active(made) else imported(made)

    return handler


handles(np.lib.npyio.NpzFile.__getitem__)(lambda archive, key: imported(archive[key]))


# `nditer`

_BUFFERED = (
    "a numpy.nditer copies or buffers active values",
    'Leave out `op_dtypes` and the flags "buffered", "copy" and "updateifcopy".',
)


@handles(np.nditer)
def _iterator(op: Any, *args: Any, **kwargs: Any) -> Any:
    given: Any = [x if x is None else as_array(x) for x in (op if type(op) in (list, tuple) else [op])]
    iterator = np.nditer(given if type(op) in (list, tuple) else given[0], *args, **kwargs)
    for array, used in zip(given, iterator.operands):
        if used is not array and (is_active(array) or used.flags.writebackifcopy and used.dtype.kind in "fcV"):
            iterator.close()
            refuse(*_BUFFERED)
    return iterator


@handles_each(np.nditer.__next__, np.nditer.__getitem__, vars(np.nditer)["value"], vars(np.nditer)["itviews"])
def _stepper(member: Any) -> Any:
    def handler(iterator: Any, /, *args: Any) -> Any:
        found = member(iterator, *args) if callable(member) else member.__get__(iterator)
        return tuple(_rebased(x, iterator) for x in found) if type(found) is tuple else _rebased(found, iterator)

    return handler


def _rebased(view: Any, iterator: Any) -> Any:
    """An iterator's view has the iterator as its base. Give one whose bases lead to the operand, and so to slots."""
    for operand in iterator.operands:
        low, high = byte_bounds(base_view(operand))
        if low <= kernels.address(view) < high:
            link = types.SimpleNamespace(__array_interface__=view.__array_interface__, base=operand, view=view)
            return view if view.dtype.hasobject else np.asarray(link)
    return refuse(*_BUFFERED) if any(map(is_active, iterator.operands)) else view


@handles(np.nditer.__setitem__)
def _set_current(iterator: Any, key: Any, value: Any) -> None:
    found = kernels.get_item(iterator, key)
    for view, one in [(found, value)] if is_array(found) else zip(found, prepared(value), strict=True):
        kernels.set_item(one, view, ...)


_STEERING = "iternext reset close copy remove_axis remove_multi_index enable_external_loop __iter__ __enter__ __exit__"
runs_as_is(*(vars(np.nditer)[name] for name in _STEERING.split()))

"""From Python's objects to arrays and back, with the slots of the elements."""

from __future__ import annotations

import copy
import inspect
from typing import Any

import numpy as np

from adjoint.generic.core.calls import call, is_python, lookup, special
from adjoint.generic.core.looking import ATOMS, SCALARS, is_inert, reaches_active
from adjoint.generic.core.refusals import refuse
from adjoint.generic.core.slots import NUMBERS, attach, base_view, is_array, slot_dtype, slots_of
from adjoint.generic.core.tables import handles, handles_each, kernels
from adjoint.generic.python.numbers import to_complex, to_float
from adjoint.generic.python.text import exported, imported

PLAIN = ATOMS | SCALARS | {np.ndarray}
_REAL = frozenset([float, int, np.float64, np.float32])


def prepared(thing: Any, dtype: Any = None) -> Any:
    """What NumPy would take `thing` for, in a form that it converts without calling Python."""
    cls = type(thing)
    if cls in PLAIN or issubclass(cls, np.ndarray | np.generic | str | bytes | dict):
        return thing
    if cls is list or cls is tuple:
        return thing if PLAIN.issuperset(map(type, thing)) else cls([prepared(item, dtype) for item in thing])
    if cls is np.flatiter:
        return kernels.method(thing.base, "flatten")()
    if is_python(lookup(cls, "__array__")):
        return special(thing, "__array__")(*(() if dtype is None else (np.dtype(dtype),)))
    if _lends_address(thing) and reaches_active([thing]):
        refuse(
            f"a {cls.__name__} gives NumPy the address of its memory, which loses the derivatives there",
            "Give its class an `__array__` method.",
        )
    if not hasattr(cls, "__array__") and not hasattr(cls, "__array_interface__") and not issubclass(cls, NUMBERS):
        if lookup(cls, "__getitem__") and lookup(cls, "__len__") and _has_length(thing) and not is_inert([thing]):
            return [prepared(item, dtype) for item in kernels.iterate(thing)]
        kind = "O" if dtype is None else np.dtype(dtype).kind
        if kind in "fc" and any(is_python(lookup(cls, hook)) for hook in ("__float__", "__complex__")):
            return to_float(thing) if kind == "f" else to_complex(thing)
    return thing


def _lends_address(thing: Any) -> bool:
    """One that names the array behind it as its `base`, as NumPy's own do, leads to that array's slots."""
    has_interface = inspect.getattr_static(thing, "__array_interface__", None) or lookup(
        type(thing), "__array_struct__"
    )
    return bool(has_interface) and not is_array(inspect.getattr_static(thing, "base", None))


def _has_length(thing: Any) -> bool:
    """NumPy takes an object whose `len` raises, as that of a sparse matrix does, for one element."""
    try:
        return kernels.callee(len)(thing) is not None
    except TypeError:
        return False


def nested_slots(thing: Any) -> Any:
    """The slots of something `prepared`, nested in the same way, or None if all of it is constant."""
    if type(thing) is list or type(thing) is tuple:
        if _REAL.issuperset(map(type, thing)):
            found = type(thing)(map(float, map(kernels.find, thing)))
            return found if any(found) else None
        found = [nested_slots(item) for item in thing]
        if all(slots is None for slots in found):
            return None
        return type(thing)(no_slots(item) if slots is None else slots for item, slots in zip(thing, found))
    if is_array(thing) and (plain := base_view(thing)).dtype.kind == "O":
        found = nested_slots([prepared(item, complex) for item in plain.flat])
        return found and np.reshape(found, plain.shape)
    return slots_of(thing)


def no_slots(thing: Any) -> Any:
    """What stands for a constant among slots."""
    if type(thing) is list or type(thing) is tuple:
        return type(thing)(map(no_slots, thing))
    if type(thing) in SCALARS or thing is None:
        return 0.0
    plain = np.asarray(thing)
    return np.zeros_like(plain, slot_dtype(plain.dtype) if plain.dtype.names else float)


def filled(made: Any, source: Any) -> Any:
    """Give a number or array that was converted from something `prepared` the slots of that, unless it is a view."""
    if made is source or not isinstance(made, np.ndarray | np.generic):
        return made
    plain = base_view(made) if is_array(made) else made
    kind = plain.dtype.kind
    if kind in "fc":
        if is_array(plain) and plain.base is not None and kernels.array_slots(plain) is not None:
            return made
        if (slots := nested_slots(source)) is not None:
            attach(plain, np.asarray(slots).reshape(plain.shape)[()])
        elif _holds_text(source):
            imported(made)
    elif kind == "O" and (is_array(source) or not is_inert([source])):
        _fill_objects(plain.reshape(plain.shape[plain.ndim - min(nesting(source), plain.ndim) :]), source)
    elif kind in "UST":
        exported(" ".join(map(str, np.ravel(plain).tolist())), source)
    elif kind == "V" and (slots := nested_slots(source)) is not None:
        if not plain.dtype.names:
            refuse("active values are converted to raw bytes, which loses their derivatives")
        attach(np.asarray(plain), np.array(slots, slot_dtype(plain.dtype)).reshape(plain.shape))
    return made


def _holds_text(source: Any) -> bool:
    if type(source) is list or type(source) is tuple:
        return not _REAL.issuperset(map(type, source)) and any(map(_holds_text, source))
    return base_view(source).dtype.kind in "USTO" if is_array(source) else isinstance(source, str | bytes)


def nesting(source: Any) -> int:
    """The most axes that NumPy could find in lists and arrays."""
    if type(source) is list or type(source) is tuple:
        return 1 + max(map(nesting, source), default=0)
    return base_view(source).ndim if is_array(source) else 0


def _fill_objects(objects: Any, source: Any) -> None:
    """The elements of a float array become new Python numbers in an array of objects."""
    if is_array(source) and objects.shape == source.shape and (objects.ndim or objects[()] is not source):
        if (slots := slots_of(source)) is not None:
            for number, slot in zip(objects.flat, slots.flat):
                attach(number, slot)
    elif not objects.ndim:
        if objects[()] is not source and isinstance(source, np.inexact):
            attach(objects[()], slots_of(source))
    elif type(source) in (list, tuple) and not is_inert([source]):
        for k, item in enumerate(source):
            _fill_objects(objects[k, ...], item)


def holds_objects(thing: Any) -> bool:
    if type(thing) is list or type(thing) is tuple:
        return not _REAL.issuperset(map(type, thing)) and any(map(holds_objects, thing))
    return is_array(thing) and base_view(thing).dtype.kind == "O"


def as_objects(thing: Any) -> Any:
    """Turn active numbers and arrays into arrays of objects, so that NumPy has no new floats to make of them."""
    if type(thing) is list or type(thing) is tuple:
        if _REAL.issuperset(map(type, thing)) and nested_slots(thing):
            return np.array(thing, object)
        return type(thing)(as_objects(item) if type(item) not in SCALARS else item for item in thing)
    if slots_of(thing) is None:
        return thing
    return filled(np.ndarray.astype(array := as_array(thing), object), array)


def as_array(thing: Any) -> Any:
    """`np.asanyarray(thing)`."""
    return thing if is_array(thing) else filled(np.asanyarray(thing := prepared(thing)), thing)


_MAKERS = np.array, np.asarray, np.asanyarray, np.ascontiguousarray, np.asfortranarray


def for_array_maker(make: Any) -> Any:
    if not any(make is maker for maker in _MAKERS):
        return None
    name = "object" if make is np.array else "a"

    def handler(*args: Any, **kwargs: Any) -> Any:
        if not args and name not in kwargs:
            return make(**kwargs)
        source, *others = args or (kwargs.pop(name),)
        source = prepared(source, others[0] if others else kwargs.get("dtype"))
        return filled(make(source, *others, **kwargs), source)

    return kernels.shortcut("from_numbers", handler, make, int(make in (np.asarray, np.asanyarray)))


@handles_each(*(np.dtype(code).type for code in "efdgFDG"))
def _scalar_maker(cls: Any) -> Any:
    def handler(*args: Any) -> Any:
        if len(args) == 2:
            args = (to_complex(*args),)
        return filled(cls(source := prepared(args[0], cls)), source) if args else cls()

    return handler


@handles(np.fromiter)
def _fromiter(iter: Any, dtype: Any, count: int = -1, **options: Any) -> Any:
    items = kernels.iterate(iter)
    items = prepared(list(items) if count < 0 else [item for _, item in zip(range(count), items)], dtype)
    return filled(np.fromiter(items, dtype, count, **options), items)


_COPYING = "astype", "copy", "__copy__", "__array__", "__array_wrap__"


@handles_each(*(vars(cls)[name] for cls in (np.ndarray, np.generic) for name in _COPYING))
def _copier(method: Any) -> Any:
    def handler(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        source = args[0] if method.__name__ == "__array_wrap__" else self
        return filled(method(self, *args, **kwargs), source)

    return handler


@handles_each(np.ndarray.__deepcopy__, np.generic.__deepcopy__)
def _deep_copier(method: Any) -> Any:
    def handler(self: Any, memo: Any) -> Any:
        if holds_objects(self):
            made = np.ndarray.copy(self, "K")
            for index in np.ndindex(self.shape):
                base_view(made)[index] = call(copy.deepcopy, base_view(self)[index], memo)
            return made
        return filled(method(self, memo), self)

    return handler


@handles_each(np.ndarray.tolist, np.ndarray.item, np.generic.tolist, np.generic.item)
def _lister(method: Any) -> Any:
    def handler(self: Any, /, *args: Any) -> Any:
        made, slots = method(self, *args), slots_of(self)
        is_vector = type(self) is np.ndarray and self.ndim == 1 and self.dtype == float
        if is_vector and type(made) is list and slots is not None:
            for number, slot in zip(made, slots.astype(int).tolist()):
                if slot:
                    kernels.bind(number, slot)
            return made
        return made if slots is None else _attach_nested(made, getattr(np.asarray(slots), method.__name__)(*args))

    return handler


def _attach_nested(made: Any, slots: Any) -> Any:
    if type(made) is list or type(made) is tuple:
        for item, inner in zip(made, slots):
            _attach_nested(item, inner)
        return made
    return attach(made, slots)

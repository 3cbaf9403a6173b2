"""From Python's objects to arrays and back, with the slots of the elements."""

from __future__ import annotations

from typing import Any

import numpy as np

from adjoint.generic.core.calls import is_python, lookup, special
from adjoint.generic.core.looking import ATOMS, SCALARS, is_inert
from adjoint.generic.core.refusals import refuse
from adjoint.generic.core.slots import NUMBERS, attach, base_view, is_active, is_array, slots_of
from adjoint.generic.core.tables import handles, handles_each, kernels
from adjoint.generic.python.numbers import to_complex, to_float
from adjoint.generic.python.text import exported, imported

_PLAIN = ATOMS | SCALARS | {np.ndarray}


def prepared(thing: Any, dtype: Any = None) -> Any:
    """What NumPy would take `thing` for, in a form that it converts without calling Python."""
    cls = type(thing)
    if cls in _PLAIN or issubclass(cls, np.ndarray | np.generic | str | bytes | dict):
        return thing
    if cls is list or cls is tuple:
        return thing if _PLAIN.issuperset(map(type, thing)) else cls([prepared(item, dtype) for item in thing])
    if cls is np.flatiter:
        return kernels.method(thing.base, "flatten")()
    if is_python(lookup(cls, "__array__")):
        return special(thing, "__array__")(*(() if dtype is None else (np.dtype(dtype),)))
    if not hasattr(cls, "__array__") and not hasattr(cls, "__array_interface__") and not issubclass(cls, NUMBERS):
        if lookup(cls, "__getitem__") and lookup(cls, "__len__") and not is_inert([thing]):
            return [prepared(item, dtype) for item in kernels.iterate(thing)]
        kind = "O" if dtype is None else np.dtype(dtype).kind
        if kind in "fc" and any(is_python(lookup(cls, hook)) for hook in ("__float__", "__complex__")):
            return to_float(thing) if kind == "f" else to_complex(thing)
    return thing


def nested_slots(thing: Any) -> Any:
    """The slots of something `prepared`, nested in the same way, or None if all of it is constant."""
    if type(thing) is list or type(thing) is tuple:
        found = [nested_slots(item) for item in thing]
        if all(slots is None for slots in found):
            return None
        return [no_slots(item) if slots is None else slots for item, slots in zip(thing, found)]
    if is_array(thing) and base_view(thing).dtype == object:
        found = nested_slots([prepared(item, complex) for item in base_view(thing).flat])  # type: ignore[assignment]
        return found and np.reshape(found, base_view(thing).shape)
    return slots_of(thing)


def no_slots(thing: Any) -> Any:
    """What stands for a constant among slots."""
    if type(thing) is list or type(thing) is tuple:
        return [no_slots(item) for item in thing]
    if type(thing) in SCALARS or thing is None:
        return 0.0
    return np.zeros_like(base_view(thing), float) if is_array(thing) else np.zeros(np.shape(thing))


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
            attach(plain, np.reshape(slots, plain.shape)[()])
        elif isinstance(source, list | tuple | str | np.ndarray) and np.asarray(source).dtype.kind in "USO":
            imported(made)
    elif kind == "O":
        _fill_objects(plain.reshape(plain.shape[plain.ndim - min(_depth(source), plain.ndim) :]), source)
    elif kind in "UST":
        exported(" ".join(map(str, np.ravel(plain).tolist())), source)
    elif kind == "V" and not is_inert([source]):
        if getattr(source, "dtype", None) != plain.dtype or plain.dtype.hasobject:
            refuse("active values cannot be converted to a structured dtype", "Assign them to its fields one by one.")
        attach(plain, slots_of(source))
    return made


def _depth(source: Any) -> int:
    if type(source) is list or type(source) is tuple:
        return 1 + max(map(_depth, source), default=0)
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


def as_array(thing: Any) -> Any:
    """`np.asanyarray(thing)`."""
    return thing if is_array(thing) else filled(np.asanyarray(thing := prepared(thing)), thing)


@handles_each(np.array, np.asarray, np.asanyarray, np.ascontiguousarray, np.asfortranarray)
def _array_maker(make: Any) -> Any:
    def handler(*args: Any, **kwargs: Any) -> Any:
        source, *others = args or (kwargs.pop("object" if make is np.array else "a"),)
        source = prepared(source, others[0] if others else kwargs.get("dtype"))
        return filled(make(source, *others, **kwargs), source)

    return handler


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
        return filled(method(self, memo), self)

    return handler


@handles_each(np.ndarray.tolist, np.ndarray.item, np.generic.tolist, np.generic.item)
def _lister(method: Any) -> Any:
    def handler(self: Any, /, *args: Any) -> Any:
        made, slots = method(self, *args), slots_of(self)
        return made if slots is None else _attach_nested(made, getattr(np.asarray(slots), method.__name__)(*args))

    return handler


def _attach_nested(made: Any, slots: Any) -> Any:
    if type(made) is list or type(made) is tuple:
        for item, inner in zip(made, slots):
            _attach_nested(item, inner)
        return made
    return attach(made, slots)


@handles_each(np.ndarray.tobytes, np.generic.tobytes, np.ndarray.tofile)
def _writer(method: Any) -> Any:
    def handler(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        if is_active(self):
            exported(np.array(self)[np.asarray(slots_of(self)) != 0], self)
        return method(self, *args, **kwargs)

    return handler


@handles_each(np.frombuffer, np.fromfile, np.fromstring, np.load, np.loadtxt, np.genfromtxt)
def _reader(function: Any) -> Any:
    def handler(*args: Any, **kwargs: Any) -> Any:
        made = function(*args, **kwargs)
        if args and is_active(args[0]):
            return _same_numbers(made, args[0])
        return made if is_active(made) else imported(made)

    return handler


def _same_numbers(view: Any, array: Any) -> Any:
    """A view with another dtype keeps its slots only if it holds the same floats, as that of a complex array does."""
    given, made = np.asarray(array).dtype, base_view(view).dtype
    same_floats = made.kind in "fc" and given.kind in "fc" and np.finfo(made) == np.finfo(given) and made.isnative
    if made != given and not same_floats and is_active(array):
        refuse(
            f"active values of {given} are viewed as {made}, which loses their derivatives",
            "Use the numbers themselves, or wrap them in adjoint.stop_gradient.",
        )
    return view


handles(np.ndarray.view)(lambda self, *args, **kwargs: _same_numbers(np.ndarray.view(self, *args, **kwargs), self))

"""Abstract values: what the specializer knows at compile time about a Python value."""

from __future__ import annotations

import types
from collections.abc import Sequence
from dataclasses import field
from typing import Any

import numpy as np

from adjoint.ir.nodes import Constant, Value
from adjoint.ir.types import BOOL, COMPLEX, DTYPES, FLOAT, INT, Scalar
from adjoint.support.immutable import immutable, immutable_object

Path = tuple[Any, ...]


@immutable_object
class Const:
    """An immutable object, or a function, class or module, that is known now."""

    value: Any


@immutable_object
class Typed:
    """An array, a NumPy scalar or, if `weak`, one of Python's own numbers."""

    value: Value
    weak: bool = False


@immutable_object
class Number:
    """A scalar whose class, one of `kinds`, is in `tag` at run time. `real` always holds it; `whole`, if no float."""

    tag: Value
    kinds: frozenset[int]
    real: Value
    whole: Value


@immutable_object
class Struct:
    """An immutable composite: a tuple, slice, range, closure or bound method, or the contents of a `Ref`."""

    cls: type
    items: tuple[Abstract, ...]
    keys: Any = None


@immutable
class Ref:
    """A virtual mutable object, named by where it was made. Its contents are in the state."""

    site: int
    cls: type


@immutable
class Lazy:
    """A part of an argument or global that has not been looked at, and so costs no guard."""

    path: Path
    sample: Any = field(compare=False)


@immutable_object
class Choice:
    """`options[tag]`, where `tag` is known only at run time."""

    tag: Value
    options: dict[int, Abstract]


@immutable_object
class Dynamic:
    """A real Python object, of exactly the class `cls` if that is known."""

    value: Value
    cls: type | None = None


@immutable_object
class Row:
    """An object in a pool, of exactly the class `cls`. Its `family` says which columns hold its contents."""

    index: Value
    cls: type
    family: Any = None


Abstract = Const | Typed | Number | Struct | Ref | Lazy | Choice | Dynamic | Row
Args = Sequence[Abstract]
Kwargs = dict[str, Abstract]
# A variable of an inlined call, as (the call's site, name), or the contents of a virtual object.
Slot = tuple[int, str] | Ref
State = dict[Slot, Abstract]


class Unbound:
    """The class of what a variable or attribute holds before it is assigned."""


class Failure:
    """The class of a `Struct` that holds an exception, in place of the result of a call that raised it."""


UNBOUND = Const(Unbound())
NONE = Const(None)
# The classes of virtual iterators.
ITERATORS = frozenset([types.GeneratorType, zip, enumerate, reversed])

# The bits of a `Number`'s tag.
FLOATING, STRONG = 2, 4
KINDS: dict[int, tuple[Scalar, bool]] = {
    bits | strong: (type, not strong) for bits, type in ((0, BOOL), (1, INT), (3, FLOAT)) for strong in (0, STRONG)
}
KIND_OF = {kind: tag for tag, kind in KINDS.items()}
WEAK_TYPES: dict[type, Scalar] = {bool: BOOL, int: INT, float: FLOAT, complex: COMPLEX}
WEAK_CLASSES = {type.dtype: cls for cls, type in WEAK_TYPES.items()}


def scalar_type(thing: Any) -> tuple[Scalar, bool] | None:
    """The type of a number that the IR can hold, and whether it is weak."""
    if type(thing) in WEAK_TYPES:
        return WEAK_TYPES[type(thing)], True
    if isinstance(thing, np.generic) and thing.dtype in DTYPES:
        return Scalar(thing.dtype), False
    return None


def as_typed(value: Abstract) -> Typed | None:
    if isinstance(value, Const) and (known := scalar_type(value.value)):
        return Typed(Constant(value.value, known[0]), known[1])
    return value if isinstance(value, Typed) else None


def wrap(value: Value, weak: bool = False) -> Abstract:
    """The abstract value of a scalar or array."""
    if isinstance(value, Constant) and value.is_scalar:
        return Const(value.value if weak else value.dtype.type(value.value))
    return Typed(value, weak)


def is_array(value: Abstract) -> bool:
    return isinstance(value, Typed) and value.value.is_array


def is_none(value: Abstract) -> bool:
    return isinstance(value, Const) and value.value is None


def make_tuple(*items: Abstract) -> Struct:
    return Struct(tuple, items)


def bound_method(function: Abstract, receiver: Abstract) -> Struct:
    return Struct(types.MethodType, (function, receiver))


def class_of(value: Abstract) -> type | None:
    match value:
        case Const():
            return type(value.value)
        case Typed():
            if value.value.is_array:
                return np.ndarray
            return WEAK_CLASSES[value.value.dtype] if value.weak else value.value.dtype.type
        case Struct() | Ref() | Dynamic() | Row():
            return value.cls
    return None


def sample(value: Typed, length: int = 1) -> Any:
    """A stand-in with the same class, dtype and rank, of which to ask NumPy about types."""
    if value.value.is_array:
        return np.ones((length,) * value.value.ndim, value.value.dtype)
    return (WEAK_CLASSES[value.value.dtype] if value.weak else value.value.dtype.type)(1)

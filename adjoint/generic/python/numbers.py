"""Conversions to Python's numbers, and `math` and `cmath`. The real function gives each value."""

from __future__ import annotations

import cmath
import math
import operator
import sys
from typing import Any

import numpy as np

from adjoint.generic.core.calls import call, is_python, lookup, opaque, referent, special
from adjoint.generic.core.looking import is_inert
from adjoint.generic.core.partials import differentiate
from adjoint.generic.core.slots import NUMBERS, attach, base_view, copy_of, is_active, is_array, slots_of
from adjoint.generic.core.tables import Elementwise, handles, handles_each, kernels, runs_as_is
from adjoint.generic.python.text import imported
from adjoint.generic.python.unseen import note_class
from adjoint.primitives.definitions import definition_of
from adjoint.primitives.registry import PARTIALS

# The primitive of each function of `math` that has another name than NumPy's.
_PRIMITIVES = {"pow": "power"} | {f"a{name}": f"arc{name}" for name in "sin cos tan tan2 sinh cosh tanh".split()}


def _converted(cls: type, thing: Any) -> Any:
    """`float(thing)` or `complex(thing)`."""
    thing = referent(thing)
    for hook in ("__complex__", "__float__")[cls is float :]:
        if is_python(member := lookup(type(thing), hook)):
            if not isinstance(thing := special(thing, hook)(), complex if hook == "__complex__" else float):
                raise TypeError(f"{hook} returned non-{hook.strip('_')} (type {type(thing).__name__})")
        if member is not None:
            break
    if is_array(thing) and thing.size == 1 and base_view(thing).dtype == object:
        return _converted(cls, base_view(thing).item())
    number, slots = cls(thing), slots_of(thing)
    if slots is None or number is thing:
        return number if is_array(thing) or isinstance(thing, (int, *NUMBERS)) else imported(number)
    return attach(number, np.ravel(slots)[0])


def to_float(thing: Any = 0.0, /) -> Any:
    return _converted(float, thing)


handles(float)(Elementwise(float, "positive", to_float))


@handles(complex)
def to_complex(real: Any = 0.0, imag: Any = None) -> Any:
    first = _converted(complex, real)
    if imag is None:
        return first
    second = _converted(complex, imag)
    if isinstance(real, str) or isinstance(imag, str):
        raise TypeError("complex() takes a string only as its one argument")
    value = complex(*(z if np.iscomplexobj(given) else z.real for z, given in ((first, real), (second, imag))))
    return attach(value, slots_of(kernels.add(first, kernels.mul(1j, second))))


@handles_each(float.__new__, complex.__new__)
def _subclass_maker(new: Any) -> Any:
    def make(cls: type, /, *args: Any) -> Any:
        number = call(new.__self__, *args)
        return attach(new(cls, number), slots_of(number))

    return make


@handles_each(float.__float__, complex.__complex__, np.ndarray.__float__, np.ndarray.__complex__)
def _conversion_method(method: Any) -> Any:
    return lambda number: attach(method(number), None if (slots := slots_of(number)) is None else np.ravel(slots)[0])


@handles_each(object.__reduce_ex__, object.__reduce__, float.__getnewargs__)
def _reducer(reduce: Any) -> Any:
    """`copy` rebuilds an instance of a subclass of `float` from a plain number that these make."""

    def reduced(thing: Any, /, *protocol: Any) -> Any:
        note_class(type(thing))
        if isinstance(thing, complex) and is_active(thing):
            return opaque(reduce)(thing, *protocol)
        if reduce is object.__reduce_ex__ and is_python(lookup(type(thing), "__reduce__")):
            return special(thing, "__reduce__")()
        parts = reduce(thing, *protocol)
        is_own = reduce is float.__getnewargs__
        hook = lookup(type(thing), "__getnewargs_ex__") or lookup(type(thing), "__getnewargs__")
        if is_own or hook is float.__getnewargs__:
            attach((parts if is_own else parts[1])[-1], slots_of(thing))
        return parts

    return reduced


@handles(round)
def _round(number: Any, ndigits: Any = None) -> Any:
    if is_python(lookup(type(number), "__round__")):
        return special(number, "__round__")(*(() if ndigits is None else (ndigits,)))
    return round(number, ndigits)


@handles_each(math.floor, math.ceil, math.trunc)
def _rounder(function: Any) -> Any:
    hook = f"__{function.__name__}__"
    return lambda x, /: function(x) if type(x) is float or not is_python(lookup(type(x), hook)) else special(x, hook)()


_LOOKING = "lt le gt ge eq ne hash bool int trunc floor ceil round getformat".split()
runs_as_is(float.is_integer, *(vars(cls).get(f"__{name}__", len) for cls in (float, complex) for name in _LOOKING))
runs_as_is(*(getattr(module, name) for module in (math, cmath) for name in ("isnan", "isinf", "isfinite", "isclose")))
runs_as_is(int, operator.index, math.gcd, math.lcm, math.isqrt, math.factorial, math.comb, math.perm)


@handles(sum)
def _sum(items: Any, /, start: Any = 0) -> Any:
    if isinstance(start, str | bytes | bytearray):
        return sum(items, start)  # type: ignore[call-overload]
    add, total = kernels.add, start
    if sys.version_info < (3, 12):
        for item in kernels.iterate(items):
            total = add(total, item)
        return total
    # CPython compensates for rounding, for as long as the terms are its own floats.
    terms = [start] if type(start) in (int, float) else []
    for item in kernels.iterate(items):
        if terms and type(item) in (int, float, bool):
            terms.append(item)
        elif terms:
            total, terms = _with_value(total, sum(terms)), []
        total = add(total, item)
    return _with_value(total, sum(terms)) if terms else total


def _with_value(computed: Any, value: Any) -> Any:
    """The result of a real function, with the slots of what its definition has computed."""
    if isinstance(value, tuple):
        return tuple(map(_with_value, computed, value))
    return attach(copy_of(value), slots_of(computed)) if isinstance(value, float | complex) else value


def _operand(thing: Any, cls: type) -> Any:
    if isinstance(thing, int | str) or type(thing) in (float, cls):
        return thing
    is_number = is_array(thing) or lookup(type(thing), "__float__") or lookup(type(thing), "__complex__")
    return _converted(cls, thing) if is_number and type(thing) is not complex else thing


def for_mathematics(function: Any) -> Any:
    module = getattr(function, "__self__", None) if type(function) is type(math.sin) else None
    if module is not math and module is not cmath:
        return None
    name, cls = function.__name__, float if module is math or function is cmath.rect else complex
    primitive = function if function in PARTIALS else _PRIMITIVES.get(name, name)
    count = len(PARTIALS.get(primitive, ())) if name not in ("ldexp", "nextafter") else 0
    definition = _SEQUENCE_DEFINITIONS.get(name)

    def apply(*args: Any, **kwargs: Any) -> Any:
        if definition:
            args = tuple(list(kernels.iterate(arg)) for arg in args)
            if name in ("prod", "sumprod"):
                return function(*args, **kwargs) if is_inert((args, kwargs)) else call(definition, *args, **kwargs)
            args = tuple([_operand(item, cls) for item in arg] for arg in args)
        else:
            args = tuple(_operand(arg, cls) for arg in args)
        value = function(*args, **kwargs)
        if is_inert(args):
            return value
        if len(args) == count:
            return differentiate(value, primitive, *args)
        with np.errstate(all="ignore"):
            return _with_value(call(definition or _definition(function), *args, **kwargs), value)

    return Elementwise(function, primitive, apply) if count else apply


def _definition(function: Any) -> Any:
    if function.__name__ == "fma":
        return lambda x, y, z: x * y + z
    return definition_of(function) or opaque(function)


def _product(items: Any, start: Any = 1) -> Any:
    for item in items:
        start = start * item
    return start


_SEQUENCE_DEFINITIONS: dict[str, Any] = {
    "prod": _product,
    "fsum": lambda items: sum(items),
    "sumprod": lambda p, q: sum(a * b for a, b in zip(p, q, strict=True)),
    "dist": lambda p, q: math.hypot(*(a - b for a, b in zip(p, q))),
}

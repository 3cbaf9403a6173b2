"""Python's operators: the special methods in CPython's order, and the arithmetic of its own numbers."""

from __future__ import annotations

import collections
import operator
import weakref
from typing import Any

import numpy as np

from adjoint.generic.core.calls import MISSING, is_python, lookup, referent, special
from adjoint.generic.core.looking import is_inert
from adjoint.generic.core.partials import differentiate, linear
from adjoint.generic.core.slots import attach, slots_of
from adjoint.generic.core.tables import ELEMENTWISE, Elementwise, Shortcut, handles, handles_each, kernel, kernels
from adjoint.generic.core.ties import note_comparison, note_truth

# For each operator: its sign, and the primitive that it applies to numbers.
BINARY = {
    "add": ("+", "add"), "sub": ("-", "subtract"), "mul": ("*", "multiply"), "truediv": ("/", "divide"),
    "floordiv": ("//", "floor_divide"), "mod": ("%", "remainder"), "pow": ("** or pow()", "power"),
    "matmul": ("@", "matmul"), "lshift": ("<<", "left_shift"), "rshift": (">>", "right_shift"),
    "or": ("|", "bitwise_or"), "xor": ("^", "bitwise_xor"), "and": ("&", "bitwise_and"),
}  # fmt: skip
UNARY = {"neg": "negative", "pos": "positive", "invert": "invert", "abs": "absolute"}
# For each comparison: its sign, its primitive, and the comparison that its right operand is asked for.
COMPARISONS = {
    "lt": ("<", "less", "gt"), "le": ("<=", "less_equal", "ge"), "eq": ("==", "equal", "eq"),
    "ne": ("!=", "not_equal", "ne"), "gt": (">", "greater", "lt"), "ge": (">=", "greater_equal", "le"),
}  # fmt: skip
_SEQUENCES = list, tuple, str, bytes, bytearray, collections.deque
_NUMBERS = frozenset([float, int, bool, complex, np.float64, np.complex128, np.float32, np.int64, np.bool_])


def _is_sequence_method(member: Any) -> bool:
    """`+` and `*` of a built-in sequence are tried last, and raise where other methods give `NotImplemented`."""
    return getattr(member, "__objclass__", None) in _SEQUENCES and member.__name__[-5:] in ("add__", "mul__")


def _binary(name: str, sign: str, primitive: str, in_place: bool) -> Any:
    plain, changing = getattr(operator, f"__{name}__"), getattr(operator, f"__i{name}__")
    forward, reflected, own = f"__{name}__", f"__r{name}__", f"__i{name}__"

    def apply(a: Any, b: Any, tried: int = 0, /) -> Any:
        """`tried` counts the methods of `a` that a native kernel has called already."""
        left, right = type(a), type(b)
        if left in _NUMBERS and right in _NUMBERS:
            if primitive == "divide" and not b and not isinstance(a, np.generic) and not isinstance(b, np.generic):
                # If the derivative outlives the error, a handler has taken another way.
                note_truth(b)
            return differentiate(plain(a, b), primitive, a, b)
        if left in weakref.ProxyTypes or right in weakref.ProxyTypes:
            return apply(referent(a), referent(b))
        steps = [(a, forward, b)]
        if right is not left:
            goes_first = left in right.__mro__ and lookup(right, reflected) is not lookup(left, reflected)
            steps.insert(0 if goes_first else 1, (b, reflected, a))
        steps = [(a, own, b)] * in_place + steps
        steps = [step for step in steps if lookup(type(step[0]), step[1], MISSING) is not MISSING][tried:]
        steps.sort(key=lambda step: _is_sequence_method(lookup(type(step[0]), step[1])))
        for thing, method, other in steps:
            if (result := special(thing, method)(other)) is not NotImplemented:
                return result
        if not any(is_python(lookup(type(thing), method)) for thing, method, _ in steps) and not tried:
            return (changing if in_place else plain)(a, b)
        shown = sign.split()[0] + "=" if in_place else sign
        raise TypeError(f"unsupported operand type(s) for {shown}: {left.__name__!r} and {right.__name__!r}")

    return Elementwise(changing if in_place else plain, primitive, apply, (own, forward) if in_place else (forward,))


def _unary(name: str, primitive: str) -> Any:
    plain = getattr(operator, name)

    def apply(a: Any, /) -> Any:
        method = special(referent(a), f"__{name}__")
        return method() if method else plain(a)

    return Elementwise(plain, primitive, apply, (f"__{name}__",))


def _dispatches(thing: Any) -> bool:
    return is_python(lookup(type(thing), "__array_ufunc__"))


def _comparison(name: str, sign: str, mirror: str) -> Any:
    plain, own, mirrored = getattr(operator, name), f"__{name}__", f"__{mirror}__"

    def compare(a: Any, b: Any, _loosely: Any = None, /) -> Any:
        left, right = type(a), type(b)
        if not (is_python(lookup(left, own)) or is_python(lookup(right, mirrored)) or _dispatches(a) or _dispatches(b)):
            note_comparison(a, b, outcome := plain(a, b))
            return outcome
        steps = [(a, own, b), (b, mirrored, a)]
        for thing, method, other in steps[:: -1 if right is not left and left in right.__mro__ else 1]:
            if (result := special(thing, method)(other)) is not NotImplemented:
                return result
        if name in ("eq", "ne"):
            return (a is b) == (name == "eq")
        raise TypeError(f"{sign!r} not supported between instances of {left.__name__!r} and {right.__name__!r}")

    return compare


def _forwarding(name: str) -> Any:
    return lambda *args: getattr(kernels, name)(*args)


def _number_method(method: Any, primitive: str, reflected: bool) -> Any:
    def apply(*operands: Any) -> Any:
        return differentiate(method(*operands), primitive, *operands[:2][:: -1 if reflected else 1])

    return apply


for _name, (_sign, _primitive) in BINARY.items():
    for _kernel in (_name, "i" + _name):
        ELEMENTWISE[_kernel] = _binary(_name, _sign, _primitive, _kernel != _name)
        handles(getattr(operator, f"__{_kernel}__"))(_forwarding(_kernel))
for _name, _primitive in UNARY.items():
    ELEMENTWISE[_name] = _unary(_name, _primitive)
    handles(getattr(operator, _name))(_forwarding(_name))
for _name, (_sign, _, _mirror) in COMPARISONS.items():
    setattr(kernels, _name, _comparison(_name, _sign, _mirror))
    handles(getattr(operator, _name))(_forwarding(_name))
for _name, _row in ELEMENTWISE.items():
    setattr(kernels, _name, _row.fallback)
for _cls in (float, complex):
    for _name, _primitive in (UNARY | {name: row[1] for name, row in BINARY.items()}).items():
        for _prefix in ("", "r"):
            if _method := vars(_cls).get(f"__{_prefix}{_name}__"):
                handles(_method)(_number_method(_method, _primitive, bool(_prefix)))

handles(abs)(ELEMENTWISE["abs"])
handles(operator.concat)(_forwarding("add"))
handles(operator.iconcat)(_forwarding("iadd"))
handles(operator.inv)(_forwarding("invert"))


@handles(pow)
def _pow(base: Any, exp: Any, mod: Any = None) -> Any:
    if mod is None:
        return kernels.pow(base, exp)
    if (
        is_python(lookup(type(base), "__pow__"))
        and (result := special(base, "__pow__")(exp, mod)) is not NotImplemented
    ):
        return result
    return pow(base, exp, mod)


@handles(divmod)
def _divmod(a: Any, b: Any, /) -> Any:
    steps = [(a, "__divmod__", b), (b, "__rdivmod__", a)]
    if not any(is_python(lookup(type(thing), method)) for thing, method, _ in steps):
        result = divmod(a, b)
        return result if is_inert((a, b)) else (kernels.floordiv(a, b), kernels.mod(a, b))
    is_derived = type(b) is not type(a) and isinstance(b, type(a))
    for thing, method, other in steps[:: -1 if is_derived else 1]:
        if (bound := special(thing, method)) and (result := bound(other)) is not NotImplemented:
            return result
    raise TypeError(f"unsupported operand type(s) for divmod(): {type(a).__name__!r} and {type(b).__name__!r}")


@handles_each(float.__divmod__, float.__rdivmod__)
def _float_divmod(method: Any) -> Any:
    def apply(*operands: Any) -> Any:
        if (result := method(*operands)) is NotImplemented:
            return result
        return result[0], differentiate(result[1], "remainder", *operands[:: 1 if method is float.__divmod__ else -1])

    return apply


@handles_each(*(vars(cls)[part] for cls in (float, complex, np.generic) for part in ("real", "imag")))
def _part(field: Any) -> Any:
    def get(number: Any) -> Any:
        slots, part = slots_of(number), field.__get__(number)
        return part if slots is None or part is number else attach(part, getattr(slots, field.__name__))

    return Shortcut("part", get, (field.__name__, int(field.__name__ == "imag")))


@handles_each(float.conjugate, complex.conjugate)
def _conjugate(method: Any) -> Any:
    return lambda number: linear(method(number), "conjugate", number)


@kernel
class Compared:
    """An operand of a chain of comparisons, with the name of the one before it. Each link of the chain is a `<`."""

    def __init__(self, value: Any, name: str) -> None:
        self.value, self.name = value, name

    def __lt__(self, other: Compared) -> Any:
        if other.name in COMPARISONS:
            return getattr(kernels, other.name)(self.value, other.value)
        found = (kernels.is_same if other.name.startswith("Is") else kernels.is_in)(self.value, other.value)
        return found != ("Not" in other.name)


@kernel
def truth(thing: Any) -> bool:
    for name in ("__bool__", "__len__"):
        if (member := lookup(type(thing), name)) is not None:
            if not is_python(member):
                break
            result = special(thing, name)()
            if name == "__bool__" and type(result) is not bool:
                raise TypeError(f"__bool__ should return bool, returned {type(result).__name__}")
            if name == "__len__" and (result := operator.index(result)) < 0:
                raise ValueError("__len__() should return >= 0")
            return bool(result)
    note_truth(thing)
    return bool(thing)


class _Tested:
    """An operand of `and` or `or` whose truth is decided."""

    def __init__(self, value: Any) -> None:
        self.value, self.is_true = value, truth(value)

    def __bool__(self) -> bool:
        return self.is_true


@kernel
def tested(thing: Any) -> Any:
    note_truth(thing)
    return _Tested(thing) if any(is_python(lookup(type(thing), name)) for name in ("__bool__", "__len__")) else thing


@kernel
def untested(thing: Any) -> Any:
    return thing.value if type(thing) is _Tested else thing


handles(bool, operator.truth)(lambda thing=False, /: kernels.truth(thing))
handles(operator.not_)(lambda thing, /: not kernels.truth(thing))

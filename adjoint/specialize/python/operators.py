"""Python's operators and scalar conversions: numbers and arrays, sequences, then the user's special methods."""

from __future__ import annotations

import functools
import io
import operator
import sys
import types
from typing import Any

import numpy as np

from adjoint.ir.builder import scalar
from adjoint.ir.nodes import Value
from adjoint.ir.operations import Role, is_map
from adjoint.ir.types import BOOL, COMPLEX, FLOAT, INT
from adjoint.library.python import sequences, versions
from adjoint.primitives import intrinsics as library
from adjoint.runtime.derivatives.generators import capped_length
from adjoint.runtime.objects import syntax
from adjoint.runtime.objects.structure import is_record_class
from adjoint.specialize.core import control, exceptions, lattice
from adjoint.specialize.core.context import Context
from adjoint.specialize.core.intrinsic_table import intrinsic
from adjoint.specialize.core.lookup import defines, find_member, has_special
from adjoint.specialize.core.signals import Decline
from adjoint.specialize.core.values import (
    Abstract,
    Choice,
    Const,
    Dynamic,
    Number,
    Ref,
    Row,
    Struct,
    Typed,
    as_typed,
    class_of,
    is_array,
    make_tuple,
    wrap,
)
from adjoint.specialize.heap import boxing
from adjoint.specialize.python import containers, dynamic, identity, members, numeric

ARITHMETIC: dict[str, Any] = {
    "add": np.add, "sub": np.subtract, "mul": np.multiply, "truediv": np.divide, "floordiv": np.floor_divide,
    "mod": np.remainder, "pow": np.power, "lshift": np.left_shift, "rshift": np.right_shift, "and": np.bitwise_and,
    "or": np.bitwise_or, "xor": np.bitwise_xor, "matmul": np.matmul,
}  # fmt: skip
COMPARISONS = {
    "lt": (np.less, "gt"), "le": (np.less_equal, "ge"), "gt": (np.greater, "lt"), "ge": (np.greater_equal, "le"),
    "eq": (np.equal, "eq"), "ne": (np.not_equal, "ne"),
}  # fmt: skip
UNARY = {"neg": np.negative, "pos": np.positive, "invert": np.invert, "abs": np.absolute}


def _is_sequence(value: Abstract) -> bool:
    return issubclass(class_of(value) or object, tuple | list | range)


def _binary(name: str, ufunc: np.ufunc, reflected: str, cx: Context, left: Abstract, right: Abstract) -> Abstract:
    operands = [numeric.as_operand(value) for value in (left, right)]
    if operands[0] and operands[1] and name != "matmul":
        if mixed := _mixed_mode(cx, name, left, right):
            return mixed
        if name == "pow" and isinstance(left, Typed) and is_array(left) and left.value.dtype == BOOL.dtype:
            return _power_of_mask(cx, left, right)
        return numeric.elementwise(cx, ufunc, [operands[0], operands[1]], operator=True)
    if (is_array(left) or is_array(right)) and all(o or _is_sequence(v) for o, v in zip(operands, (left, right))):
        return numeric.call_ufunc(cx, ufunc, [left, right], {})
    if any(isinstance(value, Dynamic) and not value.cls for value in (left, right)):
        raise Decline
    if (is_array(left) or is_array(right)) and (converted := _as_arrays(cx, name, reflected, left, right)):
        return numeric.call_ufunc(cx, ufunc, converted, {})
    if name == "ne" and any(_derives_inequality(class_of(value)) for value in (left, right)):
        return _not(cx, cx.invoke(operator.eq, left, right))
    attempts = [(left, f"__{name}__", right), (right, f"__{reflected}__", left)]
    first, second = class_of(left), class_of(right)
    if first and second and first is not second and issubclass(second, first):
        if name in COMPARISONS or find_member(second, attempts[1][1]) is not find_member(first, attempts[1][1]):
            attempts.reverse()
    attempts = [attempt for attempt in attempts if has_special(class_of(attempt[0]), attempt[1])]
    if is_array(left) and attempts and not _outranks_arrays(second):
        raise Decline

    def otherwise() -> Abstract:
        if not all(_is_plain(value) for value in (left, right)):
            return _on_sequences(cx, name, left, right)
        if name in ("eq", "ne") and not is_array(left) and not is_array(right):
            return identity.is_same(cx, left, right) if name == "eq" else _not(cx, identity.is_same(cx, left, right))
        names = [(class_of(value) or float).__name__ for value in (left, right)]
        if symbol := {"lt": "<", "le": "<=", "gt": ">", "ge": ">="}.get(name):
            problem = f"{symbol!r} not supported between instances of {names[0]!r} and {names[1]!r}"
            exceptions.fail(cx, TypeError, problem)
        exceptions.fail(cx, TypeError, f"unsupported operand type(s) for {name}: {names[0]!r} and {names[1]!r}")

    return _first_implemented(cx, attempts, otherwise)


def _mixed_mode(cx: Context, name: str, left: Abstract, right: Abstract) -> Abstract | None:
    """Arithmetic between one of Python's complex numbers and one of its real ones, where CPython has rules for that."""
    first, second = class_of(left), class_of(right)
    if sys.version_info < (3, 14) or name not in ("add", "sub", "mul", "truediv") or complex not in (first, second):
        return None
    if None in (first, second):
        return control.split_all(cx, [left, right], lambda *both: cx.invoke(getattr(operator, name), *both))
    if first in (bool, int, float):
        return cx.call_definition(versions.real_with_complex, [Const(name), left, right], {})
    if second in (bool, int, float, np.float64):
        return cx.call_definition(versions.complex_with_real, [Const(name), left, right], {})
    return None


def _power_of_mask(cx: Context, mask: Typed, exponent: Abstract) -> Abstract:
    """NumPy takes `** 2` for `np.square`, which gives a mask the narrowest integers."""
    known = boxing.constant(cx, exponent, demand=True)
    if known and type(known.value) is int and known.value == 2:
        return cx.invoke(np.square, mask)
    return numeric.call_ufunc(cx, np.power, [mask, exponent], {})


def _as_arrays(cx: Context, name: str, reflected: str, left: Abstract, right: Abstract) -> list[Abstract] | None:
    """An array and an object that leaves the operator to it, which takes the object for the array that it makes."""
    other, method = (right, reflected) if is_array(left) else (left, name)
    cls = class_of(other)
    if cls is None or not is_record_class(cls) or defines(cls, "__array_ufunc__") or hasattr(cls, "__array_ufunc__"):
        return None
    if defines(cls, f"__{method}__") and (other is left or _outranks_arrays(cls)):
        return None
    if defines(cls, "__array__"):
        return [cx.invoke(np.asarray, value) for value in (left, right)]
    if defines(cls, "__len__") and defines(cls, "__getitem__"):
        raise Decline
    return None


def _outranks_arrays(cls: type | None) -> bool:
    """Whether an array leaves its operators to an instance of a class."""
    # NumPy asks the class itself for this one, metaclass included.
    if defines(cls, "__array_ufunc__") or hasattr(cls, "__array_ufunc__"):
        return cls.__array_ufunc__ is None  # type: ignore[union-attr]
    priority = find_member(cls, "__array_priority__")
    return isinstance(priority, int | float) and priority > 0


def _derives_inequality(cls: type | None) -> bool:
    return has_special(cls, "__eq__") and find_member(cls, "__ne__") is object.__ne__


def _is_plain(value: Abstract) -> bool:
    """Whether a value has no operators beyond those already tried."""
    cls = class_of(value)
    if numeric.as_operand(value) or cls in (types.NoneType, types.FunctionType, object):
        return True
    return cls is not None and cls is not types.SimpleNamespace and is_record_class(cls)


def _first_implemented(
    cx: Context, attempts: list[tuple[Abstract, str, Abstract]], otherwise: control.Thunk
) -> Abstract:
    if not attempts:
        return otherwise()  # type: ignore[return-value]

    def use(result: Abstract) -> Abstract:
        declined = isinstance(result, Const) and result.value is NotImplemented
        return _first_implemented(cx, attempts[1:], otherwise) if declined else result

    receiver, name, other = attempts[0]
    result = members.call_special(cx, receiver, name, [other])
    options = result.options.values() if isinstance(result, Choice) else [result]
    if any(isinstance(option, Const) and option.value is NotImplemented for option in options):
        return control.split(cx, result, use, numbers=False)
    return result


def _in_place(name: str, ufunc: np.ufunc, cx: Context, left: Abstract, right: Abstract) -> Abstract:
    def rebind() -> Abstract:
        return cx.invoke(getattr(operator, f"__{name}__"), left, right)

    cls = class_of(left)
    if isinstance(left, Typed) and is_array(left):
        return numeric.update_in_place(cx, ufunc, left, right)
    if cls is list and name == "add" and not is_array(right):
        cx.invoke(list.extend, left, right)
        return left
    if cls is dict and name == "or":
        cx.invoke(dict.update, left, right)
        return left
    if cls is list and name == "mul" and not is_array(right):
        cx.invoke(operator.setitem, left, boxing.lift(cx, slice(None)), rebind())
        return left
    if has_special(cls, f"__i{name}__"):
        return _first_implemented(cx, [(left, f"__i{name}__", right)], rebind)
    if isinstance(left, Number) or cls and not defines(cls, f"__i{name}__"):
        return rebind()
    raise Decline


def _unary(name: str, ufunc: np.ufunc, cx: Context, value: Abstract) -> Abstract:
    if operand := numeric.as_operand(value):
        return numeric.elementwise(cx, ufunc, [operand], operator=True)
    return members.call_special(cx, value, f"__{name}__")


for _name, _ufunc in ARITHMETIC.items():
    intrinsic(getattr(operator, f"__{_name}__"), numbers=True)(functools.partial(_binary, _name, _ufunc, "r" + _name))
    intrinsic(getattr(operator, f"__i{_name}__"), numbers=True)(functools.partial(_in_place, _name, _ufunc))
for _name, (_ufunc, _reflected) in COMPARISONS.items():
    intrinsic(getattr(operator, _name), numbers=True)(functools.partial(_binary, _name, _ufunc, _reflected))
for _name, _ufunc in UNARY.items():
    intrinsic(getattr(operator, _name), numbers=True)(functools.partial(_unary, _name, _ufunc))
intrinsic(abs, numbers=True)(functools.partial(_unary, "abs", np.absolute))
intrinsic(pow, numbers=True)(functools.partial(_binary, "pow", np.power, "rpow"))


@intrinsic(operator.is_not, splits=0)
def _is_not(cx: Context, left: Abstract, right: Abstract) -> Abstract:
    return _not(cx, identity.is_same(cx, left, right))


@intrinsic(operator.not_, splits=0)
def _not(cx: Context, value: Abstract) -> Abstract:
    truth = cx.invoke(bool, value)
    return Typed(cx.map("invert", truth.value), True) if isinstance(truth, Typed) else Const(not truth.value)  # type: ignore[union-attr]


def _only_element(cx: Context, array: Typed, error: type[Exception], message: str) -> Typed:
    for length in cx.shape(array.value):
        exceptions.fail_if(cx, cx.map("not_equal", length, 1), error, message)
    return Typed(cx.load(array.value, [scalar(0, INT.dtype)] * array.value.ndim))


@intrinsic(bool, operator.truth, numbers=True)
def _bool(cx: Context, value: Abstract) -> Abstract:
    if isinstance(value, Typed) and is_array(value):
        value = _only_element(
            cx, value, ValueError, "The truth value of an array with more than one element is ambiguous"
        )
    if operand := numeric.as_operand(value):
        if isinstance(operand, Number) and is_map(cast := operand.real.op, "cast"):
            return wrap(cx.cast(cast.args[0], BOOL.dtype), True)
        return wrap(numeric.convert(cx, operand, BOOL.dtype), True)
    cls = class_of(value)
    if isinstance(value, Const) and cls in (types.NoneType, str):
        return Const(bool(value.value))
    if has_special(cls, "__bool__"):
        return cx.invoke(bool, members.call_special(cx, value, "__bool__"))
    if isinstance(value, Struct | Ref | Row) and (cls is range or not defines(cls, "__bool__")):
        size = capped_length if cls is range else len
        return cx.invoke(bool, cx.invoke(size, value)) if defines(cls, "__len__") else Const(True)
    return boxing.look(cx, bool, [value])


def _conversion(cls: type, type: Any, cx: Context, value: Abstract) -> Abstract:
    if isinstance(value, Typed) and is_array(value):
        if value.value.ndim and np.lib.NumpyVersion(np.__version__) >= "2.4.0":
            exceptions.fail(cx, TypeError, "only 0-dimensional arrays can be converted to Python scalars")
        value = _only_element(cx, value, TypeError, "only length-1 arrays can be converted to Python scalars")
    if isinstance(value, Number) and cls is int:
        return control.split(cx, value, functools.partial(_conversion, cls, type, cx))
    if operand := numeric.as_operand(value):
        if class_of(value) is complex and cls is not complex:
            exceptions.fail(
                cx, TypeError, f"{cls.__name__}() argument must be a string or a real number, not 'complex'"
            )
        return wrap(_to_int(cx, operand) if cls is int else numeric.convert(cx, operand, type.dtype), True)  # type: ignore[arg-type]
    if has_special(class_of(value), f"__{cls.__name__}__"):
        return cx.invoke(cls, members.call_special(cx, value, f"__{cls.__name__}__"))
    if cx.frames.root is not None and not cx.frames.stack:
        raise Decline
    if cls is not int:
        exceptions.watch_text(cx, "parses")
    return boxing.unbox(cx, dynamic.call(cx, Const(cls), [value], {}), type, True)


def _to_int(cx: Context, operand: Typed) -> Value:
    value = operand.value
    if value.dtype.kind in "fc":
        value = cx.cast(value, FLOAT.dtype)
        exceptions.fail_if(cx, cx.map("isnan", value), ValueError, "cannot convert float NaN to integer")
        exceptions.fail_if(cx, cx.map("isinf", value), OverflowError, "cannot convert float infinity to integer")
    return value if operand.weak and value.type == INT else cx.map("int", value, dtype=INT.dtype, checks_overflow=True)


for _cls, _type in ((int, INT), (float, FLOAT), (complex, COMPLEX)):
    intrinsic(_cls, numbers=True)(functools.partial(_conversion, _cls, _type))


@intrinsic(operator.index)
def index(cx: Context, value: Abstract) -> Abstract:
    typed = numeric.as_operand(value)
    if isinstance(typed, Typed) and typed.value.dtype.kind in "iub" and not typed.value.ndim:
        return wrap(numeric.convert(cx, typed, INT.dtype), True)
    if has_special(class_of(value), "__index__"):
        return cx.invoke(operator.index, members.call_special(cx, value, "__index__"))
    if isinstance(value, Dynamic):
        return boxing.look(cx, operator.index, [value], INT)
    exceptions.fail(
        cx, TypeError, f"{(class_of(value) or object).__name__!r} object cannot be interpreted as an integer"
    )


@intrinsic(round)
def _round(cx: Context, number: Abstract, ndigits: Abstract) -> Abstract:
    typed = as_typed(number)
    if not typed or not typed.value.is_scalar or typed.value.dtype.kind != "f" or not as_typed(ndigits):
        raise Decline
    return boxing.foreign(cx, round, [number, ndigits], lattice.Leaf(typed.value.type, typed.weak), Role.DISCARDS)


@intrinsic(print, splits=0)
def _print(cx: Context, *args: Abstract, file: Abstract, **options: Abstract) -> None:
    """What is printed to a stream in memory can be read back, so the stream counts as text."""
    if not issubclass(class_of(cx.force(file)) or io.StringIO, io.StringIO):
        exceptions.watch_text(cx, "prints")
        raise Decline
    holder = boxing.foreign(cx, syntax.print_to, [file, *args], lattice.Boxed(), Role.FORMATS, options)
    # This tells the analyses that the two may be one object.
    boxing.foreign(cx, operator.is_, [holder, file], None, Role.MOVES)


def _make_text(function: Any, cx: Context, /, *args: Abstract, **kwargs: Abstract) -> Abstract:
    return boxing.foreign(cx, function, args, lattice.Boxed(str), Role.FORMATS, kwargs)


for _function in (str, repr, format, syntax.format_value, syntax.concatenate, str.format):
    intrinsic(_function, splits=0)(functools.partial(_make_text, _function))


def _on_sequences(cx: Context, name: str, left: Abstract, right: Abstract) -> Abstract:
    """An operator on sequences or text."""
    if name == "mul" and as_typed(left):
        left, right = right, left
    cls = class_of(left) or object
    base = tuple if issubclass(cls, tuple) else cls
    first, second = containers.static_items(cx, left), containers.static_items(cx, right)
    if name == "mod" and cls is str:
        return boxing.foreign(cx, operator.mod, [left, right], lattice.Boxed(str), Role.FORMATS)
    if name in ("eq", "ne") and base in (tuple, list):
        if first is not None and second is not None and issubclass(class_of(right) or object, base):
            same = cx.invoke(library.same_items, left, right)
            return same if name == "eq" else cx.invoke(operator.not_, same)
    if name in ("eq", "ne", "lt", "le", "gt", "ge") and not is_array(left) and not is_array(right):
        if {class_of(left), class_of(right)} & {str, list, tuple, dict, types.SimpleNamespace}:
            if name in ("eq", "ne") and (as_typed(left) or as_typed(right)):
                return Const(name == "ne")
            return boxing.look(cx, getattr(operator, name), [left, right])
    if base in (tuple, list) and (name == "mul" or name == "add" and issubclass(class_of(right) or object, base)):
        is_whole = issubclass(class_of(right) or object, int | np.integer)
        count = boxing.constant(cx, right) if name == "mul" and is_whole else None
        if first is not None and (
            second is not None if name == "add" else count and count.value <= containers.MOST_UNROLLED
        ):
            items = first * count.value if count else first + (second or [])
            return containers.new_list(cx, items) if base is list else make_tuple(*items)
        if base is list and isinstance(left, Ref | Row):
            return cx.call_definition(sequences.joined if name == "add" else sequences.repeated, [left, right], {})
        return boxing.foreign(cx, getattr(operator, name), [left, right], lattice.Boxed(base), Role.MOVES)
    if name == "or" and cls is dict and class_of(right) is dict:
        return cx.call_definition(sequences.merged, [left, right], {})
    kinds = [class_of(value) or object for value in (left, right)]
    if name != "mul" and set(kinds) & {str, dict, list, tuple} and set(kinds) & {bool, int, float, complex}:
        exceptions.fail(
            cx, TypeError, f"unsupported operand type(s) for {name}: {kinds[0].__name__!r} and {kinds[1].__name__!r}"
        )
    raise Decline

"""Arithmetic: ufuncs with NumPy's promotion, and operators on Python's own numbers with Python's rules."""

from __future__ import annotations

import enum
import functools
import itertools
import sys
from collections.abc import Sequence
from operator import getitem
from typing import Any

import numpy as np

from adjoint.ir.builder import integer, scalar
from adjoint.ir.nodes import Constant, Value
from adjoint.ir.operations import Accumulate, ArrayWrite, Assign, Map, Role, is_map
from adjoint.ir.types import BOOL, COMPLEX, DTYPES, FLOAT, INT, Scalar, numeric
from adjoint.primitives import definitions as registry
from adjoint.runtime import checks
from adjoint.specialize.core import control, exceptions, joins
from adjoint.specialize.core.context import Context
from adjoint.specialize.core.lookup import has_own_operators
from adjoint.specialize.core.signals import Decline
from adjoint.specialize.core.values import (
    FLOATING,
    KIND_OF,
    KINDS,
    STRONG,
    WEAK_CLASSES,
    Abstract,
    Args,
    Const,
    Kwargs,
    Number,
    Typed,
    as_typed,
    class_of,
    is_array,
    is_none,
    sample,
    wrap,
)
from adjoint.specialize.heap import boxing
from adjoint.support.errors import UnsupportedError

Operand = Typed | Number
Kind = tuple[np.dtype[Any], bool]

_BITWISE = (np.bitwise_and, np.bitwise_or, np.bitwise_xor)
# With a float, these take an integer for the float that it makes.
_ALIKE_FOR_INTEGERS = (np.add, np.subtract, np.multiply)
_GROWING = (np.add, np.subtract, np.multiply, np.negative, np.absolute, np.power, np.left_shift, np.floor_divide)
# The messages for integers and for floats.
_DIVISIONS: dict[np.ufunc, tuple[str, str]] = {
    np.divide: ("division by zero", "float division by zero"),
    np.floor_divide: ("integer division or modulo by zero", "float floor division by zero"),
    np.remainder: ("integer modulo by zero", "float modulo"),
}
if sys.version_info >= (3, 14):
    _DIVISIONS = dict.fromkeys(_DIVISIONS, ("division by zero", "division by zero"))


def as_operand(value: Abstract) -> Operand | None:
    if isinstance(value, Const) and isinstance(value.value, enum.IntEnum) and not has_own_operators(type(value.value)):
        value = Const(int(value.value))
    return value if isinstance(value, Number) else as_typed(value)


def _kinds(operand: Operand) -> list[Kind]:
    if isinstance(operand, Number):
        return [(KINDS[kind][0].dtype, KINDS[kind][1]) for kind in sorted(operand.kinds)]
    return [(operand.value.dtype, operand.weak)]


@functools.cache
def _resolve(ufunc: np.ufunc, kinds: tuple[Kind, ...], operator: bool) -> tuple[tuple[Any, ...], bool]:
    """The dtypes of operands and result, and whether the result is one of Python's numbers."""
    python = operator and all(weak for _, weak in kinds)
    if python and not (ufunc in _BITWISE and all(dtype == BOOL.dtype for dtype, _ in kinds)):
        kinds = tuple((INT.dtype if dtype == BOOL.dtype else dtype, True) for dtype, _ in kinds)
    all_weak = all(weak for _, weak in kinds)
    given = [dtype if all_weak or not weak or dtype == BOOL.dtype else WEAK_CLASSES[dtype] for dtype, weak in kinds]
    *inputs, output = ufunc.resolve_dtypes((*given, None))
    if len(set(inputs)) > 1 and output == BOOL.dtype:
        inputs = [np.result_type(*inputs)] * len(inputs)
    return (*inputs, output), python


def convert(cx: Context, operand: Operand, dtype: Any) -> Value:
    """An operand's IR value in the given dtype. Arrays of rank 0 are read."""
    if isinstance(operand, Number):
        exact = np.dtype(dtype).kind in "iub" and all(KINDS[kind][0] != FLOAT for kind in operand.kinds)
        return cx.cast(operand.whole if exact else operand.real, dtype)
    value = operand.value
    if (
        isinstance(value, Constant)
        and value.dtype.kind in "iu"
        and np.dtype(dtype).kind in "iu"
        and value.dtype != dtype
    ):
        try:
            return scalar(value.value, dtype)
        except OverflowError as error:
            exceptions.fail_like(cx, error)
    return cx.cast(cx.load(value) if value.is_array and not value.ndim else value, dtype)


def elementwise(cx: Context, ufunc: np.ufunc, operands: Sequence[Operand], operator: bool = False) -> Abstract:
    def one_by_one() -> Abstract:
        return control.split_all(
            cx,
            operands,
            lambda *chosen: elementwise(cx, ufunc, [as_array_operand(cx, one) for one in chosen], operator),
        )

    if ufunc is np.absolute and any(dtype.kind == "c" for dtype, _ in _kinds(operands[0])):
        z = convert(cx, operands[0], _kinds(operands[0])[0][0])
        return Typed(cx.map("hypot", cx.map("real", z), cx.map("imag", z)), operator and _kinds(operands[0])[0][1])
    numbers = [operand for operand in operands if isinstance(operand, Number)]
    try:
        resolved = {_resolve(ufunc, kinds, operator) for kinds in itertools.product(*map(_kinds, operands))}
    except TypeError as error:
        if numbers:
            return one_by_one()
        exceptions.fail_like(cx, error)
    signatures, pythons = {dtypes for dtypes, _ in resolved}, {python for _, python in resolved}
    *inputs, output = max(signatures, key=lambda dtypes: dtypes[0] == FLOAT.dtype)
    if not DTYPES.issuperset([*inputs, output]):
        raise Decline
    compares = output == BOOL.dtype and {dtypes[0] for dtypes in signatures} <= {INT.dtype, FLOAT.dtype}
    mixed = len(pythons) > 1
    if len(signatures) > 1 and ufunc in _ALIKE_FOR_INTEGERS and len(numbers) == 2 and all(map(_is_mixed, numbers)):
        return _as_floats_or_integers(cx, ufunc, numbers, operator)
    if len(signatures) > 1 and not compares or mixed and (output not in (bool, FLOAT.dtype, INT.dtype)):
        return one_by_one()
    args = [convert(cx, operand, dtype) for operand, dtype in zip(operands, inputs)]
    strong: Value = integer(STRONG * (True not in pythons))
    for number in numbers if mixed else ():
        strong = cx.map("bitwise_or", strong, cx.map("bitwise_and", number.tag, STRONG))
    python = cx.map("equal", strong, 0) if mixed else scalar(True in pythons, bool)
    if ufunc is np.power and True in pythons:
        if mixed and not (isinstance(args[1], Constant) and args[1].value == 2):
            return one_by_one()
        if not mixed:
            return _python_power(cx, *args)
    if ufunc in _DIVISIONS and True in pythons:
        by_zero = cx.all([cx.map("equal", args[1], 0), python])
        if not isinstance(args[1], Constant) or not args[1].value:
            floats = any(dtype.kind == "f" for operand in operands for dtype, _ in _kinds(operand))
            exceptions.fail_if(cx, by_zero, ZeroDivisionError, _DIVISIONS[ufunc][floats])
    if ufunc in (np.left_shift, np.right_shift) and True in pythons:
        exceptions.fail_if(cx, cx.all([cx.map("less", args[1], 0), python]), ValueError, "negative shift count")
    result = apply(
        cx, ufunc, args, output, checks_overflow=True in pythons and output == INT.dtype and ufunc in _GROWING
    )
    if not mixed:
        return Typed(result, True in pythons)
    base = KIND_OF[Scalar(output), True]
    whole = integer(0) if output == FLOAT.dtype else cx.cast(result, INT.dtype)
    return Number(
        cx.map("bitwise_or", strong, base), frozenset([base, base | STRONG]), cx.cast(result, FLOAT.dtype), whole
    )


def _is_mixed(number: Number) -> bool:
    return {KINDS[kind][0] for kind in number.kinds} == {INT, FLOAT}


def _as_floats_or_integers(cx: Context, ufunc: np.ufunc, numbers: list[Number], operator: bool) -> Abstract:
    """Two paths, where there would be one for each pair of classes."""

    def narrowed(number: Number, floating: int) -> Operand:
        kinds = frozenset(kind | floating for kind in number.kinds if floating or not kind & FLOATING)
        narrow = Number(cx.map("bitwise_or", number.tag, floating), kinds, number.real, number.whole)
        return narrow if len(kinds) > 1 else as_array_operand(cx, joins.instance(cx, narrow, min(kinds)))

    def path(floating: int) -> control.Thunk:
        return lambda: elementwise(cx, ufunc, [narrowed(number, floating) for number in numbers], operator)

    bits = cx.map("bitwise_and", cx.map("bitwise_or", numbers[0].tag, numbers[1].tag), FLOATING)
    return control.branch(cx, cx.map("not_equal", bits, 0), path(FLOATING), path(0))


def apply(cx: Context, function: Any, args: Sequence[Value], dtype: Any, checks_overflow: bool = False) -> Value:
    """Emit an elementwise function, which is a callable or the name of one of ours."""
    op, shaped = Map.applying(function, args), [arg for arg in dict.fromkeys(args) if arg.is_array]
    op.checked, op.checks_overflow = len(shaped) > 1, checks_overflow
    if op.checked:
        probe(cx, np.broadcast, shaped)
    return cx.append(op, numeric(dtype, max(arg.ndim for arg in args))).result


def _python_power(cx: Context, base: Value, exponent: Value) -> Abstract:
    known = exponent.value if isinstance(exponent, Constant) else None

    def is_negative(value: Value) -> Value:
        return scalar(value.value < 0, bool) if isinstance(value, Constant) else cx.map("less", value, 0)

    def power(dtype: Any) -> Typed:
        result = cx.map("power", cx.cast(base, dtype), cx.cast(exponent, dtype), checks_overflow=dtype == INT.dtype)
        if dtype == FLOAT.dtype and (known is None or not 0 <= known <= 1):
            finite = [
                cx.map("isfinite", cx.cast(value, dtype))
                for value in (base, exponent)
                if not isinstance(value, Constant)
            ]
            exceptions.fail_if(
                cx, cx.all([cx.map("isinf", result), *finite]), OverflowError, 34, "Numerical result out of range"
            )
        return Typed(result, True)

    def complex_power() -> Typed:
        if not cx.unbounded:
            advice = 'Pass backend="python", or write complex(x) ** y.'
            exceptions.fail(cx, UnsupportedError, checks.COMPLEX_POWER, advice)
        return power(COMPLEX.dtype)

    if base.dtype.kind == "c":
        if known is None or known.real < 0 or known.imag:
            bad = cx.map(
                "bitwise_or", is_negative(cx.map("real", exponent)), cx.map("not_equal", cx.map("imag", exponent), 0)
            )
            exceptions.fail_if(
                cx, cx.all([cx.map("equal", base, 0), bad]), ZeroDivisionError, "0.0 to a negative or complex power"
            )
        return power(base.dtype)
    if (known is None or known < 0) and not (isinstance(base, Constant) and base.value):
        infinite = cx.all([cx.map("equal", base, 0), is_negative(exponent)])
        exceptions.fail_if(cx, infinite, ZeroDivisionError, "0.0 cannot be raised to a negative power")
    if base.dtype.kind == "i":
        return control.branch(cx, is_negative(exponent), lambda: power(FLOAT.dtype), lambda: power(INT.dtype))
    whole = float(known).is_integer() if known is not None else is_map(exponent.op, "cast")
    if whole or isinstance(base, Constant) and base.value >= 0:
        return power(FLOAT.dtype)
    leaves_reals = cx.all([is_negative(base), cx.map("less", cx.map("floor", exponent), exponent)])
    return control.branch(cx, leaves_reals, complex_power, lambda: power(FLOAT.dtype))


def as_array_operand(cx: Context, value: Abstract) -> Operand:
    """An argument of a ufunc: a number, an array, or a sequence that makes one."""
    value = cx.force(value)
    if not as_operand(value) and issubclass(class_of(value) or object, tuple | list | range):
        value = cx.invoke(np.array, value)
    if (operand := as_operand(value)) is None:
        raise Decline
    return operand


def call_ufunc(cx: Context, ufunc: np.ufunc, args: Args, kwargs: Kwargs) -> Abstract:
    def call(*chosen: Abstract) -> Abstract:
        options = dict(zip(kwargs, chosen[len(args) :]))
        inputs = [as_array_operand(cx, arg) for arg in chosen[: ufunc.nin]]
        out = chosen[ufunc.nin] if len(args) > ufunc.nin else options.get("out", Const(None))
        if class_of(out) is tuple:
            out = cx.invoke(tuple.__getitem__, out, Const(0))
        if "dtype" in options and (dtype := boxing.static(cx, options["dtype"])) is not None:
            scalar: Any = dtype.type if isinstance(dtype, type) and issubclass(dtype, np.dtype) else dtype
            inputs = [Typed(convert(cx, operand, np.dtype(scalar))) for operand in inputs]
        if definition := registry.definition_of(ufunc):
            result = cx.call_definition(definition, inputs, {"axis": options["axis"]} if "axis" in options else {})
        elif ufunc.signature is None and ufunc.nout == 1:
            result = elementwise(cx, ufunc, inputs)
        else:
            raise Decline
        if is_none(out):
            return result
        if isinstance(out, Const) and out.value is ...:
            return cx.invoke(np.asarray, result)
        if not is_array(out):
            raise Decline
        casting = boxing.static(cx, options.get("casting", Const("same_kind")))
        if "where" in options:
            result = cx.invoke(np.where, options["where"], result, out)
        return write_result(cx, out, result, casting)

    kwargs = {name: value for name, value in kwargs.items() if name != "subok"}
    axis = ["axis"] if ufunc is np.vecdot else []
    if len(args) not in (ufunc.nin, ufunc.nin + 1) or kwargs.keys() - {"out", "where", "dtype", "casting", *axis}:
        raise Decline
    return control.split_all(cx, [*args, *kwargs.values()], call, numbers=False)


def write_result(cx: Context, out: Any, result: Abstract, casting: Any = "same_kind", add: bool = False) -> Abstract:
    """Put a ufunc's result into an array, or add it."""
    operand = as_array_operand(cx, result)
    for dtype, weak in _kinds(operand):
        source = np.result_type(out.value.dtype, WEAK_CLASSES[dtype](0)) if weak else dtype
        if not np.can_cast(source, out.value.dtype, casting):
            message = f"Cannot cast ufunc output from {source!r} to {out.value.dtype!r} with casting rule {casting!r}"
            exceptions.fail(cx, TypeError, message)
    assign(cx, out.value, convert(cx, operand, out.value.dtype), Accumulate if add else Assign)
    return out  # type: ignore[no-any-return]


def update_in_place(cx: Context, ufunc: np.ufunc, target: Typed, other: Abstract) -> Abstract:
    """`target += other` and its relatives, for an array."""
    operand = as_array_operand(cx, other)
    dtype = target.value.dtype
    samples = [WEAK_CLASSES[kind](1) if weak else kind for kind, weak in _kinds(operand)]
    if ufunc in (np.add, np.subtract) and dtype.kind in "fc" and np.result_type(sample(target), *samples) == dtype:
        value = convert(cx, operand, dtype)
        return write_result(cx, target, wrap(value if ufunc is np.add else cx.map("negative", value)), add=True)
    return write_result(cx, target, call_ufunc(cx, ufunc, [target, operand], {}))


def probe(cx: Context, function: Any, args: Sequence[Value], error: type = ValueError, **options: Any) -> None:
    """Inside a `try`, make the exception of the next operation a path of its own, by having `function` raise it."""
    if exceptions.catcher_of(cx, error):
        keywords = {name: Const(value) for name, value in options.items()}
        boxing.foreign(cx, function, [Typed(arg) for arg in args], None, Role.DISCARDS, keywords)  # type: ignore[arg-type]


def assign(cx: Context, target: Value, source: Value, write: type[ArrayWrite] = Assign) -> None:
    while source.ndim > target.ndim:
        message = "could not broadcast input array into a shape of fewer dimensions"
        exceptions.fail_if(cx, cx.map("not_equal", cx.dim(source, 0), 1), ValueError, message)
        first = cx.invoke(getitem, Typed(source), Const(0))
        assert isinstance(first, Typed)
        source = first.value
    if source.is_array:
        probe(cx, checks.require_assignable, [target, source])
    cx.protection.note_write(target, cx.position)
    cx.append(write([target, source], checked=source.is_array))

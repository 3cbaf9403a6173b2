"""Arrays: attributes, basic indexing, and the intrinsics in which the library is written."""

from __future__ import annotations

import functools
import operator
from typing import Any

import numpy as np

from adjoint.analysis.aliases import is_contiguous
from adjoint.ir.nodes import Constant, Value
from adjoint.ir.operations import (
    Assign,
    Broadcast,
    ComplexPart,
    Diagonal,
    Dim,
    Primitive,
    Reduce,
    Reshape,
    Role,
    Subscript,
    Transpose,
    View,
)
from adjoint.ir.ranges import slice_bound
from adjoint.ir.types import DTYPES, Array, real_dtype
from adjoint.ir.types import numeric as numeric_type
from adjoint.library.numpy import indexing
from adjoint.primitives import intrinsics as library
from adjoint.primitives.registry import PRIMITIVES
from adjoint.specialize.core import control, exceptions
from adjoint.specialize.core.context import Context
from adjoint.specialize.core.intrinsic_table import intrinsic
from adjoint.specialize.core.lookup import defines
from adjoint.specialize.core.signals import Decline
from adjoint.specialize.core.values import (
    NONE,
    Abstract,
    Const,
    Dynamic,
    Number,
    Struct,
    Typed,
    as_typed,
    class_of,
    is_array,
    is_none,
    make_tuple,
    wrap,
)
from adjoint.specialize.heap import boxing
from adjoint.specialize.python import attributes, containers, list_arguments, members, numeric


def _typed(value: Abstract) -> Value:
    typed = as_typed(value)
    if typed is None:
        raise Decline
    return typed.value


def _dtype(cx: Context, dtype: Abstract) -> np.dtype[Any]:
    found: np.dtype[Any] = np.dtype(boxing.static(cx, dtype))
    if found not in DTYPES:
        cx.unsupported(f"arrays of dtype {found} cannot be differentiated", "Use float32 or float64.")
    return found


def _shape(cx: Context, shape: Abstract) -> list[Value]:
    items = containers.static_items(cx, shape)
    if items is None:
        raise Decline
    return [cx.as_index(item) for item in items]


def _is_integer(value: Abstract) -> bool:
    typed = as_typed(value)
    if typed:
        return typed.value.dtype.kind in "iu" and not typed.value.ndim
    return defines(class_of(value), "__index__")


def _basic_index(cx: Context, array: Value, key: Abstract) -> tuple[list[Any], list[Value], bool] | None:
    """The pattern and operands of a view, and whether it is one element; None if the index is not basic."""
    items = cx.items(key) if isinstance(key, Struct) and key.cls is tuple else [key]
    is_ellipsis = [isinstance(item, Const) and item.value is ... for item in items]
    slices = [isinstance(item, Struct) and item.cls is slice for item in items]
    if not all(
        dots or part or is_none(item) or _is_integer(item) for item, dots, part in zip(items, is_ellipsis, slices)
    ):
        return None
    taken = sum(not (dots or is_none(item)) for item, dots in zip(items, is_ellipsis))
    if taken > array.ndim or sum(is_ellipsis) > 1:
        exceptions.fail(
            cx, IndexError, f"too many indices for array: array is {array.ndim}-dimensional, but {taken} were indexed"
        )
    pattern: list[Any] = []
    operands: list[Value] = []
    for item, dots, part in zip(items, is_ellipsis, slices):
        if dots:
            pattern += [(False, False, False)] * (array.ndim - taken)
        elif part:
            bounds = cx.items(item)  # type: ignore[arg-type]
            pattern.append(tuple(not is_none(bound) for bound in bounds))
            operands += [slice_bound(cx.as_index(bound)) for bound in bounds if not is_none(bound)]
        elif is_none(item):
            pattern.append(None)
        else:
            operands.append(cx.as_index(item))
            if exceptions.catcher_of(cx, IndexError):
                length = cx.dim(array, sum(entry is not None for entry in pattern))
                low, high = (
                    cx.map("less", operands[-1], cx.map("negative", length)),
                    cx.map("less_equal", length, operands[-1]),
                )
                exceptions.fail_if(cx, cx.map("bitwise_or", low, high), IndexError, "index is out of bounds")
            pattern.append("i")
    return pattern, operands, pattern == ["i"] * array.ndim and not any(is_ellipsis)


def _view(cx: Context, array: Value, pattern: list[Any], operands: list[Value]) -> Value:
    ndim = array.ndim - pattern.count("i") + pattern.count(None)
    checked = any(entry == "i" or isinstance(entry, tuple) and entry[2] for entry in pattern)
    return cx.append(
        Subscript([array, *operands], pattern=tuple(pattern), checked=checked), Array(array.dtype, ndim)
    ).result


def _with_key(cx: Context, key: Abstract, use: Any) -> Abstract:
    """Split on every part of an index that may be several things, such as `None` or a number."""
    if isinstance(key, Struct) and key.cls in (tuple, slice):
        cls, items = key.cls, key.items

        def nested(done: tuple[Abstract, ...]) -> Abstract:
            if len(done) == len(items):
                return use(Struct(cls, done))  # type: ignore[no-any-return]
            return _with_key(cx, items[len(done)], lambda item: nested((*done, item)))

        return nested(())
    key = cx.force(key)
    if class_of(key) is list and list_arguments.has_run_time_length(cx, key):
        key = cx.invoke(np.array, key)
    if isinstance(key, Dynamic) and not _is_integer(key):
        raise Decline
    if isinstance(key, Number) and key.kinds <= {1, 5}:
        return use(Typed(key.whole, True))  # type: ignore[no-any-return]
    return control.split(cx, key, use)


@intrinsic(operator.getitem, splits=1)
def _getitem(cx: Context, owner: Abstract, key: Abstract) -> Abstract:
    if not isinstance(owner, Typed) or owner.weak:
        raise Decline
    array = _typed(cx.invoke(np.asarray, owner)) if not is_array(owner) else owner.value

    def get(key: Abstract) -> Abstract:
        basic = _basic_index(cx, array, key)
        if basic is None:
            return cx.call_definition(indexing.get_advanced, [Typed(array), key], {})
        pattern, operands, single = basic
        return Typed(
            cx.load(array, operands, checked=bool(operands)) if single else _view(cx, array, pattern, operands)
        )

    return _with_key(cx, key, get)


@intrinsic(operator.setitem, splits=1)
def _setitem(cx: Context, owner: Abstract, key: Abstract, value: Abstract) -> Abstract:
    if not isinstance(owner, Typed) or not is_array(owner):
        raise Decline
    array = owner.value

    def put(key: Abstract, value: Abstract) -> None:
        source = numeric.as_array_operand(cx, value)
        basic = _basic_index(cx, array, key)
        if basic is None:
            cx.call_definition(indexing.set_advanced, [owner, key, source], {})
            return
        pattern, operands, single = basic
        if class_of(source) is complex and array.dtype.kind not in "cb":
            exceptions.fail(cx, TypeError, "float() argument must be a string or a real number, not 'complex'")
        if array.dtype.kind in "iu" and class_of(source) in (float, np.float64):
            source = numeric.as_array_operand(cx, cx.invoke(int, source))
        stored = numeric.convert(cx, source, array.dtype)
        if single and stored.is_scalar:
            cx.protection.note_write(array, cx.position)
            cx.store(array, operands, stored, checked=bool(operands))
        else:
            numeric.assign(cx, _view(cx, array, pattern, operands), stored)

    return _with_key(cx, key, lambda key: control.split(cx, value, lambda one: put(key, one), numbers=False))


@intrinsic(np.ndarray.shape, np.generic.shape)
def _shape_of(cx: Context, array: Abstract) -> Abstract:
    return make_tuple(*(Typed(length, True) for length in cx.shape(_typed(array))))


def _plain(cx: Context, value: Abstract) -> Typed:
    """`np.asarray`, `np.shape` and `np.size` of an array are so common that inlining them is much of compile time."""
    if not (isinstance(value := cx.force(value), Typed) and value.value.is_array):
        raise Decline
    return value


@intrinsic(np.asarray, np.asanyarray, splits=0)
def _as_array(cx: Context, array: Abstract, /) -> Abstract:
    return _plain(cx, array)


@intrinsic(np.shape, splits=0)
def _shape_of_array(cx: Context, array: Abstract, /) -> Abstract:
    return _shape_of(cx, _plain(cx, array))


@intrinsic(np.size, vars(np.ndarray)["size"], splits=0)
def _size_of_array(cx: Context, array: Abstract, /) -> Abstract:
    lengths = cx.shape(_plain(cx, array).value)
    return Typed(functools.reduce(functools.partial(cx.map, "multiply"), lengths), True) if lengths else Const(1)


@intrinsic(np.ndarray.ndim, np.generic.ndim)
def _ndim_of(cx: Context, array: Abstract) -> Abstract:
    return Const(_typed(array).ndim)


@intrinsic(np.ndarray.dtype, np.generic.dtype)
def _dtype_of(cx: Context, array: Abstract) -> Abstract:
    if isinstance(array, Dynamic) and array.value in cx.entry.paths:
        return attributes.unwrapped(cx, array, "dtype")
    return Const(_typed(array).dtype)


@intrinsic(library.strides)
def _strides(cx: Context, array: Abstract) -> Abstract:
    value = _typed(array)
    return make_tuple(*(Typed(cx.stride(value, axis), True) for axis in range(value.ndim)))


@intrinsic(library.decline)
def _decline(cx: Context) -> Abstract:
    raise Decline


@intrinsic(library.static)
def _static(cx: Context, value: Abstract) -> Abstract:
    return boxing.lift(cx, boxing.static(cx, value))


@intrinsic(library.is_static, splits=0)
def _is_static(cx: Context, value: Abstract) -> Abstract:
    return Const(boxing.constant(cx, value) is not None)


@intrinsic(library.is_typed, numbers=True)
def _is_typed(cx: Context, value: Abstract) -> Abstract:
    if isinstance(value, Dynamic) and value.cls is None:
        raise Decline
    return Const(numeric.as_operand(value) is not None)


@intrinsic(library.call_special)
def _call_special(cx: Context, receiver: Abstract, name: Abstract) -> Abstract:
    return members.call_special(cx, receiver, boxing.static(cx, name))


@intrinsic(library.allocate)
def _allocate(cx: Context, shape: Abstract, dtype: Abstract, zero: Abstract) -> Abstract:
    lengths = _shape(cx, shape)
    for length in lengths if exceptions.catcher_of(cx, ValueError) else ():
        exceptions.fail_if(cx, cx.map("less", length, 0), ValueError, "negative dimensions are not allowed")
    checked = not all(isinstance(length.op, Dim) for length in lengths)
    return Typed(cx.alloc(lengths, _dtype(cx, dtype), boxing.static(cx, zero), checked=checked))


@intrinsic(library.copy)
def _copy(cx: Context, array: Abstract) -> Abstract:
    return Typed(cx.copy(_typed(array)))


@intrinsic(library.is_contiguous)
def _is_contiguous(cx: Context, array: Abstract) -> Abstract:
    return Const(is_contiguous(_typed(array), cx.contiguous()))


@intrinsic(library.laid_out_like)
def _laid_out_like(cx: Context, fresh: Abstract, model: Abstract) -> Abstract:
    value, like = _typed(fresh), _typed(model)
    if value.ndim < 2 or is_contiguous(like, cx.contiguous()):
        return fresh
    [laid_out] = cx.foreign(np.empty_like, [like, Constant(value.dtype)], [value.type], Role.DISCARDS, pure=True)
    cx.append(Assign([laid_out, value]))
    return Typed(laid_out)


@intrinsic(library.cast, numbers=True)
def _cast(cx: Context, value: Abstract, dtype: Abstract) -> Abstract:
    operand, target = numeric.as_operand(value), _dtype(cx, dtype)
    if operand is None:
        raise Decline
    if isinstance(operand, Typed) and operand.value.dtype == target:
        return wrap(operand.value)
    converted = numeric.convert(cx, operand, target)
    if is_array(operand) and converted.is_scalar:
        boxed = cx.alloc([], target)
        cx.store(boxed, [], converted)
        return Typed(boxed)
    return wrap(converted)


@intrinsic(library.elementwise)
def _elementwise(cx: Context, name: Abstract, dtype: Abstract, *operands: Abstract) -> Abstract:
    values = [_typed(operand) for operand in operands]
    args = [cx.load(value) if value.is_array and not value.ndim else value for value in values]
    function, result = boxing.static(cx, name), _dtype(cx, dtype)
    if function in ("stop_gradient", "scale", "sign", "where"):
        # A number of several kinds and its dtype are split apart, which also pairs them in ways that never run.
        first = int(function == "where")
        args[first:] = [cx.cast(arg, result) for arg in args[first:]]
    return Typed(numeric.apply(cx, function, args, result))


@intrinsic(library.reduce)
def _reduce(cx: Context, name: Abstract, array: Abstract, axes: Abstract, keepdims: Abstract) -> Abstract:
    value, along, keep = _typed(array), boxing.static(cx, axes), bool(boxing.static(cx, keepdims))
    type = numeric_type(value.dtype, value.ndim - (0 if keep else len(along)))
    return Typed(cx.append(Reduce([value], name=boxing.static(cx, name), axes=along, keepdims=keep), type).result)


@intrinsic(library.view)
def _library_view(
    cx: Context, kind: Abstract, array: Abstract, shape: Abstract = NONE, axes: Abstract = NONE, imag: Abstract = NONE
) -> Abstract:
    value = _typed(array)
    dtype, ndim = value.dtype, value.ndim
    view: View
    match boxing.static(cx, kind):
        case "reshape":
            view = Reshape([value, *_shape(cx, shape)])
            ndim = len(view.shape)
        case "broadcast":
            view = Broadcast([value, *_shape(cx, shape)])
            ndim = len(view.shape)
        case "transpose":
            view = Transpose([value], axes=boxing.static(cx, axes))
        case "part":
            view, dtype = ComplexPart([value], imag=bool(boxing.static(cx, imag))), real_dtype(dtype)
        case "diagonal":
            view, ndim = Diagonal([value]), ndim - 1
        case other:
            raise ValueError(f"there is no view called {other!r}")
    return Typed(cx.append(view, Array(dtype, ndim)).result)


@intrinsic(library.primitive)
def _primitive(
    cx: Context, name: Abstract, dtype: Abstract, ndim: Abstract, *operands: Abstract, **options: Abstract
) -> Abstract:
    dtypes, ranks = boxing.static(cx, dtype), boxing.static(cx, ndim)
    several = isinstance(ranks, tuple)
    types = list(map(numeric_type, dtypes, ranks)) if several else [numeric_type(dtypes, ranks)]
    args, key = [_typed(operand) for operand in operands], boxing.static(cx, name)
    settings = {option: boxing.static(cx, value) for option, value in options.items()}
    numeric.probe(cx, PRIMITIVES[key].function, args, np.linalg.LinAlgError, **settings)
    op = cx.append(Primitive(args, name=key, options=tuple(settings.items()), checked=True), *types)
    return make_tuple(*map(Typed, op.results)) if several else Typed(op.result)

"""Calls of ufuncs and of their methods, with `out`, `where` and the hooks of other classes of arrays."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from adjoint.generic.core.calls import MISSING, is_python, lookup, special
from adjoint.generic.core.looking import SCALARS, is_inert
from adjoint.generic.core.partials import differentiate, is_inexact, linear
from adjoint.generic.core.refusals import refuse_call
from adjoint.generic.core.slots import attach, base_view, is_active, is_array, slots_of
from adjoint.generic.core.tables import Elementwise, handles, handles_each, kernels
from adjoint.generic.numpy.conversion import as_array, filled, holds_objects
from adjoint.generic.numpy.definitions import Declined, by_definition, with_slots_of
from adjoint.generic.numpy.objects import is_from_python, on_objects
from adjoint.generic.numpy.products import clipped, matrix_product
from adjoint.generic.numpy.reductions import by_ufunc
from adjoint.generic.python.classes import note_class
from adjoint.ir.elementwise import name_of
from adjoint.primitives.definitions import definition_of
from adjoint.primitives.registry import PARTIALS
from adjoint.support.naming import public_name

OPERANDS = SCALARS | {int, bool, np.ndarray, np.int64, np.bool_}
_CLIP = np._core.umath.clip  # type: ignore[attr-defined]
# For the methods whose arguments have names: those of the inputs, and of the options.
_PARAMETERS = {
    "reduce": (["array"], ["axis", "dtype", "out", "keepdims", "initial", "where"]),
    "accumulate": (["array"], ["axis", "dtype", "out"]),
    "reduceat": (["array", "indices"], ["axis", "dtype", "out"]),
}
# The options of a call that decide where its result goes and which casts are allowed, and nothing else.
_PLACING = "out", "where", "casting", "order", "subok"


def primitive_of(ufunc: Any) -> Any:
    return ufunc if (name := name_of(ufunc)) == "external" else name


def _normalized(ufunc: Any, method: str, args: Any, options: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """A call as `__array_ufunc__` gets it: inputs by position, the rest by name, and `out` as a tuple or absent."""
    if method == "__call__" and len(args) > ufunc.nin:
        args, options["out"] = args[: ufunc.nin], args[ufunc.nin :] + (None,) * (ufunc.nargs - len(args))
    elif method in _PARAMETERS:
        inputs, others = _PARAMETERS[method]
        options |= zip(others, args[len(inputs) :])
        args = (*args[: len(inputs)], *(options.pop(name) for name in inputs[len(args) :] if name in options))
        options = {name: value for name, value in options.items() if value is not np._NoValue}  # type: ignore[attr-defined]
    out = options.pop("out", None)
    outs = out if type(out) is tuple else (out,)
    return args, options | {"out": outs} if any(array is not None for array in outs) else options


def apply(ufunc: Any, method: str, /, *args: Any, **options: Any) -> Any:
    """`getattr(ufunc, method)(*args, **options)`."""
    if options.get("out") is ...:
        result = apply(ufunc, method, *args, **options | {"out": None})
        return tuple(map(_as_an_array, result)) if ufunc.nout > 1 else _as_an_array(result)
    args, options = _normalized(ufunc, method, args, options)
    outs = options.get("out", ())
    if OPERANDS.issuperset(map(type, (*args, *outs))):
        return _on_plain(ufunc, method, list(args), options)
    if (result := _overridden(ufunc, method, args, options)) is not MISSING:
        return result
    indices = 1 if method in ("at", "reduceat") else None
    operands = [x if type(x) in OPERANDS or k == indices else base_view(as_array(x)) for k, x in enumerate(args)]
    options |= {"out": tuple(base_view(x) if is_array(x) else x for x in outs)} if outs else {}
    result = _on_plain(ufunc, method, operands, options)
    if method == "at":
        return None
    pairs = zip(result if ufunc.nout > 1 else (result,), outs or (None,) * ufunc.nout)
    inputs = args if options.get("subok", True) else ()
    context = (ufunc, (*args, *outs)) if method in ("__call__", "outer") else None
    results = [_wrapped(one, out, inputs, context and (*context, k)) for k, (one, out) in enumerate(pairs)]
    return tuple(results) if ufunc.nout > 1 else results[0]


def _as_an_array(result: Any) -> Any:
    return as_array(result) if is_array(result) or isinstance(result, np.generic) else np.array(result, object)


def _overridden(ufunc: Any, method: str, args: tuple[Any, ...], options: dict[str, Any]) -> Any:
    given = (*args, *options.get("out", ()))
    for cls in map(type, given):
        if lookup(cls, "__array_ufunc__", MISSING) is None:
            raise TypeError(f"operand {cls.__name__!r} does not support ufuncs (__array_ufunc__=None)")
    first = {type(x): x for x in reversed(given) if is_python(lookup(type(x), "__array_ufunc__"))}
    for cls in sorted(reversed(first), key=lambda cls: -sum(issubclass(cls, other) for other in first)):
        if (result := special(first[cls], "__array_ufunc__")(ufunc, method, *args, **options)) is not NotImplemented:
            return result
    if first:
        raise TypeError(f"operand type(s) all returned NotImplemented from __array_ufunc__ for {ufunc.__name__}")
    return MISSING


@handles(np.ndarray.__array_ufunc__)
def _by_ndarray(self: Any, ufunc: Any, method: str, /, *args: Any, **options: Any) -> Any:
    is_overridden = any(is_python(lookup(type(x), "__array_ufunc__")) for x in (*args, *options.get("out", ())))
    return NotImplemented if is_overridden else apply(ufunc, method, *args, **options)


def _wrapped(result: Any, out: Any, inputs: Any, context: Any) -> Any:
    """Give a result the class of its `out` argument, or of the input with the highest priority."""
    wrappers = [x for x in (inputs if out is None else [out]) if _wraps(x)]
    chosen = max(wrappers, key=_priority, default=None)
    if chosen is None or out is None and _priority(chosen) < 0 and any(type(x) is np.ndarray for x in inputs):
        return result
    note_class(type(chosen))
    wrap, array = kernels.method(chosen, "__array_wrap__"), _as_an_array(result) if out is None else out
    for args in ((array, context, out is None and not array.ndim), (array, context)):
        # As NumPy does, for hooks with the signatures of its older versions.
        try:
            return wrap(*args)
        except TypeError:
            continue
    return wrap(array)


def _wraps(thing: Any) -> bool:
    return type(thing) not in OPERANDS and not isinstance(thing, np.generic) and hasattr(type(thing), "__array_wrap__")


def _priority(thing: Any) -> Any:
    return getattr(thing, "__array_priority__", 0.0)


def _on_plain(ufunc: Any, method: str, operands: list[Any], options: dict[str, Any]) -> Any:
    """A call on numbers and plain arrays."""
    dtype, outs = options.get("dtype"), options.get("out", ())
    inputs = operands[:1] + operands[2:] if method in ("at", "reduceat") else operands
    if is_from_python(ufunc) or (holds_objects(inputs) if dtype is None else np.dtype(dtype) == object):
        if not outs or holds_objects(outs):
            return on_objects(ufunc, method, operands, options)
        result = on_objects(ufunc, method, operands, {k: v for k, v in options.items() if k != "out"})
        kernels.callee(np.copyto)(outs[0], result, options.get("casting", "same_kind"), options.get("where", True))
        return outs[0]
    if holds_objects(inputs):
        operands = [filled(x.astype(dtype), x) if holds_objects(x) else x for x in operands]
    if method == "__call__" and len(options) == len(outs) == 1 and _fits_exactly(ufunc, operands, outs[0]):
        kernels.set_item(kernels.callee(ufunc)(*operands), outs[0], ...)
        return outs[0]
    if is_inert((*operands, *options.values())):
        return getattr(ufunc, method)(*operands, **options)
    if method == "at":
        return _at(ufunc, *operands)
    if not options and method == "__call__":
        return _computed(ufunc, method, operands, options)
    # NumPy gives the values and errors. They go to copies of `out`, which may be an operand too.
    copies = tuple(np.array(out) if is_array(out) else out for out in outs)
    value = getattr(ufunc, method)(*operands, **options | ({"out": copies} if outs else {}))
    values, is_call = value if ufunc.nout > 1 else (value,), method in ("__call__", "outer")
    computed: Any = (None,) * ufunc.nout
    if any(is_inexact(one) or holds_objects(one) for one in values):
        deciding = {k: v for k, v in options.items() if k not in (_PLACING if is_call else ["out"])}
        with np.errstate(all="ignore"):
            computed = _computed(ufunc, method, operands, deciding)
        computed = computed if ufunc.nout > 1 else (computed,)
    where = options.get("where", True) if is_call else True
    results = tuple(_delivered(*one, where) for one in zip(values, computed, outs or (None,) * ufunc.nout))
    return results if ufunc.nout > 1 else results[0]


@functools.cache
def _keeps_doubles(ufunc: Any) -> bool:
    return "d" * ufunc.nin + "->d" in ufunc.types


def _fits_exactly(ufunc: Any, operands: list[Any], out: Any) -> bool:
    """Whether an elementwise result of real operands can be assigned to `out`, with no cast or shape to check."""
    if ufunc.signature or type(out) is not np.ndarray or out.dtype.char != "d" or len(operands) != ufunc.nin:
        return False
    return all(
        type(x) in (float, np.float64) or type(x) is np.ndarray and x.dtype.char == "d" and x.shape == out.shape
        for x in operands
    ) and _keeps_doubles(ufunc)


def _delivered(value: Any, computed: Any, out: Any, where: Any) -> Any:
    if out is None:
        slots = slots_of(computed)
        if where is True or slots is None:
            return with_slots_of(value, computed)
        return attach(value, np.where(where, slots, 0.0)[()])
    if holds_objects(out):
        kernels.callee(np.copyto)(out, computed, "unsafe", where)
        return out
    slots = slots_of(computed)
    np.copyto(out, value)
    if where is not True and (slots is not None or slots_of(out) is not None):
        slots = np.where(where, *(0.0 if x is None else x for x in (slots, slots_of(out))))
    return attach(out, slots)


def _computed(ufunc: Any, method: str, operands: list[Any], options: dict[str, Any]) -> Any:
    if method == "outer":
        first, second = map(as_array, operands)
        return kernels.callee(ufunc)(first[(..., *(None,) * second.ndim)], second, **options)
    if method != "__call__":
        result = by_ufunc(ufunc, method, *operands, **options)
        return _defined(ufunc, getattr(np.ufunc, method), ufunc, *operands, **options) if result is None else result
    if ufunc.signature and options.keys() == {"dtype"}:
        dtype = options.pop("dtype")
        operands = [filled(np.asarray(x, dtype), x) for x in operands]
    if ufunc is np.matmul and not options and (result := matrix_product(ufunc, *operands)) is not None:
        return result
    primitive = primitive_of(ufunc)
    is_complex_sign = ufunc is np.sign and np.iscomplexobj(operands[0])
    if primitive in PARTIALS and not is_complex_sign:
        return differentiate(ufunc(*operands, **options), primitive, *operands)
    if ufunc is np.conjugate:
        return linear(ufunc(*operands, **options), "conjugate", *operands)
    if ufunc.signature:
        return _defined(ufunc, ufunc, *operands, **options)
    value = ufunc(*operands, **options)
    if not any(map(is_inexact, value if ufunc.nout > 1 else (value,))) or not any(map(is_active, operands)):
        return value
    return with_slots_of(value, clipped(*operands) if ufunc is _CLIP else _defined(ufunc, ufunc, *operands))


def _defined(ufunc: Any, target: Any, /, *args: Any, **kwargs: Any) -> Any:
    try:
        if definition := definition_of(target):
            return by_definition(target, definition, args, kwargs)
    except Declined:
        pass
    refuse_call(public_name(ufunc) + ("" if target is ufunc else f".{target.__name__}"))


def _at(ufunc: Any, array: Any, indices: Any, *values: Any) -> None:
    if by_ufunc(ufunc, "at", array, indices, *values) is None:
        _defined(ufunc, np.ufunc.at, ufunc, array, indices, *values)


def for_ufunc(function: Any) -> Any:
    if type(function) is not np.ufunc:
        return None
    handler = functools.partial(apply, function, "__call__")
    is_simple = function.nout == 1 and function.nin <= 2 and not function.signature and not is_from_python(function)
    is_simple |= function is np.matmul
    return Elementwise(function, primitive_of(function), handler) if is_simple else handler


@handles_each(*(vars(np.ufunc)[name] for name in ("__call__", "reduce", "accumulate", "reduceat", "outer", "at")))
def _ufunc_method(method: Any) -> Any:
    return lambda ufunc, /, *args, **kwargs: apply(ufunc, method.__name__, *args, **kwargs)

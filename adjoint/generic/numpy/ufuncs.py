"""Calls of ufuncs, and the operators of arrays and NumPy's scalars, which come down to them."""

from __future__ import annotations

import functools
import operator
from typing import Any

import numpy as np

from adjoint.generic.core.calls import MISSING, call, is_python, lookup, special
from adjoint.generic.core.looking import SCALARS, is_inert
from adjoint.generic.core.partials import differentiate, is_inexact, linear
from adjoint.generic.core.refusals import refuse_call
from adjoint.generic.core.slots import base_view, is_active, is_array
from adjoint.generic.core.tables import Elementwise, handles, handles_each, kernels
from adjoint.generic.numpy.conversion import as_array, filled
from adjoint.generic.numpy.definitions import Declined, by_definition
from adjoint.generic.numpy.elements import written
from adjoint.generic.numpy.products import matrix_product, total
from adjoint.generic.python.operators import BINARY, COMPARISONS, UNARY
from adjoint.ir.elementwise import name_of
from adjoint.primitives.definitions import definition_of
from adjoint.primitives.registry import PARTIALS
from adjoint.support.naming import public_name

_OPERANDS = SCALARS | {int, bool, np.ndarray, np.int64, np.bool_}
# What a ufunc calls for each element of an array of objects. For any other it is the method of the same name.
_OPERATORS = {row[1]: name for name, row in (BINARY | COMPARISONS).items()} | {v: k for k, v in UNARY.items()}


def primitive_of(ufunc: Any) -> Any:
    return ufunc if (name := name_of(ufunc)) == "external" else name


def apply(ufunc: Any, method: str, /, *args: Any, **kwargs: Any) -> Any:
    """`getattr(ufunc, method)(*args, **kwargs)`."""
    plain = getattr(ufunc, method)
    if method == "__call__" and len(args) > ufunc.nin:
        args, kwargs["out"] = args[: ufunc.nin], args[ufunc.nin :]
    out = kwargs.pop("out", None)
    outs = out if type(out) is tuple else (out,)
    if any(array is not None for array in outs):
        kwargs["out"] = outs
    if not _OPERANDS.issuperset(map(type, (*args, *kwargs.get("out", ())))):
        if (result := _overridden(ufunc, method, args, kwargs)) is not MISSING:
            return result
    count = {"__call__": ufunc.nin, "outer": 2, "at": 3}.get(method, 1)
    if method == "at":
        return _at(ufunc, *args)
    originals, others = args[:count], args[count:]
    operands = [x if type(x) in _OPERANDS else base_view(as_array(x)) for x in originals]
    has_objects = any(is_array(x) and x.dtype == object for x in operands)
    if not has_objects and is_inert((*operands, *others, *kwargs.values())):
        if all(is_inert([x]) or is_array(x) for x in originals):
            return plain(*args, **kwargs)
    where = kwargs.pop("where", True) if method == "__call__" else True
    kwargs.pop("out", None), kwargs.pop("subok", None)
    with np.errstate(all=None if where is True else "ignore"):
        if method != "__call__":
            result = _by_method(ufunc, method, *operands, *others, **kwargs)
        else:
            result = _on_objects(ufunc, operands) if has_objects else _computed(ufunc, operands, kwargs)
    results = [
        _delivered(ufunc, one, target, where, originals, k)
        for k, (one, target) in enumerate(zip(result if ufunc.nout > 1 else (result,), outs * ufunc.nout))
    ]
    return tuple(results) if ufunc.nout > 1 else results[0]


def _overridden(ufunc: Any, method: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    given = (*args, *kwargs.get("out", ()))
    first = {type(x): x for x in reversed(given) if is_python(lookup(type(x), "__array_ufunc__"))}
    for cls in sorted(reversed(first), key=lambda cls: -sum(issubclass(cls, other) for other in first)):
        if (result := special(first[cls], "__array_ufunc__")(ufunc, method, *args, **kwargs)) is not NotImplemented:
            return result
    if first:
        raise TypeError(f"operand type(s) all returned NotImplemented from __array_ufunc__ for {ufunc.__name__}")
    return MISSING


handles(np.ndarray.__array_ufunc__)(
    lambda self, ufunc, method, *args, **kwargs: (
        NotImplemented
        if any(is_python(lookup(type(x), "__array_ufunc__")) for x in (*args, *kwargs.get("out", ())))
        else apply(ufunc, method, *args, **kwargs)
    )
)


def _computed(ufunc: Any, operands: list[Any], options: dict[str, Any]) -> Any:
    if ufunc is np.matmul and not options and (result := matrix_product(ufunc, *operands)) is not None:
        return result
    primitive = primitive_of(ufunc)
    is_complex_sign = ufunc is np.sign and np.iscomplexobj(operands[0])
    if primitive in PARTIALS and not is_complex_sign:
        return differentiate(ufunc(*operands, **options), primitive, *operands)
    if ufunc is np.conjugate:
        return linear(ufunc(*operands, **options), "conjugate", *operands)
    if not ufunc.signature:
        result = ufunc(*operands, **options)
        if not any(map(is_inexact, result if ufunc.nout > 1 else (result,))) or not any(map(is_active, operands)):
            return result
    return _defined(ufunc, ufunc, *operands, **options)


def _defined(ufunc: Any, target: Any, /, *args: Any, **kwargs: Any) -> Any:
    try:
        if definition := definition_of(target):
            return by_definition(target, definition, args, kwargs)
    except Declined:
        pass
    refuse_call(public_name(ufunc) + ("" if target is ufunc else f".{target.__name__}"))


def _by_method(ufunc: Any, method: str, array: Any, /, *args: Any, **kwargs: Any) -> Any:
    if method == "reduce" and is_array(array) and array.dtype == object:
        return _reduced_objects(ufunc, array, *args, **kwargs)
    if ufunc is np.add and method == "reduce":
        options = {"axis": 0} | dict(zip(("axis", "dtype", "out", "keepdims"), args)) | kwargs
        if (result := total(array, **options)) is not None:
            return result
    if method != "outer" and not is_inexact(result := getattr(ufunc, method)(array, *args, **kwargs)):
        if np.asarray(result).dtype.kind != "O":
            return result
    return _defined(ufunc, getattr(np.ufunc, method), ufunc, array, *args, **kwargs)


def _at(ufunc: Any, array: Any, indices: Any, *values: Any) -> None:
    if is_inert((array, indices, values)):
        ufunc.at(array, indices, *values)
    else:
        _defined(ufunc, np.ufunc.at, ufunc, base_view(array), indices, *values)


def _for_elements(ufunc: Any) -> Any:
    if ufunc.__name__ in _OPERATORS:
        return getattr(kernels, _OPERATORS[ufunc.__name__])
    if ufunc in _ON_OBJECTS:
        return kernels.callee(_ON_OBJECTS[ufunc])
    if ufunc.__name__.endswith("(vectorized)"):
        refuse_call(ufunc.__name__)
    return lambda x, *others: kernels.method(x, ufunc.__name__)(*others)


_ON_OBJECTS: dict[Any, Any] = {
    np.maximum: max, np.fmax: max, np.minimum: min, np.fmin: min, np.square: lambda x: x * x,
    np.reciprocal: lambda x: 1 / x, np.logical_and: lambda x, y: x and y, np.logical_or: lambda x, y: x or y,
    np.logical_not: operator.not_,
}  # fmt: skip


def _on_objects(ufunc: Any, operands: list[Any]) -> Any:
    objects = [filled(np.asarray(x).astype(object), x) if type(x) not in (float, complex) else x for x in operands]
    if ufunc is np.matmul:
        a, b = objects
        terms = _on_objects(
            np.multiply, [a[..., None] if b.ndim > 1 else a, b[..., None, :, :] if min(a.ndim, b.ndim) > 1 else b]
        )
        return _reduced_objects(np.add, terms, -2 if b.ndim > 1 else -1)
    result = np.frompyfunc(_for_elements(ufunc), ufunc.nin, 1)(*objects)
    return np.asarray(result, bool)[()] if _OPERATORS.get(ufunc.__name__) in COMPARISONS else result


def _reduced_objects(ufunc: Any, array: Any, axis: Any = 0, dtype: Any = None, *args: Any, **options: Any) -> Any:
    if dtype is not None and np.dtype(dtype) != object:
        return apply(ufunc, "reduce", filled(array.astype(dtype), array), axis, dtype, *args, **options)
    if not array.size:
        return ufunc.reduce(array, axis, dtype, *args, **options)
    return np.frompyfunc(_for_elements(ufunc), 2, 1, identity=None).reduce(array, axis, dtype, *args, **options)


def _delivered(ufunc: Any, result: Any, target: Any, where: Any, operands: tuple[Any, ...], k: int) -> Any:
    """Put a result in its `out` argument, or give it the class of the operand with the highest priority."""
    if target is not None:
        written(base_view(target), lambda array, value: _copy_to(array, value, where, target), result)
        result = base_view(target)
    wrappers = [x for x in (operands if target is None else [target]) if _wraps(x)]
    if not wrappers:
        return result if target is None else target
    chosen = max(wrappers, key=lambda x: getattr(x, "__array_priority__", 0.0))
    context = (ufunc, (*operands, *[target] * (target is not None)), k) if len(operands) == ufunc.nin else None
    given = as_array(result) if target is None else target
    return kernels.method(chosen, "__array_wrap__")(given, context, target is None and not given.ndim)


def _wraps(thing: Any) -> bool:
    return type(thing) not in _OPERANDS and not isinstance(thing, np.generic) and hasattr(type(thing), "__array_wrap__")


def _copy_to(array: Any, value: Any, where: Any, target: Any) -> None:
    is_primal = array.dtype == target.dtype and np.may_share_memory(array, target)
    np.copyto(array, value, "same_kind" if is_primal else "unsafe", where)


def for_ufunc(function: Any) -> Any:
    if type(function) is not np.ufunc:
        return None
    handler = functools.partial(apply, function, "__call__")
    is_simple = function.nout == 1 and function.nin <= 2 and not function.signature
    return Elementwise(function, primitive_of(function), handler) if is_simple else handler


@handles_each(*(vars(np.ufunc)[name] for name in ("__call__", "reduce", "accumulate", "reduceat", "outer", "at")))
def _ufunc_method(method: Any) -> Any:
    return lambda ufunc, /, *args, **kwargs: apply(ufunc, method.__name__, *args, **kwargs)


def _defers(self: Any, other: Any, in_place: bool) -> bool:
    """Whether NumPy leaves an operator to its other operand."""
    cls = type(other)
    if cls in _OPERANDS or cls is type(self):
        return False
    if (hook := lookup(cls, "__array_ufunc__", MISSING)) is not MISSING:
        return hook is None and not in_place
    priority = getattr(other, "__array_priority__", -1e6)
    return not issubclass(cls, type(self)) and getattr(self, "__array_priority__", -1e6) < priority


def _operator_method(method: Any, primitive: str, form: str) -> Any:
    ufunc = getattr(np, primitive)

    def handler(self: Any, *others: Any) -> Any:
        others = others[:1]
        if others and form != "r" and _defers(self, others[0], form == "i"):
            return NotImplemented
        operands = (*others, self) if form == "r" else (self, *others)
        is_sequence = (
            not is_array(self) and others and isinstance(others[0], list | tuple | str) and primitive == "multiply"
        )
        if is_sequence or is_inert(operands):
            return method(self, *others)
        if (
            form != "i"
            and primitive in PARTIALS
            and all(type(x) in _OPERANDS and (not is_array(x) or x.dtype != object) for x in operands)
        ):
            return differentiate(method(self, *others), primitive, *operands)
        return call(ufunc, *operands, out=(self,)) if form == "i" else kernels.callee(ufunc)(*operands)

    return handler


_PRIMITIVES = UNARY | {name: row[1] for name, row in (BINARY | COMPARISONS).items()}
for _cls in (np.ndarray, np.generic, *{np.dtype(code).type for code in "?bhilqBHILQefdgFDG"}):
    for _name, _primitive in _PRIMITIVES.items():
        for _form in ("", "r", "i"):
            if _method := vars(_cls).get(f"__{_form}{_name}__"):
                handles(_method)(_operator_method(_method, _primitive, _form))

handles(np.ndarray.conj, np.ndarray.conjugate)(
    lambda self: apply(np.conjugate, "__call__", self) if self.dtype.kind in "cO" else self
)

"""Algebraic identities that make one operation simpler or unnecessary."""

from __future__ import annotations

import math

import numpy as np

from adjoint.analysis.linear import expand
from adjoint.analysis.shapes import SHAPED_LIKE
from adjoint.ir.builder import integer
from adjoint.ir.nodes import Constant, Op, Value, is_constant
from adjoint.ir.operations import (
    Alloc,
    Broadcast,
    ComplexPart,
    Copy,
    Detach,
    Dim,
    Map,
    Primitive,
    Reduce,
    Reshape,
    Stride,
    Subscript,
    SumTo,
    Transpose,
    ZerosLike,
    is_map,
)
from adjoint.ir.types import BOOL, INT


def _fold(op: Map) -> Value | None:
    """The result of a scalar operation whose operands are all constants."""
    values = [arg.value for arg in op.args if isinstance(arg, Constant)]
    if len(values) < len(op.args) or any(isinstance(value, int) and abs(value) >= 2**31 for value in values):
        return None
    if op.name == "cast" and op.args[0].dtype.kind in "bi" and op.result.type in (INT, BOOL):
        return Constant(values[0], op.result.type)
    if not op.traits.folds or op.name == "power" and op.result.type == INT:
        return None
    with np.errstate(all="ignore"):
        return Constant(vars(np)[op.name](*(arg.dtype.type(v) for arg, v in zip(op.args, values))), op.result.type)


def _offset(value: Value) -> tuple[Value, int] | None:
    """An integer as another plus a constant."""
    if value.type == INT and is_map(value.op, "add", "subtract"):
        match (total := expand(value, depth=1)).terms:
            case ((base, 1),):
                return base, total.constant
    return None


def _scalar_identity(op: Map) -> Value | None:
    first, last = op.args[0], op.args[-1]
    source = first.op
    match op.name:
        case "add" | "subtract" | "bitwise_or" if is_constant(last, 0) and first.dtype.kind not in "fc":
            return first
        case "add" | "bitwise_or" if is_constant(first, 0) and first.dtype.kind not in "fc":
            return last
        case "multiply" | "scale" | "divide" | "power" if is_constant(last, 1) and first.dtype.kind != "c":
            return first
        case "multiply" | "scale" if is_constant(first, 1) and first.dtype.kind != "c":
            return last
        case "bitwise_and" if first.type == BOOL and isinstance(last, Constant):
            return first if last.value else last
        case "invert" | "negative" if is_map(source, op.name):
            return source.args[0]
        case "equal" | "not_equal" if first is last and first.type == INT:
            return Constant(op.name == "equal", BOOL)
        case "bitwise_and" if first.type == BOOL and isinstance(first, Constant):
            return last if first.value else first
        case "where" if isinstance(first, Constant):
            return op.args[1 if first.value else 2]
        case "cast" if op.result.type == BOOL and is_map(source, "cast") and source.args[0].type == BOOL:
            return source.args[0]
    return None


def simplify_map(op: Map) -> Value | None:
    """Give the value that an elementwise operation computes, if that exists already. Otherwise simplify it in place."""
    if op.function is not None:
        return None
    first = op.args[0]
    if op.result.is_scalar:
        if known := _fold(op) or _scalar_identity(op):
            return known
        if (outer := _offset(op.result)) and (inner := _offset(outer[0])) and abs(total := outer[1] + inner[1]) < 2**31:
            if not total:
                return inner[0]
            op.args, op.name = [inner[0], integer(abs(total))], "add" if total > 0 else "subtract"
    elif op.exponent == 1:
        op.args, op.name = [first], "positive"
    elif op.name == "where" and isinstance(first, Constant) and (chosen := op.args[1 if first.value else 2]).is_array:
        if sum(arg.is_array for arg in op.args) == 1:
            op.args, op.name = [chosen], "positive" if op.result.dtype != bool else "cast"
    if op.name == "scale" and any(isinstance(a, Constant) and a.value and math.isfinite(abs(a.value)) for a in op.args):
        op.name = "multiply"
    if op.name == "add" and is_map(negated := op.args[1].op, "negative") and op.args[1].is_scalar:
        op.args[1], op.name = negated.args[0], "subtract"
    return None


def _origin(source: Op, axis: int) -> tuple[Value, int] | Value | None:
    """The array and axis from which an axis of a result has its length, or that length itself."""
    ndim = source.results[0].ndim
    match source:
        case Alloc() | Reshape() | Broadcast() | SumTo():
            return source.shape[axis]
        case Transpose():
            return source.array, source.axes[axis]
        case Copy() | ZerosLike() | ComplexPart() | Detach():
            return source.array, axis
        case Map():
            reaching = list(dict.fromkeys(arg for arg in source.args if arg.ndim >= ndim - axis))
            return (reaching[0], axis + reaching[0].ndim - ndim) if len(reaching) == 1 else None
        case Reduce():
            kept = [k for k in range(source.array.ndim) if k not in source.axes or source.keepdims]
            return integer(1) if kept[axis] in source.axes else (source.array, kept[axis])
        case Primitive() if source.name in SHAPED_LIKE:
            return source.args[SHAPED_LIKE[source.name][axis == ndim - 1]], axis
        case Primitive(name="taken_rows"):
            array, index = source.args
            return (index, axis) if axis < index.ndim else (array, axis - index.ndim + 1)
        case Subscript():
            entries = [*source.pattern, *[(False, False, False)] * source.array.ndim]
            place = [k for k, entry in enumerate(entries) if entry != "i"][axis]
            if entries[place] is None:
                return integer(1)
            if entries[place] == (False, False, False):
                return source.array, sum(entry is not None for entry in entries[:place])
    return None


def simplify_stride(op: Stride) -> Value | None:
    """The stride along an axis of an array in C order whose later lengths are constants."""
    source = op.array.op
    if not (isinstance(source, Alloc) or isinstance(source, Reshape) and source.contiguous):
        return None
    later = source.shape[op.axis + 1 :]
    known = [length.value for length in later if isinstance(length, Constant)]
    return integer(math.prod(known)) if len(known) == len(later) else None


def simplify_dim(op: Dim) -> Value | None:
    """Give the length of an axis if a value holds it. Otherwise ask it of the earliest array that has that axis."""
    while (source := op.array.op) and not source.blocks and (origin := _origin(source, op.axis)):
        if isinstance(origin, Value):
            return origin
        op.array, op.axis = origin
    return None

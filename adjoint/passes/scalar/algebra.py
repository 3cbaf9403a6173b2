"""Identities that make one operation simpler or unnecessary."""

from __future__ import annotations

import math

import numpy as np

from adjoint.analysis.linear import expand
from adjoint.analysis.shapes import SHAPED_LIKE
from adjoint.ir.builder import integer
from adjoint.ir.nodes import Constant, Op, Value, is_constant
from adjoint.ir.types import BOOL, INT

_FOLDED = frozenset(
    "add subtract multiply divide negative less less_equal greater greater_equal equal not_equal invert bitwise_and "
    "bitwise_or maximum minimum absolute sign isinf isfinite isnan log power floor".split()
)


def _fold(op: Op) -> Value | None:
    values = [arg.value for arg in op.args]  # type: ignore[attr-defined]
    if (
        any(isinstance(value, int) and abs(value) >= 2**31 for value in values)
        or op.name == "power"
        and op.result.type == INT
    ):
        return None
    if op.name == "cast" and op.args[0].dtype.kind in "bi" and op.result.type in (INT, BOOL):
        return Constant(values[0], op.result.type)
    if op.name not in _FOLDED:
        return None
    with np.errstate(all="ignore"):
        return Constant(getattr(np, op.name)(*(arg.dtype.type(v) for arg, v in zip(op.args, values))), op.result.type)


def _offset(value: Value) -> tuple[Value, int] | None:
    """An integer as another plus a constant."""
    if value.type == INT:
        match (total := expand(value, depth=1)).terms:
            case ((base, 1),) if base is not value:
                return base, total.constant
    return None


def _scalar_identity(op: Op) -> Value | None:
    first, last = op.args[0], op.args[-1]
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
        case "invert" | "negative" if first.op and first.op.name == op.name:
            return first.op.args[0]
        case "equal" | "not_equal" if first is last and first.type == INT:
            return Constant(op.name == "equal", BOOL)
        case "bitwise_and" if first.type == BOOL and isinstance(first, Constant):
            return last if first.value else first
        case "where" if isinstance(first, Constant):
            return op.args[1 if first.value else 2]
        case "cast" if (
            op.result.type == BOOL and first.op and first.op.name == "cast" and first.op.args[0].type == BOOL
        ):
            return first.op.args[0]
    return None


def simplify_map(op: Op) -> Value | None:
    """The value that an elementwise operation gives, if it exists already; or rewrite it in place."""
    if "function" in op.attrs:
        return None
    if op.result.is_scalar:
        known = _fold(op) if all(isinstance(arg, Constant) for arg in op.args) else None
        if known or (known := _scalar_identity(op)):
            return known
        if (outer := _offset(op.result)) and (inner := _offset(outer[0])) and abs(total := outer[1] + inner[1]) < 2**31:
            if not total:
                return inner[0]
            op.args, op.attrs["name"] = [inner[0], integer(abs(total))], "add" if total > 0 else "subtract"
    elif op.name == "power" and is_constant(op.args[1], 1):
        op.args, op.attrs["name"] = op.args[:1], "positive"
    elif op.name == "where" and isinstance(op.args[0], Constant) and op.args[1 if op.args[0].value else 2].is_array:
        if sum(arg.is_array for arg in op.args) == 1:
            op.args, op.attrs["name"] = (
                [op.args[1 if op.args[0].value else 2]],
                "positive" if op.result.dtype != bool else "cast",
            )
    if op.name == "scale" and any(isinstance(a, Constant) and a.value and math.isfinite(abs(a.value)) for a in op.args):
        op.attrs["name"] = "multiply"
    if op.name == "add" and (negated := op.args[1].op) and negated.name == "negative" and op.args[1].is_scalar:
        op.args[1], op.attrs["name"] = negated.args[0], "subtract"
    return None


def _origin(source: Op, axis: int) -> tuple[Value, int] | Value | None:
    """The array and axis from which an axis of a result has its length, or that length itself."""
    first, ndim = (source.args or source.results)[0], source.results[0].ndim
    match source.kind:
        case "alloc" | "reshape" | "broadcast" | "sum_to":
            return source.args[axis + (source.kind != "alloc")]
        case "transpose":
            return first, source.attrs["axes"][axis]
        case "copy" | "mirror" | "part" | "detach":
            return first, axis
        case "map":
            reaching = list(dict.fromkeys(arg for arg in source.args if arg.ndim >= ndim - axis))
            return (reaching[0], axis + reaching[0].ndim - ndim) if len(reaching) == 1 else None
        case "reduce":
            kept = [k for k in range(first.ndim) if k not in source.attrs["axes"] or source.attrs.get("keepdims")]
            return integer(1) if kept[axis] in source.attrs["axes"] else (first, kept[axis])
        case "primitive" if source.name in SHAPED_LIKE:
            return source.args[SHAPED_LIKE[source.name][axis == ndim - 1]], axis
        case "view":
            entries = [*source.attrs["index"], *[(False, False, False)] * first.ndim]
            place = [k for k, entry in enumerate(entries) if entry != "i"][axis]
            if entries[place] is None:
                return integer(1)
            return None if any(entries[place]) else (first, sum(entry is not None for entry in entries[:place]))
    return None


def simplify_stride(op: Op) -> Value | None:
    """The step along an axis of a dense array whose later lengths are constants."""
    source = op.args[0].op
    if source is None or source.kind != "alloc" and "dense" not in source.attrs:
        return None
    later = source.args[len(source.args) - op.args[0].ndim :][op.attrs["axis"] + 1 :]
    known = [length.value for length in later if isinstance(length, Constant)]
    return integer(math.prod(known)) if len(known) == len(later) else None


def simplify_dim(op: Op) -> Value | None:
    """Ask the length of an axis of the array that it comes from."""
    while (source := op.args[0].op) and not source.blocks and (origin := _origin(source, op.attrs["axis"])):
        if isinstance(origin, Value):
            return origin
        op.args[0], op.attrs["axis"] = origin
    return None

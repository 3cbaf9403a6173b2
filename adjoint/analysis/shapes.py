"""Shape inference: follows the lengths that are known at compile time through operations, regions, calls and tapes."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence

from adjoint.analysis.flows import Sources
from adjoint.ir.elementwise import Name
from adjoint.ir.nodes import Constant, Function, Op, Value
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
    Subscript,
    SumTo,
    Transpose,
    ZerosLike,
)
from adjoint.ir.types import INT

# None is a length that is not known. An integer has one entry, for its value.
Shape = tuple[int | None, ...]
# The operands that a primitive's result takes its lengths from: for the last axis the second, else the first.
SHAPED_LIKE = {
    "matmul": (0, 1),
    "scaled_matmul": (0, 1),
    "solve_system": (1, 1),
    **dict.fromkeys(("invert_matrix", "cofactors", "cholesky_factor", "cholesky_pullback", "fourier_sum"), (0, 0)),
    "rolled": (0, 0),
}
_ARITHMETIC: dict[Name, Callable[[int, int], int]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "maximum": max,
    "minimum": min,
    "floor_divide": lambda a, b: a // b if b else 0,
}


def _width(value: Value) -> int:
    return value.ndim if value.is_array else int(value.type == INT)


class Shapes:
    """What a loop carries is first taken to keep its shape, until a trip shows otherwise."""

    def __init__(self, function: Function, sources: Sources) -> None:
        ops = list(function.walk())
        self._sources, self._known = sources, self._given(function)
        values = [value for op in ops for value in (*(p for block in op.blocks for p in block.params), *op.results)]
        callees = dict.fromkeys(callee for op in ops for callee in op.callees() if callee is not function)
        values = [value for value in (*(p for callee in callees for p in callee.params), *values) if _width(value)]
        self._open = set(values)
        changed = set(filter(self._update, values))
        # Operands come before their results, so only what is passed on can start a round of changes.
        while changed:
            changed = set()
            for value in values:
                is_stale = value in self._sources or value.op and not changed.isdisjoint(value.op.args)
                if is_stale and self._update(value):
                    changed.add(value)

    def _given(self, function: Function) -> dict[Value, Shape]:
        return {function.params[k]: shape for k, shape in function.lengths}

    def _derive(self, op: Op, given: Sequence[Shape]) -> Shape | None:
        return _derive(op, given)

    def _merge(self, lengths: Sequence[int | None]) -> int | None:
        return lengths[0] if len(set(lengths)) == 1 else None

    def __call__(self, value: Value) -> Shape:
        return self._get(value) or (None,) * _width(value)

    def size(self, array: Value) -> int | None:
        total: int | None = 1
        for length in self(array):
            total = None if total is None or length is None else total * length
        return total

    def _get(self, value: Value) -> Shape | None:
        """None for a value that nothing has reached yet."""
        if isinstance(value, Constant):
            return (value.value,) if value.type == INT else None if value.is_array else ()
        return self._known.get(value) or (None if value in self._open else (None,) * _width(value))

    def _update(self, value: Value) -> bool:
        old, options = self._known.get(value), [self._get(source) for source in self._sources.get(value, ())]
        if value not in self._sources:
            given = [self._get(arg) for arg in value.op.args] if value.op else []
            if None in given:
                return False
            options = [value.op and self._derive(value.op, [shape or () for shape in given]) or (None,) * _width(value)]
        found = [shape for shape in (old, *options) if shape]
        if not found:
            return False
        self._known[value] = tuple(map(self._merge, zip(*found)))
        return self._known[value] != old


class LeastLengths(Shapes):
    """Lower bounds in place of lengths. What is surely longer than 1 is never broadcast."""

    def _given(self, function: Function) -> dict[Value, Shape]:
        known = {param: (None,) * param.ndim for param in function.params if param.ndim} | super()._given(function)
        return {param: tuple(length or function.shortest for length in shape) for param, shape in known.items()}

    def _merge(self, lengths: Sequence[int | None]) -> int | None:
        """Bounds stay in a small range, so that one that falls with each trip of a loop soon settles."""
        least = min(16, *(-1 if length is None else length for length in lengths))
        return least if least >= 0 else None

    def _derive(self, op: Op, given: Sequence[Shape]) -> Shape | None:
        match op:
            case Map() if op.result.is_array:
                shapes = [shape for arg, shape in zip(op.args, given) if arg.is_array]
                axes = ([shape[k] or 0 for shape in shapes if -k <= len(shape)] for k in range(-op.result.ndim, 0))
                return tuple(max(lengths) if max(lengths) > 1 else min(lengths) for lengths in axes)
            case Map(name="subtract" | "floor_divide"):
                by = op.args[1]
                return _derive(op, [given[0], (by.value,)]) if isinstance(by, Constant) and by.value >= 0 else None
            case Map(name="add" | "multiply"):
                is_safe = op.checks_overflow and all((bound or 0) >= 0 for (bound,) in given)
                return _derive(op, given) if is_safe else None
            case Subscript():
                constants = tuple(arg.value if isinstance(arg, Constant) else None for arg in op.integers)
                found = _index(op, first := given[0], constants)
                # A slice from the end to a place counted from the start shrinks as the axis grows.
                huge = _index(op, (2**62,) * len(first), constants)
                return tuple(length if limit else None for length, limit in zip(found, huge))
        return _derive(op, given)


def _derive(op: Op, given: Sequence[Shape]) -> Shape | None:
    """The shape of an operation's result, given those of its operands."""
    first = given[0] if given else ()
    integers = tuple(shape[0] for shape in (given if isinstance(op, Alloc) else given[1:]) if shape)
    match op:
        case Dim():
            return (first[op.axis],)
        case Alloc() | Reshape() | Broadcast() | SumTo():
            return tuple(None if length is None or length < 0 else length for length in integers)
        case Copy() | ZerosLike() | ComplexPart() | Detach():
            return first
        case Transpose():
            return tuple(first[axis] for axis in op.axes)
        case Subscript():
            return _index(op, first, integers)
        case Reduce() if op.result.is_array:
            kept = (axis for axis in range(len(first)) if axis not in op.axes or op.keepdims)
            return tuple(1 if axis in op.axes else first[axis] for axis in kept)
        case Primitive() if op.name in SHAPED_LIKE:
            rest, last = SHAPED_LIKE[op.name]
            return *given[rest][:-1], given[last][-1]
        case Primitive(name="taken_rows"):
            return *given[1], *first[1:]
        case Primitive(name="added_rows"):
            return *given[2], *first[len(given[1]) :]
        case Primitive(name="half_spectrum" | "real_signal"):
            own = first[axis := dict(op.options)["axis"]]
            return *first[:axis], *(integers or [None if own is None else own // 2 + 1]), *first[axis + 1 :]
        case Map() if op.result.is_array:
            shapes = [shape for arg, shape in zip(op.args, given) if arg.is_array]
            axes = range(-op.result.ndim, 0)
            return tuple(_broadcast([shape[axis] for shape in shapes if -axis <= len(shape)]) for axis in axes)
        case Map() if op.name in _ARITHMETIC:
            (a,), (b,) = given
            return None if a is None or b is None or max(abs(a), abs(b)) >= 2**31 else (_ARITHMETIC[op.name](a, b),)
    return None


def _broadcast(lengths: list[int | None]) -> int | None:
    known = [length for length in lengths if length is not None and length != 1]
    return max(known, default=None if None in lengths else 1)


def _index(op: Subscript, shape: Shape, integers: Shape) -> Shape:
    lengths, operands, result = iter(shape), iter(integers), list[int | None]()
    for entry in op.pattern:
        length = 1 if entry is None else next(lengths)
        if entry == "i":
            next(operands)
            continue
        bounds = [(next(operands),) if given else () for given in entry or ()]
        known = length is not None and (None,) not in bounds and bounds[2:] != [(0,)]
        part = slice(*(bound[0] if bound else None for bound in bounds or [()]))
        result.append(len(range(length or 0)[part]) if known else None)
    return *result, *lengths

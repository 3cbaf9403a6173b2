"""Keeps the program from seeing where typed code lays an array out, or lets it be written, otherwise than NumPy does.

Machine code chooses the order of a result by rules of its own, and it has no read-only arrays.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from adjoint.analysis.aliases import is_contiguous, root_of
from adjoint.ir.nodes import Value
from adjoint.ir.operations import Broadcast, Diagonal, Map, Transpose, View
from adjoint.primitives.definitions import definition_of
from adjoint.specialize.core import exceptions
from adjoint.specialize.core.context import Context
from adjoint.specialize.core.signals import Unpoolable
from adjoint.specialize.core.values import NONE, Abstract, Args, Const, Kwargs, Ref, Struct, Typed, is_array
from adjoint.specialize.heap import boxing
from adjoint.specialize.python import foreign_calls, keywords
from adjoint.support.ownership import Owner

_ADVICE = 'Pass backend="auto".'
_ATTRIBUTES = "flags", "strides", "base", "data", "ctypes", "__array_interface__"


def _identities(*functions: Any) -> frozenset[int]:
    return frozenset(map(id, functions))


# These take an `order`, which may be that of the array's memory. The number is its place among the arguments.
_ORDERED = {id(f): 1 for f in (np.ravel, np.ndarray.ravel, np.ndarray.flatten, np.ndarray.tobytes)}
_ORDERED |= {id(np.reshape): 2, id(np.ndarray.reshape): 99}
_INSPECTING = _identities(np.isfortran, np.nditer, np.lib.stride_tricks.as_strided)
_COMPARING = _identities(np.shares_memory, np.may_share_memory)
_RESHAPING = _identities(np.reshape, np.ndarray.reshape, np.ravel, np.ndarray.ravel, np.ascontiguousarray)
_READ_ONLY = _identities(
    np.broadcast_to, np.diagonal, np.ndarray.diagonal, np.linalg.diagonal, np.diag,
    np.lib.stride_tricks.sliding_window_view,
)  # fmt: skip
# What these give is laid out as NumPy's is, if the array that they are given is. The first take their order from it.
_LIKE = np.empty_like, np.zeros_like, np.ones_like, np.full_like, np.array, np.asarray, np.copy
_EXACT = _identities(*_LIKE, np.empty, np.zeros, np.ones, np.full, np.eye, np.identity, np.outer)
_AFTER_A_MODEL = _identities(*_LIKE, np.ndarray.copy)
_IN_C_ORDER = _identities(np.ndarray.copy, np.ascontiguousarray)
_PRODUCTS = _identities(np.dot, np.ndarray.dot, np.matmul, np.linalg.solve, np.linalg.inv)
_NOTED = _RESHAPING | _READ_ONLY | _EXACT | _IN_C_ORDER


def _is_exact(cx: Context, array: Value) -> bool:
    """Whether an array surely has the strides that NumPy would give it."""
    view = array
    while view not in cx.laid_out_after and isinstance(view.op, View):
        view = view.op.array
    operands = () if root_of(view) in cx.laid_out_exactly else cx.laid_out_after.get(view, ())
    if any(_may_be_permuted(cx, operand) for operand in operands):
        return False
    root = cx.nesting.outside(root_of(array))
    if isinstance(root.op, View) and root is not array:
        return _is_exact(cx, root)
    if root in cx.entry.paths or root in cx.laid_out_exactly:
        return True
    if isinstance(root.op, Map) and root.ndim > 1:
        return is_contiguous(root, cx.contiguous()) and all(_is_exact(cx, arg) for arg in root.op.args if arg.ndim)
    return root.op is not None and not root.op.blocks and not root.op.callees() and root.ndim <= 1


def _is_exact_if_written(cx: Context, array: Value) -> bool:
    """Where a write could tell, machine code lays the result of a ufunc out as its operands are, like NumPy."""
    op = cx.nesting.outside(root_of(array)).op
    return _is_exact(cx, array) or isinstance(op, Map) and all(_is_exact(cx, arg) for arg in op.args if arg.ndim)


def _may_be_permuted(cx: Context, array: Value) -> bool:
    """Whether the axes of an array plainly need not lie in C order, were it NumPy's."""
    seen, pending = set(), [array]
    while pending:
        if (value := cx.nesting.outside(pending.pop())).ndim < 2 or value in seen:
            continue
        seen.add(value)
        is_given = value in cx.entry.paths or value in cx.frames.parameters
        if isinstance(value.op, Transpose) or is_given and value not in cx.contiguous():
            return True
        if (op := value.op) and (isinstance(op, View | Map) or op.blocks):
            pending += [*op.args, *(given for block in op.blocks for given in block.yields)]
        pending += cx.laid_out_after.get(value, ())
    return False


def _is_read_only(cx: Context, array: Value) -> bool:
    protected = {value for value, _, _ in cx.protection.protected}
    while (array := cx.nesting.outside(array)) not in protected and isinstance(array.op, View):
        if isinstance(array.op, Broadcast | Diagonal):
            return True
        array = array.op.array
    return array in protected


def _require_exact(cx: Context, array: Value) -> None:
    if not _is_exact(cx, array):
        exceptions.disclaim(cx, "this depends on the order of an array in memory, which typed code may change", _ADVICE)
    if any(cx.nesting.outside(root_of(array)) in pool.columns.values() for pool in cx.columns.pools.values()):
        raise Unpoolable("the program looks at where in memory an array in a field lies")


def check_attribute(cx: Context, array: Value, name: str) -> None:
    """NumPy and SciPy look at a layout only to choose how they get the same result."""
    if name in _ATTRIBUTES and cx.frames.reader is Owner.USER:
        _require_exact(cx, array)
        is_own = cx.nesting.outside(array) not in cx.entry.paths
        if name == "base" and is_own or name != "strides" and _is_read_only(cx, array):
            exceptions.disclaim(cx, f"typed code does not keep the `{name}` of this array as NumPy does", _ADVICE)


def _first_array(cx: Context, args: Args) -> Value | None:
    first = cx.force(args[0]) if args else NONE
    return first.value if isinstance(first, Typed) and is_array(first) else None


def _is_layout_unknown(target: Any) -> bool:
    """The result of a ufunc is a `Map`, which shows its operands."""
    return foreign_calls.is_numerical(target) and not isinstance(target, np.ufunc)


def _arrays_in(cx: Context, args: Args) -> list[Value]:
    """The arrays among arguments, and in those that are tuples or short lists."""
    held = [cx.heap.held(cx.heap.state, arg) if isinstance(arg, Ref) and arg.cls is list else arg for arg in args]
    parts = [cx.force(part) for arg in held if arg for part in (arg.items if isinstance(arg, Struct) else [arg])]
    return [part.value for part in parts if isinstance(part, Typed) and is_array(part)]


def check_call(cx: Context, target: Any, args: Args, kwargs: Kwargs) -> None:
    """Look at a call of the program's own before it is compiled."""
    key = id(target)
    if key in _COMPARING and cx.has_pools:
        raise Unpoolable("the program asks whether arrays share memory, and one in a field is a copy")
    if not (key in _ORDERED or key in _INSPECTING or target is np.ndarray.setflags):
        return
    if (array := _first_array(cx, args)) is None:
        return
    if target is np.ndarray.setflags:
        _set_writeable(cx, array, args[1] if len(args) > 1 else kwargs.get("write", NONE))
    elif key in _INSPECTING:
        _require_exact(cx, array)
    elif array.ndim > 1:
        place = _ORDERED[key]
        order = boxing.constant(cx, args[place] if len(args) > place else kwargs.get("order", NONE))
        if order is None or order.value not in (None, "C", "F"):
            _require_exact(cx, array)


def _set_writeable(cx: Context, array: Value, write: Abstract) -> None:
    write = cx.force(write)
    if isinstance(write, Const) and write.value is None:
        return
    if cx.nesting.outside(array) in cx.entry.paths or not isinstance(write, Const):
        exceptions.prefer_generic(cx, "typed code does not change the flags of an array from outside")
    if not (isinstance(write, Const) and write.value):
        cx.protection.protect(array, "this writes to an array that has been made read-only")


def _note_spent(cx: Context, target: Any, args: Args, kwargs: Kwargs) -> None:
    """A definition leaves its operands alone, whatever it is allowed. LAPACK too, for a matrix in C order."""
    if not (definition_of(target) and cx.block.ops):
        return
    given = dict(zip(keywords.positional(target), args)) | kwargs
    for option, value in kwargs.items():
        name = option.removeprefix("overwrite_").replace("input", "a")
        if (
            not option.startswith("overwrite_")
            or name not in given
            or (array := _first_array(cx, [given[name]])) is None
        ):
            continue
        is_in_place = array.ndim == 1 or option == "overwrite_input" or _may_be_permuted(cx, array)
        if is_in_place and ((allowed := boxing.constant(cx, value)) is None or allowed.value):
            cx.protection.spent.append((array, cx.block.ops[-1]))


def note_result(cx: Context, target: Any, args: Args, kwargs: Kwargs, result: Abstract) -> None:
    """Look at what a call of the program's own has given."""
    if any(name.startswith("overwrite_") for name in kwargs) and cx.frames.reader is Owner.USER:
        _note_spent(cx, target, args, kwargs)
    if not isinstance(result, Typed) or not is_array(result):
        return
    if (key := id(target)) not in _NOTED:
        if result.value.ndim > 1 and key not in _PRODUCTS and _is_layout_unknown(target):
            operands = _arrays_in(cx, args)
            if root_of(result.value) not in map(root_of, operands):
                cx.laid_out_after[result.value] = operands
        return
    given, made = _first_array(cx, args), result.value
    if key in _READ_ONLY and (target is not np.diag or made.ndim == 1):
        cx.protection.protect(made, "this writes to a view that NumPy makes read-only")
    if key in _RESHAPING and given is not None and not _is_exact_if_written(cx, given) and _may_be_permuted(cx, given):
        for array in (root_of(given), made):
            cx.protection.protect(array, "whether this write shows in a reshaped array depends on the order in memory")
    is_plain_copy = key in _IN_C_ORDER and len(args) == 1 and not kwargs
    if is_plain_copy or key in _EXACT and (given is None or _is_exact(cx, given)):
        cx.laid_out_exactly.add(root_of(made))
    if key in _AFTER_A_MODEL and not is_plain_copy and given is not None and root_of(made) is not root_of(given):
        options = (cx.force(arg) for arg in (*args[1:], *kwargs.values()))
        if "C" not in (arg.value for arg in options if isinstance(arg, Const) and type(arg.value) is str):
            cx.laid_out_after[made] = [given]

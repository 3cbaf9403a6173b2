"""Specializes on an array's lengths where the library needs them as constants, and compiles `array.shape = ...`."""

from __future__ import annotations

import numpy as np

from adjoint.ir.nodes import Constant
from adjoint.ir.operations import Effect
from adjoint.primitives import intrinsics as library
from adjoint.specialize.core.context import Context
from adjoint.specialize.core.intrinsic_table import intrinsic
from adjoint.specialize.core.signals import Decline
from adjoint.specialize.core.values import NONE, Abstract, Choice, Const, Struct, Typed, is_array
from adjoint.specialize.heap import boxing


@intrinsic(library.known_length)
def _known_length(cx: Context, array: Abstract, axis: Abstract) -> Abstract:
    if not isinstance(array, Typed) or not is_array(array):
        raise Decline
    k = boxing.static(cx, axis) % array.value.ndim
    if isinstance(length := cx.dim(array.value, k), Constant):
        return Const(length.value)
    path, thing = cx.entry.paths.get(array.value, ((), None))
    if not isinstance(thing, np.ndarray):
        return NONE
    cx.entry.guard(f"{{}}.shape[{k}] == {thing.shape[k]}", path)
    return Const(thing.shape[k])


@intrinsic(library.static)
def _static_vector(cx: Context, array: Abstract) -> Abstract:
    """A few integers that come from outside, such as an order of axes, as a tuple."""
    path, thing = cx.entry.paths.get(array.value, ((), None)) if isinstance(array, Typed) else ((), None)
    if not isinstance(thing, np.ndarray) or thing.dtype.kind not in "iu" or thing.ndim != 1 or len(thing) > 8:
        raise Decline
    cx.entry.guard("{}.tolist() == {}", path, repr(thing.tolist()))
    return boxing.lift(cx, tuple(thing.tolist()))


def assign_shape(cx: Context, array: Typed, shape: Abstract) -> None:
    """`array.shape = shape`, for an array that the program made: every reference to it becomes the reshaped view."""
    op = array.value.op
    if op is None or op.effect not in (Effect.VIEW, Effect.FRESH, Effect.READ):
        cx.unsupported("the shape of this array cannot be assigned", "Write `a = a.reshape(shape)`.")
    reshaped = cx.invoke(np.reshape, array, shape)

    def replaced(value: Abstract) -> Abstract:
        if isinstance(value, Typed):
            return reshaped if value.value is array.value else value
        if isinstance(value, Struct):
            items = tuple(map(replaced, value.items))
            return value if all(a is b for a, b in zip(items, value.items)) else Struct(value.cls, items, value.keys)
        if isinstance(value, Choice) and any(replaced(option) is not option for option in value.options.values()):
            raise Decline
        return value

    cx.heap.state = {slot: replaced(value) for slot, value in cx.heap.state.items()}

"""`substitute`, `obstacles`, `inactive` and `by_differences` under generic code."""

from __future__ import annotations

import types
from collections.abc import Callable
from typing import Any

import numpy as np

from adjoint.generic.core.calls import call
from adjoint.generic.core.looking import reaches_active
from adjoint.generic.core.recording import at_depth, depth, thread
from adjoint.generic.core.refusals import fail, is_generic, refuse
from adjoint.generic.core.slots import attach, is_active, is_array, slots_now, slots_of
from adjoint.generic.core.tables import handles, kernels
from adjoint.generic.derivatives.inputs import leaves_of
from adjoint.generic.derivatives.rules import renewed
from adjoint.generic.numpy.intrinsics import constant_copy
from adjoint.runtime.derivatives import rule_calls, ways_out
from adjoint.runtime.objects.reachability import reachable
from adjoint.runtime.objects.walking import DESCEND, copy_replacing
from adjoint.support.errors import UnsupportedError
from adjoint.support.naming import public_name


def detour(function: Any, found: Any) -> Any:
    """What generic code calls for `function` while there are detours, given what it would call otherwise."""
    detours = ways_out.detours.get()
    assert detours is not None
    is_own_code = type(found) is types.FunctionType and is_generic(found.__code__)
    if detours.obstacles is not None and found is not function and not is_own_code and function not in (eval, exec):
        found = _forgiving(function, found, detours.obstacles)
    for original, replacement in detours.substitutes:
        if original is function:
            found = _substituted(function, found, replacement)
        elif _is_bound_from(original, function):
            found = _substituted(function, found, replacement, original.__self__)
    return found


def _is_bound_from(method: Any, function: Any) -> bool:
    if type(method) is types.MethodType:
        return method.__func__ is function
    is_builtin = type(method) is types.BuiltinMethodType and type(function) is types.MethodDescriptorType
    return is_builtin and getattr(type(method.__self__), method.__name__, None) is function


def _substituted(function: Any, found: Any, replacement: Any, *receiver: Any) -> Any:
    """With a `receiver`, only the method of that object is replaced, and the replacement does not get the object."""
    key = _substituted, id(function), id(replacement)

    def substituted(*args: Any, **kwargs: Any) -> Any:
        inside = vars(thread).setdefault("inside", set())
        if key in inside or receiver and not (args and args[0] is receiver[0]):
            return found(*args, **kwargs)
        inside.add(key)
        try:
            return call(replacement, *args[len(receiver) :], **kwargs)
        finally:
            inside.remove(key)

    return substituted


def _forgiving(function: Any, found: Any, obstacles: list[UnsupportedError]) -> Any:
    """Note a refusal and go on with the real function's result, which counts as active."""

    def forgiving(*args: Any, **kwargs: Any) -> Any:
        try:
            return found(*args, **kwargs)
        except UnsupportedError as error:
            obstacles.append(error)
            thread.recording.refusal = None
        with at_depth(0):
            result = function(*args, **kwargs)
        for leaf in leaves_of(result):
            if slots_of(leaf) is None and np.result_type(leaf).char in "fdFD":
                kernels.new_slots(leaf)
        return result

    return forgiving


def _call_unseen(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, list[tuple[Any, Any]]]:
    """Run a function as it is. Give its result, and each active array that it has written to, with a mask of where."""
    given = (function, args, kwargs)
    arrays = (
        [thing for thing in reachable(given) if is_array(thing) and is_active(thing)] if reaches_active(given) else []
    )
    copies = [np.array(array) for array in arrays]
    with at_depth(0):
        result = function(*args, **kwargs)
    masks = [(np.asarray(array) != before) & (before == before) for array, before in zip(arrays, copies)]
    return result, [(array, mask) for array, mask in zip(arrays, masks) if mask.any()]


@handles(ways_out.call_inactive)
def _call_inactive(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    result, written = _call_unseen(function, args, kwargs)
    for array, mask in written:
        attach(array, np.where(mask, 0, slots_of(array)))
    return constant_copy(result) if reaches_active([result]) else result


@handles(ways_out.call_by_differences)
def _call_by_differences(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    given, name = (args, kwargs), public_name(function)
    if not reaches_active((function, given)):
        return function(*args, **kwargs)
    if isinstance(function, types.MethodType):
        return _call_by_differences(function.__func__, function.__self__, *args, **kwargs)
    inputs = list({id(leaf): leaf for leaf in leaves_of(given) if is_active(leaf)}.values())
    known = set(map(id, inputs))
    if reaches_active([function]) or any(is_active(thing) and id(thing) not in known for thing in reachable(given)):
        fail(rule_calls.stray(name))
    columns = [column for leaf in inputs for column in _columns(function, given, leaf)]
    result, written = _call_unseen(function, args, kwargs)
    if written:
        fail(rule_calls.changed(name))
    result = renewed(result, own_slots=True)
    targets = [slots_now(leaf) for leaf in leaves_of(result)]
    for source, slopes in columns:
        if [np.shape(slope) for slope in slopes] != [np.shape(target) for target in targets]:
            refuse(f"the result of {name} changes its shape with a small change of an argument")
        for target, slope in zip(targets, slopes):
            kernels.link(target, source, slope)
    return result


def _columns(function: Any, given: Any, leaf: Any) -> list[tuple[float, list[Any]]]:
    """For each active real number in a leaf: its slot, and the slope along it of each leaf of the result."""
    order, columns = thread.recording.notes.get(_columns, 0) + depth(), []
    slots, values = np.asarray(slots_of(leaf)), np.asarray(leaf)
    # Each order of differences needs a longer step against rounding.
    relative = np.finfo(values.dtype).eps ** (1 / (2 + order))
    outer, thread.recording.notes[_columns] = thread.recording.notes.get(_columns, 0), order - depth() + 1
    try:
        for index in np.ndindex(slots.shape):
            for slot, unit in ((slots[index].real, 1), (slots[index].imag, 1j)):
                if slot:
                    step = np.zeros_like(values)
                    step[index] = unit * (length := float(relative * (abs(values[index]) or 1.0)))
                    with at_depth(depth() - 1):
                        sides = [_shifted(function, given, leaf, sign * step[()]) for sign in (1, -1)]
                        columns.append((float(slot), [_quotient(high, low, 2 * length) for high, low in zip(*sides)]))
    finally:
        thread.recording.notes[_columns] = outer
    return columns


def _shifted(function: Any, given: Any, leaf: Any, step: Any) -> list[Any]:
    moved = kernels.add(leaf, step if is_array(leaf) or isinstance(leaf, np.generic) else step.item())
    replace: Callable[[Any, Any], Any] = lambda part, _: moved if part is leaf else DESCEND
    args, kwargs = renewed(copy_replacing(given, replace))
    return leaves_of(_call_by_differences(function, *args, **kwargs))


def _quotient(high: Any, low: Any, length: float) -> Any:
    return kernels.truediv(kernels.sub(high, low), length)

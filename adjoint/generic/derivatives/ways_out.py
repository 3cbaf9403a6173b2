"""`substitute`, `obstacles` and `inactive` under generic code."""

from __future__ import annotations

import types
from typing import Any

import numpy as np

from adjoint.generic.core.calls import call
from adjoint.generic.core.looking import reaches_active
from adjoint.generic.core.recording import at_depth, thread
from adjoint.generic.core.refusals import is_generic
from adjoint.generic.core.slots import attach, is_active, is_array, slots_of
from adjoint.generic.core.tables import handles, kernels
from adjoint.generic.derivatives.inputs import leaves_of
from adjoint.generic.numpy.intrinsics import constant_copy
from adjoint.runtime.derivatives import ways_out
from adjoint.runtime.objects.reachability import reachable
from adjoint.support.errors import UnsupportedError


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


@handles(ways_out.call_inactive)
def _call_inactive(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """What it writes to an active array is constant too."""
    given = (function, args, kwargs)
    arrays = (
        [thing for thing in reachable(given) if is_array(thing) and is_active(thing)] if reaches_active(given) else []
    )
    copies = [np.array(array) for array in arrays]
    with at_depth(0):
        result = function(*args, **kwargs)
    for array, before in zip(arrays, copies):
        if (is_written := (np.asarray(array) != before) & (before == before)).any():
            attach(array, np.where(is_written, 0, slots_of(array)))
    return constant_copy(result) if reaches_active([result]) else result

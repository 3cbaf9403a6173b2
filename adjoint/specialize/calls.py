"""Decides how a call is compiled: folded, as an intrinsic, from the library, from its source, or when it runs."""

from __future__ import annotations

import functools
import types
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from adjoint.ir.operations import Role
from adjoint.primitives import definitions as registry
from adjoint.primitives.registry import USER_RULES
from adjoint.runtime.objects.roles import is_sink
from adjoint.specialize import functions, library_calls
from adjoint.specialize.core import control, exceptions, lattice
from adjoint.specialize.core.context import Context
from adjoint.specialize.core.entry import Fixed
from adjoint.specialize.core.intrinsic_table import Intrinsic, accepts, intrinsics_of
from adjoint.specialize.core.lookup import defines
from adjoint.specialize.core.protocols import is_generated, overrides_numpy
from adjoint.specialize.core.signals import Decline, Unpoolable
from adjoint.specialize.core.values import Abstract, Args, Choice, Const, Dynamic, Kwargs, Lazy, Ref, Struct, class_of
from adjoint.specialize.derivatives import registered
from adjoint.specialize.heap import boxing
from adjoint.specialize.python import (
    approximations,
    classes,
    closures,
    dynamic,
    folding,
    foreign_calls,
    generated,
    layout,
    list_arguments,
    members,
    numeric,
    pooling,
)
from adjoint.support.ownership import Owner

Strategy = Callable[[], Abstract]
_PLACEHOLDER = getattr(functools, "Placeholder", None)


def call(
    cx: Context, function: Abstract, args: Args, kwargs: Kwargs | None = None, user_rules: bool = True
) -> Abstract:
    function, kwargs = cx.force(function), kwargs or {}
    if USER_RULES and user_rules and not kwargs and (ruled := registered.rule_for(cx, function)):
        return call(cx, ruled, args)
    if isinstance(function, Choice):
        return control.split(cx, function, lambda one: call(cx, one, args, kwargs))
    if args and isinstance(function, Const) and pooling.needs_each_option(function.value, args[0]):
        return control.split(cx, args[0], lambda one: call(cx, function, [one, *args[1:]], kwargs), numbers=False)
    if isinstance(function, Const) and cx.frames.reader is not Owner.ADJOINT:
        approximations.check_call(cx, function.value, args)
        layout.check_call(cx, function.value, args, kwargs)
        result = _first_accepted(cx, function, args, kwargs)
        layout.note_result(cx, function.value, args, kwargs, result)
        return result
    return _first_accepted(cx, function, args, kwargs)


def _first_accepted(cx: Context, function: Abstract, args: Args, kwargs: Kwargs) -> Abstract:
    reason, roll_back = None, cx.savepoint()
    for number, strategy in enumerate(_strategies(cx, function, args, kwargs)):
        try:
            with cx.step((cx.site(), number)):
                return strategy()
        except Decline as decline:
            roll_back()
            reason = decline.reason or reason
    if (
        isinstance(function, Const)
        and intrinsics_of(function.value, cx.has_pools)
        and any(isinstance(a, Choice) for a in args)
    ):
        # Each option may suit another strategy.
        return control.split_all(cx, args, lambda *chosen: call(cx, function, chosen, kwargs), numbers=False)
    if closures.is_library_code(function):
        raise Decline(reason)
    if isinstance(function, Const):
        reason = reason or library_calls.refusal(cx, function.value, args)
    foreign_calls.check_unaware(cx, function.value if isinstance(function, Const) else None)
    return dynamic.call(cx, function, args, kwargs, reason)


def _strategies(cx: Context, function: Abstract, args: Args, kwargs: Kwargs) -> Iterator[Strategy]:
    if isinstance(function, Const):
        yield from _for_constant(cx, function.value, args, kwargs)
    elif isinstance(function, Struct) and function.cls is types.FunctionType:
        yield lambda: functions.call_source(cx, function, args, kwargs)
    elif isinstance(function, Struct) and function.cls is types.MethodType:
        yield lambda: call(cx, function.items[0], [function.items[1], *args], kwargs)
    elif isinstance(function, Struct) and function.cls is functools.partial:
        yield lambda: _call_partial(cx, function, args, kwargs)
    elif isinstance(function, Dynamic) and function.cls and function.cls.__module__.startswith("numba."):
        yield lambda: _call_jitted(cx, function, args, kwargs)
    elif cx.nesting.rules and not kwargs and registered.is_c_function(function):
        yield lambda: registered.call_c_function(cx, function, args)
    elif (cls := class_of(function)) and not defines(cls, "__call__"):
        exceptions.fail(cx, TypeError, f"{cls.__name__!r} object is not callable")
    else:
        yield lambda: members.call_special(cx, function, "__call__", args, kwargs)


def _for_constant(cx: Context, target: Any, args: Args, kwargs: Kwargs) -> Iterator[Strategy]:
    target = folding.canonical(target)
    if folding.is_foldable(target):
        yield lambda: folding.fold(cx, target, args, kwargs)
    for entry in intrinsics_of(target, cx.has_pools):
        yield functools.partial(_call_intrinsic, cx, entry, args, kwargs)
    if foreign_calls.takes_arrays(target) and any(
        list_arguments.has_run_time_length(cx, arg) for arg in (*args, *kwargs.values())
    ):
        yield lambda: list_arguments.call_numpy(cx, target, args, kwargs)
    if foreign_calls.is_numerical(target) and any(_is_unknown(cx, arg) for arg in (*args, *kwargs.values())):
        return
    if type(target) is type(np.sum) and _is_overridden(cx, target, args):
        return
    if isinstance(target, np.ufunc):
        yield lambda: numeric.call_ufunc(cx, target, args, kwargs)
    else:
        yield from library_calls.strategies(cx, target, args, kwargs)
    if library_calls.waits_for_run(cx, target):
        return
    if str(getattr(target, "__module__", "")).startswith("adjoint") and (
        intrinsics_of(target, cx.has_pools) or registry.definition_of(target)
    ):
        return
    if role := registry.role_of(target):
        yield lambda: foreign_calls.call_typed(cx, target, role, args, kwargs)
    if is_sink(target):
        if cx.has_pools:
            raise Unpoolable("the program has an effect, and so could not be run again")
        foreign_calls.check_unaware(cx, target)
        yield lambda: boxing.foreign(cx, target, args, lattice.Boxed(), Role.DISCARDS, kwargs)
    elif foreign_calls.is_structural(target):
        yield lambda: foreign_calls.call_structural(cx, target, args, kwargs)
    elif isinstance(target, type):
        yield lambda: classes.instantiate(cx, target, args, kwargs)
    elif is_generated(target):
        yield lambda: generated.call(cx, target, args, kwargs)
    elif isinstance(source := getattr(target, "_implementation", target), types.FunctionType):
        yield lambda: functions.call_source(cx, closures.closure_of(cx, source), args, kwargs)


def _is_overridden(cx: Context, target: Any, args: Args) -> bool:
    """Whether an argument of a function of NumPy's, or an item of one, is of a class that takes the call over."""
    given = [cx.force(arg) for arg in args]
    for holder in given[:1]:
        is_list = isinstance(holder, Ref) and holder.cls is list and not cx.heap.is_packed(holder)
        content = cx.heap.held(cx.heap.state, holder) if isinstance(holder, Ref) and is_list else holder
        given += content.items if isinstance(content, Struct) else ()
    classes = {type(value.sample) if isinstance(value, Lazy) else class_of(value) for value in given}
    return any(overrides_numpy(cls, target.__name__) for cls in classes)


def _is_unknown(cx: Context, value: Abstract, depth: int = 0) -> bool:
    """Whether an argument has a part whose type only the run can tell."""
    value = cx.force(value)
    if isinstance(value, Ref) and value.cls is list and depth < 8 and not cx.heap.is_packed(value):
        value = cx.heap.content(value)
    if isinstance(value, Struct) and issubclass(value.cls, tuple | list):
        return any(_is_unknown(cx, item, depth + 1) for item in value.items)
    return isinstance(value, Dynamic) and (
        value.cls is None or value.cls in (list, tuple) and value.value not in cx.entry.paths
    )


def _call_intrinsic(cx: Context, entry: Intrinsic, args: Args, kwargs: Kwargs) -> Abstract:
    def evaluate(*chosen: Abstract) -> Any:
        values = [*chosen, *everything[len(chosen) :]]
        return entry.evaluate(cx, *values[: len(args)], **dict(zip(kwargs, values[len(args) :])))

    if not accepts(entry.evaluate, len(args), tuple(kwargs)):
        raise Decline
    everything = [*args, *kwargs.values()]
    return control.split_all(cx, everything[: entry.splits], evaluate, numbers=not entry.numbers)


def _call_partial(cx: Context, partial: Struct, args: Args, kwargs: Kwargs) -> Abstract:
    function, first, keywords = cx.items(partial)
    keywords = cx.heap.content(keywords) if isinstance(keywords, Ref) else keywords
    if not (isinstance(first, Struct) and isinstance(keywords, Struct)):
        raise Decline
    if _PLACEHOLDER and any(class_of(arg) is type(_PLACEHOLDER) for arg in cx.items(first)):
        raise Decline
    return call(cx, function, [*first.items, *args], dict(zip(keywords.keys, keywords.items)) | kwargs)


def _call_jitted(cx: Context, function: Dynamic, args: Args, kwargs: Kwargs) -> Abstract:
    from adjoint.library.packages.jitted import python_of  # It imports Numba.

    path, jitted = cx.entry.paths.get(function.value, ((), None))
    if (source := python_of(jitted)) is None:
        raise Decline
    return call(cx, cx.entry.peek(("{}({})", Fixed(python_of), path), source), args, kwargs)

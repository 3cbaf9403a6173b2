"""Decides how a call is compiled: folded, as an intrinsic, from the library, from its source, or when it runs."""

from __future__ import annotations

import functools
import inspect
import math
import types
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NoReturn

import numpy as np

from adjoint.frontend.lower import lower
from adjoint.ir.kinds import Role
from adjoint.ir.nodes import Block, next_serial
from adjoint.primitives import definitions as registry
from adjoint.primitives.registry import USER_RULES
from adjoint.specialize import (
    boxing,
    classes,
    control,
    definitions,
    folding,
    generated,
    interpreter,
    iteration,
    numeric,
    opaque,
    packing,
    recursion,
    registered,
    shapes,
)
from adjoint.specialize.context import Abandon, Context, Decline, Frame
from adjoint.specialize.entry import Definition, Fixed
from adjoint.specialize.intrinsics import Intrinsic, accepts, intrinsics_of
from adjoint.specialize.lookup import (
    defines,
)
from adjoint.specialize.values import (
    Abstract,
    Choice,
    Const,
    Dynamic,
    Kwargs,
    Ref,
    Struct,
    class_of,
    is_none,
    make_tuple,
)
from adjoint.support.errors import AdjointError, SourceError, UnsupportedError
from adjoint.support.naming import public_name
from adjoint.support.ownership import Owner, owner_of

Args = Sequence[Abstract]
Strategy = Callable[[], Abstract]

# How many values the inlining of a package's function may make, those of discarded attempts included.
LONGEST_TRIAL = 40_000


def call(
    cx: Context, function: Abstract, args: Args, kwargs: Kwargs | None = None, user_rules: bool = True
) -> Abstract:
    function, kwargs = cx.force(function), kwargs or {}
    if USER_RULES and user_rules and not kwargs and (ruled := registered.rule_for(cx, function)):
        return call(cx, ruled, args)
    if isinstance(function, Choice):
        return control.split(cx, function, lambda one: call(cx, one, args, kwargs))
    reason, roll_back = None, cx.checkpoint()
    for number, strategy in enumerate(_strategies(cx, function, args, kwargs)):
        try:
            with cx.step((cx.site(), number)):
                return strategy()
        except Decline as decline:
            roll_back()
            reason = decline.reason or reason
    if isinstance(function, Const) and intrinsics_of(function.value) and any(isinstance(a, Choice) for a in args):
        # Each option may suit another strategy.
        return control.split_all(cx, args, lambda *chosen: call(cx, function, chosen, kwargs), numbers=False)
    if is_library_code(function):
        raise Decline(reason)
    if isinstance(function, Const):
        reason = reason or definitions.refusal(cx, function.value, args)
    return boxing.dynamic(cx, function, args, kwargs, reason)


def is_library_code(function: Abstract) -> bool:
    """Whether a function can only be compiled, and never run, because it may reach an intrinsic."""
    if isinstance(function, Struct) and function.cls is types.FunctionType:
        namespace = function.keys.namespace.thing
    else:
        namespace = getattr(function.value, "__globals__", {}) if isinstance(function, Const) else {}
    return registry.is_library(namespace)


def invoke(cx: Context, function: Any, *args: Abstract, **kwargs: Abstract) -> Abstract:
    """Call a function that is known now."""
    return call(cx, Const(function), args, kwargs)


def _strategies(cx: Context, function: Abstract, args: Args, kwargs: Kwargs) -> Iterator[Strategy]:
    if isinstance(function, Const):
        yield from _for_constant(cx, function.value, args, kwargs)
    elif isinstance(function, Struct) and function.cls is types.FunctionType:
        yield lambda: call_source(cx, function, args, kwargs)
    elif isinstance(function, Struct) and function.cls is types.MethodType:
        yield lambda: call(cx, function.items[0], [function.items[1], *args], kwargs)
    elif isinstance(function, Struct) and function.cls is functools.partial:
        yield lambda: _call_partial(cx, function, args, kwargs)
    elif isinstance(function, Dynamic) and function.cls and function.cls.__module__.startswith("numba."):
        yield lambda: _call_jitted(cx, function, args, kwargs)
    elif cx.rules and not kwargs and registered.is_c_function(function):
        yield lambda: registered.call_c_function(cx, function, args)
    elif (cls := class_of(function)) and not defines(cls, "__call__"):
        control.fail(cx, TypeError, f"{cls.__name__!r} object is not callable")
    else:
        yield lambda: classes.call_special(cx, function, "__call__", args, kwargs)


def _for_constant(cx: Context, target: Any, args: Args, kwargs: Kwargs) -> Iterator[Strategy]:
    target = folding.canonical(target)
    if folding.is_foldable(target):
        yield lambda: folding.fold(cx, target, args, kwargs)
    for entry in intrinsics_of(target):
        yield functools.partial(_call_intrinsic, cx, entry, args, kwargs)
    if opaque.takes_arrays(target) and any(packing.has_run_time_length(cx, arg) for arg in (*args, *kwargs.values())):
        yield lambda: packing.call_numpy(cx, target, args, kwargs)
    if opaque.is_numerical(target) and any(_is_unknown(cx, arg) for arg in (*args, *kwargs.values())):
        return
    if isinstance(target, np.ufunc):
        yield lambda: numeric.call_ufunc(cx, target, args, kwargs)
    else:
        yield from definitions.strategies(cx, target, args, kwargs)
    if definitions.waits_for_run(cx, target):
        return
    if str(getattr(target, "__module__", "")).startswith("adjoint") and (
        intrinsics_of(target) or registry.definition_of(target)
    ):
        return
    if role := registry.role_of(target):
        yield lambda: opaque.call_typed(cx, target, role, args, kwargs)
    if opaque.is_sink(target):
        yield lambda: boxing.foreign(cx, target, args, shapes.Boxed(), Role.DISCARDS, kwargs)
    elif opaque.is_structural(target):
        yield lambda: opaque.call_structural(cx, target, args, kwargs)
    elif isinstance(target, type):
        yield lambda: classes.instantiate(cx, target, args, kwargs)
    elif generated.is_generated(target):
        yield lambda: generated.call(cx, target, args, kwargs)
    elif isinstance(source := getattr(target, "_implementation", target), types.FunctionType):
        yield lambda: call_source(cx, closure_of(cx, source), args, kwargs)


def _is_unknown(cx: Context, value: Abstract, depth: int = 0) -> bool:
    """Whether an argument has a part whose type only the run can tell."""
    value = cx.force(value)
    if isinstance(value, Ref) and value.cls is list and depth < 8 and not cx.is_packed(value):
        value = cx.content(value)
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
    keywords = cx.content(keywords) if isinstance(keywords, Ref) else keywords
    if not (isinstance(first, Struct) and isinstance(keywords, Struct)):
        raise Decline
    return call(cx, function, [*first.items, *args], dict(zip(keywords.keys, keywords.items)) | kwargs)


def _call_jitted(cx: Context, function: Dynamic, args: Args, kwargs: Kwargs) -> Abstract:
    from adjoint.library.packages.jitted import python_of  # It imports Numba.

    path, jitted = cx.entry.paths.get(function.value, ((), None))
    if (source := python_of(jitted)) is None:
        raise Decline
    return call(cx, cx.entry.peek(("{}({})", Fixed(python_of), path), source), args, kwargs)


def closure_of(cx: Context, function: types.FunctionType) -> Struct:
    if owner_of(function) is not Owner.ADJOINT:
        return definitions.with_known_defaults(cx, function, cx.entry.closure(("{}", Fixed(function)), function))
    keywords = function.__kwdefaults__ or {}
    defaults = (
        boxing.lift(cx, function.__defaults__),
        Struct(dict, tuple(map(Const, keywords.values())), tuple(keywords)),
    )
    cells = [Struct(types.CellType, (boxing.lift(cx, cell.cell_contents),)) for cell in function.__closure__ or ()]
    definition = Definition(Fixed(function.__code__), Fixed(function.__globals__))
    return Struct(types.FunctionType, (Const(function), *defaults, *cells), definition)


def call_definition(cx: Context, definition: Any, args: Args, kwargs: Kwargs) -> Abstract:
    """Call a function of the library. Its tests of types and options need each argument to be one thing."""

    def inline(*chosen: Abstract) -> Abstract:
        keywords = dict(zip(kwargs, chosen[len(args) :]))
        return call_source(cx, closure_of(cx, definition), chosen[: len(args)], keywords)

    return control.split_all(cx, [*args, *kwargs.values()], inline, numbers=False)


def call_source(cx: Context, closure: Struct, args: Args, kwargs: Kwargs) -> Abstract:
    code, namespace = closure.keys.code.thing, closure.keys.namespace.thing
    if code.co_flags & (inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR):
        cx.unsupported(f"{code.co_qualname} is asynchronous, which cannot be differentiated")
    try:
        lowered = lower(code, namespace)
    except SourceError as error:
        raise Decline(error) from None
    bound = bind(cx, code, closure, args, kwargs)
    cells = dict(zip(code.co_freevars, closure.items[3:]))
    if lowered.is_generator:
        body = iteration.Generator(
            Fixed(lowered.body), Fixed(code), Fixed(namespace), lowered.captured, tuple(cells), tuple(bound)
        )
        return iteration.make_iterator(cx, types.GeneratorType, [make_tuple(*bound.values()), *cells.values()], body)
    if cx.on_trial and next_serial() > cx.trial_ends:
        raise Abandon
    if cx.on_trial or not cx.is_imported(namespace) or cx.root is not None and not cx.frames:
        return recursion.enter(cx, lowered, namespace, bound, cells)
    return on_trial(cx, lambda: recursion.enter(cx, lowered, namespace, bound, cells), LONGEST_TRIAL)


def on_trial(cx: Context, compile_call: Strategy, most_values: float = math.inf) -> Abstract:
    """Compile a call, or decline if it needs a dynamic operation or grows too long. The run may then find that it is
    not active, and will compile only those of its callees that it reaches."""
    if cx.on_trial:
        return compile_call()
    if (site := cx.site()) not in cx.facts.abandoned:
        try:
            with cx.setting(on_trial=True, trial_ends=next_serial() + most_values):
                return compile_call()
        except Abandon:
            cx.facts.abandoned.add(site)
    raise Decline


def inline(cx: Context, frame: Frame, body: Block, bound: Kwargs, *params: Abstract) -> Abstract:
    with cx.setting(running=frame):
        return interpreter.Interpreter(cx, frame, cx.position).call(body, bound, *params)


def bind(cx: Context, code: types.CodeType, closure: Struct, args: Args, kwargs: Kwargs) -> Kwargs:
    """Match arguments to parameters, as Python does."""

    def wrong(problem: str) -> NoReturn:
        if owner_of(closure.keys.namespace.thing) is Owner.ADJOINT:
            raise Decline
        control.fail(cx, TypeError, f"{code.co_qualname}() {problem}")

    count, total = code.co_argcount, code.co_argcount + code.co_kwonlyargcount
    names, rest = code.co_varnames[:total], iter(code.co_varnames[total:])
    bound, extra = dict(zip(names[:count], args)), {}
    if code.co_flags & inspect.CO_VARARGS:
        bound[next(rest)] = make_tuple(*args[count:])
    elif len(args) > count:
        wrong(f"takes {count} positional argument{'s' * (count != 1)} but {len(args)} were given")
    for name, value in kwargs.items():
        if name not in names[code.co_posonlyargcount :]:
            extra[name] = value
        elif bound.setdefault(name, value) is not value or name in names[: min(count, len(args))]:
            wrong(f"got multiple values for argument {name!r}")
    if code.co_flags & inspect.CO_VARKEYWORDS:
        bound[next(rest)] = boxing.allocate(cx, Struct(dict, tuple(extra.values()), tuple(extra)))
    elif extra:
        wrong(f"got an unexpected keyword argument {next(iter(extra))!r}")
    for k, name in enumerate(names):
        if name not in bound:
            defaults = cx.force(closure.items[1 if k < count else 2])
            defaults = (
                cx.content(defaults) if isinstance(defaults, Ref) else make_tuple() if is_none(defaults) else defaults
            )
            if not isinstance(defaults, Struct):
                raise Decline
            keys = names[count - len(defaults.items) : count] if k < count else defaults.keys or ()
            if name not in keys:
                wrong(f"missing required argument {name!r}")
            bound[name] = defaults.items[keys.index(name)]
    return bound


def name_of(cx: Context, function: Abstract) -> str:
    if isinstance(function, Struct) and function.cls is types.FunctionType:
        return str(function.keys.code.thing.co_name)
    if isinstance(function, Struct) and function.cls in (types.MethodType, functools.partial):
        return name_of(cx, cx.force(function.items[0]))
    if isinstance(function, Dynamic) and function.value in cx.entry.paths:
        function = Const(cx.entry.paths[function.value][1])
    if isinstance(function, Const):
        return public_name(function.value)
    return (class_of(function) or object).__name__


def refuse(cx: Context, function: Abstract, reason: AdjointError | None) -> NoReturn:
    """An active value has reached a function, and there is no way left to differentiate it."""
    control.fail_like(
        cx,
        reason
        or UnsupportedError(f"{name_of(cx, function)} has no derivative, and an active value reaches it", NO_RULE),
    )


NO_RULE = (
    "Give it one with adjoint.register_elementwise or adjoint.custom_vjp, "
    "or wrap the argument in adjoint.stop_gradient."
)

"""Calls of functions whose source is read: the user's, a package's, and the library's definitions."""

from __future__ import annotations

import inspect
import math
import types
from collections.abc import Callable
from typing import Any

from adjoint.frontend.lower import lower
from adjoint.specialize import recursion
from adjoint.specialize.core import control
from adjoint.specialize.core.budget import Abandon
from adjoint.specialize.core.context import Context
from adjoint.specialize.core.entry import Fixed
from adjoint.specialize.core.signals import Decline
from adjoint.specialize.core.values import Abstract, Args, Kwargs, Struct, make_tuple
from adjoint.specialize.python import closures, iteration
from adjoint.support.errors import SourceError
from adjoint.support.ownership import Owner, owner_of

# How many values the inlining of a package's function may make, those of discarded attempts included.
LONGEST_TRIAL = 40_000


def call_definition(cx: Context, definition: Any, args: Args, kwargs: Kwargs) -> Abstract:
    """Call a function of the library. Its tests of types and options need each argument to be one thing."""

    def inline(*chosen: Abstract) -> Abstract:
        keywords = dict(zip(kwargs, chosen[len(args) :]))
        return call_source(cx, closures.closure_of(cx, definition), chosen[: len(args)], keywords)

    return control.split_all(cx, [*args, *kwargs.values()], inline, numbers=False)


def call_source(cx: Context, closure: Struct, args: Args, kwargs: Kwargs) -> Abstract:
    code, namespace = closure.keys.code.thing, closure.keys.namespace.thing
    if code.co_flags & (inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR):
        cx.unsupported(f"{code.co_qualname} is asynchronous, which cannot be differentiated")
    try:
        lowered = lower(code, namespace)
    except SourceError as error:
        raise Decline(error) from None
    bound = closures.bind(cx, code, closure, args, kwargs)
    cells = dict(zip(code.co_freevars, closure.items[3:]))
    if lowered.is_generator:
        body = iteration.GeneratorCode(
            Fixed(lowered.body), Fixed(code), Fixed(namespace), lowered.captured, tuple(cells), tuple(bound)
        )
        return iteration.make_iterator(cx, types.GeneratorType, [make_tuple(*bound.values()), *cells.values()], body)
    cx.budget.count_call(owner_of(namespace) is not Owner.ADJOINT, cx.position)
    if cx.budget.on_trial or not cx.frames.is_imported(namespace) or cx.frames.root is not None and not cx.frames.stack:
        return recursion.enter(cx, lowered, namespace, bound, cells)
    return on_trial(cx, lambda: recursion.enter(cx, lowered, namespace, bound, cells), LONGEST_TRIAL)


def on_trial(cx: Context, compile_call: Callable[[], Abstract], most_values: float = math.inf) -> Abstract:
    """Compile a call, or decline if it needs a dynamic operation or grows too long. The run may then find that it is
    not active, and will compile only those of its callees that it reaches."""
    if cx.budget.on_trial:
        return compile_call()
    if (site := cx.site()) not in cx.facts.abandoned:
        try:
            with cx.budget.trial(most_values, cx.position):
                return compile_call()
        except Abandon:
            cx.facts.abandoned.add(site)
    raise Decline

"""Calls that are left until they run, when the types and activities of their arguments are known."""

from __future__ import annotations

import collections
import types
from typing import NoReturn

import numpy as np

from adjoint.ir.operations import DynamicCall, Loop, Role
from adjoint.ir.types import BOOL, OBJECT
from adjoint.primitives import definitions as registry
from adjoint.runtime.derivatives.generators import Resumable
from adjoint.runtime.objects import structure
from adjoint.specialize.core import control, exceptions, lattice
from adjoint.specialize.core.budget import Cause
from adjoint.specialize.core.context import Context
from adjoint.specialize.core.lookup import find_member
from adjoint.specialize.core.signals import Decline, Restart, Unreachable
from adjoint.specialize.core.values import ITERATORS, Abstract, Args, Const, Dynamic, Kwargs, Ref, class_of, is_none
from adjoint.specialize.heap import boxing
from adjoint.specialize.pools import memory
from adjoint.specialize.python import closures
from adjoint.support.errors import AdjointError, UnsupportedError
from adjoint.support.ownership import Owner, owner_of

_NO_RULE = (
    "Give it one with adjoint.register_elementwise or adjoint.custom_vjp, "
    "or wrap the argument in adjoint.stop_gradient."
)
_TAKE_ALL = np.fromiter, collections.Counter, collections.OrderedDict, bytes, bytearray


def _refuse(cx: Context, function: Abstract, reason: AdjointError | None) -> NoReturn:
    """An active value has reached a function, and there is no way left to differentiate it."""
    exceptions.fail_like(
        cx,
        reason
        or UnsupportedError(
            f"{closures.name_of(cx, function)} has no derivative, and an active value reaches it", _NO_RULE
        ),
    )


def _problem(cx: Context, function: Abstract, args: Args, reason: AdjointError | None) -> str:
    """Why a call has no type, in terms of the program's own variables."""
    if reason:
        return reason.problem
    unknown = [arg for arg in (function, *args) if isinstance(arg, Dynamic)]
    for arg in sorted(unknown, key=lambda arg: not arg.value.name):
        name = f"`{arg.value.name}`" if arg.value.name else "a value here"
        if arg.cls is None:
            return f"the type of {name} is known only at run time"
        return f"{name} is {_CONTAINERS.get(arg.cls, f'a {arg.cls.__name__}, which typed code cannot look into')}"
    return f"typed code has no model of `{closures.name_of(cx, function)}` with these arguments"


_CONTAINERS: dict[type, str] = {
    list: "a list of objects",
    tuple: "a tuple of unknown length",
    dict: "a dict whose keys are known only at run time",
}


def call(cx: Context, function: Abstract, args: Args, kwargs: Kwargs, reason: AdjointError | None = None) -> Abstract:
    """Leave a call until it runs, when its arguments' types and activities are known."""
    problem = _problem(cx, function, args, reason)
    if cx.has_pools and cx.budget.limits and cx.frames.is_splitting and any(map(is_none, (function, *args[:2]))):
        # A field that may be None is read again after the test for that, so few runs come here.
        memory.abandon(cx, problem)
    if cx.budget.before_dynamic_call and not cx.budget.on_trial:
        addition = cx.budget.before_dynamic_call(function, *map(cx.force, args))
        problem += "" if problem in addition else addition
    cx.budget.admit_dynamic_call(Cause(problem, cx.position))
    if (listed := _drained(cx, function, args)) is not None:
        args = listed
    # Left to the run, the call that is being compiled would come straight back here.
    elif not cx.frames.stack and (function is cx.frames.root or cx.frames.root is not None and not cx.facts.nested):
        _refuse(cx, function, reason)
    if not cx.facts.dynamic:
        cx.facts.dynamic = True
        if cx.entry.exposed:
            raise Restart
    operands = [boxing.box(cx, value) for value in (function, *args, *kwargs.values())]
    catching = bool(exceptions.catcher_of(cx, None))
    result = cx.append(DynamicCall(operands, keywords=tuple(kwargs), catching=catching, reason=reason), OBJECT).result
    if catching:
        failed, result = cx.foreign(structure.same, [result], [BOOL, OBJECT], Role.MOVES, unpacks=True, pure=True)
        control.branch(cx, failed, lambda: exceptions.throw(cx, Dynamic(result)))
    return Dynamic(result)


def _drained(cx: Context, function: Abstract, args: Args) -> list[Abstract] | None:
    """The arguments of a dynamic call with its iterators run to their ends, if the callee cannot be compiled to take
    their items one by one. None if there are no such iterators."""
    callee = function.value if isinstance(function, Const) else None
    if callee is None or callee is Resumable.resume or callee is next or callee is iter or callee is getattr:
        return None
    source = find_member(callee, "__init__") if isinstance(callee, type) else callee
    source = getattr(source, "__code__", None)
    if isinstance(source, types.CodeType) and owner_of(source) is Owner.USER:
        return None
    is_eager = getattr(callee, "__objclass__", callee) in (set, frozenset, collections.deque, str)

    def drain(arg: Abstract) -> Abstract:
        arg = cx.force(arg)
        if not (isinstance(arg, Ref) and arg.cls in ITERATORS or is_eager and class_of(arg) is Resumable):
            return arg
        if not is_eager and callee not in _TAKE_ALL:
            exceptions.prefer_generic(cx, "typed code would run this iterator to its end before the call")
        items = _drain(cx, arg)
        return items if is_eager else boxing.foreign(cx, iter, [items], lattice.Boxed(), Role.MOVES)

    listed = list(map(drain, args))
    return listed if any(new is not cx.force(old) for new, old in zip(listed, args)) else None


def _drain(cx: Context, iterator: Abstract) -> Abstract:
    """All the items, for a consumer that cannot take them one by one."""
    roll_back, start = cx.savepoint(), len(cx.block.ops)
    try:
        return cx.call_definition(registry.definition_of(list), [iterator], {})
    except Decline as decline:
        if cx.frames.stack and registry.is_library(cx.frames.stack[-1].namespace):
            raise
        reason = decline.reason
    except Unreachable:
        if not any(isinstance(op, Loop) and op.diverges for op in cx.block.ops[start:]):
            raise
        reason = UnsupportedError("an endless generator cannot be differentiated here", "Loop over it with `for`.")
    roll_back()
    exceptions.fail_like(cx, reason or UnsupportedError("this iterator cannot be differentiated", "Make it a list."))

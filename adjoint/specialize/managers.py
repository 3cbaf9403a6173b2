"""What `with` and `raise` call: the protocol of context managers, and the making of an exception."""

from __future__ import annotations

import numpy as np

from adjoint.ir.kinds import Role
from adjoint.runtime.objects import syntax
from adjoint.specialize import boxing, calls, shapes
from adjoint.specialize.context import Context
from adjoint.specialize.intrinsics import intrinsic
from adjoint.specialize.values import (
    Abstract,
    Const,
    Dynamic,
    Struct,
    class_of,
    make_tuple,
)


def _is_inert(manager: Abstract) -> bool:
    """Whether a context manager only governs warnings, which compiled arithmetic does not give."""
    return class_of(manager) is np.errstate


@intrinsic(np.errstate)
def _errstate(cx: Context, **settings: Abstract) -> Abstract:
    if any(boxing.static(cx, setting) not in ("ignore", "warn", None) for setting in settings.values()):
        cx.unsupported(
            "np.errstate can only ignore or warn in differentiated code", "Test the result with np.isfinite."
        )
    return Struct(np.errstate, ())


@intrinsic(syntax.enter_context)
def _enter(cx: Context, manager: Abstract) -> Abstract:
    if isinstance(manager, Struct) and _is_inert(manager):
        return Const(None)
    return calls.call(cx, calls.invoke(cx, getattr, manager, Const("__enter__")), [])


@intrinsic(syntax.exit_context)
def _exit(cx: Context, manager: Abstract, error: Abstract) -> Abstract:
    if isinstance(manager, Struct) and _is_inert(manager):
        return Const(None)
    details = [error] * 3
    if not isinstance(error, Const):
        details = [calls.invoke(cx, type, error), error, Const(None)]
    return calls.call(cx, calls.invoke(cx, getattr, manager, Const("__exit__")), details)


@intrinsic(syntax.handled_by)
def _handled_by(cx: Context, manager: Abstract) -> Abstract:
    return make_tuple() if isinstance(manager, Struct) and _is_inert(manager) else Const(BaseException)


@intrinsic(syntax.exception)
def _exception(cx: Context, raised: Abstract, *cause: Abstract) -> Abstract:
    cls = raised.value if isinstance(raised, Const) and isinstance(raised.value, type) else class_of(raised)
    if isinstance(raised, Dynamic) and cls and issubclass(cls, BaseException) and not cause:
        return raised
    known = cls if cls and issubclass(cls, BaseException) else None
    return boxing.foreign(cx, syntax.exception, [raised, *cause], shapes.Boxed(known), Role.MOVES)

"""Compiles the calls behind `with` and `raise`: entering and leaving context managers, and making exceptions."""

from __future__ import annotations

import contextlib
import inspect
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from adjoint.frontend.resumable import AT
from adjoint.ir.operations import Role
from adjoint.ir.types import OBJECT
from adjoint.runtime.objects import syntax
from adjoint.specialize.core import exceptions, lattice
from adjoint.specialize.core.context import Context
from adjoint.specialize.core.intrinsic_table import intrinsic
from adjoint.specialize.core.signals import Decline
from adjoint.specialize.core.values import Abstract, Const, Dynamic, Ref, Struct, class_of, make_tuple, wrap
from adjoint.specialize.heap import boxing
from adjoint.specialize.python import warning_filters
from adjoint.support import unwinding
from adjoint.support.ownership import Owner


def _is_inert(manager: Abstract) -> bool:
    """Whether a context manager only governs warnings, which compiled arithmetic does not give."""
    return class_of(manager) is np.errstate


@intrinsic(syntax.enter_context)
def _enter(cx: Context, manager: Abstract) -> Abstract:
    if isinstance(manager, Struct) and _is_inert(manager):
        return Const(None)
    if _is_inert(manager):
        exceptions.prefer_generic(cx, "typed code cannot tell what an np.errstate from outside does")
    if class_of(manager) is contextlib.suppress:
        warning_filters.watch_handler(cx, (Exception,))
    if class_of(manager) is contextlib.redirect_stdout:
        exceptions.watch_text(cx, "prints")
    entered = cx.call(cx.invoke(getattr, manager, Const("__enter__")), [])
    if not _note(cx, unwinding.note_entered, manager):
        exceptions.watch_cleanup(cx)
    return entered


def _note(cx: Context, event: Callable[[Any], None], manager: Abstract) -> bool:
    """Tell the run time of a manager, if it exists there. A generator may be suspended in one, and never exit it."""
    frame = cx.frames.stack[-1]
    if frame.code.co_flags & inspect.CO_GENERATOR or AT in frame.cells:
        return False
    if isinstance(manager, Dynamic | Const):
        cx.foreign(event, [boxing.box(cx, manager)], [], Role.DISCARDS)
    elif isinstance(manager, Ref) and manager in cx.entry.origins:
        cx.foreign(event, [cx.entry.boxed(*cx.entry.origins[manager])], [], Role.DISCARDS)
    else:
        return False
    return True


@intrinsic(syntax.exit_context)
def _exit(cx: Context, manager: Abstract, error: Abstract) -> Abstract:
    if isinstance(manager, Struct) and _is_inert(manager):
        return Const(None)
    _note(cx, unwinding.note_exited, manager)
    details = [error] * 3
    if not isinstance(error, Const):
        details = [cx.invoke(type, error), error, Const(None)]
    return cx.call(cx.invoke(getattr, manager, Const("__exit__")), details)


@intrinsic(syntax.handled_by)
def _handled_by(cx: Context, manager: Abstract) -> Abstract:
    return make_tuple() if isinstance(manager, Struct) and _is_inert(manager) else Const(BaseException)


@intrinsic(sys.exc_info, sys.exception, splits=0)
def _current_exception(cx: Context) -> Abstract:
    if cx.frames.is_handling or cx.frames.reader is Owner.USER:
        exceptions.disclaim(cx, "typed code does not tell Python which exception it handles", "Write `except ... as`.")
    raise Decline


@intrinsic(unwinding.is_fatal)
def _is_fatal(cx: Context, error: Abstract) -> Abstract:
    known = error if isinstance(error, Dynamic) else Dynamic(boxing.box(cx, error), class_of(error))
    return wrap(exceptions.is_fatal(cx, known), True)


@intrinsic(unwinding.make_catchable)
def _make_catchable(cx: Context, error: Abstract) -> Abstract:
    return Dynamic(cx.foreign(unwinding.make_catchable, [boxing.box(cx, error)], [OBJECT], Role.DISCARDS)[0])


@intrinsic(unwinding.make_fatal)
def _make_fatal(cx: Context, error: Abstract) -> Abstract:
    cx.foreign(unwinding.make_fatal, [boxing.box(cx, error)], [], Role.DISCARDS)
    return error


@intrinsic(syntax.exception)
def _exception(cx: Context, raised: Abstract, *cause: Abstract) -> Abstract:
    cls = raised.value if isinstance(raised, Const) and isinstance(raised.value, type) else class_of(raised)
    if isinstance(raised, Dynamic) and cls and issubclass(cls, BaseException) and not cause:
        return raised
    known = cls if cls and issubclass(cls, BaseException) else None
    return boxing.foreign(cx, syntax.exception, [raised, *cause], lattice.Boxed(known), Role.MOVES)

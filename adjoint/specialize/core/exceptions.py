"""Compiles the raising and handling of the program's exceptions.

Typed IR has no `try`. An exception that a handler may catch becomes an exit to that handler, and any other a `Raise`.
"""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Callable, Sequence
from typing import Any, Literal, NoReturn

from adjoint.ir.nodes import Constant, Op, Value
from adjoint.ir.operations import Map, Raise, Role
from adjoint.ir.types import BOOL, OBJECT
from adjoint.primitives.registry import partials_of, unknown
from adjoint.runtime import checks
from adjoint.specialize.core import control
from adjoint.specialize.core.budget import Abandon, Cause
from adjoint.specialize.core.context import Context
from adjoint.specialize.core.entry import Fixed
from adjoint.specialize.core.frames import Catcher
from adjoint.specialize.core.signals import Unreachable
from adjoint.specialize.core.values import NONE, Abstract, Choice, Dynamic, Failure, Struct
from adjoint.support import unwinding
from adjoint.support.errors import AdjointError, SourceError, UnsupportedError
from adjoint.support.ownership import Owner


def catcher_of(cx: Context, *classes: type | None) -> Catcher | None:
    """The innermost `try` that may handle an exception of one of these classes; None stands for any."""
    for catcher in reversed(cx.frames.catchers):
        if any(issubclass(cls, catcher.classes) if cls else catcher.classes for cls in classes):
            return catcher
    return None


def catches_computations(cx: Context) -> bool:
    """Whether a `try` may handle what a computation raises. One that only guards an import does not."""
    return any(not issubclass(cls, ImportError) for catcher in cx.frames.catchers for cls in catcher.classes)


def is_fatal(cx: Context, error: Dynamic) -> Value:
    """Whether an exception is one that the program must not catch; see `support.unwinding`."""
    if error.cls and error.cls is not BaseException:
        return Constant(issubclass(error.cls, AdjointError), BOOL)
    return cx.foreign(unwinding.is_fatal, [error.value], [BOOL], Role.DISCARDS)[0]


def throw(cx: Context, error: Dynamic) -> NoReturn:
    """Raise an exception that arises here."""
    if catcher := catcher_of(cx, error.cls):
        if error.cls is None or issubclass(error.cls, AdjointError):
            where = Constant(cx.position and dataclasses.astuple(cx.position))
            cx.foreign(unwinding.locate_if_fatal, [error.value, where], [], Role.DISCARDS)
        control.leave(cx, catcher, error)
    cx.append(Raise([error.value]))
    raise Unreachable


def _is_made_here(cx: Context, error: Dynamic) -> bool:
    """Whether this is a statement such as `raise Error(...)`, rather than one that passes an exception on."""
    made = error.value.op
    return bool(made and made.position and cx.position and error.cls and made.position.place == cx.position.place)


def rethrow(cx: Context, error: Abstract) -> NoReturn:
    """Raise an exception that the program holds. A fatal one keeps the position that it has."""

    def unlocated(one: Dynamic) -> None:
        with cx.setting(position=None):
            throw(cx, one)

    def pass_on(one: Abstract) -> None:
        assert isinstance(one, Dynamic)
        if catcher := catcher_of(cx, one.cls):
            control.leave(cx, catcher, one)
        if _is_made_here(cx, one):
            throw(cx, one)
        control.branch(cx, is_fatal(cx, one), lambda: unlocated(one), lambda: throw(cx, one))

    control.split(cx, error, pass_on)
    raise Unreachable


def add_landing_pads(cx: Context, ops: Sequence[Op]) -> None:
    """Give the transforms a way to the handlers from each of `ops` that they may have to refuse."""
    for op in ops:
        if isinstance(op, Map) and op.function is not None and unknown in (partials_of(op) or [unknown]):
            add_landing_pad(cx, op.result)


def add_landing_pad(cx: Context, *results: Value) -> None:
    """The same for the operation that gives `results`; or, without any, for the part of a rule just emitted."""
    if catcher_of(cx, UnsupportedError):
        operands = [Constant(unwinding.landing_pad), *results]
        failed, error = cx.foreign(checks.attempt, operands, [BOOL, OBJECT], Role.DISCARDS, unpacks=True)
        control.branch(cx, failed, lambda: throw(cx, Dynamic(error, UnsupportedError)))


def fail(cx: Context, cls: type[BaseException], *args: Any) -> NoReturn:
    """Raise a new exception at run time."""
    operands = [arg if isinstance(arg, Value) else Constant(arg) for arg in args]
    if catcher_of(cx, cls):
        throw(cx, Dynamic(cx.foreign(cls, operands, [OBJECT], Role.DISCARDS)[0], cls))
    cx.append(Raise([Constant(cls), *operands]))
    raise Unreachable


def fail_like(cx: Context, error: BaseException) -> NoReturn:
    """Raise at run time what was just raised at compile time."""
    if isinstance(error, AdjointError):
        cx.position = error.position or cx.position
        if isinstance(error, UnsupportedError | SourceError):
            cx.budget.give_up(Cause(error.problem, cx.position))
        fail(cx, type(error), error.problem, error.advice)
    cls = next(cls for cls in type(error).__mro__ if not cls.__name__.startswith(("_", "UFunc")))
    fail(cx, cls, *(error.args if cls is type(error) else [str(error)]))


def disclaim(cx: Context, problem: str, advice: str = "") -> NoReturn:
    """Typed code would differ from CPython here. Generic code takes the program; if it must not, this line is refused.

    A package's function that is on trial is left until it runs instead, which may find nothing active in it.
    """
    if cx.budget.on_trial:
        raise Abandon
    fail_like(cx, UnsupportedError(problem, advice))


def prefer_generic(cx: Context, problem: str) -> None:
    """The same for a difference that seldom shows, and that a program which must be typed lives with."""
    if cx.budget.limits:
        disclaim(cx, problem)


def watch_cleanup(cx: Context) -> None:
    """The program has cleanup code here. The transforms add their checks when there is no way to it any more."""
    if cx.budget.limits and cx.frames.reader is Owner.USER:
        is_expected = checks.expects_failure()
        cx.entry.guard(f"{{}}() is {is_expected}", Fixed(checks.expects_failure))
        if is_expected:
            disclaim(cx, "typed code would skip this cleanup if debug_nans or ADJOINT_TAPE_LIMIT ended the call")


def watch_text(cx: Context, use: Literal["prints", "parses"]) -> None:
    """Typed code loses track of what it prints to a file. Generic code tells whether a number comes back from there."""
    cx.protection.text_uses.add(use)
    if len(cx.protection.text_uses) == 2:
        prefer_generic(cx, "this may read back a number that the program has printed")


def fail_if(cx: Context, condition: Value, cls: type[BaseException], *args: Any) -> None:
    control.branch(cx, condition, lambda: fail(cx, cls, *args))


def attempt(
    cx: Context, classes: tuple[type, ...], body: control.Thunk, handler: Callable[[Abstract], Any]
) -> Abstract:
    """`try` with one `except` clause."""

    def handle(error: Abstract) -> Abstract:
        assert isinstance(error, Dynamic)
        if error.cls and error.cls is not BaseException:
            caught: Value = Constant(not issubclass(error.cls, AdjointError), BOOL)
        else:
            [caught] = cx.foreign(unwinding.is_caught, [error.value, Constant(classes)], [BOOL], Role.DISCARDS)
        return control.branch(cx, caught, lambda: handler(error), lambda: rethrow(cx, error))

    return intercept(cx, classes, body, lambda error: control.split(cx, error, handle))


def intercept(
    cx: Context, classes: tuple[type, ...], body: control.Thunk, handler: Callable[[Abstract], Any]
) -> Abstract:
    """Each place in `body` that may raise one of `classes` becomes an exit to the handler, which must pass on what it
    may not catch."""
    done, catcher = object(), Catcher(classes)

    def protected() -> None:
        with cx.frames.setting(catchers=[*cx.frames.catchers, catcher]):
            value = body()
        control.leave(cx, done, value or NONE)

    return control.labeled(cx, done, lambda: handler(control.labeled(cx, catcher, protected)))


def capture(cx: Context, body: control.Thunk, catching: bool) -> Abstract:
    """Run code that no exit may leave. If `catching`, an exception becomes a `Failure` for `release` to raise."""
    with cx.frames.setting(catchers=[]):
        if not catching:
            return body() or NONE
        return intercept(cx, (BaseException,), body, lambda error: Struct(Failure, (error,)))


def is_failure(value: Abstract) -> bool:
    return isinstance(value, Struct) and value.cls is Failure


def release(cx: Context, value: Abstract) -> Abstract:
    def raise_again(failure: Any) -> None:
        rethrow(cx, failure.items[0])

    if is_failure(value):
        raise_again(value)
    if isinstance(value, Choice):
        for tag, option in value.options.items():
            if is_failure(option):
                control.branch(cx, cx.map("equal", value.tag, tag), lambda: raise_again(option))
        left = dict(itertools.filterfalse(lambda pair: is_failure(pair[1]), value.options.items()))
        return Choice(value.tag, left) if len(left) > 1 else next(iter(left.values()))
    return value

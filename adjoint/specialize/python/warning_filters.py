"""Warnings and NumPy's floating-point errors. Typed arithmetic reports none, so it is exact only where none matter."""

from __future__ import annotations

import functools
import warnings
from typing import Any

import numpy as np

from adjoint.ir.operations import Role
from adjoint.runtime.objects import strictness
from adjoint.specialize.core import exceptions, lattice
from adjoint.specialize.core.context import Context
from adjoint.specialize.core.entry import Fixed
from adjoint.specialize.core.intrinsic_table import intrinsic
from adjoint.specialize.core.signals import Decline
from adjoint.specialize.core.values import NONE, Abstract, Args, Const, Kwargs, Struct
from adjoint.specialize.heap import boxing

_UNREPORTED = "typed code does not report floating-point errors, and "
_ADVICE = 'Pass backend="auto", or test the result with np.isfinite.'


def require_quiet_numpy(cx: Context) -> None:
    """Leave the program to generic code for as long as NumPy is set to act on floating-point errors."""
    is_strict = strictness.numpy_is_strict()
    cx.entry.guard(f"{{}}() is {is_strict}", Fixed(strictness.numpy_is_strict))
    if is_strict:
        exceptions.disclaim(cx, _UNREPORTED + "NumPy is set to act on them", _ADVICE)


def watch_handler(cx: Context, classes: tuple[type, ...]) -> None:
    """The program has a handler for these classes, which the settings from outside may lead arithmetic to."""
    if any(issubclass(FloatingPointError, cls) for cls in classes):
        require_quiet_numpy(cx)
    if any(map(strictness.covers_arithmetic, classes)):
        are_errors = strictness.warnings_are_errors()
        cx.entry.guard(f"{{}}() is {are_errors}", Fixed(strictness.warnings_are_errors))
        if are_errors:
            exceptions.disclaim(cx, _UNREPORTED + "a filter makes exceptions of their warnings", _ADVICE)


def _are_quiet(cx: Context, actions: Args) -> bool:
    known = [boxing.constant(cx, action) for action in actions]
    return all(action and action.value in (*strictness.QUIET, None) for action in known)


@intrinsic(np.errstate)
def _errstate(cx: Context, **settings: Abstract) -> Abstract:
    if not _are_quiet(cx, list(settings.values())):
        exceptions.disclaim(cx, _UNREPORTED + "this np.errstate does more than ignore or warn", _ADVICE)
    return Struct(np.errstate, ())


@intrinsic(np.seterr, splits=0)
def _seterr(cx: Context, *args: Abstract, **settings: Abstract) -> Abstract:
    if not _are_quiet(cx, [*args, *settings.values()]):
        # The setting outlasts the function that makes it, so even a package's function cannot just run as it is.
        with cx.budget.setting(on_trial=False):
            exceptions.disclaim(cx, _UNREPORTED + "this np.seterr may do more than ignore or warn", _ADVICE)
    raise Decline


def _check_filter(cx: Context, action: Abstract, category: Abstract) -> None:
    known, warning = boxing.constant(cx, action), boxing.constant(cx, category)
    if (known is None or known.value == "error") and (warning is None or strictness.covers_arithmetic(warning.value)):
        exceptions.disclaim(cx, _UNREPORTED + "this filter makes exceptions of their warnings", _ADVICE)


def _call(function: Any, result: lattice.ValueType | None, cx: Context, args: Args, kwargs: Kwargs) -> Abstract:
    return boxing.foreign(cx, function, args, result, Role.DISCARDS, kwargs)


def _add_filter(function: Any, names: tuple[str, ...], cx: Context, /, *args: Abstract, **kwargs: Abstract) -> Abstract:
    given = dict(zip(names, args)) | kwargs
    _check_filter(cx, given.get("action", NONE), given.get("category", Const(Warning)))
    return _call(function, None, cx, args, kwargs)


for _function, _names in (
    (warnings.simplefilter, ("action", "category")),
    (warnings.filterwarnings, ("action", "message", "category")),
):
    intrinsic(_function, splits=0)(functools.partial(_add_filter, _function, _names))


@intrinsic(warnings.catch_warnings, splits=0)
def _catch_warnings(cx: Context, /, **options: Abstract) -> Abstract:
    _check_filter(cx, options.get("action", NONE), options.get("category", Const(Warning)))
    if (record := boxing.constant(cx, options.get("record", NONE))) is None or record.value:
        exceptions.prefer_generic(cx, _UNREPORTED + "this records their warnings")
    return _call(warnings.catch_warnings, lattice.Boxed(warnings.catch_warnings), cx, (), options)


@intrinsic(warnings.catch_warnings.__enter__, splits=0)
def _enter(cx: Context, manager: Abstract) -> Abstract:
    return _call(warnings.catch_warnings.__enter__, lattice.Boxed(), cx, [manager], {})


@intrinsic(warnings.catch_warnings.__exit__, splits=0)
def _exit(cx: Context, manager: Abstract, *error: Abstract) -> Abstract:
    return _call(warnings.catch_warnings.__exit__, None, cx, [manager, NONE, NONE, NONE], {})

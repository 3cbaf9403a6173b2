"""Rules of the user's own: `custom_vjp`, `custom_jvp` and `register_elementwise`."""

from __future__ import annotations

import functools
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from adjoint.driver import dispatch
from adjoint.primitives.arithmetic import scale
from adjoint.primitives.definitions import implements
from adjoint.primitives.registry import USER_RULES
from adjoint.runtime.derivatives.rule_calls import call_opaque, call_with_rules, cells_of, is_active
from adjoint.support.errors import ActivityError, UnsupportedError
from adjoint.support.naming import public_name

Function = Callable[..., Any]


def _require_callable(thing: Any, what: str) -> None:
    if not callable(thing):
        raise TypeError(f"{what} must be a function, not {type(thing).__name__!r}")


def _with_rules(function: Function, vjp: Any, jvp: Any) -> Function:
    def with_rules(*args: Any, **kwargs: Any) -> Any:
        return call_with_rules(function, vjp, jvp, *args, **kwargs)

    return functools.update_wrapper(with_rules, function)


_WITH_RULES = _with_rules(abs, None, None).__code__


def _rules_of(function: Any) -> tuple[Function, Any, Any]:
    """The plain function, and the rules that another decorator has given it."""
    plain, jvp, vjp = cells_of(function, _WITH_RULES) or (function, None, None)
    return plain, vjp, jvp


def custom_vjp(forward: Function, reverse: Function) -> Callable[[Function], Function]:
    """A decorator that gives a function its own rule for reverse mode.

    `forward(*args)` gives `(value, saved)`, and `reverse(saved, cotangent)` a tuple with a cotangent for each argument.
    """
    _require_callable(forward, "the forward rule")
    _require_callable(reverse, "the reverse rule")

    def decorate(function: Function) -> Function:
        _require_callable(function, "what custom_vjp decorates")
        plain, _, jvp = _rules_of(function)
        return _with_rules(plain, (forward, reverse), jvp)

    return decorate


def custom_jvp(rule: Function) -> Callable[[Function], Function]:
    """A decorator that gives a function its own rule: `rule(args, tangents)` gives `(value, tangent)`.

    The tangent must be linear in `tangents`. Reverse mode transposes the rule, unless `custom_vjp` gives it another.
    """
    _require_callable(rule, "the rule")

    def decorate(function: Function) -> Function:
        _require_callable(function, "what custom_jvp decorates")
        plain, vjp, _ = _rules_of(function)
        return _with_rules(plain, vjp, rule)

    return decorate


def register_elementwise(function: Function, *partials: Function | None) -> None:
    """State the derivatives of someone else's elementwise function, wherever it is called.

    There is one partial derivative for each argument, each a function of all the arguments, or None if it is unknown.
    """
    _require_callable(function, "what is registered")
    for partial in partials:
        _require_callable(partial or abs, "a partial derivative")
    name = public_name(function)
    if not partials or isinstance(function, np.ufunc) and len(partials) != function.nin:
        raise TypeError(f"{name} needs one partial derivative for each argument, and {len(partials)} were given")
    if isinstance(function, np.ufunc) and (function.nout != 1 or function.signature):
        raise TypeError(f"{name} is not an elementwise function with one result; use adjoint.custom_jvp")
    for known, earlier in registered_elementwise():
        if known is function or isinstance(known, types.MethodType) and known == function:
            if earlier == partials:
                return
            function = known
    USER_RULES[id(function)] = function, functools.partial(_call_elementwise, function, name, partials)
    dispatch.forget()


def registered_elementwise() -> list[tuple[Function, tuple[Function | None, ...]]]:
    """Each function that `register_elementwise` was given, with its partial derivatives."""
    return [(function, ruled.args[2]) for function, ruled in USER_RULES.values()]  # type: ignore[attr-defined]


def opaque(function: Function, *, name: str | None = None) -> Function:
    """The same function, which is never compiled: Python runs it. It is an error if an active value reaches it."""
    _require_callable(function, "what is made opaque")
    label = name or getattr(function, "__name__", "a function")

    def run(*args: Any, **kwargs: Any) -> Any:
        return call_opaque(label, function, *args, **kwargs)

    return functools.update_wrapper(run, function)


@implements(register_elementwise)
def _compiled_register(function: Any, *partials: Any) -> None:
    raise UnsupportedError(
        "register_elementwise cannot be called in differentiated code", "Call it beforehand, or use adjoint.custom_jvp."
    )


def _call_elementwise(function: Any, name: str, partials: tuple[Any, ...], /, *given: Any) -> Any:
    if len(given) != len(partials):
        if is_active(given):
            raise ActivityError(f"{name} is registered with {len(partials)} arguments, and called with {len(given)}")
        return call_with_rules(function, None, None, *given)
    operands = tuple(np.asarray(x) if isinstance(x, list | tuple) else x for x in given)
    wanted = tuple(is_active(x) for x in operands)

    def rule(args: tuple[Any, ...], tangents: tuple[Any, ...]) -> tuple[Any, Any]:
        value = function(*args)
        total = np.zeros_like(value)[()]
        for k, partial in enumerate(partials):
            if wanted[k]:
                if partial is None:
                    raise UnsupportedError(
                        f"{name} is registered with no derivative for argument {k}, which is active",
                        "Register one, or wrap the argument in adjoint.stop_gradient.",
                    )
                total = _add_term(name, total, tangents[k], partial(*args))
        return value, total

    return call_with_rules(function, None, rule, *operands)


def _add_term(name: str, total: Any, tangent: Any, partial: Any) -> Any:
    if not isinstance(partial, int | float | complex | np.number | np.bool_ | np.ndarray):
        raise ActivityError(f"a partial derivative of {name} is a {type(partial).__name__}, not a number or array")
    fits = np.ndim(partial) <= np.ndim(total)
    for length, wanted in zip(np.shape(partial)[::-1], np.shape(total)[::-1]):
        fits = fits and (length == 1 or length == wanted)
    if not fits:
        raise ActivityError(f"a partial derivative of {name} has a shape that does not fit the value's")
    return total + _scale(tangent, partial)


def _scale(x: Any, y: Any) -> Any:
    with np.errstate(all="ignore"):
        return np.where((x == 0) | (y == 0), 0, x * y)[()]


implements(_scale)(scale)

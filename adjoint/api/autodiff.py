"""Enzyme's interface: `autodiff` and `autodiff_thunk`.

A Duplicated argument is both an input and, as it stands after the call, an output whose seed is its shadow.
Shadows are written only once the derivative has been computed, so an error leaves them as they were.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from adjoint.api import shadows
from adjoint.api.annotations import Active, Const, Duplicated, DuplicatedNoNeed, Mode, make_zero
from adjoint.api.derivatives import Pullback, as_float, dispatcher_for, real_scalar
from adjoint.errors import ActivityError
from adjoint.library import intrinsics
from adjoint.library.registry import implements

_ACTIVITIES = Const, Active, Duplicated, DuplicatedNoNeed


class _Call:
    """The function, then its arguments, sorted by their annotations."""

    def __init__(self, annotated: tuple[Any, ...]) -> None:
        annotated = tuple(x if isinstance(x, _ACTIVITIES) else Const(x) for x in annotated)
        self.values = tuple(x.value for x in annotated)
        self.active = {k: x.value for k, x in enumerate(annotated) if isinstance(x, Active)}
        self.shadows = {k: x.shadow for k, x in enumerate(annotated) if isinstance(x, Duplicated)}
        self.duplicated = {k: self.values[k] for k in self.shadows}
        self.constant = tuple(x.value if isinstance(x, Const) else None for x in annotated)

    def derivatives(self, found: dict[int, Any]) -> tuple[Any, ...]:
        return tuple(found.get(k) for k in range(1, len(self.values)))


def _invoke(constant: tuple[Any, ...], active: dict[int, Any], duplicated: dict[int, Any]) -> Any:
    function, *args = [active.get(k, duplicated.get(k, value)) for k, value in enumerate(constant)]
    return function(*args)


def _outputs(activity: Any, result: Any, duplicated: dict[int, Any]) -> Any:
    """With no activity given, a result is Active unless it is None."""
    if activity is Const or activity is None and result is None:
        return None, duplicated
    return real_scalar(result) if activity is Active or activity is None else result, duplicated


def _reverse(name: Any, constant: Any, active: Any, duplicated: Any, activity: Any, seeds: Any, shared: bool) -> Any:
    def run(inputs: Any) -> Any:
        result = _invoke(constant, inputs[0], inputs[1])
        return _outputs(activity, result, inputs[1]), result

    inputs = {k: as_float(value) for k, value in active.items()}, duplicated
    _, result, (found,) = intrinsics.pull_back(name, run, inputs, ((1.0, seeds),), shared)
    return result, found


def _augment(name: Any, constant: Any, active: Any, duplicated: Any, activity: Any, shared: bool) -> Any:
    def run(inputs: Any) -> Any:
        result = _invoke(constant, inputs[0], inputs[1])
        return _outputs(activity, result, inputs[1]), result

    inputs = {k: as_float(value) for k, value in active.items()}, duplicated
    return intrinsics.augment(name, run, inputs, shared)[1:]


def _forward(name: Any, constant: Any, duplicated: Any, tangents: Any, shared: bool) -> Any:
    def run(inputs: Any) -> Any:
        return (_invoke(constant, {}, inputs), inputs), None

    inputs = {k: as_float(value) for k, value in duplicated.items()}
    (result, _), _, (found,) = intrinsics.push_forward(name, run, inputs, (tangents,), shared)
    return result, found


def autodiff(mode: Mode, f: Any, *arguments: Any, backend: str = "auto") -> Any:
    """Differentiate one call of `f`. `arguments` are an optional return activity, then the annotated arguments."""
    if not isinstance(mode, Mode):
        raise TypeError(f"the mode must be adjoint.Forward, Reverse or ReverseWithPrimal, not {mode!r}")
    activity = None
    if arguments and any(arguments[0] is known for known in _ACTIVITIES):
        activity, arguments = arguments[0], arguments[1:]
    call = _Call((f, *arguments))
    function, shared = call.values[0], shadows.validate(call.values, call.active, call.shadows, mode is Mode.Forward)
    if mode is Mode.Forward:
        if activity is Active:
            raise ActivityError("forward mode has no Active result", "Use Duplicated, which gives (value, tangent).")
        inputs = function, call.constant, call.duplicated, call.shadows, shared
        value, (tangent, after) = dispatcher_for(_forward, function, backend)(_forward, inputs, {})
        shadows.write(call.shadows, after)
        return () if activity is Const else (tangent,) if activity is DuplicatedNoNeed else (value, tangent)
    if activity not in (Active, Const, None):
        raise ActivityError(
            "in reverse mode the result is Active or Const", "Use adjoint.autodiff_thunk to seed a Duplicated one."
        )
    operands = function, call.constant, call.active, call.duplicated, activity, call.shadows, shared
    value, (found, before) = dispatcher_for(_reverse, function, backend)(_reverse, operands, {})
    shadows.write(call.shadows, before)
    return (call.derivatives(found), value) if mode is Mode.ReverseWithPrimal else (call.derivatives(found),)


@implements(autodiff)
def _nested_autodiff(*args: Any, **kwargs: Any) -> Any:
    intrinsics.decline()


@dataclass(frozen=True, eq=False, repr=False)
class Tape:
    """What the augmented primal of `autodiff_thunk` hands to its reverse sweep."""

    call: _Call
    pullback: Pullback
    shadow: Any


def autodiff_thunk(
    f: Any, return_activity: type = Active, *, backend: str = "auto"
) -> tuple[Callable[..., Any], Callable[..., Any]]:
    """Split mode: `augmented(*annotated)` gives `(tape, value, shadow)`, and `reverse(tape, seed)` the derivatives."""
    if not any(return_activity is activity for activity in _ACTIVITIES):
        raise ActivityError(f"the return activity must be Active, Const or Duplicated, not {return_activity!r}")
    dispatch = dispatcher_for(_augment, f.value if isinstance(f, _ACTIVITIES) else f, backend)

    def augmented(*arguments: Any) -> tuple[Tape, Any, Any]:
        call = _Call((f, *arguments))
        shared = shadows.validate(call.values, call.active, call.shadows, forward=False)
        operands = call.values[0], call.constant, call.active, call.duplicated, return_activity, shared
        value, residual = dispatch(_augment, operands, {})
        shadow = make_zero(value) if issubclass(return_activity, Duplicated) else None
        return Tape(call, Pullback(residual), shadow), value, shadow

    def reverse(tape: Tape, seed: Any = None) -> tuple[Any, ...]:
        if (seed is None) == (return_activity is Active):
            raise ActivityError("reverse takes a seed exactly when the result is Active")
        found, before = tape.pullback((tape.shadow if seed is None else seed, tape.call.shadows))
        shadows.write(tape.call.shadows, before)
        return tape.call.derivatives(found)

    return augmented, reverse

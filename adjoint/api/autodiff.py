"""Enzyme's interface: `autodiff` and `autodiff_thunk`.

A Duplicated argument is both an input and, as it stands after the call, an output whose seed is its shadow.
Shadows are written only once the derivative has been computed, so an error leaves them as they were.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from adjoint.api import shadows
from adjoint.api.annotations import Active, BatchDuplicated, Const, Duplicated, DuplicatedNoNeed, Mode, make_zero
from adjoint.api.derivatives import Pullback, as_float, dispatcher_for, real_scalar
from adjoint.api.limits import warns_at_repeats
from adjoint.api.nested import NestedCall
from adjoint.primitives import intrinsics
from adjoint.primitives.definitions import implements
from adjoint.runtime.derivatives.shadows import OneLaneOnly
from adjoint.support.errors import ActivityError

_ACTIVITIES = Const, Active, Duplicated, DuplicatedNoNeed, BatchDuplicated


class _Call:
    """The function, then its arguments, sorted by their annotations and checked."""

    def __init__(self, annotated: tuple[Any, ...], forward: bool) -> None:
        if any(x is activity for x in annotated for activity in _ACTIVITIES):
            raise ActivityError("an annotation has no value", "Only the return activity, right after f, stands alone.")
        annotated = tuple(x if isinstance(x, _ACTIVITIES) else Const(x) for x in annotated)
        self.values = tuple(x.value for x in annotated)
        if any(isinstance(value, _ACTIVITIES) for value in self.values):
            raise ActivityError("an argument has two annotations")
        self.function = self.values[0]
        self.constant = tuple(x.value if isinstance(x, Const) else None for x in annotated)
        self.active = {k: x.value for k, x in enumerate(annotated) if isinstance(x, Active)}
        given = {k: _shadows(x) for k, x in enumerate(annotated) if isinstance(x, Duplicated | BatchDuplicated)}
        self.duplicated = {k: self.values[k] for k in given}
        self.is_batch = any(isinstance(x, BatchDuplicated) for x in annotated)
        widths = {len(lanes) for lanes in given.values()} or {1}
        if len(widths) > 1:
            raise ActivityError(f"the batches have unequal widths {sorted(widths)}; Duplicated has width 1")
        self.lanes = tuple({k: lanes[lane] for k, lanes in given.items()} for lane in range(widths.pop()))
        self.shared = shadows.validate(self.values, self.active, self.lanes, forward)

    def finish(self, lanes: Sequence[tuple[dict[int, Any], dict[int, Any]]]) -> tuple[Any, ...]:
        """Take each lane's cotangents of the Active and the Duplicated arguments. Write the latter, give the former."""
        for lane, (_, before) in zip(self.lanes, lanes):
            shadows.write(lane, before)
        return _cotangents(self, lanes)


def _cotangents(call: _Call | NestedCall, lanes: Any) -> tuple[Any, ...]:
    found = {k: tuple(active[k] for active, _ in lanes) if call.is_batch else lanes[0][0][k] for k in call.active}
    return tuple(found.get(k) for k in range(1, len(call.constant)))


def _shadows(annotated: Duplicated | BatchDuplicated) -> Sequence[Any]:
    if isinstance(annotated, Duplicated):
        return (annotated.shadow,)
    if not isinstance(annotated.shadows, tuple | list) or not annotated.shadows:
        raise ActivityError("BatchDuplicated takes a tuple of one or more shadows")
    return annotated.shadows


def _as_floats(value: Any) -> Any:
    if type(value) is tuple:
        return tuple(_as_floats(item) for item in value)
    return as_float(value)


def _invoke(constant: tuple[Any, ...], active: dict[int, Any], duplicated: dict[int, Any]) -> Any:
    function, *args = [active.get(k, duplicated.get(k, value)) for k, value in enumerate(constant)]
    return function(*args)


def _outputs(activity: Any, result: Any, duplicated: dict[int, Any]) -> Any:
    """With no activity given, a result is Active unless it is None."""
    if activity is Const or activity is None and result is None:
        return None, duplicated
    return real_scalar(result) if activity is Active or activity is None else result, duplicated


def _reverse(name: Any, constant: Any, active: Any, duplicated: Any, activity: Any, lanes: Any, shared: bool) -> Any:
    def run(inputs: Any) -> Any:
        result = _invoke(constant, inputs[0], inputs[1])
        return _outputs(activity, result, inputs[1]), result

    inputs = {k: _as_floats(value) for k, value in active.items()}, duplicated
    return intrinsics.pull_back(name, run, inputs, tuple((1.0, lane) for lane in lanes), shared)[1:]


def _augment(name: Any, constant: Any, active: Any, duplicated: Any, activity: Any, shared: bool) -> Any:
    def run(inputs: Any) -> Any:
        result = _invoke(constant, inputs[0], inputs[1])
        return _outputs(activity, result, inputs[1]), result

    inputs = {k: _as_floats(value) for k, value in active.items()}, duplicated
    return intrinsics.augment(name, run, inputs, shared)[1:]


def _forward(name: Any, constant: Any, duplicated: Any, lanes: Any, shared: bool) -> Any:
    def run(inputs: Any) -> Any:
        return (_invoke(constant, {}, inputs[0]), inputs[0]), None

    # As one input, the arguments keep the objects that they share.
    inputs = ({k: as_float(value) for k, value in duplicated.items()},)
    (result, _), _, found = intrinsics.push_forward(name, run, inputs, tuple((lane,) for lane in lanes), shared)
    return result, found


def _check_activity(mode: Mode, activity: Any, is_batch: bool) -> None:
    if mode is not Mode.Forward:
        if activity not in (Active, Const, None):
            raise ActivityError(
                "in reverse mode the result is Active or Const", "Use adjoint.autodiff_thunk to seed a Duplicated one."
            )
    elif activity is Active:
        raise ActivityError("forward mode has no Active result", "Use Duplicated, which gives (value, tangent).")
    elif activity is (Duplicated if is_batch else BatchDuplicated):
        raise ActivityError("the result is BatchDuplicated exactly when the arguments are")


def _autodiff_forward(call: _Call, activity: Any, backend: str, check_branches: bool = True) -> tuple[Any, ...]:
    operands = call.function, call.constant, call.duplicated, call.lanes, call.shared
    value, lanes = dispatcher_for(_forward, call.function, backend, check_branches)(_forward, operands, {})
    for lane, (_, after) in zip(call.lanes, lanes):
        shadows.write(lane, after)
    return _forward_result(activity, value, lanes, call.is_batch)


def _forward_result(activity: Any, value: Any, lanes: Any, is_batch: bool) -> tuple[Any, ...]:
    tangent = tuple(tangent for tangent, _ in lanes) if is_batch else lanes[0][0]
    return () if activity is Const else (tangent,) if activity is DuplicatedNoNeed else (value, tangent)


@warns_at_repeats
def autodiff(mode: Mode, f: Any, *arguments: Any, backend: str = "auto", check_branches: bool = True) -> Any:
    """Differentiate one call of `f`. `arguments` are an optional return activity, then the annotated arguments."""
    if not isinstance(mode, Mode):
        raise TypeError(f"the mode must be adjoint.Forward, Reverse or ReverseWithPrimal, not {mode!r}")
    activity = None
    if arguments and any(arguments[0] is known for known in _ACTIVITIES):
        activity, arguments = arguments[0], arguments[1:]
    call = _Call((f, *arguments), mode is Mode.Forward)
    _check_activity(mode, activity, call.is_batch)
    if mode is Mode.Forward:
        return _autodiff_forward(call, activity, backend, check_branches)
    operands = call.function, call.constant, call.active, call.duplicated, activity, call.lanes, call.shared
    try:
        value, lanes = dispatcher_for(_reverse, call.function, backend, check_branches)(_reverse, operands, {})
    except OneLaneOnly:
        # The primal still runs once; its sweep runs for each lane.
        value, residual = dispatcher_for(_augment, call.function, backend, check_branches)(
            _augment, (*operands[:5], call.shared), {}
        )
        lanes = [Pullback(residual)((1.0, lane)) for lane in call.lanes]
    return (call.finish(lanes), value) if mode is Mode.ReverseWithPrimal else (call.finish(lanes),)


@implements(autodiff)
def _nested_autodiff(mode: Mode, f: Any, *arguments: Any, backend: str = "auto", check_branches: bool = True) -> Any:
    activity = None
    if arguments and isinstance(arguments[0], type) and any([arguments[0] is known for known in _ACTIVITIES]):
        activity, arguments = arguments[0], arguments[1:]
    call = NestedCall((f, *arguments), mode is Mode.Forward)
    _check_activity(mode, activity, call.is_batch)
    if mode is Mode.Forward:
        value, lanes = _forward(call.function, call.constant, call.duplicated, call.lanes, False)
        call.write(lanes, True)
        return _forward_result(activity, value, lanes, call.is_batch)
    value, lanes = _reverse(call.function, call.constant, call.active, call.duplicated, activity, call.lanes, False)
    call.write(lanes, False)
    cotangents = _cotangents(call, lanes)
    return (cotangents, value) if mode is Mode.ReverseWithPrimal else (cotangents,)


@dataclass(frozen=True, eq=False, repr=False)
class Tape:
    """What the augmented primal of `autodiff_thunk` hands to its reverse sweep."""

    call: _Call
    pullback: Pullback
    # The shadow of a Duplicated result in each lane.
    shadows: tuple[Any, ...]


def autodiff_thunk(
    f: Any, return_activity: type = Active, *, backend: str = "auto", check_branches: bool = True
) -> tuple[Callable[..., Any], Callable[..., Any]]:
    """Split mode: `augmented(*annotated)` gives `(tape, value, shadow)`, and `reverse(tape, seed)` the derivatives."""
    if not any(return_activity is activity for activity in _ACTIVITIES):
        raise ActivityError(f"the return activity must be Active, Const or Duplicated, not {return_activity!r}")
    dispatch = dispatcher_for(_augment, f.value if isinstance(f, _ACTIVITIES) else f, backend, check_branches)

    @warns_at_repeats
    def augmented(*arguments: Any) -> tuple[Tape, Any, Any]:
        call = _Call((f, *arguments), forward=False)
        operands = call.function, call.constant, call.active, call.duplicated, return_activity, call.shared
        value, residual = dispatch(_augment, operands, {})
        pullback = Pullback(residual)
        if return_activity in (Active, Const):
            return Tape(call, pullback, (None,) * len(call.lanes)), value, None
        shadows.require_mutable(value)
        tape = Tape(call, pullback, tuple(make_zero(value) for _ in call.lanes))
        return tape, value, tape.shadows if call.is_batch else tape.shadows[0]

    def reverse(tape: Tape, seed: Any = None) -> tuple[Any, ...]:
        if not isinstance(tape, Tape):
            raise TypeError(f"reverse takes the tape that augmented gave, not a {type(tape).__name__}")
        if (seed is None) == (return_activity is Active):
            raise ActivityError("reverse takes a seed exactly when the result is Active")
        call = tape.call
        seeds = tape.shadows if seed is None else seed if call.is_batch else (seed,)
        if not isinstance(seeds, tuple | list) or len(seeds) != len(call.lanes):
            raise ActivityError(f"a batch of width {len(call.lanes)} takes a tuple of as many seeds")
        return call.finish([tape.pullback(pair) for pair in zip(seeds, call.lanes)])

    return augmented, reverse

"""Calls of functions with rules of the user's, under generic code.

A rule serves the innermost derivative. Its own code runs one derivative less deep, so those further out see it as
ordinary code, and at the outermost level it runs as it is.
"""

from __future__ import annotations

import contextlib
import inspect
import types
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from adjoint.generic.core.calls import call
from adjoint.generic.core.looking import reaches_active
from adjoint.generic.core.partials import is_inexact
from adjoint.generic.core.recording import Sweep, at_depth, depth, thread
from adjoint.generic.core.refusals import fail, here, refuse
from adjoint.generic.core.slots import attach, copy_of, is_active, is_array, slots_of
from adjoint.generic.core.tables import handles, kernels
from adjoint.generic.derivatives import levels
from adjoint.generic.derivatives.inputs import Leaf, derivatives_of, leaves_of, seed, skeleton
from adjoint.runtime.derivatives import converted, rule_calls
from adjoint.runtime.objects.reachability import reachable
from adjoint.runtime.objects.walking import DESCEND, copy_replacing
from adjoint.support.errors import ActivityError, AdjointError
from adjoint.support.naming import public_name


def call_outside(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Call a function of the user's that no derivative is taken of, or only those further out."""
    return call(function, *args, **kwargs) if depth() else function(*args, **kwargs)


@dataclass(slots=True)
class _RuleStep:
    """Gives `value` its derivatives: by a rule for the derivative `level`, and those of `computed` for the others."""

    name: str
    level: levels.Level
    value: Any
    computed: Any
    # In forward mode: for the sweep of each lane, the tangent.
    tangents: dict[Any, Any] = field(default_factory=dict)
    # In reverse mode: the arguments' skeleton, and what maps the value's cotangent to theirs.
    arguments: Any = None
    pullback: Callable[[Any], Any] | None = None
    # If there is no rule for the mode, the error that is due once the value turns out to matter.
    error: AdjointError | None = None

    def push(self, sweep: Any) -> None:
        if sweep.level != self.level.number:
            seed(self.value, derivatives_of(self.computed, sweep), sweep, "shadow")
        elif sweep in self.tangents:
            seed(self.value, self.tangents[sweep], sweep, f"tangent that the rule of {self.name} gives")
        else:
            self.level.unknown = self.level.unknown or self.error or _reverse_only(self.name)
            for leaf in leaves_of(self.value):
                sweep.add(leaf.slots, complex(np.nan, np.nan))

    def pull(self, sweep: Sweep) -> None:
        if all(sweep.read(leaf.slots) is None for leaf in leaves_of(self.value)):
            return
        cotangent = derivatives_of(self.value, sweep)
        if sweep.level != self.level.number:
            return seed(self.computed, cotangent, sweep, "shadow")
        if self.pullback is None:
            fail(self.error or _reverse_only(self.name))
        found, count = self.pullback(cotangent), len(self.arguments)
        if not isinstance(found, tuple | list) or len(found) != count:
            problem = f"must return a tuple with a cotangent for each of its {count} arguments"
            fail(ActivityError(f"the reverse rule of {self.name} {problem}", rule_calls.FITS))
        seed(self.arguments, found, sweep, f"cotangent that the rule of {self.name} gives")


def _reverse_only(name: str) -> AdjointError:
    problem = f"{name} has a rule for reverse mode only, and forward mode reaches it"
    return rule_calls.ReverseOnlyError(
        problem, "Use reverse mode, or give it a rule with adjoint.custom_jvp too.", here()
    )


def renewed(thing: Any, own_slots: bool = False) -> Any:
    """A copy of a structure with new numbers and arrays, whose slots are new or the same."""

    def renew(part: Any, _: Any) -> Any:
        if not is_inexact(part):
            return part if type(part) is types.FunctionType and not leaves_of(part) else DESCEND
        copy = copy_of(part)
        kernels.new_slots(copy) if own_slots else attach(copy, slots_of(part))
        return copy

    return copy_replacing(thing, renew)


def _varied(level: levels.Level, things: Any) -> list[Any]:
    """The numbers and arrays that may depend on a derivative's inputs, of all that can be reached from `things`."""
    return [thing for thing in reachable(things) if level.is_varied(slots_of(thing))] if reaches_active(things) else []


def _by_position(
    function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[tuple[Any, ...], Any, list[Any]]:
    """The arguments as rules get them, and the defaults among those."""
    if not isinstance(function, types.FunctionType | types.MethodType):
        return args, kwargs, []
    with contextlib.suppress(TypeError):
        bound = inspect.signature(function, follow_wrapped=False).bind(*args, **kwargs)
        given = set(bound.arguments)
        bound.apply_defaults()
        options = {name: value for name, value in bound.kwargs.items() if name in kwargs}
        return bound.args, options, [value for name, value in bound.arguments.items() if name not in given]
    return args, kwargs, []


@handles(rule_calls.call_with_rules)
def _call_with_rules(function: Any, vjp: Any, jvp: Any, /, *args: Any, **kwargs: Any) -> Any:
    if not depth():
        return function(*args, **kwargs)
    level, name, given = levels.innermost(), public_name(function), (args, kwargs)
    args, kwargs, defaults = _by_position(function, args, kwargs)
    leaves, varied = leaves_of(args), _varied(level, args)
    known = {id(leaf) for leaf in leaves}
    if _varied(level, [function, vjp, jvp, defaults, kwargs]) or any(id(thing) not in known for thing in varied):
        fail(rule_calls.stray(name))
    if not varied or not (vjp or jvp):
        with at_depth(level.number - 1):
            return _call_with_rules(function, vjp, jvp, *given[0], **given[1])
    arrays = [(leaf, leaf.copy()) for leaf in leaves if is_array(leaf)]
    step = _RuleStep(name, level, None, None, arguments=skeleton(args))
    for sweep in level.lanes:
        sweep.catch_up()
    with at_depth(level.number - 1):
        if not level.lanes:
            value, step.pullback = _for_reverse(name, vjp, jvp, args, kwargs)
        elif not jvp:
            value, step.error = call_outside(function, *args, **kwargs), _reverse_only(name)
        for sweep in level.lanes if jvp else ():
            found = call_outside(jvp, args, _with_integers(args, derivatives_of(step.arguments, sweep)), **kwargs)
            value, tangent = rule_calls.pair(found, f"the rule of {name} must return a pair (value, tangent)")
            _require_shapes(name, value, tangent)
            step.tangents[sweep] = renewed(tangent)
        step.computed = skeleton(value)
    for array, before in arrays:
        if not np.array_equal(before, array, equal_nan=True):
            fail(rule_calls.changed(name))
    _mark_left_behind(name, level, [leaf for leaf in leaves_of(args) if id(leaf) not in known])
    value = renewed(value, own_slots=True)
    step.value = skeleton(value)
    thread.recording.add_step(step, sum(2 * array.nbytes for array, _ in arrays))
    return value


def _mark_left_behind(name: str, level: levels.Level, leaves: list[Any]) -> None:
    """No rule covers what a call has stored in its arguments. That is an error if the result depends on it."""
    if leaves:
        computed, error = skeleton(leaves), rule_calls.changed(name)
        for leaf in leaves:
            kernels.new_slots(leaf)
        error.position = here()
        thread.recording.add_step(_RuleStep(name, level, skeleton(leaves), computed, error=error))


def _with_integers(args: tuple[Any, ...], tangents: tuple[Any, ...]) -> tuple[Any, ...]:
    """An integer may stand where the rule expects a float, so its tangent is zero rather than None."""
    return tuple(
        np.zeros(np.shape(arg))[()] if isinstance(arg, int | np.integer | np.ndarray) and tangent is None else tangent
        for arg, tangent in zip(args, tangents)
    )


def _for_reverse(name: str, vjp: Any, jvp: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, Any]:
    """The value, and what maps its cotangent to those of the arguments."""
    if vjp:
        found = call_outside(vjp[0], *args, **kwargs)
        value, kept = rule_calls.pair(found, f"the forward rule of {name} must return a pair (value, saved)")
        kept = renewed(kept)
        return value, lambda cotangent: call_outside(vjp[1], renewed(kept), cotangent)
    problem = f"the rule of {name} must return a pair (value, tangent)"
    zeros = copy_replacing(skeleton(args), lambda part, _: part.zero() if type(part) is Leaf else DESCEND)
    _, value, linear = levels.augment(
        name,
        lambda tangents: rule_calls.pair(jvp(args, _with_integers(args, tangents), **kwargs), problem)[::-1],
        zeros,
    )
    _require_shapes(name, value, linear.outputs)
    return value, lambda cotangent: levels.resume(linear, cotangent, f"tangent that the rule of {name} gives")


def _require_shapes(name: str, value: Any, tangent: Any) -> None:
    """`tangent` may be a skeleton."""
    values, tangents = leaves_of(value), leaves_of(tangent)
    for one, other in zip(values, tangents) if len(values) == len(tangents) else ():
        shape = np.shape(other.slots if type(other) is Leaf else other)
        if shape != np.shape(one):
            fail(rule_calls.wrong_shape(f"tangent from the rule of {name}", len(shape), *shape, *np.shape(one)))


@handles(rule_calls.call_opaque)
def _call_opaque(name: str, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    if reaches_active((function, *args, *kwargs.values())):
        short = name.rpartition(".")[2]
        refuse(
            f"{name} cannot be differentiated for an active value that reaches it",
            "If the value is in a global or in an object that cannot be taken apart, pass it in another way. Otherwise "
            f"give {short} a rule, or substitute adjoint.by_differences({short}) for it.",
        )
    return function(*args, **kwargs)


handles(rule_calls.is_active, rule_calls.shows_active)(lambda x: reaches_active([x]))
_VARIED: Any = types.SimpleNamespace(is_varied=is_active)
handles(converted.closure_convert)(lambda function: converted.convert_under([_VARIED], function))

"""Calls of functions with rules of the user's, under generic code.

A rule serves the innermost derivative. Its own code runs one derivative less deep, so those further out see it as
ordinary code, and at the outermost level it runs as it is.
"""

from __future__ import annotations

import types
from dataclasses import dataclass
from typing import Any

from adjoint.generic.core.calls import call
from adjoint.generic.core.looking import reaches_active
from adjoint.generic.core.partials import is_inexact
from adjoint.generic.core.recording import Sweep, at_depth, depth, thread
from adjoint.generic.core.refusals import fail, refuse_call
from adjoint.generic.core.slots import attach, copy_of, is_active, is_array, slots_of
from adjoint.generic.core.tables import handles, kernels
from adjoint.generic.derivatives import levels
from adjoint.generic.derivatives.inputs import Leaf, derivatives_of, leaves_of, seed, skeleton
from adjoint.runtime.derivatives import converted, rule_calls
from adjoint.runtime.objects.reachability import reachable
from adjoint.runtime.objects.walking import DESCEND, copy_replacing
from adjoint.support.errors import ActivityError, UnsupportedError
from adjoint.support.naming import public_name


def call_outside(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Call a function of the user's that no derivative is taken of, or only those further out."""
    return call(function, *args, **kwargs) if depth() else function(*args, **kwargs)


@dataclass(slots=True)
class _RuleStep:
    """Gives `value` its derivatives: by a rule for the derivative `level`, and those of `computed` for the others."""

    level: int
    value: Any
    computed: Any
    # In forward mode: for the sweep of each lane, the tangent. In reverse mode: the arguments' skeleton, and the rule.
    tangents: dict[Any, Any]
    arguments: Any = None
    pullback: Any = None
    name: str = ""

    def push(self, sweep: Any) -> None:
        if sweep.level != self.level:
            seed(self.value, derivatives_of(self.computed, sweep), sweep, "shadow")
        elif sweep in self.tangents:
            seed(self.value, self.tangents[sweep], sweep, f"tangent that the rule of {self.name} gives")
        else:
            fail(_reverse_only(self.name))

    def pull(self, sweep: Sweep) -> None:
        if not any(sweep.read(leaf.slots) is not None for leaf in leaves_of(self.value)):
            return
        cotangent = derivatives_of(self.value, sweep)
        if sweep.level != self.level:
            seed(self.computed, cotangent, sweep, "shadow")
            return
        found = self.pullback(cotangent)
        if not isinstance(found, tuple | list) or len(found) != len(self.arguments):
            count = len(self.arguments)
            fail(
                ActivityError(
                    f"the reverse rule of {self.name} must return a tuple of {count} cotangents, one for each argument"
                )
            )
        seed(self.arguments, found, sweep, f"cotangent that the rule of {self.name} gives")


def _reverse_only(name: str) -> UnsupportedError:
    return rule_calls.ReverseOnlyError(
        f"{name} has a rule for reverse mode alone, and forward mode reaches it", "Give it one with adjoint.custom_jvp."
    )


def _renewed(thing: Any, own_slots: bool) -> Any:
    """A copy of a structure with new numbers and arrays, whose slots are new or the same."""

    def renew(part: Any, _: Any) -> Any:
        if not is_inexact(part):
            return DESCEND if type(part) is not types.FunctionType or reaches_active([part]) else part
        copy = copy_of(part)
        kernels.new_slots(copy) if own_slots else attach(copy, slots_of(part))
        return copy

    return copy_replacing(thing, renew)


def _varies(level: levels.Level, things: Any) -> bool:
    return reaches_active(things) and any(level.is_varied(slots_of(thing)) for thing in reachable(things))


@handles(rule_calls.call_with_rules)
def _call_with_rules(function: Any, vjp: Any, jvp: Any, /, *args: Any, **kwargs: Any) -> Any:
    if not depth():
        return function(*args, **kwargs)
    level, name = levels.innermost(), public_name(function)
    if _varies(level, [function, vjp, jvp, *kwargs.values()]):
        fail(rule_calls.stray(name))
    if not _varies(level, args) or not (vjp or jvp):
        with at_depth(level.number - 1):
            return _call_with_rules(function, vjp, jvp, *args, **kwargs)
    if level.lanes and not jvp:
        fail(_reverse_only(name))
    arguments, args = skeleton(args), _renewed(args, own_slots=False)
    arrays = [(leaf, leaf.copy()) for leaf in leaves_of(args) if is_array(leaf)]
    step = _RuleStep(level.number, None, None, {}, arguments, name=name)
    for sweep in level.lanes:
        sweep.catch_up()
    with at_depth(level.number - 1):
        for sweep in level.lanes:
            found = call_outside(jvp, args, derivatives_of(arguments, sweep), **kwargs)
            value, step.tangents[sweep] = rule_calls.pair(found, f"the rule of {name} must return (value, tangent)")
        if not level.lanes:
            value, step.pullback = _for_reverse(name, vjp, jvp, args, kwargs)
        step.computed = skeleton(value)
    for array, before in arrays:
        rule_calls.require_unchanged(name, before, array)
    value = _renewed(value, own_slots=True)
    step.value = skeleton(value)
    thread.recording.add_step(step, sum(2 * array.nbytes for array, _ in arrays))
    return value


def _for_reverse(name: str, vjp: Any, jvp: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, Any]:
    """The value, and what maps its cotangent to those of the arguments."""
    if vjp:
        found = call_outside(vjp[0], *args, **kwargs)
        value, kept = rule_calls.pair(found, f"the forward rule of {name} must return (value, saved)")
        kept = _renewed(kept, own_slots=False)
        return value, lambda cotangent: call_outside(vjp[1], kept, cotangent)

    def linear(tangents: Any) -> Any:
        return rule_calls.pair(jvp(args, tangents, **kwargs), f"the rule of {name} must return (value, tangent)")[::-1]

    zeros = copy_replacing(skeleton(args), lambda part, _: part.zero() if type(part) is Leaf else DESCEND)
    _, value, residual = levels.augment(name, linear, zeros)
    return value, lambda cotangent: levels.resume(residual, cotangent)


@handles(rule_calls.call_opaque)
def _call_opaque(name: str, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    if reaches_active((function, *args, *kwargs.values())):
        refuse_call(name)
    return function(*args, **kwargs)


handles(rule_calls.is_active, rule_calls.shows_active)(lambda x: reaches_active([x]))
_VARIED: Any = types.SimpleNamespace(is_varied=is_active)
handles(converted.closure_convert)(lambda function: converted.convert_under([_VARIED], function))

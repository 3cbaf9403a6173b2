"""Gives each of the functions that call each other in a circle one definition, in a program with pools.

The `evaluate` methods of a tree's classes are such a circle. Were each defined anew inside the others, the work would
grow with the factorial of their number. The first one that is called is the *head*. The other members get their types
by iteration with it: if one of them widens, the head is defined again, and each member with it.
"""

from __future__ import annotations

from typing import Any

from adjoint.frontend.lower import Lowered
from adjoint.specialize.core import exceptions, joins, lattice
from adjoint.specialize.core.context import Context
from adjoint.specialize.core.frames import Circle, Recursion
from adjoint.specialize.core.values import Ref, Struct


def key_of(cx: Context, lowered: Lowered, namespace: object) -> Any:
    """A function, whether it must hand its exceptions to a caller's handler, and all else that its code depends on."""
    return lowered, bool(exceptions.catcher_of(cx, None)), id(namespace), cx.frames.is_handling, cx.budget.on_trial


def start(cx: Context) -> Circle:
    return Circle(dict(cx.heap.state), cx.nesting.shared if cx.has_pools else None, cx.nesting.rules)


def _is_in_region(cx: Context, circle: Circle) -> bool:
    """A transform rewrites all the functions that its region reaches, so no two regions may share one."""
    return circle.region is not None and circle.region is cx.nesting.shared and circle.rules == cx.nesting.rules


def around(cx: Context) -> Circle | None:
    """The circle that a function which is called here joins."""
    circle = cx.frames.recursions[-1].circle if cx.frames.recursions else None
    return circle if circle and _is_in_region(cx, circle) else None


def find(cx: Context, key: Any, inputs: Struct) -> Recursion | None:
    """A function that has been defined, in the circle around this call or in an earlier one, and that serves it."""
    for circle in filter(None, (around(cx), *cx.frames.circles)):
        member = circle.defined.get(key)
        if member and _is_in_region(cx, circle) and _sees_the_same(cx, member):
            if joins.join(cx, member.params, joins.type_of(cx, inputs, circle.outer, repeats=True)) == member.params:
                return member
    return None


def _sees_the_same(cx: Context, member: Recursion) -> bool:
    """A function reads the virtual objects from before its circle where they are, so they must be unchanged.

    An object that is made again has new contents, whatever they hold, so identity tells that too.
    """
    state, outer = cx.heap.state, member.circle.outer
    changed = [slot for slot in (*state, *outer) if isinstance(slot, Ref) and slot in cx.entry.origins]
    return all(
        state.get(ref) is outer.get(ref) for ref in cx.heap.reachable(*lattice.objects_in(member.params), *changed)
    )

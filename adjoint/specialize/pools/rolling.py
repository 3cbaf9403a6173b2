"""Keeps a loop over a few offsets, as in `for dx, dy in ((0, 1), (1, 0), (0, -1))`, from being unrolled.

Constant indices gain nothing where objects are rows, and the body of such a loop is often most of the program.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from adjoint.ir.nodes import Value
from adjoint.specialize.core import control
from adjoint.specialize.core.context import Context
from adjoint.specialize.core.signals import Restart
from adjoint.specialize.core.values import Abstract, Ref, State, Struct, as_typed

# How many values the further copies of a body may be expected to make.
MOST_COPIED = 400


def after_first_trip(cx: Context, site: int, items: Sequence[Abstract], before: State, made: int) -> None:
    """Go back to roll a loop whose first trip has `made` many values, unless that would pool what it fills."""
    if (rolled := cx.facts.rolled) is None or made * (len(items) - 1) <= MOST_COPIED:
        return
    changed = control.changed_slots(cx, before, [cx.heap.state])
    if not any(isinstance(slot, Ref) and slot.cls in (list, dict) for slot in changed) and _are_alike(cx, items):
        rolled.add(site)
        raise Restart([site])


def is_rolled(cx: Context, site: int, items: Sequence[Abstract]) -> bool:
    return site in (cx.facts.rolled or ()) and _are_alike(cx, items)


def item(cx: Context, items: Sequence[Abstract], count: Value) -> Abstract:
    return control.switch(cx, count, {k: functools.partial(cx.force, one) for k, one in enumerate(items)})


def _are_alike(cx: Context, items: Sequence[Abstract]) -> bool:
    forms = {_form(cx, one) for one in items}
    return len(forms) == 1 and None not in forms


def _form(cx: Context, value: Abstract) -> Any:
    """The type of a number or of a tuple of numbers; None for anything else."""
    value = cx.force(value)
    if isinstance(value, Struct) and value.cls is tuple:
        parts = tuple(_form(cx, part) for part in value.items)
        return None if None in parts else parts
    typed = as_typed(value)
    return (typed.value.type, typed.weak) if typed and typed.value.is_scalar else None

"""Lets the calls of a function share one specialization, in a program that inlining would make too long.

Inlining gives the best code, so it comes first. Once the repeated copies outweigh `MOST_REPEATED`, the specializer
starts again. A function that is called from several places is then compiled once for each signature, and the program's
size follows that of its source. One that changes or returns a virtual object is still inlined.
"""

from __future__ import annotations

import itertools
import types
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from adjoint.analysis.aliases import root_of
from adjoint.analysis.weight import weight
from adjoint.ir.nodes import Block, Function, Value, next_serial
from adjoint.ir.operations import Call
from adjoint.ir.types import FLOAT
from adjoint.specialize.core import control, exceptions, joins, lattice
from adjoint.specialize.core.context import Context
from adjoint.specialize.core.frames import Shared
from adjoint.specialize.core.signals import Restart
from adjoint.specialize.core.values import Abstract, Ref, Struct, Typed

# In the units of `analysis.weight`. Specializing a call costs time too, however little code it leaves.
MOST_REPEATED, _WEIGHT_OF_A_CALL = 3000, 10

Inline = Callable[[Struct], Abstract]


def call(cx: Context, code: types.CodeType, namespace: object, site: int, inputs: Struct, inline: Inline) -> Abstract:
    """Compile a call of a function of the program's, whose arguments and cells are `inputs`."""
    facts = cx.facts
    if cx.budget.first_calls.setdefault(code, site) != site:
        facts.repeated.add(code)
    elif not facts.shares_calls:
        return inline(inputs)
    if code not in facts.repeated or code in facts.unshared or not _may_share(cx):
        return inline(inputs)
    if not facts.shares_calls:
        return _inline_again(cx, site, inputs, inline)
    shared = _specialization(cx, code, namespace, inputs, inline)
    if shared is None:
        facts.unshared.add(code)
        return inline(inputs)
    for array, position in shared.writes:
        cx.protection.note_write(array, position)
    operands = joins.flatten(cx, inputs, shared.params)
    op = cx.append(Call(operands, callee=shared.function, shared=True), *lattice.leaf_types(shared.result))
    return exceptions.release(cx, joins.rebuild(cx, shared.result, iter(op.results)))


@contextmanager
def first_calls_too(cx: Context) -> Iterator[None]:
    """Around an attempt. A function's first call is inlined until a second turns up, so the attempt is then made again,
    if the limits leave room for that."""
    known, start, limits = len(cx.facts.repeated), next_serial(), cx.budget.limits
    yield
    end = next_serial()
    has_room = not limits or end + 2 * (end - start) - limits.first_serial < limits.most_values
    if cx.facts.shares_calls and len(cx.facts.repeated) > known and has_room:
        raise Restart


def _may_share(cx: Context) -> bool:
    """The body of a recursive function is specialized again as its types widen, and a rule is a program of its own."""
    return cx.nesting.shared is not None and not (cx.frames.recursions or cx.nesting.rules or cx.budget.unrolling)


def _inline_again(cx: Context, site: int, inputs: Struct, inline: Inline) -> Abstract:
    """Inline a further copy of a function, and count it. The copies inside it count as part of it."""
    budget, block, start = cx.budget, cx.block, len(cx.block.ops)
    before, calls = dict(budget.repeats), budget.inlined_calls
    result = inline(inputs)
    cost = weight(Block(ops=block.ops[start:])) + _WEIGHT_OF_A_CALL * (budget.inlined_calls - calls + 1)
    budget.repeats = before | {site: cost}
    if sum(budget.repeats.values()) > MOST_REPEATED:
        cx.facts.shares_calls = True
        raise Restart
    return result


def _specialization(
    cx: Context, code: types.CodeType, namespace: object, inputs: Struct, inline: Inline
) -> Shared | None:
    """One that is known, or else a new one; None if the call has to be inlined."""
    assert cx.nesting.shared is not None
    state, catching = cx.heap.state, bool(exceptions.catcher_of(cx, None))
    # The function reads virtual objects where they are, so it serves only while they hold what they hold now.
    changed = [slot for slot in state if isinstance(slot, Ref) and slot in cx.entry.origins]
    held = frozenset((ref, state[ref]) for ref in cx.heap.reachable(inputs, *changed) if ref in state)
    # What calls pass is merged, so a read-only array would count as written if it met one that is.
    read_only = tuple(_is_read_only(cx, array) for array in _arrays(inputs))
    key = code, id(namespace), catching, cx.frames.is_handling, cx.budget.on_trial, held, read_only
    known, exact = cx.nesting.shared.setdefault(key, []), joins.type_of(cx, inputs, state)
    wide = _without_float_constants(exact)
    for shared in known:
        if shared.params in (exact, wide):
            return shared
    # A float stays a constant until a second one turns up in its place.
    params = wide if any(_without_float_constants(shared.params) == wide for shared in known) else exact
    with cx.step("shared"), cx.setting(position=None), cx.heap.setting(state=dict(state)):
        defined = _define(cx, Function(code.co_name), params, inline, catching, read_only)
    known += [defined] if defined else []
    return defined


def _define(
    cx: Context,
    function: Function,
    params: lattice.ValueType,
    inline: Inline,
    catching: bool,
    read_only: tuple[bool, ...],
) -> Shared | None:
    body = function.body = Block([Value(type) for type in lattice.leaf_types(params)])
    inputs = joins.rebuild(cx, params, iter(body.params))
    assert isinstance(inputs, Struct)
    cx.protection.read_only.update(itertools.compress(_arrays(inputs), read_only))
    before, protection = dict(cx.heap.state), cx.protection
    first_write, limited = len(protection.writes), len(protection.protected) + len(protection.spent)
    with cx.frames.setting(parameters=frozenset(body.params)):
        end = control.run_path(cx, body, lambda: exceptions.capture(cx, lambda: inline(inputs), catching))
    if end is None or len(protection.protected) + len(protection.spent) > limited:
        return None
    if control.changed_slots(cx, before, [end.state]):
        return None
    if any(ref not in before and ref not in cx.entry.origins for ref in cx.heap.reachable(end.value)):
        return None
    result = joins.type_of(cx, end.value, before)
    with cx.inside(body):
        body.yields = joins.flatten(cx, end.value, result)
    writes = {array: position for array, _, position in protection.writes[first_write:]}
    return Shared(function, params, result, list(writes.items()))


def _arrays(value: Abstract) -> list[Value]:
    if isinstance(value, Struct):
        return [array for item in value.items for array in _arrays(item)]
    return [value.value] if isinstance(value, Typed) and value.value.is_array else []


def _is_read_only(cx: Context, array: Value) -> bool:
    while (array := root_of(array)) in cx.nesting.arguments:
        array = cx.nesting.arguments[array]
    return array in cx.protection.read_only or any(cx.entry.params[k] is array for k in cx.entry.read_only)


def _without_float_constants(value_type: lattice.ValueType) -> lattice.ValueType:
    if isinstance(value_type, lattice.Record) and value_type.cls is tuple:
        return lattice.Record(tuple, value_type.keys, tuple(map(_without_float_constants, value_type.items)))
    leaf = lattice.as_leaf(value_type)
    return leaf if isinstance(leaf, lattice.Leaf) and leaf.type == FLOAT else value_type

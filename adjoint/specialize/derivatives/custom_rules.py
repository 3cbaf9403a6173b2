"""Compiles calls of functions with custom rules, in the form that `adjoint.ir.rule_parts` describes.

A rule serves the innermost derivative alone. Its code, and the plain function beside it, are compiled for the
derivatives further out, so a rule may call its own function.
"""

from __future__ import annotations

import contextlib
import dataclasses
import types
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from adjoint.ir.builder import FALSE
from adjoint.ir.nodes import Block, Function, Value, next_serial, placeholder
from adjoint.ir.operations import Call, DeriveMode, DynamicCall, Role
from adjoint.ir.rewrite import free_values, substitute
from adjoint.ir.rule_parts import Part, Rule, Usage
from adjoint.ir.types import BOOL, OBJECT, numeric
from adjoint.primitives.registry import USER_RULES
from adjoint.runtime.derivatives import rule_calls as runtime
from adjoint.runtime.objects.structure import collection_base
from adjoint.specialize.core import control, exceptions, lattice
from adjoint.specialize.core.budget import Abandon
from adjoint.specialize.core.context import Context
from adjoint.specialize.core.intrinsic_table import intrinsic
from adjoint.specialize.core.signals import Decline, Unreachable
from adjoint.specialize.core.values import (
    NONE,
    Abstract,
    Args,
    Choice,
    Const,
    Dynamic,
    Kwargs,
    Number,
    Ref,
    Struct,
    Typed,
    as_typed,
    is_none,
    make_tuple,
    sample,
    wrap,
)
from adjoint.specialize.derivatives import fitting, outlining, trees
from adjoint.specialize.derivatives.trees import Inert, Node, Tree
from adjoint.specialize.heap import boxing, variables
from adjoint.specialize.python import closures, dynamic
from adjoint.support.errors import ActivityError, UnsupportedError
from adjoint.support.immutable import immutable


@immutable
class _Call:
    function: Abstract
    vjp: Abstract
    jvp: Abstract
    args: Args
    kwargs: Kwargs
    # Whether the arguments are those of the program, and nothing has run yet.
    at_entry: bool


def _describe(cx: Context, values: Sequence[Abstract], at_entry: bool) -> Node:
    """Only at the entry is it known what a real object holds."""
    tree = Node(tuple, None, None, [trees.describe(cx, value, is_input=True, opaque=True) for value in values])
    sources = [node.source for node in trees.nodes(tree) if isinstance(node, Node) and node.source]
    if not at_entry and any(collection_base(source.cls) or cx.entry.is_real(source) for source in sources):
        raise Decline
    return tree


def _values(tree: Tree) -> list[Value]:
    return [leaf.value for leaf in trees.leaves(tree)]


def _closed_parts(tree: Tree) -> list[Abstract]:
    """The objects that cannot be taken apart, and so may hide active values."""
    return [node.value for node in trees.nodes(tree) if isinstance(node, Inert) and isinstance(node.value, Dynamic)]


def _emit_part(cx: Context, rule: Rule, args: Sequence[Value], likes: Sequence[Value]) -> list[Value]:
    return cx.foreign(rule.part.name, args, [like.type for like in likes], Role.DISCARDS, pure=True, rule=rule)


@contextlib.contextmanager
def _further_out(cx: Context) -> Iterator[None]:
    with cx.nesting.setting(levels=cx.nesting.levels[:-1], rules=(*cx.nesting.rules, None)):
        yield


@intrinsic(runtime.call_with_rules, splits=3)
def _call_with_rules(
    cx: Context, function: Abstract, vjp: Abstract, jvp: Abstract, /, *args: Abstract, **kwargs: Abstract
) -> Abstract:
    if not cx.nesting.levels or is_none(vjp) and is_none(jvp):
        return _plain(cx, function, args, kwargs)
    positional, kwargs = _by_position(cx, function, args, kwargs)
    at_entry = cx.at_dynamic_entry
    return control.split_all(
        cx, positional, lambda *chosen: _call(cx, _Call(function, vjp, jvp, chosen, kwargs, at_entry)), numbers=False
    )


def _by_position(cx: Context, function: Abstract, args: Args, kwargs: Kwargs) -> tuple[Sequence[Abstract], Kwargs]:
    """A rule gets by position all that its function could, defaults included."""
    if isinstance(function, Const):
        if type(function.value) is not types.FunctionType or id(function.value) in USER_RULES:
            return args, kwargs
        function = closures.closure_of(cx, function.value)
    if not (isinstance(function, Struct) and function.cls is types.FunctionType):
        return args, kwargs
    code = function.keys.code.thing
    names = code.co_varnames[len(args) : code.co_argcount]
    if not names:
        return args, kwargs
    bound = closures.bind(cx, code, function, args, kwargs)
    return [*args, *(bound[name] for name in names)], {key: kwargs[key] for key in kwargs if key not in names}


def _plain(cx: Context, function: Abstract, args: Args, kwargs: Kwargs) -> Abstract:
    if not (isinstance(function, Const) and id(function.value) in USER_RULES):
        return cx.call(function, args, kwargs)
    roll_back = cx.savepoint()
    try:
        with cx.step("compiled"), cx.budget.setting(on_trial=True):
            return cx.call(function, args, kwargs, user_rules=False)
    except Abandon:
        roll_back()

    def opaque(*chosen: Abstract) -> Abstract:
        """That a function is elementwise says what type its result has."""
        operands = [as_typed(arg) for arg in chosen]
        if not all(operands):
            dynamic.call(cx, Const(runtime.require_inactive), [Const(closures.name_of(cx, function)), *chosen], {})
            return boxing.foreign(cx, function.value, chosen, lattice.Boxed(), Role.DISCARDS)
        typed = [operand for operand in operands if operand]
        dtype = np.result_type(*map(sample, typed), 1.0)
        result = lattice.Leaf(numeric(dtype, max(x.value.ndim for x in typed)), all(x.weak for x in typed))
        fixed = [function, Const(closures.name_of(cx, function)), Const(dtype)]
        return boxing.foreign(cx, runtime.apply_elementwise, [*fixed, *chosen], result, Role.COMPUTES)

    return control.split_all(cx, args, opaque)


def _call(cx: Context, call: _Call) -> Abstract:
    if not cx.nesting.levels:
        return _plain(cx, call.function, call.args, call.kwargs)

    def plain() -> Abstract:
        with _further_out(cx):
            return _call(cx, call)

    # In the transpose of its own rule, a function is differentiated as it is written.
    if _key(cx, call.function) in cx.nesting.rules:
        return plain()
    if cx.nesting.levels[-1] is DeriveMode.FORWARD:
        usage = Usage.REFUSED if is_none(call.jvp) else Usage.FORWARD
    else:
        usage = Usage.TRANSPOSED if is_none(call.vjp) else Usage.REVERSE
    tree = _describe(cx, call.args, call.at_entry)
    rule = Rule(Part.CHOICE, closures.name_of(cx, call.function), len(cx.nesting.levels), usage, len(_values(tree)))
    if call.at_entry and (closed := _closed_parts(tree)):
        dynamic.call(cx, Const(runtime.require_inactive), [Const(rule.name), *closed], {})
    [needed] = _emit_part(cx, rule, _values(tree), [FALSE])
    return control.branch(cx, needed, lambda: _by_rule(cx, call, rule, tree), plain)


def _key(cx: Context, function: Abstract) -> Any:
    if isinstance(function, Struct) and function.cls is types.FunctionType:
        return len(cx.nesting.levels), function.keys.code
    return len(cx.nesting.levels), id(function.value) if isinstance(function, Const) else closures.name_of(cx, function)


def _by_rule(cx: Context, call: _Call, rule: Rule, tree: Node) -> Abstract:
    forward, reverse = cx.items(call.vjp) if rule.usage is Usage.REVERSE else (NONE, NONE)  # type: ignore[arg-type]
    part = dataclasses.replace(rule, part=Part.TANGENT, inputs=1)
    linear = rule.usage in (Usage.FORWARD, Usage.TRANSPOSED)
    tangents = [_emit_part(cx, part, [value, value], [value])[0] for value in _values(tree) if linear]

    def run(args: Struct, given: Sequence[Value]) -> Abstract:
        if rule.usage is Usage.REFUSED:
            return make_tuple(_call(cx, dataclasses.replace(call, args=args.items, at_entry=False)), NONE)
        if linear:
            result = cx.call(call.jvp, [args, _tangents(cx, tree, given)], call.kwargs)
            return fitting.pair(cx, result, f"the rule of {rule.name} must return a pair (value, tangent)")
        result = cx.call(forward, args.items, call.kwargs)
        return fitting.pair(cx, result, f"the forward rule of {rule.name} must return a pair (value, saved)")

    transposing = cx.nesting.setting(rules=(*cx.nesting.rules, _key(cx, call.function)))
    with transposing if rule.usage is Usage.TRANSPOSED else _further_out(cx):
        value, extra = _primal(cx, rule, tree, tangents, run).items
    roll_back = cx.savepoint()
    try:
        with cx.step("typed"):
            return control.split(
                cx, value, lambda one: _attach_derivatives(cx, rule, reverse, tree, one, extra), numbers=False
            )
    except Decline:
        roll_back()
    assert rule.usage is not None
    # Through new containers, activity analysis sees that the leaves themselves are needed.
    args = trees.build(cx, tree, {leaf: Typed(leaf.value, leaf.weak) for leaf in trees.leaves(tree)}, primal=True)
    operands = [Const(rule.name), Const(rule.usage.name), reverse, args, value, extra]
    since = len(cx.block.ops)
    result = dynamic.call(cx, Const(runtime.graft), operands, {})
    [op] = [op for op in cx.block.ops[since:] if isinstance(op, DynamicCall)]
    op.rule = dataclasses.replace(rule, part=Part.ATTACH)
    return result


def _tangents(cx: Context, tree: Node, given: Sequence[Value]) -> Abstract:
    """An argument that is an integer has the tangent zero, so that a rule need not ask which it got."""
    made: dict[Tree, Abstract] = {leaf: Typed(value, leaf.weak) for leaf, value in zip(trees.leaves(tree), given)}
    for item in tree.items:
        if isinstance(item, Inert) and (isinstance(item.value, Number) or as_typed(item.value)):
            is_array = isinstance(item.value, Typed) and item.value.value.is_array
            made[item] = cx.invoke(np.zeros_like, item.value, Const(float)) if is_array else Const(0.0)
    return trees.build(cx, tree, made)


def _private(cx: Context, tree: Tree, params: Sequence[Value]) -> tuple[Any, outlining.PrivateCopies]:
    made: dict[Tree, Abstract] = {leaf: Typed(param, leaf.weak) for leaf, param in zip(trees.leaves(tree), params)}
    private = trees.build(cx, tree, made, primal=True)
    pairs = [(node.source, made[node]) for node in trees.nodes(tree) if isinstance(node, Node) and node.source]
    return private, outlining.PrivateCopies(cx, pairs)


def _primal(
    cx: Context, rule: Rule, tree: Node, tangents: list[Value], run: Callable[[Struct, Sequence[Value]], Abstract]
) -> Struct:
    """Outline the part of a rule that gives the value. It works on copies of the arguments' containers."""
    args, since = [*_values(tree), *tangents], next_serial()
    body = Block([arg.like() for arg in args])

    def fill() -> Abstract:
        private, copies = _private(cx, tree, body.params)
        result = exceptions.capture(cx, lambda: run(private, body.params[rule.inputs :]), catching)
        copies.write_back()
        return result

    before, catching = cx.heap.state, bool(exceptions.catcher_of(cx, None))
    cx.heap.state = dict(before)
    with cx.frames.setting(catchers=[]):
        end = control.run_path(cx, body, fill)
    callee = Function(rule.name.rpartition(".")[2] + "_rule", body)
    op = Call(args, callee=callee, diverges=end is None, position=cx.position)
    merged: Abstract = NONE
    if end is not None:
        [body.yields], merged = control.merge(cx, [end], before, since, op)
    _pass_as_arguments(op, _other_parts(cx, tree, callee))
    returned = set(_carriers(cx, merged, set(before)))
    effects = tuple(k for k, result in enumerate(op.results) if result not in returned)
    op.rule = dataclasses.replace(rule, part=Part.PRIMAL, given=len(op.args), effects=effects)
    cx.keep(op)
    if end is None:
        raise Unreachable
    exceptions.add_landing_pad(cx)
    result = exceptions.release(cx, merged)
    assert isinstance(result, Struct)
    return result


def _other_parts(cx: Context, tree: Tree, callee: Function) -> list[Value]:
    """What a rule uses of its arguments besides their leaves: arrays of integers, and objects that it writes to."""
    inert = [node.value for node in trees.nodes(tree) if isinstance(node, Inert)]
    arrays = {value.value for value in inert if isinstance(value, Typed) and value.value.is_array}
    sources = [node.source for node in trees.nodes(tree) if isinstance(node, Node) and node.source]
    originals = [cx.heap.originals.get(source, source) for source in sources]
    paths = {cx.entry.origins[ref][0] for ref in originals if ref in cx.entry.origins}
    used = dict.fromkeys(value for function in callee.reachable() for value in free_values(function.body))
    return [
        v for v in used if v in arrays or v.type == OBJECT and v in cx.entry.paths and cx.entry.paths[v][0] in paths
    ]


def _carriers(cx: Context, value: Abstract, seen: set[Any]) -> Iterator[Value]:
    """The IR values in an abstract one, except those in the objects `seen`."""
    value = cx.force(value)
    if isinstance(value, Typed | Dynamic):
        yield value.value
    elif isinstance(value, Number):
        yield value.real
    elif isinstance(value, Ref) and value not in seen and value not in cx.entry.origins:
        seen.add(value)
        yield from _carriers(cx, cx.heap.state[value], seen)
    elif isinstance(value, Struct | Choice):
        for part in value.items if isinstance(value, Struct) else value.options.values():
            yield from _carriers(cx, part, seen)


def _attach_derivatives(
    cx: Context, rule: Rule, reverse: Abstract, inputs: Node, value: Abstract, extra: Abstract
) -> Abstract:
    """Give a copy of the rule's value whose derivatives are those that the rule states."""
    [outputs] = _describe(cx, [value], cx.at_dynamic_entry and not cx.nesting.rules).items
    values, extras = _values(outputs), []
    if not values or not _values(inputs):
        return value
    if rule.usage is Usage.REVERSE:
        with _further_out(cx):
            extras = _reverse(cx, rule, inputs, outputs, reverse, extra)
    elif rule.usage is not Usage.REFUSED:
        extras = fitting.fit(cx, outputs, extra, f"tangent from the rule of {rule.name}")
    part = dataclasses.replace(rule, part=Part.ATTACH, inputs=len(_values(inputs)))
    results = _emit_part(cx, part, [*_values(inputs), *values, *extras], values)
    exceptions.add_landing_pad(cx)
    made: dict[Tree, Abstract] = {leaf: Typed(v, leaf.weak) for leaf, v in zip(trees.leaves(outputs), results)}
    return trees.build(cx, outputs, made, primal=True)


def _reverse(cx: Context, rule: Rule, inputs: Node, outputs: Tree, reverse: Abstract, saved: Abstract) -> list[Value]:
    """Outline a reverse rule. It runs long after this point, so any object that it changes has to be real."""
    body, before = Block([value.like("d_") for value in _values(outputs)]), cx.heap.state
    lengths = [cx.shape(value) for value in _values(inputs)]

    def fill() -> None:
        made: dict[Tree, Abstract] = {leaf: Typed(p, leaf.weak) for leaf, p in zip(trees.leaves(outputs), body.params)}
        found = cx.call(reverse, [saved, trees.build(cx, outputs, made)])
        if is_none(cx.force(found)):
            exceptions.fail(
                cx, ActivityError, f"the reverse rule of {rule.name} returns None, not a tuple of cotangents"
            )
        body.yields = fitting.fit(cx, inputs, found, f"result of the reverse rule of {rule.name}", lengths)

    cx.heap.state = dict(before)
    with cx.frames.setting(catchers=[]):
        end = control.run_path(cx, body, fill)
    for slot in control.changed_slots(cx, before, [end.state] if end else []):
        if isinstance(slot, Ref):
            cx.heap.escape(slot)
    cx.heap.state = before
    body.yields = body.yields if end else [placeholder(value.type) for value in _values(inputs)]
    callee = Function(rule.name.rpartition(".")[2] + "_reverse_rule", body)
    op = cx.append(Call(_values(outputs), callee=callee), *(value.type for value in body.yields))
    kept = {value for value in _carriers(cx, saved, set()) if value.is_array}
    _pass_as_arguments(op, [value for value in free_values(body) if value in kept])
    op.rule = dataclasses.replace(rule, part=Part.REVERSE, given=len(op.args))
    return op.results


def _pass_as_arguments(call: Call, values: Sequence[Value]) -> None:
    """Make parameters of some free values of a callee. Those that remain follow them, once it is closed."""
    body, params = call.callee.body, {value: value.like() for value in values}
    call.args += params
    body.params += params.values()
    substitute(body, params)


@intrinsic(runtime.graft)
def _attach_at_run_time(
    cx: Context, name: Abstract, usage: Abstract, reverse: Abstract, args: Struct, value: Abstract, extra: Abstract
) -> Abstract:
    rule = Rule(Part.ATTACH, boxing.static(cx, name), len(cx.nesting.levels), Usage[boxing.static(cx, usage)])
    return _attach_derivatives(cx, rule, reverse, _describe(cx, args.items, True), value, extra)


@intrinsic(runtime.require_inactive, splits=1)
def _require_inactive(cx: Context, name: Abstract, *things: Abstract) -> None:
    exceptions.fail_like(cx, runtime.stray(boxing.static(cx, name)))


@intrinsic(runtime.call_opaque, splits=0)
def _call_opaque(cx: Context, name: Abstract, function: Abstract, /, *args: Abstract, **kwargs: Abstract) -> None:
    if not cx.at_dynamic_entry:
        raise Decline
    problem = f"{boxing.static(cx, name)} cannot be differentiated for an active value that reaches it"
    advice = "If the value is in a global or in another package's object, pass it in another way, or stop its gradient."
    exceptions.fail(cx, UnsupportedError, problem, advice)


@intrinsic(runtime.is_active, numbers=True)
def _is_active(cx: Context, x: Abstract) -> Abstract:
    if not cx.nesting.levels or cx.at_dynamic_entry:
        return Const(bool(cx.nesting.levels))
    tree = _describe(cx, [x], False)
    if _closed_parts(tree):
        raise Decline
    return _any_varied(cx, tree)


@intrinsic(runtime.shows_active, numbers=True)
def _shows_active(cx: Context, x: Abstract) -> Abstract:
    if not cx.nesting.levels:
        return Const(False)
    try:
        tree = trees.describe(cx, x, is_input=True, opaque=True)
    except Decline:
        return Const(False)
    return _any_varied(cx, tree)


def _any_varied(cx: Context, tree: Tree) -> Abstract:
    return wrap(_emit_part(cx, Rule(Part.ACTIVE), _values(tree), [Value(BOOL)])[0] if _values(tree) else FALSE, True)


@intrinsic(runtime.cells_of)
def _cells_of(cx: Context, function: Abstract, code: Const) -> Abstract:
    if isinstance(function, Const) and isinstance(function.value, types.FunctionType):
        function = closures.closure_of(cx, function.value)
    if isinstance(function, Struct) and function.cls is types.FunctionType and function.keys.code.thing is code.value:
        return make_tuple(*(variables.read_cell(cx, cx.force(cell), "") for cell in function.items[3:]))
    return NONE

"""Hides the calls of a rule's code from the analyses and transforms, and reveals them again.

y, saved = call f_rule, x           y, saved = foreign "call", x    hidden=call f_rule
"""

from __future__ import annotations

from collections.abc import Iterator

from adjoint.analysis.aliases import Aliases, root_of
from adjoint.ir.builder import Builder
from adjoint.ir.nodes import Constant, Function, Op, Value
from adjoint.ir.operations import Call, DynamicCall, Foreign, Role, Unbox
from adjoint.ir.rewrite import clone_program, rewrite, substitute, substitute_program
from adjoint.ir.rule_parts import Part, Rule, Usage
from adjoint.runtime.derivatives import rule_calls as runtime
from adjoint.transform.custom_rules.parts import sections


def hide_rules(function: Function) -> None:
    """Afterwards every part of a rule is a `Foreign` call that states its own effects and dependences."""
    replaced: dict[Value, Value] = {}
    pending = [function]
    for caller in pending:
        for block in list(caller.body.nested()):
            for builder, op in rewrite(block):
                if op.rule is None:
                    pending += [callee for callee in op.callees() if callee not in pending]
                builder.keep(_hidden(op, op.rule, replaced) if op.rule else op)
    substitute_program(function, replaced)


def revealed(op: Op) -> Op:
    """The operation that takes the place of one that may be hidden, and has its results."""
    if not isinstance(op, Foreign) or op.hidden is None:
        return op
    return op.hidden.with_operands(op.arguments, op.results)


def hidden_call(op: Op | None) -> Call | None:
    return op.hidden if isinstance(op, Foreign) and isinstance(op.hidden, Call) else None


def _hidden(op: Op, rule: Rule, replaced: dict[Value, Value]) -> Foreign:
    if isinstance(op, Foreign):
        _state_dependences(op, rule)
        return op
    if isinstance(op, Call) and not op.isolated:
        _isolate(op, rule, replaced)
    operands = [Constant(op.mnemonic), *op.args]
    cover = Foreign(operands, results=list(op.results), position=op.position, role=Role.DISCARDS, rule=rule, hidden=op)
    if isinstance(op, Call):
        _state_effects(cover, op.callee)
    else:
        cover.role, cover.dynamic = Role.MOVES, True
    return cover


def _state_effects(cover: Foreign, callee: Function) -> None:
    aliases, ops = Aliases(callee), list(callee.walk())
    places = list(enumerate(callee.params, 1))
    cover.written = tuple(k for k, param in places if aliases.is_written(param))
    cover.typed_writes = tuple(k for k, param in places if _has_typed_writes(aliases, param))
    cover.dynamic = aliases.has_dynamic or any(isinstance(op, Unbox) for op in ops)
    # A checkpointed loop runs a pure call again, where it would otherwise keep its results.
    has_effects = any(isinstance(op, DynamicCall) or isinstance(op, Foreign) and not op.pure for op in ops)
    cover.pure = not cover.written and not has_effects


def _has_typed_writes(aliases: Aliases, value: Value) -> bool:
    return any(not isinstance(write, DynamicCall) for write in aliases.writes.get(aliases.of(value), ()))


def _state_dependences(op: Foreign, rule: Rule) -> None:
    if rule.part is Part.ATTACH and op.aliased is None:
        op.aliased = tuple(_aliased(op))
    op.sources = tuple(range(1, 1 + rule.inputs)) if rule.part in (Part.ATTACH, Part.TANGENT) else ()
    if rule.part is Part.ATTACH and rule.usage is Usage.TRANSPOSED:
        op.sources += tuple(range(len(op.args) - len(op.results), len(op.args)))


def _aliased(attach: Foreign) -> Iterator[tuple[int, int]]:
    """The places, among the inputs and then the results, of arrays that the rule's code gives the same memory."""
    inputs, values, _ = sections(attach)
    first = {place: place for place in range(len(inputs))}
    for place, value in enumerate(values, len(inputs)):
        if value.is_array and value.op and (call := hidden_call(value.op)) and call.roots:
            other = first.setdefault(call.roots[value.op.results.index(value)], place)
            if other != place:
                yield other, place


def _isolate(call: Call, rule: Rule, replaced: dict[Value, Value]) -> None:
    """Have a rule's code leave its arguments alone, and give memory that nothing else refers to."""
    call.callee, call.isolated = clone_program(call.callee), True
    body, aliases, is_primal = call.callee.body, Aliases(call.callee), rule.part is Part.PRIMAL
    passed = dict(zip(body.params, call.args))
    if is_primal:
        replaced.update({result: passed[value] for value, result in zip(body.yields, call.results) if value in passed})
        roots = list(map(root_of, body.yields))
        call.roots = tuple(map([*body.params, *roots].index, roots))
    prologue, epilogue = Builder(position=call.position), Builder(position=call.position)
    shared = {aliases.of(param) for param in body.params} | aliases.boxed
    body.yields = [
        epilogue.copy(value) if value.is_array and aliases.of(value) in shared else value for value in body.yields
    ]
    copies = {}
    for k, param in enumerate(body.params[: rule.given]):
        if param.is_array and (aliases.is_written(param) or aliases.of(param) in aliases.boxed):
            original = body.params[k] = param.like()
            copies[param] = prologue.copy(original, keeps_strides=is_primal and param.ndim > 1)
            if is_primal and aliases.is_written(param) and (k < rule.inputs or param.dtype.kind in "biu"):
                epilogue.foreign(runtime.require_unchanged, [Constant(rule.name), original, param], [], Role.DISCARDS)
    body.ops = prologue.block.ops + body.ops + epilogue.block.ops
    substitute(body, copies)

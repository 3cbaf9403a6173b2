"""Puts rules of the user's in place of the derivative of their code; see `adjoint.ir.rule_parts`.

While a derivative is taken, the code of a rule is hidden in a foreign call, so that nothing in it is active. The
attribute `edges` says on which operands that call's results depend. Afterwards it is an ordinary call again, which
derivatives further out differentiate like any other.
"""

from __future__ import annotations

import dataclasses
import types
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from adjoint.analysis.activity import Activity
from adjoint.analysis.aliases import Aliases, root_of
from adjoint.analysis.sharing import relies_on_sharing
from adjoint.ir.builder import Builder, scalar
from adjoint.ir.kinds import Role
from adjoint.ir.nodes import Constant, Function, Op, Value
from adjoint.ir.rewrite import clone_program, substitute, within
from adjoint.ir.rule_parts import Part, Rule, Way, part_of
from adjoint.ir.types import BOOL, OBJECT
from adjoint.runtime.derivatives import rule_calls as runtime
from adjoint.runtime.derivatives.shadows import OneLaneOnly
from adjoint.runtime.objects import structure

if TYPE_CHECKING:
    from adjoint.transform.forward import Forward
    from adjoint.transform.mirror import Mirror
    from adjoint.transform.reverse import Reverse


def _rewrite(function: Function, change: Callable[[Builder, Op], bool | None]) -> None:
    """Call `change` before each part of a rule, and drop the part if it gives True."""
    for block in list(function.blocks()):
        ops, block.ops = block.ops, []
        for op in ops:
            if "rule" not in op.attrs or not change(Builder(block, op.position), op):
                block.ops.append(op)


def _replace(function: Function, replaced: dict[Value, Value]) -> None:
    for callee in function.reachable():
        substitute(callee.body, replaced)


def apply_rules(
    function: Function, level: int, mode: str, analyse: Callable[[], Activity], prepare: Callable[[Function], None]
) -> None:
    """Decide where a derivative needs rules, and get them ready for its transform. `reveal_rules` must follow that."""
    while any("rule" in op.attrs for op in function.walk()):
        _hide(function)
        decided = _Decisions(function, level, mode, analyse())
        _rewrite(function, decided.visit)
        _replace(function, decided.replaced)
        _rewrite(function, lambda _, op: _reveal(op))
        if not decided.changed:
            _hide(function)
            _refuse_sharing(function)
            _rewrite(function, lambda builder, op: op.attrs["rule"].serves(level, mode) and _arm(builder, op))
            return
        prepare(function)


def _hide(function: Function) -> None:
    replaced: dict[Value, Value] = {}
    pending = [function]
    for callee in pending:
        for op in callee.body.walk():
            if "rule" in op.attrs:
                _hide_part(op, replaced)
            elif "callee" in op.attrs and op.attrs["callee"] not in pending:
                pending.append(op.attrs["callee"])
    _replace(function, replaced)


def _hide_part(op: Op, replaced: dict[Value, Value]) -> None:
    rule: Rule = op.attrs["rule"]
    attrs: dict[str, Any] = {"rule": rule, "role": Role.DISCARDS, "hidden": op.attrs}
    if op.kind == "dynamic":
        attrs |= {"role": Role.MOVES, "dynamic": True}
    elif op.kind == "call":
        if "isolated" not in op.attrs:
            _isolate(op, replaced)
        callee = op.attrs["callee"]
        aliases = Aliases(callee)
        attrs["writes"] = tuple(k + 1 for k, param in enumerate(callee.params) if aliases.is_written(param))
        attrs["dynamic"] = aliases.has_dynamic or any(inner.kind == "unbox" for inner in callee.walk())
        typed = [k + 1 for k, param in enumerate(callee.params) if _has_typed_writes(aliases, param)]
        attrs["targets"] = tuple(typed)
        # A checkpointed loop runs such a call again, where it would otherwise keep its results.
        outside = (inner for inner in callee.walk() if inner.kind in ("foreign", "dynamic"))
        attrs["pure"] = not attrs["writes"] and all(inner.attrs.get("pure") for inner in outside)
    else:
        if rule.part is Part.GRAFT and "views" not in op.attrs:
            op.attrs["views"] = tuple(_views(op))
        op.attrs["edges"] = tuple(range(1, 1 + rule.inputs)) if rule.part in (Part.GRAFT, Part.TANGENT) else ()
        if rule.part is Part.GRAFT and rule.way is Way.TRANSPOSED:
            op.attrs["edges"] += tuple(range(len(op.args) - len(op.results), len(op.args)))
        return
    op.kind, op.args, op.attrs = "foreign", [Constant(op.kind), *op.args], attrs


def _views(graft: Op) -> Iterator[tuple[int, int]]:
    """The places, among the inputs and then the results, of arrays that the rule's code gives the same memory."""
    inputs, values, _ = _sections(graft)
    first = {place: place for place in range(len(inputs))}
    for place, value in enumerate(values, len(inputs)):
        roots = value.op.attrs.get("hidden", {}).get("roots") if value.op and value.is_array else None
        if value.op and roots:
            other = first.setdefault(roots[value.op.results.index(value)], place)
            if other != place:
                yield other, place


def _refuse_sharing(function: Function) -> None:
    refused = []
    for op in function.walk():
        for first, second in op.attrs.get("views", ()):
            arrays = [*_sections(op)[0], *op.results]
            if relies_on_sharing(function, op, arrays[first], arrays[second]):
                refused.append(op)

    def refuse(builder: Builder, op: Op) -> None:
        if any(op is graft for graft in refused):
            builder.op("raise", [Constant(runtime.shared), Constant(op.attrs["rule"].name)])

    _rewrite(function, refuse)


def _has_typed_writes(aliases: Aliases, value: Value) -> bool:
    return any(write.kind != "dynamic" for write in aliases.writes.get(aliases.of(value), ()))


def _reveal(op: Op) -> None:
    if "hidden" in op.attrs:
        op.kind, op.args, op.attrs = op.args[0].value, op.args[1:], dict(op.attrs["hidden"])  # type: ignore[attr-defined]


def _isolate(op: Op, replaced: dict[Value, Value]) -> None:
    """Have a rule's code leave its arguments alone, and give memory that nothing else refers to."""
    rule: Rule = op.attrs["rule"]
    callee = op.attrs["callee"] = clone_program(op.attrs["callee"])
    op.attrs["isolated"] = True
    body, aliases = callee.body, Aliases(callee)
    passed = dict(zip(body.params, op.args))
    if rule.part is Part.PRIMAL:
        replaced.update({result: passed[value] for value, result in zip(body.yields, op.results) if value in passed})
        roots = list(map(root_of, body.yields))
        op.attrs["roots"] = tuple(map([*body.params, *roots].index, roots))
    prologue, epilogue = Builder(position=op.position), Builder(position=op.position)
    shared = {aliases.of(param) for param in body.params} | aliases.boxed
    body.yields = [
        epilogue.copy(value) if value.is_array and aliases.of(value) in shared else value for value in body.yields
    ]
    copies = {}
    for k, param in enumerate(body.params[: rule.given]):
        if param.is_array and (aliases.is_written(param) or aliases.of(param) in aliases.boxed):
            original = body.params[k] = param.like()
            copies[param] = prologue.copy(original, mirror=rule.part is Part.PRIMAL and param.ndim > 1)
            if (
                aliases.is_written(param)
                and rule.part is Part.PRIMAL
                and (k < rule.inputs or param.dtype.kind in "biu")
            ):
                epilogue.foreign(runtime.require_unchanged, [Constant(rule.name), original, param], [], Role.DISCARDS)
    body.ops = prologue.block.ops + body.ops + epilogue.block.ops
    substitute(body, copies)


class _Decisions:
    """What the activity of one derivative says about each part of a rule."""

    def __init__(self, function: Function, level: int, mode: str, active: Activity) -> None:
        self.level, self.mode, self.active = level, mode, active
        self.replaced: dict[Value, Value] = {}
        self.changed = False
        self.arms: dict[Value, list[Op]] = {}
        for op in function.walk():
            if op.kind == "if" and op.args[0].op and part_of(op.args[0].op) is Part.CHOICE:
                inside = (inner for outer in op.blocks[0].ops for inner in within(outer))
                self.arms.setdefault(op.args[0], []).extend(inner for inner in inside if "rule" in inner.attrs)

    def visit(self, builder: Builder, op: Op) -> bool:
        rule: Rule = op.attrs["rule"]
        ours = rule.serves(self.level, self.mode)
        if rule.part is Part.ACTIVE and any(map(self.active.is_varied, op.args)):
            return self.fold(op, True)
        if rule.part is Part.CHOICE:
            # A rule for a derivative further out cannot stay where this one has to pass.
            needed = self.is_needed(op)
            return (ours or needed) and self.fold(op, ours and needed)
        if rule.part is Part.PRIMAL and op.attrs["hidden"].get("examined") != (self.level, self.mode):
            op.attrs["hidden"]["examined"], self.changed = (self.level, self.mode), True
            self.refuse_strays(builder, op, ours)
            if ours:
                self.refuse_effects(builder, op)
            if ours and rule.way is Way.TRANSPOSED:
                self.open(builder, op)
        return False

    def fold(self, op: Op, answer: bool) -> bool:
        self.replaced[op.result], self.changed = Constant(answer, BOOL), True
        return True

    def is_needed(self, choice: Op) -> bool:
        rule: Rule = choice.attrs["rule"]
        parts = [op for op in self.arms.get(choice.result, ()) if op.attrs["rule"].name == rule.name]
        primals = [op for op in parts if part_of(op) is Part.PRIMAL][:1]
        grafts = [op for op in parts if part_of(op) is Part.GRAFT]
        operands = [*choice.args, *(arg for op in primals for arg in op.args if arg.type != OBJECT)]
        useful = not grafts or any(self.active.is_useful(result) for op in grafts for result in op.results)
        return useful and any(map(self.active.is_varied, operands))

    def refuse_strays(self, builder: Builder, op: Op, ours: bool) -> None:
        rule, aliases = op.attrs["rule"], self.active.aliases
        objects = {arg for arg in op.args[: 1 + rule.given] if arg.type == OBJECT}
        strays = [arg for arg in op.args[1 + rule.given :] if arg not in objects and self.active.is_varied(arg)]
        doubtful = [arg for arg in strays if arg.type == OBJECT or aliases.of(arg) is aliases.world]
        for arg in [arg for arg in strays if ours and arg not in doubtful][:1]:
            what = f"`{arg.name}`, which is active," if arg.name else "an active value"
            builder.op("raise", [Constant(runtime.stray), Constant(rule.name), Constant(what)])
        suspects = [arg if arg.type == OBJECT else builder.emit("box", [arg], OBJECT) for arg in doubtful]
        if self.active.is_varied(aliases.world):
            suspects += _named_code(op.attrs["hidden"]["callee"])
        if suspects:
            operands = [Constant(runtime.require_inactive), Constant(rule.name), *suspects]
            builder.emit("dynamic", operands, OBJECT, levels=(), keywords=())

    def refuse_effects(self, builder: Builder, op: Op) -> None:
        rule: Rule = op.attrs["rule"]
        left = [*(op.results[k] for k in rule.effects), *(op.args[k] for k in op.attrs["targets"])]
        if any(value.type != OBJECT and self.active.is_useful(value) for value in left):
            builder.op("raise", [Constant(runtime.changed), Constant(rule.name)])

    def open(self, builder: Builder, op: Op) -> None:
        """Let the transform see a rule, in which nothing but the tangents is varied."""
        rule: Rule = op.attrs["hidden"].pop("rule")
        freeze = dataclasses.replace(rule, part=Part.FREEZE, inputs=0)
        for k, arg in enumerate(op.args[1 : 1 + rule.inputs], 1):
            if self.active.is_varied(arg):
                [op.args[k]] = builder.foreign("FREEZE", [arg], [arg.type], Role.DISCARDS, pure=True, rule=freeze)


def _named_code(callee: Function) -> Iterator[Value]:
    """The functions through whose globals the dynamic operations of a rule could find active values."""
    for op in callee.walk():
        constants = [arg.value for arg in op.args if isinstance(arg, Constant) and arg.type == OBJECT]
        if op.kind == "dynamic":
            yield from (Constant(thing) for thing in constants if isinstance(thing, types.FunctionType | type))
        elif constants and constants[0] is structure.build_function:
            code, namespace = constants[1:3]
            yield Constant(
                types.FunctionType(code, namespace, closure=tuple(types.CellType() for _ in code.co_freevars))
            )


def _arm(builder: Builder, op: Op) -> bool:
    rule: Rule = op.attrs["rule"]
    if rule.part is Part.REVERSE:
        return True
    if rule.part is Part.PRIMAL or "hidden" in op.attrs:
        if rule.part is Part.GRAFT:
            _reveal(op)
            del op.attrs["rule"]
        return False
    op.attrs["armed"] = True
    count = 1 + rule.inputs + len(op.results)
    if rule.part is Part.GRAFT and rule.way is Way.REVERSE:
        call = op.args[count].op
        assert call is not None
        op.attrs["reverse"] = call
        op.args[count:] = call.args[1 + len(op.results) :]
    return False


def _sections(op: Op) -> tuple[list[Value], list[Value], list[Value]]:
    """The inputs, values and extras of a part that gives copies of its values."""
    start = 1 + op.attrs["rule"].inputs
    return op.args[1:start], op.args[start : start + len(op.results)], op.args[start + len(op.results) :]


def _filled(builder: Builder, number: Value, like: Value) -> Value:
    return builder.broadcast(number, builder.shape(like)) if like.is_array else number


def begin_rule(transform: Mirror, op: Op) -> None:
    """Give a tangent its value. Where the rule is transposed, any but zero will do, which a rule may test for."""
    rule: Rule = op.attrs["rule"]
    if rule.part is Part.TANGENT:
        if transform.problem.width > 1:
            raise OneLaneOnly(
                f"a batch of tangents cannot pass through the rule of {rule.name} and real Python objects",
                "Take the derivatives one at a time, with Duplicated.",
                op.position,
            )
        [value], _, _ = _sections(op)
        if rule.way is Way.FORWARD and value in transform.shadows:
            op.args[-1] = transform.shadows[value]
        else:
            varied = rule.way is Way.TRANSPOSED and transform.active.is_varied(value)
            op.args[-1] = _filled(transform, scalar(varied, value.dtype), value)
    elif rule.way is Way.REFUSED and any(map(transform.active, op.results)):
        problem = f"{rule.name} has a rule for reverse mode only, and forward mode reaches it"
        advice = "Use reverse mode, or give it a rule with adjoint.custom_jvp as well."
        transform.op("raise", [Constant(runtime.ReverseOnlyError), Constant(problem), Constant(advice)])


def forward_rule(transform: Forward, op: Op) -> None:
    _, _, tangents = _sections(op)
    for k, result in enumerate(op.results):
        if transform.has_shadow(result):
            shadow = transform.define(result, tangents[k] if tangents and result.is_scalar else transform.zeros(result))
            if tangents and result.is_array:
                transform.op("assign", [shadow, tangents[k]])


def reverse_rule(transform: Reverse, op: Op) -> None:
    rule: Rule = op.attrs["rule"]
    inputs, _, extras = _sections(op)
    seeds = [transform.take(result)[0] if transform.active(result) else None for result in op.results]
    if rule.way is Way.TRANSPOSED:
        for target, seed in zip(inputs if rule.part is Part.TANGENT else extras, seeds):
            transform.give(target, seed)
    elif any(seeds):
        call: Op = op.attrs["reverse"]
        given = [seed or _zeros(transform, result) for seed, result in zip(seeds, op.results)]
        targets = call.attrs["targets"]
        saved = [value if k in targets else transform.read(value) for k, value in enumerate(extras, 1 + len(given))]
        likes = [value.type for value in inputs]
        results = transform.op("foreign", [call.args[0], *given, *saved], likes, **call.attrs).results
        for target, cotangent in zip(inputs, results):
            transform.give(target, _strongly_zero(transform, given, cotangent))


def _strongly_zero(builder: Builder, seeds: list[Value], cotangent: Value) -> Value:
    """If the seeds are zeros, a NaN is zero times infinity. Other values stay, for their derivatives' sake."""
    if not all(seed.is_scalar for seed in seeds) or cotangent.is_array and not cotangent.ndim:
        return cotangent
    lost = builder.all([*(builder.map("equal", seed, 0) for seed in seeds), builder.map("isnan", cotangent)])
    return builder.map("where", lost, 0, cotangent)


def _zeros(transform: Reverse, like: Value) -> Value:
    zero = scalar(0, like.dtype)
    return transform.broadcast(zero, transform.shape_of(like)) if like.is_array else zero


def _lower(builder: Builder, op: Op) -> bool:
    """Replace a part by copies of its values."""
    for value, result in zip(_sections(op)[1], op.results):
        kind, attrs = ("copy", {}) if value.is_array else ("map", {"name": "positive"})
        builder.block.ops.append(Op(kind, [value], [result], attrs, position=op.position))
    return True


def reveal_rules(function: Function, level: int, mode: str) -> None:
    """After the transform, in the primal or the sweep: leave only the parts that serve derivatives further out."""

    def reveal(builder: Builder, op: Op) -> bool:
        if "armed" in op.attrs:
            return _lower(builder, op)
        _reveal(op)
        if op.attrs["rule"].serves(level, mode):
            del op.attrs["rule"]
            op.attrs.pop("isolated", None)
            op.attrs.pop("examined", None)
        return False

    _rewrite(function, reveal)


def drop_rules(function: Function) -> None:
    """When no derivative is left to take, every choice is for the plain function."""
    replaced: dict[Value, Value] = {}

    def drop(builder: Builder, op: Op) -> bool:
        part = op.attrs["rule"].part
        if part in (Part.CHOICE, Part.ACTIVE):
            replaced[op.result] = Constant(False, BOOL)
        elif op.kind == "foreign":
            _lower(builder, op)
        elif part is not Part.REVERSE:
            del op.attrs["rule"]
            return False
        return True

    _rewrite(function, drop)
    _replace(function, replaced)

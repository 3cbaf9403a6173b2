"""Expands `derive` operations into calls of derivative functions, and differentiates whole dynamic operations."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any

from adjoint.analysis.activity import Activity
from adjoint.analysis.aliases import Aliases, is_contiguous
from adjoint.ir.builder import Builder
from adjoint.ir.kinds import Request, Role
from adjoint.ir.nodes import Block, Constant, Function, Op, Value
from adjoint.ir.rewrite import free_values, substitute
from adjoint.ir.types import BOOL, OBJECT, differentiable
from adjoint.passes.structure.closures import close_functions
from adjoint.runtime.checks import require_disjoint
from adjoint.runtime.derivatives.residual import Residual, Sweep
from adjoint.runtime.derivatives.shadows import Shadows
from adjoint.transform.batch import expand_batch
from adjoint.transform.checkpoint import checkpoint_loops
from adjoint.transform.custom_rules import apply_rules, reveal_rules
from adjoint.transform.forward import forward_lanes
from adjoint.transform.mirror import Problem
from adjoint.transform.ownership import copy_shared_starts
from adjoint.transform.questions import answer_questions
from adjoint.transform.reverse import draft_sweep
from adjoint.transform.tape import attach_tape


@dataclass(frozen=True, slots=True)
class Tools:
    """What the transforms need from the rest of the compiler."""

    apply_rule: Callable[..., Any]
    # Inlines calls and optimises.
    prepare: Callable[[Function], None]
    restore: bool = True


def expand_derivatives(entry: Function, groups: Sequence[Sequence[Value]], tools: Tools) -> None:
    """Innermost first, so that an outer derivative sees only ordinary operations."""
    while pending := [(block, op) for block in entry.blocks() for op in block.ops if op.kind == "derive"]:
        block, op = next(
            pair for pair in pending if all(inner.kind != "derive" for inner in pair[1].attrs["callee"].walk())
        )
        builder = Builder(position=op.position)
        contiguous = [entry.params[k] for k in entry.contiguous]
        if op.attrs["request"].mode == "batch":
            results = expand_batch(builder, op, tools.prepare)
        else:
            results = _expand(builder, op, Aliases(entry, groups), contiguous, tools)
        at = block.ops.index(op)
        block.ops[at : at + 1] = builder.block.ops
        for function in entry.reachable():
            substitute(function.body, dict(zip(op.results, results, strict=True)))


def _expand(builder: Builder, op: Op, around: Aliases, known: Collection[Value], tools: Tools) -> list[Value]:
    function: Function = op.attrs["callee"]
    request: Request = op.attrs["request"]
    params, count = list(function.params), len(function.params)
    args, extras = op.args[:count], op.args[count:]
    inputs, arrays = params[: request.inputs], [param for param in params if param.is_array]
    groups = [
        list(group) for _, group in itertools.groupby(sorted(arrays, key=lambda p: around.of(p).serial), around.of)
    ]
    tools.prepare(function)
    contiguous = {param for param, arg in zip(params, args) if arg.is_array and is_contiguous(arg, known)}
    tangled = _separate(builder, function, groups, dict(zip(params, args)), [] if request.shared else inputs)
    exposed = [param for group in tangled for param in group]
    exposed += [param for param in arrays if request.shared and param in inputs]
    aliases = Aliases(function, (), exposed)
    if aliases.has_dynamic:
        exposed += [param for param in arrays if around.of(param) is around.world and param not in inputs]

    def analyse() -> Activity:
        outputs = function.body.yields[len(function.body.yields) - request.outputs :]
        return Activity(function, Aliases(function, (), exposed), inputs, outputs)

    apply_rules(function, request.level, request.mode, analyse, tools.prepare)
    _resolve_reshapes(function, Aliases(function, (), exposed), contiguous)
    if request.mode != "forward" and any("parallel" in inner.attrs for inner in function.walk()):
        copy_shared_starts(function, Aliases(function, (), exposed), contiguous)
    aliases = Aliases(function, (), exposed)
    for k, param in enumerate(inputs):
        if param.is_array and aliases.of(param) in aliases.boxed and not request.shared:
            args[k] = builder.emit("detach", [args[k]], param.type)
    body, results = function.body, len(function.body.yields)
    outputs = body.yields[results - request.outputs :]
    active = Activity(function, aliases, inputs, outputs)
    answer_questions(function, active)
    start = Builder()
    constant = [
        p
        for p in arrays
        if aliases.has_dynamic and differentiable(p.type) and aliases.of(p) not in aliases.boxed and p not in inputs
    ]
    [table] = start.foreign(Shadows, constant, [OBJECT], Role.DISCARDS, pure=True)
    table.name = "shadows"
    problem = Problem(
        function,
        request.mode,
        inputs,
        outputs,
        aliases,
        active,
        table,
        contiguous,
        tools.apply_rule,
        shared=request.shared,
        level=request.level,
    )
    function.doc = ", ".join(f"{p.name}: {_mark(p, active)}" for p in params if p.name and p.type != OBJECT) + "."
    if request.mode == "forward":
        lanes = [[param.like("d_") for param in inputs] for _ in range(request.width)]
        body.yields, tangents = body.yields + forward_lanes(problem, lanes), list(itertools.chain(*lanes))
        body.params, body.ops, function.name = params + tangents, start.block.ops + body.ops, function.name + "_forward"
        reveal_rules(function, request.level, request.mode)
        close_functions(function)
        return _call(builder, function, args + extras)
    sweep, saved = _split(problem, tools, start.block.ops)
    passed = {**dict(zip(params, args))}
    kept = [value for value in saved if value not in passed]
    body.yields = body.yields + kept
    returned = _call(builder, function, args)
    passed.update(zip(kept, returned[results:]))
    if request.mode == "reverse":
        return returned[:results] + _call(builder, sweep, [passed[value] for value in saved] + extras)
    op.attrs["sweep"].code = sweep
    # What the sweep takes is followed by the shapes that its seeds must have.
    lengths = [n for value in returned[results - request.outputs : results] for n in builder.shape(value)]
    return [*returned[:results], _residual(builder, op.attrs["sweep"], [passed[value] for value in saved] + lengths)]


def _mark(value: Value, active: Activity) -> str:
    return "Const" if not active(value) else "Active" if value.is_scalar else "Duplicated"


def _call(builder: Builder, function: Function, args: list[Value]) -> list[Value]:
    op = builder.op("call", args, callee=function)
    return [op.add_result(value.like()) for value in function.body.yields]


def _residual(builder: Builder, sweep: Sweep, values: list[Value]) -> Value:
    boxed = [value if value.type == OBJECT else builder.emit("box", [value], OBJECT) for value in values]
    return builder.foreign(Residual, [Constant(sweep), *boxed], [OBJECT], Role.MOVES)[0]


def _split(problem: Problem, tools: Tools, prologue: list[Op]) -> tuple[Function, list[Value]]:
    """Augment a function. Give its sweep, and the values of the function that are the sweep's first arguments."""
    function = problem.function
    draft = draft_sweep(problem)
    tape = functools.partial(attach_tape, restore=tools.restore)
    checkpoint_loops(problem, draft, tape)
    tape(problem, draft)
    function.body.ops[:0] = prologue
    for augmented in function.reachable():
        augmented.name += "_augmented"
    reveal_rules(function, problem.level, problem.mode)
    reveal_rules(draft.sweep, problem.level, problem.mode)
    close_functions(function)
    close_functions(draft.sweep)
    saved = sorted(free_values(draft.sweep.body), key=lambda value: (value not in function.params, value.serial))
    params = {value: value.like() for value in saved}
    substitute(draft.sweep.body, params)
    draft.sweep.body.params[:0] = params.values()
    return draft.sweep, saved


def _separate(
    builder: Builder, function: Function, groups: list[list[Value]], args: dict[Value, Value], private: list[Value]
) -> list[list[Value]]:
    """Of parameters that may overlap and be written: check that `private` ones do not, and give the rest."""
    alone, tangled = Aliases(function), []
    for group in groups:
        pairs = [
            (a, b)
            for a, b in itertools.combinations(group, 2)
            if alone.writes.get(alone.of(a)) or alone.writes.get(alone.of(b))
        ]
        for pair in pairs:
            if pair[0] in private or pair[1] in private:
                builder.foreign(require_disjoint, [args[param] for param in pair], [], Role.DISCARDS)
            else:
                tangled.append(list(pair))
    return tangled


def _resolve_reshapes(function: Function, aliases: Aliases, contiguous: Collection[Value]) -> None:
    """Make every reshape a view, so that a shadow copies exactly where its array does."""
    replaced: dict[Value, Value] = {}
    # Whoever gets one of these may write to it.
    escaping = {*aliases.boxed, *map(aliases.of, function.body.yields)}
    for block in list(function.blocks()):
        ops, block.ops = block.ops, []
        for op in ops:
            builder = Builder(block, op.position)
            if op.kind == "reshape" and not op.attrs.get("view"):
                array, *shape = op.args

                def view(source: Value) -> list[Value]:
                    return builder.repeat(op, [source, *shape], view=True).results

                if is_contiguous(array, contiguous):
                    op.attrs["view"] = True
                elif aliases.is_written(array) or aliases.of(array) in escaping:
                    viewable = builder.emit("viewable", op.args, BOOL)
                    [replaced[op.result]] = builder.branch(
                        viewable, lambda: view(array), lambda: view(builder.copy(array))
                    )
                    continue
                else:
                    op.args[0], op.attrs["view"] = builder.copy(array), True
            block.ops.append(op)
    for callee in function.reachable():
        substitute(callee.body, replaced)


def differentiate_dynamic(
    function: Function,
    mode: str,
    table: Value,
    varied: Collection[Value],
    groups: Sequence[Sequence[Value]],
    tools: Tools,
    level: int,
) -> None:
    """Rewrite the callee of a dynamic operation for one enclosing derivative, whose table has all the shadows."""
    typed = {op.args[0] for op in function.body.ops if op.attrs.get("entry")}
    exposed = [
        *(p for p in function.params if p.type == OBJECT and p not in typed),
        *(v for group in groups for v in group),
    ]
    mode, _, width = mode.partition(" ")

    def analyse() -> Activity:
        aliases = Aliases(function, (), exposed)
        changed = [op.result for op in function.body.ops if op.attrs.get("entry") and aliases.is_written(op.result)]
        return Activity(function, aliases, [*varied, aliases.world], [*function.body.yields, *changed])

    apply_rules(function, level, mode, analyse, tools.prepare)
    _resolve_reshapes(function, Aliases(function, (), exposed), ())
    active = analyse()
    answer_questions(function, active)
    problem = Problem(function, mode, [], [], active.aliases, active, table, (), tools.apply_rule, True, level=level)
    if mode == "forward":
        forward_lanes(problem, [[]] * int(width or 1))
        reveal_rules(function, level, mode)
        close_functions(function)
        return
    sweep, saved = _split(problem, tools, [])
    builder = Builder(function.body)
    builder.foreign(Shadows.keep, [table, _residual(builder, Sweep(code=sweep), saved)], [], Role.SHADOWS)


def unbox_parameters(function: Function, params: Collection[Value]) -> dict[Value, Value]:
    """Have a function take these parameters as objects, by whose identity it can find their shadows."""
    prologue = Builder(Block())
    unboxed: dict[Value, Value] = {}
    for param in params:
        unboxed[param] = prologue.emit("unbox", [param], param.type, entry=True)
        unboxed[param].name = param.name
    for callee in function.reachable():
        substitute(callee.body, unboxed)
    for param in params:
        param.type = OBJECT
    function.body.ops[:0] = prologue.block.ops
    return unboxed

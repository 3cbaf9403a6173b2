"""Expands `Derive` operations into calls of derivative functions, and differentiates whole dynamic operations."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Collection, Sequence

from adjoint.analysis.activity import Activity
from adjoint.analysis.aliases import Aliases, is_contiguous
from adjoint.ir.builder import Builder
from adjoint.ir.nodes import Block, Constant, Function, Op, Value
from adjoint.ir.operations import Call, Derive, DeriveMode, Detach, Role, Unbox
from adjoint.ir.rewrite import free_values, substitute, substitute_program
from adjoint.ir.types import OBJECT, differentiable
from adjoint.passes.scalar.dead import remove_dead
from adjoint.passes.scalar.simplify import simplify
from adjoint.passes.structure.closures import close_functions
from adjoint.runtime.checks import require_disjoint
from adjoint.runtime.derivatives.modes import DynamicMode
from adjoint.runtime.derivatives.residual import Residual, Sweep
from adjoint.runtime.derivatives.shadows import Shadows
from adjoint.support.immutable import immutable
from adjoint.transform.batch import expand_batch
from adjoint.transform.branch_check import Checking, check_branches
from adjoint.transform.checkpoint import checkpoint_loops
from adjoint.transform.custom_rules.preparation import apply_rules, reveal_rules
from adjoint.transform.forward import forward_lanes
from adjoint.transform.probes import answer_probes, drop_probes, has_probes
from adjoint.transform.problem import Problem, RuleCompiler
from adjoint.transform.questions import answer_questions
from adjoint.transform.reshapes import resolve_reshapes
from adjoint.transform.reverse.parallel import copy_shared_starts, parallel_loops
from adjoint.transform.reverse.sweep import draft_sweep
from adjoint.transform.reverse.tape import attach_tape
from adjoint.transform.squares import smooth_squares


@immutable
class Tools:
    """What the transforms need from the rest of the compiler."""

    apply_rule: RuleCompiler
    # Inlines calls and optimizes.
    prepare: Callable[[Function], None]
    # Whether a sweep may undo the primal's writes, rather than keep a copy of all that it reads.
    restore: bool = True
    checking: Checking = Checking.OFF


def expand_derivatives(entry: Function, groups: Sequence[Sequence[Value]], tools: Tools) -> None:
    """Innermost first, so that an outer derivative sees only ordinary operations."""
    while pending := [(block, op) for block in entry.blocks() for op in block.ops if isinstance(op, Derive)]:
        block, op = next(pair for pair in pending if not any(isinstance(i, Derive) for i in pair[1].callee.walk()))
        builder = Builder(position=op.position)
        contiguous = [entry.params[k] for k in entry.contiguous]
        if op.request.mode is DeriveMode.BATCH:
            results = expand_batch(builder, op, tools.prepare)
        else:
            results = _expand(builder, op, Aliases(entry, groups), contiguous, tools)
        at = block.ops.index(op)
        block.ops[at : at + 1] = builder.block.ops
        substitute_program(entry, dict(zip(op.results, results, strict=True)))


def _expand(builder: Builder, op: Derive, around: Aliases, known: Collection[Value], tools: Tools) -> list[Value]:
    """Emit the calls that compute the results of `op`. `around` has the aliases of the whole program."""
    function, request = op.callee, op.request
    params = list(function.params)
    args, extras = op.args[: len(params)], op.args[len(params) :]
    prologue = Builder()
    problem = _pose(builder, prologue, op, args, around, known, tools)
    described = (f"{p.name}: {_annotation(p, problem.active)}" for p in params if p.name and p.type != OBJECT)
    body, results, function.doc = function.body, len(function.body.yields), ", ".join(described) + "."
    if request.mode is DeriveMode.FORWARD:
        lanes = [[param.like("d_") for param in problem.inputs] for _ in range(request.width)]
        body.yields = body.yields + forward_lanes(problem, lanes)
        body.params, body.ops = [*params, *itertools.chain(*lanes)], prologue.block.ops + body.ops
        function.name += "_forward"
        reveal_rules(function, request.level, request.mode)
        close_functions(function)
        return _call(builder, function, args + extras)
    sweep, saved = _split(problem, tools, prologue.block.ops)
    passed = dict(zip(params, args))
    kept = [value for value in saved if value not in passed]
    body.yields = body.yields + kept
    returned = _call(builder, function, args)
    passed.update(zip(kept, returned[results:]))
    if request.mode is DeriveMode.REVERSE:
        return returned[:results] + _call(builder, sweep, [passed[value] for value in saved] + extras)
    op.sweep.code = sweep
    # What the sweep takes is followed by the shapes that its seeds must have.
    lengths = [n for value in returned[results - request.outputs : results] for n in builder.shape(value)]
    return [*returned[:results], _residual(builder, op.sweep, [passed[value] for value in saved] + lengths)]


def _pose(
    builder: Builder,
    prologue: Builder,
    op: Derive,
    args: list[Value],
    around: Aliases,
    known: Collection[Value],
    tools: Tools,
) -> Problem:
    """Get the callee of `op` ready for a transform, and analyze it.

    `builder` emits in the caller, where some of `args` are replaced. `prologue` gets what the derivative begins with.
    """
    function, request = op.callee, op.request
    params = list(function.params)
    inputs, arrays = params[: request.inputs], [param for param in params if param.is_array]
    groups = [
        list(group) for _, group in itertools.groupby(sorted(arrays, key=lambda p: around.of(p).serial), around.of)
    ]
    tools.prepare(function)
    contiguous = {param for param, arg in zip(params, args) if arg.is_array and is_contiguous(arg, known)}
    exposed = _overlapping(builder, function, groups, dict(zip(params, args)), [] if request.shared else inputs)
    exposed += [param for param in arrays if request.shared and param in inputs]
    if Aliases(function, (), exposed).has_dynamic:
        exposed += [param for param in arrays if around.of(param) is around.world and param not in inputs]

    def outputs() -> list[Value]:
        return function.body.yields[len(function.body.yields) - request.outputs :]

    def analyze() -> Activity:
        return Activity(function, Aliases(function, (), exposed), inputs, outputs())

    apply_rules(function, request.level, request.mode, analyze, tools.prepare)
    check_branches(function, analyze, inputs, tools.checking, tools.apply_rule, is_first_order=request.level == 1)
    resolve_reshapes(function, Aliases(function, (), exposed), contiguous)
    if request.mode is not DeriveMode.FORWARD and parallel_loops(function):
        copy_shared_starts(function, Aliases(function, (), exposed), contiguous)
    active = _prepared(function, inputs, analyze, contiguous, tools, request.level)
    aliases = active.aliases
    for k, param in enumerate(inputs):
        if param.is_array and aliases.of(param) in aliases.boxed and not request.shared:
            args[k] = builder.append(Detach([args[k]]), param.type).result
    answer_questions(function, active)
    unboxed = [p for p in arrays if differentiable(p.type) and aliases.of(p) not in aliases.boxed]
    constant = [p for p in unboxed if aliases.has_dynamic and p not in inputs]
    [table] = prologue.foreign(Shadows, constant, [OBJECT], Role.DISCARDS, pure=True)
    table.name = "shadows"
    problem = Problem(function, request.mode, inputs, outputs(), aliases, active, table, contiguous, tools.apply_rule)
    problem.shared, problem.level = request.shared, request.level
    return problem


def _prepared(
    function: Function,
    inputs: list[Value],
    analyze: Callable[[], Activity],
    known: Collection[Value],
    tools: Tools,
    level: int,
) -> Activity:
    """Smooth the squares of roots and answer the probes, and give the activity after that."""
    active = analyze()
    if smooth_squares(function, active, is_first_order=level == 1):
        remove_dead(function)
        active = analyze()
    if not has_probes(function):
        return active
    no_table = Constant(None)
    answer_probes(
        Problem(function, DeriveMode.FORWARD, inputs, [], active.aliases, active, no_table, known, tools.apply_rule)
    )
    if level == 1:
        drop_probes(function)
    simplify(function)
    remove_dead(function)
    return analyze()


def _annotation(value: Value, active: Activity) -> str:
    return "Const" if not active(value) else "Active" if value.is_scalar else "Duplicated"


def _call(builder: Builder, function: Function, args: list[Value]) -> list[Value]:
    op = builder.append(Call(args, callee=function))
    return [op.add_result(value.like()) for value in function.body.yields]


def _residual(builder: Builder, sweep: Sweep, values: list[Value]) -> Value:
    boxed = [value if value.type == OBJECT else builder.box(value) for value in values]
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


def _overlapping(
    builder: Builder, function: Function, groups: list[list[Value]], args: dict[Value, Value], private: list[Value]
) -> list[Value]:
    """Of parameters that may overlap and be written: check that `private` ones do not, and give the rest."""
    alone, overlapping = Aliases(function), list[Value]()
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
                overlapping += pair
    return overlapping


def differentiate_dynamic(
    function: Function,
    dynamic_mode: DynamicMode,
    table: Value,
    varied: Collection[Value],
    groups: Sequence[Sequence[Value]],
    tools: Tools,
    level: int,
) -> None:
    """Rewrite the callee of a dynamic operation for one enclosing derivative, whose table has all the shadows."""
    typed = {op.value for op in _entry_unboxes(function)}
    exposed = [
        *(p for p in function.params if p.type == OBJECT and p not in typed),
        *(v for group in groups for v in group),
    ]
    mode = DeriveMode(dynamic_mode.name)

    def analyze() -> Activity:
        aliases = Aliases(function, (), exposed)
        changed = [op.result for op in _entry_unboxes(function) if aliases.is_written(op.result)]
        return Activity(function, aliases, [*varied, aliases.world], [*function.body.yields, *changed])

    apply_rules(function, level, mode, analyze, tools.prepare)
    # Zeros in an array that is varied as a whole are most often constants.
    check_branches(
        function, analyze, varied, tools.checking, tools.apply_rule, is_first_order=level == 1, moves_zeros=False
    )
    resolve_reshapes(function, Aliases(function, (), exposed), ())
    active = _prepared(function, [], analyze, (), tools, level)
    answer_questions(function, active)
    problem = Problem(function, mode, [], [], active.aliases, active, table, (), tools.apply_rule, True, level=level)
    if mode is DeriveMode.FORWARD:
        forward_lanes(problem, [[]] * dynamic_mode.width)
        reveal_rules(function, level, mode)
        close_functions(function)
        return
    sweep, saved = _split(problem, tools, [])
    builder = Builder(function.body)
    builder.foreign(Shadows.keep, [table, _residual(builder, Sweep(code=sweep), saved)], [], Role.SHADOWS)


def _entry_unboxes(function: Function) -> list[Unbox]:
    return [op for op in function.body.ops if isinstance(op, Unbox) and op.at_entry]


def unbox_parameters(function: Function, params: Collection[Value]) -> dict[Value, Value]:
    """Have a function take these parameters as objects, by whose identity it can find their shadows."""
    prologue = Builder(Block())
    unboxed: dict[Value, Value] = {}
    for param in params:
        unboxed[param] = prologue.append(Unbox([param], at_entry=True), param.type).result
        unboxed[param].name = param.name
    substitute_program(function, unboxed)
    for param in params:
        param.type = OBJECT
    function.body.ops[:0] = prologue.block.ops
    return unboxed

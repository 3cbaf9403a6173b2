"""Makes a program raise, if it gets that far, where an active value reaches a function with no derivative."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator

from adjoint.analysis.activity import Activity
from adjoint.ir.builder import Builder
from adjoint.ir.nodes import Constant, Function, Op, Value
from adjoint.ir.operations import Box, Effect, Foreign, Map, Raise, Role
from adjoint.ir.types import OBJECT, differentiable
from adjoint.primitives.registry import partials_of, unknown
from adjoint.runtime.checks import attempt
from adjoint.support.errors import AdjointError, UnsupportedError
from adjoint.support.naming import public_name
from adjoint.support.unwinding import Refusal, landing_pad
from adjoint.transform.partials import has_rule

_ADVICE = "Write it in terms of functions that have one, or wrap the argument in adjoint.stop_gradient."


def callee_place(op: Foreign) -> int:
    """Which operand is the function that is called. Inside a `try`, it is called through `attempt`."""
    return int(op.known_function is attempt)


def callee_of(op: Foreign) -> object:
    """That function, if it is a constant. Otherwise None."""
    callee = op.args[callee_place(op)]
    return callee.value if isinstance(callee, Constant) else None


def refuse_if_opaque(builder: Builder, active: Activity, op: Map | Foreign, following: Iterable[Op]) -> None:
    """To be called before `op` is emitted. Inside a `try`, the error takes the path that leads to the handlers."""
    varied = list(filter(active.is_varied, _without_derivative(op)))
    if not (varied and any(map(active, op.results))):
        return
    function = callee_of(op) if isinstance(op, Foreign) else op.function
    if isinstance(function, Refusal):
        return
    name = public_name(function) if function else f"numpy.{op.name}" if isinstance(op, Map) else "this call"
    argument = f"`{varied[0].name}`" if varied[0].name else "an argument that is active"
    problem = f"{name} has no derivative for {argument}"
    pad = op if isinstance(op, Foreign) and callee_place(op) else _landing_pad(op, following)
    refuse(builder, pad, UnsupportedError, problem, _ADVICE)


def refuse(builder: Builder, pad: Foreign | None, error: Callable[..., AdjointError], *texts: str) -> None:
    """Raise `error(*texts)`: from a landing pad if there is one, so that cleanup code runs, and else here."""
    if pad is None:
        builder.append(Raise([Constant(error), *map(Constant, texts)]))
    elif not isinstance(callee_of(pad), Refusal):
        pad.args[callee_place(pad)] = Constant(Refusal(error, *texts))


def may_lack_derivative(function: Function) -> bool:
    """Whether a number that could be active meets an operation that has no derivative in it."""
    calls = (op for op in function.walk() if isinstance(op, Map | Foreign))
    # A comparison has no derivative, and needs none.
    calls = (op for op in calls if any(differentiable(result.type) for result in op.results))
    operands = (arg for op in calls for arg in _without_derivative(op))
    unboxed = (arg.op.args[0] if isinstance(arg.op, Box) else arg for arg in operands if not isinstance(arg, Constant))
    return any(not isinstance(arg, Constant) and arg.type != OBJECT and differentiable(arg.type) for arg in unboxed)


def missing_derivatives(function: Function) -> Iterator[tuple[str, Op]]:
    """In a differentiated function: what each refusal of `refuse_if_opaque` says, and where it is raised."""
    for op in function.walk():
        texts = [arg.value for arg in op.args[1:] if isinstance(arg, Constant)] if isinstance(op, Raise) else []
        if isinstance(op, Foreign) and isinstance(refusal := callee_of(op), Refusal):
            texts = list(refusal.texts)
        if len(texts) == 2 and texts[1] is _ADVICE:
            yield texts[0], op


def rule_landing_pads(function: Function) -> dict[Op, Foreign]:
    """For the parts of custom rules that are inside a `try`: the landing pad, which is the next call after each."""
    pads: dict[Op, Foreign] = {}
    for block in function.blocks():
        calls = (op for op in block.ops if op.effect in (Effect.ANY, Effect.REGION))
        for op, later in itertools.pairwise(calls):
            if op.rule and isinstance(later, Foreign) and callee_place(later) and len(later.arguments) == 1:
                if callee_of(later) is landing_pad or isinstance(callee_of(later), Refusal):
                    pads[op] = later
    return pads


def _landing_pad(op: Op, following: Iterable[Op]) -> Foreign | None:
    """The call, sure to run after `op`, whose failure leads to the handlers around it."""
    for later in itertools.takewhile(lambda later: not later.blocks, following):
        if isinstance(later, Foreign) and callee_of(later) is landing_pad and later.args[-1:] == op.results:
            return later
    return None


def _is_generator(operand: Value) -> bool:
    """The only objects that a typed call gets, other than those made for it, are random generators."""
    source = operand.op
    made = isinstance(source, Box) or isinstance(source, Foreign) and source.role is Role.MOVES
    return operand.type == OBJECT and not made


def _without_derivative(op: Map | Foreign) -> list[Value]:
    """The operands for which an operation has a derivative that nobody knows."""
    if isinstance(op, Map) and has_rule(op):
        return [arg for arg, partial in zip(op.args, partials_of(op) or ()) if partial is unknown]
    computes = isinstance(op, Map) or op.role is Role.COMPUTES
    return [arg for arg in op.args if computes and not _is_generator(arg)]

"""Answers the questions of `runtime/derivatives/probes.py` for one derivative, before it is taken.

A probe is one more lane of forward mode, which covers only what the probed arrays depend on.
"""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np

from adjoint.analysis.activity import Activity
from adjoint.ir.builder import integer, scalar
from adjoint.ir.nodes import Function, Op, Value
from adjoint.ir.operations import Assign, Box, DynamicCall, Foreign, Map, Role, Unbox
from adjoint.ir.rewrite import rewrite_program, substitute_program
from adjoint.runtime.derivatives.probes import JUMPING, count_switches, irregular, probe
from adjoint.transform.forward import Forward
from adjoint.transform.problem import Problem
from adjoint.transform.refusals import callee_of

_SURELY_FINITE = "isnan", "isinf", "isfinite"


def _asks(op: Op, *questions: Any) -> bool:
    return isinstance(op, Foreign) and any(callee_of(op) is question for question in questions)


def has_probes(function: Function) -> bool:
    return any(_asks(op, probe, count_switches) for op in function.walk())


def _direction(value: Any, start: int) -> Any:
    sizes = np.abs(value) + 1
    return sizes * irregular(start + np.arange(np.size(value)).reshape(np.shape(value)) if np.ndim(value) else start)


class _Probing(Forward):
    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self.tangents: dict[Op, Value] = {}

    def compute(self, op: Op) -> None:
        if _asks(op, probe) and op.args[-1] in self.shadows:
            self.tangents[op] = self.shadows[op.args[-1]]
        super().compute(op)

    def _follow(self, op: Op) -> None:
        """The table of shadows belongs to the derivative itself. What comes out of an object is one more input."""
        if isinstance(op, Unbox) and self.has_shadow(op.result):
            self._move(op.result)
        elif not (isinstance(op, Box | Unbox | DynamicCall) or isinstance(op, Foreign) and op.role is Role.FORMATS):
            super()._follow(op)

    def _move(self, value: Value) -> None:
        """Give an input a tangent in proportion to its size."""
        self.shadows[value] = self.zeros(value)
        if value.is_scalar or value.is_array:
            tangent = self.cast(self.problem.apply_rule(self, _direction, value, 997 * len(self.shadows)), value.dtype)
            if value.is_array:
                self.append(Assign([self.shadows[value], tangent]))
            else:
                self.shadows[value] = tangent

    def push(self) -> None:
        seeds = self.block
        for param in filter(self.has_shadow, self.problem.inputs):
            self._move(param)
        self.run()
        self.problem.function.body.ops[:0] = seeds.ops


def _is_switch(op: Op, active: Activity) -> bool:
    if not any(map(active.is_varied, op.args)) or _asks(op, probe, count_switches):
        return False
    if isinstance(op, Map):
        return op.name in JUMPING or op.result.dtype.kind not in "fc" and op.name not in _SURELY_FINITE
    return isinstance(op, Foreign) and op.role is Role.DISCARDS and any(v.is_array or v.is_scalar for v in op.results)


def _switch_counts(function: Function, active: Activity) -> dict[Op, int]:
    """1 for the second of two counts with a switch between them."""
    counts, stretches = dict[Op, int](), list[list[Op]]()
    for op in function.walk():
        if not _asks(op, count_switches):
            for stretch in stretches:
                stretch.append(op)
        elif not op.args[-1].is_array:
            stretches.append([])
        elif stretches:
            between = stretches.pop()
            counts[op] = any(_is_switch(one, active) for one in between)
    return counts


def answer_probes(problem: Problem) -> None:
    """Count the switches, and add this derivative's share to each probe, which stays for those further out."""
    function, active = problem.function, problem.active
    counts = _switch_counts(function, active)
    probed = {op: op.args[-1] for op in function.walk() if _asks(op, probe) and active.is_varied(op.args[-1])}
    if not any(active(array) or sum(arg.is_array for arg in op.args) > 1 for op, array in probed.items()):
        # Neither this derivative nor one further in depends on what is probed.
        probed = {}
    lane = active.toward(probed.values())
    # The rules of the user's have been chosen for the derivative itself, and may lack forward mode.
    has_rules = any(
        isinstance(op, Foreign) and op.applies_rule and any(map(lane, op.results)) for op in function.walk()
    )
    probing = _Probing(dataclasses.replace(problem, active=lane, outputs=list(probed.values())))
    if probed and not has_rules:
        probing.push()
    replaced: dict[Value, Value] = {}
    for builder, op in rewrite_program(function):
        if _asks(op, count_switches):
            replaced[op.result] = integer(counts.get(op, 0))
        elif op in probed:
            share = probing.tangents.get(op) or scalar(np.nan, op.result.dtype)
            # Further out, the same probe then finds the second derivative too.
            op.args += [builder.map("add", op.args[-1], share)] if op in probing.tangents else []
            answer = op.results.pop()
            op.add_result(answer.like())
            builder.keep(op)
            builder.append(Map([op.result, share], name="add")).add_result(answer)
        else:
            builder.keep(op)
    substitute_program(function, replaced)


def drop_probes(function: Function) -> None:
    """When no derivative is left to take, nothing more is added to the answers."""
    if not has_probes(function):
        return
    replaced: dict[Value, Value] = {}
    for builder, op in rewrite_program(function):
        if _asks(op, probe):
            zero = scalar(0, op.result.dtype)
            replaced[op.result] = builder.broadcast(zero, builder.shape(op.args[-1]))
        elif _asks(op, count_switches):
            replaced[op.result] = integer(0)
        else:
            builder.keep(op)
    substitute_program(function, replaced)

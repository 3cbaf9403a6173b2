"""Gives the primal's arrays the shadows, filled with zeros, in which the sweep adds up their cotangents.

A scalar, and an array that is only ever read whole, has its cotangent by value and needs none.
"""

from __future__ import annotations

from adjoint.analysis.aliases import is_memory
from adjoint.ir.nodes import Function, Op, Value
from adjoint.ir.operations import Alloc, Box, Unbox, ZerosLike
from adjoint.ir.types import Array, Scalar, Stack
from adjoint.transform.problem import Problem
from adjoint.transform.reverse.by_value import arrays_by_value, passable_classes
from adjoint.transform.reverse.draft import Draft
from adjoint.transform.shadowing import Shadowing, holds_objects


class Augmentation(Shadowing):
    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self.immutable = passable_classes(problem)
        passed = (target for op in problem.function.walk() for _, target in op.flows())
        self.passed_alone = {value for value in passed if value.is_array and self.aliases.of(value) in self.immutable}
        self.by_value = arrays_by_value(problem, self.passed_alone, self.immutable)
        # The operations of each block as they were without shadows, and the block that defines each of their values.
        self.primal = {block: list(block.ops) for block in problem.function.blocks()}
        self.homes = {value: block for block, ops in self.primal.items() for op in ops for value in op.results}
        self.homes.update({param: block for block in self.primal for param in block.params})

    def has_shadow(self, value: Value) -> bool:
        return is_memory(value) and self.active(value) and value not in self.by_value and not holds_objects(value)

    def compute(self, op: Op) -> None:
        holds_pointers = any(isinstance(v.type, Stack) and not isinstance(v.type.item, Scalar) for v in op.args[:1])
        if holds_pointers:
            if self.has_shadow(op.args[0]):
                mirrored = self.repeat(op, [self.shadow(arg) for arg in op.args], "d_")
                for result, shadow in zip(op.results, mirrored.results):
                    self.define(result, shadow)
        elif not isinstance(op, Box | Unbox):
            for result in filter(self.has_shadow, op.results):
                self.define(result, self.zeros(result))

    def empty_draft(self) -> Draft:
        """After `run`: a draft that knows the shadows, and has no operations yet."""
        draft = Draft(Function(self.problem.function.name + "_reverse"), shadow_of=self.shadows)
        draft.shadows = {*self.shadows.values(), *self.cells.values()}
        shared = self.aliases.merged - self.immutable
        for value, shadow in self.shadows.items():
            is_fresh = isinstance(shadow.type, Array) and isinstance(shadow.op, Alloc | ZerosLike)
            if is_fresh and self.aliases.of(value) not in shared:
                draft.deferred.add(shadow)
        return draft

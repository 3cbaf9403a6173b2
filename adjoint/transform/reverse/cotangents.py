"""Keeps the cotangents while a sweep is written: adds terms to them, and takes their sums."""

from __future__ import annotations

import functools
from collections import defaultdict

from adjoint.ir.builder import Builder, integer
from adjoint.ir.nodes import Block, Constant, Op, Value, is_constant
from adjoint.ir.operations import Accumulate, Assign, DeriveMode, Dim, ReadPrimal, SumTo
from adjoint.passes.scalar.algebra import simplify_dim
from adjoint.transform.partials import zero_of
from adjoint.transform.reverse.augment import Augmentation

# The terms of a cotangent. Those under None have the value's own shape; those under an operation have the shape to
# which it broadcast the value. Summing them down is put off, so that chains of elementwise operations stay fusable.
Terms = dict[Op | None, Value]


class Cotangents(Builder):
    """Emits into the sweep of a function that has been augmented."""

    def __init__(self, augmented: Augmentation) -> None:
        self.draft = augmented.empty_draft()
        super().__init__(self.draft.sweep.body)
        self.augmented, self.problem = augmented, augmented.problem
        self.active, self.shadows = augmented.active, augmented.shadows
        # Whether the sweep may run more than once, and so must leave the shadows at zero.
        self.reusable = self.problem.mode is DeriveMode.SPLIT
        self.terms: dict[Value, Terms] = defaultdict(dict)
        # Terms for shadows, held back so that those for the same view are added to it in one pass.
        self.postponed: dict[tuple[Value, Op | None], Value] = {}

    def is_passed_by_value(self, value: Value) -> bool:
        """Whether the reverse of a region or a call passes this value's cotangent on."""
        return (value.is_scalar or value in self.augmented.passed_alone) and self.active(value)

    def shape_of(self, array: Value) -> list[Value]:
        """An array's shape, asked of it in the primal."""
        home = self.augmented.homes.get(array)
        if home is None:
            return [integer(0)] * array.ndim
        with self.inside(Block()) as asked:
            shape = self.shape(array)
        at = home.ops.index(array.op) + 1 if array.op else 0
        home.ops[at:at] = asked.ops
        return [isinstance(length.op, Dim) and simplify_dim(length.op) or length for length in shape]

    def read(self, value: Value) -> Value:
        """A value as it was at the matching point of the primal."""
        return self.append(ReadPrimal([value]), value.type).result if value.is_array else value

    def add_term(self, target: Value, term: Value | None, broadcast_by: Op | None = None) -> None:
        """Add to the cotangent of `target`. The term has its shape, or that to which an operation broadcast it."""
        if term is None or isinstance(target, Constant) or not self.active(target) or is_constant(term, 0):
            return
        if target in self.shadows:
            earlier = self.postponed.get((target, broadcast_by))
            self.postponed[target, broadcast_by] = self.map("add", earlier, term) if earlier else term
            return
        if target.is_scalar:
            term, broadcast_by = self.total(term), None
        terms = self.terms[target]
        total = terms[broadcast_by] = self.map("add", terms[broadcast_by], term) if broadcast_by in terms else term
        if target.name and total is not term:
            total.name = "d_" + target.name

    def flush(self) -> None:
        for (target, _), term in self.postponed.items():
            self.append(Accumulate([self.shadows[target], term], sums=True))
        self.postponed.clear()

    def take(self, value: Value) -> Value | None:
        """A value's whole cotangent, at the place where the value is made; None for zero."""
        if value in self.shadows:
            shadow = self.shadows[value]
            return shadow if not self.reusable or shadow in self.draft.deferred else self.drain(shadow)
        parts = [
            self.append(SumTo([term, *self.shape_of(value)]), value.type).result if broadcast_by else term
            for broadcast_by, term in self.terms.pop(value, {}).items()
        ]
        return functools.reduce(functools.partial(self.map, "add"), parts) if parts else None

    def take_unsummed(self, value: Value) -> tuple[Value | None, Op | None]:
        """The same, but a single term stays as it is, and comes with the operation that broadcast the value."""
        if len(self.terms.get(value, ())) != 1:
            return self.take(value), None
        [(broadcast_by, term)] = self.terms.pop(value).items()
        return term, broadcast_by

    def take_or_zeros(self, value: Value) -> Value:
        d = self.take(value)
        return d or (zero_of(value) if value.is_scalar else self.alloc(self.shape_of(value), value.dtype, zero=True))

    def clear(self, shadow: Value) -> None:
        self.append(Assign([shadow, zero_of(shadow)]))

    def drain(self, shadow: Value) -> Value:
        """Give the contents of a shadow, and leave it at zero."""
        contents = self.copy(shadow)
        self.clear(shadow)
        return contents

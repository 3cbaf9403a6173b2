"""Writes integer values as linear combinations, so that the difference of two can be seen to be a constant."""

from __future__ import annotations

from collections import Counter

from adjoint.ir.nodes import Constant, Value
from adjoint.ir.operations import is_map
from adjoint.support.immutable import immutable


@immutable
class Linear:
    """A constant, and a multiple of each of some values."""

    terms: tuple[tuple[Value, int], ...] = ()
    constant: int = 0

    def __add__(self, other: Linear) -> Linear:
        terms = Counter(dict(self.terms))
        terms.update(dict(other.terms))
        kept = sorted(((value, k) for value, k in terms.items() if k), key=lambda term: term[0].serial)
        return Linear(tuple(kept), self.constant + other.constant)

    def __sub__(self, other: Linear) -> Linear:
        return self + other * -1

    def __mul__(self, factor: int) -> Linear:
        return Linear(tuple((value, k * factor) for value, k in self.terms if factor), self.constant * factor)

    @property
    def known(self) -> int | None:
        return None if self.terms else self.constant


def atom(value: Value) -> Linear:
    return Linear((), value.value) if isinstance(value, Constant) else Linear(((value, 1),))


def expand(value: Value, depth: int = 6) -> Linear:
    """An integer in terms of those from which it is added and subtracted, up to `depth` operations back."""
    op = value.op
    if not is_map(op, "add", "subtract") or not depth:
        return atom(value)
    a, b = (expand(arg, depth - 1) for arg in op.args)
    return a + b if op.name == "add" else a - b

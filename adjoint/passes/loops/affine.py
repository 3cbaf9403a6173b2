"""Expresses the integers in a loop's body as affine functions of the iteration number.

Such an integer changes by the same amount in each iteration, so its extremes are in the first and the last. In a loop
over `%i`, the index `(%i + 1) * %n + 2` has the form `first = %n + 2, slope = %n`.
"""

from __future__ import annotations

from adjoint.analysis.linear import Linear, atom
from adjoint.ir.builder import Builder, integer
from adjoint.ir.elementwise import Name
from adjoint.ir.nodes import Constant, Value
from adjoint.ir.operations import Loop, Map
from adjoint.ir.rewrite import definitions
from adjoint.ir.types import INT
from adjoint.support.immutable import immutable

# With a trip count below the first and a slope below the second, no index wraps around between the ends of a loop.
MOST_TRIPS, STEEPEST = 2**32, 2**30
# Without a limit, the forms of a long sum would take quadratic space.
MOST_TERMS = 16


def _is_small(linear: Linear) -> bool:
    factors = linear.constant, *(k for _, k in linear.terms)
    return len(linear.terms) <= MOST_TERMS and all(abs(k) < STEEPEST for k in factors)


@immutable
class Affine:
    """`first + slope * iteration`."""

    first: Linear
    slope: Linear = Linear()

    def offset_from(self, other: Affine) -> int | None:
        """By how much this is larger than another form in every iteration, if that is known."""
        same = self.slope == other.slope and self.first.terms == other.first.terms
        return self.first.constant - other.first.constant if same else None


class AffineForms:
    """The affine forms in a loop that counts from 0. The builder `before` emits the invariant values that they need."""

    def __init__(self, before: Builder, loop: Loop) -> None:
        self.before, self.trips = before, loop.stop
        # The values that the body defines.
        self.inner = set(definitions(loop.body))
        self._forms: dict[Value, Affine | None] = {loop.index: Affine(Linear(), Linear((), 1))}
        self._values: dict[Linear, Value] = {}
        self._atoms: dict[tuple[object, ...], Linear] = {}

    def of(self, value: Value) -> Affine | None:
        # A chain of additions may be longer than Python's stack is deep.
        pending = [value]
        while pending:
            top = pending.pop()
            if top in self._forms:
                continue
            op = self._formula(top)
            if missing := [arg for arg in (op.args if op else ()) if arg not in self._forms]:
                pending += top, *reversed(missing)
                continue
            found = self._derive(op) if op else None
            if found is None or not (_is_small(found.first) and _is_small(found.slope)):
                small = top.type == INT and _is_small(atom(top))
                found = Affine(atom(top)) if small and top not in self.inner else None
            self._forms[top] = found
        return self._forms[value]

    def _formula(self, value: Value) -> Map | None:
        """The operation that computes an integer, if its operands are worth following."""
        op = value.op
        if value.type != INT or not isinstance(op, Map) or op.name == "external":
            return None
        is_offset = op.name in ("add", "subtract") and isinstance(op.args[1], Constant)
        return op if value in self.inner or is_offset else None

    def _derive(self, op: Map) -> Affine | None:
        forms = [form for arg in op.args if (form := self._forms[arg])]
        if len(forms) < len(op.args):
            return None
        a, b = forms[0], forms[-1]
        if op.name in ("add", "subtract"):
            sign = 1 if op.name == "add" else -1
            return Affine(a.first + b.first * sign, a.slope + b.slope * sign)
        if op.name == "negative":
            return Affine(a.first * -1, a.slope * -1)
        if op.name == "multiply" and 0 in (a.slope.known, b.slope.known):
            a, b = (a, b) if b.slope.known == 0 else (b, a)
            return Affine(self._product(a.first, b.first), self._product(a.slope, b.first))
        if all(form.slope.known == 0 for form in forms):
            return Affine(self._apply(op.name, *(form.first for form in forms)))
        return None

    def _product(self, a: Linear, b: Linear) -> Linear:
        if a.known is not None or b.known is not None:
            return b * a.constant if a.known is not None else a * b.constant
        # Multiplied out, (i + 1) * n + 1 and (i + 1) * n are plainly neighbours.
        return self._apply("multiply", Linear(a.terms), b) + b * a.constant

    def _apply(self, name: Name, *args: Linear) -> Linear:
        if (name, *args) not in self._atoms:
            self._atoms[name, *args] = atom(self.before.map(name, *map(self.value, args)))
        return self._atoms[name, *args]

    def value(self, linear: Linear) -> Value:
        """Compute a sum before the loop, once."""
        if not linear.terms:
            return integer(linear.constant)
        if linear not in self._values:
            (last, k), rest = linear.terms[-1], Linear(linear.terms[:-1])
            if linear.constant:
                found = self.before.map("add", self.value(Linear(linear.terms)), linear.constant)
            else:
                found = last if k == 1 else self.before.map("multiply", last, k)
                found = self.before.map("add", self.value(rest), found) if rest.terms else found
            self._values[linear] = found
        return self._values[linear]

    def ends(self, form: Affine) -> tuple[Value, Value]:
        """The lowest and the highest value of a form, if the loop runs at all."""
        first = self.value(form.first)
        # A constant count stays a term too, since its multiples may not fit in 64 bits.
        last = self.value(form.first + self._product(form.slope, Linear(((self.trips, 1),), -1)))
        if form.slope.known is None:
            return self.before.map("minimum", first, last), self.before.map("maximum", first, last)
        return (first, last) if form.slope.constant >= 0 else (last, first)

    def invariants(self, form: Affine) -> tuple[Value, Value]:
        """What `at` needs from before the loop. Ask for them early if `at` comes when `before` is finished."""
        return self.value(Linear(form.first.terms)), self.value(form.slope)

    def at(self, builder: Builder, form: Affine, iteration: Value) -> Value:
        """The value of a form in one iteration. It must be known not to wrap around."""
        value, slope = self.invariants(form)
        if form.slope.known != 0:
            value = builder.map("add", value, builder.map("multiply", iteration, slope, no_wrap=True))
        return builder.map("add", value, form.first.constant) if form.first.constant else value

"""Keeps the slope and curvature at zero of the square of a root, a modulus or a norm.

There the root has no slope, or an infinite one, and the square has the slope zero, so the chain rule finds nothing.
Each value that comes from a root gets a twin that holds its square, and which is stored and moved as the value is.

    r = sqrt s                r = sqrt s
    store a, i, r             store a, i, r; store a', i, s
    x = load a, j       =>    x = load a, j; x' = load a', j
    p = multiply k, x         p = multiply k, x
    q = multiply p, x         q = where x == 0, k * x', p * x
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from adjoint.analysis.activity import Activity, closure
from adjoint.ir.builder import FALSE, Builder, scalar
from adjoint.ir.elementwise import Name
from adjoint.ir.nodes import Constant, Function, Op, Value, identity, is_constant
from adjoint.ir.operations import (
    Accumulate,
    Alloc,
    Assign,
    Call,
    Copy,
    Increment,
    Load,
    Loop,
    Map,
    NewStack,
    Pop,
    Primitive,
    Push,
    Reduce,
    Store,
    View,
    ZerosLike,
    is_map,
)
from adjoint.ir.rewrite import within
from adjoint.ir.types import OBJECT, Stack
from adjoint.transform.twins import Twinner, overlapping_entries

_MODULI: tuple[Name, ...] = "absolute", "fabs", "hypot"
# The second derivative at zero of even functions whose value there is 1.
_EVEN: dict[Name, float] = {"cos": -1.0, "cosh": 1.0}
# These start from zero with the slope 1.
_ODD: tuple[Name, ...] = "sin", "tan", "sinh", "tanh", "arcsin", "arctan", "arcsinh", "arctanh"
_SCALING: tuple[Name, ...] = "multiply", "divide", "negative", "positive", "cast"
# How many operations back a factor is looked for.
_REACH = 8


def _is_square(op: Op | None) -> bool:
    return is_map(op, "square") or is_map(op, "power") and is_constant(op.args[1], 2)


def _has_no_slope_at_zero(value: Value) -> bool:
    """Whether a value is plainly a sum of squares."""
    op = value.op
    if isinstance(value, Constant):
        return bool(value.value.imag == 0 and value.value.real >= 0)
    if is_map(op, "add", "cast", "positive") or isinstance(op, Reduce | Copy):
        return all(map(_has_no_slope_at_zero, op.args))
    return _is_square(op) or is_map(op, "multiply") and op.args[0] is op.args[1]


def _is_root(op: Op, is_first_order: bool) -> bool:
    if is_map(op, "sqrt") or is_map(op, "power") and is_constant(op.args[1], 0.5):
        return not (is_first_order and _has_no_slope_at_zero(op.args[0]))
    return is_map(op, *_MODULI) and not is_first_order


def _is_real(value: Value) -> bool:
    item = value.type.item if isinstance(value.type, Stack) else value.type
    return getattr(getattr(item, "dtype", None), "kind", "") == "f"


def _moves(op: Op) -> bool:
    """Whether the same operation on squares gives the squares of what this one gives."""
    is_gathering = isinstance(op, Primitive) and op.name in ("taken_rows", "masked_rows")
    is_plain = isinstance(op, Load | View | Copy | Store | Assign | Push | Pop | Alloc | ZerosLike)
    return is_gathering or is_plain or isinstance(op, NewStack) and not op.tape


def _carries(op: Op, active: Activity, is_first_order: bool) -> bool:
    """Whether the result is a root if an operand is. First derivatives are common, and pay for no copy of memory."""
    if is_first_order:
        is_written = any(value.is_array and active.aliases.is_written(value) for value in (*op.args, *op.results))
        return not is_written and (is_map(op, *_SCALING) or isinstance(op, Load | View | Copy))
    if is_map(op, "add", "subtract"):
        return not all(map(active.is_varied, op.args))
    is_choice = is_map(op, "where", "minimum", "maximum") or isinstance(op, Reduce) and op.name in ("min", "max")
    return is_choice or is_map(op, *_SCALING, *_ODD) or _moves(op) or any(op.flows())


class _Plan:
    """Which values come from roots, and which operations square them."""

    def __init__(self, function: Function, active: Activity, roots: set[Op], is_first_order: bool) -> None:
        self.aliases = aliases = active.aliases
        self.roots, self.carriers = roots, set[Op]()
        self.places = {op: k for k, op in enumerate(function.walk())}
        # For each class of memory, the places of the operations that write it, and of the loops around those.
        self.writes: dict[Value, list[int]] = defaultdict(list)
        edges, lost = list[tuple[Value, Value, Op]](), overlapping_entries(function, aliases)
        for op, place in self.places.items():
            for inner in within(op) if isinstance(op, Loop | Call) else (op,):
                for value in inner.writes():
                    self.writes[aliases.of(value)].append(place)
            if not _moves(op) and not isinstance(op, Increment | Accumulate) and not any(op.flows()):
                lost += *op.writes(), *(value for value in op.results if isinstance(value.type, Stack))
            lost += [value for value in (*op.args, *op.results) if value.is_array and not _is_real(value)]
            if _carries(op, active, is_first_order):
                self.carriers.add(op)
                edges += [(s, t, op) for s, t in active.dependences(op) if _is_real(s) and _is_real(t)]
        excluded = {*map(aliases.of, lost), *aliases.boxed, aliases.world}
        forward: dict[Value, list[Value]] = defaultdict(list)
        for source, target, _ in edges:
            forward[aliases.of(source)] += [aliases.of(target)] * (aliases.of(target) not in excluded)
        self.rooted = closure({aliases.of(op.result) for op in roots} - excluded, forward)
        self.squares = {op: found for op in function.walk() if (found := self._squared(op)) and active(op.result)}
        edges += [(op.args[k], op.result, op) for op in roots if is_map(op, *_MODULI) for k in range(len(op.args))]
        backward: dict[Value, list[Value]] = defaultdict(list)
        for source, target, op in edges:
            # What is not a root is squared where it is used, but a region has no place for that.
            if self.is_rooted(source) or any(op.flows()) and not isinstance(source, Constant):
                backward[aliases.of(target)].append(aliases.of(source))
        self.needed = closure((aliases.of(first) for first, _ in self.squares.values()), backward)

    def is_rooted(self, value: Value) -> bool:
        return self.aliases.of(value) in self.rooted

    def is_needed(self, value: Value) -> bool:
        return value.type != OBJECT and self.aliases.of(value) in self.needed

    def _squared(self, op: Op) -> tuple[Value, Value] | None:
        """The root that an operation squares, as each of two operands has it."""
        if _is_square(op) or is_map(op, *_EVEN):
            return (op.args[0], op.args[0]) if self.is_rooted(op.args[0]) else None
        if not is_map(op, "multiply") or not all(map(self.is_rooted, op.args)):
            return None
        firsts, lasts = (list(self._factors(arg, op, _REACH)) for arg in op.args)
        return next(((a, b) for a in firsts for b in lasts if self._are_alike(a, b, op, _REACH)), None)

    def _is_unchanged(self, op: Op, until: Op) -> bool:
        arrays = (self.aliases.of(value) for value in (*op.args, *op.results) if value.is_array)
        return not any(self.places[op] < k < self.places[until] for array in arrays for k in self.writes[array])

    def parts(self, value: Value, until: Op) -> list[Value]:
        """The operands of which a value is a multiple."""
        op = value.op
        if not (is_map(op, *_SCALING) or isinstance(op, Copy)) or not self._is_unchanged(op, until):
            return []
        return op.args[:1] if is_map(op, "divide") else op.args

    def _factors(self, value: Value, until: Op, reach: int) -> Iterator[Value]:
        if reach and self.is_rooted(value):
            yield value
            for part in dict.fromkeys(self.parts(value, until)):
                yield from self._factors(part, until, reach - 1)

    def _are_alike(self, a: Value, b: Value, until: Op, reach: int) -> bool:
        """Whether two values are surely equal, as far as a look `reach` operations back shows."""
        first, last = a.op, b.op
        if identity(a) == identity(b):
            return True
        if not (reach and isinstance(first, Map | Reduce | Load | View) and last and type(first) is type(last)):
            return False
        is_same = first.attributes() == last.attributes() and a.type == b.type and len(first.args) == len(last.args)
        is_same = is_same and self._is_unchanged(first, until) and self._is_unchanged(last, until)
        return is_same and all(self._are_alike(x, y, until, reach - 1) for x, y in zip(first.args, last.args))


def _plainly(builder: Builder, value: Value, number: int = 0) -> Value:
    return builder.map("multiply", value, value)


class _Squarer(Twinner):
    def __init__(self, function: Function, plan: _Plan) -> None:
        super().__init__(function, plan.aliases, plan.is_needed, plan.squares, self._replace)
        self.plan = plan

    def twin(self, value: Value) -> Value:
        if isinstance(value, Constant) and value.is_scalar and _is_real(value):
            return scalar(value.value * value.value, value.dtype)
        return super().twin(value)

    def _square(self, builder: Builder, value: Value) -> Value:
        is_known = value in self.twins or isinstance(value, Constant) and value.is_scalar or not _is_real(value)
        return self.twin(value) if is_known else _plainly(builder, value)

    def follow(self, builder: Builder, op: Op) -> None:
        if isinstance(op, Increment):
            builder.store(self.twins[op.array], op.args[1:-1], _plainly(builder, builder.load(op.array, op.args[1:-1])))
        elif isinstance(op, Accumulate):
            builder.append(Assign([self.twins[op.array], _plainly(builder, op.array)]))
        elif _moves(op) and all(map(self.plan.is_rooted, op.results)):
            args = op.args if isinstance(op, ZerosLike) else [self._square(builder, arg) for arg in op.args]
            self.twins.update(zip(op.results, builder.repeat(op, args, "squared_").results))
        else:
            for result in filter(self.is_needed, op.results):
                self.bind(builder, result, self._computed(builder, op, result))

    def _computed(self, builder: Builder, op: Op, result: Value) -> Value:
        plan, plain = self.plan, _plainly(builder, result)
        if op in plan.roots and not is_map(op, *_MODULI):
            return builder.map("positive", op.args[0])
        if op not in plan.roots and (op not in plan.carriers or not any(map(plan.is_rooted, op.args))):
            return plain
        squares = [self._square(builder, arg) for arg in op.args]
        if is_map(op, "where", "divide", "cast"):
            return builder.repeat(op, squares, "squared_").result
        if is_map(op, "multiply", "hypot"):
            return builder.map("scale" if op.name == "multiply" else "add", *squares)
        if isinstance(op, Reduce):
            # If the extreme is zero, its square is the least.
            least = builder.repeat(op, squares, "squared_")
            least.name, exact, decisive = "min", least.result, result
        elif is_map(op, "minimum", "maximum"):
            exact, decisive = builder.map("minimum", *squares), result
        elif is_map(op, "add", "subtract"):
            place = int(not plan.is_rooted(op.args[0]))
            exact, decisive = squares[place], op.args[1 - place]
        else:
            exact, decisive = squares[0], op.args[0]
        return builder.map("where", builder.map("equal", decisive, 0.0), exact, plain)

    def _factor(self, builder: Builder, value: Value, root: Value, until: Op, reach: int = _REACH) -> Value | None:
        """What a root is multiplied by in a value."""
        if value is root:
            return scalar(1, value.dtype)
        for k, part in enumerate(self.plan.parts(value, until) if reach else ()):
            if (found := self._factor(builder, part, root, until, reach - 1)) is not None:
                if not isinstance(op := value.op, Map) or op.name == "cast":
                    return builder.cast(found, value.dtype)
                return builder.map(op.name, *op.args[:k], found, *op.args[k + 1 :])
        return None

    def _replace(self, builder: Builder, op: Op, extra: Value) -> Value:
        assert isinstance(op, Map)
        roots = self.plan.squares[op]
        exact = builder.cast(self.twins[roots[0]], op.result.dtype)
        if op.name in _EVEN:
            exact = builder.map("add", builder.map("multiply", exact, _EVEN[op.name] / 2), 1.0)
        for arg, root in zip(op.args, roots) if op.name == "multiply" else ():
            exact = builder.map("scale", self._factor(builder, arg, root, op) or arg, exact)
        # All that has been emitted since `op` means the plain result.
        result = op.results.pop()
        plain = op.add_result(result.like())
        for later in builder.block.ops[builder.block.ops.index(op) + 1 :]:
            later.args = [plain if arg is result else arg for arg in later.args]
        # A factor that is not finite leaves NaN, as it did.
        chosen = builder.map("bitwise_and", builder.map("equal", roots[0], 0.0), builder.map("equal", plain, exact))
        builder.append(Map([chosen, exact, plain], name="where")).add_result(result)
        return extra


def smooth_squares(function: Function, active: Activity, is_first_order: bool) -> bool:
    """Give whether anything has changed. What this emits in vain is dead code."""
    roots = {op for op in function.walk() if _is_root(op, is_first_order) and _is_real(op.result) and active(op.result)}
    if not roots or not (plan := _Plan(function, active, roots, is_first_order)).squares:
        return False
    _Squarer(function, plan).run(None, _plainly, FALSE)
    return True

"""What both modes share: running the primal with shadows that follow its views, branches, calls and objects."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from adjoint.analysis.activity import Activity
from adjoint.analysis.aliases import Aliases, is_contiguous
from adjoint.ir.builder import Builder, scalar
from adjoint.ir.kinds import Effect, Role, effect
from adjoint.ir.nodes import Block, Constant, Function, Op, Value, is_constant, placeholder
from adjoint.ir.types import BOOL, OBJECT, Array, Stack
from adjoint.passes.scalar.algebra import simplify_dim
from adjoint.primitives.registry import partials_of, unknown
from adjoint.runtime.checks import attempt
from adjoint.runtime.derivatives.shadows import Shadows
from adjoint.runtime.unwinding import Refusal, landing_pad
from adjoint.support.errors import UnsupportedError
from adjoint.support.naming import public_name
from adjoint.transform.custom_rules import begin_rule

# Elementwise functions that are linear over the reals, and which the transforms know themselves.
LINEAR = frozenset(["cast", "real", "imag", "conjugate", "where", "complex"])


@dataclass(slots=True)
class Problem:
    """A closed function to differentiate, with all that is known about it."""

    function: Function
    mode: str
    inputs: list[Value]
    outputs: list[Value]
    aliases: Aliases
    active: Activity
    table: Value
    contiguous: Collection[Value]
    # Emits what a rule computes: (builder, rule, *operands).
    apply_rule: Callable[..., Any]
    # Whether the table belongs to a derivative further out, of which this function is a dynamic operation.
    nested: bool = False
    # Whether inputs that overlap have shadows that overlap.
    shared: bool = False
    # Which of a batch of tangents this is, and how many there are.
    lane: int = 0
    width: int = 1
    # Which derivative this is, counted from the outermost.
    level: int = 0


class Mirror(Builder):
    """Rewrites a function in place. A subclass says which values have shadows, and handles what computes."""

    def __init__(self, problem: Problem) -> None:
        super().__init__()
        self.problem, self.active, self.aliases = problem, problem.active, problem.aliases
        self.shadows: dict[Value, Value] = {}
        # The shadows of the numbers that `box` and `unbox` handle.
        self.cells: dict[Op, Value] = {}
        # The arrays that regions pass on without their shadows, each of which starts a shadow of its own.
        self.apart: set[Value] = set()
        # How many parameters and results each function had before it gained shadows.
        self.arity = {f: (len(f.params), len(f.body.yields)) for f in problem.function.reachable()}

    def has_shadow(self, value: Value) -> bool:
        raise NotImplementedError

    def compute(self, op: Op) -> None:
        """Emit whatever must follow an operation that is no view, region or call."""
        raise NotImplementedError

    def shadow(self, value: Value) -> Value:
        return self.shadows.get(value) or placeholder(value.type)

    def define(self, value: Value, shadow: Value) -> Value:
        if value.name and not isinstance(shadow, Constant):
            shadow.name = shadow.name or "d_" + value.name
        self.shadows[value] = shadow
        return shadow

    def keeps_layout(self, array: Value) -> bool:
        """Whether the shadow of an allocation needs its very strides, rather than C order."""
        cls = self.aliases.of(array)
        return (cls in self.aliases.boxed or cls in self.aliases.reshaped) and not is_contiguous(
            array, self.problem.contiguous
        )

    def zeros(self, value: Value) -> Value:
        if isinstance(value.type, Stack):
            return self.emit("stack", [], value.type)
        if value.is_scalar:
            return placeholder(value.type)
        if self.keeps_layout(value):
            return self.emit("mirror", [value], value.type)
        shape = [length.op and simplify_dim(length.op) or length for length in self.shape(value)]
        return self.alloc(shape, value.dtype, zero=True)

    def table(self, method: Any, *args: Value, result: Any = None) -> Value:
        objects = [arg if arg.type == OBJECT or arg.type == BOOL else self.emit("box", [arg], OBJECT) for arg in args]
        [found] = self.foreign(method, [self.problem.table, *objects], [OBJECT], Role.SHADOWS)
        return self.emit("unbox", [found], result) if result else found

    def call_dynamic(self, function: Any, *args: Value) -> None:
        self.emit("dynamic", [Constant(function), *args], OBJECT, levels=(), keywords=())

    def run(self) -> None:
        main, *callees = self.problem.function.reachable()
        for callee in callees:
            self._add_params(callee.body, callee.params)
        prologue = self.block = Block()
        for param in main.params:
            if param not in self.shadows and self.has_shadow(param) and not param.is_scalar:
                is_private = param in self.problem.inputs and not self.problem.shared
                from_table = self.aliases.of(param) in self.aliases.boxed and not is_private
                self.define(param, self._find(param, param) if from_table else self.zeros(param))
        self.visit(main.body)
        main.body.ops[:0] = prologue.ops
        for callee in callees:
            self.visit(callee.body)
            callee.body.yields += [self.shadow(value) for value in callee.body.yields if self.has_shadow(value)]

    def _find(self, array: Value, boxed: Value) -> Value:
        """The shadow of an array that Python holds."""
        written = Constant(bool(self.aliases.writes.get(self.aliases.of(array))), BOOL)
        method = Shadows.stack if isinstance(array.type, Stack) else Shadows.array
        return self.table(method, boxed, written, result=array.type)

    def _add_params(self, block: Block, params: Sequence[Value]) -> None:
        block.params = block.params + [self.define(p, p.like("d_")) for p in params if self.has_shadow(p)]

    def visit(self, block: Block) -> None:
        ops, block.ops = block.ops, []
        with self.inside(block):
            self._start_shadows(block.params)
            for k, op in enumerate(ops):
                self.position = op.position
                self.refuse_if_opaque(op, itertools.islice(ops, k + 1, None))
                if "armed" in op.attrs:
                    begin_rule(self, op)
                block.ops.append(op)
                self.visit_op(op)

    def visit_op(self, op: Op) -> None:
        if op.blocks or op.kind == "call":
            self._region(op)
        elif op.kind == "dynamic":
            if self.active.is_varied(op.result) and not self.problem.lane:
                op.args.insert(len(op.attrs["levels"]), self.problem.table)
                mode, width = self.problem.mode, self.problem.width
                op.attrs["levels"] += (mode if width == 1 else f"{mode} {width}",)
        elif op.kind == "foreign" and op.attrs["role"] is Role.FORMATS:
            if self.active(op.results[-1]) and any(map(self.active.is_varied, op.args)):
                self.table(Shadows.taint, op.results[-1])
        elif op.kind in ("box", "unbox"):
            self._cross(op)
        elif effect(op) is Effect.VIEW and op.args[0].is_array:
            if self.has_shadow(op.result):
                self.define(op.result, self.repeat(op, [self.shadow(op.args[0]), *op.args[1:]], "d_").result)
        else:
            self.compute(op)

    def _region(self, op: Op) -> None:
        if op.kind == "call":
            body, (arity, yields) = op.attrs["callee"].body, self.arity[op.attrs["callee"]]
            op.args += [self.shadow(arg) for arg, param in zip(op.args, body.params[:arity]) if self.has_shadow(param)]
            carried = [self.has_shadow(value) for value in body.yields[:yields]]
        else:
            params = op.blocks[0].params[1:] if op.kind == "loop" else op.results
            carried = [self.has_shadow(param) and param not in self.apart for param in params]
            if op.kind == "loop":
                op.args += [self.shadow(arg) for arg, has in zip(op.args[4:], carried) if has]
                self._add_params(op.blocks[0], [param for param, has in zip(params, carried) if has])
        for block in op.blocks:
            self.visit(block)
            yields_ = block.yields[op.kind == "loop" :]
            block.yields = block.yields + [self.shadow(value) for value, has in zip(yields_, carried) if has]
        for result, has in zip(list(op.results), carried):
            if has:
                self.define(result, op.add_result(result.like("d_")))
        self._start_shadows(op.results)

    def _start_shadows(self, values: Sequence[Value]) -> None:
        for value in values:
            if value in self.apart and self.has_shadow(value):
                self.define(value, self.zeros(value))

    def _cross(self, op: Op) -> None:
        """Enter a shadow in the table, or look it up."""
        typed, boxed = (op.args[0], op.result) if op.kind == "box" else (op.result, op.args[0])
        if not self.active(typed) or op.kind == "box" and not self.active(boxed):
            return
        if typed.is_scalar:
            op.attrs.update({"unique": True} if op.kind == "box" else {})
            method = Shadows.bind_number if op.kind == "box" else Shadows.number
            self.cells[op] = self.table(method, boxed, result=Array(typed.dtype, 0))
            self.compute(op)
        elif not self.has_shadow(typed):
            return
        elif op.kind == "unbox":
            self.define(typed, self._find(typed, boxed))
        else:
            bind = Shadows.bind_stack if isinstance(typed.type, Stack) else Shadows.bind_array
            self.table(bind, boxed, self.shadow(typed), Constant(self.active.is_certain(typed), BOOL))

    def refuse_if_opaque(self, op: Op, following: Iterable[Op]) -> None:
        """Where an active value reaches a function with no derivative, raise, should that place be reached."""
        varied = list(filter(self.active.is_varied, _without_derivative(op)))
        if varied and any(map(self.active, op.results)):
            is_attempt = op.kind == "foreign" and _is(op.args[0], attempt)
            callee = op.args[is_attempt]
            function = getattr(callee, "value", None) if op.kind == "foreign" else op.attrs.get("function")
            if isinstance(function, Refusal):
                return
            name = public_name(function) if function else f"numpy.{op.name}"
            argument = f"`{varied[0].name}`" if varied[0].name else "an argument that is active"
            problem = f"{name} has no derivative for {argument}"
            advice = "Write it in terms of functions that have one, or wrap the argument in adjoint.stop_gradient."
            if pad := op if is_attempt else _landing_pad(op, following):
                pad.args[1] = Constant(Refusal(problem, advice))
            else:
                self.op("raise", [Constant(UnsupportedError), Constant(problem), Constant(advice)])


def _is(value: Value, function: Any) -> bool:
    return isinstance(value, Constant) and value.value is function


def _landing_pad(op: Op, following: Iterable[Op]) -> Op | None:
    """The call, sure to run after `op`, whose failure leads to the handlers around it."""
    for later in itertools.takewhile(lambda later: not later.blocks, following):
        if later.kind == "foreign" and later.args[2:] == op.results and _is(later.args[1], landing_pad):
            return later
    return None


def has_rule(op: Op) -> bool:
    if op.name in ("sign", "absolute") and op.args[0].dtype.kind == "c":
        return False
    return op.name in LINEAR and "function" not in op.attrs or partials_of(op) is not None


def _is_generator(operand: Value) -> bool:
    """The only objects that a typed call gets, other than those made for it, are random generators."""
    made = operand.op is not None and (operand.op.kind == "box" or operand.op.attrs.get("role") is Role.MOVES)
    return operand.type == OBJECT and not made


def _without_derivative(op: Op) -> list[Value]:
    """The operands for which an operation has a derivative that nobody knows."""
    if op.kind == "foreign" and op.attrs["role"] is Role.COMPUTES or op.kind == "map" and not has_rule(op):
        return [arg for arg in op.args if not _is_generator(arg)]
    partials = partials_of(op) if op.kind == "map" else None
    return [arg for arg, partial in zip(op.args, partials or ()) if partial is unknown]


def times_partial(
    builder: Builder, apply_rule: Any, op: Op, k: int, derivative: Value, operands: list[Value], conjugate: bool
) -> Value | None:
    """A derivative times the partial of an elementwise function for its operand `k`."""
    partials = partials_of(op) if has_rule(op) else None
    rule = partials[k] if partials else None
    if rule is None or rule is unknown:
        return None
    partial = builder.cast(apply_rule(builder, rule, *operands), op.result.dtype)
    if is_constant(partial, 1):
        return derivative
    if is_constant(partial, -1):
        return builder.map("negative", derivative)
    if conjugate and partial.dtype.kind == "c":
        partial = builder.map("conjugate", partial)
    return builder.map("scale", derivative, partial)


def zero_of(value: Value) -> Constant:
    return scalar(0, value.dtype)

"""Replaces `scale`, the product in which zero beats NaN, by a plain product in a program that is safe to run twice.

    d = scale a, b                      d = multiply a, b
    box d                       =>      if isnan d: raise Retry
                                        box d

The two differ only where the plain product is NaN. So whatever depends on one is searched for NaN before it is shown
or decides anything. On `Retry`, the caller runs a variant that was compiled without this pass.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from adjoint.analysis.activity import closure
from adjoint.analysis.aliases import Aliases
from adjoint.analysis.effects import may_have_effects
from adjoint.ir.builder import Builder
from adjoint.ir.nodes import Constant, Function, Op, Value, is_constant
from adjoint.ir.operations import (
    Accumulate,
    Box,
    Call,
    Copy,
    Effect,
    If,
    Increment,
    LayoutQuery,
    Load,
    Loop,
    Map,
    Pop,
    Primitive,
    Raise,
    Reduce,
    StackCopy,
    StackSize,
    SumTo,
    Unbox,
    View,
    ZerosLike,
    is_map,
    is_primitive,
)
from adjoint.ir.rewrite import rewrite_program
from adjoint.ir.types import OBJECT, Stack, differentiable

_LOOKS_AT_NO_NUMBER = LayoutQuery, ZerosLike, StackSize, Call, If, Loop
# The primitives that are linear in each operand that can hold a derivative.
_LINEAR = frozenset(
    "matmul scaled_matmul rolled masked_rows unmasked_rows taken_rows added_rows fourier_sum half_spectrum "
    "real_signal".split()
)


def is_worthwhile(function: Function, aliases: Aliases) -> bool:
    """Whether a program does enough to gain, and nobody could tell one run of it from two."""
    ops = list(function.walk())
    given = *function.params, *(op.result for op in ops if isinstance(op, Unbox))
    outside = set(map(aliases.of, given))
    # A stack is in the class of the arrays that it holds, but a push changes none of them.
    holders = {aliases.of(value) for value in given if not value.is_array}
    targets = (target for op in ops for target in op.writes())
    if any(map(may_have_effects, ops)) or any(aliases.of(t) in (outside if t.is_array else holders) for t in targets):
        return False
    if any(isinstance(op, Box) and isinstance(op.value.type, Stack) for op in ops):
        return False
    return any(isinstance(op, Loop) or isinstance(op, Map) and op.result.is_array for op in ops)


def _keeps_nan(op: Op) -> bool:
    """Whether an operation gives NaN if an operand that it does not ignore is NaN."""
    match op:
        case Map():
            return op.traits.keeps_nan
        case Reduce():
            return op.name == "sum"
        case Primitive():
            return op.name in _LINEAR
    return isinstance(op, (View, SumTo, Copy, Load, Pop, StackCopy))


def _passes_on(op: Op) -> bool:
    """Whether a NaN among the operands can be left to show later."""
    if op.effect is Effect.WRITE and not op.results or isinstance(op, _LOOKS_AT_NO_NUMBER):
        return True
    return _keeps_nan(op) and all(result.type != OBJECT and differentiable(result.type) for result in op.results)


def _flows(op: Op) -> Iterator[tuple[Value, Value]]:
    if isinstance(op, _LOOKS_AT_NO_NUMBER):
        yield from op.flows()
    elif _passes_on(op):
        yield from ((arg, target) for arg in op.args for target in op.results or op.writes())


def _often_zero(function: Function) -> set[Value]:
    """Masks, and what they multiply. These meet NaN on purpose, as in `where(x > 0, sqrt(x), 0)`."""
    found: set[Value] = set()
    for op in function.walk():
        if isinstance(op, Map):
            masks = op.name == "where" and any(is_constant(arg, 0) for arg in op.args[1:])
            masks = masks or op.name == "cast" and op.args[0].dtype.kind == "b"
            follows = all if op.name in ("add", "subtract") else any
            if masks or op.traits.keeps_nan and follows(arg in found for arg in op.args):
                found.add(op.result)
        elif is_primitive(op, "unmasked_rows"):
            found.add(op.result)
    return found


def _is_scaled_product(op: Op) -> bool:
    """Whether an operation is a product of the chain rule."""
    return is_map(op, "scale") or isinstance(op, Primitive) and op.name == "scaled_matmul"


def speculate(function: Function, aliases: Aliases) -> None:
    masks, ops = _often_zero(function), list(function.walk())
    products = [op for op in ops if _is_scaled_product(op) and masks.isdisjoint(op.args)]
    forward: dict[Value, list[Value]] = defaultdict(list)
    backward: dict[Value, list[Value]] = defaultdict(list)
    for source, target in (pair for op in ops for pair in _flows(op) if not isinstance(pair[0], Constant)):
        forward[aliases.of(source)].append(aliases.of(target))
        backward[aliases.of(target)].append(aliases.of(source))
    suspect = closure((aliases.of(op.result) for op in products), forward)
    deciding = []
    for builder, op in rewrite_program(function):
        for arg in () if _passes_on(op) else dict.fromkeys(op.args):
            if aliases.of(arg) in suspect and arg.type != OBJECT:
                _retry_on_nan(builder, arg)
                deciding += [] if isinstance(op, Box) else [aliases.of(arg)]
        builder.keep(op)
    for op in products:
        if isinstance(op, Map):
            op.name = "multiply"
        elif isinstance(op, Primitive):
            op.name = "matmul"
    # A sweep may compute a condition again, and then it must get the very same bits.
    contractible = suspect - closure(deciding, backward)
    for op in ops:
        computes = isinstance(op, (Map, Increment, Accumulate, Reduce, Primitive))
        if computes and aliases.of((op.results or op.args)[0]) in contractible:
            op.contract = True


def _retry_on_nan(builder: Builder, value: Value) -> None:
    builder.branch(builder.map("isnan", builder.total(value)), lambda: builder.append(Raise()).results)

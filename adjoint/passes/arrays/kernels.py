"""Gives primitives on small matrices a function of their own, one for all the places that use them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from adjoint.analysis.shapes import Shapes
from adjoint.ir.builder import Builder
from adjoint.ir.kinds import Role
from adjoint.ir.nodes import Block, Constant, Function, Op, Value
from adjoint.ir.rewrite import substitute
from adjoint.ir.types import Array
from adjoint.library.numpy import small_matrices
from adjoint.passes.scalar.simplify import simplify

_PRODUCTS = {f.__name__: f for f in small_matrices.PRODUCTS}
_FACTORISATIONS = {f.__name__: f for f in small_matrices.FACTORISATIONS}
# A product that is known to have at most this many terms is written out in place.
MOST_INLINED = 27


def _has_kernel(op: Op) -> bool:
    if op.kind != "primitive" or any(arg.ndim != 2 for arg in op.args):
        return False
    is_double = op.result.dtype == np.float64
    return op.name in _FACTORISATIONS and is_double or op.name in _PRODUCTS and op.result.dtype.kind == "f"


def call_kernels(entry: Function, apply_rule: Callable[..., Any]) -> None:
    if not any(map(_has_kernel, entry.walk())):
        return
    shapes, kernels, replaced = Shapes(entry), dict[Any, Function](), dict[Value, Value]()

    def call(builder: Builder, op: Op, *more: Value, **attrs: Any) -> list[Value]:
        if (key := (op.name, op.result.type)) not in kernels:
            kernels[key] = _kernel(op, [Value(arg.type) for arg in (*op.args, *more)], apply_rule)
        types = [value.type for value in kernels[key].body.yields]
        return builder.op("call", [*op.args, *more], types, callee=kernels[key], kernel=True, **attrs).results

    for block in list(entry.blocks()):
        ops, block.ops = block.ops, []
        for op in ops:
            builder = Builder(block, op.position)
            if not _has_kernel(op):
                block.ops.append(op)
            elif op.name in _FACTORISATIONS:
                [replaced[op.result]] = call(builder, op)
            elif 0 < (shapes.size(op.args[0]) or 0) * (shapes(op.result)[1] or 0) <= MOST_INLINED:
                replaced[op.result] = _product(builder, op)
            else:
                shape = [builder.dim(array, axis) for axis, array in enumerate(op.args)]
                replaced[op.result] = builder.alloc(shape, op.result.dtype)
                call(builder, op, replaced[op.result], writes=(2,))
    for function in entry.reachable():
        substitute(function.body, replaced)


def _product(builder: Builder, op: Op) -> Value:
    """A matrix product as the sum of a broadcast one."""
    (a, b), whole = op.args, (False, False, False)
    rows = builder.emit("view", [a], Array(a.dtype, 3), index=(whole, None))
    columns = builder.emit("transpose", [b], b.type, axes=(1, 0))
    terms = builder.map("multiply" if op.name == "matmul" else "scale", rows, columns, contract="contract" in op.attrs)
    return builder.emit("reduce", [terms], op.result.type, name="sum", axes=(2,), contract="contract" in op.attrs)


def _multiply_quietly(a: Any, b: Any, out: Any) -> None:
    with np.errstate(all="ignore"):
        np.matmul(a, b, out)


def _kernel(op: Op, params: list[Value], apply_rule: Callable[..., Any]) -> Function:
    builder, is_product = Builder(Block(params)), op.name in _PRODUCTS
    found = apply_rule(builder, (_PRODUCTS | _FACTORISATIONS)[op.name], *params)
    *results, valid = [found] if is_product else found
    for inner in builder.block.walk():
        if inner.kind in ("load", "store", "increment"):
            inner.attrs["inside"] = tuple(range(inner.args[0].ndim))
        elif inner.kind == "loop":
            inner.attrs["independent" if is_product else "short"] = True
        elif inner.kind == "map":
            inner.attrs.pop("exact", None)

    def by_library() -> list[Value]:
        if op.name == "matmul":
            return builder.foreign(Constant(_multiply_quietly), params, [], Role.COMPUTES, writes=(3,))
        result = builder.repeat(op, params[: len(op.args)]).result
        return builder.op("assign", [params[-1], result]).results if is_product else [result]

    builder.block.yields = builder.branch(valid, lambda: results, by_library)
    kernel = Function(op.name, builder.block)
    simplify(kernel, memory=False)
    return kernel

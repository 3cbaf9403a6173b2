"""Turns products and factorizations of matrices into calls of kernels: IR functions with loops for small matrices.

One kernel serves all the uses of a primitive. It leaves large matrices, and those that it cannot factorize, to NumPy.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from adjoint.analysis.shapes import Shapes
from adjoint.ir.builder import Builder
from adjoint.ir.nodes import Block, Constant, Function, Op, Value
from adjoint.ir.operations import Access, Assign, Call, Loop, Map, Primitive, Reduce, Role, Subscript, Transpose
from adjoint.ir.rewrite import rewrite_program, substitute_program
from adjoint.ir.types import Array
from adjoint.library.numpy import small_matrices
from adjoint.passes.scalar.simplify import simplify

_PRODUCTS = {f.__name__: f for f in small_matrices.PRODUCTS}
_FACTORIZATIONS = {f.__name__: f for f in small_matrices.FACTORISATIONS}
# A product that is known to have at most this many terms is written out in place.
MOST_INLINED = 27


def _has_kernel(op: Op) -> bool:
    if not isinstance(op, Primitive) or any(arg.ndim != 2 for arg in op.args):
        return False
    is_double = op.result.dtype == np.float64
    return op.name in _FACTORIZATIONS and is_double or op.name in _PRODUCTS and op.result.dtype.kind == "f"


def has_kernels(entry: Function) -> bool:
    return any(map(_has_kernel, entry.walk()))


def call_kernels(entry: Function, shapes: Shapes, apply_rule: Callable[..., Any]) -> None:
    """`apply_rule(builder, function, *operands)` emits what a Python function computes."""
    kernels, replaced = dict[Any, Function](), dict[Value, Value]()

    def call(builder: Builder, op: Primitive, *outputs: Value) -> list[Value]:
        args = [*op.args, *outputs]
        if (key := (op.name, op.result.type)) not in kernels:
            kernels[key] = _kernel(op, [Value(arg.type) for arg in args], apply_rule)
        made = Call(args, callee=kernels[key], kernel=True, written=tuple(range(len(op.args), len(args))))
        return builder.append(made, *(value.type for value in kernels[key].body.yields)).results

    for builder, op in rewrite_program(entry):
        if not (isinstance(op, Primitive) and _has_kernel(op)):
            builder.keep(op)
        elif op.name in _FACTORIZATIONS:
            [replaced[op.result]] = call(builder, op)
        elif 0 < (shapes.size(op.args[0]) or 0) * (shapes(op.result)[1] or 0) <= MOST_INLINED:
            replaced[op.result] = _product(builder, op)
        else:
            shape = [builder.dim(array, axis) for axis, array in enumerate(op.args)]
            replaced[op.result] = builder.alloc(shape, op.result.dtype)
            call(builder, op, replaced[op.result])
    substitute_program(entry, replaced)


def _product(builder: Builder, op: Primitive) -> Value:
    """A matrix product as the sum of a broadcast one."""
    (a, b), whole = op.args, (False, False, False)
    rows = builder.append(Subscript([a], pattern=(whole, None)), Array(a.dtype, 3)).result
    columns = builder.append(Transpose([b], axes=(1, 0)), b.type).result
    terms = builder.map("multiply" if op.name == "matmul" else "scale", rows, columns, contract=op.contract)
    return builder.append(Reduce([terms], name="sum", axes=(2,), contract=op.contract), op.result.type).result


def _multiply_quietly(a: Any, b: Any, out: Any) -> None:
    with np.errstate(all="ignore"):
        np.matmul(a, b, out)


def _kernel(op: Primitive, params: list[Value], apply_rule: Callable[..., Any]) -> Function:
    builder, is_product = Builder(Block(params)), op.name in _PRODUCTS
    found = apply_rule(builder, (_PRODUCTS | _FACTORIZATIONS)[op.name], *params)
    *results, valid = [found] if is_product else found
    for inner in builder.block.walk():
        match inner:
            case Access():
                inner.in_bounds = tuple(range(inner.array.ndim))
            case Loop() if is_product:
                inner.independent = True
            case Loop():
                inner.short = True
            case Map():
                inner.checks_overflow = False

    def by_library() -> list[Value]:
        if op.name == "matmul":
            return builder.foreign(Constant(_multiply_quietly), params, [], Role.COMPUTES, written=(3,))
        result = builder.repeat(op, params[: len(op.args)]).result
        return builder.append(Assign([params[-1], result])).results if is_product else [result]

    builder.block.yields = builder.branch(valid, lambda: results, by_library)
    kernel = Function(op.name, builder.block)
    simplify(kernel, memory=False)
    return kernel

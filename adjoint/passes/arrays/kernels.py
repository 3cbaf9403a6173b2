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
from adjoint.ir.operations import Access, Assign, Call, If, Loop, Map, Primitive, Reduce, Role, Subscript, Transpose
from adjoint.ir.rewrite import rewrite_program, substitute_program
from adjoint.ir.types import Array
from adjoint.library.numpy import small_matrices
from adjoint.passes.scalar.simplify import simplify

_PRODUCTS = {f.__name__: f for f in small_matrices.PRODUCTS}
_FACTORIZATIONS = {f.__name__: f for f in small_matrices.FACTORISATIONS}
# A product is written out in place if it is known to have at most this many terms, for each matrix of a stack; or at
# most the second number for each of its rows.
MOST_INLINED, MOST_IN_ROW = 27, 9
# One of a matrix and a vector is a plain nest of loops if it is known to have at most this many.
MOST_WITH_VECTOR = 256


def _has_kernel(op: Op) -> bool:
    if not isinstance(op, Primitive):
        return False
    if op.name in _FACTORIZATIONS:
        return op.result.dtype == np.float64
    return op.name in _PRODUCTS and op.result.dtype.kind in "fc"


def _is_tiny(op: Primitive, shapes: Shapes) -> bool:
    (*_, rows, ours), (*_, theirs, columns) = map(shapes, op.args)
    in_row = (ours or theirs or 0) * (columns or 0)
    if rows and 1 in (rows, columns) and op.result.ndim == 2 and op.result.dtype == np.float64:
        return 0 < in_row * rows <= MOST_WITH_VECTOR
    return 0 < in_row * rows <= MOST_INLINED if rows else 0 < in_row <= MOST_IN_ROW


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
        elif 1 in (shapes(op.args[0])[-1], shapes(op.args[1])[-2]):
            replaced[op.result] = _terms(builder, op, *op.args)
        elif _is_tiny(op, shapes):
            replaced[op.result] = _product(builder, op, shapes)
        else:
            shape = [*builder.shape(op.args[0])[:-1], builder.dim(op.args[1], op.result.ndim - 1)]
            replaced[op.result] = builder.alloc(shape, op.result.dtype)
            call(builder, op, replaced[op.result])
    substitute_program(entry, replaced)


def _terms(builder: Builder, op: Primitive, a: Value, b: Value) -> Value:
    """Of a column and a row, this is the whole product. It then needs no memory before it is added to a shadow."""
    return builder.map("multiply" if op.name == "matmul" else "scale", a, b, contract=op.contract)


def _product(builder: Builder, op: Primitive, shapes: Shapes) -> Value:
    """A matrix product as the sum of a broadcast one. With a vector, its last axis runs along the matrix's rows."""
    (a, b), ndim = op.args, op.result.ndim

    def with_axis(array: Value, place: int) -> Value:
        pattern = *[(False, False, False)] * place, None
        return builder.append(Subscript([array], pattern=pattern), Array(array.dtype, ndim + 1)).result

    def flipped(array: Value) -> Value:
        axes = *range(ndim - 2), ndim - 1, ndim - 2
        if isinstance(array.op, Transpose) and array.op.axes == axes:
            return array.op.array
        return builder.append(Transpose([array], axes=axes), array.type).result

    def total(left: Value, right: Value, axis: int, keepdims: bool = False) -> Value:
        terms = _terms(builder, op, left, right)
        summed = Reduce([terms], name="sum", axes=(axis,), keepdims=keepdims, contract=op.contract)
        return builder.append(summed, op.result.type).result

    is_long = ndim == 2 and (shapes.size(a) or 0) * (shapes(b)[1] or 0) > MOST_INLINED
    if is_long and shapes(a)[0] == 1 and not isinstance(b.op, Transpose):
        return total(flipped(a), b, 0, keepdims=True)
    if is_long and shapes(b)[1] == 1 and isinstance(a.op, Transpose):
        return total(with_axis(flipped(a), 2), with_axis(b, 2), 0)
    return total(with_axis(a, ndim - 1), with_axis(flipped(b), ndim - 2), ndim)


def _multiply_quietly(a: Any, b: Any, out: Any) -> None:
    with np.errstate(all="ignore"):
        np.matmul(a, b, out)


def _kernel(op: Primitive, params: list[Value], apply_rule: Callable[..., Any]) -> Function:
    builder, is_product = Builder(Block(params)), op.name in _PRODUCTS
    rule = [_PRODUCTS[op.name]] if is_product else [small_matrices.for_each, _FACTORIZATIONS[op.name]]
    found = apply_rule(builder, *rule, *params)
    *results, valid = [found] if is_product else found
    for inner in builder.block.ops:
        if isinstance(inner, If):
            inner.either = True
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

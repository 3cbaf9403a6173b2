"""Gives primitives on small matrices a function of their own, one for all the places that use them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from adjoint.ir.builder import Builder
from adjoint.ir.nodes import Block, Function, Op, Value
from adjoint.ir.rewrite import clone_op
from adjoint.library import small_matrices
from adjoint.optimize.simplify import simplify

_DEFINITIONS = {f.__name__: f for f in (*small_matrices.PRODUCTS, *small_matrices.FACTORISATIONS)}


def _has_kernel(op: Op) -> bool:
    if op.kind != "primitive" or op.name not in _DEFINITIONS or any(arg.ndim != 2 for arg in op.args):
        return False
    is_product = _DEFINITIONS[op.name] in small_matrices.PRODUCTS
    return op.result.dtype == np.float64 or op.result.dtype == np.float32 and is_product


def call_kernels(entry: Function, apply_rule: Callable[..., Any]) -> None:
    kernels: dict[tuple[Any, ...], Function] = {}
    for op in list(filter(_has_kernel, entry.walk())):
        if (key := (op.name, op.result.type)) not in kernels:
            kernels[key] = _kernel(op, apply_rule)
        op.kind, op.attrs = "call", {"callee": kernels[key], "kernel": True}


def _kernel(op: Op, apply_rule: Callable[..., Any]) -> Function:
    params = [Value(arg.type) for arg in op.args]
    builder, definition = Builder(Block(params)), _DEFINITIONS[op.name]
    result, valid = apply_rule(builder, definition, *params)
    for inner in builder.block.walk():
        if inner.kind in ("load", "store", "increment"):
            inner.attrs["inside"] = tuple(range(inner.args[0].ndim))
        elif inner.kind == "loop" and definition not in small_matrices.PRODUCTS:
            inner.attrs["short"] = True
        elif inner.kind == "map":
            inner.attrs.pop("exact", None)

    def by_library() -> list[Value]:
        call = clone_op(op, dict(zip(op.args, params)))
        call.args, call.position = list(params), None
        builder.block.ops.append(call)
        return call.results

    builder.block.yields = builder.branch(valid, lambda: [result], by_library)
    kernel = Function(op.name, builder.block)
    simplify(kernel, memory=False)
    return kernel

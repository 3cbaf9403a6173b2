"""Shows later passes what is known of the arguments' strides, by a view of each that takes its place."""

from __future__ import annotations

from adjoint.ir.builder import Builder, integer
from adjoint.ir.nodes import Function, Value
from adjoint.ir.operations import Reshape, Transpose
from adjoint.ir.rewrite import substitute


def state_layouts(function: Function) -> None:
    """One in C order is reshaped to its known lengths. One in Fortran's is the transpose of one in C order."""
    builder, views, lengths = Builder(), {}, dict(function.lengths)

    def transposed(array: Value) -> Value:
        return builder.append(Transpose([array], axes=tuple(range(array.ndim))[::-1]), array.type).result

    for k in sorted(function.fortran | function.contiguous.intersection(lengths)):
        array = function.params[k]
        known = lengths.get(k, (None,) * array.ndim)
        shape = [builder.dim(array, axis) if n is None else integer(n) for axis, n in enumerate(known)]
        args = [transposed(array), *shape[::-1]] if k in function.fortran else [array, *shape]
        view = builder.append(Reshape(args, contiguous=True), array.type).result
        views[array] = transposed(view) if k in function.fortran else view
    substitute(function.body, views)
    function.body.ops[:0] = builder.block.ops

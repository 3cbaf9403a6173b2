"""Rolling, and indexing by a mask or an integer array, as linear primitives."""

from typing import Any

from adjoint.primitives import intrinsics
from adjoint.primitives.registry import primitive
from adjoint.runtime.arrays import gathering


def rolled(a: Any, shift: int, axis: int) -> Any:
    return intrinsics.primitive("rolled", a.dtype, a.ndim, a, shift, axis=axis)


def masked(a: Any, mask: Any) -> Any:
    return intrinsics.primitive("masked_rows", a.dtype, a.ndim - mask.ndim + 1, a, mask)


def unmasked(rows: Any, mask: Any) -> Any:
    return intrinsics.primitive("unmasked_rows", rows.dtype, rows.ndim - 1 + mask.ndim, rows, mask)


def taken(a: Any, index: Any) -> Any:
    return intrinsics.primitive("taken_rows", a.dtype, a.ndim - 1 + index.ndim, a, index)


def _added(rows: Any, index: Any, length: int) -> Any:
    return intrinsics.primitive("added_rows", rows.dtype, rows.ndim - index.ndim + 1, rows, index, length)


primitive(
    gathering.rolled,
    (lambda d, a, shift, out, axis: rolled(d, shift, axis),),
    (lambda d, a, shift, out, axis: rolled(d, -shift, axis),),
)
primitive(
    gathering.masked_rows, (lambda d, a, mask, out: masked(d, mask),), (lambda d, a, mask, out: unmasked(d, mask),)
)
primitive(
    gathering.unmasked_rows, (lambda d, a, mask, out: unmasked(d, mask),), (lambda d, a, mask, out: masked(d, mask),)
)
primitive(gathering.taken_rows, (lambda d, a, at, out: taken(d, at),), (lambda d, a, at, out: _added(d, at, len(a)),))
primitive(gathering.added_rows, (lambda d, a, at, n, out: _added(d, at, n),), (lambda d, a, at, n, out: taken(d, at),))

"""Emits the private copies that a chunk makes of arrays to which all chunks add, and the loops that merge them.

A copy has the very strides of its array, on which the loop's code may rely.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from adjoint.backends.llvm import memory
from adjoint.backends.llvm.assembler import Assembler
from adjoint.backends.llvm.memory import Descriptor
from adjoint.ir.builder import Builder, integer
from adjoint.ir.nodes import Value
from adjoint.support.immutable import immutable


@immutable
class Span:
    """Whether an array needs private copies this time, and the part of each that is used: on `axis`, trip i keeps
    between `slope * i + low` and `slope * i + high`."""

    axis: int
    needed: Value
    slope: Value
    low: Value
    high: Value


def used_part(
    asm: Assembler, array: Descriptor, axis: int, indices: list[str], slope: str, low: str, high: str
) -> list[str]:
    """The start and stop on an axis of what a chunk may touch, given the indices of its first and last trip."""
    length, ends = array.shape[axis] if array.shape else "1", [asm(f"mul i64 {slope}, {index}") for index in indices]
    start = asm(f"add i64 {asm.extreme('min', *ends)}, {low}")
    start = asm.extreme("max", asm.extreme("min", start, asm(f"sub i64 {length}, 1")), "0")
    stop = asm(f"add i64 {asm.extreme('max', *ends)}, {asm(f'add i64 {high}, 1')}")
    return [start, asm.extreme("max", asm.extreme("min", stop, length), start)]


def _extent(asm: Assembler, shape: list[str], strides: list[str]) -> tuple[str, str]:
    """Where the lowest element is from the first, and how many elements there are from it to the highest."""
    lowest, size = "0", "1"
    for length, stride in zip(shape, strides):
        reach = asm(f"mul i64 {asm.extreme('max', asm(f'sub i64 {length}, 1'), '0')}, {stride}")
        lowest = asm(f"add i64 {lowest}, {asm.extreme('min', reach, '0')}")
        size = asm(f"add i64 {size}, {asm.call('i64', 'llvm.abs.i64', f'i64 {reach}', 'i1 false')}")
    return lowest, size


def allocate(asm: Assembler, array: Descriptor, dtype: np.dtype[Any], axis: int, used: list[str]) -> tuple[str, str]:
    """A copy's owner and data. Only the used part is cleared."""
    lowest, size = _extent(asm, array.shape, array.strides)
    copy = memory.allocate(asm, [size], dtype, zero=False)
    data, shape, skipped = asm.offset(copy.data, asm(f"mul i64 {lowest}, {-dtype.itemsize}")), list(array.shape), "0"
    if shape:
        shape[axis], skipped = asm(f"sub i64 {used[1]}, {used[0]}"), asm(f"mul i64 {used[0]}, {array.strides[axis]}")
    lowest, size = _extent(asm, shape, array.strides)
    offset, count = (asm(f"mul i64 {n}, {dtype.itemsize}") for n in (asm(f"add i64 {lowest}, {skipped}"), size))
    asm.call("void", "llvm.memset.p0.i64", f"ptr {asm.offset(data, offset)}", "i8 0", f"i64 {count}", "i1 false")
    return copy.owner, data


def merge(builder: Builder, base: Value, copy: Value, axis: int, used: list[Value], *index: Value) -> list[Value]:
    """Add each element of the used part once, also along an axis that stands still."""
    at = len(index)
    if at == base.ndim:
        axes = tuple(range(at))
        return builder.increment(base, index, builder.load(copy, index, in_bounds=axes), in_bounds=axes).results
    start, stop = used if at == axis else (integer(0), builder.dim(base, at))
    count, still = (
        builder.map("subtract", stop, start),
        builder.map("equal", builder.stride(base, at), 0),
    )
    count = builder.map("where", still, builder.map("minimum", count, 1), count)
    inner = lambda k: merge(builder, base, copy, axis, used, *index, builder.map("add", start, k))
    return builder.count(count, [], inner, bounded=at == base.ndim - 1)

"""The types of IR values. Tuples, records and closures are taken apart before they get here."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

DTYPES = frozenset(np.dtype(code) for code in "? i1 i2 i4 i8 u1 u2 u4 u8 f4 f8 c8 c16".split())


def dtype_name(dtype: np.dtype[Any]) -> str:
    return "bool" if dtype.kind == "b" else f"{dtype.kind}{8 * dtype.itemsize}"


@dataclass(frozen=True, slots=True)
class Scalar:
    dtype: np.dtype[Any]

    def __str__(self) -> str:
        return dtype_name(self.dtype)


@dataclass(frozen=True, slots=True)
class Vector(Scalar):
    """A number for each of a few trips of a loop. Only the native back end's last passes make these."""

    lanes: int

    def __str__(self) -> str:
        return f"{dtype_name(self.dtype)}x{self.lanes}"


@dataclass(frozen=True, slots=True)
class Array:
    """A strided view of a buffer."""

    dtype: np.dtype[Any]
    ndim: int

    def __str__(self) -> str:
        return f"{dtype_name(self.dtype)}[{','.join(':' * self.ndim)}]"


@dataclass(frozen=True, slots=True)
class Stack:
    """One of the stacks that make up a tape."""

    item: Type

    def __str__(self) -> str:
        return f"stack<{self.item}>"


@dataclass(frozen=True, slots=True)
class Object:
    """Any Python object."""

    def __str__(self) -> str:
        return "object"


Type = Scalar | Array | Stack | Object

BOOL = Scalar(np.dtype(bool))
INT = Scalar(np.dtype(np.int64))
FLOAT = Scalar(np.dtype(np.float64))
COMPLEX = Scalar(np.dtype(np.complex128))
OBJECT = Object()


def numeric(dtype: Any, ndim: int) -> Scalar | Array:
    """The type of a computed result: as in NumPy, one of rank 0 is a scalar."""
    return Array(np.dtype(dtype), ndim) if ndim else Scalar(np.dtype(dtype))


def lanes_of(type: Type) -> int:
    return type.lanes if isinstance(type, Vector) else 1


def real_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return np.dtype(f"f{dtype.itemsize // 2}") if dtype.kind == "c" else dtype


def differentiable(type: Type) -> bool:
    """Whether a value of this type can carry a derivative."""
    match type:
        case Scalar(dtype) | Array(dtype):
            return dtype.kind in "fc"
        case Stack(item):
            return differentiable(item)
    return True

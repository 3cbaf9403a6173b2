"""The attributes and special methods of arrays, and stand-ins for the small objects that NumPy hands out about them."""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy as np
from numpy._core import _multiarray_umath  # type: ignore[attr-defined]

from adjoint.library.numpy.elementwise import operand
from adjoint.primitives import intrinsics
from adjoint.primitives.definitions import implements


def _define_operator(name: str) -> None:
    function = getattr(operator, f"__{name}__")

    implements(getattr(np.ndarray, f"__{name}__"))(lambda self, other, /: function(self, operand(other)))
    if hasattr(np.ndarray, f"__r{name}__"):
        implements(getattr(np.ndarray, f"__r{name}__"))(lambda self, other, /: function(operand(other), self))


for _name in "add sub mul truediv floordiv mod pow matmul iadd isub imul itruediv lt le gt ge eq ne".split():
    _define_operator(_name)

implements(np.ndarray.__neg__)(lambda self: -self)
implements(np.ndarray.__abs__)(lambda self: abs(self))
implements(np.ndarray.__len__)(lambda self: len(self))
implements(np.ndarray.__getitem__)(lambda self, key: self[key])
implements(np.ndarray.__array_namespace__)(lambda self, *, api_version=None: np)
implements(np.ndarray.__array_wrap__)(
    lambda self, array, context=None, return_scalar=False: array[()] if return_scalar else np.asarray(array)
)
# Scalars have no device in NumPy 2.0.
implements(*(vars(cls)["device"] for cls in (np.ndarray, np.generic) if "device" in vars(cls)))(lambda self: "cpu")
implements(vars(np.ndarray)["strides"])(lambda self: tuple(step * self.itemsize for step in intrinsics.strides(self)))


@implements(np.ndarray.setflags)
def setflags(self: Any, write: Any = None) -> None:
    """Being read-only changes no result."""


@implements(np.ndarray.view)
def view(self: Any, dtype: Any = None, type: Any = None) -> Any:
    if any(not (given is None or given is np.ndarray or given == self.dtype) for given in (dtype, type)):
        intrinsics.decline()
    return self[...]


class Flags:
    def __init__(self, array: Any) -> None:
        self.array = array

    def __getitem__(self, name: str) -> Any:
        return intrinsics.run_as_is(False, _flag, self.array, name)

    def __getattr__(self, name: str) -> Any:
        return self[name.upper()]


def _flag(array: Any, name: str) -> bool:
    return bool(array.flags[name])


class Flat:
    """An array's elements in C order."""

    def __init__(self, array: Any) -> None:
        self.array = array

    def __len__(self) -> int:
        return int(self.array.size)

    def __iter__(self) -> Any:
        return (self[k] for k in range(len(self)))

    def __getitem__(self, key: Any) -> Any:
        return self.array.reshape(-1)[key].copy()

    def __setitem__(self, key: Any, value: Any) -> None:
        np.put(self.array, key if isinstance(key, int) else np.arange(len(self))[key], value)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.array.flat, name)


implements(vars(np.ndarray)["flags"])(lambda self: Flags(self))
implements(vars(np.ndarray)["flat"], vars(np.generic)["flat"])(lambda self: Flat(np.asarray(self)))


class Broadcast:
    def __init__(self, arrays: tuple[Any, ...]) -> None:
        self.arrays, self.shape = arrays, arrays[0].shape
        self.size, self.ndim, self.nd, self.numiter = math.prod(self.shape), arrays[0].ndim, arrays[0].ndim, len(arrays)

    def __iter__(self) -> Any:
        flat = tuple(array.reshape(-1) for array in self.arrays)
        return (tuple(array[k] for array in flat) for k in range(self.size))


implements(np.broadcast)(lambda first, *others: Broadcast(np.broadcast_arrays(first, *others)))


class Converter:
    """How NumPy's Python layer turns arguments into arrays, and results back into the arguments' class."""

    def __init__(self, given: tuple[Any, ...]) -> None:
        self.given, self.arrays = given, tuple(np.asarray(item) for item in given)
        self.scalar_input = tuple(np.isscalar(item) for item in given)

    def __getitem__(self, k: int) -> Any:
        return self.arrays[k]

    def __iter__(self) -> Any:
        return (array for array in self.arrays)

    def _weak(self) -> tuple[Any, ...]:
        return tuple(x if type(x) in (int, float, complex) else array for x, array in zip(self.given, self.arrays))

    def as_arrays(self, subok: bool = True, pyscalars: str = "convert_if_no_array") -> tuple[Any, ...]:
        only_numbers = all([type(item) in (int, float, complex) for item in self.given])
        return self.arrays if pyscalars == "convert" or only_numbers and pyscalars != "preserve" else self._weak()

    def result_type(self, extra_dtype: Any = None, ensure_inexact: bool = False) -> Any:
        extra = (() if extra_dtype is None else (extra_dtype,)) + ((1.0,) if ensure_inexact else ())
        return np.result_type(*self._weak(), *extra)

    def wrap(self, arr: Any, to_scalar: Any = None) -> Any:
        return np.asarray(arr)[()] if (all(self.scalar_input) if to_scalar is None else to_scalar) else np.asarray(arr)


implements(_multiarray_umath._array_converter)(lambda *given: Converter(given))

"""The elementwise functions that a `Map` can apply, with one row for each of all that passes need to know about it.

Most are NumPy's ufuncs, under NumPy's names. Their derivatives are in `adjoint.rules.elementwise`.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from enum import Enum
from typing import Any, Literal

import numpy as np


class Result(Enum):
    SAME = "the dtype of the last operand"
    REAL = "the real counterpart of that dtype"
    BOOL = "a truth value"


class Lowering(Enum):
    """How native code computes a function of floating-point numbers."""

    INSTRUCTIONS = "by a few instructions"
    SERIES = "by a polynomial of our own, which works on vectors too"
    LIBRARY = "by calling the C library"


@dataclass(frozen=True, slots=True)
class Traits:
    # The dtype of the result, unless the builder is told another.
    result: Result = Result.SAME
    # The kinds of dtype for which there is native code: b, i (signed or not), f and c. NumPy computes the others.
    native: str = ""
    lowering: Lowering = Lowering.INSTRUCTIONS
    # Though the C library computes it for numbers, a series does for the elements of arrays.
    array_series: bool = False
    # The C library has it for complex128.
    complex_library: bool = False
    # About how long it takes on floats, in additions, if it calls no library.
    cost: float = 1.0
    # Computing it again is cheaper than keeping its result on a tape.
    cheap: bool = False
    # It is linear over the reals, so it is its own derivative and needs no partials.
    linear: bool = False
    # A loop may combine values by it in any order.
    associative: bool = False
    # Its result is NaN if an operand that it does not ignore is NaN.
    keeps_nan: bool = False
    # It is evaluated at compile time if its operands are constants.
    folds: bool = False


REAL, BOOL, SERIES, LIBRARY = Result.REAL, Result.BOOL, Lowering.SERIES, Lowering.LIBRARY

# The keys of `TRAITS`, for the type checker.
Name = Literal[
    "add", "subtract", "multiply", "scale", "divide", "negative", "positive", "reciprocal", "square", "sqrt", "power",
    "floor_divide", "remainder", "fmod", "absolute", "fabs", "sign", "copysign", "maximum", "minimum", "floor", "ceil",
    "trunc", "rint", "where", "cast", "int", "stop_gradient", "real", "imag", "conjugate", "complex", "less",
    "less_equal", "greater", "greater_equal", "equal", "not_equal", "isnan", "isinf", "isfinite", "signbit", "invert",
    "bitwise_and", "bitwise_or", "bitwise_xor", "left_shift", "right_shift", "exp", "log", "sin", "cos", "tanh", "exp2",
    "expm1", "log2", "log10", "log1p", "tan", "arcsin", "arccos", "arctan", "arctan2", "sinh", "cosh", "arcsinh",
    "arccosh", "arctanh", "cbrt", "hypot", "nextafter", "bitwise_count", "deg2rad", "degrees", "divmod", "float_power",
    "fmax", "fmin", "frexp", "gcd", "heaviside", "isnat", "lcm", "ldexp", "logaddexp", "logaddexp2", "logical_and",
    "logical_not", "logical_or", "logical_xor", "modf", "rad2deg", "radians", "spacing", "multiply_add", "external",
]  # fmt: skip

TRAITS: dict[Name, Traits] = {
    "add": Traits(native="bifc", cheap=True, keeps_nan=True, folds=True, associative=True),
    "subtract": Traits(native="ifc", cheap=True, keeps_nan=True, folds=True),
    "multiply": Traits(native="bifc", cheap=True, keeps_nan=True, folds=True),
    # A product in which zero times anything, NaN and infinity included, is zero.
    "scale": Traits(native="fc", cost=3.0, cheap=True, keeps_nan=True),
    # `a * b + c`, which may be rounded only once. Only the vectorizer makes it.
    "multiply_add": Traits(native="f", cheap=True, keeps_nan=True),
    "divide": Traits(native="fc", cost=10.0, cheap=True, keeps_nan=True, folds=True),
    "negative": Traits(native="ifc", cheap=True, keeps_nan=True, folds=True),
    "positive": Traits(native="bifc", cheap=True, keeps_nan=True),
    "reciprocal": Traits(native="f", cost=10.0, cheap=True),
    "square": Traits(native="ifc", cheap=True, keeps_nan=True),
    "sqrt": Traits(native="f", complex_library=True, cost=18.0, cheap=True),
    "power": Traits(native="f", lowering=LIBRARY, array_series=True, cost=40.0, complex_library=True, folds=True),
    "floor_divide": Traits(native="if", lowering=LIBRARY, cheap=True),
    "remainder": Traits(native="if", lowering=LIBRARY, cheap=True),
    "fmod": Traits(native="f", lowering=LIBRARY),
    "absolute": Traits(native="bif", result=REAL, cheap=True, folds=True),
    "fabs": Traits(native="f", cheap=True),
    "sign": Traits(native="if", cheap=True, folds=True),
    "copysign": Traits(native="f", cheap=True),
    "maximum": Traits(native="bif", cost=3.0, cheap=True, folds=True, associative=True),
    "minimum": Traits(native="bif", cost=3.0, cheap=True, folds=True, associative=True),
    "floor": Traits(native="f", cheap=True, folds=True),
    "ceil": Traits(native="f", cheap=True),
    "trunc": Traits(native="f", cheap=True),
    "rint": Traits(native="f", cheap=True),
    "where": Traits(native="bifc", cheap=True, linear=True, keeps_nan=True),
    # Converts to the dtype of the result.
    "cast": Traits(native="bifc", cheap=True, linear=True, keeps_nan=True),
    # Python's `int`: a cast that raises if the number does not fit.
    "int": Traits(native="bifc", cheap=True),
    # Its operand, with no derivative.
    "stop_gradient": Traits(native="bifc", cheap=True),
    "real": Traits(native="c", result=REAL, cheap=True, linear=True, keeps_nan=True),
    "imag": Traits(native="c", result=REAL, cheap=True, linear=True, keeps_nan=True),
    "conjugate": Traits(native="ifc", cheap=True, linear=True, keeps_nan=True),
    # From a real and an imaginary part.
    "complex": Traits(native="f", cheap=True, linear=True, keeps_nan=True),
    "less": Traits(native="bif", result=BOOL, cheap=True, folds=True),
    "less_equal": Traits(native="bif", result=BOOL, cheap=True, folds=True),
    "greater": Traits(native="bif", result=BOOL, cheap=True, folds=True),
    "greater_equal": Traits(native="bif", result=BOOL, cheap=True, folds=True),
    "equal": Traits(native="bifc", result=BOOL, cheap=True, folds=True),
    "not_equal": Traits(native="bifc", result=BOOL, cheap=True, folds=True),
    "isnan": Traits(native="bifc", result=BOOL, cheap=True, folds=True),
    "isinf": Traits(native="bifc", result=BOOL, cheap=True, folds=True),
    "isfinite": Traits(native="bifc", result=BOOL, cheap=True, folds=True),
    "signbit": Traits(result=BOOL),
    "invert": Traits(native="bi", cheap=True, folds=True),
    "bitwise_and": Traits(native="bi", cheap=True, folds=True, associative=True),
    "bitwise_or": Traits(native="bi", cheap=True, folds=True, associative=True),
    "bitwise_xor": Traits(native="bi", cheap=True),
    "left_shift": Traits(native="i", cheap=True),
    "right_shift": Traits(native="i", cheap=True),
    "exp": Traits(native="f", lowering=SERIES, cost=30.0, complex_library=True),
    "log": Traits(native="f", lowering=SERIES, cost=30.0, complex_library=True, folds=True),
    "sin": Traits(native="f", lowering=SERIES, cost=30.0, complex_library=True),
    "cos": Traits(native="f", lowering=SERIES, cost=30.0, complex_library=True),
    "tanh": Traits(native="f", lowering=SERIES, cost=30.0, complex_library=True),
    "exp2": Traits(native="f", lowering=LIBRARY, array_series=True, cost=40.0),
    "expm1": Traits(native="f", lowering=LIBRARY, array_series=True, cost=40.0),
    "log2": Traits(native="f", lowering=LIBRARY, array_series=True, cost=40.0),
    "log10": Traits(native="f", lowering=LIBRARY, array_series=True, cost=40.0),
    "log1p": Traits(native="f", lowering=LIBRARY, array_series=True, cost=40.0),
    "tan": Traits(native="f", lowering=LIBRARY, array_series=True, cost=40.0, complex_library=True),
    "arcsin": Traits(native="f", lowering=LIBRARY, array_series=True, cost=40.0),
    "arccos": Traits(native="f", lowering=LIBRARY, array_series=True, cost=40.0),
    "arctan": Traits(native="f", lowering=LIBRARY, array_series=True, cost=40.0),
    "arctan2": Traits(native="f", lowering=LIBRARY, array_series=True, cost=40.0),
    "sinh": Traits(native="f", lowering=LIBRARY, array_series=True, cost=40.0, complex_library=True),
    "cosh": Traits(native="f", lowering=LIBRARY, array_series=True, cost=40.0, complex_library=True),
    "arcsinh": Traits(native="f", lowering=LIBRARY, array_series=True, cost=40.0),
    "arccosh": Traits(native="f", lowering=LIBRARY),
    "arctanh": Traits(native="f", lowering=LIBRARY, array_series=True, cost=40.0),
    "cbrt": Traits(native="f", lowering=LIBRARY),
    "hypot": Traits(native="f", lowering=LIBRARY, array_series=True, cost=40.0),
    "nextafter": Traits(native="f", lowering=LIBRARY),
    "bitwise_count": Traits(),
    "deg2rad": Traits(),
    "degrees": Traits(),
    "divmod": Traits(),
    "float_power": Traits(),
    "fmax": Traits(),
    "fmin": Traits(),
    "frexp": Traits(),
    "gcd": Traits(),
    "heaviside": Traits(),
    "isnat": Traits(),
    "lcm": Traits(),
    "ldexp": Traits(),
    "logaddexp": Traits(),
    "logaddexp2": Traits(),
    "logical_and": Traits(),
    "logical_not": Traits(),
    "logical_or": Traits(),
    "logical_xor": Traits(),
    "modf": Traits(),
    "rad2deg": Traits(),
    "radians": Traits(),
    "spacing": Traits(),
    # Any other function, such as one of SciPy's ufuncs. The `Map` holds it.
    "external": Traits(lowering=LIBRARY),
}
# The external functions that the C library has for float64, with its names for them.
LIBRARY_EXTERNALS: dict[Any, str] = {math.erf: "erf", math.erfc: "erfc"}
_NAMES: dict[str, Name] = {name: name for name in TRAITS}


def name_of(function: Any) -> Name:
    """The row of a function, which is a callable or the name of a row."""
    if isinstance(function, str):
        return _NAMES[function]
    name = getattr(function, "__name__", "")
    return _NAMES.get(name, "external") if getattr(np, name, None) is function else "external"

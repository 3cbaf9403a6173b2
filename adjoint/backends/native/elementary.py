"""`exp` and `tanh` of a double without calls or branches, so that loops over them vectorise."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from adjoint.backends.native.assembler import Assembler, literal

# log(2) in two parts. The first ends in enough zero bits for its product with an exponent to be exact.
_LOG_2_HIGH, _LOG_2_LOW = float.fromhex("0x1.62e42fee00000p-1"), float.fromhex("0x1.a39ef35793c76p-33")
# Adding this rounds to an integer, which then stands in the low bits of the sum.
_ROUNDER = 1.5 * 2.0**52


def _number(value: float) -> str:
    return literal(value, np.dtype(float))


def _fused(asm: Assembler, a: str, b: str, c: str) -> str:
    return asm.call("double", "llvm.fmuladd.f64", f"double {a}", f"double {b}", f"double {c}")


def _at_most(asm: Assembler, x: str, limit: float, comparison: str = "ogt") -> str:
    """Clamp, and let NaN through."""
    return asm.select(asm(f"fcmp {comparison} double {x}, {_number(limit)}"), "double", _number(limit), x)


def _reduce(asm: Assembler, x: str) -> tuple[str, str]:
    """The integer k and the small p for which exp(x) = 2**k * (1 + p), by Taylor's series to the 13th power."""
    shifted = _fused(asm, x, _number(1 / math.log(2)), _number(_ROUNDER))
    whole = asm(f"fsub double {shifted}, {_number(_ROUNDER)}")
    rest = _fused(asm, whole, _number(-_LOG_2_LOW), _fused(asm, whole, _number(-_LOG_2_HIGH), x))
    square = asm(f"fmul double {rest}, {rest}")
    # Pairs of terms, so that the chain of dependent operations is half as long.
    pairs = [
        _fused(asm, rest, _number(1 / math.factorial(n + 1)), _number(1 / math.factorial(n))) for n in range(2, 13, 2)
    ]
    series = pairs.pop()
    while pairs:
        series = _fused(asm, series, square, pairs.pop())
    bits = asm(f"bitcast double {shifted} to i64")
    return asm(f"sub i64 {bits}, {int(np.float64(_ROUNDER).view(np.int64))}"), _fused(asm, series, square, rest)


def _power_of_two(asm: Assembler, k: str) -> str:
    biased = asm(f"add i64 {k}, 1023")
    return asm(f"bitcast i64 {asm(f'shl i64 {biased}, 52')} to double")


def exp(asm: Assembler, x: str) -> str:
    k, p = _reduce(asm, _at_most(asm, _at_most(asm, x, 710.0), -746.0, "olt"))
    # Two factors, so that the last product alone overflows or becomes subnormal.
    half = asm(f"ashr i64 {k}, 1")
    first, second = _power_of_two(asm, half), _power_of_two(asm, asm(f"sub i64 {k}, {half}"))
    return asm(f"fmul double {_fused(asm, p, first, first)}, {second}")


def tanh(asm: Assembler, x: str) -> str:
    """With m = exp(2|x|) - 1, it is m / (m + 2)."""
    size = _at_most(asm, asm.call("double", "llvm.fabs.f64", f"double {x}"), 20.0)
    k, p = _reduce(asm, asm(f"fadd double {size}, {size}"))
    power = _power_of_two(asm, k)
    m = _fused(asm, p, power, asm(f"fsub double {power}, 1.0"))
    ratio = asm(f"fdiv double {m}, {asm(f'fadd double {m}, 2.0')}")
    return asm.call("double", "llvm.copysign.f64", f"double {ratio}", f"double {x}")


FUNCTIONS: dict[str, Callable[[Assembler, str], str]] = {"exp": exp, "tanh": tanh}

"""Emits `exp`, `log`, `tanh`, `sin` and `cos` as polynomials, so that loops over them can be vectorized.

Each is within 2 ulp in either precision, whether or not the processor fuses multiplication with addition.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from adjoint.backends.llvm import lane_branches
from adjoint.backends.llvm.assembler import Assembler, literal, scalar_type
from adjoint.backends.llvm.series import HALF_PI, LOG_2, pieces, polynomial

# How many coefficients each polynomial has, in single and in double precision.
_TERMS = {"exp": (5, 10), "log": (3, 7), "tanh": (5, 11), "sin": (3, 6), "cos": (3, 6)}

Operand = str | float


def emit(asm: Assembler, name: str, dtype: np.dtype[Any], x: str) -> str:
    """The instructions for one of the functions, in place."""
    formulas = _Formulas(asm, dtype)
    if name in ("sin", "cos"):
        return formulas.sine_or_cosine(name, x)
    return {"exp": formulas.exp, "log": formulas.log, "tanh": formulas.tanh}[name](x)


def call(asm: Assembler, name: str, dtype: np.dtype[Any], x: str) -> str:
    """Like `emit`, through a function that the module defines once."""
    type = scalar_type(dtype)
    symbol = f"shared.{name}.{type}"
    if symbol not in asm.module.declarations:
        body = Assembler(asm.module)
        body.do(f"ret {type} {emit(body, name, dtype, '%x')}")
        head = f"define internal {type} @{symbol}({type} %x) noinline nounwind willreturn memory(none) {{"
        asm.module.declarations[symbol] = "\n".join([head, "start:", *body.entry, *body.lines, "}"])
    return asm.call(type, symbol, f"{type} {x}")


class _Formulas:
    def __init__(self, asm: Assembler, dtype: np.dtype[Any]) -> None:
        self.asm, self.dtype, self.info = asm, dtype, np.finfo(dtype)
        self.type, self.integer = scalar_type(dtype), f"i{self.info.bits}"
        self.places, self.bias = self.info.nmant, self.info.maxexp - 1
        # Adding this rounds to an integer, which then stands in the low bits of the sum.
        self.rounder = 1.5 * 2.0**self.places
        # The product of the first part with an exponent is exact.
        self.log_2 = pieces(LOG_2, self.places - self.info.nexp)

    def operand(self, x: Operand) -> str:
        return x if isinstance(x, str) else literal(x, self.dtype)

    def real(self, instruction: str, *args: Operand) -> str:
        return self.asm(f"{instruction} {self.type} {', '.join(map(self.operand, args))}")

    def whole(self, instruction: str, a: str, b: str | int) -> str:
        return self.asm(f"{instruction} {self.integer} {a}, {b}")

    def intrinsic(self, name: str, *args: Operand) -> str:
        typed = (f"{self.type} {self.operand(arg)}" for arg in args)
        return self.asm.call(self.type, f"llvm.{name}.f{self.info.bits}", *typed)

    def fused(self, a: Operand, b: Operand, c: Operand) -> str:
        return self.intrinsic("fmuladd", a, b, c)

    def select(self, condition: str, then: Operand, otherwise: Operand) -> str:
        return self.asm.select(condition, self.type, self.operand(then), self.operand(otherwise))

    def bits(self, x: Operand) -> str:
        return self.asm(f"bitcast {self.type} {self.operand(x)} to {self.integer}")

    def from_bits(self, bits: str) -> str:
        return self.asm(f"bitcast {self.integer} {bits} to {self.type}")

    def clamp(self, x: str, comparison: str, limit: float) -> str:
        """NaN goes through."""
        return self.select(self.real(f"fcmp {comparison}", x, limit), limit, x)

    def polynomial(self, name: str, x: str) -> str:
        """By Estrin's scheme, whose chain of dependent operations is short."""
        terms: list[Operand] = list(polynomial(name, _TERMS[name][self.info.bits == 64]))
        while len(terms) > 1:
            odd = terms[-1:] * (len(terms) % 2)
            terms = [*(self.fused(high, x, low) for low, high in zip(terms[::2], terms[1::2])), *odd]
            x = self.real("fmul", x, x) if len(terms) > 1 else x
        return self.operand(terms[0])

    def nearest(self, x: str, unit: float, offset: int = 0) -> tuple[str, str]:
        """The number k of units that is nearest to x, and an integer whose low bits are k + offset."""
        shifted = self.fused(x, 1 / unit, self.rounder + offset)
        return self.real("fsub", shifted, self.rounder + offset), self.bits(shifted)

    def reduce(self, x: str, k: str, parts: list[float]) -> str:
        """x - k * c, for a constant c that is given as a sum of parts."""
        for part in parts:
            x = self.fused(k, -part, x)
        return x

    def power_of_two(self, biased: str) -> str:
        return self.from_bits(self.whole("shl", biased, self.places))

    def exp(self, x: str) -> str:
        highest, lowest = (self.bias + 2) * math.log(2), -(self.bias + self.places + 2) * math.log(2)
        x = self.clamp(self.clamp(x, "ogt", highest), "olt", lowest)
        k, biased = self.nearest(x, math.log(2), 2 * self.bias)
        r = self.reduce(x, k, self.log_2)
        rest = self.fused(self.polynomial("exp", r), self.real("fmul", r, r), r)
        # 2**k in two factors, so that the last product alone overflows or becomes subnormal.
        half = self.whole("lshr", biased, 1)
        first, second = self.power_of_two(half), self.power_of_two(self.whole("sub", biased, half))
        return self.real("fmul", self.fused(rest, first, first), second)

    def log(self, x: str) -> str:
        """With x = 2**k * (1 + f) and s = f / (2 + f), log(1 + f) is a series in s whose first term is f - s * f."""
        tiny = self.real("fcmp olt", x, float(self.info.smallest_normal))
        normal = self.select(tiny, self.real("fmul", x, 2.0**self.places), x)
        # After this shift the exponent changes at the square root of 2.
        root = self.bits(math.sqrt(0.5))
        moved = self.whole("add", self.bits(normal), self.whole("sub", self.bits(1.0), root))
        mantissa = self.from_bits(self.whole("add", self.whole("and", moved, 2**self.places - 1), root))
        exponent = self.from_bits(self.whole("or", self.whole("lshr", moved, self.places), self.bits(self.rounder)))
        zero = self.rounder + self.bias
        k = self.real("fsub", exponent, self.select(tiny, zero + self.places, zero))
        # An infinite or undefined k becomes the result.
        k = self.select(self.real("fcmp olt", x, math.inf), k, x)
        below = self.select(self.real("fcmp oeq", x, 0.0), -math.inf, math.nan)
        k = self.select(self.real("fcmp ogt", x, 0.0), k, below)
        f = self.real("fsub", mantissa, 1.0)
        s = self.real("fdiv", f, self.real("fadd", mantissa, 1.0))
        z = self.real("fmul", s, s)
        factor = self.fused(self.polynomial("log", z), z, self.real("fneg", f))
        high, low = self.log_2
        return self.fused(k, high, self.real("fadd", self.fused(s, factor, self.real("fmul", k, low)), f))

    def tanh(self, x: str) -> str:
        """With |x| = k * log(2) / 2 + r and t = tanh(r), it is 1 - 2 * (1 - t) / (2**k + 1 + (2**k - 1) * t)."""
        size = self.clamp(self.intrinsic("fabs", x), "ogt", 20.0)
        small = self.real("fcmp olt", size, 0.625)
        k, biased = self.nearest(size, math.log(2) / 2, self.bias - 1)
        r = self.select(small, size, self.reduce(size, k, [part / 2 for part in self.log_2]))
        z = self.real("fmul", r, r)
        t = self.fused(self.polynomial("tanh", z), self.real("fmul", r, z), r)
        half = self.power_of_two(biased)
        below = self.fused(self.real("fsub", half, 0.5), t, self.real("fadd", half, 0.5))
        large = self.real("fsub", 1.0, self.real("fdiv", self.real("fsub", 1.0, t), below))
        return self.intrinsic("copysign", self.select(small, t, large), x)

    def sine_or_cosine(self, name: str, x: str) -> str:
        """Up to the choice of quadrant both functions emit the same instructions, which LLVM then shares."""
        size, digits, reach = self.intrinsic("fabs", x), self.places + 1, 22 if self.places > 23 else 11
        k, quadrant = self.nearest(size, math.pi / 2)
        # While k has at most `reach` bits, three products and two differences are exact.
        *parts, last = pieces(HALF_PI, digits - reach - 1, digits, 2 * digits - reach)
        r = lane_branches.choose(self.asm, "same", self.type, size, self.operand(0.785), self.reduce(size, k, parts))
        z = self.real("fmul", r, r)
        odd = self.fused(self.polynomial("sin", z), self.real("fmul", r, z), self.real("fmul", k, -last))
        sine = self.real("fadd", r, odd)
        cosine = self.fused(self.polynomial("cos", z), self.real("fmul", z, z), self.fused(z, -0.5, 1.0))
        top = self.info.bits - 1
        swapped = self.whole("icmp slt", self.whole("shl", quadrant, top), 0)
        if name == "sin":
            value = self.select(swapped, cosine, sine)
            sign = self.whole("xor", self.whole("shl", quadrant, top - 1), self.bits(x))
        else:
            value = self.select(swapped, sine, cosine)
            sign = self.whole("shl", self.whole("add", quadrant, 1), top - 1)
        value = self.from_bits(self.whole("xor", self.bits(value), self.whole("and", sign, -(2**top))))
        return lane_branches.choose(self.asm, name, self.type, x, self.operand(1.5 * 2**reach), value)

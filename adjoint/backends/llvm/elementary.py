"""Emits elementary functions as polynomials, so that loops over them can be vectorized.

`exp`, `log`, `tanh`, `sin` and `cos` are within 2 ulp in either precision, whether or not the processor fuses
multiplication with addition. Those that serve only for arrays are within 3, and `power`, `log2` and `log10` are exact
where their results can be. They work in double precision, and leave all unusual operands to the C library.
"""

from __future__ import annotations

import math
from fractions import Fraction
from typing import Any

import numpy as np

from adjoint.backends.llvm import lane_branches
from adjoint.backends.llvm.assembler import Assembler, literal, scalar_type
from adjoint.backends.llvm.series import HALF_PI, LOG_2, LOG_10, pieces, polynomial

# How many coefficients each polynomial has, in single and in double precision.
_TERMS = {"exp": (5, 10), "log": (3, 7), "tanh": (5, 11), "sin": (3, 6), "cos": (3, 6), "arctan": (0, 11)}

Operand = str | float


def c_name(name: str) -> str:
    """What the C library calls a function of NumPy's."""
    return "pow" if name == "power" else name.replace("arc", "a")


def emit(asm: Assembler, name: str, dtype: np.dtype[Any], *args: str) -> str:
    """The instructions for one of the functions, in place."""
    if name in ("sin", "cos"):
        return _Formulas(asm, dtype).sine_or_cosine(name, *args)
    if name in vars(_Formulas):
        return str(getattr(_Formulas(asm, dtype), name)(*args))
    if dtype == np.float32:
        wide = emit(asm, name, np.dtype(float), *(asm(f"fpext float {arg} to double") for arg in args))
        return asm(f"fptrunc double {wide} to float")
    is_usual, value = getattr(_ArrayFormulas(asm, dtype), name)(*args)
    return lane_branches.unless(asm, c_name(name), "double", is_usual, value, *args)


def call(asm: Assembler, name: str, dtype: np.dtype[Any], *args: str) -> str:
    """Like `emit`, through a function that the module defines once."""
    type = scalar_type(dtype)
    symbol = f"shared.{name}.{type}"
    if symbol not in asm.module.declarations:
        body, params = Assembler(asm.module), ("%x", "%y")[: len(args)]
        body.do(f"ret {type} {emit(body, name, dtype, *params)}")
        typed = ", ".join(f"{type} {param}" for param in params)
        head = f"define internal {type} @{symbol}({typed}) noinline nounwind willreturn memory(none) {{"
        asm.module.declarations[symbol] = "\n".join([head, "start:", *body.entry, *body.lines, "}"])
    return asm.call(type, symbol, *(f"{type} {arg}" for arg in args))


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

    def split(self, x: str) -> tuple[str, str]:
        """A normal number's mantissa, whose square is between 1/2 and 2; and its exponent plus `rounder + bias`."""
        root = self.bits(math.sqrt(0.5))
        moved = self.whole("add", self.bits(x), self.whole("sub", self.bits(1.0), root))
        mantissa = self.from_bits(self.whole("add", self.whole("and", moved, 2**self.places - 1), root))
        return mantissa, self.from_bits(
            self.whole("or", self.whole("lshr", moved, self.places), self.bits(self.rounder))
        )

    def log(self, x: str) -> str:
        """With x = 2**k * (1 + f) and s = f / (2 + f), log(1 + f) is a series in s whose first term is f - s * f."""
        tiny = self.real("fcmp olt", x, float(self.info.smallest_normal))
        normal = self.select(tiny, self.real("fmul", x, 2.0**self.places), x)
        mantissa, exponent = self.split(normal)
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
        r = lane_branches.same_below(self.asm, self.type, size, self.operand(0.785), self.reduce(size, k, parts))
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
        return lane_branches.unless(self.asm, name, self.type, self.real("fcmp ule", size, 1.5 * 2**reach), value, x)


class _ArrayFormulas(_Formulas):
    """Each function gives whether its operands are usual ones, and its value if they are."""

    def both(self, a: str, b: str) -> str:
        return self.asm(f"and i1 {a}, {b}")

    def between(self, low: float, x: str, high: float) -> str:
        return self.both(self.real("fcmp ogt", x, low), self.real("fcmp olt", x, high))

    def is_below(self, x: str, limit: float) -> str:
        return self.real("fcmp olt", self.intrinsic("fabs", x), limit)

    def exact_sum(self, larger: Operand, smaller: str) -> tuple[str, str]:
        """A rounded sum and its error."""
        total = self.real("fadd", larger, smaller)
        return total, self.real("fsub", smaller, self.real("fsub", total, larger))

    def exact_product(self, a: Operand, high: str, low: str) -> tuple[str, str]:
        """A number times a sum of two parts, in two parts."""
        product = self.real("fmul", a, high)
        return product, self.fused(a, low, self.intrinsic("fma", a, high, self.real("fneg", product)))

    def long_log(self, x: str) -> tuple[str, str]:
        """The logarithm of a normal number in two parts, which have about 59 bits."""
        mantissa, exponent = self.split(x)
        k, f = self.real("fsub", exponent, self.rounder + self.bias), self.real("fsub", mantissa, 1.0)
        below, below_error = self.exact_sum(2.0, f)
        inverse = self.real("fdiv", 1.0, below)
        s = self.real("fmul", f, inverse)
        minus, z = self.real("fneg", s), self.real("fmul", s, s)
        s_error = self.real("fmul", self.fused(minus, below_error, self.intrinsic("fma", minus, below, f)), inverse)
        high, low = self.exact_sum(self.real("fmul", k, self.log_2[0]), self.real("fadd", s, s))
        low = self.fused(s_error, self.fused(z, 2.0, 2.0), self.fused(k, self.log_2[1], low))
        return self.exact_sum(high, self.fused(self.polynomial("log", z), self.real("fmul", s, z), low))

    def power(self, x: str, y: str) -> tuple[str, str]:
        high, low = self.exact_product(y, *self.long_log(x))
        k, biased = self.nearest(high, math.log(2), self.bias)
        r, r_low = self.reduce(high, k, self.log_2[:1]), self.reduce(low, k, self.log_2[1:])
        (first, error), square = self.exact_sum(1.0, r), self.real("fmul", r, r)
        rest = self.fused(self.polynomial("exp", r), square, error)
        value = self.real("fadd", first, self.fused(r_low, self.real("fadd", first, rest), rest))
        is_usual = self.both(
            self.between(1e-300, x, 1e300), self.both(self.is_below(y, 16.0), self.is_below(high, 700.0))
        )
        return is_usual, self.real("fmul", value, self.power_of_two(biased))

    def scaled_log(self, x: str, factor: Fraction) -> tuple[str, str]:
        high, low = self.long_log(x)
        product, error = self.exact_product(float(factor), high, low)
        value = self.real("fadd", product, self.fused(high, float(factor - Fraction(float(factor))), error))
        return self.between(1e-300, x, 1e300), value

    def log2(self, x: str) -> tuple[str, str]:
        return self.scaled_log(x, 1 / LOG_2)

    def log10(self, x: str) -> tuple[str, str]:
        return self.scaled_log(x, 1 / LOG_10)

    def log1p(self, x: str) -> tuple[str, str]:
        rounded, error = self.exact_sum(1.0, x)
        value = self.real("fadd", self.log(rounded), self.real("fdiv", error, rounded))
        return self.between(-1.0, x, 1e300), self.intrinsic("copysign", value, x)

    def arcsinh(self, x: str) -> tuple[str, str]:
        size, square = self.intrinsic("fabs", x), self.real("fmul", x, x)
        below = self.real("fadd", self.intrinsic("sqrt", self.real("fadd", square, 1.0)), 1.0)
        is_usual, value = self.log1p(self.real("fadd", size, self.real("fdiv", square, below)))
        return is_usual, self.intrinsic("copysign", value, x)

    def arctanh(self, x: str) -> tuple[str, str]:
        size = self.intrinsic("fabs", x)
        _, value = self.log1p(self.real("fdiv", self.real("fadd", size, size), self.real("fsub", 1.0, size)))
        return self.is_below(x, 1.0), self.intrinsic("copysign", self.real("fmul", value, 0.5), x)

    def small_expm1(self, r: str) -> str:
        return self.fused(self.polynomial("exp", r), self.real("fmul", r, r), r)

    def exp2(self, x: str) -> tuple[str, str]:
        k, biased = self.nearest(x, 1.0, self.bias)
        rest, scale = (
            self.small_expm1(self.real("fmul", self.real("fsub", x, k), math.log(2))),
            self.power_of_two(biased),
        )
        return self.is_below(x, 1000.0), self.fused(rest, scale, scale)

    def expm1(self, x: str) -> tuple[str, str]:
        k, biased = self.nearest(x, math.log(2), self.bias)
        scale = self.power_of_two(biased)
        value = self.fused(self.small_expm1(self.reduce(x, k, self.log_2)), scale, self.real("fsub", scale, 1.0))
        return self.is_below(x, 700.0), self.intrinsic("copysign", value, x)

    def sinh(self, x: str) -> tuple[str, str]:
        is_usual, e = self.expm1(self.intrinsic("fabs", x))
        twice = self.real("fadd", e, self.real("fdiv", e, self.real("fadd", e, 1.0)))
        return is_usual, self.intrinsic("copysign", self.real("fmul", twice, 0.5), x)

    def cosh(self, x: str) -> tuple[str, str]:
        e = self.exp(self.intrinsic("fabs", x))
        return self.is_below(x, 700.0), self.fused(e, 0.5, self.real("fdiv", 0.5, e))

    def tan(self, x: str) -> tuple[str, str]:
        value = self.real("fdiv", self.sine_or_cosine("sin", x), self.sine_or_cosine("cos", x))
        return self.is_below(x, 1e6), value

    def hypot(self, x: str, y: str) -> tuple[str, str]:
        square = self.fused(x, x, self.real("fmul", y, y))
        return self.between(1e-290, square, 1e290), self.intrinsic("sqrt", square)

    def arctan2(self, y: str, x: str) -> tuple[str, str]:
        """It is a whole number of eighths of a turn, and an angle of at most a sixteenth."""
        across, up = self.intrinsic("fabs", x), self.intrinsic("fabs", y)
        is_steep, is_left = self.real("fcmp ogt", up, across), self.real("fcmp olt", x, 0.0)
        a, b = self.select(is_steep, across, up), self.select(is_steep, up, across)
        is_far, total = self.real("fcmp ogt", a, self.real("fmul", b, math.sqrt(2) - 1)), self.real("fadd", a, b)
        t = self.real("fdiv", self.select(is_far, self.real("fsub", a, b), a), self.select(is_far, total, b))
        z = self.real("fmul", t, t)
        eighths, angle = (
            self.select(is_far, 1.0, 0.0),
            self.fused(self.polynomial("arctan", z), self.real("fmul", t, z), t),
        )
        for is_mirrored, mirror in (is_steep, 2.0), (is_left, 4.0):
            eighths = self.select(is_mirrored, self.real("fsub", mirror, eighths), eighths)
            angle = self.select(is_mirrored, self.real("fneg", angle), angle)
        high, low = pieces(HALF_PI / 2, 50)
        value = self.fused(eighths, high, self.fused(eighths, low, angle))
        return self.between(1e-290, total, 1e290), self.intrinsic("copysign", value, y)

    def arctan(self, x: str) -> tuple[str, str]:
        return self.arctan2(x, self.operand(1.0))

    def other_side(self, x: str) -> str:
        return self.intrinsic("sqrt", self.real("fmul", self.real("fsub", 1.0, x), self.real("fadd", x, 1.0)))

    def arcsin(self, x: str) -> tuple[str, str]:
        return self.arctan2(x, self.other_side(x))

    def arccos(self, x: str) -> tuple[str, str]:
        return self.arctan2(self.other_side(x), x)

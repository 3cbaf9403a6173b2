"""Emits elementwise functions of scalars, with NumPy's results in the corner cases.

`adjoint.ir.elementwise` says which functions have native code, and for which dtypes. One that the C library computes
needs nothing here beside its row there.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from adjoint.backends.llvm import elementary
from adjoint.backends.llvm.assembler import Assembler, literal, scalar_type
from adjoint.ir.elementwise import LIBRARY_EXTERNALS, TRAITS, Lowering, Name
from adjoint.ir.operations import Map
from adjoint.ir.types import real_dtype
from adjoint.support import system

_COMPARISONS = {
    "less": "lt", "less_equal": "le", "greater": "gt", "greater_equal": "ge", "equal": "eq", "not_equal": "ne",
}  # fmt: skip
_FLOAT_INSTRUCTIONS = {"add": "fadd", "subtract": "fsub", "multiply": "fmul", "divide": "fdiv", "fmod": "frem"}
_INTEGER_INSTRUCTIONS = {
    "add": "add", "subtract": "sub", "multiply": "mul", "bitwise_and": "and", "bitwise_or": "or", "bitwise_xor": "xor",
}  # fmt: skip
_INTRINSICS = {
    "sqrt": "sqrt", "absolute": "fabs", "fabs": "fabs", "floor": "floor", "ceil": "ceil", "trunc": "trunc",
    "rint": "roundeven", "copysign": "copysign", "multiply_add": "fmuladd",
}  # fmt: skip
_NO_FLAGS = Map(name="positive")


def emit_map(asm: Assembler, op: Map, args: list[str]) -> str:
    """The result of an operation that `is_native`, for scalar operands."""
    name, dtype = op.name, op.args[-1].dtype
    if op.function is not None:
        return _libm(asm, LIBRARY_EXTERNALS[op.function], dtype, args)
    if name == "where":
        return asm.select(args[0], scalar_type(dtype), args[1], args[2])
    if name in ("cast", "int"):
        return _cast(asm, args[0], dtype, op.result.dtype, checks_overflow=name == "int")
    if name in ("positive", "stop_gradient") or name == "conjugate" and dtype.kind != "c":
        return args[0]
    if op.is_series:
        return elementary.emit(asm, name, dtype, *args)
    lower = _lowering(asm, dtype, op)
    exponent = 2 if name == "square" else op.small_exponent
    if op.is_half_power:
        return _half_power(lower, args[0], op.exponent)
    if exponent is None:
        return lower.apply(name, *args)
    result = args[0] if exponent else literal(1, dtype)
    for bit in bin(abs(exponent))[3:]:
        result = lower.apply("multiply", result, result)
        result = lower.apply("multiply", result, args[0]) if bit == "1" else result
    return lower.apply("divide", literal(1, dtype), result) if exponent < 0 else result


def _lowering(asm: Assembler, dtype: np.dtype[Any], op: Map | None = None) -> _Lowering:
    return {"f": _Real, "c": _Complex}.get(dtype.kind, _Integer)(asm, dtype, op)


def _half_power(lower: _Lowering, x: str, exponent: float) -> str:
    result = lower.apply("sqrt", x)
    if exponent == 0.5:
        return result
    # As `pow` has it, the sign of a zero or an infinity does not count.
    size = lower.apply("fabs", x)
    result = lower.select(lower.apply("isinf", x), size, lower.apply("fabs", result))
    for _ in range(int(abs(exponent))):
        result = lower.apply("multiply", result, size)
    return lower.apply("divide", lower.number(1), result) if exponent < 0 else result


def _libm(asm: Assembler, name: str, dtype: np.dtype[Any], args: list[str]) -> str:
    type = scalar_type(dtype)
    typed = [f"{type} {arg}" for arg in args]
    return asm.call(type, name + "f" * (dtype == np.float32), *typed, attributes="memory(none) willreturn")


def _fits(asm: Assembler, x: str, source: np.dtype[Any], bits: int) -> str:
    limit = literal(2.0 ** (bits - 1), source)
    return asm(f"fcmp olt {scalar_type(source)} {_Real(asm, source).apply('fabs', x)}, {limit}")


def _truncate(asm: Assembler, x: str, source: np.dtype[Any], bits: int, unsigned: bool = False) -> str:
    """A float as an integer. One that is out of range gives what this processor's conversion does, as in NumPy."""
    old, new, half = scalar_type(source), f"i{bits}", 2 ** (bits - 1)
    if system.casts_saturate():
        return asm.call(new, f"llvm.fpto{'u' if unsigned else 's'}i.sat.{new}.f{8 * source.itemsize}", f"{old} {x}")
    if not unsigned:
        return asm.select(_fits(asm, x, source, bits), new, asm(f"fptosi {old} {x} to {new}"), str(-half))
    is_high = asm(f"fcmp oge {old} {x}, {literal(half, source)}")
    low = _truncate(asm, asm.select(is_high, old, asm(f"fsub {old} {x}, {literal(half, source)}"), x), source, bits)
    return asm.select(is_high, new, asm(f"xor {new} {low}, {-half}"), low)


def _cast(asm: Assembler, x: str, source: np.dtype[Any], target: np.dtype[Any], checks_overflow: bool = False) -> str:
    old, new = scalar_type(source), scalar_type(target)
    if target.kind == "b":
        return _lowering(asm, source).apply("not_equal", x, literal(0, source))
    if target.kind == "c":
        part = real_dtype(target)
        parts = _Complex(asm, source).split(x) if source.kind == "c" else (x, literal(0, source))
        return _Complex(asm, target).join(*(_cast(asm, p, real_dtype(source), part) for p in parts))
    if source.kind == "f" and target.kind != "f":
        if checks_overflow:
            asm.require(_fits(asm, x, source, 64), "overflow")
        # C widens a type of fewer than 32 bits to `int`, and x86 converts only to signed integers.
        is_wide = checks_overflow or target.itemsize == 8 or target == np.uint32 and not system.casts_saturate()
        bits = 64 if is_wide else 32
        whole = _truncate(asm, x, source, bits, unsigned=target == np.dtype(f"uint{bits}"))
        return whole if new == f"i{bits}" else asm(f"trunc i{bits} {whole} to {new}")
    if old == new:
        if checks_overflow and source == np.uint64:
            asm.require(asm(f"icmp sge i64 {x}, 0"), "overflow")
        return x
    wider = target.itemsize > source.itemsize or source.kind == "b"
    if source.kind == "f":
        return asm(f"{'fpext' if wider else 'fptrunc'} {old} {x} to {new}")
    if target.kind == "f":
        return asm(f"{'sitofp' if source.kind == 'i' else 'uitofp'} {old} {x} to {new}")
    return asm(f"{'trunc' if not wider else 'sext' if source.kind == 'i' else 'zext'} {old} {x} to {new}")


class _Lowering:
    """Emits functions of one dtype, each with the flags of `op` if that is given."""

    def __init__(self, asm: Assembler, dtype: np.dtype[Any], op: Map | None = None) -> None:
        self.asm, self.dtype, self.type = asm, dtype, scalar_type(dtype)
        self.flags = op or _NO_FLAGS

    def number(self, value: Any) -> str:
        return literal(value, self.dtype)

    def select(self, condition: str, then: str, otherwise: str) -> str:
        return self.asm.select(condition, self.type, then, otherwise)

    def both(self, a: str, b: str, how: str = "and") -> str:
        return self.asm(f"{how} i1 {a}, {b}")

    def apply(self, name: Name, *args: str) -> str:
        raise NotImplementedError

    def sign(self, x: str) -> str:
        below = self.select(self.apply("less", x, self.number(0)), self.number(-1) if self.dtype.kind != "u" else x, x)
        return self.select(self.apply("greater", x, self.number(0)), self.number(1), below)

    def scale(self, a: str, b: str) -> str:
        """Only a NaN needs a second look. In scalar code, a branch keeps that off the chain of dependent operations."""
        zero, product = self.number(0), self.apply("multiply", a, b)

        def repaired() -> list[str]:
            either = self.both(self.apply("equal", a, zero), self.apply("equal", b, zero), "or")
            return [self.select(either, zero, product)]

        if self.asm.lanes > 1:
            return repaired()[0]
        is_number = self.apply("equal", product, product)
        return self.asm.choose(is_number, [self.type], lambda: [product], repaired, likely=True)[0]

    def signs_differ(self, remainder: str, divisor: str) -> str:
        """Whether a truncated remainder must move by one divisor to become a floored one."""
        zero = self.number(0)
        differ = self.both(self.apply("less", remainder, zero), self.apply("less", divisor, zero), "xor")
        return self.both(differ, self.apply("not_equal", remainder, zero))


class _Real(_Lowering):
    def apply(self, name: Name, *args: str) -> str:
        asm, type, operands = self.asm, self.type, ", ".join(args)
        if name in _FLOAT_INSTRUCTIONS:
            flags = "contract nsz " * self.flags.contract
            return asm(f"{_FLOAT_INSTRUCTIONS[name]} {flags}{type} {operands}")
        if name in _COMPARISONS:
            return asm(f"fcmp {'u' if name == 'not_equal' else 'o'}{_COMPARISONS[name]} {type} {operands}")
        if name in _INTRINSICS:
            return asm.call(
                type, f"llvm.{_INTRINSICS[name]}.f{8 * self.dtype.itemsize}", *(f"{type} {a}" for a in args)
            )
        match name:
            case "negative":
                return asm(f"fneg {type} {args[0]}")
            case "maximum" | "minimum":
                # In a reduction the first operand is the running result, and this way only two steps wait for it.
                a, b = args
                chosen = self.select(self.apply("greater" if name == "maximum" else "less", b, a), b, a)
                return self.select(self.apply("isnan", b), b, chosen)
            case "reciprocal":
                return self.apply("divide", self.number(1), args[0])
            case "isnan":
                return asm(f"fcmp uno {type} {args[0]}, {args[0]}")
            case "isinf" | "isfinite":
                return self.apply(
                    "equal" if name == "isinf" else "less", self.apply("fabs", *args), self.number(math.inf)
                )
            case "complex":
                return _Complex(asm, np.result_type(self.dtype, 1j)).join(*args)
            case "sign":
                return self.sign(*args)
            case "scale":
                return self.scale(*args)
            case "remainder":
                return self.remainder(*args)
            case "floor_divide":
                return self.floor_divide(*args)
        assert TRAITS[name].lowering is Lowering.LIBRARY, f"{name} has no code for {self.dtype}"
        return _libm(asm, elementary.c_name(name), self.dtype, list(args))

    def remainder(self, a: str, b: str) -> str:
        rest = self.apply("fmod", a, b)
        moved = self.select(self.signs_differ(rest, b), self.apply("add", rest, b), rest)
        return self.select(self.apply("equal", rest, self.number(0)), self.apply("copysign", self.number(0), b), moved)

    def floor_divide(self, a: str, b: str) -> str:
        rest = self.apply("fmod", a, b)
        quotient = self.apply("divide", self.apply("subtract", a, rest), b)
        quotient = self.select(self.signs_differ(rest, b), self.apply("subtract", quotient, self.number(1)), quotient)
        return self.select(
            self.apply("equal", b, self.number(0)), self.apply("divide", a, b), self.apply("rint", quotient)
        )


class _Integer(_Lowering):
    def apply(self, name: Name, *args: str) -> str:
        asm, type, operands = self.asm, self.type, ", ".join(args)
        sign = "s" if self.dtype.kind == "i" else "u"
        if self.dtype.kind == "b":
            name = "bitwise_or" if name == "add" else "bitwise_and" if name == "multiply" else name
        if name in ("add", "subtract", "multiply") and self.flags.checks_overflow:
            intrinsic = f"llvm.s{_INTEGER_INSTRUCTIONS[name]}.with.overflow.i64"
            pair = asm.call("{i64, i1}", intrinsic, *(f"i64 {arg}" for arg in args))
            asm.require(asm(f"xor i1 {asm(f'extractvalue {{i64, i1}} {pair}, 1')}, true"), "overflow")
            return asm(f"extractvalue {{i64, i1}} {pair}, 0")
        if self.flags.saturates:
            return asm.call(type, f"llvm.s{_INTEGER_INSTRUCTIONS[name]}.sat.i64", *(f"i64 {arg}" for arg in args))
        if name in _INTEGER_INSTRUCTIONS:
            return asm(f"{_INTEGER_INSTRUCTIONS[name]} {'nsw ' * self.flags.no_wrap}{type} {operands}")
        if name in _COMPARISONS:
            return asm(f"icmp {sign * (name[0] in 'lg')}{_COMPARISONS[name]} {type} {operands}")
        match name:
            case "maximum" | "minimum":
                return asm.call(type, f"llvm.{sign}{name[:3]}.{type}", *(f"{type} {arg}" for arg in args))
            case "negative":
                return self.apply("subtract", "0", args[0])
            case "absolute":
                return self.apply("maximum", args[0], self.apply("negative", args[0])) if sign == "s" else args[0]
            case "invert":
                return asm(f"xor {type} {args[0]}, -1")
            case "isnan" | "isinf" | "isfinite":
                return "true" if name == "isfinite" else "false"
            case "sign":
                return self.sign(*args)
            case "remainder":
                return self._divide(*args)[1]
            case "floor_divide":
                return self.floor_divide(*args)
            case "left_shift":
                return self.left_shift(*args)
            case "right_shift":
                return self.right_shift(*args)
        raise AssertionError(f"{name} has no code for {self.dtype}")

    def _divide(self, a: str, b: str) -> tuple[str, str]:
        """The floored quotient and remainder. The processor traps on the two divisors that are kept from it."""
        asm, type, signed = self.asm, self.type, self.dtype.kind == "i"
        by_zero, by_minus_one = self.apply("equal", b, "0"), self.apply("equal", b, "-1") if signed else "false"
        safe = self.select(self.both(by_zero, by_minus_one, "or"), "1", b)
        quotient, rest = (asm(f"{'s' if signed else 'u'}{how} {type} {a}, {safe}") for how in ("div", "rem"))
        moves = self.signs_differ(rest, b)
        quotient = self.select(moves, asm(f"sub {type} {quotient}, 1"), quotient)
        quotient = self.select(by_minus_one, asm(f"sub {type} 0, {a}"), quotient)
        return self.select(by_zero, "0", quotient), self.select(moves, asm(f"add {type} {rest}, {b}"), rest)

    def floor_divide(self, a: str, b: str) -> str:
        if self.flags.checks_overflow:
            self.asm.require(
                self.both(self.apply("not_equal", a, str(-(2**63))), self.apply("not_equal", b, "-1"), "or"), "overflow"
            )
        return self._divide(a, b)[0]

    def left_shift(self, a: str, b: str) -> str:
        inside = self.asm(f"icmp ult {self.type} {b}, {8 * self.dtype.itemsize}")
        shifted = self.select(inside, self.asm(f"shl {self.type} {a}, {b}"), "0")
        if self.flags.checks_overflow:
            self.asm.require(self.apply("equal", self.right_shift(shifted, b), a), "overflow")
        return shifted

    def right_shift(self, a: str, b: str) -> str:
        bits = 8 * self.dtype.itemsize
        inside = self.asm(f"icmp ult {self.type} {b}, {bits}")
        if self.dtype.kind == "u":
            return self.select(inside, self.asm(f"lshr {self.type} {a}, {b}"), "0")
        return self.asm(f"ashr {self.type} {a}, {self.select(inside, b, str(bits - 1))}")


class _Complex(_Lowering):
    def split(self, z: str) -> tuple[str, str]:
        return self.asm(f"extractvalue {self.type} {z}, 0"), self.asm(f"extractvalue {self.type} {z}, 1")

    def join(self, real: str, imag: str) -> str:
        part = scalar_type(real_dtype(self.dtype))
        half = self.asm(f"insertvalue {self.type} poison, {part} {real}, 0")
        return self.asm(f"insertvalue {self.type} {half}, {part} {imag}, 1")

    def apply(self, name: Name, *args: str) -> str:
        if name == "scale":
            return self.scale(*args)
        real = _Real(self.asm, real_dtype(self.dtype))
        f, parts = real.apply, [part for arg in args for part in self.split(arg)]
        a, b, c, d = (*parts, "", "")[:4]
        match name:
            case "add" | "subtract":
                return self.join(f(name, a, c), f(name, b, d))
            case "multiply":
                return self.join(f("subtract", f(name, a, c), f(name, b, d)), f("add", f(name, a, d), f(name, b, c)))
            case "divide":
                return self._divide(real, a, b, c, d)
            case "negative" | "conjugate":
                return self.join(f("negative", a) if name == "negative" else a, f("negative", b))
            case "real" | "imag":
                return a if name == "real" else b
            case "equal" | "not_equal":
                return self.both(f(name, a, c), f(name, b, d), "and" if name == "equal" else "or")
            case "isnan" | "isinf" | "isfinite":
                return self.both(f(name, a), f(name, b), "and" if name == "isfinite" else "or")
        assert TRAITS[name].complex_library, f"{name} has no code for {self.dtype}"
        typed = [f"{self.type} {arg}" for arg in args]
        return self.asm.call_for_complex("c" + elementary.c_name(name), *typed, is_pure=True)

    def _divide(self, real: _Real, a: str, b: str, c: str, d: str) -> str:
        """Smith's method, which divides by the larger part first so that nothing overflows on the way."""
        f = real.apply
        swap = f("less", f("fabs", c), f("fabs", d))
        a, b, c, d = real.select(swap, b, a), real.select(swap, a, b), real.select(swap, d, c), real.select(swap, c, d)
        ratio = f("divide", d, c)
        size = f("add", c, f("multiply", d, ratio))
        imag = f("divide", f("subtract", b, f("multiply", a, ratio)), size)
        return self.join(
            f("divide", f("add", a, f("multiply", b, ratio)), size), real.select(swap, f("negative", imag), imag)
        )

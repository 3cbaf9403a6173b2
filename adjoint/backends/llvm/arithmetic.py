"""Elementwise functions of scalars in LLVM, with NumPy's results in the corner cases."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from adjoint.backends.llvm import elementary
from adjoint.backends.llvm.assembler import Assembler, literal, scalar_type
from adjoint.ir.nodes import Constant, Op
from adjoint.ir.types import real_dtype

_COMPARISONS = {
    "less": "lt", "less_equal": "le", "greater": "gt", "greater_equal": "ge", "equal": "eq", "not_equal": "ne",
}  # fmt: skip
_FLOAT_INSTRUCTIONS = {"add": "fadd", "subtract": "fsub", "multiply": "fmul", "divide": "fdiv", "fmod": "frem"}
_INTEGER_INSTRUCTIONS = {
    "add": "add", "subtract": "sub", "multiply": "mul", "bitwise_and": "and", "bitwise_or": "or", "bitwise_xor": "xor",
}  # fmt: skip
_INTRINSICS = {
    "sqrt": "sqrt", "absolute": "fabs", "fabs": "fabs", "floor": "floor", "ceil": "ceil", "trunc": "trunc",
    "rint": "roundeven", "copysign": "copysign",
}  # fmt: skip
_LIBM = {
    name: name.replace("arc", "a").replace("power", "pow")
    for name in "exp2 expm1 log2 log10 log1p tan arcsin arccos arctan arctan2 sinh cosh arcsinh arccosh arctanh "
    "cbrt hypot power nextafter".split()
}
_COMPLEX_LIBM = {"sqrt", "exp", "log", "sin", "cos", "tan", "sinh", "cosh", "tanh"}
_ANY_TYPE = {"where", "cast", "int", "positive", "stop_gradient", "equal", "not_equal", "isnan", "isinf", "isfinite"}
_NUMBERS = {*_ANY_TYPE, "add", "subtract", "multiply", "negative", "square", "conjugate"}
_SUPPORTED = {
    "f": {*_NUMBERS, *_COMPARISONS, *_FLOAT_INSTRUCTIONS, *_INTRINSICS, *_LIBM, *elementary.FUNCTIONS}
    | {"scale", "sign", "reciprocal", "remainder", "floor_divide", "complex", "maximum", "minimum"},
    "i": {*_NUMBERS, *_COMPARISONS, *_INTEGER_INSTRUCTIONS, "invert", "absolute", "maximum", "minimum", "sign"}
    | {"remainder", "floor_divide", "left_shift", "right_shift"},
    "b": {*_ANY_TYPE, *_COMPARISONS, "add", "multiply", "invert", "maximum", "minimum", "absolute"}
    | {"bitwise_and", "bitwise_or", "bitwise_xor"},
    "c": {*_NUMBERS, "divide", "scale", "real", "imag"},
}
_MATH = {math.erf: "erf", math.erfc: "erfc"}


def _small_exponent(op: Op) -> int | None:
    exponent = op.args[-1]
    known = op.name == "power" and isinstance(exponent, Constant)
    lowest = 0 if op.result.dtype.kind in "iu" else -4
    return next((n for n in range(lowest, 9) if known and exponent.value == n), None)  # type: ignore[attr-defined]


def _is_half_power(op: Op) -> bool:
    """Whether the exponent is a small constant that a square root leaves whole."""
    exponent = getattr(op.args[-1], "value", None)
    return op.name == "power" and op.result.dtype.kind == "f" and exponent in (-2.5, -1.5, -0.5, 0.5, 1.5, 2.5)


def is_supported(op: Op) -> bool:
    """Whether a `map` has a lowering; the others are left to NumPy."""
    dtype = op.args[-1].dtype
    if "function" in op.attrs:
        return op.attrs["function"] in _MATH and dtype == np.float64
    if dtype == np.complex128 and (op.name in _COMPLEX_LIBM or op.name == "power") or _small_exponent(op) is not None:
        return True
    return op.name in _SUPPORTED[dtype.kind.replace("u", "i")]


def is_called(op: Op) -> bool:
    """Whether a supported `map` calls the C library."""
    root = _is_half_power(op)
    floating = op.args[-1].dtype.kind in "fc"
    slow = op.name in (*_LIBM, "fmod", "remainder", "floor_divide") and _small_exponent(op) is None and not root
    return "function" in op.attrs or floating and slow


def emit_map(asm: Assembler, op: Op, args: list[str]) -> str:
    name, dtype = op.name, op.args[-1].dtype
    if "function" in op.attrs:
        return _libm(asm, _MATH[op.attrs["function"]], dtype, args)
    if name == "where":
        return asm.select(args[0], scalar_type(dtype), args[1], args[2])
    if name in ("cast", "int"):
        return _cast(asm, args[0], dtype, op.result.dtype, exact=name == "int")
    if name in ("positive", "stop_gradient") or name == "conjugate" and dtype.kind != "c":
        return args[0]
    lower = {"f": _Real, "c": _Complex}.get(dtype.kind, _Integer)(asm, dtype, op.attrs)
    exponent = 2 if name == "square" else _small_exponent(op)
    if _is_half_power(op):
        return _half_power(lower, args[0], op.args[1].value)  # type: ignore[attr-defined]
    if exponent is None:
        return lower.apply(name, *args)
    result = args[0] if exponent else literal(1, dtype)
    for bit in bin(abs(exponent))[3:]:
        result = lower.apply("multiply", result, result)
        result = lower.apply("multiply", result, args[0]) if bit == "1" else result
    return lower.apply("divide", literal(1, dtype), result) if exponent < 0 else result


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


def _cast(asm: Assembler, x: str, source: np.dtype[Any], target: np.dtype[Any], exact: bool = False) -> str:
    old, new = scalar_type(source), scalar_type(target)
    if target.kind == "b":
        return {"f": _Real, "c": _Complex}.get(source.kind, _Integer)(asm, source, {}).apply(
            "not_equal", x, literal(0, source)
        )
    if target.kind == "c":
        part = real_dtype(target)
        parts = _Complex(asm, source, {}).split(x) if source.kind == "c" else (x, literal(0, source))
        return _Complex(asm, target, {}).join(*(_cast(asm, p, real_dtype(source), part) for p in parts))
    if source.kind == "f" and target.kind != "f":
        inside = asm(f"fcmp olt {old} {_Real(asm, source, {}).apply('fabs', x)}, {literal(2.0**63, source)}")
        if exact:
            asm.require(inside, "overflow")
        if target == np.uint64:
            return asm.call(new, f"llvm.fptoui.sat.i64.f{8 * source.itemsize}", f"{old} {x}")
        whole = asm.select(inside, "i64", asm(f"fptosi {old} {x} to i64"), str(-(2**63)))
        return whole if new == "i64" else asm(f"trunc i64 {whole} to {new}")
    if old == new:
        if exact and source == np.uint64:
            asm.require(asm(f"icmp sge i64 {x}, 0"), "overflow")
        return x
    wider = target.itemsize > source.itemsize or source.kind == "b"
    if source.kind == "f":
        return asm(f"{'fpext' if wider else 'fptrunc'} {old} {x} to {new}")
    if target.kind == "f":
        return asm(f"{'sitofp' if source.kind == 'i' else 'uitofp'} {old} {x} to {new}")
    return asm(f"{'trunc' if not wider else 'sext' if source.kind == 'i' else 'zext'} {old} {x} to {new}")


class _Lowering:
    def __init__(self, asm: Assembler, dtype: np.dtype[Any], attrs: dict[str, Any]) -> None:
        self.asm, self.dtype, self.attrs, self.type = asm, dtype, attrs, scalar_type(dtype)

    def number(self, value: Any) -> str:
        return literal(value, self.dtype)

    def select(self, condition: str, then: str, otherwise: str) -> str:
        return self.asm.select(condition, self.type, then, otherwise)

    def both(self, a: str, b: str, how: str = "and") -> str:
        return self.asm(f"{how} i1 {a}, {b}")

    def apply(self, name: str, *args: str) -> str:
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
    def apply(self, name: str, *args: str) -> str:
        asm, type, operands = self.asm, self.type, ", ".join(args)
        if name in _FLOAT_INSTRUCTIONS:
            flags = "contract nsz " * bool(self.attrs.get("contract"))
            return asm(f"{_FLOAT_INSTRUCTIONS[name]} {flags}{type} {operands}")
        if name in _COMPARISONS:
            return asm(f"fcmp {'u' if name == 'not_equal' else 'o'}{_COMPARISONS[name]} {type} {operands}")
        if name in _INTRINSICS:
            return asm.call(
                type, f"llvm.{_INTRINSICS[name]}.f{8 * self.dtype.itemsize}", *(f"{type} {a}" for a in args)
            )
        if name in elementary.FUNCTIONS:
            return elementary.emit(asm, name, self.dtype, args[0])
        if name in _LIBM:
            return _libm(asm, _LIBM[name], self.dtype, list(args))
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
                return _Complex(asm, np.result_type(self.dtype, 1j), {}).join(*args)
        return getattr(self, name)(*args)  # type: ignore[no-any-return]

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
    def apply(self, name: str, *args: str) -> str:
        asm, type, operands = self.asm, self.type, ", ".join(args)
        sign = "s" if self.dtype.kind == "i" else "u"
        if self.dtype.kind == "b":
            name = {"add": "bitwise_or", "multiply": "bitwise_and"}.get(name, name)
        if name in ("add", "subtract", "multiply") and self.attrs.get("exact"):
            intrinsic = f"llvm.s{_INTEGER_INSTRUCTIONS[name]}.with.overflow.i64"
            pair = asm.call("{i64, i1}", intrinsic, *(f"i64 {arg}" for arg in args))
            asm.require(asm(f"xor i1 {asm(f'extractvalue {{i64, i1}} {pair}, 1')}, true"), "overflow")
            return asm(f"extractvalue {{i64, i1}} {pair}, 0")
        if self.attrs.get("saturates"):
            return asm.call(type, f"llvm.s{_INTEGER_INSTRUCTIONS[name]}.sat.i64", *(f"i64 {arg}" for arg in args))
        if name in _INTEGER_INSTRUCTIONS:
            return asm(f"{_INTEGER_INSTRUCTIONS[name]} {'nsw ' * bool(self.attrs.get('small'))}{type} {operands}")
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
        return getattr(self, name)(*args)  # type: ignore[no-any-return]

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
        if self.attrs.get("exact"):
            self.asm.require(
                self.both(self.apply("not_equal", a, str(-(2**63))), self.apply("not_equal", b, "-1"), "or"), "overflow"
            )
        return self._divide(a, b)[0]

    def remainder(self, a: str, b: str) -> str:
        return self._divide(a, b)[1]

    def left_shift(self, a: str, b: str) -> str:
        inside = self.asm(f"icmp ult {self.type} {b}, {8 * self.dtype.itemsize}")
        shifted = self.select(inside, self.asm(f"shl {self.type} {a}, {b}"), "0")
        if self.attrs.get("exact"):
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

    def apply(self, name: str, *args: str) -> str:
        if name == "scale":
            return self.scale(*args)
        real = _Real(self.asm, real_dtype(self.dtype), {})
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
        doubles = [f"double {part}" for part in parts]
        return self.asm.call(self.type, "cpow" if name == "power" else "c" + name, *doubles, attributes="memory(none)")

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

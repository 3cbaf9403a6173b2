"""The inlined elementary functions against mpmath, as scalar and as vector code, for several processors."""

import ctypes
import functools
import math
import platform
import re

import llvmlite.binding as llvm
import mpmath
import numpy as np
import pytest

import adjoint as ad
from adjoint.backends.llvm import elementary, jit
from adjoint.backends.llvm.assembler import Assembler, Module, scalar_type, widened
from adjoint.backends.llvm.vectors import Widened
from adjoint.ir.elementwise import TRAITS, Lowering

LANES = 4
NAMES = sorted(name for name, traits in TRAITS.items() if traits.lowering is Lowering.SERIES)
FOR_ARRAYS = sorted(name for name, traits in TRAITS.items() if traits.array_series)
DTYPES = [np.dtype(np.float64), np.dtype(np.float32)]
X86 = platform.machine() in ("x86_64", "AMD64")
FEATURES = llvm.get_host_cpu_features()
PROCESSORS = ["host", *["x86-64"] * X86, *["haswell"] * (X86 and FEATURES["avx2"] and FEATURES["fma"])]


def loops(dtype):
    """For each function, a loop over vectors and one over scalars."""
    module, type = Module(), scalar_type(dtype)
    for name in NAMES:
        for kind, lanes in (("vector", LANES), ("scalar", 1)):
            asm, held = Assembler(module), widened(type, lanes)
            x = asm(f"load {held}, ptr {asm.offset('%x', '%i', type)}, align 4")
            y = elementary.emit(Widened(asm, lanes) if lanes > 1 else asm, name, dtype, x)
            asm.do(f"store {held} {y}, ptr {asm.offset('%y', '%i', type)}, align 4")
            module.definitions += [
                f"define void @{kind}_{name}(ptr noalias %x, ptr noalias %y, i64 %n) {{",
                "start:\n br label %body\nbody:\n %i = phi i64 [0, %start], [%next, %body]",
                *asm.lines,
                f"%next = add i64 %i, {lanes}\n %more = icmp slt i64 %next, %n",
                "br i1 %more, label %body, label %done\ndone:\n ret void\n}",
            ]
    return module.text()


@functools.cache
def compiled(processor, dtype):
    target = jit.machine()
    if processor != "host":
        target = jit.machine_for(processor, "")
    module = jit.optimized(loops(dtype), target)
    texts = {function.name: str(function) for function in module.functions}
    symbols = [f"{kind}_{name}" for kind in ("vector", "scalar") for name in NAMES]
    return jit.addresses_of(target.emit_object(module), {}, symbols), texts


def apply(processor, symbol, x):
    count, x = len(x), np.resize(x, len(x) + -len(x) % LANES)
    y = np.empty_like(x)
    signature = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int64)
    signature(compiled(processor, x.dtype)[0][symbol])(x.ctypes.data, y.ctypes.data, len(x))
    return y[:count]


def near_right_angles(info):
    """The numbers of each binade that are closest to a multiple of pi / 2, from its continued fraction."""
    for exponent in range(-info.nmant, 30 - info.nmant):
        rest, before, count = mpmath.pi / 2 / mpmath.mpf(2) ** exponent, 0, 1
        while count < 2 ** (info.nmant + 1):
            yield from (math.ldexp(count * multiple, exponent) for multiple in (1, 2, 3) if count > 2**info.nmant / 99)
            before, count, rest = count, int(rest) * count + before, 1 / mpmath.frac(rest)


@functools.cache
def samples(name, dtype):
    """Arguments, and the exact results as a rounded value and an error in units of the last place."""
    rng, info = np.random.default_rng(0), np.finfo(dtype)
    lowest, highest = math.log(info.smallest_subnormal), math.log(info.max) - 1e-4
    with mpmath.workprec(200):
        special = {
            "exp": lambda: [*rng.uniform(lowest, highest, 1000), highest, lowest],
            "log": lambda: [*(1 + info.eps * np.arange(-20, 20)), *np.exp(rng.uniform(lowest, lowest + 40, 100))],
            "tanh": lambda: [*rng.uniform(0.6, 0.9, 500), *rng.uniform(2, 21, 500)],
        }.get(name, lambda: [*near_right_angles(info), *np.exp(rng.uniform(0, 18, 1000))])()
        anywhere = np.exp(rng.uniform(lowest, highest, 500)) * rng.choice([-1, 1], 500)
        x = rng.permutation(np.array([*special, *anywhere, *rng.uniform(-2, 2, 1500)], dtype))
        x = abs(x) if name == "log" else x[(lowest <= x) & (x <= highest)] if name == "exp" else x
        exact = [getattr(mpmath, name)(float(value)) for value in x]
        rounded = np.array([float(value) for value in exact], dtype)
        ulp = np.spacing(abs(rounded))
        return x, rounded, np.array([float((float(r) - e) / float(u)) for r, e, u in zip(rounded, exact, ulp)])


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("processor", PROCESSORS)
@pytest.mark.parametrize("name", NAMES)
class TestInlined:
    def test_is_within_two_ulp(self, name, processor, dtype):
        x, rounded, error = samples(name, dtype)
        y = apply(processor, f"vector_{name}", x)
        assert abs((y - rounded) / np.spacing(abs(rounded)) + error).max() <= 2
        assert y.tobytes() == apply(processor, f"scalar_{name}", x).tobytes()

    @pytest.mark.parametrize("kind", ["vector", "scalar"])
    def test_special_values(self, name, processor, dtype, kind):
        info = np.finfo(dtype)
        sizes = [0, info.smallest_subnormal, info.smallest_normal, 1, 800, 1e30, info.max, np.inf, np.nan]
        x = np.tile(np.array([*sizes, *(-float(size) for size in sizes)], dtype), 8)
        with np.errstate(all="ignore"):
            expected = getattr(np, name)(x)
        y, numbers = apply(processor, f"{kind}_{name}", x), ~np.isnan(expected)
        np.testing.assert_allclose(y, expected, rtol=4 * info.eps)
        assert (np.signbit(y) == np.signbit(expected))[numbers].all()

    def test_leaves_no_call_in_the_common_case(self, name, processor, dtype):
        text = compiled(processor, dtype)[1][f"vector_{name}"]
        assert not re.search(r"call [^@]*@(?!llvm\.|far\.)", text)


def _all_for_arrays(x, y):
    return (
        np.arccos(x), np.arcsin(x), np.arcsinh(x), np.arctan(x), np.arctan2(x, y), np.arctanh(x), np.cosh(x),
        np.exp2(x), np.expm1(x), np.hypot(x, y), np.log10(x), np.log1p(x), np.log2(x), np.power(x, y), np.sinh(x),
        np.tan(x),
    )  # fmt: skip


class TestForArrays:
    compiled = staticmethod(ad.differentiable(_all_for_arrays, backend="native"))

    def test_are_within_three_ulp(self):
        rng = np.random.default_rng(0)
        x = np.concatenate([rng.uniform(-1, 1, 250), np.exp(rng.uniform(-30, 6, 250)) * rng.choice([-1, 1], 250)])
        y = rng.uniform(-16, 16, 500)
        names = {"arccos": "acos", "arcsin": "asin", "arcsinh": "asinh", "arctan": "atan", "arctanh": "atanh"}
        others = {"arctan2": mpmath.atan2, "hypot": mpmath.hypot, "power": mpmath.power}
        others |= {"exp2": lambda a, _: 2**a, "log2": lambda a, _: mpmath.log(a, 2)}
        with mpmath.workprec(120):
            for name, found in zip(FOR_ARRAYS, self.compiled(x, y), strict=True):
                oracle = others.get(name) or (lambda a, _: getattr(mpmath, names.get(name, name))(a))
                triples = zip(found.tolist(), x.tolist(), y.tolist())
                errors = [abs(v - oracle(mpmath.mpf(a), b)) / math.ulp(v) for v, a, b in triples if not math.isnan(v)]
                assert len(errors) > 200 and max(errors) <= (1 if name in ("power", "log2", "log10") else 3), name

    def test_special_values(self):
        sizes = [0, 5e-324, 1e-308, 1e-200, 0.5, 1, 2, 3, 705, 800, 1e30, 1e200, 1.7e308, np.inf, np.nan]
        x, y = (grid.ravel() for grid in np.meshgrid(*2 * [[*sizes, *(-float(size) for size in sizes)]]))
        with np.errstate(all="ignore"):
            for name, found, expected in zip(FOR_ARRAYS, self.compiled(x, y), _all_for_arrays(x, y)):
                np.testing.assert_allclose(found, expected, rtol=1e-15, err_msg=name)
                assert (np.signbit(found) == np.signbit(expected))[~np.isnan(expected)].all(), name

    def test_are_exact_where_they_can_be(self):
        base, exponent = (grid.ravel() for grid in np.meshgrid(np.arange(1.0, 200), np.arange(7.0)))
        results = lambda x, y: dict(zip(FOR_ARRAYS, self.compiled(x, y)))
        assert (results(base, exponent)["power"] == base.astype(int) ** exponent.astype(int)).all()
        assert (results(base**2, np.full(len(base), 0.5))["power"] == base).all()
        k = np.arange(16.0)
        assert (results(10.0**k, k)["log10"] == k).all() and (results(2.0**-k, k)["log2"] == -k).all()
        assert (results(k, k)["exp2"] == 2 ** np.arange(16)).all()

    @pytest.mark.parametrize("dtype", DTYPES, ids=str)
    def test_a_complex_exponential_and_a_power_in_either_precision(self, dtype):
        compiled = ad.differentiable(lambda z: (np.exp(z), abs(z.real) ** z.imag), backend="native")
        edge = math.log(np.finfo(dtype).max) + 0.3
        z = np.array([complex(a, b) for a in (0, -3, 2, edge, -np.inf) for b in (0, 0.8, -2.3)] + [-np.inf, np.inf])
        z = z.astype(np.result_type(dtype, 1j))
        with np.errstate(all="ignore"):
            for found, expected in zip(compiled(z), (np.exp(z), abs(z.real) ** z.imag)):
                np.testing.assert_allclose(
                    found.view(dtype), expected.view(dtype), 6 * np.finfo(dtype).eps, strict=True
                )


def test_logaddexp_of_arrays_and_of_numbers():
    compiled = ad.differentiable(lambda x, y: (np.logaddexp(x[:, None], y), np.logaddexp(x[1], y[2])), backend="native")
    x = np.array([0, 0.5, -40, 800, -1e300, np.inf, -np.inf, np.nan])
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(compiled(x, x)[0], np.logaddexp(x[:, None], x), rtol=1e-15)
    assert compiled(x, x)[1] == np.logaddexp(x[1], x[2])


def test_gradient_with_huge_angles_among_ordinary_ones(backend):
    def f(x):
        return np.sum(np.sin(x) * np.cos(x) + np.log(x))

    x = np.linspace(0.1, 50, 101)
    x[::17] = 1e22
    np.testing.assert_allclose(ad.grad(f, backend=backend)(x), np.cos(2 * x) + 1 / x, atol=1e-14)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_extremes_let_nan_through_from_any_place(backend, dtype):
    def f(x):
        return np.max(x), np.min(x)

    extremes = lambda x: ad.jvp(f, (x,), (x,), backend=backend)[0]
    x = np.random.default_rng(0).normal(size=37).astype(dtype)
    for data in (x, abs(x), -abs(x), np.full_like(x, np.inf), np.full_like(x, -np.inf)):
        assert extremes(data) == f(data)
    for place in range(len(x)):
        for nan in (np.nan, -np.nan):
            assert np.isnan(extremes(np.where(np.arange(37) == place, nan, x))).all()

"""Special functions in their orders and parameters, by series and integrals, and those with several results."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np
from scipy import special
from scipy.special import _ufuncs

from adjoint.generic.core.tables import handles_each
from adjoint.generic.libraries.scipy.mechanisms import fixed, named, nesting, plainly, require, roots, sloped, varies
from adjoint.generic.libraries.scipy.models import by_model, modelled
from adjoint.generic.numpy.definitions import has_overrides
from adjoint.generic.numpy.ufuncs import apply
from adjoint.primitives.registry import PARTIALS, unknown

_MOST_TERMS = 5000


def by_formula(names: str) -> Any:
    """A model of ufuncs, for the calls that `PARTIALS` does not cover. It gets arrays of one shape."""

    def register(model: Any) -> Any:
        def spread(found: Any, *args: Any) -> Any:
            arrays = [np.asarray(arg) for arg in args]
            return model(found, *np.broadcast_arrays(*(x.astype(np.result_type(x, float)) for x in arrays)))

        @handles_each(*named(_ufuncs, names))
        def make(ufunc: Any) -> Any:
            def handler(*args: Any, **kwargs: Any) -> Any:
                rules = PARTIALS.get(ufunc, [unknown] * ufunc.nin)
                has_options = any(option is not None for option in (*args[ufunc.nin :], *kwargs.values()))
                is_plain = not has_options and not has_overrides(args, subclasses=False)
                if is_plain and varies(*[arg for arg, rule in zip(args, rules) if rule is unknown]):
                    return by_model(ufunc, spread, args[: ufunc.nin], {}, exact=True)
                return apply(ufunc, "__call__", *args, **kwargs)

            return handler

        return model

    return register


def _real(x: Any) -> Any:
    require(not np.iscomplexobj(x))
    return x


# Hypergeometric series


def _series(uppers: Any, lowers: Any, z: Any) -> Any:
    """It ends by a bound on the terms, since those of a series that has broken off still have a slope."""
    total = term = np.ones(np.shape(z))
    bound = np.ones(np.shape(z))
    for k in range(_MOST_TERMS):
        ratio, most = z / (k + 1), np.maximum(np.abs(fixed(z)), 1e-4) / (k + 1)
        for a in uppers:
            ratio, most = ratio * (a + k), most * np.maximum(np.abs(fixed(a) + k), 1)
        for b in lowers:
            ratio, most = ratio / (b + k), most / np.abs(fixed(b) + k)
        term, bound = term * ratio, bound * most
        total = total + term
        if not np.any((bound > 1e-17 * np.abs(fixed(total))) | (most >= 1) & np.isfinite(bound)):
            return total
    return require(False)


@by_formula("hyp1f1")
def _confluent(found: Any, a: Any, b: Any, z: Any) -> Any:
    is_turned = z.real < 0
    return np.exp(z * is_turned) * _series([np.where(is_turned, b - a, a)], [b], np.where(is_turned, -z, z))


@by_formula("hyp2f1")
def _gauss(found: Any, a: Any, b: Any, c: Any, z: Any) -> Any:
    is_turned = z.real < 0
    factor = (1 - z * is_turned) ** -a
    return factor * _series([a, np.where(is_turned, c - b, b)], [c], np.where(is_turned, z / (z - 1), z))


by_formula("hyp0f1")(lambda found, b, z: _series([], [b], z))


def _logarithmic_nodes(low: float, high: float, step: float) -> Any:
    require(np.isfinite(high - low) and (high - low) / step < _MOST_TERMS)
    return np.arange(low, high, step)


@by_formula("hyperu")
def _tricomi(found: Any, a: Any, b: Any, x: Any) -> Any:
    sizes = [float(np.max(np.abs(fixed(part)))) for part in (a, b, np.log(x))]
    u = _logarithmic_nodes(-36 / np.min(np.abs(fixed(a))) - sizes[2], math.log(60 + 3 * sizes[1]) + sizes[2], 0.2)
    a, b, x = a[..., None], b[..., None], x[..., None]
    return 0.2 * np.sum(np.exp(a * u - x * np.exp(u) + (b - a - 1) * np.logaddexp(0, u) - special.gammaln(a)), -1)


@by_formula("eval_jacobi")
def _jacobi(found: Any, n: Any, a: Any, b: Any, x: Any) -> Any:
    return special.binom(n + a, n) * _series([-n, n + a + b + 1], [a + 1], (1 - x) / 2)


by_formula("eval_genlaguerre")(lambda found, n, a, x: special.binom(n + a, n) * special.hyp1f1(-n, a + 1, x))
by_formula("eval_gegenbauer")(
    lambda found, n, a, x: (
        special.poch(2 * a, n) / special.poch(a + 0.5, n) * special.eval_jacobi(n, a - 0.5, a - 0.5, x)
    )
)
by_formula("eval_legendre")(lambda found, n, x: special.hyp2f1(-n, n + 1, 1.0, (1 - x) / 2))


@by_formula("_zeta")
def _hurwitz(found: Any, s: Any, q: Any) -> Any:
    """By the formula of Euler and Maclaurin."""
    end = q + 12
    total, term = np.sum((q[..., None] + np.arange(12)) ** -s[..., None], -1), s * end ** (-s - 1)
    total = total + end ** (1 - s) / (s - 1) + end**-s / 2
    for k, number in enumerate(special.bernoulli(16)[2::2], 1):
        total, term = total + number / math.factorial(2 * k) * term, term * (s + 2 * k - 1) * (s + 2 * k) / end**2
    return total


by_formula("_riemann_zeta")(lambda found, s: _hurwitz(found, s, np.ones(s.shape)))
by_formula("zetac")(lambda found, s: _hurwitz(found, s, np.full(s.shape, 2.0)))

# Bessel's functions in their order


def _ascending(v: Any, x: Any, sign: int) -> Any:
    """Where the order is a negative integer, the reciprocal of the gamma function has a zero, which hides its slope."""
    require(np.all((v >= 0) | (v != np.round(v))))
    return (x / 2) ** v * special.rgamma(v + 1) * _series([], [v + 1], sign * x * x / 4)


@functools.cache
def _legendre_nodes(count: int) -> tuple[Any, Any]:
    nodes, weights = special.roots_legendre(count)
    return (nodes + 1) / 2, weights / 2


def _hankel(v: Any, x: Any) -> Any:
    """That of the first kind, by Schläfli's integrals."""
    require(np.all(_real(x) > 0) and (size := np.max(np.abs(fixed(v)) + fixed(x))) < _MOST_TERMS)
    v, x, (nodes, weights) = v[..., None], x[..., None], plainly(_legendre_nodes, 64 + 16 * int(size / 10))
    length = np.arcsinh((40 + np.abs(fixed(v)) * (2 + np.log1p((40 + 2 * np.abs(fixed(v))) / fixed(x)))) / fixed(x))
    t, angle = length * nodes, np.pi * nodes
    decay = length * (np.exp(v * t - x * np.sinh(t)) + np.exp(-v * (t + 1j * np.pi) - x * np.sinh(t)))
    return (np.exp(1j * (x * np.sin(angle) - v * angle)) - 1j / np.pi * decay) @ weights


@by_formula("jv")
def _first_kind(found: Any, v: Any, x: Any) -> Any:
    is_small = (np.abs(x) < np.maximum(8, 0.8 * np.minimum(v, 40))) & ((v >= 0) | (v != np.round(v)))
    result = np.zeros(x.shape, x.dtype)
    result[is_small] = _ascending(v[is_small], x[is_small], -1)
    if not is_small.all():
        result[~is_small] = _hankel(v[~is_small], x[~is_small]).real
    return result


by_formula("yv")(lambda found, v, x: _hankel(v, x).imag)
by_formula("hankel1")(lambda found, v, x: _hankel(v, x))
by_formula("hankel2")(lambda found, v, x: _hankel(v, x).conj())
by_formula("iv")(lambda found, v, x: _ascending(v, x, 1))
by_formula("ive")(lambda found, v, x: _ascending(v, x, 1) * np.exp(-np.abs(x.real)))
by_formula("jve")(lambda found, v, x: special.jv(v, x) * np.exp(-np.abs(x.imag)))
by_formula("yve")(lambda found, v, x: special.yv(v, x) * np.exp(-np.abs(x.imag)))


@by_formula("kve")
def _scaled_second_kind(found: Any, v: Any, x: Any) -> Any:
    """By the trapezoidal rule. At zero, as on the diagonal of a Matérn kernel, it is infinite and constant."""
    require(not np.any(_real(x) < 0))
    v, x = v[..., None], np.where(x > 0, x, 1.0)[..., None]
    order = np.abs(fixed(v))
    length = np.arccosh(1 + (40 + order * (1 + np.log1p((80 + 4 * order) / fixed(x)))) / fixed(x))
    count = int(np.max(length * (4 + 1.5 * np.sqrt(np.hypot(order, fixed(x)))), initial=1)) + 1
    t = length / count * (np.arange(count) + 0.5)
    fall = -2 * x * np.sinh(t / 2) ** 2
    return np.sum(np.exp(fall + v * t) + np.exp(fall - v * t), -1) * length[..., 0] / (2 * count)


by_formula("kv")(lambda found, v, x: _scaled_second_kind(found, v, x) * np.exp(-x))


def _spherical(name: str, below: int, above: int) -> None:
    """The slope combines the neighbours in order, and so does the slope of that."""
    function, slope = (getattr(_ufuncs, f"_spherical_{name}{suffix}") for suffix in ("", "_d"))

    def curvature(n: Any, z: Any) -> Any:
        return (below * n * slope(np.abs(n - 1), z) + above * (n + 1) * slope(n + 1, z)) / (2 * n + 1)

    by_formula(function.__name__)(lambda found, n, z: sloped(found, (z, lambda: slope(n.astype(int), z))))
    by_formula(slope.__name__)(lambda found, n, z: sloped(found, (z, lambda: curvature(n.astype(int), z))))


for _row in (("jn", 1, -1), ("yn", 1, -1), ("in", 1, 1), ("kn", -1, -1)):
    _spherical(*_row)


# Functions with several results, by the differential equations that those meet


def _system(name: str, slopes: Any) -> None:
    """`slopes` gets the arguments and then the results, and gives their derivatives in the last argument."""

    @by_formula(name)
    def model(found: Any, *args: Any) -> Any:
        require(not varies(args[:-1]))
        function = getattr(special, name)

        def result(k: int) -> Any:
            return sloped(found[k], (args[-1], lambda: slopes(*args, *function(*args))[k]))

        return [result(k) for k in range(len(found))]


def _scaled_airy(x: Any, a: Any, da: Any, b: Any, db: Any) -> Any:
    root = np.sqrt(np.maximum(_real(x), 0))
    return da + root * a, x * a + root * da, db - root * b, x * b - root * db


_system("sici", lambda x, *_: (np.sinc(x / np.pi), np.cos(x) / x))
_system("shichi", lambda x, *_: (special.hyp0f1(1.5, x * x / 4), np.cosh(x) / x))
_system("fresnel", lambda x, *_: (np.sin(np.pi / 2 * x * x), np.cos(np.pi / 2 * x * x)))
_system("itj0y0", lambda x, *_: (special.j0(x), special.y0(x)))
_system("iti0k0", lambda x, *_: (special.i0(x), special.k0(x)))
_system("airye", _scaled_airy)
_system("pbdv", lambda v, x, y, slope: (slope, (x * x / 4 - v - 0.5) * y))
_system("pbvv", lambda v, x, y, slope: (slope, (x * x / 4 - v - 0.5) * y))
_system("pbwa", lambda a, x, y, slope: (slope, (a - x * x / 4) * y))
_system("kelvin", lambda x, b, k, db, dk: (db, dk, 1j * b - db / x, 1j * k - dk / x))


def _mathieu_value(first: int) -> Any:
    def model(found: Any, m: Any, q: Any) -> Any:
        """An eigenvalue of the recurrence between the Fourier coefficients."""
        values = []
        for order, size in zip(np.ravel(m).astype(int), np.ravel(q)):
            start = 1 if order % 2 else 2 * first
            waves = np.arange(start, order + 40 + 4 * math.sqrt(abs(size)), 2.0)
            coupling = np.eye(len(waves), k=-1)
            coupling[1, 0], coupling[0, 0] = 1 if start else math.sqrt(2), order % 2 * (1 - 2 * first)
            values.append(np.linalg.eigvalsh(np.diag(waves**2) + size * coupling)[(order - start) // 2])
        return np.array(values)

    return model


by_formula("mathieu_a")(_mathieu_value(0))
by_formula("mathieu_b")(_mathieu_value(1))

# Carlson's integrals


def _carlson(x: Any, y: Any, z: Any, p: Any = None) -> Any:
    """By the trapezoidal rule in the logarithm of the variable."""
    sizes = np.abs(fixed([x, y, z, z if p is None else p]))
    t = np.exp(_logarithmic_nodes(math.log(np.min(sizes[sizes > 0])) - 70, math.log(np.max(sizes)) + 70, 0.6))
    terms = t / (np.sqrt(t + x[..., None]) * np.sqrt(t + y[..., None]) * np.sqrt(t + z[..., None]))
    return 0.3 * np.sum(terms if p is None else 3 * terms / (t + p[..., None]), -1)


by_formula("elliprf elliprj")(lambda found, *args: _carlson(*args))
by_formula("elliprc")(lambda found, x, y: _carlson(x, y, y))
by_formula("elliprd")(lambda found, x, y, z: _carlson(x, y, z, z))
by_formula("elliprg")(
    lambda found, x, y, z: sum(a * (b + c) * _carlson(b, c, a, a) for a, b, c in ((x, y, z), (y, z, x), (z, x, y))) / 6
)
by_formula("agm")(lambda found, a, b: np.pi / 4 * (a + b) / special.ellipkm1(4 * a * b / (a + b) ** 2))

# Compositions


def _unboxed(y: Any, power: Any) -> Any:
    """The logarithm of the number whose Box-Cox transform is `y`."""
    known = np.where(power == 0, fixed(y), np.log1p(fixed(power * y)) / fixed(power))
    return roots(known, lambda u: u * special.exprel(power * u) - y, np.exp(fixed(power) * known))


by_formula("boxcox1p")(lambda found, x, power: np.log1p(x) * special.exprel(power * np.log1p(x)))
by_formula("inv_boxcox")(lambda found, y, power: np.exp(_unboxed(y, power)))
by_formula("inv_boxcox1p")(lambda found, y, power: np.expm1(_unboxed(y, power)))


@by_formula("voigt_profile")
def _voigt(found: Any, x: Any, sigma: Any, gamma: Any) -> Any:
    require(nesting() == 1 or np.all(sigma > 0))
    width = np.where(sigma > 0, sigma, 1.0) * math.sqrt(2)
    mixed = special.wofz((x + 1j * gamma) / width).real / (width * math.sqrt(math.pi))
    return np.where(sigma > 0, mixed, gamma / (np.pi * (x * x + gamma * gamma)))


@modelled(*named(special, "sph_harm_y"))
def _harmonic(found: Any, n: Any, m: Any, theta: Any, phi: Any) -> Any:
    n, m, theta, phi = map(np.asarray, (n, m, theta, phi))

    def neighbour(step: int) -> Any:
        size = np.sqrt(np.maximum((n - step * m) * (n + step * m + 1), 0))
        return size * np.exp(-1j * step * phi) * special.sph_harm_y(n, m + step, theta, phi)

    return sloped(
        found,
        (theta, lambda: (neighbour(1) - neighbour(-1)) / 2),
        (phi, lambda: 1j * m * special.sph_harm_y(n, m, theta, phi)),
    )


@modelled(*named(special, "assoc_legendre_p"))
def _associated(found: Any, n: Any, m: Any, z: Any, *, norm: bool = False, **options: Any) -> Any:
    n, m = np.asarray(n), np.asarray(m)
    return special.lpmv(m, n, z) * (np.sqrt((n + 0.5) / special.poch(n - m + 1, 2 * m)) if norm else 1.0)


modelled(*named(special, "legendre_p"))(lambda found, n, z: special.eval_legendre(n, z))

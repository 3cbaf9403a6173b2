"""The partial derivatives of `scipy.special`."""

import math
from typing import Any

import numpy as np
from scipy import special
from scipy.special import _ufuncs

from adjoint.primitives import intrinsics
from adjoint.primitives.arithmetic import scale, select
from adjoint.primitives.registry import PARTIALS, elementwise, flat, unknown
from adjoint.rules.linalg import like_first

_GAUSS = 2 / math.sqrt(math.pi)
_ROOT_TAU = math.sqrt(math.tau)

for _name in ("log1p", "expm1", "cbrt", "exp2"):
    elementwise(getattr(special, _name), *PARTIALS[_name])
flat(special.gammasgn)


def _tail(square: Any) -> Any:
    """The series 1/s + 3/(2 s²) + 15/(4 s³) + ..., to which the slopes of the scaled error functions tend."""
    total = 1.0
    for k in range(12, 0, -1):
        total = 1 + total * (k + 0.5) / square
    return total / square


def _faddeeva_slope(z: Any, out: Any) -> Any:
    return select((np.abs(z) > 12) & (z.imag >= 0), -0.5j * _GAUSS * _tail(z * z), 1j * _GAUSS - 2 * z * out)


elementwise(special.erf, *PARTIALS[math.erf])
elementwise(special.erfc, *PARTIALS[math.erfc])
elementwise(special.erfi, lambda x, out: _GAUSS * np.exp(x * x))
elementwise(special.erfcx, lambda x, out: select(x.real > 12, 0.5 * _GAUSS * _tail(-x * x), 2 * x * out - _GAUSS))
elementwise(special.wofz, _faddeeva_slope)
elementwise(special.dawsn, lambda x, out: select(abs(x.real) - abs(x.imag) > 12, -0.5 * _tail(x * x), 1 - 2 * x * out))
elementwise(special.erfinv, lambda x, out: np.exp(out * out) / _GAUSS)
elementwise(special.erfcinv, lambda x, out: -np.exp(out * out) / _GAUSS)
elementwise(special.ndtr, lambda x, out: np.exp(-0.5 * x * x) / _ROOT_TAU)
elementwise(special.log_ndtr, lambda x, out: 2 / _ROOT_TAU / special.erfcx(-x / math.sqrt(2)))
elementwise(special.ndtri, lambda x, out: _ROOT_TAU * np.exp(0.5 * out * out))


def _of_reals(x: Any, what: str) -> Any:
    """The argument of a partial derivative that holds only on the real line."""
    return like_first("no_derivative", x, what=what).real if x.dtype.kind == "c" else x


def _beta_density(a: Any, b: Any, x: Any) -> Any:
    return np.exp(special.xlogy(a - 1, x) + special.xlog1py(b - 1, -x) - special.betaln(a, b))


def _gamma_density(a: Any, x: Any) -> Any:
    return np.exp(special.xlogy(a - 1, x) - x - special.gammaln(a))


def _digamma_rise(start: Any, step: Any) -> Any:
    """psi(start + step) - psi(start). Far out, the difference of two asymptotic series is taken term by term."""
    end = start + step
    series = np.log1p(step / start) + step / start / end * (0.5 + (1 / start + 1 / end) / 12)
    return select((start > 1e3) & (end > 1e3), series, special.psi(end) - special.psi(start))


elementwise(special.gamma, lambda x, out: out * special.psi(x))
elementwise(special.gammaln, lambda x, out: special.psi(x))
elementwise(special.loggamma, lambda x, out: special.psi(x))
elementwise(special.psi, lambda x, out: _ufuncs._zeta(2.0, _of_reals(x, "digamma of a complex number")))
elementwise(_ufuncs._zeta, unknown, lambda s, q, out: -s * _ufuncs._zeta(s + 1, q))
elementwise(special.betaln, lambda a, b, out: -_digamma_rise(a, b), lambda a, b, out: -_digamma_rise(b, a))
elementwise(special.beta, lambda a, b, out: -out * _digamma_rise(a, b), lambda a, b, out: -out * _digamma_rise(b, a))
elementwise(special.gammainc, unknown, lambda a, x, out: _gamma_density(a, x))
elementwise(special.gammaincc, unknown, lambda a, x, out: -_gamma_density(a, x))
elementwise(special.betainc, unknown, unknown, lambda a, b, x, out: _beta_density(a, b, x))
elementwise(special.betaincc, unknown, unknown, lambda a, b, x, out: -_beta_density(a, b, x))
elementwise(special.betaincinv, unknown, unknown, lambda a, b, p, out: 1 / _beta_density(a, b, out))

elementwise(special.expit, lambda x, out: out * special.expit(-x))
elementwise(special.log_expit, lambda x, out: special.expit(-x))
elementwise(special.logit, lambda x, out: 1 / (x * (1 - x)))
elementwise(special.xlogy, lambda x, y, out: np.log(y), lambda x, y, out: scale(x, 1 / y))
elementwise(special.xlog1py, lambda x, y, out: np.log1p(y), lambda x, y, out: scale(x, 1 / (1 + y)))
elementwise(special.entr, lambda x, out: -1 - np.log(x))
elementwise(special.rel_entr, lambda x, y, out: 1 + np.log(x / y), lambda x, y, out: -scale(x, 1 / y))
elementwise(special.exp1, lambda x, out: -np.exp(-x) / x)
elementwise(special.expi, lambda x, out: np.exp(x) / x)
elementwise(_ufuncs._lambertw, lambda z, k, tolerance, out: np.exp(-out) / (1 + out), None, None)


def jacobi_amplitude(u: Any, m: Any) -> Any:
    return special.ellipj(u, m)[3]


def _delta(phi: Any, m: Any) -> Any:
    return np.sqrt(1 - m * np.sin(phi) ** 2)


def _first_kind_slope(sine: Any, cosine: Any, m: Any) -> Any:
    """By Carlson's integral, which unlike a difference of Legendre's loses nothing near m = 0."""
    return sine**3 / 6 * special.elliprd(cosine**2, 1.0, 1 - m * sine**2)


def _second_kind_slope(sine: Any, cosine: Any, m: Any) -> Any:
    return -(sine**3) / 6 * special.elliprd(cosine**2, 1 - m * sine**2, 1.0)


def _at_amplitude(slope: Any, phi: Any, m: Any) -> Any:
    turns = np.rint(phi / np.pi)
    rest = phi - turns * np.pi
    return slope(np.sin(rest), np.cos(rest), m) + scale(2 * turns, slope(1.0, 0.0, m))


elementwise(special.ellipk, lambda m, out: np.pi / 8 * special.hyp2f1(1.5, 1.5, 2.0, m))
elementwise(special.ellipe, lambda m, out: -np.pi / 8 * special.hyp2f1(0.5, 1.5, 2.0, m))
elementwise(
    special.ellipkinc,
    lambda phi, m, out: 1 / _delta(phi, m),
    lambda phi, m, out: _at_amplitude(_first_kind_slope, phi, m),
)
elementwise(
    special.ellipeinc, lambda phi, m, out: _delta(phi, m), lambda phi, m, out: _at_amplitude(_second_kind_slope, phi, m)
)
elementwise(
    jacobi_amplitude,
    lambda u, m, phi: _delta(phi, m),
    lambda u, m, phi: -_delta(phi, m) * _at_amplitude(_first_kind_slope, phi, m),
)
elementwise(
    special.hyp2f1,
    unknown,
    unknown,
    unknown,
    lambda a, b, c, x, out: a * b / c * special.hyp2f1(a + 1, b + 1, c + 1, x),
)
elementwise(special.hyp1f1, unknown, unknown, lambda a, b, x, out: a / b * special.hyp1f1(a + 1, b + 1, x))


def _bessel(function: Any, below: float, above: float, own: Any = None) -> None:
    """The slope of a Bessel function combines its neighbours in order, and its own value if it is scaled.

    Far out those cancel, and the asymptotic series of the logarithm takes over.
    """

    def slope(order: Any, x: Any, out: Any) -> Any:
        neighbours = below * function(order - 1, x) + above * function(order + 1, x)
        if own is None:
            return neighbours
        shift = (4 * order * order - 1) / 8
        series = out * (shift * (1 / x - own(x)) / x - 0.5) / x
        return select(np.abs(x.real) > 1e4 * (1 + np.abs(shift)), series, neighbours + own(x) * out)

    elementwise(function, unknown, slope)


def _of_fixed_order(function: Any, general: Any, order: float) -> None:
    slope = PARTIALS[general][1]
    assert slope is not None
    elementwise(function, lambda x, out: slope(order, x, out))


for _function in (special.jv, special.yv, special.hankel1, special.hankel2):
    _bessel(_function, 0.5, -0.5)
_bessel(special.iv, 0.5, 0.5)
_bessel(special.kv, -0.5, -0.5)
_bessel(special.ive, 0.5, 0.5, lambda x: -np.sign(_of_reals(x, "ive of a complex number")))
_bessel(special.kve, -0.5, -0.5, lambda x: 1)
for _name in ("jv", "yv", "iv", "kv", "ive", "kve"):
    for _order in (0, 1):
        _of_fixed_order(getattr(special, _name.replace("v", str(_order))), getattr(special, _name), _order)


def _log_slope(x: Any) -> Any:
    """The derivative of `exprel`'s logarithm, by its series where the closed form cancels."""
    series = 0.5 + x * (1 / 12 + x * x * (-1 / 720 + x * x * (1 / 30240 - x * x / 1209600)))
    return select(np.abs(x) < 0.1, series, -1 / np.expm1(-x) - 1 / x)


def _complementary_slope(p: Any, out: Any) -> Any:
    """The slope of `ellipkm1`, for which 1 - p is too coarse near 0."""
    by_legendre = (out - special.ellipe(1 - p) / p) / (2 * (1 - p))
    return select(np.abs(1 - p) < 0.5, -np.pi / 8 * special.hyp2f1(1.5, 1.5, 2.0, 1 - p), by_legendre)


def _student_density(df: Any, t: Any) -> Any:
    return np.exp(-special.betaln(0.5 * df, 0.5) - 0.5 * np.log(df) - 0.5 * (df + 1) * np.log1p(t * t / df))


elementwise(special.exprel, lambda x, out: out * _log_slope(x))
elementwise(
    special.boxcox, lambda x, p, out: x ** (p - 1), lambda x, p, out: out * np.log(x) * _log_slope(p * np.log(x))
)
elementwise(special.exp10, lambda x, out: math.log(10) * out)
elementwise(special.cosm1, lambda x, out: -np.sin(x))
elementwise(special.sindg, lambda x, out: np.pi / 180 * special.cosdg(x))
elementwise(special.cosdg, lambda x, out: -np.pi / 180 * special.sindg(x))
elementwise(special.tandg, lambda x, out: np.pi / 180 * (1 + out * out))
elementwise(special.wrightomega, lambda x, out: out / (1 + out))
elementwise(special.expn, None, lambda n, x, out: select(n == 0, -out * (1 + 1 / x), -special.expn(n - 1, x)))
elementwise(special.spence, lambda x, out: -1 / special.exprel(np.log(_of_reals(x, "spence of a complex number"))))
elementwise(special.ellipkm1, _complementary_slope)
elementwise(special.kl_div, lambda x, y, out: np.log(x / y), lambda x, y, out: 1 - scale(x, 1 / y))
elementwise(special.huber, lambda delta, r, out: np.maximum(np.abs(r) - delta, 0), lambda d, r, out: np.clip(r, -d, d))
elementwise(special.stdtr, unknown, lambda df, t, out: _student_density(df, t))
elementwise(special.stdtrit, unknown, lambda df, p, out: 1 / _student_density(df, out))
elementwise(special.chdtr, unknown, lambda df, x, out: 0.5 * _gamma_density(0.5 * df, 0.5 * x))
elementwise(special.chdtrc, unknown, lambda df, x, out: -0.5 * _gamma_density(0.5 * df, 0.5 * x))
elementwise(special.gammaincinv, unknown, lambda a, p, out: 1 / _gamma_density(a, out))
elementwise(special.gammainccinv, unknown, lambda a, p, out: -1 / _gamma_density(a, out))


def _rgamma_slope(x: Any) -> Any:
    """On the left by reflection, since the digamma function has a pole at each zero."""
    whole = np.rint(x.real)
    angle, sign = np.pi * (x - whole), 1 - 2 * (whole % 2)
    reflected = sign * special.gamma(1 - x) * (np.cos(angle) - special.psi(1 - x) * np.sin(angle) / np.pi)
    return select(x.real < 0.5, reflected, -special.rgamma(x) * special.psi(x))


def _ratio_slope(top: Any, bottom: Any) -> Any:
    """The slope of gamma(top) / gamma(bottom) as both move alike. It serves where the ratio is zero."""
    return special.gamma(top) * (special.psi(top) * special.rgamma(bottom) + _rgamma_slope(bottom))


def _binomial_slope_below(n: Any, k: Any, out: Any) -> Any:
    at_zero = _rgamma_slope(k + 1) * special.rgamma(n - k + 1) - special.rgamma(k + 1) * _rgamma_slope(n - k + 1)
    return select(out == 0, special.gamma(n + 1) * at_zero, out * _digamma_rise(k + 1, n - 2 * k))


elementwise(special.rgamma, lambda x, out: _rgamma_slope(x))
elementwise(
    special.poch,
    lambda z, m, out: select(out == 0, _ratio_slope(z + m, z), out * _digamma_rise(z, m)),
    lambda z, m, out: out * special.psi(z + m),
)
elementwise(
    special.binom,
    lambda n, k, out: select(
        out == 0, special.rgamma(k + 1) * _ratio_slope(n + 1, n - k + 1), out * _digamma_rise(n - k + 1, k)
    ),
    _binomial_slope_below,
)

# The derivative of a classical polynomial is one of the next lower degree.
elementwise(special.eval_hermite, None, lambda n, x, out: 2 * n * special.eval_hermite(np.maximum(n - 1, 0), x))
elementwise(special.eval_hermitenorm, None, lambda n, x, out: n * special.eval_hermitenorm(np.maximum(n - 1, 0), x))
elementwise(special.eval_legendre, unknown, lambda n, x, out: special.eval_gegenbauer(n - 1, 1.5, x))
elementwise(special.eval_chebyt, unknown, lambda n, x, out: n * special.eval_chebyu(n - 1, x))
elementwise(special.eval_chebyu, unknown, lambda n, x, out: 2 * special.eval_gegenbauer(n - 1, 2.0, x))
elementwise(special.eval_laguerre, unknown, lambda n, x, out: -special.eval_genlaguerre(n - 1, 1.0, x))
elementwise(special.eval_genlaguerre, unknown, unknown, lambda n, a, x, out: -special.eval_genlaguerre(n - 1, a + 1, x))
elementwise(
    special.eval_gegenbauer, unknown, unknown, lambda n, a, x, out: 2 * a * special.eval_gegenbauer(n - 1, a + 1, x)
)


def airy_first(x: Any) -> Any:
    return special.airy(x)[0]


def airy_first_slope(x: Any) -> Any:
    return special.airy(x)[1]


def airy_second(x: Any) -> Any:
    return special.airy(x)[2]


def airy_second_slope(x: Any) -> Any:
    return special.airy(x)[3]


def _airy(function: Any, slope: Any) -> None:
    elementwise(function, lambda x, out: intrinsics.elementwise(slope, x.dtype, x))
    elementwise(slope, lambda x, out: x * intrinsics.elementwise(function, x.dtype, x))


_airy(airy_first, airy_first_slope)
_airy(airy_second, airy_second_slope)

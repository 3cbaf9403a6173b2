"""The partial derivatives of the rarer functions of `scipy.special`, and of those behind `scipy.stats`."""

import math
from typing import Any

import numpy as np
from scipy import special
from scipy.special import _ufuncs

from adjoint.primitives.arithmetic import scale, select
from adjoint.primitives.registry import elementwise, flat, unknown


def _private(name: str, *partials: Any) -> None:
    if hasattr(_ufuncs, name):
        elementwise(getattr(_ufuncs, name), *partials)


flat(special.round)
elementwise(special.cotdg, lambda x, out: -np.pi / 180 * (1 + out * out))
elementwise(
    special.radian,
    lambda d, m, s, out: np.pi / 180,
    lambda d, m, s, out: np.pi / 10800,
    lambda d, m, s, out: np.pi / 648000,
)
elementwise(special.powm1, lambda x, y, out: scale(y, x ** (y - 1)), lambda x, y, out: special.xlogy(out + 1, x))
elementwise(special.ndtri_exp, lambda y, out: math.sqrt(math.pi / 2) * special.erfcx(-out / math.sqrt(2)))
_private("_cospi", lambda x, out: -np.pi * _ufuncs._sinpi(x))
_private("_sinpi", lambda x, out: np.pi * _ufuncs._cospi(x))
_private("_log1pmx", lambda x, out: -x / (1 + x))
_private("_log1mexp", lambda x, out: -1 / np.expm1(-x))
_private("_lgam1p", lambda x, out: special.psi(1 + x))
_private("_scaled_exp1", lambda x, out: out * (1 + 1 / x) - 1)
_private("_cosine_cdf", lambda x, out: (1 + np.cos(x)) / math.tau)
_private("_cosine_invcdf", lambda p, out: math.tau / (1 + np.cos(out)))
elementwise(
    special.pseudo_huber,
    lambda delta, r, out: out * out / (delta * delta * np.hypot(delta, r)),
    lambda delta, r, out: r * delta / np.hypot(delta, r),
)
elementwise(
    special.owens_t,
    lambda h, a, out: -np.exp(-0.5 * h * h) * special.erf(a * h / math.sqrt(2)) / math.sqrt(8 * math.pi),
    lambda h, a, out: np.exp(-0.5 * h * h * (1 + a * a)) / (math.tau * (1 + a * a)),
)

# Bessel's functions and their kin

elementwise(special.kn, None, lambda n, x, out: -0.5 * (special.kv(n - 1, x) + special.kv(n + 1, x)))
elementwise(special.yn, None, lambda n, x, out: 0.5 * (special.yv(n - 1, x) - special.yv(n + 1, x)))
elementwise(
    special.hankel1e,
    unknown,
    lambda v, z, out: 0.5 * (special.hankel1e(v - 1, z) - special.hankel1e(v + 1, z)) - 1j * out,
)
elementwise(
    special.hankel2e,
    unknown,
    lambda v, z, out: 0.5 * (special.hankel2e(v - 1, z) - special.hankel2e(v + 1, z)) + 1j * out,
)


def _struve_term(v: Any, x: Any) -> Any:
    return (0.5 * x) ** v * special.rgamma(v + 1.5) / math.sqrt(math.pi)


elementwise(
    special.struve,
    unknown,
    lambda v, x, out: 0.5 * (special.struve(v - 1, x) - special.struve(v + 1, x) + _struve_term(v, x)),
)
elementwise(
    special.modstruve,
    unknown,
    lambda v, x, out: 0.5 * (special.modstruve(v - 1, x) + special.modstruve(v + 1, x) + _struve_term(v, x)),
)


def _kelvin(real: Any, imaginary: Any, real_slope: Any, imaginary_slope: Any) -> None:
    elementwise(real, lambda x, out: real_slope(x))
    elementwise(imaginary, lambda x, out: imaginary_slope(x))
    elementwise(real_slope, lambda x, out: -imaginary(x) - out / x)
    elementwise(imaginary_slope, lambda x, out: real(x) - out / x)


_kelvin(special.ber, special.bei, special.berp, special.beip)
_kelvin(special.ker, special.kei, special.kerp, special.keip)
elementwise(special.hyp0f1, unknown, lambda b, x, out: special.hyp0f1(b + 1, x) / b)
elementwise(special.hyperu, unknown, unknown, lambda a, b, x, out: -a * special.hyperu(a + 1, b + 1, x))
elementwise(special.wright_bessel, unknown, unknown, lambda a, b, x, out: special.wright_bessel(a, a + b, x))

# Orthogonal functions

elementwise(
    special.eval_jacobi,
    *[unknown] * 3,
    lambda n, a, b, x, out: scale(
        select(n == 0, 0.0, 0.5 * (n + a + b + 1)), special.eval_jacobi(n - 1, a + 1, b + 1, x)
    ),
)
elementwise(special.eval_chebyc, unknown, lambda n, x, out: n * special.eval_chebyu(n - 1, 0.5 * x))
elementwise(special.eval_chebys, unknown, lambda n, x, out: special.eval_gegenbauer(n - 1, 2.0, 0.5 * x))
elementwise(special.eval_sh_chebyt, unknown, lambda n, x, out: 2 * n * special.eval_chebyu(n - 1, 2 * x - 1))
elementwise(special.eval_sh_chebyu, unknown, lambda n, x, out: 4 * special.eval_gegenbauer(n - 1, 2.0, 2 * x - 1))
elementwise(special.eval_sh_legendre, unknown, lambda n, x, out: 2 * special.eval_gegenbauer(n - 1, 1.5, 2 * x - 1))


def _ferrers_slope(m: Any, v: Any, x: Any, out: Any) -> Any:
    """Order 0 goes by the hypergeometric function, which has a slope at the ends too."""
    level = 0.5 * v * (v + 1) * special.hyp2f1(1 - v, v + 2, 2.0, 0.5 * (1 - x))
    return select(m == 0, level, ((v + 1) * x * out - (v - m + 1) * special.lpmv(m, v + 1, x)) / (1 - x * x))


elementwise(special.lpmv, None, unknown, _ferrers_slope)

# Distributions


def _beta_term(a: Any, b: Any, x: Any, of_x: int, of_rest: int) -> Any:
    return np.exp(special.xlogy(a - of_x, x) + special.xlog1py(b - of_rest, -x) - special.betaln(a, b))


_private(
    "_beta_pdf",
    lambda x, a, b, out: scale(a - 1, _beta_term(a, b, x, 2, 1)) - scale(b - 1, _beta_term(a, b, x, 1, 2)),
    lambda x, a, b, out: scale(out, np.log(x) - special.psi(a) + special.psi(a + b)),
    lambda x, a, b, out: scale(out, np.log1p(-x) - special.psi(b) + special.psi(a + b)),
)


def _one_trial_less(k: Any, n: Any, p: Any) -> Any:
    """`n` times the probability of `k` successes in `n - 1` trials."""
    return select((k >= 0) & (k < n), n * _ufuncs._binom_pmf(k, n - 1, p), 0.0)


_private("_binom_pmf", None, unknown, lambda k, n, p, out: _one_trial_less(k - 1, n, p) - _one_trial_less(k, n, p))
_private("_binom_cdf", None, unknown, lambda k, n, p, out: -_one_trial_less(k, n, p))
_private("_binom_sf", None, unknown, lambda k, n, p, out: _one_trial_less(k, n, p))
elementwise(special.bdtr, None, None, lambda k, n, p, out: -_one_trial_less(np.floor(k), n, p))
elementwise(special.bdtrc, None, None, lambda k, n, p, out: _one_trial_less(np.floor(k), n, p))
for _name in ("_binom_ppf", "_binom_isf", "_nbinom_ppf", "_nbinom_isf"):
    _private(_name, None, None, None)
_private(
    "_nbinom_pmf",
    None,
    lambda k, n, p, out: out * (special.psi(n + k) - special.psi(n) + np.log(p)),
    lambda k, n, p, out: n / p * (out - select(k > 0, _ufuncs._nbinom_pmf(k - 1, n + 1, p), 0.0)),
)


def _poisson(k: Any, rate: Any) -> Any:
    return np.exp(special.xlogy(np.floor(k), rate) - rate - special.gammaln(np.floor(k) + 1))


elementwise(special.pdtr, None, lambda k, rate, out: -_poisson(k, rate))
elementwise(special.pdtrc, None, lambda k, rate, out: _poisson(k, rate))
elementwise(special.pdtri, None, lambda k, p, out: -1 / _poisson(k, out))


def _noncentral(x: Any, df: Any, nc: Any) -> Any:
    return _ufuncs._ncx2_pdf(x, df, nc)


_private(
    "_ncx2_pdf",
    lambda x, df, nc, out: 0.5 * (((df - 2) / x - 1) * out + nc / x * _noncentral(x, df + 2, nc)),
    unknown,
    lambda x, df, nc, out: 0.5 * (_noncentral(x, df + 2, nc) - out),
)
elementwise(
    special.chndtr,
    lambda x, df, nc, out: _noncentral(x, df, nc),
    unknown,
    lambda x, df, nc, out: -_noncentral(x, df + 2, nc),
)
_private(
    "_ncx2_sf",
    lambda x, df, nc, out: -_noncentral(x, df, nc),
    unknown,
    lambda x, df, nc, out: _noncentral(x, df + 2, nc),
)

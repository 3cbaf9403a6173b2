"""Distribution functions and quantiles in their shape parameters. They come down to the incomplete gamma and beta."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import special
from scipy.special import _ufuncs

from adjoint.generic.libraries.scipy.mechanisms import fixed, plainly, require, roots, sloped
from adjoint.generic.libraries.scipy.special import by_formula

# The double-exponential rule for an integral from 0 to infinity.
_STEPS = np.arange(-3.7, 2.7, 1 / 24)
_NODES = np.exp(np.pi / 2 * np.sinh(_STEPS))
_WEIGHTS = _NODES * np.pi / 48 * np.cosh(_STEPS)


def _tail(start: Any, slope: Any, curvature: Any) -> tuple[Any, Any]:
    """Nodes and weights for the integral of a log-concave density from minus infinity to `start`, less any constant.

    They lie on the side away from the mode, where nothing cancels.
    """
    slope = fixed(slope)[..., None]
    way = np.where(slope > 0, -1.0, 1.0) / np.maximum(np.abs(slope), np.sqrt(fixed(curvature))[..., None])
    return start[..., None] + way * _NODES, -way * _WEIGHTS


def _weighted(density: Any, score: Any, weights: Any) -> Any:
    return np.sum(np.where(density > 0, density * score * weights, 0.0), -1)


def _gamma_shape(a: Any, x: Any) -> Any:
    """The derivative of `gammainc` in `a`, as an integral over the logarithm of `x`."""
    u, weights = _tail(np.log(x), a - x, x)
    a, u = a[..., None], np.minimum(u, 700)
    return _weighted(np.exp(a * u - np.exp(u) - special.gammaln(a)), u - special.psi(a), weights)


def _beta_shape(a: Any, b: Any, x: Any, is_first: bool) -> Any:
    """The derivative of `betainc` in `a` or `b`, as an integral over the logit of `x`."""
    u, weights = _tail(special.logit(x), a - (a + b) * x, (a + b) * x * (1 - x))
    a, b, low, high = a[..., None], b[..., None], special.log_expit(u), special.log_expit(-u)
    score = (low - special.psi(a) if is_first else high - special.psi(b)) + special.psi(a + b)
    return _weighted(np.exp(a * low + b * high - special.betaln(a, b)), score, weights)


def _gamma_density(a: Any, x: Any) -> Any:
    return np.exp(special.xlogy(a - 1, x) - x - special.gammaln(a))


def _beta_density(a: Any, b: Any, x: Any) -> Any:
    return np.exp(special.xlogy(a - 1, x) + special.xlog1py(b - 1, -x) - special.betaln(a, b))


def _incomplete(suffix: str, sign: int) -> None:
    gamma, beta = getattr(special, f"gammainc{suffix}"), getattr(special, f"betainc{suffix}")
    by_formula(gamma.__name__)(
        lambda found, a, x: sloped(
            found, (a, lambda: sign * _gamma_shape(a, x)), (x, lambda: sign * _gamma_density(a, x))
        )
    )
    by_formula(beta.__name__)(
        lambda found, a, b, x: sloped(
            found,
            (a, lambda: sign * _beta_shape(a, b, x, True)),
            (b, lambda: sign * _beta_shape(a, b, x, False)),
            (x, lambda: sign * _beta_density(a, b, x)),
        )
    )
    by_formula(f"{gamma.__name__}inv")(
        lambda found, a, p: roots(found, lambda x: gamma(a, x) - p, sign * _gamma_density(a, found))
    )
    by_formula(f"{beta.__name__}inv")(
        lambda found, a, b, p: roots(found, lambda x: beta(a, b, x) - p, sign * _beta_density(a, b, found))
    )


_incomplete("", 1)
_incomplete("c", -1)


def _student_density(df: Any, t: Any) -> Any:
    return np.exp(-special.betaln(df / 2, 0.5) - np.log(df) / 2 - (df + 1) / 2 * np.log1p(t * t / df))


def _student_shape(df: Any, t: Any) -> Any:
    tail = _beta_shape(df / 2, np.full(df.shape, 0.5), df / (df + t * t), True)
    return np.where(np.isfinite(t), -np.sign(t) * tail / 4 - t / (2 * df) * _student_density(df, t), 0.0)


by_formula("stdtr")(
    lambda found, df, t: sloped(found, (df, lambda: _student_shape(df, t)), (t, lambda: _student_density(df, t)))
)
by_formula("stdtrit")(
    lambda found, df, p: roots(found, lambda t: special.stdtr(df, t) - p, _student_density(df, found))
)


def _snedecor_quantile(m: Any, n: Any, p: Any) -> Any:
    share = special.betaincinv(m / 2, n / 2, p)
    return n * share / (m * (1 - share))


def _skew_normal(x: Any, a: Any) -> Any:
    return special.ndtr(x) - 2 * special.owens_t(x, a)


def _skew_quantile(x: Any, p: Any, a: Any) -> Any:
    return roots(x, lambda y: _skew_normal(y, a) - p, np.sqrt(2 / np.pi) * np.exp(-x * x / 2) * special.ndtr(a * x))


def _mixed(term: Any, nc: Any) -> Any:
    """A noncentral distribution is a Poisson mixture of central ones."""
    mean = np.max(fixed(nc), initial=0) / 2
    require(mean < 2000)
    counts, rate = np.arange(int(mean + 12 * np.sqrt(mean)) + 30.0), nc[..., None] / 2
    early = np.minimum(counts, 3)
    return np.sum(
        rate**early * np.exp(special.xlogy(counts - early, rate) - rate - special.gammaln(counts + 1)) * term(counts),
        -1,
    )


def _noncentral(function: Any, x: Any, df: Any, nc: Any) -> Any:
    return _mixed(lambda counts: function(df[..., None] / 2 + counts, x[..., None] / 2), nc)


def _noncentral_ratio(function: Any, x: Any, m: Any, n: Any, nc: Any) -> Any:
    share = (m * x / (m * x + n))[..., None]
    return _mixed(lambda counts: function(m[..., None] / 2 + counts, n[..., None] / 2, share), nc)


def _noncentral_quantile(x: Any, p: Any, df: Any, nc: Any) -> Any:
    return roots(x, lambda y: special.chndtr(y, df, nc) - p, plainly(_ufuncs._ncx2_pdf, x, df, nc))


def _wald_quantile(found: Any, p: Any, mean: Any, shape: Any, sign: int) -> Any:
    def residual(x: Any) -> Any:
        root = np.sqrt(shape / x)
        mirrored = np.exp(2 * shape / mean + special.log_ndtr(-root * (x / mean + 1)))
        return special.ndtr(sign * root * (x / mean - 1)) + sign * mirrored - p

    density = np.sqrt(shape / (2 * np.pi * found**3)) * np.exp(-shape * (found / mean - 1) ** 2 / (2 * found))
    return roots(found, residual, sign * density)


# By the ufunc's name: its value, from its arguments.
_FORMULAS: dict[str, Any] = {
    "chdtr": lambda df, x: special.gammainc(df / 2, x / 2),
    "chdtrc": lambda df, x: special.gammaincc(df / 2, x / 2),
    "chdtri": lambda df, p: 2 * special.gammainccinv(df / 2, p),
    "gdtr": lambda rate, a, x: special.gammainc(a, rate * x),
    "gdtrc": lambda rate, a, x: special.gammaincc(a, rate * x),
    "gdtrix": lambda rate, a, p: special.gammaincinv(a, p) / rate,
    "fdtr": lambda m, n, x: special.betainc(m / 2, n / 2, m * x / (m * x + n)),
    "fdtrc": lambda m, n, x: special.betainc(n / 2, m / 2, n / (m * x + n)),
    "fdtri": _snedecor_quantile,
    "_beta_ppf": lambda p, a, b: special.betaincinv(a, b, p),
    "nbdtr _nbinom_cdf": lambda k, n, p: special.betainc(n, np.floor(k) + 1, p),
    "nbdtrc _nbinom_sf": lambda k, n, p: special.betaincc(n, np.floor(k) + 1, p),
    "_nbinom_mean": lambda n, p: n * (1 - p) / p,
    "_nbinom_variance": lambda n, p: n * (1 - p) / p**2,
    "_nbinom_skewness": lambda n, p: (2 - p) / np.sqrt(n * (1 - p)),
    "_nbinom_kurtosis_excess": lambda n, p: 6 / n + p * p / (n * (1 - p)),
    "_cauchy_ppf": lambda p, loc, scale: loc + scale * np.where(p == 0.5, np.pi * (p - 0.5), -1 / np.tan(np.pi * p)),
    "_cauchy_isf": lambda p, loc, scale: loc - scale * np.where(p == 0.5, np.pi * (p - 0.5), -1 / np.tan(np.pi * p)),
    "_skewnorm_cdf": lambda x, loc, scale, a: _skew_normal((x - loc) / scale, a),
    "_ncx2_pdf": lambda x, df, nc: _noncentral(_gamma_density, x, df, nc) / 2,
    "chndtr": lambda x, df, nc: _noncentral(special.gammainc, x, df, nc),
    "_ncx2_sf": lambda x, df, nc: _noncentral(special.gammaincc, x, df, nc),
    "ncfdtr": lambda m, n, nc, x: _noncentral_ratio(special.betainc, x, m, n, nc),
    "_ncf_sf": lambda x, m, n, nc: _noncentral_ratio(special.betaincc, x, m, n, nc),
    "_ncf_pdf": lambda x, m, n, nc: _noncentral_ratio(_beta_density, x, m, n, nc) * m * n / (m * x + n) ** 2,
}
for _names, _formula in _FORMULAS.items():
    by_formula(_names)(lambda found, *args, formula=_formula: formula(*args))

by_formula("_invgauss_ppf")(lambda found, p, mean, shape: _wald_quantile(found, p, mean, shape, 1))
by_formula("_invgauss_isf")(lambda found, p, mean, shape: _wald_quantile(found, p, mean, shape, -1))
by_formula("chndtrix")(_noncentral_quantile)
by_formula("_ncx2_isf")(lambda found, p, df, nc: _noncentral_quantile(found, 1 - p, df, nc))
by_formula("_skewnorm_ppf")(
    lambda found, p, loc, scale, a: loc + scale * _skew_quantile(fixed((found - loc) / scale), p, a)
)
by_formula("_skewnorm_isf")(
    lambda found, p, loc, scale, a: loc - scale * _skew_quantile(fixed((loc - found) / scale), p, -a)
)

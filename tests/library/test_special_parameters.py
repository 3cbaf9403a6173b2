"""Special functions and distributions in all their arguments."""

import numpy as np
import pytest
from library.differences import check, check_refused, each
from scipy import special

import adjoint as ad

mpmath = pytest.importorskip("mpmath")


@each("""
    f.gammainc(3 * v, 3 * w), f.gammaincc(v, x), f.betainc(3 * v, 2 * w, x), f.betaincc(v, x, w),
        f.stdtr(5 * v, 3 * w - 1)
    f.gammaincinv(3 * v, w), f.gammainccinv(v, w), f.betaincinv(3 * v, x, w), f.stdtrit(5 * v, w), f.chdtri(4 * v, w),
        f.fdtri(5 * v, 3 + x, w)
    f.jv(3 * v, 25 * w), f.yv(3 * v, 9 * w), f.iv(v, 3 * w), f.kv(3 * v, 3 * w), f.ive(v, x), f.kve(-v, x),
        f.hankel2(v, x), f.jve(1, z)
    f.hyp1f1(v, 1 + w, 9 * v - 4), f.hyp2f1(v, x, 1 + w, 2 * v - 1.5), f.hyp0f1(v, w), f.hyp0f1(1.5, v),
        f.hyperu(1 + v, x, w), f.hyperu(1.5, 0.7, v)
    f.hyp1f1(x - 2.7, 1.5, v), f.zeta(2 + v), f.zeta(2 + v, w), f.zetac(v - 2), f.eval_jacobi(3, x, y, v),
        f.eval_jacobi(j, 1, 2, v), f.eval_gegenbauer(3, x, v)
    f.sici(v), f.shichi(v), f.fresnel(v), f.airye(v), f.pbdv(1.5, v), f.pbwa(0.5, v), f.kelvin(v), f.ber(v), f.keip(v),
        f.iti0k0(v)
    f.spherical_jn(j, v), f.spherical_yn(1, 1 + v), f.spherical_in(2, v, True), f.spherical_kn(j, 1 + v),
        f.kn(2, 1 + v), f.yn(2, 1 + v), f.hankel1e(1, z)
    f.struve(j, v), f.modstruve(1, v), f.mathieu_a(j, v), f.mathieu_b(j + 1, v), f.lpmv(j, 2, v),
        f.sph_harm_y(2, j, v, w), f.assoc_legendre_p(2, 1, v, norm=True)
    f.elliprf(v, w, x), f.elliprd(v, w, x), f.elliprj(v, w, x, y), f.elliprg(v, w, x), f.elliprc(v, w), f.agm(v, w),
        f.wright_bessel(0.5, 1.0, v)
    f.boxcox1p(v, x - 0.7), f.inv_boxcox(v, x - 0.7), f.inv_boxcox1p(v, w), f.pseudo_huber(v, w), f.owens_t(v, w),
        f.voigt_profile(v, w, x), f.powm1(v, w)
    f.cotdg(40 + v), f.ndtri_exp(-v), f.eval_chebyc(3, v), f.eval_chebys(3, v), f.eval_sh_chebyt(3, v),
        f.eval_sh_chebyu(3, v), f.eval_sh_legendre(3, v), f.bdtr(2, 5, v)
    s.beta.pdf(v, 1 + w, 2 + x), s.beta.ppf(v, 2 * w, x), s.gamma.logsf(9 * v, 2 + x, scale=y), s.t.cdf(v, 2 + x),
        s.f.sf(v, 2 + x, 3 + y), s.chi2.cdf(v, 3 * w)
    s.binom.pmf([0, 2, 5, 1], 5, v), s.binom.cdf(2, 5, v), s.nbinom.pmf(j, 3 + x, v), s.nbinom.sf(j, 3 + x, v),
        s.poisson.cdf(j, v), s.nbinom.stats(3 + x, y, moments="mvsk")
    s.cauchy.ppf(v), s.skewnorm.cdf(v, x), s.skewnorm.isf(v, x), s.ncx2.pdf(v, 3, x), s.ncx2.cdf(v, 3 + y, x),
        s.ncx2.ppf(v, 3, x), s.ncf.pdf(v, 3 + y, 5, x), s.foldnorm.ppf(v, x)
    s.invgauss.ppf(v, x), s.invgauss.isf(v, x)
    s.gaussian_kde(long)(v), s.gaussian_kde(tall.T[:2]).logpdf(m[:2]), s.norm.rvs(x, y, 3, random_state=0),
        s.gamma.rvs(2 + x, size=3, random_state=0)
""")
def test_derivatives(row):
    check(f"f, s = special, stats; {row}")


def _upper(a, x):
    return mpmath.gammainc(a, x, mpmath.inf, regularized=True)


@pytest.mark.parametrize(
    ("ours", "exact", "points"),
    [
        (special.gammaincc, _upper, [(1e-3, 0.02), (0.3, 1e-8), (2, 200), (500, 480), (1e4, 10300), (30, 3)]),
        (
            lambda a, x: special.betainc(a, 0.4, x),
            lambda a, x: mpmath.betainc(a, 0.4, 0, x, regularized=True),
            [(0.01, 0.5), (300, 0.9), (2, 1e-9), (5, 0.999999)],
        ),
        (special.kv, mpmath.besselk, [(0.5, 1e-6), (2, 300), (30, 2)]),
        (special.jv, mpmath.besselj, [(0, 0.1), (2, 150), (60, 5), (30, 27), (-2, 3)]),
    ],
)
def test_extreme_parameters(ours, exact, points):
    for a, x in points:
        with mpmath.workdps(60):
            expected = float(mpmath.diff(lambda a, x=x: exact(a, x), a))
        assert ad.grad(ours, backend="generic")(float(a), float(x)) == pytest.approx(expected, rel=1e-7, abs=0)


def test_the_ends_of_a_distribution_have_no_slope_in_its_shape():
    found = ad.grad(
        lambda a: np.sum(special.gammainc(a, np.array([0.0, np.inf]))) + special.stdtr(a, 0.0), backend="generic"
    )
    assert found(2.0) == 0.0


def test_a_formula_that_misses_the_value_is_refused():
    check_refused("special.hyp0f1(1 + x, -900.0)", "hyp0f1")

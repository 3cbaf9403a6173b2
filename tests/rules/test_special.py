"""`scipy.special`."""

from library.table import check, check_refused, check_second_order, rows


@rows("""
    special.erf(v), special.erfc(x), special.erfinv(v)
    special.erfcinv(v), special.erfcx(v), special.dawsn(v), special.erfi(v)
    special.ndtr(v), special.log_ndtr(-40 * v), special.log_ndtr(v), special.ndtri(v), special.erf(z), special.wofz(z)
    special.gamma(v), special.gammaln(-v), special.digamma(v)
    special.beta(v, w), special.betaln(v, x), special.loggamma(z)
    special.polygamma(1, v), special.zeta(3, v)
    special.gammainc(2.5, v), special.gammaincc(2, v), special.betainc(2, 3, v)
    special.expit(v), special.logit(v), special.log_expit(v)
    special.xlogy(v, w), special.xlog1py(v, w), special.entr(v)
    special.log1p(v), special.expm1(v), special.cbrt(v), special.exp1(v), special.expi(v), special.rel_entr(v, w)
    special.logsumexp(m), special.logsumexp(900 * m, 1, keepdims=True)
    special.logsumexp(m, 1, v), special.logsumexp([x, y])
    special.softmax(m), special.softmax(m, 1), special.log_softmax(m, axis=0)
    special.lambertw(v), special.lambertw(-v / 3, -1).real, special.ellipk(v), special.ellipe(v)
    special.ellipkinc(v, w), special.ellipeinc(v, w), special.ellipkinc(9 * v, y), special.ellipj(9 * v, w)
    special.hankel1(0, v), special.hyp1f1(1.0, 2.0, v), special.hyp2f1(1.0, 1.5, 2.0, v)
    special.j0(v), special.j1(v), special.y0(v), special.y1(v)
    special.i0(v), special.i1(v), special.k0(v), special.k1(v)
    special.jv(1.5, v), special.yv(2, v), special.iv(i, v), special.kv(0.5, v), special.ive(1, -v), special.kve(1, v)
    special.i0e(v - y), special.i1e(v - y), special.k0e(v), special.k1e(v), np.i0(v)
""")
def test_values(row, backend):
    check(row, backend)


@rows("""
    np.sum(special.gammaln(v) + special.log_ndtr(v) * special.j1(v) + special.xlogy(v, v) + special.expit(v))
    special.logsumexp(v) + np.sum(special.lambertw(v).real + special.ellipk(v) * special.ellipe(v))
""")
def test_second_order(row, backend):
    check_second_order(row, backend)


@rows("""
    special.struve(v, w)
    special.wright_bessel(x, 1.0, y)
""")
def test_refusals(row, backend):
    check_refused(row, backend)

"""The parts of `scipy.linalg` that only generic code differentiates."""

from library.differences import check, check_refused, each


@each("""
    sla.sqrtm(g), sla.sqrtm(za + 2 * np.eye(3)), sla.sqrtm(np.eye(3) + (x - 0.7) * a), sla.sqrtm(batch + g)
    sla.logm(g), sla.logm(za + 2 * np.eye(3)), sla.fractional_matrix_power(g, x), sla.signm(a), sla.funm(s, np.sin)
    sla.expm(batch), sla.expm_frechet(a, b), sla.cosm(a), sla.tanhm(a), sla.polar(g)
    sla.solve_sylvester(g, g.T, b), sla.solve_continuous_lyapunov(za + g, b), sla.solve_discrete_lyapunov(a / 3, b)
    sla.solve_continuous_are(a, m[:, :2], s, s[:2, :2]), sla.solve_continuous_are(a, b, s, s, g, b / 9)
    sla.solve_discrete_are(a, m[:, :2], s, s[:2, :2]), sla.solve_discrete_are(a, b, s, s, g, b / 9)
    sla.lu(m), sla.lu(n, permute_l=True), sla.ldl(s), sla.ldl(a + a.T - 2 * np.diag(np.diag(a)), lower=False)
    sla.qr(a, pivoting=True), sla.qr_multiply(a, u), sla.rq(a), sla.hessenberg(m.T @ n.T, True), sla.schur(s)
    sla.eig(s, s + np.diag(u), left=True), np.sort(abs(sla.eigvals(a, g))), sla.matrix_balance(a * [1, 99, 1])[0]
    sla.eigh(s, subset_by_index=[1, 2]), sla.eigvalsh(s, b @ b.T + np.eye(3), driver="gv"), sla.eigh_tridiagonal(v, u)
    sla.eig_banded(m), sla.eigvals_banded(m, lower=True), sla.svd(a, lapack_driver="gesvd")
    sla.pinvh(s), sla.pinv(m, rtol=1e-9), sla.lstsq(tall, long[:5], lapack_driver="gelsy")[0], sla.orth(n)
    q = np.array([w, 3 + v]); sla.solveh_banded(q, v), sla.cho_solve_banded((sla.cholesky_banded(q), False), v)
    sla.solve_banded((0, 2), m + 1, z), sla.solveh_banded(m + [[3], [0], [0]], n, lower=True),
        sla.solve_toeplitz((v, w), z)
    q = v.copy(); sla.solve_banded((1, 1), 3 + grid * 1.0 + np.eye(3, 4), q, True, True); q
    [sla.solve(g, u, assume_a=k) for k in ("diagonal", "upper triangular")], sla.solve(za, u, assume_a="sym")
    k = sla.blas; k.dgemm(x, a, b, y, s, trans_a=1), k.dgemv(x, m, v), k.ddot(v, w), k.dnrm2(v), k.dsyrk(x, m),
        k.dger(x, u, v)
    q = np.ones(4); sla.blas.daxpy(v, q, a=x); sla.blas.dscal(y, q); q, sla.blas.dtrsm(x, g, b, side=1)
    k = sla.lapack; k.dgtsv(u, 3 + v, u, w)[3], k.dptsv(3 + v, u, w)[2], k.dgesv(g, u), k.dposv(s, u), k.dtrtrs(g, u)
    k = sla.lapack; q = k.dpotrf(s)[0]; k.dpotrs(q, u), k.dpotri(q), k.dtrtri(q), k.dgetrs(*k.dgetrf(g)[:2], u)
""")
def test_derivatives(row):
    check(f"g = a + 2 * np.eye(3); s = g @ g.T; {row}")


def test_refusals_name_the_function():
    check_refused("sla.schur(za)[1]", "schur")
    check_refused("sla.blas.ddot(v, w, 2)", "ddot")

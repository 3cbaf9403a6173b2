"""Solvers and factorisations."""

from library.table import check, check_raises, check_refused, check_second_order, rows


@rows("""
    la.solve(a + np.eye(3), u), la.solve(a, m), la.solve(batch, u)
    la.solve(a, t), la.solve(za, u), la.inv(za), la.inv(batch)
    la.det(a), la.det(batch), la.det(za), la.slogdet(a), la.slogdet(batch), la.slogdet(za), la.det(em[:, :0])
    la.det([[x - 0.7, y - 0.4], [1, 2]]), la.det([[x - 0.7, c], [y - 0.4, 2]]), la.det([[x, y], [1, 2]])
    q = 3 * np.eye(3, dtype=a.dtype); la.cholesky(a + q), la.cholesky(batch + q, upper=True), la.cholesky(za + q)
    s, q = la.eigh(a); s, q * q[0], la.eigvalsh(batch, "U"), la.eigvalsh(za), la.eigh(batch).eigenvectors ** 2
    p, s, q = la.svd(m, full_matrices=False); p * p[0], s, q * q[:, :1], la.svd(t, compute_uv=False), la.svdvals(za)
    p, s, q = la.svd(n); p * p[0], s, q * q[:, :1], la.svd(tall, False).U ** 2, la.svd(batch).Vh ** 2
    la.qr(a), la.qr(tall), la.qr(t), la.qr(n, "r"), la.qr(za[:, :2], "complete")
    la.eig(za), la.eigvals(a - a.T + b), la.eig(a + a.T + 0.1 * b)[1] ** 2
    la.eigh(za), la.eigh(za, "U"), la.svd(za), la.svd(za[:2], False)
    la.pinv(tall), la.pinv(t), la.pinv(za[:2]), la.lstsq(n, v), la.lstsq(m, a, rcond=None)
    la.matrix_power(a, 3), la.matrix_power(batch, 0), la.matrix_power(a, -two), la.multi_dot([m, n, a, u]), la.cond(a)
""")
def test_numpy(row, backend):
    check(row, backend)


@rows("""
    sla.solve(a, u), sla.solve(a + 3 * np.eye(3), m, assume_a="pos"), sla.inv(a), sla.det(a), sla.expm(a), sla.expm(za)
    sla.solve_triangular(a, u)
    sla.solve_triangular(a, m, "T", True), sla.solve_triangular(za, u, 2, unit_diagonal=True)
    q = a + 3 * np.eye(3); sla.cholesky(q), sla.cho_solve(sla.cho_factor(q), u), sla.cho_solve((q, True), m)
    sla.lu_factor(a), sla.lu_solve(sla.lu_factor(za), m), sla.eigh(a)[1] ** 2, sla.eigh(za, eigvals_only=True)
    sla.block_diag(a, v, x), sla.toeplitz(z), sla.toeplitz(u, v)
    sla.solve_banded((1, 1), m + [[0], [3], [0]], v), sla.solve_banded((2, 0), m + 1, n), sla.norm(m), sla.eigvalsh(a)
""")
def test_scipy(row, backend):
    check(row, backend)


@rows("""
    np.sum(la.solve(a, a[0] ** 2)) + la.inv(a)[0, 1] + la.slogdet(a)[1] + la.det(a)
    np.sum(la.cholesky(a + 3 * np.eye(3)))
    np.sum(np.abs(la.cholesky(za + 3 * np.eye(3)) + 1j) ** 3)
    la.det([[x - 0.7, 2 * x - 1.4], [x * x, 2]])
    s, q = la.eigh(a); np.sum(np.exp(s)) + q[0, 1] ** 2
    p, s, q = la.svd(m, False); s[0] * s[1] + p[0, 1] * q[1, 2]
    s, q = la.eig(za); np.sum(s**3).real + q[0, 1].imag + la.eigh(za)[1][1, 1].imag
    q, r = la.qr(n); np.sum(q[0] * r[1]) + la.pinv(n)[0, 1] + sla.expm(n[:3])[0, 1]
""")
def test_second_order(row, backend):
    check_second_order(row, backend)


@rows("""
    la.solve(a - a, u)
    la.solve(a, v)
    la.inv(m)
    la.det(v)
    la.cholesky(-a)
    sla.solve(a * np.nan, u)
""")
def test_errors(row, backend):
    check_raises(row, backend)


@rows("""
    la.qr(a, "raw")[0]
    la.pinv(a, 0.3)
""")
def test_refusals(row, backend):
    check_refused(row, backend)

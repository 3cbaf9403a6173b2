"""Making arrays."""

from library.table import check_definition, check_raises, rows


@rows("""
    np.zeros(3) + x, np.ones((2, two)) * x, np.ones(2, np.float32)
    q = np.ndarray((2, 4), order="F"); q[:] = v; r = np.ndarray(2, dtype=np.float32); r[:] = 1; q, r
    np.full((2, 3), x), np.full((2, 4), v), np.zeros((2, 3), order="F")
    np.zeros_like(m) + x, np.ones_like(v, dtype=int), np.full_like(m, x), np.full_like(i, 5 * x), np.zeros_like(x)
    np.array([x, y, 1]), np.array([[x, 2], [y, x * y]]), np.array([v, w]), np.array((x, c)), np.array([]), np.array(x)
    np.asarray(m), np.array(m), np.asanyarray(v, float), np.array(v, ndmin=3), np.array(m, copy=None), np.asarray(o)
    np.copy(m), m.copy(), m.copy("F"), o.copy(), v[0].copy(), np.ascontiguousarray(m), np.asfortranarray(m)
    v.astype(float), v.astype(complex), (9 * v).astype(int), v.astype(v.dtype, copy=False), v[0].astype(float)
    np.float64(x), np.float64(v), np.complex128(x), np.int64(5 * x), np.bool_(x), one.item(), o.item(), v.item(2)
    r = m.copy(); r.fill(x); np.copyto(m, v, where=mask); np.copyto(w, y); r, m * w
    np.arange(4) * x, np.arange(x, 3.0, y), np.arange(5, 0, -2), np.arange(0.0), np.arange(3, dtype=float), np.arange(x)
    np.linspace(x, y, 5), np.linspace(0, x, 4, endpoint=False, retstep=True), np.linspace(x, y, 1), np.linspace(x, 1, 0)
    np.linspace(v, w, 3), np.linspace(v[0], v[1], 3), np.logspace(x, y, 3), np.geomspace(x, y, 3)
    np.fromiter((x * k for k in range(3)), float), np.sum(v.tolist())
    np.eye(3) * x, np.eye(2, 4, 1), np.eye(3, k=-1, dtype=int), np.identity(two)
    np.meshgrid(u, v), np.meshgrid(u, v, one, indexing="ij"), np.meshgrid(u, v, sparse=True)
    q = np.zeros_like(m.T); q[0] = u; q.reshape(-1)[1] = x; r = np.array(m.T); r.reshape(-1)[0] = x; q, r
    q = np.array(m, order="C"); q.reshape(-1)[0] = x; r = m.T.astype(complex, order="C"); r.ravel()[0] = x; q, r
""")
def test_values(row, backend):
    check_definition(row, backend)


@rows("""
    np.zeros(-two) * x
    np.array([v, u])
    np.array([x, v])
    v.item()
    np.arange(0.0, x, 0.0)
    np.linspace(x, 1, -two)
    np.copyto(i.copy(), v)
""")
def test_errors(row, backend):
    check_raises(row, backend)

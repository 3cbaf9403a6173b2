"""Products of vectors, matrices and tensors, and polynomials."""

import numpy as np
from library.table import check_definition, check_raises, check_second_order, rows

import adjoint as ad


@rows("""
    v @ w, m @ v, u @ m, m @ n, t @ n, t @ v, u @ t
    batch @ t, batch[:1] @ t, em @ a, em.T @ em, e @ e, i @ n, m @ [1, 2, 3, 4]
    za @ a, za @ za.T, z @ z, np.vdot(z, v), np.vdot(m, n), np.vecdot(m, z)
    np.dot(v, w), m.dot(n), np.dot(x, v), np.dot(x, y), np.dot(t, v), np.dot(a, t), np.dot(u, t), np.dot(batch, t)
    np.matmul(m, n, out=a); b @= a; np.dot(m, v, out=np.zeros_like(u)), a, b
    np.inner(v, w), np.inner(t, m), np.inner(x, m), np.outer(m, u), np.cross(u, a), np.cross(a, b, axis=0)
    np.kron(a, m), np.kron(u, v), np.kron(v, m), np.kron(x, v)
    np.tensordot(t, m), np.tensordot(m, n, 1), np.tensordot(u, v, 0), np.tensordot(t, n, ([1, 2], [1, 0]))
    np.einsum("ij,jk->ik", m, n), np.einsum("ij,jk", m, n), np.einsum("ii", a), np.einsum("i,i", v, w)
    np.einsum("ii->i", a), np.einsum("ji", m), np.einsum("bii->b", batch), np.einsum("ij,k->kj", m, u)
    np.einsum("...ij,...jk->...ik", batch, m), np.einsum("i, ij, j -> j", u, m, v, optimize=True), np.einsum(",i", x, v)
    np.einsum("bij,bik->bjk", t, batch), np.einsum("ij,ij->i", m, col), np.einsum("i...,i...", za, u)
    np.convolve(long, u), np.convolve(v, long, "same"), np.convolve(long, v, "valid"), np.convolve(z, x)
    np.correlate(long, z), np.correlate(v, long, "full"), np.correlate(v, long, "same"), np.correlate(long, v, "same")
    np.polyval(v, x), np.polyval([x, 2, y], m)
    np.polyval(e, v), np.polynomial.polynomial.polyval(m, v), np.vander(v, 3)
    np.interp(m * 3, np.cumsum(v), w), np.interp(x, [0, 1, 2], u), np.interp(long, [0.3, 0.6], [1, y], left=x, right=2)
    np.interp(v, one, one), np.interp(v, [0.0, 0.3, 0.5, 1.0], z)
""")
def test_values(row, backend):
    check_definition(row, backend)


@rows("""
    np.sum(np.sin(a @ a.T @ a[0])) + np.einsum("ij,ji", a, a) ** 2
""")
def test_second_order(row, backend):
    check_second_order(row, backend)


@rows("""
    m @ m
    u @ v
    m @ x
    t @ np.ones((3, 4, 2))
    np.dot(m, u)
    np.einsum("ii", m)
    np.einsum("i,i", u, v)
    np.einsum("i->j", u)
    np.tensordot(m, n)
    np.interp(x, u, v)
    np.convolve(e, v)
""")
def test_errors(row, backend):
    check_raises(row, backend)


def test_interp_of_nan_is_nan(backend):
    value, _ = ad.jvp(lambda x: np.interp(x, [0, 1], [0, 0]), (np.nan,), (1.0,), backend=backend)
    assert np.isnan(value)

"""SciPy's sparse matrices with active entries. `x - 0.7` is an entry that is zero, and whose slope is not."""

import numpy as np
import pytest
from library.differences import check, check_refused, each
from scipy import sparse

import adjoint as ad

FORMATS = "csr csc coo dia bsr lil dok".split()
HOLED = "np.where(grid, 0, m - m[0, 1]) + np.eye(3, 4) * (x - 0.7)"


@pytest.mark.parametrize("format", FORMATS)
@each("""
    q, q.T, q.tocsr(), q.tocsc(), q.tocoo(), q.todia(), q.tolil(), q.todok(), q.tobsr((3, 2)), q.copy(), q.diagonal(1)
    q @ v, u @ q, q @ n, q @ q.T, q + q * y, q - q.multiply(q), q / y, q.sum(), q.sum(0), q.mean(1), q * (y - 0.4)
""")
def test_every_format(format, row):
    check(f"q = sparse.{format}_array({HOLED}); {row}", second=format in ("csr", "dia"))


@pytest.mark.parametrize("format", ["csr", "csc", "lil", "dok"])
@each("""
    q[1, 2], q[0, 0], q[1:, ::2], q[[2, 0]], q[:, [0, 3, 1]], q[[0, 1], [1, 1]], q[np.ix_([0, 2], [0, 1])], q[::-1]
    q[0, 3] = y - 0.4; q[1, 1] += y; q[2, :] = v - v[0]; q[[0, 1], [2, 0]] = u[:2]; q[1, 2] = 0;
        q.setdiag(u - u[1], 1); q
""")
def test_indexing(format, row):
    check(f"q = sparse.{format}_matrix({HOLED}); {row}", second=False)


@each("""
    q = sparse.coo_matrix((v, ([0, 1, 2, 0], [0, 1, 2, 0]))); q.toarray(), q.tocsr(), q * u, q + a, q.tocsc().T * q
    q = sparse.csr_array((v, [1, 0, 1, 2], [0, 3, 3, 4])); q.diagonal(1), q[[0, 0], [1, 0]], q + q.T, q.tobsr((3, 1))
    q = sparse.diags([u, v - v[0]], [1, 0]); sparse.vstack([q, q]), sparse.hstack([q.tocsr()] * 2), sparse.kron(q, a)
    q = sparse.diags(u); sparse.bmat([[q, None], [a, q]]), sparse.block_diag([q, m]), sparse.kronsum(q, q), q @ q
    q = sparse.csr_array(za); q @ z[:3], q.conj().T @ q, abs(q), q.real + q, u @ q, sparse.triu(q), q.power(2)
    q = sparse.csr_array(m - 0.5); q.max(), q.max(0), q.min(1), q.maximum(0), q.minimum(q * y), q.sin(), spla.norm(q)
    q = sparse.csr_array(m * (x - 0.7)); q.eliminate_zeros(); q, sparse.find(q)[2]
    q = chain * x; q.data **= 2; q.data[::2] *= y; q.reshape(3, 27), q.trace()
""")
def test_assembly_and_arithmetic(row):
    check(row)


def test_single_precision():
    def f(x):
        return np.sum((sparse.diags(x) + sparse.eye(3, k=1, dtype=np.float32)).tocsc() @ x)

    x = np.array([0.0, 2.0, 3.0], np.float32)
    np.testing.assert_allclose(ad.grad(f, backend="generic")(x), 2 * x + [0, 1, 1])


def test_zeros_without_a_slope_are_dropped():
    def f(x):
        return np.sum(1 / sparse.csr_array(x * np.eye(4)).data)

    assert ad.value_and_grad(f, backend="generic")(2.0) == (2.0, -1.0)


@each("""
    spla.spsolve(q, long), spla.spsolve(q.tocsc(), np.outer(long, u)), spla.spsolve(chain, long * c),
        spla.inv(q.tocsc())
    lu = spla.splu((q * c).tocsc()); lu.solve(long), lu.solve(data, "T"), lu.solve(long, "H"), lu.U, lu.L
    spla.factorized(chain.tocsc())(long), spla.LinearOperator((9, 9), spla.splu(q.tocsc()).solve) @ data
    spla.spsolve_triangular(sparse.tril(q), long),
        spla.spsolve_triangular(sparse.triu(q), long, False, unit_diagonal=True)
    spla.cg(q + q.T, long, rtol=1e-13)[0], spla.gmres(q, data, rtol=1e-13)[0], spla.bicgstab(q, long, rtol=1e-13)[0]
    spla.minres(q + q.T, data * (x - 0.7), rtol=1e-13)[0], spla.cg(q + q.T, long, maxiter=2)[0]
    spla.gmres(spla.LinearOperator((9, 9), lambda p: chain @ p + long * p), data, rtol=1e-13)[0]
    spla.lsqr(q[:, :5], long, atol=0, btol=0)[:4:3], spla.lsmr(q[:5], long[:5], atol=0, btol=0, maxiter=99)[0]
    spla.lsqr(q, long, x, 0, 0, iter_lim=99)[0]
    s, p = spla.eigsh(q + q.T, 2, v0=data); s, p * p,
        spla.eigsh(q + q.T, 2, sigma=0, return_eigenvectors=False, v0=data)
    s, p = spla.eigsh(q + q.T, 2, sparse.diags_array(1 + long), v0=data); s, p * p
    q = (q @ q.T).tocsc()[::-1, ::-1]; spla.eigsh(q, 2, sigma=0, v0=data)[0], spla.expm_multiply(q / 9, data), q
    spla.lobpcg(q + q.T, cloud.copy(), tol=1e-11, maxiter=200)[0]
    s, p = spla.eigs(q, 1, v0=data); s, abs(p) ** 2
    left, s, right = spla.svds(q[:7], 2, v0=data[:7]); left * s @ right
    spla.expm(q.tocsc() * (x - 0.7)), spla.expm_multiply(q * (x - 0.7), data), spla.expm_multiply(q, long, 0, y, 3)
""")
def test_solvers(row):
    check(f"q = chain + sparse.diags_array(long); {row}")


def test_a_large_operator_is_never_formed():
    operator = "spla.LinearOperator((300, 300), lambda p: p * (2 + x * g))"
    check(f"g = np.cos(np.arange(300)); spla.cg({operator}, g * y, rtol=1e-13)[0]", second=False)


def test_a_by_product_is_refused_only_if_it_is_used():
    check_refused("spla.lsqr(chain, long)[5]", "estimate")
    check_refused("spla.spilu((chain * x).tocsc()).solve(data)", "spilu")

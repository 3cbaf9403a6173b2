"""The parts of SciPy beyond special functions, dense factorisations and solvers."""

import subprocess
import sys

import pytest
from library import table
from library.table import check_mode, check_second_order, rows
from scipy import fft, interpolate, ndimage, signal, sparse, stats
from scipy.sparse import linalg
from scipy.spatial import distance

# The names that the rows use.
table.CONSTANTS.update(sfft=fft, interpolate=interpolate, ndimage=ndimage, signal=signal, sparse=sparse, stats=stats)
table.CONSTANTS.update(spla=linalg, distance=distance)


@rows("""
    signal.lfilter(u, [2, x], long)
    sfft.dct(v), sfft.idct(m, axis=0, norm="ortho"), sfft.irfft(sfft.rfft(u))
    signal.correlate(u, v, "same"), signal.convolve2d(m, a[:2], "valid")
    ndimage.convolve1d(m, v, 0, mode="mirror"), distance.cdist(n, tall), distance.squareform(distance.pdist(n))
    interpolate.PPoly(m, np.arange(5.0))(4 * w, 1)
    q = np.repeat([0.0, 1.0], 3); interpolate.splev(w, (q, u, 2), 1), interpolate.bisplev(x, y, [q, q, long, 2, 2])
    stats.norm(x, scale=y).logpdf(v)
    stats.entropy(v, w)
    q = sparse.coo_matrix((v, ([0, 1, 2, 0], [0, 1, 2, 0]))); (q.T + x * sparse.eye(3)) * u
    spla.spsolve(sparse.diags_array([u[1:], 3 + u, x], offsets=[-1, 0, 1], shape=(3, 3)).tocsc(), u)
    sla.lstsq(tall, long[:5])[0], sla.eigh(a, b @ b.T + np.eye(3)), sla.lu_solve(sla.lu_factor(a), u, trans=1)
    special.airy(v), special.eval_legendre(j, v), special.boxcox(v, x - 0.7), special.stdtr(3, v), special.poch(x, y)
""")
def test_values_and_derivatives(row, backend):
    check_mode(row, backend, "reverse")


def test_second_order_of_a_sparse_solve():
    check_second_order("np.sum(spla.spsolve(a + np.eye(3), a[0]))", "python")


@pytest.mark.parametrize(
    "row",
    [
        "q = sparse.lil_array((3, 3)); q[0, 0] = x; q @ u",
        "spla.cg(sparse.eye_array(3), u)[0]",
        "special.gammainc(x, v), special.jv(v, y), stats.cauchy.ppf(v)",
        "np.random.default_rng(0).gamma(2 + x, size=3)",
    ],
)
def test_what_typed_code_lacks_goes_to_generic_code(row):
    check_mode(row, "python", "reverse")


def test_scipy_is_imported_only_by_the_program(tmp_path):
    script = tmp_path / "plain.py"
    script.write_text(
        "import sys, numpy as np, adjoint\n"
        "adjoint.grad(lambda a: np.linalg.det(a), backend='python')(np.eye(2))\n"
        "assert 'scipy' not in sys.modules\n"
    )
    subprocess.run([sys.executable, script], check=True)

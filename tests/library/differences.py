"""Checks a row of `library.table` as generic code, against central differences of SciPy running the same line."""

import warnings

import numpy as np
import pytest
from library.table import CONSTANTS, INPUTS, function_of, leaves
from scipy import fft, fftpack, interpolate, ndimage, signal, sparse, spatial, stats
from scipy.cluster import hierarchy, vq
from scipy.sparse import csgraph, linalg
from scipy.spatial import distance

import adjoint as ad

CONSTANTS.update(sfft=fft, interpolate=interpolate, ndimage=ndimage, signal=signal, sparse=sparse, stats=stats)
CONSTANTS.update(spla=linalg, distance=distance, fftpack=fftpack, spatial=spatial, csgraph=csgraph)
CONSTANTS.update(hierarchy=hierarchy, vq=vq)
CONSTANTS.update(
    chain=sparse.diags_array([-1.0, 2.5, -0.8], offsets=[-1, 0, 1], shape=(9, 9), format="csr"),
    sites=np.linspace(0.0, 1.0, 9),
    data=np.cos(1.0 + 2.0 * np.arange(9)),
    cloud=np.column_stack([np.cos(1.0 + 2.0 * np.arange(9)), np.sin(0.5 + 3.7 * np.arange(9))]),
)
ORIGIN = np.zeros(2)


def each(table):
    """Run a test on each line of a table. A line that is indented further continues the one before."""
    lines = table.strip().replace("\n" + " " * 8, " ").splitlines()
    return pytest.mark.parametrize("row", [line.strip() for line in lines])


def total(result):
    parts = [leaf.toarray() if sparse.issparse(leaf) else np.asarray(leaf) for leaf in leaves(result)]
    flat = np.concatenate([np.ravel(part) for part in parts])
    return np.sum((flat.real + 0.5 * flat.imag) * np.cos(np.arange(flat.size)) + 0.1 * (flat * flat).real)


def along_two_directions(row):
    """One number from the whole result, as a function of two steps away from the row's inputs."""
    function, names = function_of(row)
    draw, starts = np.random.default_rng(1), [INPUTS[name] for name in names]
    ways = [draw.normal(size=(2, *np.shape(start))) * (1 + 0.7j if np.iscomplexobj(start) else 1) for start in starts]
    return lambda p: total(function(*[start + p[0] * way[0] + p[1] * way[1] for start, way in zip(starts, ways)]))


def differences(f, step):
    return np.array([(8 * (f(h) - f(-h)) - f(2 * h) + f(-2 * h)) / (12 * step) for h in step * np.eye(2)])


def check(row, second=True, tolerance=1e-6, step=1e-5):
    def close(found, expected):
        assert np.all(np.isfinite(expected))
        np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance * np.max(np.abs(expected)) + 1e-8)

    f = along_two_directions(row)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        value, gradient = ad.value_and_grad(f, backend="generic")(ORIGIN)
        assert value == pytest.approx(f(ORIGIN), rel=1e-9)
        close(gradient, differences(f, step))
        close(ad.jacobian(f, mode="forward", backend="generic")(ORIGIN), gradient)
        if second:
            close(ad.hessian(f, backend="generic")(ORIGIN), differences(ad.grad(f, backend="generic"), step))


def check_refused(row, name):
    with pytest.raises(ad.UnsupportedError, match=name):
        ad.grad(along_two_directions(row), backend="generic")(ORIGIN)

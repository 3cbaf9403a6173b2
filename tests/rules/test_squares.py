"""Squares of norms, moduli and roots at zero."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.transform import Rotation

import adjoint as ad

BOTH = pytest.mark.parametrize("backend", ["python", "generic"])


def spring(x):
    length = math.sqrt(x[0] ** 2 + x[1] ** 2)
    return 0.5 * 3.0 * length * length


def misses(x):
    return np.linalg.norm(np.outer([1.0, 2.0], x), axis=1)


def stored(x):
    r = np.zeros(2)
    for i in range(len(x)):
        r[i] = math.hypot((i + 1) * x[0], x[1])
    return np.sum(r**2)


def overwritten(x):
    r = np.zeros(2)
    r[0] = math.hypot(x[0], x[1])
    tripled = 3 * r
    r[0], r[1] = 0.0, x[0]
    return np.sum(tripled * r) + np.sum(r * r) + np.sum(tripled * tripled)


def nearest(x):
    best = 5.0
    for i in range(len(x)):
        if (distance := np.linalg.norm(x - i)) < best:
            best = distance
    return best * best


def weighted(x):
    r = misses(x)
    return r @ (np.array([1.0, 2.0]) * r)


CURVATURES = {
    "dot": (lambda x: (r := misses(x)) @ r, 10 * np.eye(2)),
    "weighted": (weighted, 18 * np.eye(2)),
    "einsum": (lambda x: np.einsum("i,i->", r := misses(x), r), 10 * np.eye(2)),
    "stored": (stored, np.diag([10, 4])),
    "overwritten": (overwritten, np.diag([20, 18])),
    "gathered": (lambda x: np.sum(misses(x)[np.array([1, 1])].reshape(2, 1) ** 2), 16 * np.eye(2)),
    "nearest": (nearest, 2 * np.eye(2)),
    "least": (lambda x: np.min(np.abs(x - np.arange(2))) ** 2, np.diag([2, 0])),
    "capped": (lambda x: np.sum(np.sin(np.minimum(np.abs(x), 1.0) - np.zeros(2)) ** 2), 2 * np.eye(2)),
    "norm": (lambda x: np.linalg.norm(x) ** 2, 2 * np.eye(2)),
    "scaled": (spring, 3 * np.eye(2)),
    "bell": (lambda x: np.exp(-np.square(np.hypot(x[0], x[1]) / 2)), -np.eye(2) / 2),
    "some zeros": (lambda x: np.sum(np.abs(x - np.array([0.0, 1.0])) ** 2), 2 * np.eye(2)),
    "indexed": (lambda x: (3 * np.abs(x))[1] ** 2 + np.sum(np.abs(x)[None, :] ** 2), np.diag([2, 20])),
    "distance": (lambda x: math.dist(x, (0, 0)) ** 2, 2 * np.eye(2)),
    "twice": (lambda x: np.sum(np.abs(x) * np.abs(x)), 2 * np.eye(2)),
    "complex": (lambda x: abs(x[0] + 2j * x[1]) ** 2, np.diag([2, 8])),
    "deviation": (lambda x: np.std(x) ** 2, [[0.5, -0.5], [-0.5, 0.5]]),
    "cosine": (lambda x: np.cos(2 * np.linalg.norm(x)), -4 * np.eye(2)),
    "cube": (lambda x: np.linalg.norm(x) ** 2 * np.linalg.norm(x), np.zeros((2, 2))),
    "no square": (lambda x: np.sum(np.abs(x)), np.zeros((2, 2))),
}


@BOTH
@pytest.mark.parametrize("name", CURVATURES)
def test_curvature(name, backend):
    f, expected = CURVATURES[name]
    assert_allclose(ad.hvp(f, backend=backend)(np.zeros(2), np.array([1.0, 3.0])), np.dot(expected, [1, 3]))


@BOTH
def test_slope(backend):
    assert ad.grad(lambda x: (3 * math.sqrt(x)) ** 2, backend=backend)(0.0) == 9
    assert ad.grad(lambda x: np.sum(np.sqrt(x) ** 2), backend=backend)(np.array([0.0, 4.0])).tolist() == [1, 1]


def test_a_small_rotation():
    curvature = ad.hessian(lambda v: Rotation.from_rotvec(v).as_quat()[3], backend="generic")(np.zeros(3))
    assert_allclose(curvature, -np.eye(3) / 4)

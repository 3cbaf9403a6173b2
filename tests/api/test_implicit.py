"""`adjoint.implicit`, against closed forms and differences."""

import dataclasses
import functools

import numpy as np
import pytest
import scipy  # noqa: F401 (a large system may then be factorized)

import adjoint as ad

grad = functools.partial(ad.grad, backend="generic")


def bisect_root(a):
    low, high = 0.0, 1.0 + a
    for _ in range(60):
        middle = 0.5 * (low + high)
        low, high = (low, middle) if middle * middle > a else (middle, high)
    return low


square_root = ad.implicit(lambda y, a: y * y - a)(bisect_root)


@pytest.mark.parametrize("backend", ["generic", "python", "native"])
def test_scalar(backend):
    assert square_root(0.7) == bisect_root(0.7)
    assert ad.value_and_grad(square_root, backend=backend)(0.7) == (bisect_root(0.7), pytest.approx(0.5 * 0.7**-0.5))
    assert ad.grad(ad.grad(square_root), backend=backend)(0.7) == pytest.approx(-0.25 * 0.7**-1.5)


def test_forward_mode_and_third_order():
    assert ad.jvp(square_root, (0.7,), (2.0,), backend="generic")[1] == pytest.approx(0.7**-0.5)
    assert grad(ad.grad(ad.grad(square_root)))(0.7) == pytest.approx(0.375 * 0.7**-2.5)


@dataclasses.dataclass
class Point:
    radius: float
    parts: np.ndarray
    steps: int


def test_structure_and_closure():
    @ad.implicit(
        lambda y, load, scale: {"a": y.radius**2 - load(), "b": y.parts * y.radius - scale * np.array([1, 2j])}
    )
    def solve(load, scale):
        radius = float.fromhex((load() ** 0.5).hex())
        return Point(radius, scale * np.array([1, 2j]) / radius, 3)

    def f(p):
        y = solve(lambda: p[0] * p[1], scale=p[1])
        return y.steps * y.radius + y.parts[1].imag

    expected = ad.hessian(lambda p: 3 * (p[0] * p[1]) ** 0.5 + 2 * (p[1] / p[0]) ** 0.5, backend="generic")
    p = np.array([2.0, 3.0])
    np.testing.assert_allclose(ad.hessian(f, backend="generic")(p), expected(p), atol=1e-12)


@pytest.mark.parametrize("diagonal", [3.0, 2.0])
def test_large_system(diagonal):
    def residual(u, load):
        return diagonal * u - np.append(u[1:], 0.0) - 0.99 * np.append(0.0, u[:-1]) - load

    matrix = diagonal * np.eye(600) - np.eye(600, k=1) - 0.99 * np.eye(600, k=-1)
    solve, load = ad.implicit(residual)(lambda load: np.linalg.solve(matrix, load)), np.sin(np.arange(600.0))
    np.testing.assert_allclose(grad(lambda b: solve(b).sum())(load), np.linalg.solve(matrix.T, np.ones(600)))
    tangent = ad.jvp(solve, (load,), (np.ones(600),), backend="generic")[1]
    np.testing.assert_allclose(tangent, np.linalg.solve(matrix, np.ones(600)))


def test_residual_with_a_rule():
    cube = ad.custom_jvp(lambda args, tangents: (args[0] ** 3, 3 * args[0] ** 2 * tangents[0]))(lambda y: y**3)
    root = ad.implicit(lambda y, a: cube(y) - a)(lambda a: a ** (1 / 3))
    assert grad(root)(8.0) == pytest.approx(1 / 12)
    assert ad.jvp(root, (8.0,), (1.0,), backend="generic")[1] == pytest.approx(1 / 12)


class Model:
    def __init__(self, a):
        self.a, self.calls = a, 0

    @functools.cached_property
    def square(self):
        return self.a**2

    def residual(self, y):
        print("called")
        self.calls += 1
        return y - self.square

    @ad.implicit(lambda y, self: self.residual(y))
    def solve(self):
        self.first = self.residual(0.0)
        self.found = -self.first
        return self.found


def test_caches_and_effects(capsys):
    def f(a):
        model = Model(a)
        return model.solve() + model.square + model.found, model.calls

    assert grad(f, has_aux=True)(3.0) == (18.0, 1)
    assert capsys.readouterr().out == "called\n"
    with pytest.raises(ad.UnsupportedError, match="stored outside itself"):
        grad(lambda a: (model := Model(a)).solve() + model.first)(3.0)


@pytest.mark.parametrize("backend", ["generic", "python"])
def test_errors(backend):
    with pytest.raises(ad.UnsupportedError, match="no solution"):
        ad.grad(ad.implicit(lambda y, a: y * y - a)(lambda a: a), backend=backend)(4.0)
    with pytest.raises(ad.UnsupportedError, match="singular"):
        ad.grad(ad.implicit(lambda y, a: y * y - a)(lambda a: a), backend=backend)(0.0)


def test_bad_input():
    with pytest.raises(ad.ActivityError, match="2 real elements, and the solution 1"):
        grad(ad.implicit(lambda y, a: (y - a, y - a))(lambda a: a))(1.0)
    with pytest.raises(ad.UnsupportedError, match="holds no float"):
        grad(ad.implicit(lambda y, a: y - a)(lambda a: 1))(1.0)
    with pytest.raises(TypeError, match="must be a function"):
        ad.implicit(1.0)

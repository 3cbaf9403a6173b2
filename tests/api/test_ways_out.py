"""Getting past a function that has no derivative, without editing the code that calls it."""

import ctypes
import ctypes.util
import math

import numpy as np
import pytest

import adjoint as ad

LIBM = ctypes.CDLL(ctypes.util.find_library("m"))
LIBM.cbrt.restype, LIBM.cbrt.argtypes = ctypes.c_double, [ctypes.c_double]
cbrt, compiled_exp = LIBM.cbrt, ad.opaque(np.exp)
X = np.array([0.5, 2.0])


def growth(x):
    return compiled_exp(x)


def radius(volume):
    return cbrt(volume)


def model(x):
    total = 0.0
    for _ in range(2):
        total += radius(growth(x[0] * x[1]))
    return total


SLOPE = 2 * math.exp(1 / 3) / 3 * X[::-1]


def test_obstacles_are_listed_once_each_and_in_order():
    found = ad.obstacles(model, X)
    assert [error.position.function for error in found] == ["growth", "radius"]
    assert "by_differences" in str(found[1])
    assert ad.obstacles(lambda x, y: radius(x) * y, 1.0, 2.0, argnums=1) == []


def test_substitutes_hold_in_their_block_and_for_derivatives_alone():
    gradient = ad.grad(model)
    with ad.substitute({growth: math.exp}), ad.substitute({radius: math.cbrt}):
        assert gradient(X) == pytest.approx(SLOPE)
    with ad.substitute({growth: math.cos}):
        assert growth(1.0) == pytest.approx(math.e)
    with pytest.raises(ad.UnsupportedError):
        gradient(X)


def test_a_substitute_applies_to_code_that_is_compiled_already():
    gradient = ad.grad(lambda x: math.sin(x))
    assert gradient(0.0) == 1.0
    with ad.substitute({math.sin: lambda x: 3 * math.sin(x)}):
        assert gradient(0.0) == 3.0
    assert gradient(0.0) == 1.0


class Spring:
    def __init__(self, stiffness):
        self.stiffness = stiffness

    def force(self, x):
        return self.stiffness * x


def test_methods_and_classes_can_be_substituted():
    soft, hard = Spring(1.0), Spring(10.0)
    gradient = ad.grad(lambda x: soft.force(x) + hard.force(x) + Spring(100.0).force(x))
    with ad.substitute({Spring.force: lambda self, x: 2 * self.force(x)}):
        assert gradient(1.0) == 222.0
    with ad.substitute({hard.force: lambda x: 50.0 * x}):
        assert gradient(1.0) == 151.0
    with ad.substitute({Spring: lambda stiffness: Spring(3 * stiffness)}):
        assert gradient(1.0) == 311.0


@pytest.mark.parametrize("backend", ["native", "generic", "auto"])
def test_inactive_results_are_constant(backend):
    scale = ad.inactive(lambda x: (np.max(x), 2 * x))
    assert ad.grad(lambda x: scale(x)[0] * x[0] + scale(x)[1] @ x, backend=backend)(X) == pytest.approx([3.0, 4.0])


def test_what_an_inactive_function_writes_is_constant():
    def f(x):
        y = x * x
        ad.inactive(ad.opaque(lambda out: out.put(0, 7.0)))(y)
        return y[0] * x[0] + y[1]

    assert ad.grad(f)(X) == pytest.approx([7.0, 4.0])


def test_differences_in_each_mode_and_to_second_order():
    with ad.substitute({growth: ad.by_differences(growth), radius: ad.by_differences(radius)}):
        assert ad.grad(model)(X) == pytest.approx(SLOPE, rel=1e-8)
        assert ad.jvp(model, (X,), (X,))[1] == pytest.approx(SLOPE @ X, rel=1e-8)
        assert ad.hessian(model)(X) == pytest.approx(ad.hessian(lambda x: 2 * np.exp(x[0] * x[1] / 3))(X), rel=1e-5)


def test_differences_of_structures_and_complex_numbers():
    def mix(x, *, table):
        return {"a": np.sin(x) * table["k"], "b": abs(x[0] * (1 + 2j * table["k"]))}

    def loss(x, k, mix):
        result = mix(x, table={"k": k})
        return np.sum(abs(result["a"]) ** 2) + result["b"]

    found, expected = (ad.grad(loss, (0, 1))(X, 0.3 + 0.4j, f) for f in (ad.by_differences(mix), mix))
    assert np.append(*found) == pytest.approx(np.append(*expected), rel=1e-8)


BUFFER, STORE = np.zeros(2), {}


def product(a, b, out):
    out[:] = a * b


@pytest.mark.parametrize("x", [X, 0 * X])
def test_differences_of_what_is_written_to_an_argument(x):
    def loss(x, product):
        out, scaled = np.zeros(2), 1 + x
        product(x, 1 + x[::-1], out)
        product(scaled, 1 + x[0], scaled)
        return np.sum(np.exp(out) * scaled)

    differenced = ad.by_differences(product)
    assert ad.grad(loss)(x, differenced) == pytest.approx(ad.grad(loss, backend="generic")(x, product), rel=1e-8)
    assert ad.hessian(loss)(x, differenced) == pytest.approx(ad.hessian(loss, backend="generic")(x, product), rel=1e-5)


def test_differences_at_tiny_numbers():
    assert ad.grad(ad.by_differences(math.exp))(1e-13) == pytest.approx(1.0, rel=1e-8)
    assert ad.grad(ad.by_differences(lambda x: 1e3 + math.sin(1e9 * x)))(1e-9) == pytest.approx(
        1e9 * math.cos(1), rel=1e-6
    )


def test_differences_of_labelled_data():
    pd = pytest.importorskip("pandas")
    squares = ad.by_differences(lambda table: table * table)
    assert ad.grad(lambda x: squares(pd.DataFrame({"a": x, "n": 1}))["a"].sum())(X) == pytest.approx(2 * X)
    with pytest.raises(ad.UnsupportedError, match="changes an argument"):
        ad.grad(lambda x: ad.by_differences(lambda table: table.insert(0, "b", table["a"]))(pd.DataFrame({"a": x})))(X)


@pytest.mark.parametrize(
    ("function", "read", "problem"),
    [
        (lambda x: STORE.update(y=x * x), lambda _: STORE["y"], "has stored"),
        (lambda x: BUFFER.fill(x * x), lambda _: BUFFER[0], "has stored"),
        (lambda x, draws=np.random.default_rng(0): x * draws.random(), float, "called again"),  # noqa: B008
        (lambda x: {x * x}, set.pop, "no differences"),
        (lambda x: map(math.sin, [x]), next, "no differences"),
    ],
)
def test_differences_refuse_results_that_they_do_not_see(function, read, problem):
    loss = lambda x: read(ad.by_differences(function)(x))
    loss(0.7)
    with pytest.raises(ad.UnsupportedError, match=problem):
        ad.grad(loss)(0.7)


def test_differences_refuse_what_they_cannot_vary():
    with pytest.raises(ad.UnsupportedError, match="in another way"):
        ad.grad(lambda x: ad.by_differences(lambda y: x * y)(x))(1.0)


@pytest.mark.parametrize("make", [ad.inactive, ad.by_differences, lambda thing: ad.substitute({abs: thing})])
def test_only_functions_are_taken(make):
    with pytest.raises(TypeError, match="must be a function"):
        make(3.0)

"""Rules of the user's own. Most rules here are not the derivative of their function, so that their use shows."""

import collections
import ctypes
import ctypes.util
import dataclasses
import math
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

import adjoint as ad


@pytest.fixture(params=["python", "native", "generic"])
def backend(request):
    return request.param


LIBM = ctypes.CDLL(ctypes.util.find_library("m"))
LIBM.cbrt.restype, LIBM.cbrt.argtypes = ctypes.c_double, [ctypes.c_double]
cbrt = ad.opaque(math.cbrt)
X = np.array([0.5, 1.5, 2.0])


def lenient(backend):
    """The result of an opaque function has no known type, which `"native"` refuses."""
    return "auto" if backend == "native" else backend


def slope(function, x, backend, mode):
    if mode == "reverse":
        return ad.grad(function, backend=backend)(x)
    return ad.jvp(function, (x,), (1.0,), backend=backend)[1]


@ad.custom_vjp(lambda x: (x * x, x), lambda x, d: (5.0 * d * x,))
def square_vjp(x):
    return x * x


@ad.custom_jvp(lambda args, tangents: (square_jvp(args[0]), 5.0 * tangents[0] * args[0]))
def square_jvp(x):
    return x * x


@ad.custom_vjp(lambda x: (cbrt(x), x), lambda x, d: (d / (3.0 * cbrt(x) ** 2),))
def cbrt_vjp(x):
    return cbrt(x)


def cbrt_rule(args, tangents):
    value = cbrt_jvp(*args)
    return value, tangents[0] / (3.0 * value * value)


@ad.custom_jvp(cbrt_rule)
def cbrt_jvp(x):
    return cbrt(x)


both_kinds = pytest.mark.parametrize("square", [square_vjp, square_jvp], ids=["vjp", "jvp"])
both_modes = pytest.mark.parametrize("mode", ["reverse", "forward"])


@both_kinds
def test_rule_in_a_loop_that_overwrites_its_argument_and_result(square, backend):
    def loss(x):
        u, total = x.copy(), 0.0
        for i in range(3):
            y = square(u)
            y[0] = 0.0
            u[:] = u + 1.0
            total += np.sum(y) + square(x[i])
        return total

    assert_allclose(ad.grad(loss, backend=backend)(X), 5 * (3 * X + 3) * [0, 1, 1] + 5 * X)


def test_forward_mode(backend):
    value, tangent = ad.jvp(lambda x: square_jvp(x) + square_jvp(x[0]), (X,), (np.ones(3),), backend=backend)
    assert_allclose(value, X * X + 0.25)
    assert_allclose(tangent, 5 * X + 2.5)


def test_forward_mode_of_a_reverse_rule_is_refused_only_where_it_matters(backend):
    with pytest.raises(ad.UnsupportedError, match="square_vjp has a rule for reverse mode only"):
        ad.jvp(lambda x: square_vjp(x), (2.0,), (1.0,), backend=backend)
    assert slope(lambda x: x * square_vjp(3.0) if square_vjp(x) > 0 else x, 2.0, backend, "forward") == 9.0


@both_kinds
def test_jacobian_and_reused_pullback(square, backend):
    assert_allclose(ad.jacobian(square, backend=backend)(X), np.diag(5 * X))
    x = X.copy()
    _, pullback = ad.vjp(square, x, backend=backend)
    x[:] = 0.0
    for _ in range(2):
        assert_allclose(pullback(np.ones(3))[0], 5 * X)


@pytest.mark.parametrize(("root", "mode"), [(cbrt_vjp, "reverse"), (cbrt_jvp, "reverse"), (cbrt_jvp, "forward")])
def test_opaque_function(root, mode, backend):
    def loss(x):
        total = 0.0
        for _ in range(2):
            total = total + x * root(root(x))
        return total

    assert slope(loss, 512.0, lenient(backend), mode) == pytest.approx(2 * 10 / 9 * 2.0)


@both_modes
@pytest.mark.parametrize("inner", ["reverse", "forward"])
def test_second_order_through_a_rule_that_calls_its_function(mode, inner, backend):
    def first(x):
        return ad.grad(cbrt_jvp)(x) if inner == "reverse" else ad.jvp(cbrt_jvp, (x,), (1.0,))[1]

    assert slope(first, 8.0, lenient(backend), mode) == pytest.approx(-2 / 9 * 8.0 ** (-5 / 3))


@both_kinds
@both_modes
def test_second_order_differentiates_the_rule(square, mode, backend):
    assert slope(ad.grad(lambda x: square(x)), 2.0, backend, mode) == 5.0


@both_kinds
def test_rule_for_the_outer_derivative_alone(square, backend):
    assert ad.grad(lambda a: ad.grad(lambda x: x * square(a))(1.0), backend=backend)(2.0) == 10.0


def test_opaque_rule_for_the_outer_derivative_alone():
    assert ad.grad(lambda a: ad.grad(lambda x: x * x * cbrt_vjp(a))(1.0))(8.0) == pytest.approx(1 / 6)


@both_kinds
def test_dynamic_code(square):
    def loss(x):
        queue = collections.deque([x, 2.0 * x[0]])
        return np.sum(square(queue.popleft())) + square(queue.popleft())

    assert_allclose(ad.grad(loss)(X), 5 * X + [20 * X[0], 0, 0])


@both_modes
def test_opaque_rule_with_a_real_container(mode):
    @ad.custom_jvp(lambda args, tangents: (root(hidden(args[0])), 5.0 * tangents[0]["x"]))
    def root(held):
        return cbrt(held["x"])

    assert slope(lambda x: root(hidden({"x": 2.0 * x})), 4.0, "auto", mode) == 10.0


def test_rule_around_a_c_function_is_typed(backend):
    root = ad.custom_vjp(lambda x: (LIBM.cbrt(x), x), lambda x, d: (d / (3.0 * LIBM.cbrt(x) ** 2),))(LIBM.cbrt)
    assert ad.grad(lambda x: x * root(x) + root(27), backend=backend)(8.0) == pytest.approx(8 / 3)


def test_batch_of_seeds_runs_an_opaque_rule_forward_once():
    calls = []
    forward, reverse = ad.opaque(lambda x: calls.append(x)), ad.opaque(lambda d: (2.0 * d,))
    double = ad.custom_vjp(lambda x: (2.0 * x, forward(x)), lambda _, d: reverse(d))(lambda x: 2.0 * x)
    shadows = np.zeros(3), np.ones(3)
    ad.autodiff(ad.Reverse, lambda x: double(x[0]), ad.Active, ad.BatchDuplicated(X, shadows), backend="python")
    assert (shadows[0][0], shadows[1][0], calls) == (2.0, 3.0, [0.5])


def test_dropped_value_gives_no_nan(backend):
    root = ad.custom_vjp(lambda x: (np.sqrt(x), x), lambda x, d: (d * 0.5 / np.sqrt(x),))(np.sqrt)
    gradient = ad.grad(lambda x: np.where(x > 0, root(x), x), backend=backend)
    assert [gradient(x) for x in (-1.0, 0.0, 4.0)] == [1.0, 1.0, 0.25]


def test_checkpointed_loop(backend):
    def loss(x):
        for _ in ad.checkpointed(range(3)):
            x = square_vjp(x) + square_jvp(x)
        return x

    assert ad.grad(loss, backend=backend)(1.0) == 10.0 * 20.0 * 80.0


def test_plain_function_runs_when_nothing_is_active(backend):
    @ad.custom_vjp(lambda x: (100.0, None), lambda _, d: (d,))
    def marked(x):
        return 1.0

    assert marked(3.0) == 1.0
    value, gradient = ad.value_and_grad(lambda x, c: marked(x) + marked(c), backend=backend)(2.0, 3.0)
    assert (value, gradient) == (101.0, 1.0)


@both_modes
def test_straight_through_rule_of_a_flat_function(mode, backend):
    rounded = ad.custom_jvp(lambda args, tangents: (np.rint(args[0]), tangents[0]))(np.rint)
    assert slope(lambda x: rounded(rounded(x)) ** 2, 2.3, backend, mode) == 4.0


@dataclasses.dataclass
class Line:
    slope: float
    points: np.ndarray
    label: str = "line"


def evaluate_reverse(saved, d):
    line, count = saved
    return Line(np.sum(d["y"] * line.points), 7.0 * d["y"], None), {"shift": count * np.sum(d["y"]) + d["z"][0]}, None


@ad.custom_vjp(lambda line, extra, count: (evaluate(line, extra, count), (line, count)), evaluate_reverse)
def evaluate(line, extra, count=2):
    return {"y": line.slope * line.points + count * extra["shift"], "z": (extra["shift"], count)}


def test_structures_keywords_and_defaults(backend):
    def loss(line, shift):
        result = evaluate(line, extra={"shift": shift})
        return np.sum(result["y"]) + 10.0 * result["z"][0] * result["z"][1]

    d_line, d_shift = ad.grad(loss, (0, 1), backend=backend)(Line(2.0, X), 1.0)
    assert (d_line.slope, list(d_line.points), d_shift) == (4.0, [7.0] * 3, 26.0)


def test_ordered_dict(backend):
    @ad.custom_vjp(lambda p: (p["a"], None), lambda _, d: ({"a": 7.0 * d},))
    def first(p):
        return p["a"]

    assert ad.grad(first, backend=lenient(backend))(collections.OrderedDict(a=1.0, b="text")) == {"a": 7.0, "b": None}


def newton(residual, x):
    for _ in range(30):
        x = x - residual(x) / ad.grad(residual)(x)
    return x


def root_reverse(saved, d):
    residual, x = saved
    scale = -d / ad.grad(residual)(x)
    return ad.grad(lambda function: scale * function(x))(residual), None


def root_forward(residual, start):
    x = newton(residual, start)
    return x, (residual, x)


def root_rule(args, tangents):
    x = root_jvp(*args)
    return x, -ad.jvp(lambda function: function(x), args[:1], tangents[:1])[1] / ad.grad(args[0])(x)


root_vjp = ad.custom_vjp(root_forward, root_reverse)(newton)
root_jvp = ad.custom_jvp(root_rule)(newton)


@pytest.mark.parametrize(("root", "mode"), [(root_vjp, "reverse"), (root_jvp, "reverse"), (root_jvp, "forward")])
def test_closure_as_an_argument(root, mode, backend):
    def loss(a):
        weights = a * X
        return root(lambda x: x * x - a - np.sum(weights), 1.0)

    assert slope(loss, 5.0, backend, mode) == pytest.approx(0.5)


def test_second_order_of_a_closure(backend):
    second = ad.grad(ad.grad(lambda a: root_jvp(lambda x: x * x - a, 1.0)), backend=backend)
    assert second(4.0) == pytest.approx(-1 / 32)


class Model:
    def __init__(self, weight):
        self.weight, self.calls = weight, 0

    def residual(self, x):
        return x * x - self.weight

    @ad.custom_jvp(lambda args, tangents: (args[0].scaled(args[1]), 3.0 * tangents[0].weight + tangents[1]))
    def scaled(self, x):
        self.calls += 1
        return self.weight * x


def test_methods_and_bookkeeping(backend):
    model = Model(4.0)
    gradient = ad.grad(lambda m: m.scaled(2) + m.weight + root_vjp(m.residual, 1.0), backend=backend)(model)
    assert (gradient.weight, model.calls) == (pytest.approx(4.25), 1)


@both_modes
def test_both_decorators_give_each_mode_its_rule(mode, backend):
    def loss(x):
        @ad.custom_jvp(lambda args, tangents: (args[0], 2.0 * tangents[0]))
        @ad.custom_vjp(lambda x: (x, None), lambda _, d: (3.0 * d,))
        def identity(x):
            return x

        return identity(x)

    assert slope(loss, 1.0, backend, mode) == {"forward": 2.0, "reverse": 3.0}[mode]


def test_transpose_uses_the_rules_of_other_functions(backend):
    double = ad.custom_vjp(lambda t: (2.0 * t, None), lambda _, d: (20.0 * d,))(lambda t: 2.0 * t)
    twice = ad.custom_jvp(lambda args, tangents: (2.0 * args[0], double(tangents[0])))(lambda x: 2.0 * x)
    assert ad.grad(twice, backend=backend)(1.0) == 20.0


def test_effects_happen_once_and_in_order(backend):
    log = []

    def forward(x):
        log.append("forward")
        return x, None

    def reverse(_, d):
        log.append(d)
        return (d,)

    watched = ad.custom_vjp(forward, reverse)(lambda x: x)

    def loss(x):
        for _ in range(2):
            x = 3.0 * watched(x)
        return x

    assert ad.grad(loss, backend=backend)(1.0) == 9.0
    assert log == ["forward", "forward", 3.0, 9.0]


def test_reverse_rule_may_overwrite_what_it_gets(backend):
    def reverse(x, d):
        x *= 2.0
        d *= x
        return (d,)

    square, x, seed = ad.custom_vjp(lambda x: (x * x, x), reverse)(np.square), X.copy(), np.ones(3)
    _, pullback = ad.vjp(lambda x: square(x) + x * x, x, backend=backend)
    for _ in range(2):
        assert_allclose(pullback(seed)[0], 4 * X)
    assert list(x) == list(X) and list(seed) == [1.0] * 3


@both_modes
def test_exception_in_a_rule_can_be_caught(mode, backend):
    logarithm = ad.custom_jvp(lambda args, tangents: (math.log(args[0]), 7.0 * tangents[0]))(math.log)

    def loss(x):
        try:
            return logarithm(x)
        except ValueError:
            return 2.0 * x

    assert [slope(loss, x, backend, mode) for x in (1.0, -1.0)] == [7.0, 2.0]


def test_recursive_caller(backend):
    def total(x, n):
        return 0.0 if n == 0 else square_vjp(x * n) + total(x, n - 1)

    assert ad.grad(total, backend=backend)(1.0, 3) == 5.0 * 14


def test_decorated_function_keeps_its_name_and_pickles():
    assert square_vjp.__name__ == "square_vjp"
    assert pickle.loads(pickle.dumps(square_vjp)) is square_vjp


def test_is_active(backend):
    def loss(x, c):
        inner = ad.grad(lambda y: y * ad.is_active((x, c)))(1.0)
        return x * (ad.is_active([2.0 * x]) + 2 * ad.is_active(c) + 4 * inner)

    assert not ad.is_active(1.0)
    assert ad.grad(loss, backend=backend)(1.0, 2.0) == 5.0


# What is refused.

SCALE = 1.0


@pytest.mark.parametrize("opaque", [False, True])
@pytest.mark.parametrize("way", ["cell", "keyword", "global"])
@pytest.mark.parametrize("kind", ["vjp", "jvp"])
def test_active_data_that_is_no_argument(kind, way, opaque):
    def loss(a):
        global SCALE
        SCALE = a if way == "global" else 1.0
        cell = a if way == "cell" else 1.0

        def scaled(x, *, factor):
            return (cbrt(1.0) if opaque else 1.0) * x * cell * factor * SCALE

        if kind == "vjp":
            ruled = ad.custom_vjp(lambda x, **options: (scaled(x, **options), None), lambda _, d: (d,))(scaled)
        else:
            ruled = ad.custom_jvp(lambda args, tangents, **options: (scaled(*args, **options), tangents[0]))(scaled)
        return ruled(a, factor=a if way == "keyword" else 1.0)

    with pytest.raises(ad.UnsupportedError, match="reaches the rule of scaled in another way"):
        ad.grad(loss)(2.0)


def test_active_data_in_an_object_that_cannot_be_taken_apart():
    first = ad.custom_vjp(lambda items: (max(items), None), lambda _, d: (None,))(max)
    with pytest.raises(ad.UnsupportedError, match="in another way"):
        ad.grad(lambda x: first({x}))(1.0)


def fill(x, out):
    out[:] = x
    return 0.0


def fill_opaquely(x, out):
    ctypes.memmove(out.ctypes.data, x.ctypes.data, x.nbytes)
    return 0.0


@pytest.mark.parametrize("function", [fill, fill_opaquely])
def test_rule_that_writes_to_an_argument(function, backend):
    ruled = ad.custom_vjp(lambda x, out: (function(x, out), None), lambda _, d: (None, None))(function)

    def loss(x):
        out = np.zeros(3)
        return ruled(x, out) + np.sum(out)

    with pytest.raises(ad.UnsupportedError, match="changes an argument"):
        ad.grad(loss, backend=lenient(backend))(X)


def test_rule_that_leaves_a_value_behind(backend):
    def remember(x, notes):
        notes["last"] = 2.0 * x
        return x

    ruled = ad.custom_vjp(lambda x, notes: (remember(x, notes), None), lambda _, d: (d, None))(remember)

    def loss(x, used):
        notes = {"last": 0.0}
        return ruled(x, notes) + (notes["last"] if used else 0.0)

    assert ad.grad(loss, backend=backend)(1.0, False) == 1.0
    with pytest.raises(ad.UnsupportedError, match="leaves a value behind"):
        ad.grad(loss, backend=backend)(1.0, True)


def hidden(value):
    """The same value, of a type that the compiler does not know."""
    return collections.deque([value]).pop()


WRONG = {
    "a ndarray stands in place of a tuple of length 2": lambda d: d,
    "a tuple of length 1 stands in place of a tuple of length 2": lambda d: (d,),
    r"shape \(2,\) in place of \(3,\)": lambda d: (d[1:], None),
    r"shape \(\) in place of \(3,\)": lambda d: (1.0, None),
    "is complex": lambda d: (1j * d, None),
    "a str in place of a number": lambda d: ("d", None),
    r"keys \['b'\] in place of \['a'\]": lambda d: (d, {"b": 1.0}),
}


@pytest.mark.parametrize("known", [True, False])
@pytest.mark.parametrize("message", WRONG)
def test_wrong_cotangents_name_the_rule(message, known):
    wrong = WRONG[message]

    @ad.custom_vjp(lambda x, p: (x * p["a"], None), lambda _, d: wrong(d) if known else hidden(wrong(d)))
    def product(x, p):
        return x * p["a"]

    with pytest.raises(ad.ActivityError, match=f"reverse rule of product .*{message}") as error:
        ad.grad(lambda x: np.sum(product(x, {"a": 2.0})), backend="python")(X)
    assert 'np.sum(product(x, {"a": 2.0}))' in str(error.value)


@both_modes
def test_wrong_tangent_names_the_rule(mode, backend):
    @ad.custom_jvp(lambda args, tangents: (args[0] * X, tangents[0] * X[1:]))
    def spread(x):
        return x * X

    with pytest.raises(ad.ActivityError, match=r"rule of spread has the shape \(2,\) in place of \(3,\)"):
        slope(lambda x: np.sum(spread(x)), 1.0, backend, mode)


def test_rule_that_returns_no_pair(backend):
    with pytest.raises(ad.ActivityError, match=r"forward rule of math.sin must return a pair"):
        ad.grad(ad.custom_vjp(math.sin, lambda _, d: (d,))(math.sin), backend=backend)(1.0)


def test_rules_must_be_functions():
    with pytest.raises(TypeError, match="reverse rule must be a function"):
        ad.custom_vjp(abs, None)

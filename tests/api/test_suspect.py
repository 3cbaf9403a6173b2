"""`SuspectDerivativeWarning`: programs whose steps have another slope than their result, and sound ones."""

import copy
import hashlib
import math
import warnings

import numpy as np
import pytest

import adjoint as ad
from adjoint.driver.pass_manager import Log
from adjoint.ir.operations import Loop
from adjoint.ir.rewrite import definitions
from adjoint.ir.types import Vector
from adjoint.support.suspicion import one_call

MATRIX = np.array([[2.0, -1.0, 0.0], [-1.0, 2.0, -1.0], [0.0, -1.0, 2.0]])


def bisection(x):
    low, high = 0.0, 1.0 + x[0]
    for _ in range(50):
        middle = 0.5 * (low + high)
        low, high = (low, middle) if middle * middle > x[0] else (middle, high)
    return low


def newton(x):
    root = 2.0
    while abs(root * root - x[0]) > 1e-8:
        root -= (root * root - x[0]) / (2.0 * root)
    return root


def newton_to_the_last_bit(x):
    root = 2.0
    for _ in range(20):
        residual = root * root - x[0]
        if residual == 0.0:
            break
        root -= residual / (2.0 * root)
    return root


def conjugate_gradients(load):
    u, residual, way = np.zeros(3), load, load
    while np.linalg.norm(residual) > 1e-12:
        length = (residual @ residual) / (way @ MATRIX @ way)
        u, following = u + length * way, residual - length * (MATRIX @ way)
        way, residual = following + (following @ following) / (residual @ residual) * way, following
    return u[0]


def sparse_dot(x):
    total = 0.0
    for i in range(len(x)):
        if x[i]:
            total += (i + 1) * x[i]
    return total


def no_rotation(x):
    angle = math.sqrt(x[0] ** 2 + x[1] * x[1])
    if angle == 0.0:
        return x[2]
    return x[2] * math.cos(angle) + x[0] * math.sin(angle) / angle


def small_rotation(x):
    square = x[0] ** 2 + x[1] * x[1]
    if square == 0.0:
        return x[2] + x[0] + x[1]
    angle = math.sqrt(square)
    return x[2] * math.cos(angle) + (x[0] + x[1]) * math.sin(angle) / angle


def at_rest(x):
    return 0.0 if x @ x < 1e-12 else np.sum(np.sin(x))


def all_zero(x):
    return 0.0 if np.all(x == 0.0) else np.sum(np.sin(x))


def none_set(x):
    return np.sum(np.sin(x)) if x.any() else 0.0


def none_changed(x):
    changed = x != 1.0
    return np.sum(x) if changed.any() else 2.0


def complex_one(x):
    return 1.0 if x[0] + 1j * x[1] == 1.0 else x[0]


def same_as_before(x):
    return 3.0 if np.allclose(x, np.ones(3)) else np.sum(x)


def close_to_one(x):
    return 1.0 if math.isclose(x[0], 1.0) else x[0] * x[0]


def tidy(x):
    return np.round(x[0], 12) * x[1]


def tidy_float(x):
    return round(float(x[0]), 12) * x[1]


def tidy_to_order(x):
    return round(x[0], int(x[1]))


def staircase(x):
    return np.round(x[0], 1) * x[1]


def written_scratch(x):
    y = np.zeros(3)
    y[:2] = x[:2]
    y[1] -= y[0]
    return 0.0 if y[1] == 0.0 else y[1]


def power(base, n):
    return 0.0 if base == 0.0 else base if n == 1 else base + power(base, n - 1)


def recursive(x):
    return power(x[0], int(x[1]))


def landing(x):
    t = total = 0.0
    while t < x[1]:
        step = min(0.1 * x[0], x[1] - t)
        t, total = t + step, total + step * t
    return total


def reservoirs(x):
    levels, spilt = np.zeros(2), 0.0
    for day in range(12):
        for k in range(2):
            if levels[k] > 0.0:
                spilt += x[k] * levels[k]
            levels[k] = max(levels[k] + x[2] * math.sin(day + k + 0.5), 0.0)
    return spilt


def kinks(x):
    a, b = x[0], x[1]
    if a < 0:
        raise ValueError("negative")
    assert b >= 0.0
    if a < 0.0:
        a = 0.0
    size = b if b > 0 else -b
    return a + size + max(a, b) + abs(a) + (a > 0) * b + np.sum(np.where(x > 0, x, 0.0)) + np.sum(np.clip(x, 0, 1))


def loose_bisection(x):
    low, high = 0.0, 3.0
    while high - low > 1e-7:
        middle = (low + high) / 2
        if np.sign(middle * middle - x[0]) == np.sign(low * low - x[0]):
            low = middle
        else:
            high = middle
    return low


def many_bisections(x):
    low, high = np.zeros(2), np.full(2, 3.0)
    for _ in range(24):
        middle = (low + high) / 2
        is_above = middle * middle > x
        low, high = np.where(is_above, low, middle), np.where(is_above, middle, high)
    return np.sum(low)


def golden_section(x):
    a, b = 0.0, 3.0
    while b - a > 1e-7:
        c, d = b - 0.618 * (b - a), a + 0.618 * (b - a)
        a, b = (a, d) if (c - x[0]) ** 2 < (d - x[0]) ** 2 else (c, b)
    return a


def table_search(x):
    low, high = 0, 1000
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if 0.001 * middle <= x[0] else (low, middle)
    return x[0] - 0.001 * low


def relaxation(x):
    y, is_done = 1.0, False
    while not is_done:
        new = 0.5 * y + 0.25 * x[0]
        y, is_done = new, abs(new - y) < 1e-6
    return y


def masked(x):
    return np.sum(np.where(x == 0, 1.0, np.expm1(x) / (x + (x == 0))))


def chopped(x):
    y = 2 * x
    y[np.abs(y) < 1e-12] = 0.0
    return np.sum(y)


def only_nonzero(x):
    return np.sum(x[np.flatnonzero(x)])


def caught(x):
    try:
        return math.expm1(x[0]) / float(x[0])
    except ZeroDivisionError:
        return 1.0


def defaulted(x):
    return 2 * (x[0] or 1e-30)


def whole_power(x):
    return x[1] ** int(x[0]) if float(x[0]).is_integer() else x[1] ** x[0]


def no_spread(x):
    return x[0] if np.std(x) < 1e-12 else np.mean(x)


def no_range(x):
    return x[0] if x.max() == x.min() else np.mean(x)


def no_energy(x):
    return 0.0 if x @ MATRIX @ x < 1e-20 else np.sum(x)


def without_null_space(x):
    values = np.linalg.eigvalsh(x[0] * np.array([[1.0, -1.0], [-1.0, 1.0]]) + x[1] * x[2] * np.eye(2))
    return np.sum(values[np.abs(values) > 1e-10])


@ad.custom_jvp(lambda args, tangents: (np.sin(args[0]), np.cos(args[0]) * tangents[0]))
def sine(x):
    return np.sin(x)


def after_a_rule(x):
    return 0.0 if sine(x[0]) == 0 else x[0]


def no_remainder(x):
    return 0.0 if np.sin(x[0]) == x[0] else x[0] + 0.0


def no_versine(x):
    return 0.0 if np.all(1 - np.cos(x) == 0) else x[0]


SUSPECT = [
    (no_remainder, [0.0], "np.sin(x[0]) == x[0]"),
    (no_versine, [0.0, 0.0], "1 - np.cos(x) == 0"),
    (loose_bisection, [0.7], "np.sign(middle * middle - x[0])"),
    (many_bisections, [0.7, 1.3], "middle * middle > x"),
    (golden_section, [0.7], "(c - x[0]) ** 2 <"),
    (relaxation, [2.000001], "abs(new - y) < 1e-06"),
    (masked, [0.0, 0.5], "x == 0"),
    (chopped, [0.0, 0.5], "np.abs(y) < 1e-12"),
    (only_nonzero, [0.0, 0.5], "np.flatnonzero(x)"),
    (caught, [0.0], "float(x[0]) == 0"),
    (defaulted, [0.0], "`x[0]`"),
    (whole_power, [2.0, 1.5], "is_integer"),
    (no_spread, [1.0, 1.0], "np.std(x)"),
    (no_range, [1.0, 1.0], "x.max() == x.min()"),
    (no_energy, [0.0, 0.0, 0.0], "x @ MATRIX @ x"),
    (without_null_space, [1.0, 0.0, 1.0], "np.abs(values)"),
    (after_a_rule, [0.0], "sine(x[0]) == 0"),
    (bisection, [0.7], "middle * middle > x[0]"),
    (newton, [4.0], "abs(root * root - x[0]) > 1e-08"),
    (newton_to_the_last_bit, [4.0], "residual == 0.0"),
    (conjugate_gradients, [1.0, 1.0, 1.0], "np.linalg.norm(residual) > 1e-12"),
    (conjugate_gradients, [0.3, 0.7, 0.3], "np.linalg.norm(residual) > 1e-12"),
    (sparse_dot, [1.0, 0.0], "`x[i]`"),
    (no_rotation, [0.0, 0.0, 1.0], "angle == 0.0"),
    (at_rest, [0.0, 0.0], "x @ x < 1e-12"),
    (all_zero, [0.0, 0.0], "x == 0.0"),
    (none_set, [0.0, 0.0], "x.any()"),
    (same_as_before, [1.0, 1.0, 1.0], "np.allclose"),
    (none_changed, [1.0, 1.0], "x != 1.0"),
    (complex_one, [1.0, 0.0], "== 1.0"),
    (close_to_one, [1.0], "math.isclose"),
    (tidy, [1.3, 0.7], "np.round(x[0], 12)"),
    (tidy_float, [1.3, 0.7], "round(float(x[0]), 12)"),
    (tidy_to_order, [1.3, 9.5], "round("),
    (written_scratch, [2.0, 2.0], "y[1] == 0.0"),
    (recursive, [0.0, 3.5], "base == 0.0"),
]
SOUND = [
    (table_search, [0.70002]),
    (relaxation, [3.0]),
    (masked, [0.2, 0.5]),
    (without_null_space, [1.0, 0.0, 0.0]),
    *((f, [a]) for f in (newton, newton_to_the_last_bit) for a in (0.3, 2.3, 6.25, 9.0, 1e4)),
    (conjugate_gradients, [1.0, 0.3, 2.0]),
    (sparse_dot, [1.0, 2.0]),
    (small_rotation, [0.0, 0.0, 1.0]),
    (all_zero, [0.0, 1.0]),
    (none_set, [0.0, 1.0]),
    (none_changed, [1.0, 2.0]),
    (same_as_before, [1.0, 1.0, 2.0]),
    (staircase, [1.33, 0.7]),
    (tidy_to_order, [1.33, 1.5]),
    (written_scratch, [2.0, 3.0]),
    (landing, [1.3, 0.7]),
    (reservoirs, [0.1, 0.2, 1.3]),
]


def warnings_of(function, *args, **options):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        result = function(*args, **options)
    return result, [str(one.message) for one in caught if one.category is ad.SuspectDerivativeWarning]


def differences(f, x):
    return np.array([(f(x + step) - f(x - step)) / 2e-5 for step in 1e-5 * np.eye(len(x))])


def name(value):
    return getattr(value, "__name__", "")


@pytest.mark.parametrize("backend", ["generic", "python"])
@pytest.mark.parametrize(("f", "start", "text"), SUSPECT, ids=name)
def test_a_wrong_slope_comes_with_one_warning(f, start, text, backend):
    gradient, [message] = warnings_of(ad.grad(f, backend=backend), np.array(start))
    assert text in message.splitlines()[0] and "test_suspect.py:" in message and "substitute" in message
    assert f is same_as_before or gradient != pytest.approx(differences(f, np.array(start)), abs=1e-3)


@pytest.mark.parametrize("backend", ["generic", "python"])
@pytest.mark.parametrize(("f", "start"), SOUND, ids=name)
def test_a_sound_program_is_quiet(f, start, backend):
    gradient, messages = warnings_of(ad.grad(f, backend=backend), np.array(start))
    assert not messages
    assert gradient == pytest.approx(differences(f, np.array(start)), rel=1e-3, abs=1e-6)


@pytest.mark.parametrize("backend", ["generic", "python"])
def test_kinks_and_guards_are_quiet(backend):
    assert not warnings_of(ad.grad(kinks, backend=backend), np.zeros(2))[1]


@pytest.mark.parametrize(
    ("f", "suspect", "sound"),
    [(newton, [4.0], [2.3]), (written_scratch, [2.0, 2.0], [2.0, 3.0]), (recursive, [0, 3.5], [1, 3.5])],
)
def test_machine_code(f, suspect, sound):
    gradient = ad.grad(f, backend="native")
    assert [len(warnings_of(gradient, np.array(x))[1]) for x in (sound, suspect, sound, suspect)] == [0, 1, 0, 1]


KEYS = {
    "number": lambda x: float(x[0]),
    "tuple": lambda x: ("a", *x),
    "bytes": lambda x: x.tobytes(),
    "hash": lambda x: hash(x.tobytes()),
    "digest": lambda x: hashlib.sha1(x.tobytes()).hexdigest(),
    "f-string": lambda x: f"{x[0]}, {x[1]}",
    "text": lambda x: (repr(float(x[0])), 1),
}


def by_subscript(cache, key, x):
    if key not in cache:
        cache[key] = np.sin(x[0])
    return cache[key]


def by_get(cache, key, x):
    if (found := cache.get(key)) is None:
        found = cache[key] = np.sin(x[0])
    return found


def by_last(cache, key, x):
    if cache.get("key") != key:
        cache.update(key=key, value=np.sin(x[0]))
    return cache["value"]


@pytest.mark.parametrize("recall", [by_subscript, by_get, by_last])
@pytest.mark.parametrize("key", KEYS.values(), ids=KEYS)
def test_a_result_of_an_earlier_call_is_suspect_and_one_of_this_call_is_not(key, recall):
    cache, x = {}, np.array([0.7, 1.3])
    gradient = ad.grad(lambda x: recall(cache, key(x), x) + recall(cache, key(2 * x / 2), x), backend="generic")
    first, messages = warnings_of(gradient, x)
    assert first == pytest.approx([2 * math.cos(0.7), 0.0]) and not messages
    assert len(warnings_of(gradient, x)[1]) == 1


@ad.custom_vjp(lambda x: (x * x, x), lambda x, d_y: (2 * x * d_y,))
def square(x):
    return x * x


def test_ties_after_a_reverse_rule_are_judged_by_a_reverse_sweep():
    def root(a):
        y = 2.0
        while abs(square(y) - a) > 1e-12:
            y -= (square(y) - a) / (2 * y)
        return y

    gradient = ad.grad(lambda a, b: root(a + 1.0) + root(square(b)), (0, 1), backend="generic")
    assert [len(warnings_of(gradient, 2.0, b)[1]) for b in (3.0, 2.0)] == [0, 1]


def vectorized_loops(derivative, *args):
    specialization, leaves = derivative._find(args, {})
    seen = []
    with one_call(derivative.check_branches):
        specialization.run_passes(leaves, Log(after=lambda name, function: seen.append(function)))
    return sum(
        any(isinstance(v.type, Vector) for v in definitions(op.body)) for op in seen[-1].walk() if isinstance(op, Loop)
    )


def huber(x):
    total = 0.0
    for i in range(len(x)):
        total += 2 * x[i] - 1 if x[i] > 1.0 else x[i] * x[i]
    return total


def huber_in_place(x, y):
    for i in range(len(x)):
        y[i] = 2 * x[i] - 1 if x[i] > 1.0 else x[i] * x[i]
    return np.sum(y)


@pytest.mark.parametrize("f", [huber, huber_in_place])
def test_the_check_keeps_loops_vectorized(f):
    args = [np.ones(99) for _ in range(f.__code__.co_argcount)]
    unchecked, checked = (vectorized_loops(ad.grad(f, check_branches=on), *args) for on in (False, True))
    assert checked >= unchecked + (f is huber_in_place) and unchecked


def test_a_loop_that_lands_on_its_end_runs_once_unless_it_does_so_by_chance():
    gradient = ad.grad(landing, backend="python")
    assert not warnings_of(gradient, np.array([1.3, 0.7]))[1]
    assert len(gradient._find((np.ones(2),), {})[0].variants) == 1
    assert "t < x[1]" in warnings_of(gradient, np.array([2.5, 1.0]))[1][0]


def snowfall(x):
    snow = melted = 0.0
    for day in range(1, len(x)):
        snow += x[day] - x[day - 1]
        snow -= min(snow, x[0])
        if snow > 0.0:
            melted += snow
    return melted


def rises(x):
    last = total = 0.0
    for i in range(len(x)):
        rise, last = max(x[i] - last, -9.0), x[i]
        total += rise if rise != 0.0 else 0.0
    return total


def test_a_level_that_is_held_at_zero_needs_no_second_run():
    gradient = ad.grad(snowfall, backend="python")
    assert not warnings_of(gradient, np.array([1.0, 1.5, 4.0, 3.0, 3.2]))[1]
    assert len(gradient._find((np.ones(5),), {})[0].variants) == 1
    assert warnings_of(ad.grad(rises, backend="python"), np.array([1.0, 2.0, 2.0]))[1]


MODES = {
    "jvp": lambda f, x, **options: ad.jvp(f, (x,), (np.ones(2),), **options),
    "vjp": lambda f, x, **options: ad.vjp(f, x, **options)[1](1.0),
    "jacobian": lambda f, x, **options: ad.jacobian(f, **options)(np.zeros(20)),
    "hessian": lambda f, x, **options: ad.hessian(f, **options)(x),
    "hvp": lambda f, x, **options: ad.hvp(f, **options)(x, x),
    "autodiff": lambda f, x, **options: ad.autodiff(ad.Reverse, f, ad.Duplicated(x, np.zeros(2)), **options),
    "thunk": lambda f, x, **options: ad.autodiff_thunk(f, **options)[0](ad.Duplicated(x, np.zeros(2))),
    "method": lambda f, x, **options: ad.differentiable(**options)(f).value_and_grad(x),
    "pickled": lambda f, x, **options: copy.deepcopy(ad.grad(f, **options))(x),
    "in a loop": lambda f, x, **options: ad.differentiable(
        lambda: [print(end="") or ad.grad(f)(x) for _ in x], **options
    )(),
}


@pytest.mark.parametrize("backend", ["generic", "python"])
@pytest.mark.parametrize("mode", MODES.values(), ids=MODES)
def test_every_mode_warns_once_a_call_unless_told_not_to(mode, backend):
    for on in (True, False, True):
        _, messages = warnings_of(mode, sparse_dot, np.array([1.0, 0.0]), backend=backend, check_branches=on)
        assert len(messages) == on


@pytest.mark.parametrize("backend", ["generic", "python"])
def test_a_series_at_zero_is_suspect_for_curvature(backend):
    assert warnings_of(ad.hessian(small_rotation, backend=backend), np.array([0.0, 0.0, 1.0]))[1]


@pytest.mark.parametrize("backend", ["generic", "python"])
def test_single_precision(backend):
    gradient = ad.grad(sparse_dot, backend=backend)
    assert [len(warnings_of(gradient, np.float32([1, last]))[1]) for last in (0, 1)] == [1, 0]


def test_a_hot_loop_under_generic_code_is_checked():
    def total(x):
        kept, y = {float(x[1]): None}, 0.0
        for i in range(len(x)):
            y += 0.0 if x[i] == 5.0 else math.sin(x[i])
        return y * len(kept)

    x = np.linspace(0.1, 1.0, 300_000)
    assert not warnings_of(ad.grad(total), x)[1]
    x[-1] = 5.0
    assert warnings_of(ad.grad(total), x)[1]


@pytest.mark.parametrize("backend", ["generic", "python"])
def test_explain_and_check_grads_show_the_warning(backend):
    report, messages = warnings_of(lambda: str(ad.grad(bisection, backend=backend).explain(np.array([0.7]))))
    assert "SuspectDerivativeWarning" in report and "`middle * middle > x[0]`" in report and not messages
    with pytest.raises(ad.GradientMismatch, match="SuspectDerivativeWarning"):
        ad.check_grads(bisection, (np.array([0.7]),), backend=backend)


def test_rounding_for_a_comparison_counts_as_that_comparison():
    def phase(t):
        t = round(t, 8)
        return 0.0 if t == 1.0 else 2.0

    gradient = ad.grad(lambda t: phase(t) * (t - 1.0), backend="generic")
    assert [len(warnings_of(gradient, t)[1]) for t in (1.3, 1.0)] == [0, 1]
    gradient = ad.grad(lambda t: 0.0 if round(t, 8) == 1.0 else t - 1.0, backend="generic")
    assert [len(warnings_of(gradient, t)[1]) for t in (1.3, 1.0)] == [0, 1]


@pytest.mark.parametrize("backend", ["generic", "python"])
def test_a_residual_of_large_terms_that_has_converged_is_quiet(backend):
    def root(a):
        y = 2.0
        for _ in range(30):
            residual = 1e12 * y * y - 1e12 * a
            if residual == 0.0:
                break
            y -= residual / (2e12 * y)
        return y

    gradient = ad.grad(root, backend=backend)
    assert [a for a in np.arange(1.0, 7.0, 0.25) if warnings_of(gradient, a)[1]] == [4.0]


@pytest.mark.parametrize("recall", [by_subscript, by_get])
@pytest.mark.parametrize("key", [KEYS[name] for name in ("number", "tuple", "bytes")])
def test_a_constant_key_that_finds_the_entry_of_an_active_one(key, recall):
    def f(x):
        cache, fixed = {}, np.ones(2)
        return recall(cache, key(x), x) + recall(cache, key(fixed), fixed)

    gradient = ad.grad(f, backend="generic")
    assert [len(warnings_of(gradient, np.array([first, 1.0]))[1]) for first in (2.0, 1.0)] == [0, 1]


def test_a_tie_after_very_many_harmless_ones():
    def f(x):
        return sum(2 * x[0] == x[0] + x[0] and 1.0 for _ in range(60_000)) + (0.0 if x[1] == 0 else x[1])

    assert "x[1] == 0" in warnings_of(ad.grad(f, backend="generic"), np.array([1.0, 0.0]))[1][0]


@pytest.mark.parametrize(
    "whole",
    [int, math.floor, np.rint, lambda x: np.round(np.array([x]))[0], lambda x: np.array([x]).astype(int)[0]],
)
def test_fixed_point_numbers_are_suspect_and_counts_are_not(whole):
    gradient = ad.grad(lambda x, scale: x * whole(x * scale) / scale, backend="generic")
    assert [len(warnings_of(gradient, 1.2345678, scale)[1]) for scale in (1e3, 1e12)] == [0, 1]


@pytest.mark.parametrize(
    "tidied",
    [
        lambda x: int(1e12 * x) / 1e12,
        lambda x: math.floor(x * 1e10 + 0.5) / 1e10,
        lambda x: (np.full(9, x) * 1e12).astype(int)[0] / 1e12,
    ],
)
def test_typed_code_notices_a_large_constant_scale(tidied):
    assert len(warnings_of(ad.grad(tidied, backend="native"), 1.2345678)[1]) == 1


def test_squares_of_two_zeros_move_apart():
    gradient = ad.grad(lambda x: x[0] if x[2] ** 2 >= x[0] ** 2 else 2 * x[0], backend="generic")
    assert warnings_of(gradient, np.zeros(3))[1]


def test_generic_code_sees_a_tie_of_the_fourth_order():
    def f(x):
        energy = x @ x
        return x[0] if energy * energy else 0.0

    assert warnings_of(ad.grad(f, backend="generic"), np.zeros(2))[1]
    assert not warnings_of(ad.grad(f, backend="generic"), np.ones(2))[1]

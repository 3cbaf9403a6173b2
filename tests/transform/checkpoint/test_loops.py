"""Checkpointed loops and calls against finite differences. With so few snapshots, most trips are run several times."""

import itertools

import numpy as np
import pytest
from transform.oracles import POINT, assert_close, check_first_order, check_pullback, check_second_order, gradient

import adjoint as ad

pytestmark = pytest.mark.filterwarnings("error:this is taped without checkpoints")


def scalars(x):
    angle, speed = x[0], x[1]
    for i in ad.checkpointed(range(3, 40, 3), snapshots=3):
        speed -= 0.1 * x[i % 6] * np.sin(angle)
        angle += 0.1 * speed
    return angle * speed


def new_arrays(x):
    u, total = x, 0.0
    for _ in ad.checkpointed(range(9), 2):
        u = np.sin(u) + 0.2 * x * u[::-1]
        total += np.sum(u * u)
    return total + u[0]


def in_place(x):
    u = x * 1.5
    before = np.sum(u**3)
    for _ in ad.checkpointed(range(7), 2):
        for i in range(1, 6):
            u[i] = np.sin(u[i] * u[i - 1]) + 0.3
    return before * np.sum(u * u)


def swapped_buffers(x):
    old, new = x * x, np.zeros(6)
    inner = old[1:]
    for _ in ad.checkpointed(range(7), 3):
        new[:] = np.cos(old) * x + 0.5 * new
        inner *= 0.9
        old, new = new, old
    return old @ new


def made_then_written(x):
    u = v = x + 1.0
    for i in ad.checkpointed(range(8), 2):
        v[i % 6] *= u[0]
        if i % 3 == 1:
            u = np.sin(v)
            v = u[::-1]
    u[2] *= v[1]
    return np.sum(u * v)


def unknown_length(x):
    u = x.copy()
    for i in ad.checkpointed(itertools.count(), 3):
        if i % 4 == 2:
            continue
        u += 0.1 * np.cos(u) * x
        if i > 20:
            break
    return np.sum(u * u)


def overwritten_afterwards(x):
    c, u = np.cos(x), x * 2.0
    first = u
    for _ in ad.checkpointed(range(5), 2):
        u = np.sin(u * c)
    c[:] = 2.0 * c
    first[:] = 0.0
    return u @ c


def recorded(x):
    u, trace, energies, frames = x, np.zeros(20), [], []
    for i in ad.checkpointed(range(20), 3):
        u = np.sin(u) * x + 0.5
        trace[i] = u[i % 6]
        energies.append(u @ u)
        if i % 7 == 0:
            frames.append(u * u)
    return trace @ trace + 0.1 * sum(energies) + frames[1] @ frames[2]


def layer(u, x):
    u *= 0.9
    return np.tanh(u * x) + 0.4, np.sum(u)


def nested(x):
    u, total = x + 0.0, 0.0
    for k in range(2):
        for i, _ in enumerate(ad.checkpointed(x[:3], 2)):
            for _ in ad.checkpointed(range(i + k), 1):
                u, part = ad.checkpoint(layer)(u, x)
                total += part
    return total * u[1]


def broadcast_state(x):
    u = np.broadcast_to(x[:3], (2, 3))
    for _ in ad.checkpointed(range(4), 2):
        row = np.sin(u[0] * u[1] + x[3:])
        row[0] += 1.0
        u = np.broadcast_to(row, (2, 3))
    return np.sum(u * x.reshape(2, 3))


def reshaped(x):
    grid = (x.reshape(2, 3) * 1.0).T
    weights = np.cos(grid)
    for _ in ad.checkpointed(range(4), 2):
        flat = grid.T.reshape(6)
        flat *= np.sin(weights.reshape(6)) + grid.reshape(6)
    weights[0, 0] = 3.0
    return np.sum(grid * weights)


def power(u, n):
    return u if n == 0 else np.sin(u) * ad.checkpoint(np.sin)(power(u, n - 1)) + 0.5


def recursive(x):
    u = power(x[0], 2)
    for i in ad.checkpointed(range(5), 2):
        u = power(u * x[i], i)
    return u


def risky(u):
    if u[0] > 0.6:
        raise ValueError
    return u + 0.2 * np.cos(u)


def caught(x):
    u = x
    try:
        for _ in ad.checkpointed(range(50), 2):
            u = ad.checkpoint(risky)(u)
    except ValueError:
        u = u * u
    return np.sum(u)


def over_functions(x):
    u = x
    for f in ad.checkpointed((np.sin, np.exp, lambda v: v * x)):
        u = f(u)
    return sum(v * v for v in ad.checkpointed(u))


@ad.custom_vjp(lambda x: (np.sin(x), x), lambda x, d: (d * np.cos(x),))
def sine(x):
    return np.sin(x)


def with_rules(x):
    u = x
    for _ in ad.checkpointed(range(5), 2):
        u = sine(u * x) - 0.1 * ad.grad(lambda v: v @ np.cos(v))(u)
    return np.sum(u)


PROGRAMS = [
    *(scalars, new_arrays, in_place, swapped_buffers, made_then_written, unknown_length, overwritten_afterwards),
    *(recorded, nested, broadcast_state, reshaped, recursive, caught, over_functions, with_rules),
]


@pytest.mark.parametrize(
    ("f", "backend"), [(f, "python") for f in PROGRAMS] + [(f, "native") for f in (made_then_written, recorded)]
)
def test_gradient(f, backend):
    assert_close(ad.grad(f, backend=backend)(POINT.copy()), gradient(f, POINT))


@pytest.mark.parametrize("f", [new_arrays, in_place, swapped_buffers, recorded])
def test_pullback_runs_twice(f):
    check_pullback(f, "python")


@pytest.mark.parametrize("f", [new_arrays, swapped_buffers, unknown_length])
def test_every_transform_accepts_the_result(f):
    check_first_order(f, "python")
    check_second_order(f, "python")


def test_batch_of_seeds():
    def states(x):
        old, new = x * x, x + 1.0
        for _ in ad.checkpointed(range(5), 2):
            new *= np.cos(old)
            old, new = new, old
        return new[:3]

    wanted = [gradient(lambda x: states(x)[k], POINT) for k in range(3)]
    assert_close(ad.jacobian(states, mode="reverse", backend="python")(POINT), np.array(wanted))


def logistic(k, steps, snapshots):
    u = 0.3
    for i in ad.checkpointed(range(steps), snapshots):
        u += k * np.sin(u + i)
    for i in ad.checkpointed(itertools.count(), snapshots):
        if i >= steps:
            break
        u += k * np.sin(u + i)
    return u


def test_any_length_with_any_number_of_snapshots(backend):
    derivative = ad.grad(logistic, backend=backend)
    for steps, snapshots in itertools.product([0, 1, 2, 3, 4, 10, 11, 37], [1, 2, 3, 50]):
        assert_close(derivative(0.1, steps, snapshots), logistic(0.1 + 1e-30j, steps, 1).imag * 1e30, 1e-12)


def test_arguments_keep_their_final_contents():
    def leapfrog(k, old, new):
        for _ in ad.checkpointed(range(5), 2):
            old += k * np.sin(new)
            old, new = new, old
        return old @ new

    ours, theirs = [POINT.copy(), POINT**2], [POINT + 0j, POINT**2 + 0j]
    assert_close(ad.grad(leapfrog, backend="python")(0.3, *ours), leapfrog(0.3 + 1e-30j, *theirs).imag * 1e30)
    assert_close(np.array(ours), np.real(theirs))


def test_explain_names_the_snapshots():
    assert "checkpointed: a few snapshots" in str(ad.grad(new_arrays).explain(POINT))


def test_nothing_changes_outside_differentiation():
    numbers = range(3)
    assert ad.checkpointed(numbers) is numbers
    assert ad.checkpoint(divmod)(7, 2) == (3, 1)
    assert ad.checkpoint(layer).__name__ == "layer"


def test_bad_input():
    with pytest.raises(ValueError, match="at least one snapshot"):
        ad.checkpointed(range(3), 0)
    with pytest.raises(ValueError, match="at least one snapshot"):
        ad.grad(logistic, backend="python")(0.1, 3, -1)
    with pytest.raises(TypeError, match="use checkpointed"):
        ad.checkpoint(range(3))

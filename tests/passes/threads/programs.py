"""Programs with `prange` loops. Each takes a vector of 96 numbers, and a matrix of 96 by 96 that it leaves alone."""

import math

import numpy as np

import adjoint as ad
from adjoint import prange


def slow(a):
    for _ in range(40):
        a = a + 0.1 * math.sin(a)
    return a


# Those whose trips are independent.


def total(x, w):
    s = 1.5
    for i in prange(len(x)):
        s += slow(x[i] * x[0])
    return s * s


def elementwise(x, w):
    out = np.empty_like(x)
    for i in prange(len(x)):
        out[i] = slow(x[i])
    return np.sum(out * out[::-1])


def in_place(x, w):
    y = x.copy()
    for i in prange(len(y) - 1, 2, -2):
        y[i] = slow(y[i]) * y[i]
    return np.sum(y * x)


def pairs(x, w):
    energy, count = 0.0, 0
    for i in prange(len(x)):
        for j in range(i):
            if w[i, j] > -0.5:
                energy -= np.exp(-((x[i] - x[j]) ** 2)) * w[i, j]
                count += 1
    return energy * energy / count


def rows(x, w):
    out = np.zeros(w.shape)
    for i in prange(len(w)):
        out[i] = np.tanh(w[i] * x)
        out[i, 1:] *= x[i]
    return np.sum(out * out)


def columns(x, w):
    out = np.zeros(w.shape)
    for i in prange(len(w)):
        out[:, i] = np.sin(w[:, i] * x) * x[i]
    return np.sum(out * out)


def flat(x, w):
    n = len(x)
    out = np.zeros(2 * n * n)
    for i in prange(n):
        for j in range(n):
            out[2 * i * n + j] = math.sin(x[i] * x[j])
        out[(2 * i + 1) * n : (i + 1) * 2 * n] = np.cos(x * x[i])
    return np.sum(out * out * out)


def collapsed(x, w):
    n = len(x) // 8
    out = np.zeros((n, 8))
    for k in prange(n * 8):
        i, j = divmod(k, 8)
        out[i, j] = slow(x[i] * x[j])
    return np.sum(out * out)


def array_sum(x, w):
    acc = np.zeros(len(x))
    for i in prange(len(w)):
        acc += np.sin(x * w[i]) * np.cos(x[i] * w[i])
    return np.sum(acc * acc)


def histogram(x, w):
    bins = np.zeros((4, 3))[::-1, 1]
    for i in prange(len(x)):
        bins[int(abs(w[i, 0]) * 10) % 4] += slow(x[i])
    return np.sum(bins * bins * x[:4])


def stencil(x, w):
    u, v = x.copy(), np.zeros(len(x))
    for _ in range(3):
        for i in prange(1, len(x) - 1):
            v[i] = slow(u[i - 1] * u[i + 1] - u[i]) * 0.2
        u, v = v, u
    return np.sum(u * u)


def heat(x, w):
    u, v = w * x, np.zeros(w.shape)
    for i in prange(1, len(u) - 1):
        for j in range(1, len(u) - 1):
            v[i, j] = math.tanh(u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1] - 4 * u[i, j])
    return np.sum(v * v)


def history(x, w):
    u = np.zeros((3, len(x)))
    u[0] = x
    for t in range(2):
        for i in prange(1, len(x) - 1):
            u[t + 1, i] = slow(u[t, i - 1] * u[t][i + 1]) * 0.2
    return np.sum(u * u)


def ragged(x, w):
    s = 0.0
    for i in prange(len(x)):
        a, k = x[i], 0
        while k < 30 + i % 7 * 9 and a < 50:
            a = a + 0.02 * math.cos(a) if i % 2 or k % 3 else a * math.exp(-0.01 * a * a)
            k += 1
        s += a
    return s * s


def ensemble(x, w):
    s = 0.0
    for i in prange(len(w)):
        y = x * w[i]
        for _ in range(4):
            y = y + 0.1 * np.sin(y[::-1])
        s += np.sum(y * y)
    return s * s


def common_start(x, w):
    s = 0.0
    for i in prange(len(w)):
        y = x
        for _ in range(4):
            y = y + 0.1 * np.sin(y * w[i])
        s += np.sum(y * y)
    return s * s


def workspace(x, w):
    s = 0.0
    for i in prange(len(w)):
        y = np.zeros(len(x))
        y[0] = x[i]
        for j in range(1, len(x)):
            y[j] = math.sin(y[j - 1]) * x[j] + w[i, j]
        y *= y
        s += y[-1] + y[3]
    return s * s


def nested(x, w):
    out = np.zeros(w.shape)
    for i in prange(len(x)):
        for j in prange(len(x)):
            out[i, j] = math.exp(x[i] * x[j] * 0.1)
    return np.sum(out * out)


def inner_only(x, w):
    carry = 0.3
    for _ in prange(3):
        s = 0.0
        for j in prange(len(x)):
            s += slow(x[j] * carry)
        carry = math.sin(s)
    return carry


def with_numpy(x, w):
    s = 0.0
    for i in prange(8):
        a = np.tanh(w * x[i]) @ w
        s += np.linalg.solve(a + 200 * np.eye(len(x)), x)[i] + np.sort(x * w[i])[3]
    return s * s


def descend(a, depth):
    return a if depth == 0 else math.sin(descend(a, depth - 1)) + a


def recursive(x, w):
    s = 0.0
    for i in prange(len(x)):
        s += descend(x[i], i % 5)
    return s * s


def guarded(x, w):
    s, last = 0.0, 0.0
    for i in prange(len(x)):
        if x[i] > 100:
            raise ValueError(f"item {i} is too large")
        last = slow(x[i])
        if i % 3 == 0:
            continue
        s += last
    return s * last


def generated(x, w):
    return sum(slow(x[i]) for i in prange(len(x))) ** 2


def plain_sum(x, w):
    s = 0.0
    for i in prange(len(x)):
        s += slow(x[i] * x[0])
    return s


def inner_gradient(x, w):
    s = 0.0
    for i in prange(len(x)):
        s += ad.grad(slow)(x[i] * x[1])
    return s * s


def flagged(x, w):
    s, seen, where, largest = 0, False, -1, -np.inf
    for i in prange(len(x)):
        a = slow(x[i])
        if w[i, 0] > 1.5:
            s += a
            seen, where = True, i
        largest = np.maximum(largest, w[i, 2])
    return s**2 * where * largest / (1 + seen)


def own_generators(x, w):
    s = 0.0
    for i in prange(len(x)):
        s += slow(x[i] * np.random.default_rng(i).normal())
    return s * s


INDEPENDENT = [
    *(total, elementwise, in_place, pairs, rows, columns, flat, collapsed, array_sum, histogram, stencil, heat),
    *(history, ragged, ensemble, common_start, workspace, nested, inner_only, with_numpy, recursive, guarded),
    *(generated, plain_sum, inner_gradient, flagged, own_generators),
]

# Those whose trips depend on each other.


def recurrence(x, w):
    a = 0.1
    for i in prange(len(x)):
        a = slow(a * 0.5 + x[i])
    return a


def running_sum(x, w):
    s, out = 0.0, np.zeros(len(x))
    for i in prange(len(x)):
        s += slow(x[i])
        out[i] = s
    return np.sum(out * out)


def sometimes_reset(x, w):
    s = 0.0
    for i in prange(len(x)):
        s = s + slow(x[i]) if i % 40 else 0.0
    return s * s


def neighbours(x, w):
    y = x.copy()
    for i in prange(1, len(x)):
        y[i] = slow(y[i - 1] * 0.5 + y[i])
    return np.sum(y * y)


def through_views(x, w):
    y = x.copy()
    before, after = y[:-1], y[1:]
    for i in prange(len(before)):
        after[i] = slow(before[i] * 0.5 + x[i])
    return np.sum(y * y)


def same_row_twice(x, w):
    u = np.zeros((3, len(x)))
    for i in prange(1, len(x)):
        u[len(w) // 48, i] = slow(u[-1, i - 1] * 0.5 + x[i])
    return np.sum(u * u)


def wrapping(x, w):
    y = x.copy()
    for i in prange(-len(x), len(x)):
        y[i] = slow(y[i] * 0.5 + 0.01 * i)
    return np.sum(y * y)


def overlapping_blocks(x, w):
    y = x.copy()
    for i in prange(len(x) // 2 - 1):
        for j in range(3):
            y[2 * i + j] = slow(y[2 * i + j] * 0.5 + y[2 * i])
    return np.sum(y * y)


def scattered(x, w):
    y = np.ones(5)
    for i in prange(len(x)):
        y[i * i % 5] = slow(y[i * i % 5] * x[i])
    return np.sum(y * y)


def shared_workspace(x, w):
    y, s = np.zeros(len(x)), 0.0
    for i in prange(len(w)):
        y[:] = np.sin(y + x * w[i])
        s += np.sum(y)
    return s * s


def reads_its_sum(x, w):
    acc = np.zeros(2)
    for i in prange(len(x)):
        acc[0] += slow(x[i] + 0.01 * acc[0])
    return acc[0] ** 2


def transposing(x, w):
    y = w * x
    for i in prange(len(x)):
        y[i] = np.sin(y[i] + y[:, i])
    return np.sum(y * y)


def leaving(x, w):
    s = 0.0
    for i in prange(len(x)):
        s += slow(x[i])
        if i == 70:
            break
    return s * s


def drawing(x, w):
    rng, s = np.random.default_rng(0), 0.0
    for i in prange(len(x)):
        s += slow(x[i] * rng.normal())
    return s * s


def appending(x, w):
    items = []
    for i in prange(len(x)):
        items.append(slow(x[i]))
    return np.sum(np.array(items) * x)


def rebound_sum(x, w):
    acc = np.zeros(len(x))
    for i in prange(len(w)):
        acc = acc + np.sin(x * w[i]) * np.cos(x[i] * w[i])
    return np.sum(acc * acc)


DEPENDENT = [
    *(recurrence, running_sum, sometimes_reset, neighbours, through_views, wrapping, overlapping_blocks, scattered),
    *(shared_workspace, reads_its_sum, transposing, leaving, drawing, appending, rebound_sum, same_row_twice),
]

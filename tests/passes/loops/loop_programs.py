"""Loops that run on vectors, or look as if they could. Each takes a vector and a matrix of as many rows."""

import math

import numpy as np


def stencil(x, a):
    y = np.zeros_like(x)
    for i in range(2, len(x) - 2):
        y[i] = x[i - 2] * x[i + 1] - x[i] * x[i + 2] + x[i - 1]
    return np.sum(y * y)


def recurrence_through_memory(x, a):
    y = x.copy()
    for i in range(2, len(y)):
        y[i] = 0.5 * y[i - 2] + np.sin(x[i]) * np.cos(y[i])
    return np.sum(y * y)


def reads_ahead_going_down(x, a):
    y = x.copy()
    for i in range(len(y) - 1, 0, -1):
        y[i] = y[i - 1] * y[i] + np.exp(x[len(x) - 1 - i])
    return np.sum(y * x)


def carried_values(x, a):
    before, product, total = x[0], 1.0, 0.0
    for i in range(len(x)):
        now = np.tanh(x[i])
        product *= 1.0 + 0.1 * now
        total -= now * before
        before = now
    return total + product * before


def sum_that_is_read(x, a):
    total, other = 0.0, 0.0
    for i in range(len(x)):
        total += np.exp(x[i])
        other += total * x[i]
    return other


def wraps_around(x, a):
    y = np.empty_like(x)
    for i in range(len(x)):
        y[i] = np.exp(x[i - 1]) * x[(i + 1) % len(x)] + x[-1]
    return np.sum(y * y)


def colliding_indices(x, a):
    bins, where = np.zeros_like(x, shape=3), np.arange(len(x)) ** 2 % 3
    for i in range(len(x)):
        bins[where[i]] = 0.9 * bins[where[i]] + np.exp(x[i] * x[where[i]])
    return np.sum(bins * bins)


def branches(x, a):
    y, total = x.copy(), 0.0
    for i in range(len(x)):
        if x[i].real > 0.3:
            y[i] = np.sqrt(x[i]) * np.exp(x[i])
            total += y[i]
        elif i > 0 and x[i - 1].real < 0:
            total -= np.log(-x[i - 1]) * x[i]
    return total + np.sum(y * y)


def overlapping_views(x, a):
    y = x.copy()
    ahead, behind = y[1:], y[:-1]
    for i in range(len(ahead)):
        ahead[i] = np.sin(behind[i]) + ahead[i]
    return np.sum(y * y)


def every_other(x, a):
    y = x.copy()
    for first in (1, 2):
        for i in range(first, len(y) - 1, 2):
            y[i] = np.tanh(y[i - 1] * y[i + 1])
    return np.sum(y * x)


def triangle(x, a):
    y = x.copy()
    for i in range(len(y)):
        for j in range(i + 1, len(y)):
            y[j] -= 0.1 * a[i, j % a.shape[1]] * y[i] * x[j]
        for j in range(i):
            y[i] += 0.1 * y[j] * x[j]
    return np.sum(y * y)


def flat_index(x, a):
    flat, (n, m), total = a.ravel(), a.shape, 0.0
    for j in range(m):
        for i in range(1, n):
            total += np.exp(flat[i * m + j] * flat[(i - 1) * m + j]) * x[i]
    return total


def relaxation(x, a):
    u = a.copy()
    for _ in range(2):
        for i in range(1, len(u) - 1):
            for j in range(1, u.shape[1] - 1):
                u[i, j] = 0.25 * (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1] - x[i] * u[i, j] ** 3)
    return np.sum(u * u)


def particles(x, a):
    where, force = np.zeros_like(a, shape=(len(a), 3)), np.zeros_like(a, shape=(len(a), 3))
    where += a[:, :3]
    for i in range(len(x)):
        for j in range(i):
            dx, dy, dz = where[j, 0] - where[i, 0], where[j, 1] - where[i, 1], where[j, 2] - where[i, 2]
            pull = x[j] / np.sqrt(1.0 + dx * dx + dy * dy + dz * dz)
            force[j, 0] -= pull * dx
            force[j, 1] -= pull * dy
            force[j, 2] -= pull * dz
            force[i, 0] += pull
    return np.sum(force * force * where)


def in_range_only_under_a_branch(x, a):
    total = 0.0
    for i in range(len(x)):
        if x[i].real > 2.0:
            total += np.exp(x[i + 10**9] * a[10**9][i])
        total += np.exp(x[i] * x[i]) * np.sin(x[i]) * np.log(2.0 + x[i]) * np.tanh(x[i])
    return total


def boundaries(x, a):
    u, new, n = x.copy(), x.copy(), len(x)
    for _ in range(3):
        for i in range(n):
            left = u[i - 1] if i > 0 else a[0, 0]
            right = u[min(i + 1, n - 1)] * u[(i - 2 + n) % n] + (0.0 if i == n - 2 else u[max(i - 1, 0)])
            if u[i].real > 0.0:
                new[i] = u[i] - 0.3 * u[i] * np.exp(left)
            else:
                new[i] = u[i] * np.sin(right)
        u, new = new, u
    return np.sum(u * u)


def fewer_trips_than_boundaries(x, a):
    total = 0.0
    for n in range(1, 6):
        for i in range(n):
            total += x[(i + 2) % n] * x[i - 2] * a[n, i]
    return total


def coordinates(x, a):
    d, push, total = np.empty_like(x, shape=3), np.zeros_like(x, shape=3), 0.0
    for i in range(1, len(a)):
        r2 = 0.1
        for k in range(3):
            d[k] = a[i, k] - a[i - 1, k]
            r2 += d[k] * d[k]
        for k in range(3):
            if k != 1 and x[i].real > 0:
                push[k] += d[k] * x[i] * r2**-1.5
        total += push[-1] * r2**2.5
    return total + push[0]


def paths(x, a):
    total = 0.0
    for p in range(len(a)):
        s = x[p]
        for t in range(a.shape[1]):
            s = s * np.exp(0.1 * a[p, t]) + 0.1 * np.sin(s * x[0])
            if s.real > 0.5:
                s = s - 0.3 * np.tanh(s)
        total += s * s
    return total / len(a)


def paths_under_a_logarithm(x, a):
    return np.log(paths(x, a))


def scratch(x, a):
    work, total = np.empty_like(a[0]), 0.0
    for i in range(len(a)):
        for j in range(len(work)):
            work[j] = np.exp(a[i, j] * x[i])
        for j in range(1, len(work)):
            work[j] += 0.5 * work[j - 1] * x[0]
        total += np.log(np.sum(work * work))
    return total


def scratch_that_remembers(x, a):
    work, total = np.zeros_like(a[0]), 0.0
    for i in range(len(a)):
        for j in range(i % 2, len(work)):
            work[j] = np.exp(a[i, j] * x[i])
        total += np.sum(work * work)
    return total


def sum_that_reads_later_writes(x, a):
    y, total = x.copy(), 0.0
    for i in range(len(x)):
        total += np.exp(y[i] * x[i])
    y *= y
    return total + np.sum(y * x)


def statements_that_share_a_loop(x, a):
    u = x.copy()
    for _ in range(3):
        flux = u[1:] * u[:-1]
        energy = np.sum(np.exp(flux))
        u[1:] += 0.1 * flux
        u[:-1] -= 0.1 * flux / energy
    return np.sum(u * u) + np.sum((a * u[:, None] + a[0]) ** 2)


def small_state(x, a):
    state, turn = np.array([x[0], x[-1]]), np.array([[0.9, 0.1], [-0.2, 0.8]]) * a[0, 0]
    before = state
    for i in range(len(x)):
        state, before = np.tanh(turn @ state + x[i] * before), state
        if i % 3 == 0:
            state = state * before[0]
    return np.sum(state * before)


def small_state_changed_later(x, a):
    state, total = np.array([x[0], x[-1]]), 0.0
    for i in range(len(x)):
        before = state
        if i % 2:
            state = np.sin(state)
        state[0] += x[i]
        total += before[0] * before[1]
    return total


def scratch_read_whole_while_it_is_filled(x, a):
    counts, total = np.zeros(len(x), np.int64), 0.0
    for j in range(a.shape[1]):
        for i in range(len(x)):
            counts[i] = j + 1
            total += x[i] * a[i, j] * np.sum(counts * i)
    return total


def checked(x):
    total = 0.0
    for i in range(len(x)):
        total += math.sqrt(x[i]) * math.exp(x[i])
    return total


PROGRAMS = [value for value in list(vars().values()) if callable(value) and value is not checked]

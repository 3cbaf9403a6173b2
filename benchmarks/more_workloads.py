"""Five more programs, which were written before the compiler was timed on them."""

import math

import numpy as np
from workloads import Workload, scaled


def wave(speed, pulse, observed, dt):
    """Misfit along the first inner row of a two-dimensional acoustic wave, with three buffers that rotate."""
    n, m = speed.shape
    before, now, after = np.zeros((n, m)), np.zeros((n, m)), np.zeros((n, m))
    misfit = 0.0
    for step in range(len(pulse)):
        for i in range(1, n - 1):
            for j in range(1, m - 1):
                laplace = now[i - 1, j] + now[i + 1, j] + now[i, j - 1] + now[i, j + 1] - 4.0 * now[i, j]
                after[i, j] = 2.0 * now[i, j] - before[i, j] + (dt * speed[i, j]) ** 2 * laplace
        after[n // 4, m // 2] += pulse[step]
        misfit += np.sum((after[1] - observed[step]) ** 2)
        before, now, after = now, after, before
    return misfit


def wave_args(scale=1):
    """200 steps on a 96 x 96 grid."""
    rng, n, steps = np.random.default_rng(10), scaled(96, scale, 2), 200
    t = np.arange(steps) - 20.0
    return rng.uniform(0.9, 1.1, (n, n)), t * np.exp(-0.02 * t * t), 0.01 * rng.normal(size=(steps, n)), 0.5


def kalman(transition, sensor, process, noise, readings):
    """Negative log likelihood of two-dimensional readings under a Kalman filter."""
    size = len(transition)
    mean, covariance = np.zeros(size), np.eye(size)
    loss = 0.0
    for t in range(len(readings)):
        mean = transition @ mean
        covariance = transition @ covariance @ transition.T + process
        surprise = readings[t] - sensor @ mean
        s = sensor @ covariance @ sensor.T + noise
        det = s[0, 0] * s[1, 1] - s[0, 1] * s[1, 0]
        inverse = np.array([[s[1, 1], -s[0, 1]], [-s[1, 0], s[0, 0]]]) / det
        gain = covariance @ sensor.T @ inverse
        mean = mean + gain @ surprise
        covariance = covariance - gain @ sensor @ covariance
        loss += 0.5 * (math.log(det) + surprise @ inverse @ surprise)
    return loss


def kalman_args(scale=1):
    """2000 readings of a state of four numbers."""
    rng = np.random.default_rng(11)
    transition = 0.8 * np.eye(4) + 0.05 * rng.normal(size=(4, 4))
    readings = rng.normal(size=(scaled(2000, scale), 2))
    return transition, rng.normal(size=(2, 4)), 0.1 * np.eye(4), 0.2 * np.eye(2), readings


def runoff(basins, rain, warmth, gauged):
    """Squared error of a bucket model of snow, soil and groundwater; a basin's row scales its five parameters."""
    error = 0.0
    for b in range(len(basins)):
        melting, capacity, shape = 3.0 * basins[b, 0], 200.0 * basins[b, 1], 2.0 * basins[b, 2]
        fast, slow = 0.2 * basins[b, 3], 0.05 * basins[b, 4]
        snow, soil, ground = 0.0, 0.5 * capacity, 1.0
        for day in range(len(rain)):
            water = rain[day]
            if warmth[day] < 0.0:
                snow += water
                water = 0.0
            elif snow > 0.0:
                melt = min(snow, melting * warmth[day])
                snow -= melt
                water += melt
            recharge = water * (soil / capacity) ** shape if water > 0.0 else 0.0
            soil += water - recharge - 0.02 * max(warmth[day], 0.0) * soil / capacity
            if soil > capacity:
                recharge += soil - capacity
                soil = capacity
            ground += recharge
            flow = slow * ground
            if ground > 20.0:
                flow += fast * (ground - 20.0)
            ground -= flow
            error += (flow - gauged[b, day]) ** 2
    return error


def runoff_args(scale=1):
    """Ten years of days in 60 basins."""
    rng, n, days = np.random.default_rng(12), scaled(60, scale), 3650
    basins = rng.uniform(0.8, 1.2, (n, 5))
    rain = rng.exponential(6.0, days) * (rng.uniform(size=days) < 0.4)
    warmth = 7.0 + 12.0 * np.sin(2.0 * np.pi * np.arange(days) / 365.0) + 3.0 * rng.normal(size=days)
    return basins, rain, warmth, rng.exponential(2.0, (n, days))


def heston(spot, variance, reversion, level, wobble, rho, strike, normals):
    """Monte Carlo price of an Asian call under stochastic volatility."""
    paths, steps, _ = normals.shape
    dt = 1.0 / steps
    total = 0.0
    for p in range(paths):
        s, v, average = spot, variance, 0.0
        for t in range(steps):
            first = normals[p, t, 0]
            second = rho * first + math.sqrt(1.0 - rho * rho) * normals[p, t, 1]
            size = math.sqrt(v * dt)
            s *= math.exp(-0.5 * v * dt + size * first)
            v = abs(v + reversion * (level - v) * dt + wobble * size * second)
            average += s * dt
        total += max(average - strike, 0.0)
    return total / paths


def heston_args(scale=1):
    """4000 paths of 100 steps."""
    normals = np.random.default_rng(13).normal(size=(scaled(4000, scale), 100, 2))
    return 100.0, 0.04, 2.0, 0.05, 0.2, -0.6, 100.0, normals


def cloth(start, stiffness, ends, rest, dt, steps):
    """Spread of a net of springs after damped steps under gravity; its first node is held."""
    x = start.copy()
    v = np.zeros_like(x)
    for _ in range(steps):
        force = np.zeros_like(x)
        for e in range(len(ends)):
            a, b = ends[e, 0], ends[e, 1]
            dx, dy = x[b, 0] - x[a, 0], x[b, 1] - x[a, 1]
            length = math.sqrt(dx * dx + dy * dy)
            pull = stiffness[e] * (length - rest[e]) / length
            force[a, 0] += pull * dx
            force[a, 1] += pull * dy
            force[b, 0] -= pull * dx
            force[b, 1] -= pull * dy
        force[:, 1] -= 0.1
        v = 0.99 * v + dt * force
        v[0] = 0.0
        x += dt * v
    return np.sum(x * x) / len(x)


def cloth_args(scale=1):
    """300 steps of a 32 x 32 net."""
    rng, n = np.random.default_rng(14), scaled(32, scale, 2)
    nodes = np.arange(n * n).reshape(n, n)
    pairs = (nodes[:-1], nodes[1:]), (nodes[:, :-1], nodes[:, 1:])
    ends = np.concatenate([np.stack([a.ravel(), b.ravel()], axis=1) for a, b in pairs])
    start = np.stack(np.divmod(np.arange(n * n), n), axis=1) + 0.1 * rng.normal(size=(n * n, 2))
    return start, rng.uniform(5.0, 10.0, len(ends)), ends, np.ones(len(ends)), 0.05, 300


HELPERS = []

WORKLOADS = [
    Workload("wave", wave, wave_args, (0, 1)),
    Workload("kalman", kalman, kalman_args, (0, 1, 2, 3)),
    Workload("runoff", runoff, runoff_args, (0,)),
    Workload("heston", heston, heston_args, (0, 1, 2, 3, 4, 5)),
    Workload("cloth", cloth, cloth_args, (0, 1)),
]

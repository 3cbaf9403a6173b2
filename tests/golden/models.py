"""The programs whose generated code is kept in this folder."""

import numpy as np


def relax(u, k):
    for i in range(1, len(u)):
        u[i] = k * u[i - 1] * u[i]
    return u[-1]


def seidel(u0, source, k, sweeps):
    u = u0.copy()
    n, m = u.shape
    for _ in range(sweeps):
        for i in range(1, n - 1):
            for j in range(1, m - 1):
                around = u[i - 1, j] + u[i + 1, j] + u[i, j + 1] + u[i, j - 1]
                u[i, j] = 0.25 * (around + source[i, j] - k * u[i, j] ** 3)
    return np.mean(u * u)


def bounce(height, loss):
    speed, time = 0.0, 0.0
    while time < 2.0:
        speed -= 0.01 * 9.8
        height += 0.01 * speed
        if height < 0.0:
            speed *= loss - 1.0
            height = -height
        time += 0.01
    return height


def layer(weights, x):
    hidden = np.tanh(weights @ x)
    return np.sum(hidden * hidden)

"""The functions whose derivatives adjoint 0.1.0 dumped and pickled into this folder."""

import heapq
import math

import numpy as np
import scipy.linalg

import adjoint as ad


def typed(u: np.ndarray, k: float):
    v = u.copy()
    for i in range(1, len(v)):
        v[i] = k * v[i - 1] * v[i]
    return np.sum(np.outer(v, v) @ v) + math.gamma(k)


def solved(u: np.ndarray, k: float):
    a = np.outer(u, u) + k * np.eye(len(u))
    return np.linalg.solve(a, u)[0] + scipy.linalg.expm(a)[0, 1] + np.sort(u)[1] + np.cumprod(u)[-1]


def dynamic(u: np.ndarray, k: float):
    queue = []
    for i in range(len(u)):
        heapq.heappush(queue, (-i, u[i] * k))
    return heapq.heappop(queue)[1] ** 2


def checkpointed(u: np.ndarray, k: float):
    v = u.copy()
    for _ in ad.checkpointed(range(20), snapshots=3):
        v = v + 0.1 * np.sin(k * v)
    return v.sum()


def cube_forward(x):
    return x**3, x


def cube_reverse(x, cotangent):
    return (3 * x * x * cotangent,)


@ad.custom_vjp(cube_forward, cube_reverse)
def cube(x):
    return x**3


def ruled(u: np.ndarray, k: float):
    return np.sum(cube(u * k))


def refused(x):
    return float(str(x))

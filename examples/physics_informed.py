"""Train a small network to solve u' = -2 t u with u(0) = 1. The loss has a derivative inside it."""

import numpy as np
import scipy.optimize

import adjoint as ad

HIDDEN = 8
TIMES = np.linspace(0.0, 2.0, 40)


def solution(weights, t):
    """It meets the initial condition by construction."""
    gain, bias, output = weights.reshape(3, HIDDEN)
    return 1.0 + t * (np.tanh(t[:, None] * gain + bias) @ output)


def loss(weights):
    u, slope = ad.jvp(lambda t: solution(weights, t), (TIMES,), (np.ones_like(TIMES),))
    return np.mean((slope + 2.0 * TIMES * u) ** 2)


def main():
    start = np.random.default_rng(0).normal(scale=0.5, size=3 * HIDDEN)
    found = scipy.optimize.minimize(ad.value_and_grad(loss), start, jac=True, method="BFGS", tol=1e-8)
    error = np.abs(solution(found.x, TIMES) - np.exp(-(TIMES**2))).max()
    print(f"loss {found.fun:.1e} after {found.nit} steps; largest error against exp(-t²): {error:.1e}")


if __name__ == "__main__":
    main()

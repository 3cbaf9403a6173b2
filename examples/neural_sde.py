"""Train a neural SDE, with gradients from solving it backwards.

Drift and diffusion are 3 -> 2 -> 3 tanh networks, whose weights are views of one float32 vector. The state is a batch
of four points, which are to reach their targets at t = 1.
"""

import matplotlib.pyplot as plt
import numpy as np
from tqdm import trange

import adjoint as ad
from adjoint.diffeq import sdeint

START = np.random.default_rng(0).random((3, 4), np.float32)
TARGET = np.array([[1.0], [0.0], [-1.0]], np.float32) + 0.5 * START


def network(p, y):
    hidden = np.tanh(p[:6].reshape(2, 3) @ y + p[6:8, None])
    return p[8:14].reshape(3, 2) @ hidden + p[14:17, None]


def paths(p, ts, seed):
    drift, diffusion = lambda t, y: network(p[:17], y), lambda t, y: network(p[17:], y)
    return sdeint(drift, diffusion, START, ts, dt=0.01, seed=seed, adjoint="backsolve")


@ad.value_and_grad
def loss(p, seed):
    return np.mean((paths(p, [0.0, 1.0], seed)[-1] - TARGET) ** 2)


def train(p, steps=2000):
    """Adam, with a new Brownian path on each step."""
    mean, square, losses = np.zeros_like(p), np.zeros_like(p), []
    for step in (bar := trange(1, steps + 1, desc="training")):
        value, gradient = loss(p, step)
        mean += 0.1 * (gradient - mean)
        square += 0.001 * (gradient**2 - square)
        p = p - 0.01 * (mean / (1 - 0.9**step)) / (np.sqrt(square / (1 - 0.999**step)) + 1e-8)
        losses.append(value)
        bar.set_postfix(loss=f"{value:.2e}", refresh=False)
    return p, losses


def main():
    untrained = 0.3 * np.random.default_rng(1).standard_normal(34, np.float32)
    trained, losses = train(untrained)
    figure, (history, *panels) = plt.subplots(1, 3, figsize=(12, 3.5), layout="constrained")
    history.semilogy(losses, linewidth=0.5)
    history.set(xlabel="step", ylabel="loss")
    ts = np.linspace(0.0, 1.0, 101)
    for panel, p, title in zip(panels, (untrained, trained), ("before training", "after training")):
        for k, entry in enumerate(paths(p, ts, seed=0).transpose(1, 0, 2)):
            panel.plot(ts, entry, f"C{k}", np.ones(4), TARGET[k], f"C{k}o", linewidth=1)
        panel.set(xlabel="t", title=f"paths and targets {title}")
    figure.savefig("neural_sde.png")
    print(f"Drew neural_sde.png. The loss fell from {losses[0]:.2f} to {np.mean(losses[-50:]):.1e}")


if __name__ == "__main__":
    main()

"""Find a slow patch in a plate from waves that have crossed it. The gradient keeps 12 of the 300 wave fields."""

import matplotlib.pyplot as plt
import numpy as np
from scipy.optimize import minimize
from tqdm import tqdm

import adjoint as ad

CELLS, STEPS, DT, ITERATIONS = 48, 300, 0.5, 30
SOURCES = np.array([[4, 24], [43, 24], [24, 4], [24, 43]])
X, Y = np.indices((CELLS, CELLS))
TRUE_SPEED = 1.0 - 0.15 * np.exp(-((X - 20) ** 2 + (Y - 27) ** 2) / 30)


def pulse(t):
    phase = (0.3 * (t - 10.0)) ** 2
    return (1 - 2 * phase) * np.exp(-phase)


def record(speed, i, j):
    """What a ring of receivers hears of a pulse at (i, j)."""
    old, u = np.zeros((CELLS, CELLS)), np.zeros((CELLS, CELLS))
    stiffness = (DT * speed[1:-1, 1:-1]) ** 2
    traces = np.empty((STEPS, 4, CELLS))
    for step in ad.checkpointed(range(STEPS), snapshots=12):
        laplacian = u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:] - 4 * u[1:-1, 1:-1]
        old[1:-1, 1:-1] = 2 * u[1:-1, 1:-1] - old[1:-1, 1:-1] + stiffness * laplacian
        old, u = u, old
        u[i, j] += pulse(step * DT)
        traces[step, 0], traces[step, 1], traces[step, 2], traces[step, 3] = u[3], u[-4], u[:, 3], u[:, -4]
    return traces


@ad.value_and_grad
def misfit(speed, heard):
    total = 0.0
    for (i, j), traces in zip(SOURCES, heard):
        total += np.sum((record(speed.reshape(CELLS, CELLS), i, j) - traces) ** 2)
    return total


def invert(heard):
    with tqdm(total=ITERATIONS, desc="inverting") as bar:

        def report(intermediate_result):
            bar.set_postfix(misfit=f"{intermediate_result.fun:.2e}", refresh=False)
            bar.update()

        options = {"bounds": [(0.7, 1.2)] * CELLS**2, "callback": report, "options": {"maxiter": ITERATIONS}}
        return minimize(misfit, np.ones(CELLS**2), (heard,), "L-BFGS-B", jac=True, **options).x.reshape(CELLS, CELLS)


def main():
    found = invert(np.array([record(TRUE_SPEED, i, j) for i, j in SOURCES]))
    figure, panels = plt.subplots(1, 2, figsize=(8, 3.5), layout="constrained")
    for panel, speed, title in zip(panels, (TRUE_SPEED, found), ("true speed, and the sources", "speed found")):
        image = panel.imshow(speed, vmin=0.85, vmax=1.02)
        panel.set(title=title)
    panels[0].plot(SOURCES[:, 1], SOURCES[:, 0], "r*")
    figure.colorbar(image, ax=panels)
    figure.savefig("wave_inversion.png")
    error = np.linalg.norm(found - TRUE_SPEED) / np.linalg.norm(1 - TRUE_SPEED)
    print(f"Drew wave_inversion.png. Relative to that of the first guess, the error is {error:.3f}")


if __name__ == "__main__":
    main()

"""Find a plate's conductivity from noisy readings of one thermometer, by the gradient of a simulation."""

import time

import numpy as np

import adjoint as ad

CELLS, STEPS, DT = 32, 400, 0.1
TRUE_CONDUCTIVITY = 1.3


def simulate(conductivity):
    """Heat one edge of a radiating plate, let it cool, and record the temperature at a point inside."""
    u = np.zeros((CELLS, CELLS))
    change = np.zeros((CELLS, CELLS))
    readings = np.empty(STEPS)
    for step in range(STEPS):
        u[0, :] = 1.0 if step < STEPS // 2 else 0.0
        for i in range(1, CELLS - 1):
            for j in range(1, CELLS - 1):
                laplacian = u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1] - 4.0 * u[i, j]
                change[i, j] = conductivity * laplacian - 0.05 * u[i, j] ** 4
        u += DT * change
        readings[step] = u[5, CELLS // 2]
    return readings


@ad.differentiable
def misfit(conductivity, measured):
    return np.mean((simulate(conductivity) - measured) ** 2)


def fit(measured, conductivity):
    """Gradient descent, with each step's length taken from the last two slopes."""
    rate, before = 10.0, None
    for iteration in range(30):
        start = time.perf_counter()
        value, slope = misfit.value_and_grad(conductivity, measured)
        elapsed = 1e3 * (time.perf_counter() - start)
        print(f"{iteration:4} {conductivity:13.6f} {value:11.3e} {slope:11.2e} {elapsed:9.1f}")
        if abs(slope) < 1e-9:
            break
        if before is not None:
            rate = abs((conductivity - before[0]) / (slope - before[1]))
        before = conductivity, slope
        conductivity -= rate * slope
    return conductivity


def main():
    measured = simulate(TRUE_CONDUCTIVITY) + np.random.default_rng(0).normal(scale=0.005, size=STEPS)
    print("step  conductivity      misfit    gradient  time, ms")
    found = fit(measured, 0.4)
    print(f"Fitted {found:.4f}; the readings were made with {TRUE_CONDUCTIVITY}. Step 0 includes compiling.")
    print("To read the derivative: adjoint dump examples/fit_plate.py:misfit --args 'f64, f64[:]'")
    return found


if __name__ == "__main__":
    main()

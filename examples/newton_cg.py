"""Find the shape of a hanging chain of springs by Newton-CG, with exact Hessian-vector products."""

import math

import numpy as np
import scipy.optimize

import adjoint as ad

LINKS, REST, STIFFNESS, WEIGHT = 40, 0.03, 400.0, 0.1


def energy(joints):
    """The joints' x and y, in turn, between the fixed ends (0, 0) and (1, 0)."""
    total, x, y = 0.0, 0.0, 0.0
    for k in range(LINKS):
        next_x, next_y = (joints[2 * k], joints[2 * k + 1]) if k < LINKS - 1 else (1.0, 0.0)
        stretch = math.hypot(next_x - x, next_y - y) - REST
        total += 0.5 * STIFFNESS * stretch**2 + WEIGHT * next_y
        x, y = next_x, next_y
    return total


def main():
    along = np.linspace(0.0, 1.0, LINKS + 1)[1:-1]
    start = np.column_stack([along, -1.6 * along * (1.0 - along)]).ravel()
    found = scipy.optimize.minimize(
        energy, start, method="Newton-CG", jac=ad.grad(energy), hessp=ad.hvp(energy), tol=1e-10
    )
    print(f"{found.nit} Newton steps; the chain sags by {-found.x[1::2].min():.4f}")
    print(f"largest force left on a joint: {np.abs(ad.grad(energy)(found.x)).max():.1e}")


if __name__ == "__main__":
    main()

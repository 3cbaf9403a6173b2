"""What the other modes cost on the loop workloads: jvp over the primal, hvp over the gradient, a batch over singles.

All are compiled by adjoint's native back end. Times are CPU seconds, the minimum of repeated calls.
"""

import statistics
import sys
import time

import numpy as np
from workloads import WORKLOADS

import adjoint as ad

LOOP_WORKLOADS = "gmm", "bundle", "lstm", "seidel", "nbody", "cholesky", "pendulum"
LIMITS = {"jvp / primal": 2.5, "hvp / gradient": 3.0, "batch of 8 / 8 jvp": 0.5}


def best(run, budget=0.3):
    run()
    times = []
    while sum(times) < budget:
        start = time.process_time()
        run()
        times.append(time.process_time() - start)
    return min(times)


def ratios(workload):
    """Every derivative is for the first argument, as SciPy's `hessp` has it."""
    function, (x, *rest) = workload.function, workload.make_args()
    rng = np.random.default_rng(0)
    directions = tuple(rng.normal(size=np.shape(x) or None) for _ in range(8))
    compiled, gradient, product = (make(function, backend="native") for make in (ad.differentiable, ad.grad, ad.hvp))
    lanes = ad.BatchDuplicated(x, directions)
    single = best(lambda: ad.jvp(function, (x, *rest), (directions[0], *[None] * len(rest)), backend="native"))
    batch = best(lambda: ad.autodiff(ad.Forward, function, ad.BatchDuplicated, lanes, *rest, backend="native"))
    return (
        single / best(lambda: compiled(x, *rest)),
        best(lambda: product(x, directions[0], *rest)) / best(lambda: gradient(x, *rest)),
        batch / (8 * single),
    )


def main():
    print(f"{'':16}" + "".join(f"{title:>20}" for title in LIMITS))
    rows = []
    for workload in WORKLOADS:
        if workload.name in LOOP_WORKLOADS:
            rows.append(ratios(workload))
            print(f"{workload.name:16}" + "".join(f"{ratio:20.2f}" for ratio in rows[-1]), flush=True)
    means = [statistics.geometric_mean(column) for column in zip(*rows)]
    print(f"{'geometric mean':16}" + "".join(f"{mean:20.2f}" for mean in means))
    return int(any(mean > limit for mean, limit in zip(means, LIMITS.values())))


if __name__ == "__main__":
    sys.exit(main())

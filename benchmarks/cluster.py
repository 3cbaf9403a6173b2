"""`map_reduce` on local worker processes: speed-up, the client's memory, and data larger than the workers' memory.

python benchmarks/cluster.py [speedup|client|large]...
"""

import resource
import sys
import time

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster

import adjoint as ad
from adjoint.distributed import map_reduce

COLUMNS = 8
# Rows in a partition of 16 MB.
ROWS = 250_000
W = np.linspace(0.1, 0.8, COLUMNS)


def local_cluster(workers, memory_limit="auto"):
    return LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        memory_limit=memory_limit,
        host="127.0.0.1",
        scheduler_port=0,
        dashboard_address=None,
    )


def random_rows(partitions, rows):
    """Made on the workers, when they are needed."""
    return da.random.default_rng(0).random((partitions * rows, COLUMNS), chunks=(rows, COLUMNS))


def pendulums(w, data):
    """Each row starts a damped pendulum."""

    def swing(block):
        total = 0.0
        for i in range(len(block)):
            angle, speed = block[i, 0], block[i, 1]
            for _ in range(200):
                speed -= 0.01 * (w[0] * np.sin(angle) + w[1] * speed)
                angle += 0.01 * speed
            total += angle * angle
        return total

    return map_reduce(swing, data)


def regression(w, data):
    return map_reduce(lambda block: np.sum((block @ w - 1.0) ** 2), data)


def timed(function, *args):
    start = time.perf_counter()
    result = function(*args)
    return time.perf_counter() - start, result


def speedup():
    seconds, gradients = {}, {}
    for workers in (1, 2):
        with local_cluster(workers) as cluster, Client(cluster):
            data, gradient = random_rows(16, 125_000), ad.grad(pendulums)
            gradients[workers] = gradient(W, data)
            seconds[workers] = min(timed(gradient, W, data)[0] for _ in range(3))
    same = np.array_equal(gradients[1], gradients[2])
    print(f"compute-bound gradient: {seconds[1]:.2f} s on one worker, {seconds[2]:.2f} s on two")
    print(f"  speed-up {seconds[1] / seconds[2]:.2f} (at least 1.6 wanted), {'the same' if same else 'OTHER'} bits")


def peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)


def client():
    """The scheduler runs in this process too, so its records count."""
    with local_cluster(2) as cluster, Client(cluster):
        for partitions in (10, 100):
            data = random_rows(partitions, ROWS)
            ad.grad(regression)(W, data)
            print(f"client's peak memory after a gradient over {data.nbytes / 1e6:.0f} MB: {peak_megabytes():.0f} MB")


def large():
    limit = 600e6
    with local_cluster(2, limit) as cluster, Client(cluster):
        data = random_rows(300, ROWS)
        seconds, gradient = timed(ad.grad(regression), W, data)
    # For uniform rows, the mean of x xᵀ is 1/4 + I/12 and that of x is 1/2.
    expected = 2 * len(data) * (W.sum() / 4 + W / 12 - 0.5)
    error = np.max(np.abs(gradient / expected - 1))
    print(f"{data.nbytes / 1e9:.1f} GB through two workers of {limit / 1e6:.0f} MB each: {seconds:.1f} s")
    print(f"  the gradient is within {error:.1e} of its expected value")


if __name__ == "__main__":
    benchmarks = {"client": client, "speedup": speedup, "large": large}
    for name in sys.argv[1:] or benchmarks:
        benchmarks[name]()

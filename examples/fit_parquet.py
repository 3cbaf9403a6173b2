"""Fits a Poisson regression to a partitioned Parquet data set with SciPy's L-BFGS. The rows stay on the workers.

python examples/fit_parquet.py                        on two local worker processes
python examples/fit_parquet.py SCHEDULER FOLDER       on a cluster, all of whose machines can reach FOLDER
"""

import sys
import tempfile
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import scipy.optimize
from distributed import Client

import adjoint as ad
from adjoint.distributed import map_reduce

TRUTH = np.array([0.5, 0.8, -0.3])


def write_rentals(folder, days=4, rows=20_000):
    """Bicycles rented at each station in an hour, with a file for each day."""
    rng = np.random.default_rng(0)
    for day in range(days):
        warmth, rain = rng.normal(size=rows), rng.exponential(size=rows)
        frame = pd.DataFrame({"warmth": warmth, "rain": rain, "station": rng.choice(["harbour", "market"], rows)})
        frame["rentals"] = rng.poisson(np.exp(TRUTH[0] + TRUTH[1] * warmth + TRUTH[2] * rain))
        frame.to_parquet(Path(folder) / f"day{day}.parquet")


def loss(theta, table, rows):
    def negative_log_likelihood(part):
        log_rate = theta[0] + theta[1] * part["warmth"] + theta[2] * part["rain"]
        return np.sum(np.exp(log_rate) - part["rentals"] * log_rate)

    return map_reduce(negative_log_likelihood, table) / rows


def fit(folder):
    write_rentals(folder)
    # The optimiser passes over the data many times, so the workers keep it in memory.
    table = dd.read_parquet(folder, columns=["warmth", "rain", "rentals"]).persist()
    result = scipy.optimize.minimize(
        ad.value_and_grad(loss), np.zeros(3), args=(table, len(table)), jac=True, method="L-BFGS-B"
    )
    print(f"fitted {result.x.round(2)} in {result.nfev} passes over {table.npartitions} partitions; truth {TRUTH}")
    return result.x


def main(address=None, parent=None):
    local = dict(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
    with tempfile.TemporaryDirectory(dir=parent) as folder, Client(address) if address else Client(**local):
        return fit(folder)


if __name__ == "__main__":
    main(*sys.argv[1:])

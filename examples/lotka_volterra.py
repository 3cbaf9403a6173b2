"""Fit the rates and the initial populations of a predator-prey model to noisy counts."""

import matplotlib.pyplot as plt
import numpy as np
from scipy.optimize import minimize
from tqdm import tqdm

import adjoint as ad
from adjoint.diffeq import odeint

NAMES = "birth", "predation", "death", "conversion", "prey at 0", "predators at 0"
TRUTH = np.array([1.5, 1.0, 3.0, 1.0, 1.0, 1.0])


def change(t, y, birth, predation, death, conversion):
    prey, predators = y
    return [(birth - predation * predators) * prey, (conversion * prey - death) * predators]


def populations(p, ts):
    return odeint(change, p[4:], ts, args=(p[0], p[1], p[2], p[3]))


@ad.value_and_grad
def misfit(log_p, ts, counts):
    return np.mean(np.log(populations(np.exp(log_p), ts) / counts) ** 2)


def fit(guess, ts, counts):
    """Take in more of the record each time: a fit to all of it at once can end up a whole cycle out of step."""
    log_p = np.log(guess)
    for end in (bar := tqdm(range(10, len(ts) + 1, 10), desc="fitting")):
        found = minimize(misfit, log_p, (ts[:end], counts[:end]), "L-BFGS-B", jac=True, bounds=[(-2, 2)] * 6)
        log_p = found.x
        bar.set_postfix(misfit=f"{found.fun:.2e}")
    return np.exp(log_p)


def main():
    ts = np.linspace(0.0, 10.0, 60)
    counts = populations(TRUTH, ts) * np.random.default_rng(0).lognormal(sigma=0.05, size=(len(ts), 2))
    found = fit(np.array([1.0, 0.5, 1.0, 0.5, *counts[0]]), ts, counts)
    figure, panel = plt.subplots(figsize=(8, 3.5), layout="constrained")
    fine = np.linspace(0.0, 10.0, 500)
    for name, counted, fitted in zip(("prey", "predators"), counts.T, populations(found, fine).T):
        [line] = panel.plot(fine, fitted, label=f"{name}, fitted")
        panel.plot(ts, counted, ".", color=line.get_color(), label=f"{name}, counted")
    panel.set(xlabel="t", ylabel="population")
    figure.legend(loc="outside right upper")
    figure.savefig("lotka_volterra.png")
    for name, fitted, true in zip(NAMES, found, TRUTH):
        print(f"{name:15} fitted {fitted:.3f}, true {true}")
    print(f"Drew lotka_volterra.png. The largest relative error is {np.max(np.abs(found / TRUTH - 1)):.3f}")


if __name__ == "__main__":
    main()

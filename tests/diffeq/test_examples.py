"""The losses of the examples, on the Python back end: the scripts themselves spend most of their time compiling."""

import runpy
from pathlib import Path

import numpy as np
import pytest
from transform.oracles import slope

import adjoint as ad

EXAMPLES = Path(__file__).parents[2] / "examples"


def load(name):
    pytest.importorskip("matplotlib"), pytest.importorskip("tqdm")
    return runpy.run_path(str(EXAMPLES / f"{name}.py"))


def test_wave_inversion_has_the_right_gradient():
    example = load("wave_inversion")
    misfit, true = example["misfit"].function, example["TRUE_SPEED"].ravel()
    heard = np.array([example["record"](example["TRUE_SPEED"], *example["SOURCES"][0])])
    guess = np.ones_like(true)
    found = ad.grad(misfit, backend="python")(guess, heard) @ (true - guess)
    assert found == pytest.approx(slope(lambda speed: misfit(speed, heard), guess, true - guess), rel=1e-6)


def test_lotka_volterra_fits_its_own_solution_best():
    example, ts = load("lotka_volterra"), np.linspace(0.0, 3.0, 5)
    misfit, counts = example["misfit"].function, example["populations"](example["TRUTH"], ts)
    assert misfit(np.log(example["TRUTH"]), ts, counts) < 1e-20 < 1e-3 < misfit(np.zeros(6), ts, counts)


def test_neural_sde_without_weights_stays_where_it_starts():
    example = load("neural_sde")
    loss = example["loss"].function(np.zeros(34, np.float32), 0)
    assert loss == pytest.approx(np.mean((example["START"] - example["TARGET"]) ** 2))

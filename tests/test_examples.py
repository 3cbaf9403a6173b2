"""The demo, the README's example and the benchmark workloads."""

import re
import runpy
from pathlib import Path

import numpy as np
import pytest

import adjoint as ad

ROOT = Path(__file__).parents[1]
WORKLOADS = runpy.run_path(str(ROOT / "benchmarks" / "workloads.py"))["WORKLOADS"]


def test_the_demo_recovers_its_parameter():
    demo = runpy.run_path(str(ROOT / "examples" / "fit_plate.py"))
    assert demo["main"]() == pytest.approx(demo["TRUE_CONDUCTIVITY"], rel=0.01)


def test_the_readme_prints_what_it_says(tmp_path, capsys):
    code = re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text(encoding="utf-8"), re.DOTALL)[1]
    (tmp_path / "model.py").write_text(code)
    runpy.run_path(str(tmp_path / "model.py"))
    assert capsys.readouterr().out.splitlines() == re.findall(r"print\(.*\)  # (.*)", code) != []


@pytest.mark.parametrize("workload", WORKLOADS, ids=lambda workload: workload.name)
def test_workloads(workload, backend):
    args, rng = workload.make_args(0.002), np.random.default_rng(0)
    value, gradients = ad.value_and_grad(workload.function, workload.wrt, backend=backend)(*args)
    assert value == pytest.approx(workload.function(*args), rel=1e-9)
    for k, gradient in zip(workload.wrt, gradients, strict=True):
        step = 1e-6 * np.mean(np.abs(args[k])) * rng.normal(size=np.shape(args[k]))
        up, down = (workload.function(*args[:k], args[k] + move, *args[k + 1 :]) for move in (step, -step))
        assert np.sum(gradient * step) == pytest.approx((up - down) / 2, rel=1e-4, abs=1e-14 * abs(value))

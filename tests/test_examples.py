"""The examples, the notebooks and the benchmark workloads."""

import json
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


@pytest.mark.parametrize(("name", "largest"), [("newton_cg", 1e-5), ("physics_informed", 1e-3), ("fit_workshop", 0.03)])
def test_scripts_print_a_small_error_last(name, largest, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "Agg")
    runpy.run_path(str(ROOT / "examples" / f"{name}.py"), run_name="__main__")
    assert float(capsys.readouterr().out.split()[-1]) < largest


@pytest.mark.parametrize(("name", "printed"), [("first_steps", "(array([8., 4., 1.])"), ("projectile", "degrees")])
def test_notebooks(name, printed):
    nbclient, nbformat = pytest.importorskip("nbclient"), pytest.importorskip("nbformat")
    notebook = nbformat.read(ROOT / "examples" / f"{name}.ipynb", as_version=4)
    nbclient.NotebookClient(notebook).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert any(printed in output.get("text", output.get("data", {}).get("text/plain", "")) for output in outputs)
    assert any("_reverse" in output.get("data", {}).get("text/html", "") for output in outputs)


def test_the_calibration_finds_the_roof():
    pytest.importorskip("pvlib")
    cells, found = json.loads((ROOT / "examples" / "calibrate_roof.ipynb").read_text())["cells"], {}
    # The last cell only plots.
    exec("\n".join("".join(cell["source"]) for cell in cells[:-1] if cell["cell_type"] == "code"), found)
    assert found["fitted"].to_numpy() == pytest.approx(found["truth"].to_numpy(), rel=0.05)
    assert found["misfit"](found["fitted"]) < found["misfit"](found["truth"])


def test_the_table_of_packages(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("before\n<!-- table -->\nold\n<!-- end of table -->\nafter\n")
    program = lambda x: x
    program.__doc__ = "A sum, by its terms."
    rows = [{"verdict": "right", "plain": 2.0, "later": 7.0, "first": 1.0}, {"verdict": "refused"}]
    runpy.run_path(str(ROOT / "benchmarks" / "run_programs.py"))["write_table"](page, [(program, 0, "numpy")] * 2, rows)
    lines = page.read_text().splitlines()
    assert (lines[0], lines[-1]) == ("before", "after") and "old" not in lines
    assert lines[4] == f"| numpy {np.__version__} | A sum | yes | 3.5 | 1.0 |" and "refused" in lines[5]


@pytest.mark.parametrize("workload", WORKLOADS, ids=lambda workload: workload.name)
def test_workloads(workload, backend):
    args, rng = workload.make_args(0.002), np.random.default_rng(0)
    value, gradients = ad.value_and_grad(workload.function, workload.wrt, backend=backend)(*args)
    assert value == pytest.approx(workload.function(*args), rel=1e-9)
    for k, gradient in zip(workload.wrt, gradients, strict=True):
        step = 1e-6 * np.mean(np.abs(args[k])) * rng.normal(size=np.shape(args[k]))
        up, down = (workload.function(*args[:k], args[k] + move, *args[k + 1 :]) for move in (step, -step))
        assert np.sum(gradient * step) == pytest.approx((up - down) / 2, rel=1e-4, abs=1e-14 * abs(value))

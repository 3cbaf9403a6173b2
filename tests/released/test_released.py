"""What users saved with adjoint 0.1.0 still loads and runs. The files in `saved/` were made by that release."""

import functools
import importlib
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import adjoint as ad
from adjoint.support import importing
from adjoint.support.released_names import MOVED

HERE = Path(__file__).parent
SAVED = HERE / "saved"
U, K = np.array([0.7, 0.4, 1.1]), 1.3


@pytest.fixture
def model(monkeypatch):
    monkeypatch.syspath_prepend(SAVED)
    return importlib.import_module("released_model")


def slope(f, du, dk, step=1e-6):
    return (f(U + step * du, K + step * dk) - f(U - step * du, K - step * dk)) / (2 * step)


def entry_of(dump, name):
    namespace = {}
    exec((SAVED / f"{dump}.txt").read_text(), namespace)
    return namespace[name]


@pytest.mark.parametrize("name", ["typed", "solved", "dynamic", "checkpointed", "ruled"])
def test_reverse_dump(model, name):
    f = getattr(model, name)
    value, (d_u, d_k) = entry_of(f"{name}_reverse", f"{name}_value_and_grad")(U.copy(), K)
    assert value == pytest.approx(f(U, K))
    assert [*d_u, d_k] == pytest.approx([slope(f, way[:3], way[3]) for way in np.eye(4)], rel=1e-6, abs=1e-8)


@pytest.mark.parametrize("name", ["typed", "dynamic"])
def test_forward_dump(model, name):
    f, d_u, d_k = getattr(model, name), np.array([0.3, -1.0, 0.5]), 0.8
    found = entry_of(f"{name}_forward", f"{name}_jvp")(U.copy(), d_u.copy(), K, d_k)
    assert found == pytest.approx((f(U, K), slope(f, d_u, d_k)), rel=1e-6)


def test_pickles(model):
    things = pickle.loads((SAVED / "objects.pickle").read_bytes())
    for derivative in (things["gradient"], things["differentiable"].grad, things["jacobian"]):
        assert derivative(U, K) == pytest.approx(slope(model.typed, 0, 1), rel=1e-6)
    assert things["hessian"](U, K) == pytest.approx(slope(things["gradient"], 0, 1), rel=1e-6)
    assert things["ruled"](U, K) == pytest.approx(3 * K**2 * np.sum(U**3))
    assert type(things["error"]) is ad.UnsupportedError
    assert "released_model.py:56 in refused" in str(things["error"])
    assert vars(things["annotations"][0]) == {"value": 1.0, "shadow": 2.0} and things["annotations"][1] is ad.Reverse
    assert things["functions"] == (ad.custom_vjp, ad.prange, ad.is_active, ad.closure_convert)
    assert things["converted"]((), 2.0) == (8.0, 2.0)


def test_every_released_name_can_be_imported():
    missing, count = [], 0
    for line in (HERE / "names.txt").read_text().splitlines()[1:]:
        module, _, names = line.partition(": ")
        for name in names.split():
            try:
                count += callable(functools.reduce(getattr, name.split("."), importlib.import_module(module)))
            except (ImportError, AttributeError) as error:
                # A definition of an optional package's function needs that package, as it always did.
                if not isinstance(error, ModuleNotFoundError) or error.name.startswith("adjoint"):
                    missing.append(f"{module}:{name}")
    assert missing == [] and count > 700


def test_a_name_may_leave_a_module_that_stays(monkeypatch):
    monkeypatch.setitem(MOVED, "adjoint.support.extras:need", "adjoint.errors:locate")
    monkeypatch.setattr(importing, "_OLD_MODULES", importing._OLD_MODULES | {"adjoint.support.extras"})
    extras = importlib.reload(importlib.import_module("adjoint.support.extras"))
    assert extras.need is importlib.import_module("adjoint.support.errors").locate
    assert not hasattr(extras, "other")
    del extras.__getattr__


def test_other_names_are_missing_as_usual():
    with pytest.raises(ModuleNotFoundError):
        importlib.import_module("adjoint.runtime.nothing")
    with pytest.raises(ImportError):
        from adjoint.runtime.tape import nothing  # noqa: F401


def test_importing_adjoint_loads_no_old_module():
    text = "import sys, adjoint; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", text], text=True).split()
    assert set(loaded) & set(MOVED) == {"adjoint.runtime.arrays"}

"""Where a module lies changes nothing, and whatever is folded from a module that is not ours is guarded."""

import builtins
import enum
import importlib
import math
import sys
import textwrap
import types
from unittest import mock

import numpy as np
import pytest
import scipy.constants

import adjoint as ad
from adjoint.specialize import program
from adjoint.specialize.core import budget

MODEL = """
    GRAVITY = 9.81
    SETTINGS = {"rate": 1.0}

    def shape(x):
        return x

    def weight(mass, *, factor=1.0):
        return GRAVITY * shape(mass) * factor

    def read_setting():
        return SETTINGS["rate"] ** 2

    def loss(rate):
        SETTINGS["rate"] = rate
        return read_setting() + rate
"""


@pytest.fixture(params=["models/plant.py", "site-packages/plant.py", "site-packages/plant/__init__.py"])
def plant(request, tmp_path, monkeypatch):
    file = tmp_path / request.param
    file.parent.mkdir(parents=True)
    file.write_text(textwrap.dedent(MODEL))
    monkeypatch.syspath_prepend(tmp_path / request.param.partition("/")[0])
    yield importlib.import_module("plant")
    del sys.modules["plant"]


def test_changes_to_a_model_are_seen(plant):
    gradient = ad.grad(lambda mass: plant.weight(mass) + plant.GRAVITY * mass, backend="python")
    assert gradient(2.0) == 2 * 9.81
    plant.GRAVITY = 1.5
    assert gradient(2.0) == 3.0
    plant.shape = lambda x: x * x
    assert gradient(2.0) == 7.5
    plant.weight.__kwdefaults__["factor"] = 2.0
    assert gradient(2.0) == 13.5


def test_an_active_value_in_a_global_of_a_model(plant):
    assert ad.grad(lambda rate: plant.loss(rate), backend="python")(3.0) == 7.0


@pytest.mark.parametrize("trips", ["", "for _ in range(int(50 * x))"])
def test_long_code_of_a_package_is_compiled_only_if_it_repeats(trips, tmp_path, monkeypatch):
    (tmp_path / "plant").mkdir()
    (tmp_path / "plant/__init__.py").write_text(
        f"import numpy as np\ndef grow(x):\n {trips or 'if True'}:\n" + "  x = np.sum(x) + 1.0\n" * 40 + " return x\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(budget, "_MOST_STRAIGHT_VALUES", 50)
    grow = importlib.import_module("plant").grow
    del sys.modules["plant"]
    gradient = ad.grad(lambda x: grow(x), backend="python")
    assert gradient(0.5) == 1.0
    assert ("runs as generic code" in str(gradient.explain(0.5))) == (not trips)


def test_an_object_that_is_imported_inside_a_function_can_be_real(plant):
    def loss(x):
        from plant import SETTINGS

        return x * ad.opaque(len)(SETTINGS)

    with mock.patch.object(program, "_attempt", wraps=program._attempt) as attempt:
        assert ad.grad(loss, backend="python")(2.0) == 1.0
    assert attempt.call_count < 20


def in_a_loop_over_our_generator(x):
    for _, item in enumerate(one for one in (x,)):
        x = item * math.tau
    return x


@pytest.mark.parametrize(
    ("function", "module", "name", "value"),
    [
        (lambda x: np.pi * x, np, "pi", 3.0),
        (lambda x: scipy.constants.g * x, scipy.constants, "g", 3.0),
        (lambda x: np.cbrt(x), np, "cbrt", lambda x: 3.0 * x),
        (lambda x: math.erf(x), math, "erf", lambda x: 3.0 * x),
        (lambda x: divmod(x, 5.0)[1], builtins, "divmod", lambda x, _: (0, 3.0 * x)),
        (in_a_loop_over_our_generator, math, "tau", 3.0),
    ],
)
def test_changes_to_a_known_module_are_seen(function, module, name, value, monkeypatch):
    gradient = ad.grad(function, backend="python")
    assert gradient(2.0) == pytest.approx((function(2.000001) - function(1.999999)) / 2e-6)
    monkeypatch.setattr(module, name, value)
    assert gradient(2.0) == 3.0


def test_a_nan_of_numpy_passes_its_guard():
    assert ad.grad(lambda x: np.where(x > 0, x, np.nan).sum(), backend="python")(np.ones(2)).tolist() == [1, 1]


def test_computed_attributes_are_seen():
    class Metal(enum.Enum):
        STEEL = 1

    held, module = {"rate": 2.0}, types.ModuleType("computed")
    module.__getattr__ = lambda name: held["rate"]
    Metal.STEEL.density = 7.0
    gradient = ad.grad(lambda x: module.rate * Metal.STEEL.density * x, backend="python")
    assert gradient(1.0) == 14.0
    held["rate"] = 3.0
    assert gradient(1.0) == 21.0
    Metal.STEEL.density = 8.0
    assert gradient(1.0) == 24.0

import collections.abc
import dataclasses
import functools
import heapq
import importlib.util
import math
import os
import statistics
import sys
import textwrap
import types

import numpy as np
import pytest
import scipy.special

import adjoint as ad
from adjoint.support.ownership import Owner, owner_of


@pytest.fixture
def load(tmp_path, monkeypatch):
    def write_and_import(folder, name, source):
        file = tmp_path / folder / f"{name}.py"
        file.parent.mkdir(parents=True)
        file.write_text(textwrap.dedent(source))
        spec = importlib.util.spec_from_file_location(name, file)
        monkeypatch.setitem(sys.modules, name, module := importlib.util.module_from_spec(spec))
        spec.loader.exec_module(module)
        return module

    return write_and_import


def owners(function):
    ways = function, function.__globals__, function.__code__, function.__code__.co_filename
    return set(map(owner_of, ways))


def test_known_packages():
    for function in (heapq.merge, os.path.join, statistics.mean, np.isscalar, scipy.special.softmax):
        assert owners(function) == {Owner.PACKAGE}
    for thing in (math, sys, np.fft, int, np.ndarray, collections.abc.Mapping, statistics.NormalDist):
        assert owner_of(thing) is Owner.PACKAGE
    assert owners(ad.grad) == {owner_of(ad), owner_of(ad.Duplicated)} == {Owner.ADJOINT}


def test_other_installed_packages_are_the_users():
    assert owners(pytest.approx) == {owner_of(pytest), owner_of(pytest.MonkeyPatch)} == {Owner.USER}


@pytest.mark.parametrize("name", ["plant", "wave", "signal", "statistics"])
@pytest.mark.parametrize("folder", ["models", "lib/python3.11/site-packages"])
def test_a_module_is_the_users_under_any_name_in_any_folder(load, folder, name):
    module = load(folder, name, "class Model: pass\ndef f(): pass")
    assert owners(module.f) == {owner_of(module), owner_of(module.Model)} == {Owner.USER}


def test_borrowed_names_do_not_change_the_owner():
    assert owners(functools.wraps(statistics.mean)(lambda: 0)) == {Owner.USER}
    assert owner_of(types.new_class("SimpleNamespace")) is Owner.USER
    assert owner_of(dataclasses.make_dataclass("Point", ["x"])) is Owner.USER


@pytest.mark.parametrize("folder, name", [("site-packages", "plant"), ("models", "wave")])
def test_an_installed_model_has_its_derivative(load, folder, name):
    source = """
        import heapq

        SETTINGS = {"rate": 1.0}

        class Job:
            def __new__(cls, size):
                made = object.__new__(cls)
                made.size = size
                return made

            def duration(self):
                return SETTINGS["rate"] ** 2

        def queued(rate):
            SETTINGS["rate"] = rate
            queue = []
            for k in range(100):
                heapq.heappush(queue, (k, Job(1.0)))
            return sum(job.duration() for _, job in queue) + rate
    """
    plant = load(folder, name, source)
    assert ad.value_and_grad(plant.queued)(3.0) == (903.0, 601.0)
    assert ad.grad(lambda x: plant.Job(x).size ** 2)(3.0) == 6.0

import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest

import adjoint as ad
from adjoint.interop import to_jax, to_torch

PROJECT = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text(encoding="utf-8"))["project"]
USES = {
    "torch": ("torch", to_torch),
    "jax": ("jax", to_jax),
    "scipy": ("scipy.sparse", lambda f: ad.jacobian(f, sparsity=np.eye(2))),
}


@pytest.mark.parametrize("extra", USES)
def test_a_missing_extra_is_named(extra, monkeypatch):
    module, use = USES[extra]
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ImportError, match=rf"pip install '\.\[{extra}\]'"):
        use(np.sin)
    assert extra in PROJECT["optional-dependencies"]


def test_the_version_is_that_of_the_distribution():
    assert ad.__version__ == PROJECT["version"]

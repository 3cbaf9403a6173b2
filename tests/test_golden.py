"""The printed IR and generated Python of a few programs. `make golden` writes the files anew."""

import os
from pathlib import Path

import numpy as np
import pytest
from golden import models

import adjoint as ad
from adjoint.ir.printer import show

PROGRAMS = [
    (models.relax, (np.ones(3), 2.0), (0, 1)),
    (models.seidel, (np.ones((3, 3)), np.ones((3, 3)), 2.0, 5), (0, 1, 2)),
    (models.bounce, (1.0, 0.5), (0, 1)),
    (models.layer, (np.ones((2, 3)), np.ones(3)), 0),
]


@pytest.mark.parametrize("form", ["ir", "py.txt"])
@pytest.mark.parametrize(("function", "args", "argnums"), PROGRAMS, ids=[row[0].__name__ for row in PROGRAMS])
def test_golden(function, args, argnums, form):
    derivative = ad.value_and_grad(function, argnums, backend="python")
    text = show(derivative.program(*args)[0]) if form == "ir" else derivative.source(*args)
    path = Path(models.__file__).with_name(f"{function.__name__}.{form}")
    if os.environ.get("ADJOINT_UPDATE_GOLDEN"):
        path.write_text(text, encoding="utf-8")
    assert text == path.read_text(encoding="utf-8")

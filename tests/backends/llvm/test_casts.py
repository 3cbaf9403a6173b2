"""A float that an integer cannot hold becomes what NumPy makes of it on this processor."""

import numpy as np
import pytest

import adjoint as ad
from adjoint.support import system

VALUES = [2.5, -3.5, 300.0, 1e10, -1e10, 1e19, 1e30, -1e30, np.inf, np.nan]


@pytest.mark.filterwarnings("ignore:invalid value")
def test_as_numpy_does():
    def casts(x, u):
        return x, (u.astype(np.int64), u.astype(np.int32), u.astype(np.int8), u.astype(np.uint64))

    convert = ad.grad(casts, has_aux=True, backend="native")
    for value in VALUES:
        u = np.array([value])
        for found in convert(1.0, u)[1]:
            # For these, NumPy's own answer depends on the instructions that it was built with.
            if found.dtype != np.uint64 or -1e18 < value < 2e19:
                assert found == u.astype(found.dtype), (value, found.dtype)


def test_as_arm_does(monkeypatch):
    def convert(x, u):
        return x, (u.astype(np.int64), u.astype(np.int32), u.astype(np.uint32), u.astype(np.uint64))

    monkeypatch.setattr(system, "casts_saturate", lambda: True)
    for found in ad.grad(convert, has_aux=True, backend="native")(1.0, np.array(VALUES * 4))[1]:
        limits = np.iinfo(found.dtype)
        assert found.tolist() == [int(min(max(x, limits.min), limits.max)) if x == x else 0 for x in VALUES * 4]

"""`scipy.optimize.elementwise`: one root or minimum for each element of the arguments."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy.optimize import elementwise

from adjoint.generic.core.calls import call
from adjoint.generic.solvers.callbacks import Callbacks
from adjoint.generic.solvers.entries import completed, finishes
from adjoint.generic.solvers.implicit import root_of
from adjoint.generic.solvers.linearization import gradient, unrewritten


@finishes(elementwise.find_root, elementwise.find_minimum)
def _search(callbacks: Callbacks, result: Any, given: Any) -> Any:
    # SciPy hands the function vectors, whatever the rank of the problem.
    f, shape = given.f, np.shape(result.x)
    args = call(lambda: [np.ravel(np.broadcast_to(arg, shape)) for arg in given.args])
    slope = unrewritten(lambda x: gradient(lambda x: call(lambda: np.sum(f(x, *args))), x))
    residual = slope if len(given.init) == 3 else lambda x: f(x, *args)
    x = root_of(callbacks, residual, np.ravel(result.x), np.size(result.x))
    return completed(result, {"x": x, "f_x": callbacks.again(f, x, *args)})

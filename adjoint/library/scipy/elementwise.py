"""`scipy.optimize.elementwise`: one root or minimum for each element of the arguments."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy.optimize import elementwise

from adjoint.library.implicit import as_tuple, follow_each, slope_of
from adjoint.library.scipy.optimize import callback, solved
from adjoint.primitives import intrinsics
from adjoint.primitives.definitions import implements, seal
from adjoint.runtime.arrays.solvers import Solution


def _define(solver: Any, residual_of: Any) -> None:
    seal("Pass the function, the bracket and `args` alone, or with `tolerances` and `maxiter`.", solver)

    @implements(solver)
    def search(f: Any, init: Any, /, *, args: Any = (), **options: Any) -> Any:
        given = np.broadcast_arrays(*init, *as_tuple(args))
        model = np.zeros(given[0].shape, np.result_type(*given, 1.0))[()]
        x, result = solved(solver, model, f, init, args=args, **options)
        # SciPy hands the function vectors, whatever the rank of the problem.
        flat = np.ravel(x)
        function = callback(f, tuple(np.ravel(arg) for arg in given[len(init) :]), flat)
        flat = follow_each(residual_of(function), flat, intrinsics.derivative_order(function(flat)))
        return Solution(result, x=flat.reshape(x.shape)[()], f_x=function(flat).reshape(x.shape)[()])


_define(elementwise.find_root, lambda function: function)
_define(elementwise.find_minimum, slope_of)

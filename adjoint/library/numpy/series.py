"""`numpy.polynomial`, without its shortcuts for coefficients that are zero. See `shortcuts.py`."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.polynomial import chebyshev, hermite, hermite_e, laguerre, legendre, polynomial, polyutils

from adjoint.library.numpy.elementwise import inexact, operand
from adjoint.library.numpy.shortcuts import following, significant, source_of, without_zeros
from adjoint.primitives import intrinsics
from adjoint.primitives.arithmetic import constant
from adjoint.primitives.definitions import implements

implements(polyutils.trimseq)(lambda seq: seq[: significant(seq)])


@implements(polynomial.polyval)
def ascending_polyval(x: Any, c: Any) -> Any:
    c, x = np.atleast_1d(inexact(c)), operand(x)
    if c.ndim != 1:
        intrinsics.decline()
    result = c[-1] + x * 0
    for coefficient in c[-2::-1]:
        result = coefficient + result * x
    return result


def _define(module: Any, prefix: str) -> None:
    """The definitions for one basis."""
    named = {name: getattr(module, prefix + name) for name in ("roots", "div", "mulx", "int", "val", "der")}
    find_roots, divide, times_x, integrate = (source_of(named[name]) for name in ("roots", "div", "mulx", "int"))
    evaluate, differentiate = named["val"], named["der"]

    @implements(named["roots"])
    def roots(c: Any) -> Any:
        [c] = polyutils.as_series([c])
        return following(find_roots(constant(c)), c, evaluate, differentiate)

    implements(named["div"])(lambda c1, c2: divide(c1, without_zeros(np.atleast_1d(c2))))

    @implements(named["mulx"])
    def multiply_by_x(c: Any) -> Any:
        [c] = polyutils.as_series([c])
        if len(c) == 1 and significant(np.append(1, c)) == 2:
            return c[0] * times_x(np.ones(1, c.dtype))
        return times_x(c)

    @implements(named["int"])
    def antiderivative(c: Any, m: int = 1, k: Any = (), lbnd: Any = 0, scl: Any = 1, axis: int = 0) -> Any:
        c = np.atleast_1d(c)
        if c.size == 1 and c.ravel()[0] == 0 and significant(np.append(1, c)) == 2:
            return np.delete(integrate(np.concatenate((c, constant(c)), axis), m, k, lbnd, scl, axis), -1, axis)
        return integrate(c, m, k, lbnd, scl, axis)


_define(polynomial, "poly")
_define(chebyshev, "cheb")
_define(legendre, "leg")
_define(laguerre, "lag")
_define(hermite, "herm")
_define(hermite_e, "herme")

"""`scipy.integrate.solve_bvp`. The derivatives keep the equations of a collocation on SciPy's mesh true."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import integrate

from adjoint.generic.core.calls import call
from adjoint.generic.core.refusals import here, refuse
from adjoint.generic.core.slots import attach, slots_of
from adjoint.generic.solvers.callbacks import Callbacks
from adjoint.generic.solvers.entries import completed, finishes
from adjoint.generic.solvers.implicit import newton_steps
from adjoint.generic.solvers.inverses import LARGEST_DENSE, LargeInverse, inverted
from adjoint.generic.solvers.linearization import Linearization
from adjoint.generic.solvers.probes import probed
from adjoint.generic.solvers.trajectories import collocation
from adjoint.generic.solvers.vectors import flattened, unflattened
from adjoint.runtime.arrays.solvers import singular, unsolved
from adjoint.support.errors import UnsupportedError

_STAGES, _DIRECTIONS = 4, 7
# The share of a tangent that may lie beyond the cubic by which SciPy represents the solution on an interval.
_TOLERANCE = 1e-3


def _equations(rule: Any, given: Any, mesh: Any, values: Any, *parameters: Any) -> Any:
    """`values` is indexed by unknown, interval and node."""
    widths = np.diff(mesh)[:, None]
    places = np.ravel(mesh[:-1, None] + widths * rule.nodes[1:])
    inner = values[..., 1:]
    slopes = np.reshape(given.fun(places, inner.reshape(len(values), -1).copy(), *parameters), inner.shape)
    changes = widths * np.sum(slopes[..., None, :] * rule.integral[1:, 1:], -1)
    ends = np.asarray(given.bc(values[:, 0, 0], values[:, -1, -1], *parameters), values.dtype)
    return inner - values[..., :1] - changes, values[:, 1:, 0] - values[:, :-1, -1], ends


def _cubics(mesh: Any, y: Any, slopes: Any) -> Any:
    """Hermite's interpolation, as the coefficients of a `PPoly`."""
    widths = np.diff(mesh)
    secants, first, last = np.diff(y) / widths, slopes[:, :-1], slopes[:, 1:]
    powers = (first + last - 2 * secants) / widths**2, (3 * secants - 2 * first - last) / widths, first, y[:, :-1]
    return np.stack(powers).transpose(0, 2, 1)


@finishes(integrate.solve_bvp)
def _solve_bvp(callbacks: Callbacks, result: Any, given: Any) -> Any:
    if given.S is not None:
        refuse("solve_bvp has no derivative with a singular term", "Start the interval a little after the singularity.")
    if not result.success:
        refuse(*unsolved("solve_bvp"))
    rule, shares = collocation(_STAGES), (result.x - result.x[0]) / np.ptp(result.x)
    mesh = attach(result.x.copy(), slots_of(call(lambda x: x[0] + (x[-1] - x[0]) * shares, given.x)))
    places = result.x[:-1, None] + np.diff(result.x)[:, None] * rule.nodes
    model = (result.sol(places), *([] if result.p is None else [result.p]))

    def residual(vector: Any) -> Any:
        return flattened(callbacks.again(_equations, rule, given, mesh, *unflattened(model, vector)))

    linearization = Linearization(residual, vector := flattened(model))
    forcings = probed(linearization.recorded, _DIRECTIONS, 1)[:, 0]
    inverse: Any
    if len(vector) > LARGEST_DENSE and linearization.goes_forward:
        inverse = LargeInverse(linearization.segment, UnsupportedError(*singular("solve_bvp"), here()))
        inverse.factorize()
        tangents = [inverse(forcing, True) for forcing in forcings]
    elif np.isfinite(inverse := inverted(linearization.dense())).all():
        tangents = list(forcings @ inverse[0].T)
    else:
        refuse(*singular("solve_bvp"))
    for tangent in (unflattened(model, tangent)[0] for tangent in tangents):
        if np.abs(tangent @ rule.tail).max() > _TOLERANCE * np.abs(tangent).max() + 1e-14 * np.abs(model[0]).max():
            refuse("the mesh of solve_bvp is too coarse for the derivative", "Start from a finer one.")
    values, *parameters = unflattened(model, newton_steps(residual, vector, linearization.value, inverse))
    y = call(lambda: np.concatenate([values[:, :, 0], values[:, -1:, -1]], 1))
    slopes = call(np.asarray, callbacks.again(given.fun, mesh, y, *parameters))
    result.sol.c = attach(result.sol.c.copy(), slots_of(call(_cubics, mesh, y, slopes)))
    result.sol.x = attach(result.sol.x.copy(), slots_of(mesh))
    return completed(result, {"x": mesh, "y": y, "yp": slopes, **dict(zip("p", parameters))}, exempt=("sol",))

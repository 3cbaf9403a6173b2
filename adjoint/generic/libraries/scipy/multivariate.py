"""Interpolation on grids and between scattered points."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import interpolate, spatial
from scipy.interpolate import _rgi

from adjoint.generic.core.tables import runs_as_is
from adjoint.generic.libraries.scipy.mechanisms import fixed, plainly, probed, require, undefined, varies
from adjoint.generic.libraries.scipy.models import initializing, modelled
from adjoint.generic.libraries.scipy.stencils import tensor_product

_Base = interpolate.LinearNDInterpolator.__mro__[1]


# Binding a compiled method computes nothing.
runs_as_is(type(_Base.__call__).__get__)


def _coordinates(points: Any) -> Any:
    points = points[0] if type(points) is tuple and len(points) == 1 else points
    return np.stack(np.broadcast_arrays(*points), -1) if type(points) is tuple else np.asarray(points)


modelled(_rgi._ndim_coords_from_arrays)(lambda found, points, ndim=None: _coordinates(points))


@modelled(_rgi.find_indices)
def _cells(found: Any, grid: Any, xi: Any) -> Any:
    shares = [
        (x - axis[cell]) / (axis[cell + 1] - axis[cell]) if len(axis) > 1 else np.zeros(len(x))
        for axis, cell, x in zip(grid, found[0], xi)
    ]
    return None, np.array(shares)


@modelled(_rgi.evaluate_linear_2d)
def _bilinear(found: Any, values: Any, cells: Any, shares: Any, grid: Any, out: Any) -> Any:
    lines = [(cell[:, None] + [0, 1], np.stack((1 - share, share), 1)) for cell, share in zip(cells, shares)]
    return tensor_product(values, lines)


@initializing(_Base, interpolate.LinearNDInterpolator, interpolate.CloughTocher2DInterpolator)
def _scattered(self: Any, points: Any, values: Any, fill_value: Any = None, *options: Any, **others: Any) -> Any:
    points = points.points if isinstance(points, spatial.Delaunay) else _coordinates(points).reshape(self.points.shape)
    parts = {"points": points}
    if self.scale is not None:
        offset, spread = np.mean(points, 0), np.max(points, 0) - np.min(points, 0)
        scale = np.where(spread > 0, spread, 1.0)
        parts = {"points": (points - offset) / scale, "offset": offset, "scale": scale}
    if getattr(self, "tri", None) is not None:
        parts["tri"] = {"points": parts["points"]}
    if getattr(self, "values", None) is not None:
        parts |= {"values": np.asarray(values), "fill_value": fill_value}
    if hasattr(self, "grad"):
        parts["grad"] = undefined(self.grad, "the estimated gradient of a CloughTocher2DInterpolator")
    return parts


def _scaled(self: Any, xi: Any) -> Any:
    return xi if self.scale is None else (xi - self.offset) / self.scale


modelled(_Base._check_call_shape)(lambda found, self, xi: np.asarray(xi))
modelled(_Base._scale_x)(lambda found, self, xi: _scaled(self, xi))


@modelled(_Base.__call__)
def _between_points(found: Any, self: Any, *args: Any) -> Any:
    xi = _scaled(self, _coordinates(args).reshape(-1, self.points.shape[1]))
    cells = self.tri.find_simplex(xi)
    if isinstance(self, interpolate.CloughTocher2DInterpolator):
        require(not varies(xi, self.points))
        mesh, at = plainly(spatial.Delaunay, fixed(self.points)), fixed(xi)
        inside = probed(self.values, lambda d: interpolate.CloughTocher2DInterpolator(mesh, d, 0.0, 1e-12)(at))
        inside = inside - fixed(inside) + found.reshape(inside.shape)
    else:
        require(isinstance(self, interpolate.LinearNDInterpolator))
        corners = self.tri.simplices[cells]
        sides = self.points[corners[:, :-1]] - self.points[corners[:, -1:]]
        shares = np.linalg.solve(sides.mT, (xi - self.points[corners[:, -1]])[..., None])[..., 0]
        inside = tensor_product(self.values, [(corners, np.column_stack((shares, 1 - shares.sum(1))))])
    return np.where(cells[:, None] < 0, self.fill_value, inside)


# SciPy has the compiled steps of `RBFInterpolator` in Python as well, for other array libraries.
if hasattr(interpolate, "_rbfinterp_xp"):
    _compiled, _python = interpolate._rbfinterp_pythran, interpolate._rbfinterp_xp
    modelled(_compiled._build_system)(lambda found, *args: _python._build_system(*args, np))
    modelled(_compiled._build_evaluation_coefficients)(
        lambda found, *args: _python._build_evaluation_coefficients(*args, np)
    )

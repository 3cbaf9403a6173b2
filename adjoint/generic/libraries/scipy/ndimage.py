"""The compiled routines behind `scipy.ndimage`, each of which fills an array that its caller has made."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import ndimage
from scipy.ndimage import _nd_image as routines
from scipy.ndimage import _ni_label

from adjoint.generic.core.calls import from_source
from adjoint.generic.core.tables import handles_each, runs_as_is
from adjoint.generic.libraries.scipy.mechanisms import as_is, fixed, mapped, named, plainly, require, varies
from adjoint.generic.libraries.scipy.models import filling
from adjoint.generic.libraries.scipy.stencils import basis, bordered, extended, folded, slid, tensor_product

# By their codes. The last two are "grid-wrap" and "grid-constant", which only interpolation tells from the others.
_MODES = "nearest", "wrap", "reflect", "mirror", "constant", "wrap", "constant"
_WRAP, _CONSTANT = 1, 4
# The prefilter of a line no longer than this is transposed as a matrix.
_SHORT = 64

handles_each(ndimage.correlate1d)(from_source)
runs_as_is(_ni_label._label)


def _around(x: Any, shape: Any, mode: int, cval: Any, origins: Any) -> Any:
    widths = [(size // 2 + origin, size - 1 - size // 2 - origin) for size, origin in zip(shape, origins)]
    return extended(x, widths, _MODES[mode], cval)


@filling(routines.correlate, at=2)
def _correlate(x: Any, weights: Any, output: Any, mode: int, cval: Any, origins: Any) -> Any:
    return slid(_around(x, weights.shape, mode, cval, origins), weights)


@filling(routines.correlate1d, at=3)
def _correlate_line(x: Any, weights: Any, axis: int, output: Any, mode: int, cval: Any, origin: int) -> Any:
    is_along = np.arange(x.ndim) == axis
    return _correlate(x, weights.reshape(np.where(is_along, -1, 1)), output, mode, cval, is_along * origin)


filling(routines.uniform_filter1d, at=3)(lambda x, size, *rest: _correlate_line(x, np.full(size, 1 / size), *rest))


@filling(routines.generic_filter, at=3)
def _by_function(
    x: Any, function: Any, footprint: Any, output: Any, mode: int, cval: Any, origins: Any, args: Any, kwargs: Any
) -> Any:
    wide = _around(x, footprint.shape, mode, cval, origins)
    places = np.lib.stride_tricks.sliding_window_view(np.arange(wide.size).reshape(wide.shape), footprint.shape)
    return np.array(
        [function(window, *args, **kwargs) for window in wide.ravel()[places[..., footprint].reshape(x.size, -1)]]
    )


def _rank_model(routine: Any) -> Any:
    def model(x: Any, first: Any, second: Any, output: Any, mode: int, cval: Any, *rest: Any) -> Any:
        """Run on the ranks of the elements, the routine tells which of them it picks."""
        require(not varies(second))
        values = np.append(x, cval)
        order, picked = np.argsort(fixed(values), kind="stable"), np.zeros(x.shape)
        ranks = np.argsort(order).astype(float)
        plainly(routine, ranks[:-1].reshape(x.shape), first, second, picked, mode, ranks[-1], *rest)
        return values[order[np.clip(picked, 0, x.size).astype(int)]]

    return model


for _routine in named(routines, "rank_filter min_or_max_filter min_or_max_filter1d") + named(
    getattr(ndimage, "_rank_filter_1d", None), "rank_filter"
):
    filling(_routine, at=3)(_rank_model(_routine))


def _fourier_model(routine: Any) -> Any:
    def model(x: Any, sizes: Any, n: int, axis: int, output: Any, *kind: int) -> Any:
        require(not varies(sizes))
        factors = np.zeros_like(fixed(output))
        plainly(routine, np.ones(x.shape, x.dtype), sizes, n, axis, factors, *kind)
        return x * factors

    return model


for _routine in (routines.fourier_filter, routines.fourier_shift):
    filling(_routine, at=4)(_fourier_model(_routine))


# Interpolation


@filling(routines.spline_filter1d, at=3)
@as_is
def _prefilter(x: Any, order: int, axis: int, output: Any, mode: int) -> Any:
    def apply(d: Any, along: int = axis) -> Any:
        routines.spline_filter1d(d, order, along, filtered := np.zeros(d.shape), mode)
        return filtered

    def transposed(d: Any) -> Any:
        d, size = np.moveaxis(d, axis, -1), d.shape[axis]
        if size <= _SHORT:
            return np.moveaxis(d @ apply(np.eye(size), 0), -1, axis)
        # It is symmetric, except that a mirror's two ends count half.
        weights = np.ones(size)
        weights[[0, -1]] = 1.0 if mode in (0, 2, 5) else 0.5
        return np.moveaxis(weights * apply(d / weights, d.ndim - 1), -1, axis)

    return mapped(x, apply, transposed)


def _sampled(x: Any, coordinates: Any, order: int, mode: int, cval: Any, margin: int) -> Any:
    lines, is_outside = [], False
    for size, at in zip(x.shape, coordinates.reshape(x.ndim, -1) + margin):
        beyond = (at < 0) | (at > size - 1)
        if mode == _WRAP:
            at = np.where(beyond, at - (size - 1) * np.floor(fixed(at) / max(size - 1, 1)), at)
        is_outside = is_outside | beyond & (mode == _CONSTANT)
        at = at if order % 2 else at + 0.5
        # On the last sample, the slope is that of the piece inside.
        cell = np.floor(np.nan_to_num(fixed(at))) - (order % 2) * (fixed(at) == size - 1)
        places = cell.astype(int)[:, None] - order // 2 + np.arange(order + 1)
        weights = basis(np.arange(2.0 * order + 2), order, at - cell + order)[1]
        lines.append((folded(places, size, "mirror" if mode in (_WRAP, _CONSTANT) else _MODES[mode]), weights))
    return np.where(is_outside, cval, tensor_product(bordered(x, cval) if mode == 6 else x, lines))


@filling(routines.geometric_transform, at=5)
def _transform(x: Any, mapping: Any, coordinates: Any, matrix: Any, shift: Any, output: Any, *rest: Any) -> Any:
    if mapping is not None:
        coordinates = np.array([mapping(index, *rest[4], **rest[5]) for index in np.ndindex(output.shape)]).T
    elif coordinates is None:
        coordinates = matrix @ np.indices(output.shape).reshape(output.ndim, -1) + shift[:, None]
    return _sampled(x, coordinates, *rest[:4])


@filling(routines.zoom_shift, at=3)
def _zoom(
    x: Any, zooms: Any, shifts: Any, output: Any, order: int, mode: int, cval: Any, margin: int, is_grid: bool
) -> Any:
    at = np.indices(output.shape).reshape(output.ndim, -1) + (0.0 if shifts is None else shifts[:, None])
    if zooms is not None:
        at = (at + 0.5) * zooms[:, None] - 0.5 if is_grid else at * zooms[:, None]
    return _sampled(x, at, order, mode, cval, margin)

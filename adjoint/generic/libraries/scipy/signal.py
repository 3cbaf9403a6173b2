"""The compiled parts of `scipy.signal`: recursive filters, resampling, convolution with boundaries, and peaks."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import ndimage, signal
from scipy.signal import _peak_finding_utils as peaks
from scipy.signal import _signaltools

from adjoint.generic.core.calls import from_source
from adjoint.generic.core.tables import handles_each, runs_as_is
from adjoint.generic.libraries.scipy.mechanisms import as_is, fixed, mapped, probed, require, solved, varies
from adjoint.generic.libraries.scipy.models import instead, modelled
from adjoint.generic.libraries.scipy.stencils import extended, slid

handles_each(signal.fftconvolve)(from_source)
runs_as_is(peaks._local_maxima_1d, peaks._select_by_peak_distance)


def _convolved(x: Any, taps: Any, length: int) -> Any:
    """The first terms of the convolution along the first axis."""
    widths = [(len(taps) - 1, length - len(x))] + [(0, 0)] * (x.ndim - 1)
    return slid(extended(x, widths), taps[::-1].reshape((-1,) + (1,) * (x.ndim - 1)))


@as_is
def _recursion(a: Any) -> tuple[Any, Any]:
    a = fixed(a)
    return lambda r: signal.lfilter([1.0], a, r, 0), lambda r: signal.lfilter([1.0], a.conj(), r[::-1], 0)[::-1]


@modelled(signal.lfilter)
def _lfilter(found: Any, b: Any, a: Any, x: Any, axis: int = -1, zi: Any = None) -> Any:
    """The output convolved with `a` is the input convolved with `b`. What is left beyond its end is the final state."""
    b, a, x = np.atleast_1d(b), np.atleast_1d(a), np.moveaxis(np.asarray(x), axis, 0)
    b, a, count, order = b / a[0], a / a[0], len(x), max(len(a), len(b)) - 1
    drive = _convolved(x, b, count + order)
    if zi is not None:
        start = np.broadcast_to(np.moveaxis(np.asarray(zi), axis, 0), (order, *x.shape[1:]))
        drive = drive + np.concatenate((start, np.zeros(x.shape)))
    y = np.moveaxis(found if zi is None else found[0], axis, 0)
    y = solved(y, lambda trial: _convolved(trial, a, count) - drive[:count], *_recursion(a))
    if zi is None:
        return np.moveaxis(y, 0, axis)
    return np.moveaxis(y, 0, axis), np.moveaxis((drive - _convolved(y, a, count + order))[count:], 0, axis)


@instead(_signaltools._sosfilt)
def _sections(sos: Any, x: Any, zi: Any) -> None:
    for k, section in enumerate(sos):
        x[...], zi[:, k] = signal.lfilter(section[:3], section[3:], x, 1, zi[:, k])


@as_is
def _resampler(h: Any, up: int, down: int, count: int) -> tuple[Any, Any]:
    """The transpose resamples the other way with the filter reversed, and delayed to a whole number of samples."""
    h = fixed(h)
    reverse = np.append(np.zeros((1 - len(h)) % up), h[::-1].conj())

    def transposed(d: Any) -> Any:
        spread = signal.upfirdn(reverse, d, down, up, 0)[(len(reverse) - 1) // up :]
        return np.concatenate((spread, np.zeros((count, *d.shape[1:]))))[:count]

    return lambda d: signal.upfirdn(h, d, up, down, 0), transposed


@modelled(signal.upfirdn)
def _upfirdn(
    found: Any, h: Any, x: Any, up: int = 1, down: int = 1, axis: int = -1, mode: str = "constant", cval: Any = 0
) -> Any:
    h, x = np.asarray(h), np.moveaxis(np.asarray(x), axis, 0)
    require(not varies(cval) and (mode == "constant" or not varies(h)))
    if mode != "constant":
        taps = fixed(h)
        y = probed(x, lambda d: signal.upfirdn(taps, d, up, down, 0, mode))
    elif varies(h):
        spread = np.zeros(((len(x) - 1) * up + 1, *x.shape[1:]), x.dtype)
        spread[::up] = x
        y = _convolved(spread, h, len(spread) + len(h) - 1)[::down]
    else:
        y = mapped(x, *_resampler(h, up, down, len(x)))
    return np.moveaxis(y, 0, axis)


def _planar_model(is_correlation: bool) -> Any:
    def model(found: Any, in1: Any, in2: Any, mode: str = "full", boundary: str = "fill", fillvalue: Any = 0) -> Any:
        x, kernel = np.asarray(in1), np.conj(in2) if is_correlation else np.flip(in2)
        if mode == "valid":
            return slid(x, kernel) if np.all(np.less_equal(kernel.shape, x.shape)) else np.flip(slid(kernel, x))
        halves = [((size - is_correlation) // 2, (size - 1 + is_correlation) // 2) for size in kernel.shape]
        widths = halves if mode == "same" else [(size - 1, size - 1) for size in kernel.shape]
        how = {"wrap": "wrap", "circular": "wrap", "symm": "reflect", "symmetric": "reflect"}.get(boundary, "constant")
        return slid(extended(x, widths, how, fillvalue), kernel)

    return model


modelled(signal.convolve2d)(_planar_model(False))
modelled(signal.correlate2d)(_planar_model(True))
modelled(signal.medfilt2d)(
    lambda found, input, kernel_size=3: ndimage.median_filter(input, kernel_size, mode="constant")
)
modelled(peaks._peak_prominences)(lambda found, x, at, wlen: (x[at] - np.maximum(x[found[1]], x[found[2]]),))


@modelled(peaks._peak_widths)
def _widths(found: Any, x: Any, at: Any, share: Any, prominences: Any, *bases: Any) -> Any:
    """Each side is where the line between two samples crosses a height, or else a base of the peak."""
    height, sides = x[at] - prominences * share, []
    for side in found[2:]:
        cell = np.minimum(side.astype(int), len(x) - 2)
        is_between = side != np.round(side)
        sides.append(
            np.where(is_between, cell + (height - x[cell]) / np.where(is_between, x[cell + 1] - x[cell], 1), side)
        )
    return sides[1] - sides[0], height, *sides

"""`scipy.fft` and `scipy.fftpack`. Each compiled transform is linear, and its transpose is another of them."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
import scipy.fft
from scipy.fft import _basic_backend, _fftlog_backend, _realtransforms_backend
from scipy.fft._pocketfft import pypocketfft as routines

from adjoint.generic.core.calls import call
from adjoint.generic.core.looking import is_inert
from adjoint.generic.core.tables import handles, handles_each, kernels
from adjoint.generic.libraries.scipy.mechanisms import mapped, named

_BACK_ENDS = _basic_backend, _realtransforms_backend, _fftlog_backend


def _dispatch(public: Any, own: Any) -> None:
    """SciPy's own back end stands in for the compiled dispatcher."""
    handles(public)(
        lambda *args, **kwargs: (public if is_inert((*args, *kwargs.values())) else kernels.callee(own))(
            *args, **kwargs
        )
    )


for _name in scipy.fft.__all__:
    if type(getattr(scipy.fft, _name)) is type(scipy.fft.fft):
        _found = [own for module in _BACK_ENDS for own in named(module, _name)]
        _dispatch(getattr(scipy.fft, _name), _found[0])


def _transform(*targets: Any, out: int) -> Any:
    """The decorated function gets the routine without its input, that input's shape, a cotangent, and the options."""

    def register(transposed: Any) -> Any:
        @handles_each(*targets)
        def make(routine: Any) -> Any:
            def handler(x: Any, *args: Any) -> Any:
                if is_inert((x, *args)):
                    return routine(x, *args)
                target, options = args[out - 1], (*args[: out - 1], None, *args[out:])
                result = mapped(
                    x, lambda d: routine(d, *options), functools.partial(transposed, routine, x.shape, options)
                )
                if target is None:
                    return result
                call(np.copyto, target, result)
                return target

            return handler

        return transposed

    return register


def _along(weights: Any, axis: int, rank: int) -> Any:
    return weights.reshape([-1 if k == axis % rank else 1 for k in range(rank)])


@_transform(routines.c2c, out=4)
def _complex(routine: Any, shape: Any, options: Any, d: Any) -> Any:
    return routine(d, options[0], not options[1], options[2])


@_transform(routines.r2c, out=4)
def _from_real(routine: Any, shape: Any, options: Any, d: Any) -> Any:
    whole = np.pad(d, [(0, size - half) for size, half in zip(shape, d.shape)])
    return routines.c2c(whole, options[0], not options[1], options[2]).real


@_transform(routines.c2r, out=5)
def _to_real(routine: Any, shape: Any, options: Any, d: Any) -> Any:
    axes, size, is_forward, norm = options[:4]
    k = np.arange(size // 2 + 1)
    return routines.r2c(d, axes, not is_forward, norm) * _along(1.0 + (2 * k % size != 0), axes[-1], d.ndim)


@_transform(routines.r2r_fftpack, out=5)
def _packed(routine: Any, shape: Any, options: Any, d: Any) -> Any:
    (axis,), is_forward, _, norm = options[:4]
    counts = _along(1.0 + (2 * ((np.arange(shape[axis]) + 1) // 2) % shape[axis] != 0), axis, d.ndim)
    back = (axis,), not is_forward, not is_forward, norm
    return routine(d / counts, *back) if is_forward else routine(d, *back) * counts


@_transform(routines.dct, routines.dst, out=4)
def _trigonometric(routine: Any, shape: Any, options: Any, d: Any) -> Any:
    """Types 2 and 3 change places. Unless they are made orthogonal, some of them count an end of the input half."""
    kind, axes, norm, _, _, *given = options
    is_orthogonal = norm == 1 if not given or given[0] is None else given[0]
    ends = {1: [0, -1], 4: []}.get(kind, [0]) if routine is routines.dct else [-1] * (kind in (2, 3))
    weights = np.ones(())
    for axis in () if is_orthogonal else axes:
        line = np.ones(shape[axis])
        line[ends] = 0.5
        weights = weights * _along(line, axis, d.ndim)
    result = routine(d if kind == 3 else d / weights, {2: 3, 3: 2}.get(kind, kind), axes, norm, None, 1, is_orthogonal)
    return result if kind == 2 else result * weights

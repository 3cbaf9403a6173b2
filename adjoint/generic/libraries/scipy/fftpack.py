"""The periodic convolutions behind the pseudo-differential operators of `scipy.fftpack`."""

from __future__ import annotations

from typing import Any

from scipy.fftpack import convolve

from adjoint.generic.libraries.scipy.mechanisms import mapped, require, varies
from adjoint.generic.libraries.scipy.models import modelled


def _circulant_model(routine: Any) -> Any:
    def model(found: Any, x: Any, *kernels: Any, overwrite_x: Any = False, **options: Any) -> Any:
        require(not varies(kernels))

        def apply(d: Any) -> Any:
            return routine(d.astype(float), *kernels, **options)

        return mapped(x, apply, lambda d: apply(d[::-1])[::-1])

    return model


for _routine in (convolve.convolve, convolve.convolve_z):
    modelled(_routine, overwrites=True)(_circulant_model(_routine))

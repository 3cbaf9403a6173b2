"""Random draws. Each is a constant; a location and a scale act on it afterwards, and so have derivatives."""

from __future__ import annotations

from typing import Any

import numpy as np

from adjoint.ir.kinds import Role
from adjoint.library.registry import implements, typed_call

Generator = np.random.Generator

typed_call(Role.COMPUTES, np.random.default_rng)
for _name in ("standard_normal", "random", "standard_exponential", "integers", "poisson", "binomial", "permutation"):
    typed_call(Role.COMPUTES, getattr(Generator, _name))


def _size(size: Any, first: Any, second: Any) -> Any:
    return (
        size
        if size is not None or not np.ndim(first) + np.ndim(second)
        else np.broadcast_shapes(np.shape(first), np.shape(second))
    )


@implements(Generator.normal)
def normal(self: Any, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
    if np.any(scale < 0):
        raise ValueError("scale < 0")
    return loc + scale * self.standard_normal(_size(size, loc, scale))


@implements(Generator.uniform)
def uniform(self: Any, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
    return low + (high - low) * self.random(_size(size, low, high))

"""The `random` module. Each draw is a constant; a location and a scale act on it afterwards, as in its source."""

from __future__ import annotations

from random import Random
from typing import Any

from adjoint.ir.operations import Role
from adjoint.primitives import intrinsics
from adjoint.primitives.definitions import implements, typed_call


def _draw(self: Any, name: str, *parameters: float) -> Any:
    return getattr(Random, name)(self, *parameters)


typed_call(Role.COMPUTES, Random, Random.seed, Random.random, _draw)

implements(Random.gauss)(lambda self, mu=0.0, sigma=1.0: mu + _draw(self, "gauss", -0.0, 1.0) * sigma)
implements(Random.normalvariate)(lambda self, mu=0.0, sigma=1.0: mu + _draw(self, "normalvariate", -0.0, 1.0) * sigma)
implements(Random.uniform)(lambda self, a, b: a + (b - a) * _draw(self, "uniform", 0.0, 1.0))
implements(Random.expovariate)(lambda self, lambd=1.0: _draw(self, "expovariate", 1.0) / lambd)


def _integer(self: Any, name: str, *bounds: Any) -> Any:
    if any(not intrinsics.is_typed(bound) or intrinsics.is_static(bound) and abs(bound) >= 2**63 for bound in bounds):
        intrinsics.decline()
    return _draw(self, name, *bounds)


implements(Random.randint)(lambda self, a, b: _integer(self, "randint", a, b))
implements(Random.randrange)(lambda self, *bounds: _integer(self, "randrange", *bounds))

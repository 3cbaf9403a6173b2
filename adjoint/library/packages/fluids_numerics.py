"""The bracketing root finders of the fluids package, which ht, chemicals and thermo use too."""

from __future__ import annotations

from typing import Any

from fluids import numerics

from adjoint.library.implicit import bracketed_root
from adjoint.primitives import intrinsics
from adjoint.primitives.definitions import implements, seal


def _define(solver: Any) -> None:
    @implements(solver)
    def bracketing(f: Any, a: Any, b: Any, args: Any = (), **options: Any) -> Any:
        if "full_output" in options or options.get("q"):
            intrinsics.decline()
        return bracketed_root(solver, f, a, b, args, options.get("kwargs", {}), options)


for _solver in (numerics.bisect, numerics.ridder, numerics.brenth):
    _define(_solver)

# The other two converge fast enough for their steps to serve, where the definition does not fit.
seal("Use scipy.optimize.brentq.", numerics.bisect)

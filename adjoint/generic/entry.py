"""Runs a call as generic code. Importing this module fills the tables of kernels and handlers."""

from __future__ import annotations

from typing import Any

from adjoint import rules as partial_derivatives
from adjoint.generic.core.calls import DeeperRecursion, call
from adjoint.generic.core.recording import Compiler, Recording, running, thread
from adjoint.generic.core.refusals import position_in
from adjoint.generic.core.tables import FAMILIES, PACKAGES
from adjoint.generic.core.tables import kernels as kernels
from adjoint.generic.derivatives import deciding, hot_loops, levels, probes, rules, ways_out
from adjoint.generic.numpy import conversion, definitions, elements, helpers, memory, operators, ufuncs
from adjoint.generic.python import attributes, classes, containers, evaluation, memoized, numbers, standard, threads
from adjoint.generic.solvers import differences, implicit
from adjoint.runtime.derivatives.ways_out import detours
from adjoint.support.errors import AdjointError

# Imported for what they register.
_HANDLERS = partial_derivatives, containers, deciding, evaluation, hot_loops, levels, probes, rules, threads
_SOLVERS = differences, implicit
_ARRAY_HANDLERS = elements, helpers, memory, operators

FAMILIES += [
    attributes.for_built_in_hook,
    attributes.for_getter_object,
    numbers.for_mathematics,
    ufuncs.for_ufunc,
    conversion.for_array_maker,
    standard.for_parser,
    standard.for_extremum,
    definitions.for_defined,
    memoized.for_memoized,
    standard.for_moving,
    classes.for_constructor,
]

# The modules of `adjoint.generic.libraries` to load once the program has imported a package.
_LIBRARIES: dict[str, str] = {
    "pandas": "pandas.calls pandas.casts pandas.elements pandas.exponential pandas.groups pandas.windows",
    "xarray": "xarray",
    "numba": "jitted",
    "sympy": "sympy",
    "statistics": "statistics",
    "numpy.random": "draws",
    "scipy.integrate": "scipy.boundary_values scipy.initial_values scipy.integrals",
    "scipy.optimize": "scipy.roots scipy.minima",
    "scipy.optimize.elementwise": "scipy.elementwise",
    "scipy.linalg": "scipy.factorizations scipy.matrix_equations scipy.lapack",
    "scipy.cluster": "scipy.clusters",
    "scipy.fft": "scipy.transforms",
    "scipy.fftpack": "scipy.fftpack",
    "scipy.interpolate": "scipy.piecewise scipy.splines scipy.multivariate",
    "scipy.ndimage": "scipy.ndimage",
    "scipy.signal": "scipy.signal",
    "scipy.spatial": "scipy.spatial",
    "scipy.special": "scipy.special scipy.distributions",
    "scipy.stats": "scipy.stats",
    "scipy.sparse": "scipy.sparse",
    "scipy.sparse.csgraph": "scipy.graphs",
    "scipy.sparse.linalg": "scipy.sparse_solvers",
}
PACKAGES.update(
    {key: tuple(f"adjoint.generic.libraries.{n}" for n in names.split()) for key, names in _LIBRARIES.items()}
)


def run(
    function: Any, args: tuple[Any, ...], kwargs: dict[str, Any], compiler: Compiler | None = None, check: Any = None
) -> Any:
    """With a `check`, it is called with each product of a sweep that is not finite, and its factors."""
    outer = thread.compiler, thread.detour, thread.check
    thread.compiler, thread.detour, thread.check = compiler, ways_out.detour if detours.get() else None, check
    try:
        with DeeperRecursion(), running(Recording()):
            return call(function, *args, **kwargs)
    except AdjointError as error:
        error.position = error.position or position_in(error.__traceback__)
        raise
    finally:
        thread.compiler, thread.detour, thread.check = outer

"""Runs a call as generic code. Importing this module fills the tables of kernels and handlers."""

from __future__ import annotations

from typing import Any

from adjoint import rules as partial_derivatives
from adjoint.generic.core.calls import call
from adjoint.generic.core.recording import Compiler, Recording, running, thread
from adjoint.generic.core.tables import FAMILIES, PACKAGES
from adjoint.generic.core.tables import kernels as kernels
from adjoint.generic.derivatives import hot_loops, levels, rules
from adjoint.generic.numpy import definitions, ufuncs
from adjoint.generic.python import attributes, classes, containers, numbers, standard
from adjoint.generic.solvers import implicit

# Imported for what they register.
_HANDLERS = partial_derivatives, containers, hot_loops, levels, rules, implicit

FAMILIES += [
    attributes.for_built_in_hook,
    attributes.for_getter_object,
    numbers.for_mathematics,
    ufuncs.for_ufunc,
    standard.for_parser,
    standard.for_extremum,
    definitions.for_defined,
    standard.for_memoized,
    standard.for_moving,
    classes.for_constructor,
    classes.for_dataclass_method,
]

# The modules of `adjoint.generic.libraries` to load once the program has imported a package.
_LIBRARIES: dict[str, str] = {}
PACKAGES.update(
    {key: tuple(f"adjoint.generic.libraries.{n}" for n in names.split()) for key, names in _LIBRARIES.items()}
)


def run(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any], compiler: Compiler | None = None) -> Any:
    outer, thread.compiler = thread.compiler, compiler
    try:
        with running(Recording()):
            return call(function, *args, **kwargs)
    finally:
        thread.compiler = outer

"""Imports point one way, those inside functions and under `TYPE_CHECKING` included."""

import ast
import functools
import importlib.util
from pathlib import Path

import numpy as np
from scipy.sparse.csgraph import connected_components

import adjoint

ROOT = Path(adjoint.__file__).parent
FILES = {".".join(file.relative_to(ROOT).with_suffix("").parts): file for file in sorted(ROOT.rglob("*.py"))}

# A part may import from itself and from earlier lines. A module belongs to the longest name that begins its own.
LAYERS = """
    support
    ir
    runtime.arrays
    runtime.checks runtime.threads
    runtime.objects
    runtime.derivatives
    runtime.__init__
    primitives
    rules
    library.implicit
    library.python
    library.numpy
    library.scipy
    library.packages
    frontend analysis cache
    passes.structure
    passes.scalar
    passes.arrays
    passes.tapes
    passes.loops
    passes.threads
    transform
    specialize.core
    specialize.pools
    specialize.heap
    specialize.python
    specialize.derivatives
    specialize
    generic.core
    generic.python
    generic.numpy
    generic.derivatives
    generic.solvers
    generic.libraries
    generic.entry
    backends.python backends.llvm
    diagnostics
    driver
    api
    __init__
    cli diffeq distributed interop
    notebook __main__
"""
RANKS = {part: rank for rank, line in enumerate(LAYERS.splitlines()) for part in line.split()}
# These use nothing that a user could not.
CLIENTS, PUBLIC = (
    {"diffeq", "distributed", "interop"},
    {"__init__", "runtime.derivatives.probes"}
    | {f"support.{name}" for name in ("extras", "originals", "ownership", "suspicion")},
)
# IPython looks for its hook in the top module.
ALLOWED = {("__init__", "notebook")}


def part_of(module):
    return max((part for part in RANKS if f"{module}.".startswith(f"{part}.")), key=len, default=None)


def module_of(names):
    """The file in which a dotted name below `adjoint` is found."""
    for length in range(len(names), -1, -1):
        for module in (".".join(names[:length]), ".".join([*names[:length], "__init__"])):
            if module in FILES:
                return module


@functools.cache
def imports():
    """Each pair of importer and imported, with the place of the import."""
    found = {}
    for importer, file in FILES.items():
        package = ".".join(["adjoint", *importer.split(".")[:-1]])
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                relative = "." * getattr(node, "level", 0) + (getattr(node, "module", None) or "")
                module = relative and importlib.util.resolve_name(relative, package) + "."
                for top, *names in ((module + alias.name).split(".") for alias in node.names):
                    if top == "adjoint" and (pair := (importer, module_of(names))) not in ALLOWED:
                        found[pair] = f"{file.relative_to(ROOT)}:{node.lineno}"
    return found


def is_allowed(importer, imported):
    high, low = part_of(importer), part_of(imported)
    if high == low:
        return True
    return imported in PUBLIC if high in CLIENTS else RANKS.get(low, 0) < RANKS.get(high, 0)


def test_every_module_has_a_layer():
    assert [module for module in FILES if part_of(module) is None and not module.endswith("__init__")] == []


def test_imports_point_one_way():
    assert ("api.derivatives", "driver.dispatch") in imports()
    assert [f"{place} imports {b}" for (a, b), place in imports().items() if not is_allowed(a, b)] == []


def test_no_modules_import_each_other():
    modules = np.array(list(FILES))
    graph = np.array([[(a, b) in imports() for b in FILES] for a in FILES])
    _, labels = connected_components(graph, connection="strong")
    circles = [set(modules[labels == label].tolist()) for label in np.flatnonzero(np.bincount(labels) > 1)]
    assert circles == []

"""Imports point one way, those inside functions included."""

import ast
import importlib.util
from pathlib import Path

import adjoint

ROOT = Path(adjoint.__file__).parent

# A part may import from itself and from earlier lines. Only those joined by `+` may import each other.
LAYERS = """
    support
    ir
    runtime
    primitives
    rules+library
    cache analysis
    frontend
    passes+transform+backends.llvm
    specialize backends.python
    diagnostics
    driver
    api
    __init__
    cli diffeq distributed interop
    notebook __main__
"""
RANKS = {
    part: (rank, group)
    for rank, line in enumerate(LAYERS.splitlines())
    for group in line.split()
    for part in group.split("+")
}
# These use nothing that a user could not.
CLIENTS, PUBLIC = {"diffeq", "distributed", "interop"}, {"__init__", "support"}
# IPython looks for its hook in the top module.
ALLOWED = {("__init__", "notebook")}


def part_of(names):
    """The part to which a dotted name below `adjoint` belongs."""
    if not names or names[0] in adjoint.__all__ or names[0] == "__version__":
        return "__init__"
    return ".".join(names[:2]) if names[0] == "backends" else names[0]


def imports():
    for file in ROOT.rglob("*.py"):
        path = file.relative_to(ROOT).with_suffix("").parts
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                relative = "." * getattr(node, "level", 0) + (getattr(node, "module", None) or "")
                module = relative and importlib.util.resolve_name(relative, ".".join(["adjoint", *path[:-1]])) + "."
                for top, *names in ((module + alias.name).split(".") for alias in node.names):
                    if top == "adjoint" and part_of(names) != part_of(path):
                        yield part_of(path), part_of(names), f"{file.relative_to(ROOT)}:{node.lineno}"


def is_allowed(importer, imported):
    if importer in CLIENTS:
        return imported in PUBLIC
    (high, group), (low, other) = RANKS[importer], RANKS[imported]
    return low < high or group == other or (importer, imported) in ALLOWED


def test_imports_point_one_way():
    found = list(imports())
    assert ("api", "driver") in {entry[:2] for entry in found}
    assert not {part for entry in found for part in entry[:2]} - RANKS.keys(), "give each new part a layer"
    assert [f"{place} imports {b}" for a, b, place in found if not is_allowed(a, b)] == []

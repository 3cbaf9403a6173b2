"""Gathers the kernels' source, and translates it to one LLVM module."""

from __future__ import annotations

import ast
import inspect
from typing import Any

from adjoint.backends.llvm.kernels import arithmetic, c_api, complex_arithmetic, objects, other_dtypes, tables, ties
from adjoint.backends.llvm.kernels.low_level import Module
from adjoint.backends.llvm.kernels.partials import write_complex_partials, write_partials

_MODULES = c_api, tables, ties, objects, arithmetic
_FOR_OTHER_DTYPES = complex_arithmetic, other_dtypes


class _Unqualified(ast.NodeTransformer):
    """`c.FLOAT` becomes `FLOAT`, so all the modules share one space of names."""

    def visit_Attribute(self, node: ast.Attribute) -> ast.expr:
        return ast.Name(node.attr)


def translate(exported: list[str]) -> tuple[str, dict[Any, int]]:
    """The LLVM text, and for the name of each primitive with native partials the number of its first."""
    written, first_partials = write_partials()
    modules: tuple[Any, ...] = _MODULES
    if hasattr(other_dtypes, exported[0]):
        modules, written = modules + _FOR_OTHER_DTYPES, written + "\n" + write_complex_partials(first_partials)
    trees = [*(ast.parse(inspect.getsource(module)) for module in modules), ast.parse(written)]
    functions = {node.name: node for tree in trees for node in tree.body if isinstance(node, ast.FunctionDef)}
    integers = {item for module in modules for item in vars(module).items() if isinstance(item[1], int)}
    assert len(dict(integers)) == len(integers), "two of the kernels' constants have one name"
    numbers = {name: value for name, value in integers if type(value) is int}
    module = Module([_Unqualified().visit(node) for node in functions.values()], numbers)
    return module.text(exported), first_partials

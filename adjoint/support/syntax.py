"""Syntax trees of whole files, and the parts of them that cover a line. Files are long, so nobody walks all of one."""

from __future__ import annotations

import ast
import functools
import warnings
from collections.abc import Iterator
from typing import Any


def compile_quietly(text: str | ast.Module, flags: int, file: str = "<source>") -> Any:
    """None if it is no Python. Whatever the text deserves to be warned of, its import has warned of."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return compile(text, file, "exec", flags | ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
    except (SyntaxError, ValueError):
        return None


@functools.lru_cache(maxsize=64)
def tree_of(text: str) -> ast.Module | None:
    """It is shared, and must not be changed."""
    tree: ast.Module | None = compile_quietly(text, ast.PyCF_ONLY_AST)
    return tree


def first_line(node: Any) -> int:
    return min([node.lineno, *(decorator.lineno for decorator in getattr(node, "decorator_list", ()))])


def statements_at(scope: ast.Module | ast.ClassDef, line: int) -> Iterator[tuple[ast.AST, ast.stmt]]:
    """The statements of a module or of its classes that cover a line, each after the node that it stands in."""
    for statement in scope.body:
        if line <= (statement.end_lineno or line) and first_line(statement) <= line:
            if isinstance(statement, ast.ClassDef) and line > first_line(statement.body[0]):
                yield from statements_at(statement, line)
            else:
                yield scope, statement

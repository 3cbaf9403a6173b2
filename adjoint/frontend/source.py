"""Finds the syntax tree of a code object, and checks that it is the one that is running."""

from __future__ import annotations
import __future__

import ast
import contextlib
import copy
import functools
import linecache
import types
from collections.abc import Iterator
from typing import Any

import gast

from adjoint.frontend.bytecode import identical, nested_codes, same_but_for_lines, same_code
from adjoint.frontend.cells import TIMED_FILES, timed_cells
from adjoint.support.errors import SourceError
from adjoint.support.fingerprint import is_own_and_unchanged
from adjoint.support.originals import original_of
from adjoint.support.position import Position, running_shell
from adjoint.support.syntax import compile_quietly, first_line, statements_at, tree_of

_FUTURES = __future__.annotations.compiler_flag


def find_definition(code: types.CodeType, namespace: dict[str, Any]) -> Any:
    """The gast `FunctionDef` or `Lambda` from which `code` was compiled."""
    return gast.ast_to_gast(find_syntax(code, namespace))


def find_syntax(code: types.CodeType, namespace: dict[str, Any]) -> Any:
    """The same as a tree of the `ast` module, which may be shared and must not be changed."""
    code = original_of(code)
    return _with_sets_in_order(_find(code, namespace), code)


def _with_sets_in_order(node: Any, code: types.CodeType) -> Any:
    """CPython turns the set in `for k in {7, 15}` into a constant, which has another order than that set would have."""
    folded = {one: one for inner in (code, *nested_codes(code)) for one in inner.co_consts if type(one) is frozenset}
    for loop in ast.walk(node := copy.deepcopy(node)) if folded else ():
        if isinstance(loop, ast.For | ast.comprehension) and isinstance(loop.iter, ast.Set):
            with contextlib.suppress(ValueError, TypeError, KeyError):
                members = {member: member for member in ast.literal_eval(loop.iter)}
                ordered = tuple(members[member] for member in folded[frozenset(members)])
                loop.iter = ast.copy_location(ast.Constant(ordered), loop.iter)  # type: ignore[arg-type]
    return node


def _find(code: types.CodeType, namespace: dict[str, Any]) -> Any:
    found_text, file = False, code.co_filename
    for lines in _texts(file, namespace):
        found_text = True
        node = _parse_alone(code, lines)
        if node and (is_own_and_unchanged(file) or _compiles_alone(node, code, namespace)):
            return node
        if is_own_and_unchanged(file) or _compiles_to("".join(lines), code):
            node = node or definition_of(code, _definitions_at("".join(lines), code.co_firstlineno))
            if node is not None:
                return node
    # Under a name that is no file's, Python may remember another text: that of `python -c`, or of the globals' module.
    if found_text and not file.startswith("<") and code.co_name != "<module>":
        raise SourceError(
            f"the source of {code.co_qualname} no longer matches the function that is running",
            f"{code.co_filename} has changed since it was imported: reload the module or restart Python.",
            Position(code.co_filename, code.co_firstlineno, code.co_name),
        )
    raise SourceError(
        f"the source of {code.co_qualname} cannot be found ({code.co_filename} is not a file)",
        "Define the function in a file or a notebook cell, not through exec, `python -c` or the plain prompt.",
    )


def find_moved(code: types.CodeType, namespace: dict[str, Any]) -> types.CodeType | None:
    """The code that a function's file gives for it now, if it does the same and only stands on other lines.

    That happens when the file is edited elsewhere. IPython's `%autoreload` also compiles an edited function apart from
    its file, from text that `ast.unparse` prints, and a new one with no file name at all.
    """
    flags = code.co_flags & _FUTURES
    for file in _homes(code.co_filename, namespace):
        for text in map("".join, _texts(file, namespace)):
            tree = tree_of(text)
            written, printed = compile_quietly(text, flags, file), tree and compile_quietly(ast.unparse(tree), flags)
            for twins in zip(nested_codes(written), nested_codes(printed)) if written and printed else ():
                if any(same_but_for_lines(code, twin) for twin in twins) and twins[0].co_name == code.co_name:
                    return twins[0]
    return None


def _homes(file: str, namespace: dict[str, Any]) -> Iterator[str]:
    if file in TIMED_FILES:
        yield from timed_cells()
    elif file != "<string>":
        yield file
    elif running_shell() and isinstance(namespace.get("__file__"), str):
        yield namespace["__file__"]


def _texts(file: str, namespace: dict[str, Any]) -> Iterator[list[str]]:
    """The text that Python remembers for a file, then the one on disk if that is newer."""
    if file.startswith("<frozen ") and isinstance(namespace.get("__file__"), str):
        file = namespace["__file__"]
    remembered = linecache.getlines(file, namespace)
    if remembered:
        yield remembered
    linecache.checkcache(file)
    current = linecache.getlines(file, namespace)
    if current and current is not remembered:
        yield current


@functools.lru_cache(maxsize=64)
def _codes(text: str, flags: int) -> dict[tuple[str, int], list[types.CodeType]]:
    """A text, compiled afresh: its code objects by name and first line."""
    found: dict[tuple[str, int], list[types.CodeType]] = {}
    for code in nested_codes(top) if (top := compile_quietly(text, flags)) else ():
        found.setdefault((code.co_name, code.co_firstlineno), []).append(code)
    return found


def _compiles_alone(node: Any, code: types.CodeType, namespace: dict[str, Any]) -> bool:
    """Whether a function or method gives this very code without the rest of its file, which may be long."""
    *classes, _ = code.co_qualname.split(".")
    if not all(map(str.isidentifier, classes)):
        return False
    # CPython compiles a call of an attribute of an imported name in another way.
    names = {name for inner in (code, *nested_codes(code)) for name in inner.co_names}
    imports = [f"import {name}" for name in names if type(namespace.get(name)) is types.ModuleType]
    tree = compile_quietly("\n".join([*imports, f"class {classes[-1] if classes else '_'}: pass"]), ast.PyCF_ONLY_AST)
    if tree is None:
        return False
    (tree.body[-1] if classes else tree).body[-1] = node
    top = compile_quietly(tree, code.co_flags & _FUTURES)
    return bool(top) and any(identical(code, candidate) for candidate in nested_codes(top))


def _compiles_to(text: str, code: types.CodeType) -> bool:
    candidates = _codes(text, code.co_flags & _FUTURES).get((code.co_name, code.co_firstlineno), [])
    return any(same_code(code, candidate) for candidate in candidates)


def _definitions_at(text: str, line: int) -> list[Any]:
    tree, kinds = tree_of(text), (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
    nodes = (node for _, statement in statements_at(tree, line) for node in ast.walk(statement)) if tree else ()
    return [node for node in nodes if isinstance(node, kinds) and first_line(node) == line]


def _parse_alone(code: types.CodeType, lines: list[str]) -> Any:
    """A `def` from its own lines, which is much quicker than from a long file.

    It ends before a line that is not indented further. Where such a line is inside a string or brackets, what comes
    before it does not parse, and this gives None.
    """
    start = code.co_firstlineno - 1
    if code.co_name == "<lambda>" or start >= len(lines):
        return None
    depth = len(lines[start]) - len(lines[start].lstrip())
    end = max(start + 1, *(line or 0 for _, _, line in code.co_lines()))
    while end < len(lines) and (lines[end][: depth + 1].isspace() or lines[end].lstrip()[:1] in ("", "#")):
        end += 1
    above = "\n" * (start - 1) + "if 1:\n" if depth else "\n" * start
    tree = compile_quietly(above + "".join(lines[start:end]), ast.PyCF_ONLY_AST)
    node = tree and tree.body and (tree.body[0].body[0] if depth else tree.body[0])
    # A form feed counts as space, but starts the indentation again.
    whole = isinstance(node, ast.FunctionDef) and "\f" not in "".join(lines[start : end + 1])
    return node if whole and (node.name, first_line(node)) == (code.co_name, code.co_firstlineno) else None


def definition_of(code: types.CodeType, nodes: list[Any]) -> Any:
    """Which of the definitions that start on a code object's line is its own."""
    nodes = [node for node in nodes if getattr(node, "name", "<lambda>") == code.co_name]
    if len(nodes) > 1:
        spans = [span for span in code.co_positions() if None not in span and span[2:] != (0, 0)]
        nodes = [node for node in nodes if (all(_holds(node.body, s) for s in spans) if spans else _gives(node, code))]
    return max(nodes, key=lambda node: node.col_offset, default=None)


def _gives(node: Any, code: types.CodeType) -> bool:
    """Whether a lambda compiles to this code. Python 3.12 records no columns for one that returns a constant."""
    top = compile_quietly(ast.unparse(node if isinstance(node, ast.Lambda) else gast.gast_to_ast(node)), 0)
    own = [constant for constant in top.co_consts if isinstance(constant, types.CodeType)] if top else []
    return bool(own) and same_but_for_lines(code, own[-1])


def _holds(node: Any, span: tuple[Any, ...]) -> bool:
    line, end_line, start, end = span
    return bool(
        (node.lineno, node.col_offset) <= (line, start) and (end_line, end) <= (node.end_lineno, node.end_col_offset)
    )

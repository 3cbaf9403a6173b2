"""Finds the syntax tree of a code object, and checks that it is the one that is running."""

from __future__ import annotations
import __future__

import ast
import dis
import functools
import linecache
import types
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import gast

from adjoint.errors import SourceError
from adjoint.ir.position import Position

_FUTURES = __future__.annotations.compiler_flag


@dataclass(frozen=True, slots=True)
class _Module:
    """One text, compiled afresh: its definitions by first line, and its code objects by name and first line."""

    definitions: dict[int, list[Any]]
    codes: dict[tuple[str, int], list[types.CodeType]]


def find_definition(code: types.CodeType, namespace: dict[str, Any]) -> Any:
    """The gast `FunctionDef` or `Lambda` from which `code` was compiled."""
    found_text = False
    for text in _texts(code.co_filename, namespace):
        found_text = True
        module = _parse(text, code.co_filename, code.co_flags & _FUTURES)
        candidates = module.codes.get((code.co_name, code.co_firstlineno), []) if module else []
        if module and any(_same_code(code, candidate) for candidate in candidates):
            node = definition_of(code, module.definitions.get(code.co_firstlineno, []))
            if node is not None:
                return gast.ast_to_gast(node)
    if found_text:
        raise SourceError(
            f"the source of {code.co_qualname} no longer matches the function that is running",
            f"{code.co_filename} has changed since it was imported: reload the module or restart Python.",
            Position(code.co_filename, code.co_firstlineno, code.co_name),
        )
    raise SourceError(
        f"the source of {code.co_qualname} cannot be found ({code.co_filename} is not a file)",
        "Define the function in a file or a notebook cell, not through exec, `python -c` or the plain prompt.",
    )


def _texts(file: str, namespace: dict[str, Any]) -> Iterator[str]:
    """The text that Python remembers for a file, then the one on disk if that is newer."""
    if file.startswith("<frozen ") and isinstance(namespace.get("__file__"), str):
        file = namespace["__file__"]
    remembered = linecache.getlines(file, namespace)
    if remembered:
        yield "".join(remembered)
    linecache.checkcache(file)
    current = linecache.getlines(file, namespace)
    if current and current is not remembered:
        yield "".join(current)


@functools.lru_cache(maxsize=64)
def _parse(text: str, file: str, flags: int) -> _Module | None:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            tree = ast.parse(text, file)
            top = compile(tree, file, "exec", flags | ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
    except (SyntaxError, ValueError):
        return None
    module = _Module({}, {})
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef | ast.Lambda):
            module.definitions.setdefault(first_line(node), []).append(node)
    for code in nested_codes(top):
        module.codes.setdefault((code.co_name, code.co_firstlineno), []).append(code)
    return module


def first_line(node: Any) -> int:
    return min([node.lineno, *(decorator.lineno for decorator in getattr(node, "decorator_list", ()))])


def nested_codes(code: types.CodeType) -> Iterator[types.CodeType]:
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield constant
            yield from nested_codes(constant)


def definition_of(code: types.CodeType, nodes: list[Any]) -> Any:
    """Which of the definitions that start on a code object's line is its own."""
    nodes = [node for node in nodes if getattr(node, "name", "<lambda>") == code.co_name]
    if len(nodes) > 1:
        spans = [span for span in code.co_positions() if None not in span and span[2:] != (0, 0)]
        nodes = [node for node in nodes if spans and all(_holds(node.body, span) for span in spans)]
    return max(nodes, key=lambda node: node.col_offset, default=None)


def _holds(node: Any, span: tuple[Any, ...]) -> bool:
    line, end_line, start, end = span
    return bool(
        (node.lineno, node.col_offset) <= (line, start) and (end_line, end) <= (node.end_lineno, node.end_col_offset)
    )


def _same_code(running: types.CodeType, compiled: types.CodeType) -> bool:
    if running == compiled and repr(running.co_consts) == repr(compiled.co_consts):
        return True
    # pytest rewrites `assert` statements, so the lines that hold one cannot be compared.
    codes = [running, *nested_codes(running)]
    skipped = {i.positions.lineno for code in codes for i in _instructions(code) if str(i.argval).startswith("@py")}
    return _fingerprint(running, skipped) == _fingerprint(compiled, skipped)


def _instructions(code: types.CodeType) -> list[Any]:
    return list(dis.get_instructions(code))


# What differs between two compilations of one text: a notebook compiles statement by statement, and whether a name
# was imported in the same unit decides how its attributes are called.
_NOISE = {"PUSH_NULL", "EXTENDED_ARG", "NOP", "RESUME", "PRECALL", "NOT_TAKEN"}
_SYNONYMS = {"LOAD_METHOD": "LOAD_ATTR", "LOAD_FAST_CHECK": "LOAD_FAST"}


def _fingerprint(code: types.CodeType, skipped: set[Any]) -> list[Any]:
    """What a code object does, in terms that do not depend on how it was compiled."""
    count = code.co_argcount + code.co_kwonlyargcount
    items: list[Any] = [code.co_varnames[:count], code.co_argcount, code.co_posonlyargcount, code.co_freevars]
    instructions = _instructions(code)
    targets = {i.offset: i.positions.lineno for i in instructions}
    for i in instructions:
        if i.opname in _NOISE or i.positions.lineno in skipped:
            continue
        if i.opcode in dis.hasjrel:
            items.append(None if skipped else (i.opname, targets.get(i.argval)))
        elif isinstance(i.argval, types.CodeType):
            items.append(_fingerprint(i.argval, skipped))
        else:
            operand = sorted(map(repr, i.argval)) if isinstance(i.argval, frozenset) else repr(i.argval)
            items.append((_SYNONYMS.get(i.opname, i.opname), operand, i.positions.lineno))
    return [item for item in items if item is not None]

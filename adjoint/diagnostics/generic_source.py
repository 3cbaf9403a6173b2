"""Prints the generic versions of a function and of the user's functions that it names, as a module."""

from __future__ import annotations

import ast
import keyword
import textwrap
import types
from collections.abc import Iterator
from typing import Any

from adjoint.frontend.bytecode import nested_codes
from adjoint.frontend.source import find_syntax
from adjoint.generic.core.rewriter import Rewriter
from adjoint.generic.core.versions import enclosing_class
from adjoint.support.errors import SourceError
from adjoint.support.ownership import Owner, owner_of
from adjoint.support.position import Position

_WRAPPED = "__wrapped__", "__func__", "func", "fget", "function"


def _reference(name: str) -> ast.expr:
    kernels = ast.Name("kernels")
    if keyword.iskeyword(name):
        return ast.Call(ast.Name("getattr"), [kernels, ast.Constant(name)], [])
    return ast.Attribute(kernels, name)


def _functions(roots: list[Any]) -> Iterator[types.FunctionType]:
    """The user's functions among the roots, and those of the same modules that they name, methods included."""
    pending, seen = list(roots), set()
    modules: set[str] = set()
    for thing in pending:
        if id(thing) in seen:
            continue
        seen.add(id(thing))
        if isinstance(thing, type):
            pending += [*vars(thing).values(), *thing.__bases__] if thing.__module__ in modules else []
        elif not isinstance(thing, types.FunctionType):
            if callable(thing) or isinstance(thing, property | classmethod):
                pending += [getattr(thing, name) for name in _WRAPPED if hasattr(thing, name)]
        elif owner_of(thing) is Owner.USER and (not modules or thing.__module__ in modules):
            modules.add(thing.__module__)
            yield thing
            names = tuple(name for code in (thing.__code__, *nested_codes(thing.__code__)) for name in code.co_names)
            pending += [thing.__globals__[name] for name in names if name in thing.__globals__]


def generic_source(roots: list[Any], problem: str, position: Position | None) -> str:
    """The text is for reading: a generic version shares its original's globals, and is made when that is called."""
    where = f" ({position.place})" if position else ""
    head = (
        f"This call runs as generic code, because {problem}{where}. Each function is rewritten when it is first called."
    )
    parts = [textwrap.fill(" ".join(head.split()), 118, initial_indent="# ", subsequent_indent="# ")]
    parts.append("from __future__ import annotations\nfrom adjoint.generic.entry import kernels\n")
    for function in _functions(roots):
        code = function.__code__
        try:
            node = find_syntax(code, function.__globals__)
        except SourceError:
            continue
        rewriter = Rewriter(_reference, enclosing_class(code))
        bare: dict[str, Any] = {} if isinstance(node, ast.Lambda) else {"decorator_list": []}
        made = ast.fix_missing_locations(ast.copy_location(rewriter.copy(node, **bare), node))
        place = Position(code.co_filename, code.co_firstlineno, "").place
        parts.append(f"\n# {' '.join(f'{place}  {code.co_qualname}'.split())}\n{ast.unparse(made)}\n")
    return "\n".join(parts)

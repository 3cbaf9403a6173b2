"""Reads from their source which attributes the plainest `__lt__` and `__hash__` methods go by."""

from __future__ import annotations

import ast
import types
from collections.abc import Collection
from typing import Any

from adjoint.frontend.source import find_syntax
from adjoint.specialize.core.context import Context
from adjoint.specialize.core.entry import Fixed
from adjoint.specialize.core.lookup import find_member, has_special, is_descriptor
from adjoint.support.errors import SourceError


def compared(cx: Context, classes: Collection[type]) -> tuple[list[str], bool] | None:
    """For `return self.a < other.a`, or the same with `>` or tuples: the names, and whether the greater come first."""
    match _returned(cx, classes, "__lt__"):
        case [first, second], ast.Compare(left=left, ops=[ast.Lt() | ast.Gt() as relation], comparators=[right]):
            names = _attributes(classes, first, left)
            if names and type(left) is type(right) and names == _attributes(classes, second, right):
                return names, isinstance(relation, ast.Gt)
    return None


def hashed(cx: Context, cls: type) -> tuple[list[str], bool] | None:
    """For `return hash(self.a)`, or the same with a tuple: the names, and whether they are in one."""
    match _returned(cx, [cls], "__hash__"):
        case [first], ast.Call(func=ast.Name(id="hash"), args=[argument], keywords=[]):
            method = find_member(cls, "__hash__")
            if "hash" not in (*method.__globals__, *method.__code__.co_freevars):
                names = _attributes([cls], first, argument)
                return (names, isinstance(argument, ast.Tuple)) if names else None
    return None


def _returned(cx: Context, classes: Collection[type], name: str) -> tuple[list[str], Any] | None:
    """The parameters and the result of a method that all the classes share, and that has one statement."""
    method, *others = {find_member(cls, name) for cls in classes}
    if others or not isinstance(method, types.FunctionType):
        return None
    for cls in classes:
        cx.entry.guard(f"{{}}.{name}.__code__ is {{}}", Fixed(cls), Fixed(method.__code__))
    try:
        node = find_syntax(method.__code__, method.__globals__)
    except SourceError:
        return None
    match getattr(node, "body", None):
        case [ast.Return(value=result)] | [ast.Expr(value=ast.Constant()), ast.Return(value=result)]:
            return [arg.arg for arg in (*node.args.posonlyargs, *node.args.args)], result
    return None


def _attributes(classes: Collection[type], variable: str, node: ast.expr) -> list[str] | None:
    """Those of a variable that an expression is made of, if reading them runs no code."""
    names = []
    for part in node.elts if isinstance(node, ast.Tuple) else [node]:
        match part:
            # A private name would have to be mangled.
            case ast.Attribute(value=ast.Name(id=owner), attr=name) if owner == variable and not name.startswith("__"):
                names.append(name)
            case _:
                return None
    held = [find_member(cls, name) for cls in classes for name in names]
    is_computed = any(is_descriptor(one) and not isinstance(one, types.MemberDescriptorType) for one in held)
    is_intercepted = any(has_special(cls, name) for cls in classes for name in ("__getattr__", "__getattribute__"))
    return None if is_computed or is_intercepted else names

"""Keeps on disk that a call runs as generic code, as the guards of the attempt that gave up on it.

Those guards name the program's own functions, classes and modules, so each is stored as a *sketch*: its name, or a
digest of its code. In another process, the object that a guard compares with one takes its place if it has the same
sketch. That proves less than a description of the call does. It is enough, since generic code is right for any call.
"""

from __future__ import annotations

import ast
import enum
import functools
import json
import sys
import types
from typing import Any

from adjoint.cache import store
from adjoint.cache.objects import Uncacheable, code_digest, decode, encode
from adjoint.runtime.objects.guards import Guards, is_same
from adjoint.support.fingerprint import key_for

# What a class holds under the name of a function, and where that has the function.
_HOLDERS = {staticmethod: "__func__", classmethod: "__func__", property: "fget", functools.cached_property: "func"}


def sketch(thing: Any) -> Any:
    """JSON that is the same for the corresponding object of another process."""
    cls = type(thing)
    try:
        return ["exact", encode(thing, {})]
    except Uncacheable:
        pass
    if cls is types.CodeType:
        return ["code", code_digest(thing)]
    if issubclass(cls, types.ModuleType):
        return ["module", vars(thing).get("__name__")]
    if cls is dict and type(name := thing.get("__name__")) is str:
        return ["globals", name]
    if cls is types.FunctionType or issubclass(cls, type):
        return ["member", str(thing.__module__), thing.__qualname__]
    if cls in (tuple, list):
        return [cls.__name__, *map(sketch, thing)]
    if cls in (set, frozenset):
        return [cls.__name__, *sorted(map(sketch, thing), key=repr)]
    return ["instance", sketch(cls), sketch(thing._name_) if issubclass(cls, enum.Enum) else None]


def _found(drawn: Any) -> Any:
    """The object that a sketch names. No module of the user's is imported for it."""
    match drawn:
        case ["exact", data]:
            return decode(data, ())
        case ["module", name]:
            return sys.modules[name]
        case ["globals", name]:
            return vars(sys.modules[name])
        case ["member", module, path]:
            member = functools.reduce(lambda holder, name: vars(holder)[name], path.split("."), sys.modules[module])
            return getattr(member, _HOLDERS[type(member)]) if type(member) in _HOLDERS else member
        case ["list", *items]:
            return list(map(_found, items))
        case ["tuple", *items]:
            return tuple(map(_found, items))
    raise LookupError


class _Matching(ast.NodeTransformer):
    """Rewrites guards so that running them finds their constants."""

    def __init__(self, sketches: dict[str, Any]) -> None:
        self.sketches, self.constants = sketches, dict[str, Any]()
        self.inexact = {name for name, drawn in sketches.items() if drawn[0] != "exact"}

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        match node:
            case ast.Compare(left, [ast.Is() | ast.Eq()], [ast.Name(name)]) if name in self.inexact:
                return self._meeting(name, left)
        return self.generic_visit(node)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        match node:
            case ast.Call(ast.Name(test), [left, ast.Name(name)]) if self.sketches.get(test) == sketch(is_same):
                if name in self.inexact:
                    return self._meeting(name, left)
        return self.generic_visit(node)

    def _meeting(self, name: str, thing: ast.expr) -> ast.AST:
        return ast.Call(ast.Name("meets", ast.Load()), [ast.Constant(name), self.visit(thing)], [])

    def visit_Name(self, node: ast.Name) -> ast.AST:
        is_constant = node.id in self.sketches
        return ast.Call(ast.Name("constant", ast.Load()), [ast.Constant(node.id)], []) if is_constant else node

    def meets(self, name: str, thing: Any) -> bool:
        if name not in self.constants and sketch(thing) == self.sketches[name]:
            self.constants[name] = thing
        return name in self.constants

    def constant(self, name: str) -> Any:
        if name not in self.constants:
            self.constants[name] = _found(self.sketches[name])
        return self.constants[name]


def _restored(source: str, sketches: dict[str, Any], call: tuple[Any, ...]) -> Guards:
    """Guards for this process, which have yet to be tested. It raises `LookupError` if there are none."""
    matching = _Matching(sketches)
    tree = ast.fix_missing_locations(matching.visit(ast.parse(source)))
    namespace: dict[str, Any] = {"meets": matching.meets, "constant": matching.constant}
    exec(compile(tree, "<adjoint guards>", "exec"), namespace)
    if namespace["fetch"](*call) is None:
        raise LookupError
    return Guards(source, tuple((name, matching.constant(name)) for name in sketches))


class VerdictSlot:
    """The place for one verdict. The `label` need not tell all calls apart, since the guards do."""

    def __init__(self, label: Any) -> None:
        self._label = ascii(sketch(label))

    def load(self, *call: Any) -> tuple[list[Guards], Any] | None:
        if (key := key_for("verdict", self._label)) is None or (payload := store.read(key)) is None:
            return None
        guards, reason = json.loads(payload)
        try:
            return [_restored(source, sketches, call) for source, sketches in guards], decode(reason, ())
        except (LookupError, AttributeError, TypeError, Uncacheable, ImportError, RecursionError):
            return None

    def save(self, guards: list[Guards], reason: Any) -> None:
        try:
            drawn = [(source, {name: sketch(thing) for name, thing in constants}) for source, constants in guards]
        except RecursionError:
            return
        if key := key_for("verdict", self._label):
            store.write(key, json.dumps([drawn, encode(reason, {})]).encode())

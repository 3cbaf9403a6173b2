"""Lowers a code object's source to untyped IR."""

from __future__ import annotations

import inspect
import types
from typing import Any

import gast

from adjoint.frontend.expressions import expression
from adjoint.frontend.liveness import forget_dead_variables
from adjoint.frontend.scope import RESULT, Scope
from adjoint.frontend.source import find_definition, find_moved
from adjoint.frontend.statements import statements
from adjoint.ir.nodes import Block, Constant
from adjoint.ir.verifier import verify_untyped
from adjoint.support.errors import SourceError
from adjoint.support.immutable import immutable
from adjoint.support.settings import settings


@immutable
class Lowered:
    """A body that leaves its result in the variable `RESULT`. Closures share the variables `captured`."""

    code: types.CodeType
    body: Block
    captured: frozenset[str]

    def __post_init__(self) -> None:
        if settings.verify:
            verify_untyped(self.body)

    @property
    def is_generator(self) -> bool:
        return bool(self.code.co_flags & inspect.CO_GENERATOR)


# By identity, since code objects from different files can be equal. An entry keeps its code object alive.
_lowered: dict[int, tuple[types.CodeType, Lowered]] = {}


def lower(code: types.CodeType, namespace: dict[str, Any]) -> Lowered:
    if id(code) not in _lowered:
        try:
            _lowered[id(code)] = code, _lower(code, find_definition(code, namespace))
        except SourceError:
            if (moved := find_moved(code, namespace)) is None:
                raise
            _lowered[id(code)] = code, _lower(moved, find_definition(moved, namespace))
    return _lowered[id(code)][1]


def define(lowered: Lowered) -> None:
    """Give a body to a code object that has no source."""
    _lowered[id(lowered.code)] = lowered.code, lowered


def define_from(code: types.CodeType, node: Any) -> None:
    """The same from the gast tree that it was compiled from."""
    define(_lower(code, node))


def _lower(code: types.CodeType, node: Any) -> Lowered:
    scope = Scope(code, node)
    with scope.at(node), scope.labeled("return"):
        if isinstance(node, gast.Lambda):
            scope.set(RESULT, expression(scope, node.body))
        elif isinstance(node.body[-1], gast.Return):
            statements(scope, node.body[:-1])
            scope.set(RESULT, expression(scope, node.body[-1].value))
        else:
            statements(scope, node.body)
            scope.set(RESULT, Constant(None))
    forget_dead_variables(scope.block)
    return Lowered(code, scope.block, frozenset(scope.captured))

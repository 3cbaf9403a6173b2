"""Writes down all that the passes after the specialiser can see of a program.

Callees, folded globals and argument types need no record of their own: they are in the typed IR. Anything that cannot
be written down in full raises `Uncacheable`.
"""

from __future__ import annotations

import dataclasses
import functools
import types
from typing import Any

import numpy as np

from adjoint.cache.objects import Uncacheable, encode
from adjoint.errors import AdjointError
from adjoint.ir.kinds import Request
from adjoint.ir.nodes import Block, Constant, Function, Op, Value
from adjoint.ir.position import Position
from adjoint.ir.rules import Rule
from adjoint.ir.types import Array, Object, Scalar, Stack
from adjoint.library.registry import Owner, owner_of
from adjoint.rules.registry import PARTIALS, PRIMITIVES
from adjoint.runtime.naming import public_name

_RECORDS = Function, Block, Op, Position, Request, Rule, Scalar, Array, Stack, Object
# As constants, these are only passed on, called or named in messages. No pass looks inside one.
_OPAQUE = (
    type, types.FunctionType, types.BuiltinFunctionType, types.ModuleType, types.MethodDescriptorType,
    types.WrapperDescriptorType, types.EllipsisType, np.ufunc,
)  # fmt: skip


@functools.cache
def _fields(cls: type) -> list[str]:
    return [field.name for field in dataclasses.fields(cls)]


class Description:
    """`words` are equal for equal programs, and then so is the meaning of each place in `constants`."""

    def __init__(self, *things: Any) -> None:
        self.words: list[Any] = []
        self.constants: list[Any] = []
        # The place of each object in `constants`, by its identity.
        self.places: dict[int, int] = {}
        self._numbers: dict[int, tuple[int, Any]] = {}
        self._add(things)
        self._add_rules()

    def _add(self, thing: Any) -> None:
        cls, words = type(thing), self.words
        if cls is str or cls is bool or thing is None:
            words.append(thing)
        elif cls is list or cls is tuple:
            words.append((cls.__name__, len(thing)))
            for item in thing:
                self._add(item)
        elif cls is dict:
            self._add(["dict", *thing.items()])
        elif cls is frozenset and all(type(item) is int for item in thing):
            words.append(("frozenset", sorted(thing)))
        elif cls is Constant:
            words.append(("constant", str(thing.type), thing.name))
            if thing.is_scalar:
                self._add(thing.value)
            else:
                self._add_constant(thing.value)
        elif id(thing) in self._numbers:
            words.append(("again", self._numbers[id(thing)][0]))
        elif cls is Value:
            self._numbers[id(thing)] = len(self._numbers), thing
            words.append(("value", str(thing.type), thing.name))
        elif cls in _RECORDS:
            self._numbers[id(thing)] = len(self._numbers), thing
            words.append((cls.__name__,))
            for name in _fields(cls):
                self._add(getattr(thing, name))
        elif isinstance(thing, AdjointError):
            self._add([cls, thing.problem, thing.advice, thing.position])
        else:
            words.append(encode(thing, {}))

    def _add_constant(self, thing: Any) -> None:
        if id(thing) not in self.places:
            self.places[id(thing)] = len(self.constants)
            self.constants.append(thing)
            try:
                self.words.append(encode(thing, {}))
            except Uncacheable:
                if not isinstance(thing, _OPAQUE):
                    raise
                self.words.append(("opaque", type(thing).__name__, public_name(thing)))
        self.words.append(("object", self.places[id(thing)]))

    def _add_rules(self) -> None:
        """Derivative rules are read after the specialiser has run, so they are not in the IR."""
        for key, partials in PARTIALS.items():
            self.words.append((getattr(key, "__name__", key), *map(_rule, partials)))
        for name, primitive in PRIMITIVES.items():
            self.words.append((name, *map(_rule, (*primitive.tangents, *primitive.cotangents))))


def _rule(rule: Any, depth: int = 0) -> Any:
    """One of adjoint's own rules, whose source is in every key, and what it has captured."""
    if not isinstance(rule, types.FunctionType):
        return encode(rule, {})
    code = rule.__code__
    if owner_of(code) is not Owner.ADJOINT or depth > 8:
        raise Uncacheable
    captured = *(cell.cell_contents for cell in rule.__closure__ or ()), *(rule.__defaults__ or ())
    return rule.__module__, code.co_firstlineno, *(_rule(item, depth + 1) for item in captured)

"""Writes down all that the passes after the specializer can see of a program.

Callees, folded globals and argument types need no record of their own: they are in the typed IR. Anything that cannot
be written down in full raises `Uncacheable`.
"""

from __future__ import annotations

import functools
import types
from typing import Any

import numpy as np

from adjoint.cache.objects import Uncacheable, encode, is_exported
from adjoint.ir.nodes import Block, Constant, Function, Op, Value
from adjoint.ir.operations import Request
from adjoint.ir.rule_parts import Rule
from adjoint.ir.types import Array, Object, Scalar, Stack
from adjoint.primitives.registry import USER_RULES
from adjoint.support.errors import AdjointError
from adjoint.support.naming import public_name
from adjoint.support.position import Position

_RECORDS = Function, Block, Position, Request, Rule
_TYPES = Scalar, Array, Stack, Object
_spelt = functools.cache(repr)
# The place of a value in the program gives its `op`, and the order of its `serial`.
_VALUE_PARTS = [name for name in Value.__slots__ if name not in ("op", "serial")]
# As constants, these are only passed on, called or named in messages. No pass looks inside one.
_OPAQUE = (
    type, types.FunctionType, types.BuiltinFunctionType, types.ModuleType, types.MethodDescriptorType,
    types.WrapperDescriptorType, types.EllipsisType, np.ufunc,
)  # fmt: skip


class Program:
    def __init__(self, *things: Any) -> None:
        self.words: list[Any] = []
        self.constants: list[Any] = []
        self.places: dict[int | str, int] = {}
        self._numbers: dict[int, tuple[int, Any]] = {}
        if any(is_exported(function) for function, _ in USER_RULES.values()):
            # Our own rules, which are compiled after the specializer has run, may call that function.
            raise Uncacheable
        self._add(things)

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
        elif cls in _TYPES:
            words.append((_spelt(thing),))
        elif cls is Constant:
            self._add_value(thing)
            if thing.is_scalar:
                self._add(thing.value)
            else:
                self._add_constant(thing.value)
        elif id(thing) in self._numbers:
            words.append(("again", self._numbers[id(thing)][0]))
        elif cls is Value:
            self._numbers[id(thing)] = len(self._numbers), thing
            self._add_value(thing)
        elif isinstance(thing, Op):
            self._numbers[id(thing)] = len(self._numbers), thing
            words.append((cls.__name__,))
            for part in (thing.args, thing.results, thing.blocks, thing.position, thing.attributes()):
                self._add(part)
        elif cls in _RECORDS:
            self._numbers[id(thing)] = len(self._numbers), thing
            words.append((cls.__name__,))
            for name in cls.__dataclass_fields__:
                self._add(getattr(thing, name))
        elif isinstance(thing, AdjointError):
            self._add([cls, thing.problem, thing.advice, thing.position])
        else:
            words.append(encode(thing, {}))

    def _add_value(self, value: Value) -> None:
        self.words.append((type(value).__name__,))
        for name in _VALUE_PARTS:
            self._add(getattr(value, name))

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

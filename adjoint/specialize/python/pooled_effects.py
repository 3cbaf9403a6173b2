"""Random draws, printing, logging and warnings in a program with pools, which must be able to start again."""

from __future__ import annotations

import functools
import random
import sys
import warnings
from typing import NoReturn

import numpy as np

from adjoint.ir.operations import Role
from adjoint.ir.types import INT, OBJECT
from adjoint.library.python import pooled as library
from adjoint.runtime.objects.pools import Printout
from adjoint.runtime.objects.structure import is_record_class
from adjoint.specialize.core import lattice
from adjoint.specialize.core.context import Context
from adjoint.specialize.core.entry import Fixed
from adjoint.specialize.core.intrinsic_table import pooled_intrinsic
from adjoint.specialize.core.lookup import defines
from adjoint.specialize.core.signals import Decline, Unpoolable
from adjoint.specialize.core.values import (
    NONE,
    Abstract,
    Choice,
    Const,
    Dynamic,
    Number,
    Ref,
    Row,
    Struct,
    Typed,
    bound_method,
    class_of,
)
from adjoint.specialize.heap import boxing
from adjoint.specialize.pools import memory, symbols
from adjoint.specialize.python import pooled_values
from adjoint.support.suspicion import suspect

_ARRAY_LIKE = "__getitem__", "__array__", "__array_interface__", "__array_struct__"


@pooled_intrinsic(getattr, splits=2)
def _method_of_generator(cx: Context, owner: Abstract, name: Abstract) -> Abstract:
    if not isinstance(owner, Dynamic) or owner.cls is not random.Random or boxing.static(cx, name) != "random":
        raise Decline
    return bound_method(Const(random.Random.random), owner)


@pooled_intrinsic(random.Random._randbelow)  # type: ignore[attr-defined]
def _draw_below(cx: Context, generator: Abstract, bound: Abstract) -> Abstract:
    """With this, `choice` and `shuffle` are compiled from their source."""
    if class_of(generator) is not random.Random:
        raise Decline
    draw = random.Random._randbelow  # type: ignore[attr-defined]
    return boxing.foreign(cx, draw, [generator, bound], lattice.Leaf(INT, True), Role.COMPUTES)


def load() -> None:
    """Register the intrinsics for modules that take a while to import, which only some programs should wait for."""
    _load_numpy_random()
    if "logging" in sys.modules:
        _load_logging()
    if "statistics" in sys.modules:
        pooled_values.load_statistics()


@functools.cache
def _load_numpy_random() -> None:
    @pooled_intrinsic(np.random.seed)
    def _seed(cx: Context, seed: Abstract) -> Abstract:
        if class_of(seed) is not int:
            raise Decline
        return boxing.foreign(cx, np.random.seed, [seed], None, Role.COMPUTES)

    @pooled_intrinsic(np.random.Generator.shuffle, np.random.RandomState.shuffle)
    def _shuffle(cx: Context, generator: Abstract, items: Abstract, /) -> Abstract:
        if class_of(items) is not list:
            raise Decline
        return cx.call_definition(library.shuffle, [generator, items], {})

    @pooled_intrinsic(np.random.Generator.choice, np.random.RandomState.choice)
    def _choice(cx: Context, generator: Abstract, items: Abstract, /, *, p: Abstract = NONE) -> Abstract:
        """NumPy makes an array of the items, which gives back as they are only those that it cannot look into."""
        item = cx.schema.type_of(items.family, "item") if isinstance(items, Row) and items.cls is list else None
        classes = [getattr(option, "cls", tuple) for option in lattice.options(item)] if item else [tuple]
        if not all(is_record_class(cls) and not any(defines(cls, name) for name in _ARRAY_LIKE) for cls in classes):
            raise Decline
        return cx.call_definition(library.choice, [generator, items, p], {})


@functools.cache
def _load_logging() -> None:
    import logging

    def log(level: int, cx: Context, logger: Abstract, /, *args: Abstract, **options: Abstract) -> None:
        """A message below the logger's level has no effect."""
        if not isinstance(logger, Ref) or logger not in cx.entry.origins:
            raise Decline
        path, thing = cx.entry.origins[logger]
        if type(thing) not in (logging.Logger, logging.RootLogger) or thing.isEnabledFor(level) or not args:
            raise Decline
        cx.entry.guard(f"not {{}}.isEnabledFor({level})", path)

    pooled_intrinsic(logging.Logger.debug, splits=1)(functools.partial(log, logging.DEBUG))
    pooled_intrinsic(logging.Logger.info, splits=1)(functools.partial(log, logging.INFO))


@pooled_intrinsic(print, splits=0)
def _print(cx: Context, *args: Abstract, **options: Abstract) -> Abstract:
    """The text is held back until the run is known to be the last."""
    if "file" in options or not all(_is_plain(cx, arg) for arg in (*args, *options.values())):
        raise Unpoolable("the program prints an object, or to a file")
    cx.columns.printout = cx.columns.printout or cx.entry.parameter(("{}()", Fixed(Printout)), None, OBJECT)
    return boxing.foreign(cx, Printout.add, [Dynamic(cx.columns.printout), *args], None, Role.DISCARDS, options)


def _is_plain(cx: Context, value: Abstract) -> bool:
    """Whether showing a value runs none of the user's code."""
    value = cx.force(value)
    if isinstance(value, Choice) or isinstance(value, Struct) and value.cls is tuple:
        return all(
            _is_plain(cx, part) for part in (value.options.values() if isinstance(value, Choice) else value.items)
        )
    return isinstance(value, Number | Typed) or class_of(value) in (*symbols.CLASSES, bool, int, float, type(None))


@pooled_intrinsic(warnings.warn, suspect, splits=0)
def _warn(cx: Context, *args: Abstract, **options: Abstract) -> NoReturn:
    """Most runs never get here. One that does is left to generic code."""
    memory.require_fallback(cx, "the program warns")
    memory.abandon(cx, "the program warns")

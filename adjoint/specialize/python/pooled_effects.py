"""Random draws, printing and warnings in a program with pools, which must be able to start again."""

from __future__ import annotations

import functools
import operator
import random
import warnings
from typing import Any, NoReturn

import numpy as np

from adjoint.ir.operations import Role
from adjoint.ir.types import FLOAT, INT, OBJECT
from adjoint.runtime.objects.pools import Printout
from adjoint.specialize.core import lattice
from adjoint.specialize.core.context import Context
from adjoint.specialize.core.entry import Fixed
from adjoint.specialize.core.intrinsic_table import pooled_intrinsic
from adjoint.specialize.core.signals import Decline, Unpoolable
from adjoint.specialize.core.values import (
    Abstract,
    Choice,
    Const,
    Dynamic,
    Number,
    Struct,
    Typed,
    bound_method,
    class_of,
)
from adjoint.specialize.heap import boxing
from adjoint.specialize.pools import memory, symbols
from adjoint.support.suspicion import suspect


@pooled_intrinsic(random.Random)
def _generator(cx: Context, seed: Abstract) -> Abstract:
    """A generator that the program seeds itself gives the same draws when the program runs again."""
    if class_of(seed) is not int:
        raise Decline
    return boxing.foreign(cx, random.Random, [seed], lattice.Boxed(random.Random), Role.COMPUTES)


@pooled_intrinsic(getattr, splits=2)
def _method_of_generator(cx: Context, owner: Abstract, name: Abstract) -> Abstract:
    if not isinstance(owner, Dynamic) or owner.cls is not random.Random or boxing.static(cx, name) != "random":
        raise Decline
    return bound_method(Const(random.Random.random), owner)


def _seed(function: Any, cx: Context, *args: Abstract) -> Abstract:
    if not args or class_of(args[-1]) is not int:
        raise Decline
    return boxing.foreign(cx, function, args, None, Role.COMPUTES)


pooled_intrinsic(random.Random.seed)(functools.partial(_seed, random.Random.seed))


@functools.cache
def load_numpy_random() -> None:
    """NumPy takes a while to import that module, which only a program with pools should wait for."""
    pooled_intrinsic(np.random.seed)(functools.partial(_seed, np.random.seed))


def _draw(method: Any, cx: Context, generator: Abstract, *args: Abstract) -> Abstract:
    """Other methods are compiled from their source, which draws with these."""
    if not isinstance(generator, Dynamic) or generator.cls is not random.Random:
        raise Decline
    if method in _WHOLE_DRAWS:
        return boxing.foreign(cx, method, [generator, *args], lattice.Leaf(INT, True), Role.COMPUTES)
    if method is random.Random.random:
        return boxing.foreign(cx, method, [generator, *args], lattice.Leaf(FLOAT, True), Role.COMPUTES)
    mean, spread = args if len(args) == 2 else (Const(0.0), Const(1.0))
    if len(args) not in (0, 2):
        raise Decline
    standard = boxing.foreign(cx, method, [generator, Const(0.0), Const(1.0)], lattice.Leaf(FLOAT, True), Role.COMPUTES)
    return cx.invoke(operator.add, mean, cx.invoke(operator.mul, standard, spread))


_WHOLE_DRAWS = random.Random.randrange, random.Random.randint, random.Random._randbelow  # type: ignore[attr-defined]
for _method in (*_WHOLE_DRAWS, random.Random.random, random.Random.gauss, random.Random.normalvariate):
    pooled_intrinsic(_method)(functools.partial(_draw, _method))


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
    if not cx.budget.limits:
        raise Unpoolable("the program warns")
    memory.abandon(cx, "the program warns")

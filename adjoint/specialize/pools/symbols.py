"""Strings and dates as integers, which columns can hold and which compare without Python."""

from __future__ import annotations

import datetime
import random
import sys

from adjoint.ir.builder import integer
from adjoint.ir.nodes import Constant, Value
from adjoint.ir.operations import Box, Foreign, Role
from adjoint.ir.types import INT, OBJECT
from adjoint.runtime.objects.pools import Symbols
from adjoint.specialize.core.context import Context
from adjoint.specialize.core.signals import Unpoolable
from adjoint.specialize.core.values import Abstract, Const, Dynamic, Row

# The index of such a `Row` is a number from `Symbols`, the ordinal of a date, or a whole number of days.
CLASSES = str, datetime.date, datetime.timedelta


def is_generator(cls: type | None) -> bool:
    """A field holds a random generator by its number too. Reading the field gives the object itself."""
    numpy_random = sys.modules.get("numpy.random")
    return (
        cls is random.Random or numpy_random is not None and cls in (numpy_random.Generator, numpy_random.RandomState)
    )


def table(cx: Context) -> Value:
    cx.columns.symbols = cx.columns.symbols or cx.entry.promise(OBJECT)
    return cx.columns.symbols


def numbered(cx: Context, value: Abstract) -> Row:
    """A value of one of `CLASSES` as a number."""
    match value:
        case Row():
            return value
        case Const(value=str()):
            return Row(integer(cx.schema.symbol(value.value)), str)
        case Dynamic(cls=type() as cls) if is_generator(cls) or cls is str and _is_free_of_floats(cx, value.value):
            return Row(cx.foreign(Symbols.number, [table(cx), value.value], [INT], Role.DISCARDS, pure=True)[0], cls)
    raise Unpoolable("text that may be made from a float is kept in an object")


def _is_free_of_floats(cx: Context, value: Value) -> bool:
    """Text that a float went into may stand for it as a key, which generic code watches for."""
    if isinstance(value, Constant) or value in cx.entry.paths and value.type == OBJECT:
        return True
    if value.type != OBJECT:
        return value.dtype.kind in "iub"
    return isinstance(value.op, Foreign | Box) and all(_is_free_of_floats(cx, arg) for arg in value.op.args)


def boxed(cx: Context, row: Row) -> Value:
    """The Python object for a `Row`. Any other than a string or a date would be real and pooled at once."""
    if row.cls not in CLASSES and not is_generator(row.cls):
        raise Unpoolable(f"a {row.cls.__name__} is passed to code that is not compiled")
    if row.cls is str or is_generator(row.cls):
        return cx.foreign(Symbols.thing, [table(cx), row.index], [OBJECT], Role.DISCARDS, pure=True)[0]
    make = datetime.date.fromordinal if row.cls is datetime.date else datetime.timedelta
    return cx.foreign(make, [row.index], [OBJECT], Role.DISCARDS, pure=True)[0]

"""Calls with `*` or `**` before a container in a pool."""

from __future__ import annotations

import itertools
from typing import Any

from adjoint.library.python import pooled as library
from adjoint.runtime.objects import syntax
from adjoint.specialize.core import lattice
from adjoint.specialize.core.context import Context
from adjoint.specialize.core.signals import Unpoolable
from adjoint.specialize.core.values import NONE, Abstract, Const, Row, make_tuple
from adjoint.specialize.pools import memory


def keywords(cx: Context, table: Row) -> Abstract:
    """A virtual dict with the same entries."""
    if table.cls is not dict or not cx.schema[table.family].names:
        raise Unpoolable("the names of a call's keywords are known only at run time")
    return cx.invoke(dict.copy, table)


def arguments(cx: Context, items: Row, count: int) -> list[Abstract]:
    """The items, for a callee that needs `count` of them. With 0 it leaves that open."""
    if not count:
        raise Unpoolable("the number of a call's arguments is known only at run time")
    unpacked: Any = cx.invoke(syntax.unpack, items, Const(count), NONE)
    return list(unpacked.items)


def call_with_all(cx: Context, function: Abstract, items: Row) -> Abstract | None:
    """`function(*items)`, for the functions that can take any number of arguments."""
    target = function.value if isinstance(function, Const) else None
    if target is itertools.chain:
        return cx.invoke(itertools.chain.from_iterable, items)
    if target is not zip:
        return None
    item = cx.schema.type_of(items.family, "item")
    if isinstance(item, lattice.Record) and issubclass(item.cls, tuple):
        memory.require_fallback(cx, "a list that is zipped may be empty")
        columns = []
        for k in range(len(item.items)):
            # Each column is made in a place of its own, and so keeps its own type.
            with cx.frames.setting(label=str(k)):
                columns.append(cx.call_definition(library.column, [items, Const(k)], {}))
        return cx.call_definition(library.each, [make_tuple(*columns)], {})
    return cx.call_definition(library.transposed, [items], {})

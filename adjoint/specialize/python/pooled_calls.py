"""Calls with `*` or `**` before a container in a pool."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable
from typing import Any

from adjoint.library.python import pooled as library
from adjoint.runtime.objects import syntax
from adjoint.specialize.core import control, exceptions, lattice
from adjoint.specialize.core.context import Context
from adjoint.specialize.core.signals import Unpoolable
from adjoint.specialize.core.values import NONE, Abstract, Const, Row, make_tuple
from adjoint.specialize.heap import boxing
from adjoint.specialize.pools import lists, memory
from adjoint.specialize.python import closures

# A call is compiled once for each number of arguments that its defaults allow.
MOST_COUNTS = 6


def keywords(cx: Context, table: Row) -> Abstract:
    """A virtual dict with the same entries."""
    if table.cls is not dict or not cx.schema[table.family].names:
        raise Unpoolable("the names of a call's keywords are known only at run time")
    return cx.invoke(dict.copy, table)


def spread(
    cx: Context, function: Abstract, items: Any, passing: tuple[str, ...], call: Callable[[Abstract], Abstract]
) -> Abstract:
    """`function(..., *items, ...)`. `call` compiles that with a tuple in place of the items."""
    target = known.value if passing == ("*",) and (known := boxing.constant(cx, function)) else None
    if target is itertools.chain:
        return cx.invoke(itertools.chain.from_iterable, items)
    if target is zip:
        return _zipped(cx, items)
    if not 0 < len(counts := closures.free_parameters(cx, function, passing)) <= MOST_COUNTS:
        raise Unpoolable("the number of a call's arguments is known only at run time")

    def with_count(count: int) -> Abstract:
        return call(cx.invoke(syntax.unpack, items, Const(count), NONE))

    size = lists.length(cx, items)
    is_wrong = cx.map("bitwise_or", cx.map("less", size, counts[0]), cx.map("greater", size, counts[-1]))
    exceptions.fail_if(cx, is_wrong, TypeError, f"{closures.name_of(cx, function)}() got the wrong number of arguments")
    return control.switch(cx, size, {count: functools.partial(with_count, count) for count in counts})


def _zipped(cx: Context, items: Row) -> Abstract:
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

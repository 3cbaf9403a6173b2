"""Sorts in a program with pools. All stable sorts agree on keys that are totally ordered, so only those are taken."""

from __future__ import annotations

import dataclasses
import functools
import heapq
import operator
from collections.abc import Sequence

from adjoint.library.python import pooled as library
from adjoint.primitives import intrinsics
from adjoint.specialize.core import lattice
from adjoint.specialize.core.context import Context
from adjoint.specialize.core.intrinsic_table import pooled_intrinsic
from adjoint.specialize.core.lookup import find_member, has_special
from adjoint.specialize.core.protocols import is_generated
from adjoint.specialize.core.signals import Decline, Unpoolable
from adjoint.specialize.core.values import NONE, Abstract, Const, Row, class_of
from adjoint.specialize.pools import plain_methods


@pooled_intrinsic(intrinsics.order, splits=1)
def _order(cx: Context, keys: Abstract, reverse: Abstract) -> Abstract:
    if not isinstance(keys, Row):
        raise Decline
    if is_totally_ordered(cx, item := cx.schema.type_of(keys.family, "item")):
        return cx.call_definition(library.order, [keys, reverse], {})
    classes = {getattr(option, "cls", object) for option in lattice.options(item)} if item else {object}
    # An instance of a subclass would be asked first.
    is_reflected = len(classes) > 1 and any(has_special(cls, "__gt__") for cls in classes)
    if is_reflected or not (found := plain_methods.compared(cx, classes)):
        raise Unpoolable("a sort calls comparisons whose number and order are CPython's own")
    names, descends = found
    key = cx.invoke(operator.attrgetter, *map(Const, names))
    return cx.call_definition(
        library.order_by, [keys, key, cx.invoke(operator.not_, reverse) if descends else reverse], {}
    )


def _select(reverse: bool, cx: Context, n: Abstract, iterable: Abstract, key: Abstract = NONE) -> Abstract:
    items = cx.invoke(list, iterable)
    if not isinstance(items, Row):
        cx.heap.escape(items)  # type: ignore[arg-type]
    return cx.call_definition(library.first_in_order, [n, items, key, Const(reverse)], {})


pooled_intrinsic(heapq.nsmallest)(functools.partial(_select, False))
pooled_intrinsic(heapq.nlargest)(functools.partial(_select, True))


def is_totally_ordered(cx: Context, value_type: lattice.ValueType | None, within: tuple[type, ...] = ()) -> bool:
    """Objects with no order pass, since they stand in tuples where no comparison reaches them."""
    parts: Sequence[lattice.ValueType | None]
    match value_type:
        case lattice.Either(options=parts):
            cls: type = object
        case lattice.Record(cls=cls, items=parts):
            pass
        case lattice.Rows(cls=cls) if has_special(cls, "__lt__") and dataclasses.is_dataclass(cls):
            names = [field.name for field in dataclasses.fields(cls) if field.compare and cls not in within]
            parts = [cx.schema.type_of(value_type.family, name) for name in names]
        case lattice.Rows(cls=cls):
            parts = ()
        case lattice.Known(value=known):
            cls, parts = class_of(known) or object, ()
        case _:
            return True
    methods = (find_member(cls, name) for name in ("__lt__", "__gt__", "__eq__") if has_special(cls, name))
    return all(map(is_generated, methods)) and all(is_totally_ordered(cx, part, (*within, cls)) for part in parts)

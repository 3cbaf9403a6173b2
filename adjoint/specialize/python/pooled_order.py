"""Sorts in a program with pools. All stable sorts agree on keys that are totally ordered, so only those are taken."""

from __future__ import annotations

import ast
import dataclasses
import functools
import heapq
import operator
import types
from collections.abc import Sequence

from adjoint.frontend.source import find_syntax
from adjoint.library.python import pooled as library
from adjoint.primitives import intrinsics
from adjoint.specialize.core import lattice
from adjoint.specialize.core.context import Context
from adjoint.specialize.core.intrinsic_table import pooled_intrinsic
from adjoint.specialize.core.lookup import find_member, has_special, is_descriptor
from adjoint.specialize.core.protocols import is_generated
from adjoint.specialize.core.signals import Decline, Unpoolable
from adjoint.specialize.core.values import NONE, Abstract, Const, Row, class_of
from adjoint.specialize.python import closures, members
from adjoint.support.errors import SourceError


@pooled_intrinsic(intrinsics.order, splits=1)
def _order(cx: Context, keys: Abstract, reverse: Abstract) -> Abstract:
    if not isinstance(keys, Row):
        raise Decline
    if is_totally_ordered(cx, item := cx.schema.type_of(keys.family, "item")):
        return cx.call_definition(library.order, [keys, reverse], {})
    if not item or not (found := _compared_attributes(cx, item)):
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


def _compared_attributes(cx: Context, item: lattice.ValueType) -> tuple[list[str], bool] | None:
    """For objects whose one `__lt__` only compares their attributes: the names, and whether the greater come first."""
    classes = {getattr(option, "cls", object) for option in lattice.options(item)}
    method, *others = {members.member(cx, cls, "__lt__") for cls in classes}
    # An instance of a subclass would be asked first.
    is_reflected = len(classes) > 1 and any(has_special(cls, "__gt__") for cls in classes)
    if others or is_reflected or not isinstance(method, types.FunctionType) or not (found := _comparison_in(method)):
        return None
    closures.closure_of(cx, method)  # This guards its code.
    held = [members.member(cx, cls, name) for cls in classes for name in found[0]]
    is_computed = any(is_descriptor(one) and not isinstance(one, types.MemberDescriptorType) for one in held)
    is_intercepted = any(has_special(cls, name) for cls in classes for name in ("__getattr__", "__getattribute__"))
    return None if is_computed or is_intercepted else found


def _comparison_in(method: types.FunctionType) -> tuple[list[str], bool] | None:
    """The same for a method that is just `return self.a < other.a`, or that with `>` or with tuples of attributes."""
    try:
        node = find_syntax(method.__code__, method.__globals__)
    except SourceError:
        return None
    match node:
        case ast.FunctionDef(
            args=ast.arguments(posonlyargs=[], args=[first, second]),
            body=[ast.Return(value=test)] | [ast.Expr(value=ast.Constant()), ast.Return(value=test)],
        ) if isinstance(test, ast.Compare) and [type(op) for op in test.ops] in ([ast.Lt], [ast.Gt]):
            names = _attributes_of(first.arg, test.left)
            if names and names == _attributes_of(second.arg, test.comparators[0]):
                is_alike = type(test.left) is type(test.comparators[0])
                return (names, isinstance(test.ops[0], ast.Gt)) if is_alike else None
    return None


def _attributes_of(variable: str, node: ast.expr) -> list[str] | None:
    names = []
    for part in node.elts if isinstance(node, ast.Tuple) else [node]:
        match part:
            # A private name would have to be mangled.
            case ast.Attribute(value=ast.Name(id=owner), attr=name) if owner == variable and not name.startswith("__"):
                names.append(name)
            case _:
                return None
    return names

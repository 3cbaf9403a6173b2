"""Compares two objects that may each be of many classes, as a heap of events does, with no code for each pair."""

from __future__ import annotations

import functools
import operator
import types

from adjoint.ir.builder import integer
from adjoint.runtime.objects.structure import is_record_class
from adjoint.specialize.core import control
from adjoint.specialize.core.context import Context
from adjoint.specialize.core.intrinsic_table import pooled_intrinsic
from adjoint.specialize.core.lookup import has_special
from adjoint.specialize.core.protocols import is_generated
from adjoint.specialize.core.signals import Decline
from adjoint.specialize.core.values import Abstract, Choice, Const, Ref, Row, Struct, Typed, make_tuple, wrap
from adjoint.specialize.python import members

_REFLECTED = {"lt": "gt", "gt": "lt", "le": "ge", "ge": "le"}


def _options(*values: Abstract) -> list[Ref | Row]:
    """Those of the values together, if each is one of several instances; otherwise none."""
    found = [option for value in values if isinstance(value, Choice) for option in value.options.values()]
    instances = [option for option in found if isinstance(option, Ref | Row) and is_record_class(option.cls)]
    return instances if len(instances) == len(found) and all(isinstance(value, Choice) for value in values) else []


def have_no_order(name: str, left: Abstract, right: Abstract) -> bool:
    """Whether both are of several classes, none of which has the comparison `name`."""
    methods = (f"__{name}__", f"__{_REFLECTED[name]}__") if name in _REFLECTED else ()
    options = _options(left, right)
    return bool(options and methods) and not any(has_special(one.cls, method) for one in options for method in methods)


def are_equal_if_one(left: Abstract, right: Abstract) -> bool:
    """Whether both are rows of several classes, none of which has an `__eq__`."""
    options = _options(left, right)
    return bool(options) and all(isinstance(one, Row) and not has_special(one.cls, "__eq__") for one in options)


@pooled_intrinsic(operator.eq, splits=0)
def _are_one(cx: Context, left: Abstract, right: Abstract) -> Abstract:
    def name_of(row: Abstract) -> Abstract:
        assert isinstance(row, Row)
        return make_tuple(wrap(integer(cx.schema.symbol(row.cls)), True), Typed(row.index, True))

    if not are_equal_if_one(left, right):
        raise Decline
    first, second = (control.split(cx, value, name_of) for value in (left, right))
    assert isinstance(first, Struct) and isinstance(second, Struct)
    return wrap(cx.all([cx.map("equal", *map(cx.as_index, pair)) for pair in zip(first.items, second.items)]), True)


def _by_common_method(name: str, cx: Context, left: Abstract, right: Abstract) -> Abstract:
    if not _options(left, right) or any(has_special(one.cls, f"__{_REFLECTED[name]}__") for one in _options(right)):
        raise Decline
    method, *others = {members.member(cx, one.cls, f"__{name}__") for one in _options(left)}
    if others or not isinstance(method, types.FunctionType) or is_generated(method):
        raise Decline
    result = cx.invoke(method, left, right)
    options = result.options.values() if isinstance(result, Choice) else [result]
    if any(isinstance(option, Const) and option.value is NotImplemented for option in options):
        raise Decline
    return result


for _name in _REFLECTED:
    pooled_intrinsic(getattr(operator, _name), splits=0)(functools.partial(_by_common_method, _name))

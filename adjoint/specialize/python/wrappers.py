"""`functools.partial` and `functools.wraps`, as values that stay known at compile time."""

from __future__ import annotations

import dataclasses
import functools
import types

from adjoint.specialize.core.context import Context
from adjoint.specialize.core.intrinsic_table import intrinsic
from adjoint.specialize.core.values import Abstract, Const, Struct, class_of, make_tuple
from adjoint.specialize.heap import boxing
from adjoint.specialize.python import attributes


@intrinsic(functools.partial, splits=0)
def _partial(cx: Context, function: Abstract, /, *args: Abstract, **kwargs: Abstract) -> Abstract:
    return Struct(functools.partial, (function, make_tuple(*args), Struct(dict, tuple(kwargs.values()), tuple(kwargs))))


@intrinsic(functools.update_wrapper, splits=0)
def _update_wrapper(cx: Context, wrapper: Abstract, wrapped: Abstract, **options: Abstract) -> Abstract:
    wrapper, wrapped = cx.force(wrapper), cx.force(wrapped)
    if not isinstance(wrapper, Struct) or not {class_of(wrapper), class_of(wrapped)} <= {types.FunctionType}:
        return wrapper
    names = [
        (name, boxing.static(cx, attributes.get_attribute(cx, wrapped, Const(name))))
        for name in ("__name__", "__qualname__")
    ]
    return Struct(wrapper.cls, wrapper.items, dataclasses.replace(wrapper.keys, names=tuple(names)))

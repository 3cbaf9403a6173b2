"""The *code* of a key of a dict or a member of a set: a few integers, which are equal just if the keys are.

Its *shape* says what they stand for. It is a class, or a tuple of a class and the shapes of the parts. An object with a
`__hash__` of its own is `Hashable`, and has the code of what it hashes. Only its `__eq__` can confirm a match.
"""

from __future__ import annotations

import dataclasses
import enum
from collections.abc import Hashable
from typing import Any

from adjoint.ir.builder import integer
from adjoint.ir.nodes import Value
from adjoint.ir.types import INT
from adjoint.runtime.objects.structure import is_record_class
from adjoint.specialize.core import control
from adjoint.specialize.core.context import Context
from adjoint.specialize.core.entry import Fixed
from adjoint.specialize.core.lookup import find_member
from adjoint.specialize.core.protocols import is_generated
from adjoint.specialize.core.signals import Unpoolable
from adjoint.specialize.core.values import (
    FLOATING,
    Abstract,
    Choice,
    Const,
    Number,
    Ref,
    Row,
    Struct,
    as_typed,
    class_of,
    is_none,
    make_tuple,
    wrap,
)
from adjoint.specialize.pools import fields, memory, plain_methods, symbols


def is_compared_by_identity(cls: type) -> bool:
    hashes = object.__hash__, enum.Enum.__hash__, type.__hash__, type(None).__hash__
    is_identity = getattr(find_member(cls, "__eq__"), "__objclass__", None) in (object, type(None))
    return is_identity and find_member(cls, "__hash__") in hashes


def code_of(cx: Context, owner: Row, key: Abstract) -> list[Value]:
    """The family notes its shape."""
    shape, code = _encoded(cx, key)
    cx.schema.require_key_shape(owner.family, shape)
    return code


def _encoded(cx: Context, key: Abstract) -> tuple[Any, list[Value]]:
    key, shapes = cx.force(key), set()
    cls = class_of(key)
    if isinstance(key, Choice):
        has_code_for_none = all(isinstance(v, Const) or class_of(v) is str for v in key.options.values())

        def one(option: Abstract) -> Abstract:
            if is_none(option) and not has_code_for_none:
                # As in `table[node.parent]`, after a test that there is a parent.
                memory.require_fallback(cx, problem := "None is a key among others")
                memory.abandon(cx, problem)
            shape, code = _encoded(cx, option)
            shapes.add(shape)
            return make_tuple(*(wrap(number, True) for number in code))

        merged = control.split(cx, key, one, numbers=False)
        if len(shapes) == 1 and isinstance(merged, Struct):
            return shapes.pop(), [cx.as_index(number) for number in merged.items]
    elif isinstance(key, Number) and not any(kind & FLOATING for kind in key.kinds):
        return int, [key.whole]
    elif (typed := as_typed(key)) and typed.value.is_scalar and typed.value.dtype.kind in "ib":
        return int, [cx.cast(typed.value, INT.dtype)]
    elif isinstance(key, Struct) and compares_as(key.cls, tuple):
        parts = [_encoded(cx, item) for item in key.items]
        return (tuple, *(shape for shape, _ in parts)), [number for _, code in parts for number in code]
    elif isinstance(key, Ref | Row) and (names := compared_fields(key.cls)):
        for name in "__hash__", "__eq__":
            cx.entry.guard(f"{{}}.{name} is {{}}", Fixed(key.cls), Fixed(vars(key.cls)[name]))
        if key.cls in cx.columns.comparing:
            raise Unpoolable("a key holds another of its own class")
        with cx.columns.setting(comparing=cx.columns.comparing | {key.cls}):
            shape, code = _encoded(cx, make_tuple(*(cx.invoke(getattr, key, Const(name)) for name in names)))
        return (key.cls, *shape[1:]), code
    elif isinstance(key, Ref | Row) and (found := plain_methods.hashed(cx, key.cls)):
        held = [cx.invoke(getattr, key, Const(name)) for name in found[0]]
        shape, code = _encoded(cx, make_tuple(*held) if found[1] else held[0])
        return (Hashable, shape), code
    elif cls in symbols.CLASSES:
        return cls, [symbols.numbered(cx, key).index]
    elif isinstance(key, Const) and isinstance(key.value, enum.Enum) and compares_as(type(key.value), int):
        return _encoded(cx, Const(int.__int__(key.value)))  # type: ignore[arg-type]
    elif isinstance(key, Const) and isinstance(key.value, enum.Enum) and compares_as(type(key.value), str):
        return _encoded(cx, Const(str.__str__(key.value)))  # type: ignore[arg-type]
    elif cls and is_compared_by_identity(cls):
        if isinstance(key, Const):
            return str, [integer(cx.schema.symbol(key.value))]
        if isinstance(key, Ref | Row) and is_record_class(cls):
            cx.schema.give_identity(cls)
            if isinstance(row := fields.stored(cx, key), Row):
                return object, [integer(cx.schema.symbol(cls)), row.index]
    raise Unpoolable(f"a {(cls or object).__name__} is the key of a dict or a member of a set")


def code_length(shape: Any) -> int:
    return sum(map(code_length, shape[1:])) if isinstance(shape, tuple) else 2 if shape is object else 1


def compares_as(cls: type, base: type) -> bool:
    return issubclass(cls, base) and all(find_member(cls, name) is vars(base)[name] for name in ("__eq__", "__hash__"))


def compared_fields(cls: type) -> list[str] | None:
    """Those of a frozen dataclass, if it is compared and hashed as the tuple of them."""
    options, hasher = vars(cls).get("__dataclass_params__"), vars(cls).get("__hash__")
    is_hashed_so = getattr(getattr(hasher, "__code__", None), "co_qualname", "").startswith("__create_fn__.")
    if not (options and options.frozen and is_hashed_so and is_generated(vars(cls).get("__eq__"))):
        return None
    if any(field.hash not in (None, field.compare) for field in dataclasses.fields(cls)):
        return None
    return [field.name for field in dataclasses.fields(cls) if field.compare] or None


def as_hashed(shape: Any) -> Any:
    """The shape of keys that have the same hashes, and are made of built-in classes alone."""
    if not isinstance(shape, tuple):
        return shape
    return as_hashed(shape[1]) if shape[0] is Hashable else (tuple, *map(as_hashed, shape[1:]))


def has_part(shape: Any, part: type) -> bool:
    return any(has_part(inner, part) for inner in shape) if isinstance(shape, tuple) else shape is part

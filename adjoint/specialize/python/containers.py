"""Tuples, lists, dicts, slices and ranges. An operation that needs a real list or dict makes a virtual one escape."""

from __future__ import annotations

import functools
import operator
from typing import Any

from adjoint.ir import ranges
from adjoint.ir.builder import integer
from adjoint.ir.nodes import Value
from adjoint.ir.operations import Role, Subscript
from adjoint.ir.types import INT, Array
from adjoint.library.python import sequences
from adjoint.primitives import intrinsics as library
from adjoint.runtime.derivatives.generators import Resumable, capped_length
from adjoint.runtime.objects import structure, syntax
from adjoint.runtime.objects.structure import DICT_VIEWS
from adjoint.specialize.core import control, exceptions, lattice, unrolling
from adjoint.specialize.core.context import Context
from adjoint.specialize.core.intrinsic_table import intrinsic
from adjoint.specialize.core.lookup import defines, has_special
from adjoint.specialize.core.signals import Decline
from adjoint.specialize.core.values import (
    ITERATORS,
    NONE,
    Abstract,
    Const,
    Dynamic,
    Ref,
    Row,
    Struct,
    Typed,
    as_typed,
    class_of,
    is_array,
    make_tuple,
    wrap,
)
from adjoint.specialize.heap import boxing, packing
from adjoint.specialize.python import identity, members

_BUILT_IN = (list, tuple, dict)
# The derivative of a choice among n numbers by branches has n * n operations, so more than these go in an array.
MOST_BRANCHED = 4
# The longest sequence that is repeated or looped over item by item.
MOST_UNROLLED = 64


def static_items(cx: Context, value: Abstract) -> list[Abstract] | None:
    """What iterating over a value gives, if that is known now."""
    if cx.heap.is_packed(value):
        return None
    if isinstance(value, Ref) and value.cls in (list, dict) or isinstance(value, Struct) and value.cls is dict:
        content = cx.heap.content(value) if isinstance(value, Ref) else value
        return [boxing.lift(cx, key) for key in content.keys] if value.cls is dict else list(content.items)
    if isinstance(value, Struct) and value.cls in DICT_VIEWS:
        owner = value.items[0]
        if not isinstance(owner, Ref):
            return None
        keys, values = static_items(cx, owner) or [], list(cx.heap.content(owner).items)
        return {"keys": keys, "values": values, "items": list(map(make_tuple, keys, values))}[DICT_VIEWS[value.cls]]  # type: ignore[return-value]
    if isinstance(value, Struct) and issubclass(value.cls, tuple):
        return list(value.items)
    if isinstance(value, Const) and isinstance(value.value, str | frozenset):
        return [boxing.lift(cx, item) for item in value.value]
    return None


def new_list(cx: Context, items: list[Abstract]) -> Abstract:
    return boxing.allocate(cx, Struct(list, tuple(items)))


def _held(cx: Context, owner: Abstract) -> Any:
    """A virtual list or dict as a real one of abstract values."""
    if not isinstance(owner, Ref) or owner.cls not in (list, dict):
        raise Decline
    content = cx.heap.content(owner)
    return dict(zip(content.keys, content.items)) if owner.cls is dict else list(content.items)


def _content(held: Any) -> Struct:
    return Struct(dict, tuple(held.values()), tuple(held)) if isinstance(held, dict) else Struct(list, tuple(held))


def _key(cx: Context, key: Abstract) -> Any:
    known = boxing.constant(cx, key)
    if known is None or isinstance(known.value, list):
        raise Decline
    return known.value


def _edit(cx: Context, owner: Abstract, edit: Any) -> Abstract:
    """Apply to a virtual list or dict what `edit` does to a real one."""
    held = _held(cx, owner)
    before = _content(held)
    try:
        result = edit(held)
    except LookupError as error:
        exceptions.fail_like(cx, error)
    after = _content(held)
    if (before.keys, before.items) != (after.keys, after.items):
        boxing.update(cx, owner, after)  # type: ignore[arg-type]
    return cx.force(result or NONE)


_ON_PACKED: dict[Any, Any] = {
    list.clear: sequences.clear,
    list.reverse: sequences.reverse,
    list.pop: sequences.pop,
    list.insert: sequences.insert,
    operator.delitem: sequences.delete,
}


def _is_single(key: Abstract) -> bool:
    """Whether a key is known not to be a slice."""
    return class_of(key) not in (slice, None)


def _require_known_place(cx: Context, owner: Abstract, key: Abstract) -> None:
    if isinstance(owner, Ref) and owner.cls is list and isinstance(key, Typed):
        cx.heap.pack_or_escape(owner)


def _method(method: Any, keyed: bool, cx: Context, owner: Abstract, *args: Abstract) -> Abstract:
    if cx.heap.is_packed(owner):
        if method is list.append:
            packing.append(cx, owner, *args)
            return NONE
        if not (keyed and args) or _is_single(args[0]):
            return cx.call_definition(_ON_PACKED[method], [owner, *args], {})
    elif method is list.append and owner in cx.entry.origins and not cx.budget.unrolling:
        # The caller's log has another length at each call, which is worth compiling for only if it is read.
        cx.heap.escape(owner)  # type: ignore[arg-type]
    elif keyed and args:
        _require_known_place(cx, owner, args[0])
    given = [_key(cx, arg) if keyed and k == 0 else arg for k, arg in enumerate(args)]
    return _edit(cx, owner, lambda held: method(held, *given))


_function: Any
for _function in (list.append, list.clear, list.reverse, dict.clear):
    intrinsic(_function, splits=1)(functools.partial(_method, _function, False))
for _function in (list.pop, list.insert, dict.get, dict.pop):
    intrinsic(_function, splits=2)(functools.partial(_method, _function, True))
intrinsic(operator.delitem)(functools.partial(_method, operator.delitem, True))


@intrinsic(dict.setdefault, splits=2)
def _setdefault(cx: Context, owner: Abstract, key: Abstract, default: Abstract = NONE) -> Abstract:
    return _method(dict.setdefault, True, cx, owner, key, default)


@intrinsic(dict.get, splits=2)
def _get_by_number(cx: Context, owner: Abstract, key: Abstract, default: Abstract = NONE) -> Abstract:
    if not isinstance(owner, Ref) or not isinstance(key, Typed):
        raise Decline
    return cx.call_definition(sequences.look_up, [owner, key, default], {})


@intrinsic(list.copy, dict.copy)
def _copy(cx: Context, owner: Abstract) -> Abstract:
    if cx.heap.is_packed(owner):
        return cx.invoke(list, owner)
    return boxing.allocate(cx, _content(_held(cx, owner)))


def _view(cls: type, cx: Context, owner: Abstract) -> Abstract:
    _held(cx, owner)
    return Struct(cls, (owner,))


for _cls, _name in DICT_VIEWS.items():
    intrinsic(getattr(dict, _name))(functools.partial(_view, _cls))


@intrinsic(syntax.make_tuple, splits=0)
def _make_tuple(cx: Context, *items: Abstract) -> Abstract:
    return make_tuple(*items)


@intrinsic(syntax.make_list, splits=0)
def _make_list(cx: Context, *items: Abstract) -> Abstract:
    return new_list(cx, list(items))


@intrinsic(syntax.make_dict, splits=0)
def _make_dict(cx: Context, *parts: Abstract) -> Abstract:
    if all(boxing.constant(cx, key) for key in parts[::2]):
        return boxing.allocate(cx, _content({_key(cx, key): value for key, value in zip(parts[::2], parts[1::2])}))
    return boxing.foreign(cx, syntax.make_dict, parts, lattice.Boxed(dict), Role.MOVES)


@intrinsic(slice, splits=0)
def _slice(cx: Context, first: Abstract, *rest: Abstract) -> Abstract:
    return Struct(slice, (first, *rest, NONE)[:3] if rest else (NONE, first, NONE))


@intrinsic(range, splits=0)
def _range(cx: Context, first: Abstract, *rest: Abstract) -> Abstract:
    bounds = [cx.as_index(bound) for bound in ((first, *rest, Const(1))[:3] if rest else (Const(0), first, Const(1)))]
    zero_step = cx.invoke(operator.eq, wrap(bounds[2], True), Const(0))
    exceptions.fail_if(cx, as_typed(zero_step).value, ValueError, "range() arg 3 must not be zero")  # type: ignore[union-attr]
    return Struct(range, tuple(wrap(bound, True) for bound in bounds))


@intrinsic(tuple)
def _tuple(cx: Context, iterable: Abstract | None = None) -> Abstract:
    items = static_items(cx, iterable) if iterable else []
    if items is None and iterable:
        listed = iterable if class_of(iterable) in _BUILT_IN else cx.invoke(list, iterable)
        if (items := static_items(cx, listed)) is None:
            listed = packing.real_copy(cx, listed) if cx.heap.is_packed(listed) else listed
            return boxing.foreign(cx, tuple, [listed], lattice.Boxed(tuple), Role.MOVES)
    return make_tuple(*items or ())


@intrinsic(len)
def length(cx: Context, value: Abstract) -> Abstract:
    if (items := static_items(cx, value)) is not None:
        return Const(len(items))
    if cx.heap.is_packed(value):
        return wrap(packing.length(cx, value), True)
    if isinstance(value, Typed):
        if not value.value.ndim:
            exceptions.fail(cx, TypeError, "len() of unsized object")
        return wrap(unrolling.fixed(cx, cx.dim(value.value, 0)), True)
    if isinstance(value, Struct) and value.cls is range:
        count, too_long = ranges.checked_length(cx, *(cx.as_index(bound) for bound in value.items))
        exceptions.fail_if(cx, too_long, OverflowError, "Python int too large to convert to C ssize_t")
        return wrap(count, True)
    if isinstance(value, Ref | Row) and has_special(value.cls, "__len__"):
        return members.call_special(cx, value, "__len__")
    return boxing.look(cx, len, [value], INT)


@intrinsic(capped_length)
def _capped_length(cx: Context, value: Abstract) -> Abstract:
    if isinstance(value, Struct) and value.cls is range:
        return wrap(ranges.trips(cx, *(cx.as_index(bound) for bound in value.items)), True)
    if class_of(value) in (range, None):
        return boxing.look(cx, capped_length, [value], INT)
    return cx.invoke(len, value)


@intrinsic(syntax.unpack, splits=1)
def _unpack(cx: Context, iterable: Abstract, before: Any, after: Any) -> Abstract:
    count, rest = before.value, after.value
    if isinstance(iterable, Ref) and iterable.cls in ITERATORS:
        iterable = cx.invoke(list, iterable)
    if not (is_array(iterable) or cx.heap.is_packed(iterable)) or rest is not None:
        iterable = _tuple(cx, iterable)
    if isinstance(iterable, Struct):
        try:
            items = syntax.unpack(iterable.items, count, rest)
        except ValueError as error:
            exceptions.fail_like(cx, error)
        return make_tuple(*(new_list(cx, item) if isinstance(item, list) else item for item in items))
    if isinstance(iterable, Dynamic):
        parts = [lattice.Boxed(list if k == count else None) for k in range(count + (0 if rest is None else rest + 1))]
        return boxing.foreign(
            cx, syntax.unpack, [iterable, before, after], lattice.Record(tuple, None, tuple(parts)), Role.MOVES
        )
    size = cx.as_index(length(cx, iterable))
    exceptions.fail_if(cx, cx.map("greater", size, count), ValueError, f"too many values to unpack (expected {count})")
    exceptions.fail_if(cx, cx.map("less", size, count), ValueError, f"not enough values to unpack (expected {count})")
    return make_tuple(*(element(cx, iterable, integer(k)) for k in range(count)))


@intrinsic(operator.getitem, tuple.__getitem__)
def _getitem(cx: Context, owner: Abstract, key: Abstract) -> Abstract:
    cls = class_of(owner) or object
    if has_special(cls, "__getitem__"):
        return members.call_special(cx, owner, "__getitem__", [key])
    if isinstance(owner, Ref) and cls is dict and isinstance(key, Typed):
        return cx.call_definition(sequences.look_up, [owner, key], {})
    if cx.heap.is_packed(owner) and _is_single(key):
        return packing.get(cx, owner, key)
    if isinstance(owner, Struct) and cls is range and _is_single(key):
        number, outside = ranges.subscript(cx, *(cx.as_index(part) for part in (*owner.items, key)))
        exceptions.fail_if(cx, outside, IndexError, "range object index out of range")
        return Typed(number, True)
    if isinstance(owner, Ref) and cls is dict and boxing.constant(cx, key):
        return _method(dict.__getitem__, True, cx, owner, key)
    if issubclass(cls, tuple | list) and (items := static_items(cx, owner)) is not None:
        if known := boxing.constant(cx, key, demand=class_of(key) is slice):
            try:
                found = items[known.value]
            except (IndexError, TypeError) as error:
                exceptions.fail_like(cx, error)
            if isinstance(found, list):
                return new_list(cx, found) if cls is list else make_tuple(*found)
            return cx.force(found)
        if class_of(key) is not slice and not isinstance(key, Dynamic) or class_of(key) is None and cls is not list:
            return _pick(cx, items, cx.as_index(key), cls.__name__)
    if isinstance(owner, Ref) and cls is list and class_of(key) is slice:
        return cx.call_definition(sequences.sliced, [owner, key], {})
    if cls in _BUILT_IN:
        result = lattice.Boxed(cls if class_of(key) is slice else None)
        return boxing.foreign(cx, operator.getitem, [owner, key], result, Role.MOVES)
    _require_method(cx, owner, "__getitem__", "is not subscriptable")
    raise Decline


def _require_method(cx: Context, owner: Abstract, name: str, problem: str) -> None:
    cls = class_of(owner)
    if cls and not issubclass(cls, type) and not defines(cls, name):
        exceptions.fail(cx, TypeError, f"{cls.__name__!r} object {problem}")


def _pick(cx: Context, items: list[Abstract], index: Value, what: str) -> Abstract:
    count = len(items)
    outside = cx.map("bitwise_or", cx.map("less", index, -count), cx.map("greater_equal", index, count))
    if not items:
        exceptions.fail(cx, IndexError, f"{what} index out of range")
    exceptions.fail_if(cx, outside, IndexError, f"{what} index out of range")
    index = cx.map("where", cx.map("less", index, 0), cx.map("add", index, count), index)

    typed = [as_typed(cx.force(item)) for item in items] if count > MOST_BRANCHED else [None]
    scalars = [item for item in typed if item and item.value.is_scalar]
    if len(scalars) == count and len({(item.value.type, item.weak) for item in scalars}) == 1:
        table = cx.alloc([integer(count)], scalars[0].value.dtype)
        for k, item in enumerate(scalars):
            cx.store(table, [integer(k)], item.value)
        return Typed(cx.load(table, [index]), scalars[0].weak)

    def bisect(low: int, high: int) -> Abstract:
        middle = (low + high) // 2
        if middle == low:
            return cx.force(items[low])
        return control.branch(
            cx, cx.map("less", index, middle), lambda: bisect(low, middle), lambda: bisect(middle, high)
        )

    return bisect(0, count)


@intrinsic(operator.setitem, splits=2)
def _setitem(cx: Context, owner: Abstract, key: Abstract, value: Abstract) -> Abstract:
    cls = class_of(owner)
    if has_special(cls, "__setitem__"):
        return members.call_special(cx, owner, "__setitem__", [key, value])
    if cls not in (list, dict):
        _require_method(cx, owner, "__setitem__", "does not support item assignment")
        raise Decline
    if cx.heap.is_packed(owner) and _is_single(key):
        packing.put(cx, owner, key, value)
        return NONE
    _require_known_place(cx, owner, key)
    if class_of(key) is slice:
        value = _tuple(cx, value)
    if (
        isinstance(owner, Ref)
        and boxing.constant(cx, key)
        and (class_of(key) is not slice or isinstance(value, Struct))
    ):
        stored = value.items if class_of(key) is slice else value  # type: ignore[union-attr]
        return _edit(cx, owner, lambda held: operator.setitem(held, _key(cx, key), stored))
    return boxing.foreign(cx, operator.setitem, [owner, key, value], None, Role.MOVES)


@intrinsic(syntax.is_in, numbers=True)
def _is_in(cx: Context, item: Abstract, container: Abstract) -> Abstract:
    if has_special(class_of(container), "__contains__"):
        return cx.invoke(bool, members.call_special(cx, container, "__contains__", [item]))
    if class_of(container) is dict and isinstance(container, Ref) and boxing.constant(cx, item):
        return Const(_key(cx, item) in _held(cx, container))
    virtual = cx.heap.is_packed(container) or static_items(cx, container) is not None
    virtual = virtual or class_of(container) in (*ITERATORS, Resumable)
    if virtual and not isinstance(container, Const) and not isinstance(item, Dynamic):
        return cx.invoke(library.contains, container, item)

    def doubt_nans() -> None:
        identity.doubt_nans(cx, boxing.look(cx, syntax.holds_nan, [container]).value)  # type: ignore[union-attr]

    if not is_array(container) and (is_nan := identity.is_nan(cx, item)):
        control.branch(cx, is_nan, doubt_nans)
    return boxing.look(cx, syntax.is_in, [item, container])


@intrinsic(library.order, splits=0)
def _order(cx: Context, keys: Abstract, reverse: Abstract) -> Abstract:
    return boxing.foreign(cx, structure.order, [keys, reverse], lattice.Leaf(Array(INT.dtype, 1), False), Role.DISCARDS)


def element(cx: Context, array: Any, index: Value) -> Abstract:
    """The item of an array or a packed list at an index that is known to be in range."""
    if isinstance(array, Ref):
        return packing.element(cx, array, index)
    value = array.value
    if value.ndim == 1:
        return Typed(cx.load(value, [index]))
    return Typed(cx.append(Subscript([value, index], pattern=("i",)), Array(value.dtype, value.ndim - 1)).result)

"""Makes the objects of pools, and decides which new objects those are."""

from __future__ import annotations

import types
from collections.abc import Callable

from adjoint.ir.nodes import Constant
from adjoint.ir.operations import Role
from adjoint.runtime.objects.structure import CELLS, is_record_class, set_field
from adjoint.specialize.core.context import Context
from adjoint.specialize.core.schema import Place
from adjoint.specialize.core.signals import Unpoolable
from adjoint.specialize.core.values import UNBOUND, Abstract, Choice, Const, Ref, Row, Struct
from adjoint.specialize.pools import fields, keys, lists, memory, survey, tables
from adjoint.support.ownership import Owner, owner_of

CELL_FIELD = "cell_contents"


def place_of(cx: Context, cls: type) -> Place:
    """Where an object is being made. Unlike a site, it is the same wherever the user's function is inlined."""
    stack, running, ops = cx.frames.stack, cx.frames.running, []
    for frame in reversed(stack[: stack.index(running) + 1] if running in stack else stack):
        ops.append(id(frame.op or frame.code))
        if frame.owner is not Owner.ADJOINT:
            break
    return cls, cx.frames.label, *ops


def allocate(cx: Context, ref: Ref, content: Struct) -> Row | None:
    """A row for a new object, if an earlier attempt has seen one from the same place escape."""
    place = cx.schema.places[ref.site] = place_of(cx, content.cls)
    return new_row(cx, content, place) if cx.schema.makes_rows(place, content.cls) else None


def new_row(cx: Context, content: Struct, place: Place) -> Row:
    cls, schema = content.cls, cx.schema
    if cls is list:
        return lists.new(cx, cls, schema.number(place), content.items)
    if cls is types.CellType:
        return _new_record(cx, cls, schema.number(place), {CELL_FIELD: content.items[0]})
    if cls is dict:
        family = schema.number(place, survey.record_names(content.keys))
        if schema[family].names == content.keys:
            return _new_record(cx, cls, family, dict(zip(content.keys, content.items)))
        schema.hash_keys(family)
        made = lists.new_header(cx, cls, family)
        for key, item in zip(map(_lifted, content.keys), content.items):
            fields.write(cx, family, "value", tables.add(cx, made, keys.code_of(cx, made, key), key), item)
        return made
    if not is_record_class(cls) or owner_of(cls) is Owner.ADJOINT:
        raise Unpoolable(f"a {cls.__name__} is kept in an object")
    return _new_record(cx, cls, schema.number(cls), dict(zip(content.keys, content.items)))


def _lifted(key: object) -> Abstract:
    return Struct(type(key), tuple(map(_lifted, key))) if isinstance(key, tuple) else Const(key)


def _new_record(cx: Context, cls: type, family: int, held: dict[str, Abstract]) -> Row:
    row = memory.take(cx, memory.pool_of(cx, family))
    for name, value in held.items():
        fields.write(cx, family, name, row, value)
    for name in cx.schema.names_in(family):
        if name not in held:
            fields.write(cx, family, name, row, UNBOUND)
    return Row(row, cls, family)


def attribute(cx: Context, owner: Row, name: str) -> Abstract:
    survey.touch(cx, owner, name)
    return fields.read(cx, owner.family, name, owner.index) or UNBOUND


def contents(cx: Context, owner: Row) -> Struct:
    """All the attributes of an instance."""
    cx.schema.copied.add(owner.cls)
    names = cx.schema.names_in(owner.family)
    return Struct(owner.cls, tuple(attribute(cx, owner, name) for name in names), tuple(names))


def set_attribute(cx: Context, owner: Row, name: str, value: Abstract) -> None:
    survey.touch(cx, owner, name)
    cx.columns.changed.add(owner.family)
    cx.columns.assigned.append((owner.cls, name))
    fields.write(cx, owner.family, name, owner.index, value)


def construct(cx: Context, cls: type, initialize: Callable[[Abstract], object]) -> Abstract:
    """A new instance. It is virtual while `__init__` runs if it can be, so that its fields are never unbound."""
    ref, place, empty = cx.new_ref(cls), place_of(cx, cls), Struct(cls, (), ())
    if place in cx.schema.early:
        initialize(row := new_row(cx, empty, place))
        return row
    older = set(cx.heap.state)
    cx.schema.places[ref.site], cx.heap.state[ref] = place, empty
    with cx.columns.setting(unfinished=cx.columns.unfinished | {ref}):
        initialize(ref)
    if not cx.schema.makes_rows(place, cls):
        return ref
    cx.schema.pooled.add(place)
    held = [value for slot, value in cx.heap.state.items() if slot in older or slot == ref]
    if ref in cx.heap.frozen or ref in cx.heap.reachable(*held):
        cx.schema.pool([ref.site], cls, early=True)
    return new_row(cx, cx.heap.content(ref), place)


def note_write(cx: Context, ref: Ref) -> None:
    """A virtual object is about to change. So that a run has no effect, one from outside is copied in, or if it is a
    variable, is assigned only by `assign_cells`."""
    if ref in cx.entry.origins and ref.cls in CELLS and cx.budget.limits:
        cx.columns.cells[ref] = None
    elif cx.heap.originals.get(ref, ref) in cx.entry.origins:
        cx.heap.escape(ref)
    if ref not in cx.columns.unfinished:
        cx.schema.give_identity(ref.cls)


def assign_cells(cx: Context) -> None:
    """Give the variables from outside what they hold at the end of the program."""
    held = {ref: cx.heap.content(ref).items[0] for ref in cx.columns.cells}
    if any(
        value is UNBOUND or isinstance(value, Choice) and UNBOUND in value.options.values() for value in held.values()
    ):
        raise Unpoolable("a variable from outside may end without a value")
    for ref, thing in [(ref, cx.as_object(value)) for ref, value in held.items()]:
        cx.foreign(set_field, [cx.entry.boxed(*cx.entry.origins[ref]), Constant(CELL_FIELD), thing], [], Role.DISCARDS)
        cx.columns.last_calls.append(cx.block.ops[-1])

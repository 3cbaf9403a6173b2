"""Widens the types of fields to cover the objects from outside that are copied into pools.

Only the attributes that the program touches are looked at, so an object may hold anything else besides.
"""

from __future__ import annotations

import collections
import functools
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from adjoint.ir.types import DTYPES, INT, Array
from adjoint.runtime.objects import structure
from adjoint.runtime.objects.forms import ABSENT, attributes_of
from adjoint.specialize.core import joins, lattice
from adjoint.specialize.core.context import Context
from adjoint.specialize.core.entry import is_constant_object
from adjoint.specialize.core.protocols import is_modelled
from adjoint.specialize.core.signals import Unpoolable
from adjoint.specialize.core.values import UNBOUND, Const, Path, Row, scalar_type
from adjoint.specialize.pools import fields, keys, memory, symbols
from adjoint.support.ownership import Owner, owner_of

CONTAINERS = list, tuple, collections.deque, dict, collections.defaultdict, set
# Stands for the factory of a defaultdict from outside, which only generic code calls.
UNKNOWN_FACTORY = object()
# A longer tuple is held like a list.
LONGEST_TUPLE = 6


def record_names(names: tuple[Any, ...]) -> tuple[str, ...] | None:
    """The keys of a dict that looks like a record."""
    return names if 0 < len(names) <= 32 and all(type(key) is str and key.isidentifier() for key in names) else None


def root(cx: Context, path: Path, thing: Any) -> Row:
    """An argument or a global, or a part of one, as a row."""
    family = _enter(cx, thing, path)
    cx.columns.roots.append((row := cx.entry.promise(INT), path, thing, family))
    complete(cx)
    return Row(row, type(thing), family)


def touch(cx: Context, owner: Row, name: str) -> None:
    """Note that the program reads or writes an attribute."""
    if (owner.cls, name) not in cx.schema.touched:
        cx.schema.touched.add((owner.cls, name))
        cx.schema.is_surveyed = False
    complete(cx)


def _enter(cx: Context, thing: Any, place: Hashable) -> int:
    """The family of an object, whose contents `complete` will cover."""
    schema, cls = cx.schema, type(thing)
    if id(thing) not in schema.samples:
        if cls in CONTAINERS:
            names = record_names(tuple(thing)) if cls is dict else None
            family = schema.number(("outside", cls, place), names)
            if schema[family].names != names:
                schema.hash_keys(family)
            if cls is collections.defaultdict:
                memory.require_fallback(cx, "an object from outside holds a defaultdict")
                admit_factory(cx, family, joins.type_of(cx, Const(UNKNOWN_FACTORY), {}))
        elif structure.is_record_class(cls) and is_modelled(cls) and owner_of(cls) is not Owner.ADJOINT:
            schema.give_identity(cls)
            family = schema.number(cls)
        else:
            raise Unpoolable(f"an object from outside holds a {cls.__name__}")
        schema.samples[id(thing)], schema.is_surveyed = (thing, family), False
    return schema.samples[id(thing)][1]


def admit_factory(cx: Context, family: int, value_type: lattice.ValueType) -> None:
    """That of a defaultdict is a fact of the family, so it must hold nothing that only the run can tell."""
    if lattice.leaf_types(fields.admit(cx, family, ".factory", value_type)):
        raise Unpoolable("the factory of a defaultdict is known only at run time")


def complete(cx: Context) -> None:
    schema = cx.schema
    while not schema.is_surveyed:
        schema.is_surveyed = True
        found: dict[tuple[int, str], list[Any]] = collections.defaultdict(list)
        for identity, (thing, family) in schema.samples.items():
            for name, values in _contents(cx, thing, family).items():
                if (identity, name) not in schema.covered:
                    schema.covered.add((identity, name))
                    found[schema.root(family), name] += values
        for (family, name), values in found.items():
            if values:
                fields.admit(cx, family, name, _type_of_all(cx, values, (family, name)))


def _contents(cx: Context, thing: Any, family: int) -> dict[str, Any]:
    cls = type(thing)
    if cls is dict and cx.schema[family].names is not None:
        return {name: [value] for name, value in thing.items()}
    if isinstance(thing, dict | set):
        return {"key": thing} | ({"value": thing.values()} if isinstance(thing, dict) else {})
    if cls in CONTAINERS:
        return {"item": thing}
    [held] = attributes_of([thing])
    return {name: [held.get(name, ABSENT)] for owner, name in cx.schema.touched if owner is cls}


def _type_of_all(
    cx: Context, things: Sequence[Any], place: Hashable, within: tuple[type, ...] = ()
) -> lattice.ValueType:
    by_class = collections.defaultdict(list)
    for thing in things:
        by_class[type(thing)].append(thing)
    found = (one for cls, alike in by_class.items() for one in _types_of(cx, cls, alike, place, within))
    return joins.join_all(cx, dict.fromkeys(found))


def _types_of(cx: Context, cls: type, things: list[Any], place: Hashable, within: tuple[type, ...]) -> list[Any]:
    def record(names: Any, columns: Sequence[Sequence[Any]], inside: tuple[type, ...]) -> list[lattice.ValueType]:
        parts = (_type_of_all(cx, column, (place, k), inside) for k, column in enumerate(columns))
        return [lattice.Record(cls, names, tuple(parts))]

    if known := scalar_type(things[0]):
        return [lattice.Leaf(*known)]
    if cls in symbols.CLASSES:
        return [lattice.Rows(cls)]
    if cls is np.ndarray and DTYPES.issuperset(array.dtype for array in things):
        return [lattice.Rows(cls, Array(array.dtype, array.ndim)) for array in things]
    if things[0] is ABSENT or is_constant_object(things[0]):
        distinct = {id(thing): thing for thing in things}.values()
        if not all(thing is ABSENT or is_constant_object(thing) for thing in distinct):
            raise Unpoolable("an object from outside holds a closure")
        return [joins.type_of(cx, UNBOUND if thing is ABSENT else Const(thing), {}) for thing in distinct]
    if issubclass(cls, tuple) and is_modelled(cls) and not cls.__dictoffset__:
        lengths = set(map(len, things))
        if len(lengths) == 1 and (cls is not tuple or max(lengths) <= LONGEST_TUPLE):
            return record(None, list(zip(*things)), within)
    if structure.is_record_class(cls) and is_modelled(cls) and cls not in (*cx.schema.identities, *within):
        held = attributes_of(things)
        names = tuple(dict.fromkeys(name for attributes in held for name in attributes))
        columns = [[attributes.get(name, ABSENT) for attributes in held] for name in names]
        if len(names) <= fields.MOST_BY_VALUE and all(scalar_type(value) for column in columns for value in column):
            return record(names, columns, (*within, cls))
    return [lattice.Rows(cls, family) for family in {_enter(cx, thing, place) for thing in things}]


def fits_key_shape(value_type: lattice.ValueType, shape: Any) -> bool:
    """Whether every key of a type has a code of the shape by which the program looks keys up."""
    match value_type:
        case lattice.Either():
            return all(map(functools.partial(fits_key_shape, shape=shape), value_type.options))
        case lattice.Record(cls=cls, items=parts) if isinstance(shape, tuple):
            is_dataclass = cls is shape[0] and list(value_type.keys or ()) == keys.compared_fields(cls)
            is_alike = keys.compares_as(cls, tuple) if shape[0] is tuple else is_dataclass
            return is_alike and len(parts) == len(shape) - 1 and all(map(fits_key_shape, parts, shape[1:]))
        case lattice.Rows() if shape is object:
            return structure.is_record_class(value_type.cls) and keys.is_compared_by_identity(value_type.cls)
        case lattice.Rows():
            return value_type.cls is shape
        case lattice.Known(value=Const(value=thing)):
            return shape is str and keys.is_compared_by_identity(type(thing))
        case lattice.Leaf() | lattice.Numbers():
            return shape is int and lattice.is_whole(value_type)
    return False

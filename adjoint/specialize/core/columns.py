"""The arrays in which one attempt keeps its pools. They are allocated once, before the program starts."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

from adjoint.ir.nodes import Constant, Function, Op, Value
from adjoint.ir.operations import Alloc
from adjoint.ir.types import INT, Array, Scalar
from adjoint.specialize.core.scopes import Scoped
from adjoint.specialize.core.values import Path, Ref


@dataclass(slots=True, eq=False)
class Pool:
    number: int
    # How many rows there is room for.
    room: Value = field(default_factory=lambda: Value(INT, "room"))
    columns: dict[tuple[str, int, Scalar], Value] = field(default_factory=dict)

    def column(self, name: str, type: Scalar = INT, leaf: int = 0, zero: bool = False) -> Value:
        if (key := (name, leaf, type)) not in self.columns:
            column = Value(Array(type.dtype, 1), name.strip("_.") if name.strip("_.").isidentifier() else "")
            self.columns[key] = Alloc([self.room], results=[column], zero=zero).result
        return self.columns[key]


@dataclass(slots=True, eq=False)
class Columns(Scoped):
    # By the family; or by a name, for the words of containers and the elements of arrays.
    pools: dict[Hashable, Pool] = field(default_factory=dict)
    # How many rows of each pool are taken.
    taken: Value = field(default_factory=lambda: Value(Array(INT.dtype, 1), "rows_taken"))
    # The runtime's name for the pools, and its table of strings if one is needed. Both are settled at the end.
    key: Constant = field(default_factory=lambda: Constant(None))
    symbols: Value | None = None
    # What holds back the text that the program prints, if it prints any.
    printout: Value | None = None
    # The virtual objects whose `__init__` is running, and those that are being given a row too late.
    unfinished: frozenset[Ref] = frozenset()
    moving: frozenset[Ref] = frozenset()
    # The operations that copy an array into a pool, and the address of each array that has been read from one.
    copies: list[Op] = field(default_factory=list)
    addresses: dict[Value, Value] = field(default_factory=dict)
    # The dataclasses whose comparisons are being compiled.
    comparing: frozenset[type] = frozenset()
    # The names of the functions that take rows, which tell this program's pools from those of another.
    makers: list[str] = field(default_factory=list)
    # The objects from outside that are copied in: the row of each, its path, itself, and its family.
    roots: list[tuple[Value, Path, Any, int]] = field(default_factory=list)
    # With its family, each operation that changes a container's size; and for each loop that counts on there being
    # none, where it reads that size and where it reads an item.
    resizes: list[tuple[int, Op]] = field(default_factory=list)
    counted: list[tuple[int, Op, Op]] = field(default_factory=list)
    # The entry that a key has been found to have, by the identities of the dict and of the key's code.
    entries: dict[Hashable, Value] = field(default_factory=dict)
    # The functions that many places call, by their names and families.
    routines: dict[Hashable, Function] = field(default_factory=dict)
    # The globals and the cells from outside that are assigned, and the calls that do that as the program ends.
    cells: dict[Ref, None] = field(default_factory=dict)
    last_calls: list[Op] = field(default_factory=list)
    # The operations that make Python objects of the program's result.
    boxing_of_result: list[Op] = field(default_factory=list)
    # The families of which an object is changed after it is made.
    changed: set[int] = field(default_factory=set)
    # Those of sets that gain members one at a time, and those of sets that are merged with others.
    grown: set[int] = field(default_factory=set)
    merged: set[int] = field(default_factory=set)
    # The attributes that are assigned in rows, in the order of the program's text.
    assigned: list[tuple[type, str]] = field(default_factory=list)

    def __getitem__(self, key: Hashable) -> Pool:
        if key not in self.pools:
            self.pools[key] = Pool(len(self.pools))
        return self.pools[key]

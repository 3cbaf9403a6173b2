"""What a snapshot holds, and how the state of a loop is saved in one and brought back."""

from __future__ import annotations

import collections

from adjoint.ir.builder import Builder, integer
from adjoint.ir.nodes import Value
from adjoint.ir.operations import Assign, Role
from adjoint.ir.types import OBJECT, Type
from adjoint.runtime.derivatives.journal import generator_states, set_generators
from adjoint.transform.checkpoint.memory import private_copy
from adjoint.transform.checkpoint.trip import Trip

# What stands for each value of the loop, in one run.
Given = dict[Value, Value]

# About what an array and a generator's state take, apart from the array's elements.
ARRAY_BYTES, GENERATOR_BYTES = 128, 4096


class Snapshots:
    """A snapshot has the carried values, and the contents of the arrays that trips write to and also read.

    Such an array is `owned` if it is alone in its class: the sweep then works on a copy. Arrays that may overlap are
    `shared`: the sweep puts their old contents back in place.
    """

    def __init__(self, trip: Trip) -> None:
        self.trip, self.aliases = trip, trip.aliases
        changing = trip.written & trip.read
        arrays = [v for v in (*trip.state, *trip.free) if v in trip.arrays and self.aliases.of(v) in changing]
        members = collections.Counter(map(self.aliases.of, arrays))
        self.owned = [value for value in arrays if members[self.aliases.of(value)] == 1]
        self.shared = [value for value in arrays if value not in self.owned]
        self.held = [*trip.state, *(value for value in self.owned if value not in trip.state)]
        self.generators = trip.effects.generators

    def types(self) -> list[Type]:
        return [value.type for value in (*self.held, *self.shared)] + [OBJECT] * bool(self.generators)

    def _may_change_later(self, value: Value) -> bool:
        """Whether an array that no trip writes to may be written before the sweep."""
        aliases, cls = self.aliases, self.aliases.of(value)
        is_read = value in self.trip.arrays and cls in self.trip.read and value not in self.shared
        return is_read and (
            self.trip.reusable or aliases.has_dynamic or aliases.is_written(value) or cls in aliases.boxed
        )

    def save(self, builder: Builder, given: Given, first_run: bool) -> list[Value]:
        def kept(value: Value) -> Value:
            copied = value in self.owned or first_run and self._may_change_later(value)
            return private_copy(builder, self.aliases, given[value], value) if copied else given[value]

        saved = [*map(kept, self.held), *(builder.copy(given[value]) for value in self.shared)]
        if self.generators:
            saved += builder.foreign(generator_states, [given[g] for g in self.generators], [OBJECT], Role.DISCARDS)
        return saved

    def restore(self, builder: Builder, saved: list[Value], given: Given) -> Given:
        given = given | dict(zip(self.held, saved))
        for value in self.owned if self.trip.reusable else ():
            given[value] = private_copy(builder, self.aliases, given[value], value)
        for value, contents in zip(self.shared, saved[len(self.held) :]):
            builder.append(Assign([given[value], contents]))
        if self.generators:
            builder.foreign(set_generators, [saved[-1], *(given[g] for g in self.generators)], [], Role.DISCARDS)
        return given

    def size(self, builder: Builder, given: Given) -> Value:
        """About how many bytes a snapshot takes."""
        values = dict.fromkeys([*self.held, *self.shared])
        fixed = sum(ARRAY_BYTES if value.is_array else 8 for value in values)
        total: Value = integer(8 + fixed + GENERATOR_BYTES * len(self.generators))
        for value in values:
            if value.is_array and self.aliases.of(value) in self.trip.read:
                size: Value = integer(value.dtype.itemsize)
                for length in builder.shape(given[value]):
                    size = builder.map("multiply", size, length)
                total = builder.map("add", total, size)
        return total

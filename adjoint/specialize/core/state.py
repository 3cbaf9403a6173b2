"""What the variables and the virtual objects hold at a point of the program."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from typing import NoReturn, TypeGuard

from adjoint.runtime.objects.structure import is_record_class
from adjoint.specialize.core.entry import Entry
from adjoint.specialize.core.lattice import ValueType
from adjoint.specialize.core.schema import Schema
from adjoint.specialize.core.scopes import Scoped
from adjoint.specialize.core.signals import FROM_THE_START, Restart, Unpoolable
from adjoint.specialize.core.values import ITERATORS, UNBOUND, Abstract, Choice, Ref, Slot, State, Struct


class Heap(Scoped):
    """A virtual object exists only here, its parts in separate IR values, until it escapes and has to be real."""

    __slots__ = ("before_loop", "entry", "facts", "frozen", "originals", "state", "touched")

    def __init__(self, entry: Entry) -> None:
        self.entry, self.facts = entry, entry.facts
        self.state: State = {}
        # The state in which the innermost loop was entered.
        self.before_loop: State = {}
        # Objects that were merged with others where paths met, and the sites of all that they may be.
        self.frozen: dict[Ref, frozenset[int]] = {}
        # The private copies that stand for active arguments, and their originals.
        self.originals: dict[Ref, Ref] = {}
        # The objects whose contents have been read.
        self.touched: set[Ref] = set()

    def held(self, state: State, slot: Slot) -> Abstract | None:
        """What a slot holds in a state; None for the contents of an object that does not exist there."""
        if slot in state:
            return state[slot]
        return self.entry.contents(slot) if isinstance(slot, Ref) else UNBOUND

    def content(self, ref: Ref) -> Struct:
        """What an object holds, item by item. A packed list cannot say."""
        content = self.held(self.state, ref)
        if not isinstance(content, Struct) or self.is_packed(ref):
            self.escape(ref)
        self.touched.add(ref)
        return content

    def is_packed(self, value: Abstract) -> TypeGuard[Ref]:
        """Whether a value is a list in the form that `packing` describes."""
        if not isinstance(value, Ref) or value.cls is not list:
            return False
        content = self.held(self.state, value)
        return isinstance(content, Struct) and content.keys is not None

    def reachable(self, *values: Abstract) -> Iterator[Ref]:
        """The virtual objects that values lead to. One from outside that is unchanged leads only to its like."""
        seen, pending = set(), list(values)
        while pending:
            match part := pending.pop():
                case Struct():
                    pending += part.items
                case Choice():
                    pending += part.options.values()
                case Ref() if part not in seen:
                    seen.add(part)
                    pending += [self.state[part]] if part in self.state else []
                    yield part

    def sites_of(self, ref: Ref) -> frozenset[int]:
        """Where an object may have been made."""
        return self.frozen.get(ref) or frozenset([ref.site])

    def escape(self, *refs: Ref) -> NoReturn:
        """Start again, with these objects real, or rows, from their creation."""
        raise Restart({site for ref in refs for site in self._note_escape(ref)})

    def _note_escape(self, ref: Ref) -> Collection[int]:
        """Gives the sites from which the code is wrong."""
        if self.facts.schema is not None and ref.cls not in ITERATORS:
            return self._pool(ref, self.facts.schema)
        if ref in self.entry.origins and self.is_packed(ref):
            self.facts.unpacked.add(ref.site)
            return FROM_THE_START
        self.facts.heap.update(sites := self.sites_of(ref))
        return sites

    def _pool(self, ref: Ref, schema: Schema) -> Collection[int]:
        sites, places, stored = self.sites_of(ref), len(schema.pooled), schema.by_value.get(ref.cls, set())
        if not sites.isdisjoint(copy.site for copy in self.originals):
            raise Unpoolable("an argument that is differentiated would have to be a row")
        outside = {other.site for other in self.entry.origins} & sites - schema.imported
        schema.imported |= outside
        schema.standings |= {self.entry.standing(other) for other in self.entry.origins if other.site in outside}
        schema.revised |= bool(outside) or is_record_class(ref.cls) and ref.cls not in schema.identities
        schema.pool(sites, ref.cls)
        # An object of a place that is pooled already is virtual only while its `__init__` runs.
        schema.pool(sites, ref.cls, early=not schema.revised)
        if not schema.revised:
            raise Unpoolable(f"a {ref.cls.__name__} has to be a real object")
        # The attempt is revised, and goes on only to learn what else it can.
        return len(schema.pooled) > places and (sites | stored) & schema.places.keys() or FROM_THE_START

    def pack_or_escape(self, *refs: Ref, item_types: Sequence[ValueType | None] = ()) -> NoReturn:
        """Start again, for objects whose layout only the run can tell. Lists of the program's own are packed, each
        with what is known of the type of its items."""
        outside, packed = {other.site for other in (*self.originals, *self.entry.origins)}, self.facts.packed
        lists = [ref for ref in refs if ref.cls is list and outside.isdisjoint(self.sites_of(ref))]
        known = dict(zip(refs, item_types))
        new = {site: known.get(ref) for ref in lists for site in self.sites_of(ref) - packed.keys()}
        if self.facts.schema or not new:
            self.escape(*refs)
        packed.update(new)
        raise Restart(new)

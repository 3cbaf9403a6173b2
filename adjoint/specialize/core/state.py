"""What the variables and the virtual objects hold at a point of the program."""

from __future__ import annotations

from typing import NoReturn, TypeGuard

from adjoint.runtime.objects.structure import is_record_class
from adjoint.specialize.core.entry import Entry
from adjoint.specialize.core.schema import Schema
from adjoint.specialize.core.scopes import Scoped
from adjoint.specialize.core.signals import Restart, Unpoolable
from adjoint.specialize.core.values import ITERATORS, UNBOUND, Abstract, Ref, Slot, State, Struct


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

    def sites_of(self, ref: Ref) -> frozenset[int]:
        """Where an object may have been made."""
        return self.frozen.get(ref) or frozenset([ref.site])

    def escape(self, ref: Ref) -> NoReturn:
        """Start again, with this object real from its creation."""
        if self.facts.schema is not None and ref.cls not in ITERATORS:
            self._pool(ref, self.facts.schema)
        if ref in self.entry.origins and self.is_packed(ref):
            self.facts.unpacked.add(ref.site)
            raise Restart
        self.facts.heap.update(sites := self.sites_of(ref))
        raise Restart(sites)

    def _pool(self, ref: Ref, schema: Schema) -> NoReturn:
        sites, places, stored = self.sites_of(ref), len(schema.pooled), schema.by_value.get(ref.cls, set())
        if not sites.isdisjoint(copy.site for copy in self.originals):
            raise Unpoolable("an argument that is differentiated would have to be a row")
        outside = {other.site for other in self.entry.origins} & sites - schema.imported
        schema.imported |= outside
        schema.revised |= bool(outside) or is_record_class(ref.cls) and ref.cls not in schema.identities
        schema.pool(sites, ref.cls)
        # An object of a place that is pooled already is virtual only while its `__init__` runs.
        schema.pool(sites, ref.cls, early=not schema.revised)
        if not schema.revised:
            raise Unpoolable(f"a {ref.cls.__name__} has to be a real object")
        # The attempt is revised, and goes on only to learn what else it can.
        raise Restart((sites | stored) & schema.places.keys() if len(schema.pooled) > places else ())

    def pack_or_escape(self, ref: Ref) -> NoReturn:
        """Start again, for an object whose layout only the run can tell. A list of the program's own is packed."""
        sites = self.sites_of(ref)
        outside = {other.site for other in (*self.originals, *self.entry.origins)}
        if ref.cls is not list or self.facts.schema or sites & outside or sites <= self.facts.packed.keys():
            self.escape(ref)
        self.facts.packed.update(dict.fromkeys(sites - self.facts.packed.keys()))
        raise Restart(sites)

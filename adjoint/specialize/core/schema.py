"""What the attempts to compile a call with pools learn: which objects are rows, and what their fields hold."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

from adjoint.runtime.objects.structure import is_record_class
from adjoint.specialize.core import lattice
from adjoint.specialize.core.lookup import defines
from adjoint.specialize.core.signals import Restart, Unpoolable

# Where objects are made: an operation of the program, and those of the library under it.
Place = object
_ARITHMETIC = "__add__", "__sub__", "__mul__"
Join = Callable[[lattice.ValueType, lattice.ValueType], lattice.ValueType]


@dataclass(slots=True)
class Family:
    """The objects that share a pool: the instances of a class, or the containers that may meet in one variable."""

    fields: dict[str, lattice.ValueType] = field(default_factory=dict)
    # Of dicts that serve as records: the strings that each has as its keys. None if they are hashed.
    names: tuple[str, ...] | None = None
    # What the keys of hashed ones are made of.
    key_shape: Any = None
    has_deletions: bool = False
    # Whether one may change its size during a loop over one.
    is_restless: bool = False
    # Of sets: whether a loop depends on the order of one.
    is_looped: bool = False


@dataclass(slots=True)
class Schema:
    """It only widens. An attempt that has relied on something narrower is `revised`, and its code is dropped."""

    places: dict[int, Place] = field(default_factory=dict)
    pooled: set[Place] = field(default_factory=set)
    # Those whose objects need a row before `__init__` has ended.
    early: set[Place] = field(default_factory=set)
    # The sites of the objects from outside that are copied in.
    imported: set[int] = field(default_factory=set)
    # Their standings. Any other object with one of these is copied in too, which saves an attempt for each.
    standings: set[Any] = field(default_factory=set)
    # The classes whose instances are changed or told apart. Small instances of the others are stored by value.
    identities: set[type] = field(default_factory=set)
    # For each of those others, the sites of the instances that have been stored.
    by_value: dict[type, set[int]] = field(default_factory=dict)
    symbols: dict[Any, int] = field(default_factory=dict)
    revised: bool = False
    # The fields on whose types this attempt has relied, as (family, name). The name None stands for the set of fields.
    used: set[tuple[int, str | None]] = field(default_factory=set)
    # The arrays among the arguments that fields refer to, each as one object.
    inputs: dict[Any, Any] = field(default_factory=dict)
    # The attributes that the program reads or writes in rows.
    touched: set[tuple[type, str]] = field(default_factory=set)
    # The classes of which it copies rows, and so reads attributes that it never names.
    copied: set[type] = field(default_factory=set)
    # By identity, each object from outside that is copied in, with its family; and which of its fields the types cover.
    samples: dict[int, tuple[Any, int]] = field(default_factory=dict)
    covered: set[tuple[int, str]] = field(default_factory=set)
    is_surveyed: bool = True
    _numbers: dict[Place, int] = field(default_factory=dict)
    _families: list[Family | int] = field(default_factory=list)

    def begin_attempt(self) -> None:
        self.revised, self.used = False, set()

    def number(self, key: Place, names: tuple[str, ...] | None = None) -> int:
        """The family of a class or a place. A new one of dicts starts with `names`."""
        if key not in self._numbers:
            self._numbers[key] = len(self._families)
            self._families.append(Family(names=names))
        return self.root(self._numbers[key])

    def root(self, number: int) -> int:
        while isinstance(parent := self._families[number], int):
            number = parent
        return number

    def __getitem__(self, number: int) -> Family:
        family = self._families[self.root(number)]
        assert isinstance(family, Family)
        return family

    def makes_rows(self, place: Place, cls: type) -> bool:
        """Once one instance is a row, all are; except in a class with arithmetic, whose instances die young."""
        is_whole_class = cls in self._numbers and not any(defines(cls, name) for name in _ARITHMETIC)
        return is_whole_class or place in self.pooled

    def make_restless(self, number: int) -> None:
        self.revised |= not self[number].is_restless
        self[number].is_restless = True

    def make_looped(self, number: int) -> None:
        self.revised |= not self[number].is_looped and (self.root(number), "order") in self.used
        self[number].is_looped = True

    def symbol(self, thing: Any) -> int:
        return self.symbols.setdefault(thing, len(self.symbols))

    def type_of(self, number: int, name: str) -> lattice.ValueType | None:
        self.used.add((self.root(number), name))
        return self[number].fields.get(name)

    def names_in(self, number: int) -> list[str]:
        self.used.add((self.root(number), None))
        return list(self[number].fields)

    def widen(self, number: int, name: str, value_type: lattice.ValueType, join: Join) -> None:
        old = self[number].fields.get(name)
        if old != value_type and any(lattice.holds_record(value_type, cls) for cls in self.identities):
            # The class has got its identity while this type was being worked out.
            self._note_loss()
            raise Restart
        new = join(old, value_type) if old else value_type
        # The join may have united this family with another.
        if (current := self[number].fields.get(name)) is not old and current:
            new = join(current, new)
        if new != old:
            self[number].fields[name], root = new, self.root(number)
            self.revised |= (root, name) in self.used or old is None and (root, None) in self.used

    def unite(self, first: int, second: int, join: Join) -> None:
        first, second = sorted((self.root(first), self.root(second)))
        if first == second:
            return
        if self[first].names != self[second].names:
            self.hash_keys(first)
            self.hash_keys(second)
        kept, dropped = self[first], self[second]
        self._families[second], self.revised = first, True
        kept.has_deletions |= dropped.has_deletions
        kept.is_restless |= dropped.is_restless
        kept.is_looped |= dropped.is_looped
        if dropped.key_shape:
            self.require_key_shape(first, dropped.key_shape)
        for name, value_type in dropped.fields.items():
            self.widen(first, name, value_type, join)

    def hash_keys(self, number: int) -> None:
        """Stop treating the dicts of a family as records."""
        if (family := self[number]).names is not None:
            family.names, family.fields = None, {}
            self._note_loss()

    def _note_loss(self) -> None:
        self.revised, self.covered, self.is_surveyed = True, set(), False

    def require_key_shape(self, number: int, shape: Any) -> None:
        family = self[number]
        self.revised |= family.is_looped and not family.key_shape
        family.key_shape = family.key_shape or shape
        if family.key_shape != shape:
            raise Unpoolable("the keys of a dict are of several kinds")

    def give_identity(self, cls: type) -> None:
        """Forget the types that hold instances of a class by value. The instances that they held become rows."""
        if cls in self.identities or not is_record_class(cls):
            return
        self.identities.add(cls)
        self.pool(self.by_value.pop(cls, ()), cls)
        for family in self._families:
            for name, value_type in list(family.fields.items()) if isinstance(family, Family) else ():
                if isinstance(family, Family) and lattice.holds_record(value_type, cls):
                    del family.fields[name]
                    self._note_loss()

    def pool(self, sites: Iterable[int], cls: type, early: bool = False) -> None:
        """Have the objects of these sites be rows from the next attempt on."""
        self.give_identity(cls)
        for site in sites:
            if (place := self.places.get(site)) is not None:
                self.revised |= place not in self.pooled or early and place not in self.early
                self.pooled.add(place)
                self.early.update([place] if early else [])

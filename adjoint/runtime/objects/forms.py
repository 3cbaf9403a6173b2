"""How the values of one field lie in columns. A form converts many values at a time, in either direction."""

from __future__ import annotations

import collections
import datetime
import functools
import itertools
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from adjoint.runtime.objects import structure

Things = Sequence[Any]
# A sequence of numbers for each column.
Leaves = list[Sequence[Any]]


class Absent:
    """Its one instance is in place of an attribute that an object lacks."""


ABSENT: Any = Absent()


class Misfit(ValueError):
    """A value is not of the form that the program was compiled for."""


class Heap(Protocol):
    """Gives numbers to the things that have an identity or no fixed size, and finds them again."""

    def numbers(self, cls: type, family: Any, things: Things) -> Sequence[int]: ...

    def things(self, cls: type, family: Any, numbers: Sequence[int]) -> Things: ...


@dataclass(frozen=True, slots=True, eq=False)
class Form:
    # The exact classes of its values, and how many columns it takes.
    classes: frozenset[type]
    width: int

    def fits(self, thing: Any) -> bool:
        return type(thing) in self.classes

    def encode(self, heap: Heap, things: Things) -> Leaves:
        if not self.classes.issuperset(map(type, things)):
            raise Misfit
        return self.leaves(heap, things)

    def leaves(self, heap: Heap, things: Things) -> Leaves:
        raise NotImplementedError

    def decode(self, heap: Heap, leaves: Leaves, count: int) -> Things:
        raise NotImplementedError


@dataclass(frozen=True, slots=True, eq=False)
class Literal(Form):
    value: Any

    def fits(self, thing: Any) -> bool:
        return thing is self.value

    def leaves(self, heap: Heap, things: Things) -> Leaves:
        if not all(map(self.fits, things)):
            raise Misfit
        return []

    def decode(self, heap: Heap, leaves: Leaves, count: int) -> Things:
        return [self.value] * count


@dataclass(frozen=True, slots=True, eq=False)
class Plain(Form):
    """Numbers of one class."""

    def leaves(self, heap: Heap, things: Things) -> Leaves:
        return [things]

    def decode(self, heap: Heap, leaves: Leaves, count: int) -> Things:
        [cls] = self.classes
        return list(map(cls, leaves[0]))


@dataclass(frozen=True, slots=True, eq=False)
class Mixed(Form):
    """Numbers of several classes: each as a float, as an integer, and the tag of its class."""

    tags: dict[type, int]

    def leaves(self, heap: Heap, things: Things) -> Leaves:
        wholes = [0 if isinstance(thing, float) else thing for thing in things]
        return [things, wholes, [self.tags[type(thing)] for thing in things]]

    def decode(self, heap: Heap, leaves: Leaves, count: int) -> Things:
        classes = {tag: cls for cls, tag in self.tags.items()}
        return [classes[tag](real if issubclass(classes[tag], float) else whole) for real, whole, tag in zip(*leaves)]


@dataclass(frozen=True, slots=True, eq=False)
class Link(Form):
    """Objects, containers, arrays, strings or dates, each as one number."""

    family: Any

    def fits(self, thing: Any) -> bool:
        if type(thing) is np.ndarray and np.ndarray in self.classes:
            return bool((thing.dtype, thing.ndim) == self.family)
        return type(thing) in self.classes

    def leaves(self, heap: Heap, things: Things) -> Leaves:
        [cls] = self.classes
        if cls is datetime.date:
            return [list(map(datetime.date.toordinal, things))]
        if cls is datetime.timedelta:
            if any(span.seconds or span.microseconds for span in things):
                raise Misfit
            return [[span.days for span in things]]
        return [heap.numbers(cls, self.family, things)]

    def decode(self, heap: Heap, leaves: Leaves, count: int) -> Things:
        [cls] = self.classes
        if cls in (datetime.date, datetime.timedelta):
            return [datetime.date.fromordinal(n) if cls is datetime.date else datetime.timedelta(n) for n in leaves[0]]
        return heap.things(cls, self.family, leaves[0])


@dataclass(frozen=True, slots=True, eq=False)
class Parts(Form):
    """Tuples of one length, or small objects by value. Only the second have `names`."""

    parts: tuple[Form, ...]
    names: tuple[str, ...] | None

    def fits(self, thing: Any) -> bool:
        return type(thing) in self.classes and (self.names is not None or len(thing) == len(self.parts))

    def leaves(self, heap: Heap, things: Things) -> Leaves:
        if self.names is None:
            if not {len(self.parts)}.issuperset(map(len, things)):
                raise Misfit
            held = [list(map(operator.itemgetter(k), things)) for k in range(len(self.parts))]
        else:
            records = attributes_of(things)
            if not set(self.names).issuperset(itertools.chain.from_iterable(records)):
                raise Misfit
            held = [[record.get(name, ABSENT) for record in records] for name in self.names]
        return [leaf for part, values in zip(self.parts, held) for leaf in part.encode(heap, values)]

    def decode(self, heap: Heap, leaves: Leaves, count: int) -> Things:
        [cls], rest = self.classes, iter(leaves)
        held = [part.decode(heap, list(itertools.islice(rest, part.width)), count) for part in self.parts]
        return [tuple.__new__(cls, items) for items in zip(*held)] if held else [()] * count


@dataclass(frozen=True, slots=True, eq=False)
class OneOf(Form):
    """A column of tags, and then those of the options, which may share them."""

    options: tuple[Form, ...]
    # The numbers of each option's columns.
    places: tuple[tuple[int, ...], ...]

    def leaves(self, heap: Heap, things: Things) -> Leaves:
        tags = self._tags(things)
        if -1 in tags:
            raise Misfit
        found, chosen = [tags, *([0] * len(tags) for _ in range(self.width - 1))], collections.defaultdict(list)
        for row, tag in enumerate(tags):
            chosen[tag].append(row)
        for tag, rows in sorted(chosen.items()):
            leaves = self.options[tag].encode(heap, [things[row] for row in rows])
            for place, leaf in zip(self.places[tag], leaves):
                for row, number in zip(rows, leaf):
                    found[place][row] = number
        return list(found)

    def _tags(self, things: Things) -> list[int]:
        by_class = {cls: tag for tag, form in enumerate(self.options) for cls in form.classes}
        if len(by_class) == sum(len(form.classes) for form in self.options):
            return list(map(by_class.get, map(type, things), itertools.repeat(-1)))
        return [next((tag for tag, form in enumerate(self.options) if form.fits(thing)), -1) for thing in things]

    def decode(self, heap: Heap, leaves: Leaves, count: int) -> Things:
        tags, decoded = leaves[0], []
        for tag, (form, places) in enumerate(zip(self.options, self.places)):
            chosen = [own == tag for own in tags]
            own: Leaves = [list(itertools.compress(leaves[place], chosen)) for place in places]
            decoded.append(iter(form.decode(heap, own, sum(chosen))))
        return [next(decoded[tag]) for tag in tags]


@dataclass(frozen=True, slots=True, eq=False)
class Layout:
    """The fields of one family. Only those that the program touches are `loaded`."""

    forms: dict[str, Form]
    loaded: tuple[str, ...]
    # The keys of dicts that are records; or what the keys of hashed ones are made of, if any is looked up.
    names: tuple[str, ...] | None
    key_shape: Any
    is_changed: bool

    def holds_records(self, cls: type) -> bool:
        return self.names is not None or cls not in (list, tuple, collections.deque, dict, collections.defaultdict, set)


def attribute_reader(cls: type) -> Callable[[Any], dict[str, Any]]:
    """What gives the attributes of an instance of a class."""
    slots = structure.slots_of(cls)
    return functools.partial(structure.fields_among, slots) if slots or not cls.__dictoffset__ else vars


def attributes_of(records: Things) -> list[dict[str, Any]]:
    """For instances of one class."""
    return list(map(attribute_reader(type(records[0])), records)) if records else []

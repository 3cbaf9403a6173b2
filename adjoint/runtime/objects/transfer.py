"""Copies objects from outside into the first rows of pools, and puts back what the program has changed.

The walk keeps aliases and cycles, and is the program's guard: it raises `Misfit` at whatever its plan lacks.
"""

from __future__ import annotations

import collections
import dataclasses
import datetime
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from adjoint.runtime.objects import structure
from adjoint.runtime.objects.chains import Chains
from adjoint.runtime.objects.forms import ABSENT, Layout, Leaves, Misfit, Things, attributes_of
from adjoint.runtime.objects.pools import EXTRA, HEADER_WORDS, LENGTH, START, Symbols

# A pool, a field and the number of a leaf.
Column = tuple[Any, str, int]
WORDS: Column = "words", "words", 0
# The field with the codes of keys. Its first leaf is the address of the dict, or -1 once the entry is deleted.
CODE = ".code"
# A batch of fewer objects than this costs more than its objects do.
FEW = 16


def elements_of(dtype: Any) -> Column:
    return ("elements", dtype), "elements", 0


@dataclasses.dataclass(frozen=True, slots=True, eq=False)
class Plan:
    layouts: dict[int, Layout]
    roots: tuple[tuple[type, int], ...]
    # The family of each class, and the strings that the program has numbers for.
    classes: dict[type, int]
    symbols: tuple[Any, ...]
    # The columns that are filled, with their dtypes; and those that are read at the end, if the program changes any.
    given: dict[Column, Any]
    returned: tuple[Column, ...]
    writes_arrays: bool


def _dictionaries(things: Things) -> list[Any]:
    classes = {cls for cls in set(map(type, things)) if structure.is_record_class(cls) and cls.__dictoffset__}
    return [vars(thing) for thing in things if type(thing) in classes]


class Transfer:
    """The objects of one call. `others` are those that the program reaches in another way, and its arrays."""

    def __init__(self, plan: Plan, roots: Things, others: Things) -> None:
        self.plan, self.symbols = plan, Symbols(plan.symbols)
        self._held: dict[Column, list[Any]] = collections.defaultdict(list)
        self._taken: dict[Any, int] = collections.Counter()
        # By identity and family, the number of each object; and the other way round.
        self._numbers: dict[Any, dict[int, int]] = collections.defaultdict(dict)
        self._things: dict[tuple[type, Any], dict[int, Any]] = collections.defaultdict(dict)
        self._pending: collections.deque[tuple[type, int, list[Any]]] = collections.deque()
        self._final: dict[Column, Any] = {}
        self._unfilled: collections.deque[tuple[type, int, list[int]]] = collections.deque()
        self.rows = [self.numbers(cls, family, [root])[0] for (cls, family), root in zip(plan.roots, roots)]
        self._open_all()
        self.columns = [self._column(column, dtype) for column, dtype in plan.given.items()]
        if plan.returned:
            self._require_unshared(others)

    def count(self, pool: Any) -> int:
        """How many rows of a pool are filled."""
        return len(self._held[WORDS]) if pool == WORDS[0] else self._taken[pool]

    def _column(self, column: Column, dtype: Any) -> Any:
        held = self._held[column]
        if column == elements_of(dtype):
            return np.concatenate(held, axis=None) if held else np.zeros(0, dtype)
        return np.array(held, dtype)

    def _require_unshared(self, others: Things) -> None:
        """Nothing that may be written back has two places in the program."""
        known = [identity for numbers in self._numbers.values() for identity in numbers]
        things = [thing for things in self._things.values() for thing in things.values()]
        arrays = [thing for thing in things if type(thing) is np.ndarray] if self.plan.writes_arrays else []
        if not all(array.base is None and array.flags.writeable for array in arrays):
            raise Misfit
        outside = [other for other in others if self.plan.writes_arrays or type(other) is not np.ndarray]
        views = [other for other in outside if type(other) is np.ndarray and other.base is not None]
        outside += [view.base for view in views]
        # The base of a sliding window, for one, is not the array that owns its memory.
        strays = [view for view in views if type(view.base) is not np.ndarray or view.base.base is not None]
        if any(np.may_share_memory(view, array) for view in strays for array in arrays):
            raise Misfit
        known += map(id, _dictionaries(things))
        if len(set(known)) < len(known) or not set(known).isdisjoint(map(id, [*outside, *_dictionaries(outside)])):
            raise Misfit
        if any(type(thing) is dict and "__builtins__" in thing for thing in things):
            raise Misfit

    def numbers(self, cls: type, family: Any, things: Things) -> Sequence[int]:
        if cls is str:
            return list(map(self.symbols.number, things))
        numbers, identities = self._numbers[family], list(map(id, things))
        if not all(map(numbers.__contains__, identities)):
            self._admit(cls, family, {key: thing for key, thing in zip(identities, things) if key not in numbers})
        return list(map(numbers.__getitem__, identities))

    def _admit(self, cls: type, family: Any, by_identity: dict[int, Any]) -> None:
        """Give numbers to objects that have none."""
        new = list(by_identity.values())
        if cls is np.ndarray:
            addresses: Sequence[int] = [self._place_array(array, family) for array in new]
        elif self.plan.layouts[family].holds_records(cls):
            addresses = range(self._taken[family], self._taken[family] + len(new))
            self._taken[family] += len(new)
        else:
            addresses = [self._place_container(container, family) for container in new]
        self._numbers[family].update(zip(by_identity, addresses))
        self._things[cls, family].update(zip(addresses, new))
        if cls is np.ndarray:
            return
        # Batches are joined, or a tree of several classes would split into as many as it has paths.
        last = next((batch for batch in reversed(self._pending) if batch[1] == family), None)
        if last and last[0] is cls:
            last[2].extend(new)
        else:
            self._pending.append((cls, family, new))

    def _place_array(self, array: Any, family: Any) -> int:
        if (array.dtype, array.ndim) != family or array.ndim > 1 and not array.flags.c_contiguous:
            raise Misfit
        words, column = self._held[WORDS], elements_of(array.dtype)
        words += self._taken[column[0]], *array.shape
        self._taken[column[0]] += array.size
        self._held[column].append(array)
        return len(words) - 1 - array.ndim

    def _place_container(self, container: Any, family: int) -> int:
        words, size, first = self._held[WORDS], len(container), self._taken[family]
        address, extra = len(words), getattr(container, "maxlen", 0)
        words += address + HEADER_WORDS, size, size, 0, -1 if extra is None else extra
        words += range(first, first + size)
        self._taken[family] += size
        return address

    def _open_all(self) -> None:
        chains, opened = None, 0
        while self._pending:
            cls, family, things = self._pending.popleft()
            if len(things) < FEW and (opened := opened + 1) > 2 * len(self.plan.layouts):
                chains = chains or Chains(self.plan.layouts, self._numbers)
                for batch in chains.beyond(cls, family, things):
                    self._admit(*batch)
            self._open(cls, family, things)

    def _open(self, cls: type, family: int, things: Things) -> None:
        layout, chain = self.plan.layouts[family], itertools.chain.from_iterable
        if layout.names is not None:
            if any(tuple(thing) != layout.names for thing in things) or not {*map(type, chain(things))} <= {str}:
                raise Misfit
        if layout.holds_records(cls):
            records = things if cls is dict else attributes_of(things)
            fields = {name: [record.get(name, ABSENT) for record in records] for name in layout.loaded}
        elif issubclass(cls, dict | set):
            fields = {"key": list(chain(things))} | (
                {"value": list(chain(map(dict.values, things)))} if cls is not set else {}
            )
        else:
            fields = {"item": list(chain(things))}
        for name, values in fields.items():
            if name in layout.forms:
                self._add(family, name, layout.forms[name].encode(self, values))
            elif any(value is not ABSENT for value in values):
                raise Misfit
        if layout.key_shape:
            owners = [self._numbers[family][id(thing)] for thing in things for _ in thing]
            self._add(family, CODE, [owners, *self._codes(layout.key_shape, fields["key"])])

    def _add(self, family: int, name: str, leaves: Leaves) -> None:
        for leaf, numbers in enumerate(leaves):
            self._held[family, name, leaf] += numbers

    def _codes(self, shape: Any, keys: Things) -> Leaves:
        """As the compiled code works them out. The forms of the keys have no other classes than the shape has."""
        if isinstance(shape, tuple):
            if keys and shape[0] is not tuple:
                names = [field.name for field in dataclasses.fields(shape[0]) if field.compare]
                keys = [[getattr(key, name) for name in names] for key in keys]
            parts = ([key[k] for key in keys] for k in range(len(shape) - 1))
            return [leaf for part, items in zip(shape[1:], parts) for leaf in self._codes(part, items)]
        if shape is object:
            rows = [self.numbers(type(key), self.plan.classes[type(key)], [key])[0] for key in keys]
            return [[self.symbols.number(type(key)) for key in keys], rows]
        ways: dict[type, Any] = {int: int, str: self.symbols.number, datetime.date: datetime.date.toordinal}
        return [list(map(ways.get(shape, lambda span: span.days), keys))]

    def put_back(self, *columns: Any) -> None:
        """Given the `returned` columns. It raises nothing, since it runs none of the objects' own code."""
        self._final = dict(zip(self.plan.returned, columns))
        loaded = [(cls, family, dict(things)) for (cls, family), things in self._things.items()]
        for cls, family, things in loaded:
            if cls is np.ndarray:
                for address, array in things.items() if self.plan.writes_arrays else ():
                    array[...] = self._array(family, address)
            elif (layout := self.plan.layouts[family]).is_changed and cls is not tuple:
                if layout.holds_records(cls):
                    self._update_records(cls, family, len(things))
                else:
                    self._fill(cls, family, list(things))
        while self._unfilled:
            self._fill(*self._unfilled.popleft())

    def _update_records(self, cls: type, family: int, count: int) -> None:
        layout, first = self.plan.layouts[family], dict(zip(self.plan.given, self.columns))
        for name in filter(layout.forms.__contains__, layout.loaded):
            differs = np.zeros(count, bool)
            for column in ((family, name, leaf) for leaf in range(layout.forms[name].width)):
                old, new = first[column], self._final[column][:count]
                differs |= (old != new) | (np.signbit(old.real) != np.signbit(new.real))
                if old.dtype.kind == "c":
                    differs |= np.signbit(old.imag) != np.signbit(new.imag)
            self._set_fields(cls, family, name, np.flatnonzero(differs).tolist())

    def _set_fields(self, cls: type, family: int, name: str, rows: list[int]) -> None:
        for row, value in zip(rows, self._read(family, name, rows)):
            record = self._things[cls, family][row]
            if cls is dict:
                record[name] = value
            elif value is not ABSENT:
                structure.set_field(record, name, value)
            elif name in structure.fields(record):
                object.__delattr__(record, name)

    def _read(self, family: int, name: str, rows: Any) -> Things:
        if not len(rows):
            return []
        form = self.plan.layouts[family].forms[name]
        return form.decode(
            self, [self._final[family, name, leaf][rows].tolist() for leaf in range(form.width)], len(rows)
        )

    def _slots(self, address: int) -> Any:
        words = self._final[WORDS]
        return words[words[address + START] :][: words[address + LENGTH]]

    def _fill(self, cls: type, family: int, numbers: list[int]) -> None:
        if (layout := self.plan.layouts[family]).holds_records(cls):
            # Attributes come in the order that they have in the first instance from outside.
            model = () if cls is dict else structure.fields(next(iter(self._things[cls, family].values())))
            for name in layout.names or dict.fromkeys(filter(layout.forms.__contains__, [*model, *layout.forms])):
                self._set_fields(cls, family, name, numbers)
            return
        for address in numbers:
            container, rows = self._things[cls, family][address], self._slots(address)
            if cls is dict:
                rows = rows[self._final[family, CODE, 0][rows] >= 0] if layout.key_shape else rows
                keys = self._read(family, "key", rows)
                # The caller may be in a loop over it, and would lose its place.
                if [(type(key), key) for key in container] != [(type(key), key) for key in keys]:
                    container.clear()
                container.update(zip(keys, self._read(family, "value", rows)))
            else:
                container.clear()
                container.extend(self._read(family, "item", rows))

    def _array(self, family: Any, address: int) -> Any:
        dtype, ndim = family
        start, *shape = self._final[WORDS][address : address + 1 + ndim].tolist()
        return self._final[elements_of(dtype)][start:][: np.prod(shape, dtype=int)].reshape(shape)

    def things(self, cls: type, family: Any, numbers: Sequence[int]) -> Things:
        """One that the program has made is built empty, and filled later, which allows for cycles."""
        if cls is str:
            return list(map(self.symbols.thing, numbers))
        known = self._things[cls, family]
        new = [number for number in dict.fromkeys(numbers) if number not in known]
        for number in new:
            known[number] = self._made(cls, family, number)
        if new and cls not in (np.ndarray, tuple):
            self._unfilled.append((cls, family, new))
        return [known[number] for number in numbers]

    def _made(self, cls: type, family: Any, number: int) -> Any:
        if cls is np.ndarray:
            return self._array(family, number).copy()
        if cls is tuple:
            return tuple(self._read(family, "item", self._slots(number)))
        if cls is collections.deque:
            longest = int(self._final[WORDS][number + EXTRA])
            return collections.deque((), None if longest < 0 else longest)
        return structure.build(cls, ())

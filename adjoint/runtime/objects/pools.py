"""What a program with pools needs while it runs: room for its rows, numbers for its strings, and ways to give up.

Such a program has no effect until it ends, so it can always be run again: with more room, or as generic code.
"""

from __future__ import annotations

import datetime
import io
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from adjoint.runtime.checks import tape_limit
from adjoint.support.errors import UnsupportedError

# A name for a program's pools, and how many bytes a row of each takes.
Key = tuple[str, tuple[int, ...]]

# A list, deque, dict or set is the address of these words. From `START` on, there is a word for each of its items,
# which holds the item's row. `VERSION` counts changes of size. `EXTRA` is a deque's greatest length, or -1; and how
# many of the entries of a dict or a set have been deleted.
START, LENGTH, CAPACITY, VERSION, EXTRA = range(5)
HEADER_WORDS = 5
# `VERSION` counts in steps, below which a set has two flags: whether it has gained members since it was last put in
# CPython's order, and whether CPython's table for it has marks of its past.
HAS_GROWN, HAS_MARKS, VERSION_STEP = 1, 2, 4

FIRST_ROOM = 256
# Up to this many rows a pool grows in larger steps, since the room costs less than another run.
AMPLE_ROOM = 1 << 12

_rooms: dict[Key, Any] = {}


class Pooling(NamedTuple):
    """What the driver has to know in order to run a program again."""

    # The position of the parameter with the sizes of the pools, and those of the random generators.
    room: int
    generators: tuple[int, ...]
    # Whether it changes objects from outside, which it does only as its last step.
    writes_back: bool
    # Whether generic code may take over.
    has_fallback: bool


def room_for(key: Key) -> Any:
    """How many rows each pool gets: a power of two, and enough for every call so far."""
    if (room := _rooms.get(key)) is None:
        room = _rooms[key] = np.full(len(key[1]), FIRST_ROOM, np.int64)
    return room


class Unfit(UnsupportedError):
    """The run has come to something that pools do not hold exactly."""

    def __init__(self, problem: str, advice: str = 'Pass backend="auto".') -> None:
        super().__init__(problem, advice)


class OutOfRoom(BaseException):
    """A pool is full. The arguments are the program's key, and how many rows each of its pools needs so far.

    It is no error, so code whose errors may come out of order lets it pass as it is.
    """

    def make_room(self) -> Any:
        """New sizes, larger for every pool that is filling up. Other threads may be reading the old ones."""
        key, needed = self.args
        wanted = [count * (8 if count < AMPLE_ROOM else 1.25) for count in needed.tolist()]
        room = [max(old, 1 << int(count).bit_length()) for old, count in zip(room_for(key).tolist(), wanted)]
        # Each column may have a shadow.
        if 2 * sum(rows * width for rows, width in zip(room, key[1])) > tape_limit():
            raise Unfit("the objects of this call take more memory than ADJOINT_TAPE_LIMIT allows") from None
        _rooms[key] = sizes = np.array(room, np.int64)
        return sizes


class Symbols:
    """Numbers the strings of one call, so that equal ones have equal numbers."""

    def __init__(self, known: Iterable[Any]) -> None:
        self.things = list(known)
        self.numbers = {thing: number for number, thing in enumerate(self.things)}

    def number(self, thing: Any) -> int:
        if (number := self.numbers.get(thing)) is None:
            number = self.numbers[thing] = len(self.things)
            self.things.append(thing)
        return number

    def thing(self, number: int) -> Any:
        return self.things[number]

    def letters(self, number: int) -> Any:
        return np.array(list(map(self.number, self.things[number])), np.int64)


def order_in_set(symbols: Symbols, shape: Any, entries: Any, from_dict: int) -> Any:
    """The rows of a set's members in CPython's order. Each of `entries` is a row, less if older, and then a code."""

    def decoded(shape: Any, code: Iterator[Any]) -> Iterable[Any]:
        if isinstance(shape, tuple):
            return zip(*[decoded(part, code) for part in shape[1:]])
        ways = {str: symbols.thing, datetime.date: datetime.date.fromordinal}
        return map(ways.get(shape, shape), next(code))

    rows, *code = entries[entries[:, 0].argsort()].T.tolist()
    row_of = dict(zip(decoded(shape, iter(code)), rows))
    return np.array([row_of[member] for member in set(row_of if from_dict else iter(row_of))], np.int64)


class Printout(io.StringIO):
    """What one run has printed."""

    def add(self, *values: Any, **options: Any) -> None:
        print(*values, file=self, **options)

    def take(self) -> str:
        text = self.getvalue()
        self.seek(0)
        self.truncate()
        return text

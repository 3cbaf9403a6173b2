"""The tasks that run on Dask's workers."""

from __future__ import annotations

import copy
import enum
import functools
import pickle
import threading
import types
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

import adjoint as ad
from adjoint.distributed import partitions, programs
from adjoint.support.ownership import Owner, owner_of

_lock = threading.Lock()
_WRITES = (
    "a function that map_reduce runs changes a value that it has captured, which would be lost on the worker",
    "Return the new value, and work on a copy of a captured array.",
)


class Absent(enum.Enum):
    RESULT = "of an empty partition for which the function has none"


@dataclass(frozen=True, slots=True)
class Held:
    """A result. Dask would look inside a bare tuple or list for tasks."""

    value: Any

    def __sizeof__(self) -> int:
        return 64 + sum(getattr(part, "nbytes", 8) for part in _parts(self.value))


@dataclass(frozen=True, slots=True)
class Pickled:
    """A plain partition."""

    data: bytes

    def __sizeof__(self) -> int:
        return len(self.data)


def _parts(root: Any) -> Iterator[Any]:
    """All in a structure, short of the insides of objects that keep caches of their own."""
    pending, seen = [root], {}
    while pending:
        thing = pending.pop()
        if id(thing) not in seen or _is_float(thing):
            seen[id(thing)] = thing
            yield thing
            pending += _items(thing)


def _is_float(thing: Any) -> bool:
    return isinstance(thing, float | complex | np.inexact) or isinstance(thing, np.ndarray) and thing.dtype.kind in "fc"


def floats_in(root: Any) -> list[Any]:
    return list(filter(_is_float, _parts(root)))


def _items(thing: Any) -> list[Any]:
    if isinstance(thing, tuple | list | dict):
        return list(thing.values() if isinstance(thing, dict) else thing)
    if isinstance(thing, types.FunctionType):
        return [thing.__closure__, thing.__defaults__, thing.__kwdefaults__]
    if isinstance(thing, types.MethodType | functools.partial | types.CellType):
        return [_attribute(thing, name) for name in ("__self__", "func", "args", "keywords", "cell_contents")]
    cls = type(thing)
    if isinstance(thing, type | types.ModuleType) or _keeps_caches(cls):
        return []
    names = [*getattr(thing, "__dict__", ()), *getattr(cls, "__slots__", ())]
    return [_attribute(thing, n) for n in names if not isinstance(getattr(cls, n, None), functools.cached_property)]


def _keeps_caches(cls: type) -> bool:
    """Whether instances may change inside merely by being read, as SciPy's do, and data frames and futures."""
    return owner_of(cls) is Owner.PACKAGE or cls.__module__.partition(".")[0] in ("pandas", "dask", "distributed")


def _attribute(thing: Any, name: str) -> Any:
    try:
        return getattr(thing, name)
    except (AttributeError, ValueError):
        return None


def _load_read_only(unpickler: pickle.Unpickler) -> Any:
    """Arrays that the pickle only leads to, as through an imported function, are not ours and stay as they are."""
    root = unpickler.load()
    made = {id(thing) for thing in unpickler.memo.copy().values()}
    for thing in _parts(root):
        if isinstance(thing, np.ndarray) and id(thing) in made:
            thing.flags.writeable = False
    return root


class Call:
    """One pass of a job over the data. A worker gets it once, whatever the number of its partitions."""

    def __init__(self, definitions: Any, captured: bytes, steps: tuple[str, ...], inputs: bytes) -> None:
        self.parts = definitions, captured, steps, inputs
        self._ready: Ready | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Call, self.parts

    def __sizeof__(self) -> int:
        return len(self.parts[1]) + len(self.parts[3])

    def ready(self) -> Ready:
        with _lock:
            self._ready = self._ready or Ready(*self.parts)
        return self._ready


class Ready:
    """A call, unpickled."""

    def __init__(self, definitions: Any, captured: bytes, steps: tuple[str, ...], inputs: bytes) -> None:
        self.definitions = definitions
        mapper, reducer, count, self.kind = _load_read_only(definitions.unpickler(captured))
        self.inputs, self.seed = _load_read_only(definitions.unpickler(inputs))
        self.map, self.combine = programs.compose(mapper, reducer, count, steps)
        self.is_derived = "tangent" in steps
        self.captured = mapper, reducer
        self.floats = floats_in(self.captured)
        self.generators = [
            x for x in _parts(self.captured) if isinstance(x, np.random.Generator | np.random.RandomState)
        ]
        self.states = pickle.dumps(self.generators)

    def run(self, function: Any, *args: Any, **kwargs: Any) -> Any:
        """Call a function, and refuse it if it changes the numbers that were captured."""
        try:
            result = function(*args, **kwargs)
        except ValueError as error:
            if "read-only" not in str(error):
                raise
            refusal = ad.UnsupportedError(*_WRITES)
            for note in getattr(error, "__notes__", ()):
                refusal.add_note(note)
            raise refusal from error
        if list(map(id, floats_in(self.captured))) != list(map(id, self.floats)):
            raise ad.UnsupportedError(*_WRITES)
        if self.generators and pickle.dumps(self.generators) != self.states:
            raise ad.UnsupportedError(
                "a function that map_reduce runs draws from a generator that it has captured, so its results would "
                "depend on the order in which workers take the partitions",
                "Make a generator inside the function, from a seed in the partition.",
            )
        return result

    def on_partition(self, function: Any, partition: Any) -> Any:
        """An empty partition is left out if the function cannot take it, as `np.max` cannot."""
        if isinstance(partition, Pickled):
            partition = self.definitions.unpickler(partition.data).load()
        partition = partitions.present(self.kind, partition)
        try:
            return self.run(function, partition)
        except (ValueError, IndexError, ZeroDivisionError):
            if partitions.is_empty(partition):
                return Absent.RESULT
            raise


def map_partition(call: Call, partition: Any) -> Held:
    ready = call.ready()
    return Held(ready.on_partition(functools.partial(ad.differentiable(ready.map), ready.inputs), partition))


def combine(call: Call, left: Held, right: Held) -> Held:
    """Results are few beside rows, so this is not worth machine code. Its operands stay as they are, for a retry."""
    if left.value is Absent.RESULT or right.value is Absent.RESULT:
        return right if left.value is Absent.RESULT else left
    ready = call.ready()
    function = ad.differentiable(ready.combine, backend="python") if ready.is_derived else ready.combine
    return Held(ready.run(function, ready.inputs, *_copies(left, right)))


def _copies(*results: Held) -> list[Any]:
    return [copy.deepcopy(result.value) for result in results]


def root_seed(call: Call) -> Held:
    return Held((call.ready().seed,))


def split_seed(call: Call, seeds: Held, side: int, left: Held, right: Held) -> Held:
    """From the seed of a combined result, those of its two operands, and then the cotangents of the inputs."""
    seed = seeds.value[side]
    if left.value is Absent.RESULT or right.value is Absent.RESULT:
        return Held((seed, seed, None))
    ready = call.ready()
    _, pullback = ready.run(ad.vjp, ready.combine, ready.inputs, *_copies(left, right), backend="python")
    d_inputs, d_left, d_right = pullback(seed)
    return Held((d_left, d_right, d_inputs))


def pull_back_partition(call: Call, seeds: Held, side: int, partition: Any) -> Held:
    ready = call.ready()

    def cotangents(part: Any) -> Any:
        _, pullback = ad.vjp(functools.partial(_with_partition, ready.map, part), ready.inputs)
        return pullback(seeds.value[side])[0]

    found = ready.on_partition(cotangents, partition)
    return Held(None if found is Absent.RESULT else found)


def _with_partition(mapper: Any, partition: Any, inputs: Any) -> Any:
    return mapper(inputs, partition)


def add_cotangents(left: Held, right: Held, seeds: Held) -> Held:
    terms = [term for term in (left.value, right.value, seeds.value[2]) if term is not None]
    return Held(tuple(sum(parts[1:], parts[0]) for parts in zip(*terms)) if terms else None)

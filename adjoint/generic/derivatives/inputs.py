"""The inputs and outputs of a derivative: private copies with new slots, and the structures of seeds and results."""

from __future__ import annotations

import functools
import types
from collections.abc import Sized
from typing import Any, NamedTuple, NoReturn

import numpy as np

from adjoint.generic.core.calls import call
from adjoint.generic.core.looking import ATOMS, reaches_active
from adjoint.generic.core.partials import is_inexact
from adjoint.generic.core.recording import Sweep, depth
from adjoint.generic.core.refusals import fail, refuse
from adjoint.generic.core.slots import Watch, attach, base_view, copy_of, is_array, slots_now, slots_of
from adjoint.generic.core.tables import kernels
from adjoint.generic.derivatives.in_place import InPlace
from adjoint.generic.numpy.conversion import as_array, filled
from adjoint.generic.python.identity import StandIns
from adjoint.generic.python.unseen import note_class
from adjoint.runtime.arrays.operations import detach, overlap, overlaps_itself
from adjoint.runtime.objects import structure
from adjoint.runtime.objects.containers import Unpacked, container_of
from adjoint.runtime.objects.copies import WRITTEN_TWICE, Copies
from adjoint.runtime.objects.reachability import leads_to, reachable
from adjoint.runtime.objects.walking import DESCEND, IMMUTABLE, copy_replacing, variables, walk
from adjoint.support.errors import ActivityError

_FITS = "adjoint.make_zero builds one that fits."


class Leaf:
    """Stands for a number or array in the skeleton of a structure."""

    __slots__ = ("cls", "dtype", "slots")

    def __init__(self, value: Any, slots: Any) -> None:
        self.cls, self.dtype = np.ndarray if is_array(value) else type(value), np.result_type(value)
        self.slots = np.zeros(np.shape(value), complex if self.dtype.kind == "c" else float) if slots is None else slots

    def derivative(self, sweep: Sweep) -> Any:
        return self._like_value(sweep.read(self.slots))

    def zero(self) -> Any:
        return self._like_value(None)

    def _like_value(self, found: Any) -> Any:
        found = np.zeros(np.shape(self.slots), self.dtype) if found is None else filled(found.astype(self.dtype), found)
        if self.cls is np.ndarray:
            return found
        is_python = not issubclass(self.cls, np.generic)
        return kernels.method(found, "item")() if is_python else kernels.get_item(found, ())


def _is_leaf(thing: Any) -> bool:
    return type(thing) is Leaf or is_inexact(thing) and not container_of(type(thing))


def _parts(thing: Any) -> dict[Any, Any] | None:
    return None if _is_leaf(thing) else variables(thing)


def skeleton(thing: Any, is_input: bool = False) -> Any:
    """A copy of a structure with a `Leaf` for each number and array, and None for what has no derivative.

    What cannot be taken apart may hold active values only in an input, where they are those of outer derivatives.
    """

    unpacked: dict[int, Unpacked | None] = {}

    def replace(part: Any, _: Any) -> Any:
        if container := container_of(type(part)):
            if id(part) not in unpacked:
                leaves = skeleton(container.arrays(part))
                unpacked[id(part)] = Unpacked(container, part, leaves) if leaves else None
            return unpacked[id(part)]
        if is_inexact(part):
            return Leaf(base_view(part) if is_array(part) else part, slots_now(part))
        if (parts := variables(part)) is not None:
            return DESCEND if parts or type(part) is not types.FunctionType else part
        if not is_input and not callable(part) and reaches_active([part]):
            refuse(
                f"the result holds active values in a {type(part).__name__}, which has no place for derivatives",
                "Return them in tuples, lists, dicts or objects.",
            )
        return None

    return copy_replacing(thing, replace)


def derivatives_of(shape: Any, sweep: Sweep) -> Any:
    """The structure of a skeleton, with a sweep's derivatives."""
    return copy_replacing(shape, lambda part, _: part.derivative(sweep) if type(part) is Leaf else DESCEND)


def seed(shape: Any, given: Any, sweep: Sweep, what: str, shared: bool = False) -> None:
    """Add tangents or cotangents that have the structure of a skeleton. None, for any part, stands for zeros."""
    pending, seen = [(shape, given)], set()
    arrays: list[Any] = []
    while pending:
        part, other = pending.pop()
        if other is None or id(part) in seen:
            continue
        seen.add(id(part))
        if type(part) is not Leaf:
            pending += _paired(part, other, what)
            continue
        slots, values = part.slots, _conformed(part, other, what)
        if shared and part.cls is np.ndarray:
            # Arrays that overlap have seeds that overlap, and what those share counts once.
            slots = np.where(np.isin(slots, np.concatenate([[0], *arrays])), 0, slots)
            arrays.append(np.ravel(slots))
        sweep.add(slots, values)


def _misfit(what: str, problem: str) -> NoReturn:
    fail(ActivityError(f"the {what} {problem}", _FITS))


def _paired(part: Any, other: Any, what: str) -> list[tuple[Any, Any]]:
    if type(part) is Unpacked:
        try:
            aligned = part.container.aligned(part.model, other)
        except ValueError as error:
            _misfit(what, str(error))
        return [(leaf, aligned.get(key)) for key, leaf in part.parts.items()]
    parts, others = _parts(part), _parts(other)
    if not parts or not leaves_of(part):
        return []
    is_keyed = isinstance(part, dict) or structure.is_record_class(type(part))
    fits = others is not None and is_keyed == (isinstance(other, dict) or structure.is_record_class(type(other)))
    if others is not None and fits and is_keyed:
        needed = (key for key, item in parts.items() if leaves_of(item))
        fits = what != "tangent" or all(key in others for key in needed)
        fits = fits and (type(part) is not dict or what == "shadow" or others.keys() <= parts.keys())
    elif others is not None and fits:
        fits = len(others) == len(parts) or what == "shadow" and type(part) is list
    if others is None or not fits:
        _misfit(
            what,
            f"has another structure than its value: a {type(other).__name__} does not fit this {type(part).__name__}",
        )
    return [(item, others.get(key)) for key, item in parts.items()]


def _conformed(leaf: Leaf, given: Any, what: str) -> Any:
    values = (
        base_view(as_array(given))
        if isinstance(given, int | float | complex | np.generic | np.ndarray | list | tuple)
        else None
    )
    if values is None or values.dtype.kind not in "biufc":
        _misfit(what, f"of a number or array cannot be a {type(given).__name__}")
    if values.dtype.kind == "c" and leaf.dtype.kind != "c":
        _misfit(what, "of a real value cannot be complex")
    if values.ndim != np.ndim(leaf.slots):
        _misfit(what, f"has {values.ndim} dimensions, and its value has {np.ndim(leaf.slots)}")
    if values.shape != np.shape(leaf.slots):
        _misfit(what, f"has another shape than its value: {values.shape} in place of {np.shape(leaf.slots)}")
    return values


class _Array(NamedTuple):
    """An array among the inputs, its copy over the same memory, and the slots and bytes that the copy begins with."""

    original: Any
    copy: Any
    slots: Any
    contents: bytes
    watch: Watch

    def has_other_slots(self) -> bool:
        return not np.array_equal(slots_of(self.copy), self.slots)

    def is_written_twice(self, others: list[_Array]) -> bool:
        """Whether it has changed, and its memory is reached in another way too."""
        near = (other for other in others if other is not self and other.watch.owner is self.watch.owner)
        is_shared = self.watch.is_touched or any(overlap(self.original, other.original) for other in near)
        return is_shared and (self.has_other_slots() or self.copy.tobytes() != self.contents)


class Inputs:
    """Private copies of a derivative's inputs, so that the same objects can be Const elsewhere.

    An array's copy is another array over the same memory, with slots of its own. If `shared`, arrays keep one set of
    slots between all their views. `others` is all else that the function is given.
    """

    def __init__(self, inputs: Any, shared: bool, others: Any) -> None:
        self.shared, self.others, self.arrays = shared, others, list[_Array]()
        self.pairs: list[tuple[Any, Any]] = []
        # Each NaN that is a number, and its copy. It often marks a missing value, which `is` looks for.
        self.nans: list[tuple[Any, Any]] = []
        # The slots of each number and array, and its copy.
        self.varied: list[tuple[Any, Any]] = []
        # Each container, its copy, and the slots that the copy's arrays begin with.
        self.containers: list[tuple[Any, Any, list[Any]]] = []
        if type(inputs) in (tuple, list, dict):
            parts = structure.parts(inputs) or {}
            self.private = structure.build(type(inputs), tuple(parts), *map(self._private, parts.values()))
        else:
            self.private = self._private(inputs)
        self.skeleton = skeleton(self.private, is_input=True)
        self.in_place = None
        if self.pairs and leads_to(self.private, {id(original) for original, _ in self.pairs}):
            self.in_place = InPlace(self.private, self.pairs, others)
            self.private, self.pairs = self.in_place.private, []
        self.stand_ins = StandIns(self.pairs + self.nans, self.private, others)
        self.copies = Copies(*(pair[k] for k in (0, 1) for pair in self.pairs))
        self.originals = Copies(*[original for original, _ in self.pairs] * 2)
        for entry in self.arrays:
            entry.watch.is_touched = False

    def _private(self, thing: Any) -> Any:
        private, seen = copy_replacing(thing, functools.partial(self._varied, {})), set()
        for (original, _), (copy, _) in zip(walk(thing, _parts), walk(private, _parts)):
            is_changeable = not isinstance(copy, IMMUTABLE) and not container_of(type(copy))
            if copy is not original and is_changeable and _parts(copy) is not None:
                self.pairs += [(original, copy)] * (id(copy) not in seen)
                seen.add(id(copy))
            note_class(type(copy))
        return private

    def _varied(self, made: dict[int, Any], thing: Any, _: Any) -> Any:
        if container := container_of(type(thing)):
            if id(thing) not in made:
                copy = made[id(thing)] = call(
                    container.private, container.rebuilt(thing, self._private(container.arrays(thing)))
                )
                self.containers.append((thing, copy, _slots_in(copy)))
            return made[id(thing)]
        if type(thing) in ATOMS:
            return thing
        if (parts := variables(thing)) is not None:
            # A marker, such as a sentinel, has nothing to vary and may be known by its identity.
            is_marker = structure.is_record_class(type(thing)) and ATOMS.issuperset(map(type, parts.values()))
            return thing if is_marker else DESCEND
        if not is_inexact(thing) or is_array(thing) and type(thing) is not np.ndarray:
            _require_discrete(thing)
            return thing
        sources = slots_now(thing)
        if not is_array(thing) or overlaps_itself(thing):
            copy = copy_of(thing)
        else:
            copy = thing if self.shared else detach(thing)
        kernels.link(targets := kernels.new_slots(copy), sources, 1.0)
        self.varied.append((targets, copy))
        if not is_array(copy) and copy != copy:
            self.nans.append((thing, copy))
        if is_array(thing) and copy.base is not None and copy is not thing and thing.size:
            self.arrays.append(_Array(thing, copy, targets, copy.tobytes(), Watch(thing)))
        return copy

    def write_back(self, is_failing: bool) -> None:
        """Make the changes to the copies in the originals."""
        self.stand_ins.end()
        if self.in_place:
            self.in_place.end()
        for *_, watch in self.arrays:
            watch.end()
        for entry in self.arrays if depth() > 1 else ():
            if entry.has_other_slots():
                attach(entry.original, slots_of(entry.copy))
        assigned = [entry[:2] for entry in self.containers if _is_changed(*entry)]
        changed = self.copies.changed() + [original for original, _ in assigned]
        is_seen_twice = not is_failing and self._is_seen_twice(changed)
        for original, copy in assigned if not is_seen_twice else ():
            container_of(type(copy)).assign(original, copy)  # type: ignore[union-attr]
        self.copies.write_back(shared=False)
        if is_seen_twice:
            fail(ActivityError(*WRITTEN_TWICE))
        if not is_failing and any(entry.is_written_twice(self.arrays) for entry in self.arrays):
            fail(
                ActivityError(
                    "an array that is differentiated overlaps another, and the function writes to one of them",
                    "Pass a copy, or use adjoint.autodiff with shadows that overlap in the same way.",
                )
            )

    def _is_seen_twice(self, changed: list[Any]) -> bool:
        if self.originals.changed():
            return True
        keys = {id(original) for original in changed}
        if sum(id(original) in keys for original, *_ in (*self.pairs, *self.containers)) > len(keys):
            return True
        return bool(keys) and any(id(thing) in keys for thing in reachable([self.others, self.private]))


def _slots_in(thing: Any) -> list[Any]:
    """Those that a derivative further out could read."""
    return [slots_now(leaf) for leaf in leaves_of(thing)] if depth() > 1 else []


def _is_changed(original: Any, copy: Any, slots: list[Any]) -> bool:
    differs = container_of(type(copy)).differs(original, copy)  # type: ignore[union-attr]
    return differs or not all(map(np.array_equal, slots, _slots_in(copy)))


def _require_discrete(thing: Any) -> None:
    is_discrete = isinstance(thing, np.ndarray | np.generic) and thing.dtype.kind not in "fcOV"
    is_discrete |= isinstance(thing, set | frozenset) and not any(map(is_inexact, thing))
    if isinstance(thing, Sized) and not is_discrete and not isinstance(thing, str | bytes | type):
        what = f"an array of dtype {thing.dtype}" if type(thing) is np.ndarray else f"a {type(thing).__qualname__}"
        refuse(
            f"{what} cannot be differentiated with respect to",
            "Pass floats and plain float32 or float64 arrays, in tuples, lists, dicts or objects.",
        )


def leaves_of(thing: Any) -> list[Any]:
    """The numbers and arrays in a structure, or the leaves of a skeleton."""
    return [part for part, _ in walk(thing, _parts) if _is_leaf(part)]

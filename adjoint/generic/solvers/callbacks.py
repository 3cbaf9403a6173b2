"""Lets a solver call the user's functions as they are, and its derivative call them again unnoticed.

Whatever the functions can change is noted before the solver runs. Each further call starts from that state, so it
finds no cache that the solver has filled with constants. In the end the state is the one that the solver left. A float
in it has the derivative that it gets from a call at the solution, if that call leaves the same value there.
"""

from __future__ import annotations

import collections
import contextlib
import copy
import ctypes
import functools
import operator
import sys
import types
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from adjoint.generic.core.calls import MISSING
from adjoint.generic.core.looking import ATOMS, SCALARS, reaches_active
from adjoint.generic.core.partials import is_inexact
from adjoint.generic.core.recording import depth, thread
from adjoint.generic.core.slots import (
    attach,
    base_view,
    copy_of,
    is_active,
    is_array,
    owner_of_buffer,
    slots_now,
    slots_of,
)
from adjoint.generic.core.tables import kernels
from adjoint.generic.solvers.vectors import unknown_slots
from adjoint.runtime.objects import structure
from adjoint.runtime.objects.reachability import reachable
from adjoint.runtime.objects.walking import DESCEND, contents, copy_replacing, walk
from adjoint.support.ownership import Owner, is_written_in_python, owner_of, package_of

# A longer array is taken for data, or for work space that each call fills again.
_LONGEST_ARRAY = 1 << 16
# A longer list of numbers is not searched for an active one.
_LONGEST_READ = 100
# A solver's last call is this near its solution.
_NEAR = 1e-5
_SEQUENCES = list, collections.deque, set
_NUMBERS = ATOMS | SCALARS
# Their code is long, and keeps no number of the program's outside the arrays that it is given.
_NOT_SEARCHED = "pandas", "xarray", "numba", "sympy", "matplotlib", "mpl_toolkits"
_NEVER_IMPLICIT = "__repr__", "__str__", "__doc__", "__dict__", "__weakref__", "__annotations__"


class _Place:
    """Something that a call could change. Its state is a dict, a list or an array."""

    def __init__(self, thing: Any, names: Iterable[str] | None = None) -> None:
        # Of a module's globals or a class, only the `names` count.
        self.thing, self.names = thing, names
        self.before = self.read()

    def read(self) -> Any:
        thing = self.thing
        if self.names is not None:
            namespace = thing if type(thing) is dict else vars(thing)
            return {name: namespace[name] for name in self.names if name in namespace}
        if isinstance(thing, dict):
            return dict(dict.items(thing))
        if isinstance(thing, _SEQUENCES):
            return list(thing)
        return thing.copy() if is_array(thing) else structure.fields(thing)

    def has_changed(self) -> bool:
        now, before = self.read(), self.before
        if is_array(now):
            return bool(now.tobytes() != before.tobytes())
        if len(now) != len(before) or not all(map(operator.is_, now, before)):
            return True
        return type(now) is dict and not all(map(operator.is_, now.values(), before.values()))

    def write(self, state: Any) -> None:
        thing = self.thing
        if is_array(thing):
            thing[...] = state
            attach(thing, slots_of(state))
        elif self.names is not None:
            put, drop = (operator.setitem, operator.delitem) if type(thing) is dict else (setattr, delattr)
            for name in (now := self.read()).keys() - state.keys():
                drop(thing, name)
            for name, value in state.items():
                if now.get(name, MISSING) is not value:
                    put(thing, name, value)
        elif isinstance(thing, set):
            thing.clear()
            thing.update(state)
        elif isinstance(thing, dict | list | collections.deque):
            structure.refill(thing, state)
        else:
            for name in structure.fields(thing).keys() - state.keys():
                object.__delattr__(thing, name)
            for name, value in state.items():
                structure.set_field(thing, name, value)


@functools.lru_cache(maxsize=8192)
def _names(code: types.CodeType) -> frozenset[str]:
    """The globals and attributes that code may use, with `getattr` too."""
    inner = [_names(constant) for constant in code.co_consts if type(constant) is types.CodeType]
    texts = [constant for constant in code.co_consts if type(constant) is str and constant.isidentifier()]
    return frozenset(code.co_names).union(texts, *inner)


class _Search:
    """Finds the places that some functions can reach. An attribute counts once any code that was found names it."""

    def __init__(self, roots: Iterable[Any], solver: Any) -> None:
        self.places: list[_Place] = []
        self.seen: dict[int, Any] = {id(solver): solver}
        self.names: set[str] = set()
        self.is_active = False
        self.pending = list(roots)
        self.attributes: list[dict[str, Any]] = []
        self.namespaces: dict[int, tuple[Any, set[str]]] = {}
        while self.pending:
            while self.pending:
                self._visit(self.pending.pop())
            for unread in self.attributes:
                self.pending += map(unread.pop, unread.keys() & self.names)
        self.places += [
            _Place(holder, names if names is not self.names else names & vars(holder).keys())
            for holder, names in self.namespaces.values()
        ]

    def _visit(self, thing: Any) -> None:
        cls = type(thing)
        if cls in _NUMBERS:
            self.is_active = self.is_active or cls in SCALARS and bool(kernels.find(thing))
        elif id(thing) not in self.seen:
            self.seen[id(thing)] = thing
            self.pending += self._parts(thing, cls)

    def _noted(self, thing: Any) -> Any:
        self.places.append(place := _Place(thing))
        return place.before

    def _parts(self, thing: Any, cls: type) -> Iterable[Any]:
        if cls is types.FunctionType:
            return self._parts_of_function(thing)
        if cls is types.CellType or cls is types.SimpleNamespace:
            return self._noted(thing).values()  # type: ignore[no-any-return]
        if cls is types.MethodType or cls is types.BuiltinMethodType:
            return thing.__self__, getattr(thing, "__func__", None)
        if issubclass(cls, functools.partial):
            return thing.func, thing.args, thing.keywords
        if issubclass(cls, np.ndarray):
            self.is_active = self.is_active or is_active(thing)
            if thing.size <= _LONGEST_ARRAY and thing.flags.writeable and not thing.dtype.hasobject:
                self._noted(base_view(thing))
            return ()
        if issubclass(cls, type | types.ModuleType):
            return self._parts_of_namespace(thing)
        if issubclass(cls, tuple | dict | list | collections.deque | set):
            items = thing if issubclass(cls, tuple) else self._noted(thing)
            items = items.values() if type(items) is dict else items
            return (cls,) if len(items) > _LONGEST_READ and _NUMBERS.issuperset(map(type, items)) else (cls, *items)
        if cls in (property, staticmethod, classmethod, functools.cached_property):
            return [getattr(thing, name, None) for name in ("fget", "fset", "__func__", "func")]
        package = str(cls.__module__).partition(".")[0]
        if is_written_in_python(cls) and owner_of(cls) is Owner.USER and package not in _NOT_SEARCHED:
            self.attributes.append(dict(self._noted(thing)))
            return (cls,)
        return self._noted(thing).values() if package == "scipy" else ()  # type: ignore[no-any-return]

    def _parts_of_function(self, function: Any) -> Iterable[Any]:
        parts = list(function.__closure__ or ())
        if owner_of(function) is Owner.USER and package_of(function.__globals__) not in _NOT_SEARCHED:
            names, namespace = _names(function.__code__), function.__globals__
            self.names |= names
            self.namespaces.setdefault(id(namespace), (namespace, set()))[1].update(names)
            parts += [function.__defaults__, function.__kwdefaults__, vars(function), *map(namespace.get, names)]
        return parts

    def _parts_of_namespace(self, holder: Any) -> Iterable[Any]:
        is_class = isinstance(holder, type)
        if is_class and not is_written_in_python(holder) or owner_of(holder) is not Owner.USER:
            return ()
        if str(getattr(holder, "__module__" if is_class else "__name__", "")).partition(".")[0] in _NOT_SEARCHED:
            return ()
        members = dict(vars(holder))
        self.attributes.append(members)
        self.namespaces[id(holder)] = holder, self.names
        if not is_class:
            return ()
        implicit = [members[name] for name in members if name[:2] == "__" and name not in _NEVER_IMPLICIT]
        return *holder.__bases__, *implicit


class Unrecorded:
    """A block outside every derivative. Generic code in it only computes, and calls other functions as they are."""

    def __enter__(self) -> None:
        self.recording, thread.recording = thread.recording, None
        kernels.enter(0)

    def __exit__(self, *exception: object) -> None:
        thread.recording = self.recording
        kernels.enter(ctypes.addressof(self.recording.state) if self.recording else 0)


class _Silence:
    def write(self, text: str) -> int:
        return len(text)

    def flush(self) -> None:
        pass


class Callbacks:
    """The functions and arguments that one call of a solver is given. Further calls belong in a `with` block."""

    # What an error calls a float that is left behind with no derivative.
    stored = "what a solver's function has stored outside itself"

    def __init__(self, *given: Any, solver: Any = None) -> None:
        """If the `solver` is an object, its own state is left to it."""
        search = _Search(given if depth() else (), solver)
        self.places, self.known = search.places, search.seen
        self.is_active = search.is_active or reaches_active(given)
        # The places that the solver has changed, each with the state that it left.
        self.changed: list[tuple[_Place, Any]] = []
        self.is_settled = False
        # By the identity of a number or array that the solver has returned: its copy, which has derivatives.
        self.results: dict[int, Any] = {}
        self.unknown: Any = None

    def run(self, solver: Any, /, *args: Any, **kwargs: Any) -> Any:
        """Call the solver as it is."""
        with Unrecorded():
            result = solver(*args, **kwargs)
        self.changed = [(place, place.read()) for place in self.places if place.has_changed()]
        for place, _ in self.changed:
            if is_array(place.thing):
                attach(place.before, slots_of(place.thing))
        return result

    def rewind(self) -> None:
        for place, _ in self.changed:
            place.write(place.before)

    def again(self, function: Any, /, *args: Any) -> Any:
        """Call a function as generic code, from the state before the solver."""
        self.rewind()
        return kernels.callee(function)(*args)

    @contextlib.contextmanager
    def nudged(self, function: Any) -> Iterator[Any]:
        """A block for plain calls of a copy of the function, which sees each active value changed a little.

        It gives None if some active value is out of reach.
        """
        self.rewind()
        states = [(place, place.read()) for place in self.places if place.names is not None]
        nudged, *others = _nudged_copy([function, *(state for _, state in states)])
        with contextlib.ExitStack() as undo:
            for (place, state), other in zip(states, others):
                undo.callback(place.write, state)
                place.write(other)
            # Arrays that lie where no copy reaches are changed in place.
            left = [thing for thing in reachable([nudged]) if is_active(thing)]
            for owner in {id(owner): owner for owner in map(owner_of_buffer, left)}.values():
                if is_array(owner) and (owner := base_view(owner)).flags.writeable:
                    undo.callback(np.copyto, owner, owner.copy())
                    owner[...] = _nudged(owner)
                else:
                    nudged = None
            with Unrecorded():
                yield nudged

    def settle(self, last_call: Callable[[], Any]) -> None:
        """Make the call at the solution that gives derivatives to what a call stores, in a known place or not."""
        self.rewind()
        last_call()
        self.is_settled = True

    def __enter__(self) -> Callbacks:
        self.outer = contextlib.ExitStack()
        self.outer.enter_context(np.errstate(all="ignore"))
        self.outer.callback(setattr, sys, "stdout", sys.stdout)
        sys.stdout = _Silence()
        return self

    def __exit__(self, *exception: object) -> None:
        self.outer.close()
        if not self.is_settled:
            self.rewind()
        states = [self._merged_state(after, place.read(), place) for place, after in self.changed]
        for (place, _), state in zip(self.changed, states):
            place.write(state)

    def _merged_state(self, after: Any, repeated: Any, place: _Place | None = None) -> Any:
        """The state that the solver left, with the derivatives of the one that the last call left."""
        if is_array(after):
            return self._merged(after, self.results.get(id(place and place.thing), repeated))
        before = {} if place is None else _by_key(place.before)
        others = _by_key(repeated)
        merged = {
            key: item if before.get(key, MISSING) is item else self._merged(item, others.get(key))
            for key, item in _by_key(after).items()
        }
        return merged if type(after) is dict else list(merged.values())

    def _merged(self, left: Any, repeated: Any) -> Any:
        if left is repeated or type(left) in ATOMS or id(left) in self.known:
            return left
        if is_array(left) and left.base is not None and id(left.base) in self.known:
            return left
        if is_inexact(left):
            return left if is_active(left) else self._with_slots(left, self.results.get(id(left), repeated))
        if (parts := structure.parts(left)) is None:
            return left
        self.known[id(left)] = left
        merged = self._merged_state(parts, (structure.parts(repeated) if type(repeated) is type(left) else None) or {})
        if isinstance(left, tuple):
            return structure.build(type(left), None, *merged.values())
        _Place(left).write(list(merged.values()) if isinstance(left, _SEQUENCES) else merged)
        return left

    def _with_slots(self, left: Any, repeated: Any) -> Any:
        if self.unknown is None:
            self.unknown = unknown_slots([self.stored])[0] * (1 + 1j)
        slots = self.unknown
        # Without a last call, an equal constant may be what an earlier run of the program has left.
        is_telling = self.is_settled or is_array(left) or is_active(repeated)
        if is_inexact(repeated) and is_telling and np.shape(repeated) == np.shape(left):
            found = slots_now(repeated)
            is_near = np.isclose(left, repeated, rtol=_NEAR, atol=0, equal_nan=True)
            slots = np.where(is_near, 0 if found is None else found, slots)[()]
        return attach(left if is_array(left) else copy_of(left), slots)


def _by_key(state: Any) -> dict[Any, Any]:
    return state if type(state) is dict else dict(enumerate(state))


def _nudged(part: Any) -> Any:
    """A number, an array or an object of SciPy's, such as a spline."""
    if not is_inexact(part):
        twin = copy.copy(part)
        vars(twin).update({name: _nudged(item) for name, item in vars(part).items() if is_inexact(item)})
        return twin
    if not is_active(part) or is_array(part) and type(part) is not np.ndarray:
        return part
    slots = slots_of(part)
    moved = part + (np.where(slots, 1e-7 * np.cos(slots.real), 0) * np.where(part == 0, 1, part))[()]
    return moved if is_array(part) else type(part)(moved)


def _can_be_nudged(part: Any) -> bool:
    if is_inexact(part):
        return is_active(part)
    is_of_scipy = str(type(part).__module__).startswith("scipy.") and hasattr(part, "__dict__")
    return is_of_scipy and contents(part) is None and reaches_active([part])


def _nudged_copy(root: Any) -> Any:
    """Only what leads to an active value is copied."""
    holders, leaves = collections.defaultdict(list), {}
    for thing, place in walk(root, contents):
        if place and type(thing) not in ATOMS:
            holders[id(thing)].append(place.holder)
            if len(holders[id(thing)]) == 1 and _can_be_nudged(thing):
                leaves[id(thing)] = thing
    copied, pending = set(), list(leaves)
    while pending:
        if (key := pending.pop()) not in copied:
            copied.add(key)
            pending += map(id, holders[key])
    return copy_replacing(
        root,
        lambda part, _: _nudged(part) if id(part) in leaves else DESCEND if id(part) in copied else part,
        contents,
    )

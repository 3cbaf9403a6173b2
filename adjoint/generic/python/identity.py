"""Lets the private copy of an input pass for its original, where the function can reach both.

`beam.material is STEEL` must hold although `beam.material` is a copy, whose numbers are active and STEEL's are not.
Generic code asks `is_same`, and has a handler for `id`. For dicts, sets and `list.index`, the class of an instance gets
`__eq__` and `__hash__` for a while.
"""

from __future__ import annotations

import collections
import copy as copying
import dis
import functools
import itertools
import operator
import sys
import threading
import traceback
import types
from typing import Any

from adjoint.generic.core.calls import lookup
from adjoint.generic.core.looking import reaches_active
from adjoint.generic.core.recording import thread
from adjoint.generic.core.refusals import here, is_generic
from adjoint.generic.core.tables import handles, kernel
from adjoint.runtime.objects.reachability import OutOfReach, reachable
from adjoint.runtime.objects.structure import is_record_class
from adjoint.support.ownership import Owner, owner_of
from adjoint.support.suspicion import suspect_cache

# By the identity of each copy, the object that it passes for; and the same for those that do so as keys too.
_originals: dict[int, Any] = {}
_keys: dict[int, Any] = {}
# How many copies need each method that a class has been given.
_given: collections.Counter[tuple[type, str]] = collections.Counter()
_lock = threading.Lock()
_METHODS = {
    "__eq__": lambda self, other: _keys.get(id(self), self) is _keys.get(id(other), other) or NotImplemented,
    "__hash__": lambda self: object.__hash__(_keys.get(id(self), self)),
}


class StandIns(OutOfReach):
    """Has the copies in some pairs (original, copy) pass for their originals, until `end`.

    `private` is the structure that holds the copies, and `others` is all else that the function is given.
    """

    def __init__(self, pairs: list[tuple[Any, Any]], private: Any, others: Any) -> None:
        self.pairs, self.private, self.others, self.notes = pairs, private, others, thread.recording.notes
        self.keys = self._reached_twice([pair for pair in pairs if is_record_class(type(pair[1]))])
        self.methods: list[tuple[type, str]] = []
        self.notes.setdefault(StandIns, []).append(self)
        with _lock:
            _originals.update({id(copy): _originals.get(id(original), original) for original, copy in pairs})
            for original, copy in self.keys:
                _keys[id(copy)] = _keys.get(id(original), original)
                self._give_methods(type(copy))

    def _give_methods(self, cls: type) -> None:
        for name, method in _METHODS.items():
            if lookup(cls, name) in (vars(object)[name], method) and (name not in vars(cls) or _given[cls, name]):
                _given[cls, name] += 1
                self.methods.append((cls, name))
                type.__setattr__(cls, name, method)

    def end(self) -> None:
        self.notes[StandIns].remove(self)
        with _lock:
            for _, copy in self.pairs:
                del _originals[id(copy)]
                _keys.pop(id(copy), None)
            for entry in self.methods:
                _given[entry] -= 1
                if not _given[entry]:
                    del _given[entry]
                    type.__delattr__(*entry)

    @functools.cached_property
    def _outside(self) -> tuple[set[int], set[int]]:
        """The identities of the originals that `others` leads to, and those that it leads to as integers."""
        originals, reached = {id(original) for original, _ in self.pairs}, list(reachable([self.others]))
        return originals.intersection(map(id, reached)), originals.intersection(n for n in reached if type(n) is int)

    @property
    def stored_identities(self) -> set[int]:
        return self._outside[1]

    def _reached_twice(self, pairs: list[tuple[Any, Any]]) -> list[tuple[Any, Any]]:
        """The pairs of which the function can also reach the original, or a second copy."""
        counts = collections.Counter(id(original) for original, _ in pairs)
        counts.update(self._outside[0] if pairs else ())
        return [(original, copy) for original, copy in pairs if counts[id(original)] > 1]

    @functools.cached_property
    def may_show(self) -> bool:
        """Whether the function could act otherwise if the copies did not pass for their originals."""
        if not self.pairs or self.keys:
            return bool(self.keys)
        if not (self._reached_twice(self.pairs) or self.stored_identities):
            return False
        functions = (thing for thing in reachable([self.others, self.private]) if type(thing) is types.FunctionType)
        return any(owner_of(function) is Owner.USER and _asks_identity(function.__code__) for function in functions)


@functools.lru_cache(maxsize=4096)
def _asks_identity(code: types.CodeType) -> bool:
    """Whether a function or one in it may use `id`, or `is` with anything but a constant."""
    if is_generic(code) or not {"id", "is_", "is_not"}.isdisjoint(code.co_names):
        return True
    steps = itertools.pairwise(dis.get_instructions(code))
    if any(step.opname == "IS_OP" and (last.opname != "LOAD_CONST" or step.is_jump_target) for last, step in steps):
        return True
    return any(_asks_identity(inner) for inner in code.co_consts if isinstance(inner, types.CodeType))


def _current() -> list[StandIns]:
    return thread.recording.notes.get(StandIns, []) if thread.recording else []


def stand_ins_may_show() -> bool:
    """Typed loops would tell a copy from its original."""
    return any(stand_ins.may_show for stand_ins in _current())


def _doubt(copy: Any) -> None:
    if not thread.recording or (key := (_doubt, id(copy))) in thread.recording.notes:
        return
    thread.recording.notes[key] = copy
    if reaches_active([copy]):
        suspect_cache(type(copy), here())


@kernel
def is_same(a: Any, b: Any) -> bool:
    if a is b or _originals.get(id(a), a) is not (original := _originals.get(id(b), b)):
        return a is b
    if isinstance(a, list | dict) and (a is original or b is original):
        _doubt(b if a is original else a)
    return True


handles(operator.is_)(is_same)
handles(operator.is_not)(lambda a, b, /: not is_same(a, b))


@handles(id)
def _identity(thing: Any, /) -> int:
    """`deepcopy` must keep the two apart, since only one of them has derivatives."""
    if id(thing) not in _originals:
        return id(thing)
    if any(frame.f_globals is vars(copying) for frame, _ in traceback.walk_stack(sys._getframe())):
        return id(thing)
    found = id(_originals[id(thing)])
    if any(found in stand_ins.stored_identities for stand_ins in _current()):
        _doubt(thing)
    return found

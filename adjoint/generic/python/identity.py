"""Lets the private copy of an input pass for its original, where the function can reach both.

`beam.material is STEEL` must hold although `beam.material` is a copy, whose numbers are active and STEEL's are not.
Generic code asks `is_same`. For dicts, sets and `list.index`, the class gets `__eq__` and `__hash__` for a while.
"""

from __future__ import annotations

import collections
import operator
import threading
from collections.abc import Callable
from typing import Any

from adjoint.generic.core.calls import lookup
from adjoint.generic.core.recording import thread
from adjoint.generic.core.tables import handles, kernel

# By the identity of each copy: that copy, and the object that it passes for.
_originals: dict[int, tuple[Any, Any]] = {}
# How many copies need each method that a class has been given.
_given: collections.Counter[tuple[type, str]] = collections.Counter()
_lock = threading.Lock()


def _original(thing: Any) -> Any:
    return _originals.get(id(thing), (None, thing))[1]


@kernel
def is_same(a: Any, b: Any) -> bool:
    return a is b or bool(_originals) and _original(a) is _original(b)


handles(operator.is_)(is_same)
handles(operator.is_not)(lambda a, b, /: not is_same(a, b))
_METHODS = {
    "__eq__": lambda self, other: is_same(self, other) or NotImplemented,
    "__hash__": lambda self: object.__hash__(_original(self)),
}


def pass_for(original: Any, copy: Any) -> Callable[[], None]:
    """Give what ends it. The recording keeps a note, since typed loops would tell the two apart."""
    cls = type(copy)
    thread.recording.notes[pass_for] = True
    with _lock:
        _originals[id(copy)] = copy, _original(original)
        inherited = {name: (vars(object)[name], method) for name, method in _METHODS.items()}
        names = [name for name, methods in inherited.items() if lookup(cls, name) in methods]
        names = [name for name in names if name not in vars(cls) or _given[cls, name]]
        for name in names:
            _given[cls, name] += 1
            type.__setattr__(cls, name, _METHODS[name])

    def end() -> None:
        with _lock:
            del _originals[id(copy)]
            for name in names:
                _given[cls, name] -= 1
                if not _given[cls, name]:
                    del _given[cls, name]
                    type.__delattr__(cls, name)

    return end

"""Special methods that built-in code calls where no kernel can step in: `sorted` compares, a dict hashes its keys.

Such a method may compute from an active value and keep the result, as through a `cached_property`. It therefore has
its generic code put in place of its own, from when its class is first met until the derivative ends.
"""

from __future__ import annotations

import dis
import functools
import itertools
import threading
import types
import weakref
from collections.abc import Container, Sequence
from typing import Any

from adjoint.generic.core.calls import defined_among, has_handlers, lookup, rewritten
from adjoint.generic.core.recording import thread
from adjoint.generic.core.tables import HANDLERS, kernel
from adjoint.support.ownership import Owner, is_written_in_python, owner_of

_NAMES = """
    lt le gt ge eq ne hash bool len length_hint repr str format index int float fspath del array_finalize
    getstate getnewargs getnewargs_ex reduce instancecheck subclasscheck await aiter anext aenter aexit
"""
_CALLED_UNSEEN = frozenset(f"__{name}__" for name in _NAMES.split())
# The methods of `OrderedDict` call these on its subclasses, and `str.format_map` on any dict.
_CALLED_ON_DICTS = _CALLED_UNSEEN | {"__getitem__", "__setitem__", "__delitem__", "__missing__"}
_COMPARING = "__hash__", "__eq__", "__lt__", "__gt__"
_STORES = frozenset(f"STORE_{place}" for place in ("ATTR", "SUBSCR", "SLICE", "GLOBAL", "DEREF"))
_CHANGING = frozenset("append extend insert add update setdefault setattr __setattr__".split())
# By the identity of a class: those of its comparing methods that may store something.
_storing: dict[int, list[str]] = {}
# For each function whose code is replaced: the original, and how many recordings need it so.
_replaced: dict[types.FunctionType, list[Any]] = {}
_lock = threading.RLock()


def note_class(cls: type) -> None:
    """Instances of a class may now get active values."""
    recording = thread.recording
    if recording is None or -id(cls) in recording.callees:
        return
    recording.callees[-id(cls)] = cls
    if is_written_in_python(cls):
        put_in_place(cls, _CALLED_ON_DICTS if issubclass(cls, dict) else _CALLED_UNSEEN)


def note_compared(items: Sequence[Any]) -> None:
    """These are about to be ordered. One from outside the derivative may read an active value that it does not hold."""
    classes = set(map(type, items))
    if classes == {tuple}:
        classes = set(map(type, itertools.chain.from_iterable(items)))
    for cls in classes:
        note_class(cls)


@kernel
def note_module(namespace: dict[str, Any]) -> None:
    """A module's code is about to run. Older instances of its classes may be hashed or compared where no kernel is
    told, and read an active value that they do not hold."""
    recording = thread.recording
    if recording is None or (note_module, id(namespace)) in recording.notes:
        return
    recording.notes[note_module, id(namespace)] = namespace
    for cls in [thing for thing in list(namespace.values()) if issubclass(type(thing), type)]:
        if is_written_in_python(cls):
            if (names := _storing.get(id(cls))) is None:
                names = _storing[id(cls)] = [name for name in _COMPARING if _may_store(lookup(cls, name), cls)]
                weakref.finalize(cls, _storing.pop, id(cls), None).atexit = False
            if names:
                put_in_place(cls, names)


def _may_store(method: Any, cls: type) -> bool:
    """Whether a method of the user's assigns more than its variables, or names something that may."""
    if type(method) is not types.FunctionType or owner_of(method) is not Owner.USER:
        return False
    code = method.__code__
    if any(step.opname in _STORES for step in dis.get_instructions(code)) or _CHANGING.intersection(code.co_names):
        return True
    named = (found for name in code.co_names for found in (lookup(cls, name), method.__globals__.get(name)))
    return any(issubclass(type(thing), types.FunctionType | property | functools.cached_property) for thing in named)


def put_in_place(cls: type, names: Container[str]) -> None:
    """Do so for those of these methods of a class that are the user's."""
    for name in sorted(defined_among(cls, names)):
        function = lookup(cls, name)
        function = function.__func__ if type(function) is classmethod else function
        # The standard library's decorators, such as `recursive_repr`, call what they wrap as it is.
        while type(function) is types.FunctionType and owner_of(function) is Owner.PACKAGE:
            function = vars(function).get("__wrapped__")
        if type(function) is types.FunctionType and owner_of(function) is Owner.USER and not has_handlers(function):
            replace_code(function)


def replace_code(function: types.FunctionType) -> None:
    def restore() -> None:
        with _lock:
            _replaced[function][1] -= 1
            if not _replaced[function][1]:
                original, _, generic = _replaced.pop(function)
                # The program may have given the function other code since.
                function.__code__ = original if function.__code__ is generic else function.__code__

    if id(function) in HANDLERS or thread.recording is None:
        return
    version = rewritten(function)
    with _lock:
        if function not in _replaced:
            code = version.__code__
            if version is function or version.__globals__ is not function.__globals__:
                return
            if code.co_freevars != function.__code__.co_freevars:
                return
            _replaced[function], function.__code__ = [function.__code__, 0, code], code
        _replaced[function][1] += 1
        thread.recording.cleanups.append(restore)

"""Takes functions to workers, with their source, and in such a way that a worker compiles each only once.

Compiled code is found again by the identity of code objects, globals and classes, all of which unpickling makes anew.
So these *definitions* are pickled apart from the captured values, and a worker keeps those that it has seen lately.
"""

from __future__ import annotations

import collections
import functools
import hashlib
import io
import linecache
import pickle
import platform
import sys
import threading
import types
import uuid
import weakref
from typing import Any

import cloudpickle

import adjoint as ad
from adjoint.support.originals import original_of

# How many sets of definitions a worker keeps.
MOST_KEPT = 8

_local: weakref.WeakValueDictionary[str, Definitions] = weakref.WeakValueDictionary()
# By digest: the definitions, and the members that their classes had.
_kept: collections.OrderedDict[bytes, tuple[list[Any], dict[type, dict[str, Any]]]] = collections.OrderedDict()
_lock = threading.RLock()


def versions() -> str:
    return f"adjoint {ad.__version__} on Python {'.'.join(platform.python_version_tuple()[:2])}"


class _DefinitionPickler(cloudpickle.Pickler):
    """Notes the code and the classes that travel by value."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.codes: list[types.CodeType] = []
        self.classes: list[type] = []

    def reducer_override(self, thing: Any) -> Any:
        if isinstance(thing, types.CodeType):
            self.codes.append(thing)
            return _code, (thing.co_filename, *self.dispatch_table[types.CodeType](thing))
        reduced = super().reducer_override(thing)
        self.classes += (
            [thing] if isinstance(thing, type) and reduced is not NotImplemented and len(reduced) > 2 else []
        )
        return reduced


def _code(file: str, build: Any, args: tuple[Any, ...]) -> Any:
    """cloudpickle leaves the name of the file out."""
    return build(*args).replace(co_filename=file)


def _closure(shell: types.FunctionType, cells: Any) -> types.FunctionType:
    return types.FunctionType(shell.__code__, shell.__globals__, None, None, cells)


def _set_attributes(function: types.FunctionType, attributes: dict[str, Any]) -> None:
    for name, value in attributes.items():
        setattr(function, name, value)


def _definition(index: int) -> Any:
    """Stands in a pickle for a look-up that only `_Unpickler` can make."""
    raise NotImplementedError


class _Pickler(cloudpickle.Pickler):
    def __init__(self, file: io.BytesIO, definitions: Definitions) -> None:
        super().__init__(file)
        self.definitions = definitions

    def reducer_override(self, thing: Any) -> Any:
        reduced = super().reducer_override(thing)
        if reduced is NotImplemented or not isinstance(thing, type | types.FunctionType):
            return reduced
        if isinstance(thing, types.FunctionType) and not self.definitions.holds(thing):
            if thing.__closure__ or "<" in thing.__code__.co_qualname:
                names = "__defaults__", "__kwdefaults__", "__name__", "__qualname__", "__dict__"
                state = {name: getattr(thing, name) for name in names}
                shell, cells = (
                    self.definitions.shell(thing),
                    dict(zip(thing.__code__.co_freevars, thing.__closure__ or ())),
                )
                closure = tuple(cells[name] for name in shell.__code__.co_freevars)
                return _closure, (shell, closure), state, None, None, _set_attributes
        return _definition, (self.definitions.index(thing),)


class _Unpickler(pickle.Unpickler):
    def __init__(self, data: bytes, things: list[Any]) -> None:
        super().__init__(io.BytesIO(data))
        self.things = things

    def find_class(self, module: str, name: str) -> Any:
        found = super().find_class(module, name)
        return self.things.__getitem__ if found is _definition else found


class Definitions:
    """The functions and classes that some pickles refer to, and that workers could not import."""

    def __init__(self) -> None:
        self.things: list[Any] = []
        self._places: dict[int, int] = {}
        self._shells: dict[tuple[int, int], types.FunctionType] = {}
        self.token = uuid.uuid4().hex
        _local[self.token] = self

    def holds(self, thing: Any) -> bool:
        return id(thing) in self._places

    def index(self, thing: Any) -> int:
        if id(thing) not in self._places:
            self._places[id(thing)] = len(self.things)
            self.things.append(thing)
        return self._places[id(thing)]

    def shell(self, function: types.FunctionType) -> types.FunctionType:
        """What the closures of one definition share: a function with the same code and globals, and empty cells.

        One that generic code has made travels with its original code, which a worker can match with the source.
        """
        code = original_of(function.__code__)
        key = id(code), id(function.__globals__)
        if key not in self._shells:
            cells = tuple(types.CellType() for _ in code.co_freevars)
            self._shells[key] = types.FunctionType(code, function.__globals__, None, None, cells)
            self.index(self._shells[key])
        return self._shells[key]

    def dumps(self, thing: Any) -> bytes:
        file = io.BytesIO()
        _Pickler(file, self).dump(thing)
        return file.getvalue()

    def unpickler(self, data: bytes) -> pickle.Unpickler:
        return _Unpickler(data, self.things)

    @functools.cached_property
    def _packed(self) -> tuple[bytes, dict[str, list[str]]]:
        file = io.BytesIO()
        pickler = _DefinitionPickler(file)
        pickler.dump(self.things)
        # A rule goes along if its function does, or is named in code that does.
        names = {name for code in pickler.codes for name in code.co_names}
        pickler.dump(
            [
                (function, partials)
                for function, partials in ad.registered_elementwise()
                if getattr(function, "__name__", None) in names or self.holds(function)
                if _pickles(function)
            ]
        )
        pickler.dump(list(pickler.classes))
        sources = {code.co_filename: linecache.getlines(code.co_filename) for code in pickler.codes}
        return file.getvalue(), sources

    def __reduce__(self) -> tuple[Any, ...]:
        """Nothing in here can fail to unpickle where the versions differ, so that `Arrived` can say so."""
        return Arrived, (versions(), self.token, *self._packed)


def _pickles(thing: Any) -> bool:
    try:
        cloudpickle.dumps(thing)
    except Exception:
        return False
    return True


class Arrived:
    """Definitions after a journey."""

    def __init__(self, origin: str, token: str, data: bytes, sources: dict[str, list[str]]) -> None:
        self.origin, self.token, self.data, self.sources = origin, token, data, sources

    def unpickler(self, data: bytes) -> pickle.Unpickler:
        if self.origin != versions():
            raise ad.AdjointError(
                f"a worker on {platform.node()} has {versions()} ({sys.executable}), and the client has {self.origin}",
                "Install the same version on the client, the scheduler and every worker.",
            )
        return _Unpickler(data, _local[self.token].things if self.token in _local else self._things())

    def _things(self) -> list[Any]:
        key = hashlib.sha256(self.data).digest()
        with _lock:
            for file, lines in self.sources.items():
                if lines and linecache.getlines(file) != lines:
                    linecache.cache[file] = sum(map(len, lines)), None, lines, file
            if key not in _kept:
                unpickler = pickle.Unpickler(io.BytesIO(self.data))
                things = unpickler.load()
                for function, partials in unpickler.load():
                    ad.register_elementwise(function, *partials)
                _kept[key] = things, {cls: dict(vars(cls)) for cls in unpickler.load()}
            # Whoever unpickles a class again puts new methods in the one that exists.
            for cls, members in _kept[key][1].items():
                for name in [name for name, member in members.items() if vars(cls).get(name) is not member]:
                    setattr(cls, name, members[name])
            _kept.move_to_end(key)
            while len(_kept) > MOST_KEPT:
                _kept.popitem(last=False)
            return _kept[key][0]

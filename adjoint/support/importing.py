"""The hook through which adjoint's own modules are imported.

It does two things. An import that is interrupted leaves nothing half made behind, wherever the compiler imports a
part of itself on first use. And the names in `released_names.MOVED` can be imported from their old places.
"""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]  # The user may have a `signal.py`.
import contextlib
import functools
import importlib
import sys
import threading
import types
from collections.abc import Iterator, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from typing import Any

from adjoint.support.released_names import MOVED

# The modules that have lost all their names, or some.
_OLD_MODULES = {old.partition(":")[0] for old in MOVED}


class _Progress(threading.local):
    # The modules that this thread has begun since its outermost import began.
    begun: list[str] | None = None


_progress = _Progress()


@contextlib.contextmanager
def _deferring_ctrl_c() -> Iterator[None]:
    """Hold back a first Ctrl-C until the end, since SciPy, Numba and llvmlite do not survive half an import."""
    pressed = []

    def note(*_: Any) -> None:
        pressed.append(True)
        if len(pressed) > 1:
            raise KeyboardInterrupt

    is_deferring = _signal.getsignal(_signal.SIGINT) is _signal.default_int_handler
    try:
        if is_deferring:
            # Only the main thread may set a handler, and only it is interrupted.
            with contextlib.suppress(ValueError):
                _signal.signal(_signal.SIGINT, note)
        yield
    finally:
        if is_deferring and _signal.getsignal(_signal.SIGINT) is note:
            _signal.signal(_signal.SIGINT, _signal.default_int_handler)
        if len(pressed) == 1:
            raise KeyboardInterrupt


@contextlib.contextmanager
def _all_or_nothing(name: str) -> Iterator[None]:
    """If this import is cut short, forget the modules that it has loaded, for they may hold the half-made one.

    Python forgets only the module that failed. A missing dependency is no interruption: nothing is retried then.
    """
    outer = _progress.begun
    begun = [] if outer is None else outer
    start = len(begun)
    try:
        _progress.begun = begun
        begun.append(name)
        with _deferring_ctrl_c() if outer is None else contextlib.nullcontext():
            yield
    except ImportError:
        raise
    except BaseException:
        for loaded in reversed(begun[start + 1 :]):
            package, _, attribute = loaded.rpartition(".")
            namespace = getattr(sys.modules.get(package), "__dict__", {})
            if (module := sys.modules.pop(loaded, None)) and namespace.get(attribute) is module:
                del namespace[attribute]
        raise
    finally:
        _progress.begun = outer


def _moved(module: str, name: str) -> Any:
    """The `__getattr__` of a module in `_OLD_MODULES`."""
    place = MOVED.get(f"{module}:{name}") or MOVED.get(module)
    if place is None or name.startswith("__"):
        raise AttributeError(f"module {module!r} has no attribute {name!r}")
    home, _, new_name = place.partition(":")
    return getattr(importlib.import_module(home), new_name or name)


class _Loader:
    """Wraps the loader of a file. Without one, it makes the empty module that stands in an old place."""

    def __init__(self, loader: Any) -> None:
        self.loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self.loader, name)

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: types.ModuleType) -> None:
        if self.loader is not None:
            module.__loader__ = vars(module)["__spec__"].loader = self.loader
            with _all_or_nothing(module.__name__):
                self.loader.exec_module(module)
        if module.__name__ in _OLD_MODULES:
            vars(module)["__getattr__"] = functools.partial(_moved, module.__name__)


class _Finder:
    def find_spec(self, name: str, path: Sequence[str] | None, target: Any = None) -> ModuleSpec | None:
        if not name.startswith("adjoint."):
            return None
        spec = PathFinder.find_spec(name, path, target)
        # A spec without a loader is for a folder without source, such as an upgrade may leave.
        if spec is None or spec.loader is None:
            if name not in _OLD_MODULES:
                return None
            spec = ModuleSpec(name, None)
        loader: Any = _Loader(spec.loader)
        spec.loader = loader
        return spec


def install() -> None:
    """Put the hook just before Python's search of the path, so that other tools' hooks keep their turn."""
    finders: list[Any] = sys.meta_path
    if not any(isinstance(finder, _Finder) for finder in finders):
        finders.insert(finders.index(PathFinder) if PathFinder in finders else len(finders), _Finder())

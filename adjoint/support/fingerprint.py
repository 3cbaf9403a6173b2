"""Identifies the compiler that is running: adjoint's own source, Python and NumPy."""

from __future__ import annotations

import functools
import hashlib
import os
import sys
from collections.abc import Iterator

import numpy as np

_PACKAGE = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))


def _sources(folder: str) -> Iterator[os.DirEntry[str]]:
    with os.scandir(folder) as listing:
        for item in listing:
            if item.name.endswith((".py", ".ll")):
                yield item
            elif item.name != "__pycache__" and item.is_dir():
                yield from _sources(item.path)


def _stamp(file: str | os.DirEntry[str]) -> tuple[int, int] | None:
    """On Windows a folder's listing has the status of each file, and asking for it again opens the file."""
    try:
        status = os.stat(file) if isinstance(file, str) else file.stat()
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns


def _stamps() -> dict[str, tuple[int, int] | None]:
    try:
        return dict(sorted((file.path, _stamp(file)) for file in _sources(_PACKAGE)))
    except OSError:
        return {}


_at_import = _stamps()


def is_own_and_unchanged(path: str) -> bool:
    """Whether a file is one of adjoint's, and still what it was when adjoint was imported."""
    return path in _at_import and _stamp(path) == _at_import[path]


@functools.cache
def _digest() -> str:
    user = os.geteuid() if hasattr(os, "geteuid") else None
    digest = hashlib.sha256(repr((sys.version, getattr(sys, "abiflags", ""), np.__version__, user)).encode())
    for path in _at_import:
        with open(path, "rb", buffering=0) as file:
            text = file.read()
        digest.update(ascii((path.removeprefix(_PACKAGE), len(text))).encode() + text)
    return digest.hexdigest()


def fingerprint() -> str | None:
    """None if the files may not be the code that runs, as when adjoint is upgraded under a running process."""
    try:
        digest = _digest()
    except OSError:
        return None
    return digest if _at_import and _stamps() == _at_import else None


def key_for(*parts: str) -> str | None:
    """The key of what this compiler makes from `parts`."""
    compiler = fingerprint()
    return compiler and hashlib.sha256(ascii((compiler, *parts)).encode()).hexdigest()


def subkey(key: str, part: str) -> str:
    """One of many keys that share the parts of `key`. Unlike `key_for`, this does not look at the files again."""
    return hashlib.sha256((key + part).encode()).hexdigest()

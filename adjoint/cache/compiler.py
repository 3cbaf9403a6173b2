"""Identifies the compiler that is running: adjoint's own source, Python and NumPy."""

from __future__ import annotations

import functools
import hashlib
import os
import sys
from collections.abc import Iterator

import numpy as np

_PACKAGE = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
Stamps = list[tuple[str, int, int]]


def _sources(folder: str) -> Iterator[os.DirEntry[str]]:
    with os.scandir(folder) as listing:
        for item in listing:
            if item.name.endswith((".py", ".ll")):
                yield item
            elif item.name != "__pycache__" and item.is_dir():
                yield from _sources(item.path)


def _stamps() -> Stamps:
    try:
        return sorted((item.path, item.stat().st_size, item.stat().st_mtime_ns) for item in _sources(_PACKAGE))
    except OSError:
        return []


_at_import = _stamps()


@functools.cache
def _digest() -> str:
    user = os.geteuid() if hasattr(os, "geteuid") else None
    digest = hashlib.sha256(repr((sys.version, getattr(sys, "abiflags", ""), np.__version__, user)).encode())
    for path, size, _ in _at_import:
        with open(path, "rb", buffering=0) as file:
            digest.update(repr((path.removeprefix(_PACKAGE), size)).encode() + file.read())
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

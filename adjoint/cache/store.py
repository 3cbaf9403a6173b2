"""The cache's files. Whatever goes wrong with one, the result is a miss."""

from __future__ import annotations

import contextlib
import hashlib
import os
import re
import stat
import sys
import time
from typing import NamedTuple

DEFAULT_LIMIT = 256 << 20
# The directory may be one that holds the user's own files too. Only those with such a name are the cache's.
_NAME = re.compile(r"[0-9a-f]{64}\.(?:code|[0-9a-f]{16}\.part)")
# A partial file this many seconds old has lost its writer.
_ABANDONED = 3600
_BINARY = getattr(os, "O_BINARY", 0)
_READING = os.O_RDONLY | _BINARY | getattr(os, "O_NOFOLLOW", 0) | getattr(os, "O_NONBLOCK", 0)

# For each directory and limit, how many more bytes this process may write before it looks at the total again.
_allowance: dict[tuple[str, int], int] = {}


class Entry(NamedTuple):
    used: float
    size: int
    path: str


def directory() -> str:
    """The platform's place for caches. platformdirs knows it too, but importing that takes longer than a hit."""
    if chosen := os.environ.get("ADJOINT_CACHE_DIR"):
        return os.path.abspath(os.path.expanduser(chosen))
    base = os.environ.get("LOCALAPPDATA" if sys.platform == "win32" else "XDG_CACHE_HOME", "")
    if not os.path.isabs(base):
        base = os.path.expanduser("~/Library/Caches" if sys.platform == "darwin" else "~/.cache")
    return os.path.join(base, "adjoint")


def limit() -> int:
    """The most bytes that the cache holds. At 0 it is neither read nor written."""
    text = os.environ.get("ADJOINT_CACHE_LIMIT")
    try:
        size = int(float(text)) if text else DEFAULT_LIMIT
    except (ValueError, OverflowError):
        size = -1
    if size < 0:
        raise ValueError(f"ADJOINT_CACHE_LIMIT must be a number of bytes, not {text!r}")
    return size


def _checksum(key: str, payload: bytes) -> bytes:
    """It covers the key, so that one entry under another's name is as bad as a damaged one."""
    return hashlib.sha256(key.encode() + payload).digest()


def _is_private(status: os.stat_result) -> bool:
    """Entries are run as machine code, so one that somebody else could have written is left alone."""
    if not stat.S_ISREG(status.st_mode):
        return False
    return not hasattr(os, "geteuid") or status.st_uid == os.geteuid() and not status.st_mode & 0o022


def read(key: str) -> bytes | None:
    path, most = os.path.join(directory(), f"{key}.code"), limit()
    try:
        descriptor = os.open(path, _READING)
        try:
            status = os.fstat(descriptor)
            data = os.read(descriptor, status.st_size) if _is_private(status) and status.st_size <= most else b""
        finally:
            os.close(descriptor)
    except OSError:
        return None
    if data[:32] != _checksum(key, data[32:]):
        return None
    with contextlib.suppress(OSError):
        os.utime(path)
    return data[32:]


def write(key: str, payload: bytes) -> None:
    folder, most, data = directory(), limit(), _checksum(key, payload) + payload
    if len(data) > most:
        return
    partial = os.path.join(folder, f"{key}.{os.urandom(8).hex()}.part")
    try:
        os.makedirs(folder, 0o700, exist_ok=True)
        _make_room(folder, most, len(data))
        with open(os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_EXCL | _BINARY, 0o600), "wb") as file:
            file.write(data)
        os.replace(partial, os.path.join(folder, f"{key}.code"))
    except OSError:
        _remove(partial)


def _make_room(folder: str, most: int, needed: int) -> None:
    """Remove the entries that have gone unused longest. Making room for many at once saves listing them each time."""
    if _allowance.get((folder, most), 0) < needed:
        room, found = max(most // 8, needed), sorted(entries())
        excess = sum(entry.size for entry in found) + room - most
        for entry in found:
            partial = entry.path.endswith(".part")
            if entry.used < time.time() - _ABANDONED if partial else excess > 0:
                excess -= entry.size * _remove(entry.path)
        _allowance[folder, most] = room
    _allowance[folder, most] -= needed


def _remove(path: str) -> bool:
    try:
        os.unlink(path)
    except OSError:
        return False
    return True


def entries() -> list[Entry]:
    found = []
    with contextlib.suppress(FileNotFoundError), os.scandir(directory()) as listing:
        for item in listing:
            # Another process may be removing them.
            with contextlib.suppress(FileNotFoundError):
                if _NAME.fullmatch(item.name) and not item.is_dir(follow_symlinks=False):
                    status = item.stat(follow_symlinks=False)
                    found.append(Entry(status.st_mtime, status.st_size, item.path))
    return found


def clear() -> list[Entry]:
    """Remove every entry, and give those that there were."""
    found = entries()
    for entry in found:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(entry.path)
    return found

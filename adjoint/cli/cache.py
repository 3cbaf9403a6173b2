"""Show or empty the cache of compiled code.

ADJOINT_CACHE_DIR moves it. ADJOINT_CACHE_LIMIT is its size in bytes, and 0 turns it off.

  adjoint cache info
  adjoint cache clear
"""

from __future__ import annotations

import argparse
from typing import TextIO

from adjoint.cache import store
from adjoint.cli.errors import UsageError


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("action", choices=["info", "clear"])


def _size(count: int) -> str:
    return f"{count / 2**20:.1f} MiB" if count >= 2**20 else f"{count / 2**10:.1f} KiB"


def run(options: argparse.Namespace, out: TextIO) -> int:
    if options.action == "clear":
        removed = store.clear()
        size, noun = _size(sum(entry.size for entry in removed)), "entry" if len(removed) == 1 else "entries"
        print(f"Removed {len(removed)} {noun} ({size}) from {store.directory()}", file=out)
        return 0
    try:
        limit = store.limit()
    except ValueError as error:
        raise UsageError(str(error)) from None
    found = store.entries()
    rows = {
        "directory": store.directory(),
        "entries": len(found),
        "size": _size(sum(entry.size for entry in found)),
        "limit": _size(limit) if limit else "0 (the cache is off)",
    }
    for name, value in rows.items():
        print(f"{name:11}{value}", file=out)
    return 0

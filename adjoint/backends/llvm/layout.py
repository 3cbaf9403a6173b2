"""What generated code and the runtime in `runtime/*.ll` must agree on, stated once.

The records are declared in `runtime/layout.ll`, and their offsets are computed from that text. The numbers are
declared here, and are filled into the runtime's text.
"""

from __future__ import annotations

import functools
import mmap
import pkgutil
import re
import string

from adjoint.ir.operations import MOST_CHUNKS
from adjoint.support import system
from adjoint.support.immutable import immutable

# A buffer's data starts this many bytes after its header, on a cache line of its own.
DATA_OFFSET = 64
# The `kind` of a header whose array must not be written to.
READ_ONLY = 3

_FILES = "layout", "gil", "memory", "tape", "objects", "errors", "chunks", "helpers", "partitions"
_SIZES = {"i1": 1, "i32": 4, "i64": 8, "ptr": 8}
_WORD = 8
# How many words of a Python object come before its type, which ends its header.
_COUNT_WORDS = object.__basicsize__ // _WORD - 1
# Elsewhere than on Linux, 0 asks for what a block has anyway.
_HUGE_PAGE_ADVICE = getattr(mmap, "MADV_HUGEPAGE", 0)


@immutable
class Record:
    """The size of a structure and the offset of each field, in bytes."""

    size: int
    offsets: dict[str, int]

    @property
    def storage(self) -> str:
        """An LLVM type with room for one."""
        return f"[{self.size // _WORD} x i64]"


@functools.cache
def _file(name: str) -> str:
    text = (pkgutil.get_data(__package__, f"runtime/{name}.ll") or b"").decode()
    return text.replace("$COUNT_WORDS", str(_COUNT_WORDS)).replace("$HUGE_PAGE_ADVICE", str(_HUGE_PAGE_ADVICE))


def runtime_text() -> str:
    """The runtime as one LLVM module. A first call waits for it, so only functions marked `hot` are optimized."""
    text = "".join(map(_file, (*_FILES, system.CONVENTIONS.interface))).replace(") {\n", ") noinline optnone {\n")
    return string.Template(text).substitute(
        DATA_OFFSET=DATA_OFFSET, READ_ONLY=READ_ONLY, MOST_CHUNKS=MOST_CHUNKS, STACK_SIZE=STACK.size
    )


def _size_of(type: str) -> int:
    if array := re.fullmatch(r"\[(\d+) x (.*)\]", type):
        return int(array[1]) * _size_of(array[2])
    return _SIZES.get(type) or _record(type.removeprefix("%")).size


def _record(name: str) -> Record:
    """As in C, each field is aligned to its size, up to a word."""
    [body] = re.findall(rf"^%{name} = type {{\s*^(.*?)^}}", _file("layout"), re.MULTILINE | re.DOTALL)
    offsets, end = {}, 0
    for line in body.splitlines():
        [(type, field)] = re.findall(r"^ +([%\w]+|\[.*?\]),? +; \d+ (\w+):", line)
        size = _size_of(type)
        offsets[field] = end + -end % min(size, _WORD)
        end = offsets[field] + size
    return Record(end + -end % _WORD, offsets)


HEADER, STACK, ARRAY, RUN = map(_record, ("Header", "Stack", "Array", "Run"))

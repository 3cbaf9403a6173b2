"""Lists what a 64-bit little-endian ELF object file needs from outside. llvmlite cannot read a symbol table."""

from __future__ import annotations

import struct

# The fields that are read: where the sections' headers are, and how many; a section's type, offset, size and the
# section of its names; a symbol's name and section.
_FILE = struct.Struct("<40xQ12xH")
_SECTION = struct.Struct("<4xI16xQQI20x")
_SYMBOL = struct.Struct("<I2xH16x")
_SYMBOL_TABLE, _UNDEFINED = 2, 0


def undefined_symbols(code: bytes) -> list[str]:
    start, count = _FILE.unpack_from(code)
    sections = list(_SECTION.iter_unpack(code[start : start + count * _SECTION.size]))
    [(offset, size, link)] = [section[1:] for section in sections if section[0] == _SYMBOL_TABLE]
    symbols = _SYMBOL.iter_unpack(code[offset : offset + size])
    places = [sections[link][1] + name for name, section in symbols if name and section == _UNDEFINED]
    return [code[place : code.index(0, place)].decode() for place in places]

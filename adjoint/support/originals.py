"""Remembers which code each piece of generic code was made from."""

from __future__ import annotations

import operator
import types
import weakref

_PLACE = operator.attrgetter("co_firstlineno", "co_name")
# By the identity of generic code.
_originals: dict[int, types.CodeType] = {}


def note_originals(version: types.CodeType, original: types.CodeType) -> None:
    """Generic code, and the functions that are defined in it, have the source of their originals."""
    _originals[id(version)] = original
    weakref.finalize(version, _originals.pop, id(version), None).atexit = False
    versions, originals = (
        sorted((inner for inner in code.co_consts if type(inner) is types.CodeType), key=_PLACE)
        for code in (version, original)
    )
    if list(map(_PLACE, versions)) == list(map(_PLACE, originals)):
        for pair in zip(versions, originals):
            note_originals(*pair)


def original_of(code: types.CodeType) -> types.CodeType:
    """The code that generic code was made from. Any other is its own original."""
    return _originals.get(id(code), code)

"""Compares code objects, to tell whether a text is the source of a function that is running."""

from __future__ import annotations

import bisect
import dis
import inspect
import types
from collections.abc import Iterator
from typing import Any

# What differs between two compilations of one text: a notebook compiles statement by statement, and whether a name
# was imported in the same unit decides how its attributes are called.
_NOISE = {"PUSH_NULL", "EXTENDED_ARG", "NOP", "RESUME", "PRECALL", "NOT_TAKEN"}
_SYNONYMS = {"LOAD_METHOD": "LOAD_ATTR", "LOAD_FAST_CHECK": "LOAD_FAST"}


def nested_codes(code: types.CodeType) -> Iterator[types.CodeType]:
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield constant
            yield from nested_codes(constant)


def identical(running: types.CodeType, compiled: types.CodeType) -> bool:
    return running == compiled and _constants(running) == _constants(compiled)


def _constants(code: types.CodeType) -> list[str]:
    codes = code, *nested_codes(code)
    return [repr(value) for inner in codes for value in inner.co_consts if not isinstance(value, types.CodeType)]


def same_code(running: types.CodeType, compiled: types.CodeType) -> bool:
    if identical(running, compiled):
        return True
    # pytest rewrites `assert` statements, so the lines that hold one cannot be compared.
    codes = [running, *nested_codes(running)]
    skipped = {i.positions.lineno for code in codes for i in _instructions(code) if str(i.argval).startswith("@py")}
    return _fingerprint(running, skipped) == _fingerprint(compiled, skipped)


def _instructions(code: types.CodeType) -> list[Any]:
    return list(dis.get_instructions(code))


def _meaning(instruction: Any) -> tuple[str, Any]:
    value = instruction.argval
    operand = sorted(map(repr, value)) if isinstance(value, frozenset) else repr(value)
    return _SYNONYMS.get(instruction.opname, instruction.opname), operand


def _parameters(code: types.CodeType) -> list[Any]:
    return [inspect.getargs(code), code.co_argcount, code.co_posonlyargcount, code.co_freevars]


def _fingerprint(code: types.CodeType, skipped: set[Any]) -> list[Any]:
    """What a code object does, in terms that do not depend on how it was compiled."""
    items, instructions = _parameters(code), _instructions(code)
    targets = {i.offset: i.positions.lineno for i in instructions}
    for i in instructions:
        if i.opname in _NOISE or i.positions.lineno in skipped:
            continue
        if i.opcode in dis.hasjrel:
            items.append(None if skipped else (i.opname, targets.get(i.argval)))
        elif isinstance(i.argval, types.CodeType):
            items.append(_fingerprint(i.argval, skipped))
        else:
            items.append((_meaning(i), i.positions.lineno))
    return [item for item in items if item is not None]


def same_but_for_lines(running: types.CodeType, compiled: types.CodeType) -> bool:
    return running.co_name == compiled.co_name and _outline(running) == _outline(compiled)


def _outline(code: types.CodeType) -> list[Any]:
    """Like `_fingerprint`, but jumps and handlers count instructions, not lines."""
    instructions = [i for i in _instructions(code) if i.opname not in _NOISE]
    offsets = [i.offset for i in instructions]
    items = _parameters(code)
    for i in instructions:
        if i.opcode in dis.hasjrel:
            items.append((i.opname, bisect.bisect_left(offsets, i.argval)))
        else:
            items.append(_outline(i.argval) if isinstance(i.argval, types.CodeType) else _meaning(i))
    for entry in dis.Bytecode(code).exception_entries:  # type: ignore[attr-defined]
        items.append([bisect.bisect_left(offsets, offset) for offset in (entry.start, entry.end, entry.target)])
    return items

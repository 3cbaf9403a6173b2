"""Active numbers as text and bytes.

Showing a number is harmless, but reading it back would lose its derivative. The recording therefore remembers the
digits that were made from active values, and a function that parses numbers is refused if it finds any of those.
"""

from __future__ import annotations

import _string
import io
import itertools
import json
import re
import sys
import types
from collections.abc import Iterator
from typing import Any

import numpy as np

from adjoint.generic.core.calls import is_python, lookup, rewritten, special
from adjoint.generic.core.looking import is_inert, reaches_active
from adjoint.generic.core.recording import depth, thread
from adjoint.generic.core.refusals import is_generic, refuse
from adjoint.generic.core.tables import handles, handles_each, kernel, kernels
from adjoint.generic.core.ties import derive_key, is_watching
from adjoint.runtime.objects.walking import walk

_NUMBER = re.compile(r"^\W*\d+\W*$|(?:\d+\.\d*|\.\d+)(?:e[-+]?\d+)?|\d+e[-+]?\d+", re.IGNORECASE)
# A field of `str.format` that reads an attribute or an item, which may run a property.
_LOOKS_INSIDE = re.compile(r"\{[^{}:!]*[.\[]")


def remember(made: Any) -> None:
    """Note a text, or a copy of an array, that is made from active values."""
    thread.recording.notes.setdefault(exported, []).append(made)


def exported(made: Any, *sources: Any) -> Any:
    """Remember a text, or a copy of an array, if its sources may be active."""
    has_numbers = not isinstance(made, str) or _NUMBER.search(made)
    if has_numbers and reaches_active(sources):
        remember(made)
    return made


def _magnitudes(thing: Any) -> list[float]:
    if isinstance(thing, bytes):
        return _magnitudes(thing.decode("latin-1"))
    if isinstance(thing, str):
        return [float(re.sub(r"^\W*?(?=\.?\d)|\W*$", "", digits)) for digits in _NUMBER.findall(thing)]
    values = np.ravel(thing)
    return np.abs(np.concatenate([values.real, values.imag]) if values.dtype.kind == "c" else values).tolist()  # type: ignore[no-any-return]


def imported(result: Any) -> Any:
    """Check what was read from text or bytes."""
    notes = thread.recording.notes if depth() else {}
    if exported in notes:
        known = notes.setdefault(imported, set())
        while notes[exported]:
            known.update(_magnitudes(notes[exported].pop()))
        for leaf, _ in walk(result):
            is_number = (
                isinstance(leaf, float | complex | np.inexact | np.ndarray) and np.asarray(leaf).dtype.kind in "fc"
            )
            if is_number and not known.isdisjoint(_magnitudes(leaf)):
                refuse(
                    "this reads a value back from text or bytes that were made from an active value, which loses its "
                    "derivative",
                    "Use the number itself, or wrap it in adjoint.stop_gradient before formatting it.",
                )
    return result


def _shown(thing: Any, name: str, plain: Any, *args: Any) -> Any:
    member = lookup(type(thing), name)
    if member is object.__str__ or member is object.__format__ and args == ("",):
        return _shown(thing, *(("__repr__", repr) if name == "__str__" else ("__str__", str)))
    method = special(thing, name) if is_python(member) else None
    text = method(*args) if method else plain(thing, *args)
    if not isinstance(text, str):
        raise TypeError(f"{name} returned non-string (type {type(text).__name__})")
    is_followed = isinstance(method, types.MethodType) and hasattr(method, "__code__") and is_generic(method.__code__)
    return text if is_followed else exported(text, thing)


@kernel
def formatted(thing: Any, spec: str = "") -> Any:
    if type(thing) in (str, int):
        return format(thing, spec)
    text = _shown(thing, "__format__", format, spec)
    if not spec and is_watching():
        derive_key(text, thing)
    return text


@kernel
def joined(*parts: str) -> str:
    """An f-string, which may serve as a key."""
    text = "".join(parts)
    if is_watching() and thread.recording.keys:
        derive_key(text, *parts)
    return text


@kernel
def converted(thing: Any, conversion: str) -> Any:
    text = _shown(thing, "__str__", str) if conversion == "s" else _shown(thing, "__repr__", repr)
    return text.encode("ascii", "backslashreplace").decode() if conversion == "a" else text


handles(format)(formatted)
handles(repr)(lambda thing, /: converted(thing, "r"))
handles(ascii)(lambda thing, /: converted(thing, "a"))
handles(str)(lambda *args, **kwargs: converted(*args, "s") if len(args) == 1 and not kwargs else str(*args, **kwargs))


@handles_each(
    str.__mod__, bytes.__mod__, np.array2string, np.array_str, np.array_repr,
    np.format_float_positional, np.format_float_scientific,
    *(vars(cls)[name] for cls in (float, complex, np.ndarray) for name in ("__repr__", "__format__")),
)  # fmt: skip
def _formatter(function: Any) -> Any:
    return lambda *args, **kwargs: exported(function(*args, **kwargs), *args, *kwargs.values())


@handles(str.format)
def _format(template: str, /, *args: Any, **kwargs: Any) -> Any:
    if _LOOKS_INSIDE.search(template) and not is_inert((args, kwargs), quickly=True):
        return _filled(template, args, kwargs, itertools.count())
    return exported(str.format(template, *args, **kwargs), args, kwargs)


@handles(str.format_map)
def _format_map(template: str, fields: Any, /) -> Any:
    if is_inert([fields], quickly=True):
        return str.format_map(template, fields)
    return _filled(template, (), fields, itertools.count())


def _filled(template: str, args: tuple[Any, ...], fields: Any, numbers: Iterator[int]) -> str:
    parts = []
    for text, path, spec, conversion in _string.formatter_parser(template):
        parts.append(text)
        if path is not None:
            first, steps = _string.formatter_field_name_split(path)
            first = next(numbers) if first == "" else first
            thing = args[first] if type(first) is int else kernels.get_item(fields, first)
            for is_attribute, key in steps:
                thing = kernels.attribute(thing, key) if is_attribute else kernels.get_item(thing, key)
            thing = converted(thing, conversion) if conversion else thing
            parts.append(formatted(thing, _filled(spec, args, fields, numbers)))
    return "".join(parts)


@handles(print)
def _print(*things: Any, **options: Any) -> None:
    is_redirected = isinstance(sys.stdout, io.StringIO) or depth() and sys.stdout is not thread.recording.stdout
    if options.get("file") is None and not is_redirected:
        print(*things, **options)
    else:
        print(*(converted(thing, "s") for thing in things), **options)


@handles(json.JSONEncoder.iterencode)
def _json(self: Any, o: Any, _one_shot: bool = False) -> Any:
    """Active values go through the encoder that is written in Python."""
    function: Any = json.JSONEncoder.iterencode
    return function(self, o, _one_shot) if is_inert([self, o]) else rewritten(function)(self, o)

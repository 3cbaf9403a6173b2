"""Prints IR as text that is the same on every run. `adjoint.ir.parser` describes the syntax and reads it back."""

from __future__ import annotations

import dataclasses
import re
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Mapping
from enum import Enum
from typing import Any

import numpy as np

from adjoint.ir.nodes import Block, Constant, Function, Op, Value
from adjoint.ir.operations import DeriveMode, Request, Role
from adjoint.ir.rewrite import free_values
from adjoint.ir.rule_parts import Part, Rule, Usage
from adjoint.ir.types import BOOL, COMPLEX, FLOAT, INT, OBJECT, Type
from adjoint.support.naming import import_path

# The enumerations and records that attributes hold.
NAMED_CLASSES: tuple[type, ...] = DeriveMode, Role, Part, Usage, Request, Rule
_IMPLIED_TYPES: dict[type, Type] = {bool: BOOL, int: INT, float: FLOAT, complex: COMPLEX}


def implied_type(literal: Any) -> Type:
    """The type of a constant that is printed without one."""
    return _IMPLIED_TYPES.get(type(literal), OBJECT)


def show(entry: Function) -> str:
    """The text of a function and of those that it reaches."""
    functions = entry.reachable()
    printer = _Printer(functions)
    return "\n".join("\n".join(printer.function(function)) + "\n" for function in functions)


class _Names:
    """Makes names unique by numbering them."""

    def __init__(self) -> None:
        self.given: dict[Hashable, str] = {}
        self.taken: Counter[str] = Counter()

    def of(self, thing: Value | Function) -> str:
        if thing not in self.given:
            stem = re.sub(r"\W|^(?=\d)", "_", thing.name)
            count = self.taken[stem]
            self.taken[stem] += 1
            self.given[thing] = str(count) if not stem else f"{stem}.{count}" if count else stem
        return self.given[thing]


class _Printer:
    def __init__(self, functions: list[Function]) -> None:
        self.captured = {value for function in functions for value in free_values(function.body)}
        self.functions, self.shared, self.local = _Names(), _Names(), _Names()
        for function in functions:
            self.functions.of(function)

    def literal(self, thing: Any) -> str:
        cls = type(thing)
        if thing is None or thing is ... or cls in (bool, int, float, str):
            return repr(thing)
        if cls is complex:
            return f"complex({thing.real!r}, {thing.imag!r})"
        if cls is tuple:
            return f"({', '.join(map(self.literal, thing))}{',' * (len(thing) == 1)})"
        if cls is frozenset:
            return f"{{{', '.join(sorted(map(self.literal, thing)))}}}"
        if cls is Function:
            return f"&{self.functions.of(thing)}"
        if cls in NAMED_CLASSES:
            if isinstance(thing, Enum):
                return f"{cls.__name__}.{thing.name}"
            parts = {part.name: (getattr(thing, part.name), part.default) for part in dataclasses.fields(thing)}
            given = (f"{name}={self.literal(value)}" for name, (value, default) in parts.items() if value != default)
            return f"{cls.__name__}({', '.join(given)})"
        if isinstance(thing, np.dtype) and thing.kind in "biufc" and thing.isnative:
            return f"dtype({thing.name!r})"
        if callable(thing) and (path := import_path(thing)):
            return "@" + ".".join(path).removeprefix("builtins.")
        return f"<{_describe(thing)}>"

    def attributes(self, attributes: Mapping[str, Any]) -> str:
        words = [key if value is True else f"{key}={self.literal(value)}" for key, value in attributes.items()]
        return f"[{', '.join(words)}]" if words else ""

    def value(self, value: Value) -> str:
        if isinstance(value, Constant):
            return self.literal(value.value) + ("" if value.type == implied_type(value.value) else f":{value.type}")
        return f"${self.shared.of(value)}" if value in self.captured else f"%{self.local.of(value)}"

    def used(self, values: Iterable[Value]) -> str:
        return ", ".join(map(self.value, values))

    def defined(self, values: Iterable[Value]) -> str:
        return ", ".join(self.value(value) + ("" if value.type == OBJECT else f": {value.type}") for value in values)

    def function(self, function: Function) -> Iterator[str]:
        self.local = _Names()
        known = {name: getattr(function, name) for name in ("contiguous", "fortran", "lengths", "shortest")}
        attributes = self.attributes({key: value for key, value in known.items() if value})
        yield f"function {self.functions.of(function)}({self.defined(function.params)}) {attributes}".rstrip()
        yield from self.block(function.body, "  ")

    def block(self, block: Block, indent: str) -> Iterator[str]:
        for op in block.ops:
            yield from self.op(op, indent)
        if block.yields:
            yield f"{indent}yield {self.used(block.yields)}"

    def op(self, op: Op, indent: str) -> Iterator[str]:
        results = f"{self.defined(op.results)} = " if op.results else ""
        yield f"{indent}{results}{op.mnemonic}{self.attributes(op.attributes())} {self.used(op.args)}".rstrip()
        for block in op.blocks:
            yield f"{indent}  do({self.defined(block.params)})"
            yield from self.block(block, indent + "    ")


@dataclasses.dataclass(frozen=True, slots=True)
class Opaque:
    """What the parser makes of an object that has no spelling. It prints as that object did."""

    description: str


def _describe(thing: Any) -> str:
    """One line without angle brackets or addresses."""
    if isinstance(thing, Opaque):
        return thing.description
    if isinstance(thing, np.generic | slice | range | bytes) and " at 0x" not in (text := repr(thing)):
        return re.sub(r"[<>\n]", "", text)
    name = getattr(thing, "__qualname__", None) if callable(thing) else None
    return re.sub(r"[<>\n]", "", name if isinstance(name, str) else type(thing).__name__)

"""Prints IR as text that is the same on every run."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from enum import Enum
from typing import Any

from adjoint.ir.nodes import Block, Constant, Function, Op, Value
from adjoint.ir.types import OBJECT


def show(entry: Function) -> str:
    """The text of a function and of those that it reaches."""
    return "\n".join("\n".join(_Printer().function(function)) + "\n" for function in entry.reachable())


def _text(thing: Any) -> str:
    if isinstance(thing, Enum):
        return thing.name.lower()
    if isinstance(thing, Function):
        return thing.name
    if isinstance(thing, frozenset):
        return repr(sorted(thing))
    name = getattr(thing, "__qualname__", None) or getattr(thing, "co_name", None)
    text = name if isinstance(name, str) else repr(thing)
    return f"<{type(thing).__name__}>" if " at 0x" in text else text


class _Printer:
    def __init__(self) -> None:
        self.names: dict[Value, str] = {}
        self.taken: Counter[str] = Counter()

    def value(self, value: Value) -> str:
        if isinstance(value, Constant):
            return _text(value.value)
        if value not in self.names:
            count = self.taken[value.name]
            self.taken[value.name] += 1
            self.names[value] = f"%{value.name}" + (
                f".{count}" if value.name and count else "" if value.name else str(count)
            )
        return self.names[value]

    def used(self, values: Iterable[Value]) -> str:
        return ", ".join(map(self.value, values))

    def defined(self, values: Iterable[Value]) -> str:
        return ", ".join(self.value(value) + ("" if value.type == OBJECT else f": {value.type}") for value in values)

    def function(self, function: Function) -> Iterator[str]:
        yield f"function {function.name}({self.defined(function.params)})"
        yield from self.block(function.body, "  ")

    def block(self, block: Block, indent: str) -> Iterator[str]:
        for op in block.ops:
            yield from self.op(op, indent)
        if block.yields:
            yield f"{indent}yield {self.used(block.yields)}"

    def op(self, op: Op, indent: str) -> Iterator[str]:
        attrs = [key if value is True else f"{key}={_text(value)}" for key, value in op.attributes().items()]
        line = f"{self.defined(op.results)} = " if op.results else ""
        line += op.mnemonic + (f"[{', '.join(attrs)}]" if attrs else "")
        yield f"{indent}{line} {self.used(op.args)}".rstrip()
        for block in op.blocks:
            yield f"{indent}  do({self.defined(block.params)})"
            yield from self.block(block, indent + "    ")

"""The state of lowering one function: its variables, and the emitter of untyped operations.

Untyped IR has these kinds. Operators, attributes, indexing and displays are all calls.

    get, set, delete, forget    a `variable` of the function; `forget` marks `variables` as dead
    global, set_global          a `variable` of the module
    call                        a callable and its arguments, passed as `passing` says: "", "*", "**" or "name="
    closure                     defaults and keyword defaults, for a function with `code` over the variables `cells`
    generator, yield            a lazy block over `cells`, and its handing one item to the loop that consumes it
    if, for, while              `for` gives its block each item; the first block of `while` yields the condition
    block, exit                 `exit` leaves the block with the same `label`: all of break, continue and return
    try, raise                  `try` takes the classes that its second block, which gets the exception, may handle
    unsupported                 a construct named `what`, which is an error only if it is reached
"""

from __future__ import annotations

import functools
import itertools
import types
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import gast

from adjoint.ir.builder import Builder
from adjoint.ir.nodes import Block, Constant, Value
from adjoint.ir.types import OBJECT
from adjoint.support.position import Position

RESULT = ".result"


class Scope(Builder):
    def __init__(self, code: types.CodeType, node: Any) -> None:
        super().__init__()
        self.code, self.node = code, node
        self.numbers = itertools.count()
        self.variables = {name: name for name in (*code.co_varnames, *code.co_cellvars, *code.co_freevars)}
        self.captured: set[str] = set(code.co_freevars)
        # Where `return`, `break` and `continue` lead from here.
        self.jumps: dict[str, Callable[[], None]] = {}
        self.handling: list[Value] = []
        owners = [a for a, b in itertools.pairwise(code.co_qualname.split(".")) if "<locals>" not in (a, b)]
        self.owner = owners[-1].lstrip("_") if owners else ""

    @functools.cached_property
    def definitions(self) -> list[Any]:
        return [inner for inner in gast.walk(self.node) if isinstance(inner, gast.FunctionDef | gast.Lambda)]

    def fresh(self, name: str = "") -> str:
        """A name for a variable or label that no source can spell."""
        return f"{name}.{next(self.numbers)}"

    def mangle(self, name: str) -> str:
        return f"_{self.owner}{name}" if self.owner and name.startswith("__") and not name.endswith("__") else name

    @contextmanager
    def at(self, node: Any) -> Iterator[None]:
        outer = self.position
        end = node.end_col_offset if node.end_lineno == node.lineno else None
        self.position = Position(self.code.co_filename, node.lineno, self.code.co_name, node.col_offset, end)
        try:
            yield
        finally:
            self.position = outer

    def call(self, function: Any, *args: Value, passing: Sequence[str] | None = None) -> Value:
        callee = function if isinstance(function, Value) else Constant(function)
        return self.emit("call", [callee, *args], OBJECT, passing=tuple(passing or [""] * len(args)))

    def get(self, variable: str) -> Value:
        return self.emit("get", [], OBJECT, variable=variable)

    def set(self, variable: str, value: Value) -> None:
        self.op("set", [value], variable=variable)

    def read(self, name: str) -> Value:
        name = self.mangle(name)
        if name in self.variables:
            return self.get(self.variables[name])
        return self.emit("global", [], OBJECT, variable=name)

    def write(self, name: str, value: Value) -> None:
        name = self.mangle(name)
        if name in self.variables:
            self.set(self.variables[name], value)
        else:
            self.op("set_global", [value], variable=name)

    def region(self, fill: Callable[..., Any], params: int = 0) -> Block:
        with self.inside(Block([Value(OBJECT) for _ in range(params)])) as block:
            fill(*block.params)
        return block

    def when(self, condition: Value, then: Callable[[], Any], otherwise: Callable[[], Any] = list) -> None:
        self.op("if", [condition], blocks=[self.region(then), self.region(otherwise)])

    def choose(self, condition: Value, then: Callable[[], Value], otherwise: Callable[[], Value]) -> Value:
        result = self.fresh()
        self.when(condition, lambda: self.set(result, then()), lambda: self.set(result, otherwise()))
        return self.get(result)

    @contextmanager
    def labelled(self, jump: str | None = None) -> Iterator[Callable[[], None]]:
        """Emit a block, and give the function that leaves it. Inside, the statement `jump` does so too."""
        label, outer = self.fresh(jump or "block"), self.jumps

        def leave() -> None:
            self.op("exit", [], label=label)

        if jump:
            self.jumps = {**outer, jump: leave}
        with self.inside(Block()) as block:
            yield leave
        self.jumps = outer
        if any(op.kind == "exit" and op.attrs["label"] == label for op in block.walk()):
            self.op("block", [], blocks=[block], label=label)
        else:
            self.block.ops.extend(block.ops)

    def unsupported(self, what: str) -> Value:
        return self.emit("unsupported", [], OBJECT, what=what)

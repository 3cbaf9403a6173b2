"""The state of lowering one function: its variables, and a builder of the operations in `ir.operations.untyped`."""

from __future__ import annotations

import functools
import itertools
import sys
import types
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import gast

from adjoint.ir.builder import Builder
from adjoint.ir.nodes import Block, Constant, Op, Value
from adjoint.ir.operations import Apply, Delete, Exit, Get, GetGlobal, If, Labeled, Raise, Set, SetGlobal, Unsupported
from adjoint.ir.types import OBJECT
from adjoint.support.position import Position

RESULT = ".result"


def _bindings(function: Any) -> tuple[set[str], set[str]]:
    """The names that a function binds as its own variables, and those that its comprehensions bind."""
    bound, targets, declared = set[str](), set[str](), set[str]()
    pending = list(gast.iter_child_nodes(function))
    while pending:
        node = pending.pop()
        children = list(gast.iter_child_nodes(node))
        match node:
            case gast.comprehension():
                targets.update(inner.id for inner in gast.walk(node.target) if isinstance(inner, gast.Name))
                children.remove(node.target)
            case gast.Name() if not isinstance(node.ctx, gast.Load):
                bound.add(node.id)
            case gast.FunctionDef() | gast.AsyncFunctionDef() | gast.Lambda():
                bound.add(getattr(node, "name", ""))
                children = [
                    *node.args.defaults,
                    *filter(None, node.args.kw_defaults),
                    *getattr(node, "decorator_list", ()),
                ]
            case gast.ClassDef():
                bound.add(node.name)
                children = []
            case gast.alias():
                bound.add(node.asname or node.name.partition(".")[0])
            case gast.MatchAs() | gast.MatchStar() | gast.MatchMapping():
                bound.add(getattr(node, "name", None) or getattr(node, "rest", None) or "")
            case gast.Global():
                declared.update(node.names)
        pending += children
    return bound - declared, targets


class Scope(Builder):
    def __init__(self, code: types.CodeType, node: Any) -> None:
        super().__init__()
        self.code, self.node = code, node
        self.numbers = itertools.count()
        self.captured: set[str] = set(code.co_freevars)
        # Where `return`, `break` and `continue` lead from here.
        self.jumps: dict[str, Callable[[], None]] = {}
        self.handling: list[Value] = []
        owners = [a for a, b in itertools.pairwise(code.co_qualname.split(".")) if "<locals>" not in (a, b)]
        self.owner = owners[-1].lstrip("_") if owners else ""
        names = [*code.co_varnames, *code.co_cellvars]
        if sys.version_info >= (3, 12):
            # These list the variables of comprehensions too, which hide a global only between their brackets.
            bound, targets = (set(map(self.mangle, found)) for found in _bindings(node))
            names = [name for name in names if name in bound or name not in targets]
        self.variables = {name: name for name in (*names, *code.co_freevars)}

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

    def compute(self, op: Op) -> Value:
        """Emit an operation that gives one object."""
        return self.append(op, OBJECT).result

    def call(self, function: Any, *args: Value, passing: Sequence[str] | None = None) -> Value:
        callee = function if isinstance(function, Value) else Constant(function)
        return self.compute(Apply([callee, *args], passing=tuple(passing or [""] * len(args))))

    def get(self, variable: str) -> Value:
        return self.compute(Get(variable=variable))

    def set(self, variable: str, value: Value) -> None:
        self.append(Set([value], variable=variable))

    def delete(self, variable: str) -> None:
        self.append(Delete(variable=variable))

    def throw(self, error: Value) -> None:
        self.append(Raise([error]))

    def leave(self, label: str) -> None:
        self.append(Exit(label=label))

    def read(self, name: str) -> Value:
        name = self.mangle(name)
        if name in self.variables:
            return self.get(self.variables[name])
        return self.compute(GetGlobal(variable=name))

    def write(self, name: str, value: Value) -> None:
        name = self.mangle(name)
        if name in self.variables:
            self.set(self.variables[name], value)
        else:
            self.append(SetGlobal([value], variable=name))

    def region(self, fill: Callable[..., Any], params: int = 0) -> Block:
        with self.inside(Block([Value(OBJECT) for _ in range(params)])) as block:
            fill(*block.params)
        return block

    def when(self, condition: Value, then: Callable[[], Any], otherwise: Callable[[], Any] = list) -> None:
        self.append(If([condition], blocks=[self.region(then), self.region(otherwise)]))

    def choose(self, condition: Value, then: Callable[[], Value], otherwise: Callable[[], Value]) -> Value:
        result = self.fresh()
        self.when(condition, lambda: self.set(result, then()), lambda: self.set(result, otherwise()))
        return self.get(result)

    @contextmanager
    def labeled(self, jump: str | None = None) -> Iterator[Callable[[], None]]:
        """Emit a block, and give the function that leaves it. Inside, the statement `jump` does so too."""
        label, outer = self.fresh(jump or "block"), self.jumps
        leave = functools.partial(self.leave, label)
        if jump:
            self.jumps = {**outer, jump: leave}
        with self.inside(Block()) as block:
            yield leave
        self.jumps = outer
        if any(isinstance(op, Exit) and op.label == label for op in block.walk()):
            self.append(Labeled(blocks=[block], label=label))
        else:
            self.block.ops.extend(block.ops)

    def unsupported(self, what: str) -> Value:
        return self.compute(Unsupported(what=what))

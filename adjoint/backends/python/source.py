"""Functions as a Python module."""

from __future__ import annotations

import ast
from dataclasses import dataclass
from typing import Any

from adjoint.backends.python.expressions import Expressions, Imports
from adjoint.backends.python.names import Names
from adjoint.ir.kinds import FOREVER
from adjoint.ir.nodes import Block, Constant, Function, Op, Value, is_constant
from adjoint.ir.position import Position
from adjoint.ir.types import OBJECT
from adjoint.runtime import arrays, checks

# Every name that generated code may import.
_RESERVED = {
    "np",
    "math",
    "operator",
    "constants",
    "call",
    "build",
    "same",
    "attempt",
    "Shadows",
    "Residual",
    *vars(arrays),
    *vars(checks),
}


@dataclass(frozen=True, slots=True)
class Module:
    text: str
    entry: str
    constants: list[Any]
    # The user's line for each line of the text, counted from 1.
    positions: dict[int, Position]


def write_module(entry: Function) -> Module:
    imports, functions = Imports(), entry.reachable()
    taken = Names(Function(""), _RESERVED)
    titles = {function: taken.fresh(_identifier(function.name)) for function in functions}
    lines: list[tuple[str, Position | None]] = []
    for function in [*functions[1:], entry]:
        writer = _Writer(Names(function, {*_RESERVED, *titles.values(), *imports.functions}), imports, titles)
        lines += [("", None), ("", None), *writer.function(function)]
    head = imports.lines()
    if imports.constants:
        head += ["", "# `constants` holds objects that have no importable name; adjoint supplies it."]
    text = "\n".join(head + [line for line, _ in lines]) + "\n"
    positions = {len(head) + k + 1: position for k, (_, position) in enumerate(lines) if position}
    return Module(text, titles[entry], imports.constants, positions)


def _identifier(name: str) -> str:
    name = name.replace("<lambda>", "function").rpartition(".")[2]
    return name if name.isidentifier() else "function"


class _Writer:
    def __init__(self, names: Names, imports: Imports, titles: dict[Function, str]) -> None:
        self.names, self.titles, self.text = names, titles, Expressions(names, imports)
        self.lines: list[tuple[str, Position | None]] = []
        self.depth = 0
        self.position: Position | None = None
        self.quoted: tuple[str, int] | None = None

    def line(self, statement: str) -> None:
        position = self.position
        if position and (position.file, position.line) != self.quoted and position.text:
            self.quoted = position.file, position.line
            quote = "".join(c if c.isprintable() else " " for c in f"# {position.place}  {position.text}")
            self.lines.append(("    " * self.depth + quote, None))
        if statement.endswith(":") and statement != "else:":
            statement = ast.unparse(ast.parse(statement + " pass")).partition("\n")[0]
        elif statement != "else:":
            statement = ast.unparse(ast.parse(statement))
            statement = (
                "return " + statement[8:-1]
                if statement.startswith("return (") and _is_tuple(statement[7:])
                else statement
            )
        self.lines.append(("    " * self.depth + statement, position))

    def function(self, function: Function) -> list[tuple[str, Position | None]]:
        self.line(f"def {self.titles[function]}({', '.join(self.names[param] for param in function.params)}):")
        self.depth += 1
        if len(function.doc) > 1:
            self.line(repr(function.doc))
        self.block(function.body)
        self.position, yields = None, function.body.yields
        self.line(f"return {self.text(yields[0]) if len(yields) == 1 else self.text.tuple(yields)}")
        return self.lines

    def block(self, block: Block) -> None:
        for op in block.ops:
            if not (len(op.results) == 1 and op.result in self.names.folded):
                self.position = op.position
                self.statement(op)

    def nested(self, head: str, block: Block, targets: list[str], tail: str | None = None) -> None:
        self.line(head)
        self.depth += 1
        start = len(self.lines)
        self.block(block)
        self.assign(targets, block.yields[len(block.yields) - len(targets) :])
        if tail:
            self.position = None
            self.line(tail)
            self.lines.append(("    " * (self.depth + 1) + "break", None))
        if len(self.lines) == start:
            self.lines[-1:] = [] if head == "else:" else [self.lines[-1], ("    " * self.depth + "pass", None)]
        self.depth -= 1

    def assign(self, targets: list[str], values: list[Value]) -> None:
        pairs = [(target, text) for target, text in zip(targets, map(self.text, values)) if target != text]
        if pairs:
            self.line(", ".join(target for target, _ in pairs) + " = " + ", ".join(text for _, text in pairs))

    def statement(self, op: Op) -> None:
        text, args = self.text, op.args
        targets = [self.names[result] for result in op.results]
        match op.kind:
            case "if":
                self.nested(f"if {text(args[0])}:", op.blocks[0], targets)
                self.position = None
                self.nested("else:", op.blocks[1], targets)
            case "loop":
                self.loop(op, targets)
            case "store" | "increment":
                self.line(f"{text.element(args[:-1])} {'=' if op.kind == 'store' else '+='} {text(args[-1])}")
            case "accumulate" if op.attrs.get("sums"):
                self.line(text.helper(arrays.accumulate, text(args[0]), text(args[1])))
            case "assign" | "accumulate":
                whole = "" if args[0] in self.names.folded and args[0].op and args[0].op.kind == "view" else "[...]"
                self.line(f"{text(args[0])}{whole} {'=' if op.kind == 'assign' else '+='} {text(args[1])}")
            case "push":
                self.line(f"{text(args[0])}.append({text(args[1])})")
            case "stack_add":
                self.line(text.helper(arrays.add_stack, text(args[0]), text(args[1])))
            case "raise":
                made = isinstance(args[0], Constant) or args[0].type != OBJECT
                self.line(
                    "raise "
                    + (f"{text(args[0])}({', '.join(text.arguments(args[1:], ()))})" if made else text(args[0]))
                )
            case _:
                called = op.kind == "call"
                value = f"{self.titles[op.attrs['callee']]}({', '.join(map(text, args))})" if called else text.of(op)
                unpacks = "," * (len(targets) == 1 and bool(op.attrs.get("packed")))
                used = any(self.names.counts[result] for result in op.results)
                self.line(f"{', '.join(targets)}{unpacks} = {value}" if used else value)

    def loop(self, op: Op, targets: list[str]) -> None:
        [body], (start, stop, step, go) = op.blocks, op.args[:4]
        index, text = body.params[0], self.text
        bounds = self.range(start, stop, step)
        if any(bound in self.names.folded for bound in op.args[:3]) and any(t in bounds for t in targets):
            self.line(f"{(held := self.names.fresh('indices'))} = {bounds}")
            bounds = held
        self.assign(targets, op.args[4:])
        if is_constant(go, True) and is_constant(body.yields[0], True):
            self.nested(f"for {self.names[index] if self.names.counts[index] else '_'} in {bounds}:", body, targets)
            return
        flag = self.names.fresh("go")
        if is_constant(stop, FOREVER) and not self.names.counts[index]:
            self.line(f"{flag} = {text(go)}")
            self.nested(f"while {flag}:", body, [flag, *targets])
        else:
            bounds = bounds if is_constant(go, True) else f"({bounds} if {text(go)} else ())"
            self.nested(f"for {self.names[index]} in {bounds}:", body, [flag, *targets], f"if not {flag}:")

    def range(self, start: Value, stop: Value, step: Value) -> str:
        if is_constant(step, -1):
            return f"reversed({self._ascending(self._plus_one(stop), self._plus_one(start))})"
        if is_constant(step, 1):
            return self._ascending(self.text(start), self.text(stop))
        return f"range({self.text(start)}, {self.text(stop)}, {self.text(step)})"

    @staticmethod
    def _ascending(start: str, stop: str) -> str:
        return f"range({stop})" if start == "(0)" else f"range({start}, {stop})"

    def _plus_one(self, value: Value) -> str:
        op = value.op
        if isinstance(value, Constant):
            return f"({value.value + 1})"
        if value in self.names.folded and op and op.name == "subtract" and isinstance(op.args[1], Constant):
            less = op.args[1].value - 1
            return f"{self.text(op.args[0])} - {less}" if less else self.text(op.args[0])
        return f"{self.text(value)} + 1"


def _is_tuple(expression: str) -> bool:
    node = ast.parse(expression, mode="eval").body
    return isinstance(node, ast.Tuple) and len(node.elts) > 1

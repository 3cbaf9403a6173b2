"""Functions as a Python module."""

from __future__ import annotations

import ast
import re
from collections import Counter
from dataclasses import dataclass
from typing import Any

from adjoint.backends.python.expressions import Expressions
from adjoint.backends.python.folding import evaluated
from adjoint.backends.python.imports import Imports
from adjoint.backends.python.names import Names, Namespace, is_name, suggest_names
from adjoint.ir.kinds import FOREVER
from adjoint.ir.nodes import Block, Constant, Function, Op, Value, is_constant
from adjoint.runtime.arrays import operations as arrays
from adjoint.support.position import Position


@dataclass(frozen=True, slots=True)
class Module:
    text: str
    entry: str
    # Which of the entry function's parameters the text takes. Those without a name or a use are left out.
    taken: list[int]
    constants: list[Any]
    # The user's line for each line of the text, counted from 1.
    positions: dict[int, Position]


def write_module(entry: Function) -> Module:
    namespace, functions = Namespace(), entry.reachable()
    imports, suggested = Imports(namespace), suggest_names(entry)
    titles = {function: namespace.define(_identifier(function.name)) for function in functions}
    lines: list[tuple[str, Position | None]] = []
    for function in [*functions[1:], entry]:
        names = Names(function, namespace, suggested)
        taken = [k for k, p in enumerate(function.params) if function is not entry or p.name or names.counts[p]]
        lines += [("", None), ("", None), *_Writer(names, imports, titles).function(function, taken)]
    head = imports.lines()
    if any(re.match(r" *(?![ #]).*\bnp\b", line) for line, _ in lines):
        head.insert(0, "import numpy as np")
    if imports.constants:
        head += ["", "# `constants` is a list of objects that have no importable name. adjoint supplies it."]
    lines = [(line, None) for line in head] + lines
    lines = lines[next(k for k, (line, _) in enumerate(lines) if line) :]
    positions = {k: position for k, (_, position) in enumerate(lines, 1) if position}
    return Module("".join(line + "\n" for line, _ in lines), titles[entry], taken, imports.constants, positions)


def _identifier(name: str) -> str:
    name = name.replace("<lambda>", "function").rpartition(".")[2]
    return name if is_name(name) else "function"


def _tidy(statement: str) -> str:
    """A statement, or the head of one, without the parentheses that it does not need."""
    if statement == "else:":
        return statement
    if statement.endswith(":"):
        prefix = "el" * statement.startswith("elif ")
        return prefix + ast.unparse(ast.parse(statement.removeprefix(prefix) + " pass")).partition("\n")[0]
    [node] = ast.parse(statement).body
    text, value = ast.unparse(node), getattr(node, "value", None)
    if isinstance(node, ast.Return | ast.Assign) and isinstance(value, ast.Tuple) and len(value.elts) > 1:
        items = ast.unparse(value)
        return text.removesuffix(items) + items[1:-1]
    return text


def _is_bookkeeping(op: Op) -> bool:
    """Whether a statement says nothing about the line of the user's that it came from."""
    if op.kind in ("alloc", "mirror"):
        return op.result.name.startswith("d_")
    return op.kind in ("loop", "dim", "stack", "pop") or op.kind == "push" and bool(op.args[1].name)


class _Writer:
    def __init__(self, names: Names, imports: Imports, titles: dict[Function, str]) -> None:
        self.names, self.titles, self.text = names, titles, Expressions(names, imports)
        self.lines: list[tuple[str, Position | None]] = []
        self.depth = 0
        self.position: Position | None = None
        self.quoted: tuple[str, int] | None = None

    def line(self, statement: str) -> None:
        self.lines.append(("    " * self.depth + _tidy(statement), self.position))

    def quote(self, position: Position | None) -> None:
        if position and (position.file, position.line) != self.quoted and position.text:
            self.quoted = position.file, position.line
            comment = "".join(c if c.isprintable() else " " for c in f"# {position.place}  {position.text}")
            self.lines.append(("    " * self.depth + comment, None))

    def function(self, function: Function, taken: list[int]) -> list[tuple[str, Position | None]]:
        self.line(f"def {self.titles[function]}({', '.join(self.names[function.params[k]] for k in taken)}):")
        self.depth += 1
        if len(function.doc) > 1:
            is_plain = repr(function.doc)[1:-1] == function.doc and '"' not in function.doc
            self.lines.append((f'    """{function.doc}"""' if is_plain else f"    {function.doc!r}", None))
        self.statements(function.body)
        self.position, yields = None, function.body.yields
        self.quote(self.origin(yields))
        self.line(f"return {self.text(yields[0]) if len(yields) == 1 else self.text.tuple(yields)}")
        return self.lines

    def folded_into(self, values: list[Value]) -> list[Op]:
        folded = self.names.folded
        return [value.op for value in dict.fromkeys(evaluated(values, folded)) if value in folded and value.op]

    def origin(self, values: list[Value]) -> Position | None:
        """The user's line behind some expressions."""
        return next((op.position for op in self.folded_into(values) if op.position and not _is_bookkeeping(op)), None)

    def written(self, block: Block) -> list[Op]:
        return [op for op in block.ops if not (len(op.results) == 1 and op.result in self.names.folded)]

    def locate(self, op: Op) -> None:
        """If only one part of a statement can fail, an error points at that part."""
        checked = [part for part in (op, *self.folded_into(op.args)) if part.attrs.get("checked")]
        acts = op.kind in ("call", "foreign", "dynamic", "raise")
        self.position = (checked[0] if len(checked) == 1 and not acts else op).position

    def statements(self, block: Block) -> None:
        for op in self.written(block):
            self.locate(op)
            if not _is_bookkeeping(op):
                self.quote(op.position)
            self.statement(op)

    def nested(self, head: str, block: Block, targets: list[str], flag: str | None = None) -> None:
        self.line(head)
        self.depth += 1
        start = len(self.lines)
        self.statements(block)
        if not block.ops or block.ops[-1].kind != "raise":
            self.assign(targets, block.yields[len(block.yields) - len(targets) :])
        if flag:
            self.line(f"if not {flag}:")
            self.lines.append(("    " * (self.depth + 1) + "break", None))
        if len(self.lines) == start:
            self.lines[-1:] = [] if head == "else:" else [self.lines[-1], ("    " * self.depth + "pass", None)]
        self.depth -= 1

    def assign(self, targets: list[str], values: list[Value]) -> None:
        """Assign all at once, in as many statements as leave the meaning the same."""
        pairs = [(target, value) for target, value in zip(targets, values) if target != self.text(value)]
        needs = [
            {self.names[part] for part in evaluated([value], self.names.folded) if part not in self.names.folded}
            for _, value in pairs
        ]
        readers = Counter(name for need in needs for name in need)
        waiting = []
        for (target, value), need in zip(pairs, needs):
            if readers[target] > (target in need):
                waiting.append((target, value))
                continue
            readers.subtract(need)
            self.quote(self.origin([value]))
            self.update(target, value.op if value in self.names.folded else None, self.text(value))
        if waiting:
            self.quote(self.origin([value for _, value in waiting]))
            self.line(f"{', '.join(t for t, _ in waiting)} = {', '.join(self.text(value) for _, value in waiting)}")

    def update(self, target: str, op: Op | None, text: str) -> None:
        """Assign the result of `op`, with `+=` or the like if that changes no memory."""
        if op and op.kind == "map" and op.result.is_scalar and len(op.args) == 2:
            for operator in "+-*/":
                if text.lstrip("(").startswith(f"{target} {operator} ") and self.text(op.args[0]) == target:
                    self.line(f"{target} {operator}= {self.text(op.args[1])}")
                    return
        if target != text:
            self.line(f"{target} = {text}")

    def branch(self, op: Op, targets: list[str]) -> None:
        """An `else` that holds only another `if` becomes `elif`, since Python limits indentation."""
        then, otherwise = op.blocks
        if not self.written(then) and list(map(self.text, then.yields)) == targets:
            self.nested(f"if {self.text.negated(op.args[0])}:", otherwise, targets)
            return
        keyword = "if"
        while True:
            self.nested(f"{keyword} {self.text(op.args[0])}:", op.blocks[0], targets)
            rest, otherwise = self.written(op.blocks[1]), op.blocks[1]
            if [inner.kind for inner in rest] != ["if"] or list(map(self.text, otherwise.yields)) != targets:
                break
            keyword, op = "elif", rest[0]
            targets = [self.names[result] for result in op.results]
            self.locate(op)
        self.nested("else:", otherwise, targets)

    def statement(self, op: Op) -> None:
        text, args = self.text, op.args
        unused = [not (op.blocks or self.names.counts[result]) for result in op.results]
        targets = ["_" if skip else self.names[result] for result, skip in zip(op.results, unused)]
        match op.kind:
            case "if":
                self.branch(op, targets)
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
                made = len(args) > 1 or isinstance(args[0], Constant) and callable(args[0].value)
                self.line(
                    "raise "
                    + (f"{text(args[0])}({', '.join(text.arguments(args[1:], ()))})" if made else text(args[0]))
                )
            case _:
                called = op.kind == "call"
                value = f"{self.titles[op.attrs['callee']]}({', '.join(map(text, args))})" if called else text.of(op)
                unpacks = "," * (len(targets) == 1 and bool(op.attrs.get("packed")))
                if all(unused):
                    self.line(value)
                else:
                    self.update(", ".join(targets) + unpacks, op, value)

    def loop(self, op: Op, targets: list[str]) -> None:
        [body], (start, stop, step, go) = op.blocks, op.args[:4]
        index, text = body.params[0], self.text
        bounds = self.range(start, stop, step)
        self.assign(targets, op.args[4:])
        if is_constant(go, True) and is_constant(body.yields[0], True):
            self.nested(f"for {self.names[index] if self.names.counts[index] else '_'} in {bounds}:", body, targets)
            return
        if is_constant(stop, FOREVER) and not self.names.counts[index]:
            flag = self.names.fresh("go")
            self.line(f"{flag} = {text(go)}")
            self.nested(f"while {flag}:", body, [flag, *targets])
            return
        flag = text(body.yields[0])
        if not is_name(flag) or flag in targets:
            flag = self.names.fresh("go")
        bounds = bounds if is_constant(go, True) else f"({bounds} if {text(go)} else ())"
        self.nested(f"for {self.names[index]} in {bounds}:", body, [flag, *targets], flag)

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

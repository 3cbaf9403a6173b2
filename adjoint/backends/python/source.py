"""Writes IR functions as the text of a Python module, statement by statement."""

from __future__ import annotations

import ast
import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

from adjoint.backends.python.expressions import Expressions
from adjoint.backends.python.folding import evaluated, runs_to_end, unpacks
from adjoint.backends.python.imports import Imports
from adjoint.backends.python.names import Names, Namespace, is_name, suggest_names
from adjoint.ir import operations as ops
from adjoint.ir.nodes import Block, Constant, Function, Op, Value, is_constant
from adjoint.runtime.arrays import operations as arrays
from adjoint.support.immutable import immutable
from adjoint.support.position import Position

# Python allows a hundred levels of indentation.
_LONGEST_CHAIN = 24


@immutable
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
    text = ast.unparse(node)
    if isinstance(node, ast.Return | ast.Assign) and isinstance(node.value, ast.Tuple) and len(node.value.elts) > 1:
        items = ast.unparse(node.value)
        return text.removesuffix(items) + items[1:-1]
    return text


def _is_bookkeeping(op: Op) -> bool:
    """Whether a statement says nothing about the line of the user's that it came from."""
    if isinstance(op, ops.Alloc | ops.ZerosLike):
        return op.result.name.startswith("d_")
    if isinstance(op, ops.Push):
        return bool(op.item.name)
    return isinstance(op, ops.Loop | ops.Dim | ops.NewStack | ops.Pop)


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

    def folded_into(self, values: Sequence[Value]) -> list[Op]:
        folded = self.names.folded
        return [value.op for value in dict.fromkeys(evaluated(values, folded)) if value in folded and value.op]

    def origin(self, values: Sequence[Value]) -> Position | None:
        """The user's line behind some expressions."""
        return next((op.position for op in self.folded_into(values) if op.position and not _is_bookkeeping(op)), None)

    def written(self, block: Block) -> list[Op]:
        return [op for op in block.ops if not (len(op.results) == 1 and op.result in self.names.folded)]

    def locate(self, op: Op) -> None:
        """If only one part of a statement can fail, an error points at that part."""
        checked = [part for part in (op, *self.folded_into(op.args)) if part.checked]
        fails_itself = isinstance(op, ops.Call | ops.Foreign | ops.DynamicCall | ops.Raise)
        self.position = (checked[0] if len(checked) == 1 and not fails_itself else op).position

    def statements(self, block: Block, stop: int | None = None) -> None:
        for op in self.written(block)[:stop]:
            self.locate(op)
            if not _is_bookkeeping(op):
                self.quote(op.position)
            self.statement(op)

    def nested(self, head: str, block: Block, targets: list[str], flag: str | None = None) -> None:
        self.line(head)
        self.depth += 1
        start = len(self.lines)
        self.statements(block)
        if not block.ops or not isinstance(block.ops[-1], ops.Raise):
            self.assign(targets, block.yields[len(block.yields) - len(targets) :])
        if flag:
            self.line(f"if not {flag}:")
            self.lines.append(("    " * (self.depth + 1) + "break", None))
        if len(self.lines) == start:
            self.lines[-1:] = [] if head == "else:" else [self.lines[-1], ("    " * self.depth + "pass", None)]
        self.depth -= 1

    def assign(self, targets: list[str], values: Sequence[Value]) -> None:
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
        if isinstance(op, ops.Map) and op.result.is_scalar and len(op.args) == 2:
            for operator in "+-*/":
                if text.lstrip("(").startswith(f"{target} {operator} ") and self.text(op.args[0]) == target:
                    self.line(f"{target} {operator}= {self.text(op.args[1])}")
                    return
        if target != text:
            self.line(f"{target} = {text}")

    def branch(self, op: ops.If, targets: list[str]) -> None:
        """An `else` that holds only another `if` becomes `elif`, since Python limits indentation."""
        chain = self.chain(op)
        if sum(len(self.written(link.otherwise)) > 1 for link in chain) > _LONGEST_CHAIN:
            self.ladder(chain)
            return
        if not self.written(op.then) and list(map(self.text, op.then.yields)) == targets:
            self.nested(f"if {self.text.negated(op.condition)}:", op.otherwise, targets)
            return
        keyword = "if"
        while True:
            self.nested(f"{keyword} {self.text(op.condition)}:", op.then, targets)
            match self.written(op.otherwise):
                case [ops.If() as inner] if list(map(self.text, op.otherwise.yields)) == targets:
                    keyword, op = "elif", inner
                case _:
                    break
            targets = self.targets(op)
            self.locate(op)
        self.nested("else:", op.otherwise, targets)

    def targets(self, op: Op) -> list[str]:
        return [self.names[result] for result in op.results]

    def chain(self, op: ops.If) -> list[ops.If]:
        """A branch, the one that its `else` ends with, and so on."""
        chain = [op]
        while (rest := self.written(op.otherwise)) and isinstance(rest[-1], ops.If):
            if list(map(self.text, op.otherwise.yields)) != self.targets(op):
                break
            chain.append(op := rest[-1])
        return chain

    def ladder(self, chain: list[ops.If]) -> None:
        """Statements before a test rule out `elif`. In a loop of one trip, each arm can leave instead."""
        self.line("while True:")
        self.depth += 1
        for op in chain:
            self.locate(op)
            self.quote(op.position)
            self.nested(f"if {self.text(op.condition)}:", op.then, self.targets(op))
            self.lines.append(("    " * (self.depth + 1) + "break", None))
            self.statements(op.otherwise, None if op is chain[-1] else -1)
        if not op.otherwise.ops or not isinstance(op.otherwise.ops[-1], ops.Raise):
            self.assign(self.targets(op), op.otherwise.yields)
        self.lines.append(("    " * self.depth + "break", None))
        self.depth -= 1

    def statement(self, op: Op) -> None:
        text = self.text
        unused = [not (op.blocks or self.names.counts[result]) for result in op.results]
        targets = ["_" if skip else self.names[result] for result, skip in zip(op.results, unused)]
        match op:
            case ops.If():
                self.branch(op, targets)
            case ops.Loop():
                self.loop(op, targets)
            case ops.ElementWrite():
                self.line(f"{text.element(op)} {'=' if isinstance(op, ops.Store) else '+='} {text(op.item)}")
            case ops.Accumulate(sums=True):
                self.line(text.helper(arrays.accumulate, text(op.array), text(op.source)))
            case ops.ArrayWrite():
                whole = "" if op.array in self.names.folded and isinstance(op.array.op, ops.Subscript) else "[...]"
                self.line(f"{text(op.array)}{whole} {'=' if isinstance(op, ops.Assign) else '+='} {text(op.source)}")
            case ops.Push():
                self.line(f"{text(op.stack)}.append({text(op.item)})")
            case ops.StackAdd():
                self.line(text.helper(arrays.add_stack, text(op.stack), text(op.source)))
            case ops.Raise():
                error = text(op.error)
                if op.arguments or isinstance(op.error, Constant) and callable(op.error.value):
                    error += f"({', '.join(text.arguments(op.arguments))})"
                self.line(f"raise {error}")
            case _:
                if isinstance(op, ops.Call):
                    value = f"{self.titles[op.callee]}({', '.join(map(text, op.args))})"
                else:
                    value = text.of(op)
                if all(unused):
                    self.line(value)
                else:
                    self.update(", ".join(targets) + "," * (len(targets) == 1 and unpacks(op)), op, value)

    def loop(self, op: ops.Loop, targets: list[str]) -> None:
        text, uses_index = self.text, self.names.counts[op.index]
        bounds = self.range(op.start, op.stop, op.step)
        self.assign(targets, op.carried)
        if runs_to_end(op):
            self.nested(f"for {self.names[op.index] if uses_index else '_'} in {bounds}:", op.body, targets)
            return
        if all(map(is_constant, op.bounds, (0, ops.FOREVER, 1))) and not uses_index:
            flag = self.names.fresh("go")
            self.line(f"{flag} = {text(op.begins)}")
            self.nested(f"while {flag}:", op.body, [flag, *targets])
            return
        flag = text(op.continues)
        if not is_name(flag) or flag in targets:
            flag = self.names.fresh("go")
        bounds = bounds if is_constant(op.begins, True) else f"({bounds} if {text(op.begins)} else ())"
        self.nested(f"for {self.names[op.index]} in {bounds}:", op.body, [flag, *targets], flag)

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
        if value in self.names.folded and ops.is_map(op, "subtract") and isinstance(op.args[1], Constant):
            less = op.args[1].value - 1
            return f"{self.text(op.args[0])} - {less}" if less else self.text(op.args[0])
        return f"{self.text(value)} + 1"

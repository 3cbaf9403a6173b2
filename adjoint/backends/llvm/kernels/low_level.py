"""Translates a small subset of Python, in which the kernels are written, to LLVM text.

A value is a 64-bit integer, which also serves as an address and as a truth value, or a double. A parameter has the type
of its annotation, and a variable that of its first assignment. Memory is read and written as `word[address]`, and
`local(bytes)` is the address of room in the frame. A function whose body is `...` is one of C's. A global name is an
integer that is known now, or else a symbol that the linker resolves to an address. An `if` on a known integer
is decided now, so its other branch may call a function that this Python lacks.
"""

from __future__ import annotations

import ast
import itertools
import struct
from collections.abc import Mapping
from typing import Any, NamedTuple

# The LLVM type of each kind of memory, and of each annotation.
_MEMORY = {"word": "i64", "real": "double", "single": "float", "int32": "i32", "byte": "i8"}
_TYPES = {"int": "i64", "bool": "i64", "float": "double", "CInt": "i32", "None": "void"}
_ON_INTEGERS = {
    ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.FloorDiv: "sdiv", ast.BitAnd: "and", ast.BitOr: "or",
    ast.LShift: "shl", ast.RShift: "lshr",
}  # fmt: skip
_ON_DOUBLES = {ast.Add: "fadd", ast.Sub: "fsub", ast.Mult: "fmul", ast.Div: "fdiv"}
_COMPARISONS = {
    ast.Eq: ("eq", "oeq"), ast.NotEq: ("ne", "une"), ast.Lt: ("slt", "olt"), ast.LtE: ("sle", "ole"),
    ast.Gt: ("sgt", "ogt"), ast.GtE: ("sge", "oge"),
}  # fmt: skip
_CONVERSIONS = {
    ("i64", "double"): "sitofp", ("double", "i64"): "fptosi", ("double", "i32"): "fptosi",
    ("float", "double"): "fpext", ("double", "float"): "fptrunc",
}  # fmt: skip
# In instructions. Inlining longer functions costs more at the first call than it saves.
_LONGEST_INLINED = 24


class Untranslatable(Exception):
    """The source is not in the subset."""


class _Value(NamedTuple):
    type: str
    text: str

    def __str__(self) -> str:
        return f"{self.type} {self.text}"


def _signature(node: Any) -> tuple[str, list[str]]:
    return _TYPES[ast.unparse(node.returns)], [_TYPES[arg.annotation.id] for arg in node.args.args]


class Module:
    """`exported` functions can be found by the linker. `symbols` gains each global name that is not in `numbers`."""

    def __init__(self, functions: list[ast.FunctionDef], numbers: Mapping[str, int]) -> None:
        self.functions, self.numbers = {node.name: node for node in functions}, numbers
        self.signatures = {node.name: _signature(node) for node in functions}
        self.symbols: dict[str, None] = {}
        self.needed: list[str] = []

    def refer_to(self, name: str) -> None:
        if name not in self.functions:
            self.symbols[name] = None
        elif name not in self.needed:
            self.needed.append(name)

    def text(self, exported: list[str]) -> str:
        """Of the exported functions, and of those that they need."""
        lines, self.needed = [], list(exported)
        for node in map(self.functions.__getitem__, self.needed):
            result, parameters = self.signatures[node.name]
            if isinstance(last := node.body[-1], ast.Expr) and isinstance(last.value, ast.Constant):
                lines.append(f"declare {result} @{node.name}({', '.join(parameters)})")
            else:
                lines += _Function(self, node).lines("" if node.name in exported else "internal")
        return "\n".join([*lines, *(f"@{name} = external global i8" for name in self.symbols)])


class _Function:
    def __init__(self, module: Module, node: ast.FunctionDef) -> None:
        self.module, self.node = module, node
        self.frame: list[str] = []
        self.body: list[str] = []
        self.variables: dict[str, str] = {}
        self.names = (f"%t{number}" for number in itertools.count())
        # For each loop around: where `continue` and `break` go.
        self.loops: list[tuple[str, str]] = []

    def lines(self, linkage: str) -> list[str]:
        self.result, types = self.module.signatures[self.node.name]
        parameters = [_Value(type, f"%{arg.arg}.given") for type, arg in zip(types, self.node.args.args)]
        for value, arg in zip(parameters, self.node.args.args):
            self.assign(arg.arg, self.widened(value))
        self.run(self.node.body)
        traits = "nounwind alwaysinline" if len(self.body) <= _LONGEST_INLINED else "nounwind"
        head = f"define {linkage} {self.result} @{self.node.name}({', '.join(map(str, parameters))}) {traits} {{"
        return [head, *self.frame, *self.body, "ret void" if self.result == "void" else "unreachable", "}"]

    def emit(self, type: str, instruction: str) -> _Value:
        self.body.append(f"{(name := next(self.names))} = {instruction}")
        return _Value(type, name)

    def jump(self, to: str, then: str | None = None) -> None:
        """End a block, and begin the block `then`."""
        self.body += [f"br {to}" if " " in to else f"br label {to}", f"{(then or next(self.names))[1:]}:"]

    def branch(self, test: ast.expr, yes: str, no: str, then: str) -> None:
        if isinstance(test, ast.BoolOp):
            for operand in test.values[:-1]:
                onwards = next(self.names)
                self.branch(operand, *((onwards, no) if isinstance(test.op, ast.And) else (yes, onwards)), onwards)
            self.branch(test.values[-1], yes, no, then)
        elif isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
            self.branch(test.operand, no, yes, then)
        else:
            value = self.value(test)
            truth = self.emit("i1", f"fcmp une {value}, 0.0" if value.type == "double" else f"icmp ne {value}, 0")
            self.jump(f"{truth}, label {yes}, label {no}", then)

    def assign(self, name: str, value: _Value) -> None:
        if name not in self.variables:
            self.variables[name] = value.type
            self.frame.append(f"%{name}.cell = alloca {value.type}")
        self.body.append(f"store {self.converted(value, self.variables[name])}, ptr %{name}.cell")

    def converted(self, value: _Value, type: str) -> _Value:
        if value.type == type:
            return value
        how = _CONVERSIONS.get((value.type, type), "sext" if type == "i64" else "trunc")
        return self.emit(type, f"{how} {value} to {type}")

    def widened(self, value: _Value) -> _Value:
        return self.converted(value, "double" if value.type in ("double", "float") else "i64")

    def place(self, node: Any) -> tuple[str, _Value]:
        return _MEMORY[node.value.id], self.emit("ptr", f"inttoptr {self.value(node.slice)} to ptr")

    def store(self, target: ast.expr, value: _Value) -> None:
        if isinstance(target, ast.Name):
            self.assign(target.id, value)
        else:
            type, pointer = self.place(target)
            self.body.append(f"store {self.converted(value, type)}, {pointer}, align 1")

    def run(self, statements: list[ast.stmt]) -> None:
        for statement in statements:
            self.statement(statement)

    def statement(self, node: ast.stmt) -> None:
        match node:
            case ast.Expr(ast.Constant()):
                pass
            case ast.Expr(value):
                self.value(value)
            case ast.Assign([ast.Tuple(targets)], ast.Tuple(values)):
                for target, one in zip(targets, [self.value(value) for value in values], strict=True):
                    self.store(target, one)
            case ast.Assign([target], value):
                self.store(target, self.value(value))
            case ast.AugAssign(target, op, value):
                self.store(target, self.value(ast.BinOp(target, op, value)))
            case ast.Return(result):
                returned = self.converted(self.value(result), self.result) if result else "void"
                self.body += [f"ret {returned}", f"{next(self.names)[1:]}:"]
            case ast.Continue() | ast.Break():
                self.jump(self.loops[-1][isinstance(node, ast.Break)])
            case ast.If(ast.Name(name), body, otherwise) if name in self.module.numbers:
                self.run(body if self.module.numbers[name] else otherwise)
            case ast.If(test, body, otherwise):
                yes, no, end = itertools.islice(self.names, 3)
                self.branch(test, yes, no, yes)
                self.run(body)
                self.jump(end, no)
                self.run(otherwise)
                self.jump(end, end)
            case ast.While(test, body, []):
                self.loop(test, body, [])
            case ast.For(ast.Name(name) as index, ast.Call(ast.Name("range"), [stop]), body, []):
                self.assign(name, _Value("i64", "0"))
                self.assign(f"{name}.stop", self.value(stop))
                test = ast.Compare(index, [ast.Lt()], [ast.Name(f"{name}.stop")])
                self.loop(test, body, [ast.AugAssign(index, ast.Add(), ast.Constant(1))])
            case _:
                raise Untranslatable(ast.unparse(node))

    def loop(self, test: ast.expr, body: list[ast.stmt], step: list[ast.stmt]) -> None:
        head, inside, onwards, end = itertools.islice(self.names, 4)
        self.jump(head, head)
        self.branch(test, inside, end, inside)
        self.loops.append((onwards, end))
        self.run(body)
        self.loops.pop()
        self.jump(onwards, onwards)
        self.run(step)
        self.jump(head, end)

    def value(self, node: ast.expr) -> _Value:
        match node:
            case ast.Constant(float(number)):
                return _Value("double", "0x" + struct.pack(">d", number).hex())
            case ast.Constant(int(number)):
                return _Value("i64", str(int(number)))
            case ast.Name(name) if name in self.variables:
                return self.emit(self.variables[name], f"load {self.variables[name]}, ptr %{name}.cell")
            case ast.Name(name) if name in self.module.numbers:
                return _Value("i64", str(self.module.numbers[name]))
            case ast.Name(name):
                self.module.refer_to(name)
                return self.emit("i64", f"ptrtoint ptr @{name} to i64")
            case ast.Subscript():
                type, pointer = self.place(node)
                return self.widened(self.emit(type, f"load {type}, {pointer}, align 1"))
            case ast.UnaryOp(ast.USub(), operand):
                value = self.value(operand)
                return self.emit(value.type, f"fneg {value}" if value.type == "double" else f"sub i64 0, {value.text}")
            case ast.BinOp(left, op, right):
                a, b = self.alike(left, right, isinstance(op, ast.Div))
                if instruction := (_ON_DOUBLES if a.type == "double" else _ON_INTEGERS).get(type_of(op)):
                    return self.emit(a.type, f"{instruction} {a}, {b.text}")
            case ast.Compare(left, [op], [right]):
                a, b = self.alike(left, right, False)
                test = f"{'fcmp' if a.type == 'double' else 'icmp'} {_COMPARISONS[type_of(op)][a.type == 'double']}"
                return self.emit("i64", f"zext {self.emit('i1', f'{test} {a}, {b.text}')} to i64")
            case ast.BoolOp() | ast.UnaryOp(ast.Not()):
                return self.value(ast.IfExp(node, ast.Constant(1), ast.Constant(0)))
            case ast.IfExp(test, body, otherwise):
                chosen = ast.Name(next(self.names)[1:])
                self.statement(ast.If(test, [ast.Assign([chosen], body)], [ast.Assign([chosen], otherwise)]))
                return self.value(chosen)
            case ast.Call(ast.Name("local"), [size]):
                self.frame.append(f"{(name := next(self.names))} = alloca i8, {self.value(size)}, align 16")
                return self.emit("i64", f"ptrtoint ptr {name} to i64")
            case ast.Call(ast.Name("int" | "float" as name), [operand]):
                return self.converted(self.value(operand), _TYPES[name])
            case ast.Call(ast.Name(name), args, []) if name in self.module.signatures:
                self.module.refer_to(name)
                result, types = self.module.signatures[name]
                given = [str(self.converted(self.value(arg), type)) for arg, type in zip(args, types, strict=True)]
                instruction = f"call {result} @{name}({', '.join(given)})"
                if result != "void":
                    return self.widened(self.emit(result, instruction))
                self.body.append(instruction)
                return _Value("void", "")
        raise Untranslatable(ast.unparse(node))

    def alike(self, left: ast.expr, right: ast.expr, as_doubles: bool) -> tuple[_Value, _Value]:
        a, b = self.value(left), self.value(right)
        type = "double" if as_doubles or "double" in (a.type, b.type) else "i64"
        return self.converted(a, type), self.converted(b, type)


def type_of(node: ast.AST) -> Any:
    return node.__class__

"""Reads typed IR from the text that `adjoint.ir.printer` writes, so that a pass can be tested on a few lines of it.

    function total(%x: f64[:], %start: f64) [contiguous={0}]      # the first function is the entry
      %n: i64 = dim[axis=0] %x                                    # results = mnemonic[attributes] operands
      %sum: f64 = loop 0, %n, 1, True, %start
        do(%i: i64, %s: f64)                                      # a block, indented under its operation
          %0: f64 = load[checked] %x, %i                          # an attribute alone is True
          %1: f64 = call[callee=&weigh] %s, %0
          yield True, %1
      yield %sum

    values      `%x`, `%x.1` or `%0` belongs to one function; `$x` is one that other functions capture
    types       `bool`, `i64`, `f32`, `c128`, `f64x4`, `f64[:,:]`, `stack<f64>`, and `object` where none is given
    constants   `True`, `1`, `1.0`, `nan` and `complex(0.0, 1.0)` are scalars; `1.0:f32`, `1:object` and `None:f64[:]`
                state another type; every other literal is an object
    literals    also `None`, strings, tuples, `{frozen, sets}`, `dtype('float32')`, `Role.MOVES`, `Request(mode=...)`,
                `&function`, `@numpy.sin` for what can be imported, and `<anything>` for an `Opaque` stand-in

Positions in the user's source are not part of the text. Parsing imports the modules that the text names.
"""

from __future__ import annotations

import ast
import builtins
import pkgutil
import re
from collections.abc import Callable
from enum import Enum
from typing import Any, NoReturn, TypeVar

import numpy as np

from adjoint.ir import operations
from adjoint.ir.nodes import Block, Constant, Function, Op, Value
from adjoint.ir.printer import NAMED_CLASSES, Opaque, implied_type
from adjoint.ir.types import DTYPES, OBJECT, Array, Scalar, Stack, Type, Vector, dtype_name

_OPERATIONS = {cls.mnemonic: cls for cls in vars(operations).values() if isinstance(cls, type) and issubclass(cls, Op)}
_CLASSES: dict[str, Any] = {"complex": complex, "dtype": np.dtype, **{cls.__name__: cls for cls in NAMED_CLASSES}}
_WORDS = {"None": None, "True": True, "False": False, "Ellipsis": ...}
_DTYPES = {dtype_name(dtype): dtype for dtype in DTYPES}
_NAME = r"\w+(?:\.\d+)?"
_STRING = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
T = TypeVar("T")


class ParseError(ValueError):
    """The text is not IR."""


def parse(text: str) -> Function:
    """The first function of a text. It is not verified."""
    return _Parser(text).program()


class _Parser:
    def __init__(self, text: str) -> None:
        numbered = enumerate(text.splitlines(), 1)
        self.lines = [(number, line) for number, line in numbered if line.strip()[:1] not in ("", "#")][::-1]
        self.number, self.rest = 1, ""
        self.functions: dict[str, Function] = {}
        self.values: dict[str, Value] = {}
        self.opaque: dict[str, Opaque] = {}
        # The functions and captured values that have been used and not yet defined, with the line of the first use.
        self.awaited: dict[str, int] = {}

    def fail(self, problem: str) -> NoReturn:
        raise ParseError(f"line {self.number}: {problem}")

    def indent(self) -> int:
        """That of the next line, or -1 at the end."""
        return len(self.lines[-1][1]) - len(self.lines[-1][1].lstrip()) if self.lines else -1

    def begin_line(self) -> None:
        self.number, line = self.lines.pop()
        self.rest = line.strip()

    def end_line(self) -> None:
        self.expect("#.*|$", "the end of the line")

    def accept(self, pattern: str) -> str | None:
        """Consume what a pattern matches here, if it does."""
        if (found := re.match(pattern, self.rest)) is None:
            return None
        self.rest = self.rest[found.end() :].lstrip()
        return found[0]

    def expect(self, pattern: str, what: str) -> str:
        if (found := self.accept(pattern)) is None:
            self.fail(f"expected {what}, not {self.rest!r}" if self.rest else f"expected {what}")
        return found

    def items(self, item: Callable[[], T], closer: str = "") -> list[T]:
        """Items between commas, up to a closing bracket or else the end of the line."""
        found, end = [], re.escape(closer) or "#.*|$"
        while self.accept(end) is None:
            found.append(item())
            if not self.accept(","):
                self.expect(end, f"`,` or `{closer}`" if closer else "`,` or the end of the line")
                break
        return found

    def program(self) -> Function:
        if not self.lines:
            self.fail("expected `function`")
        entry = self.function()
        while self.lines:
            self.function()
        for name, number in self.awaited.items():
            self.number = number
            self.fail(f"{name} is not defined")
        return entry

    def function(self) -> Function:
        indent = self.indent()
        self.begin_line()
        self.expect(r"function\b", "`function`")
        name = self.expect(_NAME, "a name")
        if name in self.functions and f"&{name}" not in self.awaited:
            self.fail(f"&{name} is defined twice")
        function = self.function_named(name)
        del self.awaited[f"&{name}"]
        self.values = {name: value for name, value in self.values.items() if name.startswith("$")}
        function.body.params = self.params()
        known = self.attributes()
        function.contiguous, function.lengths = known.pop("contiguous", frozenset()), known.pop("lengths", ())
        function.fortran, function.shortest = known.pop("fortran", frozenset()), known.pop("shortest", 0)
        if known:
            self.fail(f"a function has no attribute `{min(known)}`")
        self.end_line()
        self.fill(function.body, indent)
        return function

    def function_named(self, name: str) -> Function:
        if name not in self.functions:
            self.functions[name], self.awaited[f"&{name}"] = Function(name.partition(".")[0]), self.number
        return self.functions[name]

    def fill(self, block: Block, outer: int) -> None:
        """Read the lines that are indented further than the block's heading."""
        while (indent := self.indent()) > outer:
            self.begin_line()
            if self.accept(r"yield\b"):
                block.yields = self.items(self.operand)
                return
            block.ops.append(self.op(indent))

    def op(self, indent: int) -> Op:
        results = self.items(self.definition, "=") if self.rest[0] in "%$" else []
        mnemonic = self.expect(r"\w+", "an operation")
        if mnemonic not in _OPERATIONS:
            self.fail(f"there is no operation `{mnemonic}`")
        attributes = self.attributes()
        op: Op = self.make(_OPERATIONS[mnemonic], self.items(self.operand), results=results, **attributes)
        while (inner := self.indent()) > indent:
            self.begin_line()
            self.expect(r"do\b", "`do`")
            op.blocks.append(Block(self.params()))
            self.end_line()
            self.fill(op.blocks[-1], inner)
        return op

    def make(self, maker: Callable[..., Any], /, *args: Any, **keywords: Any) -> Any:
        try:
            return maker(*args, **keywords)
        except (TypeError, ValueError, LookupError, ImportError, AttributeError, OverflowError, SyntaxError) as error:
            self.fail(str(error))

    def params(self) -> list[Value]:
        self.expect(r"\(", "`(`")
        return self.items(self.definition, ")")

    def attributes(self) -> dict[str, Any]:
        return dict(self.items(self.attribute, "]")) if self.accept(r"\[") else {}

    def attribute(self) -> tuple[str, Any]:
        return self.expect(r"\w+", "an attribute"), self.literal() if self.accept("=") else True

    def value_named(self, name: str) -> Value:
        if name not in self.values:
            stem = name[1:].partition(".")[0]
            self.values[name], self.awaited[name] = Value(OBJECT, "" if stem.isdigit() else stem), self.number
        return self.values[name]

    def definition(self) -> Value:
        name = self.expect("[%$]" + _NAME, "a value's name")
        value = self.value_named(name)
        if self.awaited.pop(name, None) is None:
            self.fail(f"{name} is defined twice")
        value.type = self.type() if self.accept(":") else OBJECT
        return value

    def operand(self) -> Value:
        if name := self.accept("[%$]" + _NAME):
            if name.startswith("%") and name not in self.values:
                self.fail(f"{name} is not defined")
            return self.value_named(name)
        literal = self.literal()
        constant: Constant = self.make(Constant, literal, self.type() if self.accept(":") else implied_type(literal))
        return constant

    def type(self) -> Type:
        if self.accept(r"object\b"):
            return OBJECT
        if self.accept("stack<"):
            item = self.type()
            self.expect(">", "`>`")
            return Stack(item)
        dtype = _DTYPES[self.expect(rf"(?:{'|'.join(_DTYPES)})(?!\d)", "a type")]
        if lanes := self.accept(r"x\d+"):
            return Vector(dtype, int(lanes[1:]))
        axes = self.accept(r"\[[:, ]*\]")
        return Array(dtype, axes.count(":")) if axes else Scalar(dtype)

    def literal(self) -> Any:
        if text := self.accept(r"-?(?:inf\b|nan\b|\d+(?:\.\d*)?(?:e[-+]?\d+)?)"):
            return int(text) if text.lstrip("-").isdigit() else float(text)
        if text := self.accept(_STRING):
            return self.make(ast.literal_eval, text)
        if self.accept(r"\("):
            return tuple(self.items(self.literal, ")"))
        if self.accept(r"\{"):
            return frozenset(self.items(self.literal, "}"))
        if text := self.accept("&" + _NAME):
            return self.function_named(text[1:])
        if text := self.accept(r"@[\w.]+"):
            return self.make(pkgutil.resolve_name, "builtins." * (text[1:].split(".")[0] in vars(builtins)) + text[1:])
        if text := self.accept("<[^>]*>"):
            return self.opaque.setdefault(text, Opaque(text[1:-1]))
        word = self.expect(rf"(?:{'|'.join([*_WORDS, *_CLASSES])})\b", "a value or a literal")
        return _WORDS[word] if word in _WORDS else self.instance(_CLASSES[word])

    def instance(self, cls: Any) -> Any:
        if issubclass(cls, Enum):
            return cls[self.expect(rf"\.(?:{'|'.join(cls.__members__)})\b", f"a member of {cls.__name__}")[1:]]
        self.expect(r"\(", "`(`")
        if cls in NAMED_CLASSES:
            return self.make(cls, **dict(self.items(self.attribute, ")")))
        return self.make(cls, *self.items(self.literal, ")"))

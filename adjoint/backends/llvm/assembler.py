"""Writes LLVM IR as text: types, constants, instructions, blocks and ways of failing."""

from __future__ import annotations

import itertools
import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Literal, NamedTuple

import numpy as np

from adjoint.backends.llvm.layout import RUN
from adjoint.ir.types import Array, Scalar, Type, lanes_of, real_dtype
from adjoint.runtime import checks
from adjoint.support import system
from adjoint.support.errors import MOST_SITES
from adjoint.support.position import Position

COMPLEX = "{double, double}"


def scalar_type(dtype: np.dtype[Any]) -> str:
    if dtype.kind == "c":
        part = scalar_type(real_dtype(dtype))
        return f"{{{part}, {part}}}"
    return {"b": "i1", "f": "double" if dtype.itemsize == 8 else "float"}.get(dtype.kind, f"i{8 * dtype.itemsize}")


def stored_type(dtype: np.dtype[Any]) -> str:
    return "i8" if dtype.kind == "b" else scalar_type(dtype)


def parts_of(type: Type) -> list[str]:
    """The registers that hold a value. An array is its owner, its data, its shape and its strides in elements."""
    if isinstance(type, Array):
        return ["ptr", "ptr", *["i64"] * (2 * type.ndim)]
    return [widened(scalar_type(type.dtype), lanes_of(type)) if isinstance(type, Scalar) else "ptr"]


def widened(type: str, lanes: int) -> str:
    return type if lanes == 1 else f"<{lanes} x {type}>"


def literal(value: Any, dtype: np.dtype[Any]) -> str:
    if dtype.kind == "c":
        part = real_dtype(dtype)
        return f"{{{scalar_type(part)} {literal(value.real, part)}, {scalar_type(part)} {literal(value.imag, part)}}}"
    if dtype.kind == "f":
        return "0x" + struct.pack(">d", float(dtype.type(value))).hex().upper()
    return str(bool(value)).lower() if dtype.kind == "b" else str(int(value))


def _type_of(operand: str) -> str:
    return operand[: operand.index({"{": "} ", "<": "> "}.get(operand[0], " ")) + 1].rstrip()


class Links(NamedTuple):
    """What the symbols of a module stand for. None of this is in its text, and so none is in its machine code."""

    # What it defines for others.
    exports: tuple[str, ...] = ("entry",)
    # For each `@object.N` a Python object, and for each `@callee.N` the number of another module and an export of that.
    objects: tuple[Any, ...] = ()
    callees: tuple[tuple[int, str], ...] = ()
    # The address of `@sites`: how many sites the modules before it have.
    first_site: int = 0


class Module:
    """What the functions of one object file share."""

    def __init__(self, first_site: int = 0) -> None:
        self.declarations: dict[str, str] = {}
        self.definitions: list[str] = []
        self.objects: dict[int, tuple[int, Any]] = {}
        self.callees: dict[tuple[int, str], int] = {}
        # The source positions at which code can fail, each with its number. A failure records that plus `first_site`.
        self.first_site = first_site
        self.positions: dict[Position | None, int] = {None: 0}
        self.metadata = ['!{!"memory"}', '!{!"branch_weights", i32 100000, i32 1}']
        self._tags: dict[Any, str] = {}

    def node(self, text: str) -> str:
        self.metadata.append(text)
        return f"!{len(self.metadata) - 1}"

    def tag(self, key: Any) -> str:
        """The suffix of a load or store, by which accesses under different keys are known not to overlap."""
        if key not in self._tags:
            kind = self.node(f'!{{!"class {len(self._tags)}", !0, i64 0}}')
            self._tags[key] = ", !tbaa " + self.node(f"!{{{kind}, {kind}, i64 0}}")
        return self._tags[key]

    def object(self, thing: Any) -> str:
        """A Python object, whose address is filled in when the code is linked."""
        number, _ = self.objects.setdefault(id(thing), (len(self.objects), thing))
        self.declarations[f"object.{number}"] = f"@object.{number} = external global i8"
        return f"@object.{number}"

    def callee(self, module: int, export: str, types: Sequence[str]) -> str:
        """A function of another module."""
        name = f"callee.{self.callees.setdefault((module, export), len(self.callees))}"
        self.declarations[name] = f"declare i1 @{name}({', '.join(types)})"
        return f"@{name}"

    def site(self, position: Position | None) -> str:
        """The number by which the whole program knows a place where it can fail, as a constant."""
        number = self.positions.setdefault(position, len(self.positions))
        if not self.first_site:
            return str(number)
        self.declarations["sites"] = "@sites = external global i8"
        return f"ptrtoint (ptr getelementptr (i8, ptr @sites, i64 {number}) to i64)"

    def links(self, exports: Sequence[str] = ("entry",)) -> Links:
        objects = tuple(thing for _, thing in self.objects.values())
        return Links(tuple(exports), objects, tuple(self.callees), self.first_site)

    def variable(self, type: str) -> str:
        name = f"@variable.{len(self.definitions)}"
        self.definitions.append(f"{name} = internal global {type} zeroinitializer, align 16")
        return name

    def text(self) -> str:
        metadata = [f"!{k} = {node}" for k, node in enumerate(self.metadata)]
        return "\n".join([*self.declarations.values(), *self.definitions, *metadata]) + "\n"


class Assembler:
    """Writes one function. To fail, it sets a Python exception and jumps to `unwind`, which returns false."""

    def __init__(self, module: Module) -> None:
        self.module = module
        self.entry: list[str] = []
        self.lines: list[str] = []
        self.label = "start"
        self.position: Position | None = None
        # Whether the code that is being written is known to run with the GIL.
        self.has_gil = False
        # How many numbers an instruction computes at once.
        self.lanes = 1
        # Whether a failed check raises `Retry` instead of its error.
        self.speculative = False
        # The labels of the blocks that fail in this function. Checks share them, since LLVM's time goes by blocks.
        self.failures: dict[object, str] = {}
        self._numbers = itertools.count()

    def fresh(self, prefix: str = "%v") -> str:
        return f"{prefix}{next(self._numbers)}"

    def do(self, instruction: str) -> None:
        self.lines.append("  " + instruction)

    def __call__(self, instruction: str) -> str:
        name = self.fresh()
        self.lines.append(f"  {name} = {instruction}")
        return name

    def begin(self, label: str) -> None:
        self.lines.append(f"{label}:")
        self.label = label

    def scratch(self, type: str) -> str:
        name = self.fresh()
        self.entry.append(f"  {name} = alloca {type}")
        return name

    def call(self, result: str, name: str, *args: str, attributes: str = "") -> str:
        """Call an external function; each argument is a type and an operand.

        Python's own functions get the GIL first. Those of the runtime take it themselves if they need it.
        """
        if name.startswith("Py") and not self.has_gil:
            self.call("void", "adjoint_hold")
        types = ", ".join(map(_type_of, args))
        self.module.declarations.setdefault(name, f"declare {result} @{name}({types}) nounwind {attributes}")
        instruction = f"call {result} @{name}({', '.join(args)})"
        if result == "void":
            self.do(instruction)
            return ""
        return self(instruction)

    def call_python(self, function: str, *args: tuple[str, str]) -> str:
        """Call a Python object with the GIL. Each argument is a code of `Py_BuildValue`, and a type and an operand."""
        codes, declarations = "".join(code for code, _ in args), self.module.declarations
        name = f"@codes.{codes}"
        declarations[name] = f'{name} = private constant [{len(codes) + 3} x i8] c"({codes})\\00"'
        declarations["PyObject_CallFunction"] = "declare ptr @PyObject_CallFunction(ptr, ptr, ...)"
        passed = f"ptr {function}", f"ptr {name}", *(operand for _, operand in args)
        return self(f"call ptr (ptr, ptr, ...) @PyObject_CallFunction({', '.join(passed)})")

    def call_for_complex(self, name: str, *args: str, is_pure: bool = False) -> str:
        """Call a C function that gives a complex double. Arguments of that type are passed as the system's C does."""
        by_address, passed = system.CONVENTIONS.complex_by_address, []
        for arg in args:
            if _type_of(arg) != COMPLEX:
                passed.append(arg)
            elif by_address:
                passed.append(f"ptr {self.scratch('<2 x double>')}")
                self.do(f"store {arg}, {passed[-1]}")
            else:
                passed += [f"double {self(f'extractvalue {arg}, {k}')}" for k in (0, 1)]
        if not by_address:
            return self.call(COMPLEX, name, *passed, attributes="memory(none)" * is_pure)
        result = f"ptr {self.scratch('<2 x double>')}"
        self.call("void", name, result, *passed, attributes="memory(argmem: readwrite)" * is_pure)
        return self(f"load {COMPLEX}, {result}")

    def select(self, condition: str, type: str, then: str, otherwise: str) -> str:
        if condition in ("true", "false"):
            return then if condition == "true" else otherwise
        return self(f"select i1 {condition}, {type} {then}, {type} {otherwise}")

    def offset(self, pointer: str, index: str | int, type: str = "i8") -> str:
        return pointer if str(index) == "0" else self(f"getelementptr {type}, ptr {pointer}, i64 {index}")

    def times(self, a: str, b: str, flags: str = "") -> str:
        """The product of two i64. Most strides and steps are 1, and what is not written costs LLVM no time."""
        return a if b == "1" else b if a == "1" else self(f"mul {flags}i64 {a}, {b}")

    def extreme(self, name: Literal["min", "max"], a: str, b: str) -> str:
        """The lesser or the greater of two signed i64."""
        return self.call("i64", f"llvm.s{name}.i64", f"i64 {a}", f"i64 {b}")

    def of_run(self, field: str) -> str:
        """The address operand and alias tag with which to load or store a field of this call's `%Run`."""
        return f"ptr {self.offset('%run', RUN.offsets[field])}{self.module.tag('run')}"

    @contextmanager
    def unless(self, condition: str) -> Iterator[None]:
        """Instructions for the rare case that a condition does not hold."""
        rare, after = self.fresh("rare"), self.fresh("after")
        self.do(f"br i1 {condition}, label %{after}, label %{rare}, !prof !1")
        self.begin(rare)
        yield
        self.do(f"br label %{after}")
        self.begin(after)

    def _site(self) -> str:
        return self.module.site(self.position)

    def fail(self, following: str | None = None) -> None:
        """Leave the function, and go on writing under the label `following`."""
        self.do(f"store i64 {self._site()}, {self.of_run('failed_at')}")
        self.do("br label %unwind")
        self.begin(following or self.fresh("dead"))

    def require(self, condition: str, error: str | None = None, *args: str) -> None:
        """Fail unless a condition holds; `error` names the function that sets the exception, if none has."""
        retries, new, after = error and self.speculative, self.fresh("rare"), self.fresh("after")
        kind = checks.Retry if retries else (self._site(), error)
        rare = new if args and not retries else self.failures.setdefault(kind, new)
        self.do(f"br i1 {condition}, label %{after}, label %{rare}, !prof !1")
        if rare != new:
            return self.begin(after)
        self.begin(rare)
        if retries:
            self.retry()
        elif error:
            self.call("void", f"adjoint_{error}_error", *args, attributes="cold")
        self.fail(after)

    def propagate(self, succeeded: str, *, notes_call: bool = False) -> None:
        """Fail if a callee has failed, and keep the position that the callee has recorded. See `locate_site`."""
        after, rare = self.fresh("after"), self.fresh("rare") if notes_call else "unwind"
        self.do(f"br i1 {succeeded}, label %{after}, label %{rare}, !prof !1")
        if notes_call:
            self.begin(rare)
            failed_at = self.of_run("failed_at")
            inner = self(f"urem i64 {self(f'load i64, {failed_at}')}, {MOST_SITES}")
            outer = self.times(self._site(), str(MOST_SITES))
            self.do(f"store i64 {self(f'add i64 {inner}, {outer}')}, {failed_at}")
            self.do("br label %unwind")
        self.begin(after)

    def retry(self) -> None:
        self.call("void", "PyErr_SetNone", f"ptr {self.module.object(checks.Retry)}", attributes="cold")

    def present(self, pointer: str) -> str:
        self.require(self(f"icmp ne ptr {pointer}, null"))
        return pointer

    def choose(
        self,
        condition: str,
        types: Sequence[str],
        then: Callable[[], list[str]],
        otherwise: Callable[[], list[str]],
        likely: bool = False,
    ) -> list[str]:
        labels, after, ends = (self.fresh("then"), self.fresh("else")), self.fresh("join"), []
        self.do(f"br i1 {condition}, label %{labels[0]}, label %{labels[1]}{', !prof !1' * likely}")
        for label, fill in zip(labels, (then, otherwise)):
            self.begin(label)
            ends.append((fill(), self.label))
            self.do(f"br label %{after}")
        self.begin(after)
        return [self(f"phi {t} " + ", ".join(f"[{vs[k]}, %{at}]" for vs, at in ends)) for k, t in enumerate(types)]

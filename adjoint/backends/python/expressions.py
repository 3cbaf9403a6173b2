"""Operations and constants as Python expressions."""

from __future__ import annotations

from typing import Any

import numpy as np

from adjoint.backends.python.imports import Imports, dtype_text
from adjoint.backends.python.names import Names, is_name
from adjoint.ir.nodes import Constant, Op, Value
from adjoint.ir.types import BOOL, COMPLEX, FLOAT, INT, Array, Scalar, Stack, Type
from adjoint.primitives.registry import PRIMITIVES
from adjoint.runtime.arrays import operations as arrays
from adjoint.runtime.derivatives import dynamic
from adjoint.runtime.derivatives.tape import Tape
from adjoint.runtime.objects import structure

_OPERATORS = {
    "add": "+", "subtract": "-", "multiply": "*", "less": "<", "less_equal": "<=", "greater": ">",
    "greater_equal": ">=", "equal": "==", "not_equal": "!=", "bitwise_and": "&", "bitwise_or": "|",
    "bitwise_xor": "^", "left_shift": "<<", "right_shift": ">>",
}  # fmt: skip
# On Python's own numbers these can raise, where the IR's operations cannot.
_RAISING = {"divide": "/", "floor_divide": "//", "remainder": "%", "power": "**"}
_PYTHON_CLASSES: dict[Type, str] = {BOOL: "bool", INT: "int", FLOAT: "float", COMPLEX: "complex"}


def _is_numpy(value: Value) -> bool:
    """Whether a value is surely a NumPy array or scalar when the generated code runs."""
    op = value.op
    if value.is_array or value.type not in _PYTHON_CLASSES:
        return True
    if op and op.name in ("add", "subtract", "multiply", "negative") and not op.attrs.get("exact"):
        return any(arg.op is not None and arg.op.kind == "load" for arg in op.args)
    return op is not None and op.kind in ("load", "reduce")


class Expressions:
    def __init__(self, names: Names, imports: Imports) -> None:
        self.names, self.imports = names, imports

    def __call__(self, value: Value) -> str:
        if not isinstance(value, Constant):
            return f"({self.of(value.op)})" if value in self.names.folded and value.op else self.names[value]
        match value.type:
            case Array(dtype, ndim):
                return f"np.zeros({(0,) * ndim}, {dtype_text(dtype)})"
            case Stack():
                return "[]"
            case Scalar(dtype) if value.type not in _PYTHON_CLASSES:
                return self.imports.literal(dtype.type(value.value))
        return self.imports.literal(value.value)

    def negated(self, condition: Value) -> str:
        op = condition.op
        return (
            self(op.args[0])
            if op and op.name == "invert" and condition in self.names.folded
            else f"not {self(condition)}"
        )

    def tuple(self, values: list[Value]) -> str:
        return "(" + "".join(self(value) + ", " for value in values) + ")"

    def shape(self, lengths: list[Value]) -> str:
        sources = {
            (op.args[0], op.attrs["axis"] - k) if (op := n.op) and op.kind == "dim" else None
            for k, n in enumerate(lengths)
        }
        if (
            len(sources) == 1
            and (source := sources.pop())
            and (source[0].ndim, source[1]) == (len(lengths), 0)
            and self.names.folded.issuperset(lengths)
        ):
            return f"{self(source[0])}.shape"
        return self.tuple(lengths)

    def helper(self, function: Any, *args: str) -> str:
        return f"{self.imports.reference(function)}({', '.join(args)})"

    def element(self, args: list[Value]) -> str:
        return f"{self(args[0])}[{', '.join(map(self, args[1:])) or '()'}]"

    def boxed(self, value: Value, weak: bool) -> str:
        if not value.is_scalar:
            return self(value)
        if isinstance(value, Constant):
            return self.imports.literal(value.value if weak else value.dtype.type(value.value))
        return f"{_PYTHON_CLASSES[value.type] if weak else dtype_text(value.dtype)}({self(value)})"

    def arguments(self, args: list[Value], keywords: Any) -> list[str]:
        texts = [self.boxed(arg, arg.type in _PYTHON_CLASSES) for arg in args]
        count = len(texts) - len(keywords)
        return texts[:count] + [
            f"{keyword}={text}" if is_name(keyword) else f"**{{{keyword!r}: {text}}}"
            for keyword, text in zip(keywords, texts[count:])
        ]

    def of(self, op: Op) -> str:
        args, attrs = op.args, op.attrs
        if op.kind in ("map", "view", "alloc", "foreign"):
            return {"map": self.elementwise, "view": self.view, "alloc": self.alloc, "foreign": self.foreign}[op.kind](
                op
            )
        first = self(args[0]) if args else ""
        match op.kind:
            case "reduce":
                options = f", axis={attrs['axes']}" if op.result.ndim else ""
                options += ", keepdims=True" if attrs.get("keepdims") else ""
                if op.name == "sum" and op.result.dtype.kind not in "fc":
                    options += f", dtype={dtype_text(op.result.dtype)}"
                return f"np.{op.name}({first}{options})"
            case "primitive" if op.name == "matmul":
                return f"{first} @ {self(args[1])}"
            case "primitive":
                named = [f"{name}={self.imports.literal(value)}" for name, value in attrs["options"]]
                return self.scalar(op, self.helper(PRIMITIVES[op.name].function, *map(self, args), *named))
            case "copy":
                return self.helper(arrays.mirrored_copy, first) if attrs.get("mirror") else f"{first}.copy()"
            case "load":
                return self.element(args)
            case "dim":
                return f"{first}.shape[{attrs['axis']}]" if attrs["axis"] else f"len({first})"
            case "stride":
                return f"{first}.strides[{attrs['axis']}] // {args[0].dtype.itemsize}"
            case "transpose":
                return f"{first}.T" if attrs["axes"] == (1, 0) else f"{first}.transpose({attrs['axes']})"
            case "reshape":
                return f"{first}.reshape({self.shape(args[1:])})"
            case "part":
                return f"{first}.{'imag' if attrs.get('imag') else 'real'}"
            case "sum_to" | "broadcast" | "viewable":
                return self.scalar(op, self.helper(getattr(arrays, op.kind), first, self.shape(args[1:])))
            case "address" | "mirror" | "diagonal" | "detach":
                return self.helper(getattr(arrays, op.kind), first)
            case "stack":
                return self.helper(Tape)
            case "stack_copy":
                return f"list({first})"
            case "pop":
                return f"{first}.pop()"
            case "box":
                weak = bool(attrs.get("weak"))
                return (
                    self.helper(arrays.fresh, self.boxed(args[0], weak))
                    if attrs.get("unique")
                    else self.boxed(args[0], weak)
                )
            case "unbox":
                return first
            case "dynamic":
                count = len(attrs["levels"])
                settings = [self.imports.literal(attrs[name]) for name in ("levels", "keywords")]
                return self.helper(
                    dynamic.call,
                    settings[0],
                    self.tuple(args[:count]),
                    str("catching" in attrs),
                    settings[1],
                    *map(self, args[count:]),
                )
        raise AssertionError(f"{op} is no expression")

    def scalar(self, op: Op, text: str) -> str:
        """Keep an array of rank 0 out of a scalar's variable, where `+=` would write to it."""
        is_number = len(op.results) == 1 and op.result.is_scalar and op.result.type != BOOL
        return f"{dtype_text(op.result.dtype)}({text})" if is_number else text

    def alloc(self, op: Op) -> str:
        dtype = "" if op.result.dtype == np.float64 else ", " + dtype_text(op.result.dtype)
        shape = self(op.args[0]) if len(op.args) == 1 else self.shape(op.args)
        return f"np.{'zeros' if op.attrs.get('zero') else 'empty'}({shape}{dtype})"

    def foreign(self, op: Op) -> str:
        known = [arg.value if isinstance(arg, Constant) else arg for arg in op.args[:3]]
        if known[0] is structure.build and len(known) == 3:
            _, cls, keys = known
            if cls is tuple or cls is list:
                items = "".join(f"{item}, " for item in self.arguments(op.args[3:], ()))
                return f"({items})" if cls is tuple else f"[{items}]"
            if cls is dict and type(keys) is tuple:
                pairs = zip(map(self.imports.literal, keys), self.arguments(op.args[3:], ()))
                return "{" + ", ".join(f"{key}: {item}" for key, item in pairs) + "}"
        return f"{self(op.args[0])}({', '.join(self.arguments(op.args[1:], op.attrs.get('keywords', ())))})"

    def view(self, op: Op) -> str:
        operands, parts = iter(op.args[1:]), []
        for entry in op.attrs["index"]:
            if entry is None or entry == "i":
                parts.append("None" if entry is None else self(next(operands)))
            else:
                parts.append(
                    ":".join(self(next(operands)) if given else "" for given in entry).removesuffix(":") or ":"
                )
        return f"{self(op.args[0])}[{', '.join(parts + ['...'] * (not op.result.ndim or not parts))}]"

    def elementwise(self, op: Op) -> str:
        name, result, texts = op.name, op.result, [self(arg) for arg in op.args]
        dtype = op.args[-1].dtype
        if op.attrs.get("exact") and name != "int":
            texts = [f"int({text})" if _is_numpy(arg) else text for text, arg in zip(texts, op.args)]
        if "function" in op.attrs:
            return self.helper(op.attrs["function"], *texts)
        on_truths = dtype.kind == "b" and name in ("add", "multiply")
        wraps = (
            dtype == np.int64 and result.is_scalar and name in ("multiply", "left_shift") and not op.attrs.get("exact") and not op.attrs.get("modular")
        )
        if (
            name in _OPERATORS
            and not on_truths
            and not (wraps and not any(isinstance(a, Constant) and abs(a.value) < 2**16 for a in op.args))
        ):
            if dtype.kind != "c" or name[0] not in "lg":
                return f" {_OPERATORS[name]} ".join(texts)
        if name in _RAISING:
            by_constant = name != "power" and isinstance(op.args[1], Constant) and op.args[1].value
            if by_constant or op.attrs.get("exact") or op.attrs.get("modular") or any(map(_is_numpy, op.args)):
                return f" {_RAISING[name]} ".join(texts)
        match name:
            case "negative":
                return f"-{texts[0]}"
            case "remainder" if result.type == INT:
                return f"{texts[0]} % ({texts[1]} or 1)"
            case "invert":
                return f"not {texts[0]}" if result.type == BOOL else f"~{texts[0]}"
            case "absolute" if op.attrs.get("exact"):
                return f"abs({texts[0]})"
            case "scale":
                return self.helper(arrays.scale, *texts)
            case "where" if result.is_scalar:
                return f"{texts[1]} if {texts[0]} else {texts[2]}"
            case "maximum" | "minimum" if result.type == INT:
                return f"{name[:3]}({', '.join(texts)})"
            case "int":
                return f"int({texts[0]})"
            case "cast" if result.is_array:
                return f"{texts[0]}.astype({dtype_text(result.dtype)})"
            case "cast" if result.type in _PYTHON_CLASSES and (dtype.kind != "f" or result.type != INT):
                return f"{_PYTHON_CLASSES[result.type]}({texts[0]})"
            case "cast":
                return f"{dtype_text(dtype)}({texts[0]}).astype({dtype_text(result.dtype)})"
            case "stop_gradient" if result.is_scalar and dtype.kind in "fc":
                # The very same object would lead a dynamic operation back to its shadow.
                return self.helper(arrays.fresh, texts[0])
            case "stop_gradient" | "real" | "imag":
                part = texts[0] if name == "stop_gradient" else f"{texts[0]}.{name}"
                return f"np.array({part})" if result.is_array else part
            case "complex":
                return self.helper(arrays.make_complex, *texts)
        # A NumPy integer would wrap around in the exact arithmetic that may follow.
        return f"int(np.{name}({', '.join(texts)}))" if result.type == INT else f"np.{name}({', '.join(texts)})"

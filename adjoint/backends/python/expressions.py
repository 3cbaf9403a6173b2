"""Writes operations and constants as the text of Python expressions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from adjoint.backends.python.imports import Imports, dtype_text
from adjoint.backends.python.names import Names, is_name
from adjoint.ir import operations as ops
from adjoint.ir.elementwise import Name
from adjoint.ir.nodes import Constant, Op, Value
from adjoint.ir.types import BOOL, COMPLEX, FLOAT, INT, Array, Scalar, Stack, Type
from adjoint.primitives.registry import PRIMITIVES
from adjoint.runtime.arrays import operations as arrays
from adjoint.runtime.derivatives import dynamic
from adjoint.runtime.derivatives.tape import Tape
from adjoint.runtime.objects import structure

_OPERATORS: dict[Name, str] = {
    "add": "+", "subtract": "-", "multiply": "*", "less": "<", "less_equal": "<=", "greater": ">",
    "greater_equal": ">=", "equal": "==", "not_equal": "!=", "bitwise_and": "&", "bitwise_or": "|",
    "bitwise_xor": "^", "left_shift": "<<", "right_shift": ">>",
}  # fmt: skip
# On Python's own numbers these can raise, where the IR's operations cannot.
_RAISING: dict[Name, str] = {"divide": "/", "floor_divide": "//", "remainder": "%", "power": "**"}
_PYTHON_CLASSES: dict[Type, str] = {BOOL: "bool", INT: "int", FLOAT: "float", COMPLEX: "complex"}


def _is_numpy(value: Value) -> bool:
    """Whether a value is surely a NumPy array or scalar when the generated code runs."""
    op = value.op
    if value.is_array or value.type not in _PYTHON_CLASSES:
        return True
    if ops.is_map(op, "add", "subtract", "multiply", "negative") and not op.checks_overflow:
        return any(isinstance(arg.op, ops.Load) for arg in op.args)
    return isinstance(op, ops.Load | ops.Reduce)


def _must_wrap(op: ops.Map) -> bool:
    """Whether to leave a product or a shift of int64 scalars to NumPy, since Python's integers would not wrap."""
    if op.name not in ("multiply", "left_shift") or op.result.type != INT or op.checks_overflow or op.modular:
        return False
    return not any(isinstance(arg, Constant) and abs(arg.value) < 2**16 for arg in op.args)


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
        if ops.is_map(condition.op, "invert") and condition in self.names.folded:
            return self(condition.op.args[0])
        return f"not {self(condition)}"

    def tuple(self, values: Sequence[Value]) -> str:
        return "(" + "".join(self(value) + ", " for value in values) + ")"

    def shape(self, lengths: Sequence[Value]) -> str:
        """A tuple of lengths, which is `a.shape` if they are all those of one array."""
        dims = [length.op for length in lengths if isinstance(length.op, ops.Dim) and length in self.names.folded]
        if dims and len(lengths) == (array := dims[0].array).ndim:
            if [(dim.array, dim.axis) for dim in dims] == [(array, axis) for axis in range(array.ndim)]:
                return f"{self(array)}.shape"
        return self.tuple(lengths)

    def helper(self, function: Any, *args: str) -> str:
        return f"{self.imports.reference(function)}({', '.join(args)})"

    def element(self, op: ops.Access) -> str:
        return f"{self(op.array)}[{', '.join(map(self, op.index)) or '()'}]"

    def boxed(self, value: Value, weak: bool) -> str:
        if not value.is_scalar:
            return self(value)
        if isinstance(value, Constant):
            return self.imports.literal(value.value if weak else value.dtype.type(value.value))
        return f"{_PYTHON_CLASSES[value.type] if weak else dtype_text(value.dtype)}({self(value)})"

    def arguments(self, args: Sequence[Value], keywords: Sequence[str] = ()) -> list[str]:
        texts = [self.boxed(arg, arg.type in _PYTHON_CLASSES) for arg in args]
        count = len(texts) - len(keywords)
        return texts[:count] + [
            f"{keyword}={text}" if is_name(keyword) else f"**{{{keyword!r}: {text}}}"
            for keyword, text in zip(keywords, texts[count:])
        ]

    def of(self, op: Op) -> str:
        """The expression that computes an operation's results."""
        match op:
            case ops.Map():
                return self.elementwise(op)
            case ops.Load():
                return self.element(op)
            case ops.View():
                return self.view(op)
            case ops.Dim():
                return f"{self(op.array)}.shape[{op.axis}]" if op.axis else f"len({self(op.array)})"
            case ops.Stride():
                return f"{self(op.array)}.strides[{op.axis}] // {op.array.dtype.itemsize}"
            case ops.Address():
                return self.helper(arrays.address, self(op.array))
            case ops.Viewable():
                return self.helper(arrays.viewable, self(op.array), self.shape(op.shape))
            case ops.Alloc():
                return self.alloc(op)
            case ops.ZerosLike():
                return self.helper(arrays.mirror, self(op.array))
            case ops.Copy():
                array = self(op.array)
                return self.helper(arrays.mirrored_copy, array) if op.keeps_strides else f"{array}.copy()"
            case ops.Reduce():
                options = f", axis={op.axes}" if op.result.ndim else ""
                options += ", keepdims=True" if op.keepdims else ""
                if op.name == "sum" and op.result.dtype.kind not in "fc":
                    options += f", dtype={dtype_text(op.result.dtype)}"
                return f"np.{op.name}({self(op.array)}{options})"
            case ops.SumTo():
                return self.scalar(op, self.helper(arrays.sum_to, self(op.array), self.shape(op.shape)))
            case ops.Primitive(name="matmul"):
                return " @ ".join(map(self, op.args))
            case ops.Primitive():
                operands = [*map(self, op.args), *(f"{key}={self.imports.literal(value)}" for key, value in op.options)]
                return self.scalar(op, self.helper(PRIMITIVES[op.name].function, *operands))
            case ops.NewStack():
                return self.helper(Tape)
            case ops.StackCopy():
                return f"list({self(op.stack)})"
            case ops.Pop():
                return f"{self(op.stack)}.pop()"
            case ops.Box():
                boxed = self.boxed(op.value, op.weak)
                return self.helper(arrays.fresh, boxed) if op.unique else boxed
            case ops.Unbox():
                return self(op.value)
            case ops.Foreign():
                return self.foreign(op)
            case ops.DynamicCall():
                levels, keywords = map(self.imports.literal, (op.levels, op.keywords))
                settings = levels, self.tuple(op.tables), str(op.catching), keywords
                return self.helper(dynamic.call, *settings, self(op.function), *map(self, op.arguments))
        raise AssertionError(f"{op} is no expression")

    def scalar(self, op: Op, text: str) -> str:
        """Keep an array of rank 0 out of a scalar's variable, where `+=` would write to it."""
        is_number = len(op.results) == 1 and op.result.is_scalar and op.result.type != BOOL
        return f"{dtype_text(op.result.dtype)}({text})" if is_number else text

    def alloc(self, op: ops.Alloc) -> str:
        dtype = "" if op.result.dtype == np.float64 else ", " + dtype_text(op.result.dtype)
        shape = self(op.shape[0]) if len(op.shape) == 1 else self.shape(op.shape)
        return f"np.{'zeros' if op.zero else 'empty'}({shape}{dtype})"

    def foreign(self, op: ops.Foreign) -> str:
        """A call, or a display if the call builds a tuple, a list or a dict."""
        if op.known_function is structure.build and len(op.arguments) >= 2:
            cls, keys = (arg.value if isinstance(arg, Constant) else arg for arg in op.arguments[:2])
            if cls is tuple or cls is list:
                items = "".join(f"{item}, " for item in self.arguments(op.arguments[2:]))
                return f"({items})" if cls is tuple else f"[{items}]"
            if cls is dict and type(keys) is tuple:
                pairs = zip(map(self.imports.literal, keys), self.arguments(op.arguments[2:]))
                return "{" + ", ".join(f"{key}: {item}" for key, item in pairs) + "}"
        return f"{self(op.function)}({', '.join(self.arguments(op.arguments, op.keywords))})"

    def view(self, op: ops.View) -> str:
        array = self(op.array)
        match op:
            case ops.Subscript():
                return f"{array}[{self.subscript(op)}]"
            case ops.Transpose():
                return f"{array}.T" if op.axes == (1, 0) else f"{array}.transpose({op.axes})"
            case ops.Reshape():
                return f"{array}.reshape({self.shape(op.shape)})"
            case ops.ComplexPart():
                return f"{array}.{'imag' if op.imag else 'real'}"
            case ops.Broadcast():
                return self.helper(arrays.broadcast, array, self.shape(op.shape))
            case ops.Diagonal():
                return self.helper(arrays.diagonal, array)
            case ops.Detach():
                return self.helper(arrays.detach, array)
        raise AssertionError(f"{op} is no expression")

    def subscript(self, op: ops.Subscript) -> str:
        """What stands between the brackets. An ellipsis keeps NumPy from giving a scalar in place of a view."""
        parts = []
        for entry in op.entries():
            if isinstance(entry, tuple):
                parts.append(":".join(self(bound) if bound else "" for bound in entry).removesuffix(":") or ":")
            else:
                parts.append(self(entry) if entry else "None")
        return ", ".join(parts + ["..."] * (not op.result.ndim or not parts))

    def elementwise(self, op: ops.Map) -> str:
        """Python's operator where that means the same, and otherwise NumPy's function of the operation's name."""
        name, result, texts = op.name, op.result, [self(arg) for arg in op.args]
        dtype = op.args[-1].dtype
        if op.checks_overflow and name != "int":
            texts = [f"int({text})" if _is_numpy(arg) else text for text, arg in zip(texts, op.args)]
        if op.function is not None:
            return self.helper(op.function, *texts)
        on_truths = dtype.kind == "b" and name in ("add", "multiply")
        orders_complex = dtype.kind == "c" and name.startswith(("less", "greater"))
        if name in _OPERATORS and not (on_truths or orders_complex or _must_wrap(op)):
            return f" {_OPERATORS[name]} ".join(texts)
        if name in _RAISING:
            by_constant = name != "power" and isinstance(op.args[1], Constant) and op.args[1].value
            if by_constant or op.checks_overflow or op.modular or any(map(_is_numpy, op.args)):
                return f" {_RAISING[name]} ".join(texts)
        match name:
            case "negative":
                return f"-{texts[0]}"
            case "remainder" if result.type == INT:
                return f"{texts[0]} % ({texts[1]} or 1)"
            case "invert":
                return f"not {texts[0]}" if result.type == BOOL else f"~{texts[0]}"
            case "absolute" if op.checks_overflow:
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
        # A NumPy integer would wrap around where arithmetic on Python's integers follows.
        return f"int(np.{name}({', '.join(texts)}))" if result.type == INT else f"np.{name}({', '.join(texts)})"

"""Operations and constants as Python expressions."""

from __future__ import annotations

import math
import types
from typing import Any

import numpy as np

from adjoint.backends.python.names import Names
from adjoint.ir.nodes import Constant, Op, Value
from adjoint.ir.types import BOOL, COMPLEX, FLOAT, INT, Array, Scalar, Stack
from adjoint.rules.registry import PRIMITIVES
from adjoint.runtime import arrays, dynamic, structure
from adjoint.runtime.naming import import_path

_OPERATORS = {
    "add": "+", "subtract": "-", "multiply": "*", "less": "<", "less_equal": "<=", "greater": ">",
    "greater_equal": ">=", "equal": "==", "not_equal": "!=", "bitwise_and": "&", "bitwise_or": "|",
    "bitwise_xor": "^", "left_shift": "<<", "right_shift": ">>",
}  # fmt: skip
# On Python's own numbers these can raise, where the IR's operations cannot.
_RAISING = {"divide": "/", "floor_divide": "//", "remainder": "%", "power": "**"}
_PYTHON_CLASSES = {BOOL: "bool", INT: "int", FLOAT: "float", COMPLEX: "complex"}


class Imports:
    """What a generated module needs from outside."""

    def __init__(self) -> None:
        self.modules: dict[str, str] = {"numpy": "np"}
        self.functions: dict[str, str] = {}
        # Objects that have no importable name. They are handed to the module when it is run.
        self.constants: list[Any] = []

    def reference(self, thing: Any) -> str:
        module, name = (thing.__name__, "") if isinstance(thing, types.ModuleType) else import_path(thing) or ("", "")
        if module == "builtins":
            return name
        if (
            module.startswith("adjoint")
            and name
            and self.functions.setdefault(name.partition(".")[0], module) == module
        ):
            return name
        if module in ("numpy", "math", "operator") and name:
            return f"{self.modules.setdefault(module, module)}.{name}"
        index = next((k for k, known in enumerate(self.constants) if known is thing), len(self.constants))
        self.constants[index : index + 1] = [thing]
        return f"constants[{index}]"

    def literal(self, thing: Any) -> str:
        if type(thing) is float and not math.isfinite(thing):
            return "np.nan" if math.isnan(thing) else "np.inf" if thing > 0 else "(-np.inf)"
        if type(thing) is complex:
            return f"complex({self.literal(thing.real)}, {self.literal(thing.imag)})"
        if thing is None or thing is ... or type(thing) in (bool, int, float, str, bytes):
            return f"({thing!r})"
        if type(thing) is tuple:
            return "(" + "".join(self.literal(item) + ", " for item in thing) + ")"
        if isinstance(thing, np.number | np.bool_) and thing.dtype.char not in "egG":
            return f"{dtype_text(thing.dtype)}({self.literal(thing.item())})"
        return self.reference(thing)

    def lines(self) -> list[str]:
        lines = [
            f"import {module}" + (f" as {name}" if name != module else "")
            for module, name in sorted(self.modules.items())
        ]
        for module in sorted(set(self.functions.values())):
            lines.append(
                f"from {module} import " + ", ".join(sorted(n for n, m in self.functions.items() if m == module))
            )
        return lines


def dtype_text(dtype: np.dtype[Any]) -> str:
    return "np.bool_" if dtype == bool else f"np.{dtype.name}"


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
            and source[0].ndim == len(lengths)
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
        return f"{_PYTHON_CLASSES[value.type] if weak else dtype_text(value.dtype)}({self(value)})"  # type: ignore[index]

    def arguments(self, args: list[Value], keywords: Any) -> list[str]:
        texts = [self.boxed(arg, arg.type in _PYTHON_CLASSES) for arg in args]
        count = len(texts) - len(keywords)
        named = ", ".join(f"{keyword!r}: {text}" for keyword, text in zip(keywords, texts[count:]))
        return texts[:count] + ([f"**{{{named}}}"] if named else [])

    def of(self, op: Op) -> str:
        args, attrs = op.args, op.attrs
        first = self(args[0]) if args else ""
        match op.kind:
            case "map":
                return self.elementwise(op)
            case "reduce":
                options = f", axis={attrs['axes']}" if op.result.ndim else ""
                options += ", keepdims=True" if attrs.get("keepdims") else ""
                return f"np.{op.name}({first}{options}{f', dtype={dtype_text(op.result.dtype)}' if op.name == 'sum' and op.result.dtype.kind not in 'fc' else ''})"
            case "primitive":
                options = [f"{name}={self.imports.literal(value)}" for name, value in attrs["options"]]
                return (
                    f"{first} @ {self(args[1])}"
                    if op.name == "matmul"
                    else self.helper(PRIMITIVES[op.name].function, *map(self, args), *options)
                )
            case "copy":
                return self.helper(arrays.mirrored_copy, first) if attrs.get("mirror") else f"{first}.copy()"
            case "load":
                return self.element(args)
            case "dim":
                return f"{first}.shape[{attrs['axis']}]" if attrs["axis"] else f"len({first})"
            case "stride":
                return f"{first}.strides[{attrs['axis']}] // {args[0].dtype.itemsize}"
            case "alloc":
                dtype = "" if op.result.dtype == np.float64 else ", " + dtype_text(op.result.dtype)
                return f"np.{'zeros' if attrs.get('zero') else 'empty'}({self.shape(args)}{dtype})"
            case "view":
                return self.view(op)
            case "transpose":
                return f"{first}.T" if attrs["axes"] == (1, 0) else f"{first}.transpose({attrs['axes']})"
            case "reshape":
                return f"{first}.reshape({self.shape(args[1:])})"
            case "part":
                return f"{first}.{'imag' if attrs.get('imag') else 'real'}"
            case "sum_to" | "broadcast" | "viewable":
                return self.helper(getattr(arrays, op.kind), first, self.shape(args[1:]))
            case "address" | "mirror" | "diagonal" | "detach":
                return self.helper(getattr(arrays, op.kind), first)
            case "stack":
                return "[]"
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
        if (
            isinstance(args[0], Constant)
            and args[0].value is structure.build
            and getattr(args[1], "value", None) is tuple
        ):
            return self.tuple(args[3:])
        return f"{first}({', '.join(self.arguments(args[1:], attrs.get('keywords', ())))})"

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
        if "function" in op.attrs:
            return self.helper(op.attrs["function"], *texts)
        on_truths = dtype == bool and name in ("add", "multiply")
        wraps = (
            dtype == np.int64 and result.is_scalar and name in ("multiply", "left_shift") and not op.attrs.get("exact")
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
            if by_constant or op.attrs.get("exact") or any(map(_is_numpy, op.args)):
                return f" {_RAISING[name]} ".join(texts)
        match name:
            case "negative":
                return f"-{texts[0]}"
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
                return f"{_PYTHON_CLASSES[result.type]}({texts[0]})"  # type: ignore[index]
            case "cast":
                return f"{dtype_text(dtype)}({texts[0]}).astype({dtype_text(result.dtype)})"
            case "stop_gradient" | "real" | "imag":
                part = texts[0] if name == "stop_gradient" else f"{texts[0]}.{name}"
                return f"np.array({part})" if result.is_array else part
            case "complex":
                return self.helper(arrays.make_complex, *texts)
        return f"np.{name}({', '.join(texts)})"

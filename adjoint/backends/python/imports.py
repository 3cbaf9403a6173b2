"""Spells constants as Python source, and collects the imports that this takes."""

from __future__ import annotations

import math
import sys
import types
from typing import Any

import numpy as np

from adjoint import runtime
from adjoint.backends.python.names import Namespace, is_name
from adjoint.support.naming import import_path


def dtype_text(dtype: np.dtype[Any]) -> str:
    return "np.bool_" if dtype.kind == "b" else f"np.{dtype.name}"


def _home(thing: Any) -> tuple[str, str] | None:
    """The module from which another process could import an object, and its dotted name there."""
    module, name = import_path(thing) or ("", "")
    if isinstance(thing, types.ModuleType) and sys.modules.get(thing.__name__) is thing:
        module, name = thing.__name__, ""
    elif getattr(runtime, name, None) is thing:
        module = runtime.__name__
    parts = f"{module}.{name}".removesuffix(".").split(".")
    return (module, name) if module != "__main__" and all(map(is_name, parts)) else None


class Imports:
    def __init__(self, namespace: Namespace) -> None:
        self.namespace = namespace
        # The name here of a module, under (module, ""), or of something in it.
        self.aliases: dict[tuple[str, str], str] = {}
        # Objects that have no importable name. They are handed to the module when it is run.
        self.constants: list[Any] = []

    def _alias(self, module: str, name: str) -> str:
        if (module, name) not in self.aliases:
            self.aliases[module, name] = self.namespace.define(name or module.rpartition(".")[2])
        return self.aliases[module, name]

    def reference(self, thing: Any) -> str:
        if isinstance(thing, types.BuiltinFunctionType) and isinstance(thing.__self__, type):
            return f"{self.reference(thing.__self__)}.{thing.__name__}"
        match _home(thing):
            case "builtins", name if name:
                return name
            case "numpy", name:
                return f"np.{name}" if name else "np"
            case module, name if name and module not in ("math", "operator"):
                first, dot, rest = name.partition(".")
                return self._alias(module, first) + dot + rest
            case module, name:
                return self._alias(module, "") + (f".{name}" if name else "")
        index = next((k for k, known in enumerate(self.constants) if known is thing), len(self.constants))
        self.constants[index : index + 1] = [thing]
        return f"constants[{index}]"

    def literal(self, thing: Any) -> str:
        cls = type(thing)
        if cls is float and not math.isfinite(thing):
            return "np.nan" if math.isnan(thing) else "np.inf" if thing > 0 else "(-np.inf)"
        if cls is complex:
            return f"complex({self.literal(thing.real)}, {self.literal(thing.imag)})"
        if cls is int and thing.bit_length() > 1024:
            return self.reference(thing)
        if thing is None or thing is ... or cls in (bool, int, float, str, bytes):
            return "(...)" if thing is ... else f"({thing!r})"
        if cls is tuple:
            return "(" + "".join(self.literal(item) + ", " for item in thing) + ")"
        if cls in (slice, range):
            return f"{cls.__name__}({', '.join(map(self.literal, (thing.start, thing.stop, thing.step)))})"
        if isinstance(thing, np.dtype) and thing.kind in "biufc" and thing.isbuiltin == 1 and thing.char not in "gG":
            return f"np.dtype({dtype_text(thing)})"
        if isinstance(thing, np.generic) and thing.dtype.kind in "biufc" and thing.dtype.char not in "gG":
            return f"{dtype_text(thing.dtype)}({self.literal(thing.item())})"
        return self.reference(thing)

    def lines(self) -> list[str]:
        modules: list[str] = []
        members: dict[str, list[str]] = {}
        for (module, name), alias in sorted(self.aliases.items()):
            spelt = (name or module) + (f" as {alias}" if alias != (name or module) else "")
            (members.setdefault(module, []) if name else modules).append(spelt)
        return [f"import {module}" for module in modules] + [
            f"from {module} import {', '.join(names)}" for module, names in members.items()
        ]

"""Compiles the generated Python module, and wraps its entry function so that errors point at the user's line."""

from __future__ import annotations

import itertools
import linecache
import traceback
from collections.abc import Callable
from typing import Any

import numpy as np

from adjoint.backends.python.source import write_module
from adjoint.ir.nodes import Function
from adjoint.ir.operations import Call
from adjoint.runtime.derivatives.tape import own_limit
from adjoint.support.errors import UnsupportedError, locate

_numbers = itertools.count(1)


def compile_python(entry: Function) -> Callable[..., Any]:
    module = write_module(entry)
    file = f"<adjoint generated {next(_numbers)}>"
    # With no modification time, the entry outlasts `checkcache`, so tracebacks and debuggers show the code.
    linecache.cache[file] = len(module.text), None, module.text.splitlines(keepends=True), file
    namespace: dict[str, Any] = {"constants": module.constants, "__name__": "adjoint.generated"}
    try:
        exec(compile(module.text, file, "exec"), namespace)
    except SyntaxError as error:
        if "too many" not in error.msg:
            raise
        raise UnsupportedError(
            "with its calls inlined, this nests loops or branches more deeply than Python source may",
            'Pass backend="native".',
            module.positions.get(error.lineno or 0),
        ) from None
    function = namespace[module.entry]
    shared_calls = {op.position for op in entry.walk() if isinstance(op, Call) and op.shared}

    def run(*args: Any) -> Any:
        try:
            with np.errstate(all="ignore"), own_limit():
                return function(*[args[k] for k in module.taken])
        except Exception as error:
            lines = [line for frame, line in traceback.walk_tb(error.__traceback__) if frame.f_code.co_filename == file]
            position = module.positions.get(lines[-1]) if lines else None
            # A position in a shared function has no callers.
            for caller in filter(shared_calls.__contains__, map(module.positions.get, reversed(lines[:-1]))):
                position = position and position.called_from(caller)
            locate(error, position)
            raise

    return run

"""Runs generated Python."""

from __future__ import annotations

import itertools
import linecache
import traceback
from collections.abc import Callable
from typing import Any

import numpy as np

from adjoint.backends.python.source import write_module
from adjoint.errors import locate
from adjoint.ir.nodes import Function

_numbers = itertools.count(1)


def compile_python(entry: Function) -> Callable[..., Any]:
    module = write_module(entry)
    file = f"<adjoint generated {next(_numbers)}>"
    # With no modification time, the entry outlasts `checkcache`, so tracebacks and debuggers show the code.
    linecache.cache[file] = len(module.text), None, module.text.splitlines(keepends=True), file
    namespace = {"constants": module.constants, "__name__": "adjoint.generated"}
    exec(compile(module.text, file, "exec"), namespace)
    function = np.errstate(all="ignore")(namespace[module.entry])  # type: ignore[type-var]

    def run(*args: Any) -> Any:
        try:
            return function(*args)  # type: ignore[operator]
        except Exception as error:
            lines = [line for frame, line in traceback.walk_tb(error.__traceback__) if frame.f_code.co_filename == file]
            locate(error, module.positions.get(lines[-1]) if lines else None)
            raise

    return run

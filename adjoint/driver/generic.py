"""Runs a call as generic code, with the native kernels where those load."""

from __future__ import annotations

import functools
from typing import Any

from adjoint.backends.llvm.kernels import loading
from adjoint.diagnostics.nonfinite import debugging, require_finite
from adjoint.generic import entry
from adjoint.generic.core.recording import Compiler
from adjoint.runtime.objects.guards import compiler_lock


@functools.cache
def _load_kernels() -> None:
    loading.load()


def run(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any], compiler: Compiler | None = None) -> Any:
    with compiler_lock:
        _load_kernels()
    return entry.run(function, args, kwargs, compiler, require_finite if debugging.get() else None)

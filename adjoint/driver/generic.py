"""Runs a call as generic code, with the native kernels where those load."""

from __future__ import annotations

import functools
from typing import Any

from adjoint.backends.llvm.errors import LoadError, cannot_load
from adjoint.diagnostics.nonfinite import require_finite
from adjoint.driver import native
from adjoint.generic import entry
from adjoint.generic.core.recording import Compiler
from adjoint.runtime.checks import debugging
from adjoint.runtime.objects.guards import compiler_lock


@functools.cache
def _load_kernels() -> LoadError | None:
    if reason := native.llvm_obstacle():
        return cannot_load(reason)
    from adjoint.backends.llvm.kernels import loading

    try:
        loading.load()
    except LoadError as error:
        return error.with_traceback(None)
    return None


def run(
    function: Any,
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    compiler: Compiler | None = None,
    backend: str = "auto",
) -> Any:
    with compiler_lock:
        if failure := _load_kernels():
            native.give_up(failure, backend)
    return entry.run(function, args, kwargs, compiler, require_finite if debugging.get() else None)

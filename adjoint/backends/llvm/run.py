"""Turns a lowered function into LLVM IR, assembly or machine code.

`aliases` and `reordered` are as `emit_module` takes them.
"""

from __future__ import annotations

from typing import Any

from adjoint.analysis.aliases import Aliases
from adjoint.backends.llvm import jit
from adjoint.backends.llvm.emit import emit_module
from adjoint.ir.nodes import Function


def emit(function: Function, aliases: Aliases, reordered: bool) -> tuple[str, dict[str, Any]]:
    """Unoptimized LLVM IR, and by their symbols the Python objects that it refers to."""
    module = emit_module(function, aliases, reordered)
    return module.text(), module.symbols()


def machine_code(text: str, cached: bool) -> bytes:
    """The object file for LLVM IR. It may come from the disk cache if `cached`."""
    return jit.object_code(text) if cached else bytes(jit.machine().emit_object(jit.optimized(text)))


def llvm_text(function: Function, aliases: Aliases, reordered: bool) -> str:
    return str(jit.optimized(emit(function, aliases, reordered)[0]))


def assembly_text(function: Function, aliases: Aliases, reordered: bool) -> str:
    return str(jit.machine().emit_assembly(jit.optimized(emit(function, aliases, reordered)[0])))

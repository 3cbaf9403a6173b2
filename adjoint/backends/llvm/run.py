"""Turns a lowered function into LLVM IR, assembly or machine code.

`aliases` and `reordered` are as `emit_program` takes them. A reader is shown the whole program as one module.
"""

from __future__ import annotations

from collections.abc import Sequence

from adjoint.analysis.aliases import Aliases
from adjoint.backends.llvm import jit
from adjoint.backends.llvm.emit import emit_program
from adjoint.ir.nodes import Function


def machine_code(texts: Sequence[str], cached: bool) -> list[bytes]:
    """The object file for each module. It may come from the disk cache if `cached`."""
    return jit.object_codes(texts) if cached else [bytes(jit.machine().emit_object(jit.optimized(t))) for t in texts]


def llvm_text(function: Function, aliases: Aliases, reordered: bool) -> str:
    [(text, _)] = emit_program(function, aliases, reordered, whole=True)
    return str(jit.optimized(text))


def assembly_text(function: Function, aliases: Aliases, reordered: bool) -> str:
    [(text, _)] = emit_program(function, aliases, reordered, whole=True)
    return str(jit.machine().emit_assembly(jit.optimized(text)))

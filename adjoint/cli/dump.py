"""Print the generated derivative of a function.

The function is compiled, not called. The Python that is printed can be saved and imported.

  adjoint dump model.py:loss --args 'f64[:,:], f64' --argnums 0,1 -o loss_grad.py
"""

from __future__ import annotations

import argparse
import os
import sys
from pathlib import Path
from typing import TextIO

from adjoint.backends.python.source import write_module
from adjoint.cli.colour import colour_code
from adjoint.cli.compiling import add_options, derivative_for
from adjoint.cli.errors import UsageError
from adjoint.driver import pipeline
from adjoint.ir.printer import show


def configure(parser: argparse.ArgumentParser) -> None:
    add_options(parser)
    parser.add_argument("--emit", choices=["python", "ir", "llvm", "asm"], default="python", help="(default: python)")
    parser.add_argument("-o", "--output", metavar="FILE", type=Path, help="write here instead of standard output")


def run(options: argparse.Namespace, out: TextIO) -> int:
    text = _generate(options)
    if options.output is None:
        out.write(colour_code(text, options.emit, out))
    else:
        _save(options, text)
    return 0


def _generate(options: argparse.Namespace) -> str:
    derivative, args = derivative_for(options, "python" if options.emit == "python" else "auto")
    entry, groups = derivative.program(*args)
    if options.emit in ("python", "ir"):
        return write_module(entry).text if options.emit == "python" else show(entry)
    from adjoint.backends.llvm import run as native  # Importing LLVM takes longer than all the rest.

    return (native.llvm_text if options.emit == "llvm" else native.assembly_text)(*pipeline.for_native(entry, groups))


def _save(options: argparse.Namespace, text: str) -> None:
    module = sys.modules.get(Path(options.target.rpartition(":")[0]).name.removesuffix(".py"))
    sources = {options.target.rpartition(":")[0], getattr(module, "__file__", None) or ""}
    try:
        if options.output.exists() and any(os.path.exists(s) and options.output.samefile(s) for s in sources):
            raise UsageError(f"{options.output} is the source of the function; choose another output file")
        options.output.write_text(text, encoding="utf-8")
    except OSError as error:
        raise UsageError(f"cannot write {options.output}: {error.strerror}") from None

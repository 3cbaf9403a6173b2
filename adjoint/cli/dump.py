"""Print the generated derivative of a function.

The function is compiled, not called. The Python that is printed can be saved and imported.

  adjoint dump model.py:loss --args 'f64[:,:], f64' --argnums 0,1 -o loss_grad.py
  adjoint dump model.py:loss --args 'f64[:,:], f64' --after fuse
"""

from __future__ import annotations

import argparse
import os
import sys
from pathlib import Path
from typing import Any, TextIO

from adjoint.cli.colour import colour_code
from adjoint.cli.compiling import add_options, derivative_for
from adjoint.cli.errors import UsageError
from adjoint.driver import pipeline
from adjoint.driver.native import require_llvm
from adjoint.driver.pass_manager import Log
from adjoint.driver.specialization import Specialization
from adjoint.ir.printer import show
from adjoint.support.errors import UnsupportedError


def configure(parser: argparse.ArgumentParser) -> None:
    add_options(parser)
    parser.add_argument("--emit", choices=["python", "ir", "llvm", "asm"], help="(default: python)")
    parser.add_argument("--after", metavar="PASS", help="print the IR as the last run of this pass leaves it")
    parser.add_argument("-o", "--output", metavar="FILE", type=Path, help="write here instead of standard output")


def run(options: argparse.Namespace, out: TextIO) -> int:
    if options.after is None:
        options.emit = options.emit or "python"
        text = _generate(options)
    elif options.emit not in (None, "ir"):
        raise UsageError(f"--after prints IR, so it does not go with --emit {options.emit}")
    elif (text := _ir_after(options.after, options)) == "":
        return 1
    if options.output is None:
        out.write(colour_code(text, options.emit, out))
    else:
        _save(options, text)
    return 0


def _generate(options: argparse.Namespace) -> str:
    derivative, args = derivative_for(options, "python" if options.emit == "python" else "auto")
    if options.emit == "python":
        return derivative.source(*args)
    entry, groups = derivative.program(*args)
    if options.emit == "ir":
        return show(entry)
    require_llvm(f"--emit {options.emit}")
    from adjoint.backends.llvm import run as native  # Importing LLVM takes longer than all the rest.

    return (native.llvm_text if options.emit == "llvm" else native.assembly_text)(*pipeline.for_native(entry, groups))


def _ir_after(name: str, options: argparse.Namespace) -> str:
    """The IR after a pass, in the compilation that a call would cause; empty if the pass does not run."""
    names = [step.name for step in pipeline.PASSES]
    if name not in names:
        raise UsageError(f"--after: there is no pass {name!r}; the passes are {', '.join(names)}")
    derivative, args = derivative_for(options, "auto")
    derivative.program(*args)  # It refuses generic code, which has no IR.
    texts: list[str] = []
    log = Log(after=lambda finished, function: texts.append(show(function)) if finished == name else None)
    call: tuple[Any, ...] = derivative, tuple(args), {}
    specialization = Specialization(derivative.backend, None, False, *call, log=log, pools=True)
    if (leaves := specialization.fetch(*call)) is None:
        raise UnsupportedError("an argument or global changed while its derivative was being compiled")
    backend = specialization.run_passes(leaves, log)
    if not texts:
        target = "the Python back end" if backend == "python" else "the native back end"
        print(f"adjoint: {name} did not run for this program, which goes to {target}", file=sys.stderr)
        return ""
    if len(texts) > 1:
        print(f"adjoint: {name} ran {len(texts)} times; this is the IR after the last", file=sys.stderr)
    return texts[-1]


def _save(options: argparse.Namespace, text: str) -> None:
    module = sys.modules.get(Path(options.target.rpartition(":")[0]).name.removesuffix(".py"))
    sources = {options.target.rpartition(":")[0], getattr(module, "__file__", None) or ""}
    try:
        if options.output.exists() and any(os.path.exists(s) and options.output.samefile(s) for s in sources):
            raise UsageError(f"{options.output} is the source of the function; choose another output file")
        options.output.write_text(text, encoding="utf-8")
    except OSError as error:
        raise UsageError(f"cannot write {options.output}: {error.strerror}") from None

"""Say, line by line, what is active, what goes on the tape, and what is not native.

The function is compiled, not called.

  adjoint explain model.py:loss --args 'f64[:], int'
"""

from __future__ import annotations

import argparse
from typing import TextIO

from adjoint.cli.compiling import add_options, derivative_for, program_for


def configure(parser: argparse.ArgumentParser) -> None:
    add_options(parser)


def run(options: argparse.Namespace, out: TextIO) -> int:
    derivative, args = derivative_for(options, "auto")
    program_for(options, derivative, args)
    print(derivative.explain(*args), file=out)
    return 0

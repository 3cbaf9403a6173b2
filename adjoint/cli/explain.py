"""Say, line by line, what is active, what goes on the tape, and what is not native.

The function is compiled, not called. The last line says where compile time went.

  adjoint explain model.py:loss --args 'f64[:], int'
"""

from __future__ import annotations

import argparse
from typing import TextIO

from adjoint.cli.colour import colour_report
from adjoint.cli.compiling import add_options, derivative_for


def configure(parser: argparse.ArgumentParser) -> None:
    add_options(parser)


def run(options: argparse.Namespace, out: TextIO) -> int:
    derivative, args = derivative_for(options, "auto")
    print(colour_report(str(derivative.explain(*args)), out), file=out)
    return 0

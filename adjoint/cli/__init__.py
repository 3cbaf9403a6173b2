"""The `adjoint` command. It exits with 0, with 1 for a refusal or a failed check, and with 2 for wrong usage.

Each command is a module with `configure(parser)` and `run(options, out)`, which returns the exit status. The first
line of its docstring is its summary in `--help`.
"""

from __future__ import annotations

import argparse
import contextlib
import io
import os
import sys
from collections.abc import Sequence

import adjoint
from adjoint.cli import cache, check, dump, explain
from adjoint.cli.errors import UsageError, describe

COMMANDS = {
    "dump": dump,
    "explain": explain,
    "check": check,
    "cache": cache,
}


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="adjoint", description=adjoint.__doc__)
    parser.add_argument("--version", action="version", version=f"adjoint {adjoint.__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    for name, module in COMMANDS.items():
        text = module.__doc__ or ""
        command = commands.add_parser(
            name, help=text.partition("\n")[0], description=text, formatter_class=argparse.RawDescriptionHelpFormatter
        )
        module.configure(command)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(argv)
    out = sys.stdout
    if isinstance(out, io.TextIOWrapper):
        # What is printed is Python source, whose encoding does not depend on the locale.
        out.reconfigure(encoding="utf-8")
    try:
        # What the user's module prints must not end up in the output.
        with contextlib.redirect_stdout(sys.stderr):
            status: int = COMMANDS[options.command].run(options, out)
        out.flush()
    except UsageError as error:
        print(f"adjoint: {error}", file=sys.stderr)
        return 2
    except BrokenPipeError:
        # The reader has all it wants. Python flushes again at exit, which must not fail in turn.
        os.dup2(os.open(os.devnull, os.O_WRONLY), out.fileno())
        return 0
    except KeyboardInterrupt:
        return 130
    except Exception as error:
        print(describe(error), file=sys.stderr)
        return 1
    return status

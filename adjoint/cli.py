"""The `adjoint` command. It exits with 0, with 1 for a refusal, and with 2 for wrong usage."""

from __future__ import annotations

import argparse
import contextlib
import copy
import importlib
import importlib.machinery
import importlib.util
import inspect
import os
import re
import sys
import traceback
import typing
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

import adjoint
from adjoint import pipeline
from adjoint.api.derivatives import Derivative, Differentiable, Gradient, as_float
from adjoint.backends.python.source import write_module
from adjoint.errors import locate
from adjoint.ir.nodes import Constant, Function
from adjoint.ir.printer import show
from adjoint.ir.types import DTYPES, dtype_name

_SCALARS: dict[str, type] = {
    **{name: dtype.type for dtype in DTYPES for name in (dtype_name(dtype), dtype.name)},
    **{"f64": float, "float": float, "int": int, "complex": complex, "bool": bool},
}


class UsageError(Exception):
    """The command line names something that is not there, or cannot be understood."""


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="adjoint", description=adjoint.__doc__)
    parser.add_argument("--version", action="version", version=f"adjoint {adjoint.__version__}")
    common = argparse.ArgumentParser(add_help=False)
    common.add_argument("target", help="path.py:name or package.module:name; the function is not called")
    common.add_argument(
        "--args",
        metavar="TYPES",
        help="the arguments' types, such as 'f64[:,:], f64, int' (default: from annotations and defaults, else float)",
    )
    common.add_argument("--argnums", metavar="N,...", help="the arguments to differentiate (default: 0)")
    commands = parser.add_subparsers(dest="command", required=True)
    dump = commands.add_parser("dump", parents=[common], help="print the generated derivative of a function")
    dump.set_defaults(run=_dump)
    explain = commands.add_parser("explain", parents=[common], help="say what is active and taped, line by line")
    explain.set_defaults(run=_explain, mode="reverse", output=None)
    dump.add_argument("--mode", choices=["reverse", "forward"], default="reverse")
    dump.add_argument("--emit", choices=["python", "ir", "llvm", "asm"], default="python")
    dump.add_argument("-o", "--output", metavar="FILE", type=Path, help="write here instead of standard output")
    return parser


def _import_file(path: Path) -> Any:
    """As Python runs a script, with its neighbours importable, but not as `__main__`."""
    if not path.is_file():
        raise UsageError(f"there is no file {path}")
    path = path.resolve()
    packages: list[str] = []
    while (path.parents[len(packages)] / "__init__.py").is_file():
        packages.append(path.parents[len(packages)].name)
    sys.path[:0] = [str(path.parents[len(packages)])]
    if packages:
        return importlib.import_module(".".join([*packages[::-1], path.stem]).removesuffix(".__init__"))
    loader = importlib.machinery.SourceFileLoader(path.stem + "_" * (path.stem in sys.modules), str(path))
    spec = importlib.util.spec_from_file_location(loader.name, path, loader=loader)
    assert spec is not None
    module = sys.modules[loader.name] = importlib.util.module_from_spec(spec)
    loader.exec_module(module)
    return module


def load(target: str) -> Any:
    place, _, name = target.rpartition(":")
    if not place or not name:
        raise UsageError(f"the target must be path.py:name or package.module:name, not {target!r}")
    sys.path.append(os.getcwd())
    try:
        is_file = place.endswith(".py") or os.sep in place
        found = _import_file(Path(place)) if is_file else importlib.import_module(place)
    except UsageError:
        raise
    except (Exception, SystemExit) as error:
        raise UsageError(f"cannot import {place}: {_describe(error)}") from None
    for part in name.split("."):
        if not hasattr(found, part):
            raise UsageError(f"{place} has no {name!r}")
        found = getattr(found, part)
    if not callable(found):
        raise UsageError(f"{name} is a {type(found).__name__}, not a function")
    return found


def _describe(error: BaseException) -> str:
    return "".join(traceback.format_exception_only(error)).strip().removeprefix("adjoint.")


def _example_of(text: str) -> Any:
    """A value of a type such as `f64[:,:]`, or None if the text is no such type."""
    match = re.fullmatch(r"(?:np\.|numpy\.)?(\w+)(?:\[(:(?:,:)*|)\])?", "".join(text.split()))
    if not match or match[1] not in _SCALARS:
        return None
    cls = _SCALARS[match[1]]
    return cls(1) if match[2] is None else np.ones((2,) * match[2].count(":"), cls)


def _example_for(parameter: inspect.Parameter) -> Any:
    annotation = parameter.annotation
    if parameter.default is not parameter.empty and annotation is parameter.empty:
        return parameter.default
    is_class = isinstance(annotation, type) and not typing.get_args(annotation)
    text = annotation.__name__ if is_class else str(annotation)
    if re.match(r"[\w.]*(ndarray|NDArray)\b[^|]*$", text):
        dtypes = [word for word in re.findall(r"\w+", text) if word in _SCALARS and word != "int"]
        text = f"{dtypes[-1] if dtypes else 'f64'}[:]"
    if (example := _example_of(text)) is not None:
        return example
    return 1.0 if parameter.default is parameter.empty else parameter.default


def examples(function: Any, types: str | None) -> list[Any]:
    """Positional arguments to compile for. Only their types matter."""
    args = []
    for text in re.split(r",(?![^\[]*\])", types) if types else ():
        args.append(_example_of(text))
        if args[-1] is None:
            raise UsageError(f"--args: {text.strip()!r} is no type; write f64, f32, c128, int, bool or f64[:,:]")
    try:
        signature = inspect.signature(function)
    except ValueError:
        return args or [1.0]
    if types is None:
        positional = inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD
        args = [_example_for(p) for p in signature.parameters.values() if p.kind in positional]
    try:
        signature.bind(*args)
    except TypeError as error:
        raise UsageError(f"{len(args)} arguments do not fit the parameters {signature}: {error}") from None
    return args


def _positions(text: str | None, function: Any, count: int) -> tuple[int, ...]:
    argnums = function.grad.argnums if isinstance(function, Differentiable) else getattr(function, "argnums", 0)
    try:
        positions = tuple(map(int, np.atleast_1d(argnums) if text is None else text.split(",")))
    except ValueError:
        raise UsageError(f"--argnums takes integers with commas between them, not {text!r}") from None
    for position in positions:
        if not -count <= position < count:
            raise UsageError(f"--argnums names argument {position}, but there are {count}, counted from 0")
    return tuple(position % count for position in positions)


def _derivative(options: argparse.Namespace, backend: str) -> tuple[Derivative, list[Any]]:
    """The derivative that the options ask for, and arguments to compile it for."""
    target = load(options.target)
    function = target.function if isinstance(target, Derivative) else target
    args = examples(function, options.args)
    positions = _positions(options.argnums, target, len(args))
    if options.mode == "reverse":
        gradient = target.grad if isinstance(target, Differentiable) else target
        has_aux = isinstance(gradient, Gradient) and gradient.has_aux
        argnums = positions if len(positions) > 1 else positions[0]
        return adjoint.value_and_grad(function, argnums, has_aux=has_aux, backend=backend), args
    tangents = tuple(copy.deepcopy(as_float(arg)) if k in positions else None for k, arg in enumerate(args))
    derivative = adjoint.differentiable(adjoint.jvp, backend=backend)
    derivative.__name__ = f"{getattr(function, '__name__', 'function')}_jvp"
    return derivative, [function, tuple(args), tangents]


def _certain_error(function: Function, callers: tuple[Function, ...] = ()) -> BaseException | None:
    """The exception that a function raises whatever its arguments' values, if that is known now."""
    for op in function.body.ops:
        if op.kind == "call" and op.attrs["callee"] not in callers:
            if error := _certain_error(op.attrs["callee"], (*callers, function)):
                return error
        elif op.kind == "raise":
            # An exception is made either by this operation or by a call whose operands end with its class and text.
            known = [arg.value for arg in (op.args[0].op or op).args if isinstance(arg, Constant)]
            while known and not (isinstance(known[0], type) and issubclass(known[0], Exception)):
                del known[0]
            if len(known) > 1:
                error = known[0](*known[1:])
                locate(error, op.position)
                return error
    return None


def _program(options: argparse.Namespace, derivative: Derivative, args: list[Any]) -> tuple[Function, pipeline.Groups]:
    entry, groups = derivative.program(*args)
    error = _certain_error(entry)
    if options.args is None and (error or any(op.kind == "dynamic" for op in entry.walk())):
        print("adjoint: arguments without an annotation or a default are taken as floats; give others with --args")
    if error:
        raise error
    return entry, groups


def _dump(options: argparse.Namespace) -> str:
    entry, groups = _program(options, *_derivative(options, "python" if options.emit == "python" else "auto"))
    if options.emit in ("python", "ir"):
        return write_module(entry).text if options.emit == "python" else show(entry)
    from adjoint.backends.native import run  # Importing LLVM takes longer than all the rest.

    return (run.llvm_text if options.emit == "llvm" else run.assembly_text)(*pipeline.for_native(entry, groups))


def _explain(options: argparse.Namespace) -> str:
    derivative, args = _derivative(options, "auto")
    _program(options, derivative, args)
    return str(derivative.explain(*args)).rstrip("\n") + "\n"


def _write(options: argparse.Namespace, text: str) -> None:
    if options.output is None:
        sys.stdout.buffer.write(text.encode())
        sys.stdout.flush()
        return
    module = sys.modules.get(Path(options.target.rpartition(":")[0]).name.removesuffix(".py"))
    sources = {options.target.rpartition(":")[0], getattr(module, "__file__", None) or ""}
    try:
        if options.output.exists() and any(os.path.exists(s) and options.output.samefile(s) for s in sources):
            raise UsageError(f"{options.output} is the source of the function; choose another output file")
        options.output.write_text(text, encoding="utf-8")
    except OSError as error:
        raise UsageError(f"cannot write {options.output}: {error.strerror}") from None


def main(argv: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(argv)
    try:
        # What the user's module prints on import must not end up in the output.
        with contextlib.redirect_stdout(sys.stderr):
            text = options.run(options)
        _write(options, text)
    except UsageError as error:
        print(f"adjoint: {error}", file=sys.stderr)
        return 2
    except BrokenPipeError:
        # The reader has all it wants. Python flushes again at exit, which must not fail in turn.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except KeyboardInterrupt:
        return 130
    except Exception as error:
        print(_describe(error), file=sys.stderr)
        return 1
    return 0

"""Finds the function that a command line names, and the arguments to differentiate."""

from __future__ import annotations

import argparse
import difflib
import importlib
import inspect
import os
import sys
import traceback
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from adjoint.api.derivatives import Derivative, Differentiable
from adjoint.cli.errors import UsageError, describe
from adjoint.diagnostics.examples import examples


def add_target(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("target", help="path.py:name or package.module:name; the name may be Class.method")
    parser.add_argument("--argnums", metavar="N,...", help="the arguments to differentiate (default: 0)")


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
        sys.path.append(str(path.parent))
        return importlib.import_module(".".join([*packages[::-1], path.stem]).removesuffix(".__init__"))
    name = path.stem + "_" * (path.stem in sys.modules)
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = str(path)
    exec(compile(path.read_bytes(), path, "exec", dont_inherit=True), vars(module))
    return module


def _import(place: str) -> Any:
    sys.path.append(os.getcwd())
    # A script that reads its command line must not find ours.
    sys.argv = [place]
    try:
        is_file = place.endswith(".py") or os.sep in place
        return _import_file(Path(place).expanduser()) if is_file else importlib.import_module(place)
    except UsageError:
        raise
    except (Exception, SystemExit) as error:
        frames = [] if isinstance(error, SyntaxError) else traceback.extract_tb(error.__traceback__)
        own = [frame for frame in frames if frame.name == "<module>" and os.path.isfile(frame.filename)]
        where = f"\n  {os.path.basename(own[-1].filename)}:{own[-1].lineno}    {own[-1].line}" if own else ""
        raise UsageError(f"cannot import {place}: {describe(error)}{where}") from None


def _instance(cls: type, method: str) -> Any:
    """An object to call a method on, made from the annotations and defaults of its class, else from floats."""
    try:
        args = examples(cls, None)
        instance = cls(*args)
    except Exception as error:
        raise UsageError(
            f"cannot make a {cls.__name__} to call {method} on: {describe(error)}\n"
            f"Make one in the module, and name that: module.py:instance.{method}"
        ) from None
    if args:
        print(f"adjoint: self is {cls.__name__}({', '.join(map(repr, args))})", file=sys.stderr)
    return instance


def load(target: str) -> Any:
    place, _, name = target.rpartition(":")
    if not place or not name:
        raise UsageError(f"the target must be path.py:name or package.module:name, not {target!r}")
    found = _import(place)
    for part in name.split("."):
        if not hasattr(found, part):
            close = difflib.get_close_matches(part, dir(found), 1)
            raise UsageError(f"{place} has no {name!r}" + "".join(f"; did you mean {known!r}?" for known in close))
        if isinstance(found, type) and isinstance(inspect.getattr_static(found, part, None), FunctionType | Derivative):
            found = _instance(found, part)
        found = getattr(found, part)
    if not callable(found):
        raise UsageError(f"{name} is a {type(found).__name__}, not a function")
    return found


def positions_of(text: str | None, function: Any, count: int) -> tuple[int, ...]:
    argnums = function.grad.argnums if isinstance(function, Differentiable) else getattr(function, "argnums", 0)
    try:
        positions = tuple(map(int, np.atleast_1d(argnums) if text is None else text.split(",")))
    except ValueError:
        raise UsageError(f"--argnums takes integers with commas between them, not {text!r}") from None
    for position in positions:
        if not -count <= position < count:
            raise UsageError(f"--argnums names argument {position}, but there are {count}, counted from 0")
    return tuple(position % count for position in positions)

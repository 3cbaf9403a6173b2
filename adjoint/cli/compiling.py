"""What `dump` and `explain` share: the derivative that their options ask for, compiled but never called."""

from __future__ import annotations

import argparse
import copy
from typing import Any

import adjoint
from adjoint import pipeline
from adjoint.api.derivatives import Derivative, Differentiable, Gradient, as_float
from adjoint.cli.examples import examples
from adjoint.cli.targets import add_target, load, positions_of
from adjoint.errors import locate
from adjoint.ir.nodes import Constant, Function


def add_options(parser: argparse.ArgumentParser) -> None:
    add_target(parser)
    parser.add_argument(
        "--args",
        metavar="TYPES",
        help="the arguments' types, such as 'f64[:,:], f64, int' (default: from annotations and defaults, else float)",
    )
    parser.add_argument("--mode", choices=["reverse", "forward"], default="reverse", help="(default: reverse)")


def derivative_for(options: argparse.Namespace, backend: str) -> tuple[Derivative, list[Any]]:
    """The derivative that the options ask for, and arguments to compile it for."""
    target = load(options.target)
    function = target.function if isinstance(target, Derivative) else target
    args = examples(function, options.args)
    positions = positions_of(options.argnums, target, len(args))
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


def program_for(
    options: argparse.Namespace, derivative: Derivative, args: list[Any]
) -> tuple[Function, pipeline.Groups]:
    entry, groups = derivative.program(*args)
    error = _certain_error(entry)
    if options.args is None and (error or any(op.kind == "dynamic" for op in entry.walk())):
        print("adjoint: arguments without an annotation or a default are taken as floats; give others with --args")
    if error:
        raise error
    return entry, groups

"""What `dump`, `explain` and `%adjoint` share: the derivative that their options ask for, compiled but not called."""

from __future__ import annotations

import argparse
import copy
import functools
import sys
from typing import Any

import adjoint
from adjoint.api.derivatives import Derivative, Differentiable, Gradient, as_float
from adjoint.cli.errors import UsageError
from adjoint.cli.targets import add_target, load, positions_of
from adjoint.diagnostics.examples import certain_error, examples
from adjoint.driver.tiers import Generic
from adjoint.ir.operations import DynamicCall


def add_options(parser: argparse.ArgumentParser) -> None:
    add_target(parser)
    parser.add_argument(
        "--args",
        metavar="TYPES",
        help="the arguments' types, such as 'f64[:,:], f64, int' (default: from annotations and defaults, else float)",
    )
    parser.add_argument("--mode", choices=["reverse", "forward"], default="reverse", help="(default: reverse)")


def derivative_of(
    target: Any, args: list[Any], kwargs: dict[str, Any], argnums: str | None, mode: str, backend: str
) -> tuple[Derivative, list[Any]]:
    """A derivative of a function, and its arguments. A function that is a derivative already stands for itself."""
    if isinstance(target, Derivative) and not isinstance(target, Gradient | Differentiable) and not kwargs:
        return target, args
    function = target.function if isinstance(target, Gradient | Differentiable) else target
    if kwargs:
        function = functools.update_wrapper(functools.partial(function, **kwargs), function, updated=())
    positions = positions_of(argnums, target, len(args))
    if mode == "reverse":
        gradient = target.grad if isinstance(target, Differentiable) else target
        has_aux = isinstance(gradient, Gradient) and gradient.has_aux
        wanted = positions if len(positions) > 1 else positions[0]
        return adjoint.value_and_grad(function, wanted, has_aux=has_aux, backend=backend), args
    tangents = tuple(copy.deepcopy(as_float(arg)) if k in positions else None for k, arg in enumerate(args))
    derivative: Any = adjoint.differentiable(adjoint.jvp, backend=backend)
    derivative.__name__ = f"{getattr(function, '__name__', 'function')}_jvp"
    return derivative, [function, tuple(args), tangents]


def derivative_for(options: argparse.Namespace, backend: str) -> tuple[Derivative, list[Any]]:
    """The derivative that a command line asks for, and arguments for which it compiles without a certain error."""
    target = load(options.target)
    try:
        args = examples(target, options.args)
    except ValueError as error:
        raise UsageError(f"--args: {error}" if options.args is not None else str(error)) from None
    derivative, args = derivative_of(target, args, {}, options.argnums, options.mode, backend)
    entry = None if isinstance(derivative._find(tuple(args), {})[0], Generic) else derivative.program(*args)[0]
    failure = entry and certain_error(entry)
    if options.args is None and (not entry or failure or any(isinstance(op, DynamicCall) for op in entry.walk())):
        guess = "arguments without an annotation or a default are taken as floats; give others with --args"
        print(f"adjoint: {guess}", file=sys.stderr)
    if failure:
        raise failure
    return derivative, args

"""Print a function's gradient beside its finite differences, and check both modes.

The function is called, many times. The exit status is 1 if a derivative disagrees.

  adjoint check model.py:loss --at 'np.ones(3), 2.0'
"""

from __future__ import annotations

import argparse
import functools
import inspect
import math
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, TextIO

import numpy as np

import adjoint
from adjoint.api.derivatives import Derivative, Differentiable
from adjoint.api.ways_out import obstacles
from adjoint.cli.errors import UsageError, describe
from adjoint.cli.targets import add_target, load, positions_of
from adjoint.diagnostics.examples import examples
from adjoint.driver.dispatch import BACKENDS
from adjoint.support.errors import UnsupportedError
from adjoint.support.suspicion import showing

if TYPE_CHECKING:
    from adjoint.api.checks import Check

# How many elements of a gradient get a line, evenly spread.
MOST_ROWS = 24


def configure(parser: argparse.ArgumentParser) -> None:
    add_target(parser)
    parser.add_argument(
        "--at",
        metavar="VALUES",
        help="the arguments, as Python that may use np and the module's names (default: their defaults, else ones)",
    )
    parser.add_argument("--order", type=int, choices=[1, 2, 3], default=1, help="the highest order (default: 1)")
    parser.add_argument("--rtol", type=float, help="the relative tolerance (default: 5e-7 for float64)")
    parser.add_argument("--backend", choices=BACKENDS, default="auto", help="(default: auto)")


def _arguments(function: Any, text: str | None) -> tuple[Any, ...]:
    if text is None:
        try:
            return tuple(examples(function, None))
        except ValueError as error:
            raise UsageError(f"{error}; give the arguments with --at") from None
    namespace = {"np": np, "numpy": np, "math": math, **getattr(inspect.unwrap(function), "__globals__", {})}
    try:
        args = tuple(eval(f"[{text}\n]", namespace))
    except Exception as error:
        raise UsageError(f"--at: cannot evaluate {text!r}: {describe(error).splitlines()[-1]}") from None
    try:
        inspect.signature(function).bind(*args)
    except TypeError as error:
        raise UsageError(f"--at: {len(args)} arguments do not fit {inspect.signature(function)}: {error}") from None
    except ValueError:
        pass
    return args


def _rows(check: Check) -> Iterator[tuple[str, Any, Any, bool]]:
    """For elements of the gradient: the name, the derivative, the finite difference, and whether they agree."""
    from adjoint.api.leaves import leaves_of

    function, inputs = check.fresh()
    gradient = leaves_of(adjoint.vjp(function, *inputs, backend=check.backend)[1]((1.0, None)))
    ends = np.cumsum([np.size(leaf) for leaf in check.point.values()])
    for element in np.unique(np.linspace(0, ends[-1] - 1, min(MOST_ROWS, ends[-1])).round().astype(int)):
        which = int(np.searchsorted(ends, element, side="right"))
        path, leaf = list(check.point.items())[which]
        index = np.unravel_index(element - ends[which] + np.size(leaf), np.shape(leaf))
        size = float(abs(np.asarray(leaf)[index])) or 1.0
        expected, tolerance = 0.0, 0.0
        for unit in (1, 1j) if np.iscomplexobj(leaf) else (1,):
            direction = np.zeros_like(leaf)
            direction[index] = unit * size
            slope = check.slope({path: direction})
            expected += unit * slope.value[0].real / size
            tolerance += slope.tolerance(check.rtol, check.eps)[0] / size
        found = np.asarray(gradient.get(path, np.zeros_like(leaf)))[index]
        name = check.name_of(path) + (str([int(k) for k in index]) if index else "")
        yield name, found, expected, bool(abs(found - expected) <= tolerance)


def _print_gradient(check: Check, out: TextIO) -> bool:
    rows = list(_rows(check))
    table = [("", "gradient", "finite differences", "")]
    table += [(name, f"{found:.10g}", f"{slope:.10g}", "" if same else "differs") for name, found, slope, same in rows]
    widths = [max(len(row[column]) for row in table) for column in range(3)]
    for name, found, slope, mark in table:
        print(f"{name:{widths[0]}}  {found:>{widths[1]}}  {slope:>{widths[2]}}  {mark}".rstrip(), file=out)
    if (count := sum(map(np.size, check.point.values()))) > len(rows):
        print(f"These are {len(rows)} of {count} elements; random directions cover all.", file=out)
    out.flush()
    return all(same for *_, same in rows)


def _without_aux(function: Any) -> Any:
    return functools.update_wrapper(lambda *args: function(*args)[0], function)


def run(options: argparse.Namespace, out: TextIO) -> int:
    from adjoint.api.checks import Check

    target = load(options.target)
    function = target.function if isinstance(target, Derivative) else target
    args = _arguments(function, options.at)
    if getattr(target.grad if isinstance(target, Differentiable) else target, "has_aux", False):
        function = _without_aux(function)
    positions = positions_of(options.argnums, target, len(args))
    try:
        with showing(lambda text: print(text, file=out)):
            return _check(Check(function, args, positions, options.rtol, options.backend), options.order, out)
    except UnsupportedError:
        found = obstacles(function, *_arguments(function, options.at), argnums=positions)
        if len(found) < 2:
            raise
        for error in found[:-1]:
            print(f"UnsupportedError: {error}\n", file=sys.stderr)
        raise found[-1] from None


def _check(check: Any, order: int, out: TextIO) -> int:
    from adjoint.api.checks import MODES

    value = check.outputs.get("[0]")
    is_scalar = value is not None and not np.ndim(value) and not np.iscomplexobj(value)
    agrees = not is_scalar or _print_gradient(check, out)
    modes = check.run(order, MODES)
    if not agrees:
        check.fail("has a gradient that disagrees with finite differences")
    print(f"OK: {' and '.join(modes)} mode agree{'s' * (len(modes) == 1)} with finite differences.", file=out)
    return 0

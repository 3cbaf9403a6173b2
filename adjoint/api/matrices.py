"""Jacobians, Hessians and Hessian-vector products.

A matrix takes one sweep for each colour: a set of columns, or of rows, no two of which share an entry. A function
without effects is run again for each batch of colours. Any other runs once, and its pullback gives the rows.
"""

from __future__ import annotations

import contextlib
import functools
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from adjoint.api.blocks import jacobian_blocks
from adjoint.api.colouring import Pattern
from adjoint.api.derivatives import Argnums, Derivative, Gradient, as_float, dispatcher_for, jvp, vjp, without
from adjoint.api.limits import at_limit
from adjoint.driver.tiers import Generic
from adjoint.primitives import intrinsics
from adjoint.primitives.definitions import implements
from adjoint.runtime.objects.pools import Unfit
from adjoint.support.errors import ActivityError, UnsupportedError
from adjoint.support.suspicion import one_call

# How many colours share one run of the function.
WIDTH = 8


def _replaced(args: tuple[Any, ...], values: dict[int, Any]) -> tuple[Any, ...]:
    return tuple(values.get(k, arg) for k, arg in enumerate(args))


def _is_real(value: Any) -> bool:
    return isinstance(value, (int, float, np.ndarray, np.number)) and not np.iscomplexobj(value)


def _require_real(values: tuple[Any, ...], what: str) -> None:
    for value in values:
        if not _is_real(value):
            raise ActivityError(
                f"{what} needs a real number or array as its argument and result, not a {type(value).__name__}",
                "Put the numbers in one array, or use adjoint.vjp or adjoint.jvp.",
            )


def _evaluate(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    value = function(*args, **kwargs)
    return as_float(value) if _is_real(value) else value


def _as_vector(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Functions that are written for SciPy's solvers often return a list of numbers."""
    value = function(*args, **kwargs)
    return np.array(value) if isinstance(value, (tuple, list)) else value


def _batched(
    function: Any, position: int, forward: bool, width: int, colours: Any, out: Any, /, *args: Any, **kwargs: Any
) -> None:
    """Fill each row of `out` with the derivative along the sum of the unit vectors of one colour."""
    position, width = intrinsics.static(position), intrinsics.static(width)
    derive = intrinsics.push_forward if forward else intrinsics.pull_back

    def run(x: Any) -> Any:
        return _evaluate(function, *_replaced(args, {position: x}), **kwargs), None

    for start in range(0, len(out), width):
        directions = tuple((colours == start + k).astype(out.dtype) for k in range(width))
        for k, found in enumerate(derive(function, run, args[position], directions)[2]):
            if start + k < len(out):
                out[start + k] = np.ravel(found)


def _pullback(
    function: Any, positions: Any, args: Any, kwargs: Any, backend: str, check_branches: bool = True
) -> tuple[Any, Any]:
    others = without(args, positions)

    def run(*inputs: Any) -> Any:
        return _evaluate(function, *_replaced(others, dict(zip(intrinsics.static(positions), inputs))), **kwargs)

    return vjp(run, *(args[position] for position in positions), backend=backend, check_branches=check_branches)


def _rows(pullback: Any, k: int, colours: Any, out: Any) -> None:
    """Like `_batched` in reverse mode, for the pullback's argument `k`."""
    for colour in range(len(out)):
        out[colour] = np.ravel(pullback((colours == colour).astype(out.dtype))[k])


class Jacobian(Derivative):
    def __init__(
        self,
        function: Callable[..., Any],
        argnums: Argnums,
        mode: str,
        sparsity: Any,
        backend: str,
        check_branches: bool = True,
    ) -> None:
        if mode not in ("auto", "forward", "reverse"):
            raise ValueError(f"mode must be 'auto', 'forward' or 'reverse', not {mode!r}")
        if sparsity is not None and isinstance(argnums, tuple | list):
            raise ValueError("a sparsity pattern goes with one argument, not with a tuple of argnums")
        super().__init__(function, backend, check_branches)
        self.argnums, self.mode, self.sparsity = argnums, mode, sparsity
        self._pattern = None if sparsity is None else Pattern(sparsity)

    @property
    def _evaluated(self) -> Any:
        return self.function if self.sparsity is None else functools.partial(_as_vector, self.function)

    def _settings(self) -> tuple[Any, ...]:
        return self.argnums, self.mode, self.sparsity, self.backend, self.check_branches

    def _suffix(self) -> str:
        return "_jacobian"

    @at_limit
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        with one_call(self.check_branches):
            return self._matrices(args, kwargs)

    def _matrices(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        positions, args = _inputs(self.argnums, args)
        plain, operands = (
            dispatcher_for(_evaluate, self._evaluated, self.backend, self.check_branches),
            (self._evaluated, *args),
        )
        specialization, leaves = plain.find(_evaluate, operands, kwargs)
        value, pullback = None, None
        if not isinstance(specialization, Generic) and specialization.is_pure():
            with contextlib.suppress(Unfit):
                value = specialization.run(leaves, ())
        if value is None:
            value, pullback = _pullback(self._evaluated, positions, args, kwargs, self.backend, self.check_branches)
        inputs = tuple(args[position] for position in positions)
        if self._pattern:
            _require_real((value, *inputs), "a sparse Jacobian")
        if not all(map(_is_real, (value, *inputs))):
            pullback = (
                pullback or _pullback(self._evaluated, positions, args, kwargs, self.backend, self.check_branches)[1]
            )
            return jacobian_blocks(value, inputs if isinstance(self.argnums, tuple | list) else inputs[0], pullback)
        matrices = []
        for k, position in enumerate(positions):
            x = args[position]
            if self._pattern:
                self._pattern.require_shape(np.size(value), np.size(x))
            forward = pullback is None and self._prefers_forward(x, value)
            colours, out = self._plan(forward, x, value)
            if pullback is None and not self._run_batches(position, forward, colours, out, args, kwargs):
                pullback, forward = (
                    _pullback(self._evaluated, positions, args, kwargs, self.backend, self.check_branches)[1],
                    False,
                )
                colours, out = self._plan(forward, x, value)
            if pullback is not None:
                _rows(pullback, k, colours, out)
            if self._pattern:
                matrices.append(self._pattern.expand(out, forward))
            else:
                matrices.append((out.T if forward else out).reshape(np.shape(value) + np.shape(x))[()])
        return tuple(matrices) if isinstance(self.argnums, tuple | list) else matrices[0]

    def _prefers_forward(self, x: Any, value: Any) -> bool:
        if self.mode != "auto":
            return self.mode == "forward"
        columns, rows = self._pattern.least_colours() if self._pattern else (np.size(x), np.size(value))
        return columns <= rows

    def _plan(self, forward: bool, x: Any, value: Any) -> tuple[Any, Any]:
        """The colour of each element of the input, or of the result, and room for what the colours give."""
        coloured, other = (x, value) if forward else (value, x)
        colours = self._pattern.colours(forward) if self._pattern else np.arange(np.size(coloured))
        out = np.empty((colours.max(initial=-1) + 1, np.size(other)), np.result_type(x, value))
        return colours.reshape(np.shape(coloured)), out

    def _run_batches(self, position: int, forward: bool, colours: Any, out: Any, args: Any, kwargs: Any) -> bool:
        width = next(width for width in (1, WIDTH // 2, WIDTH) if len(out) <= width or width == WIDTH)
        operands = self._evaluated, position, forward, width, colours, out, *args
        try:
            dispatcher_for(_batched, self._evaluated, self.backend, self.check_branches)(_batched, operands, kwargs)
        except UnsupportedError:
            # If it is more than the batching that fails, the pullback says so.
            return False
        return True


def _inputs(argnums: Argnums, args: tuple[Any, ...]) -> tuple[tuple[int, ...], tuple[Any, ...]]:
    wanted = tuple(argnums) if isinstance(argnums, (tuple, list)) else (argnums,)
    for position in wanted:
        if not -len(args) <= position < len(args):
            raise ActivityError(f"argnums names argument {position}, but the call has {len(args)} positional arguments")
    positions = tuple(position % len(args) for position in wanted)
    return positions, _replaced(args, {position: as_float(args[position]) for position in positions})


@implements(Jacobian.__init__)
def _init_jacobian(
    self: Any, function: Any, argnums: Any, mode: str, sparsity: Any, backend: str, check_branches: bool = True
) -> None:
    self.function, self.argnums, self.mode, self.sparsity, self.backend = function, argnums, mode, sparsity, backend


@implements(Jacobian.__call__)
def _call_jacobian(self: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Inside another derivative, where nothing is known about the function's effects."""
    if self.sparsity is not None:
        raise UnsupportedError("a sparse Jacobian cannot be differentiated again", "Leave `sparsity` out.")
    argnums = intrinsics.static(self.argnums)
    positions, args = _inputs(argnums, args)
    value, pullback = _pullback(self.function, positions, args, kwargs, self.backend, self.check_branches)
    _require_real((value, *(args[position] for position in positions)), "a Jacobian inside another derivative")
    matrices = []
    for k, position in enumerate(positions):
        out = np.empty((np.size(value), np.size(args[position])), np.result_type(args[position], value))
        _rows(pullback, k, np.arange(np.size(value)).reshape(np.shape(value)), out)
        matrices.append(out.reshape(np.shape(value) + np.shape(args[position]))[()])
    return tuple(matrices) if isinstance(argnums, (tuple, list)) else matrices[0]


def jacobian(
    f: Callable[..., Any],
    argnums: Argnums = 0,
    *,
    mode: str = "auto",
    sparsity: Any = None,
    backend: str = "auto",
    check_branches: bool = True,
) -> Jacobian:
    """The Jacobian of `f`, with the shape `output.shape + input.shape`.

    With a `sparsity` pattern, which must cover every entry that can be non-zero, it is a SciPy sparse array.
    """
    return Jacobian(f, argnums, mode, sparsity, backend, check_branches)


def hessian(
    f: Callable[..., Any],
    argnums: Argnums = 0,
    *,
    sparsity: Any = None,
    backend: str = "auto",
    check_branches: bool = True,
) -> Jacobian:
    """The Hessian of `f` with the shape `input.shape * 2`; for a tuple of `argnums`, a tuple of tuples of blocks."""
    return Jacobian(
        Gradient(f, argnums, False, False, backend, check_branches),
        argnums,
        "forward",
        sparsity,
        backend,
        check_branches,
    )


class HessianProduct(Derivative):
    @property
    def __signature__(self) -> inspect.Signature:
        """The function's, with the vector after the first parameter."""
        first, *rest = inspect.signature(self.function).parameters.values()
        if first.kind is first.VAR_POSITIONAL:
            first, rest = inspect.Parameter("point", first.POSITIONAL_ONLY), [first, *rest]
        vector = inspect.Parameter(f"d_{first.name}", first.POSITIONAL_ONLY)
        return inspect.Signature([first.replace(kind=first.POSITIONAL_ONLY, default=first.empty), vector, *rest])

    def _suffix(self) -> str:
        return "_hvp"

    @at_limit
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if len(args) < 2:
            raise TypeError("a Hessian-vector product takes a point, a vector, then the function's other arguments")
        return self._dispatch(self, args, kwargs)


@implements(Derivative.__init__)
def _init_derivative(self: Any, function: Any, backend: str, check_branches: bool = True) -> None:
    self.function, self.backend = function, backend


@implements(HessianProduct.__call__)
def _call_product(self: Any, x: Any, v: Any, /, *args: Any, **kwargs: Any) -> Any:
    gradient: Any = Gradient(self.function, 0, False, False, self.backend, self.check_branches)
    return jvp(lambda point: gradient(point, *args, **kwargs), (x,), (v,))[1]


def hvp(f: Callable[..., Any], *, backend: str = "auto", check_branches: bool = True) -> HessianProduct:
    """`h(x, v, *args)`: the Hessian of `f` at `x` times `v`, as SciPy's `hessp`."""
    return HessianProduct(f, backend, check_branches)

"""What models are written with, besides NumPy: linear maps and their transposes, equations, and partials."""

from __future__ import annotations

import importlib
import inspect
import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NoReturn, TypeVar

import numpy as np

from adjoint.generic.core.calls import call
from adjoint.generic.core.looking import reaches_active
from adjoint.generic.core.partials import is_inexact
from adjoint.generic.core.recording import Sweep, at_depth, depth, thread
from adjoint.generic.core.refusals import called_as, fail, here, refuse
from adjoint.generic.core.slots import copy_of, is_active, slots_now, slots_of
from adjoint.generic.core.tables import kernels, runs_as_is
from adjoint.generic.numpy.definitions import Declined
from adjoint.support.errors import UnsupportedError
from adjoint.support.naming import public_name

F = TypeVar("F", bound=Callable[..., Any])
Map = Callable[[Any], Any]

ADVICE = "Give it a rule with adjoint.custom_vjp, or write it with functions that have one."


def as_is(function: F) -> F:
    """Models call this function as it is, because it looks after the slots itself."""
    runs_as_is(function)
    return function


def named(holder: Any, names: str) -> list[Any]:
    """Those of the named members that this version of SciPy has."""
    return [getattr(holder, name) for name in names.split() if hasattr(holder, name)]


def single(names: str) -> list[Any]:
    """Functions of `scipy.linalg`, without the wrapper that calls them for each matrix of a stack."""
    return [inspect.unwrap(function) for function in named(importlib.import_module("scipy.linalg"), names)]


@as_is
def plainly(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Call a function unrecorded. It must give new memory, and write to no array that it is given."""
    if not depth():
        return function(*args, **kwargs)
    with at_depth(0):
        return function(*map(_expendable, args), **{name: _expendable(arg) for name, arg in kwargs.items()})


def _expendable(arg: Any) -> Any:
    """SciPy sorts a sparse matrix's entries in place whenever it likes, and their slots would stay behind."""
    return arg.copy() if hasattr(type(arg), "sum_duplicates") else arg


@as_is
def fixed(value: Any, dtype: Any = None) -> Any:
    """The value as a constant array."""
    return plainly(np.array, value, dtype)


@as_is
def varies(*things: Any) -> bool:
    return reaches_active(things)


@as_is
def nesting() -> int:
    """The highest order of derivative that can be asked of what runs now."""
    return depth()


@as_is
def matching(wanted: Any, known: Any) -> Any:
    """For each wanted value the index of the nearest known one, with no index twice."""
    gaps, chosen = np.abs(np.subtract.outer(wanted, known)), []
    for row in gaps:
        chosen.append(np.argmin(row))
        gaps[:, chosen[-1]] = np.inf
    return np.array(chosen, int)


@as_is
def require(condition: Any) -> None:
    """State what a model assumes. The call is refused otherwise."""
    if not condition:
        raise Declined


def conceals(holder: Any) -> None:
    """Have a compiled object count as active, since what it computes depends on active values that it hides."""
    kernels.bind(holder, thread.recording.reserve_slots(1))


def refuse_arguments(function: Any) -> NoReturn:
    refuse(f"{called_as(public_name(function))} has no derivative with these arguments", ADVICE)


# Linear maps


@dataclass(slots=True)
class _LinearStep:
    apply: Map
    adjoint: Map
    sources: Any
    targets: Any

    def pull(self, sweep: Sweep) -> None:
        if (cotangent := sweep.read(self.targets)) is not None:
            sweep.add(self.sources, mapped(cotangent, self.adjoint, self.apply))

    def push(self, sweep: Sweep) -> None:
        if (tangent := sweep.read(self.sources)) is not None:
            sweep.add(self.targets, mapped(tangent, self.apply, self.adjoint))


def _linked(result: Any, x: Any, apply: Map, adjoint: Map) -> Any:
    if is_active(x):
        step = _LinearStep(apply, adjoint, slots_now(x), np.asarray(kernels.new_slots(result)))
        thread.recording.add_step(step, step.sources.nbytes + step.targets.nbytes)
    return result


@as_is
def mapped(x: Any, apply: Map, adjoint: Map) -> Any:
    """`apply(x)`, for a linear map and its conjugate transpose. Both run unrecorded, and hold only constants."""
    return _linked(np.array(plainly(apply, copy_of(x))), x, apply, adjoint)


@as_is
def probed(x: Any, apply: Map) -> Any:
    """Like `mapped`, for a map with real coefficients and no known transpose: reverse mode tries each unit vector."""
    shape = x.shape

    def adjoint(cotangent: Any) -> Any:
        result = np.zeros(shape, cotangent.dtype)
        for index in np.ndindex(shape):
            unit = np.zeros(shape)
            unit[index] = 1.0
            result[index] = np.sum(apply(unit) * cotangent)
        return result

    return mapped(x, apply, adjoint)


@as_is
def solved(solution: Any, residual: Map, inverse: Map, adjoint: Map, is_linear: bool = False) -> Any:
    """A copy of a known solution, with the derivatives that keep `residual` at zero.

    `inverse` is that of the residual's Jacobian there, as for `mapped`. Each step of Newton's method with that fixed
    inverse leaves the value as it is, and makes one more order of derivatives right. If the Jacobian is a constant
    (`is_linear`), one step is exact.
    """
    y = fixed(solution)
    for _ in range(min(depth(), 1) if is_linear else depth()):
        y = call(operator.sub, y, _linked(np.zeros_like(y), call(residual, y), inverse, adjoint))
    return y


@as_is
def roots(found: Any, residual: Map, slopes: Any) -> Any:
    """Like `solved`, for equations that each have one unknown."""
    slopes = fixed(slopes)
    return solved(found, residual, lambda r: r / slopes, lambda r: r / slopes.conj())


@as_is
def sloped(value: Any, *terms: tuple[Any, Callable[[], Any]]) -> Any:
    """A copy of an elementwise result. Each term is an operand, and what computes the partial derivative in it."""
    value, sources = fixed(value), [(slots_of(operand), partial) for operand, partial in terms if is_active(operand)]
    if sources:
        with at_depth(depth() - 1), np.errstate(all="ignore"):
            weights = [call(partial) for _, partial in sources]
        targets = kernels.new_slots(value)
        for (slots, _), weight in zip(sources, weights):
            kernels.link(targets, slots, weight)
    return value


@dataclass(slots=True)
class _UndefinedStep:
    error: UnsupportedError
    targets: Any

    def pull(self, sweep: Sweep) -> None:
        if sweep.read(self.targets) is not None:
            fail(self.error)

    def push(self, sweep: Sweep) -> None:
        sweep.add(self.targets, np.full(self.targets.shape, complex(np.nan, np.nan)))


@as_is
def undefined(value: Any, what: str) -> Any:
    """A copy of a by-product with no derivative. If the result needs it, reverse mode refuses and forward gives NaN."""
    if not is_inexact(value) or not np.size(value):
        return value
    value, error = copy_of(value), UnsupportedError(f"{what} has no derivative", ADVICE, here())
    thread.recording.add_step(_UndefinedStep(error, np.asarray(kernels.new_slots(value))))
    return value

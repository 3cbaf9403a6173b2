"""`solve_until`."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

import adjoint as ad
from adjoint.diffeq.adjoints import loop_for
from adjoint.diffeq.model import Model, is_same, prepare
from adjoint.diffeq.ode import make_solver

# At how many places in each step the condition is looked at.
SAMPLES = 4
HALVINGS = 52
# Each step of Newton's method makes one more order of the derivative exact.
ORDERS = 3


class Ending(NamedTuple):
    """Where a solve has stopped, and whether its condition stopped it."""

    t: float
    y: Any
    happened: bool


def _level(condition: Any, model: Model, t: float, y: Any) -> float:
    level = np.asarray(condition(t, model.shaped(y), *model.args))
    if level.size != 1 or level.dtype.kind not in "iuf":
        raise TypeError("the condition must return one real number, which crosses zero at the event")
    number = float(level.ravel()[0])
    if math.isnan(number):
        raise ValueError(f"the condition is NaN at t = {t:.6g}")
    return number


def _along(condition: Any, model: Model, scheme: Any, t: float, h: float, y: Any, stages: Any) -> Any:
    """The condition as a function of the fraction of a step."""
    return lambda s: _level(condition, model, t + s * h, scheme.interpolate(y, stages, s))


def _crossing(level: Callable[[float], float], low: float, high: float, is_rising: bool) -> float:
    """The place where a function crosses zero, with the derivatives that keep it there. It is never short of zero."""
    for _ in range(HALVINGS):
        middle = 0.5 * (low + high)
        found = ad.stop_gradient(level(middle))
        low, high = (low, middle) if (found >= 0 if is_rising else found <= 0) else (middle, high)
    if ad.is_active(level):
        inverse = _inverse(ad.stop_gradient(ad.grad(level)(high)))
        for _ in range(ORDERS):
            found = level(high)
            high -= inverse * (found - ad.stop_gradient(found))
    return high


def _inverse(slope: float) -> float:
    if not 0 < abs(slope) < math.inf:
        raise ad.UnsupportedError(
            "the condition has no slope where it reaches zero, so the time of the event has no derivative",
            "Give a condition that passes through zero smoothly, such as a distance with a sign.",
        )
    return 1 / slope


def solve_until(
    f: Callable[..., Any],
    y0: Any,
    span: Any,
    condition: Callable[..., Any],
    args: Any = (),
    direction: float = 0,
    method: str = "dopri5",
    dt: float | None = None,
    rtol: float = 1e-6,
    atol: Any = 1e-9,
    adjoint: str = "checkpoint",
    max_steps: int = 10_000_000,
) -> Ending:
    """Solve `dy/dt = f(t, y, *args)` over `span = (t0, t1)`, until `condition(t, y, *args)` crosses zero.

    A positive `direction` counts only crossings upwards, and a negative one only those downwards. A zero at `t0` is
    no crossing. The other options are those of `odeint`, except that `"backsolve"` takes checkpoints too.
    """
    if not callable(condition):
        raise TypeError("the condition must be a function")
    model, start, times = prepare(f, None, y0, span, args)
    if len(times) != 2:
        raise ValueError("the span must be a pair (t0, t1)")
    solver = make_solver(model, times, method, dt, rtol, atol, max_steps)
    scheme, end, is_empty = solver.method, float(times[1]), is_same(times[0], times[1])
    t, h, y, stages = float(times[0]), 1.0, start, np.zeros((len(scheme.nodes), len(start)), start.dtype)
    before, happened, sample = ad.stop_gradient(_level(condition, model, t, start.copy())), False, 0
    for t, h, y, stages, _, _ in solver.steps(model, start, times, loop_for(adjoint)):
        if is_empty:
            break
        for sample in range(SAMPLES):
            now = ad.stop_gradient(_along(condition, model, scheme, t, h, y, stages)((sample + 1) / SAMPLES))
            happened = before < 0 <= now and direction >= 0 or before > 0 >= now and direction <= 0
            if happened:
                break
            before = now
        if happened:
            break
    if happened:
        level = _along(condition, model, scheme, t, h, y, stages)
        s = _crossing(level, sample / SAMPLES, (sample + 1) / SAMPLES, before < 0)
    else:
        s = 1.0 if is_same(h, 0.0) else (end - t) / h
    return Ending(t + s * h if happened else end, model.shaped(scheme.interpolate(y, stages, s)), bool(happened))

"""Step size control: steps on a grid, or as long as an error estimate allows.

A solver's `solve` gives the states at `ts` and the method's last state, of which the solution is the first part. Its
`retrace` goes back from `ts[k]` to `ts[k - 1]`, and gives the (number, t, h, state) at which each step starts;
`still` is a tangent of the model that is zero. For an ordinary equation, `steps` goes from the first time to the last,
and gives each step as (t, h, y, stages, the time and the state after it).
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

import adjoint as ad
from adjoint.diffeq.model import Model, SolverError, is_same, positive, require_finite
from adjoint.diffeq.runge_kutta import Explicit, State, combine
from adjoint.diffeq.switches import Watch
from adjoint.runtime.derivatives.probes import count_switches, probe

Step = tuple[int, float, float, State]

# By what fraction of dt an interval may outgrow a whole number of steps, since times are rounded.
SLACK = 1e-3
# What share of the step that the error estimate allows is tried, and by how much a step may differ from the last.
SAFETY, MOST_SHRINKING, MOST_GROWTH = 0.9, 0.2, 10.0
# The first step to try, as a share of the span.
FIRST = 1e-6
# A step that is no larger than this fraction of the time makes no progress worth the name.
RESOLUTION = 1e-15
# The largest step, as a share of the span, while a part of the state rests and the derivative's error is not known.
AT_REST = 1 / 256
# No entry of a derivative counts as smaller than this share of the largest, since it may be all rounding.
FLOOR = 1e-3
# A derivative that is singular asks for ever shorter steps, and is not heard below this share of the times.
FINEST = 1e-11
# How far steps may reach beyond an empty span.
BEYOND = 1e-3

TOO_COARSE = "Check the functions there. If the true solution is finite, take a smaller dt."
UNSTABLE = 'This was on the way back, where adjoint="backsolve" can be unstable. Use adjoint="checkpoint".'
BLOW_UP = 'The solution may blow up there. If the problem is stiff, use method="rosenbrock".'


class Fixed:
    """Cuts each interval of `ts` into equal steps, no longer than `dt`."""

    def __init__(self, method: Any, ts: Any, dt: Any) -> None:
        self.method, dt = method, positive("dt", dt)
        # How many steps come before each of the times.
        self.counts = np.zeros(len(ts), np.int64)
        for k in range(1, len(ts)):
            steps = abs(ad.stop_gradient(float(ts[k] - ts[k - 1]))) / dt
            if steps * RESOLUTION > 1:
                raise ValueError(f"dt = {dt:.6g} is too small to get from t = {ts[k - 1]:.6g} to t = {ts[k]:.6g}")
            self.counts[k] = self.counts[k - 1] + max(math.ceil(steps - SLACK), 1)

    def _locate(self, ts: Any, k: int, number: int) -> tuple[float, float]:
        h = float((ts[k] - ts[k - 1]) / (self.counts[k] - self.counts[k - 1]))
        return float(ts[k - 1] + (number - self.counts[k - 1]) * h), h

    def solve(self, model: Model, y0: Any, ts: Any, loop: Any) -> tuple[Any, State]:
        ys, k = np.empty((len(ts), len(y0)), y0.dtype), 1
        ys[0], state = y0, self.method.start(model, float(ts[0]), y0)
        watch = Watch(float(ts[0]), y0, float(ts[-1]))
        for number in loop(range(self.counts[-1])):
            t, h = self._locate(ts, k, number)
            y, switches = state[0], count_switches()
            state = self.method.step(model, number, t, h, state)
            if count_switches(state[0]) > switches and model.diffusion is None:
                watch.check(model, t, y, t + h, state[0])
            require_finite(state[0], t + h, TOO_COARSE)
            if number + 1 == self.counts[k]:
                ys[k] = state[0]
                k += 1
        return ys, state

    def steps(self, model: Model, y: Any, ts: Any, loop: Any) -> Iterator[Any]:
        watch = Watch(float(ts[0]), y, float(ts[1]))
        for number in loop(range(self.counts[1])):
            (t, h), switches = self._locate(ts, 1, number), count_switches()
            stages = self.method.stages(model, t, h, y)
            new = combine(y, self.method.weights, stages)
            if count_switches(stages) > switches:
                watch.check(model, t, y, t + h, new)
            require_finite(new, t + h, TOO_COARSE)
            yield t, h, y, stages, t + h, new
            y = new

    def retrace(self, model: Model, ts: Any, k: int, state: State, still: Model) -> Iterator[Step]:
        for number in range(self.counts[k] - 1, self.counts[k - 1] - 1, -1):
            t, h = self._locate(ts, k, number)
            state = self.method.undo(model, number, t, h, state)
            require_finite(state[0], t, UNSTABLE)
            yield number, t, h, state


class Adaptive:
    """Keeps the errors of each step and of its derivative within the tolerances. Its choices have no derivative."""

    def __init__(self, method: Explicit, shape: Any, dt: Any, rtol: Any, atol: Any, max_steps: int) -> None:
        self.method, self.max_steps = method, max_steps
        self.dt = None if dt is None else positive("dt", dt)
        self.rtol = ad.stop_gradient(float(rtol))
        self.atol = ad.stop_gradient(np.broadcast_to(np.asarray(atol, np.float64), shape).flatten())
        if not (self.rtol >= 0 and np.all(self.atol >= 0) and np.all(self.atol + self.rtol > 0)):
            raise ValueError("rtol and atol must not be negative, and not both zero")

    def _squares(self, change: Any, size: Any) -> float:
        """The sum of the squares of a change, in units of the tolerance for a state of this size."""
        scaled = np.abs(change) / (self.atol + self.rtol * size + 1e-150)
        return float(np.sum(scaled * scaled))

    def _attempt(self, model: Model, t: float, h: float, y: Any) -> tuple[Any, ...]:
        """A step's stages and new state, the mean square errors of that and of its derivative, whether a part of the
        state rests, and whether the slope may have jumped."""
        method, switches = self.method, count_switches()
        stages = method.stages(model, t, h, y)
        may_jump = count_switches(stages) > switches
        new, miss = method.outcome(y, stages)
        slopes, slope_miss, (start, end, miss) = probe(new), probe(miss), ad.stop_gradient((y, new, miss))
        floor = FLOOR * np.max(np.abs(slopes), initial=0)
        # A state that is not finite makes the error NaN.
        error = self._squares(miss + 0 * end, np.maximum(np.abs(start), np.abs(end)))
        slope_error = ad.stop_gradient(self._squares(slope_miss, np.abs(slopes) + floor))
        rests, count = np.min(np.abs(end - start), initial=1) == 0, max(len(y), 1)
        return stages, new, error / count, slope_error / count, rests, may_jump

    def _accepted(self, attempt: Any, t: float, end: float, y: Any, loop: Any, advice: str) -> Any:
        """The steps from `t` to `end`, each as (t, h, y, stages, the time and the state after it, may_jump)."""
        now, goal, growth = ad.stop_gradient(t), ad.stop_gradient(end), MOST_GROWTH
        span = abs(goal - now)
        size = max(FIRST * span, 1e-12 * abs(now)) if self.dt is None else self.dt
        for count in loop(itertools.count()):
            is_last = 1.01 * size >= abs(goal - now)
            h = end - t if is_last else size if goal > now else -size
            stages, new, error, slope_error, rests, may_jump = attempt(t, h, y)
            size, longest = abs(ad.stop_gradient(h)), math.inf
            if not slope_error < math.inf:
                longest = AT_REST * span if rests else longest
            elif slope_error > error and size > FINEST * (span + abs(now)):
                error = slope_error
            if error <= 1:
                after = end if is_last else t + h
                yield t, h, y, stages, after, new, may_jump
                t, y, now = after, new, ad.stop_gradient(after)
            factor = SAFETY * math.pow(error + 1e-20, -0.5 / self.method.order) if error < math.inf else 0.0
            size = min(size * min(max(factor, MOST_SHRINKING), growth), max(longest, 1e-12 * abs(now)))
            growth = MOST_GROWTH if error <= 1 else 1.0
            if now == goal:
                break
            if size <= RESOLUTION * abs(now) + 1e-300:
                cause = "the step size has collapsed" if error < math.inf else "the state turns NaN or infinite"
                raise SolverError(f"{cause} at t = {now:.6g}", advice)
            if count + 1 >= self.max_steps:
                problem = f"the step size is {size:.3g} at t = {now:.6g}, and max_steps = {self.max_steps} are used up"
                raise SolverError(problem, advice)

    def steps(self, model: Model, y0: Any, ts: Any, loop: Any) -> Iterator[Any]:
        """If the span is empty and its times are active, they go beyond it, since the first one has their slopes."""
        start, end = float(ts[0]), float(ts[-1])
        if is_same(start, end):
            if not ad.is_active(ts):
                return
            end = ad.stop_gradient(start + max(BEYOND, 1e-9 * abs(start)))
        watch = Watch(start, y0, end)
        for t, h, y, stages, after, new, may_jump in self._accepted(
            lambda t, h, y: self._attempt(model, t, h, y), start, end, y0, loop, BLOW_UP
        ):
            if may_jump:
                watch.check(model, t, y, after, new)
            yield t, h, y, stages, after, new

    def solve(self, model: Model, y0: Any, ts: Any, loop: Any) -> tuple[Any, State]:
        ys, k, times = np.empty((len(ts), len(y0)), y0.dtype), 1, ad.stop_gradient(ts)
        ys[:] = y0
        for t, h, y, stages, after, _ in self.steps(model, y0, ts, loop):
            reached = ad.stop_gradient(after)
            while k < len(ts) and (times[k] <= reached if times[-1] >= times[0] else times[k] >= reached):
                ys[k] = self.method.interpolate(y, stages, float(ts[k] - t) / h)
                k += 1
            if k == len(ts):
                break
        return ys, (ys[-1].copy(),)

    def retrace(self, model: Model, ts: Any, k: int, state: State, still: Model) -> Iterator[Step]:
        """No derivative is around the way back, so each attempt has one of its own, for the sake of its probes."""
        start, end = float(ts[k]), float(ts[k - 1])
        if is_same(start, end):
            return

        def attempt(t: float, h: float, y: Any) -> Any:
            return ad.jvp(lambda model, y: self._attempt(model, t, h, y), (model, y), (still, 0 * y))[0]

        for _, h, _, _, t, y, _ in self._accepted(attempt, start, end, state[0], taped, UNSTABLE):
            yield 0, t, -h, (y,)


def taped(steps: Any) -> Any:
    """The `loop` of a solve without checkpoints."""
    return steps

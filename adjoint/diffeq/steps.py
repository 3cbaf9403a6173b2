"""Step size control: steps on a grid, or as long as an error estimate allows.

A solver's `solve` gives the states at `ts` and the method's last state, of which the solution is the first part. Its
`retrace` goes back from `ts[k]` to `ts[k - 1]`, and gives the (number, t, h, state) at which each step starts.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

import adjoint as ad
from adjoint.diffeq.model import Model, SolverError, positive, require_finite
from adjoint.diffeq.runge_kutta import Explicit, State, combine

Step = tuple[int, float, float, State]

# By what fraction of dt an interval may outgrow a whole number of steps, since times are rounded.
SLACK = 1e-3
# What share of the step that the error estimate allows is tried, and by how much a step may differ from the last.
SAFETY, MOST_SHRINKING, MOST_GROWTH = 0.9, 0.2, 10.0
# A step that is no larger than this fraction of the time makes no progress worth the name.
RESOLUTION = 1e-15
# The largest step, as a share of the span, while the state is still at rest. Its derivatives need not be, and the error
# estimate knows nothing of them.
AT_REST = 1 / 256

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
            steps = abs(float(ts[k] - ts[k - 1])) / dt
            if steps * RESOLUTION > 1:
                raise ValueError(f"dt = {dt:.6g} is too small to get from t = {ts[k - 1]:.6g} to t = {ts[k]:.6g}")
            self.counts[k] = self.counts[k - 1] + max(math.ceil(steps - SLACK), 1)

    def _locate(self, ts: Any, k: int, number: int) -> tuple[float, float]:
        h = float((ts[k] - ts[k - 1]) / (self.counts[k] - self.counts[k - 1]))
        return float(ts[k - 1] + (number - self.counts[k - 1]) * h), h

    def solve(self, model: Model, y0: Any, ts: Any, loop: Any) -> tuple[Any, State]:
        ys, k = np.empty((len(ts), len(y0)), y0.dtype), 1
        ys[0], state = y0, self.method.start(model, float(ts[0]), y0)
        for number in loop(range(self.counts[-1])):
            t, h = self._locate(ts, k, number)
            state = self.method.step(model, number, t, h, state)
            require_finite(state[0], t + h, TOO_COARSE)
            if number + 1 == self.counts[k]:
                ys[k] = state[0]
                k += 1
        return ys, state

    def retrace(self, model: Model, ts: Any, k: int, state: State) -> Iterator[Step]:
        for number in range(self.counts[k] - 1, self.counts[k - 1] - 1, -1):
            t, h = self._locate(ts, k, number)
            state = self.method.undo(model, number, t, h, state)
            require_finite(state[0], t, UNSTABLE)
            yield number, t, h, state


class Adaptive:
    """Keeps each step's error estimate within the tolerances. The choice of steps has no derivative."""

    def __init__(self, method: Explicit, shape: Any, dt: Any, rtol: Any, atol: Any, max_steps: int) -> None:
        self.method, self.max_steps = method, max_steps
        self.dt = None if dt is None else positive("dt", dt)
        self.rtol = ad.stop_gradient(float(rtol))
        self.atol = ad.stop_gradient(np.broadcast_to(np.asarray(atol, np.float64), shape).flatten())
        if not (self.rtol >= 0 and np.all(self.atol >= 0) and np.all(self.atol + self.rtol > 0)):
            raise ValueError("rtol and atol must not be negative, and not both zero")

    def _norm(self, change: Any, y: Any, other: Any) -> float:
        """The root mean square of a change, in units of the tolerance."""
        scaled = np.abs(change) / (self.atol + self.rtol * np.maximum(np.abs(y), np.abs(other)).astype(float) + 1e-150)
        return ad.stop_gradient(math.sqrt(np.sum(scaled * scaled) / max(len(y), 1)))  # type: ignore[no-any-return]

    def _first_size(self, model: Model, t: float, y: Any, span: float) -> float:
        """A step that changes the state by a hundredth, unless it or its slope is too small to say."""
        if self.dt is not None:
            return self.dt
        size, speed = self._norm(y, y, y), self._norm(model.slope(t, y.copy()), y, y)
        guess = 0.01 * size / speed if size > 1e-5 and 1e-5 < speed < math.inf else 1e-6 * span
        return ad.stop_gradient(max(min(guess, 0.01 * span), 1e-12 * abs(t)))  # type: ignore[no-any-return]

    def _accepted(self, model: Model, t: float, end: float, y: Any, loop: Any, advice: str) -> Iterator[Any]:
        """The steps from `t` to `end`, each as (t, h, y, stages, the time and the state after it)."""
        if t == end:
            return
        method, size, growth = self.method, self._first_size(model, t, y, abs(end - t)), MOST_GROWTH
        first, longest = y, AT_REST * abs(end - t)
        for count in loop(itertools.count()):
            is_last = 1.01 * size >= abs(end - t)
            h = end - t if is_last else size if end > t else -size
            stages = method.stages(model, t, h, y)
            new = combine(y, method.weights, stages)
            error = self._norm(combine(np.zeros_like(y), method.error, stages), y, new)
            error = error if np.isfinite(new).all() else math.nan
            if error <= 1:
                after = end if is_last else t + h
                yield t, h, y, stages, after, new
                t, y = after, new
                if longest < math.inf and self._norm(y - first, y, first) > 1:
                    longest = math.inf
            factor = SAFETY * (error + 1e-10) ** (-1 / method.order) if error < math.inf else 0.0
            size = ad.stop_gradient(abs(h) * min(max(factor, MOST_SHRINKING), growth))
            size = ad.stop_gradient(min(size, max(longest, 1e-12 * abs(t))))
            growth = MOST_GROWTH if error <= 1 else 1.0
            if t == end:
                break
            if size <= RESOLUTION * abs(t) + 1e-300:
                cause = "the step size has collapsed" if error < math.inf else "the state turns NaN or infinite"
                raise SolverError(f"{cause} at t = {t:.6g}", advice)
            if count + 1 >= self.max_steps:
                problem = f"the step size is {size:.3g} at t = {t:.6g}, and max_steps = {self.max_steps} are used up"
                raise SolverError(problem, advice)

    def solve(self, model: Model, y0: Any, ts: Any, loop: Any) -> tuple[Any, State]:
        ys, k = np.empty((len(ts), len(y0)), y0.dtype), 0
        while k < len(ts) and ts[k] == ts[0]:
            ys[k] = y0
            k += 1
        for t, h, y, stages, after, _ in self._accepted(model, float(ts[0]), float(ts[-1]), y0, loop, BLOW_UP):
            while k < len(ts) and (ts[k] <= after if h > 0 else ts[k] >= after):
                ys[k] = self.method.interpolate(y, stages, float(ts[k] - t) / h)
                k += 1
        return ys, (ys[-1].copy(),)

    def retrace(self, model: Model, ts: Any, k: int, state: State) -> Iterator[Step]:
        for _, h, _, _, t, y in self._accepted(model, float(ts[k]), float(ts[k - 1]), state[0], taped, UNSTABLE):
            yield 0, t, -h, (y,)


def taped(steps: Any) -> Any:
    """The `loop` of a solve without checkpoints."""
    return steps

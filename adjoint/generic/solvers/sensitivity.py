"""Integrates the sensitivity equation of an initial value problem, with error control of its own.

Time is cut into panels. On each, plain calls give the solution at the nodes of a collocation method, and the right-hand
side is recorded there once. The implicit function theorem, applied to the collocation equations, then gives the nodes
their derivatives in every mode and order. A panel is accepted if it resolves both the solution and its probes.
"""

from __future__ import annotations

import bisect
import math
import operator
import warnings
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import integrate

from adjoint.generic.core.calls import call
from adjoint.generic.core.recording import depth
from adjoint.generic.core.refusals import refuse
from adjoint.generic.core.slots import attach, copy_of, is_active, slots_of
from adjoint.generic.core.tables import kernels
from adjoint.generic.solvers.breaks import find_jump, find_kink
from adjoint.generic.solvers.callbacks import Callbacks, Unrecorded
from adjoint.generic.solvers.implicit import newton_steps
from adjoint.generic.solvers.inverses import LargeInverse
from adjoint.generic.solvers.linearization import Linearization, unrewritten
from adjoint.generic.solvers.probes import probed, probes_of
from adjoint.generic.solvers.trajectories import Trajectory, collocation
from adjoint.generic.solvers.vectors import gathered, joined, split
from adjoint.support.errors import UnsupportedError

# The tolerance bounds the last coefficient of a panel's polynomial. The error is far smaller, above all at its end.
_MARGIN, _LOOSEST, _TIGHTEST = 100, 1e-5, 1e-8
# The plain solutions have this share of the tolerance, so that their noise does not narrow the panels.
_NOISE = 0.003
# Up to so many unknowns, a panel has the most nodes; and up to so many, its equations are a dense matrix.
_SMALL, _DENSE = 8, 32
# A defect in the slope at a panel's start counts for this share of the panel.
_DEFECT_SHARE = 0.1
_MOST_REJECTIONS = 60
# In a stiff system, an error below `atol` in one element may be a large one in the Jacobian. So each panel that only
# its probes have rejected makes the plain solutions' `atol` smaller by this factor, down to a share of what it was.
_QUIETER, _QUIETEST = 0.5, 1e-7
_SPLIT = "End the integration there, with an event if need be, and go on with another right-hand side."
_UNRESOLVED = (
    "the derivative of this differential equation cannot be resolved: it is infinite, or the equation is too rough",
    "Make the right-hand side smooth. " + _SPLIT,
)


@dataclass
class Equation:
    """`function(t, y)` gives the slopes. The rest is what the user has asked of the solver."""

    function: Any
    is_complex: bool
    rtol: Any
    atol: Any
    max_step: float = np.inf
    # For the plain solutions: options of `odeint` or, with a "method" among them, of `solve_ivp`.
    options: dict[str, Any] = field(default_factory=dict)


def _picard(slopes: Any, rule: Any, t: Any, y: Any, time: Any, order: int) -> Any:
    """The state after a time that is zero but active. Each round of Picard's iteration makes one more order exact."""
    states = [y] * order
    for _ in range(order):
        rates = np.array([slopes(t + time * float(node), state.copy()) for node, state in zip(rule.nodes[1:], states)])
        states = list(y + time * (rule.integral[1:, 1:] @ rates))
    return states[-1]


class Sensitivity:
    """From the float `t` and the real vector `y` to `end`. Slopes between nodes are as exact only if `is_fine`."""

    def __init__(self, callbacks: Callbacks, equation: Equation, t: Any, y: Any, end: float, is_fine: bool) -> None:
        self.callbacks, self.equation, self.size = callbacks, equation, len(y)
        self.start, self.end, self.span, self.is_start_active = copy_of(t), copy_of(end), end - t, is_active(t)
        self.t, self.y = self.start, self._drifted(t, y, self.start)
        stages = 12 if self.size <= _SMALL else 8 if self.size <= _DENSE else 6
        self.rule, self.trajectory = collocation(stages), Trajectory(stages)
        rtol = max(float(np.min(equation.rtol)), 1e-14)
        self.tolerance = min(max(_MARGIN * rtol, _TIGHTEST), _LOOSEST) * (0.05 ** min(depth(), 2) if is_fine else 1.0)
        atol = np.repeat(equation.atol, 1 + equation.is_complex) if np.size(equation.atol) > 1 else equation.atol
        self.atol = np.maximum(np.multiply(atol, min(self.tolerance / rtol, _MARGIN)), 1e-100)
        self.probes = probes_of(self.y, 7 if self.size <= _DENSE else 2)
        self.peaks, self.steepest = np.zeros(len(self.probes)), np.zeros(len(self.probes) + 1)
        # The width of the next panel, and the times ahead at which one must end, each with the next one's start.
        self.width, self.breaks = np.inf, list[tuple[float, float]]()
        # The number of panels before which no hidden jump is looked for, and how many a search in vain adds to that.
        self.is_stiff, self.next_search, self.pause = False, 0, 2
        self.atol_share = 1.0

    def continue_from(self, earlier: Sensitivity) -> None:
        """Take over what was learnt up to this one's start. New probes would bring transients that are long over."""
        self.width, self.is_stiff, self.atol_share = earlier.width, earlier.is_stiff, earlier.atol_share
        if np.allclose(self.y, earlier.y, 1e-2, np.max(self.atol)) and earlier.probes.any():
            self.probes, self.peaks = earlier.probes, earlier.peaks

    def at(self, times: Any) -> Any:
        """The states, a row for each of the times."""
        if self.trajectory.panels and len(times):
            return self.trajectory.at(times)
        rows = [self._drifted(self.t, self.y, t) for t in kernels.method(times, "tolist")()]
        return joined(rows).reshape(len(times), self.size)

    def _drifted(self, start: Any, y: Any, end: Any) -> Any:
        """The state at a time that differs from `start` in its derivatives alone."""
        if not (is_active(start) or is_active(end)):
            return y
        time = call(operator.sub, end, start)
        start = attach(math.nextafter(start, self.end), slots_of(start))
        return call(_picard, unrewritten(self.slopes), collocation(depth()), start, y, time, depth())

    def plain(self, t: float, y: Any, function: Any = None) -> Any:
        function = function or self.equation.function
        if self.equation.is_complex:
            found = np.asarray(function(t, np.array(y).view(complex)), complex)
            return np.broadcast_to(found.ravel(), self.size // 2).copy().view(float)
        found = np.array(function(t, y), float).ravel()
        return found if len(found) == self.size else np.broadcast_to(found, self.size)

    def slopes(self, t: Any, y: Any) -> Any:
        return gathered(self._split_slopes(t, y))

    def _split_slopes(self, t: Any, y: Any) -> list[tuple[Any, Any]]:
        """One slope may stand for all."""
        is_complex = self.equation.is_complex
        found = self.callbacks.again(self.equation.function, t, y.view(complex) if is_complex else y)
        found = split(found, is_complex)
        return [found] * (self.size // len(found[0]))

    def advance(self) -> None:
        """Add all the panels."""
        end, sign, rejections = self.end, np.sign(self.span), 0
        self.width = min(self.width, self.equation.max_step * len(self.rule.nodes) / 2)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            while sign * (end - self.t) > 0:
                stop, resume = self.breaks[0] if self.breaks else (end, end)
                if (left := abs(stop - self.t)) > 1e-13 * abs(stop) + 1e-200:
                    width = left / max(np.ceil(left / self.width - 0.05), 1)
                    goal = stop if width == left else self.t + sign * width
                    if rejections > _MOST_REJECTIONS or abs(goal - self.t) <= 1e-14 * abs(goal):
                        refuse(*_UNRESOLVED)
                    rejections = 0 if self._attempt(goal, rejections) else rejections + 1
                    if self.t != stop:
                        continue
                self.t, self.breaks = resume, self.breaks[1:]

    def _attempt(self, end: float, rejections: int) -> bool:
        """Add the panel up to `end` if it is narrow enough, and choose the next width."""
        width, stages = end - self.t, self.trajectory.stages
        times = self.t + width * self.rule.nodes
        # At a jump, the side that counts is the panel's.
        times[0], times[-1] = math.nextafter(self.t, end), math.nextafter(end, self.t)
        values, error = self._solved(times), np.inf
        if values is not None:
            allowed = self.tolerance * np.abs(values).max(0) + self.atol
            error = np.max(np.abs(self.rule.tail @ values) / allowed)
            # From zero, a singular start looks the same at every scale. So narrow a panel adds nothing to the error.
            is_sliver = self.t == self.start and (rejections >= _MOST_REJECTIONS // 2 or abs(width) < 1e-12 * abs(end))
            if error <= 1 or is_sliver:
                error = max(error * (not is_sliver), self._recorded(end, times, values, allowed, is_sliver))
                self.atol_share = max(self.atol_share * _QUIETER, _QUIETEST) if error > 1 else self.atol_share
        else:
            self.atol_share = 1.0
        factor = 0.85 * (error + 1e-30) ** (-1 / stages) if error < np.inf else 0.0
        if error <= 1:
            is_flat = not np.any(values != values[0]) and not np.any(self.probes)
            widest = min(self.equation.max_step * stages / 2, abs(self.span) / 16 if is_flat else np.inf)
            # An error that is noise does not grow with the width, so the guess is bold.
            grown = abs(width) * min(1.25 * factor, 1.0 if rejections else 5.0)
            self.width = min(max(grown, self.width), widest)
        elif values is not None and self._add_break(times, values):
            self.width = max(1.2 * abs(self.breaks[0][0] - self.t), 0.3 * abs(width))
        else:
            self.width = abs(width) * max(factor if rejections < 2 else min(factor, 0.4), 0.15)
        return bool(error <= 1)

    def _solved(self, times: Any) -> Any:
        """The solution at these times, far more exact than a panel has to be; or None."""
        equation, y = self.equation, self.y.copy()
        atol = _NOISE * self.atol_share * self.atol
        options = {"rtol": max(_NOISE * self.tolerance, 1e-12), "atol": atol, **equation.options}
        self.callbacks.rewind()
        with Unrecorded():
            try:
                if "method" in options:
                    span = times[[0, -1]]
                    values = integrate.solve_ivp(
                        self.plain, span, y, t_eval=times, max_step=equation.max_step, **options
                    )
                    values = np.ascontiguousarray(np.transpose(values.y))
                else:
                    options |= {"tcrit": times[-1:], "hmax": equation.max_step if equation.max_step < np.inf else 0.0}
                    function = self.plain if equation.is_complex or "ml" not in options else equation.function
                    values, report = integrate.odeint(function, y, times, tfirst=True, full_output=True, **options)
                    values = values[: len(times) * report["message"].startswith("Integration successful")]
            except (ArithmeticError, ValueError):
                return None
            if len(values) < len(times) or not np.isfinite(values).all():
                return None
            if self.callbacks.changed:
                self._require_no_memory(times[-1], values[-1])
        return values

    def _require_no_memory(self, t: float, y: Any) -> None:
        later = self.plain(t, y.copy())
        self.callbacks.rewind()
        if not np.allclose(self.plain(t, y.copy()), later, 1e-4, 1e-6 * np.abs(later).max() + np.max(self.atol)):
            refuse(
                "the right-hand side depends on its own earlier calls, so it states no differential equation",
                "Make what it remembers a part of the state. " + _SPLIT,
            )

    def _recorded(self, end: float, times: Any, values: Any, allowed: Any, is_sliver: bool) -> float:
        """The panel's error, as a share of what is allowed. If that is at most 1, the panel is added."""
        rule, count, width = self.rule, len(times), end - self.t
        mixing, start = width * rule.integral, slots_of(self.y)

        def all_slopes(nodes: Any) -> Any:
            points = zip(times.tolist(), nodes.reshape(count, -1))
            return gathered([pair for point in points for pair in self._split_slopes(*point)])

        def residual(nodes: Any, slopes: Any = None) -> Any:
            """Only its derivatives count."""
            sources = slots_of(all_slopes(nodes) if slopes is None else slopes)
            targets = kernels.new_slots(found := np.zeros(len(nodes)))
            kernels.link(targets, slots_of(nodes), 1.0)
            kernels.link(targets.reshape(count, -1), start, -1.0)
            if sources is not None:
                kernels.link(targets.reshape(count, 1, -1)[1:], sources.reshape(count, -1)[1:], -mixing[1:, 1:, None])
            return found

        linearization = Linearization(all_slopes, nodes := values.flatten())
        slopes, forcing = (
            linearization.value.reshape(count, -1),
            probed(linearization.recorded, len(self.probes), count),
        )
        inverse, solve, multiply = self._operators(linearization, mixing)
        probes = solve(self.probes[:, None] + mixing @ forcing)
        sizes = np.abs(probes).max(1)
        peaks = np.maximum(self.peaks, largest := sizes.max(1))
        floors = 1e-3 * largest + 1e-6 * peaks
        allowances = self.tolerance * (sizes + floors[:, None]) + 1e-14 * np.abs(values).max(0) + 1e-300
        error = np.max(np.abs(rule.tail @ probes) / allowances)
        # Unlike the tail, this notices a jump before the first inner node. Stiff elements forget a defect at once.
        rates = np.concatenate([multiply(probes) + forcing, slopes[None]])
        defects = _DEFECT_SHARE * width * (rule.defect @ np.where(np.isfinite(rates), rates, 0.0))
        defects[-1] += _DEFECT_SHARE * (values[-1] - values[0] - mixing[-1, 1:] @ slopes[1:])
        allowances = np.vstack([allowances, allowed])
        if np.any(np.abs(defects) > allowances):
            defects = solve(rule.nodes[:, None] * defects[:, None])[:, -1]
        error = np.max([error, np.max(np.abs(defects) / allowances)])
        error = 1e-6 if is_sliver and np.isfinite(error) else error
        if error <= 1:
            if depth() > 1:
                self._require_smooth(times, np.concatenate([forcing, multiply(np.ones((1, *values.shape)))]))
            moved = newton_steps(residual, nodes, residual(nodes, linearization.value), inverse).reshape(count, -1)
            self.trajectory.panels.append((self.t, end))
            self.trajectory.values.append(moved)
            self.t, self.y, self.probes, self.peaks = float(end), moved[-1], probes[:, -1], peaks
        return float(error) if error == error else np.inf

    def _operators(self, linearization: Linearization, mixing: Any) -> tuple[Any, Any, Any]:
        """The inverse of the panel's equations; and what applies that, or the slopes' Jacobian, to several tangents."""
        count = len(mixing)
        if self.size <= _DENSE or not linearization.goes_forward:
            blocks = linearization.dense(count)
            # The first node's slopes enter no equation, and may be infinite.
            blocks[0][~np.isfinite(blocks[0])] = 0.0
            coupling = (mixing[:, None, :, None] * blocks.transpose(1, 0, 2)).reshape(linearization.size, -1)
            try:
                matrix = np.linalg.inv(np.eye(len(coupling)) - coupling)
            except np.linalg.LinAlgError:
                matrix = coupling * np.nan
            return (
                matrix[None],
                lambda rows: (rows.reshape(len(rows), -1) @ matrix.T).reshape(rows.shape),
                lambda rows: (blocks @ rows[..., None])[..., 0],
            )
        inverse = LargeInverse(linearization.segment, UnsupportedError(*_UNRESOLVED), mixing)
        if self.is_stiff:
            inverse.factorize()

        def each(operator: Any, rows: Any) -> Any:
            found = np.reshape([operator(row.ravel(), True) for row in rows], rows.shape)
            self.is_stiff = inverse.factors is not None
            return found

        return inverse, lambda rows: each(inverse, rows), lambda rows: each(linearization.segment.apply, rows)

    def _require_smooth(self, times: Any, partials: Any) -> None:
        """A narrow panel may have crossed a jump of the right-hand side's partial derivatives."""
        self.steepest = np.maximum(self.steepest, np.abs(partials).max((1, 2)))
        is_narrow = abs(times[-1] - times[0]) < 1e-2 * abs(self.span) < 1e4 * abs(times[0] - self.start)
        if is_narrow and np.any(np.abs(self.rule.defect @ partials).max(1) > 0.02 * self.steepest):
            refuse("the right-hand side has a kink on the way, so the solution has no second derivative here", _SPLIT)

    def _add_break(self, times: Any, values: Any) -> bool:
        """Look for a jump or kink in a panel that was rejected, and have panels end there."""
        sign = np.sign(self.span)

        def state(t: float) -> Any:
            k = min(max(bisect.bisect(sign * times, sign * t), 1), len(times) - 1)
            return values[k - 1] + (t - times[k - 1]) / (times[k] - times[k - 1]) * (values[k] - values[k - 1])

        with Unrecorded():
            slopes = np.array([self.plain(t, y.copy()) for t, y in zip(times.tolist(), values)])
            jump = find_jump(lambda t: self.plain(t, state(t)), times, slopes)
        if jump is None:
            return self._add_kink(times[0], times[-1], values[0]) or self._add_hidden_jump(times, values[0])
        *ends, element = jump
        with Unrecorded():
            size = abs(np.subtract(*(self.plain(t, state(t))[element] for t in ends)))
        near = state(ends[0]) + 1e-7 * (np.abs(values).max(0)) * np.cos(np.arange(self.size))
        with self.callbacks.nudged(self.equation.function) as function:
            sides = [self.plain(t, near.copy(), function)[element] for t in ends] if function else [0, 0]
        if abs(sides[1] - sides[0]) > 0.5 * size:
            self.breaks.insert(0, (ends[0], ends[1]))
            return True
        # A state may start on the edge of a jump, as one at rest does under friction.
        is_passed = self.is_start_active or (ends[0] - self.start) / self.span > 1e-9
        # In an element that is zero, rounding alone makes jumps.
        scale = (np.abs(values).max(0) + self.atol)[element]
        if is_passed and size * abs(self.span) > 1e-4 * scale:
            refuse(
                f"the right-hand side jumps near t = {ends[0]:.6g}, at a time that depends on the state or on an "
                "active value, which the sensitivity equation does not allow for",
                _SPLIT,
            )
        return False

    def _add_kink(self, low: float, high: float, y: Any) -> bool:
        """A kink that moves is no break for second derivatives, which `_require_smooth` has to refuse."""
        try:
            with Unrecorded():
                kink = find_kink(lambda t: self.plain(t, y.copy()), low, high)
            if kink is None or not 1e-5 < (kink - low) / (high - low) < 1 - 1e-5:
                return False
            if depth() > 1:
                with self.callbacks.nudged(self.equation.function) as function:
                    moved = function and find_kink(lambda t: self.plain(t, y * (1 + 1e-7), function), low, high)
                if moved is None or abs(moved - kink) > 1e-10 * abs(self.span):
                    return False
        except (ArithmeticError, ValueError):
            return False
        self.breaks.insert(0, (float(kink), float(kink)))
        return True

    def _add_hidden_jump(self, times: Any, y: Any) -> bool:
        """One that only a change of the active values shows, as at a knot of a spline or a pulse of height zero."""
        # The search is slow, so it waits until narrower panels have not helped.
        if abs(times[-1] - times[0]) > 0.02 * abs(self.span) or len(self.trajectory.panels) < self.next_search:
            return False
        self.next_search, self.pause = len(self.trajectory.panels) + self.pause, 2 * self.pause
        try:
            with self.callbacks.nudged(self.equation.function) as function:
                if function is None:
                    return False
                ends = find_jump(
                    lambda t: self.plain(t, y.copy(), function) - self.plain(t, y.copy()),
                    times,
                    np.array([self.plain(t, y.copy(), function) - self.plain(t, y.copy()) for t in times.tolist()]),
                )
                if ends is None:
                    return False
                own, moved = (
                    np.diff([self.plain(t, y.copy(), f)[ends[2]] for t in ends[:2]]) for f in (None, function)
                )
        except (ArithmeticError, ValueError):
            return False
        # A jump that the function has anyway may be one that moves.
        if not abs(own) < 1e-3 * abs(moved):
            return False
        self.breaks.insert(0, ends[:2])
        self.next_search, self.pause = len(self.trajectory.panels) + 2, 2
        return True

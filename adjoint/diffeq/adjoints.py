"""The three ways to differentiate a solve.

`direct` and `checkpoint` differentiate the solver's own loop. `backsolve` keeps nothing of it: it solves backwards
from each output, and differentiates each step at the state that it finds there.
"""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np

import adjoint as ad
from adjoint.diffeq.model import Model
from adjoint.diffeq.steps import taped
from adjoint.diffeq.switches import Watch
from adjoint.runtime.derivatives.probes import count_switches

# By what share of the state's size the way back may miss the start of an interval without a warning.
ASTRAY = 0.2
_UNRELIABLE = (
    'solving backwards missed the state at t = {:.6g}, so the gradient is unreliable; use adjoint="checkpoint"'
)


def loop_for(adjoint: str) -> Any:
    """What marks the loop over the steps, where that is differentiated."""
    if adjoint not in ("direct", "checkpoint", "backsolve"):
        raise ValueError(f"adjoint must be 'direct', 'checkpoint' or 'backsolve', not {adjoint!r}")
    return taped if adjoint == "direct" else ad.checkpointed


def solve(solver: Any, model: Model, y0: Any, ts: Any, adjoint: str) -> Any:
    if adjoint == "backsolve":
        timed = ad.is_active(ts)
        if timed and model.diffusion is not None:
            raise ad.UnsupportedError(
                'adjoint="backsolve" has no derivative for the times of a stochastic equation',
                'Use adjoint="checkpoint", or wrap ts in adjoint.stop_gradient.',
            )
        ys = _backsolved(model, y0, ts, solver=solver, timed=timed)
    else:
        ys, _ = solver.solve(model, y0, ts, loop_for(adjoint))
    return ys if len(model.shape) == 1 else ys.reshape((len(ts), *model.shape))


@ad.custom_vjp(lambda value, cotangent: (0.0, cotangent), lambda cotangent, _: (cotangent, None))
def _seed(value: Any, cotangent: Any) -> float:
    """A number whose gradient for a structure is `cotangent`. With it, `grad` pulls back any cotangent."""
    return 0.0


def _pull_back(function: Any, model: Model, state: Any, d_model: Any, d_result: Any) -> Any:
    """The cotangents of the arguments of `function(model, state)`, and whether it compares anything active.

    That of the model is added to `d_model`.
    """

    def seeded(model: Model, state: Any) -> Any:
        switches = count_switches()
        result = function(model, state)
        may_jump = count_switches(result[0]) > switches
        return _seed((model, result), (d_model, d_result)), may_jump

    cotangents, may_jump = ad.grad(seeded, (0, 1), has_aux=True)(model, state)
    return *cotangents, may_jump


def _forward(model: Model, y0: Any, ts: Any, *, solver: Any, timed: bool) -> Any:
    ys, state = solver.solve(model, y0, ts, taped)
    return ys, (solver, timed, model, ts, ys, state)


def _warn_if_astray(found: Any, start: Any, end: Any, t: float) -> None:
    if np.sum(np.abs(found - start)) > ASTRAY * np.sum(np.abs(start) + np.abs(end)):
        warnings.warn(_UNRELIABLE.format(t), RuntimeWarning, stacklevel=1)


def _reverse(saved: Any, d_ys: Any) -> Any:
    solver, timed, model, ts, ys, state = saved
    method = solver.method
    d_model, d_state = ad.grad(lambda model, state: 0.0, (0, 1))(model, state)
    still, watch = d_model, Watch(float(ts[-1]), ys[-1], float(ts[0]))
    for k in range(len(ts) - 1, 0, -1):
        state, d_state = (ys[k].copy(), *state[1:]), (d_state[0] + d_ys[k], *d_state[1:])
        for number, t, h, before in solver.retrace(model, ts, k, state, still):
            d_model, d_state, may_jump = _pull_back(
                lambda m, s: method.step(m, number, t, h, s), model, before, d_model, d_state
            )
            if may_jump and model.diffusion is None:
                watch.check(model, t + h, state[0], t, before[0])
            state = before
        _warn_if_astray(state[0], ys[k - 1], ys[k], float(ts[k - 1]))
    d_model, d_y0, _ = _pull_back(lambda m, y: method.start(m, float(ts[0]), y), model, ys[0].copy(), d_model, d_state)
    d_ts = np.zeros(len(ts))
    if timed:
        for k in range(len(ts)):
            d_ts[k] = np.vdot(d_ys[k] if k else -d_y0, model.slope(float(ts[k]), ys[k].copy())).real
    return d_model, d_y0 + d_ys[0], d_ts


def _tangent(args: Any, tangents: Any, *, solver: Any, timed: bool) -> Any:
    """Forward mode needs no memory, and so has nothing to gain from solving backwards."""
    return ad.jvp(lambda model, y0, ts: solver.solve(model, y0, ts, taped)[0], args, tangents)


@ad.custom_jvp(_tangent)
@ad.custom_vjp(_forward, _reverse)
def _backsolved(model: Model, y0: Any, ts: Any, *, solver: Any, timed: bool) -> Any:
    return solver.solve(model, y0, ts, taped)[0]

"""`sdeint`, and its methods. Each gives the state after a step from the state before it and the Brownian increments."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

import adjoint as ad
from adjoint.diffeq.adjoints import solve
from adjoint.diffeq.model import Model, prepare
from adjoint.diffeq.noise import Brownian
from adjoint.diffeq.runge_kutta import State
from adjoint.diffeq.steps import Fixed


class Method:
    """`sources` is the number of Brownian motions for general noise, and None for diagonal noise."""

    def __init__(self, brownian: Brownian, sources: int | None) -> None:
        self.brownian, self.sources = brownian, sources

    def shock(self, g: Any, dw: Any) -> Any:
        return g * dw if self.sources is None else np.sum(g * dw, axis=1)

    def increments(self, number: int, h: float, y: Any) -> Any:
        return self.brownian.increments(number, h).astype(y.real.dtype)

    def advance(self, model: Model, t: float, h: float, dw: Any, state: State) -> State:
        raise NotImplementedError

    def start(self, model: Model, t: float, y: Any) -> State:
        return (y,)

    def step(self, model: Model, number: int, t: float, h: float, state: State) -> State:
        return self.advance(model, t, h, self.increments(number, h, state[0]), state)

    def undo(self, model: Model, number: int, t: float, h: float, state: State) -> State:
        """A Stratonovich equation reads the same backwards."""
        return self.advance(model, t + h, -h, -self.increments(number, h, state[0]), state)


class Euler(Method):
    def change(self, model: Model, t: float, h: float, dw: Any, y: Any, g: Any) -> Any:
        return h * model.slope(t, y) + self.shock(g, dw)

    def advance(self, model: Model, t: float, h: float, dw: Any, state: State) -> State:
        [y] = state
        return (y + self.change(model, t, h, dw, y, model.noise(t, y, self.sources)),)

    def undo(self, model: Model, number: int, t: float, h: float, state: State) -> State:
        """An Itô step takes the diffusion where it starts, which is a shock away from here.

        The derivative along the shock makes up for that. Its mean is the drift that Itô's rule adds on the way back:
        for diagonal noise g[i] * dg[i]/dy[i], whatever else g[i] depends on.
        """
        [y], dw = state, self.increments(number, h, state[0])
        g = model.noise(t, y, self.sources)
        _, correction = ad.jvp(lambda y: model.noise(t, y, self.sources), (y,), (self.shock(g, dw),))
        return (y - self.change(model, t, h, dw, y, g) + self.shock(correction, dw),)


class Milstein(Euler):
    def change(self, model: Model, t: float, h: float, dw: Any, y: Any, g: Any) -> Any:
        """Where g[i] depends on other entries than y[i], their terms have mean zero, so the limit is still right."""
        _, correction = ad.jvp(lambda y: model.noise(t, y, None), (y,), (0.5 * g * (dw * dw - h),))
        return h * model.slope(t, y) + g * dw + correction


class EulerHeun(Method):
    def advance(self, model: Model, t: float, h: float, dw: Any, state: State) -> State:
        [y] = state
        first = self.shock(model.noise(t, y, self.sources), dw)
        second = self.shock(model.noise(t + h, y + first, self.sources), dw)
        return (y + h * model.slope(t, y) + 0.5 * (first + second),)


class ReversibleHeun(Method):
    """By Kidger, Foster, Li and Lyons (2021). The state is y, a second estimate z, and the drift and diffusion at z."""

    def start(self, model: Model, t: float, y: Any) -> State:
        return y, y.copy(), model.slope(t, y), model.noise(t, y, self.sources)

    def advance(self, model: Model, t: float, h: float, dw: Any, state: State) -> State:
        y, z, f, g = state
        z = 2 * y - z + h * f + self.shock(g, dw)
        next_f, next_g = model.slope(t + h, z), model.noise(t + h, z, self.sources)
        return y + 0.5 * (h * (f + next_f) + self.shock(g + next_g, dw)), z, next_f, next_g


# The first for each calculus is its default.
METHODS = (
    ("euler", "ito", Euler),
    ("milstein", "ito", Milstein),
    ("euler_heun", "stratonovich", EulerHeun),
    ("reversible_heun", "stratonovich", ReversibleHeun),
)


def _method(method: str | None, calculus: str, noise: str) -> type[Method]:
    if calculus not in ("ito", "stratonovich"):
        raise ValueError(f"calculus must be 'ito' or 'stratonovich', not {calculus!r}")
    if noise not in ("diagonal", "general"):
        raise ValueError(f"noise must be 'diagonal' or 'general', not {noise!r}")
    if method == "milstein" and noise == "general":
        raise ValueError("the method 'milstein' needs diagonal noise; for general noise use 'euler'")
    for name, solves, cls in METHODS:
        if name == method or method is None and solves == calculus:
            if solves != calculus:
                raise ValueError(f"the method {name!r} is for calculus={solves!r}, not for calculus={calculus!r}")
            return cls
    raise ValueError(f"method must be 'euler', 'milstein', 'euler_heun' or 'reversible_heun', not {method!r}")


def _count_sources(model: Model, t: float, y: Any) -> int:
    shape = model.call(model.diffusion, t, y.copy()).shape
    if len(shape) != len(model.shape) + 1:
        raise ValueError(
            f"the diffusion, with general noise, must return the shape of the state, {model.shape}, and then an axis "
            f"of Brownian motions, but at t = {t:.6g} it returns {shape}"
        )
    return int(shape[-1])


def sdeint(
    drift: Callable[..., Any],
    diffusion: Callable[..., Any],
    y0: Any,
    ts: Any,
    args: Any = (),
    dt: float = 0.01,
    seed: int = 0,
    calculus: str = "ito",
    noise: str = "diagonal",
    method: str | None = None,
    adjoint: str = "checkpoint",
) -> Any:
    """Solve `dy = drift(t, y, *args) dt + diffusion(t, y, *args) dW` for one path, which `seed` and the steps fix.

    With `"diagonal"` noise, each entry of the state has its own Brownian motion, and the diffusion has the state's
    shape. With `"general"` noise it has one more axis, along which lie the Brownian motions that all entries share.
    The methods are `"euler"` and `"milstein"` for `"ito"` calculus, and `"euler_heun"` and `"reversible_heun"` for
    `"stratonovich"`. The result, `dt` and `adjoint` are as for `odeint`.
    """
    cls = _method(method, calculus, noise)
    if not callable(diffusion):
        raise TypeError("the diffusion must be a function; for an equation without one, use odeint")
    model, y, times = prepare(drift, diffusion, y0, ts, args)
    if times[-1] < times[0]:
        raise ValueError("ts must be sorted in increasing order for a stochastic equation")
    sources = _count_sources(model, float(times[0]), y) if noise == "general" else None
    scheme = cls(Brownian(seed, len(y) if sources is None else sources), sources)
    return solve(Fixed(scheme, times, dt), model, y, times, adjoint)

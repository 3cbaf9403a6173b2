"""SciPy's solvers of initial value problems. They give the values, and the sensitivity equation the derivatives."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
import scipy
from scipy import integrate

from adjoint.generic.core.calls import call, from_source
from adjoint.generic.core.recording import at_depth, thread
from adjoint.generic.core.refusals import here
from adjoint.generic.core.slots import attach, is_active, slots_of
from adjoint.generic.core.tables import handles, handles_each
from adjoint.generic.solvers.callbacks import Callbacks
from adjoint.generic.solvers.entries import arguments_of, finishes
from adjoint.generic.solvers.implicit import follow
from adjoint.generic.solvers.sensitivity import Equation, Sensitivity
from adjoint.generic.solvers.trajectories import Trajectory
from adjoint.generic.solvers.vectors import as_vector, joined, shaped_like, unknown_slots, with_derivatives
from adjoint.support.suspicion import suspect

_ODEINT_TOLERANCE = 1.49012e-8
# As a share of an element's peak. Past this, the slope of SciPy's values is mostly more than 1% off the exact one.
_LARGEST_ERROR = 1e-3
# LSODA keeps a dense Jacobian, so larger systems are solved again by the user's own method.
_MOST_FOR_LSODA = 150
# Before this version, all integrations by LSODA share their state.
_IS_LSODA_SHARED = np.lib.NumpyVersion(scipy.__version__) < "1.17.0"
# While a derivative is taken, an interpolant has its trajectory under this name, and so counts as active.
_TRAJECTORY = "_adjoint_trajectory"


def _with_arguments(function: Any, args: Any, is_vectorized: bool = False) -> Any:
    if is_vectorized:
        return lambda t, y: function(t, y[:, None], *args)
    return (lambda t, y: function(t, y, *args)) if len(args) else function


def _float(t: Any) -> Any:
    return shaped_like(0.0, as_vector(t))


def _solved(
    callbacks: Callbacks, equation: Equation, t0: Any, y0: Any, end: Any, is_fine: bool, key: Any = None
) -> Any:
    """The sensitivity up to the time `end`. A solver that is stepped by hand is the `key` of its earlier one."""
    t0, notes = _float(t0), thread.recording.notes
    sensitivity = Sensitivity(callbacks, equation, t0, as_vector(y0, equation.is_complex), float(end), is_fine)
    if key is not None:
        _, earlier = notes.get((Sensitivity, id(key)), (None, None))
        if earlier and earlier.t == t0 and earlier.size == sensitivity.size:
            sensitivity.continue_from(earlier)
        notes[Sensitivity, id(key)] = key, sensitivity
    sensitivity.advance()
    return sensitivity


def _check_accuracy(sensitivity: Sensitivity, exact: Any, found: Any) -> None:
    """The slope of a solver's error is ten times the error itself, or more, so a small one already matters."""
    errors = np.abs(found - exact).max(0, initial=0) - 100 * np.max(sensitivity.equation.atol)
    if np.any(errors > 0):
        peaks = np.abs(np.vstack([found, exact, *sensitivity.trajectory.values])).max(0)
        if (error := np.max(errors / np.where(peaks > 0, peaks, 1.0))) > _LARGEST_ERROR:
            suspect(
                f"SciPy's solution is {error:.1%} off the exact one, which the derivative belongs to, so its values "
                "have another slope",
                "Give the solver a smaller rtol.",
                here(),
            )


def _states(sensitivity: Sensitivity, times: Any, found: Any) -> Any:
    """A copy of SciPy's states, a row for each time, with their derivatives."""
    rows = sensitivity.at(as_vector(times))
    vector = as_vector(found, sensitivity.equation.is_complex).copy()
    _check_accuracy(sensitivity, rows, vector.reshape(rows.shape))
    return shaped_like(np.asarray(found), attach(vector, slots_of(rows.ravel())))


def _settle(sensitivity: Sensitivity, t: Any, y: Any) -> None:
    sensitivity.callbacks.settle(lambda: sensitivity.slopes(_float(t), as_vector(y, sensitivity.equation.is_complex)))


def _keep(trajectory: Trajectory, *interpolants: Any) -> None:
    for attributes in (interpolant.__dict__ for interpolant in interpolants):
        attributes[_TRAJECTORY] = trajectory
        thread.recording.cleanups.append(functools.partial(attributes.pop, _TRAJECTORY, None))


@finishes(integrate.odeint)
def _odeint(callbacks: Callbacks, result: Any, given: Any) -> Any:
    f, args, found, times = given.func, given.args, result[0] if given.full_output else result, as_vector(given.t)
    if not found.size:
        return result
    function = _with_arguments(f, args) if given.tfirst else lambda t, y: f(y, t, *args)
    rtol, atol = (_ODEINT_TOLERANCE if value is None else value for value in (given.rtol, given.atol))
    equation = Equation(function, False, rtol, atol, given.hmax or np.inf, {"ml": given.ml, "mu": given.mu})
    sensitivity = _solved(callbacks, equation, times[:1], given.y0, times[-1], is_active(times[1:]))
    states = _states(sensitivity, times, found)
    _settle(sensitivity, times[-1:], states[-1])
    return (states, result[1]) if given.full_output else states


def _options(method: Any, y0: Any, given: dict[str, Any]) -> dict[str, Any]:
    """For the plain solutions."""
    name = getattr(method, "__name__", method)
    if np.size(y0) <= _MOST_FOR_LSODA or name == "LSODA":
        return {"ml": given.get("lband"), "mu": given.get("uband")}
    if name not in ("BDF", "Radau"):
        return {"method": "DOP853"}
    return {"method": name} | {key: given[key] for key in ("jac", "jac_sparsity") if key in given and np.isrealobj(y0)}


def _event(sensitivity: Sensitivity, condition: Any, t: Any, y: Any) -> tuple[Any, Any]:
    """The time at which a condition is zero, and the state then, as vectors."""

    def state(time: Any) -> Any:
        return attach(as_vector(y).copy(), slots_of(sensitivity.at(time)[0]))

    def residual(time: Any) -> Any:
        return as_vector(sensitivity.callbacks.again(condition, _float(time), shaped_like(y, state(time))))

    time = follow(residual, np.array([t], float), None)
    return time, state(time)


@finishes(integrate.solve_ivp)
def _solve_ivp(callbacks: Callbacks, result: Any, given: Any) -> Any:
    options, args, (t0, end) = (
        dict(given.options),
        tuple(() if given.args is None else given.args),
        call(list, given.t_span),
    )
    if not np.size(given.y0):
        return result
    if callable(options.get("jac")):
        options["jac"] = _with_arguments(options["jac"], args)
    equation = Equation(
        _with_arguments(given.fun, args, given.vectorized),
        np.iscomplexobj(given.y0),
        options.get("rtol", 1e-3),
        options.get("atol", 1e-6),
        options.get("max_step", np.inf),
        _options(given.method, given.y0, options),
    )
    # The times that the solver has chosen are constants.
    times = as_vector(result.t).copy() if given.t_eval is None else as_vector(given.t_eval)[: len(result.t)]
    happened = np.concatenate([[], *(result.t_events or ())])
    reached = np.concatenate([[t0], times, happened, [end] * (result.status == 0), getattr(result.sol, "ts", ())])
    last = reached.max() if end > t0 else reached.min()
    sensitivity = _solved(
        callbacks, equation, t0, given.y0, last, given.dense_output or is_active(times) or len(happened) > 0
    )
    final = as_vector(end if result.status == 0 else float(last))
    events = [given.events] if callable(given.events) else given.events or ()
    for k, condition in enumerate(events):
        condition = _with_arguments(condition, args)
        pairs = [_event(sensitivity, condition, *pair) for pair in zip(result.t_events[k], result.y_events[k])]
        result.t_events[k] = joined([time for time, _ in pairs])
        result.y_events[k] = shaped_like(result.y_events[k], joined([state for _, state in pairs]))
        final = pairs[-1][0] if result.status == 1 and pairs and pairs[-1][0][0] == last else final
    if given.t_eval is None and len(times) > 1:
        times = joined([as_vector(t0), times[1:-1], final])
    if len(times):
        result.t = with_derivatives(result.t, times)
        result.y = _like(result.y, _states(sensitivity, times, result.y.T).T)
        _settle(sensitivity, times[-1:], result.y[:, -1])
    if result.sol is not None and sensitivity.trajectory.panels:
        _keep(sensitivity.trajectory, result.sol, *result.sol.interpolants)
        ends = joined([as_vector(t0), as_vector(result.sol.ts[1:-1]), final])
        result.sol.ts = with_derivatives(result.sol.ts, ends)
        result.sol.t_min, result.sol.t_max = sorted([_float(ends[:1]), _float(ends[-1:])])
    return result


def _like(array: Any, other: Any) -> Any:
    """A copy of an array, in its own layout, with the slots of another."""
    return attach(array.copy("K"), slots_of(other))


@handles_each(integrate.OdeSolution.__call__, integrate.DenseOutput.__call__)
def _interpolation(original: Any) -> Any:
    def interpolate(self: Any, t: Any) -> Any:
        if (trajectory := vars(self).get(_TRAJECTORY)) is None:
            return from_source(original)(self, t)
        with at_depth(0):
            found = original(self, t)
        rows = trajectory.at(as_vector(t))
        return _like(found, (rows.view(complex) if np.iscomplexobj(found) else rows).T.reshape(found.shape))

    return interpolate


def _options_while_stepping(is_lsoda: bool, y: Any, method: Any, given: dict[str, Any]) -> dict[str, Any]:
    return {"method": "BDF"} if is_lsoda and _IS_LSODA_SHARED else _options(method, y, given)


@handles(integrate.ode.integrate)
def _integrate(self: Any, t: Any, step: bool = False, relax: bool = False) -> Any:
    integrator, t0, y0 = self._integrator, self.t, call(np.array, self._y)
    given = [vars(self).get(name) for name in ("f", "jac", "f_params", "jac_params", "cf", "cjac", "tmp_derivative")]
    callbacks = Callbacks(given, getattr(integrator, "solout", None), t0, t, y0, solver=self)
    found = callbacks.run(integrate.ode.integrate, self, t, step, relax)
    with callbacks:
        if callbacks.is_active:
            name = type(integrator).__name__
            options = _options_while_stepping(name == "lsoda", y0, "RK45" if "dop" in name else "BDF", {})
            accuracy = integrator.rtol, integrator.atol, integrator.max_step or np.inf
            equation = Equation(_with_arguments(self.f, self.f_params), np.iscomplexobj(y0), *accuracy, options)
            sensitivity = _solved(callbacks, equation, t0, y0, self.t, False, self)
            self.t = with_derivatives(self.t, t) if np.isclose(self.t, t, 1e-14, 0) and is_active(t) else self.t
            attach(found, slots_of(_states(sensitivity, self.t, found)))
            _settle(sensitivity, self.t, found)
    return found


def _equation_of(solver: Any) -> Equation:
    settings = solver._lsoda_solver._integrator if isinstance(solver, integrate.LSODA) else solver
    accuracy = (
        getattr(settings, "rtol", 1e-6),
        getattr(settings, "atol", 1e-9),
        getattr(settings, "max_step", 0) or np.inf,
    )
    options = _options_while_stepping(settings is not solver, solver.y, type(solver), {})
    # SciPy's wrapper only converts the result.
    function = dict(zip(solver._fun.__code__.co_freevars, solver._fun.__closure__))["fun"].cell_contents
    return Equation(_with_arguments(function, (), solver.vectorized), np.iscomplexobj(solver.y), *accuracy, options)


def _mark_slope(solver: Any) -> None:
    if isinstance(getattr(solver, "f", None), np.ndarray):
        solver.f = attach(solver.f.copy(), unknown_slots(["`f` of a solver"])[0] * (1 + 1j))


@handles_each(
    *{cls.__init__ for cls in (integrate.RK45, integrate.DOP853, integrate.Radau, integrate.BDF, integrate.LSODA)}
)
def _constructor(original: Any) -> Any:
    def initialize(self: Any, *args: Any, **kwargs: Any) -> None:
        callbacks = Callbacks(args, kwargs, solver=self)
        callbacks.run(original, self, *args, **kwargs)
        with callbacks:
            if callbacks.is_active:
                self.y = with_derivatives(self.y, arguments_of(original, (self, *args), kwargs).y0)
                _mark_slope(self)
                callbacks.settle(lambda: call(_equation_of(self).function, self.t, call(np.array, self.y)))

    return initialize


@handles(integrate.OdeSolver.step)
def _step(self: Any) -> Any:
    t0, y0 = self.t, call(np.array, self.y)
    callbacks = Callbacks(self._fun, t0, y0, self.t_bound, solver=self)
    message = callbacks.run(integrate.OdeSolver.step, self)
    with callbacks:
        if callbacks.is_active and self.status != "failed" and self.n:
            sensitivity = _solved(callbacks, _equation_of(self), t0, y0, self.t, False, self)
            self.t = with_derivatives(self.t, self.t_bound) if self.t == self.t_bound else self.t
            self.y = _states(sensitivity, self.t, self.y)
            _mark_slope(self)
            _settle(sensitivity, self.t, self.y)
    return message


@handles(integrate.OdeSolver.dense_output)
def _dense_output(self: Any) -> Any:
    _, sensitivity = thread.recording.notes.get((Sensitivity, id(self)), (None, None))
    callbacks = Callbacks(self._fun, solver=self)
    interpolant = callbacks.run(integrate.OdeSolver.dense_output, self)
    with callbacks:
        if sensitivity and sensitivity.t == self.t and sensitivity.trajectory.panels:
            _keep(sensitivity.trajectory, interpolant)
            _settle(sensitivity, self.t, self.y)
    return interpolant

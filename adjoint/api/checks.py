"""`check_grads`: compares derivatives with finite differences of the function as Python runs it."""

from __future__ import annotations

import functools
import inspect
import itertools
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any, NoReturn

import numpy as np

from adjoint.api.derivatives import Argnums, Differentiable, as_float, jvp, vjp
from adjoint.api.differences import Slope, slope_of
from adjoint.api.leaves import Path, copy_with, derivative_like, leaves_of
from adjoint.primitives import intrinsics
from adjoint.runtime.derivatives.rule_calls import ReverseOnlyError
from adjoint.support.errors import ActivityError, GradientMismatch
from adjoint.support.position import Position
from adjoint.support.suspicion import one_call

MODES = "forward", "reverse"
# With more leaves than this, each argument is varied as a whole.
MOST_DIRECTIONS = 16
DOUBLE = float(np.finfo(float).eps)
Leaves = Mapping[Path, Any]


def check_grads(
    f: Callable[..., Any],
    args: Sequence[Any],
    order: int = 1,
    *,
    argnums: Argnums | None = None,
    modes: Collection[str] = MODES,
    rtol: float | None = None,
    backend: str = "auto",
    check_branches: bool = True,
) -> None:
    """Raise `GradientMismatch` unless the derivatives of `f` at `args`, up to `order`, agree with finite differences.

    Every float in the arguments is varied, or those in `argnums`. `f` runs many times, on copies of them. Forward mode
    is skipped if it meets a `custom_vjp` function.
    """
    if not isinstance(args, tuple | list):
        raise TypeError("check_grads takes a tuple of arguments, even for one argument")
    if not isinstance(order, int) or order < 1:
        raise ValueError(f"order must be a positive integer, not {order!r}")
    if not modes or not set(modes) <= set(MODES):
        raise ValueError(f"modes must hold 'forward', 'reverse' or both, not {modes!r}")
    with one_call(check_branches) as suspicions:
        try:
            Check(f, tuple(args), argnums, rtol, backend).run(order, modes)
        except GradientMismatch as mismatch:
            for warning in suspicions:
                mismatch.add_note(warning.describe())
            raise


def _observed(function: Any, arrays: tuple[bool, ...], /, *inputs: Any) -> Any:
    """What a function leaves in its arrays is an output too, whose seed is the shadow that they start with."""
    return function(*inputs), tuple(value if shown else None for value, shown in zip(inputs, arrays))


def _pushed(function: Any, tangents: Any, /, *inputs: Any) -> Any:
    return intrinsics.push_forward(function, lambda given: (function(*given), None), inputs, (tangents,))[2][0]


def _pulled(function: Any, seed: Any, /, *inputs: Any) -> Any:
    return intrinsics.pull_back(function, lambda given: (function(*given), None), inputs, (seed,))[2][0]


def _select(function: Any, args: tuple[Any, ...], varied: tuple[bool, ...], /, *inputs: Any) -> Any:
    """Call a function with the inputs in the places of the arguments that are `varied`."""
    rest = iter(inputs)
    return function(*[next(rest) if replaced else arg for arg, replaced in zip(args, varied)])


def _vector(leaves: Leaves, like: Leaves) -> Any:
    """The leaves end to end, in the order of `like`, with zeros for any that are missing."""
    parts = [np.ravel(leaves[path]) if path in leaves else np.zeros(np.size(leaf)) for path, leaf in like.items()]
    return np.concatenate([np.zeros(0), *parts])


class Check:
    """One function at one point."""

    def __init__(
        self,
        function: Any,
        args: tuple[Any, ...],
        argnums: Argnums | None = None,
        rtol: float | None = None,
        backend: str = "auto",
    ) -> None:
        self.function, self.backend, self.draw = function, backend, np.random.default_rng(0)
        self.origin, self.label = inspect.unwrap(function), getattr(function, "__name__", type(function).__name__)
        positions = _positions(args, argnums)
        self.varied = tuple(k in positions for k in range(len(args)))
        self.args = tuple(as_float(arg) if varied else arg for arg, varied in zip(args, self.varied))
        self.inputs = tuple(itertools.compress(self.args, self.varied))
        self.names = list(itertools.compress(_names(function, len(args)), self.varied))
        # An object that two arguments hold is varied in each on its own.
        self.point = {f"[{k}]{path}": leaf for k, x in enumerate(self.inputs) for path, leaf in leaves_of(x).items()}
        if not self.point:
            raise ActivityError("the arguments hold no floats, so there is nothing to check")
        self.arrays = tuple(type(x) is np.ndarray for x in self.inputs)
        self.outcome = self.call()
        self.outputs = leaves_of(self.outcome)
        self.eps = max(_eps(self.point), _eps(self.outputs))
        self.given_rtol, self.rtol = rtol, self.eps**0.4 if rtol is None else rtol
        self.require_same(self.call(), "gives another result each time it is called, so differences mean nothing")
        # Where differences are taken, and the precision of the function there.
        self.centre, self.centre_eps = self.widened() or (self.point, self.eps)

    def widened(self) -> tuple[Leaves, float] | None:
        """The point in double precision, if it is in single and the function follows suit."""
        if self.eps <= DOUBLE:
            return None
        point = {
            path: x.astype(np.result_type(x, float)) if hasattr(x, "dtype") else x for path, x in self.point.items()
        }
        try:
            outputs = leaves_of(self.call(point))
        except Exception:
            return None
        return (point, DOUBLE) if outputs.keys() == self.outputs.keys() and _eps(outputs) <= DOUBLE else None

    def fresh(self, moved: Leaves | None = None) -> tuple[Any, tuple[Any, ...]]:
        """The function of the inputs alone, and inputs to give it. Nothing in either is used twice."""
        others = tuple(None if varied else copy_with(arg, {}) for arg, varied in zip(self.args, self.varied))
        function = functools.partial(_select, self.function, others, self.varied)
        inputs = tuple(copy_with(x, _within(moved or {}, k)) for k, x in enumerate(self.inputs))
        return functools.partial(_observed, self.function if all(self.varied) else function, self.arrays), inputs

    def call(self, moved: Leaves | None = None) -> Any:
        function, inputs = self.fresh(moved)
        return function(*inputs)

    def name_of(self, path: Path) -> str:
        index, _, rest = path[1:].partition("]")
        return self.names[int(index)] + rest

    def element_of(self, index: int) -> str:
        """The name of an element of the outputs' vector."""
        for path, leaf in self.outputs.items():
            if index < np.size(leaf):
                place = str([int(k) for k in np.unravel_index(index, np.shape(leaf))]) if np.ndim(leaf) else ""
                return (
                    f"result{path[3:]}{place}" if path.startswith("[0]") else f"final {self.name_of(path[3:])}{place}"
                )
            index -= np.size(leaf)
        raise IndexError(index)

    def fail(self, problem: str, advice: str = "") -> NoReturn:
        code = getattr(self.origin, "__code__", None)
        position = code and Position(code.co_filename, code.co_firstlineno, code.co_name)
        raise GradientMismatch(f"{self.label} {problem}", advice, position)

    def require_same(self, outcome: Any, problem: str) -> None:
        found, expected = _vector(leaves_of(outcome), self.outputs), _vector(self.outputs, self.outputs)
        if found.shape != expected.shape:
            self.fail(f"{problem}: the shapes differ")
        slack = self.rtol * np.max(np.abs(expected[np.isfinite(expected)]), initial=0.0) + self.eps**0.75
        for k in np.flatnonzero(~np.isclose(found, expected, 0.0, slack, equal_nan=True))[:1]:
            self.fail(f"{problem}: {self.element_of(k)} is {found[k]:.10g} and {expected[k]:.10g}")

    def random(self, like: Leaves, paths: Collection[Path], scaled: bool = False) -> dict[Path, Any]:
        """Leaves that are zero outside `paths`, and far from zero in them. If `scaled`, of the size of `like`."""
        made = {}
        for path, leaf in like.items():
            real, imag = self.draw.uniform(0.5, 1.5, (2, *np.shape(leaf))) * self.draw.choice([-1, 1], np.shape(leaf))
            values = (real + 1j * imag if np.iscomplexobj(leaf) else real) * (path in paths)
            made[path] = _typed_like(leaf, values * np.isfinite(leaf) * (_size(leaf) if scaled else 1.0))
        return made

    def slope(self, direction: Leaves) -> Slope:
        def along(distance: float) -> Any:
            moved = {
                path: _typed_like(leaf, leaf + np.float64(distance) * direction.get(path, 0.0))
                for path, leaf in self.centre.items()
            }
            return _vector(leaves_of(self.call(moved)), self.outputs)

        reach = max(float(np.max(np.abs(step), initial=0.0)) for step in direction.values())
        return slope_of(along, self.centre_eps, 0.01 / min(reach or 1.0, 1.0))

    @functools.cached_property
    def trials(self) -> list[tuple[str, Leaves, Slope]]:
        """Directions, each with its name and the slope along it: one for each leaf, and one for all at once."""
        groups: dict[str, list[Path]] = {}
        for path in self.point:
            whole = len(self.point) > MOST_DIRECTIONS
            groups.setdefault(f"`{self.name_of(path.partition(']')[0] + ']' if whole else path)}`", []).append(path)
        groups.update({"all arguments at once": list(self.point)} if len(groups) > 1 else {})
        directions = {name: self.random(self.point, paths, scaled=True) for name, paths in groups.items()}
        return [(name, direction, self.slope(direction)) for name, direction in directions.items()]

    def tangents(self, direction: Leaves) -> tuple[Any, ...]:
        return tuple(derivative_like(x, _within(direction, k)) for k, x in enumerate(self.inputs))

    def compare(self, mode: str, what: str, found: Any, expected: Any, tolerance: Any) -> None:
        if abs(found - expected) <= tolerance:
            return
        advice = "Look at the rules of your own that it calls, and see that it is smooth and finite here."
        numbers = f"\n  {mode + ' mode':20}{found:.10g}\n  {'finite differences':20}{expected:.10g}"
        self.fail(f"has a derivative that disagrees with finite differences: that of {what}{numbers}", advice)

    def forward(self) -> tuple[Any, tuple[Any, ...]]:
        for name, direction, slope in self.trials:
            function, inputs = self.fresh()
            outcome, tangent = jvp(function, inputs, self.tangents(direction), backend=self.backend)
            self.require_same(outcome, "has another value in forward mode than when it is called")
            self.require_fit(leaves_of(tangent), self.outputs)
            found, tolerance = _vector(leaves_of(tangent), self.outputs), slope.tolerance(self.rtol, self.eps)
            tolerance = tolerance + self.eps**0.75 * np.max(np.abs(np.nan_to_num(slope.value)), initial=0.0)
            for k in np.flatnonzero(~(np.abs(found - slope.value) <= tolerance) & self.finite())[:1]:
                what = f"{self.element_of(k)}, along a random direction in {name}"
                self.compare("forward", what, found[k], slope.value[k], tolerance[k])
        return outcome[0], inputs

    def finite(self) -> Any:
        """Which elements of the outputs have a slope to speak of."""
        return np.isfinite(_vector(self.outputs, self.outputs))

    def reverse(self) -> tuple[Any, tuple[Any, ...]]:
        """With seeds for the result alone, then again with shadows that are not zero."""
        function, inputs = self.fresh()
        outcome, pullback = vjp(function, *inputs, backend=self.backend)
        self.require_same(outcome, "has another value in reverse mode than when it is called")
        for paths in ([path for path in self.outputs if path.startswith("[0]")], self.outputs):
            seed = self.random(self.outputs, paths)
            cotangents = pullback(derivative_like(self.outcome, seed))
            gradient = {f"[{k}]{path}": leaf for k, d in enumerate(cotangents) for path, leaf in leaves_of(d).items()}
            self.require_fit(gradient, self.point)
            weights = _vector(seed, self.outputs)
            used = weights != 0
            for name, direction, slope in self.trials:
                steps = _vector(direction, self.point)
                terms = _vector(gradient, self.point)[steps != 0].conj() * steps[steps != 0]
                tolerance = np.abs(weights[used]) @ slope.tolerance(self.rtol, self.eps)[used]
                tolerance += self.eps**0.75 * np.sum(np.abs(np.nan_to_num(terms, posinf=0.0, neginf=0.0)))
                what = f"a random sum of its results, along a random direction in {name}"
                self.compare(
                    "reverse", what, terms.sum().real, np.vdot(weights[used], slope.value[used]).real, tolerance
                )
        return outcome[0], inputs

    def require_fit(self, derivatives: Leaves, values: Leaves) -> None:
        for path in derivatives.keys() & values.keys():
            found, wanted = ((np.shape(x), np.result_type(x)) for x in (derivatives[path], values[path]))
            if found != wanted:
                self.fail(f"has a derivative of the shape and dtype {found} for a value of {wanted}")

    def check(self, mode: str) -> tuple[Any, tuple[Any, ...]]:
        """Check one mode. Give the value that it computed, and the inputs as it left them."""
        try:
            return self.forward() if mode == "forward" else self.reverse()
        except GradientMismatch:
            if self.centre is self.point:
                raise
        # The function may round to single precision inside, whatever it is given.
        self.centre, self.centre_eps = self.point, self.eps
        vars(self).pop("trials", None)
        return self.check(mode)

    def run(self, order: int, modes: Collection[str]) -> list[str]:
        """Check every nesting of modes, and give the modes that were not skipped at first order."""
        done, refusal = [], None
        for mode in (mode for mode in MODES if mode in modes):
            try:
                self.check(mode)
            except ReverseOnlyError as error:
                refusal = error
            else:
                done.append(mode)
        if refusal and not done:
            raise refusal
        for mode in done if order > 1 else ():
            self.derivative(mode).run(order - 1, modes)
        return done

    def derivative(self, mode: str) -> Check:
        """The check of a derivative, for one random tangent or seed, as a function of the same inputs."""
        function, inputs = self.fresh()
        if mode == "forward":
            fixed = functools.partial(_pushed, function, self.tangents(self.random(self.point, self.point, True)))
        else:
            seed = derivative_like(self.outcome, self.random(self.outputs, self.outputs))
            fixed = functools.partial(_pulled, function, seed)
        check = Check(Differentiable(fixed, 0, False, self.backend), inputs, None, self.given_rtol, self.backend)
        check.origin, check.label, check.names = self.origin, f"the {mode} derivative of {self.label}", self.names
        return check


def _typed_like(leaf: Any, values: Any) -> Any:
    return np.asarray(values, leaf.dtype) if isinstance(leaf, np.ndarray) else type(leaf)(values)


def _eps(leaves: Leaves) -> float:
    return max((float(np.finfo(np.result_type(leaf)).eps) for leaf in leaves.values()), default=DOUBLE)


def _size(leaf: Any) -> float:
    sizes = np.abs(np.ravel(leaf))
    return float(np.max(sizes[np.isfinite(sizes)], initial=0.0)) or 1.0


def _within(leaves: Leaves, k: int) -> dict[Path, Any]:
    prefix = f"[{k}]"
    return {path[len(prefix) :]: leaf for path, leaf in leaves.items() if path.startswith(prefix)}


def _positions(args: tuple[Any, ...], argnums: Argnums | None) -> list[int]:
    """Integers may be sizes or indices, so unless they are named they are varied only if there is nothing else."""
    if argnums is None:
        floats = [k for k, arg in enumerate(args) if leaves_of(arg)]
        return floats or [k for k, arg in enumerate(args[:1]) if isinstance(arg, int | np.integer | np.ndarray)]
    wanted = argnums if isinstance(argnums, tuple | list) else (argnums,)
    for position in wanted:
        if not -len(args) <= position < len(args):
            raise ActivityError(f"argnums names argument {position}, but there are {len(args)}")
    return [position % len(args) for position in wanted]


def _names(function: Any, count: int) -> Iterator[str]:
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):
        parameters = []
    named = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    return (named[k] if k < len(named) else f"args[{k}]" for k in range(count))

"""`grad` and its relatives.

Each derivative has a definition that the compiler reads, at the top level and inside other derivatives alike.
"""

from __future__ import annotations

import functools
import inspect
import sys
import threading
import types
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, overload

import numpy as np

from adjoint.api import pickling
from adjoint.api.limits import Reruns, innermost, jvp_at_limit, vjp_at_limit
from adjoint.api.reloading import follow_autoreload
from adjoint.driver.dispatch import BACKENDS, Dispatcher, Found, dispatcher, entry_dispatcher, key_of
from adjoint.driver.tiers import Generic as GenericCode
from adjoint.ir.nodes import Function
from adjoint.primitives import intrinsics
from adjoint.primitives.definitions import implements
from adjoint.runtime.arrays.repeated import repeats
from adjoint.runtime.derivatives.residual import Residual
from adjoint.support.errors import ActivityError, UnsupportedError
from adjoint.support.suspicion import one_call

if TYPE_CHECKING:
    from adjoint.api.cfunc import EntryPoint
    from adjoint.diagnostics.report import Report
    from adjoint.diagnostics.tier_report import TierReport
    from adjoint.driver import pipeline

Argnums = int | tuple[int, ...]
P = ParamSpec("P")


def dispatcher_for(what: Any, function: Any, backend: str, check_branches: bool = True) -> Dispatcher:
    if not callable(function):
        raise TypeError(f"only a callable can be differentiated, not {type(function).__name__!r}")
    if backend not in BACKENDS:
        raise ValueError(f"backend must be 'auto', 'python', 'native' or 'generic', not {backend!r}")
    return entry_dispatcher((what, key_of(function)), backend, check_branches)


class Derivative:
    """A function made from another by the compiler. It is compiled for the types of its arguments on first use."""

    function: Any
    backend: str
    check_branches = True

    def __init__(self, function: Callable[..., Any], backend: str, check_branches: bool = True) -> None:
        self._dispatch = dispatcher_for(type(self), function, backend, check_branches)
        functools.update_wrapper(self, function, updated=())
        follow_autoreload(Derivative)
        self.function, self.backend, self.check_branches = function, backend, bool(check_branches)

    @functools.cached_property
    def _dispatch(self) -> Dispatcher:
        """For a derivative that compiled code made, which has only its public attributes."""
        return dispatcher_for(type(self), self.function, self.backend, self.check_branches)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._dispatch.call(self, args, kwargs)

    def _like(self, function: Any) -> Derivative:
        """The same derivative of another function."""
        return type(self)(function, *self._settings())

    def _settings(self) -> tuple[Any, ...]:
        """The constructor's arguments after the function."""
        return self.backend, self.check_branches

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        """On a method, `argnums` counts from the first argument after `self`."""
        if instance is None:
            return self
        if isinstance(self.function, types.FunctionType):
            return _bind(self, instance)
        return self._like(self.function.__get__(instance, owner)) if hasattr(self.function, "__get__") else self

    def __reduce__(self) -> str | tuple[Any, ...]:
        """A decorator takes over its function's name, which is then pickle's only way to that function."""
        function = self.function
        if isinstance(function, types.MethodType):
            return _bind, (self._like(function.__func__), function.__self__)
        holder, pickler = _named_like(function), pickling.cloud_pickler(sys._getframe().f_back)
        if pickler and (holder is None or getattr(function, "__module__", None) == "__main__"):
            parts = type(self), function, 0, self._settings()
            return _rebuild, parts, pickling.sources_for(function, pickler), None, None, pickling.restore_sources
        if holder is self:
            return str(function.__qualname__)
        depth, inner = 0, holder
        while isinstance(inner, Derivative) and inner is not function:
            depth, inner = depth + 1, inner.function
        return _rebuild, (type(self), *((holder, depth) if inner is function else (function, 0)), self._settings())

    def __repr__(self) -> str:
        return f"<adjoint {getattr(self, '__qualname__', type(self.function).__name__)}{self._suffix()}>"

    def _find(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Found:
        return self._dispatch.find(self, args, kwargs)

    def explain(self, /, *args: Any, **kwargs: Any) -> Report | TierReport:
        """For each source line: what is active, what goes on the tape, and what runs it.

        For generic code it gives each function's tier and share of the time. Showing that report runs the derivative
        once, on copies of the arguments. Typed code runs only if it has no effects, to see whether it warns.
        """
        specialization, leaves = self._find(args, kwargs)
        if isinstance(specialization, GenericCode):
            from adjoint.diagnostics.tier_report import TierReport

            return TierReport(self._title(), specialization.problem, specialization.position, self, args, kwargs)
        with one_call(self.check_branches):
            report = specialization.explain(leaves)
        report.program.name = self._title()
        return report

    def _repr_html_(self) -> str:
        from adjoint.api.preview import preview

        return preview(self)

    def cfunc(self, /, *example_args: Any) -> EntryPoint:
        """An entry point for arguments like these, which Numba code, C and `scipy.LowLevelCallable` can call.

        The function is called once, on copies of the examples.
        """
        from adjoint.driver.native import require_llvm

        require_llvm("`cfunc`")
        from adjoint.api.cfunc import entry_point

        return entry_point(self, example_args)

    def program(self, /, *args: Any, **kwargs: Any) -> tuple[Function, pipeline.Groups]:
        """The typed IR for these arguments, and the groups of its parameters that overlap."""
        specialization, leaves = self._find(args, kwargs)
        if isinstance(specialization, GenericCode):
            raise UnsupportedError(
                f"there is no typed code for this call, because {specialization.problem}",
                "It runs as generic code, which `adjoint dump --emit python` and `.source` show.",
                specialization.position,
            )
        entry, groups = specialization.build(specialization.harness.overlaps(leaves))
        entry.name = self._title()
        return entry, groups

    def _title(self) -> str:
        return getattr(self, "__name__", "function") + self._suffix()

    def _suffix(self) -> str:
        """What follows the function's name in the name of the generated one."""
        return ""

    def source(self, /, *args: Any, **kwargs: Any) -> str:
        """The generated Python for these arguments, as a module. The function is not called."""
        from adjoint.backends.python.source import write_module

        if isinstance(found := self._find(args, kwargs)[0], GenericCode):
            from adjoint.diagnostics.generic_source import generic_source

            return generic_source([self, *args], found.problem, found.position)
        return write_module(self.program(*args, **kwargs)[0]).text


def _named_like(function: Any) -> Any:
    found: Any = sys.modules.get(getattr(function, "__module__", ""))
    for name in getattr(function, "__qualname__", "").split("."):
        found = getattr(found, name, None)
    return found


def _bind(derivative: Derivative, instance: Any) -> Derivative:
    return derivative._like(types.MethodType(derivative.function, instance))


@implements(_bind)
def _compiled_bind(derivative: Derivative, instance: Any) -> Derivative:
    return derivative._like(functools.partial(derivative.function, instance))


def _rebuild(cls: type[Derivative], function: Any, depth: int, settings: tuple[Any, ...]) -> Derivative:
    for _ in range(depth):
        function = function.function
    return cls(function, *settings)


class Gradient(Derivative, Generic[P]):
    def __init__(
        self,
        function: Callable[..., Any],
        argnums: Argnums,
        has_aux: bool,
        with_value: bool,
        backend: str,
        check_branches: bool = True,
    ) -> None:
        positions = tuple(argnums) if isinstance(argnums, tuple | list) else (argnums,)
        if not all(isinstance(position, int | np.integer) and not isinstance(position, bool) for position in positions):
            raise TypeError(f"argnums must be an integer or a tuple of integers, not {argnums!r}")
        super().__init__(function, backend, check_branches)
        self.argnums = tuple(map(int, positions)) if isinstance(argnums, tuple | list) else int(argnums)
        self.has_aux, self.with_value = bool(has_aux), with_value

    @functools.cached_property
    def _needed(self) -> int:
        """How many positional arguments `argnums` counts on."""
        return (max(self.argnums, default=-1) if isinstance(self.argnums, tuple | list) else self.argnums) + 1

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> Any:
        if len(args) < self._needed:
            args, kwargs = self._by_position(args, kwargs)  # type: ignore[assignment]
        count, result = repeats.count, self._dispatch.call(self, args, kwargs)
        return result if repeats.count == count else self._at_limit(result, count, args, kwargs)

    def _at_limit(self, result: Any, count: int, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        reruns = Reruns(lambda: self._dispatch.call(self, args, kwargs), (innermost(self), args, kwargs), count)
        if self.with_value or self.has_aux:
            return reruns.with_limit(result, int(self.with_value))
        return reruns.limit(result)

    def _by_position(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """The same call, with arguments that came by keyword or by default where `argnums` can count them."""
        try:
            signature = inspect.signature(self.function)
        except ValueError:
            return args, kwargs
        bound = signature.bind(*args, **kwargs)
        bound.apply_defaults()
        return bound.args, bound.kwargs

    def _find(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Found:
        return super()._find(*self._by_position(args, kwargs) if len(args) < self._needed else (args, kwargs))

    def _suffix(self) -> str:
        return "_value_and_grad" if self.with_value else "_grad"

    def _settings(self) -> tuple[Any, ...]:
        return self.argnums, self.has_aux, self.with_value, self.backend, self.check_branches


@implements(Gradient.__init__)
def _init_gradient(
    self: Any, function: Any, argnums: Any, has_aux: bool, with_value: bool, backend: str, check_branches: bool = True
) -> None:
    self.function, self.backend = function, backend
    self.argnums, self.has_aux, self.with_value = argnums, has_aux, with_value


@implements(Gradient.__call__)
def _call_gradient(self: Any, /, *args: Any, **kwargs: Any) -> Any:
    function, argnums = self.function, intrinsics.static(self.argnums)
    wanted = tuple(argnums) if isinstance(argnums, tuple | list) else (argnums,)
    for position in wanted:
        if not -len(args) <= position < len(args):
            raise ActivityError(f"argnums names argument {position}, but the call has {len(args)} positional arguments")
    positions = tuple(position % len(args) for position in wanted)
    for k, position in enumerate(positions):
        if position in positions[:k]:
            raise ActivityError(f"argnums names argument {position} twice")

    others = without(args, positions)

    def run(inputs: dict[int, Any]) -> Any:
        result = function(*(inputs.get(k, arg) for k, arg in enumerate(others)), **kwargs)
        if self.has_aux and not (isinstance(result, tuple | list) and len(result) == 2):
            raise ActivityError("with has_aux, the function must return a pair (value, aux)")
        return real_scalar(result[0] if self.has_aux else result), result

    inputs = {position: as_float(args[position]) for position in positions}
    _, result, (found,) = intrinsics.pull_back(function, run, inputs, (1.0,))
    gradient = (
        tuple(found[position] for position in positions) if isinstance(argnums, tuple | list) else found[positions[0]]
    )
    if self.with_value:
        return result, gradient
    return (gradient, result[1]) if self.has_aux else gradient


def without(args: Any, positions: Any) -> tuple[Any, ...]:
    """The arguments with None for the inputs of a derivative, whose function must reach only its own copies of them."""
    return tuple(None if k in positions else arg for k, arg in enumerate(args))


def as_float(value: Any) -> Any:
    """An integer or integer array that is to be differentiated is taken as float64."""
    if isinstance(value, int):
        return float(value)
    if type(value) is np.ndarray or isinstance(value, np.generic):
        return value.astype(np.float64) if value.dtype.kind in "biu" else value
    if value is None or isinstance(value, str):
        raise ActivityError(f"a {type(value).__name__} cannot be differentiated with respect to")
    return value


def real_scalar(value: Any) -> float:
    if isinstance(value, np.ndarray):
        if value.ndim == 0 and value.dtype.kind != "c":
            return float(value)
    elif isinstance(value, (int, float, np.integer, np.floating, np.bool_)):
        return float(value)
    elif hasattr(value, "coords") and getattr(value, "shape", None) == ():
        # The reductions of xarray give labelled arrays of rank 0.
        return real_scalar(value.values)
    raise ActivityError(
        f"a gradient needs a function that returns a real scalar, and this one returns {type(value).__name__}",
        "Sum the result, or use adjoint.vjp with a cotangent.",
    )


def grad(
    f: Callable[P, Any],
    argnums: Argnums = 0,
    *,
    has_aux: bool = False,
    backend: str = "auto",
    check_branches: bool = True,
) -> Gradient[P]:
    """The gradient of `f` for the arguments `argnums`. With `has_aux`, `f` returns `(value, aux)`."""
    return Gradient(f, argnums, has_aux, False, backend, check_branches)


def value_and_grad(
    f: Callable[P, Any],
    argnums: Argnums = 0,
    *,
    has_aux: bool = False,
    backend: str = "auto",
    check_branches: bool = True,
) -> Gradient[P]:
    """Like `grad`, but the function that it makes returns `(value, gradient)`."""
    return Gradient(f, argnums, has_aux, True, backend, check_branches)


class Differentiable(Derivative, Generic[P]):
    """A compiled function, with its `grad` and `value_and_grad`."""

    grad: Gradient[P]
    value_and_grad: Gradient[P]

    def __init__(
        self, function: Callable[..., Any], argnums: Argnums, has_aux: bool, backend: str, check_branches: bool = True
    ) -> None:
        super().__init__(function, backend, check_branches)
        self.grad = Gradient(function, argnums, has_aux, False, backend, check_branches)
        self.value_and_grad = Gradient(function, argnums, has_aux, True, backend, check_branches)

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> Any:
        return self._dispatch.call(self, args, kwargs)

    def _settings(self) -> tuple[Any, ...]:
        return self.grad.argnums, self.grad.has_aux, self.backend, self.check_branches


@implements(Differentiable.__init__)
def _init_differentiable(
    self: Any, function: Any, argnums: Any, has_aux: bool, backend: str, check_branches: bool = True
) -> None:
    self.function, self.backend = function, backend
    self.grad = Gradient(function, argnums, has_aux, False, backend, check_branches)
    self.value_and_grad = Gradient(function, argnums, has_aux, True, backend, check_branches)


@implements(Differentiable.__call__)
def _call_differentiable(self: Any, /, *args: Any, **kwargs: Any) -> Any:
    return self.function(*args, **kwargs)


@overload
def differentiable(
    f: Callable[P, Any],
    argnums: Argnums = 0,
    *,
    has_aux: bool = False,
    backend: str = "auto",
    check_branches: bool = True,
) -> Differentiable[P]: ...


@overload
def differentiable(
    f: None = None, argnums: Argnums = 0, *, has_aux: bool = False, backend: str = "auto", check_branches: bool = True
) -> Callable[[Callable[P, Any]], Differentiable[P]]: ...


def differentiable(
    f: Callable[..., Any] | None = None,
    argnums: Argnums = 0,
    *,
    has_aux: bool = False,
    backend: str = "auto",
    check_branches: bool = True,
) -> Any:
    """Compile `f`, and give it `f.grad` and `f.value_and_grad`. A decorator, with or without arguments."""
    if f is None:
        return functools.partial(
            differentiable, argnums=argnums, has_aux=has_aux, backend=backend, check_branches=check_branches
        )
    return Differentiable(f, argnums, has_aux, backend, check_branches)


class Pullback:
    """Maps a cotangent of a result to a tuple of cotangents of the arguments. It may be called many times."""

    def __init__(self, residual: Any) -> None:
        self.residual = residual

    def __call__(self, cotangent: Any) -> Any:
        # Runs of one sweep share its shadows.
        with vars(self).setdefault("_lock", threading.RLock()):
            if not isinstance(self.residual, Residual):
                return entry_dispatcher(Pullback, "generic")(resume, (self.residual, cotangent), {})
            return dispatcher(self.residual.sweep, "auto")(resume, (self.residual, cotangent), {})


@implements(Pullback.__call__)
def _call_pullback(self: Any, cotangent: Any) -> Any:
    return intrinsics.resume(self.residual, cotangent)


def resume(residual: Any, cotangent: Any) -> Any:
    return intrinsics.resume(residual, cotangent)


@vjp_at_limit
def vjp(f: Callable[..., Any], *args: Any, backend: str = "auto", check_branches: bool = True) -> tuple[Any, Pullback]:
    """`f(*args)` and its pullback, which later writes to `args` or to the value do not affect."""
    return dispatcher_for(vjp, f, backend, check_branches)(vjp, (f, *args), {})


@implements(vjp)
def _vjp(f: Any, *args: Any, backend: str = "auto", check_branches: bool = True) -> Any:
    # Integers stay as they are, and get None: with no `argnums`, they may well be sizes or indices.
    value, _, residual = intrinsics.augment(f, lambda given: (f(*given), None), args)
    return value, Pullback(residual)


@jvp_at_limit
def jvp(
    f: Callable[..., Any], args: Any, tangents: Any, *, backend: str = "auto", check_branches: bool = True
) -> tuple[Any, Any]:
    """`f(*args)` and its derivative along `tangents`. A tangent of None marks an argument as Const."""
    if not isinstance(args, tuple | list) or not isinstance(tangents, tuple | list):
        raise TypeError("jvp takes a tuple of arguments and a tuple of tangents, even for one argument")
    return dispatcher_for(jvp, f, backend, check_branches)(jvp, (f, tuple(args), tuple(tangents)), {})


@implements(jvp)
def _jvp(f: Any, args: Any, tangents: Any, *, backend: str = "auto", check_branches: bool = True) -> Any:
    if len(args) != len(tangents):
        raise ActivityError(f"there are {len(args)} arguments and {len(tangents)} tangents")
    inputs = {k: as_float(arg) for k, arg in enumerate(args) if tangents[k] is not None}
    others = without(args, tuple(inputs))

    def run(given: dict[int, Any]) -> Any:
        return f(*(given.get(k, arg) for k, arg in enumerate(others))), None

    value, _, (tangent,) = intrinsics.push_forward(f, run, inputs, ({k: tangents[k] for k in inputs},))
    return value, tangent


def stop_gradient(x: Any) -> Any:
    """`x`, as Const: no derivative flows through the result."""
    return x


@implements(stop_gradient)
def _stop_gradient(x: Any) -> Any:
    return intrinsics.stop_gradient(x)

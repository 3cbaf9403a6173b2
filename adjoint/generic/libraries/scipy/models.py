"""Gives a compiled function its derivative by a *model*: generic code that computes the same result.

The function itself gives the value, and the model lends that its slots. The two values are compared, so an option that
a model overlooks ends in a refusal.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from adjoint.generic.core.calls import call
from adjoint.generic.core.looking import is_inert
from adjoint.generic.core.partials import is_inexact
from adjoint.generic.core.recording import depth
from adjoint.generic.core.slots import attach, base_view, is_array, slots_of
from adjoint.generic.core.tables import handles_each
from adjoint.generic.libraries.scipy.mechanisms import plainly, refuse_arguments, require, undefined
from adjoint.generic.numpy.definitions import Declined, by_definition
from adjoint.generic.numpy.elements import written
from adjoint.primitives.definitions import definition_of

F = TypeVar("F", bound=Callable[..., Any])


def _size(values: Any) -> float:
    sizes = np.abs(values)
    return float(np.max(sizes, initial=0.0, where=np.isfinite(sizes)))


def _scale_of(*things: Any) -> Callable[[], float]:
    return lambda: max((_size(np.asarray(thing)) for thing in things if is_inexact(thing)), default=0.0)


def _agree(real: Any, model: Any, scale: Callable[[], float] | None) -> bool:
    tolerance = 1e-3 if np.finfo(real.dtype).bits <= 32 else 1e-6
    with np.errstate(all="ignore"):
        gaps = np.abs(real - model)
        if np.all(gaps <= tolerance * np.abs(real)):
            return True
        # A result that has cancelled is only as exact as its operands.
        floor = 1e-300 if scale is None else tolerance * max(_size(real), 1e-4 * scale())
        return bool(np.all(np.isclose(model, real, tolerance, floor) | ~np.isfinite(real)))


def adopt(real: Any, model: Any, scale: Callable[[], float] | None = float) -> None:
    """Give the parts of a result the slots of its model's. A dict stands for an object's attributes.

    A part is constant where the model has None or nothing, and where it is not finite.
    """
    if model is None or model is real:
        return
    if isinstance(real, tuple | list):
        for part, inner in zip(real, model):
            adopt(part, inner, scale)
    elif type(model) is dict:
        for name, inner in model.items():
            adopt(getattr(real, name), inner, scale)
    elif is_inexact(real):
        require(np.size(real) == np.size(model))
        values = np.asarray(real)
        require(_agree(values, np.reshape(np.asarray(model), values.shape), scale))
        if (slots := slots_of(model)) is not None:
            attach(real, np.where(np.isfinite(values), np.reshape(slots, values.shape), 0)[()])


_signature = functools.cache(inspect.signature)


def by_model(target: Any, model: Any, args: Any, kwargs: Any, overwrites: bool = False, exact: bool = False) -> Any:
    """Call `target`, and give its result the slots of `model(result, *args, **kwargs)`."""
    originals: dict[int, tuple[Any, Any]] = {}
    overwrites = overwrites or "overwrite" in str(getattr(getattr(target, "__code__", None), "co_varnames", ""))

    def protected(arg: Any) -> Any:
        if not is_array(arg) or not is_inexact(arg) or not overwrites and slots_of(arg) is None:
            return arg
        copy = arg.copy("K")
        originals[id(copy)] = copy, arg
        return copy

    result = plainly(target, *map(protected, args), **{name: protected(arg) for name, arg in kwargs.items()})
    try:
        _signature(model).bind(result, *args, **kwargs)
    except TypeError:
        refuse_arguments(target)
    try:
        with np.errstate(all="ignore"):
            adopt(result, call(model, result, *args, **kwargs), None if exact else _scale_of(*args, *kwargs.values()))
    except Declined:
        refuse_arguments(target)
    for copy, original in originals.values():
        _write_back(copy, original)
    if type(result) is tuple:
        return tuple(originals.get(id(part), (None, part))[1] for part in result)
    return originals.get(id(result), (None, result))[1]


def _write_back(copy: Any, original: Any) -> None:
    """What a function has written to the copy of an argument is a result if it has slots, and else scratch work."""
    is_result = slots_of(copy) is not None
    places = np.full(copy.shape, True) if is_result else (copy != original) & (copy == copy)
    if original.flags.writeable and places.any():
        value = copy if is_result else undefined(copy, "an argument that SciPy was allowed to overwrite")
        written(base_view(original), lambda array, given: np.copyto(array, given, "unsafe", places), value)


def modelled(*targets: Any, overwrites: bool = False, second: bool = False) -> Callable[[F], F]:
    """The decorated model gets the result of a call that is active, and then the arguments.

    `overwrites` says that a compiled function may write to its arguments. With `second`, the library's
    definition is tried first.
    """

    def register(model: F) -> F:
        @handles_each(*targets)
        def make(target: Any) -> Any:
            def handler(*args: Any, **kwargs: Any) -> Any:
                if not depth() or is_inert((*args, *kwargs.values())):
                    return target(*args, **kwargs)
                try:
                    if second:
                        return by_definition(target, definition_of(target), args, kwargs)
                except Declined:
                    pass
                return by_model(target, model, args, kwargs, overwrites)

            return handler

        return model

    return register


def instead(*targets: Any) -> Callable[[F], F]:
    """Run the decorated function as generic code in place of these, unless the call is plainly constant."""

    def register(function: F) -> F:
        @handles_each(*targets)
        def make(target: Any) -> Any:
            def handler(*args: Any, **kwargs: Any) -> Any:
                if not depth() or is_inert((*args, *kwargs.values())):
                    return target(*args, **kwargs)
                try:
                    return call(function, *args, **kwargs)
                except Declined:
                    refuse_arguments(target)

            return handler

        return function

    return register


def filling(*targets: Any, at: int) -> Callable[[F], F]:
    """For routines that write their result to the argument `at`. The model gets the arguments as they were."""

    def register(model: F) -> F:
        @handles_each(*targets)
        def make(target: Any) -> Any:
            def handler(*args: Any, **kwargs: Any) -> Any:
                given = (*args, *kwargs.values())
                if not depth() or is_inert(given):
                    return target(*args, **kwargs)
                try:
                    with np.errstate(all="ignore"):
                        expected = call(model, *args, **kwargs)
                    result = plainly(target, *args, **kwargs)
                    others = [arg for arg in given if arg is not given[at]]
                    adopt(attach(given[at], None), expected, _scale_of(*others))
                except Declined:
                    refuse_arguments(target)
                return result

            return handler

        return model

    return register


def initializing(*classes: type) -> Callable[[F], F]:
    """For compiled classes. The model gets the new object and the arguments, and gives a dict of attributes."""

    def register(model: F) -> F:
        @handles_each(*(cls.__init__ for cls in classes))  # type: ignore[misc]
        def make(init: Any) -> Any:
            def made(self: Any, /, *args: Any, **kwargs: Any) -> Any:
                init(self, *args, **kwargs)
                return self

            def handler(self: Any, /, *args: Any, **kwargs: Any) -> None:
                if not depth() or is_inert((*args, *kwargs.values())):
                    init(self, *args, **kwargs)
                else:
                    by_model(
                        functools.update_wrapper(functools.partial(made, self), type(self), updated=()),
                        model,
                        args,
                        kwargs,
                    )

            return handler

        return model

    return register

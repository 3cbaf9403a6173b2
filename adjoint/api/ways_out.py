"""Ways past a function that has no derivative, none of which needs an edit of the code that calls it."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from adjoint.api.derivatives import Argnums, as_float, vjp, without
from adjoint.primitives import intrinsics
from adjoint.primitives.definitions import implements, seal
from adjoint.runtime.derivatives.ways_out import Detours, call_by_differences, call_inactive, detours
from adjoint.support.errors import ActivityError, UnsupportedError

Function = Callable[..., Any]


def _require_callable(thing: Any, what: str) -> None:
    if not callable(thing):
        raise TypeError(f"{what} must be a function, method or class, not {type(thing).__name__!r}")


@contextlib.contextmanager
def _in_force(changed: Detours) -> Iterator[None]:
    token = detours.set(changed)
    try:
        yield
    finally:
        detours.reset(token)


def substitute(replacements: Mapping[Any, Function]) -> contextlib.AbstractContextManager[None]:
    """In derivatives that are called in the block, each call of a key goes to its value, however it was imported.

    Inside a replacement, its original is itself. Plain calls are untouched.
    """
    pairs = tuple(dict(replacements).items())
    for original, replacement in pairs:
        _require_callable(original, "what is substituted")
        _require_callable(replacement, "a substitute")

    @contextlib.contextmanager
    def block() -> Iterator[None]:
        outer = detours.get() or Detours()
        with _in_force(outer._replace(substitutes=outer.substitutes + pairs)):
            yield

    return block()


def obstacles(f: Function, *args: Any, argnums: Argnums = 0) -> list[UnsupportedError]:
    """An error for each line that blocks the derivative of `f(*args)`, in order. `f` runs once."""
    wanted = tuple(argnums) if isinstance(argnums, tuple | list) else (argnums,)
    for position in wanted:
        if not -len(args) <= position < len(args):
            raise ActivityError(f"argnums names argument {position}, but the call has {len(args)} positional arguments")
    positions = [position % len(args) for position in wanted]
    others = without(args, positions)

    def run(*inputs: Any) -> None:
        given = dict(zip(positions, inputs))
        f(*(given.get(k, arg) for k, arg in enumerate(others)))

    found: list[UnsupportedError] = []
    with _in_force((detours.get() or Detours())._replace(obstacles=found)):
        try:
            vjp(run, *(as_float(args[position]) for position in positions), backend="generic")
        except UnsupportedError as error:
            found.append(error)
    first = {(error.position and (error.position.file, error.position.line)): error for error in reversed(found)}
    return [error for error in found if any(error is kept for kept in first.values())]


def inactive(f: Function) -> Function:
    """The same function, whose results are Const."""
    _require_callable(f, "what is made inactive")

    def constant(*args: Any, **kwargs: Any) -> Any:
        return call_inactive(f, *args, **kwargs)

    return functools.update_wrapper(constant, f, updated=())


def by_differences(f: Function) -> Function:
    """The same function, which is never read. Its derivative is by central differences: two more calls for each active
    number among its arguments, and about ten digits. It may write results to arrays that it is given."""
    _require_callable(f, "what is differenced")

    def differenced(*args: Any, **kwargs: Any) -> Any:
        return call_by_differences(f, *args, **kwargs)

    return functools.update_wrapper(differenced, f, updated=())


seal('by_differences needs generic code, so leave out backend="native".', call_by_differences)


@implements(call_inactive)
def _call_inactive(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    return intrinsics.stop_gradient(function(*args, **kwargs))


@implements(substitute)
def _compiled_substitute(replacements: Any) -> None:
    raise UnsupportedError("substitute cannot be called in differentiated code", "Put it around the derivative's call.")

"""The kernels that generic code calls, and the handlers that stand in for functions which cannot be rewritten."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from adjoint.generic.core import kernels as _kernels

F = TypeVar("F")
C = TypeVar("C", bound=Callable[..., Any])

# Each kernel is written in Python. Where machine code loads, a quicker one takes its place and falls back on it.
kernels: Any = _kernels
# By the identity of a function, class or descriptor: that object, and what generic code calls in its place.
HANDLERS: dict[int, tuple[Any, Any]] = {}
# Each gets a callable that has no handler, and gives one or None. They serve whole families, such as the ufuncs.
FAMILIES: list[Callable[[Any], Any]] = []
# By the identity of a function that decides something: what wraps its handler, to note ties.
OBSERVERS: dict[int, Callable[[Any], Any]] = {}
# The modules that hold handlers for a package. They are loaded once the program has imported it.
PACKAGES: dict[str, tuple[str, ...]] = {}


class Elementwise(NamedTuple):
    """A kernel that machine code can stand in for, where the operands are plain numbers and arrays."""

    function: Callable[..., Any]
    # The key of its partial derivatives in `PARTIALS`.
    primitive: Any
    fallback: Callable[..., Any]
    # For an operator: the special method that it tries first and, if that is one that works in place, second.
    methods: tuple[str, ...] = ()


class Shortcut(NamedTuple):
    """A handler for `shortcut`, which is made before it is known whether machine code loads."""

    name: str
    handler: Callable[..., Any]
    needs: tuple[Any, ...]

    def __call__(self, *args: Any) -> Any:
        return self.handler(*args)


# The operators' rows, by the names of their kernels. A row may also be the handler of a function.
ELEMENTWISE: dict[str, Elementwise] = {}


def kernel(function: C) -> C:
    setattr(kernels, function.__name__, function)
    return function


def handles(*targets: Any) -> Callable[[F], F]:
    """Have generic code call the decorated function wherever it would call one of `targets`."""

    def register(handler: F) -> F:
        HANDLERS.update({id(target): (target, handler) for target in targets})
        return handler

    return register


def handles_each(*targets: Any) -> Callable[[C], C]:
    """Like `handles`, for a function that is given each target and makes its handler."""

    def register(make: C) -> C:
        HANDLERS.update({id(target): (target, make(target)) for target in targets})
        return make

    return register


def runs_as_is(*targets: Any) -> None:
    """Declare functions that compute no number from an active one, and call no code that could."""
    handles_each(*targets)(lambda target: target)


@kernel
def accelerated(row: Elementwise) -> Callable[..., Any]:
    return row.fallback


@kernel
def shortcut(name: str, handler: Any, *needs: Any) -> Any:
    """A handler, or the native kernel `name` that does its common cases with `needs`."""
    return handler

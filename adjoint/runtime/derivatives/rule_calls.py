"""Run-time support for the user's custom rules. The specializer gives the first seven functions their real meaning."""

from __future__ import annotations

import collections
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from adjoint.runtime.derivatives.converted import parts_of
from adjoint.runtime.objects import structure
from adjoint.support.errors import ActivityError, UnsupportedError

FITS = "It must have the structure and shapes of the value that it belongs to, with None for zeros."


class ReverseOnlyError(UnsupportedError):
    """Forward mode has met a function that has a rule for reverse mode alone."""


def call_with_rules(function: Any, vjp: Any, jvp: Any, /, *args: Any, **kwargs: Any) -> Any:
    """`vjp` is a pair (forward, reverse) and `jvp` a tangent rule; either may be None."""
    return function(*args, **kwargs)


def call_opaque(name: str, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    return function(*args, **kwargs)


def graft(name: str, way: str, reverse: Any, args: tuple[Any, ...], value: Any, extra: Any) -> Any:
    """`value`, with the derivative that a rule gives it. `extra` is its tangent, or what `reverse` needs."""
    return value


def require_inactive(name: str, *things: Any) -> None:
    """A dynamic operation is compiled only if it can reach something active, and this one then raises."""


def is_active(x: Any) -> bool:
    """Whether a derivative that is being taken may vary anything in `x`. If this is False, none does."""
    return False


def shows_active(x: Any) -> bool:
    """Like `is_active`, for library definitions: it never needs a dynamic call, and may say False where one would."""
    return False


def cells_of(function: Any, code: Any) -> tuple[Any, ...] | None:
    """What a function has captured, if it is a closure of `code`."""
    # Generic code makes closures of its own version of that code.
    own = getattr(function, "__code__", None)
    if own is None or (own.co_filename, own.co_qualname) != (code.co_filename, code.co_qualname):
        return None
    return tuple(cell.cell_contents for cell in function.__closure__)


def stray(name: str, what: str = "an active value") -> UnsupportedError:
    return UnsupportedError(
        f"{what} reaches the rule of {name} in another way than as a positional argument",
        "Pass it as one, alone or in a tuple, list, dict, object or closure, or wrap it in adjoint.stop_gradient.",
    )


def changed(name: str) -> UnsupportedError:
    return UnsupportedError(
        f"{name} has a rule of its own, and changes an argument or leaves a value behind, which the rule cannot cover",
        "Work on a copy, and return whatever is needed afterwards.",
    )


def shared(name: str) -> UnsupportedError:
    return UnsupportedError(
        f"{name} has a rule of its own and its result shares memory with another array; one is changed, the other used",
        "Copy the array before you change it, or have the function and its rule return a copy.",
    )


def require_unchanged(name: str, before: Any, after: Any) -> None:
    if not np.array_equal(before, after, equal_nan=True):
        raise changed(name)


def pair(result: Any, problem: str) -> tuple[Any, Any]:
    if not isinstance(result, tuple | list) or len(result) != 2:
        raise ActivityError(problem)
    return result[0], result[1]


def misfit(what: str, cls: type, count: int, other: type, length: int | None) -> str:
    got = other.__name__ + (f" of length {length}" if length is not None and length != count else "")
    wanted = cls.__name__ + (f" of length {count}" if issubclass(cls, tuple | list) else "")
    return f"the {what} has the wrong structure: a {got} stands in place of a {wanted}"


def has_keys(cls: type) -> bool:
    return cls not in structure.CELLS and (issubclass(cls, dict) or structure.is_record_class(cls))


def is_alike(cls: type, other: type) -> bool:
    """Whether an `other` may hold the derivatives of a `cls`: a dict those of a record, a list those of a tuple."""
    sequences = all(issubclass(each, tuple | list | collections.deque) for each in (cls, other))
    return cls is other or sequences or has_keys(cls) and has_keys(other)


def key_problem(what: str, cls: type, keys: Any, needed: tuple[bool, ...], got: Any) -> str | None:
    """A key may be left out if its value has no derivative."""
    if any(need and key not in got for key, need in zip(keys, needed)) or issubclass(cls, dict) and {*got} - {*keys}:
        return f"the {what} has the wrong structure: it has the keys {list(got)} in place of {list(keys)}"
    return None


def parts(thing: Any, what: str, cls: type, keys: Any, needed: tuple[bool, ...]) -> tuple[Any, ...]:
    """The parts of a derivative whose value is a `cls` with these `keys`, or else with as many items as `needed`."""
    if thing is None:
        return (None,) * len(needed)
    if not is_alike(cls, type(thing)):
        raise ActivityError(misfit(what, cls, len(needed), type(thing), None), FITS)
    if keys is not None:
        held = structure.parts(thing) or {}
        if problem := key_problem(what, cls, keys, needed, held):
            raise ActivityError(problem, FITS)
        return tuple(held.get(key) for key in keys)
    items = parts_of(thing) or [None] * (cls is types.CellType)
    if len(items) != len(needed):
        raise ActivityError(misfit(what, cls, len(needed), type(thing), len(items)), FITS)
    return tuple(items)


def wrong_shape(what: str, ndim: int, *lengths: int) -> ActivityError:
    return ActivityError(f"the {what} has the shape {lengths[:ndim]} in place of {lengths[ndim:]}", FITS)


def as_derivative(thing: Any, what: str, dtype: Any, is_array: bool, *shape: int) -> Any:
    """A number or array that a rule gave, as new memory of the type that compiled code expects."""
    if thing is None:
        array = np.zeros(shape, dtype)
    else:
        array = np.asarray(thing)
        if array.dtype.kind not in "biufc":
            raise ActivityError(f"the {what} has a {type(thing).__name__} in place of a number or array", FITS)
        if array.dtype.kind == "c" and dtype.kind != "c":
            raise ActivityError(f"the {what} is complex, and its value is real", FITS)
        if array.shape != shape:
            raise ActivityError(f"the {what} has the shape {array.shape} in place of {shape}", FITS)
    return array.astype(dtype) if is_array else array.astype(dtype)[()]


def apply_elementwise(function: Callable[..., Any], name: str, dtype: Any, *args: Any) -> Any:
    """Call a function that was registered as elementwise, and hold it to that."""
    result, shape = np.asarray(function(*args)), np.broadcast_shapes(*map(np.shape, args))
    if result.shape != shape or not np.can_cast(result.dtype, dtype, "same_kind"):
        raise ActivityError(
            f"{name} is registered as elementwise, but gives {result.dtype} of shape {result.shape} "
            f"in place of {dtype} of shape {shape}",
            "Give it a rule with adjoint.custom_jvp or adjoint.custom_vjp.",
        )
    return result.astype(dtype)[()]

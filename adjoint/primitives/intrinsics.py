"""The intrinsics that library definitions call. The specializer itself evaluates those that have no body.

Each of those needs its arguments' types to be known; otherwise the definition that calls it is declined.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NoReturn


def decline() -> NoReturn:
    """Give up on this definition, for these arguments. The call is then compiled as if there were none."""
    raise NotImplementedError


def static(value: Any) -> Any:
    """A value that must be known at compile time, such as an axis."""
    raise NotImplementedError


def is_static(value: Any) -> bool:
    raise NotImplementedError


def is_typed(value: Any) -> bool:
    """Whether a value is a number or an array of a type that is known."""
    raise NotImplementedError


def call_special(receiver: Any, name: str) -> Any:
    """Call a special method, if it is written in Python."""
    raise NotImplementedError


def attribute_names(record: Any) -> tuple[str, ...]:
    """The attributes that a virtual instance holds; none for anything else."""
    raise NotImplementedError


def truncate(items: list[Any], size: int) -> None:
    """Shorten a packed list, or one in a pool."""
    raise NotImplementedError


def slot(items: Any, index: int) -> int:
    """The row that holds an item of a list in a pool. The index is not checked."""
    raise NotImplementedError


def set_slot(items: Any, index: int, row: int) -> None:
    """The slots of a list may only be put in another order."""
    raise NotImplementedError


def held_in(items: Any, row: int) -> Any:
    raise NotImplementedError


def drop_first(items: Any) -> None:
    raise NotImplementedError


def unordered(items: Any) -> Any:
    """For a loop that does the same in any order, and so need not have CPython's for a set."""
    raise NotImplementedError


def abandon(problem: str) -> NoReturn:
    """In a program with pools: have generic code run the call from its start."""
    raise NotImplementedError


def order(keys: list[Any], reverse: bool) -> Any:
    """The indices that sort a list, as an array."""
    raise NotImplementedError


def allocate(shape: tuple[int, ...], dtype: Any, zero: bool) -> Any:
    raise NotImplementedError


def copy(array: Any) -> Any:
    """A copy in C order."""
    raise NotImplementedError


def laid_out_like(fresh: Any, model: Any) -> Any:
    """A new array whose axes NumPy would order in memory as those of `model`."""
    raise NotImplementedError


def is_contiguous(array: Any) -> bool:
    """Whether an array is known now to be in C order."""
    raise NotImplementedError


def cast(value: Any, dtype: Any) -> Any:
    """A scalar or array in another dtype, as a NumPy scalar or array. It is `value` itself if nothing changes."""
    raise NotImplementedError


def elementwise(name: Any, dtype: Any, *operands: Any) -> Any:
    """An elementwise primitive that is no ufunc, on operands that already have the right dtypes."""
    raise NotImplementedError


def reduce(name: str, array: Any, axes: tuple[int, ...], keepdims: bool) -> Any:
    """`"sum"`, `"max"` or `"min"` over sorted, non-negative axes."""
    raise NotImplementedError


def view(kind: str, array: Any, shape: tuple[int, ...] | None = None, **attributes: Any) -> Any:
    """How the specializer gets the five views below. Definitions call those."""
    raise NotImplementedError


def reshape(array: Any, shape: tuple[int, ...]) -> Any:
    return view("reshape", array, shape)


def broadcast(array: Any, shape: tuple[int, ...]) -> Any:
    return view("broadcast", array, shape)


def transpose(array: Any, axes: tuple[int, ...]) -> Any:
    return view("transpose", array, axes=axes)


def complex_part(array: Any, imag: bool) -> Any:
    return view("part", array, imag=imag)


def diagonal(array: Any) -> Any:
    """Of the last two axes."""
    return view("diagonal", array)


def primitive(name: str, dtype: Any, ndim: Any, *operands: Any, **options: Any) -> Any:
    """One of `adjoint.primitives.registry.PRIMITIVES`. For several results, `dtype` and `ndim` are tuples."""
    raise NotImplementedError


def strides(array: Any) -> tuple[int, ...]:
    """In elements."""
    raise NotImplementedError


def stop_gradient(value: Any) -> Any:
    raise NotImplementedError


def marked(iterable: Any, snapshots: int) -> Any:
    """For the head of a `for` loop that is to be checkpointed. With 0 `snapshots`, the schedule chooses."""
    raise NotImplementedError


def checkpointed_items(iterable: Any, snapshots: int) -> Iterator[Any]:
    """What the user's checkpointed loop iterates."""
    for item in marked(iterable, snapshots):  # noqa: UP028
        yield item


def recomputed(function: Any) -> Any:
    """Call a function of no arguments, which reverse mode is to run again rather than tape."""
    raise NotImplementedError


def push_forward(name: Any, function: Any, inputs: Any, tangents: tuple[Any, ...], shared: bool = False) -> Any:
    """Forward mode of `outputs, aux = function(inputs)`: gives (outputs, aux, one tangent for each in `tangents`)."""
    raise NotImplementedError


def pull_back(name: Any, function: Any, inputs: Any, seeds: tuple[Any, ...], shared: bool = False) -> Any:
    """Reverse mode of the same: gives (outputs, aux, one cotangent of the inputs for each of `seeds`)."""
    raise NotImplementedError


def augment(name: Any, function: Any, inputs: Any, shared: bool = False) -> Any:
    """The first half of `pull_back`: gives (outputs, aux, residual)."""
    raise NotImplementedError


def resume(residual: Any, seed: Any) -> Any:
    """The second half, which may be run many times."""
    raise NotImplementedError


def is_typed_by_request() -> bool:
    """Whether the user has named a back end of typed code, rather than left the tier to adjoint."""
    raise NotImplementedError


def known_length(array: Any, axis: int) -> int | None:
    """The length of an axis, if it is known now or the program can be compiled for it."""
    raise NotImplementedError


def members(collection: Any) -> tuple[Any, ...]:
    """The items of a small collection of constants, which may be a set."""
    raise NotImplementedError


def run_as_is(like: Any, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Call a function that changes nothing, and drop all derivatives. Its result has the types of `like`, which is
    a number, an array, None for any object, or a tuple of these."""
    raise NotImplementedError


def call_again(function: Any, *args: Any) -> Any:
    """Call a function of the user's once more than the program does. It prints nothing, and must change nothing."""
    raise NotImplementedError


def derivative_order(*values: Any) -> int:
    """How many of the enclosing derivatives vary any of these numbers and arrays."""
    raise NotImplementedError


def matches(item: Any, other: Any) -> Any:
    """How built-in containers compare their items."""
    return item is other or item == other


def contains(container: Any, item: Any) -> bool:
    for candidate in container:
        if matches(candidate, item):
            return True
    return False


def same_items(first: Any, second: Any) -> bool:
    if len(first) != len(second):
        return False
    for a, b in zip(first, second):
        if not matches(a, b):
            return False
    return True


def spread(array: Any, count: int) -> tuple[Any, ...]:
    """The arguments that `*array` stands for, in a call that needs `count` of them."""
    if len(array) != count:
        raise TypeError(f"the call needs {count} arguments from the array after *, which has {len(array)}")
    return tuple(array[k] for k in range(count))

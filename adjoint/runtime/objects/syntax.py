"""Python's syntax as functions, so that the frontend can express it as calls."""

from __future__ import annotations

import importlib
import io
import operator
from collections.abc import Collection, Iterable
from typing import Any

import numpy as np


def make_tuple(*items: Any) -> tuple[Any, ...]:
    return items


def make_list(*items: Any) -> list[Any]:
    return list(items)


def make_dict(*keys_and_values: Any) -> dict[Any, Any]:
    return dict(zip(keys_and_values[::2], keys_and_values[1::2]))


def unpack(iterable: Iterable[Any], before: int, after: int | None) -> tuple[Any, ...]:
    """The values for `before` targets, then, unless `after` is None, a starred one and `after` more."""
    items = tuple(iterable)
    wanted = before + (after or 0)
    if len(items) < wanted:
        least = "" if after is None else "at least "
        raise ValueError(f"not enough values to unpack (expected {least}{wanted}, got {len(items)})")
    if after is None:
        if len(items) > wanted:
            raise ValueError(f"too many values to unpack (expected {wanted})")
        return items
    return (*items[:before], list(items[before : len(items) - after]), *items[len(items) - after :])


def format_value(value: Any, conversion: int, specification: str) -> str:
    """One replacement field of an f-string."""
    convert = {ord("r"): repr, ord("s"): str, ord("a"): ascii}.get(conversion)
    return format(convert(value) if convert else value, specification)


def concatenate(*texts: str) -> str:
    return "".join(texts)


def print_to(file: Any, /, *values: Any, **options: Any) -> Any:
    """Print, and give what now holds the text, if the program can read it back."""
    print(*values, file=file, **options)
    return file if isinstance(file, io.StringIO) else object()


def is_in(item: Any, container: Any) -> bool:
    return operator.contains(container, item)


def holds_nan(container: Any) -> bool:
    items = container if isinstance(container, Collection) and not isinstance(container, np.ndarray) else ()
    return any(isinstance(item, float | complex | np.inexact) and item != item for item in items)


def import_name(module: str, name: str, package: str | None) -> Any:
    """`from module import name`."""
    parent = importlib.import_module(module, package)
    return getattr(parent, name) if hasattr(parent, name) else importlib.import_module(f"{parent.__name__}.{name}")


def exception(raised: Any, *cause: Any) -> BaseException:
    """What `raise raised from cause` raises."""
    error = raised() if isinstance(raised, type) and issubclass(raised, BaseException) else raised
    if not isinstance(error, BaseException):
        return TypeError("exceptions must derive from BaseException")
    if cause:
        error.__cause__ = None if cause[0] is None else exception(cause[0])
    return error


def enter_context(manager: Any) -> Any:
    return manager.__enter__()


def exit_context(manager: Any, error: Any) -> Any:
    if error is None:
        return manager.__exit__(None, None, None)
    return manager.__exit__(type(error), error, error.__traceback__)


def handled_by(manager: Any) -> tuple[type[BaseException], ...]:
    """The exceptions that a context manager has to be told of."""
    return (BaseException,)


def call_spread(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """A call whose arguments are not known in number until it runs."""
    return function(*args, **kwargs)


def pack_call(passing: tuple[str, ...], *operands: Any) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """The arguments of a call with `*` or `**`."""
    args: list[Any] = []
    kwargs: dict[str, Any] = {}
    for how, operand in zip(passing, operands):
        if how in ("", "*"):
            args += operand if how else [operand]
        else:
            kwargs = dict(**kwargs, **(operand if how == "**" else {how[:-1]: operand}))
    return tuple(args), kwargs


def read_cell(cell: Any, name: str) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        raise NameError(f"cannot access variable {name!r} where it is not associated with a value") from None

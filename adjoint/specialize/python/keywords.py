"""Fits a call of a NumPy or SciPy function to its definition, which lacks the parameters that it cannot honour."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Sequence
from typing import Any

import numpy as np

from adjoint.specialize.core.context import Context
from adjoint.specialize.core.values import Abstract, Args, Const, Kwargs, is_none
from adjoint.specialize.heap import boxing

# Whatever their values, these keywords change nothing for plain arrays. `overwrite_a` permits, and never requires.
_IRRELEVANT = ("subok", "device", "optimize", "overwrite_input", "overwrite_a", "overwrite_b", "overwrite_x", "workers")
_POSITIONAL = inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD


@functools.cache
def _parameters(function: Any) -> dict[str, inspect.Parameter]:
    try:
        return dict(inspect.signature(function).parameters)
    except (TypeError, ValueError):
        return {}


def positional(function: Any) -> list[str]:
    return [name for name, parameter in _parameters(function).items() if parameter.kind in _POSITIONAL]


def _is_absent(cx: Context, value: Abstract) -> bool:
    """Whether an argument is NumPy's sentinel for one that was not given."""
    value = cx.force(value)
    return isinstance(value, Const) and value.value is np._NoValue  # type: ignore[attr-defined]


def _is_default(cx: Context, target: Any, name: str, value: Abstract) -> bool:
    parameter = _parameters(target).get(name)
    if name in _IRRELEVANT or parameter is None:
        return name in _IRRELEVANT or name == "out" and is_none(cx.force(value))
    known = boxing.constant(cx, value, demand=type(parameter.default) is int)
    return known is not None and type(known.value) is type(parameter.default) and known.value == parameter.default


def fit(cx: Context, target: Any, definition: Any, args: Args, kwargs: Kwargs) -> tuple[Sequence[Abstract], Kwargs]:
    """The same call, without arguments that only repeat a default, and with surplus positional ones by name."""
    ours, theirs, known = positional(definition), positional(target), _parameters(definition)
    kinds = {parameter.kind for parameter in known.values()}
    if inspect.Parameter.VAR_POSITIONAL not in kinds and len(args) <= len(theirs):
        count = next((k for k, arg in enumerate(args) if k >= len(ours) or _is_absent(cx, arg)), len(args))
        args, kwargs = args[:count], dict(zip(theirs[count:], args[count:])) | kwargs
    return args, {
        name: value
        for name, value in kwargs.items()
        if not _is_absent(cx, value) and (name in known or not _is_default(cx, target, name, value))
    }

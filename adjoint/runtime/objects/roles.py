"""Recognizes calls that need no derivative, because they only report values or only move references."""

from __future__ import annotations

import collections
import heapq
import operator
import types
import warnings
from typing import Any

from adjoint.runtime.objects.structure import collection_base, is_record_class
from adjoint.support.suspicion import suspect

_SINK_PACKAGES = "logging.", "matplotlib.", "numpy.testing.", "pprint.", "time."
_CONTAINERS = (list, tuple, dict, collections.deque, collections.OrderedDict, collections.defaultdict, set, frozenset)
_MOVING_METHODS = frozenset(
    "append appendleft clear copy extend get insert items keys pop popitem popleft reverse rotate setdefault update "
    "move_to_end values add discard remove __getitem__ __setitem__ __delitem__".split()
)
_SAMPLES: tuple[Any, ...] = [], (), {}, {}.values(), {}.items(), collections.deque(), collections.OrderedDict().items()
_ITERATORS: frozenset[type] = frozenset(
    type(iterate(container)) for container in _SAMPLES for iterate in (iter, reversed)
) - {reversed} | {type(iter(set()))}
_HEAP_FUNCTIONS = (heapq.heappush, heapq.heappop, heapq.heapify, heapq.heapreplace, heapq.heappushpop)
_PLAIN_FACTORIES = (None, int, float, list, dict, set)
_PLAIN_MISSING = (None, collections.Counter.__missing__, collections.defaultdict.__missing__)


def is_sink(function: Any) -> bool:
    module = getattr(function, "__module__", None)
    reports = isinstance(module, str) and f"{module}.".startswith(_SINK_PACKAGES)
    return reports or any(function is sink for sink in (print, warnings.warn, suspect, id, breakpoint))


def moves_references(function: Any) -> bool:
    """Whether a function is a method of a built-in container that computes nothing with the items."""
    owner = getattr(function, "__objclass__", None)
    if isinstance(owner, type) and issubclass(owner, BaseException):
        return bool(function.__name__ == "__init__")
    return owner in _CONTAINERS and function.__name__ in _MOVING_METHODS or any(function is f for f in _HEAP_FUNCTIONS)


def call_moves_references(function: Any, args: tuple[Any, ...]) -> bool:
    """The same for one call, whose arguments are at hand."""
    if type(function) is types.BuiltinMethodType and isinstance(function.__self__, _CONTAINERS):
        base = collection_base(type(function.__self__)) or type(function.__self__)
        function, args = getattr(base, function.__name__, None), (function.__self__, *args)
    cls: Any = type(args[0]) if args else None
    if args and isinstance(args[0], collections.defaultdict) and args[0].default_factory not in _PLAIN_FACTORIES:
        return False
    if base := collection_base(cls):
        # A subclass acts as its base, unless it has code of its own for this.
        name = getattr(function, "__name__", "").strip("_")
        if name == "getitem" and getattr(cls, "__missing__", None) not in _PLAIN_MISSING and args[1] not in args[0]:
            return False
        if function in (operator.getitem, operator.setitem, operator.delitem, iter):
            cls = base if getattr(cls, f"__{name}__") is getattr(base, f"__{name}__") else cls
    if any(function is container for container in (set, frozenset, collections.deque, collections.OrderedDict)):
        return not args or cls in _CONTAINERS or cls in _ITERATORS
    if function is collections.defaultdict:
        return all(type(arg) in _CONTAINERS for arg in args[1:])
    if moves_references(function):
        return function.__name__ not in ("extend", "update") or all(type(arg) in _CONTAINERS for arg in args)
    if function is operator.getitem or function is operator.delitem or function is iter:
        return cls in _CONTAINERS or cls in _ITERATORS or function is iter and cls.__name__.startswith("dict_")  # type: ignore[union-attr]
    if function is operator.setitem:
        return cls in _CONTAINERS and type(args[1]) is not slice
    if function is vars or function is getattr and args[1] == "__dict__":
        return is_record_class(cls)
    if function is getattr and cls is not None:
        found = getattr(cls, args[1], None)
        held = (is_record_class(cls) or issubclass(cls, BaseException)) and not hasattr(cls, "__getattr__")
        return (
            held
            and (found is None or found is BaseException.args)
            or isinstance(found, types.FunctionType | types.MethodDescriptorType)
        )
    return function is next and cls in _ITERATORS

"""Finds the objects that a call can reach, to tell whether it can see an active value."""

from __future__ import annotations

import collections
import dis
import functools
import gc
import inspect
import sys
import types
import weakref
from collections.abc import Collection, Iterable, Iterator
from typing import Any, Generic

import numpy as np

from adjoint.runtime.objects import structure
from adjoint.runtime.objects.walking import IMMUTABLE, contents, variables, walk
from adjoint.support.ownership import Owner, owner_of, package_of

_STEPS_INTO_PACKAGES = 2
# No active value is let into these packages, so their functions and classes lead to none.
_CLOSED = ("sympy",)
_ENDS = int, float, complex, str, np.generic, type, types.ModuleType, types.FrameType
_LOAD_GLOBAL = dis.opmap["LOAD_GLOBAL"]


class OutOfReach:
    """The base of a class of ours whose contents the user's code never sees."""


def reachable(roots: Iterable[Any]) -> Iterator[Any]:
    """Everything that code could get at from these objects, through the globals that their functions name too.

    The code of other packages than that of the first function is followed for two steps only, from a class to its
    methods and from a function to its globals. Further on lies half of the process.
    """
    pending, seen, home = list(roots)[::-1], {}, None
    for _ in range(1 + _STEPS_INTO_PACKAGES):
        abroad: list[Any] = []
        while pending:
            thing = _strong(pending.pop())
            if id(thing) in seen or isinstance(thing, types.ModuleType | OutOfReach):
                continue
            seen[id(thing)] = thing
            yield thing
            if isinstance(thing, types.FunctionType):
                if package_of(thing.__globals__) in _CLOSED:
                    continue
                pending += [thing.__closure__, thing.__defaults__, thing.__kwdefaults__, vars(thing)]
                if not _is_known(thing):
                    package = package_of(thing.__globals__)
                    home = package if home is None else home
                    (pending if package in ("", home) else abroad).extend(_named_by(thing))
            elif thing is Generic:
                # Its cache holds classes from all over the process.
                continue
            elif isinstance(thing, type):
                members = [*vars(thing).values(), *thing.__bases__] if structure.is_record_class(thing) else []
                package = package_of(getattr(sys.modules.get(thing.__module__), "__dict__", {})) if members else ""
                members = [] if package in _CLOSED else members
                (pending if package in ("", home) else abroad).extend(
                    member for member in members if not _is_known(member.fget if type(member) is property else member)
                )
            elif isinstance(thing, np.ndarray):
                pending += thing.flat if thing.dtype == object else []
            elif not isinstance(thing, str | int | float) and not is_remote(thing):
                pending += gc.get_referents(thing)
                # From Python 3.13, the collector finds the values of an instance's `__dict__` only through it.
                pending += thing.values() if type(thing) is dict else ()
        pending = abroad


def leads_to(root: Any, identities: Collection[int]) -> bool:
    """Whether something holds one of these objects, or its `id`. Classes and globals are not looked into."""
    pending, seen = [root], set()
    for thing in pending:
        cls = type(thing)
        if id(thing) in identities or cls is int and thing in identities:
            return True
        if issubclass(cls, _ENDS) or id(thing) in seen:
            continue
        seen.add(id(thing))
        if cls is types.FunctionType:
            pending += thing.__closure__, thing.__defaults__, thing.__kwdefaults__, vars(thing)
        elif cls is dict:
            pending += *thing, *thing.values()
        else:
            pending += gc.get_referents(thing)
            pending += [weakref.ref.__call__(thing)] if issubclass(cls, weakref.ref) else ()
    return False


def refers_back(*roots: Any) -> bool:
    """Whether a copy of these structures would still lead to one of the objects that it has copies of."""
    copied, shared = set[int](), []
    for thing, _ in walk(roots):
        if (parts := variables(thing)) is None:
            shared.append(thing)
            continue
        shared += parts
        shared += (part for key, part in (contents(thing) or {}).items() if key not in parts) if callable(thing) else ()
        shared += [thing.default_factory] if isinstance(thing, collections.defaultdict) else ()
        copied.update(() if isinstance(thing, IMMUTABLE) else [id(thing)])
    return leads_to(shared, copied)


def _named_by(function: types.FunctionType) -> list[Any]:
    names, variables = _names(function.__code__)
    named = [function.__globals__[name] for name in variables if name in function.__globals__]
    modules = [vars(module) for module in named if isinstance(module, types.ModuleType)]
    return named + [module[name] for module in modules for name in names if name in module]


def _is_known(function: Any) -> bool:
    """Whether something is a function of a known package, whose globals hold nothing of the user's."""
    return isinstance(function, types.FunctionType) and owner_of(function) is not Owner.USER


def is_remote(thing: Any) -> bool:
    """Whether an object stands for a cluster or for data on one. Through it, half of the process could be reached."""
    return str(type(thing).__module__).startswith("distributed.")


def _strong(thing: Any) -> Any:
    """What a weak reference or proxy leads to, or None if that is gone. Anything else stands for itself."""
    if type(thing) is weakref.ref:
        return thing()
    try:
        return getattr(thing.__repr__, "__self__", None) if type(thing) in weakref.ProxyTypes else thing
    except ReferenceError:
        return None


@functools.lru_cache(maxsize=4096)
def _names(code: types.CodeType) -> tuple[frozenset[str], frozenset[str]]:
    """All the names that a function and those in it mention, and those of them that are global variables."""
    inner = [_names(constant) for constant in code.co_consts if isinstance(constant, types.CodeType)]
    variables = set(code.co_names)
    # With few enough names an instruction's operand is one byte, whose lowest bit is a flag.
    if len(variables) < 128 and code.co_flags & inspect.CO_OPTIMIZED:
        steps = zip(code.co_code[::2], code.co_code[1::2])
        variables = {code.co_names[operand >> 1] for step, operand in steps if step == _LOAD_GLOBAL}
    # Generic code has the names of attributes as constants.
    names = {*code.co_names, *(constant for constant in code.co_consts if type(constant) is str)}
    return frozenset(names.union(*(one for one, _ in inner))), frozenset(variables.union(*(one for _, one in inner)))

"""Subscripts, iteration, `with` and `match`: the protocols through which a statement calls an object's methods."""

from __future__ import annotations

import collections
import contextlib
import itertools
import operator
import types
from collections.abc import Iterator
from typing import Any

from adjoint.generic.core.calls import MISSING, call, is_python, lookup, special
from adjoint.generic.core.looking import reaches_active
from adjoint.generic.core.refusals import is_generic, refuse
from adjoint.generic.core.tables import HANDLERS, handles, handles_each, kernel, kernels
from adjoint.generic.python.attributes import referent
from adjoint.support.errors import AdjointError
from adjoint.support.ownership import is_written_in_python

_SEQUENCE_FLAG, _MAPPING_FLAG, _MATCHES_ITSELF_FLAG = 1 << 5, 1 << 6, 1 << 22
kernels.slice = slice


def _is_followed(thing: Any, name: str) -> bool:
    """Whether a special method is Python's, or has a handler."""
    member = lookup(type(thing), name)
    return is_python(member) or id(member) in HANDLERS


@kernel
def get_item(thing: Any, key: Any) -> Any:
    thing = referent(thing)
    return special(thing, "__getitem__")(key) if _is_followed(thing, "__getitem__") else thing[key]


@kernel
def set_item(value: Any, thing: Any, key: Any) -> None:
    if store := special(thing := referent(thing), "__setitem__"):
        store(key, value)
    else:
        thing[key] = value


@kernel
def delete_item(thing: Any, key: Any) -> None:
    if _is_followed(thing := referent(thing), "__delitem__"):
        special(thing, "__delitem__")(key)
    else:
        del thing[key]


@handles(dict.__getitem__)
def _from_dict(table: Any, key: Any) -> Any:
    if type(table) is dict or dict.__contains__(table, key) or not (missing := special(table, "__missing__")):
        return dict.__getitem__(table, key)
    return missing(key)


@handles(collections.defaultdict.__missing__)
def _default(table: Any, key: Any) -> Any:
    if table.default_factory is None:
        raise KeyError(key)
    kernels.set_item(value := call(table.default_factory), table, key)
    return value


@handles(list.__setitem__)
def _into_list(items: Any, key: Any, value: Any) -> None:
    list.__setitem__(items, key, kernels.iterate(value) if type(key) is slice else value)


@kernel
def is_in(item: Any, container: Any) -> bool:
    container = referent(container)
    member = lookup(type(container), "__contains__")
    if is_python(member):
        return kernels.truth(special(container, "__contains__")(item))  # type: ignore[no-any-return]
    return item in (container if member else kernels.iterate(container))


handles(operator.getitem)(lambda thing, key, /: kernels.get_item(thing, key))
handles(operator.setitem)(lambda thing, key, value, /: kernels.set_item(value, thing, key))
handles(operator.delitem)(lambda thing, key, /: kernels.delete_item(thing, key))
handles(operator.contains)(lambda container, item, /: kernels.is_in(item, container))


@kernel
def mapping(thing: Any) -> Any:
    """What `**thing` may take in place of `thing`."""
    if not _is_followed(thing, "__getitem__") or issubclass(type(thing), dict) and not _is_followed(thing, "__iter__"):
        return thing
    keys = call(getattr, thing, "keys", None)
    return thing if keys is None else {key: kernels.get_item(thing, key) for key in kernels.iterate(call(keys))}


# Iteration


@handles(iter)
def _iter(thing: Any, sentinel: Any = MISSING, /) -> Any:
    if sentinel is not MISSING:
        return iter(kernels.callee(thing), sentinel)
    if _is_followed(thing := referent(thing), "__iter__"):
        iterator = special(thing, "__iter__")()
        if lookup(type(iterator), "__next__") is None:
            raise TypeError(f"iter() returned non-iterator of type {type(iterator).__name__!r}")
        return iterator
    is_indexed = lookup(type(thing), "__iter__", MISSING) is MISSING and is_python(lookup(type(thing), "__getitem__"))
    return _by_index(thing, itertools.count()) if is_indexed else iter(thing)


def _by_index(thing: Any, indices: Any) -> Iterator[Any]:
    def item(index: int) -> Any:
        try:
            return kernels.get_item(thing, index)
        except IndexError:
            raise StopIteration from None

    return map(item, indices)


def _is_unseen(iterator: Any) -> bool:
    """Whether an iterator is a generator that code which was not rewritten has started."""
    return type(iterator) is types.GeneratorType and not is_generic(iterator.gi_code)


@kernel
def iterate(thing: Any) -> Any:
    """An iterable with the same items, that built-in code may iterate."""
    thing = referent(thing)
    if _is_followed(thing, "__iter__") or is_python(lookup(type(thing), "__getitem__")):
        thing = _iter(thing)
    if _is_followed(thing, "__next__") and (type(thing) is not types.GeneratorType or _is_unseen(thing)):
        return map(kernels.callee(lookup(type(thing), "__next__")), itertools.repeat(thing))
    return thing


@handles_each(types.GeneratorType.__next__, types.GeneratorType.send, types.GeneratorType.throw)
def _resumer(resume: Any) -> Any:
    def resume_checked(generator: Any, *given: Any) -> Any:
        if not is_generic(generator.gi_code) and reaches_active([generator, *given]):
            refuse(
                f"the generator {generator.__qualname__} began outside the derivative, and can reach an active value",
                "Create it inside the function that is differentiated.",
            )
        return resume(generator, *given)

    return resume_checked


@handles(next)
def _next(iterator: Any, default: Any = MISSING, /) -> Any:
    try:
        return special(iterator, "__next__")() if _is_followed(iterator, "__next__") else next(iterator)
    except StopIteration:
        if default is MISSING:
            raise
        return default


@handles(reversed)
def _reversed(thing: Any, /) -> Any:
    if is_python(lookup(type(thing), "__reversed__")):
        return special(thing, "__reversed__")()
    if lookup(type(thing), "__reversed__", MISSING) is MISSING and _is_followed(thing, "__getitem__"):
        return _by_index(thing, range(len(thing) - 1, -1, -1))
    return reversed(thing)


@kernel
def awaited(thing: Any) -> Any:
    """What `await`, `async for` or `async with` is given. CPython calls its special methods as they are."""
    if is_written_in_python(type(thing)) and reaches_active([thing]):
        refuse(f"an asynchronous {type(thing).__name__} holds an active value, and cannot be differentiated")
    return thing


# Exceptions and `with`


@kernel
def refusals() -> Any:
    return AdjointError


class _Managed(contextlib.AbstractContextManager[Any]):
    def __init__(self, manager: Any) -> None:
        self.enter, self.exit = special(manager, "__enter__"), special(manager, "__exit__")

    def __enter__(self) -> Any:
        return self.enter()

    def __exit__(self, *exception: Any) -> Any:
        return self.exit(*exception) and not isinstance(exception[1], AdjointError)


@kernel
def managed(manager: Any) -> Any:
    hooks = [lookup(type(manager), name) for name in ("__enter__", "__exit__")]
    return _Managed(manager) if all(hooks) and any(map(is_python, hooks)) else manager


# Patterns. Each kernel gives None, or a list of True and the parts of the subject.


@kernel
def match_sequence(subject: Any, count: int, star: int | None) -> list[Any] | None:
    if not type(subject).__flags__ & _SEQUENCE_FLAG or (
        len(subject) != count if star is None else len(subject) < count - 1
    ):
        return None
    items = list(kernels.iterate(subject))
    if star is not None:
        end = len(items) - (count - star - 1)
        items[star:end] = [items[star:end]]
    return [True, *items]


@kernel
def match_mapping(subject: Any, has_rest: bool, *keys: Any) -> list[Any] | None:
    if not type(subject).__flags__ & _MAPPING_FLAG:
        return None
    values = [kernels.method(subject, "get")(key, MISSING) for key in keys]
    if any(value is MISSING for value in values):
        return None
    return [True, *values, *([{k: v for k, v in dict(mapping(subject)).items() if k not in keys}] if has_rest else [])]


@kernel
def match_class(subject: Any, cls: Any, count: int, *names: str) -> list[Any] | None:
    if not isinstance(cls, type):
        raise TypeError("called match pattern must be a type")
    if not isinstance(subject, cls):
        return None
    itself = not hasattr(cls, "__match_args__") and bool(cls.__flags__ & _MATCHES_ITSELF_FLAG)
    positional = getattr(cls, "__match_args__", ())
    if count > (most := len(positional) + itself):
        raise TypeError(f"{cls.__name__}() accepts {most} positional sub-pattern{'s' * (most != 1)} ({count} given)")
    try:
        return [
            True,
            *[subject] * (itself and count),
            *(kernels.attribute(subject, n) for n in positional[:count] + names),
        ]
    except AttributeError:
        return None

"""Subscripts, iteration, `with` and `match`: the protocols through which a statement calls an object's methods."""

from __future__ import annotations

import collections
import contextlib
import gc
import itertools
import operator
import sys
import types
from typing import Any

from adjoint.generic.core.calls import MISSING, call, is_python, lookup, referent, special
from adjoint.generic.core.looking import reaches_active
from adjoint.generic.core.recording import thread
from adjoint.generic.core.refusals import is_generic, refuse
from adjoint.generic.core.slots import is_array
from adjoint.generic.core.tables import HANDLERS, handles, handles_each, kernel, kernels
from adjoint.generic.core.ties import note_comparison, note_lookup
from adjoint.generic.python.unseen import note_class
from adjoint.support.errors import AdjointError
from adjoint.support.ownership import Owner, owner_of

_SEQUENCE_FLAG, _MAPPING_FLAG, _MATCHES_ITSELF_FLAG = 1 << 5, 1 << 6, 1 << 22
# The commonest, which need no look at their class.
_PLAIN_ITERATORS = frozenset(
    [itertools.count, map, zip, *(type(iter(empty)) for empty in ([0], (0,), {0: 0}, {0}, range(1)))]
)
kernels.slice = slice


def _is_followed(thing: Any, name: str) -> bool:
    """Whether a special method is Python's, or has a handler."""
    member = lookup(type(thing), name)
    return is_python(member) or id(member) in HANDLERS


@kernel
def get_item(thing: Any, key: Any) -> Any:
    member = lookup(type(thing := referent(thing)), "__getitem__")
    if issubclass(type(thing), dict):
        note_lookup(thing, key)
    if type(member) is types.FunctionType or id(member) in HANDLERS:
        return kernels.callee(member)(thing, key)
    if is_python(member):
        return special(thing, "__getitem__")(key)
    if issubclass(type(thing), type) and member is None:
        if type(hook := lookup(thing, "__class_getitem__")) is classmethod and owner_of(thing) is Owner.USER:
            return call(hook.__get__(None, thing), key)
    return thing[key]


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


@handles_each(*(getattr(types.MappingProxyType, name) for name in "__getitem__ __iter__ get values items copy".split()))
def _through_proxy(method: Any) -> Any:
    def forward(proxy: Any, /, *args: Any) -> Any:
        [table] = gc.get_referents(proxy)
        return method(proxy, *args) if type(table) is dict else kernels.method(table, method.__name__)(*args)

    return forward


@handles(list.__setitem__)
def _into_list(items: Any, key: Any, value: Any) -> None:
    list.__setitem__(items, key, kernels.iterate(value) if type(key) is slice else value)


@kernel
def is_in(item: Any, container: Any) -> bool:
    container = referent(container)
    member = lookup(type(container), "__contains__")
    if is_python(member):
        return kernels.truth(special(container, "__contains__")(item))  # type: ignore[no-any-return]
    note_lookup(container, item)
    if is_array(container):
        note_comparison(item, container, True)
    return item in (container if member else kernels.iterate(container))


handles(operator.getitem)(lambda thing, key, /: kernels.get_item(thing, key))
handles(operator.setitem)(lambda thing, key, value, /: kernels.set_item(value, thing, key))
handles(operator.delitem)(lambda thing, key, /: kernels.delete_item(thing, key))
handles(operator.contains)(lambda container, item, /: kernels.is_in(item, container))


@kernel
def mapping(thing: Any) -> Any:
    """What `**thing` may take in place of `thing`."""
    if type(thing) is dict or not _is_followed(thing, "__iter__" if issubclass(type(thing), dict) else "__getitem__"):
        return thing
    keys = call(getattr, thing, "keys", None)
    return thing if keys is None else {key: kernels.get_item(thing, key) for key in kernels.iterate(call(keys))}


# Iteration


@handles(iter)
def _iter(thing: Any, sentinel: Any = MISSING, /) -> Any:
    if sentinel is not MISSING:
        return iter(kernels.callee(thing), sentinel)
    member = lookup(type(thing := referent(thing)), "__iter__", MISSING)
    if member is MISSING:
        return iter(_Indexed(thing) if is_python(lookup(type(thing), "__getitem__")) else thing)
    if is_python(member) or id(member) in HANDLERS:
        iterator = special(thing, "__iter__")()
        if lookup(type(iterator), "__next__") is None:
            raise TypeError(f"iter() returned non-iterator of type {type(iterator).__name__!r}")
        return iterator
    return iter(thing)


class _Indexed:
    """A sequence for CPython's own iterators, whose items come from generic code."""

    def __init__(self, thing: Any) -> None:
        self.thing = thing

    def __getitem__(self, index: int) -> Any:
        return kernels.get_item(self.thing, index)

    def __len__(self) -> int:
        return len(self.thing)


def _is_unseen(iterator: Any) -> bool:
    """Whether an iterator is a generator that code which was not rewritten has started."""
    return type(iterator) is types.GeneratorType and not is_generic(iterator.gi_code)


@kernel
def iterate(thing: Any) -> Any:
    """An iterable with the same items, that built-in code may iterate."""
    member = lookup(type(thing := referent(thing)), "__iter__")
    if is_python(member) or id(member) in HANDLERS or is_python(lookup(type(thing), "__getitem__")):
        thing = _iter(thing)
    if _is_followed(thing, "__next__") and (type(thing) is not types.GeneratorType or _is_unseen(thing)):
        return map(kernels.callee(lookup(type(thing), "__next__")), itertools.repeat(thing))
    return thing


@kernel
def delegate(thing: Any) -> Any:
    """What `yield from` may be given in place of `thing`."""
    if type(thing) is types.CoroutineType or type(thing) is types.GeneratorType and not _is_unseen(thing):
        return thing
    iterator = _iter(thing)
    return (
        _Delegate(iterator)
        if _is_followed(iterator, "__next__") and kernels.iterate(iterator) is not iterator
        else iterator
    )


class _Delegate:
    """An iterator whose `__next__`, and whose `send`, `throw` and `close` if it has them, run as generic code."""

    def __init__(self, iterator: Any) -> None:
        self.iterator = iterator

    def __iter__(self) -> _Delegate:
        return self

    def __next__(self) -> Any:
        return _next(self.iterator)

    def __getattr__(self, name: str) -> Any:
        return kernels.method(self.iterator, name)


_RESUMING = [getattr(cls, n) for cls in (types.GeneratorType, types.CoroutineType) for n in ("send", "throw", "close")]


@handles_each(types.GeneratorType.__next__, *_RESUMING)
def _resumer(resume: Any) -> Any:
    code_of = operator.attrgetter("gi_code" if resume.__objclass__ is types.GeneratorType else "cr_code")

    def resume_checked(generator: Any, *given: Any) -> Any:
        if not is_generic(code_of(generator)) and reaches_active([generator, *given]):
            refuse(
                f"the generator {generator.__qualname__} began outside the derivative, and can reach an active value",
                "Create it inside the function that is differentiated.",
            )
        return resume(generator, *given)

    return resume_checked


@handles(next)
def _next(iterator: Any, default: Any = MISSING, /) -> Any:
    try:
        if (cls := type(iterator)) in _PLAIN_ITERATORS or cls is types.GeneratorType and is_generic(iterator.gi_code):
            return next(iterator)
        iterator = referent(iterator)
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
        return reversed(_Indexed(thing))
    return reversed(thing)


@kernel
def awaited(thing: Any) -> Any:
    """What `await`, `async for` or `async with` is given. CPython calls its special methods itself."""
    note_class(type(thing))
    if type(thing) is types.CoroutineType and not is_generic(thing.cr_code) and reaches_active([thing]):
        refuse(f"the coroutine {thing.__qualname__} began outside the derivative, and can reach an active value")
    return thing


# Exceptions and `with`


def _fatal() -> tuple[type[BaseException], ...]:
    """The classes of the errors that the program cannot catch. They include `MemoryError` once the tape is full."""
    refusal = thread.recording and thread.recording.refusal
    return (AdjointError, MemoryError) if isinstance(refusal, MemoryError) else (AdjointError,)


@kernel
def refusals() -> Any:
    """A manager that is given a refusal may throw it into a generator, whose handlers are its way to clean up."""
    return () if thread.recording and thread.recording.notes.get(_Managed) else _fatal()


@kernel
def keep_refusing() -> None:
    if (recording := thread.recording) and recording.refusal and not recording.notes.get(_Managed):
        if not isinstance(sys.exception(), (*_fatal(), GeneratorExit)):
            raise recording.refusal


class _Managed(contextlib.AbstractContextManager[Any]):
    def __init__(self, manager: Any) -> None:
        self.enter, self.exit = special(manager, "__enter__"), special(manager, "__exit__")

    def __enter__(self) -> Any:
        return self.enter()

    def __exit__(self, *exception: Any) -> Any:
        if not isinstance(exception[1], _fatal()) or not thread.recording:
            return self.exit(*exception)
        notes = thread.recording.notes
        outer, notes[_Managed] = notes.get(_Managed), True
        try:
            self.exit(*exception)
        finally:
            notes[_Managed] = outer
        return False


@kernel
def managed(manager: Any) -> Any:
    hooks = [lookup(type(manager), name) for name in ("__enter__", "__exit__")]
    return _Managed(manager) if all(hooks) and any(map(is_python, hooks)) else manager


# Patterns. Each kernel gives None, or a list of True and the parts of the subject.


@kernel
def match_sequence(subject: Any, count: int, star: int | None, indices: tuple[int, ...] | None) -> list[Any] | None:
    if not type(subject).__flags__ & _SEQUENCE_FLAG:
        return None
    if len(subject) != count if star is None else count > 1 and len(subject) < count - 1:
        return None
    if indices is not None:
        return [True, *(kernels.get_item(subject, k if k < (star or 0) else len(subject) - count + k) for k in indices)]
    items = list(itertools.islice(kernels.iterate(subject), count + 1 if star is None else None))
    if star is not None and len(items) >= count - 1:
        end = len(items) - (count - star - 1)
        items[star:end] = [items[star:end]]
    elif len(items) != count:
        raise ValueError(f"{'too many' if len(items) > count else 'not enough'} values to unpack")
    return [True, *items]


@kernel
def match_mapping(subject: Any, has_rest: bool, *keys: Any) -> list[Any] | None:
    if not type(subject).__flags__ & _MAPPING_FLAG or keys and len(subject) < len(keys):
        return None
    found = [True]
    for k, key in enumerate(keys):
        if key in keys[:k]:
            raise ValueError(f"mapping pattern checks duplicate key ({key!r})")
        if (value := kernels.method(subject, "get")(key, MISSING)) is MISSING:
            return None
        found.append(value)
    return [*found, {k: v for k, v in dict(mapping(subject)).items() if k not in keys}] if has_rest else found


@kernel
def match_class(subject: Any, cls: Any, count: int, *names: str) -> list[Any] | None:
    if not isinstance(cls, type):
        raise TypeError("called match pattern must be a type")
    if not isinstance(subject, cls):
        return None
    itself = not hasattr(cls, "__match_args__") and bool(cls.__flags__ & _MATCHES_ITSELF_FLAG)
    positional = getattr(cls, "__match_args__", ())
    if count and type(positional) is not tuple:
        raise TypeError(f"{cls.__name__}.__match_args__ must be a tuple (got {type(positional).__name__})")
    if count and count > (most := len(positional) + itself):
        raise TypeError(f"{cls.__name__}() accepts {most} positional sub-pattern{'s' * (most != 1)} ({count} given)")
    found = [True, *[subject] * (itself and count)]
    names = positional[:count] + names if count else names
    for k, name in enumerate(names):
        if type(name) is not str:
            raise TypeError(f"__match_args__ elements must be strings (got {type(name).__name__})")
        if name in names[:k]:
            raise TypeError(f"{cls.__name__}() got multiple sub-patterns for attribute {name!r}")
        try:
            found.append(kernels.attribute(subject, name))
        except AttributeError:
            return None
    return found

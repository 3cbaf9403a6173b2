"""The compiled parts of the standard library that only move references, look, or report.

Most run as they are. Those that iterate an argument or call one get it in a form that is generic code.
"""

from __future__ import annotations

import ast
import bisect
import collections
import contextlib
import contextvars
import copy
import decimal
import fractions
import functools
import heapq
import io
import itertools
import operator
import pickle
import re
import struct
import sys
import traceback
import types
import warnings
import weakref
from collections.abc import Iterable
from typing import Any

from adjoint.generic.core.calls import DESCRIPTORS, call, from_source, opaque, referent
from adjoint.generic.core.looking import is_inert
from adjoint.generic.core.slots import copy_of, is_active, is_array
from adjoint.generic.core.tables import handles, handles_each, kernels, runs_as_is
from adjoint.generic.python.text import exported, imported
from adjoint.generic.python.unseen import note_compared
from adjoint.runtime.objects.roles import is_sink
from adjoint.support.ownership import Owner, is_written_in_python, owner_of

ALL = range(sys.maxsize)
_HEAP_TYPE = 1 << 9
_SORTING_KEY: Any = type(functools.cmp_to_key(operator.sub))
# All their compiled functions, classes and methods run as they are, unless a row below says more.
_MOVING_MODULES = frozenset(
    "builtins types collections _collections itertools _heapq _bisect weakref _weakref _abc functools _contextvars "
    "_typing typing re _sre _string sys gc time _warnings _imp posix nt _io io _stat _signal atexit "
    "unicodedata _random".split()
)
# These turn numbers into other numbers, or into memory that no table knows.
_COMPUTING_CLASSES = float, complex, memoryview, bytes, bytearray


def _module_of(function: Any) -> str | None:
    cls = function.__objclass__ if isinstance(function, DESCRIPTORS) else function
    if type(cls) is types.BuiltinFunctionType:
        holder = cls.__self__
        if not isinstance(holder, type):
            return holder.__name__ if type(holder) is types.ModuleType else None
        cls = holder
    if not isinstance(cls, type) or cls is function and is_written_in_python(cls):
        return None
    # Extensions that name no module for a class count as "builtins", but CPython's own classes there are static.
    if cls.__module__ == "builtins" and cls.__flags__ & _HEAP_TYPE:
        return None
    is_text_method = cls in (bytes, bytearray) and isinstance(function, DESCRIPTORS)
    return cls.__module__ if cls not in _COMPUTING_CLASSES or is_text_method else None


def for_moving(function: Any) -> Any:
    if type(function) in (weakref.ref, _SORTING_KEY) or _module_of(function) in _MOVING_MODULES:
        return function
    if type(function) in weakref.ProxyTypes:
        return kernels.callee(referent(function))
    if type(function) in (staticmethod, types.GenericAlias):
        return kernels.callee(function.__func__ if type(function) is staticmethod else function.__origin__)
    if issubclass(type(function), functools.partial):
        return functools.partial(kernels.callee(function.func), *function.args, **function.keywords)
    if type(function) is types.FunctionType:
        module = function.__globals__.get("__name__")
        only_looks = module in _LOOKING_MODULES and not function.__name__.startswith("getmembers")
        return function if only_looks or is_sink(function) and module == function.__module__ else None
    return function if isinstance(function, type) and is_sink(function) else None


# Their functions compute nothing, and some look at their caller's frame.
_LOOKING_MODULES = "inspect", "warnings", "_py_warnings", "traceback", "importlib"
runs_as_is(collections.namedtuple, functools.wraps, functools.update_wrapper)
runs_as_is(operator.length_hint, operator.countOf, operator.indexOf)


@handles(warnings.warn)
def _warn(message: Any, category: Any = None, stacklevel: int = 1, *args: Any, **kwargs: Any) -> None:
    """The frames of kernels do not count towards `stacklevel`."""
    frames = enumerate(traceback.walk_stack(sys._getframe()), 1)
    levels = (level for level, (frame, _) in frames if owner_of(frame.f_globals) is not Owner.ADJOINT)
    level = next(itertools.islice(levels, max(stacklevel - 1, 0), None), sys.getrecursionlimit())
    warnings.warn(message, category, level, *args, **kwargs)


def passes(*targets: Any, iterables: Iterable[int] = (), callbacks: Iterable[int | str] = ()) -> None:
    """Declare functions that only move references, with the arguments that they iterate, and those that they call."""

    @handles_each(*targets)
    def make(function: Any) -> Any:
        def handler(*args: Any, **kwargs: Any) -> Any:
            given = [
                kernels.callee(arg) if k in callbacks else kernels.iterate(arg) if k in iterables else arg
                for k, arg in enumerate(args)
            ]
            for name, arg in kwargs.items():
                kwargs[name] = kernels.callee(arg) if name in callbacks else arg
                kwargs[name] = kernels.iterate(arg) if name == "iterable" else kwargs[name]
            return function(*given, **kwargs)

        return handler


_SET_METHODS = "update union intersection difference symmetric_difference issubset issuperset isdisjoint".split()
_SET_METHODS += "intersection_update", "difference_update", "symmetric_difference_update"
passes(list, tuple, set, frozenset, enumerate, collections.deque, iterables=[0])
passes(itertools.cycle, itertools.islice, itertools.tee, itertools.pairwise, itertools.permutations, iterables=[0])
passes(itertools.combinations, itertools.combinations_with_replacement, iterables=[0])
passes(*[getattr(itertools, name) for name in ("batched",) if hasattr(itertools, name)], iterables=[0])
passes(zip, itertools.chain, itertools.product, itertools.zip_longest, itertools.compress, iterables=ALL)
passes(list.extend, list.__init__, list.__iadd__, tuple.__new__, frozenset.__new__, set.__init__, iterables=[1])
passes(*(getattr(collections.deque, name) for name in ("extend", "extendleft", "__init__", "__iadd__")), iterables=[1])
passes(str.join, vars(dict)["fromkeys"], vars(collections.OrderedDict)["fromkeys"], iterables=[1])
passes(*(vars(cls)[name] for cls in (set, frozenset) for name in _SET_METHODS if name in vars(cls)), iterables=ALL[1:])
passes(map, filter, itertools.filterfalse, itertools.takewhile, itertools.dropwhile, callbacks=[0], iterables=ALL)
passes(functools.reduce, callbacks=[0], iterables=[1])
passes(itertools.groupby, iterables=[0], callbacks=[1, "key"])
passes(bisect.bisect_left, bisect.bisect_right, callbacks=["key"])
passes(functools.cmp_to_key, callbacks=[0, "mycmp"])
passes(re.Pattern.sub, re.Pattern.subn, callbacks=[1, "repl"])
passes(contextvars.Context.run, callbacks=[1])
handles(operator.call)(call)
handles(types.FunctionType.__call__, types.MethodType.__call__, types.BuiltinFunctionType.__call__)(call)
handles(functools.partial.__call__)(lambda self, /, *args, **kwargs: for_moving(self)(*args, **kwargs))


@handles_each(any, all)
def _quantifier(function: Any) -> Any:
    return lambda items, /: function(map(kernels.truth, kernels.iterate(items)))


@handles_each(list.sort, heapq.heapify)
def _orderer(order: Any) -> Any:
    def ordered(items: Any, /, **options: Any) -> Any:
        if options.get("key") is not None:
            options["key"] = kernels.callee(options["key"])
        elif isinstance(items, list):
            note_compared(list.copy(items))
        return order(items, **options)

    return ordered


@handles(sorted)
def _sorted(items: Any, /, **options: Any) -> list[Any]:
    call(list.sort, items := list(kernels.iterate(items)), **options)
    return items


def for_extremum(function: Any) -> Any:
    if function is not min and function is not max:
        return None

    def extremum(*args: Any, **options: Any) -> Any:
        if options.get("key"):
            options["key"] = kernels.callee(options["key"])
        elif len(args) != 1:
            note_compared(args)
        elif type(args[0]) in (list, tuple):
            note_compared(args[0])
        return function(kernels.iterate(args[0]), **options) if len(args) == 1 else function(*args, **options)

    return kernels.shortcut("extremum", extremum, function)


@handles_each(bisect.insort_left, bisect.insort_right)
def _inserter(insort: Any) -> Any:
    search = getattr(bisect, insort.__name__.replace("insort", "bisect"))

    def insert(a: Any, x: Any, lo: int = 0, hi: int | None = None, *, key: Any = None) -> None:
        kernels.method(a, "insert")(call(search, a, call(key, x) if key else x, lo, hi, key=key), x)

    return insert


def _pairs(source: Any) -> Any:
    """What `dict` may be given in place of `source`."""
    if type(source) is dict:
        return source
    return kernels.mapping(source) if hasattr(type(source), "keys") else map(kernels.iterate, kernels.iterate(source))


@handles_each(dict, collections.OrderedDict)
def _dict_maker(cls: Any) -> Any:
    return lambda *args, **items: cls(*map(_pairs, args), **items)


@handles_each(dict.update, dict.__init__, dict.__ior__)
def _dict_filler(fill: Any) -> Any:
    return lambda self, /, *args, **items: fill(self, *map(_pairs, args), **items)


@handles(collections.OrderedDict.update, collections.OrderedDict.__init__)
def _fill_ordered(self: Any, /, *args: Any, **items: Any) -> None:
    for key, value in dict(*map(_pairs, args), **items).items():
        kernels.set_item(value, self, key)


handles(collections.defaultdict)(
    lambda factory=None, /, *args, **items: collections.defaultdict(factory, *map(_pairs, args), **items)
)
handles(collections.defaultdict.__init__)(
    lambda self, /, *args, **items: collections.defaultdict.__init__(self, *args[:1], *map(_pairs, args[1:]), **items)
)
handles(vars(itertools.chain)["from_iterable"])(
    lambda cls, parts: cls.from_iterable(map(kernels.iterate, kernels.iterate(parts)))
)
handles(itertools.starmap)(
    lambda f, rows, /: itertools.starmap(kernels.callee(f), map(kernels.iterate, kernels.iterate(rows)))
)


@handles(collections._count_elements)  # type: ignore[attr-defined]
def _count_elements(counts: Any, items: Any) -> None:
    get = kernels.method(counts, "get")
    for item in kernels.iterate(items):
        kernels.set_item(kernels.add(get(item, 0), 1), counts, item)


def _callback(function: Any) -> Any:
    """The standard library's own callbacks only forget the object that has died."""
    is_standard = type(function) is types.FunctionType and owner_of(function) is Owner.PACKAGE
    return function if is_standard or function is None else kernels.callee(function)


@handles_each(weakref.ref, weakref.proxy)
def _weak_maker(make: Any) -> Any:
    return lambda thing, callback=None, /: make(thing, _callback(callback))


@handles(weakref.finalize)
def _finalizer(thing: Any, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    return weakref.finalize(thing, _callback(function), *args, **kwargs)


@handles(itertools.accumulate)
def _accumulate(iterable: Any, func: Any = None, *, initial: Any = None) -> Any:
    return itertools.accumulate(kernels.iterate(iterable), kernels.callee(func or operator.add), initial=initial)


@handles(itertools.count)
def _count(start: Any = 0, step: Any = 1) -> Any:
    if is_inert((start, step)):
        return itertools.count(start, step)
    return itertools.accumulate(itertools.repeat(step), kernels.add, initial=start)


@handles_each(
    struct.unpack, struct.unpack_from, struct.Struct.unpack, pickle.load, pickle.loads, vars(float)["fromhex"]
)
def _reader(function: Any) -> Any:
    guarded = opaque(function)
    return lambda *args, **kwargs: imported(guarded(*args, **kwargs))


_STREAMS = io.BytesIO, io.FileIO, io.BufferedReader, io.BufferedWriter, io.BufferedRandom


@handles_each(*(vars(cls)["write"] for cls in _STREAMS if "write" in vars(cls)))
def _writer(write: Any) -> Any:
    def written(stream: Any, data: Any, /) -> Any:
        if is_array(data) and is_active(data):
            exported(copy_of(data), data)
        return write(stream, data)

    return written


handles_each(*(vars(cls)[n] for cls in _STREAMS for n in ("readinto", "readinto1") if n in vars(cls)))(opaque)


@handles_each(decimal.Decimal, fractions.Fraction)
def _exact_reader(cls: Any) -> Any:
    """Arithmetic may change such a number before `float` gets it."""

    def read(*args: Any, **kwargs: Any) -> Any:
        number = opaque(cls)(*args, **kwargs)
        if args and isinstance(args[0], str):
            with contextlib.suppress(ValueError):
                imported(float(args[0]))
        return number

    return read


def for_parser(function: Any) -> Any:
    if function is not ast.literal_eval and getattr(function, "__module__", None) != "json":
        return None
    inner = from_source(function)
    return lambda *args, **kwargs: imported(inner(*args, **kwargs))


@handles_each(copy.copy, copy.deepcopy)
def _copier(function: Any) -> Any:
    inner = from_source(function)
    return lambda x, *args, **kwargs: x if type(x) in (float, int, str) else inner(x, *args, **kwargs)

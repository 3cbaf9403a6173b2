"""Decides what generic code calls in place of a callable.

In order: what the user has substituted or registered; a handler; a definition from the library; the function's
generic version; or a wrapper that refuses active arguments. The standard library, NumPy and SciPy run as they are
where a look at the arguments shows nothing active. Nothing asks that of the user's code.
"""

from __future__ import annotations

import contextlib
import functools
import importlib
import inspect
import itertools
import sys
import threading
import types
import weakref
from collections.abc import Callable, Container
from typing import Any

import numpy as np

from adjoint.generic.core.looking import is_inert, reaches_active
from adjoint.generic.core.recording import thread
from adjoint.generic.core.refusals import fail, is_generic, refuse_call
from adjoint.generic.core.tables import FAMILIES, HANDLERS, OBSERVERS, PACKAGES, Elementwise, Shortcut, kernel, kernels
from adjoint.generic.core.versions import generic_version
from adjoint.primitives.registry import USER_RULES
from adjoint.support.errors import SourceError
from adjoint.support.naming import import_path, public_name
from adjoint.support.ownership import Owner, is_written_in_python, owner_of

Function = Callable[..., Any]
MISSING: Any = object()
DESCRIPTORS = types.MethodDescriptorType, types.WrapperDescriptorType, types.ClassMethodDescriptorType
_BOUND_BUILTINS = types.BuiltinMethodType, types.MethodWrapperType
_SUSPENDS = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
# A standard function of so few bytes is rewritten after so many looks at its arguments.
_SHORT_CODE, _MOST_LOOKS = 100, 16
_MORE_FRAMES = 3000
# The packages whose handlers are loaded.
_handled: set[str] = set()
# By the identity of a callable that `_is_lasting`, or that `keep_choice` has got: itself, what every recording calls in
# its place, and what has to renew that.
_lasting: dict[int, tuple[Any, Any, Callable[[], bool] | None]] = {}
_MOST_LASTING = 10_000
_NUMPY_CALLABLES = np.ufunc, type(np.sum)
_MRO, _VARS = vars(type)["__mro__"].__get__, vars(type)["__dict__"].__get__


def lookup(cls: type, name: str, default: Any = None) -> Any:
    """A member of a class or its bases, with no descriptor or metaclass asked."""
    # CPython makes some of its own classes ready only when they are first asked for an attribute.
    for base in _MRO(cls) or cls.__mro__:
        if name in (members := _VARS(base)):
            return members[name]
    return default


def defined_among(cls: type, names: Container[str]) -> set[str]:
    """Those of some names that a class or a base other than `object` has members for."""
    return {name for base in (_MRO(cls) or cls.__mro__)[:-1] for name in _VARS(base) if name in names}


def referent(thing: Any) -> Any:
    """What a weak proxy stands for. Anything else stands for itself."""
    cls = type(thing)
    return thing.__repr__.__self__ if cls is weakref.ProxyType or cls is weakref.CallableProxyType else thing


def is_python(member: Any) -> bool:
    """Whether a special method is anything but CPython's or an extension's own."""
    return member is not None and type(member) not in DESCRIPTORS


def described(member: Any, instance: Any, owner: type) -> Any:
    """What a member of a class gives for an instance, or for None."""
    get = lookup(type(member), "__get__")
    return member if get is None else kernels.callee(get)(member, instance, owner)


def special(thing: Any, name: str) -> Any:
    """What generic code calls for a special method of an object, or None if there is none."""
    member = lookup(type(thing), name)
    if type(member) is types.FunctionType:
        return types.MethodType(kernels.callee(member), thing)
    if type(member) is types.WrapperDescriptorType or type(member) is types.MethodDescriptorType:
        return functools.partial(kernels.callee(member), thing)
    return None if member is None else kernels.callee(described(member, thing, type(thing)))


@kernel
def callee(function: Any) -> Any:
    recording = thread.recording
    if recording is None:
        return function
    if (known := recording.callees.get(id(function))) is not None:
        return known
    if thread.detour is None or type(function) is types.MethodType:
        return _resolve(function)
    found = recording.callees[id(function)] = thread.detour(function, _resolve(function))
    recording.kept.append(function)
    return found


def _resolve(function: Any) -> Any:
    recording = thread.recording
    is_usual = not (USER_RULES or thread.detour)
    if is_usual and (known := _lasting.get(id(function))) and (known[2] is None or known[2]()):
        recording.kept.append(function)
        return recording.callees.setdefault(id(function), known[1])
    if USER_RULES and (ruled := _registered(function)):
        return kernels.callee(ruled)
    cls = type(function)
    if cls is types.MethodType:
        return cls(kernels.callee(function.__func__), function.__self__)
    if cls is types.FunctionType and is_generic(function.__code__):
        return function
    _load_handlers()
    if id(function) not in HANDLERS:
        if cls in _BOUND_BUILTINS and (descriptor := _descriptor_of(function)):
            handler = kernels.callee(descriptor)
            return function if handler is descriptor else types.MethodType(handler, function.__self__)
        if not issubclass(cls, type) and is_written_in_python(cls) and is_python(lookup(cls, "__call__")):
            return special(function, "__call__")
    found = choose(function)
    found = kernels.accelerated(found) if type(found) is Elementwise else found
    found = kernels.shortcut(found.name, found.handler, *found.needs) if type(found) is Shortcut else found
    found = OBSERVERS[id(function)](found) if id(function) in OBSERVERS else found
    if is_usual and _is_lasting(function):
        _lasting[id(function)] = function, found, None
    # An object that is made for one call should not live until the derivative ends.
    if cls is not functools.partial:
        recording.callees[id(function)] = found
        recording.kept.append(function)
    return found


def _is_lasting(function: Any) -> bool:
    """Whether a callable lives as long as the process, and nothing that the program does can change its meaning."""
    cls = type(function)
    if cls is types.FunctionType:
        return owner_of(function) is Owner.ADJOINT and "<" not in function.__code__.co_qualname
    if cls is types.BuiltinFunctionType:
        return type(function.__self__) is types.ModuleType
    if cls is type or cls in DESCRIPTORS:
        return not is_written_in_python(function if cls is type else function.__objclass__)
    return cls in _NUMPY_CALLABLES and vars(np).get(function.__name__) is function


def _registered(function: Any) -> Any:
    if id(function) in USER_RULES:
        return USER_RULES[id(function)][1]
    is_method = type(function) is types.MethodType
    return is_method and next((ruled for known, ruled in USER_RULES.values() if function.__eq__(known) is True), None)


def _load_handlers() -> None:
    for package in [package for package in PACKAGES if package in sys.modules]:
        for module in PACKAGES[package]:
            # Handlers name a package's private parts. In a version without those, what they would cover is refused.
            with contextlib.suppress(*(ImportError, AttributeError) if package.startswith("scipy.") else ()):
                importlib.import_module(module)
        _handled.add(package.partition(".")[0])
        PACKAGES.pop(package, None)
        _lasting.clear()


def has_handlers(function: types.FunctionType) -> bool:
    """Whether a function belongs to a package with handlers, which decide what of it runs as generic code."""
    _load_handlers()
    return str(function.__globals__.get("__name__")).partition(".")[0] in _handled


def _descriptor_of(method: Any) -> Any:
    """The member of a class from which a built-in method was bound, or None for a module's function."""
    receiver, name = method.__self__, method.__name__
    if type(receiver) is types.ModuleType or receiver is None:
        return None
    if type(method) is types.MethodWrapperType:
        return _VARS(method.__objclass__)[name]
    for base in _MRO(type(receiver)):
        # `super` may have passed over a member of the same name.
        if type(member := _VARS(base).get(name)) is types.MethodDescriptorType:
            if member.__objclass__ is base and member.__get__(receiver, base) == method:
                return member
    members = (_VARS(base).get(name) for base in (_MRO(receiver) if isinstance(receiver, type) else ()))
    return next((member for member in members if type(member) is types.ClassMethodDescriptorType), None)


def choose(function: Any) -> Any:
    if id(function) in HANDLERS:
        return HANDLERS[id(function)][1]
    for find_handler in FAMILIES:
        if (handler := find_handler(function)) is not None:
            return handler
    found = from_source(function)
    if type(function) is types.FunctionType:
        code, defaults, keywords = function.__code__, function.__defaults__, function.__kwdefaults__

        def renew() -> bool:
            kernels.note_module(function.__globals__)
            return (
                function.__code__ is code and function.__defaults__ is defaults and function.__kwdefaults__ is keywords
            )

        keep_choice(function, found, renew)
    return found


def keep_choice(function: Any, found: Any, renew: Callable[[], bool]) -> None:
    """Have later recordings call `renew` in place of `choose`. It must tell them all that choosing would, and give
    whether the choice still holds. Only what a module holds anyway is kept alive."""
    if not (USER_RULES or thread.detour) and owner_of(function) is Owner.USER and import_path(function):
        if len(_lasting) >= _MOST_LASTING:
            _lasting.clear()
        _lasting[id(function)] = function, found, renew


def from_source(function: Any) -> Any:
    """What to call for a function that has neither a handler nor a definition that fits."""
    if type(function) is not types.FunctionType:
        return opaque(function) if callable(function) else function
    if (owner := owner_of(function)) is Owner.USER:
        kernels.note_module(function.__globals__)
    if owner is not Owner.PACKAGE or function.__code__.co_flags & _SUSPENDS:
        return rewritten(function)
    version = functools.cache(lambda: rewritten(function))
    is_standard = function.__globals__["__name__"].partition(".")[0] in sys.stdlib_module_names
    is_short, looks = is_standard and len(function.__code__.co_code) <= _SHORT_CODE, itertools.count()

    def screened(*args: Any, **kwargs: Any) -> Any:
        is_worth_a_look = not is_short or next(looks) < _MOST_LOOKS
        if is_worth_a_look and is_inert((*args, *kwargs.values(), *(function.__closure__ or ())), quickly=is_standard):
            return function(*args, **kwargs)
        # Once a function of the standard library is rewritten, a look costs more than it saves.
        callees = thread.recording.callees if is_standard and thread.recording else {}
        if callees.get(id(function)) is screened:
            callees[id(function)] = version()
        return version()(*args, **kwargs)

    return screened


def rewritten(function: types.FunctionType) -> Any:
    try:
        return function if is_generic(function.__code__) else generic_version(function)
    except SourceError as error:
        return opaque(function, functools.partial(SourceError, error.problem, error.advice, error.position))


def opaque(function: Any, reason: Callable[[], Any] | None = None) -> Function:
    """A function that runs as it is, unless it could reach an active value."""

    def guarded(*args: Any, **kwargs: Any) -> Any:
        if reaches_active((function, *args, *kwargs.values())):
            fail(reason()) if reason else refuse_call(public_name(function))
        return function(*args, **kwargs)

    return guarded


def call(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    return kernels.callee(function)(*args, **kwargs)


class DeeperRecursion:
    """A block in which calls may nest deeper, since a kernel's frames stand between a method and its caller."""

    _lock, _blocks, _outer = threading.Lock(), 0, 0

    def __enter__(self) -> None:
        cls = DeeperRecursion
        with cls._lock:
            if not cls._blocks:
                cls._outer = sys.getrecursionlimit()
                sys.setrecursionlimit(min(cls._outer + _MORE_FRAMES, 2**31 - 1))
            cls._blocks += 1

    def __exit__(self, *exception: object) -> None:
        cls = DeeperRecursion
        with cls._lock:
            cls._blocks -= 1
            # The program may have set a limit of its own.
            if not cls._blocks and sys.getrecursionlimit() == cls._outer + _MORE_FRAMES:
                sys.setrecursionlimit(cls._outer)


def forget_callees(changed: Any) -> None:
    """The code or defaults of a function have been changed, or the members that a call of a class runs."""
    recording = thread.recording
    if recording and (isinstance(changed, type) or id(changed) in recording.callees):
        for key in [key for key in recording.callees if key > 0]:
            del recording.callees[key]

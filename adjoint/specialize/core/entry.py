"""Reads arguments, globals, cells and defaults at compile time, and guards whatever the result depends on.

A path says how to fetch an object: `(template, parent path or object, ...)`. Numbers and arrays become parameters of
the compiled function; everything else that is looked at becomes a test in the function that fetches them.
"""

from __future__ import annotations

import collections
import datetime
import enum
import functools
import sys
import types
from collections.abc import Callable, Collection, Iterable
from typing import Any

import numpy as np

from adjoint.ir.nodes import Lengths, Value
from adjoint.ir.types import DTYPES, INT, OBJECT, Array, Type
from adjoint.primitives.definitions import alias_of, is_known
from adjoint.primitives.registry import USER_RULES
from adjoint.runtime.arrays.operations import has_odd_strides
from adjoint.runtime.objects.guards import Guards, is_same
from adjoint.runtime.objects.structure import CELLS, GlobalCell, fields, has_instances, is_record_class
from adjoint.specialize.core import lattice
from adjoint.specialize.core.facts import Facts
from adjoint.specialize.core.intrinsic_table import intrinsics_of
from adjoint.specialize.core.lookup import Misses, defines, find_member
from adjoint.specialize.core.protocols import is_modelled
from adjoint.specialize.core.values import (
    UNBOUND,
    Abstract,
    Const,
    Dynamic,
    Lazy,
    Path,
    Ref,
    Row,
    Struct,
    Typed,
    bound_method,
    scalar_type,
)
from adjoint.support.immutable import immutable, immutable_object
from adjoint.support.ownership import Owner, owner_of

# Longer lists, tuples and dicts are not taken apart.
LONGEST = 64
_BY_VALUE = (str, bytes, bool, np.bool_, np.dtype, frozenset)
_BY_IDENTITY = (
    type, types.ModuleType, types.NoneType, types.EllipsisType, types.NotImplementedType, enum.Enum, np.ufunc,
    types.MethodDescriptorType, types.WrapperDescriptorType, types.GetSetDescriptorType, types.UnionType, np.finfo,
    np.iinfo, type(np.sum), type(np._NoValue),  # type: ignore[attr-defined]
)  # fmt: skip
_CONTIGUOUS, _ALIGNED, _WRITEABLE = 0x1, 0x100, 0x400
_FITS = "-2**63 < {} < 2**63"


@immutable_object
class Fixed:
    """In a path, an object that is the same on every call."""

    thing: Any

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Fixed) and other.thing is self.thing

    def __hash__(self) -> int:
        return id(self.thing)


@immutable
class Definition:
    """What all closures of one `def` or `lambda` share. Their items are the object, defaults, keywords, cells."""

    code: Fixed
    namespace: Fixed
    # What `functools.wraps` has changed.
    names: tuple[tuple[str, str], ...] = ()


def is_constant_object(thing: Any) -> bool:
    if id(thing) in USER_RULES:
        return True
    if isinstance(thing, types.FunctionType):
        return "<" not in thing.__code__.co_qualname and not thing.__closure__ or is_known(thing)
    if isinstance(thing, types.BuiltinFunctionType):
        return isinstance(thing.__self__, types.ModuleType | types.NoneType | type)
    return isinstance(thing, _BY_IDENTITY) or type(thing) is object or callable(thing) and is_known(thing)


def item_path(path: Path, key: Any) -> Path:
    return ("{}[{}]", path, repr(key) if type(key) in (int, str) else Fixed(key))


def attribute_path(path: Path | Fixed, name: str) -> Path:
    return ("getattr({}, {})", path, repr(name))


def _is_known_submodule(thing: Any) -> bool:
    """NumPy imports these on first use, so guards that are kept on disk have to find them by name."""
    if type(thing) is not types.ModuleType or "." not in (name := vars(thing).get("__name__", "")):
        return False
    return sys.modules.get(name) is thing and owner_of(thing) is Owner.PACKAGE


def _line(test: str) -> str:
    return f"if not ({test}): return None"


class Entry:
    def __init__(self, facts: Facts) -> None:
        self.facts = facts
        self.params: list[Value] = []
        self.paths: dict[Value, tuple[Path, Any]] = {}
        self.contiguous: set[int] = set()
        self.fortran: set[int] = set()
        self.read_only: set[int] = set()
        # Whether a parameter has a layout that native code cannot address.
        self.needs_python = False
        self.origins: dict[Ref, tuple[Path, Any]] = {}
        # Each `functools.partial` from outside, by its function. It may have attributes besides its three parts.
        self.partials: dict[Abstract, tuple[Path, Any]] = {}
        self.written: set[Ref] = set()
        # Whether a variable that a dynamic operation might rebind was read or written here.
        self.exposed = False
        # The back end that made a tape among the parameters, which only that one can read.
        self.backend: str | None = None
        self.misses: Misses = {}
        # In a program with pools: what has an object copied into one.
        self.pool: Callable[[Path, Any], Row] | None = None
        self._lines: list[str] = []
        self._tests: set[str] = set()
        self._names: dict[Path, str] = {}
        self._fixed: dict[Fixed, str] = {}
        self._seen: dict[Path, Abstract] = {}
        self._objects: dict[int, tuple[Path, Abstract]] = {}
        self._contents: dict[Ref, Struct] = {}
        self._boxed: dict[Path, Value] = {}

    def _text(self, part: Path | Fixed | str) -> str:
        if isinstance(part, str):
            return part
        if isinstance(part, Fixed) and _is_known_submodule(part.thing):
            return f"modules[{part.thing.__name__!r}]"
        if isinstance(part, Fixed):
            return self._fixed.setdefault(part, f"c{len(self._fixed)}")
        if part not in self._names:
            expression = part[0].format(*map(self._text, part[1:]))
            self._names[part] = f"v{len(self._names)}"
            self._lines.append(f"{self._names[part]} = {expression}")
        return self._names[part]

    def guard(self, template: str, *parts: Path | Fixed | str) -> None:
        test = template.format(*map(self._text, parts))
        if test not in self._tests:
            self._tests.add(test)
            self._lines.append(_line(test))

    def guard_items(self, path: Path, items: Collection[Any], are_attributes: bool = False) -> None:
        """Guard the keys of a dict or the members of a set, which become constants."""
        if all(type(item) is str for item in items):
            # A member of a `StrEnum` equals its string.
            exact = "" if are_attributes else " and {{*map(type, {0})}} <= {{str}}"
            self.guard("tuple({0}) == {1}" + exact, path, Fixed(tuple(items)))
        else:
            self.guard("{}(tuple({}), {})", Fixed(is_same), path, Fixed(tuple(items)))

    def parameter(self, path: Path, thing: Any, type: Type) -> Value:
        self._text(path)
        self.params.append(Value(type))
        self.paths[self.params[-1]] = path, thing
        return self.params[-1]

    def promise(self, type: Type) -> Value:
        """A parameter whose path is known only once the program is whole."""
        return self.parameter(("None",), None, type)

    def fulfil(self, param: Value, path: Path) -> None:
        self._text(path)
        self.paths[param] = path, None

    def boxed(self, path: Path, thing: Any) -> Value:
        """The object itself, as a parameter."""
        if path not in self._boxed:
            self._boxed[path] = self.parameter(path, thing, OBJECT)
        return self._boxed[path]

    def fix(self, value: Value) -> Const | None:
        """Specialize on the value of a scalar, if it is a parameter."""
        if value not in self.paths:
            return None
        path, thing = self.paths[value]
        self.guard("{} == {}", path, Fixed(thing))
        if (implied := _line(_FITS.format(self._text(path)))) in self._lines:
            self._lines.remove(implied)
        return Const(thing)

    def fix_lengths(self, always: int, short: int, large: int) -> tuple[Lengths, int]:
        """Specialize on the axes of array parameters up to the length `always`, or `short` in one of `large` elements.

        Give those lengths, and the least that any other can be.
        """
        found, shortest = [], always + 1
        for k, param in enumerate(self.params):
            path, array = self.paths[param]
            if not (param.ndim and isinstance(array, np.ndarray)):
                continue
            longest = short if array.size >= large else always
            for axis, length in enumerate(array.shape):
                if length <= longest:
                    test = f"{{0}}.shape[{axis}] == {length}" + f" and {{0}}.size >= {large}" * (length > always)
                elif always < short and param.ndim > 1:
                    test = f"{{0}}.shape[{axis}] > {short} or {{0}}.shape[{axis}] > {always} and {{0}}.size < {large}"
                else:
                    test = f"{{0}}.shape[{axis}] > {always}"
                self.guard(test, path)
            shape = tuple(length if 0 < length <= longest else None for length in array.shape)
            found += [(k, shape)] if any(shape) else []
            shortest *= bool(array.size)
        return tuple(found), shortest

    def require_distinct(self, refs: Iterable[Ref]) -> None:
        """Guard that objects from outside which are different now are different on every call."""
        outside = [ref for ref in refs if ref in self.origins]
        for cls in dict.fromkeys(ref.cls for ref in outside):
            paths = [self.origins[ref][0] for ref in outside if ref.cls is cls]
            if len(paths) > 1:
                self.guard("len({{" + "id({}), " * len(paths) + "}}) == " + str(len(paths)), *paths)

    def is_real(self, ref: Ref) -> bool:
        """Whether the program holds an object from outside as it is, and not taken apart."""
        return ref in self.origins and isinstance(self._objects[id(self.origins[ref][1])][1], Dynamic)

    def is_pooled(self, ref: Ref) -> bool:
        return isinstance(self._objects.get(id(self.origins[ref][1]), (None, None))[1], Row)

    def peek(self, path: Path, thing: Any) -> Abstract:
        if path not in self._seen:
            self._seen[path] = self._classify(path, thing)
        return self._seen[path]

    def _classify(self, path: Path, thing: Any) -> Abstract:
        cls: type = type(thing)
        if (other := alias_of(thing)) is not None:
            self.guard("{} is {}", path, Fixed(thing))
            return Const(other)
        # A built-in class method is a new object at each look-up.
        is_class_method = isinstance(thing, types.BuiltinFunctionType) and isinstance(thing.__self__, type)
        is_known_to_pools = bool(self.pool and intrinsics_of(thing, has_pools=True))
        if cls is bool or is_known_to_pools or is_constant_object(thing) and not is_class_method:
            self.guard("{} is {}", path, Fixed(thing))
            if isinstance(thing, type) and isinstance(dtype := find_member(thing, "dtype"), np.dtype | type):
                # NumPy takes such a class for its dtype.
                self.guard("{}.dtype == {}", path, Fixed(dtype))
            return Const(thing)
        self.guard("type({}) is {}", path, Fixed(cls))
        if cls is frozenset:
            if self._has_instances(path, thing):
                return Dynamic(self.boxed(path, thing), cls)
            self.guard("{}({}, {})", Fixed(is_same), path, Fixed(thing))
            return Const(thing)
        if isinstance(thing, _BY_VALUE) or is_constant_object(thing) or cls is int and abs(thing) >= 2**63:
            self.guard("{} == {}", path, Fixed(thing))
            return Const(thing)
        if known := scalar_type(thing):
            if cls is int:
                self.guard(_FITS, path)
            return Typed(self.parameter(path, thing, known[0]), known[1])
        if cls is np.ndarray:
            return self._array(path, thing)
        if not is_modelled(cls):
            return Dynamic(self.boxed(path, thing))
        if self.pool and (row := self._as_row(path, thing, self.pool)):
            return row
        if cls in (list, dict, *CELLS) or is_record_class(cls):
            return self._mutable(path, thing)
        if isinstance(thing, tuple) and not self._has_attributes(path, thing):
            short = len(thing) <= LONGEST
            self.guard(f"len({{}}) == {len(thing)}" if short else f"len({{}}) > {LONGEST}", path)
            return self.open(path, thing) if short else Dynamic(self.boxed(path, thing), cls)
        return self._composite(path, thing)

    def _as_row(self, path: Path, thing: Any, pool: Callable[[Path, Any], Row]) -> Row | None:
        """The things that are never virtual, in a program with pools."""
        cls = type(thing)
        if cls is datetime.date:
            return Row(self.parameter(("{}.toordinal()", path), None, INT), cls)
        if cls is datetime.timedelta and not (thing.seconds or thing.microseconds):
            self.guard("not ({0}.seconds or {0}.microseconds)", path)
            return Row(self.parameter(("{}.days", path), None, INT), cls)
        is_long_tuple = cls is tuple and len(thing) > LONGEST
        return pool(path, thing) if cls in (collections.deque, collections.defaultdict, set) or is_long_tuple else None

    def _has_attributes(self, path: Path, thing: Any) -> bool:
        if not type(thing).__dictoffset__:
            return False
        self.guard(f"bool({{}}.__dict__) is {bool(vars(thing))}", path)
        return bool(vars(thing))

    def _has_instances(self, path: Path, keys: Any) -> bool:
        """Keys are constants, so a dict or frozen set is not taken apart if they are objects with fields."""
        if answer := has_instances(keys):
            self.guard("{}({})", Fixed(has_instances), path)
        return answer

    def _array(self, path: Path, array: Any) -> Abstract:
        mask = _CONTIGUOUS | _ALIGNED | _WRITEABLE
        flags = array.flags.num & mask
        self.guard(f"{{0}}.dtype == {{1}} and {{0}}.ndim == {array.ndim}", path, Fixed(array.dtype))
        self.guard(f"{{}}.flags.num & {mask} == {flags}", path)
        if array.dtype not in DTYPES or not flags & _ALIGNED:
            return Dynamic(self.boxed(path, array), np.ndarray)
        if array.dtype.kind == "c" and not flags & _CONTIGUOUS:
            self.guard(f"{{}}({{}}) is {has_odd_strides(array)}", Fixed(has_odd_strides), path)
            self.needs_python |= has_odd_strides(array)
        if flags & _CONTIGUOUS:
            self.contiguous.add(len(self.params))
        elif array.ndim > 1:
            self.guard(f"{{}}.flags.f_contiguous is {array.flags.f_contiguous}", path)
            self.fortran.update([len(self.params)] * array.flags.f_contiguous)
        if not flags & _WRITEABLE:
            self.read_only.add(len(self.params))
        return Typed(self.parameter(path, array, Array(array.dtype, array.ndim)))

    def _mutable(self, path: Path, thing: Any) -> Abstract:
        if id(thing) in self._objects:
            first, value = self._objects[id(thing)]
            self.guard("{} is {}", path, first)
            return value
        cls = type(thing)
        ref = Ref(self.facts.sites.setdefault(path, len(self.facts.sites) + 1), cls)
        long = cls in (list, dict) and len(thing) > LONGEST
        if long:
            self.guard(f"len({{}}) > {LONGEST}", path)
        self.origins[ref] = path, thing
        escapes = ref.site in (self.facts.schema.imported if self.facts.schema else self.facts.heap)
        escapes = escapes or bool(self.facts.schema and self.standing(ref) in self.facts.schema.standings)
        escapes = escapes or cls is dict and not long and self._has_instances(path, thing)
        if escapes or long and not self._pack(ref, path, thing):
            value = self.pool(path, thing) if self.pool else Dynamic(self.boxed(path, thing), cls)
        else:
            value = ref
        self._objects[id(thing)] = path, value
        return value

    def standing(self, ref: Ref) -> tuple[type, Path]:
        """What an object from outside shares with those that stand in its place in the other items of a list."""

        def without_indices(path: Any) -> Any:
            if not isinstance(path, tuple):
                return path
            is_item = path[0] == "{}[{}]" and getattr(self._seen.get(path[1]), "cls", None) is list
            return tuple(map(without_indices, path[:2] if is_item else path))

        return ref.cls, without_indices(self.origins[ref][0])

    def _pack(self, ref: Ref, path: Path, thing: Any) -> bool:
        """Take a long list of numbers of one class as an array, if nothing can change it unseen."""
        if ref.cls is not list or self.facts.dynamic or self.facts.nested or ref.site in self.facts.unpacked:
            return False
        known, classes = scalar_type(thing[0]), set(map(type, thing))
        if not known or len(classes) > 1 or classes == {int} and max(map(abs, thing)) >= 2**63:
            return False
        self.guard("set(map(type, {})) == {{{}}}", path, Fixed(type(thing[0])))
        array = ("{}({}, {})", Fixed(np.array), path, Fixed(known[0].dtype))
        column = self.parameter(array, thing, Array(known[0].dtype, 1))
        self._contents[ref] = lattice.outside_contents(
            column, known[1], self.parameter(("len({})", path), len(thing), INT)
        )
        self.exposed = True
        return True

    def _composite(self, path: Path, thing: Any) -> Abstract:
        def part(name: str) -> Lazy:
            return Lazy(attribute_path(path, name), getattr(thing, name))

        cls = type(thing)
        if cls in (slice, range):
            return Struct(cls, (part("start"), part("stop"), part("step")))
        if cls is types.MethodType:
            return bound_method(part("__func__"), part("__self__"))
        if cls in (types.BuiltinMethodType, types.MethodWrapperType) and defines(type(thing.__self__), thing.__name__):
            self.guard("{}.__name__ == {}", path, repr(thing.__name__))
            receiver = part("__self__")
            self.guard("type({}) is {}", receiver.path, Fixed(type(thing.__self__)))
            return bound_method(Const(find_member(type(thing.__self__), thing.__name__)), receiver)
        if cls is functools.partial:
            self.partials[part("func")] = path, thing
            return Struct(cls, (part("func"), part("args"), part("keywords")))
        if cls is types.FunctionType:
            return self.closure(path, thing)
        return Dynamic(self.boxed(path, thing), cls)

    def closure(self, path: Path, function: Any) -> Struct:
        """A function taken apart, so that the closures of one definition share compiled code."""
        definition = Definition(Fixed(function.__code__), Fixed(function.__globals__))
        self.guard("{0}.__code__ is {1} and {0}.__globals__ is {2}", path, definition.code, definition.namespace)
        names = "__defaults__", "__kwdefaults__"
        cells = [
            Lazy(item_path(attribute_path(path, "__closure__"), k), c) for k, c in enumerate(function.__closure__ or ())
        ]
        parts = [Lazy(attribute_path(path, name), getattr(function, name)) for name in names]
        return Struct(types.FunctionType, (Lazy(path, function), *parts, *cells), definition)

    def contents(self, ref: Ref) -> Struct | None:
        """What an object from outside holds at entry."""
        if ref not in self._contents and ref in self.origins:
            self._contents[ref] = self.open(*self.origins[ref])
        return self._contents.get(ref)

    def open(self, path: Path, thing: Any) -> Struct:
        cls = type(thing)
        if isinstance(thing, list | tuple):
            self.guard(f"len({{}}) == {len(thing)}", path)
            return Struct(cls, tuple(Lazy(item_path(path, k), item) for k, item in enumerate(thing)))
        if cls in CELLS:
            held = fields(thing)
            if not held:
                self.guard("not {}({})", Fixed(fields), path)
            return Struct(cls, (Lazy(attribute_path(path, "cell_contents"), *held.values()) if held else UNBOUND,))
        if cls is not dict:
            slots = any(vars(base).get("__slots__") for base in cls.__mro__) or not cls.__dictoffset__
            plain = not slots and not defines(cls, "__getattr__")
            path, thing = ("{}.__dict__", path) if plain else ("{}({})", Fixed(fields), path), fields(thing)
        self.guard_items(path, thing, are_attributes=cls is not dict)
        return Struct(cls, tuple(Lazy(item_path(path, key), item) for key, item in thing.items()), tuple(thing))

    def is_outside_arguments(self, value: Value) -> bool:
        """Whether a parameter comes from a global or a closure cell."""
        path: Any = self.paths[value][0]
        while isinstance(path, tuple) and len(path) > 1 and repr("__closure__") not in path:
            path = next((part for part in path[1:] if isinstance(part, tuple)), None)
        return path not in (("args",), ("kwargs",), ("function",))

    def are_separate(self) -> bool:
        """Whether no dictionary that may change is reached in two ways: as itself, as an object's `__dict__`, or
        as a module's globals. Each way has contents of its own here. The answer is guarded."""
        ways: list[tuple[Path | Fixed, Any, bool]] = []
        for ref, (path, thing) in self.origins.items():
            may_change = ref in self.written or ref.site in self.facts.heap
            if ref.cls is dict:
                ways.append((path, thing, may_change))
            elif ref.cls not in CELLS and ref.cls.__dictoffset__:
                ways.append((("{}.__dict__", path), vars(thing), may_change))
        assigned = [thing.namespace for ref, (_, thing) in self.origins.items() if ref.cls is GlobalCell]
        namespaces = {Fixed(thing): False for thing in (fixed.thing for fixed in self._fixed) if type(thing) is dict}
        namespaces |= {Fixed(thing): True for thing in assigned if type(thing) is dict}
        if not ways:
            return True
        ways += [(fixed, fixed.thing, may_change) for fixed, may_change in namespaces.items()]
        changing, others = ([way for way in ways if way[2] is wanted] for wanted in (True, False))
        if not changing:
            return True
        identities = {id(thing) for _, thing, _ in changing}
        answer = len(identities) == len(changing) and identities.isdisjoint(id(thing) for _, thing, _ in others)
        ours, theirs = ("".join(f"id({self._text(path)}), " for path, _, _ in group) for group in (changing, others))
        self.guard("{}", f"(len({{{ours}}}.difference(({theirs}))) == {len(changing)}) is {answer}")
        return answer

    def guards(self) -> Guards:
        for cls, names in self.misses.items():
            if owner_of(cls) is Owner.USER:
                self.guard(
                    "{}.__dict__.keys().isdisjoint({})", Fixed(cls), repr(tuple(sorted(names - vars(cls).keys())))
                )
                if cls.__bases__ != (object,):
                    self.guard("{}.__bases__ == {}", Fixed(cls), Fixed(cls.__bases__))
        for ref in self.written:
            for other, (path, _) in self.origins.items():
                if other != ref and other.cls is ref.cls:
                    self.guard("{} is not {}", path, self.origins[ref][0])
        result = "".join(f"{self._text(self.paths[param][0])}, " for param in self.params)
        body = "".join(f"        {line}\n" for line in [*self._lines, f"return ({result})"])
        handler = "    except (LookupError, AttributeError, ValueError, OverflowError):\n        pass\n"
        source = f"from sys import modules\ndef fetch(function, args, kwargs):\n    try:\n{body}{handler}"
        return Guards(source, tuple((name, fixed.thing) for fixed, name in self._fixed.items()))

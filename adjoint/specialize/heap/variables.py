"""Variables that outlive a call: closure cells and globals."""

from __future__ import annotations

import builtins
import dis
import functools
import types
from typing import Any

import numpy as np

from adjoint.frontend.source import nested_codes
from adjoint.ir.operations import Role
from adjoint.runtime.objects import structure, syntax
from adjoint.specialize.core import exceptions, lattice
from adjoint.specialize.core.context import Context
from adjoint.specialize.core.entry import Fixed, item_path
from adjoint.specialize.core.lookup import is_descriptor
from adjoint.specialize.core.signals import Restart
from adjoint.specialize.core.values import UNBOUND, Abstract, Const, Dynamic, Path, Ref, Row, Struct, Typed, scalar_type
from adjoint.specialize.heap import boxing
from adjoint.specialize.pools import objects
from adjoint.support.ownership import Owner


def read_cell(cx: Context, cell: Abstract, name: str) -> Abstract:
    if isinstance(cell, Ref | Struct):
        return cx.force((cx.heap.content(cell) if isinstance(cell, Ref) else cell).items[0])
    if isinstance(cell, Row):
        return objects.attribute(cx, cell, objects.CELL_FIELD)
    return boxing.foreign(cx, syntax.read_cell, [cell, Const(name)], lattice.Boxed(), Role.MOVES)


def write_cell(cx: Context, cell: Abstract, value: Abstract) -> None:
    if isinstance(cell, Ref):
        boxing.update(cx, cell, Struct(cell.cls, (value,)))
    elif isinstance(cell, Row):
        objects.set_attribute(cx, cell, objects.CELL_FIELD, value)
    elif value is UNBOUND:
        boxing.foreign(cx, delattr, [cell, Const("cell_contents")], None, Role.MOVES)
    else:
        boxing.foreign(cx, setattr, [cell, Const("cell_contents"), value], None, Role.MOVES)


@functools.lru_cache(maxsize=4096)
def _assigned_globals(code: types.CodeType) -> frozenset[str]:
    codes = [c for c in (code, *nested_codes(code)) if dis.opmap["STORE_GLOBAL"] in c.co_code[::2]]
    return frozenset(i.argval for c in codes for i in dis.get_instructions(c) if i.opname == "STORE_GLOBAL")


def _is_variable(cx: Context, namespace: dict[str, Any], name: str) -> bool:
    """Whether any function of a module assigns one of its globals."""
    known, key = cx.facts.module_variables, id(namespace)
    if key not in known:
        members = list(namespace.values())
        members += [member for cls in members if isinstance(cls, type) for member in vars(cls).values()]
        functions = [f for f in members if isinstance(f, types.FunctionType) and f.__globals__ is namespace]
        known[key] = {name for function in functions for name in _assigned_globals(function.__code__)}
    return name in known[key]


def global_cell(cx: Context, namespace: dict[str, Any] | type, name: str) -> Abstract:
    """A global that is assigned somewhere, as a mutable object."""
    cell = structure.GlobalCell.of(namespace, name)
    value = cx.entry.peek(("{}", Fixed(cell)), cell)
    cx.entry.exposed = True
    if cx.facts.dynamic and isinstance(value, Ref):
        cx.heap.escape(value)
    return value


def _namespace(owner: Any) -> Any:
    return owner if isinstance(owner, type) else getattr(owner, "__dict__", None)


def read_attribute(cx: Context, owner: Any, name: str) -> Abstract | None:
    """An attribute of a module, class or function, if the program assigns it."""
    if (id(_namespace(owner)), name) not in cx.facts.assigned:
        return None
    return read_cell(cx, global_cell(cx, _namespace(owner), name), name)


def write_attribute(cx: Context, owner: Any, name: str, value: Abstract) -> None:
    if name not in vars(owner) or is_descriptor(vars(owner)[name]):
        cx.unsupported(
            "a new attribute or a method of a module, class or function cannot be assigned here",
            "Give the attribute a value beforehand, or keep the state in an object.",
        )
    write_global(cx, _namespace(owner), name, value)


def write_global(cx: Context, namespace: dict[str, Any] | type, name: str, value: Abstract) -> None:
    if (key := (id(namespace), name)) not in cx.facts.assigned:
        cx.facts.assigned.add(key)
        raise Restart
    write_cell(cx, global_cell(cx, namespace, name), value)


def read_global(cx: Context, namespace: dict[str, Any], name: str, owner: Owner) -> Abstract:
    if (id(namespace), name) in cx.facts.assigned or owner is Owner.USER and _is_variable(cx, namespace, name):
        value = read_cell(cx, global_cell(cx, namespace, name), name)
        if value is UNBOUND:
            exceptions.fail(cx, NameError, f"name {name!r} is not defined")
        return value
    if name not in namespace:
        return _read_builtin(cx, namespace, name, owner)
    thing = namespace[name]
    if owner is Owner.ADJOINT and not isinstance(thing, list | dict):
        return boxing.lift(cx, thing)
    value = cx.entry.peek(item_path(("{}", Fixed(namespace)), name), thing)
    if isinstance(value, Typed | Dynamic):
        value.value.name = value.value.name or name
    return value


def _read_builtin(cx: Context, namespace: dict[str, Any], name: str, owner: Owner) -> Abstract:
    if owner is not Owner.ADJOINT:
        cx.entry.guard("{} not in {}", repr(name), Fixed(namespace))
    if name not in vars(builtins):
        cx.entry.guard("{} not in __builtins__", repr(name))
        exceptions.fail(cx, NameError, f"name {name!r} is not defined")
    thing = vars(builtins)[name]
    return Const(thing) if owner is Owner.ADJOINT else cx.entry.peek((f"__builtins__[{name!r}]",), thing)


def read_constant(cx: Context, path: Path, thing: Any) -> Abstract:
    """Like `Entry.peek`, except that numbers become guarded constants and not parameters."""
    if isinstance(thing, tuple):
        cx.entry.guard(f"type({{0}}) is {{1}} and len({{0}}) == {len(thing)}", path, Fixed(type(thing)))
        return Struct(type(thing), tuple(read_constant(cx, item_path(path, k), item) for k, item in enumerate(thing)))
    if type(thing) is bool or not scalar_type(thing):
        return cx.entry.peek(path, thing)
    # Equality fails for NaN, and misses the sign of a zero.
    if thing != thing or not thing.real or np.iscomplexobj(thing):
        cx.entry.guard("type({0}) is {1} and str({0}) == {2}", path, Fixed(type(thing)), repr(str(thing)))
    else:
        cx.entry.guard("type({0}) is {1} and {0} == {2}", path, Fixed(type(thing)), Fixed(thing))
    return Const(thing)

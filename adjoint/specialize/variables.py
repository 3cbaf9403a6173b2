"""Variables that outlive a call: closure cells and globals."""

from __future__ import annotations

import builtins
import dis
import functools
import types
from typing import Any

from adjoint.frontend.source import nested_codes
from adjoint.ir.kinds import Role
from adjoint.primitives.definitions import Owner
from adjoint.runtime.objects import structure, syntax
from adjoint.specialize import boxing, control, shapes
from adjoint.specialize.context import Context, Restart
from adjoint.specialize.entry import Fixed, is_constant_object, item_path
from adjoint.specialize.values import UNBOUND, Abstract, Const, Dynamic, Ref, Struct, Typed


def read_cell(cx: Context, cell: Abstract, name: str) -> Abstract:
    if isinstance(cell, Ref | Struct):
        return cx.force((cx.content(cell) if isinstance(cell, Ref) else cell).items[0])
    return boxing.foreign(cx, syntax.read_cell, [cell, Const(name)], shapes.Boxed(), Role.MOVES)


def write_cell(cx: Context, cell: Abstract, value: Abstract) -> None:
    if isinstance(cell, Ref):
        boxing.update(cx, cell, Struct(cell.cls, (value,)))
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
    key = ("globals", id(namespace))
    if key not in cx.memo:
        members = list(namespace.values())
        members += [member for cls in members if isinstance(cls, type) for member in vars(cls).values()]
        functions = [f for f in members if isinstance(f, types.FunctionType) and f.__globals__ is namespace]
        cx.memo[key] = {name for function in functions for name in _assigned_globals(function.__code__)}
    return name in cx.memo[key]


def global_cell(cx: Context, namespace: dict[str, Any] | type, name: str) -> Abstract:
    """A global that is assigned somewhere, as a mutable object."""
    cell = structure.GlobalCell.of(namespace, name)
    value = cx.entry.peek(("{}", Fixed(cell)), cell)
    cx.entry.exposed = True
    if cx.facts.dynamic and isinstance(value, Ref):
        cx.escape(value)
    return value


def _namespace(owner: Any) -> Any:
    return owner if isinstance(owner, type) else getattr(owner, "__dict__", None)


def read_attribute(cx: Context, owner: Any, name: str) -> Abstract | None:
    """An attribute of a module, class or function, if the program assigns it."""
    if (id(_namespace(owner)), name) not in cx.facts.assigned:
        return None
    return read_cell(cx, global_cell(cx, _namespace(owner), name), name)


def write_attribute(cx: Context, owner: Any, name: str, value: Abstract) -> None:
    if name not in vars(owner) or hasattr(type(vars(owner)[name]), "__get__"):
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
            control.fail(cx, NameError, f"name {name!r} is not defined")
        return value
    if name not in namespace:
        if owner is not Owner.ADJOINT:
            cx.entry.guard("{} not in {}", repr(name), Fixed(namespace))
        if not hasattr(builtins, name):
            control.fail(cx, NameError, f"name {name!r} is not defined")
        return Const(getattr(builtins, name))
    thing = namespace[name]
    if (
        owner is Owner.ADJOINT
        and not isinstance(thing, list | dict)
        or owner is Owner.PACKAGE
        and is_constant_object(thing)
    ):
        return boxing.lift(cx, thing)
    value = cx.entry.peek(item_path(("{}", Fixed(namespace)), name), thing)
    if isinstance(value, Typed | Dynamic):
        value.value.name = value.value.name or name
    return value

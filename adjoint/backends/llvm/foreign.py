"""Emits calls from machine code into Python, and the raising of exceptions."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from adjoint.backends.llvm import objects
from adjoint.backends.llvm.assembler import parts_of
from adjoint.backends.llvm.state import FunctionState
from adjoint.ir.nodes import Constant, Value
from adjoint.ir.operations import Foreign, Raise
from adjoint.ir.types import BOOL, COMPLEX, FLOAT, INT, OBJECT, Type

# The types that `Py_BuildValue` boxes, which takes far less code than boxing them one by one.
_CODES: dict[Type, str] = {INT: "L", FLOAT: "d", OBJECT: "O"}


def _call(asm: FunctionState, function: Value, args: Sequence[Value], keywords: tuple[str, ...] = ()) -> Value:
    held = {
        k: asm.temporary(objects.box(asm, arg.type, asm.get(arg), arg.type in (BOOL, INT, FLOAT, COMPLEX)))
        for k, arg in enumerate(args)
        if arg.type != OBJECT
    }
    vector = asm.scratch(f"[{len(args)} x ptr]")
    for k, arg in enumerate(args):
        asm.do(f"store ptr {asm.one(held.get(k, arg))}, ptr {asm.offset(vector, k, 'ptr')}")
    details = (
        f"ptr {vector}",
        f"i64 {len(args) - len(keywords)}",
        f"ptr {asm.module.object(keywords) if keywords else 'null'}",
    )
    result = asm.temporary(asm.call("ptr", "PyObject_Vectorcall", f"ptr {asm.one(function)}", *details))
    for value in held.values():
        asm.drop(value)
    return result


def _receive(asm: FunctionState, result: Value, thing: Value) -> None:
    asm.own(result, asm.retain(thing) if result.type == OBJECT else objects.unbox(asm, result.type, asm.one(thing)))


def emit_foreign(asm: FunctionState, op: Foreign) -> None:
    asm.call("void", "adjoint_hold")
    outer, asm.has_gil = asm.has_gil, True
    returned = _call(asm, op.function, op.arguments, op.keywords)
    for k, result in enumerate(op.results):
        if len(op.results) == 1 and not op.unpacks:
            _receive(asm, result, returned)
        else:
            item = asm.temporary(asm.call("ptr", "PySequence_GetItem", f"ptr {asm.one(returned)}", f"i64 {k}"))
            _receive(asm, result, item)
            asm.drop(item)
    asm.drop(returned)
    asm.has_gil = outer


def emit_raise(asm: FunctionState, op: Raise) -> None:
    if not op.args:
        asm.retry()
        return asm.fail()
    known = [arg.value for arg in op.args if isinstance(arg, Constant) and arg.type in (OBJECT, BOOL, INT, FLOAT)]
    if len(known) == len(op.args):
        make = functools.partial(known[0], *known[1:])
        asm.call("void", "adjoint_raise_new", f"ptr {asm.module.object(make)}", attributes="cold")
        return asm.fail()
    if isinstance(op.error, Constant) and all(arg.type in _CODES for arg in op.arguments):
        asm.call("void", "adjoint_hold")
        args = ((_CODES[arg.type], f"{parts_of(arg.type)[0]} {asm.one(arg)}") for arg in op.arguments)
        made = f"ptr {asm.call_python(asm.one(op.error), *args)}"
        asm.call("void", "adjoint_raise", made, attributes="cold")
        asm.call("void", "Py_DecRef", made)
        return asm.fail()
    error = _call(asm, op.error, op.arguments) if isinstance(op.error, Constant) else op.error
    asm.call("void", "adjoint_raise", f"ptr {asm.one(error)}", attributes="cold")
    asm.fail()
    if error is not op.error:
        asm.drop(error)

"""A function with C's calling convention that calls a Python callable, such as a compiled built-in one."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from adjoint.backends.llvm import jit
from adjoint.backends.llvm.assembler import Assembler, Module
from adjoint.support.immutable import immutable

# The codes of `Py_BuildValue`. A pointer is passed on as an integer.
_CODES = {"double": "d", "i64": "L", "ptr": "K"}
_NAN = "0x7FF8000000000000"
# C callers may hold an address for as long as the process lives.
_kept: list[Any] = []


@immutable
class Argument:
    """Among a call's operands, the argument at this position."""

    position: int


def c_function(types: Sequence[str], returns: bool, target: Any, operands: Sequence[Any], packed: bool = False) -> int:
    """The address of a function of `types` that calls `target(*operands)`, and gives a double if it `returns`.

    It may be called from any thread. It prints an exception, which C cannot pass on, and gives NaN. If `packed`, it
    takes its doubles as a count and an array.
    """
    module = Module()
    asm, registers = Assembler(module), [f"%a{k}" for k in range(len(types))]
    asm.has_gil = True
    state = asm.call("i32", "PyGILState_Ensure")

    def call(target: Any, operands: Sequence[Any]) -> list[str]:
        args = (
            (_CODES[types[operand.position]], f"{types[operand.position]} {registers[operand.position]}")
            if isinstance(operand, Argument)
            else ("O", f"ptr {module.object(operand)}")
            for operand in operands
        )
        return [asm.call_python(module.object(target), *args)]

    def unpack_and_call() -> list[str]:
        registers[:] = [asm(f"load double, ptr {asm.offset('%array', k, 'double')}") for k in range(len(types))]
        return call(target, operands)

    if packed:
        fits = asm(f"icmp eq i32 %count, {len(types)}")
        [result] = asm.choose(fits, ["ptr"], unpack_and_call, lambda: call(_wrong_count, [len(types)]))
    else:
        [result] = call(target, operands)

    def convert() -> list[str]:
        number = asm.call("double", "PyFloat_AsDouble", f"ptr {result}") if returns else _NAN
        asm.call("void", "Py_DecRef", f"ptr {result}")
        return [number]

    def report() -> list[str]:
        asm.call("void", "PyErr_WriteUnraisable", f"ptr {module.object(target)}")
        return [_NAN]

    [number] = asm.choose(asm(f"icmp ne ptr {result}, null"), ["double"], convert, lambda: [_NAN], likely=True)
    fine = asm(f"icmp eq ptr {asm.call('ptr', 'PyErr_Occurred')}, null")
    [number] = asm.choose(fine, ["double"], lambda: [number], report, likely=True)
    asm.call("void", "PyGILState_Release", f"i32 {state}")
    asm.do(f"ret double {number}" if returns else "ret void")
    params = "i32 %count, ptr %array" if packed else ", ".join(f"{type} %a{k}" for k, type in enumerate(types))
    module.definitions += [f"define {'double' if returns else 'void'} @entry({params}) {{", "start:", *asm.lines, "}"]
    _kept.append(module.objects)
    return jit.address_of_entry([jit.object_code(module.text(), optimize=False)], [module.links()])


def _wrong_count(expected: int) -> None:
    raise TypeError(f"this entry point takes {expected} numbers")

"""Emits the conversions from typed values to Python objects (boxing) and back (unboxing)."""

from __future__ import annotations

from typing import Any

import numpy as np

from adjoint.backends.llvm import memory
from adjoint.backends.llvm.assembler import Assembler, scalar_type, stored_type
from adjoint.backends.llvm.layout import ARRAY
from adjoint.backends.llvm.memory import Descriptor
from adjoint.ir.types import Array, Scalar, Stack, Type


def box(asm: Assembler, type: Type, parts: list[str], weak: bool) -> str:
    """A new reference, or null with an exception set."""
    if isinstance(type, Stack):
        return asm.call("ptr", "adjoint_export_stack", "ptr %run", f"ptr {parts[0]}")
    assert isinstance(type, Scalar | Array)
    dtype = f"ptr {asm.module.object(type.dtype)}"
    if isinstance(type, Array):
        array, layout = Descriptor.of(parts), asm.scratch(f"[{2 * type.ndim + 1} x i64]")
        strides = [asm(f"mul i64 {stride}, {type.dtype.itemsize}") for stride in array.strides]
        for k, value in enumerate(array.shape + strides):
            asm.do(f"store i64 {value}, ptr {asm.offset(layout, k, 'i64')}")
        details = f"i32 {type.ndim}", f"ptr {layout}", f"ptr {array.data}"
        return asm.call("ptr", "adjoint_export_array", f"ptr {array.owner}", dtype, *details)
    [value] = parts
    match type.dtype.char if weak else "":
        case "d":
            return asm.call("ptr", "PyFloat_FromDouble", f"double {value}")
        case "l" | "q":
            return asm.call("ptr", "PyLong_FromLongLong", f"i64 {value}")
        case "?":
            return asm.call("ptr", "PyBool_FromLong", f"i64 {asm(f'zext i1 {value} to i64')}")
        case "D":
            halves = (f"double {asm(f'extractvalue {{double, double}} {value}, {k}')}" for k in (0, 1))
            return asm.call("ptr", "PyComplex_FromDoubles", *halves)
    cell = asm.scratch(stored_type(type.dtype))
    memory.store(asm, cell, value, type, "")
    return asm.call("ptr", "PyArray_Scalar", f"ptr {cell}", dtype, "ptr null")


def unbox(asm: Assembler, type: Type, thing: str, contiguous: bool = False) -> list[str]:
    """The registers of a value. The caller owns the array or stack that it gets."""
    if isinstance(type, Scalar):
        value = _unbox_scalar(asm, type.dtype, f"ptr {thing}")
        asm.require(asm(f"icmp eq ptr {asm.call('ptr', 'PyErr_Occurred')}, null"))
        return [value]
    if not isinstance(type, Array):
        return [asm.present(asm.call("ptr", "adjoint_import_stack", "ptr %run", f"ptr {thing}"))]
    dtype = asm.module.object(type.dtype)
    owner = asm.present(
        asm.call("ptr", "adjoint_import_array", "ptr %run", f"ptr {thing}", f"ptr {dtype}", f"i32 {type.ndim}")
    )

    def read(field: str) -> list[str]:
        values = asm(f"load ptr, ptr {asm.offset(thing, ARRAY.offsets[field])}")
        return [asm(f"load i64, ptr {asm.offset(values, k, 'i64')}") for k in range(type.ndim)]

    shape = read("shape")
    if contiguous:
        strides = memory.dense_strides(asm, shape)
    else:
        in_bytes = read("strides")
        for stride, length in zip(in_bytes, shape):
            whole = asm(f"icmp eq i64 {asm(f'srem i64 {stride}, {type.dtype.itemsize}')}, 0")
            with asm.unless(asm(f"or i1 {whole}, {asm(f'icmp sle i64 {length}, 1')}")):
                asm.call("void", "adjoint_release", "ptr %run", f"ptr {owner}")
                asm.require("false", "stride")
        strides = [asm(f"sdiv i64 {stride}, {type.dtype.itemsize}") for stride in in_bytes]
    return Descriptor(owner, asm(f"load ptr, ptr {asm.offset(thing, ARRAY.offsets['data'])}"), shape, strides).parts()


def _unbox_scalar(asm: Assembler, dtype: np.dtype[Any], thing: str) -> str:
    type = scalar_type(dtype)
    if dtype.kind == "b":
        return asm(f"icmp sgt i32 {asm.call('i32', 'PyObject_IsTrue', thing)}, 0")
    if dtype.kind == "f":
        value = asm.call("double", "PyFloat_AsDouble", thing)
        return value if type == "double" else asm(f"fptrunc double {value} to float")
    if dtype.kind != "c":
        value = asm.call("i64", "PyLong_AsLongLong" if dtype.kind == "i" else "PyLong_AsUnsignedLongLongMask", thing)
        return value if type == "i64" else asm(f"trunc i64 {value} to {type}")
    value, narrow = asm.call_for_complex("PyComplex_AsCComplex", thing), "poison"
    for k in (0, 1) if dtype == np.complex64 else ():
        half = asm(f"fptrunc double {asm(f'extractvalue {{double, double}} {value}, {k}')} to float")
        narrow = asm(f"insertvalue {type} {narrow}, float {half}, {k}")
    return narrow if dtype == np.complex64 else value

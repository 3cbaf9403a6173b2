"""Emits the code for arrays and stacks: allocation, views, loads, stores, pushes and pops."""

from __future__ import annotations

from typing import Any

import numpy as np

from adjoint.backends.llvm.assembler import Assembler, parts_of, scalar_type, stored_type, widened
from adjoint.backends.llvm.layout import DATA_OFFSET, HEADER, READ_ONLY, STACK
from adjoint.ir.operations import Access, Broadcast, ComplexPart, Diagonal, Reshape, Subscript, Transpose, View
from adjoint.ir.types import OBJECT, Array, Scalar, Type, lanes_of
from adjoint.support.immutable import immutable


@immutable
class Descriptor:
    """The registers of an array. Its owner is the header of its buffer, or null; its strides count elements."""

    owner: str
    data: str
    shape: list[str]
    strides: list[str]

    @classmethod
    def of(cls, parts: list[str]) -> Descriptor:
        ndim = len(parts) // 2 - 1
        return cls(parts[0], parts[1], parts[2 : 2 + ndim], parts[2 + ndim :])

    def parts(self) -> list[str]:
        return [self.owner, self.data, *self.shape, *self.strides]


def dense_strides(asm: Assembler, shape: list[str]) -> list[str]:
    strides = ["1"][: len(shape)]
    for length in shape[:0:-1]:
        strides.insert(0, asm.times(strides[0], length))
    return strides


def allocate(asm: Assembler, shape: list[str], dtype: np.dtype[Any], zero: bool) -> Descriptor:
    size, bad = str(dtype.itemsize), "false"
    for length in shape:
        pair = asm.call("{i64, i1}", "llvm.smul.with.overflow.i64", f"i64 {size}", f"i64 {length}")
        size = asm(f"extractvalue {{i64, i1}} {pair}, 0")
        for problem in (asm(f"extractvalue {{i64, i1}} {pair}, 1"), asm(f"icmp slt i64 {length}, 0")):
            bad = asm(f"or i1 {bad}, {problem}")
    header = asm.present(asm.call("ptr", "adjoint_allocate", "ptr %run", f"i64 {asm.select(bad, 'i64', '-1', size)}"))
    data = asm.offset(header, DATA_OFFSET)
    if zero:
        asm.call("void", "llvm.memset.p0.i64", f"ptr {data}", "i8 0", f"i64 {size}", "i1 false")
    return Descriptor(header, data, shape, dense_strides(asm, shape))


def in_frame(asm: Assembler, shape: list[str], size: int, zero: bool) -> Descriptor:
    """An array of `size` bytes that lives as long as this function, and has no owner."""
    data = asm.scratch(f"[{size} x i8], align 32")
    # Saying that the old contents are gone keeps them from being carried round a loop.
    # LLVM 20 needs the size, and later versions drop it as they parse.
    asm.call("void", "llvm.lifetime.start.p0", f"i64 {size}", f"ptr {data}")
    if zero:
        asm.call("void", "llvm.memset.p0.i64", f"ptr {data}", "i8 0", f"i64 {size}", "i1 false")
    return Descriptor("null", data, shape, dense_strides(asm, shape))


def _position(asm: Assembler, index: str, length: str, axis: int, checked: bool, nonnegative: bool = False) -> str:
    """An index counted from the start. Even one that was checked before may still count from the end."""
    wrapped = index
    if not (nonnegative or index.isdigit()):
        wrapped = asm.select(asm(f"icmp slt i64 {index}, 0"), "i64", asm(f"add i64 {index}, {length}"), index)
    if checked:
        asm.require(asm(f"icmp ult i64 {wrapped}, {length}"), "index", f"i64 {index}", f"i64 {axis}", f"i64 {length}")
    return wrapped


def _advance(asm: Assembler, data: str, index: str, stride: str, dtype: np.dtype[Any]) -> str:
    return asm(f"getelementptr inbounds {stored_type(dtype)}, ptr {data}, i64 {asm.times(index, stride, 'nsw ')}")


def address(asm: Assembler, op: Access, array: Descriptor, indices: list[str]) -> str:
    """The address of the element that an operation loads or stores."""
    data = array.data
    for axis, (index, length, stride) in enumerate(zip(indices, array.shape, array.strides)):
        if axis not in op.in_bounds:
            index = _position(asm, index, length, axis, op.checked, axis in op.nonnegative)
        data = _advance(asm, data, index, "1" if axis == op.unit_axis else stride, op.array.dtype)
    return data


def load(asm: Assembler, at: str, type: Type, tag: str) -> str:
    stored, place = _stored(type, at)
    value = asm(f"load {stored}, {place}{tag}")
    return asm(f"icmp ne {stored} {value}, zeroinitializer") if parts_of(type) != [stored] else value


def store(asm: Assembler, at: str, value: str, type: Type, tag: str) -> None:
    [held], (stored, place) = parts_of(type), _stored(type, at)
    value = value if held == stored else asm(f"zext {held} {value} to {stored}")
    asm.do(f"store {stored} {value}, {place}{tag}")


def _stored(type: Type, at: str) -> tuple[str, str]:
    """A vector is aligned only as its elements are."""
    assert isinstance(type, Scalar)
    return widened(stored_type(type.dtype), lanes_of(type)), f"ptr {at}, align {type.dtype.alignment}"


def require_writeable(asm: Assembler, owner: str) -> None:
    header = asm.select(asm(f"icmp eq ptr {owner}, null"), "ptr", asm.module.variable(HEADER.storage), owner)
    kind = asm(f"load i32, ptr {asm.offset(header, HEADER.offsets['kind'])}{asm.module.tag('kind')}")
    asm.require(asm(f"icmp ne i32 {kind}, {READ_ONLY}"), "read_only")


def _slice(asm: Assembler, length: str, start: str | None, stop: str | None, step: str | None) -> tuple[str, str]:
    """The first index and the count of a slice, by Python's rules."""

    backward = asm(f"icmp slt i64 {step}, 0") if step else "false"
    shift = asm(f"sext i1 {backward} to i64")
    low, high = shift, asm(f"add i64 {length}, {shift}")

    def bound(given: str | None, forwards: str, backwards: str) -> str:
        if given is None:
            return asm.select(backward, "i64", backwards, forwards)
        return asm.extreme("min", asm.extreme("max", _position(asm, given, length, 0, False), low), high)

    first, end = bound(start, low, high), bound(stop, high, low)
    span = asm.select(backward, "i64", asm(f"sub i64 {first}, {end}"), asm(f"sub i64 {end}, {first}"))
    count = asm.extreme("max", span, "0")
    if step:
        size = asm.call("i64", "llvm.abs.i64", f"i64 {step}", "i1 false")
        count = asm(f"udiv i64 {asm(f'add i64 {count}, ' + asm(f'sub i64 {size}, 1'))}, {size}")
    return asm.extreme("max", first, "0"), count


def view(asm: Assembler, op: View, array: Descriptor, operands: list[str]) -> Descriptor:
    """The registers of a view, from those of its array and its other operands."""
    data, shape, strides = array.data, list(array.shape), list(array.strides)
    match op:
        case Subscript():
            return _subscript(asm, op, array, operands)
        case Transpose():
            shape, strides = ([values[axis] for axis in op.axes] for values in (shape, strides))
        case Reshape():
            shape, strides = operands, dense_strides(asm, operands)
        case Broadcast():
            steps = [asm.select(asm(f"icmp eq i64 {n}, 1"), "i64", "0", s) for n, s in zip(shape, strides)]
            shape, strides = operands, ["0"] * (len(operands) - len(shape)) + steps
        case ComplexPart():
            data = asm.offset(data, int(op.imag), scalar_type(op.result.dtype))
            strides = [asm(f"shl i64 {stride}, 1") for stride in strides]
        case Diagonal():
            shape[-2:] = [asm.extreme("min", shape[-2], shape[-1])]
            strides[-2:] = [asm(f"add i64 {strides[-2]}, {strides[-1]}")]
        case _:
            raise AssertionError(f"{op} should have been lowered")
    return Descriptor(array.owner, data, shape, strides)


def _subscript(asm: Assembler, op: Subscript, array: Descriptor, operands: list[str]) -> Descriptor:
    data, shape, strides, axis, rest = array.data, [], [], 0, iter(operands)
    for entry in op.pattern:
        if entry is None:
            shape.append("1")
            strides.append("0")
            continue
        length, stride = array.shape[axis], array.strides[axis]
        if entry == "i":
            first = _position(asm, next(rest), length, axis, op.checked)
        else:
            start, stop, step = (next(rest) if given else None for given in entry)
            first, count = _slice(asm, length, start, stop, step) if any(entry) else ("0", length)
            shape.append(count)
            strides.append(asm(f"mul i64 {stride}, {step}") if step else stride)
        data = asm.offset(data, "0" if first == "0" else asm.times(first, stride), stored_type(op.array.dtype))
        axis += 1
    return Descriptor(array.owner, data, shape + array.shape[axis:], strides + array.strides[axis:])


def item_size(type: Type) -> int:
    return type.dtype.itemsize * lanes_of(type) if isinstance(type, Scalar) else 8 * len(parts_of(type))


def new_stack(asm: Assembler, item: Type, hint: str = "") -> str:
    owns = 0 if isinstance(item, Scalar) else 2 if item == OBJECT else 1
    hint = hint or asm.module.variable("i64")
    return asm.present(
        asm.call("ptr", "adjoint_new_stack", "ptr %run", f"i64 {item_size(item)}", f"i64 {owns}", f"ptr {hint}")
    )


def _field(asm: Assembler, stack: str, field: str, key: Any) -> tuple[str, str]:
    """A field's value, and the address operand and alias tag with which to store to it."""
    place = f"ptr {asm.offset(stack, STACK.offsets[field])}{asm.module.tag((key, field))}"
    return asm(f"load ptr, {place}"), place


def _distance(asm: Assembler, high: str, low: str) -> str:
    return asm(f"sub i64 {asm(f'ptrtoint ptr {high} to i64')}, {asm(f'ptrtoint ptr {low} to i64')}")


def reserve(asm: Assembler, stack: str, size: str, key: Any) -> str:
    """The address of `size` new bytes on a stack."""
    room = _distance(asm, _field(asm, stack, "end", key)[0], _field(asm, stack, "top", key)[0])
    with asm.unless(asm(f"icmp ule i64 {size}, {room}")):
        asm.require(asm.call("i1", "adjoint_grow", "ptr %run", f"ptr {stack}", f"i64 {size}", attributes="cold"))
    top, place = _field(asm, stack, "top", key)
    asm.do(f"store ptr {asm.offset(top, size)}, {place}")
    return top


def filled(asm: Assembler, stack: str, key: Any) -> str:
    return _distance(asm, _field(asm, stack, "top", key)[0], _field(asm, stack, "base", key)[0])


def release(asm: Assembler, stack: str, size: str, key: Any) -> str:
    """Take `size` bytes off a stack, and give their address."""
    asm.require(asm(f"icmp ule i64 {size}, {filled(asm, stack, key)}"), "empty_tape")
    top, place = _field(asm, stack, "top", key)
    at = asm.offset(top, asm(f"sub i64 0, {size}"))
    asm.do(f"store ptr {at}, {place}")
    return at


def push(asm: Assembler, stack: str, type: Type, parts: list[str], key: Any, tag: str) -> None:
    if isinstance(type, Array):
        asm.require(asm.call("i1", "adjoint_charge", "ptr %run", f"ptr {parts[0]}"))
    at = reserve(asm, stack, str(item_size(type)), key)
    if isinstance(type, Scalar):
        return store(asm, at, parts[0], type, tag)
    for k, (kind, part) in enumerate(zip(parts_of(type), parts)):
        asm.do(f"store {kind} {part}, ptr {asm.offset(at, 8 * k)}{tag}")


def pop(asm: Assembler, stack: str, type: Type, key: Any, tag: str) -> list[str]:
    at = release(asm, stack, str(item_size(type)), key)
    if isinstance(type, Scalar):
        return [load(asm, at, type, tag)]
    return [asm(f"load {kind}, ptr {asm.offset(at, 8 * k)}{tag}") for k, kind in enumerate(parts_of(type))]

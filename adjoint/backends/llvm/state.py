"""The state of an LLVM function while IR is translated into it: registers, references held, and fuel.

A value that is made in a block owns one reference, which is released after its last use there; a view borrows from
its array. Each reference held is also in a slot, so that a failure can release whatever is held at that moment.

Fuel is the number of loop trips left before the next poll, which gives up the GIL and looks for Ctrl-C.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from adjoint.analysis.aliases import Aliases
from adjoint.backends.llvm.assembler import Assembler, Module, literal, parts_of, scalar_type
from adjoint.ir.nodes import Constant, Op, Value
from adjoint.ir.types import INT, OBJECT, Array, Scalar, Stack, lanes_of

# The fuel after a poll.
FUEL = 1 << 15
# A function leaves each register of its results in a cell of this many bytes.
CELL = 16


class FunctionState(Assembler):
    def __init__(self, module: Module, aliases: Aliases) -> None:
        super().__init__(module)
        self.aliases = aliases
        self.registers: dict[Value, list[str]] = {}
        self.slots: dict[Value, int] = {}
        # Even slots hold headers, odd ones objects.
        self.free: tuple[list[int], list[int]] = [], []
        self.slot_count = 0
        # How much each operation with blocks adds to the length of the function.
        self.lengths: dict[Op, int] = {}
        # Whether a loop around this code polls on every trip, and never takes back the GIL.
        self.polled = False
        # Whether elementary functions are written out in place, which is worth its time to compile only in a loop.
        self.inlines = False

    def get(self, value: Value) -> list[str]:
        """The registers or literals that hold a value."""
        if not isinstance(value, Constant):
            return self.registers[value]
        match value.type:
            case Scalar(dtype):
                if value.type == INT and not -(2**63) <= value.value < 2**63:
                    self.require("false", "overflow")
                    return ["0"]
                text = literal(value.value, dtype)
                return [text if lanes_of(value.type) == 1 else f"splat ({scalar_type(dtype)} {text})"]
            case Array(_, ndim):
                return ["null", self.module.variable("[2 x i64]"), *["0"] * (2 * ndim)]
            case Stack():
                return ["null"]
        return [self.module.object(value.value)]

    def one(self, value: Value) -> str:
        return self.get(value)[0]

    def alias_class(self, value: Value) -> Any:
        return self.aliases.of(value)

    def tag(self, value: Value) -> str:
        return self.module.tag(self.alias_class(value))

    def retain(self, value: Value) -> list[str]:
        """Add a reference to a value, and give its registers."""
        parts = self.get(value)
        if value.type == OBJECT:
            self.call("void", "Py_IncRef", f"ptr {parts[0]}")
        elif not value.is_scalar:
            self.call("void", "adjoint_retain", "ptr %run", f"ptr {parts[0]}")
        return parts

    def own(self, value: Value, parts: list[str]) -> None:
        """Define a value, which takes over one reference."""
        self.registers[value] = parts
        if not value.is_scalar:
            free = self.free[value.type == OBJECT]
            if not free:
                self.free[0].append(self.slot_count)
                self.free[1].append(self.slot_count + 1)
                self.slot_count += 2
            self.slots[value] = free.pop()
            self._fill(self.slots[value], parts[0])

    def own_all(self, values: Sequence[Value], parts: Sequence[str]) -> None:
        rest = iter(parts)
        for value in values:
            self.own(value, [next(rest) for _ in parts_of(value.type)])

    def drop(self, value: Value) -> None:
        """Release a value's reference, if it owns one."""
        if (slot := self.slots.pop(value, None)) is not None:
            self._fill(slot, "null")
            self.call(
                "void", *(["Py_DecRef"] if slot % 2 else ["adjoint_release", "ptr %run"]), f"ptr {self.one(value)}"
            )
            self.free[slot % 2].append(slot)

    def _fill(self, slot: int, pointer: str) -> None:
        self.do(f"store ptr {pointer}, ptr {self.offset('%slots', slot, 'ptr')}{self.module.tag('slots')}")

    def temporary(self, pointer: str) -> Value:
        value = Value(OBJECT)
        self.own(value, [self.present(pointer)])
        return value

    def take_fuel(self) -> None:
        """Copy the fuel from the record of the call to a variable of this function, which can live in a register."""
        left = self(f"load i64, {self.of_run('fuel')}")
        self.do(f"store i64 {left}, ptr %fuel")

    def leave_fuel(self) -> None:
        self.do(f"store i64 {self('load i64, ptr %fuel')}, {self.of_run('fuel')}")

    def spend(self, trips: str, poll: bool = True) -> None:
        left = self(f"sub i64 {self('load i64, ptr %fuel')}, {trips}")
        self.do(f"store i64 {left}, ptr %fuel")
        if not poll:
            return
        with self.unless(self(f"icmp sgt i64 {left}, 0")):
            self.do(f"store i64 {FUEL}, ptr %fuel")
            self.require(self.call("i1", "adjoint_poll", "ptr %run", attributes="cold"))

    def trips(self, start: str, stop: str, step: str) -> str:
        """`len(range(start, stop, step))`, as an unsigned number."""
        known = not step.startswith("%")
        up = str(int(step) > 0).lower() if known else self(f"icmp sgt i64 {step}, 0")
        low, high = self.select(up, "i64", start, stop), self.select(up, "i64", stop, start)
        if step in ("1", "-1"):
            return self.select(self(f"icmp slt i64 {low}, {high}"), "i64", self(f"sub i64 {high}, {low}"), "0")
        size = self.select(up, "i64", step, self(f"sub i64 0, {step}"))
        span = self(f"sub i64 {self(f'sub i64 {high}, {low}')}, 1")
        return self.select(
            self(f"icmp slt i64 {low}, {high}"), "i64", self(f"add i64 {self(f'udiv i64 {span}, {size}')}, 1"), "0"
        )

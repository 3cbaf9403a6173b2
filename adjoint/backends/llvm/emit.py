"""Functions of scalar IR as LLVM: control flow, ownership, and calls in both directions.

A value that is made in a block owns one reference, which is released after its last use there; a view borrows from
its array. Each reference held is also in a slot, so that a failure can release whatever is held at that moment.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from adjoint.analysis.aliases import Aliases
from adjoint.backends.llvm import arithmetic, chunks, elementary, foreign, memory, objects, vectors
from adjoint.backends.llvm.assembler import (
    CALLS,
    FLOOR,
    FUEL_LEFT,
    RUN,
    SITE,
    Assembler,
    Module,
    literal,
    parts_of,
    scalar_type,
)
from adjoint.backends.llvm.memory import View
from adjoint.backends.llvm.pieces import Step, emit_in_pieces
from adjoint.ir.kinds import Effect, effect
from adjoint.ir.nodes import Block, Constant, Function, Op, Value, is_constant
from adjoint.ir.rewrite import operands
from adjoint.ir.types import INT, OBJECT, Array, Scalar, Stack, Type, lanes_of
from adjoint.support.errors import locate_site

# How many trips of loops pass between two polls, which give up the GIL and look for Ctrl-C; and what a call counts as.
FUEL, CALL_COST = 1 << 15, 8


def emit_module(entry: Function, aliases: Aliases, reordered: bool) -> Module:
    """A module whose function `entry` has Python's fastcall convention.

    In a `reordered` program an error may not be the one that Python would meet first, so `Retry` takes its place.
    """
    module = Module()
    names = {function: f"function.{k}" for k, function in enumerate(entry.reachable())}
    for function in list(names):
        Emitter(module, names, aliases).function(function, function is entry)
    asm = Assembler(module)
    asm.entry.append(f"  %run = alloca {RUN}")
    result = asm.scratch("ptr")
    with asm.unless(asm.call("i1", "adjoint_begin", "ptr %run")):
        asm.do("ret ptr null")
        asm.begin("dead")
    done = asm(f"call i1 @{names[entry]}(ptr %run, ptr {result}, ptr %args)")
    asm.call("void", "adjoint_hold")
    with asm.unless(done):
        if reordered:
            is_error = asm.call("i32", "PyErr_ExceptionMatches", f"ptr {module.object(Exception)}")
            with asm.unless(asm(f"icmp eq i32 {is_error}, 0")):
                asm.retry()
        site = asm(f"load i64, {asm.of_run(SITE)}")
        report = functools.partial(locate_site, tuple(module.sites))
        asm.call("void", "adjoint_report", f"ptr {module.object(report)}", f"i64 {site}")
        asm.do(f"store ptr null, ptr {result}")
    asm.do(f"ret ptr {asm(f'load ptr, ptr {result}')}")
    module.definitions += [
        "define ptr @entry(ptr %self, ptr %args, i64 %count) {",
        "start:",
        *asm.entry,
        *asm.lines,
        "}",
    ]
    return module


def _lender(value: Value) -> Value:
    while value.op and (effect(value.op) is Effect.VIEW or value.op.kind in ("reserve", "release")):
        value = value.op.args[0]
    return value


def _flat(types: Sequence[Type]) -> list[str]:
    return [part for type in types for part in parts_of(type)]


class Emitter(Assembler):
    def __init__(self, module: Module, names: dict[Function, str], aliases: Aliases) -> None:
        super().__init__(module)
        self.names, self.aliases = names, aliases
        self.registers: dict[Value, list[str]] = {}
        self.slots: dict[Value, int] = {}
        # Even slots hold headers, odd ones objects.
        self.free: tuple[list[int], list[int]] = [], []
        self.slot_count = 0
        self.lengths: dict[Op, int] = {}
        # Whether a loop around this code polls on every trip, and never takes back the GIL.
        self.polled = False
        # Whether elementary functions are written out in place, which is worth its time to compile only in a loop.
        self.inlines = False

    def get(self, value: Value) -> list[str]:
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

    def key(self, value: Value) -> Any:
        return self.aliases.of(value)

    def tag(self, value: Value) -> str:
        return self.module.tag(self.key(value))

    # Ownership.

    def retain(self, value: Value) -> list[str]:
        parts = self.get(value)
        if value.type == OBJECT:
            self.call("void", "Py_IncRef", f"ptr {parts[0]}")
        elif not value.is_scalar:
            self.call("void", "adjoint_retain", "ptr %run", f"ptr {parts[0]}")
        return parts

    def own(self, value: Value, parts: list[str]) -> None:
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

    # Functions and regions.

    def function(self, function: Function, is_entry: bool) -> None:
        body, params = function.body, ["ptr %args"] if is_entry else []
        self.take_fuel()
        self.has_gil = is_entry
        for k, param in enumerate(body.params):
            if not is_entry:
                self.registers[param] = [self.fresh() for _ in parts_of(param.type)]
                params += [f"{type} {name}" for type, name in zip(parts_of(param.type), self.registers[param])]
                continue
            thing = self(f"load ptr, ptr {self.offset('%args', k, 'ptr')}")
            if param.type == OBJECT:
                self.registers[param] = [thing]
            else:
                self.own(param, objects.unbox(self, param.type, thing, k in function.contiguous))
        self.has_gil = False
        for k, (type, part) in enumerate(zip(_flat([v.type for v in body.yields]), self.block(body))):
            self.do(f"store {type} {part}, ptr {self.offset('%out', 16 * k)}")
        self.leave_fuel()
        self.do("ret i1 true")
        self.begin("unwind")
        self.call("void", "adjoint_unwind", "ptr %run", "ptr %slots", f"i64 {self.slot_count}", attributes="cold")
        self.do("ret i1 false")
        slots = f"[{self.slot_count} x ptr]"
        self.module.definitions += [
            f"define internal i1 @{self.names[function]}({', '.join(['ptr %run', 'ptr %out', *params])}) "
            # The alias classes of a kernel say nothing about those of its callers, so their code must not mix.
            f'{"noinline " * (not is_entry)}"prefer-vector-width"="512" {{',
            "start:",
            f"  %slots = alloca {slots}",
            "  %fuel = alloca i64",
            *self.entry,
            f"  store {slots} zeroinitializer, ptr %slots",
            *self.lines,
            "}",
        ]

    def block(self, block: Block) -> list[str]:
        """Emit a block, and give its yields, each with a reference of its own."""
        owned = [*block.params, *(result for op in block.ops for result in op.results)]
        last = {value: -1 for value in owned if not value.is_scalar}
        for index, op in enumerate(block.ops):
            last.update({v: index for v in map(_lender, (*operands(op), *op.results)) if v in last})
        last.update({value: len(block.ops) for value in map(_lender, block.yields) if value in last})
        dying: dict[int, list[Value]] = {}
        for value, index in last.items():
            dying.setdefault(index, []).append(value)
        released = *dying.get(-1, ()), *dying.get(len(block.ops), ())
        steps = [(op, dying.get(index, ())) for index, op in enumerate(block.ops)]
        emit_in_pieces(self, steps, (*block.yields, *released), self.steps)
        parts = [part for value in block.yields for part in self.retain(value)]
        for value in released:
            self.drop(value)
        return parts

    def steps(self, steps: Sequence[Step]) -> None:
        for op, released in steps:
            self.position = op.position
            if effect(op) is Effect.VIEW:
                array, rest = View.of(self.get(op.args[0])), list(map(self.one, op.args[1:]))
                self.registers[op.result] = memory.view(self, op, array, rest).parts()
            else:
                getattr(self, "emit_" + op.kind)(op)
            for value in released:
                self.drop(value)

    def emit_if(self, op: Op) -> None:
        then, otherwise = op.blocks
        types = _flat([result.type for result in op.results])
        arms = lambda: self.block(then), lambda: self.block(otherwise)
        parts = self.choose(self.one(op.args[0]), types, *arms, likely="likely" in op.attrs)
        self.own_all(op.results, parts)

    def take_fuel(self) -> None:
        """A function keeps the call's count of trips in a variable of its own, which can live in a register."""
        self.do(f"store i64 {self(f'load i64, {self.of_run(FUEL_LEFT)}')}, ptr %fuel")

    def leave_fuel(self) -> None:
        self.do(f"store i64 {self('load i64, ptr %fuel')}, {self.of_run(FUEL_LEFT)}")

    def spend(self, trips: str, poll: bool = True) -> None:
        left = self(f"sub i64 {self('load i64, ptr %fuel')}, {trips}")
        self.do(f"store i64 {left}, ptr %fuel")
        if not poll:
            return
        with self.unless(self(f"icmp sgt i64 {left}, 0")):
            self.do(f"store i64 {FUEL}, ptr %fuel")
            self.require(self.call("i1", "adjoint_poll", "ptr %run", attributes="cold"))

    def _trips(self, start: str, stop: str, step: str) -> str:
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

    def emit_loop(self, op: Op) -> None:
        """A loop that is `bounded` by the size of an array is paid for at once, so that its body has no call in it."""
        [body], (start, stop, step, go) = op.blocks, map(self.one, op.args[:4])
        trips = self._trips(start, stop, step)
        if "bounded" in op.attrs:
            self.spend(trips, poll=not self.polled)
        types = ["i64", "i1", *_flat([result.type for result in op.results])]
        initial = ["0", go, *(part for value in op.args[4:] for part in self.retain(value))]
        before, head, inside, after = self.label, self.fresh("head"), self.fresh("body"), self.fresh("done")
        self.do(f"br label %{head}")
        self.begin(head)
        phis, at = [self.fresh() for _ in types], len(self.lines)
        self.lines += [""] * len(phis)
        more = self(f"icmp ne i64 {phis[0]}, {trips}")
        unbroken = is_constant(op.args[3], True) and is_constant(body.yields[0], True)
        self.do(f"br i1 {more if unbroken else self(f'and i1 {more}, {phis[1]}')}, label %{inside}, label %{after}")
        self.begin(inside)
        flag = "nsw " * ("bounded" in op.attrs)
        self.own_all(body.params, [self(f"add {flag}i64 {start}, {self.times(phis[0], step, flag)}"), *phis[2:]])
        outer = self.speculative, self.polled, self.inlines
        if "bounded" not in op.attrs:
            self.spend("1")
            self.polled = all(inner.kind != "foreign" for inner in body.walk())
        self.speculative, self.inlines = self.speculative or "speculative" in op.attrs, True
        yields = self.block(body)
        self.speculative, self.polled, self.inlines = outer
        following = [self(f"add nuw i64 {phis[0]}, 1"), *yields]
        for k, (name, type) in enumerate(zip(phis, types)):
            self.lines[at + k] = f"  {name} = phi {type} [{initial[k]}, %{before}], [{following[k]}, %{self.label}]"
        self.do(f"br label %{head}{self._hints()}")
        self.begin(after)
        self.own_all(op.results, phis[2:])

    def _hints(self) -> str:
        """Unrolling a loop of unknown length gains little beside vectors, and takes most of the time to compile."""
        hint = self.module.node('!{!"llvm.loop.unroll.runtime.disable"}')
        return ", !llvm.loop " + self.module.node(f"distinct !{{!{len(self.module.metadata)}, {hint}}}")

    def emit_chunks(self, op: Op) -> None:
        chunks.emit_chunks(self, op)

    def outline(self, function: Function) -> str:
        """Emit one more function, and give its name."""
        self.names[function] = f"function.{len(self.names)}"
        Emitter(self.module, self.names, self.aliases).function(function, False)
        return self.names[function]

    def emit_call(self, op: Op) -> None:
        """A kernel never recurs, and its errors are those of the line that calls it."""
        calls = self.of_run(CALLS)
        left = "" if "kernel" in op.attrs else self._descend(calls)
        self.leave_fuel()
        types = _flat([result.type for result in op.results])
        out = self.scratch(f"[{2 * len(types)} x i64]")
        args = [f"{type} {part}" for arg in op.args for type, part in zip(parts_of(arg.type), self.get(arg))]
        done = self(f"call i1 @{self.names[op.attrs['callee']]}({', '.join(['ptr %run', f'ptr {out}', *args])})")
        if left:
            self.do(f"br i1 {done}, label %{(after := self.fresh('after'))}, label %unwind, !prof !1")
            self.begin(after)
            self.do(f"store i64 {left}, {calls}")
        else:
            self.require(done)
        self.take_fuel()
        self.own_all(op.results, [self(f"load {type}, ptr {self.offset(out, 16 * k)}") for k, type in enumerate(types)])

    def _descend(self, calls: str) -> str:
        """Count one more call against the limits on recursion, and give how many were left before."""
        left, floor = self(f"load i64, {calls}"), self(f"load i64, {self.of_run(FLOOR)}")
        frame = self("ptrtoint ptr %slots to i64")
        room, some = self(f"icmp ugt i64 {frame}, {floor}"), self(f"icmp sgt i64 {left}, 0")
        with self.unless(self(f"and i1 {room}, {some}")):
            self.require(self.call("i1", "adjoint_deepen", "ptr %run", f"i64 {left}", f"i64 {frame}"))
        self.spend(str(CALL_COST))
        self.do(f"store i64 {self(f'sub i64 {left}, 1')}, {calls}")
        return left

    # Scalars and arrays.

    def emit_map(self, op: Op) -> None:
        self.own(op.result, [self.compute(op, list(map(self.one, op.args)))])

    def compute(self, op: Op, args: list[str]) -> str:
        if (lanes := lanes_of(op.result.type)) == 1:
            if not self.inlines and op.name in elementary.FUNCTIONS and op.result.dtype.kind == "f":
                return elementary.call(self, op.name, op.result.dtype, args[0])
            return arithmetic.emit_map(self, op, args)
        wide = vectors.Widened(self, lanes)
        return wide.result(scalar_type(op.result.dtype), arithmetic.emit_map(wide, op, args))

    def emit_shuffle(self, op: Op) -> None:
        self.own(op.result, [vectors.shuffle(self, op, list(map(self.one, op.args)))])

    def emit_any(self, op: Op) -> None:
        self.own(op.result, [vectors.any_lane(self, self.one(op.args[0]), lanes_of(op.args[0].type))])

    def emit_dim(self, op: Op) -> None:
        array = View.of(self.get(op.args[0]))
        self.own(op.result, [(array.shape if op.kind == "dim" else array.strides)[op.attrs["axis"]]])

    emit_stride = emit_dim

    def emit_address(self, op: Op) -> None:
        self.own(op.result, [self(f"ptrtoint ptr {self.get(op.args[0])[1]} to i64")])

    def emit_alloc(self, op: Op) -> None:
        shape, zero = list(map(self.one, op.args)), "zero" in op.attrs
        if "frame" in op.attrs:
            self.registers[op.result] = memory.in_frame(self, shape, op.attrs["frame"], zero).parts()
        else:
            self.own(op.result, memory.allocate(self, shape, op.result.dtype, zero).parts())

    def emit_load(self, op: Op) -> None:
        array = op.args[0]
        at = memory.address(self, op, View.of(self.get(array)), list(map(self.one, op.args[1:])))
        self.own(op.result, [memory.load(self, at, op.result.type, self.tag(array))])

    def emit_store(self, op: Op) -> None:
        array, value = op.args[0], self.one(op.args[-1])
        at = memory.address(self, op, View.of(self.get(array)), list(map(self.one, op.args[1:-1])))
        if self.key(array) in self.aliases.unboxed:
            memory.require_writeable(self, self.one(array))
        if op.kind == "increment":
            addition = Op("map", [op.args[-1]] * 2, [op.args[-1].like()], {**op.attrs, "name": "add"})
            value = self.compute(addition, [memory.load(self, at, op.args[-1].type, self.tag(array)), value])
        memory.store(self, at, value, op.args[-1].type, self.tag(array))

    emit_increment = emit_store

    # Stacks.

    def emit_stack(self, op: Op) -> None:
        assert isinstance(op.result.type, Stack)
        self.own(op.result, [memory.new_stack(self, op.result.type.item)])

    def emit_stack_copy(self, op: Op) -> None:
        self.own(
            op.result, [self.present(self.call("ptr", "adjoint_copy_stack", "ptr %run", f"ptr {self.one(op.args[0])}"))]
        )

    def emit_stack_size(self, op: Op) -> None:
        [stack] = op.args
        assert isinstance(stack.type, Stack)
        size = memory.filled(self, self.one(stack), self.key(stack))
        self.own(op.result, [self(f"udiv i64 {size}, {memory.item_size(stack.type.item)}")])

    def emit_push(self, op: Op) -> None:
        stack, item = op.args
        memory.push(
            self,
            self.one(stack),
            item.type,
            self.get(item),
            self.key(stack),
            self.module.tag(("items", self.key(stack))) if not item.is_scalar else self.tag(stack),
        )
        self.retain(item)

    def emit_pop(self, op: Op) -> None:
        [stack], item = op.args, op.result
        tag = self.tag(stack) if item.is_scalar else self.module.tag(("items", self.key(stack)))
        self.own(item, memory.pop(self, self.one(stack), item.type, self.key(stack), tag))

    def emit_reserve(self, op: Op) -> None:
        stack, count = op.args
        size = self(f"mul i64 {self.one(count)}, {op.result.dtype.itemsize}")
        data = getattr(memory, op.kind)(self, self.one(stack), size, self.key(stack))
        self.registers[op.result] = View("null", data, [self.one(count)], ["1"]).parts()

    emit_release = emit_reserve

    # Python objects.

    def emit_box(self, op: Op) -> None:
        [value] = op.args
        self.own(op.result, [self.present(objects.box(self, value.type, self.get(value), "weak" in op.attrs))])

    def emit_unbox(self, op: Op) -> None:
        self.own(op.result, objects.unbox(self, op.result.type, self.one(op.args[0])))

    emit_foreign, emit_raise = foreign.emit_foreign, foreign.emit_raise

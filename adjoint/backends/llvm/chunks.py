"""Emits a `Chunks` operation: a function that runs one chunk of a `prange` loop, one that merges it, and the call
that has threads do both.

    total = chunks(0, n, 1, total) {...}   =>   work(chunk):   slot.total = the loop over the chunk's trips
                                                merge(chunk):  values.total += slot.total
                                                adjoint_split(work, merge, values, n)

Chunks are merged in their order, whichever thread runs them. A loop that is not split this time is one chunk, which
works on the loop's own arrays and stacks.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from adjoint.backends.llvm import memory, private_copies
from adjoint.backends.llvm.assembler import Assembler, parts_of
from adjoint.backends.llvm.memory import Descriptor
from adjoint.backends.llvm.private_copies import Span
from adjoint.backends.llvm.state import CELL, FunctionState
from adjoint.ir.builder import Builder
from adjoint.ir.elementwise import Name
from adjoint.ir.nodes import Block, Function, Value
from adjoint.ir.operations import Chunks, Subscript
from adjoint.ir.rewrite import free_values
from adjoint.ir.types import BOOL, INT, Stack

Registers = dict[Value, list[str]]
# Emits one more function of the module, and gives its name.
Outline = Callable[[Function], str]


def emit_chunks(asm: FunctionState, op: Chunks, outline: Outline) -> None:
    _Chunks(asm, op, outline).emit()


def _named_apart(asm: FunctionState, values: Sequence[Value]) -> list[Value]:
    """Two views may have been found to be one since the loop was planned. Each still has a copy of its own."""
    builder = Builder()
    apart = [
        builder.append(Subscript([v], pattern=()), v.type).result if v in values[:k] else v
        for k, v in enumerate(values)
    ]
    asm.registers.update({op.result: asm.get(op.args[0]) for op in builder.block.ops})
    asm.aliases.include(builder.block)
    return apart


class _Chunks:
    """`%values` holds the totals, then what the loop takes from around it. `%slot` holds what one chunk leaves: a word
    for the runtime, a header for each private copy and stack, three more words for each (a copy's data and the ends of
    its used part), and the carried values."""

    def __init__(self, asm: FunctionState, op: Chunks, outline: Outline) -> None:
        self.outer, self.op, self.outline = asm, op, outline
        self.private = _named_apart(asm, op.private)
        private = iter(self.private)
        self.copies = {next(private): Span(axis, *span) for axis, span in zip(op.copy_axes, op.copy_spans)}
        self.pushed, self.popped = ({next(private): level for level in levels} for levels in (op.pushed, op.popped))
        self.scratch = list(private)
        self.results_at = CELL * (2 * len(self.private) + 1)
        self.splits, self.free = Value(BOOL), free_values(op.body)
        self.parts = {value: asm.get(value) for value in (*op.args, *self.private, *self.free)}
        self.cells: dict[str, tuple[str, int]] = {}

    def emit(self) -> None:
        asm, op = self.outer, self.op
        trips, tag = asm.trips(*map(asm.one, op.bounds)), f"i64 {op.parallel}"
        splits = asm.one(op.splits)
        for stack, level in self.popped.items():
            found = asm.call("i64", "adjoint_find_partition", "ptr %run", f"ptr {asm.one(stack)}", tag, f"i64 {trips}")
            splits = asm(f"and i1 {splits}, {asm(f'icmp sge i64 {found}, {level}')}")
        for stack, level in self.pushed.items():
            details = tag, f"i64 {trips}", f"i64 {asm.select(splits, 'i64', str(level), '0')}"
            asm.require(asm.call("i1", "adjoint_new_partition", "ptr %run", f"ptr {asm.one(stack)}", *details))
        self.parts[self.splits] = [splits]
        values = self.store_values()
        work, merge, size = self.work(), self.merge(), self.results_at + CELL * len(op.results)

        def in_chunks() -> list[str]:
            pointers = f"ptr {work}", f"ptr {merge}", f"ptr {values}"
            # Slots fill whole cache lines.
            sizes = f"i64 {trips}", f"i64 {-(-size // 64) * 64}", f"i64 {len(self.private)}"
            return [asm.call("i1", "adjoint_split", "ptr %run", *pointers, *sizes, f"ptr {asm.module.variable('i64')}")]

        def whole() -> list[str]:
            slot = asm.scratch(f"[{size // 8} x i64]")
            asm.call("void", "llvm.memset.p0.i64", f"ptr {slot}", "i8 0", f"i64 {size}", "i1 false")
            shared = f"ptr %run, ptr {values}, ptr {slot}, i64 0"
            done = asm(f"call i1 {work}({shared}, i64 0, i64 0, i1 true)")
            return asm.choose(done, ["i1"], lambda: [asm(f"call i1 {merge}({shared})")], lambda: ["false"])

        asm.leave_fuel()
        asm.propagate(*asm.choose(splits, ["i1"], in_chunks, whole))
        asm.take_fuel()
        asm.own_all(op.results, self.load_carried(asm, values, 0))

    def store_values(self) -> str:
        """Constants, unit strides above all, are written into the functions instead."""
        asm, count = self.outer, len(self.op.results)
        types = {part: type for value, parts in self.parts.items() for type, part in zip(parts_of(value.type), parts)}
        variables = [part for part in types if part.startswith("%")]
        values = asm.scratch(f"[{2 * (count + len(variables))} x i64]")
        for k, part in enumerate(variables, count):
            self.cells[part] = types[part], CELL * k
            asm.do(f"store {types[part]} {part}, ptr {asm.offset(values, CELL * k)}")
        return values

    def load_carried(self, asm: Assembler, record: str, offset: int) -> list[str]:
        types = [parts_of(result.type)[0] for result in self.op.results]
        return [asm(f"load {type}, ptr {asm.offset(record, offset + CELL * k)}") for k, type in enumerate(types)]

    def begin(self) -> tuple[Assembler, Registers]:
        """A new function, and its registers for the values from around the loop."""
        asm = Assembler(self.outer.module)
        asm.position = self.op.position
        loaded = {part: asm(f"load {type}, ptr {asm.offset('%values', at)}") for part, (type, at) in self.cells.items()}
        return asm, {value: [loaded.get(part, part) for part in parts] for value, parts in self.parts.items()}

    def finish(self, asm: Assembler, params: str, body: Block, out: str, registers: Registers) -> str:
        """End a function by running a block, and give its name."""
        callee = self.outline(Function("chunk", body))
        args = [f"{type} {part}" for value in body.params for type, part in zip(parts_of(value.type), registers[value])]
        done = asm(f"call i1 @{callee}({', '.join(['ptr %run', f'ptr {out}', *args])})")
        asm.module.definitions += [
            f"define internal i1 @{callee}.chunk(ptr %run, ptr %values, ptr %slot, i64 %chunk{params}) "
            'noinline "prefer-vector-width"="512" {',
            *("start:", *asm.entry, *asm.lines, f"  ret i1 {done}", "unwind:", "  ret i1 false", "}"),
        ]
        return f"@{callee}.chunk"

    def header_at(self, asm: Assembler, value: Value) -> str:
        return asm.offset("%slot", 1 + self.private.index(value), "ptr")

    def word_at(self, asm: Assembler, value: Value, word: int) -> str:
        return asm.offset("%slot", 1 + len(self.private) + 3 * self.private.index(value) + word, "i64")

    def work(self) -> str:
        asm, outer = self.begin()
        [splits], [start], [stop], [step] = (outer[value] for value in (self.splits, *self.op.bounds))
        first, end = (asm(f"add i64 {start}, {asm(f'mul i64 {trip}, {step}')}") for trip in ("%first", "%end"))
        args, is_first = [[first], [asm.select(splits, "i64", end, stop)]], asm("icmp eq i64 %chunk, 0")
        for given, later in zip(self.op.carried, self.op.later_starts):
            args.append([asm.select(is_first, parts_of(given.type)[0], outer[given][0], outer[later][0])])

        def own(value: Value, condition: str, make: Callable[[], list[str]]) -> list[str]:
            def made() -> list[str]:
                pointers = make()
                asm.do(f"store ptr {pointers[0]}, ptr {self.header_at(asm, value)}")
                return pointers

            parts, count = outer[value], 1 + value.is_array
            return asm.choose(condition, ["ptr"] * count, made, lambda: parts[:count]) + parts[count:]

        def new_stack(like: Value) -> list[str]:
            assert isinstance(like.type, Stack)
            # Its capacity is noted in the slot, and forgotten: many chunks at once would each take that of the largest.
            return [memory.new_stack(asm, like.type.item, self.word_at(asm, like, 0))]

        def new_copy(base: Value, span: Span) -> list[str]:
            limits = (outer[value][0] for value in (span.slope, span.low, span.high))
            array = Descriptor.of(outer[base])
            used = private_copies.used_part(asm, array, span.axis, [first, asm(f"sub i64 {end}, {step}")], *limits)
            owner, data = private_copies.allocate(asm, array, base.dtype, span.axis, used)
            for word, typed in enumerate((f"ptr {data}", f"i64 {used[0]}", f"i64 {used[1]}")):
                asm.do(f"store {typed}, ptr {self.word_at(asm, base, word)}")
            return [owner, data]

        for base, span in self.copies.items():
            args.append(own(base, asm(f"and i1 {splits}, {outer[span.needed][0]}"), lambda: new_copy(base, span)))
        args += [own(stack, asm("xor i1 %in_turn, true"), lambda: new_stack(stack)) for stack in self.pushed]
        for stack in self.popped:
            details = "ptr %run", f"ptr {outer[stack][0]}", "i64 %chunk"
            args.append(own(stack, splits, lambda: [asm.present(asm.call("ptr", "adjoint_open_window", *details))]))
        args += [own(stack, splits, lambda: new_stack(stack)) for stack in self.scratch]
        block, out = self.op.body, asm.offset("%slot", self.results_at)
        body, registers = (
            Block(block.params + self.free, block.ops, block.yields),
            outer | dict(zip(block.params, args)),
        )
        return self.finish(asm, ", i64 %first, i64 %end, i1 %in_turn", body, out, registers)

    def merge(self) -> str:
        asm, outer = self.begin()
        headers = {value: asm(f"load ptr, ptr {self.header_at(asm, value)}") for value in self.private}
        for stack in self.pushed:
            stacks = f"ptr {outer[stack][0]}", f"ptr {headers[stack]}"
            asm.require(asm.call("i1", "adjoint_append", "ptr %run", *stacks, "i64 %chunk"))
        for stack in self.popped:
            asm.require(asm.call("i1", "adjoint_close_window", f"ptr {outer[stack][0]}", f"ptr {headers[stack]}"))
        builder, registers = Builder(position=self.op.position), Registers()

        def param(value: Value, *parts: str) -> Value:
            registers[value] = list(parts)
            return value

        for base, span in self.copies.items():
            data, *ends = (
                asm(f"load {t}, ptr {self.word_at(asm, base, k)}") for k, t in enumerate(("ptr", "i64", "i64"))
            )
            copy, used = param(base.like(), headers[base], data, *outer[base][2:]), [param(Value(INT), e) for e in ends]
            exists = param(Value(BOOL), asm(f"icmp ne ptr {headers[base]}, null"))
            builder.branch(
                exists, lambda: private_copies.merge(builder, param(base, *outer[base]), copy, span.axis, used)
            )
        is_first = param(Value(BOOL), asm("icmp eq i64 %chunk, 0"))
        totals, partials = (
            [param(result.like(), part) for result, part in zip(self.op.results, self.load_carried(asm, *record))]
            for record in (("%values", 0), ("%slot", self.results_at))
        )

        def combined(total: Value, partial: Value, how: Name | int | None, checks_overflow: bool) -> Value:
            if isinstance(how, int):
                return builder.map("bitwise_or", builder.map("bitwise_and", total, partials[how]), partial)
            return builder.map(how, total, partial, checks_overflow=checks_overflow) if how else partial

        later = lambda: [combined(a, b, *how) for a, b, how in zip(totals, partials, self.op.combine)]
        builder.block.yields = builder.branch(is_first, lambda: partials, later)
        builder.block.params = list(registers)
        return self.finish(asm, "", builder.block, "%values", registers)

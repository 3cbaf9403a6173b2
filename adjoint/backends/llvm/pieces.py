"""Cuts a long block into functions of bounded size, since LLVM takes more than linear time on a long function.

The pieces run one after another. They share their parent's slots, and pass values through a frame in its memory:

    %a = f(%x)          store %x in %frame
    ...            =>   call @piece.1(%frame)      loads %x, computes %a, stores it
    %b = g(%a)          call @piece.2(%frame)      loads %a, computes %b, stores it
                        load %b from %frame
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

from adjoint.backends.llvm.assembler import parts_of
from adjoint.backends.llvm.state import FunctionState
from adjoint.ir.nodes import Constant, Op, Value
from adjoint.ir.operations import Alloc, Loop
from adjoint.ir.rewrite import operands

# In operations: the longest block that stays whole, and the length of the pieces of a longer one. A cut hides what
# LLVM knows about values, and costs a hot loop up to a tenth of its speed.
LONGEST, PIECE = 2500, 400
# What a loop adds to the length, for its counting, its polls and the time that loop passes take.
LOOP = 20

# An operation, and the values that are released after it.
Step = tuple[Op, Sequence[Value]]


def _length(op: Op, known: dict[Op, int]) -> int:
    """How much an operation adds to its function. A block in it that is cut leaves only calls behind."""
    if op.blocks and op not in known:
        blocks = (sum(_length(inner, known) for inner in block.ops) for block in op.blocks)
        known[op] = (LOOP if isinstance(op, Loop) else 1) + sum(n if n <= LONGEST else n // PIECE for n in blocks)
    return known.get(op, 1)


def _cut(steps: Sequence[Step], known: dict[Op, int]) -> list[list[Step]]:
    lengths = [_length(op, known) for op, _ in steps]
    if sum(lengths) <= LONGEST:
        return [list(steps)]
    pieces: list[list[Step]] = []
    room = 0
    for step, length in zip(steps, lengths):
        if length > room:
            pieces.append([])
            room = PIECE
        pieces[-1].append(step)
        room -= length
    return pieces


def _is_in_frame(op: Op) -> bool:
    return isinstance(op, Alloc) and op.frame_size is not None


def emit_in_pieces(
    asm: FunctionState, steps: Sequence[Step], kept: Iterable[Value], emit: Callable[[Sequence[Step]], None]
) -> None:
    """Have `emit` write the steps, in functions of their own if they are many. `kept` are used afterwards."""
    pieces = _cut(steps, asm.lengths)
    if len(pieces) == 1:
        return emit(steps)
    # An array in the frame must outlast its piece. Its shape is constant, so the parent can make it beforehand.
    emit([step for step in steps if _is_in_frame(step[0])])
    pieces = [[step for step in piece if not _is_in_frame(step[0])] for piece in pieces]
    made = [dict.fromkeys(result for op, _ in piece for result in op.results) for piece in pieces]
    taken = [_taken(piece, own) for piece, own in zip(pieces, made)]
    inside = {value for own in made for value in own}
    given = [value for value in dict.fromkeys(kept) if value in inside]
    shared = dict.fromkeys(value for values in (*taken, given) for value in values)
    frame, outside = _Frame(asm), {value: asm.registers[value] for value in shared if value not in inside}
    frame.store(outside)
    for piece, inputs, results in zip(pieces, taken, made):
        with _function(asm, frame.address):
            frame.load(inputs)
            emit(piece)
            frame.store(value for value in results if value in shared)
    asm.registers.update(outside)
    frame.load(given)
    asm.entry.append(f"  {frame.address} = alloca [{frame.words} x i64]")


def _taken(piece: Sequence[Step], made: dict[Value, None]) -> list[Value]:
    used = dict.fromkeys(value for op, released in piece for value in (*operands(op), *released))
    return [value for value in used if value not in made and not isinstance(value, Constant)]


class _Frame:
    def __init__(self, asm: FunctionState) -> None:
        self.asm, self.address, self.words = asm, asm.fresh("%frame"), 0
        # For each register of a value: its place in the frame, or the literal that stands in for it.
        self.places: dict[Value, list[int | str]] = {}

    def _at(self, place: int) -> str:
        return f"ptr {self.asm.offset(self.address, place, 'i64')}, align 8{self.asm.module.tag('frame')}"

    def store(self, values: Iterable[Value]) -> None:
        for value in values:
            places = self.places[value] = []
            for type, part in zip(parts_of(value.type), self.asm.registers[value], strict=True):
                places.append(self.words if part.startswith("%") else part)
                if part.startswith("%"):
                    self.asm.do(f"store {type} {part}, {self._at(self.words)}")
                    self.words += int(type[1:].split()[0]) if type[0] == "<" else 2 if type[0] == "{" else 1

    def load(self, values: Iterable[Value]) -> None:
        for value in values:
            self.asm.registers[value] = [
                place if isinstance(place, str) else self.asm(f"load {type}, {self._at(place)}")
                for type, place in zip(parts_of(value.type), self.places[value])
            ]


@contextmanager
def _function(asm: FunctionState, frame: str) -> Iterator[None]:
    """Put what is written inside in a new function, and call it."""
    asm.leave_fuel()
    outer = asm.entry, asm.lines, asm.label, asm.inlines
    asm.entry, asm.lines, asm.label, asm.inlines = [], [], "start", False
    asm.take_fuel()
    yield
    asm.leave_fuel()
    signature = f"i1 @piece.{len(asm.module.definitions)}(ptr %run, ptr %slots, ptr noalias {frame})"
    asm.module.definitions += [
        f'define internal {signature} noinline "prefer-vector-width"="512" {{',
        "start:",
        "  %fuel = alloca i64",
        *asm.entry,
        *asm.lines,
        "  ret i1 true",
        "unwind:",
        "  ret i1 false",
        "}",
    ]
    asm.entry, asm.lines, asm.label, asm.inlines = outer
    asm.propagate(asm(f"call {signature}"))
    asm.take_fuel()

"""Cuts a long block into functions of bounded size, since LLVM takes more than linear time on a long function.

The pieces run one after another. They share their parent's slots, and pass values through a frame in its memory:

    %a = f(%x)          store %x in %frame
    ...            =>   call @piece.1(%frame)      loads %x, computes %a, stores it
    %b = g(%a)          call @piece.2(%frame)      loads %a, computes %b, stores it
                        load %b from %frame

A block that may never run becomes a *late* piece in the same way. It is a module of its own, compiled on first use.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

from adjoint.backends.llvm import jit
from adjoint.backends.llvm.assembler import Module, parts_of
from adjoint.backends.llvm.state import FunctionState
from adjoint.ir.nodes import Block, Constant, Op, Value
from adjoint.ir.operations import Alloc, Call, Chunks, Foreign, If, Loop, Raise
from adjoint.ir.rewrite import free_values, operands

# In operations: the longest block that stays whole, and the length of the pieces of a longer one. A cut hides what
# LLVM knows about values, and costs a hot loop up to a tenth of its speed.
LONGEST, PIECE = 2500, 400
# What a loop adds to the length, for its counting, its polls and the time that loop passes take.
LOOP = 20

# An operation, and the values that are released after it.
Step = tuple[Op, Sequence[Value]]


def is_late(op: Op, block: Block) -> bool:
    """Whether a block of an operation may well never run, and takes long enough to compile for that to matter."""
    if not isinstance(op, If) or not (op.either or op.likely and block is op.otherwise or _raises(block)):
        return False
    classes = set(map(type, block.walk()))
    return bool(classes & {Loop, Foreign}) and not classes & {Call, Chunks}


def _raises(block: Block) -> bool:
    return any(isinstance(op, Raise) for op in block.ops)


def _length(op: Op, known: dict[Op, int]) -> int:
    """How much an operation adds to its function. A block in it that is cut leaves only calls behind."""
    if op.blocks and op not in known:
        blocks = (sum(_length(inner, known) for inner in block.ops) for block in op.blocks if not is_late(op, block))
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
        name = asm.fresh(f"@piece.{len(asm.module.definitions)}.")
        with _function(asm, f"internal i1 {name}", frame):
            frame.load(inputs)
            emit(piece)
            frame.store(value for value in results if value in shared)
        _call(asm, name, frame)
    asm.registers.update(outside)
    frame.load(given)
    asm.entry.append(f"  {frame.address} = alloca [{frame.words} x i64]")


def emit_late(asm: FunctionState, block: Block, emit: Callable[[Block], list[str]]) -> list[str]:
    """Have `emit` write a block as a late piece, and give the registers of its yields."""
    frame, inputs, results = _Frame(asm), free_values(block), [value.like() for value in block.yields]
    outside, parent = {value: asm.registers[value] for value in inputs}, asm.module
    frame.store(inputs)
    asm.module = own = Module(parent.first_site)
    own.positions = parent.positions
    with _function(asm, "i1 @entry", frame):
        frame.load(inputs)
        parts = iter(emit(block))
        asm.registers.update({value: [next(parts) for _ in parts_of(value.type)] for value in results})
        frame.store(results)
    asm.module = parent
    asm.registers.update(outside)
    loader = functools.partial(jit.address_of_late_piece, own.text(), own.links())
    place = parent.variable("ptr")
    found = asm.call("ptr", "adjoint_late_piece", f"ptr {place}", f"ptr {parent.object(loader)}")
    _call(asm, asm.present(found), frame, returns=not _raises(block))
    frame.load(results)
    asm.entry.append(f"  {frame.address} = alloca [{frame.words} x i64]")
    return [part for value in results for part in asm.registers[value]]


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
                places.append(self.words if part[0] in "%@" else part)
                if part[0] in "%@":
                    self.asm.do(f"store {type} {part}, {self._at(self.words)}")
                    self.words += int(type[1:].split()[0]) if type[0] == "<" else 2 if type[0] == "{" else 1

    def load(self, values: Iterable[Value]) -> None:
        for value in values:
            self.asm.registers[value] = [
                place if isinstance(place, str) else self.asm(f"load {type}, {self._at(place)}")
                for type, place in zip(parts_of(value.type), self.places[value])
            ]


@contextmanager
def _function(asm: FunctionState, head: str, frame: _Frame) -> Iterator[None]:
    """Put what is written inside in a new function."""
    outer = asm.entry, asm.lines, asm.label, asm.failures, asm.inlines
    asm.entry, asm.lines, asm.label, asm.failures, asm.inlines = [], [], "start", {}, False
    asm.take_fuel()
    yield
    asm.leave_fuel()
    asm.module.definitions += [
        f'define {head}(ptr %run, ptr %slots, ptr noalias {frame.address}) noinline "prefer-vector-width"="512" {{',
        "start:",
        "  %fuel = alloca i64",
        *asm.entry,
        *asm.lines,
        "  ret i1 true",
        "unwind:",
        "  ret i1 false",
        "}",
    ]
    asm.entry, asm.lines, asm.label, asm.failures, asm.inlines = outer


def _call(asm: FunctionState, function: str, frame: _Frame, returns: bool = True) -> None:
    asm.leave_fuel()
    succeeded = asm(f"call i1 {function}(ptr %run, ptr %slots, ptr {frame.address})")
    asm.propagate(succeeded if returns else "false")
    asm.take_fuel()

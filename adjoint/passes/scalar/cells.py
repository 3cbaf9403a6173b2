"""Scalar replacement of arrays: an array that is only ever indexed by constants becomes one value for each element.

a = alloc 2
store a[0], x                           s = loop(s = x):
loop: increment a[0], y       =>              yield add s, y
r = load a[0]                           r is s
"""

from __future__ import annotations

from adjoint.ir.nodes import Block, Constant, Function, Op, Value, placeholder
from adjoint.ir.operations import Access, Alloc, ElementWrite, Increment, Loop, Store
from adjoint.ir.rewrite import definitions, rewrite, substitute, within
from adjoint.ir.types import Scalar

# One element of an array: the array and an index.
Cell = tuple[Value, tuple[int, ...]]


def _cell(op: Op) -> Cell | None:
    """The element that an operation accesses, if it is known and surely in bounds."""
    if not (isinstance(op, Access) and isinstance(source := op.array.op, Alloc)):
        return None
    pairs = [(i, n) for i, n in zip(op.index, source.shape) if isinstance(i, Constant) and isinstance(n, Constant)]
    if len(pairs) < op.array.ndim or not all(-n.value <= i.value < n.value for i, n in pairs):
        return None
    return op.array, tuple(i.value % n.value for i, n in pairs)


def replace_cells(entry: Function) -> None:
    for function in entry.reachable():
        cells = {op: cell for op in function.body.walk() if (cell := _cell(op))}
        other = {arg for op in function.body.walk() if op not in cells for arg in op.args}
        other.update(value for block in function.body.nested() for value in block.yields)
        if cells := {op: cell for op, cell in cells.items() if cell[0] not in other}:
            replacer = _Replacer(cells)
            replacer.visit(function.body, {})
            substitute(function.body, replacer.replaced)


class _Replacer:
    def __init__(self, cells: dict[Op, Cell]) -> None:
        self.cells = cells
        self.replaced: dict[Value, Value] = {}

    def visit(self, block: Block, held: dict[Cell, Value]) -> None:
        for builder, op in rewrite(block):
            cell = self.cells.get(op)
            if cell is None:
                builder.keep(op)
                if op.blocks:
                    self.region(op, held)
            elif isinstance(op, Store):
                held[cell] = op.item
            elif isinstance(op, Increment):
                held[cell] = builder.map("add", _content(held, cell), op.item)
            else:
                self.replaced[op.result] = _content(held, cell)

    def region(self, op: Op, held: dict[Cell, Value]) -> None:
        own = {value for block in op.blocks for value in definitions(block)}
        writes = (self.cells[inner] for inner in within(op) if inner in self.cells and isinstance(inner, ElementWrite))
        changed = [cell for cell in dict.fromkeys(writes) if cell[0] not in own]
        for block in op.blocks:
            inside = dict(held)
            if isinstance(op, Loop):
                op.carried = [*op.carried, *(_content(held, cell) for cell in changed)]
                inside.update({cell: _new(cell) for cell in changed})
                op.params = [*op.params, *(inside[cell] for cell in changed)]
            self.visit(block, inside)
            block.yields = [*block.yields, *(_content(inside, cell) for cell in changed)]
        held.update({cell: op.add_result(_new(cell)) for cell in changed})


def _content(held: dict[Cell, Value], cell: Cell) -> Value:
    return held.get(cell) or placeholder(Scalar(cell[0].dtype))


def _new(cell: Cell) -> Value:
    return Value(Scalar(cell[0].dtype), cell[0].name)

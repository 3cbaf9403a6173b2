"""Replaces a small array whose elements are only ever used one by one, at known places, by plain values."""

from __future__ import annotations

from adjoint.ir.builder import Builder
from adjoint.ir.nodes import Block, Constant, Function, Op, Value, placeholder
from adjoint.ir.rewrite import definitions, substitute, within
from adjoint.ir.types import Scalar

Cell = tuple[Value, tuple[int, ...]]


def _cell(op: Op) -> Cell | None:
    source = op.args[0].op if op.kind in ("load", "store", "increment") else None
    if source is None or source.kind != "alloc":
        return None
    pairs = [(i, n) for i, n in zip(op.args[1:], source.args) if isinstance(i, Constant) and isinstance(n, Constant)]
    if len(pairs) < len(source.args) or not all(-n.value <= i.value < n.value for i, n in pairs):
        return None
    return op.args[0], tuple(i.value % n.value for i, n in pairs)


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
        ops, block.ops = block.ops, []
        for op in ops:
            cell = self.cells.get(op)
            if cell is None:
                block.ops.append(op)
                if op.blocks:
                    self.region(op, held)
            elif op.kind == "load":
                self.replaced[op.result] = _content(held, cell)
            elif op.kind == "store":
                held[cell] = op.args[-1]
            else:
                held[cell] = Builder(block, op.position).map("add", _content(held, cell), op.args[-1])

    def region(self, op: Op, held: dict[Cell, Value]) -> None:
        own = {value for block in op.blocks for value in definitions(block)}
        writes = (self.cells[inner] for inner in within(op) if inner in self.cells and inner.kind != "load")
        changed = [cell for cell in dict.fromkeys(writes) if cell[0] not in own]
        for block in op.blocks:
            inside = dict(held)
            if op.kind == "loop":
                op.args += [_content(held, cell) for cell in changed]
                inside.update({cell: _new(cell) for cell in changed})
                block.params += [inside[cell] for cell in changed]
            self.visit(block, inside)
            block.yields = [*block.yields, *(_content(inside, cell) for cell in changed)]
        held.update({cell: op.add_result(_new(cell)) for cell in changed})


def _content(held: dict[Cell, Value], cell: Cell) -> Value:
    return held.get(cell) or placeholder(Scalar(cell[0].dtype))


def _new(cell: Cell) -> Value:
    return Value(Scalar(cell[0].dtype), cell[0].name)

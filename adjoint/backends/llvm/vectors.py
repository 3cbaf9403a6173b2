"""Emits vector code. The code for an elementwise function is written for one number, and widened as it is emitted."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence

from adjoint.backends.llvm.assembler import Assembler, parts_of, scalar_type
from adjoint.ir.operations import Shuffle
from adjoint.ir.types import lanes_of

_TOKEN = re.compile(
    r"splat \([^)]*\)|[%@][\w.]+|\b(?P<type>double|float|i\d+)\b"
    r"|(?P<literal>\b(?:0x[0-9A-F]+|true|false)\b|(?<![\w.])-?\d[\d.]*)"
)


class Widened(Assembler):
    """Emits for `narrow`, with each scalar type and literal made a vector. It has no branches, and cannot fail."""

    def __init__(self, narrow: Assembler, lanes: int) -> None:
        super().__init__(narrow.module)
        self.narrow, self.lanes = narrow, lanes

    def widen(self, text: str) -> str:
        type = ""

        def replace(match: re.Match[str]) -> str:
            nonlocal type
            type = match["type"] or type
            if match["literal"]:
                return f"splat ({type} {match[0]})"
            return f"<{self.lanes} x {type}>" if match["type"] else match[0]

        return _TOKEN.sub(replace, text)

    def __call__(self, instruction: str) -> str:
        return self.narrow(self.widen(instruction))

    def call(self, result: str, name: str, *args: str, attributes: str = "") -> str:
        """Intrinsics take vectors. Any other function is called for each lane."""
        narrow, wide = self.narrow, self.widen(result)
        if name.startswith(("llvm.", "lanes.")):
            name = re.sub(r"\.([fi]\d+)", rf".v{self.lanes}\1", name)
            return narrow.call(wide, name, *map(self.widen, args), attributes=attributes)
        vector = "poison"
        for k in range(self.lanes):
            items = (f"{arg.split()[0]} {narrow(f'extractelement {self.widen(arg)}, i32 {k}')}" for arg in args)
            item = narrow.call(result, name, *items, attributes=attributes)
            vector = narrow(f"insertelement {wide} {vector}, {result} {item}, i32 {k}")
        return vector

    def choose(
        self,
        condition: str,
        types: Sequence[str],
        then: Callable[[], list[str]],
        otherwise: Callable[[], list[str]],
        likely: bool = False,
    ) -> list[str]:
        return [self.select(condition, *choice) for choice in zip(types, then(), otherwise())]

    def result(self, type: str, operand: str) -> str:
        """An operand that may be a scalar's literal, as a vector."""
        return self.widen(f"{type} {operand}").partition("> ")[2]


def shuffle(asm: Assembler, op: Shuffle, args: list[str]) -> str:
    [type], picks, item = parts_of(op.result.type), op.picks, scalar_type(op.result.dtype)
    typed = [f"{parts_of(value.type)[0]} {arg}" for value, arg in zip(op.args, args)]
    width = lanes_of(op.args[0].type)
    if len(picks) > 1 and width > 1 and len(args) <= 2 and op.args[0].type == op.args[-1].type:
        mask = ", ".join(f"i32 {source * width + k}" for source, k in picks)
        return asm(f"shufflevector {typed[0]}, {typed[-1]}, <{len(picks)} x i32> <{mask}>")
    items = [asm(f"extractelement {typed[j]}, i32 {k}") if lanes_of(op.args[j].type) > 1 else args[j] for j, k in picks]
    if len(items) == 1:
        return items[0]
    if len(set(items)) == 1:
        first = asm(f"insertelement {type} poison, {item} {items[0]}, i32 0")
        return asm(f"shufflevector {type} {first}, {type} poison, <{len(items)} x i32> zeroinitializer")
    vector = "poison"
    for k, operand in enumerate(items):
        vector = asm(f"insertelement {type} {vector}, {item} {operand}, i32 {k}")
    return vector


def any_lane(asm: Assembler, mask: str, lanes: int) -> str:
    return asm(f"icmp ne i{lanes} {asm(f'bitcast <{lanes} x i1> {mask} to i{lanes}')}, 0")

"""Emits the branches inside elementary functions, for scalars and vectors alike.

To the optimizer each is a call of a pure function, so that `sin` and `cos` of one argument share their work. The
bodies are inlined once it has finished. A vector takes a rare path if any of its lanes needs to, and the other lanes
keep their results, so a result never depends on its neighbours.
"""

from __future__ import annotations

import re

from adjoint.backends.llvm.assembler import Assembler, Module, widened
from adjoint.backends.llvm.vectors import Widened

_PURE = "nounwind willreturn memory(none)"
_BINARY = "pow", "atan2", "hypot"
_NAME = re.compile(r"@(lanes\.(\w+)\.(?:v(\d+))?f(32|64))")


def _call(asm: Assembler, how: str, type: str, *args: str) -> str:
    name = f"lanes.{how}.{'f64' if type == 'double' else 'f32'}"
    return asm.call(type, name, *args, attributes="willreturn memory(none) speculatable")


def same_below(asm: Assembler, type: str, x: str, limit: str, computed: str) -> str:
    """The value `computed`, which equals `x` below a limit. There scalar code need not wait for it."""
    return _call(asm, "same", type, *(f"{type} {operand}" for operand in (x, limit, computed)))


def unless(asm: Assembler, function: str, type: str, is_usual: str, computed: str, *args: str) -> str:
    """The value `computed`; or, unless it `is_usual`, what a function of the C library gives for `args`."""
    return _call(asm, function, type, f"i1 {is_usual}", *(f"{type} {operand}" for operand in (computed, *args)))


def _same_below(name: str, scalar: str, width: int) -> list[str]:
    type = widened(scalar, width)
    head = f"define available_externally {type} @{name}({type} %x, {type} %limit, {type} %computed) alwaysinline"
    if width > 1:
        return [f"{head} {{\n  ret {type} %computed\n}}"]
    return [
        f"""{head} {{
start:
  %small = fcmp olt {type} %x, %limit
  br i1 %small, label %done, label %wait
wait:
  br label %done
done:
  %result = phi {type} [%x, %start], [%computed, %wait]
  ret {type} %result
}}"""
    ]


def _unless(name: str, function: str, scalar: str, width: int) -> list[str]:
    type, mask, params = widened(scalar, width), widened("i1", width), ("%x", "%y")[: 1 + (function in _BINARY)]
    typed, library = ", ".join(f"{type} {param}" for param in params), Assembler(Module())
    far = Widened(library, width) if width > 1 else library
    exact = far.call(scalar, function + "f" * (scalar == "float"), *(f"{scalar} {param}" for param in params))
    lines = "\n".join(library.lines)
    return [
        *library.module.declarations.values(),
        f"""define available_externally {type} @{name}({mask} %usual, {type} %computed, {typed}) alwaysinline {{
start:
  %bits = bitcast {mask} %usual to i{width}
  %all = icmp eq i{width} %bits, -1
  br i1 %all, label %done, label %rare
rare:
  %exact = call {type} @far.{name}({typed})
  %mixed = select {mask} %usual, {type} %computed, {type} %exact
  br label %done
done:
  %result = phi {type} [%computed, %start], [%mixed, %rare]
  ret {type} %result
}}
define internal {type} @far.{name}({typed}) cold noinline {_PURE} {{
{lines}
  ret {type} {exact}
}}""",
    ]


def bodies(module: str) -> str:
    """The definitions of the functions that `same_below` and `unless` have declared in a module's text."""
    parts = []
    for name, how, lanes, bits in dict.fromkeys(_NAME.findall(module)):
        kind = "double" if bits == "64" else "float", int(lanes or 1)
        parts += _same_below(name, *kind) if how == "same" else _unless(name, how, *kind)
    return "\n".join(dict.fromkeys(parts))

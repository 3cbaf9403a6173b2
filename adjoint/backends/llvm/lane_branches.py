"""Emits the branches inside elementary functions, for scalars and vectors alike.

To the optimizer each is a call of a pure function, so that `sin` and `cos` of one argument share their work. The
bodies are inlined once it has finished. A vector takes a rare path if any of its lanes needs to, and the other lanes
keep their results, so a result never depends on its neighbours.
"""

from __future__ import annotations

import re
from collections.abc import Iterable

from adjoint.backends.llvm.assembler import Assembler, widened

_PURE = "nounwind willreturn memory(none)"
_NAME = re.compile(r"lanes\.(\w+)\.(?:v(\d+))?f(32|64)")


def choose(asm: Assembler, how: str, type: str, x: str, limit: str, computed: str) -> str:
    """The value `computed`, or another way to it that is chosen by comparing the size of `x` with a limit.

    If `how` is "same", `computed` equals `x` below the limit, and scalar code need not wait for it.
    Otherwise `how` names the function of the C library that is applied to `x` above the limit.
    """
    operands = (f"{type} {operand}" for operand in (x, limit, computed))
    name = f"lanes.{how}.{'f64' if type == 'double' else 'f32'}"
    return asm.call(type, name, *operands, attributes="willreturn memory(none) speculatable")


def _body(name: str, how: str, scalar: str, width: int) -> str:
    type, mask = widened(scalar, width), widened("i1", width)
    suffix = f"v{width}" * (width > 1) + ("f64" if scalar == "double" else "f32")
    head = f"define available_externally {type} @{name}({type} %x, {type} %limit, {type} %computed) alwaysinline"
    if how == "same" and width > 1:
        return f"{head} {{\n  ret {type} %computed\n}}"
    if how == "same":
        return f"""{head} {{
start:
  %small = fcmp olt {type} %x, %limit
  br i1 %small, label %done, label %wait
wait:
  br label %done
done:
  %result = phi {type} [%x, %start], [%computed, %wait]
  ret {type} %result
}}"""
    return f"""{head} {{
start:
  %size = call {type} @llvm.fabs.{suffix}({type} %x)
  %far = fcmp ogt {type} %size, %limit
  %bits = bitcast {mask} %far to i{width}
  %any = icmp ne i{width} %bits, 0
  br i1 %any, label %rare, label %done
rare:
  %exact = call {type} @far.{name}({type} %x)
  %mixed = select {mask} %far, {type} %exact, {type} %computed
  br label %done
done:
  %result = phi {type} [%computed, %start], [%mixed, %rare]
  ret {type} %result
}}
define internal {type} @far.{name}({type} %x) cold noinline {_PURE} {{
  %result = call {type} @llvm.{how}.{suffix}({type} %x)
  ret {type} %result
}}"""


def bodies(names: Iterable[str]) -> str:
    """The definitions of those functions among `names` that `choose` has declared."""
    found = filter(None, map(_NAME.fullmatch, names))
    return "\n".join(_body(m[0], m[1], "double" if m[3] == "64" else "float", int(m[2] or 1)) for m in found)

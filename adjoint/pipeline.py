"""The order of the passes."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from adjoint.backends.python.run import compile_python
from adjoint.errors import UnsupportedError
from adjoint.ir.nodes import Constant, Function, Value
from adjoint.ir.rewrite import clone_program
from adjoint.ir.verifier import verify
from adjoint.optimize.dead import remove_dead
from adjoint.optimize.induction import replace_counters
from adjoint.optimize.inline import inline_calls
from adjoint.optimize.signatures import trim_signatures
from adjoint.optimize.simplify import simplify
from adjoint.runtime.residual import Sweep
from adjoint.specialize.program import apply_rule
from adjoint.transform.batch import outline_batches
from adjoint.transform.closures import close_functions
from adjoint.transform.derive import Tools, differentiate_dynamic, expand_derivatives
from adjoint.transform.exits import remove_exits

BACKENDS = "auto", "python", "native"
Groups = Sequence[Sequence[Value]]


@dataclass(slots=True)
class Settings:
    """Switches for tests: the verifier after each stage, and the simple ways that serve as oracles."""

    verify: bool = bool(os.environ.get("ADJOINT_VERIFY"))
    optimize: bool = True
    restore: bool = True


settings = Settings()


def structure(function: Function) -> None:
    """From the specialiser's output to closed functions without exits."""
    for callee in function.reachable():
        remove_exits(callee.body)
    close_functions(function)
    optimize(function)


def optimize(function: Function) -> None:
    for _ in range(3 if settings.optimize else 0):
        simplify(function)
        replace_counters(function)
        trim_signatures(function)
        remove_dead(function)
    if settings.verify:
        verify(function)


def flatten(function: Function) -> None:
    inline_calls(function)
    optimize(function)


def differentiate(function: Function, groups: Groups, levels: Sequence[tuple[str, Value, list[Value]]] = ()) -> None:
    """Expand the derivatives in a function, then apply those of `levels`: (mode, table, varied values)."""
    tools = Tools(apply_rule, flatten, settings.restore)
    outline_batches(function)
    expand_derivatives(function, groups, tools)
    for mode, table, varied in levels:
        inline_calls(function)
        differentiate_dynamic(function, mode, table, varied, groups, tools)
    optimize(function)


def choose_backend(function: Function, wanted: str, dynamic: bool = False) -> str:
    """`"auto"` is native, except for code with nothing to gain: no typed loop between its dynamic operations."""
    active = [op for op in function.walk() if op.kind == "dynamic" and op.attrs["levels"]]
    if wanted == "native" and active:
        raise active[0].attrs.get("reason") or UnsupportedError(
            "the types here are known only at run time, so this cannot be compiled to machine code",
            'Pass backend="auto", or keep the values in arrays, tuples and records of fixed types.',
            active[0].position,
        )
    if wanted != "auto" or not (active or dynamic):
        return "python" if wanted == "python" else "native"
    loops = (op for op in function.walk() if op.kind == "loop")
    return "native" if any(all(op.kind != "dynamic" for op in loop.blocks[0].walk()) for loop in loops) else "python"


def generate(function: Function, groups: Groups, backend: str) -> Callable[..., Any]:
    """Something to call with the function's arguments."""
    for arg in (arg for op in function.walk() for arg in op.args):
        if isinstance(arg, Constant) and isinstance(arg.value, Sweep):
            arg.value.backend = backend
    if backend == "python":
        return compile_python(function)
    from adjoint.backends.native.run import compile_native  # Importing LLVM takes longer than all the rest.

    return compile_native(*for_native(function, groups))


def for_native(function: Function, groups: Groups) -> tuple[Function, Groups]:
    """A flattened copy of a function, and the same groups of its own values."""
    copies: dict[Value, Value] = {}
    copy = clone_program(function, copies)
    flatten(copy)
    return copy, [[copies[value] for value in group if value in copies] for group in groups]

"""The order of the passes.

The transforms and the back ends are imported where they are used: a process that finds its code in the disk cache
needs none of them.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import astuple
from typing import Any, NamedTuple

from adjoint.analysis.size import is_long_package_code
from adjoint.cache.programs import Program
from adjoint.cache.slots import Image, Slot
from adjoint.diagnostics.nonfinite import check_products
from adjoint.ir.nodes import Constant, Function, Lengths, Value
from adjoint.ir.rewrite import clone_program
from adjoint.ir.verifier import verify
from adjoint.passes.loops.boundaries import split_boundaries
from adjoint.passes.loops.scratch import privatise_scratch
from adjoint.passes.loops.unroll import unroll_loops
from adjoint.passes.scalar.cells import replace_cells
from adjoint.passes.scalar.dead import remove_dead
from adjoint.passes.scalar.induction import replace_counters
from adjoint.passes.scalar.lengths import fix_lengths
from adjoint.passes.scalar.simplify import simplify
from adjoint.passes.structure.closures import close_functions
from adjoint.passes.structure.exits import remove_exits
from adjoint.passes.structure.inline import inline_calls
from adjoint.passes.structure.signatures import trim_signatures
from adjoint.runtime.derivatives.residual import Sweep
from adjoint.specialize.program import apply_rule
from adjoint.support.errors import UnsupportedError
from adjoint.support.settings import settings

Groups = Sequence[Sequence[Value]]
Levels = Sequence[tuple[str, Value, list[Value]]]


class Options(NamedTuple):
    backend: str
    # Whether the back end is that of a tape which the program reads, and so no matter of choice.
    settled: bool = False
    # Whether the program is a dynamic operation of another.
    dynamic: bool = False
    debug_nans: bool = False
    # Whether machine code must not speculate, and so never raises `Retry`.
    careful: bool = False
    # The short axes of the arguments, for which the code is made.
    lengths: Lengths = ()


class Compiled(NamedTuple):
    # To be called with the program's arguments.
    run: Callable[..., Any]
    # For machine code, what it was linked from.
    image: Image | None = None


def structure(function: Function) -> None:
    """From the specialiser's output to closed functions without exits."""
    for callee in function.reachable():
        remove_exits(callee.body)
    close_functions(function)
    optimize(function)


def optimize(function: Function) -> None:
    """Up to three rounds, while each still removes an operation."""
    size = sum(1 for _ in function.walk())
    for _ in range(3 if settings.optimize else 0):
        simplify(function)
        replace_counters(function)
        trim_signatures(function)
        remove_dead(function)
        size, before = sum(1 for _ in function.walk()), size
        if size == before:
            break
    if settings.verify:
        verify(function)


def reshape_loops(function: Function) -> None:
    """What makes machine code faster and Python harder to read. Both sweeps gain, since it comes before them."""
    if any(op.kind == "loop" for op in function.walk()):
        for step in (fix_lengths, unroll_loops, replace_cells, split_boundaries, privatise_scratch):
            step(function)
            simplify(function)
            remove_dead(function)


def flatten(function: Function) -> None:
    inline_calls(function)
    optimize(function)


def differentiate(function: Function, groups: Groups, levels: Levels = ()) -> None:
    """Expand the derivatives in a function, then apply those of `levels`: (mode, table, varied values)."""
    from adjoint.transform.batch import outline_batches
    from adjoint.transform.checkpoint import remove_marks
    from adjoint.transform.custom_rules import drop_rules
    from adjoint.transform.derive import Tools, differentiate_dynamic, expand_derivatives

    tools = Tools(apply_rule, flatten, settings.restore)
    outline_batches(function)
    expand_derivatives(function, groups, tools)
    for k, (mode, table, varied) in enumerate(levels):
        inline_calls(function)
        differentiate_dynamic(function, mode, table, varied, groups, tools, len(levels) - k)
    drop_rules(function)
    remove_marks(function)
    optimize(function)


def choose_backend(function: Function, options: Options) -> str:
    """`"auto"` is native, except for code with nothing to gain: no typed loop between its dynamic operations, or
    nothing but a package's long array code."""
    wanted, dynamic = options.backend, options.dynamic
    if options.settled:
        return wanted
    active = [op for op in function.walk() if op.kind == "dynamic" and op.attrs["levels"]]
    if wanted == "native" and active:
        raise active[0].attrs.get("reason") or UnsupportedError(
            "the types here are known only at run time, so this cannot be compiled to machine code",
            'Pass backend="auto", or keep the values in arrays, tuples and records of fixed types.',
            active[0].position,
        )
    if wanted == "auto" and is_long_package_code(function):
        return "python"
    if wanted != "auto" or not (active or dynamic):
        return "python" if wanted == "python" else "native"
    loops = (op for op in function.walk() if op.kind == "loop")
    return "native" if any(all(op.kind != "dynamic" for op in loop.blocks[0].walk()) for loop in loops) else "python"


def compile_program(function: Function, groups: Groups, levels: Levels, options: Options) -> Compiled:
    """Compile a structured function, which this changes.

    The disk cache's key is made from these four arguments and `settings`, so no pass may depend on anything else.
    """
    slot = None
    if options.backend != "python" and not options.dynamic and not settings.verify:
        from adjoint.backends.llvm import jit

        slot = Slot(Program, jit.host(), astuple(settings), tuple(options), function, groups, levels)
        if image := slot.load():
            return Compiled(jit.link(*image), image)
    if options.backend != "python" and settings.optimize:
        function.lengths = options.lengths
        reshape_loops(function)
    differentiate(function, groups, levels)
    if options.debug_nans:
        check_products(function)
    backend = choose_backend(function, options)
    for arg in (arg for op in function.walk() for arg in op.args):
        if isinstance(arg, Constant) and isinstance(arg.value, Sweep):
            arg.value.backend = backend
    if backend == "python":
        from adjoint.backends.python.run import compile_python

        return Compiled(compile_python(function))
    from adjoint.backends.llvm import jit, run

    image = run.compile_native(*for_native(function, groups), options.careful)
    if slot:
        slot.save(image)
    return Compiled(jit.link(*image), image)


def for_native(function: Function, groups: Groups) -> tuple[Function, Groups, Callable[..., Any]]:
    """What the back end takes: a flattened copy of a function, the same groups of its own values, and `apply_rule`."""
    copies: dict[Value, Value] = {}
    copy = clone_program(function, copies)
    inline_calls(copy)
    fix_lengths(copy)
    optimize(copy)
    return copy, [[copies[value] for value in group if value in copies] for group in groups], apply_rule

"""Every pass from IR to IR, in order, and the compilation of a function by those passes and a back end.

The passes form four stages: `STRUCTURING`, `RESHAPING`, `differentiating()` and `lowering()`. The last two import
their passes when they are first needed, since a process that finds its machine code in the disk cache needs neither.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import astuple, replace
from typing import TYPE_CHECKING, Any, NamedTuple

from adjoint.analysis.aliases import Aliases
from adjoint.analysis.shapes import Shapes
from adjoint.backends.llvm.errors import LoadError
from adjoint.cache.programs import Program
from adjoint.cache.slots import Image, Slot
from adjoint.diagnostics.nonfinite import check_products
from adjoint.driver import native
from adjoint.driver.pass_manager import Groups as Groups
from adjoint.driver.pass_manager import Log, Options, Pass, Series, run
from adjoint.driver.pass_manager import Unit as Unit
from adjoint.ir.nodes import Constant, Function, Value
from adjoint.ir.operations import ARRAY_STATEMENT, Chunks, DynamicCall, Loop
from adjoint.ir.rewrite import clone_program
from adjoint.passes.arrays.masks import has_masks, widen_selections
from adjoint.passes.arrays.slices import has_sliced_maps, narrow_maps
from adjoint.passes.arrays.views import skip_views
from adjoint.passes.loops.boundaries import split_boundaries
from adjoint.passes.loops.scratch import privatize_scratch
from adjoint.passes.loops.unroll import unroll_loops
from adjoint.passes.scalar.cells import replace_cells
from adjoint.passes.scalar.dead import remove_dead
from adjoint.passes.scalar.induction import replace_counters
from adjoint.passes.scalar.lengths import fix_lengths
from adjoint.passes.scalar.simplify import simplify
from adjoint.passes.structure.closures import close_functions
from adjoint.passes.structure.exits import remove_all_exits
from adjoint.passes.structure.inline import inline_calls
from adjoint.passes.structure.signatures import trim_signatures
from adjoint.runtime.derivatives.residual import Sweep
from adjoint.specialize.program import apply_rule
from adjoint.support.errors import UnsupportedError
from adjoint.support.settings import settings


def _plain(change: Callable[[Function], object]) -> Pass:
    """A pass that needs nothing but the function, under the name that it has in its module."""
    return Pass(change.__name__, lambda unit: change(unit.function))


SIMPLIFY, REMOVE_DEAD, INLINE_CALLS = _plain(simplify), _plain(remove_dead), _plain(inline_calls)
FIX_LENGTHS = Pass("fix_lengths", lambda unit: fix_lengths(unit.function, unit.shapes, unit.sources))
SKIP_VIEWS = Pass("skip_views", lambda unit: skip_views(unit.function, unit.least_lengths))
CLEAN_UP = Series([SIMPLIFY, REMOVE_DEAD])
OPTIMIZE = Series(
    [SIMPLIFY, _plain(replace_counters), _plain(trim_signatures), REMOVE_DEAD],
    when=lambda unit: settings.optimize,
    rounds=3,
)

# From the specializer's output to closed functions without exits.
STRUCTURING = Series(
    [
        Pass("remove_exits", lambda unit: remove_all_exits(unit.function), closed=False),
        _plain(close_functions),
        OPTIMIZE,
    ]
)

# These make machine code faster and Python harder to read. They come before differentiation so that both sweeps gain.
RESHAPING = Series(
    [
        Series([FIX_LENGTHS, SKIP_VIEWS, CLEAN_UP], when=lambda unit: unit.function.shortest > 0),
        Series(
            [
                Pass("narrow_maps", lambda u: narrow_maps(u.function, u.aliases, u.shapes, u.least_lengths)),
                CLEAN_UP,
            ],
            when=lambda unit: not unit.options.debug_nans and has_sliced_maps(unit.function),
        ),
        Series(
            [Pass("widen_selections", lambda unit: widen_selections(unit.function, unit.aliases)), CLEAN_UP],
            when=lambda unit: not unit.options.debug_nans and has_masks(unit.function),
        ),
        Series(
            [
                Series([FIX_LENGTHS, CLEAN_UP], when=lambda unit: not unit.function.shortest),
                Series([_plain(unroll_loops), CLEAN_UP]),
                Series([_plain(replace_cells), CLEAN_UP]),
                Series([_plain(split_boundaries), CLEAN_UP]),
                Series([_plain(privatize_scratch), CLEAN_UP]),
            ],
            when=lambda unit: any(isinstance(op, Loop) for op in unit.function.walk()),
        ),
    ]
)


def flatten(function: Function) -> None:
    """Prepare a function for a transform. The time counts toward the pass that asks for this."""
    run(Series([INLINE_CALLS, OPTIMIZE]), Unit(function))


@functools.cache
def differentiating() -> Series:
    """Expands the derivatives in a function, then applies those of the unit's `levels`."""
    from adjoint.transform.batch import outline_batches
    from adjoint.transform.branch_check import Checking
    from adjoint.transform.checkpoint import remove_checkpoints
    from adjoint.transform.custom_rules.preparation import drop_rules
    from adjoint.transform.derive import Tools, differentiate_dynamic, expand_derivatives
    from adjoint.transform.probes import drop_probes

    def tools(unit: Unit) -> Tools:
        checking = Checking.SCREEN if unit.options.screens_branches else Checking.REPORT
        return Tools(apply_rule, flatten, settings.restore, checking if unit.options.checks_branches else Checking.OFF)

    def apply_levels(unit: Unit) -> None:
        for k, (mode, table, varied) in enumerate(unit.levels):
            inline_calls(unit.function)
            differentiate_dynamic(unit.function, mode, table, varied, unit.groups, tools(unit), len(unit.levels) - k)

    return Series(
        [
            _plain(outline_batches),
            Pass("expand_derivatives", lambda unit: expand_derivatives(unit.function, unit.groups, tools(unit))),
            Pass("differentiate_dynamic", apply_levels, when=lambda unit: bool(unit.levels)),
            _plain(drop_rules),
            _plain(drop_probes),
            _plain(remove_checkpoints),
            OPTIMIZE,
            replace(_plain(check_products), when=lambda unit: unit.options.debug_nans),
        ]
    )


@functools.cache
def lowering() -> Series:
    """From a differentiated function to the loops over scalars and vectors that the LLVM back end emits."""
    from adjoint.backends.llvm import jit
    from adjoint.passes.arrays.arguments import state_layouts
    from adjoint.passes.arrays.delegate import delegate
    from adjoint.passes.arrays.expansion import expand_operations, has_expansions
    from adjoint.passes.arrays.fuse import fuse
    from adjoint.passes.arrays.increments import arrange_increments, has_increments
    from adjoint.passes.arrays.kernels import call_kernels, has_kernels
    from adjoint.passes.arrays.sharing import share_arrays
    from adjoint.passes.arrays.small_arrays import pass_by_value, place_in_frame
    from adjoint.passes.arrays.sums import factor_sums
    from adjoint.passes.loops.draws import draw_ahead, has_draws
    from adjoint.passes.loops.sharing import share_nests
    from adjoint.passes.loops.signs import mark_signs
    from adjoint.passes.loops.vectorize import Setting
    from adjoint.passes.loops.versioning import version_loops
    from adjoint.passes.scalar.contraction import choose_products
    from adjoint.passes.tapes.joining import hoist_stacks, join_sweeps
    from adjoint.passes.tapes.leveling import level_tapes
    from adjoint.passes.tapes.speculation import is_worthwhile, speculate
    from adjoint.passes.threads.plan import plan_threads

    def run_speculate(unit: Unit) -> None:
        speculate(unit.function, unit.aliases)
        unit.speculative = True

    def run_join_sweeps(unit: Unit) -> None:
        unit.reordered = join_sweeps(unit.function, unit.aliases)

    def run_arrange_increments(unit: Unit) -> None:
        arrange_increments(unit.function, unit.aliases, unit.shapes, unit.least_lengths)

    def setting(unit: Unit) -> Setting:
        function, aliases = unit.function, unit.aliases
        strided = (param for k, param in enumerate(function.params) if k not in function.contiguous | function.fortran)
        # While the chunks of an array statement run, no other loop does.
        exclusive = all(op.parallel == ARRAY_STATEMENT for op in function.walk() if isinstance(op, Chunks))
        odd = {*aliases.unboxed, *map(aliases.of, strided)}
        return Setting(aliases, unit.shapes, odd, jit.vector_bytes(), unit.speculative, exclusive)

    def run_share_nests(unit: Unit) -> None:
        if (groups := share_nests(unit.function, setting(unit))) is not None:
            unit.groups = [*unit.groups, *groups]
            unit.invalidate()

    # Once arrays are read element by element, loads stay where they are.
    clean_up = Series([Pass("simplify_scalars", lambda unit: simplify(unit.function, False, True)), REMOVE_DEAD])
    return Series(
        [
            INLINE_CALLS,
            FIX_LENGTHS,
            SKIP_VIEWS,
            OPTIMIZE,
            Pass("share_arrays", lambda unit: share_arrays(unit.function, unit.aliases, unit.sources)),
            Series(
                [
                    Pass("speculate", run_speculate, preserves=(Aliases,)),
                    Pass(
                        "factor_sums",
                        lambda unit: factor_sums(unit.function, unit.aliases, unit.least_lengths),
                        preserves=(Aliases,),
                    ),
                    Pass("join_sweeps", run_join_sweeps),
                    CLEAN_UP,
                ],
                when=lambda unit: not unit.options.careful and is_worthwhile(unit.function, unit.aliases),
            ),
            _plain(level_tapes),
            replace(_plain(draw_ahead), when=lambda unit: has_draws(unit.function)),
            Series(
                [Pass("expand_operations", lambda unit: expand_operations(unit.function, apply_rule)), CLEAN_UP],
                when=lambda unit: has_expansions(unit.function),
            ),
            Series(
                [Pass("arrange_increments", run_arrange_increments), REMOVE_DEAD],
                when=lambda unit: has_increments(unit.function),
            ),
            Pass(
                "call_kernels",
                lambda unit: call_kernels(unit.function, unit.shapes, apply_rule),
                when=lambda unit: has_kernels(unit.function),
            ),
            Pass("delegate", lambda unit: delegate(unit.function, unit.sources)),
            Pass("pass_by_value", lambda unit: pass_by_value(unit.function, unit.aliases, unit.shapes)),
            _plain(state_layouts),
            Pass("fuse", lambda u: fuse(u.function, u.aliases, u.shapes, u.sources, settings.splits_arrays)),
            clean_up,
            Pass(
                "plan_threads", lambda unit: unit.log.threads.extend(plan_threads(unit.function, lambda: unit.aliases))
            ),
            _plain(mark_signs),
            Pass("share_nests", run_share_nests, preserves=(Aliases, Shapes)),
            Pass("version_loops", lambda unit: version_loops(unit.function, setting(unit))),
            clean_up,
            replace(_plain(choose_products), preserves=(Aliases,)),
            _plain(hoist_stacks),
            Pass("place_in_frame", lambda unit: place_in_frame(unit.function, unit.aliases), preserves=(Aliases,)),
        ]
    )


# Each pass once, in the order of their first runs. Reading this name imports them all.
PASSES: tuple[Pass, ...]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> tuple[Pass, ...]:
        if name != "PASSES":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        everything = Series([STRUCTURING, RESHAPING, differentiating(), lowering()])
        return tuple({step.name: step for step in everything.passes()}.values())


class Compiled(NamedTuple):
    # To be called with the program's arguments.
    run: Callable[..., Any]
    # For machine code, what it was linked from.
    image: Image | None = None
    # None for code that comes from the disk cache.
    log: Log | None = None


def structure(unit: Unit) -> None:
    with unit.log.timing("structuring"):
        run(STRUCTURING, unit)


def differentiate(unit: Unit) -> None:
    stage = differentiating()
    with unit.log.timing("differentiating"):
        run(stage, unit)


def lower(unit: Unit) -> Unit:
    """A copy of a differentiated unit, ready for the LLVM back end."""
    stage = lowering()
    with unit.log.timing("lowering"):
        copies: dict[Value, Value] = {}
        function = clone_program(unit.function, copies)
        groups = [[copies[value] for value in group if value in copies] for group in unit.groups]
        unit = Unit(function, groups, (), unit.options, unit.log)
        run(stage, unit)
    return unit


def for_native(function: Function, groups: Groups) -> tuple[Function, Aliases, bool]:
    """The arguments that the functions of `backends.llvm.run` take, for a differentiated function."""
    unit = lower(Unit(function, groups))
    return unit.function, unit.aliases, unit.reordered


def choose_backend(function: Function, options: Options) -> str:
    """The back end that suits a function, or Python where machine code does not load."""
    backend = _suitable_backend(function, options)
    return backend if backend == "python" or native.is_available(options.backend) else "python"


def _suitable_backend(function: Function, options: Options) -> str:
    """`"auto"` is native, except for code with nothing to gain: no typed loop between its dynamic operations."""
    wanted, dynamic = options.backend, options.dynamic
    if options.settled:
        return wanted
    active = [op for op in function.walk() if isinstance(op, DynamicCall) and op.levels]
    if wanted == "native" and active:
        raise active[0].reason or UnsupportedError(
            "the types here are known only at run time, so this cannot be compiled to machine code",
            'Pass backend="auto", or keep the values in arrays, tuples and records of fixed types.',
            active[0].position,
        )
    if wanted != "auto" or not (active or dynamic):
        return "python" if wanted == "python" else "native"
    loops = (op for op in function.walk() if isinstance(op, Loop))
    return (
        "native" if any(all(not isinstance(op, DynamicCall) for op in loop.body.walk()) for loop in loops) else "python"
    )


def run_passes(unit: Unit) -> tuple[Unit, str]:
    """Take a structured unit, which this changes, through the other stages. Give the result and its back end."""
    if unit.options.backend != "python" and settings.optimize:
        unit.function.lengths, unit.function.shortest = unit.options.lengths, unit.options.shortest
        with unit.log.timing("reshaping loops"):
            run(RESHAPING, unit)
    differentiate(unit)
    backend = choose_backend(unit.function, unit.options)
    _settle_sweeps(unit.function, backend)
    return lower(unit) if backend == "native" else unit, backend


def _settle_sweeps(function: Function, backend: str) -> None:
    """A sweep reads the tapes that this function writes, so it needs the same back end."""
    for arg in (arg for op in function.walk() for arg in op.args):
        if isinstance(arg, Constant) and isinstance(arg.value, Sweep):
            arg.value.backend = backend


def compile_program(unit: Unit, cached: bool = True) -> Compiled:
    """Compile a structured unit, which this changes. Unless `cached`, the disk cache saves none of the work.

    The cache's key is made from `settings` and from the unit's function, groups, levels and options, so no pass may
    depend on anything else.
    """
    slot, options = None, unit.options
    if cached and options.backend != "python" and not options.dynamic and not settings.verify:
        slot = Slot(Program, native.host(), astuple(settings), tuple(options), unit.function, unit.groups, unit.levels)
        if (image := slot.load()) and (linked := native.link_stored(*image)):
            return Compiled(linked, image)
    lowered, backend = run_passes(unit)
    if backend == "native":
        try:
            return _compile_native(lowered, cached, slot)
        except LoadError as error:
            # The runtime has loaded, so this program needs a symbol that others may not.
            native.give_up(error, options.backend)
            _settle_sweeps(unit.function, "python")
    from adjoint.backends.python.run import compile_python

    with unit.log.timing("emitting Python"):
        return Compiled(compile_python(unit.function), None, unit.log)


def _compile_native(unit: Unit, cached: bool, slot: Slot | None) -> Compiled:
    from adjoint.backends.llvm import jit
    from adjoint.backends.llvm.emit import emit_program
    from adjoint.backends.llvm.run import machine_code

    with unit.log.timing("emitting LLVM IR"):
        texts, links = zip(*emit_program(unit.function, unit.aliases, unit.reordered))
    with unit.log.timing("LLVM"):
        image = machine_code(texts, cached), links
        compiled = Compiled(jit.link(*image), image, unit.log)
    if slot:
        slot.save(image)
    return compiled

"""A call, specialised for the types of its arguments, and the variants of its compiled code."""

from __future__ import annotations

import dataclasses
import functools
import gc
import itertools
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

from adjoint.analysis.aliases import Aliases
from adjoint.analysis.effects import may_have_effects, outgrows_before_effects
from adjoint.diagnostics.progress import announcing
from adjoint.driver import pipeline
from adjoint.driver.harness import Harness, Pairs
from adjoint.driver.pass_manager import Groups, Log, Options, Unit
from adjoint.ir.nodes import Function, Value
from adjoint.ir.operations import Derive, DynamicCall, Foreign, Loop
from adjoint.ir.rewrite import clone_program
from adjoint.ir.types import OBJECT, Stack, differentiable
from adjoint.passes.scalar.lengths import LARGE, SHORT, always_fixed
from adjoint.runtime.checks import Retry, debugging
from adjoint.runtime.derivatives.modes import DynamicMode
from adjoint.runtime.derivatives.shadows import Shadows
from adjoint.runtime.objects.copies import Copies
from adjoint.runtime.objects.guards import compiler_lock
from adjoint.runtime.objects.structure import CELLS, build_function
from adjoint.specialize.core.budget import Cause, Limits, Untyped
from adjoint.specialize.pools.finish import tests_for_markers
from adjoint.specialize.program import deep_recursion, specialize
from adjoint.support.errors import UnsupportedError
from adjoint.support.suspicion import is_checked, showing
from adjoint.transform.refusals import may_lack_derivative, missing_derivatives

if TYPE_CHECKING:
    from adjoint.diagnostics.report import Report


# For each derivative around a dynamic operation, the positions of the parameters that it varies.
Varied = tuple[tuple[int, ...], ...]


@contextmanager
def compiling() -> Iterator[None]:
    """Holds the compiler's lock, and turns off the cycle collector, which would scan the growing IR again and again."""
    with compiler_lock, deep_recursion():
        collecting = gc.isenabled()
        gc.disable()
        try:
            yield
        finally:
            if collecting:
                gc.enable()


class Specialization:
    """A call compiled for one set of types, in a variant for each way in which its arrays overlap or are active."""

    def __init__(
        self,
        backend: str,
        modes: tuple[DynamicMode, ...] | None,
        catching: bool,
        *call: Any,
        log: Log | None = None,
        limits: Limits | None = None,
        pools: bool = False,
    ) -> None:
        """With `limits`, it raises `Untyped` where generic code would serve better."""
        # The work that all variants share.
        self.log = log or Log()
        name = str(getattr(call[0], "__name__", "_"))
        self.name = "a derivative" if name.startswith("_") else name
        with compiling(), announcing(self.name):
            with self.log.timing("specializing"):
                program = specialize(
                    *call,
                    unbounded=backend == "python",
                    dynamic=modes is not None,
                    catching=catching,
                    modes=modes or (),
                    limits=limits,
                    pools=pools and modes is None and not catching,
                )
            pipeline.structure(Unit(program.function, log=self.log))
        self.function, entry, self.modes = program.function, program.entry, modes
        self.function.fortran = frozenset(entry.fortran)
        # Code that only screens its branches would always have to be followed by code that examines them.
        self.expects_ties = bool(program.pooling) and tests_for_markers(self.function)
        fixed = always_fixed(self.function) if backend != "python" and modes is None and not entry.backend else 0
        self.lengths = entry.fix_lengths(fixed, max(fixed, SHORT), LARGE) if fixed else ((), 0)
        self.guards = entry.guards()
        self.fetch = self.guards.fetcher()
        params, aliases = self.function.params, Aliases(self.function)
        arrays = [k for k, param in enumerate(params) if param.is_array]
        written = {k for k in arrays if aliases.writes.get(aliases.of(params[k]))}
        self.writes_parameters = bool(written)
        self.numeric = [k for k, param in enumerate(params) if param.type != OBJECT and differentiable(param.type)]
        # A tape's buffers overlap in ways that no look at the parameters would show.
        self.all_overlap = entry.backend is not None
        # NumPy itself raises at a write to a read-only array, and only if that write is reached.
        self.backend = entry.backend or ("python" if written & entry.read_only or entry.needs_python else backend)
        # What comes from globals and closures, which dynamic operations may change behind the compiled code's back.
        self.watched = [k for k, p in enumerate(params) if p.type != OBJECT and entry.is_outside_arguments(p)]
        called = {id(op.known_function) for op in self.function.walk() if isinstance(op, Foreign)}
        self.makes_functions = id(build_function) in called
        self.written = written
        self.pairs = [pair for pair in itertools.combinations(arrays, 2) if written.intersection(pair)]
        deciding = () if self.all_overlap else tuple(self.pairs)
        self.harness = Harness(tuple(sorted(written)), deciding, id(Copies) in called, program.pooling)
        self.variants: dict[Any, pipeline.Compiled] = {}
        # Whether one variant serves every call, with nothing to look at before or after it runs.
        self.is_direct = self.harness.is_idle and not aliases.has_dynamic and modes is None
        self.has_dynamic = aliases.has_dynamic
        self.written = written
        self.stores_objects = bool(entry.written)
        self.writes_cells = any(ref.cls in CELLS for ref in entry.written)
        if limits and (cause := self.has_dynamic and self._active_cause(program.causes) or self._other_cause(backend)):
            untyped = Untyped(cause)
            untyped.guards.append(self.guards)
            raise untyped

    def _other_cause(self, wanted: str) -> Cause | None:
        if (
            self.harness.pooling
            and wanted == "auto"
            and pipeline.choose_backend(self.function, self._options()) == "python"
        ):
            return Cause("its objects would be slower in pools than they are, without machine code", None)
        return self._missing_derivative()

    def _missing_derivative(self) -> Cause | None:
        """Generic code has derivatives that typed code lacks, such as that of a Bessel function in its order."""
        with suppress(UnsupportedError):
            for problem, op in missing_derivatives(self.build(())[0]) if may_lack_derivative(self.function) else ():
                return Cause(problem, op.position)
        return None

    def _active_cause(self, causes: list[Cause]) -> Cause | None:
        """The cause of the first dynamic call that an active value may reach."""
        try:
            active = [op for op in self.build(())[0].walk() if isinstance(op, DynamicCall) and op.levels]
        except UnsupportedError as error:
            return causes[0] if causes else Cause(error.problem, error.position)
        places = {op.position for op in active}
        found = [cause for cause in causes if cause.position in places] + causes
        return (
            (found or [Cause("the types here are known only at run time", active[0].position)])[0] if active else None
        )

    def is_pure(self) -> bool:
        """Whether nobody could tell one run from several."""
        return not self.writes_parameters and not any(map(may_have_effects, self.function.walk()))

    def can_start_again(self) -> bool:
        """Whether a run in which a number has outgrown its type has had no effect."""
        aliases, params = Aliases(self.function), self.function.params
        writes = {op for k in self.written for op in aliases.writes[aliases.of(params[k])]}
        return outgrows_before_effects(self.function, writes)

    def _variant(self, overlaps: Pairs, varied: Varied, options: Options) -> Unit:
        """A copy of the program, with the groups of its values that share memory and the derivatives around it."""
        function = clone_program(self.function)
        for op in function.walk():
            if isinstance(op, Derive) and op.sweep:
                # Residuals of other variants may still be about, and need the sweeps that they were made for.
                op.sweep = dataclasses.replace(op.sweep)
        values = list(function.params)
        if varied:
            from adjoint.transform.derive import unbox_parameters

            function.contiguous = function.fortran = frozenset()
            unboxed = unbox_parameters(function, [values[k] for k in self.numeric])
            values = [unboxed.get(value, value) for value in values]
        groups = [[values[k] for k in pair] for pair in overlaps]
        if self.all_overlap:
            groups = [[value for value in values if value.is_array or isinstance(value.type, Stack)]]
        tables = [Value(OBJECT, "shadows") for _ in varied]
        function.body.params += tables
        levels = [(m, t, [values[k] for k in ks]) for m, t, ks in zip(self.modes or (), tables, varied)]
        return Unit(function, groups, levels, options)

    def build(self, overlaps: Pairs) -> tuple[Function, Groups]:
        """The differentiated program for one variant, and the groups of its values that share memory."""
        with compiling():
            unit = self._variant(overlaps, (), Options())
            pipeline.differentiate(unit)
            return unit.function, unit.groups

    def code(
        self, leaves: tuple[Any, ...], tables: tuple[Shadows, ...] = (), careful: bool = False
    ) -> pipeline.Compiled:
        """The variant to call with `leaves` and `tables`. Unless it is `careful`, it may raise `Retry`."""
        overlaps = self.harness.overlaps(leaves)
        varied = (
            tuple(tuple(k for k in self.numeric if table.is_varied(leaves[k])) for table in tables) if tables else ()
        )
        key = overlaps, varied, debugging.get(), careful, is_checked()
        code = self.variants.get(key)
        if code is None:
            with compiling(), announcing(self.name, 0.0 if self.variants else sum(self.log.stages.values())):
                if (code := self.variants.get(key)) is None:
                    unit = self._variant(overlaps, varied, self._options(careful))
                    code = self.variants[key] = pipeline.compile_program(unit)
        return code

    def compiled(self, overlaps: Pairs, careful: bool) -> pipeline.Compiled | None:
        """A variant for a call of the user's own, if a run has needed it."""
        return self.variants.get((overlaps, (), debugging.get(), careful, is_checked()))

    def run(self, leaves: tuple[Any, ...], tables: tuple[Shadows, ...], careful: bool = False) -> Any:
        return self.harness.run(functools.partial(self._run, tables, careful), *leaves)

    def _run(self, tables: tuple[Shadows, ...], careful: bool, *leaves: Any) -> Any:
        if not careful:
            try:
                return self.code(leaves, tables).run(*leaves, *tables)
            except Retry:
                pass
        return self.code(leaves, tables, careful=True).run(*leaves, *tables)

    def has_machine_code(self) -> bool:
        """Whether any variant that has been compiled so far is native."""
        return any(code.image for code in list(self.variants.values()))

    def _options(self, careful: bool = False) -> Options:
        dynamic = self.modes is not None
        checks = (
            is_checked(),
            not (careful or dynamic or self.harness.has_copies or self.expects_ties) and self.is_pure(),
        )
        return Options(self.backend, self.all_overlap, dynamic, debugging.get(), careful, *self.lengths, *checks)

    def run_passes(self, leaves: tuple[Any, ...], log: Log) -> str:
        """Run the passes of the variant for `leaves`, with no code emitted. Give the name of its back end."""
        with compiling():
            unit = self._variant(self.harness.overlaps(leaves), (), self._options())
            unit.log = log
            return pipeline.run_passes(unit)[1]

    def explain(self, leaves: tuple[Any, ...]) -> Report:
        from adjoint.diagnostics.explain import explain

        overlaps, options = self.harness.overlaps(leaves), self._options()

        def measure() -> dict[str, float]:
            """A variant that this process has not compiled is compiled now, without the disk cache."""
            key = overlaps, (), options.debug_nans, False, options.checks_branches
            with compiling():
                if key not in self.variants or (log := self.variants[key].log) is None:
                    unit = self._variant(overlaps, (), options)
                    self.variants[key], log = pipeline.compile_program(unit, cached=False), unit.log
            return self.log.stages | log.stages

        function, _ = self.build(overlaps)
        backend = pipeline.choose_backend(function, options)
        log = Log()
        if backend == "native" and any(isinstance(op, Loop) and op.parallel is not None for op in function.walk()):
            self.run_passes(leaves, log)
        report = explain(self.function, function, backend, measure, options.checks_branches, log.threads)
        is_checked = any(note.startswith("checked:") for line in report.lines for note in line.notes)
        if is_checked and self.is_pure():
            report.warnings = lambda: self._warnings(leaves)
        return report

    def _warnings(self, leaves: tuple[Any, ...]) -> list[str]:
        """An error is left for a real call to show."""
        texts: list[str] = []
        with suppress(Exception), showing(texts.append):
            self.run(leaves, ())
        return texts

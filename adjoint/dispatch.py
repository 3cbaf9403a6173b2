"""Finds the compiled code for a call, and compiles it the first time."""

from __future__ import annotations

import dataclasses
import gc
import itertools
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from adjoint import pipeline
from adjoint.analysis.aliases import Aliases
from adjoint.diagnostics.examples import stand_in
from adjoint.diagnostics.nonfinite import debugging
from adjoint.errors import UnsupportedError
from adjoint.ir.kinds import Role
from adjoint.ir.nodes import Function, Op, Value
from adjoint.ir.rewrite import clone_program
from adjoint.ir.types import OBJECT, Stack, differentiable
from adjoint.library.registry import role_of
from adjoint.runtime import dynamic
from adjoint.runtime.arrays import overlap
from adjoint.runtime.residual import run_sweep
from adjoint.runtime.shadows import Shadows
from adjoint.specialize.program import deep_recursion, specialise

if TYPE_CHECKING:
    from adjoint.diagnostics.report import Report

# How many specialisations of one function are kept.
MOST_KEPT = 64
_compiling = threading.RLock()

Pairs = tuple[tuple[int, int], ...]
# For each derivative around a dynamic operation, the positions of the parameters that it varies.
Varied = tuple[tuple[int, ...], ...]


@contextmanager
def compiling() -> Iterator[None]:
    """Meanwhile the cycle collector rests: it would scan the growing IR again and again, and all else with it."""
    with _compiling, deep_recursion():
        collecting = gc.isenabled()
        gc.disable()
        try:
            yield
        finally:
            if collecting:
                gc.enable()


def _may_have_effects(op: Op) -> bool:
    if op.kind != "foreign":
        return op.kind == "dynamic"
    callee = getattr(op.args[0], "value", None)
    makes_error = isinstance(callee, type) and issubclass(callee, BaseException)
    only_looks = op.attrs["role"] is Role.FORMATS or role_of(callee) is Role.DISCARDS
    return not (op.attrs.get("pure") or makes_error or only_looks)


class Specialisation:
    """A call compiled for one set of types, in a variant for each way in which its arrays overlap or are active."""

    def __init__(self, backend: str, modes: tuple[str, ...] | None, catching: bool, *call: Any) -> None:
        with compiling():
            program = specialise(
                *call, unbounded=backend == "python", dynamic=modes is not None, catching=catching, modes=modes or ()
            )
            pipeline.structure(program.function)
        self.function, entry, self.modes = program.function, program.entry, modes
        self.fetch = entry.fetcher()
        params, aliases = self.function.params, Aliases(self.function)
        arrays = [k for k, param in enumerate(params) if param.is_array]
        written = {k for k in arrays if aliases.writes.get(aliases.of(params[k]))}
        self.writes_parameters = bool(written)
        self.pairs = [pair for pair in itertools.combinations(arrays, 2) if written.intersection(pair)]
        self.numeric = [k for k, param in enumerate(params) if param.type != OBJECT and differentiable(param.type)]
        # A tape's buffers overlap in ways that no look at the parameters would show.
        self.all_overlap = entry.backend is not None
        # NumPy itself raises at a write to a read-only array, and only if that write is reached.
        self.backend = entry.backend or ("python" if written & entry.read_only else backend)
        watched = aliases.has_dynamic
        self.watched = [
            k for k, p in enumerate(params) if watched and p.type != OBJECT and entry.is_outside_arguments(p)
        ]
        self.variants: dict[Any, Callable[..., Any]] = {}
        # Once it is compiled, the code for every call, if there is nothing to look at before or after it runs.
        self.direct: Callable[..., Any] | None = None

    def is_pure(self) -> bool:
        """Whether nobody could tell one run from several."""
        return not self.writes_parameters and not any(map(_may_have_effects, self.function.walk()))

    def overlaps(self, leaves: Sequence[Any]) -> Pairs:
        return (
            () if self.all_overlap else tuple(pair for pair in self.pairs if overlap(leaves[pair[0]], leaves[pair[1]]))
        )

    def _variant(self, overlaps: Pairs, varied: Varied) -> tuple[Function, pipeline.Groups, pipeline.Levels]:
        """A copy of the program, the groups of its values that share memory, and the derivatives around it."""
        function = clone_program(self.function)
        for op in function.walk():
            if "sweep" in op.attrs:
                # Residuals of other variants may still be about, and need the sweeps that they were made for.
                op.attrs["sweep"] = dataclasses.replace(op.attrs["sweep"])
        values = list(function.params)
        if varied:
            from adjoint.transform.derive import unbox_parameters

            function.contiguous = frozenset()
            unboxed = unbox_parameters(function, [values[k] for k in self.numeric])
            values = [unboxed.get(value, value) for value in values]
        groups = [[values[k] for k in pair] for pair in overlaps]
        if self.all_overlap:
            groups = [[value for value in values if value.is_array or isinstance(value.type, Stack)]]
        tables = [Value(OBJECT, "shadows") for _ in varied]
        function.body.params += tables
        return function, groups, [(m, t, [values[k] for k in ks]) for m, t, ks in zip(self.modes or (), tables, varied)]

    def build(self, overlaps: Pairs) -> tuple[Function, pipeline.Groups]:
        """The differentiated program for one variant, and the groups of its values that share memory."""
        with compiling():
            function, groups, levels = self._variant(overlaps, ())
            pipeline.differentiate(function, groups, levels)
            return function, groups

    def run(self, leaves: tuple[Any, ...], tables: tuple[Shadows, ...]) -> Any:
        overlaps = self.overlaps(leaves) if self.pairs else ()
        varied = (
            tuple(tuple(k for k in self.numeric if table.is_varied(leaves[k])) for table in tables) if tables else ()
        )
        key = overlaps, varied, debugging.get()
        code = self.variants.get(key)
        if code is None:
            with compiling():
                code = self.variants[key] = pipeline.compile_program(*self._variant(overlaps, varied), self._options())
            if not (self.pairs or self.watched or tables or debugging.get()):
                self.direct = code
        return code(*leaves, *tables)

    def _options(self) -> pipeline.Options:
        return pipeline.Options(self.backend, self.all_overlap, self.modes is not None, debugging.get())

    def explain(self, leaves: tuple[Any, ...]) -> Report:
        from adjoint.diagnostics.report import explain

        function, _ = self.build(self.overlaps(leaves))
        return explain(self.function, function, pipeline.choose_backend(function, self._options()))


class Dispatcher:
    def __init__(self, backend: str, modes: tuple[str, ...] | None = None, catching: bool = False) -> None:
        self.settings = backend, modes, catching
        self.known: list[Specialisation] = []
        # Stand-ins for the arguments that were last compiled for, with which a notebook shows the code.
        self.example: Any = None

    def find(
        self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[Specialisation, tuple[Any, ...]]:
        for specialisation in self.known:
            if (leaves := specialisation.fetch(function, args, kwargs)) is not None:
                return specialisation, leaves
        return self._specialise(function, args, kwargs)

    def _specialise(
        self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[Specialisation, tuple[Any, ...]]:
        specialisation = Specialisation(*self.settings, function, args, kwargs)
        leaves = specialisation.fetch(function, args, kwargs)
        if leaves is None:
            raise UnsupportedError("an argument or global changed while its derivative was being compiled")
        self.example = stand_in((args, kwargs))
        self.known = [specialisation, *self.known[: MOST_KEPT - 1]]
        return specialisation, leaves

    def call(
        self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any], tables: tuple[Shadows, ...] = ()
    ) -> Any:
        # This repeats `find`, since one more call would be a tenth of what a scalar gradient costs.
        for specialisation in self.known:
            if (leaves := specialisation.fetch(function, args, kwargs)) is not None:
                if specialisation.direct is not None and not debugging.get():
                    return specialisation.direct(*leaves)
                break
        else:
            specialisation, leaves = self._specialise(function, args, kwargs)
        result = specialisation.run(leaves, tables)
        if specialisation.watched:
            after = specialisation.fetch(function, args, kwargs)
            if after is not None and any(after[k] is not leaves[k] for k in specialisation.watched):
                raise UnsupportedError(
                    "a call that could not be compiled changed a global object that the compiled code had already read",
                    "Pass that object to the call as an argument.",
                )
        return result

    __call__ = call


_dispatchers: dict[Any, Dispatcher] = {}


def dispatcher(key: Any, backend: str, modes: tuple[str, ...] | None = None, catching: bool = False) -> Dispatcher:
    """The dispatcher for one function, shared by all its closures and wrappers. Guards tell those apart."""
    key = key, backend, modes, catching
    return _dispatchers.get(key) or _dispatchers.setdefault(key, Dispatcher(backend, modes, catching))


def forget() -> None:
    """Have every call compiled again, because a function has got another meaning."""
    with _compiling:
        for known in list(_dispatchers.values()):
            known.known = []


def key_of(function: Any) -> Any:
    function = getattr(function, "__func__", function)
    return getattr(function, "__code__", None) or (type(function), getattr(function, "__name__", None))


def _compiled_call(
    modes: tuple[str, ...], tables: tuple[Shadows, ...], catching: bool, function: Any, args: Any, kwargs: Any
) -> Any:
    key = args[0].sweep if function is run_sweep else (key_of(function), *map(type, args))
    return dispatcher(key, "auto", modes, catching)(function, args, kwargs, tables)


dynamic.compiled_call = _compiled_call

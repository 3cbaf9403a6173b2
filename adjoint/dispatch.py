"""Finds the compiled code for a call, and compiles it the first time."""

from __future__ import annotations

import dataclasses
import itertools
import threading
from collections.abc import Callable, Sequence
from typing import Any

from adjoint import pipeline
from adjoint.analysis.aliases import Aliases
from adjoint.diagnostics.nonfinite import check_products, debugging
from adjoint.diagnostics.report import Report, explain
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
from adjoint.transform.derive import unbox_parameters

# How many specialisations of one function are kept.
MOST_KEPT = 64
_compiling = threading.RLock()

Pairs = tuple[tuple[int, int], ...]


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
        with _compiling, deep_recursion():
            program = specialise(*call, unbounded=backend == "python", dynamic=modes is not None, catching=catching)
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

    def is_pure(self) -> bool:
        """Whether nobody could tell one run from several."""
        return not self.writes_parameters and not any(map(_may_have_effects, self.function.walk()))

    def overlaps(self, leaves: Sequence[Any]) -> Pairs:
        return (
            () if self.all_overlap else tuple(pair for pair in self.pairs if overlap(leaves[pair[0]], leaves[pair[1]]))
        )

    def build(self, overlaps: Pairs, varied: tuple[tuple[int, ...], ...] = ()) -> tuple[Function, pipeline.Groups]:
        """The differentiated program for one variant, and the groups of its values that share memory."""
        with _compiling, deep_recursion():
            function = clone_program(self.function)
            for op in function.walk():
                if "sweep" in op.attrs:
                    # Residuals of other variants may still be about, and need the sweeps that they were made for.
                    op.attrs["sweep"] = dataclasses.replace(op.attrs["sweep"])
            values = list(function.params)
            if varied:
                function.contiguous = frozenset()
                unboxed = unbox_parameters(function, [values[k] for k in self.numeric])
                values = [unboxed.get(value, value) for value in values]
            groups = [[values[k] for k in pair] for pair in overlaps]
            if self.all_overlap:
                groups = [[value for value in values if value.is_array or isinstance(value.type, Stack)]]
            tables = [Value(OBJECT, "shadows") for _ in varied]
            function.body.params += tables
            levels = [(m, t, [values[k] for k in ks]) for m, t, ks in zip(self.modes or (), tables, varied)]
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
            function, groups = self.build(overlaps, varied)
            with _compiling, deep_recursion():
                if debugging.get():
                    check_products(function)
                code = self.variants[key] = pipeline.generate(function, groups, self._backend_for(function))
        return code(*leaves, *tables)

    def _backend_for(self, function: Function) -> str:
        if self.all_overlap:
            return self.backend
        return pipeline.choose_backend(function, self.backend, self.modes is not None)

    def explain(self, leaves: tuple[Any, ...]) -> Report:
        function, _ = self.build(self.overlaps(leaves))
        return explain(self.function, function, self._backend_for(function))


class Dispatcher:
    def __init__(self, backend: str, modes: tuple[str, ...] | None = None, catching: bool = False) -> None:
        self.settings = backend, modes, catching
        self.known: list[Specialisation] = []

    def find(
        self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[Specialisation, tuple[Any, ...]]:
        for specialisation in self.known:
            if (leaves := specialisation.fetch(function, args, kwargs)) is not None:
                return specialisation, leaves
        specialisation = Specialisation(*self.settings, function, args, kwargs)
        leaves = specialisation.fetch(function, args, kwargs)
        if leaves is None:
            raise UnsupportedError("an argument or global changed while its derivative was being compiled")
        self.known = [specialisation, *self.known[: MOST_KEPT - 1]]
        return specialisation, leaves

    def __call__(
        self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any], tables: tuple[Shadows, ...] = ()
    ) -> Any:
        specialisation, leaves = self.find(function, args, kwargs)
        result = specialisation.run(leaves, tables)
        if specialisation.watched:
            after = specialisation.fetch(function, args, kwargs)
            if after is not None and any(after[k] is not leaves[k] for k in specialisation.watched):
                raise UnsupportedError(
                    "a call that could not be compiled changed a global object that the compiled code had already read",
                    "Pass that object to the call as an argument.",
                )
        return result


_dispatchers: dict[Any, Dispatcher] = {}


def dispatcher(key: Any, backend: str, modes: tuple[str, ...] | None = None, catching: bool = False) -> Dispatcher:
    """The dispatcher for one function, shared by all its closures and wrappers. Guards tell those apart."""
    key = key, backend, modes, catching
    return _dispatchers.get(key) or _dispatchers.setdefault(key, Dispatcher(backend, modes, catching))


def key_of(function: Any) -> Any:
    function = getattr(function, "__func__", function)
    return getattr(function, "__code__", None) or (type(function), getattr(function, "__name__", None))


def _compiled_call(
    modes: tuple[str, ...], tables: tuple[Shadows, ...], catching: bool, function: Any, args: Any, kwargs: Any
) -> Any:
    key = args[0].sweep if function is run_sweep else (key_of(function), *map(type, args))
    return dispatcher(key, "auto", modes, catching)(function, args, kwargs, tables)


dynamic.compiled_call = _compiled_call

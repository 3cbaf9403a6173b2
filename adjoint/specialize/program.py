"""Specializes one call, from the start again until no new fact turns up; and compiles derivative rules."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from adjoint.ir.builder import Builder
from adjoint.ir.nodes import Block, Constant, Function, Value
from adjoint.ir.operations import DeriveMode, Foreign, Role
from adjoint.ir.rewrite import splice
from adjoint.ir.types import Type
from adjoint.passes.structure.exits import remove_exits
from adjoint.primitives import definitions as registry
from adjoint.runtime.derivatives.modes import DynamicMode
from adjoint.runtime.objects.pools import Pooling
from adjoint.specialize import evaluator, sharing
from adjoint.specialize.core import control, exceptions, lookup, unrolling
from adjoint.specialize.core.budget import Budget, Cause, Hopeless, Limits, Unrolling, Untyped
from adjoint.specialize.core.context import Context
from adjoint.specialize.core.entry import Entry, item_path
from adjoint.specialize.core.facts import Facts
from adjoint.specialize.core.schema import Schema
from adjoint.specialize.core.signals import Decline, Restart, Unpoolable
from adjoint.specialize.core.values import Abstract, Const, Lazy, Path, Struct, Typed, as_typed, is_none, make_tuple
from adjoint.specialize.heap import boxing
from adjoint.specialize.pools import finish, objects, survey
from adjoint.specialize.python import pooled_effects, pooling, warning_filters
from adjoint.support.errors import AdjointError, UnsupportedError
from adjoint.support.immutable import immutable


@dataclass(slots=True)
class Program:
    """A function from the parameters that `entry` fetches to one Python object."""

    function: Function
    entry: Entry
    # Why each of its dynamic calls is one.
    causes: list[Cause]
    pooling: Pooling | None = None


class _Pooled(Exception):
    """The program, which is the argument, needs no dynamic call after all."""


@contextmanager
def deep_recursion() -> Iterator[None]:
    """Each level of the user's calls and blocks takes a dozen of the compiler's own frames."""
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(max(limit, 20_000))
    try:
        yield
    finally:
        sys.setrecursionlimit(limit)


def _with_room(function: Callable[..., Block], *args: Any) -> Block:
    """Call a function from a very large frame, which leaves as much room again for the frames under it.

    CPython otherwise maps and unmaps memory each time that deep recursion crosses a multiple of 16 KiB.
    """
    return function(*args)


_with_room.__code__ = _with_room.__code__.replace(co_stacksize=1 << 16)


def specialize(
    function: Any,
    args: Sequence[Any],
    kwargs: dict[str, Any],
    *,
    unbounded: bool = False,
    dynamic: bool = False,
    catching: bool = False,
    modes: Sequence[DynamicMode] = (),
    limits: Limits | None = None,
    pools: bool = False,
) -> Program:
    """Compile `function(*args, **kwargs)` for these arguments' types.

    If the call is `dynamic`, its result carries on the derivatives of `modes`, innermost first.
    If `catching`, it is (failed, result or exception). With `limits`, it may raise `Untyped`.
    With `pools` it may have those, and then has to be run by `driver.reruns`.
    """
    registry.load()
    given_up: list[Entry] = []

    obstacles: list[str] = []

    def try_pools(*operands: Abstract) -> str:
        if pools and not obstacles and (facts.heap or any(map(pooling.may_help_with, operands))):
            found = _with_pools(facts, limits, unbounded, function, args, kwargs)
            if isinstance(found, Program):
                raise _Pooled(found)
            obstacles.append(f" (with pools, {found})" if facts.heap else "")
        if limits and obstacles and facts.heap:
            limits.leave(MOST_VALUES_AFTER_POOLS)
        return "".join(obstacles)

    def settle(facts: Facts, attempt: Unrolling | None = None) -> Program:
        while True:
            cx = evaluator.Evaluator(facts, Budget(attempt, limits=limits), unbounded)
            cx.budget.before_dynamic_call = None if attempt else try_pools
            cx.nesting.levels = tuple(DeriveMode(mode.name) for mode in reversed(modes))
            try:
                body = _with_room(_attempt, cx, function, args, kwargs, dynamic, catching)
            except Restart:
                continue
            except Decline as decline:
                error = decline.reason or UnsupportedError("this call cannot be differentiated")
                if limits is None or attempt:
                    raise error from None
                raise _guarded(Untyped(Cause(error.problem, error.position)), cx.entry) from None
            except Untyped as untyped:
                raise _guarded(untyped, cx.entry) from None
            except Hopeless:
                given_up.append(cx.entry)
                raise
            body.params = cx.entry.params
            return Program(
                Function("main", body, contiguous=frozenset(cx.entry.contiguous)), cx.entry, cx.budget.causes
            )

    facts, largest = Facts(nested=dynamic), unrolling.LARGEST / (unrolling.HASTE if limits else 1)
    guards: list[tuple[str, Path]] = []
    try:
        program = settle(facts)
    except _Pooled as found:
        return found.args[0]  # type: ignore[no-any-return]
    except Untyped as untyped:
        # A package's code that has failed its trial would take as long to fail it again.
        may_unroll = facts.dynamic and not (dynamic or facts.abandoned)
        if may_unroll and (unrolled := _unrolled(settle, guards, largest)):
            return unrolled
        for entry in given_up[-1:]:
            for template, path in guards:
                entry.guard(template, path)
            _guarded(untyped, entry)
        raise
    if not facts.dynamic or dynamic:
        return program
    if unrolled := _unrolled(settle, guards, largest):
        return unrolled
    # The sizes are guarded here too, so that which program runs does not depend on earlier calls.
    parameters = {path for path, _ in program.entry.paths.values()}
    for template, path in guards:
        if path in parameters:
            program.entry.guard(template, path)
    return program


# How many attempts at a program with pools there may be, and how many values they may make in all.
MOST_POOL_ATTEMPTS, MOST_POOL_VALUES = 60, 100_000
# Where they fail, the program stays typed only if its real objects turn out to be inactive. That gets little more work.
MOST_VALUES_AFTER_POOLS = 25_000


def _with_pools(known: Facts, limits: Limits | None, unbounded: bool, *call: Any, rolls: bool = True) -> Program | str:
    """The program with a row for each object that cannot stay virtual, or else what stands in the way."""
    pooled_effects.load()
    schema = Schema()
    facts = Facts(
        sites=known.sites, assigned=set(known.assigned), module_variables=known.module_variables, schema=schema
    )
    facts.rolled = set() if rolls else None
    # A trial that has failed with no object in sight would only fail again.
    facts.abandoned = set() if known.heap or known.packed else set(known.abandoned)
    limits = limits and Limits(limits.most_calls, MOST_POOL_VALUES, 0)
    for _ in range(MOST_POOL_ATTEMPTS):
        cx = evaluator.Evaluator(facts, Budget(limits=limits, has_pools=True), unbounded)
        cx.entry.pool = functools.partial(survey.root, cx)
        schema.begin_attempt()
        try:
            body = _with_room(_attempt, cx, *call, False, False)
            plan = finish.finish(cx, body)
        except Restart:
            continue
        except (Unpoolable, Decline, Untyped, AdjointError) as failure:
            # What rests on types that have since been widened may fail for no good reason.
            if schema.revised and not isinstance(failure, Untyped):
                continue
            if facts.rolled and not isinstance(failure, Untyped):
                # The program may need as a constant what a rolled loop gives.
                return _with_pools(known, limits, unbounded, *call, rolls=False)
            return _obstacle(failure)
        body.params = cx.entry.params
        return Program(Function("main", body, contiguous=frozenset(cx.entry.contiguous)), cx.entry, [], plan)
    return "the types of the fields do not settle"


def _obstacle(failure: Exception) -> str:
    reason = (
        failure.cause if isinstance(failure, Untyped) else failure.reason if isinstance(failure, Decline) else failure
    )
    return str(getattr(reason, "problem", reason) or "a call has no type")


def _guarded(untyped: Untyped, entry: Entry) -> Untyped:
    untyped.guards.append(entry.guards())
    return untyped


def _unrolled(
    settle: Callable[[Facts, Unrolling], Program], guards: list[tuple[str, Path]], largest: float
) -> Program | None:
    """The program compiled for its small sizes, if that leaves no dynamic operation. `guards` gains those sizes."""
    for thorough in (False, True):
        attempt = Unrolling(thorough, guards)
        try:
            program = settle(Facts(), attempt)
        except (Hopeless, AdjointError):
            if attempt.has_left_some:
                continue
            return None
        for template, path in guards:
            program.entry.guard(template, path)
        return program if sum(1 for _ in program.function.walk()) <= largest else None
    return None


def _attempt(
    cx: Context, function: Any, args: Sequence[Any], kwargs: dict[str, Any], dynamic: bool, catching: bool
) -> Block:
    entry, body = cx.entry, Block([], [], [Constant(None)])
    entry.guard(
        f"len(args) == {len(args)} and " + ("tuple(kwargs) == {}" if kwargs else "not kwargs"), repr(tuple(kwargs))
    )
    cx.frames.root = root = entry.peek(("function",), function)
    positional = [Lazy(item_path(("args",), k), arg) for k, arg in enumerate(args)]
    keywords: dict[str, Abstract] = {name: Lazy(item_path(("kwargs",), name), arg) for name, arg in kwargs.items()}

    def outcome(result: Abstract) -> Abstract:
        failed = exceptions.is_failure(result)
        return make_tuple(Const(failed), result.items[0] if failed else result)  # type: ignore[union-attr]

    def run() -> None:
        if cx.budget.limits:
            warning_filters.require_quiet_numpy(cx)
            warning_filters.watch_handler(cx, (BaseException,) if catching else ())
        result = exceptions.capture(cx, lambda: cx.call(root, positional, keywords), catching)
        done = set(body.walk())
        if catching:
            result = control.split(cx, result, outcome, numbers=False)
        body.yields = [boxing.box(cx, result, {})]
        if cx.has_pools:
            cx.columns.boxing_of_result = [op for op in body.walk() if op not in done]
            objects.assign_cells(cx)
        for op in () if dynamic else body.walk():
            if op not in done and isinstance(op, Foreign):
                op.role = Role.DISCARDS

    with lookup.noting(entry.misses), sharing.first_calls_too(cx):
        control.run_path(cx, body, run)
    if not entry.are_separate():
        problem = "the program changes a dictionary that it also reaches as the attributes of an object or a module"
        raise Decline(UnsupportedError(problem, 'Pass backend="auto".'))
    main = Function("main", body)
    if op := cx.protection.read_of_spent(main):
        problem = "this reads an array that an earlier call was allowed to overwrite, so its contents are not defined"
        raise UnsupportedError(
            problem, "Use the result of that call, or leave out its `overwrite_` option.", op.position
        )
    if cause := cx.protection.violation(main):
        raise Decline(UnsupportedError(cause.problem, "Write to a copy.", cause.position))
    return body


@functools.cache
def _compiled_rule(rule: Callable[..., Any], operands: tuple[Any, ...]) -> tuple[Block, Any]:
    cx, body = evaluator.Evaluator(Facts(), Budget()), Block()

    def abstract(operand: Any) -> Abstract:
        if isinstance(operand, tuple):
            return make_tuple(*map(abstract, operand))
        if isinstance(operand, _Operand):
            body.params.append(Value(operand.type))
            return Typed(body.params[-1])
        return Const(operand)

    def flatten(result: Abstract) -> Any:
        if isinstance(result, Struct):
            return tuple(map(flatten, result.items))
        typed = as_typed(result)
        if typed is None and not is_none(result):
            raise AdjointError(f"the rule {rule.__qualname__} gives something that is no number or array")
        body.yields += [typed.value] if typed else []
        return typed and len(body.yields) - 1

    with cx.inside(body):
        layout = flatten(cx.call_definition(rule, [abstract(operand) for operand in operands], {}))
    remove_exits(body)
    for op in body.walk():
        op.checked = False
    return body, layout


@immutable
class _Operand:
    type: Type


def apply_rule(builder: Builder, rule: Callable[..., Any], *operands: Any) -> Any:
    """Emit what a rule computes. Operands and results are values, constants and tuples of them."""
    values: list[Value] = []

    def signature(operand: Any) -> Any:
        if isinstance(operand, tuple | list):
            return tuple(map(signature, operand))
        if isinstance(operand, Value):
            values.append(operand)
            return _Operand(operand.type)
        return operand

    def results(layout: Any) -> Any:
        return tuple(map(results, layout)) if isinstance(layout, tuple) else None if layout is None else yields[layout]

    body, layout = _compiled_rule(rule, signature(operands))
    emitted = Block()
    yields = splice(body, values, emitted)
    for op in emitted.walk():
        op.position = builder.position
    builder.block.ops += emitted.ops
    return results(layout)

"""Runs the untyped IR of one function on abstract values."""

from __future__ import annotations

import functools
import itertools
import types
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from adjoint.frontend.scope import RESULT
from adjoint.ir.builder import integer
from adjoint.ir.nodes import Block, Constant, Op, Value, is_constant
from adjoint.ir.operations import (
    FOREVER,
    Apply,
    Capturing,
    Closure,
    Delete,
    Exit,
    For,
    Forget,
    Generator,
    Get,
    GetGlobal,
    If,
    Labeled,
    Raise,
    Role,
    Set,
    SetGlobal,
    Try,
    Unsupported,
    While,
    Yield,
)
from adjoint.primitives import intrinsics as library_intrinsics
from adjoint.runtime.objects import syntax
from adjoint.specialize.core import control, exceptions, lattice, rewinding, unrolling
from adjoint.specialize.core.context import Context
from adjoint.specialize.core.entry import Definition, Fixed
from adjoint.specialize.core.frames import Frame
from adjoint.specialize.core.signals import Decline
from adjoint.specialize.core.values import (
    NONE,
    UNBOUND,
    Abstract,
    Args,
    Choice,
    Const,
    Dynamic,
    Kwargs,
    Number,
    Ref,
    Row,
    Struct,
    Typed,
    as_typed,
    is_array,
    make_tuple,
)
from adjoint.specialize.heap import boxing, variables
from adjoint.specialize.pools import memory
from adjoint.specialize.python import closures, dynamic, iteration, pooled_calls, resuming, warning_filters
from adjoint.support.errors import UnsupportedError
from adjoint.support.ownership import Owner
from adjoint.support.position import Position

FOREVER_BOUNDS = integer(0), integer(FOREVER), integer(1)
_PLAIN = Typed, Const, Struct


class Interpreter:
    def __init__(self, cx: Context, frame: Frame, caller: Position | None) -> None:
        self.cx, self.frame, self.caller = cx, frame, caller
        self.owner = frame.owner
        self.values: dict[Value, Abstract] = {}

    @contextmanager
    def entered(self, body: Block, bound: Kwargs) -> Iterator[None]:
        """Bind variables for the time of a call. Those that closures share live in new cells."""
        cx, frame = self.cx, self.frame
        own = _own_variables(body) | bound.keys()
        with cx.step(frame.site), cx.frames.setting(stack=[*cx.frames.stack, frame]):
            for name in sorted(own & frame.captured - frame.cells.keys()):
                with cx.frames.setting(label=name):
                    frame.cells[name] = boxing.allocate(cx, Struct(types.CellType, (UNBOUND,)))
            for name, value in bound.items():
                self.assign(name, value)
            yield
        cx.heap.state = {s: value for s, value in cx.heap.state.items() if isinstance(s, Ref) or s[0] != frame.site}

    def call(self, body: Block, bound: Kwargs, *params: Abstract) -> Abstract:
        with self.entered(body, bound):
            self.run(body, *params)
            result = self.cx.heap.state.get((self.frame.site, RESULT), NONE)
        return result

    def run(self, block: Block, *params: Abstract) -> None:
        self.values.update(zip(block.params, params))
        # What a generator has yielded cannot be taken back, and a trial's limits count from its start.
        if self.owner is Owner.ADJOINT or self.frame.consumer or self.cx.budget.on_trial:
            for op in block.ops:
                self.perform(op)
        else:
            rewinding.in_order(self.cx, block.ops, self.perform)

    def perform(self, op: Op) -> None:
        if isinstance(op, Get) and self._get_plain(op):
            return
        self.frame.op = op
        with self.cx.step(id(op)):
            own = op.position and self.owner is not Owner.ADJOINT
            self.cx.position = op.position.called_from(self.caller) if op.position and own else self.caller
            result = _HANDLERS[type(op)](self, op, *map(self.value, op.args))
        if op.results:
            self.values[op.result] = result

    def _get_plain(self, op: Get) -> bool:
        """Read a local variable that is surely bound. It is the commonest operation, and needs no step."""
        value = self.cx.heap.state.get((self.frame.site, op.variable))
        if not isinstance(value, _PLAIN) or value is UNBOUND or op.variable in self.frame.cells:
            return False
        self.values[op.results[0]] = value
        return True

    def value(self, value: Value) -> Abstract:
        return boxing.lift(self.cx, value.value) if isinstance(value, Constant) else self.values[value]

    def truth(self, value: Abstract) -> Value:
        typed = as_typed(value)
        assert typed is not None
        return typed.value

    def assign(self, name: str, value: Abstract) -> None:
        if self.owner is not Owner.ADJOINT and not name.startswith(".") and isinstance(value, Typed | Number | Dynamic):
            named = value.real if isinstance(value, Number) else value.value
            named.name = named.name or name.partition(".")[0]
        if name in self.frame.cells:
            control.split(self.cx, self.frame.cells[name], lambda cell: variables.write_cell(self.cx, cell, value))
        else:
            self.cx.heap.state[self.frame.site, name] = value

    def op_get(self, op: Get) -> Abstract:
        cx, name = self.cx, op.variable
        if name in self.frame.cells:
            value = control.split(cx, self.frame.cells[name], lambda cell: variables.read_cell(cx, cell, name))
        else:
            value = cx.force(cx.heap.state.get((self.frame.site, name), UNBOUND))
        error, kind = (NameError, "free") if name in self.frame.code.co_freevars else (UnboundLocalError, "local")
        message = f"cannot access {kind} variable {name!r} where it is not associated with a value"
        if isinstance(value, Choice) and UNBOUND in value.options.values():
            [unbound] = [tag for tag, option in value.options.items() if option is UNBOUND]
            exceptions.fail_if(cx, cx.map("equal", value.tag, unbound), error, message)
            left = {tag: option for tag, option in value.options.items() if tag != unbound}
            return Choice(value.tag, left) if len(left) > 1 else next(iter(left.values()))
        if value is UNBOUND:
            exceptions.fail(cx, error, message)
        return value

    def op_set(self, op: Set, value: Abstract) -> None:
        self.assign(op.variable, value)

    def op_delete(self, op: Delete) -> None:
        self.assign(op.variable, UNBOUND)

    def op_forget(self, op: Forget) -> None:
        for name in op.variables:
            self.cx.heap.state.pop((self.frame.site, name), None)

    def op_get_global(self, op: GetGlobal) -> Abstract:
        return variables.read_global(self.cx, self.frame.namespace, op.variable, self.owner)

    def op_set_global(self, op: SetGlobal, value: Abstract) -> None:
        variables.write_global(self.cx, self.frame.namespace, op.variable, value)

    def op_apply(self, op: Apply, function: Abstract, *operands: Abstract) -> Abstract:
        passing = op.passing
        if not any(passing):
            return self.invoke(function, operands, {})
        spread = [operand for operand, how in zip(operands, passing) if "*" in how]

        def call(*chosen: Abstract) -> Abstract:
            rest = iter(chosen)
            return self.spread(
                function, [next(rest) if "*" in how else x for x, how in zip(operands, passing)], passing
            )

        return control.split_all(self.cx, spread, call)

    def spread(self, function: Abstract, operands: list[Abstract], passing: tuple[str, ...]) -> Abstract:
        cx = self.cx
        args: list[Abstract] = []
        kwargs: Kwargs = {}
        if rows := [k for k, how in enumerate(passing) if how == "*" and isinstance(operands[k], Row)]:

            def call(items: Abstract) -> Abstract:
                return self.spread(function, [*operands[: rows[0]], items, *operands[rows[0] + 1 :]], passing)

            return pooled_calls.spread(cx, function, operands[rows[0]], passing, call)
        for operand, how in zip(operands, passing):
            if how == "**" and isinstance(operand, Row):
                operand = pooled_calls.keywords(cx, operand)
            if how == "*" and isinstance(operand, Struct):
                args += operand.items
            elif how == "**" and isinstance(operand, Ref) and operand.cls is dict or how.endswith("="):
                content = cx.heap.content(operand) if how == "**" else Struct(dict, (operand,), (how[:-1],))  # type: ignore[arg-type]
                for key in kwargs.keys() & set(content.keys):
                    exceptions.fail(cx, TypeError, f"got multiple values for keyword argument {key!r}")
                kwargs.update(zip(content.keys, content.items))
            elif not how:
                args.append(operand)
            elif (
                how == "*" and is_array(operand) and len(counts := closures.free_parameters(cx, function, passing)) == 1
            ):
                args += cx.items(cx.invoke(library_intrinsics.spread, operand, Const(counts[0])))  # type: ignore[arg-type]
            elif closures.is_library_code(function):
                raise Decline
            else:
                packed = boxing.foreign(cx, syntax.pack_call, [Const(passing), *operands], _PACKED, Role.MOVES)
                assert isinstance(packed, Struct)
                return dynamic.call(cx, Const(syntax.call_spread), [function, *packed.items], {})
        return self.invoke(function, args, kwargs)

    def invoke(self, function: Abstract, args: Args, kwargs: Kwargs) -> Abstract:
        cx, start = self.cx, len(self.cx.block.ops)
        result = cx.call(function, args, kwargs)
        if exceptions.catcher_of(cx, UnsupportedError):
            # A branch among the operations is the pad of those before it.
            tail = itertools.takewhile(lambda op: not op.blocks, reversed(cx.block.ops[start:]))
            exceptions.add_landing_pads(cx, list(tail))
        return result

    def op_closure(self, op: Closure, defaults: Abstract, *keyword_defaults: Abstract) -> Abstract:
        keywords = Struct(dict, keyword_defaults, op.keywords)
        definition = Definition(Fixed(op.code), Fixed(self.frame.namespace))
        cells = [self.frame.cells[name] for name in op.cells]
        return Struct(types.FunctionType, (NONE, defaults, keywords, *cells), definition)

    def op_generator(self, op: Generator, iterable: Abstract) -> Abstract:
        frame, names = self.frame, op.cells
        body = iteration.GeneratorCode(Fixed(op.body), Fixed(frame.code), Fixed(frame.namespace), frame.captured, names)
        cells = [frame.cells[name] for name in names]
        return iteration.make_iterator(self.cx, types.GeneratorType, [make_tuple(iterable), *cells], body)

    def op_yield(self, op: Yield, item: Abstract) -> Abstract:
        assert self.frame.consumer is not None
        self.frame.consumer(item)
        return NONE

    def op_if(self, op: If, condition: Abstract) -> None:
        control.branch(self.cx, self.truth(condition), lambda: self.arm(op.then), lambda: self.arm(op.otherwise))

    def arm(self, block: Block) -> None:
        if self.cx.has_pools and block.ops and isinstance(block.ops[-1], Raise):
            return memory.or_abandon(self.cx, lambda: self.run(block))
        self.run(block)

    def op_for(self, op: For, iterable: Abstract) -> None:
        unroll = self.owner is not Owner.USER or op.comprehension
        unroll = unroll or bool(self.cx.budget.unrolling) and unrolling.wants(self.cx, _uses_item(op.body))
        is_temporary = isinstance(op.iterable.op, Apply)
        cx, dropped = self.cx, iterable if is_temporary else NONE

        def loop() -> None:
            iteration.for_each(cx, iterable, lambda item: self.run(op.body, item), unroll)

        def gather(body: control.Thunk) -> None:
            exceptions.intercept(cx, (BaseException,), body, lambda error: exceptions.rethrow(cx, error))

        def close_after() -> None:
            with resuming.closing(cx, dropped):
                gather(loop)

        # The inner `gather` makes one path of all exceptions, and the outer one makes it an exit that `closing` sees.
        gather(close_after) if resuming.cleans_up(cx, dropped) else loop()

    def op_while(self, op: While) -> None:
        test, body = op.test, op.body

        def go() -> Value:
            self.run(test)
            return self.truth(self.value(test.yields[0]))

        def trip(_: Value) -> Value:
            self.run(body)
            return go()

        first = go()
        # `while True` says nothing of how long it goes on.
        for count in range(unrolling.LONGEST if any(isinstance(op, Get) for op in test.ops) else 0):
            if not (is_constant(first, True) and unrolling.wants(self.cx, False)):
                break
            unrolling.check_budget(self.cx)
            with self.cx.step(("trip", count)):
                first = trip(first)
        if not is_constant(first, False):
            control.loop(self.cx, FOREVER_BOUNDS, first, trip)

    def op_labeled(self, op: Labeled) -> None:
        label = self.frame.labels[op.label] = object()
        control.labeled(self.cx, label, lambda: self.run(op.body))

    def op_exit(self, op: Exit) -> None:
        control.leave(self.cx, self.frame.labels[op.label])

    def op_try(self, op: Try, classes: Abstract) -> None:
        known = boxing.constant(self.cx, classes)
        handled: Any = (known.value,) if known else (BaseException,)

        # The classes of `except` clauses come as a tuple, and those of `finally` and `with` do not.
        has_clauses = self.owner is not Owner.ADJOINT and isinstance(classes, Struct)
        if has_clauses and self.owner is Owner.USER:
            warning_filters.watch_handler(self.cx, tuple(_classes(handled)))
        if isinstance(op.classes, Constant):
            exceptions.watch_cleanup(self.cx)

        def handle(error: Abstract) -> None:
            self.op_forget(Forget(variables=op.dead))
            with self.cx.frames.setting(is_handling=self.cx.frames.is_handling or has_clauses):
                self.run(op.handler, error)

        exceptions.intercept(self.cx, tuple(_classes(handled)), lambda: self.run(op.body), handle)

    def op_raise(self, op: Raise, error: Abstract) -> None:
        def throw(one: Abstract) -> None:
            exceptions.rethrow(self.cx, one if isinstance(one, Dynamic) else Dynamic(boxing.box(self.cx, one)))

        control.split(self.cx, error, throw)

    def op_unsupported(self, op: Unsupported) -> None:
        try:
            self.cx.unsupported(f"{op.what} cannot be differentiated", "Move it out of the function.")
        except Decline as decline:
            if len(self.cx.frames.stack) > 1 or self.cx.frames.root is None or decline.reason is None:
                raise
            exceptions.fail_like(self.cx, decline.reason)


# Each is given the operation, and then the abstract values of its operands.
_HANDLERS: dict[type[Op], Callable[..., Any]] = {
    Apply: Interpreter.op_apply,
    Closure: Interpreter.op_closure,
    Delete: Interpreter.op_delete,
    Exit: Interpreter.op_exit,
    For: Interpreter.op_for,
    Forget: Interpreter.op_forget,
    Generator: Interpreter.op_generator,
    Get: Interpreter.op_get,
    GetGlobal: Interpreter.op_get_global,
    If: Interpreter.op_if,
    Labeled: Interpreter.op_labeled,
    Raise: Interpreter.op_raise,
    Set: Interpreter.op_set,
    SetGlobal: Interpreter.op_set_global,
    Try: Interpreter.op_try,
    Unsupported: Interpreter.op_unsupported,
    While: Interpreter.op_while,
    Yield: Interpreter.op_yield,
}
_PACKED = lattice.Record(tuple, None, (lattice.Boxed(tuple), lattice.Boxed(dict)))


def _classes(nested: Any) -> Iterator[type]:
    for item in nested:
        yield from _classes(item) if isinstance(item, tuple) else [item]


@functools.cache
def _own_variables(body: Block) -> frozenset[str]:
    assigned = {op.variable for op in _own_ops(body) if isinstance(op, Set)}
    return frozenset(assigned.union(*(op.cells for op in _own_ops(body) if isinstance(op, Capturing))))


def _uses_item(body: Block) -> bool:
    """Whether a loop reads the variables to which it assigns its item."""
    first = body.ops[0] if body.ops else None
    if not isinstance(first, Set) or [first.value] != body.params:
        return True
    name = first.variable
    return any(
        isinstance(op, Get) and op.variable == name or isinstance(op, Capturing) and name in op.cells
        for op in body.walk()
    )


def _own_ops(block: Block) -> Iterator[Op]:
    for op in block.ops:
        yield op
        for inner in () if isinstance(op, Generator) else op.blocks:
            yield from _own_ops(inner)

"""Rewrites a generator's body as a function that runs from one `yield` to the next.

Its variables live in cells between calls, and `AT` holds the number of the `yield` at which it stopped. A call walks
back in through the regions around that `yield`, and skips whatever comes before it while `_SEEKING` is not 0.
"""

from __future__ import annotations

import functools
import operator
import types
from collections.abc import Callable, Iterator
from typing import Any

import gast

from adjoint.frontend.lower import Lowered, define
from adjoint.frontend.scope import RESULT, Scope
from adjoint.ir.nodes import Block, Constant, Op, Value
from adjoint.ir.operations import Capturing, Delete, For, Forget, Generator, If, Labeled, LocalOp, Try, While, Yield
from adjoint.ir.rewrite import clone_block, clone_op, operands
from adjoint.runtime.derivatives import generators
from adjoint.runtime.objects import syntax

AT, SOURCE = ".at", ".source"
_SEEKING, _SENT, _ERROR, _ITEM = ".seeking", ".sent", ".error", ".item"
_FINISHED = -1


def _own(block: Block) -> Iterator[Op]:
    """The operations of a block, without those of the generator expressions in it."""
    for op in block.ops:
        yield op
        for inner in op.blocks if not isinstance(op, Generator) else ():
            yield from _own(inner)


def _yields(*ops: Op) -> int:
    return sum(isinstance(op, Yield) for op in _own(Block([], list(ops))))


class _Rewriter:
    def __init__(self, code: types.CodeType, captured: frozenset[str]) -> None:
        self.scope, self.captured = Scope(code, gast.Pass()), captured
        # The variable for each value that is made on one side of a `yield` and may be used on the other.
        self.kept: dict[Value, str] = {}
        self.passed = 0
        self.suspend: Callable[[], None]

    def name(self) -> str:
        return self.scope.fresh(".kept")

    def keep(self, value: Value, made: Value) -> None:
        self.scope.set(self.kept.setdefault(value, self.name()), made)

    def get(self, value: Value) -> Value:
        return self.scope.get(self.kept[value]) if value in self.kept else value

    def truth(self, condition: Value) -> Value:
        """A real cell forgets the type of what it holds."""
        return self.scope.call(bool, self.get(condition))

    def seeking(self, compare: Any, number: int) -> Value:
        return self.scope.call(compare, self.scope.get(_SEEKING), Constant(number))

    def unless_seeking(self, fill: Callable[[], Any]) -> None:
        self.scope.when(self.seeking(operator.eq, 0), fill)

    def copy(self, ops: list[Op], later: list[Op], yields: list[Value]) -> None:
        """Operations without a `yield`."""
        needed, mapping = {*yields, *(value for op in later for value in operands(op))}, dict[Value, Value]()
        for op in ops:
            mapping.update({value: self.get(value) for value in operands(op) if value in self.kept})
            self.scope.keep(clone_op(op, mapping))
            for result in needed.intersection(op.results):
                self.keep(result, mapping[result])

    def sequence(self, block: Block) -> None:
        start = 0
        for k, op in enumerate(block.ops):
            if count := _yields(op):
                self.unless_seeking(lambda: self.copy(block.ops[start:k], block.ops[k:], block.yields))
                self.scope.position, start = op.position, k + 1
                enter = functools.partial(self.region, op)
                if _yields(*block.ops[start:]):
                    self.scope.when(self.seeking(operator.le, self.passed + count), enter)
                else:
                    enter()
        self.copy(block.ops[start:], [], block.yields)

    def region(self, op: Op) -> None:
        """Emit an operation that is a `yield` or has one in it."""
        match op:
            case Yield():
                self.op_yield(op)
            case If():
                self.op_if(op)
            case Labeled():
                self.op_labeled(op)
            case While():
                self.op_while(op)
            case For():
                self.op_for(op)
            case _:
                assert isinstance(op, Try), op
                self.op_try(op)
        self.scope.set(_SEEKING, Constant(0))

    def op_yield(self, op: Yield) -> None:
        scope, self.passed = self.scope, self.passed + 1

        def stop() -> None:
            scope.set(RESULT, self.get(op.item))
            if op.item in self.kept:
                scope.delete(self.kept[op.item])
            scope.set(AT, Constant(self.passed))
            self.suspend()

        self.unless_seeking(stop)
        self.raise_if_thrown()
        if op.delegated:
            is_sent = scope.call(operator.is_not, scope.get(_SENT), Constant(None))
            scope.when(is_sent, lambda: scope.call(generators.refuse_sent))
        for result in op.results:
            self.keep(result, scope.get(_SENT))

    def raise_if_thrown(self) -> None:
        scope = self.scope
        scope.set(_SEEKING, Constant(0))
        thrown = scope.call(operator.is_not, scope.get(_ERROR), Constant(None))
        scope.when(thrown, lambda: scope.throw(scope.call(syntax.exception, scope.get(_ERROR))))

    def op_if(self, op: If) -> None:
        self.scope.when(self.truth(op.condition), *(functools.partial(self.sequence, block) for block in op.blocks))

    def op_labeled(self, op: Labeled) -> None:
        self.scope.append(Labeled(blocks=[self.scope.region(lambda: self.sequence(op.body))], label=op.label))

    def forever(self, trip: Callable[[Callable[[], None]], None]) -> None:
        scope, label = self.scope, self.name()
        body = scope.region(lambda: trip(lambda: scope.leave(label)))
        loop = scope.region(lambda: scope.append(While(blocks=[Block([], [], [Constant(True)]), body])))
        scope.append(Labeled(blocks=[loop], label=label))

    def op_while(self, op: While) -> None:
        test, body = op.test, op.body

        def trip(leave: Callable[[], None]) -> None:
            def check() -> None:
                self.sequence(test)
                self.scope.when(self.truth(test.yields[0]), list, leave)

            self.scope.when(self.seeking(operator.le, self.passed + _yields(*test.ops)), check)
            self.sequence(body)

        self.forever(trip)

    def op_for(self, op: For) -> None:
        scope, source, count = self.scope, self.name(), self.name()

        def begin() -> None:
            scope.set(source, scope.call(generators.begin, self.get(op.iterable)))
            scope.set(count, Constant(0))

        def trip(leave: Callable[[], None]) -> None:
            def advance() -> None:
                index = scope.call(operator.index, scope.get(count))
                scope.set(_ITEM, scope.call(generators.item_at, scope.get(source), index))
                scope.when(scope.call(operator.is_, scope.get(_ITEM), Constant(generators.DONE)), leave)
                scope.set(count, scope.call(operator.add, index, Constant(1)))
                self.keep(op.body.params[0], scope.get(_ITEM))
                scope.delete(_ITEM)

            self.unless_seeking(advance)
            self.sequence(op.body)

        self.unless_seeking(begin)
        self.forever(trip)

    def op_try(self, op: Try) -> None:
        scope, body, handler = self.scope, op.body, op.handler
        [error] = handler.params

        def protected() -> None:
            if _yields(*handler.ops):
                again = scope.region(lambda: scope.throw(scope.get(self.kept.setdefault(error, self.name()))))
                scope.append(If([self.seeking(operator.gt, self.passed + _yields(*body.ops))], blocks=[again, Block()]))
            self.sequence(body)

        def handle(caught: Value) -> None:
            self.keep(error, caught)
            self.sequence(handler)

        classes = self.get(op.classes)
        scope.append(Try([classes], blocks=[scope.region(protected), scope.region(handle, 1)]))

    def rewrite(self, body: Block) -> Block:
        scope = self.scope

        def run() -> None:
            self.unless_seeking(self.raise_if_thrown)
            self.sequence(body)

        self.kept.update(dict.fromkeys(body.params, SOURCE))
        scope.set(_SEEKING, scope.call(operator.index, scope.get(AT)))
        scope.set(AT, Constant(_FINISHED))
        scope.set(RESULT, Constant(None))
        with scope.labeled("suspend") as self.suspend:
            scope.when(self.seeking(operator.ne, _FINISHED), run, self.raise_if_thrown)
            scope.throw(scope.call(StopIteration, scope.get(RESULT)))
        for block in [
            scope.block,
            *(b for op in _own(scope.block) if not isinstance(op, Generator) for b in op.blocks),
        ]:
            block.ops = [new for op in block.ops for new in self.without_forgetting(op)]
        return scope.block

    def without_forgetting(self, op: Op) -> list[Op]:
        """A dead variable's cell is emptied, so that paths which meet need not agree on it."""
        if not isinstance(op, Forget):
            return [op]
        dead = sorted(op.variables - self.captured - {RESULT})
        return [Delete(variable=name) for name in dead]


def _step(sent: Any, error: Any) -> Any:
    raise NotImplementedError


@functools.cache
def resumable_code(body: Block, code: types.CodeType, captured: frozenset[str], given: Any) -> types.CodeType:
    """The code of `Resumable.step` for a generator that starts with the variables `given`. It cannot be run."""
    own = clone_block(body, {})
    rewriter = _Rewriter(code, captured)
    rewritten = rewriter.rewrite(own)
    used = {op.variable for op in _own(rewritten) if isinstance(op, LocalOp)}
    used.update(name for op in _own(rewritten) if isinstance(op, Capturing) for name in op.cells)
    cells = tuple(sorted(used.union(given) - {_SENT, _ERROR, _ITEM, _SEEKING, RESULT}))
    # With the names and constants of the generator, it leads `reachable` to the globals that it reads.
    step = _step.__code__.replace(
        co_freevars=cells,
        co_names=_step.__code__.co_names + code.co_names,
        co_consts=_step.__code__.co_consts + code.co_consts,
        co_varnames=(_SENT, _ERROR),
        **{name: getattr(code, name) for name in ("co_filename", "co_name", "co_qualname", "co_firstlineno")},
    )
    define(Lowered(step, rewritten, frozenset(cells)))
    return step

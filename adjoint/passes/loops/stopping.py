"""Has a vector loop stop before the iteration in which a check fails, in a program that cannot start again.

    store %y, %i, %a                    if not (any %bad)
    if any %bad: raise          =>        store %y, %i, %a
    yield True                            yield True
                                        else: yield False

The scalar loop goes on from there, and raises the right error after the right writes.
"""

from __future__ import annotations

from functools import partial

from adjoint.analysis.aliases import Aliases
from adjoint.ir.builder import FALSE, Builder
from adjoint.ir.nodes import Block, Op, Value
from adjoint.ir.rewrite import within
from adjoint.passes.loops.dependence import NotVectorizable
from adjoint.passes.loops.failures import is_check, may_fail


def stop_at_failures(body: Block, aliases: Aliases) -> None:
    """An iteration that stops writes nothing, and passes on the carried values that it got."""
    others = (inner for op in body.ops if not is_check(op) for inner in within(op))
    if any(may_fail(op, aliases) for op in others):
        raise NotVectorizable
    ops, updated, body.ops = _with_checks_first(body.ops, aliases), body.yields, []
    builder = Builder(body)

    def rest(start: int) -> list[Value]:
        for k, op in enumerate(ops[start:], start):
            if is_check(op):
                passes = builder.map("invert", op.condition)
                return builder.branch(passes, partial(rest, k + 1), lambda: [FALSE, *body.params[1:]], likely=True)
            builder.keep(op)
        return updated

    body.yields = rest(0)


def _with_checks_first(ops: list[Op], aliases: Aliases) -> list[Op]:
    """The operations, with all writes put off until after the last check."""
    end = max((k + 1 for k, op in enumerate(ops) if is_check(op)), default=0)
    early, writes, changed = [], [], set[Value]()
    for op in ops[:end]:
        targets = {aliases.of(target) for inner in within(op) for target in inner.writes()}
        if targets and not op.results:
            writes.append(op)
            changed |= targets
        elif targets or any(aliases.of(array) in changed for inner in within(op) for array in inner.reads()):
            raise NotVectorizable
        else:
            early.append(op)
    return early + writes + ops[end:]

"""Makes the report of `explain` from a program's IR before and after differentiation."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence

from adjoint.analysis.activity import Activity
from adjoint.analysis.aliases import Aliases, root_of
from adjoint.diagnostics.display import NotebookReport
from adjoint.diagnostics.report import Line, Report, Times
from adjoint.ir.nodes import Constant, Function, Op, Value
from adjoint.ir.operations import Box, Copy, Derive, DynamicCall, Effect, If, Load, Loop, Map, Primitive, Push, Reduce
from adjoint.ir.types import OBJECT
from adjoint.passes.threads.plan import Verdict
from adjoint.support.errors import AdjointError
from adjoint.support.naming import public_name
from adjoint.support.position import Position
from adjoint.transform.branch_check.sites import find_sites


def explain(
    primal: Function,
    differentiated: Function,
    backend: str,
    measure: Callable[[], Times],
    is_checked: bool,
    verdicts: Sequence[Verdict] = (),
) -> Report:
    """Report on a program, given as it is before and after its derivatives are expanded."""
    lines: dict[tuple[str, int], Line] = {}

    def line_of(op: Op, name: str = "") -> Line:
        """A value that a call returns is computed on a line of the callee, and named on a line of a caller."""
        assert op.position is not None
        outwards = reversed(list(op.position.chain())) if name else ()
        position = next((at for at in outwards if name in re.findall(r"\w+", at.text)), op.position)
        return lines.setdefault((position.file, position.line), Line(position))

    derivatives = [op for op in primal.walk() if isinstance(op, Derive)]
    function = derivatives[0].callee if derivatives else primal
    request = derivatives[0].request if derivatives else None
    inputs = function.params[: request.inputs] if request else []
    outputs = function.body.yields[len(function.body.yields) - request.outputs :] if request else []
    active = Activity(function, Aliases(function), inputs, outputs)

    def activities(values: list[Value]) -> Iterator[tuple[str, str]]:
        for value in values:
            if value.name.isidentifier():
                yield value.name, "Const" if not active(value) else "Active" if value.is_scalar else "Duplicated"

    for op in function.walk():
        if op.position and not isinstance(op, If):
            written = [root_of(op.args[0])] if op.effect is Effect.WRITE else []
            shown = [op.index] if isinstance(op, Loop) else op.results + written
            line_of(op)
            for name, activity in activities(shown):
                line_of(op, name).activities[name] = activity
    for op, site in find_sites(function, is_first_order=True).items() if is_checked else ():
        if any(map(active.is_varied, site.operands)):
            line_of(op).notes[f"checked: `{site.decision.text}`, in case a tiny change of the input flips it"] = None
    for op in function.walk():
        if isinstance(op, Loop) and op.parallel is not None and op.position:
            own = [verdict for verdict in verdicts if verdict.position == op.position]
            line_of(op).notes.update(dict.fromkeys(_threads(own, backend)))
    dynamic = None
    for block in differentiated.blocks():
        for op in block.ops:
            if op.position and isinstance(op, Push):
                line_of(op).notes[_cached(op, block.ops)] = None
                origin = _origin(op.item)
                line_of(op).taped.add(origin.name)
                if not origin.name and origin.op and not origin.op.blocks:
                    line_of(op).taped_spans.add(op.position)
            elif op.position and isinstance(op, DynamicCall) and op.levels:
                dynamic = dynamic or op.position
                line_of(op).notes[_dynamic(op)] = None
    ordered = sorted(lines.values(), key=lambda line: (line.position.file, line.position.line))
    arguments = dict(activities(function.params))
    return NotebookReport(function.name, _backend(backend, dynamic), arguments, ordered, differentiated, measure)


def _backend(backend: str, dynamic: Position | None) -> str:
    if dynamic is None:
        return "the native back end" if backend == "native" else "the Python back end"
    if backend == "native":
        return f"the native back end, which calls into Python for dynamic operations, the first at {dynamic.place}"
    return f"the Python back end, because of dynamic operations, the first at {dynamic.place}"


def _threads(verdicts: list[Verdict], backend: str) -> Iterator[str]:
    if backend != "native":
        yield "one thread: only the native back end splits a `prange` loop"
    for _, is_derived, obstacle in verdicts:
        what = "the reverse of this loop" if is_derived else "this loop"
        if obstacle:
            yield f"one thread: {what} runs in order, because {obstacle}"
        else:
            yield f"threads: {what} is split if it has enough work, and its trips turn out to keep apart in memory"


def _origin(value: Value) -> Value:
    """The array from which a taped value was read, or else the value itself."""
    source = value.op
    return root_of(source.array) if isinstance(source, Load) or isinstance(source, Copy) and not value.name else value


def _cached(push: Push, siblings: list[Op]) -> str:
    value, source = push.item, push.item.op
    name = f"`{value.name}`" if value.name else "a value"
    if push.stack.name == "snapshots":
        return "checkpointed: a few snapshots of the loop's state are kept, and each trip is run again"
    if source is None:
        return f"cached: {name}, which changes on each trip or call"
    if source.blocks:
        return f"cached: {name}, which comes out of a branch or an inner loop"
    if (array := _origin(value)) is not value:
        what = f"{'an element' if value.is_scalar else 'part'} of `{array.name or 'an array'}`"
        later = siblings[siblings.index(push) :]
        here = any(op.effect is Effect.WRITE and op.args[0] is source.args[0] for op in later)
        return f"cached: {what}, " + ("overwritten here and restored by the sweep" if here else "overwritten later")
    computed = source.name if isinstance(source, (Map, Reduce, Primitive)) else source.mnemonic
    if isinstance(source, Map) and source.function is not None:
        computed = public_name(source.function)
    return f"cached: {name}, the result of `{computed}`, which would cost more to compute again"


def _dynamic(op: DynamicCall) -> str:
    callee, args = op.function, op.arguments
    name = f"`{public_name(callee.value)}`" if isinstance(callee, Constant) else "this call"
    unknown = [f"`{arg.name}`" for arg in args if arg.name and arg.type == OBJECT and not isinstance(arg.op, Box)]
    if isinstance(reason := op.reason, AdjointError):
        return f"dynamic: {name} is not native, because {reason.problem}"
    if unknown:
        return f"dynamic: {name} is not native, because the type of {' and '.join(unknown)} is known only at run time"
    return f"dynamic: {name} is not native; it is compiled, or just run, when its arguments are known"

"""Makes state machines of iterators that cannot be fused into one loop: those kept, shared or given to `next`."""

from __future__ import annotations

import contextlib
import itertools
import sys
import types
from collections.abc import Iterator, Sequence
from typing import Any

from adjoint.frontend.lower import lower
from adjoint.frontend.resumable import AT, SOURCE, resumable_code
from adjoint.frontend.scope import RESULT
from adjoint.ir.nodes import Block, Constant
from adjoint.ir.operations import Set, Try
from adjoint.library.python import iterators
from adjoint.runtime.derivatives.generators import Resumable
from adjoint.specialize.core import control, exceptions
from adjoint.specialize.core.context import Context
from adjoint.specialize.core.entry import Definition, Fixed
from adjoint.specialize.core.intrinsic_table import intrinsic
from adjoint.specialize.core.signals import Decline, Unreachable
from adjoint.specialize.core.values import NONE, UNBOUND, Abstract, Choice, Const, Ref, Struct, make_tuple
from adjoint.specialize.heap import boxing
from adjoint.specialize.python import dynamic

_AS_GENERATORS: dict[type, Any] = {zip: iterators.zipped, enumerate: iterators.numbered, reversed: iterators.backwards}


def resumable(cx: Context, cls: type, items: Sequence[Abstract], generator: Any, is_real: bool) -> Abstract:
    """An object in place of the virtual iterator with these contents."""
    if cls in _AS_GENERATORS:
        return cx.call_definition(_AS_GENERATORS[cls], items, {})
    if sys.version_info >= (3, 13) and _may_return_when_closed(generator.body.thing):
        exceptions.disclaim(cx, "typed code drops what a generator returns when it is closed", 'Pass backend="auto".')
    arguments, *outer = items
    assert isinstance(arguments, Struct)
    start = dict(zip((*generator.params, SOURCE), arguments.items)) | {AT: Const(0)}
    code = resumable_code(generator.body.thing, generator.code.thing, generator.captured, (*start, *generator.cells))
    shared = dict(zip(generator.cells, outer))
    cells = [
        shared.get(name) or boxing.allocate(cx, Struct(types.CellType, (start.get(name, UNBOUND),)))
        for name in code.co_freevars
    ]
    definition = Definition(Fixed(code), generator.namespace)
    step = Struct(types.FunctionType, (NONE, make_tuple(), Struct(dict, (), ()), *cells), definition)
    made = boxing.allocate(cx, Struct(Resumable, (step,), ("step",)))
    if is_real:
        _make_real(cx, [made, *cells])
    return made


def _may_return_when_closed(body: Block) -> bool:
    results = [op.value for op in body.walk() if isinstance(op, Set) and op.variable == RESULT]
    has_value = any(not isinstance(result, Constant) or result.value is not None for result in results)
    return has_value and any(isinstance(op, Try) for op in body.walk())


@contextlib.contextmanager
def closing(cx: Context, iterable: Abstract) -> Iterator[None]:
    """Where a loop in here is left early and drops the only reference to a generator, run its `finally` clauses."""
    start = len(cx.frames.edges)

    def close() -> None:
        if not cleans_up(cx, iterable):
            return
        frames = {frame.site for frame in cx.frames.stack}
        for edge in cx.frames.edges[start:]:
            held = [value for slot, value in edge.state.items() if isinstance(slot, Ref) or slot[0] in frames]
            if not any(_holds(value, iterable) for value in held):
                cx.frames.edges.remove(edge)
                with cx.at(edge), contextlib.suppress(Unreachable):
                    cx.invoke(Resumable.close, iterable)
                    control.leave(cx, edge.label, edge.value)

    try:
        yield
    except Unreachable:
        close()
        raise
    close()


def cleans_up(cx: Context, value: Abstract) -> bool:
    if not isinstance(value, Ref) or value.cls is not Resumable:
        return False
    step = cx.force(cx.heap.content(value).items[0])
    assert isinstance(step, Struct)
    return any(isinstance(op, Try) for op in lower(step.keys.code.thing, step.keys.namespace.thing).body.walk())


def _holds(value: Abstract, ref: Abstract) -> bool:
    parts = value.items if isinstance(value, Struct) else value.options.values() if isinstance(value, Choice) else ()
    return value == ref or any(_holds(part, ref) for part in parts)


def _make_real(cx: Context, objects: Sequence[Abstract]) -> None:
    """All in one restart. With real cells, one compiled step serves a generator whatever they hold."""
    virtual = [thing for thing in objects if isinstance(thing, Ref)]
    if virtual:
        cx.facts.heap.update(ref.site for ref in virtual)
        cx.heap.escape(virtual[0])


@intrinsic(Resumable.resume, splits=1)
def _resume(cx: Context, generator: Abstract, sent: Abstract, error: Abstract) -> Abstract:
    if not isinstance(generator, Ref):
        return dynamic.call(cx, Const(Resumable.resume), [generator, sent, error], {})
    step = cx.force(cx.heap.content(generator).items[0])
    assert isinstance(step, Struct)
    if generator in cx.entry.origins:
        _make_real(cx, cx.items(step)[3:])
    return cx.call_source(step, [sent, error], {})


@intrinsic(itertools.tee, splits=1)
def _tee(cx: Context, iterable: Abstract, *count: Abstract) -> Abstract:
    """What `tee` does with one of its own iterators differs between versions of CPython."""
    if isinstance(iterable, Ref) and iterable.cls in (types.GeneratorType, Resumable):
        content = cx.heap.content(iterable)
        maker: Any = cx.force(content.items[0]) if iterable.cls is Resumable else content
        if maker.keys.code.thing.co_qualname.startswith("tee.<locals>."):
            exceptions.disclaim(cx, "typed code has no model of a `tee` of a `tee`", 'Pass backend="auto".')
    raise Decline


def _needs_resuming(cx: Context, generator: Abstract, *args: Abstract) -> Abstract:
    if not isinstance(generator, Ref):
        raise Decline
    cx.heap.escape(generator)


for _name in ("send", "throw", "close", "__next__"):
    intrinsic(getattr(types.GeneratorType, _name), splits=1)(_needs_resuming)

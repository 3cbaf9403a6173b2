"""Iterators that cannot be fused into one loop, because they are kept, shared or taken an item at a time."""

from __future__ import annotations

import types
from collections.abc import Sequence
from typing import Any

from adjoint.frontend.resumable import AT, SOURCE, resumable_code
from adjoint.library import iterators
from adjoint.runtime.generators import Resumable
from adjoint.specialize import boxing, calls
from adjoint.specialize.context import Context, Decline
from adjoint.specialize.entry import Definition, Fixed
from adjoint.specialize.intrinsics import intrinsic
from adjoint.specialize.values import NONE, UNBOUND, Abstract, Const, Ref, Struct, make_tuple

_AS_GENERATORS: dict[type, Any] = {zip: iterators.zipped, enumerate: iterators.numbered, reversed: iterators.backwards}


def resumable(cx: Context, cls: type, items: Sequence[Abstract], generator: Any, is_real: bool) -> Abstract:
    """An object in place of the virtual iterator with these contents."""
    if cls in _AS_GENERATORS:
        return calls.call_definition(cx, _AS_GENERATORS[cls], items, {})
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


def _make_real(cx: Context, objects: Sequence[Abstract]) -> None:
    """All in one restart. With real cells, one compiled step serves a generator whatever they hold."""
    virtual = [thing for thing in objects if isinstance(thing, Ref)]
    if virtual:
        cx.facts.heap.update(ref.site for ref in virtual)
        cx.escape(virtual[0])


@intrinsic(Resumable.resume, splits=1)
def _resume(cx: Context, generator: Abstract, sent: Abstract, error: Abstract) -> Abstract:
    if not isinstance(generator, Ref):
        return boxing.dynamic(cx, Const(Resumable.resume), [generator, sent, error], {})
    step = cx.force(cx.content(generator).items[0])
    assert isinstance(step, Struct)
    if generator in cx.entry.origins:
        _make_real(cx, cx.items(step)[3:])
    return calls.call_source(cx, step, [sent, error], {})


def _needs_resuming(cx: Context, generator: Abstract, *args: Abstract) -> Abstract:
    if not isinstance(generator, Ref):
        raise Decline
    cx.escape(generator)


for _name in ("send", "throw", "close", "__next__"):
    intrinsic(getattr(types.GeneratorType, _name), splits=1)(_needs_resuming)

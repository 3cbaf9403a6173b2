"""Completes a program with pools: shows that it may be run again, and allocates its columns before it starts."""

from __future__ import annotations

import functools
import hashlib
import types
from collections import defaultdict
from typing import Any

from adjoint.analysis.activity import closure
from adjoint.analysis.effects import may_have_effects
from adjoint.analysis.recording import Schedule
from adjoint.ir.builder import integer
from adjoint.ir.nodes import Block, Constant, Function, Op, Value
from adjoint.ir.operations import Access, Alloc, Derive, Foreign, If, Load, Loop, Raise, Role, is_map
from adjoint.ir.types import INT, OBJECT, Array
from adjoint.runtime.objects.pools import Pooling, Symbols, room_for
from adjoint.runtime.objects.roles import is_sink
from adjoint.specialize.core import protection
from adjoint.specialize.core.context import Context
from adjoint.specialize.core.entry import Fixed
from adjoint.specialize.core.signals import Restart, Unpoolable
from adjoint.specialize.pools import arrays, set_order, survey, symbols
from adjoint.specialize.pools.exchange import Exchange
from adjoint.support.ownership import Owner, owner_of

# Typed code calls functions of these only to compute, to draw, or to look at what it passes them.
_COMPUTING = "adjoint builtins _operator datetime math numpy scipy random _random".split()


def finish(cx: Context, body: Block) -> Pooling:
    survey.complete(cx)
    main, entry = Function("main", body), cx.entry
    _find_restless(cx, main)
    _require_settled(cx)
    set_order.check(cx)
    generators = tuple(k for k, param in enumerate(entry.params) if symbols.is_generator(type(entry.paths[param][1])))
    harmless = [cx.columns.printout, *(entry.params[k] for k in generators)]
    calls = [op for op in main.walk() if isinstance(op, Foreign) and op not in cx.columns.last_calls]
    objects = [param for param in entry.params if param.type == OBJECT and param not in harmless]
    _require_no_effects(main, calls, objects)
    exchange = _exchange(cx, main)
    writes_back = bool(cx.columns.last_calls or exchange and exchange.writes_back)
    if writes_back and any(_may_run_users_code(cx, arg) for op in calls for arg in op.args):
        raise Unpoolable("code that is not compiled could see an object from outside before its changes are put back")
    cx.position = None
    with cx.inside(Block()) as prologue:
        path = exchange and exchange.load()
    if exchange and path and exchange.writes_back:
        with cx.inside(body):
            exchange.put_back(path)
    if table := cx.columns.symbols:
        made = "{}({})", Fixed(Symbols), Fixed(tuple(cx.schema.symbols))
        entry.fulfil(table, ("{}.symbols", path) if path else made)
    home, room = _home(cx, main), len(entry.params)
    home.body.ops[:0] = [*_allocations(cx), *prologue.ops]
    _keep_scalar(cx, main)
    return Pooling(room, generators, writes_back, cx.budget.limits is not None)


def _require_settled(cx: Context) -> None:
    if cx.schema.revised:
        raise Restart


def _find_restless(cx: Context, main: Function) -> None:
    """Note the families of which one may change its size during a loop that has counted on that size."""
    loops, root = Schedule(main).loops, cx.schema.root
    for family, size, item in cx.columns.counted:
        resizes = {op for other, op in cx.columns.resizes if root(other) == root(family)}
        if resizes and item in loops:
            around = [loop for loop in loops[item] if loop not in loops[size]]
            if not around or not resizes.isdisjoint(Function("trip", around[0].body).walk()):
                cx.schema.make_restless(family)


def _exchange(cx: Context, main: Function) -> Exchange | None:
    derives = [op for op in main.walk() if isinstance(op, Derive)]
    if any(given.depth for given in cx.schema.inputs) and derives[1:] and _has_siblings(derives):
        raise Unpoolable("an array that is kept in an object is an argument of one of several derivatives")
    writes_arrays = arrays.check_copies(cx, main, are_handed_out=False)
    if not cx.columns.roots:
        return None
    exchange = Exchange(cx, writes_arrays)
    if exchange.has_arrays and arrays.is_written(main, [param for param in cx.entry.params if param.is_array]):
        raise Unpoolable("the program writes to an array that an object from outside may hold")
    if exchange.writes_back:
        if not cx.budget.limits:
            raise Unpoolable("only generic code can show what an exception leaves of the objects from outside")
        arrays.check_copies(cx, main, are_handed_out=any(name == "elements" for _, name, _ in exchange.columns))
        for ref, (_, thing) in cx.entry.origins.items():
            if id(thing) in cx.schema.samples and not cx.entry.is_pooled(ref):
                cx.schema.imported.add(ref.site)
                cx.schema.revised = True
    _require_settled(cx)
    return exchange


def _has_siblings(derives: list[Derive]) -> bool:
    depths = [sum(isinstance(inner, Derive) for inner in op.callee.walk()) for op in derives]
    return len(set(depths)) < len(depths)


def _require_no_effects(main: Function, calls: list[Foreign], objects: list[Value]) -> None:
    """Python may be called only on what the program has made itself. The driver restores arrays and generators."""
    successors = defaultdict(list, {value: list(to) for value, to in protection.successors_in(main).items()})
    for op in calls:
        for arg in op.args if op.role is Role.MOVES else ():
            successors[arg] += op.results
    outside = closure(objects, successors)
    for op in filter(may_have_effects, calls):
        functions = [arg.value for arg in op.args[:2] if isinstance(arg, Constant) and callable(arg.value)]
        if not op.known_function or not all(map(_is_harmless, functions)) or outside.intersection(op.args):
            raise Unpoolable("the program has an effect, and so could not be run again")


def _may_run_users_code(cx: Context, operand: Value) -> bool:
    thing = operand.value if isinstance(operand, Constant) else cx.entry.paths.get(operand, (None, None))[1]
    code = thing if isinstance(thing, types.FunctionType | types.CodeType | type) else type(thing)
    is_error = isinstance(code, type) and issubclass(code, BaseException)
    return not is_error and owner_of(code) is Owner.USER or isinstance(thing, list | dict | functools.partial)


def _is_harmless(function: Any) -> bool:
    is_error = isinstance(function, type) and issubclass(function, BaseException)
    home = getattr(function, "__objclass__", None) or getattr(function, "__self__", function)
    module = getattr(function, "__module__", None) or getattr(home, "__module__", None) or type(home).__module__
    return is_error or not is_sink(function) and module.partition(".")[0] in _COMPUTING


def _home(cx: Context, main: Function) -> Function:
    """The innermost derivative that holds all uses of the columns. Its sweep need not keep them for anybody else."""
    memory = {
        cx.columns.taken,
        *(value for pool in cx.columns.pools.values() for value in (pool.room, *pool.columns.values())),
    }
    users = {op for op in main.walk() if memory.intersection(op.args)}
    home = main
    while inner := [
        op.callee for op in _outside_loops(home.body) if isinstance(op, Derive) and users <= set(op.callee.walk())
    ]:
        home = inner[0]
    return home


def _keep_scalar(cx: Context, main: Function) -> None:
    """Loops over rows gain little from vectors, which take long to compile."""
    columns = {column for pool in cx.columns.pools.values() for column in pool.columns.values()}
    for loop in (op for op in main.walk() if isinstance(op, Loop)):
        loop.short |= any(isinstance(op, Access) and op.array in columns for op in loop.body.walk())


def _outside_loops(block: Block) -> list[Op]:
    nested = (inner for op in block.ops if not isinstance(op, Loop) for inner in op.blocks)
    return [*block.ops, *(op for inner in nested for op in _outside_loops(inner))]


def _allocations(cx: Context) -> list[Op]:
    pools = cx.columns.pools.values()
    widths = tuple(sum(column.dtype.itemsize for column in pool.columns.values()) for pool in pools)
    names = repr([[(name, leaf) for name, leaf, _ in pool.columns] for pool in pools] + cx.columns.makers)
    key = cx.columns.key.value = hashlib.sha256(names.encode()).hexdigest()[:16], widths
    cx.entry.contiguous.add(len(cx.entry.params))
    room = cx.entry.parameter(("{}({})", Fixed(room_for), repr(key)), None, Array(INT.dtype, 1))
    room.name = "sizes_of_pools"
    ops: list[Op] = [Alloc([integer(len(pools))], results=[cx.columns.taken], zero=True)]
    for pool in pools:
        ops.append(Load([room, integer(pool.number)], results=[pool.room], in_bounds=(0,)))
        ops += [column.op for column in pool.columns.values() if column.op]
    return ops


def tests_for_markers(function: Function) -> bool:
    """Whether a program asks if a float in memory is still the constant that it was given, as in `self.mass == 0`."""
    for op in function.walk():
        if isinstance(op, If) and not any(isinstance(inner, Raise) for arm in op.blocks for inner in arm.ops):
            test = op.condition.op
            if is_map(test, "equal", "not_equal") and test.args[0].dtype.kind == "f":
                if isinstance(test.args[0].op, Load) and isinstance(test.args[1], Constant):
                    return True
    return False

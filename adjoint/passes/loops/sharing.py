"""Has the array statements that differ only in their operands call one kernel, so that their nest is compiled once.

    loop[fused] %i in 0..%n { %y[%i] = 0.5 * %x[%i] }          call &nest(%n, %x, %y, 0.5)
    loop[fused] %i in 0..%m { %v[%i] = 0.7 * %u[%i] }    =>    call &nest(%m, %u, %v, 0.7)

A call costs little beside a nest, but the loop around it cannot run on vectors. So nests are shared only outside loops,
and in loops that have very many.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator

from adjoint.analysis.memory_order import dense_axis
from adjoint.ir.nodes import Block, Constant, Function, Op, Value, identity
from adjoint.ir.operations import Access, Call, If, Loop, Map, is_map
from adjoint.ir.rewrite import clone_op, definitions, within
from adjoint.passes.loops.failures import may_fail
from adjoint.passes.loops.vectorize import Setting
from adjoint.support.immutable import immutable

# In a loop's body, no fewer nests than this are shared.
MANY = 32


@immutable
class _Nest:
    block: Block
    loop: Loop
    # What it takes from around it; and each use of a floating-point constant, as an operation and a place.
    inputs: list[Value]
    numbers: list[tuple[Op, int]]
    # The places of the inputs that it changes, and for each of those the places of all that may overlap it.
    written: tuple[int, ...]
    overlaps: tuple[tuple[int, ...], ...]


def share_nests(entry: Function, setting: Setting) -> list[list[Value]] | None:
    """Give the groups of the kernels' parameters that may share memory, or None if there are no kernels."""
    alike: dict[Hashable, list[_Nest]] = defaultdict(list)
    for function in entry.reachable():
        for block, loop in _candidates(function.body, function is entry):
            if found := _describe(block, loop, setting):
                alike[found[0]].append(found[1])
    groups, calls = [], dict[Op, Op]()
    for nests in alike.values():
        if len(nests) > 1:
            kernel = _share(nests, calls)
            groups += [[kernel.params[k] for k in places] for places in nests[0].overlaps if len(places) > 1]
    for block in {nest.block for nests in alike.values() for nest in nests}:
        block.ops = [calls.get(op, op) for op in block.ops]
    return groups if calls else None


def _candidates(block: Block, runs_once: bool) -> Iterator[tuple[Block, Loop]]:
    """Rare blocks are left alone, since one with a call is not compiled late."""
    nests = [op for op in block.ops if isinstance(op, Loop) and op.fused]
    if runs_once or len(nests) >= MANY:
        yield from ((block, loop) for loop in nests)
    for op in block.ops:
        if isinstance(op, Loop) and not op.fused or isinstance(op, If) and not (op.either or op.likely):
            for inner in op.blocks:
                yield from _candidates(inner, runs_once and isinstance(op, If))


def _describe(block: Block, loop: Loop, setting: Setting) -> tuple[Hashable, _Nest] | None:
    """A key that is equal for nests that are alike. None if a kernel would lack something that is known here."""
    aliases, ops = setting.aliases, list(within(loop))
    if not all(isinstance(op, Loop | Access | Map) and not may_fail(op, aliases) for op in ops):
        return None
    names = {value: k for k, value in enumerate(definitions(loop.body))}
    inputs, numbers, parts = [], list[tuple[Op, int]](), []

    def name(value: Value) -> Hashable:
        if isinstance(value, Constant):
            return identity(value)
        if value not in names:
            names[value] = len(names)
            inputs.append(value)
        return names[value], value.type

    for op in ops:
        # An exponent decides how a power is computed.
        varies = not is_map(op, "power")
        own = [k for k, arg in enumerate(op.args) if varies and isinstance(arg, Constant) and _is_real(arg)]
        numbers += [(op, k) for k in own]
        args = tuple(arg.type if k in own else name(arg) for k, arg in enumerate(op.args))
        blocks = tuple((len(inner.ops), *map(name, inner.yields)) for inner in op.blocks)
        parts.append((type(op), *op.attributes().items(), args, tuple(value.type for value in op.results), blocks))
    arrays = [value for value in inputs if value.is_array and value.ndim]
    if any(dense_axis(array) != array.ndim - 1 or setting.shapes(array)[-1] is not None for array in arrays):
        return None
    changed = {target for op in ops for target in op.writes()}
    if any(aliases.of(target) in setting.self_overlapping for target in changed):
        return None
    written = tuple(k for k, value in enumerate(inputs) if value in changed)
    classes = list(map(aliases.of, inputs))
    overlaps = tuple(tuple(k for k, other in enumerate(classes) if other is classes[place]) for place in written)
    return (*parts, overlaps), _Nest(block, loop, inputs, numbers, written, overlaps)


def _is_real(value: Value) -> bool:
    return value.is_scalar and value.dtype.kind == "f"


def _share(nests: list[_Nest], calls: dict[Op, Op]) -> Function:
    """Make the kernel of some nests that are alike, and a call for each. Constants that differ become parameters."""
    first = nests[0]
    numbers = [[op.args[k] for op, k in nest.numbers] for nest in nests]
    differing = [place for place, uses in enumerate(zip(*numbers)) if len(set(map(identity, uses))) > 1]
    mapping = {value: value.like() for value in first.inputs}
    params = list(mapping.values())
    for place in differing:
        op, k = first.numbers[place]
        op.args[k] = Value(op.args[k].type)
        params.append(op.args[k])
    loop = clone_op(first.loop, mapping)
    kernel = Function("nest", Block(params, [loop], list(loop.results)))
    for nest, own in zip(nests, numbers):
        args, old = [*nest.inputs, *(own[place] for place in differing)], nest.loop
        calls[old] = Call(
            args, results=old.results, position=old.position, callee=kernel, kernel=True, written=nest.written
        )
    return kernel

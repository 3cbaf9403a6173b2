"""Rewriting and copying blocks, replacing values, and finding what a block uses."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

from adjoint.ir.builder import Builder
from adjoint.ir.nodes import AnyOp, Block, Constant, Function, Op, Value
from adjoint.ir.operations import Invocation


def rewrite(block: Block, builder: Builder | None = None) -> Iterator[tuple[Builder, Op]]:
    """Empty a block, and give each of its operations with a builder that emits in its place, at its position.

    An operation stays only if the loop's body passes it to `builder.keep`. The loop must run to its end.
    """
    builder = builder or Builder()
    ops, block.ops = block.ops, []
    with builder.inside(block):
        for op in ops:
            builder.position = op.position
            yield builder, op


def rewrite_program(entry: Function) -> Iterator[tuple[Builder, Op]]:
    """`rewrite` each block that a function reaches now, outer blocks first."""
    for block in list(entry.blocks()):
        yield from rewrite(block)


def clone_op(op: AnyOp, mapping: dict[Value, Value]) -> AnyOp:
    """Copy an operation with new results, which `mapping` gains."""
    args = [mapping.get(arg, arg) for arg in op.args]
    blocks = [clone_block(block, mapping) for block in op.blocks]
    results = [result.like() for result in op.results]
    mapping.update(zip(op.results, results))
    return op.with_operands(args, results, blocks)


def clone_block(block: Block, mapping: dict[Value, Value]) -> Block:
    params = [param.like() for param in block.params]
    mapping.update(zip(block.params, params))
    ops = [clone_op(op, mapping) for op in block.ops]
    return Block(params, ops, [mapping.get(value, value) for value in block.yields])


def splice(block: Block, args: Iterable[Value], into: Block) -> list[Value]:
    """Append a copy of `block`, applied to `args`, and give what it yields."""
    mapping = dict(zip(block.params, args, strict=True))
    into.ops.extend([clone_op(op, mapping) for op in block.ops])
    return [mapping.get(value, value) for value in block.yields]


def clone_program(entry: Function, mapping: dict[Value, Value] | None = None) -> Function:
    """Copy a function and all that it reaches; `mapping` gains the copy of each value."""
    mapping = {} if mapping is None else mapping
    copies = {old: replace(old, body=clone_block(old.body, mapping)) for old in entry.reachable()}
    for copy in copies.values():
        for op in copy.body.walk():
            if isinstance(op, Invocation):
                op.callee = copies[op.callee]
    return copies[entry]


def resolve(value: Value, mapping: Mapping[Value, Value]) -> Value:
    """The end of a chain of replacements."""
    while value in mapping:
        value = mapping[value]
    return value


def substitute(block: Block, mapping: Mapping[Value, Value]) -> None:
    """Replace uses, following chains of replacements."""
    if mapping:
        for inner in block.nested():
            inner.yields = [resolve(value, mapping) for value in inner.yields]
            for op in inner.ops:
                op.args = [resolve(arg, mapping) for arg in op.args]


def substitute_program(entry: Function, mapping: Mapping[Value, Value]) -> None:
    """Replace uses in a function and in all that it reaches."""
    for function in entry.reachable():
        substitute(function.body, mapping)


def uses(block: Block) -> Iterator[Value]:
    """Each use of a value in a block, nested ones included."""
    for inner in block.nested():
        for op in inner.ops:
            yield from op.args
        yield from inner.yields


def use_counts(block: Block) -> Counter[Value]:
    return Counter(uses(block))


def definitions(block: Block) -> Iterator[Value]:
    for inner in block.nested():
        yield from inner.params
        for op in inner.ops:
            yield from op.results


def free_values(block: Block) -> list[Value]:
    """The values that a block takes from around it, in order of first use."""
    defined = set(definitions(block))
    return [value for value in dict.fromkeys(uses(block)) if value not in defined and not isinstance(value, Constant)]


def operands(op: Op) -> list[Value]:
    """All that an operation uses from outside itself."""
    return [*op.args, *(value for block in op.blocks for value in free_values(block))]


def within(op: Op) -> Iterator[Op]:
    """An operation and those nested in it."""
    yield op
    for block in op.blocks:
        yield from block.walk()

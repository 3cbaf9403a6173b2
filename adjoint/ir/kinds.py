"""Every kind of typed operation, with its operands and its effects.

Array operations mean what they mean in NumPy: indices may be negative and operands broadcast. An operation with the
attribute `checked` may raise; without it, an earlier operation has shown that it cannot.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum

from adjoint.ir.nodes import Op, Value


class Effect(Enum):
    NONE = "looks at no memory"
    VIEW = "gives another view of its first operand's buffer"
    FRESH = "gives new memory"
    READ = "reads its array operands; an array result is new memory"
    WRITE = "changes its first operand and reads the others"
    REGION = "does what its blocks do"
    ANY = "may do anything that its attributes do not rule out"


@dataclass(frozen=True, slots=True)
class Kind:
    effect: Effect
    operands: str


KINDS = {
    "map": Kind(Effect.READ, "scalars and arrays, to which the elementwise function `name` applies"),
    "reduce": Kind(Effect.READ, "an array, reduced by `name` over `axes`; these stay with length 1 if `keepdims`"),
    "sum_to": Kind(Effect.READ, "an array, then the shape from which it was broadcast"),
    "primitive": Kind(Effect.READ, "the arguments of the pure array function `name`, which also takes `options`"),
    "copy": Kind(Effect.READ, "an array; the copy is in C order, or has the same strides if `mirror`"),
    "load": Kind(Effect.READ, "an array, then an index for each axis"),
    "dim": Kind(Effect.NONE, "an array, whose length along `axis` it gives"),
    "stride": Kind(Effect.NONE, "an array, whose step in elements along `axis` it gives"),
    "address": Kind(Effect.NONE, "an array, the address of whose first element it gives"),
    "viewable": Kind(Effect.NONE, "an array, then a shape that it may be able to take without a copy"),
    "alloc": Kind(Effect.FRESH, "a shape; the elements are 0 if `zero`"),
    "mirror": Kind(Effect.FRESH, "an array; gives zeros with its shape and, unless it overlaps itself, its strides"),
    "view": Kind(Effect.VIEW, "an array, then the integers that the pattern `index` takes"),
    "transpose": Kind(Effect.VIEW, "an array, whose axes go in the order `axes`"),
    "reshape": Kind(Effect.VIEW, "an array, then a shape; it copies as NumPy does, unless a `view` or `dense`"),
    "broadcast": Kind(Effect.VIEW, "an array or a scalar, then a shape"),
    "part": Kind(Effect.VIEW, "a complex array, whose real part it gives, or the imaginary if `imag`"),
    "diagonal": Kind(Effect.VIEW, "an array, whose last two axes become one"),
    "detach": Kind(Effect.VIEW, "an array; Python sees the result as a buffer of its own"),
    "store": Kind(Effect.WRITE, "an array, an index for each axis, a scalar"),
    "increment": Kind(Effect.WRITE, "an array, an index for each axis, a scalar to add"),
    "assign": Kind(Effect.WRITE, "an array, then an array or scalar that broadcasts to it"),
    "accumulate": Kind(Effect.WRITE, "an array, then what to add to it, summed down to its shape if `sums`"),
    "shuffle": Kind(
        Effect.NONE, "scalars and vectors; each lane of the result is one of `picks`, an operand and its lane"
    ),
    "any": Kind(Effect.NONE, "a vector of booleans"),
    "stack": Kind(Effect.FRESH, "nothing; the pops of a `tape` are in regions that mirror those of its pushes"),
    "stack_copy": Kind(Effect.READ, "a stack"),
    "stack_add": Kind(Effect.WRITE, "a stack of scalars, then one to empty into it; an empty one counts as zeros"),
    "stack_size": Kind(Effect.READ, "a stack, whose number of items it gives"),
    "push": Kind(Effect.WRITE, "a stack and an item"),
    "pop": Kind(Effect.WRITE, "a stack"),
    "reserve": Kind(Effect.WRITE, "a stack of scalars and a count; gives a view of that many new items"),
    "release": Kind(Effect.WRITE, "a stack of scalars and a count; pops that many items and gives a view of them"),
    "box": Kind(Effect.NONE, "a typed value; a scalar becomes Python's own if `weak`, and a new object if `unique`"),
    "unbox": Kind(Effect.NONE, "an object that holds a value of the result's type"),
    "foreign": Kind(Effect.ANY, "a callable, then its arguments, the last of which are `keywords`; see `Role`"),
    "dynamic": Kind(Effect.ANY, "a shadow table for each of `levels`, then a callable and its arguments, all objects"),
    "raise": Kind(Effect.ANY, "an exception, or a callable that makes one and its arguments; nothing for `Retry`"),
    "call": Kind(Effect.ANY, "the arguments of `callee`; a `kernel` keeps none, and changes only those in `writes`"),
    "derive": Kind(Effect.ANY, "the arguments of `callee`, then what the derivative that `request` describes takes"),
    "checkpoint": Kind(Effect.ANY, "how many snapshots of the loop around it reverse mode keeps; 0 for a default"),
    "read": Kind(Effect.READ, "in a draft sweep only: an array of the primal, whose old contents it gives"),
    "undo": Kind(Effect.NONE, "in a draft sweep only: nothing; it marks where a write could be taken back"),
    "if": Kind(Effect.REGION, "a condition; both blocks yield the results"),
    "loop": Kind(
        Effect.REGION,
        "start, stop, step, whether to begin, the carried values; its block takes the index and the carried values, "
        "and yields whether to go on and the carried values",
    ),
    "chunks": Kind(
        Effect.ANY,
        "in native code only: whether to split a `prange` loop, its start, stop and step, its carried values, what "
        "later chunks have in their place, whether each twin is needed, then the `private` arrays and stacks; its "
        "block takes a chunk's start, stop, carried values and own arrays and stacks, and yields the carried values",
    ),
    "block": Kind(Effect.REGION, "nothing; an `exit` with the same `label` leaves it early"),
    "exit": Kind(Effect.ANY, "the results of the block named `label`"),
}

# A `while` loop counts up to this.
FOREVER = 2**63 - 1


class Role(Enum):
    """What a foreign call does with the derivatives of its arguments."""

    DISCARDS = "only looks: comparisons, searches, printing; no derivative goes on"
    COMPUTES = "computes new numbers by no known rule, so its result must not be active"
    FORMATS = "makes text, which must never become a number again"
    MOVES = "moves references between objects, and leaves numbers and buffers as they are"
    SHADOWS = "keeps a shadow table; to every other derivative that is moving references"


@dataclass(frozen=True, slots=True)
class Request:
    """The derivative that a `derive` operation takes of its callee.

    The callee's first `inputs` parameters are active, and so are its last `outputs` results. After the callee's
    arguments come, and after its results come, for each of `width` lanes:

        forward   a tangent for each input      a tangent for each output
        reverse   a seed for each output        a cotangent for each input
        split     nothing                       a pullback, which maps seeds to cotangents (one lane only)
        batch     a copy of each input          a copy of each output (the callee is one lane of a derivative)

    If `shared`, inputs that overlap in memory have derivatives that overlap in the same way.
    """

    mode: str
    inputs: int
    outputs: int
    width: int = 1
    shared: bool = False
    # How many derivatives are around the callee, this one included.
    level: int = 0


def effect(op: Op) -> Effect:
    return KINDS[op.kind].effect


def reads(op: Op) -> list[Value]:
    """The operands whose contents this operation reads."""
    kind = effect(op)
    if op.kind == "reshape" and not (op.attrs.get("view") or op.attrs.get("dense")):
        return op.args[:1]
    if kind in (Effect.READ, Effect.ANY, Effect.WRITE):
        args = op.args[1:] if op.kind in ("store", "assign") else op.args[:1] if op.kind == "push" else op.args
        return [arg for arg in args if not arg.is_scalar]
    return []


def writes(op: Op) -> list[Value]:
    """The operands whose contents this operation changes. Calls and regions count through what is in them."""
    if effect(op) is Effect.WRITE:
        return op.args[:1]
    if op.kind in ("foreign", "call"):
        return [op.args[k] for k in op.attrs.get("writes", ())]
    return op.args if op.kind == "dynamic" else []


def is_removable(op: Op) -> bool:
    """Whether nobody could tell that this operation was left out, if its results go unused."""
    if op.attrs.get("checked"):
        return False
    if op.kind == "foreign":
        return bool(op.attrs.get("pure"))
    return effect(op) in (Effect.NONE, Effect.VIEW, Effect.FRESH, Effect.READ)


def flows(op: Op) -> Iterator[tuple[Value, Value]]:
    """The pairs (source, target) of values that a region or a call passes on unchanged."""
    if op.kind == "if":
        for block in op.blocks:
            yield from zip(block.yields, op.results)
    elif op.kind == "loop":
        [body] = op.blocks
        for start, param, end, result in zip(op.args[4:], body.params[1:], body.yields[1:], op.results):
            yield from ((start, param), (end, param), (param, result))
    elif op.kind == "chunks":
        yield from zip(op.args[len(op.args) - op.attrs["private"] :], op.blocks[0].params[2 + len(op.results) :])
    elif op.kind in ("call", "derive") and "kernel" not in op.attrs:
        body = op.attrs["callee"].body
        yield from zip(op.args, body.params)
        yield from zip(body.yields, op.results)

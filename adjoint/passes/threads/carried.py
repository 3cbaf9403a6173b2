"""Works out how the scalars that a `prange` loop carries can be computed a chunk at a time.

loop %i, %total = %s             each later chunk starts from 0, and the chunks' results are added
  yield add %total, %x
loop %i, %seen = %f              each chunk starts from all zeros and, in a second carried value, from all ones:
  yield bitwise_or %seen, %c       that shows which bits it sets and which it clears
"""

from __future__ import annotations

import math
from collections import defaultdict
from typing import Any

import numpy as np

from adjoint.ir.builder import scalar
from adjoint.ir.elementwise import Name
from adjoint.ir.nodes import Block, Op, Value
from adjoint.ir.operations import If, Loop, Map, is_map
from adjoint.ir.rewrite import clone_op, definitions, rewrite, use_counts
from adjoint.passes.threads.accesses import ends_by_raising
from adjoint.support.immutable import immutable

# The function that combines partial results, for each function that may update a reduction.
_COMBINED_BY: dict[Name, Name] = {"add": "add", "subtract": "add", "maximum": "maximum", "minimum": "minimum"}

# The values through which a parameter becomes its update. With each come the values of which it is a choice.
Chain = dict[Value, list[Value]]


@immutable
class Carried:
    # What the chunks after the first begin with.
    start: Value
    # The function that combines the chunks' results; or the place of the carried value that computes the same bits
    # from all ones; or None if the last chunk's result counts.
    combine: Name | int | None = None
    checks_overflow: bool = False


def carried_values(loop: Loop) -> list[Carried] | None:
    """None if one iteration needs a value from another. Otherwise the loop may have gained carried values."""
    body, found, flags = loop.body, [], dict[Value, Chain]()
    inner, counts = set(definitions(body)), use_counts(body)
    arithmetic, bitwise = _Chains(body, *_COMBINED_BY), _Chains(body, "bitwise_and", "bitwise_or")
    for initial, param, end in zip(loop.carried, loop.params, loop.updated):
        if not param.is_scalar:
            return None
        if not counts[param] or end is param:
            found.append(Carried(initial))
        elif end not in inner:
            found.append(Carried(end))
        elif reduction := _reduction(param, arithmetic.between(param, end) or {}):
            found.append(reduction)
        elif param.dtype.kind in "biu" and (chain := bitwise.between(param, end)):
            found.append(Carried(scalar(0, param.dtype), len(loop.results) + len(flags)))
            flags[param] = chain
        else:
            return None
    if flags:
        _duplicate(loop, {value for chain in flags.values() for value in chain}, {})
    return found + [Carried(scalar(~param.dtype.type(0), param.dtype)) for param in flags]


class _Chains:
    """How values pass through regions, choices and the functions `names` in a loop's body."""

    def __init__(self, body: Block, *names: Name) -> None:
        self.counts = use_counts(body)
        self.sources: dict[Value, list[Value]] = defaultdict(list)
        self.users: dict[Value, list[Value]] = defaultdict(list)
        for op in body.walk():
            dead_ends = filter(ends_by_raising, op.blocks) if isinstance(op, If) else ()
            unreached = {pair for block in dead_ends for pair in zip(block.yields, op.results)}
            for source, target in op.flows() if op.blocks else ():
                self.users[source].append(target)
                self.sources[target] += [source] * ((source, target) not in unreached)
            if is_map(op, "where", *names):
                for arg in op.args[1:] if op.name == "where" else op.args[:1] if op.name == "subtract" else op.args:
                    self.users[arg].append(op.result)
                self.sources[op.result] += op.args[1:] if op.name == "where" else ()

    def between(self, param: Value, end: Value) -> Chain | None:
        """The values that come from a parameter, if they have no other use than to give `end`."""
        chain, pending = {param: self.sources[param]}, [param]
        for value in pending:
            # An inner loop's parameter passes to its result without being used.
            passed = value.op is None and value is not param
            if self.counts[value] + passed != len(self.users[value]) + (value is end):
                return None
            new = {user: self.sources[user] for user in self.users[value] if user not in chain}
            chain.update(new)
            pending += new
        return chain if end in chain else None


def _reduction(param: Value, chain: Chain) -> Carried | None:
    """A chain is a reduction if one function updates it, and the parameter reaches its end once on every path."""
    updates = [value.op for value in chain if is_map(value.op, *_COMBINED_BY)]
    names = {_COMBINED_BY[op.name] for op in updates}
    if len(names) != 1 or any(source not in chain for sources in chain.values() for source in sources):
        return None
    if any(sum(arg in chain for arg in op.args) != 1 for op in updates):
        return None
    [name] = names
    return Carried(scalar(_neutral(name, param.dtype), param.dtype), name, any(op.checks_overflow for op in updates))


def _neutral(combine: Name, dtype: np.dtype[Any]) -> Any:
    if dtype.kind == "b" or combine == "add":
        return combine == "minimum"
    limits = (-math.inf, math.inf) if dtype.kind == "f" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return limits[combine == "minimum"]


def _duplicate(region: Op, values: set[Value], copies: dict[Value, Value]) -> None:
    """Have a loop or a branch compute some values a second time, in new carried values and results."""
    if isinstance(region, Loop):
        starts, params = region.carried, region.params
        places = [k for k, param in enumerate(params) if param in values]
        region.carried = [*starts, *(copies.get(starts[k], starts[k]) for k in places)]
        region.params = [*params, *(copies.setdefault(params[k], params[k].like()) for k in places)]
    else:
        places = [k for k, result in enumerate(region.results) if result in values]
    for block in region.blocks:
        for builder, op in rewrite(block):
            builder.keep(op)
            if op.blocks:
                _duplicate(op, values, copies)
            elif isinstance(op, Map) and op.result in values:
                builder.keep(clone_op(op, copies))
        ends = region.updated if isinstance(region, Loop) else block.yields
        block.yields = block.yields + [copies.get(ends[k], ends[k]) for k in places]
    for k in places:
        copies[region.results[k]] = region.add_result(region.results[k].like())

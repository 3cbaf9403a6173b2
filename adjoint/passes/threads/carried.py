"""How the scalars that a loop carries can be computed a chunk at a time."""

from __future__ import annotations

import math
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np

from adjoint.ir.builder import scalar
from adjoint.ir.kinds import flows
from adjoint.ir.nodes import Block, Op, Value
from adjoint.ir.rewrite import clone_op, definitions, use_counts

# The function that combines partial results, for each function that may update a reduction.
_COMBINED_BY = {"add": "add", "subtract": "add", "maximum": "maximum", "minimum": "minimum"}
_BITWISE = "bitwise_and", "bitwise_or"

Chain = dict[Value, list[Value]]


@dataclass(frozen=True, slots=True)
class Carried:
    """Chunks after the first begin with `start`. Their results are combined by a function, or else the last counts.

    Flags, and the tags that tell Python's numbers from NumPy's, have bits that each trip sets, clears or leaves.
    A chunk computes those from all zeros and from all ones; `combine` is where the second is among the carried values.
    """

    start: Value
    combine: str | int | None = None
    # Whether combining raises on overflow.
    exact: bool = False


def carried_values(loop: Op) -> list[Carried] | None:
    """None if one trip needs a value from another. Otherwise the loop may have gained carried values."""
    [body], found, flags = loop.blocks, [], dict[Value, Chain]()
    inner, counts = set(definitions(body)), use_counts(body)
    arithmetic, bitwise = _Chains(body, tuple(_COMBINED_BY)), _Chains(body, _BITWISE)
    for initial, param, end in zip(loop.args[4:], body.params[1:], body.yields[1:]):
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
        _repeat_chain(loop, {value: sources for chain in flags.values() for value, sources in chain.items()}, {})
    return found + [Carried(scalar(~param.dtype.type(0), param.dtype)) for param in flags]


class _Chains:
    """How values pass through regions, choices and the functions `names` in a loop's body."""

    def __init__(self, body: Block, names: tuple[str, ...]) -> None:
        self.counts = use_counts(body)
        self.sources: dict[Value, list[Value]] = defaultdict(list)
        self.users: dict[Value, list[Value]] = defaultdict(list)
        for op in body.walk():
            dead_ends = [b for b in op.blocks if op.kind == "if" and b.ops and b.ops[-1].kind == "raise"]
            unreached = {pair for block in dead_ends for pair in zip(block.yields, op.results)}
            for source, target in flows(op) if op.blocks else ():
                self.users[source].append(target)
                self.sources[target] += [source] * ((source, target) not in unreached)
            if op.kind == "map" and "function" not in op.attrs and op.name in (*names, "where"):
                for arg in op.args[op.name == "where" : 1 if op.name == "subtract" else None]:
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
    """A value that one function updates, and that reaches its end exactly once on every path."""
    updates = [value.op for value in chain if value.op and value.op.name in _COMBINED_BY]
    names = {_COMBINED_BY[op.name] for op in updates}
    if len(names) != 1 or any(source not in chain for sources in chain.values() for source in sources):
        return None
    if any(sum(arg in chain for arg in op.args) != 1 for op in updates):
        return None
    [name] = names
    return Carried(scalar(_neutral(name, param.dtype), param.dtype), name, any("exact" in op.attrs for op in updates))


def _neutral(combine: str, dtype: np.dtype[Any]) -> Any:
    if dtype.kind == "b" or combine == "add":
        return combine == "minimum"
    limits = (-math.inf, math.inf) if dtype.kind == "f" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return limits[combine == "minimum"]


def _repeat_chain(region: Op, chain: Chain, copies: dict[Value, Value]) -> None:
    """Have a loop or a branch compute the values of a chain a second time."""
    skip, first = region.kind == "loop", region.blocks[0]
    places = [k for k, value in enumerate(first.params[1:] if skip else region.results) if value in chain]
    for k in places if skip else ():
        region.args.append(copies.get(region.args[k + 4], region.args[k + 4]))
        first.params.append(copies.setdefault(first.params[k + 1], first.params[k + 1].like()))
    for block in region.blocks:
        ops, block.ops = block.ops, []
        for op in ops:
            block.ops.append(op)
            if op.blocks:
                _repeat_chain(op, chain, copies)
            elif op.kind == "map" and op.result in chain:
                block.ops.append(clone_op(op, copies))
        block.yields = block.yields + [copies.get(block.yields[k + skip], block.yields[k + skip]) for k in places]
    for k in places:
        copies[region.results[k]] = region.add_result(region.results[k].like())

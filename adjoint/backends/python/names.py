"""Gives each value a Python variable, by liveness analysis. Values share one only if they are never live together.

Sets of values are the bits of an integer, since a function may have thousands.
"""

from __future__ import annotations

import builtins
import itertools
import keyword
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from adjoint.backends.python.folding import evaluated, folded_values
from adjoint.ir import operations as ops
from adjoint.ir.nodes import Block, Function, Value
from adjoint.ir.rewrite import definitions, use_counts, uses

_RESERVED = frozenset({"_", "np", "constants", *keyword.kwlist, *vars(builtins)})
# How many of the oldest and of the newest variables with a name are tried for reuse; trying all takes quadratic time.
_TRIES = 8


def is_name(text: str) -> bool:
    """Whether text stays what it is when Python reads it as a name."""
    return text.isidentifier() and not keyword.iskeyword(text) and unicodedata.is_normalized("NFKC", text)


def _spellings(wanted: str) -> Iterator[str]:
    numbered = (f"{wanted}_{number}" for number in itertools.count(2))
    return (name for name in itertools.chain([wanted], numbered) if name not in _RESERVED)


class Namespace:
    """The names in one module. No function has a variable that hides a name at the top level."""

    def __init__(self) -> None:
        self.top: set[str] = set()
        self.local: set[str] = set()

    def define(self, wanted: str) -> str:
        name = next(name for name in _spellings(wanted) if name not in self.top and name not in self.local)
        self.top.add(name)
        return name


@dataclass(slots=True, eq=False)
class _Variable:
    """Some values, and those that are needed at a moment when one of them is assigned."""

    members: int = 0
    conflicts: int = 0

    def absorb(self, other: _Variable) -> bool:
        if self.members & other.conflicts or self.conflicts & other.members:
            return False
        self.members |= other.members
        self.conflicts |= other.conflicts
        return True


class Names:
    def __init__(self, function: Function, namespace: Namespace, suggested: dict[Value, str]) -> None:
        self.counts = use_counts(function.body)
        self.folded = folded_values(function)
        self._namespace = namespace
        values = [value for value in definitions(function.body) if value not in self.folded]
        self._bits = {value: 1 << k for k, value in enumerate(values)}
        self._variables = {value: _Variable(bit) for value, bit in self._bits.items()}
        self._copies: list[tuple[Value, Value]] = []
        self._assign(function.params, self._live_before(function.body, 0, ()))
        self._merged: dict[Value, Value] = {}
        for op in function.body.walk():
            for param, result in zip(op.params, op.results) if isinstance(op, ops.Loop) else ():
                # A loop's results are its carried values as they stand at the end.
                self._merged[param] = result
                self._variables[result].members |= self._bits[param]
        for target, source in self._copies:
            target, source = self._root(target), self._root(source)
            if target is not source and self._variables[target].absorb(self._variables[source]):
                self._merged[source] = target
        self._wanted: dict[Value, str] = {}
        for value, name in [*((v, v.name) for v in values), *((v, suggested.get(v, "")) for v in values)]:
            if is_name(name):
                self._wanted.setdefault(self._root(value), name)
        self._holders: dict[str, _Variable] = defaultdict(_Variable)
        self._spelt: dict[str, tuple[list[str], Iterator[str]]] = {}
        self._names: dict[Value, str] = {}

    def _root(self, value: Value) -> Value:
        while value in self._merged:
            value = self._merged[value]
        return value

    def _needed(self, values: Iterable[Value]) -> int:
        return sum({self._bits.get(value, 0) for value in evaluated(values, self.folded)})

    def _assign(self, targets: Sequence[Value], live: int, sources: Sequence[Value] = ()) -> int:
        """Note an assignment to all of `targets` at once, after which `live` is needed. Give what is needed before."""
        assigned = self._needed(targets)
        for target, source in itertools.zip_longest(targets, sources):
            # A copy may share its source's variable even if both are needed later: they are equal.
            same = self._bits[target] | self._bits.get(source, 0) & ~assigned
            self._variables[target].conflicts |= (live | assigned) & ~same
            if source in self._bits:
                self._copies.append((target, source))
        return live & ~assigned | self._needed(sources)

    def _live_before(self, block: Block, live: int, targets: Sequence[Value]) -> int:
        """Walk backwards through a block whose last yields are assigned to `targets`."""
        live = self._assign(targets, live, block.yields[len(block.yields) - len(targets) :] if targets else ())
        live |= self._needed(block.yields)
        for op in reversed(block.ops):
            if isinstance(op, ops.If):
                then, otherwise = (self._live_before(arm, live, op.results) for arm in op.blocks)
                live = then | otherwise | self._needed(op.args)
            elif isinstance(op, ops.Loop):
                live = self._live_before_loop(op, live)
            elif not (len(op.results) == 1 and op.result in self.folded):
                live = self._assign(op.results, live) | self._needed(op.args)
        return live

    def _live_before_loop(self, op: ops.Loop, live: int) -> int:
        body = op.body
        inside = sum(self._bits.get(value, 0) for value in definitions(body))
        live |= self._needed(uses(body)) & ~inside
        self._live_before(body, live, op.results)
        self._assign([op.index], live | self._needed([*op.results, *body.params]))
        # The bounds are read after the carried variables get their first values.
        return self._assign(op.results, live | self._needed([*op.bounds, op.begins]), op.carried)

    def _spell(self, wanted: str, variable: _Variable) -> str:
        if wanted not in self._spelt:
            self._spelt[wanted] = [], _spellings(wanted)
        used, unused = self._spelt[wanted]
        for name in itertools.chain(used[:_TRIES], used[_TRIES:][-_TRIES:], unused):
            if name not in self._namespace.top and self._holders[name].absorb(variable):
                break
        if name not in used:
            used.append(name)
        self._namespace.local.add(name)
        return name

    def fresh(self, wanted: str) -> str:
        """A variable that no value shares."""
        return self._spell(wanted, _Variable(-1, -1))

    def __getitem__(self, value: Value) -> str:
        root = self._root(value)
        if root not in self._names:
            self._names[root] = self._spell(self._wanted.get(root, "t"), self._variables[root])
        return self._names[root]


def suggest_names(entry: Function) -> dict[Value, str]:
    """Names for values that have none, from what they are called on the other side of a call."""
    names: dict[Value, str] = {}
    for call in (op for op in entry.walk() if isinstance(op, ops.Call)):
        body = call.callee.body
        for arg, param in zip(call.args, body.params):
            if name := param.name or arg.name or names.get(arg):
                names[arg] = names[param] = name
        for k, (value, result) in enumerate(zip(body.yields, call.results)):
            is_length = isinstance(value.op, ops.Dim)
            if name := value.name or ("length" if is_length else "" if k else "result"):
                names[value] = names[result] = name
    return names

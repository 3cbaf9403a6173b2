"""The state of one attempt to specialize a call, which every part of the specializer is given as `cx`."""

from __future__ import annotations

import abc
import operator
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NoReturn

from adjoint.ir.builder import Builder
from adjoint.ir.nodes import Block, Value
from adjoint.ir.operations import DeriveMode
from adjoint.specialize.core import lattice
from adjoint.specialize.core.budget import Budget
from adjoint.specialize.core.columns import Columns
from adjoint.specialize.core.entry import Entry
from adjoint.specialize.core.facts import Facts
from adjoint.specialize.core.frames import Edge, Frame, Frames, Shared
from adjoint.specialize.core.protection import Protection
from adjoint.specialize.core.schema import Place, Schema
from adjoint.specialize.core.scopes import Scoped
from adjoint.specialize.core.signals import Decline
from adjoint.specialize.core.state import Heap
from adjoint.specialize.core.values import Abstract, Args, Const, Kwargs, Lazy, Ref, Row, Slot, Struct, as_typed
from adjoint.support.errors import UnsupportedError


class _Step:
    """A class, since a generator takes three times as long, and every operation of the program enters one."""

    __slots__ = ("cx", "outer")

    def __init__(self, cx: Context, *outer: Any) -> None:
        self.cx, self.outer = cx, outer

    def __enter__(self) -> None:
        pass

    def __exit__(self, *error: object) -> None:
        self.cx._path, self.cx._count, self.cx.position = self.outer


@dataclass(slots=True)
class Nesting(Scoped):
    """The derivatives and the custom rules around a point of the program."""

    # The modes of the derivatives, outermost first, that custom rules have to serve.
    levels: tuple[DeriveMode, ...] = ()
    # An entry for each rule that this point is in. One function means something else under each.
    rules: tuple[Any, ...] = ()
    # The argument for each parameter of a differentiated function, and those parameters that are in C order.
    arguments: dict[Value, Value] = field(default_factory=dict)
    contiguous: set[Value] = field(default_factory=set)
    # The specializations that calls here may share, or None if they may not. A transform rewrites all the functions
    # that a derivative, a checkpointed loop or a parallel loop reaches, so each of those has a table of its own.
    shared: dict[Any, list[Shared]] | None = field(default_factory=dict)

    def outside(self, value: Value) -> Value:
        """What the parameter of a differentiated function stands for, outside all derivatives."""
        while value in self.arguments:
            value = self.arguments[value]
        return value

    def apart(self) -> dict[Any, list[Shared]] | None:
        """The value of `shared` for a region that needs a table of its own."""
        return None if self.shared is None else {}


class Context(Builder, Scoped, abc.ABC):
    """Emits typed IR. The abstract methods are the evaluator's, through which the lower layers call back into it."""

    def __init__(self, facts: Facts, budget: Budget, unbounded: bool = False) -> None:
        super().__init__()
        self.facts, self.budget, self.entry = facts, budget, Entry(facts)
        self.frames, self.heap, self.nesting = Frames(), Heap(self.entry), Nesting()
        # Whether the back end has all of Python's numbers, so that `**` may leave the reals.
        self.unbounded = unbounded
        # What each loop carries, by its site. It saves inner loops from finding that out on each pass of outer ones.
        self.loops: dict[int, dict[Slot, lattice.ValueType]] = {}
        self.protection = Protection()
        # The arrays that the program has made, and that have the strides which NumPy would give them.
        self.laid_out_exactly: set[Value] = set()
        # For the result of a function of NumPy's: the operands whose order in memory NumPy may give it.
        self.laid_out_after: dict[Value, list[Value]] = {}
        self.columns = Columns()
        # The sites of objects and calls, about which a later fact may turn up, numbered as they are first reached.
        self.reached: dict[int, int] = {}
        self._path, self._count = 0, 0

    @abc.abstractmethod
    def call(self, function: Abstract, args: Args, kwargs: Kwargs | None = None, user_rules: bool = True) -> Abstract:
        """Compile a call in the first way that does not decline."""

    @abc.abstractmethod
    def call_source(self, closure: Struct, args: Args, kwargs: Kwargs) -> Abstract:
        """Compile a call from the function's own source."""

    @abc.abstractmethod
    def call_definition(self, definition: Any, args: Args, kwargs: Kwargs) -> Abstract:
        """Compile a call of a function of the library."""

    @abc.abstractmethod
    def inline(self, frame: Frame, body: Block, bound: Kwargs, *params: Abstract) -> Abstract:
        """Run untyped IR in a new frame, with the variables `bound` and the block's `params`."""

    @abc.abstractmethod
    def as_object(self, value: Abstract) -> Value:
        """A value as a real Python object. A virtual mutable one escapes."""

    @abc.abstractmethod
    def new_row(self, content: Struct, place: Place) -> Row:
        """A new object in a pool."""

    @property
    def has_pools(self) -> bool:
        return self.facts.schema is not None

    @property
    def schema(self) -> Schema:
        assert self.facts.schema is not None
        return self.facts.schema

    def invoke(self, function: Any, /, *args: Abstract, **kwargs: Abstract) -> Abstract:
        """Call a function that is known now."""
        return self.call(Const(function), args, kwargs)

    def as_index(self, value: Abstract) -> Value:
        typed = as_typed(self.invoke(operator.index, value))
        assert typed is not None
        return typed.value

    @property
    def at_dynamic_entry(self) -> bool:
        """Whether this is the call of a dynamic operation itself. It is active, and nothing has run before it."""
        return self.facts.nested and not self.frames.stack

    def site(self, key: Any = None) -> int:
        """A number for this point of the program, the same on every attempt."""
        self._count += 1
        sites = self.facts.sites
        return sites.setdefault((self._path, self._count) if key is None else key, len(sites) + 1)

    def reach(self) -> int:
        """A site to which `rewinding` can go back."""
        self.reached.setdefault(site := self.site(), len(self.reached))
        return site

    def new_ref(self, cls: type) -> Ref:
        """The name of a virtual object that is made here. It has no contents yet."""
        ref = Ref(self.reach(), cls)
        self.heap.frozen.pop(ref, None)
        return ref

    def step(self, key: Any) -> _Step:
        """A context in which sites are numbered apart from those of every other step."""
        step, sites = _Step(self, self._path, self._count, self.position), self.facts.sites
        self._path, self._count = sites.setdefault((self._path, "step", key), len(sites) + 1), 0
        return step

    @contextmanager
    def at(self, edge: Edge) -> Iterator[None]:
        """Emit at the end of a path that has been left."""
        with self.inside(edge.block), self.heap.setting(state=edge.state):
            yield

    def savepoint(self) -> Callable[[], None]:
        """Give a function that takes back everything emitted from now on."""
        block, state, ops, edges = self.block, dict(self.heap.state), len(self.block.ops), len(self.frames.edges)

        def roll_back() -> None:
            self.block, self.heap.state = block, dict(state)
            del block.ops[ops:], self.frames.edges[edges:]

        return roll_back

    def contiguous(self) -> set[Value]:
        """The parameters, of the program or of a derivative in it, that are known to be in C order."""
        return {self.entry.params[k] for k in self.entry.contiguous} | self.nesting.contiguous

    def force(self, value: Abstract) -> Abstract:
        return self.entry.peek(value.path, value.sample) if isinstance(value, Lazy) else value

    def items(self, struct: Struct) -> list[Abstract]:
        return [self.force(item) for item in struct.items]

    def require_writable(self, ref: Ref) -> None:
        """An object escapes if it has been passed by value, or if a recursive function would have to return it."""
        is_outer = any(ref in one.circle.outer or ref in self.entry.origins for one in self.frames.recursions)
        if is_outer or ref in self.heap.frozen:
            self.heap.escape(ref)

    def unsupported(self, problem: str, advice: str = "") -> NoReturn:
        raise Decline(UnsupportedError(problem, advice, self.position))

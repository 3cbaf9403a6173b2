"""The calls that are being inlined around a point of the program, and the ways out of them."""

from __future__ import annotations

import types
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from adjoint.frontend.lower import Lowered
from adjoint.ir.nodes import Block, Function, Op, Value
from adjoint.specialize.core import lattice
from adjoint.specialize.core.scopes import Scoped
from adjoint.specialize.core.values import Abstract, State
from adjoint.support.immutable import immutable_object
from adjoint.support.ownership import Owner, owner_of, package_of
from adjoint.support.position import Position


@dataclass(slots=True, eq=False)
class Frame:
    """One inlined call."""

    site: int
    code: types.CodeType
    namespace: dict[str, Any]
    captured: frozenset[str]
    cells: dict[str, Abstract]
    signature: Any = None
    consumer: Callable[[Abstract], None] | None = None
    labels: dict[object, object] = field(default_factory=dict)
    owner: Owner = field(init=False)
    # The operation that is being read.
    op: Op | None = None

    def __post_init__(self) -> None:
        self.owner = owner_of(self.namespace)


@dataclass(slots=True, eq=False)
class Edge:
    """A path that ends in `block` and goes on after the region `label`."""

    label: object
    block: Block
    state: State
    value: Abstract


@immutable_object
class Catcher:
    """A `try` around this point. It is also the label of the edges to its handler."""

    classes: tuple[type, ...]


@dataclass(slots=True, eq=False)
class Circle:
    """A recursive function, and those that are defined with it; see `circles`."""

    # The state in which the first was called; and the table of shared functions there, or None if no others may join.
    outer: State
    region: object
    rules: tuple[Any, ...]
    # The latest definition of each member, from whose types the next one starts; and those that still hold.
    latest: dict[Any, Recursion] = field(default_factory=dict)
    defined: dict[Any, Recursion] = field(default_factory=dict)
    # Whether a member has widened, so that calls which are emitted already do not fit it.
    is_stale: bool = False


@dataclass(slots=True, eq=False)
class Recursion:
    """A call that recurs, and so becomes an IR function. Its types widen until its body fits them."""

    lowered: Lowered
    function: Function
    circle: Circle
    params: lattice.ValueType
    catching: bool
    result: lattice.ValueType | None = None


@immutable_object
class Shared:
    """A specialization that serves several calls, and the arrays that it writes, each with the place of a write."""

    function: Function
    params: lattice.ValueType
    result: lattice.ValueType
    writes: list[tuple[Value, Position | None]]


@dataclass(slots=True, eq=False)
class Frames(Scoped):
    # The function that the program calls. A derivative rule has none.
    root: Abstract | None = None
    stack: list[Frame] = field(default_factory=list)
    # The frame whose code is being read. In the body of a loop over a generator, that is not the last one.
    running: Frame | None = None
    catchers: list[Catcher] = field(default_factory=list)
    # The paths that have left a region which has yet to end.
    edges: list[Edge] = field(default_factory=list)
    # The recursive functions whose bodies are being compiled.
    recursions: list[Recursion] = field(default_factory=list)
    # The circles that are complete, and whose functions later calls may use.
    circles: list[Circle] = field(default_factory=list)
    # The parameters of the IR function around this point, of which nothing is known but their types.
    parameters: frozenset[Value] = frozenset()
    # Whether this point is on the path for one option of a `Choice`.
    is_splitting: bool = False
    # Whether this point is in an `except` clause of the program's.
    is_handling: bool = False
    # The variable or attribute for which an object is being made, where one operation makes several.
    label: str = ""

    @property
    def reader(self) -> Owner:
        """Whose code is being read."""
        return self.running.owner if self.running else Owner.ADJOINT

    def is_imported(self, namespace: dict[str, Any]) -> bool:
        """Whether code is of another package than the function that is being differentiated.

        Such code tends to handle many more cases than one call needs. The answer decides how it is compiled, and never
        what it computes.
        """
        if (owner := owner_of(namespace)) is not Owner.USER:
            return owner is Owner.PACKAGE
        home = next((frame.namespace for frame in self.stack if frame.owner is Owner.USER), namespace)
        return package_of(namespace) not in ("", package_of(home))

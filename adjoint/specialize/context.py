"""The state of one specialisation, and the signals that unwind it."""

from __future__ import annotations

import types
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NoReturn, TypeGuard

from adjoint.ir.builder import Builder
from adjoint.ir.nodes import Block, Value
from adjoint.specialize.values import UNBOUND, Abstract, Lazy, Ref, Struct
from adjoint.support.errors import AdjointError, UnsupportedError
from adjoint.support.ownership import Owner, owner_of

if TYPE_CHECKING:
    from adjoint.specialize.entry import Entry
    from adjoint.specialize.unrolling import Unrolling

# A variable of an inlined call, as (the call's site, name), or the contents of a virtual object.
Slot = tuple[int, str] | Ref
State = dict[Slot, Abstract]


class Unreachable(Exception):
    """The path being specialised has ended, in an exit or an exception."""


class Restart(Exception):
    """A new fact has made the code emitted so far wrong."""


class Decline(Exception):
    """The call being specialised cannot be compiled in this way; `reason` says why, if the user should know."""

    def __init__(self, reason: AdjointError | None = None) -> None:
        self.reason = reason


class Abandon(Exception):
    """Somebody else's function, inlined on trial, needs a dynamic operation."""


@dataclass(slots=True)
class Facts:
    """What earlier attempts found out. It only grows, so restarting ends."""

    sites: dict[Any, int] = field(default_factory=dict)
    # Sites whose objects have to exist at run time.
    heap: set[int] = field(default_factory=set)
    # Sites of packed lists, and the shapes of their items.
    packed: dict[int, Any] = field(default_factory=dict)
    # Sites of long lists from outside that cannot come in as arrays.
    unpacked: set[int] = field(default_factory=set)
    # The attributes of modules, classes and functions that the program assigns, as (identity of namespace, name).
    assigned: set[tuple[int, str]] = field(default_factory=set)
    # Sites of calls that failed their trial, and are left until they run.
    abandoned: set[int] = field(default_factory=set)
    # Sites of calls that recur.
    recursive: set[int] = field(default_factory=set)
    # Whether the program has dynamic operations, which can see and change globals and arguments.
    dynamic: bool = False
    # Whether the program is itself a dynamic operation, whose arguments carry derivatives by their identities.
    nested: bool = False
    # Set while the program is compiled for the sizes of its short arrays.
    unrolling: Unrolling | None = None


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
    labels: dict[str, object] = field(default_factory=dict)
    owner: Owner = field(init=False)

    def __post_init__(self) -> None:
        self.owner = owner_of(self.namespace)


def _package_of(namespace: dict[str, Any]) -> str:
    """The top-level package of a module; empty for a script, or a module that is in no package."""
    return str(getattr(namespace.get("__spec__"), "parent", "")).partition(".")[0]


@dataclass(slots=True, eq=False)
class Edge:
    """A path that ends in `block` and goes on after the region `label`."""

    label: object
    block: Block
    state: State
    value: Abstract


@dataclass(frozen=True, slots=True, eq=False)
class Catcher:
    classes: tuple[type, ...]


class _Step:
    """A class, since a generator takes three times as long, and every operation of the program enters one."""

    __slots__ = ("cx", "outer")

    def __init__(self, cx: Context, *outer: Any) -> None:
        self.cx, self.outer = cx, outer

    def __enter__(self) -> None:
        pass

    def __exit__(self, *error: object) -> None:
        self.cx._path, self.cx._count, self.cx.position = self.outer


class Context(Builder):
    def __init__(self, entry: Entry, facts: Facts, unbounded: bool = False) -> None:
        super().__init__()
        self.entry, self.facts = entry, facts
        # Whether the back end has all of Python's numbers, so that `**` may leave the reals.
        self.unbounded = unbounded
        self.state: State = {}
        self.frames: list[Frame] = []
        # The frame whose code is being read. In the body of a loop over a generator, that is not the last one.
        self.running: Frame | None = None
        self.edges: list[Edge] = []
        self.catchers: list[Catcher] = []
        self.recursions: list[Any] = []
        # What each loop carries, by its site. It saves inner loops from finding that out on each pass of outer ones.
        self.loops: dict[int, dict[Slot, Any]] = {}
        # The state in which the innermost loop was entered.
        self.before_loop: State = {}
        # Objects that were merged with others where paths met, and the sites of all that they may be.
        self.frozen: dict[Ref, frozenset[int]] = {}
        # The private copies that stand for active arguments, and their originals.
        self.originals: dict[Ref, Ref] = {}
        self.touched: set[Ref] = set()
        self.memo: dict[Any, Any] = {}
        self.root: Abstract | None = None
        # The modes of the derivatives around this point, outermost first, that rules of the user's have to serve.
        self.levels: tuple[str, ...] = ()
        # An entry for each such rule that this point is in. One function means something else under each.
        self.rules: tuple[Any, ...] = ()
        self.on_trial, self.trial_ends = False, float("inf")
        self._path, self._count = 0, 0

    def site(self, key: Any = None) -> int:
        """A number for this point of the program, the same on every attempt."""
        self._count += 1
        sites = self.facts.sites
        return sites.setdefault((self._path, self._count) if key is None else key, len(sites) + 1)

    def step(self, key: Any) -> _Step:
        """A context in which sites are numbered apart from those of every other step."""
        step, sites = _Step(self, self._path, self._count, self.position), self.facts.sites
        self._path, self._count = sites.setdefault((self._path, "step", key), len(sites) + 1), 0
        return step

    @contextmanager
    def setting(self, **values: Any) -> Iterator[None]:
        outer = {name: getattr(self, name) for name in values}
        vars(self).update(values)
        try:
            yield
        finally:
            vars(self).update(outer)

    def checkpoint(self) -> Callable[[], None]:
        """Give a function that takes back everything emitted from now on."""
        block, state, ops, edges = self.block, dict(self.state), len(self.block.ops), len(self.edges)

        def roll_back() -> None:
            self.block, self.state = block, dict(state)
            del block.ops[ops:], self.edges[edges:]

        return roll_back

    def is_imported(self, namespace: dict[str, Any]) -> bool:
        """Whether code is of another package than the function that is being differentiated.

        Such code tends to handle many more cases than one call needs. The answer decides how it is compiled, and never
        what it computes.
        """
        if (owner := owner_of(namespace)) is not Owner.USER:
            return owner is Owner.PACKAGE
        home = next((frame.namespace for frame in self.frames if frame.owner is Owner.USER), namespace)
        return _package_of(namespace) not in ("", _package_of(home))

    def contiguous(self) -> set[Value]:
        """The parameters, of the program or of a derivative in it, that are known to be in C order."""
        return {self.entry.params[k] for k in self.entry.contiguous} | self.memo.get("contiguous", set())

    def force(self, value: Abstract) -> Abstract:
        return self.entry.peek(value.path, value.sample) if isinstance(value, Lazy) else value

    def items(self, struct: Struct) -> list[Abstract]:
        return [self.force(item) for item in struct.items]

    def held(self, state: State, slot: Slot) -> Abstract | None:
        """What a slot holds in a state; None for the contents of an object that does not exist there."""
        if slot in state:
            return state[slot]
        return self.entry.contents(slot) if isinstance(slot, Ref) else UNBOUND

    def content(self, ref: Ref) -> Struct:
        """What an object holds, item by item. A packed list cannot say."""
        content = self.held(self.state, ref)
        if not isinstance(content, Struct) or self.is_packed(ref):
            self.escape(ref)
        self.touched.add(ref)
        return content

    def is_packed(self, value: Abstract) -> TypeGuard[Ref]:
        """Whether a value is a list in the form that `packing` describes."""
        if not isinstance(value, Ref) or value.cls is not list:
            return False
        content = self.held(self.state, value)
        return isinstance(content, Struct) and content.keys is not None

    def escape(self, ref: Ref) -> NoReturn:
        """Start again, with this object real from its creation."""
        if ref in self.entry.origins and self.is_packed(ref):
            self.facts.unpacked.add(ref.site)
        else:
            self.facts.heap.update(self.frozen.get(ref, [ref.site]))
        raise Restart

    def loosen(self, ref: Ref) -> NoReturn:
        """Start again, for an object whose layout only the run can tell. A list of the program's own is packed."""
        sites = self.frozen.get(ref, frozenset([ref.site]))
        outside = {other.site for other in (*self.originals, *self.entry.origins)}
        if ref.cls is not list or sites & outside or sites <= self.facts.packed.keys():
            self.escape(ref)
        self.facts.packed.update(dict.fromkeys(sites - self.facts.packed.keys()))
        raise Restart

    def unsupported(self, problem: str, advice: str = "") -> NoReturn:
        raise Decline(UnsupportedError(problem, advice, self.position))

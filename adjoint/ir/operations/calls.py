"""Calls of IR functions and of Python, derivatives, and the conversions between typed values and objects."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, StrEnum
from typing import Any

from adjoint.ir.nodes import Constant, Effect, Function, Op, Value, operation
from adjoint.ir.operations.base import Operand, Operands
from adjoint.ir.types import OBJECT


class DeriveMode(StrEnum):
    FORWARD = "forward"
    REVERSE = "reverse"
    SPLIT = "split"
    BATCH = "batch"


class Role(Enum):
    """What a foreign call does with the derivatives of its arguments."""

    DISCARDS = "only looks: comparisons, searches, printing; no derivative goes on"
    COMPUTES = "computes new numbers by no known rule, so its result must not be active"
    FORMATS = "makes text, which must never become a number again"
    MOVES = "moves references between objects, and leaves numbers and buffers as they are"
    SHADOWS = "keeps a shadow table; to every other derivative that is moving references"


@dataclass(frozen=True, slots=True)
class Request:
    """The derivative that a `Derive` operation takes of its callee.

    The callee's first `inputs` parameters are active, and so are its last `outputs` results. After the callee's
    arguments come, and after its results come, for each of `width` lanes:

        forward   a tangent for each input      a tangent for each output
        reverse   a seed for each output        a cotangent for each input
        split     nothing                       a pullback, which maps seeds to cotangents (one lane only)
        batch     a copy of each input          a copy of each output (the callee is one lane of a derivative)

    If `shared`, inputs that overlap in memory have derivatives that overlap in the same way.
    """

    mode: DeriveMode
    inputs: int
    outputs: int
    width: int = 1
    shared: bool = False
    # How many derivatives are around the callee, this one included.
    level: int = 0


@operation
class Invocation(Op):
    """`Call` or `Derive`. The first operands are the callee's arguments."""

    callee: Function

    def callees(self) -> Sequence[Function]:
        return (self.callee,)

    def flows(self) -> Iterator[tuple[Value, Value]]:
        yield from zip(self.args, self.callee.params)
        yield from zip(self.callee.body.yields, self.results)


@operation
class Call(Invocation):
    """Calls an IR function."""

    # The callee stands for several calls in the source, and is worth keeping as a function.
    shared: bool = False
    # The callee keeps none of its arguments, and changes only those at the places `written`.
    kernel: bool = False
    written: tuple[int, ...] = ()
    # Of a custom rule's code: it has been made to leave its arguments alone, and to give memory of its own.
    isolated: bool = False
    # For each of its results, the first place among the parameters and then the results that has the same memory.
    roots: tuple[int, ...] = ()
    # The level and mode of the derivative that has last checked it.
    examined: tuple[int, str] | None = None

    def writes(self) -> Sequence[Value]:
        return [self.args[place] for place in self.written]

    def flows(self) -> Iterator[tuple[Value, Value]]:
        return iter(()) if self.kernel else Invocation.flows(self)

    def is_well_typed(self) -> bool:
        return len(self.callee.params) == len(self.args) and len(self.callee.body.yields) == len(self.results)


@operation
class Derive(Invocation):
    """Calls a derivative of an IR function."""

    # The default stands only while the callee is being specialized.
    request: Request = Request(DeriveMode.FORWARD, 0, 0)
    # In split mode: the runtime's `Sweep`, which is given the code of the pullback.
    sweep: Any = None


@operation
class Box(Op):
    """Makes an object of a typed value."""

    effect = Effect.NONE
    value = Operand(0)

    # A scalar becomes Python's own number, rather than NumPy's.
    weak: bool = False
    # It becomes a new object, which a shadow table can tell by its identity.
    unique: bool = False

    def is_well_typed(self) -> bool:
        return len(self.args) == 1 and self.result.type == OBJECT


@operation
class Unbox(Op):
    """The typed value that an object holds."""

    effect = Effect.NONE
    value = Operand(0)

    # The object is an argument of the entry function, so it shares no memory with other objects.
    at_entry: bool = False

    def is_well_typed(self) -> bool:
        return [arg.type for arg in self.args] == [OBJECT]


@operation
class Foreign(Op):
    """Calls a Python function. It returns one result as it is, and several as a tuple."""

    function, arguments = Operand(0), Operands(1)

    role: Role
    # The names of the last arguments.
    keywords: tuple[str, ...] = ()
    # It has no effect, and does not raise.
    pure: bool = False
    # The function returns a tuple even for one result.
    unpacks: bool = False
    # The places in `args` of the arrays that it changes.
    written: tuple[int, ...] = ()
    # In a checkpointed loop: the entry of the journal that it looks up.
    journal_entry: int | None = None

    # The other fields are for the parts of a custom rule, while a derivative is taken.
    # The call that it stands in for, which the transform must not look into.
    hidden: Op | None = None
    # That call may reach any object.
    dynamic: bool = False
    # The places in `args` of the arrays that typed code in that call changes.
    typed_writes: tuple[int, ...] = ()
    # The places in `args` from which derivatives flow to the results.
    sources: tuple[int, ...] = ()
    # The pairs of places, among the inputs and then the results, that share memory; None until that is worked out.
    aliased: tuple[tuple[int, int], ...] | None = None
    # The derivative that is being taken applies the rule here.
    applies_rule: bool = False
    # The call of the reverse rule, which belongs in the sweep.
    reverse_call: Op | None = None

    @property
    def known_function(self) -> Any:
        """The function, if it is a constant. Otherwise None."""
        function = self.function
        return function.value if isinstance(function, Constant) else None

    def writes(self) -> Sequence[Value]:
        return [self.args[place] for place in self.written]

    @property
    def is_removable(self) -> bool:
        return self.pure and not self.checked

    def is_well_typed(self) -> bool:
        return self.function.type == OBJECT and len(self.keywords) <= len(self.arguments)


@operation
class DynamicCall(Op):
    """Calls an object, compiling it for its arguments when it runs. The operands are all objects."""

    # The mode and the width of each derivative that has passed through it.
    levels: tuple[tuple[str, int], ...] = ()
    # The names of the last arguments.
    keywords: tuple[str, ...] = ()
    # It gives the exception that the callee raises as a value, for a handler in compiled code.
    catching: bool = False
    # Why the call could not be typed, for messages.
    reason: Exception | None = None

    @property
    def tables(self) -> Sequence[Value]:
        """A shadow table for each of `levels`."""
        return self.args[: len(self.levels)]

    @property
    def function(self) -> Value:
        return self.args[len(self.levels)]

    @property
    def arguments(self) -> Sequence[Value]:
        return self.args[len(self.levels) + 1 :]

    def add_level(self, level: tuple[str, int], table: Value) -> None:
        self.args.insert(len(self.levels), table)
        self.levels += (level,)

    def writes(self) -> Sequence[Value]:
        return self.args

    def is_well_typed(self) -> bool:
        return len(self.args) > len(self.levels) and all(arg.type == OBJECT for arg in self.args)

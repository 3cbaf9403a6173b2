"""Values, operations, blocks and functions. They compare by identity, and passes rewrite them in place."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, fields
from enum import Enum
from typing import Any, ClassVar, Self, TypeVar, dataclass_transform

import numpy as np

from adjoint.ir.rule_parts import Part, Rule
from adjoint.ir.types import OBJECT, Array, Scalar, Type
from adjoint.support.position import Position

Lengths = tuple[tuple[int, tuple[int | None, ...]], ...]

next_serial = itertools.count().__next__
_OWN_CLASSES: dict[np.dtype[Any], type] = {np.dtype(np.int64): int, np.dtype(float): float, np.dtype(bool): bool}


class Value:
    """Assigned once: by the operation `op`, or as a parameter of a block if `op` is None."""

    __slots__ = ("name", "op", "serial", "type")

    def __init__(self, type: Type, name: str = "") -> None:
        self.type = type
        self.name = name
        self.op: Op | None = None
        self.serial = next_serial()

    @property
    def dtype(self) -> np.dtype[Any]:
        assert isinstance(self.type, Scalar | Array), self
        return self.type.dtype

    @property
    def ndim(self) -> int:
        return self.type.ndim if isinstance(self.type, Array) else 0

    @property
    def is_array(self) -> bool:
        return isinstance(self.type, Array)

    @property
    def is_scalar(self) -> bool:
        return isinstance(self.type, Scalar)

    def like(self, prefix: str = "") -> Value:
        """A new value of the same type, named after this one."""
        return Value(self.type, prefix + self.name if self.name else "")

    def __repr__(self) -> str:
        return f"%{self.name}.{self.serial}: {self.type}"


class Constant(Value):
    """A scalar or Python object known at compile time. Of an array or stack type, it stands for an empty one."""

    __slots__ = ("value",)

    def __init__(self, value: Any, type: Type = OBJECT) -> None:
        super().__init__(type)
        self.value = type.dtype.type(value).item() if isinstance(type, Scalar) and not _is_kept(value, type) else value

    def __repr__(self) -> str:
        return f"{self.value!r}: {self.type}"


def _is_kept(value: Any, type: Scalar) -> bool:
    """Whether a number needs no conversion. An `int` is kept even if it has more than 64 bits."""
    return _OWN_CLASSES.get(type.dtype) is value.__class__


def placeholder(type: Type) -> Constant:
    """What a path yields for a value that nothing reads on that path."""
    return Constant(0 if isinstance(type, Scalar) else None, type)


def identity(value: Value) -> Any:
    """A key that is equal for values that are surely the same."""
    if not isinstance(value, Constant):
        return value
    return value.type, repr(value.value) if value.is_scalar else id(value.value)


def is_constant(value: Value, number: Any) -> bool:
    return isinstance(value, Constant) and value.is_scalar and bool(value.value == number)


class Effect(Enum):
    NONE = "looks at no memory"
    VIEW = "gives another view of its first operand's buffer"
    FRESH = "gives new memory"
    READ = "reads its array operands; an array result is new memory"
    WRITE = "changes its first operand and reads the others"
    REGION = "does what its blocks do"
    ANY = "may do anything that its fields do not rule out"


_READING = Effect.READ, Effect.WRITE, Effect.ANY
_HARMLESS = Effect.NONE, Effect.VIEW, Effect.FRESH, Effect.READ
_STRUCTURE = "args", "results", "blocks", "position"
AnyOp = TypeVar("AnyOp", bound="Op")


@dataclass_transform(eq_default=False, kw_only_default=True, field_specifiers=(field,))
def operation(cls: type[AnyOp]) -> type[AnyOp]:
    """Declare a class of operations: a dataclass whose fields, but for `args`, are given by keyword."""
    cls = dataclass(slots=True, eq=False, repr=False, kw_only=True, match_args=False)(cls)
    cls.mnemonic = re.sub(r"(?<=.)(?=[A-Z])", "_", cls.__name__).lower()
    cls.defaults = {part.name: part.default for part in fields(cls) if part.name not in _STRUCTURE}
    return cls


@operation
class Op:
    """One operation. Its subclasses are in `adjoint.ir.operations`."""

    effect: ClassVar[Effect] = Effect.ANY
    # How the class is spelt in printed IR.
    mnemonic: ClassVar[str]
    # The default of each attribute, or `dataclasses.MISSING`. An attribute is a field other than the next four.
    defaults: ClassVar[dict[str, Any]]

    args: list[Value] = field(default_factory=list, kw_only=False)
    results: list[Value] = field(default_factory=list)
    blocks: list[Block] = field(default_factory=list)
    position: Position | None = None
    # It may raise for a bad index or shape. Otherwise an earlier operation has shown that it cannot.
    checked: bool = False
    # Its floating-point products and sums may be fused, and the sign of a zero does not matter.
    contract: bool = False
    # Control never passes it. This is known only until exits are removed.
    diverges: bool = False
    # Which part of a call with a custom rule it is.
    rule: Rule | None = None

    def __post_init__(self) -> None:
        for result in self.results:
            result.op = self

    @property
    def result(self) -> Value:
        [result] = self.results
        return result

    @property
    def rule_part(self) -> Part | None:
        return self.rule.part if self.rule else None

    def add_result(self, value: Value) -> Value:
        value.op = self
        self.results.append(value)
        return value

    def attributes(self) -> dict[str, Any]:
        """The attributes that differ from their defaults, for code that treats all operations alike."""
        found = {}
        for name, default in self.defaults.items():
            if (value := getattr(self, name)) is not default and not (default == () and value == ()):
                found[name] = value
        return found

    def with_operands(self, args: Iterable[Value], results: Iterable[Value] = (), blocks: Iterable[Block] = ()) -> Self:
        """A new operation with this one's class, attributes and position."""
        new = object.__new__(type(self))
        new.args, new.results, new.blocks, new.position = list(args), list(results), list(blocks), self.position
        for name in self.defaults:
            setattr(new, name, getattr(self, name))
        for result in new.results:
            result.op = new
        return new

    def reads(self) -> Sequence[Value]:
        """The operands whose contents it reads."""
        return [arg for arg in self.args if not arg.is_scalar] if self.effect in _READING else ()

    def writes(self) -> Sequence[Value]:
        """The operands whose contents it changes. Calls and regions count through what is in them."""
        return self.args[:1] if self.effect is Effect.WRITE else ()

    def flows(self) -> Iterable[tuple[Value, Value]]:
        """The pairs (source, target) of values that a region or a call passes on unchanged."""
        return ()

    def callees(self) -> Sequence[Function]:
        """The functions that it calls or differentiates."""
        return ()

    @property
    def is_removable(self) -> bool:
        """Whether nobody could tell that it was left out, if its results go unused."""
        return not self.checked and self.effect in _HARMLESS

    @property
    def is_cheap(self) -> bool:
        """Whether doing it again costs less than keeping its result."""
        return False

    def is_well_typed(self) -> bool:
        """Whether it has the operands, results and blocks that its class calls for."""
        return True

    def __repr__(self) -> str:
        return f"<{self.results} = {self.mnemonic} {self.attributes() or ''} {self.args}>"


@dataclass(slots=True, eq=False, repr=False)
class Block:
    params: list[Value] = field(default_factory=list)
    ops: list[Op] = field(default_factory=list)
    yields: list[Value] = field(default_factory=list)

    def walk(self) -> Iterator[Op]:
        """Every operation in here, each before those nested in it."""
        pending = [iter(self.ops)]
        while pending:
            for op in pending[-1]:
                yield op
                if op.blocks:
                    pending.append(itertools.chain.from_iterable([block.ops for block in op.blocks]))
                    break
            else:
                pending.pop()

    def nested(self) -> Iterator[Block]:
        """This block and every block in it."""
        yield self
        for op in self.walk():
            yield from op.blocks


@dataclass(slots=True, eq=False, repr=False)
class Function:
    name: str
    body: Block = field(default_factory=Block)
    doc: str = ""
    # Of an entry function: the positions of the array parameters that are known to be in C order.
    contiguous: frozenset[int] = frozenset()
    # Of the others, the positions of those that are known to be in Fortran's order.
    fortran: frozenset[int] = frozenset()
    # And the positions of those with lengths that are known, each with its shape; None stands for any length.
    lengths: Lengths = ()
    # No length of an array parameter that is not known is less than this.
    shortest: int = 0

    @property
    def params(self) -> list[Value]:
        return self.body.params

    def reachable(self) -> list[Function]:
        """This function, then those that it calls or differentiates, directly or not."""
        found, seen = [self], {self}
        for function in found:
            for op in function.body.walk():
                for callee in op.callees():
                    if callee not in seen:
                        seen.add(callee)
                        found.append(callee)
        return found

    def walk(self) -> Iterator[Op]:
        """Every operation of this function and of those that it reaches."""
        for function in self.reachable():
            yield from function.body.walk()

    def blocks(self) -> Iterator[Block]:
        for function in self.reachable():
            yield from function.body.nested()

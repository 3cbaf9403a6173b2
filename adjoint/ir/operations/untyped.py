"""The operations of untyped IR, which the front end makes and the specializer reads.

All values are objects, and variables are named rather than in SSA form. Operators, attributes, indexing and displays
are all calls. Untyped IR also has `If`, `Labeled`, `Exit` and `Raise`, none of them with results.
"""

from __future__ import annotations

import types

from adjoint.ir.nodes import Op, operation
from adjoint.ir.operations.base import Operand, Operands, Region


@operation
class Untyped(Op):
    """Any operation that only untyped IR has."""


@operation
class LocalOp(Untyped):
    """Any operation on one variable of the function."""

    variable: str


@operation
class Get(LocalOp):
    """Reads a variable."""

    def is_well_typed(self) -> bool:
        return not self.args and len(self.results) == 1


@operation
class Set(LocalOp):
    """Assigns a variable."""

    value = Operand(0)

    def is_well_typed(self) -> bool:
        return len(self.args) == 1 and not self.results


@operation
class Delete(LocalOp):
    """Unbinds a variable."""


@operation
class Forget(Untyped):
    """Says that variables are dead."""

    variables: frozenset[str]


@operation
class GetGlobal(Untyped):
    """Reads a variable of the module, or a builtin."""

    variable: str


@operation
class SetGlobal(Untyped):
    """Assigns a variable of the module."""

    value = Operand(0)

    variable: str


@operation
class Apply(Untyped):
    """Calls an object."""

    function, arguments = Operand(0), Operands(1)

    # How each argument is passed: "", "*", "**" or "name=".
    passing: tuple[str, ...]

    def is_well_typed(self) -> bool:
        return len(self.passing) == len(self.args) - 1 and len(self.results) == 1


@operation
class Capturing(Untyped):
    """`Closure` or `Generator`."""

    # The variables that it shares with the function around it.
    cells: tuple[str, ...]


@operation
class Closure(Capturing):
    """Makes the function object of a `def` or a `lambda`."""

    # A tuple, and a value for each of `keywords`.
    default_values, keyword_values = Operand(0), Operands(1)

    code: types.CodeType
    # The keyword-only parameters that have defaults.
    keywords: tuple[str, ...]

    def is_well_typed(self) -> bool:
        return len(self.keywords) == len(self.args) - 1 and len(self.cells) == len(self.code.co_freevars)


@operation
class Generator(Capturing):
    """Makes the generator of a comprehension. Its body takes the outermost iterable, and runs lazily."""

    iterable = Operand(0)
    body = Region(0)

    def is_well_typed(self) -> bool:
        return len(self.args) == len(self.body.params) == 1


@operation
class Yield(Untyped):
    """Hands one item to the consumer of a generator. A result is what the consumer sends."""

    item = Operand(0)

    # It passes on an item of `yield from`.
    delegated: bool = False


@operation
class For(Untyped):
    """Runs its body on each item of an iterable."""

    iterable = Operand(0)
    body = Region(0)

    # It is a clause of a comprehension.
    comprehension: bool = False

    def is_well_typed(self) -> bool:
        return len(self.args) == len(self.body.params) == 1


@operation
class While(Untyped):
    """Runs its body for as long as its test yields true."""

    test, body = Region(0), Region(1)

    def is_well_typed(self) -> bool:
        return not self.args and [len(block.yields) for block in self.blocks] == [1, 0]


@operation
class Try(Untyped):
    """Runs its body. If that raises one of `classes`, the handler runs on the exception."""

    classes = Operand(0)
    body, handler = Region(0), Region(1)

    # The variables that are assigned in it and dead when the handler begins.
    dead: frozenset[str] = frozenset()

    def is_well_typed(self) -> bool:
        return len(self.args) == 1 and [len(block.params) for block in self.blocks] == [0, 1]


@operation
class Unsupported(Untyped):
    """A construct that cannot be compiled. It is an error only if it is reached."""

    what: str

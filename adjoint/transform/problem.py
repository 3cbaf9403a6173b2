"""The input of a transform: a function to differentiate, with its analyses."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any, Protocol

from adjoint.analysis.activity import Activity
from adjoint.analysis.aliases import Aliases
from adjoint.ir.builder import Builder
from adjoint.ir.nodes import Function, Value
from adjoint.ir.operations import DeriveMode


class RuleCompiler(Protocol):
    """Emits what a Python function computes. The specializer provides it, from a layer above this one."""

    def __call__(self, builder: Builder, rule: Callable[..., Any], /, *operands: Any) -> Any: ...


@dataclass(slots=True)
class Problem:
    """A closed function to differentiate, with all that is known about it."""

    function: Function
    mode: DeriveMode
    inputs: list[Value]
    outputs: list[Value]
    aliases: Aliases
    active: Activity
    # The run-time `Shadows`, which has the shadows of the numbers and arrays that Python objects hold.
    table: Value
    contiguous: Collection[Value]
    apply_rule: RuleCompiler
    # Whether the table belongs to a derivative further out, of which this function is a dynamic operation.
    nested: bool = False
    # Whether inputs that overlap have shadows that overlap.
    shared: bool = False
    # Which of a batch of tangents this is, and how many there are.
    lane: int = 0
    width: int = 1
    # Which derivative this is, counted from the outermost.
    level: int = 0

"""Residuals: the code and the saved values that an augmented primal leaves for a reverse sweep in another call."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from adjoint.ir.nodes import Function
from adjoint.ir.rewrite import clone_program


@dataclass(eq=False, repr=False)
class Sweep:
    """A reverse sweep's code, and the structures of the function's inputs and outputs."""

    inputs: Any = None
    outputs: Any = None
    code: Function | None = None
    # The back end that ran the primal: no other can read its tape.
    backend: str | None = None

    def function(self) -> Function:
        assert self.code is not None
        return clone_program(self.code)


class Residual:
    """A sweep, and the values that it needs."""

    __slots__ = ("sweep", "values")
    sweep: Sweep
    values: tuple[Any, ...]

    def __new__(cls, sweep: Sweep, *values: Any) -> Residual:
        residual = super().__new__(cls)
        residual.sweep, residual.values = sweep, values
        return residual


def run_sweep(residual: Residual) -> None:
    """Reverse a dynamic operation. This is always compiled, from its definition in the library."""
    raise NotImplementedError

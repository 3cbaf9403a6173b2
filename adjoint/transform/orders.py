"""Answers `derivative_order`, with which a definition asks how often it is differentiated."""

from __future__ import annotations

from adjoint.analysis.activity import Activity
from adjoint.ir.nodes import Constant, Function
from adjoint.runtime.solvers import derivative_order


def count_order(function: Function, active: Activity) -> None:
    for op in function.walk():
        if op.kind == "foreign" and getattr(op.args[0], "value", None) is derivative_order:
            if any(map(active.is_varied, op.args[2:])):
                op.args[1] = Constant(op.args[1].value + 1)  # type: ignore[attr-defined]

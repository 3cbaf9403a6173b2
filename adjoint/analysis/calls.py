"""Which functions of a program call which."""

from __future__ import annotations

from adjoint.analysis.components import ordered_components
from adjoint.ir.nodes import Function


class CallGraph:
    def __init__(self, entry: Function) -> None:
        functions = entry.reachable()
        self.callees = {f: list(dict.fromkeys(g for op in f.body.walk() for g in op.callees())) for f in functions}
        numbers = {function: k for k, function in enumerate(functions)}
        successors = [[numbers[callee] for callee in callees] for callees in self.callees.values()]
        # Callers come first. A group is one function, or all those that call each other in a circle.
        self.groups = [[functions[k] for k in component] for component in ordered_components(successors)]
        self.recursive = {f for group in self.groups for f in group if len(group) > 1 or f in self.callees[f]}

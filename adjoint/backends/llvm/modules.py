"""Divides a program's functions among LLVM modules, so that an edit leaves the text of most modules as it was.

The disk cache finds machine code by that text. So a module numbers its functions, objects and sites by itself, in the
order in which it meets them, and its `Links` say what those numbers stand for.
"""

from __future__ import annotations

from collections import defaultdict

from adjoint.analysis.calls import CallGraph
from adjoint.analysis.weight import weight
from adjoint.ir.nodes import Function
from adjoint.ir.operations import Chunks

# A module has a fixed cost. A function of less weight than this stays with its callers, if those are in one module.
LIGHT = 100


class Plan:
    """Where the functions of a program go. Modules are numbered so that each calls only later ones."""

    def __init__(self, entry: Function, whole: bool) -> None:
        self.graph = CallGraph(entry)
        self.exports = [[entry]] if whole else _divide(self.graph)
        # For each function that another module calls, the number of its own module and its name there.
        self.exported = {
            function: (number, _name(k))
            for number, functions in enumerate(self.exports[1:], 1)
            for k, function in enumerate(functions)
        }
        self.short_of_stack = _short_of_stack(self.graph)

    def names(self, number: int) -> dict[Function, str]:
        """The functions that a module defines."""
        functions = list(self.exports[number])
        names = {function: _name(k) for k, function in enumerate(functions)}
        for function in functions:
            for callee in self.graph.callees[function]:
                if callee not in names and callee not in self.exported:
                    names[callee] = _name(len(names))
                    functions.append(callee)
        return names

    def symbols(self, number: int) -> list[str]:
        """The names that a module exports."""
        return [self.exported[function][1] for function in self.exports[number]] if number else ["entry"]


def _name(number: int) -> str:
    return f"function.{number}"


def _divide(graph: CallGraph) -> list[list[Function]]:
    """The functions that each module exports, callers first. Any other goes in the module of those that call it."""
    loads: dict[Function, int] = {}
    for group in reversed(graph.groups):
        callees = {callee for function in group for callee in graph.callees[function]}.difference(group)
        load = sum(weight(function.body) for function in group) + sum(loads[f] for f in callees if loads[f] < LIGHT)
        loads.update(dict.fromkeys(group, load))
    exports: list[list[Function]] = []
    called_from: dict[Function, set[int]] = defaultdict(set)
    for group in graph.groups:
        callers = {module for function in group for module in called_from[function]}
        if len(callers) == 1 and loads[group[0]] < LIGHT:
            [module] = callers
        else:
            module = len(exports)
            exports.append([function for function in group if called_from[function]] or group)
        for function in group:
            for callee in graph.callees[function]:
                called_from[callee].add(module)
    return exports


def _short_of_stack(graph: CallGraph) -> set[Function]:
    """The functions that may run on a helper thread, or deep in a recursion."""
    found = set(graph.recursive)
    for function in (function for group in graph.groups for function in group):
        if function in found:
            found.update(graph.callees[function])
        for body in (op.body for op in function.body.walk() if isinstance(op, Chunks)):
            found.update(callee for op in body.walk() for callee in op.callees())
    return found

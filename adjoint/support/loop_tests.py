"""Finds in a loop's source the tests that end it, and those that narrow a bracket.

A solver is only as near to its ties as its tolerance asks, so these tests get a longer reach than others.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import Any

from adjoint.support.flips import ENDING, NARROWING


def name_of(node: ast.AST) -> str | None:
    """The last name of the function that a node calls."""
    return getattr(node.func, "attr", getattr(node.func, "id", None)) if isinstance(node, ast.Call) else None


def loop_tests(loop: ast.For | ast.While) -> dict[ast.AST, str]:
    """The role of each part of such a test. A variable in one stands for the comparisons that it is assigned."""
    nodes = list(ast.walk(loop))
    tests = [(loop.test, ENDING)] if isinstance(loop, ast.While) else []
    tests += [(node.test, ENDING) for node in nodes if isinstance(node, ast.If) and _leaves(node)]
    tests += [(test, NARROWING) for test in _narrowing(nodes)]
    roles = {part: role for test, role in tests for part in ast.walk(test)}
    names = {part.id: role for part, role in roles.items() if isinstance(part, ast.Name)}
    for node in nodes if names else ():
        for name, value in _assigned(node.targets[0], node.value) if isinstance(node, ast.Assign) else ():
            if name in names and isinstance(value, ast.Compare | ast.BoolOp):
                roles |= dict.fromkeys(ast.walk(value), names[name])
    for node in nodes if names else ():
        if isinstance(node, ast.If) and any(_raises_flag(step, names) for step in node.body):
            roles = dict.fromkeys(ast.walk(node.test), ENDING) | roles
    return roles


def _leaves(branch: ast.If) -> bool:
    return any(arm and isinstance(arm[-1], ast.Break | ast.Return) for arm in (branch.body, branch.orelse))


def _raises_flag(step: ast.stmt, roles: dict[str, str]) -> bool:
    match step:
        case ast.Assign([ast.Name(name)], ast.Constant(bool())):
            return roles.get(name) == ENDING
    return False


def _narrowing(nodes: list[ast.AST]) -> Iterator[ast.expr]:
    """The tests that choose which of two numbers to replace, where the loop takes their sum or difference."""
    choices = [choice for node in nodes for choice in _choices(node)]
    replaced = {name for _, name in choices}
    if len(replaced) < 2:
        return
    sums = [node for node in nodes if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Sub)]
    # A search among indices ends in an interval of a table.
    whole = {part for node in nodes if _gives_integer(node) for part in ast.walk(node)}
    pairs = [({getattr(side, "id", "") for side in (node.left, node.right)}, node in whole) for node in sums]
    ends = {name for pair, _ in pairs if len(pair) == 2 and pair <= replaced for name in pair}
    ends -= {name for pair, is_whole in pairs if is_whole for name in pair}
    yield from (test for test, name in choices if name in ends)


def _gives_integer(node: ast.AST) -> bool:
    return isinstance(getattr(node, "op", None), ast.FloorDiv | ast.RShift) or name_of(node) in ("int", "floor")


def _choices(node: ast.AST) -> Iterator[tuple[ast.expr, str]]:
    """Each test with a variable that it may replace by another variable."""
    match node:
        case ast.If(test, body, orelse):
            for step in body + orelse:
                if isinstance(step, ast.Assign):
                    yield from ((test, name) for name in _copied(step.targets[0], step.value))
        case ast.Assign([ast.Subscript(ast.Name(name), test)], ast.Subscript(ast.Name(), same)):
            if isinstance(test, ast.Name | ast.UnaryOp) and ast.dump(test) == ast.dump(same):
                yield test, name
        case ast.Assign([ast.Tuple(targets)], ast.Tuple(values)):
            for target, value in zip(targets, values):
                yield from _choices(ast.Assign([target], value))
        case ast.Assign(
            [target], ast.IfExp(test, one, other) | ast.Call(ast.Attribute(_, "where"), [test, one, other])
        ):
            yield from ((test, name) for value in (one, other) for name in _copied(target, value))


def _assigned(target: Any, value: Any) -> Iterator[tuple[str, ast.expr]]:
    if isinstance(target, ast.Tuple) and isinstance(value, ast.Tuple):
        for pair in zip(target.elts, value.elts):
            yield from _assigned(*pair)
    elif isinstance(target, ast.Name):
        yield target.id, value


def _copied(target: Any, value: Any) -> list[str]:
    return [name for name, part in _assigned(target, value) if isinstance(part, ast.Name) and part.id != name]

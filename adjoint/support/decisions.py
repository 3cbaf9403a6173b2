"""Tells from a program's source which tests decide the steps that it takes.

These do not: a test that only guards an error or a message, one that is used as a number, and a hand-written `max`,
`min` or `abs`, which has its stated slope at the kink like the real one. A mask counts only if it singles out one value
or narrows a bracket, since any other makes such a kink.
"""

from __future__ import annotations

import ast
import functools
import itertools
import linecache
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from adjoint.support.flips import NARROWING, PLAIN
from adjoint.support.loop_tests import loop_tests, name_of
from adjoint.support.position import Position
from adjoint.support.syntax import statements_at, tree_of

EACH = "each"
_QUANTIFIERS = "any", "all"
_NONZERO = "nonzero", "flatnonzero", "count_nonzero", "argwhere"
_TESTS = "equal", "not_equal", "isin", "sign", "is_integer"
_SMALL = re.compile("eps|tol|tiny|small", re.IGNORECASE)
_CLOSENESS = "isclose", "allclose", "array_equal", "array_equiv"
_TAKE_MASKS = "where", "select", "piecewise", "int", "float", "sum", "count_nonzero", "astype"
_REPORTS = "print", "warn", "warning", "info", "debug", "error", "write", "format"
_ORDERINGS = ast.Lt, ast.LtE, ast.Gt, ast.GtE


class Decision(NamedTuple):
    text: str
    # "any" or "all", if that makes one truth value of an array of them. `EACH` if every one of them counts.
    quantifier: str | None = None
    role: str = PLAIN
    is_comparison: bool = False
    # The function divides by what is tested, or by something that it computes from that.
    guards_division: bool = False


def decision_at(position: Position, is_truth_test: bool = False) -> Decision | None:
    """The decision that a comparison or a call at this position makes, or else the truth of any expression there."""
    source = _source_of(position.file)
    if source is None or not position.text:
        return Decision("")
    for node in source.expressions_at(position):
        is_test = isinstance(node, ast.Compare) or name_of(node) in _QUANTIFIERS + _CLOSENESS + _NONZERO + _TESTS
        if is_test or is_truth_test and source.is_tested(node):
            return source.decision(node)
        if isinstance(source.parents[node], ast.MatchValue):
            return Decision(f"case {ast.unparse(node)}")
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Div):
            return Decision(f"{ast.unparse(node.right)} == 0") if is_truth_test or source.is_caught(node) else None
    return None


def expression_at(position: Position) -> str | None:
    """The source of an expression, which is empty if that cannot be found. None if it is only part of a message."""
    source = _source_of(position.file)
    for node in source.expressions_at(position) if source else ():
        around = source.ancestors(node) if source else ()
        is_shown = any(isinstance(outer, ast.JoinedStr | ast.Raise) or name_of(outer) in _REPORTS for outer in around)
        return None if is_shown else ast.unparse(node)
    return ""


def is_only_compared(position: Position) -> bool:
    """Whether an expression is compared, or is assigned to a variable that the rest of its function only compares."""
    source = _source_of(position.file)
    return source is not None and any(map(source.is_only_compared, source.expressions_at(position)))


def _source_of(file: str) -> _Source | None:
    return _parse("".join(linecache.getlines(file)))


@functools.lru_cache(maxsize=16)
def _parse(text: str) -> _Source | None:
    return _Source(tree) if (tree := tree_of(text)) else None


class _Source:
    def __init__(self, tree: ast.Module) -> None:
        self.tree = tree
        # These two cover the statements that have been asked about.
        self.parents: dict[ast.AST, ast.AST] = {}
        self.starts: dict[tuple[int, int], list[ast.expr]] = {}
        self.roles: dict[ast.AST, dict[ast.AST, str]] = {}
        self.flows: dict[ast.AST, list[tuple[set[str], str]]] = {}

    def _index(self, scope: ast.AST, statement: ast.stmt) -> None:
        """The statement's own entry comes last, since other threads take it to mean that all is there."""
        starts: dict[tuple[int, int], list[ast.expr]] = {}
        for node in ast.walk(statement):
            self.parents.update(dict.fromkeys(ast.iter_child_nodes(node), node))
            if isinstance(node, ast.expr):
                starts.setdefault((node.lineno, node.col_offset), []).append(node)
        self.starts.update(starts)
        self.parents[statement] = scope

    def expressions_at(self, position: Position) -> list[ast.expr]:
        for scope, statement in statements_at(self.tree, position.line):
            if statement not in self.parents:
                self._index(scope, statement)
        return [
            node
            for node in self.starts.get((position.line, position.start), ())
            if position.end == (node.end_col_offset if node.end_lineno == node.lineno else None)
        ]

    def ancestors(self, node: ast.AST) -> Iterator[ast.AST]:
        while node in self.parents:
            yield (node := self.parents[node])

    def is_tested(self, node: ast.AST) -> bool:
        parent = self.parents[node]
        is_negated = isinstance(getattr(parent, "op", None), ast.Not)
        is_condition = getattr(parent, "test", None) is node or node in getattr(parent, "ifs", ())
        return is_condition or is_negated or isinstance(parent, ast.BoolOp) or name_of(parent) == "bool"

    def is_only_compared(self, node: ast.AST) -> bool:
        statement = self.parents[node]
        if isinstance(statement, ast.Compare):
            return not any(isinstance(test, ast.In | ast.NotIn) for test in statement.ops)
        if not isinstance(statement, ast.Assign) or not isinstance(self.parents[statement], ast.FunctionDef):
            return False
        name = _spelling(statement.targets[0])
        uses = [use for later in self._after(statement) for use in ast.walk(later) if getattr(use, "id", "") == name]
        tests = (getattr(self.parents[use], "ops", [ast.In()]) for use in uses)
        return bool(uses) and not any(isinstance(test, ast.In | ast.NotIn) for ops in tests for test in ops)

    def decision(self, node: ast.expr) -> Decision | None:
        whole: ast.AST = node
        quantifier = name_of(node) if name_of(node) in _QUANTIFIERS else None
        for outer in self.ancestors(node):
            if name_of(outer) in _QUANTIFIERS:
                quantifier = quantifier or name_of(outer)
            elif not _only_combines(outer) and not (name_of(node) == "sign" and _compares_signs(outer)):
                break
            whole = outer
        user, role, text = self.parents[whole], self._role(node), ast.unparse(node)
        is_comparison = isinstance(node, ast.Compare)
        if name_of(node) == "sign" and not any(isinstance(part, ast.Compare) for part in ast.walk(whole)):
            return None
        if not quantifier and (later := self._quantified_later(user)):
            return later._replace(text=text, is_comparison=is_comparison)
        if isinstance(user, ast.Assert | ast.FormattedValue) or name_of(user) in _REPORTS:
            return None
        is_condition = getattr(user, "test", None) is whole
        if is_condition and isinstance(user, ast.If) and _only_reports(user):
            return None
        if is_condition and whole is node and _selects(node, user, self._after(user)):
            return None
        if name_of(node) in _NONZERO or not quantifier and (role == NARROWING or _picks_a_point(node)):
            is_number = isinstance(user, ast.BinOp | ast.AugAssign) and name_of(node) not in _NONZERO
            quantifier = None if is_number else EACH
        is_mask = isinstance(user, ast.BinOp | ast.Subscript | ast.AugAssign) or name_of(user) in _TAKE_MASKS
        is_default = isinstance(whole, ast.BoolOp) and not is_comparison
        if is_mask and quantifier != EACH and not is_default:
            return None
        return Decision(text, quantifier, role, is_comparison, self._divides(node))

    def is_caught(self, node: ast.expr) -> bool:
        """Whether a handler of the same function may go on after an error here."""
        around = itertools.takewhile(lambda outer: not isinstance(outer, ast.FunctionDef), self.ancestors(node))
        handlers = (handler for outer in around for handler in getattr(outer, "handlers", ()))
        return any(not isinstance(handler.body[-1], ast.Raise) for handler in handlers)

    def _quantified_later(self, statement: ast.AST) -> Decision | None:
        """The decision that `any` or `all` goes on to make of a mask which a statement names."""
        if not isinstance(statement, ast.Assign) or not isinstance(name := statement.targets[0], ast.Name):
            return None
        for node in (node for later in self._after(statement) for node in ast.walk(later)):
            if isinstance(node, ast.Call) and name_of(node) in _QUANTIFIERS:
                if _spelling(node.args[0] if node.args else getattr(node.func, "value", None)) == name.id:
                    return self.decision(node)
        return None

    def _divides(self, test: ast.expr) -> bool:
        scope = next((outer for outer in self.ancestors(test) if isinstance(outer, ast.FunctionDef | ast.Lambda)), test)
        operands = [test.left, *test.comparators] if isinstance(test, ast.Compare) else [test]
        tested = {ast.unparse(operand) for operand in operands if not isinstance(operand, ast.Constant)}
        if scope not in self.flows:
            self.flows[scope] = list(_flows(scope))
        for parts, name in self.flows[scope]:
            if not tested.isdisjoint(parts):
                tested.add(name)
        return "/" in tested

    def _after(self, statement: ast.AST) -> list[ast.stmt]:
        for block in vars(self.parents[statement]).values():
            if isinstance(block, list) and statement in block:
                return block[block.index(statement) + 1 :]
        return []

    def _role(self, test: ast.AST) -> str:
        role = PLAIN
        for loop in (outer for outer in self.ancestors(test) if isinstance(outer, ast.For | ast.While)):
            if loop not in self.roles:
                self.roles[loop] = loop_tests(loop)
            role = role if role == NARROWING else self.roles[loop].get(test, role)
        return role


def _flows(scope: ast.AST) -> Iterator[tuple[set[str], str]]:
    """The variables and calls in each value that is assigned, with its target; then those in each divisor, with "/"."""

    def parts(value: ast.AST) -> set[str]:
        kinds = ast.Name, ast.Attribute, ast.Subscript, ast.Call
        return {ast.unparse(part) for part in ast.walk(value) if isinstance(part, kinds)}

    nodes: list[Any] = list(ast.walk(scope))
    for node in sorted((node for node in nodes if isinstance(node, ast.Assign)), key=lambda node: node.lineno):
        yield parts(node.value), ast.unparse(node.targets[0])
    for node in nodes:
        if isinstance(getattr(node, "op", None), ast.Div):
            yield parts(node.right if isinstance(node, ast.BinOp) else node.value), "/"


def _only_combines(node: ast.AST) -> bool:
    """Whether a node makes a truth value of other truth values."""
    is_logic = isinstance(getattr(node, "op", None), ast.boolop | ast.Not | ast.Invert | ast.BitAnd | ast.BitOr)
    is_method = isinstance(node, ast.Attribute) and node.attr in _QUANTIFIERS
    return is_logic and isinstance(node, ast.expr) or is_method or isinstance(node, ast.GeneratorExp)


def _compares_signs(node: ast.AST) -> bool:
    return isinstance(node, ast.Compare) or isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mult)


def _picks_a_point(test: ast.expr) -> bool:
    """Whether a test has one outcome at a single value, up to rounding, and the other on both sides of it."""
    match test:
        case ast.Compare(_, [ast.Eq() | ast.NotEq() | ast.In() | ast.NotIn()]):
            return True
        case ast.Compare(size, [_], [bound]) if name_of(size) in ("abs", "absolute", "fabs", "norm"):
            is_tiny = isinstance(bound, ast.Constant) and isinstance(bound.value, int | float) and bound.value <= 1e-8
            return is_tiny or bool(_SMALL.search(ast.unparse(bound)))
    return name_of(test) in ("isclose", "equal", "not_equal", "isin")


def _only_reports(branch: ast.If) -> bool:
    if any(arm and isinstance(arm[-1], ast.Raise) for arm in (branch.body, branch.orelse)):
        return True
    return all(isinstance(step, ast.Expr) and name_of(step.value) in _REPORTS for step in branch.body + branch.orelse)


def _spelling(node: Any) -> str:
    is_number = isinstance(node, ast.Constant) and type(node.value) in (int, float)
    return ast.unparse(node).removesuffix(".0" if is_number else "") if node else ""


def _selects(test: ast.expr, branch: Any, following: list[ast.stmt]) -> bool:
    """Whether a branch only picks the larger or smaller of what it compares, or takes a sign away."""
    if not isinstance(test, ast.Compare) or len(test.ops) > 1 or not isinstance(test.ops[0], _ORDERINGS):
        return False
    left, right = _spelling(test.left), _spelling(test.comparators[0])
    pairs = [{left, right}] + [{one, f"-{one}"} for one, other in ((left, right), (right, left)) if other == "0"]
    if isinstance(branch, ast.IfExp):
        return {_spelling(branch.body), _spelling(branch.orelse)} in pairs
    if not isinstance(branch, ast.If):
        return False
    match branch.body, branch.orelse:
        case [ast.Assign([target], value)], [] | [ast.If()]:
            return {_spelling(target), _spelling(value)} in pairs
        case [ast.Assign([target], value)], [ast.Assign([same], other)]:
            return _spelling(target) == _spelling(same) and {_spelling(value), _spelling(other)} in pairs
        case [ast.Return(value)], others if isinstance(last := next(iter(others or following), None), ast.Return):
            return {_spelling(value), _spelling(last.value)} in pairs
    return False

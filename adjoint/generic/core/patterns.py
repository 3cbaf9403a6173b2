"""Rewrites the patterns of `match` that look into their subject, since that may run properties and `__getitem__`.

case Point(x, y=0):     case _ if (t := match_class(subject, Point, 1, "y")) and [x := t[1]] and eq(t[2], 0):
"""

from __future__ import annotations

import ast
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any

_LOAD, _STORE = ast.Load(), ast.Store()


class PatternRewriter(ABC):
    @abstractmethod
    def visit(self, node: Any) -> Any: ...

    @abstractmethod
    def each(self, nodes: list[Any]) -> list[Any]: ...

    @abstractmethod
    def test(self, node: ast.expr) -> ast.expr: ...

    @abstractmethod
    def call(self, name: str, *args: ast.expr, at: Any = None) -> ast.Call: ...

    @abstractmethod
    def temporary(self) -> str: ...

    def visit_Match(self, node: ast.Match) -> ast.stmt:
        subject, cases = self.temporary(), []
        for case in node.cases:
            # Names are bound only once the whole pattern has matched.
            captures: dict[str, str] = {}
            tests = list(self._tests(case.pattern, ast.Name(subject, _LOAD), captures))
            tests += [_binding(name, ast.Name(held, _LOAD)) for name, held in captures.items()]
            tests += [self.test(case.guard)] if case.guard else []
            guard = ast.copy_location(_all(tests), case.pattern)
            cases.append(ast.match_case(ast.copy_location(ast.MatchAs(), case.pattern), guard, self.each(case.body)))
        return ast.Match(ast.NamedExpr(ast.Name(subject, _STORE), self.visit(node.subject)), cases)

    def _tests(self, pattern: ast.pattern, subject: ast.expr, captures: dict[str, str]) -> Iterator[ast.expr]:
        parts: list[ast.pattern]
        match pattern:
            case ast.MatchValue(value):
                yield self.call("truth", self.call("eq", subject, self.visit(value)))
                return
            case ast.MatchSingleton(constant):
                yield ast.Compare(subject, [ast.Is()], [ast.Constant(constant)])
                return
            case ast.MatchOr(options):
                yield ast.BoolOp(ast.Or(), [_all(list(self._tests(option, subject, captures))) for option in options])
                return
            case ast.MatchSequence(parts):
                star = next((k for k, part in enumerate(parts) if isinstance(part, ast.MatchStar)), None)
                found = self.call("match_sequence", subject, ast.Constant(len(parts)), ast.Constant(star))
            case ast.MatchMapping(keys, parts, rest):
                found = self.call("match_mapping", subject, ast.Constant(rest is not None), *self.each(keys))
                parts = parts + [ast.MatchAs(None, rest)] * (rest is not None)
            case ast.MatchClass(cls, positional, names, named):
                counts = ast.Constant(len(positional)), *map(ast.Constant, names)
                found, parts = self.call("match_class", subject, self.visit(cls), *counts), positional + named
            case ast.MatchAs(name=name) | ast.MatchStar(name):
                if inner := getattr(pattern, "pattern", None):
                    yield from self._tests(inner, subject, captures)
                if name:
                    yield _binding(captures.setdefault(name, self.temporary()), subject)
                return
        # The kernel gives None, or a list of True and the subject's parts.
        held = self.temporary()
        yield ast.NamedExpr(ast.Name(held, _STORE), found)
        for k, part in enumerate(parts, 1):
            yield from self._tests(part, ast.Subscript(ast.Name(held, _LOAD), ast.Constant(k), _LOAD), captures)


def _binding(name: str, value: ast.expr) -> ast.expr:
    return ast.List([ast.NamedExpr(ast.Name(name, _STORE), value)], _LOAD)


def _all(tests: list[ast.expr]) -> ast.expr:
    return ast.BoolOp(ast.And(), tests) if len(tests) > 1 else tests[0] if tests else ast.Constant(True)

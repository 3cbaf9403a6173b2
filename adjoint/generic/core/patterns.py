"""Rewrites the patterns of `match` that look into their subject, since that may run properties and `__getitem__`.

case Point(x, y=0):     case _ if (t := match_class(subject, Point, 1, "y")) and [x := t[1]] and eq(t[2], 0):
"""

from __future__ import annotations

import ast
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any

# With two underscores at each end, a name is neither mangled nor taken for a member of an `Enum`.
TEMPORARY = "__adjoint_"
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

    def visit_Match(self, node: ast.Match) -> list[ast.stmt]:
        subject, guards = self.temporary(), []
        for case in node.cases:
            # Names are bound only once the whole pattern has matched.
            captures: dict[str, str] = {}
            tests = list(self._tests(case.pattern, ast.Name(subject, _LOAD), captures))
            tests += [_binding(name, ast.Name(held, _LOAD)) for name, held in captures.items()]
            guards.append(_all(tests + ([self.test(case.guard)] if case.guard else [])))
        # The temporaries must keep nothing alive, and not all of them have been bound.
        bound = {n.target.id for guard in guards for n in ast.walk(guard) if isinstance(n, ast.NamedExpr)}
        names = sorted(name for name in {subject, *bound} if name.startswith(TEMPORARY))

        def made(guard: ast.expr | None, body: list[ast.stmt], at: ast.pattern) -> ast.match_case:
            bind = ast.Assign([ast.Name(name, _STORE) for name in names], ast.Constant(None))
            forget = ast.Delete([ast.Name(name, ast.Del()) for name in names])
            parts: list[Any] = [part and ast.copy_location(part, at) for part in (ast.MatchAs(), guard, bind, forget)]
            return ast.match_case(parts[0], parts[1], parts[2:] + self.each(body))

        cases = [made(guard, case.body, case.pattern) for case, guard in zip(node.cases, guards)]
        held = ast.NamedExpr(ast.Name(subject, _STORE), self.visit(node.subject))
        return [ast.Match(held, [*cases, made(None, [], node.cases[-1].pattern)])]

    def _tests(self, pattern: ast.pattern, subject: ast.expr, captures: dict[str, str]) -> Iterator[ast.expr]:
        parts: list[ast.pattern]
        match pattern:
            case ast.MatchValue(value):
                yield self.call("truth", self.call("eq", subject, self.visit(value), at=value))
                return
            case ast.MatchSingleton(constant):
                yield ast.Compare(subject, [ast.Is()], [ast.Constant(constant)])
                return
            case ast.MatchOr(options):
                yield ast.BoolOp(ast.Or(), [_all(list(self._tests(option, subject, captures))) for option in options])
                return
            case ast.MatchSequence(parts):
                star = next((k for k, part in enumerate(parts) if isinstance(part, ast.MatchStar)), None)
                # As in CPython, a sequence is indexed, not iterated, where `*_` or nothing but `_` stands for its rest.
                needed = tuple(k for k, part in enumerate(parts) if not _is_wildcard(part))
                is_indexed = not needed or star is not None and star not in needed
                shape: Any = len(parts), star, needed if is_indexed else None
                found = self.call("match_sequence", subject, *map(ast.Constant, shape))
                parts = [parts[k] for k in needed] if is_indexed else parts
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


def _is_wildcard(pattern: ast.pattern) -> bool:
    return isinstance(pattern, ast.MatchAs | ast.MatchStar) and pattern.name is None


def _binding(name: str, value: ast.expr) -> ast.expr:
    return ast.List([ast.NamedExpr(ast.Name(name, _STORE), value)], _LOAD)


def _all(tests: list[ast.expr]) -> ast.expr:
    return ast.BoolOp(ast.And(), tests) if len(tests) > 1 else tests[0] if tests else ast.Constant(True)

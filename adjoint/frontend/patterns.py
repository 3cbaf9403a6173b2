"""Lowers `match` statements to tests and exits."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import gast

from adjoint.frontend.expressions import condition, expression
from adjoint.frontend.scope import Scope
from adjoint.ir.nodes import Constant, Value
from adjoint.runtime.objects import syntax

_MATCH_THEMSELVES = (bool, bytearray, bytes, dict, float, frozenset, int, list, set, str, tuple)


def match_statement(scope: Scope, node: Any, statements: Callable[[Scope, Sequence[Any]], None]) -> None:
    subject = expression(scope, node.subject)
    with scope.labeled() as done:
        for case in node.cases:
            with scope.labeled() as skip:
                _match(scope, case.pattern, subject, skip)
                if case.guard is not None:
                    scope.when(condition(scope, case.guard), list, skip)
                statements(scope, case.body)
                done()


def _match(scope: Scope, pattern: Any, subject: Value, skip: Callable[[], None]) -> None:
    def require(test: Any, *args: Value) -> None:
        scope.when(scope.call(bool, scope.call(test, *args)), list, skip)

    match pattern:
        case gast.MatchValue():
            require(operator.eq, subject, expression(scope, pattern.value))
        case gast.MatchSingleton():
            require(operator.is_, subject, Constant(pattern.value))
        case gast.MatchAs() | gast.MatchStar():
            if getattr(pattern, "pattern", None) is not None:
                _match(scope, pattern.pattern, subject, skip)
            if pattern.name is not None:
                scope.write(pattern.name, subject)
        case gast.MatchOr():
            with scope.labeled() as matched:
                for alternative in pattern.patterns:
                    with scope.labeled() as try_next:
                        _match(scope, alternative, subject, try_next)
                        matched()
                skip()
        case gast.MatchSequence():
            count = len(pattern.patterns)
            star = next((k for k, item in enumerate(pattern.patterns) if isinstance(item, gast.MatchStar)), None)
            require(isinstance, subject, Constant(Sequence))
            require(operator.not_, scope.call(isinstance, subject, Constant((str, bytes, bytearray))))
            length = scope.call(len, subject)
            require(operator.eq if star is None else operator.ge, length, Constant(count - (star is not None)))
            counts = (count, None) if star is None else (star, count - star - 1)
            items = scope.call(syntax.unpack, subject, *map(Constant, counts))
            for k, item in enumerate(pattern.patterns):
                _match(scope, item, scope.call(operator.getitem, items, Constant(k)), skip)
        case gast.MatchMapping():
            require(isinstance, subject, Constant(Mapping))
            keys = [expression(scope, key) for key in pattern.keys]
            for key, item in zip(keys, pattern.patterns):
                require(syntax.is_in, key, subject)
                _match(scope, item, scope.call(operator.getitem, subject, key), skip)
            if pattern.rest is not None:
                rest = scope.call(dict, subject)
                for key in keys:
                    scope.call(operator.delitem, rest, key)
                scope.write(pattern.rest, rest)
        case gast.MatchClass():
            cls = expression(scope, pattern.cls)
            require(isinstance, subject, cls)
            for k, item in enumerate(pattern.patterns):
                _match(scope, item, _positional(scope, cls, subject, k), skip)
            for name, item in zip(pattern.kwd_attrs, pattern.kwd_patterns):
                require(hasattr, subject, Constant(name))
                _match(scope, item, scope.call(getattr, subject, Constant(name)), skip)


def _positional(scope: Scope, cls: Value, subject: Value, index: int) -> Value:
    def by_name() -> Value:
        names = scope.call(getattr, cls, Constant("__match_args__"))
        return scope.call(getattr, subject, scope.call(operator.getitem, names, Constant(index)))

    return scope.choose(scope.call(syntax.is_in, cls, Constant(_MATCH_THEMSELVES)), lambda: subject, by_name)

"""Lowers statements. Every jump becomes an exit from a labeled block."""

from __future__ import annotations

import contextlib
import importlib
import operator
from collections.abc import Callable, Sequence
from typing import Any

import gast

from adjoint.frontend.expressions import OPERATORS, assign, closure, condition, expression, yield_from
from adjoint.frontend.patterns import match_statement
from adjoint.frontend.scope import RESULT, Scope
from adjoint.ir.nodes import Block, Constant, Value
from adjoint.ir.operations import For, Generator, Try, While, Yield
from adjoint.runtime.objects import syntax
from adjoint.support import unwinding


def statements(scope: Scope, nodes: Sequence[Any]) -> None:
    for node in nodes:
        with scope.at(node):
            _statement(scope, node)


def _statement(scope: Scope, node: Any) -> None:
    match node:
        case gast.Expr(value=gast.YieldFrom()):
            yield_from(scope, expression(scope, node.value.value))
        case gast.Expr():
            expression(scope, node.value)
        case gast.Assign():
            value = expression(scope, node.value)
            for target in node.targets:
                assign(scope, target, value)
        case gast.AnnAssign():
            if node.value is not None:
                assign(scope, node.target, expression(scope, node.value))
        case gast.AugAssign():
            _update(scope, node)
        case gast.Return():
            scope.set(RESULT, expression(scope, node.value))
            scope.jumps["return"]()
        case gast.Break() | gast.Continue():
            scope.jumps[type(node).__name__.lower()]()
        case gast.If():
            test = condition(scope, node.test)
            scope.when(test, lambda: statements(scope, node.body), lambda: statements(scope, node.orelse))
        case gast.For() | gast.While():
            _loop(scope, node)
        case gast.FunctionDef():
            decorators = [expression(scope, decorator) for decorator in node.decorator_list]
            function = closure(scope, node)
            for decorator in reversed(decorators):
                function = scope.call(decorator, function)
            scope.write(node.name, function)
        case gast.Raise():
            _raise(scope, node)
        case gast.Assert():
            if __debug__:
                scope.when(condition(scope, node.test), list, lambda: _fail(scope, node))
        case gast.Try():
            if node.finalbody:
                _finally(scope, lambda: _try(scope, node), lambda: statements(scope, node.finalbody))
            else:
                _try(scope, node)
        case gast.With():
            _with(scope, node.items, node.body)
        case gast.Match():
            match_statement(scope, node, statements)
        case gast.Delete():
            for target in node.targets:
                _delete(scope, target)
        case gast.Import():
            for alias in node.names:
                module = scope.call(importlib.import_module, Constant(alias.name))
                top = alias.name.partition(".")[0]
                scope.write(
                    alias.asname or top, module if alias.asname else scope.call(importlib.import_module, Constant(top))
                )
        case gast.ImportFrom():
            package = scope.read("__package__") if node.level else Constant(None)
            for alias in node.names:
                source = Constant("." * (node.level or 0) + (node.module or ""))
                scope.write(
                    alias.asname or alias.name, scope.call(syntax.import_name, source, Constant(alias.name), package)
                )
        case gast.Pass() | gast.Global() | gast.Nonlocal():
            pass
        case _:
            scope.unsupported(f"a `{type(node).__name__}` statement inside a function")


def _update(scope: Scope, node: Any) -> None:
    update = getattr(operator, "i" + OPERATORS[type(node.op).__name__].rstrip("_"))
    target = node.target
    if isinstance(target, gast.Name):
        scope.write(target.id, scope.call(update, scope.read(target.id), expression(scope, node.value)))
        return
    owner = expression(scope, target.value)
    get: Any
    put: Any
    key: Value
    if isinstance(target, gast.Attribute):
        get, put, key = getattr, setattr, Constant(scope.mangle(target.attr))
    else:
        get, put, key = operator.getitem, operator.setitem, expression(scope, target.slice)
    scope.call(put, owner, key, scope.call(update, scope.call(get, owner, key), expression(scope, node.value)))


def _loop(scope: Scope, node: Any) -> None:
    def body(*item: Value) -> None:
        if item:
            assign(scope, node.target, item[0])
        with scope.labeled("continue"):
            statements(scope, node.body)

    outer = scope.jumps
    with scope.labeled("break"):
        if isinstance(node, gast.For):
            scope.append(For([expression(scope, node.iter)], blocks=[scope.region(body, 1)]))
        else:
            with scope.inside(Block()) as test:
                test.yields = [condition(scope, node.test)]
            scope.append(While(blocks=[test, scope.region(body)]))
        scope.jumps = outer
        statements(scope, node.orelse)


def _raise(scope: Scope, node: Any) -> None:
    if node.exc is not None:
        parts = [expression(scope, part) for part in (node.exc, node.cause) if part is not None]
        scope.throw(scope.call(syntax.exception, *parts))
    elif scope.handling:
        scope.throw(scope.handling[-1])
    else:
        scope.unsupported("a bare `raise` outside its handler")


def _fail(scope: Scope, node: Any) -> None:
    scope.throw(scope.call(AssertionError, *([expression(scope, node.msg)] if node.msg else [])))


def _try(scope: Scope, node: Any) -> None:
    def handle(error: Value, handlers: Sequence[Any]) -> None:
        if not handlers:
            scope.throw(error)
        elif handlers[0].type is None:
            run(error, handlers[0])
        else:
            test = scope.call(isinstance, error, expression(scope, handlers[0].type))
            scope.when(test, lambda: run(error, handlers[0]), lambda: handle(error, handlers[1:]))

    def run(error: Value, handler: Any) -> None:
        if handler.name is not None:
            scope.write(handler.name.id, error)
        scope.handling.append(error)
        statements(scope, handler.body)
        scope.handling.pop()
        if handler.name is not None and (variable := scope.variables.get(scope.mangle(handler.name.id))):
            scope.delete(variable)
        leave()

    def catch(error: Value) -> None:
        scope.when(scope.call(unwinding.is_fatal, error), lambda: scope.throw(error))
        handle(error, node.handlers)

    if not node.handlers:
        statements(scope, node.body)
        return
    with scope.labeled() as leave:
        classes = [_handled(scope, handler.type) for handler in node.handlers]
        blocks = [scope.region(lambda: statements(scope, node.body)), scope.region(catch, 1)]
        scope.append(Try([scope.call(syntax.make_tuple, *classes)], blocks=blocks))
        statements(scope, node.orelse)


def _handled(scope: Scope, node: Any) -> Value:
    """The classes of an `except` clause, if they can be looked up ahead of time without effects."""
    if isinstance(node, gast.Tuple):
        return scope.call(syntax.make_tuple, *(_handled(scope, item) for item in node.elts))
    root = node
    while isinstance(root, gast.Attribute):
        root = root.value
    known = isinstance(root, gast.Name) and root.id not in scope.variables
    return expression(scope, node) if known else Constant(BaseException)


def _finally(
    scope: Scope,
    body: Callable[[], Any],
    clean_up: Callable[[], Any],
    handler: Callable[[Value], Any] | None = None,
    handled: Value | None = None,
) -> None:
    """Run `clean_up` on each way out of `body`, outside the region that catches exceptions."""

    def reraise(error: Value) -> None:
        clean_up()
        scope.throw(error)

    def catch(error: Value) -> None:
        def notify() -> None:
            handler(scope.call(unwinding.make_catchable, error)) if handler else clean_up()

        is_fatal = scope.call(unwinding.is_fatal, error)
        scope.when(is_fatal, lambda: _unwind(scope, error, notify), lambda: (handler or reraise)(error))
        done()

    def detour(jump: str) -> Callable[[], None]:
        def take() -> None:
            taken.add(jump)
            leaves[jump]()

        return take

    outer, taken = scope.jumps, set[str]()
    with scope.labeled() as done:
        stacks = {jump: contextlib.ExitStack() for jump in outer}
        leaves = {jump: stack.enter_context(scope.labeled()) for jump, stack in stacks.items()}
        scope.jumps = {jump: detour(jump) for jump in outer}
        protected = scope.region(body)
        scope.jumps = outer
        caught = scope.region(catch, 1)
        scope.append(Try([handled or Constant(BaseException)], blocks=[protected, caught]))
        clean_up()
        done()
        for jump, stack in reversed(stacks.items()):
            stack.close()
            if jump in taken:
                clean_up()
                outer[jump]()


def _unwind(scope: Scope, error: Value, clean_up: Callable[[], Any]) -> None:
    """Clean up after a fatal error, and raise it again however that ends: by a jump, an exception or a `yield`."""

    def stop_at_yields(block: Block) -> None:
        for k, op in reversed(list(enumerate(block.ops))):
            if isinstance(op, Yield):
                block.ops[k:k] = scope.region(stop).ops
            for inner in op.blocks if not isinstance(op, Generator) else ():
                stop_at_yields(inner)

    outer = scope.jumps
    with scope.labeled() as stop:
        scope.jumps = dict.fromkeys(outer, stop)
        protected = scope.region(clean_up)
        stop_at_yields(protected)
        scope.append(Try([Constant(BaseException)], blocks=[protected, scope.region(lambda _: None, 1)]))
    scope.jumps = outer
    scope.throw(scope.call(unwinding.make_fatal, error))


def _with(scope: Scope, items: Sequence[Any], body: Sequence[Any]) -> None:
    if not items:
        statements(scope, body)
        return

    def inner() -> None:
        if items[0].optional_vars is not None:
            assign(scope, items[0].optional_vars, entered)
        _with(scope, items[1:], body)

    def handler(error: Value) -> None:
        suppressed = scope.call(bool, scope.call(syntax.exit_context, manager, error))
        scope.when(suppressed, list, lambda: scope.throw(error))

    manager = expression(scope, items[0].context_expr)
    entered, handled = scope.call(syntax.enter_context, manager), scope.call(syntax.handled_by, manager)
    _finally(scope, inner, lambda: scope.call(syntax.exit_context, manager, Constant(None)), handler, handled)


def _delete(scope: Scope, target: Any) -> None:
    match target:
        case gast.Name() if scope.mangle(target.id) in scope.variables:
            scope.read(target.id)
            scope.delete(scope.variables[scope.mangle(target.id)])
        case gast.Attribute():
            scope.call(delattr, expression(scope, target.value), Constant(scope.mangle(target.attr)))
        case gast.Subscript():
            scope.call(operator.delitem, expression(scope, target.value), expression(scope, target.slice))
        case gast.Tuple() | gast.List():
            for item in target.elts:
                _delete(scope, item)
        case _:
            scope.unsupported("`del` of a global")

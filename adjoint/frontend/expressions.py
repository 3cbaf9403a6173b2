"""Lowers expressions and assignment targets."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

import gast

from adjoint.frontend.scope import Scope
from adjoint.frontend.source import definition_of, nested_codes
from adjoint.ir.nodes import Constant, Value
from adjoint.ir.operations import Capturing, Closure, For, Generator, Get, Set, Yield
from adjoint.runtime.derivatives import generators
from adjoint.runtime.objects import syntax
from adjoint.support.syntax import first_line

OPERATORS = {
    "Add": "add", "Sub": "sub", "Mult": "mul", "MatMult": "matmul", "Div": "truediv", "FloorDiv": "floordiv",
    "Mod": "mod", "Pow": "pow", "LShift": "lshift", "RShift": "rshift", "BitOr": "or_", "BitXor": "xor",
    "BitAnd": "and_", "UAdd": "pos", "USub": "neg", "Invert": "invert", "Not": "not_", "Eq": "eq", "NotEq": "ne",
    "Lt": "lt", "LtE": "le", "Gt": "gt", "GtE": "ge", "Is": "is_", "IsNot": "is_not",
}  # fmt: skip


def expression(scope: Scope, node: Any) -> Value:
    if node is None:
        return Constant(None)
    with scope.at(node):
        return _expression(scope, node)


def _expression(scope: Scope, node: Any) -> Value:
    def lower(*nodes: Any) -> list[Value]:
        return [expression(scope, inner) for inner in nodes]

    match node:
        case gast.Constant():
            return Constant(node.value)
        case gast.Name():
            return scope.read(node.id)
        case gast.Attribute(attr="__dict__"):
            return scope.call(vars, *lower(node.value))
        case gast.Attribute():
            return scope.call(getattr, *lower(node.value), Constant(scope.mangle(node.attr)))
        case gast.Subscript():
            return scope.call(operator.getitem, *lower(node.value, node.slice))
        case gast.Slice():
            return scope.call(slice, *lower(node.lower, node.upper, node.step))
        case gast.BinOp():
            return _operate(scope, node.op, *lower(node.left, node.right))
        case gast.UnaryOp():
            return _operate(scope, node.op, *lower(node.operand))
        case gast.BoolOp():
            return _short_circuit(scope, node, node.values, expression)
        case gast.Compare():
            return _compare(scope, expression(scope, node.left), node.ops, node.comparators)
        case gast.IfExp():
            return scope.choose(condition(scope, node.test), lambda: lower(node.body)[0], lambda: lower(node.orelse)[0])
        case gast.Call():
            return _call(scope, node)
        case gast.Tuple():
            return _spread_call(scope, Constant(syntax.make_tuple), node.elts)
        case gast.List():
            return _spread_call(scope, Constant(syntax.make_list), node.elts)
        case gast.Set():
            return scope.call(set, _spread_call(scope, Constant(syntax.make_tuple), node.elts))
        case gast.Dict():
            return _dictionary(scope, node)
        case gast.GeneratorExp():
            return _generator(scope, node, [node.elt])
        case gast.ListComp() | gast.SetComp():
            return scope.call(list if isinstance(node, gast.ListComp) else set, _generator(scope, node, [node.elt]))
        case gast.DictComp():
            return scope.call(dict, _generator(scope, node, [node.key, node.value]))
        case gast.Lambda():
            return closure(scope, node)
        case gast.NamedExpr():
            [value] = lower(node.value)
            assign(scope, node.target, value)
            return value
        case gast.JoinedStr():
            return scope.call(syntax.concatenate, *lower(*node.values))
        case gast.FormattedValue():
            [value] = lower(node.value)
            specification = expression(scope, node.format_spec) if node.format_spec else Constant("")
            return scope.call(syntax.format_value, value, Constant(node.conversion), specification)
        case gast.Yield():
            return scope.compute(Yield(lower(node.value)))
        case gast.YieldFrom():
            returned = scope.call(syntax.make_list)
            yield_from(scope, scope.call(generators.delegate, *lower(node.value), returned))
            return scope.call(operator.getitem, returned, Constant(0))
    return scope.unsupported(f"a `{type(node).__name__}` expression")


def yield_from(scope: Scope, iterable: Value) -> None:
    scope.append(For([iterable], blocks=[scope.region(lambda item: scope.append(Yield([item], delegated=True)), 1)]))


def condition(scope: Scope, node: Any) -> Value:
    """The truth of an expression. The operands of `and` and `or` need no common type here."""
    with scope.at(node):
        if isinstance(node, gast.BoolOp):
            return _short_circuit(scope, node, node.values, condition)
        if isinstance(node, gast.UnaryOp) and isinstance(node.op, gast.Not):
            return scope.call(operator.not_, condition(scope, node.operand))
        return scope.call(bool, expression(scope, node))


def _operate(scope: Scope, op: Any, *operands: Value) -> Value:
    if isinstance(op, gast.In | gast.NotIn):
        found = scope.call(syntax.is_in, *operands)
        return found if isinstance(op, gast.In) else scope.call(operator.not_, found)
    return scope.call(getattr(operator, OPERATORS[type(op).__name__]), *operands)


def _short_circuit(scope: Scope, node: Any, operands: Sequence[Any], lower: Callable[[Scope, Any], Value]) -> Value:
    first = lower(scope, operands[0])
    if len(operands) == 1:
        return first
    arms = [lambda: _short_circuit(scope, node, operands[1:], lower), lambda: first]
    with scope.at(operands[0]):
        is_true = scope.call(bool, first)
    return scope.choose(is_true, *(arms if isinstance(node.op, gast.And) else arms[::-1]))


def _compare(scope: Scope, left: Value, ops: Sequence[Any], operands: Sequence[Any]) -> Value:
    right = expression(scope, operands[0])
    result = _operate(scope, ops[0], left, right)
    if len(ops) == 1:
        return result
    return scope.choose(scope.call(bool, result), lambda: _compare(scope, right, ops[1:], operands[1:]), lambda: result)


def _call(scope: Scope, node: Any) -> Value:
    function = expression(scope, node.func)
    if isinstance(node.func, gast.Name) and node.func.id not in scope.variables and not node.args:
        if node.func.id == "super" and "__class__" in scope.variables:
            return scope.call(function, scope.read("__class__"), scope.read(scope.code.co_varnames[0]))
        if node.func.id in ("locals", "vars", "globals", "dir"):
            return scope.unsupported(f"`{node.func.id}()`")
    if isinstance(node.func, gast.Name) and node.func.id in ("eval", "exec") and node.func.id not in scope.variables:
        return scope.unsupported(f"`{node.func.id}`")
    return _spread_call(scope, function, node.args, node.keywords)


def _spread_call(scope: Scope, function: Value, args: Sequence[Any], keywords: Sequence[Any] = ()) -> Value:
    values, passing = [], []
    for arg in args:
        starred = isinstance(arg, gast.Starred)
        values.append(scope.call(tuple, expression(scope, arg.value)) if starred else expression(scope, arg))
        passing.append("*" if starred else "")
    for keyword in keywords:
        values.append(expression(scope, keyword.value))
        passing.append(f"{keyword.arg}=" if keyword.arg else "**")
    return scope.call(function, *values, passing=passing)


def _dictionary(scope: Scope, node: Any) -> Value:
    if all(node.keys):
        items = [expression(scope, part) for pair in zip(node.keys, node.values) for part in pair]
        return scope.call(syntax.make_dict, *items)
    result = scope.call(syntax.make_dict)
    for key, value in zip(node.keys, node.values):
        if key is None:
            scope.call(scope.call(getattr, result, Constant("update")), expression(scope, value))
        else:
            scope.call(operator.setitem, result, expression(scope, key), expression(scope, value))
    return result


def _generator(scope: Scope, node: Any, parts: Sequence[Any]) -> Value:
    """A comprehension's loops as a lazy block. Its variables are renamed, so that they hide the function's."""

    def loop(clauses: Sequence[Any], iterable: Value) -> None:
        def body(item: Value) -> None:
            assign(scope, clauses[0].target, item)
            filtered(clauses[0].ifs, clauses[1:])

        scope.append(For([iterable], blocks=[scope.region(body, 1)], comprehension=True))

    def filtered(tests: Sequence[Any], clauses: Sequence[Any]) -> None:
        if tests:
            scope.when(condition(scope, tests[0]), lambda: filtered(tests[1:], clauses))
        elif clauses:
            loop(clauses, expression(scope, clauses[0].iter))
        else:
            values = [expression(scope, part) for part in parts]
            scope.append(Yield([scope.call(syntax.make_tuple, *values) if len(values) > 1 else values[0]]))

    first, outer = expression(scope, node.generators[0].iter), scope.variables
    targets = [
        inner for clause in node.generators for inner in gast.walk(clause.target) if isinstance(inner, gast.Name)
    ]
    scope.variables = {**outer, **{scope.mangle(target.id): scope.fresh(target.id) for target in targets}}
    block = scope.region(lambda iterable: loop(node.generators, iterable), 1)
    scope.variables = outer
    used = {op.variable for op in block.walk() if isinstance(op, Get | Set)}
    used.update(name for op in block.walk() if isinstance(op, Capturing) for name in op.cells)
    cells = tuple(sorted(used.intersection(outer.values())))
    scope.captured.update(cells)
    return scope.compute(Generator([first], blocks=[block], cells=cells))


def closure(scope: Scope, node: Any) -> Value:
    """The function object that a `def` or `lambda` makes."""
    arguments = node.args
    defaults = _spread_call(scope, Constant(syntax.make_tuple), arguments.defaults)
    named = [(scope.mangle(arg.id), value) for arg, value in zip(arguments.kwonlyargs, arguments.kw_defaults) if value]
    keyword_defaults = [expression(scope, value) for _, value in named]
    siblings = [inner for inner in scope.definitions if first_line(inner) == first_line(node)]
    for code in nested_codes(scope.code):
        if code.co_firstlineno == first_line(node) and definition_of(code, siblings) is node:
            cells = tuple(scope.variables[name] for name in code.co_freevars)
            scope.captured.update(cells)
            keywords = tuple(name for name, _ in named)
            return scope.compute(Closure([defaults, *keyword_defaults], code=code, cells=cells, keywords=keywords))
    return scope.unsupported("a function that Python has optimized away")


def assign(scope: Scope, target: Any, value: Value) -> None:
    with scope.at(target):
        match target:
            case gast.Name():
                scope.write(target.id, value)
            case gast.Attribute():
                scope.call(setattr, expression(scope, target.value), Constant(scope.mangle(target.attr)), value)
            case gast.Subscript():
                scope.call(operator.setitem, expression(scope, target.value), expression(scope, target.slice), value)
            case gast.Starred():
                assign(scope, target.value, value)
            case _:
                count = len(target.elts)
                star = next((k for k, inner in enumerate(target.elts) if isinstance(inner, gast.Starred)), None)
                counts = (count, None) if star is None else (star, count - star - 1)
                items = scope.call(syntax.unpack, value, *map(Constant, counts))
                for k, inner in enumerate(target.elts):
                    assign(scope, inner, scope.call(operator.getitem, items, Constant(k)))

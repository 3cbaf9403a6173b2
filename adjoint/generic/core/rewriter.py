"""Rewrites a function's syntax tree so that each step which computes, or may call Python unasked, calls a kernel.

    total += self.k * u[i]      total = iadd(total, multiply(attribute(self, "k"), get_item(u, i)))
    a.x, b = f(p)               t, b = iterate(callee(f)(p)); set_attribute(t, a, "x")

Control flow, scopes and the order of evaluation stay as they are, and every node keeps its position. The tree that is
given is not changed.
"""

from __future__ import annotations

import ast
import itertools
from collections.abc import Callable, Iterator
from typing import Any

from adjoint.generic.core.patterns import TEMPORARY, PatternRewriter
from adjoint.support.loop_tests import loop_tests

OPERATORS = {
    ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "truediv", ast.FloorDiv: "floordiv", ast.Mod: "mod",
    ast.Pow: "pow", ast.MatMult: "matmul", ast.LShift: "lshift", ast.RShift: "rshift", ast.BitOr: "or",
    ast.BitXor: "xor", ast.BitAnd: "and", ast.USub: "neg", ast.UAdd: "pos", ast.Invert: "invert", ast.Lt: "lt",
    ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge", ast.Eq: "eq", ast.NotEq: "ne",
}  # fmt: skip
# Their expressions are never evaluated, or are turned into text.
_UNTOUCHED_FIELDS = "annotation", "returns", "type_params"
_LOAD, _STORE = ast.Load(), ast.Store()


def _is_literal(node: ast.AST) -> bool:
    """Whether an expression is made of constants alone, so that CPython folds it."""
    if isinstance(node, ast.BinOp):
        return _is_literal(node.left) and _is_literal(node.right)
    return _is_literal(node.operand) if isinstance(node, ast.UnaryOp) else isinstance(node, ast.Constant)


class Rewriter(PatternRewriter):
    """`reference` gives the expression for a kernel's name. `class_name` is that of the class around the function."""

    def __init__(self, reference: Callable[[str], ast.expr], class_name: str = "") -> None:
        self.reference, self.class_name = reference, class_name
        self.numbers = itertools.count()
        self.loop_tests: set[ast.AST] = set()

    def visit(self, node: Any) -> Any:
        """The rewritten expression, or list of statements."""
        if isinstance(node, ast.For | ast.While):
            self.loop_tests.update(loop_tests(node))
        made = getattr(self, "visit_" + type(node).__name__, self.copy)(node)
        for part in made if type(made) is list else (made,):
            if "lineno" in part._attributes and not hasattr(part, "lineno"):
                ast.copy_location(part, node)
        return made

    def each(self, nodes: list[Any]) -> list[Any]:
        made: list[Any] = []
        for node in nodes:
            new = self.visit(node) if isinstance(node, ast.AST) else node
            made += new if type(new) is list else (new,)
        return made

    def copy(self, node: Any, **fields: Any) -> Any:
        """A node with all its parts rewritten, except for those that are given."""
        for name, value in ast.iter_fields(node):
            if name not in fields:
                is_node = isinstance(value, ast.AST) and name not in _UNTOUCHED_FIELDS
                is_list = type(value) is list and name not in _UNTOUCHED_FIELDS
                fields[name] = self.visit(value) if is_node else self.each(value) if is_list else value
        return type(node)(**fields)

    def same(self, node: Any) -> Any:
        return node

    visit_Name = visit_Constant = visit_Load = visit_Store = visit_TypeAlias = visit_MatchValue = same

    def call(self, name: str, *args: ast.expr, at: Any = None) -> ast.Call:
        made = ast.Call(self.reference(name), list(args), [])
        return ast.copy_location(made, at) if at else made

    def temporary(self) -> str:
        return f"{TEMPORARY}{next(self.numbers)}__"

    def mangled(self, name: str) -> ast.Constant:
        owner = self.class_name.lstrip("_")
        return ast.Constant(f"_{owner}{name}" if owner and name.startswith("__") and not name.endswith("__") else name)

    # Expressions

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        if _is_literal(node):
            return node
        return self.call(OPERATORS[type(node.op)], self.visit(node.left), self.visit(node.right))

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.expr:
        if isinstance(node.op, ast.Not):
            return self.test(node)
        return node if _is_literal(node) else self.call(OPERATORS[type(node.op)], self.visit(node.operand))

    def test(self, node: ast.expr) -> ast.expr:
        """An expression of which only the truth counts."""
        made: ast.expr
        if isinstance(node, ast.BoolOp):
            made = ast.BoolOp(node.op, [self.test(value) for value in node.values])
        elif isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
            made = ast.UnaryOp(node.op, self.test(node.operand))
        elif isinstance(node, ast.Constant) or isinstance(node, ast.Compare) and type(node.ops[-1]) not in OPERATORS:
            made = self.visit(node)
        else:
            made = self.call("truth", self.visit(node))
        return ast.copy_location(made, node)

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.expr:
        tested = [self.call("tested", self.visit(value), at=value) for value in node.values[:-1]]
        return self.call("untested", ast.BoolOp(node.op, [*tested, self.visit(node.values[-1])]))

    def _comparison(self, op: ast.cmpop, left: ast.expr, right: ast.expr) -> ast.expr:
        is_identity = isinstance(op, ast.Is | ast.IsNot)
        if is_identity and (_is_literal(left) or _is_literal(right)):
            return ast.Compare(left, [op], [right])
        if is_identity or isinstance(op, ast.In | ast.NotIn):
            found = self.call("is_same" if is_identity else "is_in", left, right)
            return found if isinstance(op, ast.Is | ast.In) else ast.UnaryOp(ast.Not(), found)
        return self.call(OPERATORS[type(op)], left, right)

    def visit_Compare(self, node: ast.Compare) -> ast.expr:
        operands = self.each([node.left, *node.comparators])
        if all(isinstance(middle, ast.Name) or _is_literal(middle) for middle in node.comparators[:-1]):
            links = [self._comparison(*link) for link in zip(node.ops, operands, operands[1:])]
            if node in self.loop_tests and isinstance(links[0], ast.Call) and type(node.ops[0]) in OPERATORS:
                links[0].args.append(ast.Constant("loosely"))
            return links[0] if len(links) == 1 else ast.BoolOp(ast.And(), links)
        names = ["", *(OPERATORS.get(type(op), type(op).__name__) for op in node.ops)]
        first, *others = (self.call("Compared", operand, ast.Constant(name)) for operand, name in zip(operands, names))
        return ast.Compare(first, [ast.Lt() for _ in others], list(others))

    def visit_IfExp(self, node: Any) -> Any:
        return self.copy(node, test=self.test(node.test))

    visit_If = visit_Assert = visit_IfExp

    def visit_Attribute(self, node: ast.Attribute) -> ast.expr:
        return self._at_name(self.call("attribute", self.visit(node.value), self.mangled(node.attr)), node)

    def _at_name(self, made: ast.expr, node: Any) -> ast.expr:
        """CPython counts an attribute or a call of a method to the line of its name, in a chain of several lines."""
        name: Any = node.func if isinstance(node, ast.Call) else node
        ast.copy_location(made, node)
        if name.end_lineno != name.lineno:
            made.lineno, made.col_offset = name.end_lineno, max(name.end_col_offset - len(name.attr.encode()), 0)
        return made

    def visit_Subscript(self, node: ast.Subscript) -> ast.expr:
        return self.call("get_item", self.visit(node.value), self.visit(node.slice))

    def visit_Slice(self, node: ast.Slice) -> ast.expr:
        bounds = (self.visit(bound) if bound else ast.Constant(None) for bound in (node.lower, node.upper, node.step))
        return self.call("slice", *bounds)

    def visit_Call(self, node: ast.Call) -> ast.expr:
        if getattr(node.func, "id", "") == "type" and len(node.args) == 1 and type(node.args[0]) is not ast.Starred:
            # Only to make a class does `type` need its handler.
            is_own = ast.Compare(node.func, [ast.Is()], [self.reference("type")])
            return self.copy(node, func=ast.IfExp(is_own, node.func, self.call("callee", node.func)))  # type: ignore[no-any-return]
        if not isinstance(node.func, ast.Attribute):
            return self.copy(node, func=self.call("callee", self.visit(node.func), at=node.func))  # type: ignore[no-any-return]
        method = self.call("method", self.visit(node.func.value), self.mangled(node.func.attr))
        return self._at_name(self.copy(node, func=self._at_name(method, node.func)), node)

    def visit_keyword(self, node: ast.keyword) -> ast.keyword:
        value = self.visit(node.value)
        return ast.keyword(node.arg, value if node.arg else self.call("mapping", value))

    def visit_Dict(self, node: ast.Dict) -> ast.expr:
        values = [v if key else self.call("mapping", v) for key, v in zip(node.keys, self.each(node.values))]
        return ast.Dict(self.each(node.keys), values)

    def visit_Starred(self, node: Any) -> Any:
        return self.copy(node, value=self.call("iterate", self.visit(node.value)))

    def visit_YieldFrom(self, node: ast.YieldFrom) -> ast.expr:
        return ast.YieldFrom(self.call("delegate", self.visit(node.value)))

    def visit_Await(self, node: ast.Await) -> ast.expr:
        return ast.Await(self.call("awaited", self.visit(node.value)))

    def visit_FormattedValue(self, node: ast.FormattedValue) -> ast.expr:
        value = self.visit(node.value)
        if node.conversion != -1:
            value = self.call("converted", value, ast.Constant(chr(node.conversion)))
        spec = self.visit(node.format_spec) if node.format_spec else ast.Constant("")
        return ast.FormattedValue(self.call("formatted", value, spec), -1, None)

    def visit_JoinedStr(self, node: ast.JoinedStr) -> ast.expr:
        parts = self.each(node.values)
        if len(parts) < 2:
            return ast.JoinedStr(parts)
        return self.call("joined", *(part.value if isinstance(part, ast.FormattedValue) else part for part in parts))

    def visit_comprehension(self, node: ast.comprehension) -> list[ast.comprehension]:
        """`for a, b in c` becomes `for t in iterate(c) for a, b in [iterate(t)]`."""
        source = self.call("awaited" if node.is_async else "iterate", self.visit(node.iter), at=node.iter)
        target, steps = self._simple_target(node.target)
        clauses = [ast.comprehension(target, source, [], node.is_async)]
        for step in itertools.chain.from_iterable(itertools.starmap(self._assignments, steps)):
            target = step.targets[0] if isinstance(step, ast.Assign) else ast.Name(self.temporary(), _STORE)
            clauses.append(ast.comprehension(target, ast.List([step.value], _LOAD), [], 0))
        clauses[-1].ifs = [self.test(condition) for condition in node.ifs]
        return clauses

    # Assignment

    def _simple_target(self, target: ast.expr) -> tuple[ast.expr, list[tuple[ast.expr, ast.Name]]]:
        """A name to assign in place of a target, and the assignment that is then left to do."""
        if isinstance(target, ast.Name):
            return target, []
        name = self.temporary()
        return ast.Name(name, _STORE), [(target, ast.Name(name, _LOAD))]

    def _assignments(self, target: Any, value: ast.expr) -> Iterator[ast.Assign | ast.Expr]:
        made: ast.Assign | ast.Expr
        later: list[tuple[ast.expr, ast.Name]] = []
        if isinstance(target, ast.Attribute):
            made = ast.Expr(self.call("set_attribute", value, self.visit(target.value), self.mangled(target.attr)))
        elif isinstance(target, ast.Subscript):
            made = ast.Expr(self.call("set_item", value, self.visit(target.value), self.visit(target.slice)))
        elif isinstance(target, ast.Name):
            made = ast.Assign([target], value)
        else:
            names: list[ast.expr] = []
            for item in target.elts:
                part = item.value if isinstance(item, ast.Starred) else item
                # Once one target waits, so do all after it, since they are assigned from left to right.
                if later or not isinstance(part, ast.Name):
                    later.append((part, ast.Name(self.temporary(), _LOAD)))
                    part = ast.Name(later[-1][1].id, _STORE)
                names.append(ast.Starred(part, _STORE) if isinstance(item, ast.Starred) else part)
            is_display = isinstance(value, ast.Tuple | ast.List)
            made = ast.Assign([ast.Tuple(names, _STORE)], value if is_display else self.call("iterate", value))
        yield ast.copy_location(made, target)
        for step in later:
            yield from self._assignments(*step)

    def _then_forget(self, statements: list[Any]) -> list[ast.stmt]:
        """Delete the temporaries of some statements, so that they keep nothing alive and `locals()` is the same."""
        targets = (target for step in statements for target in getattr(step, "targets", ()))
        names = [n.id for t in targets for n in ast.walk(t) if isinstance(n, ast.Name) and n.id.startswith(TEMPORARY)]
        return statements + [ast.Delete([ast.Name(name, ast.Del()) for name in names])] * bool(names)

    def _bound_first(self, target: ast.expr, body: list[ast.stmt]) -> tuple[ast.expr, list[ast.stmt]]:
        """The target of a `for` or a `with`, and its body."""
        name, steps = self._simple_target(target)
        for step in steps:
            forget = ast.copy_location(ast.Delete([ast.Name(step[1].id, ast.Del())]), target)
            first = self._then_forget(list(self._assignments(*step)))
            body = [*(ast.copy_location(statement, target) for statement in first), forget, *body]
        return name, body

    def visit_Assign(self, node: ast.Assign) -> list[ast.stmt]:
        value = self.visit(node.value)
        if all(isinstance(target, ast.Name) for target in node.targets):
            return [ast.Assign(node.targets, value)]
        steps: list[Any] = []
        if len(node.targets) > 1:
            value = self._hold(value, steps)
        return self._then_forget(steps + [s for target in node.targets for s in self._assignments(target, value)])

    def _hold(self, value: ast.expr, steps: list[Any]) -> ast.expr:
        if isinstance(value, ast.Constant):
            return value
        steps.append(ast.Assign([ast.Name(name := self.temporary(), _STORE)], value))
        return ast.Name(name, _LOAD)

    def visit_AnnAssign(self, node: ast.AnnAssign) -> Any:
        if isinstance(node.target, ast.Name) or node.value is None:
            return self.copy(node, target=node.target)
        return self.visit_Assign(ast.Assign([node.target], node.value))

    def visit_AugAssign(self, node: ast.AugAssign) -> list[ast.stmt]:
        target, operator, value = node.target, "i" + OPERATORS[type(node.op)], self.visit(node.value)
        if isinstance(target, ast.Name):
            return [ast.Assign([target], self.call(operator, ast.Name(target.id, _LOAD), value))]
        steps: list[Any] = []
        is_item = isinstance(target, ast.Subscript)
        holder = self._hold(self.visit(target.value), steps)
        key = self._hold(self.visit(target.slice), steps) if is_item else self.mangled(target.attr)  # type: ignore[union-attr]
        new = self.call(operator, self.call("get_item" if is_item else "attribute", holder, key), value)
        return self._then_forget(
            [*steps, ast.Expr(self.call("set_item" if is_item else "set_attribute", new, holder, key))]
        )

    def visit_Delete(self, node: ast.Delete) -> list[ast.stmt]:
        made: list[ast.stmt] = []
        for target in node.targets:
            if isinstance(target, ast.Attribute):
                made += [ast.Expr(self.call("delete_attribute", self.visit(target.value), self.mangled(target.attr)))]
            elif isinstance(target, ast.Subscript):
                made += [ast.Expr(self.call("delete_item", self.visit(target.value), self.visit(target.slice)))]
            elif isinstance(target, ast.Tuple | ast.List):
                made += self.visit_Delete(ast.Delete(target.elts))
            else:
                made += [ast.Delete([target])]
        return made or [ast.Pass()]

    # Compound statements

    def visit_For(self, node: Any) -> Any:
        source = self.call("loop" if isinstance(node, ast.For) else "awaited", self.visit(node.iter), at=node.iter)
        target, body = self._bound_first(node.target, self.each(node.body))
        return self.copy(node, target=target, iter=source, body=body)

    visit_AsyncFor = visit_For

    def visit_While(self, node: ast.While) -> Any:
        """As a `for` loop, so that a kernel can have typed code run the rest of it."""
        if node.orelse:
            return self.visit_IfExp(node)
        leave = ast.copy_location(ast.If(ast.UnaryOp(ast.Not(), self.test(node.test)), [ast.Break()], []), node.test)
        return ast.For(ast.Tuple([], _STORE), self.call("forever", at=node.test), [leave, *self.each(node.body)], [])

    def visit_With(self, node: Any) -> Any:
        body = self.each(node.body)
        for item in reversed(node.items):
            kernel = "managed" if isinstance(node, ast.With) else "awaited"
            manager, target = self.call(kernel, self.visit(item.context_expr), at=item.context_expr), None
            if item.optional_vars:
                target, body = self._bound_first(item.optional_vars, body)
            body = [ast.copy_location(type(node)([ast.withitem(manager, target)], body), node)]
        return body

    visit_AsyncWith = visit_With

    def visit_Try(self, node: ast.Try) -> ast.stmt:
        """No handler of the program's sees a refusal, and no `finally` clause ends one by a jump or an exception."""
        passes_on = [ast.ExceptHandler(self.call("refusals"), None, [ast.Raise(None, None)])] * bool(node.handlers)
        made = ast.copy_location(self.copy(node, handlers=passes_on + self.each(node.handlers)), node)
        return ast.Try([made], [], [], [ast.Expr(self.call("keep_refusing"))]) if node.finalbody else made

    def _decorators(self, node: Any) -> list[ast.expr]:
        return [self.call("callee", self.visit(decorator), at=decorator) for decorator in node.decorator_list]

    def visit_FunctionDef(self, node: Any) -> Any:
        return self.copy(node, decorator_list=self._decorators(node))

    visit_AsyncFunctionDef = visit_FunctionDef

    def visit_ClassDef(self, node: ast.ClassDef) -> ast.stmt:
        outer, self.class_name = self.class_name, node.name
        body = self.each(node.body)
        self.class_name = outer
        keywords = [ast.keyword(None, ast.Call(self.reference("class_keywords"), [], self.each(node.keywords)))]
        return self.copy(node, body=body, keywords=keywords, decorator_list=self._decorators(node))  # type: ignore[no-any-return]

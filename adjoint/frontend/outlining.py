"""Makes a function of one loop of another, so that typed code can take the loop over from generic code.

for i in range(n):                    def step(<items>, u, k, total):
    total += k * u[i]        ->           for i in <items>: total += k * u[i]
return total                              return (total,)
"""

from __future__ import annotations

import ast
import types
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import gast

from adjoint.frontend.lower import define_from

ITEMS = "items of the loop"
_SCOPES = ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Lambda
_COMPREHENSIONS = ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp
# With these a loop depends on its function's frame, or binds names in ways that are not followed here.
_BOUND_TO_FRAME = (
    *_SCOPES[:3], ast.Return, ast.Yield, ast.YieldFrom, ast.Await, ast.Delete, ast.Import, ast.ImportFrom, ast.Match,
    ast.Global, ast.Nonlocal, ast.Try,
)  # fmt: skip
_FRAME_NAMES = frozenset("locals vars eval exec dir".split())


class Outlined(NamedTuple):
    """`code` takes the items that are left, if it is a `for` loop, then the `inputs`; it gives the `outputs`."""

    code: types.CodeType
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]


def _names(nodes: Iterable[Any], context: type) -> set[str]:
    """The variables that are read or assigned. Those that belong to a comprehension or lambda are left out."""
    found: set[str] = set()
    for node in nodes:
        if isinstance(node, ast.Name):
            found |= {node.id} if isinstance(node.ctx, context) else set()
        elif isinstance(node, ast.AST):
            inner = _names(ast.iter_child_nodes(node), context)
            if isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
                inner.add(node.target.id)
            if isinstance(node, _COMPREHENSIONS):
                inner -= _names([clause.target for clause in node.generators], ast.Store)
                inner |= _names([node.generators[0].iter], context)
            found |= inner
    return found


def _needed(statements: list[ast.stmt], later: set[str]) -> set[str]:
    """The variables that may be read before they are assigned, by these statements or, as `later` says, after them."""
    needed = set(later)
    for node in reversed(statements):
        if isinstance(node, ast.Assign):
            needed = needed - _names(node.targets, ast.Store) | _names([node], ast.Load)
        elif isinstance(node, ast.If):
            needed = _names([node.test], ast.Load) | _needed(node.body, needed) | _needed(node.orelse, needed)
        elif isinstance(node, ast.For):
            inside = _needed(node.body, set()) - _names([node.target], ast.Store)
            needed = needed | inside | _names([node.iter, node.target, *node.orelse], ast.Load)
        elif isinstance(node, ast.While):
            needed = needed | _needed(node.body, set()) | _names([node.test, *node.orelse], ast.Load)
        else:
            needed = needed | _names([node], ast.Load) | _names([node], ast.Del)
    return needed


def _paths(statements: list[Any], is_wanted: Any) -> Iterator[list[tuple[list[ast.stmt], int]]]:
    """For each wanted statement: the blocks around it, outermost first, each with the place that leads to it."""
    for k, node in enumerate(statements):
        if is_wanted(node):
            yield [(statements, k)]
        if isinstance(node, ast.If | ast.For | ast.While | ast.With):
            for block in (node.body, getattr(node, "orelse", [])):
                yield from ([(statements, k), *path] for path in _paths(block, is_wanted))


def _is_errstate(node: ast.expr) -> bool:
    return isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and node.func.attr == "errstate"


def outline_loop(function: Any, code: types.CodeType, line: int, owner: str, is_call: bool) -> Outlined | None:
    """The loop that begins on a line of a function, whose tree, code and class are given; None if it cannot move.

    If `is_call`, the new function takes something to call for the items.
    """
    body = [] if isinstance(function, ast.Lambda) else function.body
    path = next(_paths(body, lambda node: isinstance(node, ast.For | ast.While) and node.lineno == line), None)
    if path is None:
        return None
    loop: Any = path[-1][0][path[-1][1]]
    inner = [node for part in loop.body for node in ast.walk(part)]
    if loop.orelse or any(isinstance(node, _BOUND_TO_FRAME) for node in inner):
        return None
    is_for = isinstance(loop, ast.For)
    head = loop.target if is_for else loop.test
    read, assigned = _names([head, *loop.body], ast.Load), _names([head, *loop.body], ast.Store)
    shared = {*code.co_cellvars, *code.co_freevars}
    variables = {*code.co_varnames, *shared}
    is_private = any(name.startswith("__") and not name.endswith("__") for name in read | assigned)
    # Code that looks at the frame could see any variable; `super()` matters only inside the loop.
    uses_frame = _names([function], ast.Load) & _FRAME_NAMES or read & {"super", "__class__"}
    if is_private or uses_frame or assigned & shared or not assigned <= variables:
        return None
    around = [block[k] for block, k in path[:-1]]
    later = set().union(*(_needed(block[k + 1 :], set()) for block, k in path))
    later |= _needed([node for node in around if isinstance(node, ast.For | ast.While)], set())
    # A manager may swallow an exception, after which the function would need what the loop had assigned so far.
    managers = [item.context_expr for node in around if isinstance(node, ast.With) for item in node.items]
    if assigned & later and not all(_is_errstate(manager) for manager in managers):
        return None
    outputs = tuple(sorted(assigned & later))
    items = ast.Name(ITEMS, ast.Load())
    moved = ast.For(loop.target, ast.Call(items, [], []) if is_call else items, loop.body, []) if is_for else loop
    inputs = tuple(sorted(_needed([moved], set(outputs)) & variables))
    return Outlined(_function(ast.copy_location(moved, loop), (ITEMS, *inputs), outputs, code, owner), inputs, outputs)


def _function(loop: ast.stmt, inputs: Any, outputs: Any, model: types.CodeType, owner: str) -> types.CodeType:
    result = ast.Return(ast.Tuple([ast.Name(name, ast.Load()) for name in outputs], ast.Load()))
    node: Any = ast.parse("def loop(): pass").body[0]
    node.args.args, node.body = [ast.arg(name) for name in inputs], [loop, result]
    module: Any = ast.parse(f"class {owner or '_'}: pass")
    (module.body[0] if owner else module).body = [ast.copy_location(node, loop)]
    code = compile(ast.fix_missing_locations(module), model.co_filename, "exec", dont_inherit=True)
    for _ in range(2 if owner else 1):
        code = next(constant for constant in code.co_consts if isinstance(constant, types.CodeType))
    code = code.replace(co_name=model.co_name, co_qualname=model.co_qualname)
    define_from(code, gast.ast_to_gast(node))
    return code

"""Makes the generic version of a function, which shares the original's globals, cells, defaults, file and lines."""

from __future__ import annotations
import __future__

import ast
import inspect
import types
import weakref
from collections.abc import Callable
from typing import Any

from adjoint.frontend.source import find_syntax, note_originals
from adjoint.generic.core.refusals import GENERIC
from adjoint.generic.core.rewriter import Rewriter
from adjoint.generic.core.tables import kernels
from adjoint.support.errors import SourceError

# A kernel is a constant of the code, so that no name is added to the user's globals. This marks its place.
_KERNEL = b"\0adjoint kernel "
_POSITION = ast.stmt._attributes
# By the identity of a code object, since equal ones may come from different files.
_versions: dict[int, types.CodeType | SourceError] = {}


def generic_version(function: types.FunctionType, syntax: Callable[[], ast.AST] | None = None) -> types.FunctionType:
    """It raises `SourceError` if the function's source cannot be had, unless `syntax` gives it."""
    original = function.__code__
    if (code := _versions.get(id(original))) is None:
        code = _versions[id(original)] = _compile_generic(function, syntax)
        weakref.finalize(original, _versions.pop, id(original), None).atexit = False
        if isinstance(code, types.CodeType) and not syntax:
            note_originals(code, original)
    if isinstance(code, SourceError):
        raise SourceError(code.problem, code.advice, code.position)
    cells = dict(zip(original.co_freevars, function.__closure__ or ()))
    closure = tuple(cells.get(name) or types.CellType() for name in code.co_freevars)
    version = types.FunctionType(code, function.__globals__, function.__name__, function.__defaults__, closure)
    version.__kwdefaults__, version.__qualname__ = function.__kwdefaults__, function.__qualname__
    return version


def _compile_generic(
    function: types.FunctionType, syntax: Callable[[], ast.AST] | None
) -> types.CodeType | SourceError:
    code = function.__code__
    try:
        node = syntax() if syntax else find_syntax(code, function.__globals__)
    except SourceError as error:
        return error.with_traceback(None)
    return compile_definition(node, code)


def enclosing_class(code: types.CodeType) -> str:
    """The name of the innermost class around a definition, which private names are mangled with."""
    parts = code.co_qualname.split(".")
    classes = [name for name, inner in zip(parts, parts[1:]) if "<" not in name and inner != "<locals>"]
    return classes[-1] if classes else ""


def compile_definition(node: Any, original: types.CodeType) -> types.CodeType:
    """Rewrite a `def` or `lambda`, and compile it inside a function that has its free variables, and its class."""
    class_name = enclosing_class(original)
    rewriter, args = Rewriter(_placeholder, class_name), node.args
    bare = ast.arguments(args.posonlyargs, args.args, args.vararg, args.kwonlyargs, [None] * len(args.kwonlyargs),
                         args.kwarg, [])  # fmt: skip
    inner: Any
    if isinstance(node, ast.Lambda):
        inner = ast.Expr(ast.copy_location(rewriter.copy(node, args=bare), node))
    else:
        inner = rewriter.copy(node, name="<generic>", args=bare, decorator_list=[], returns=None, type_params=[])
    scaffold: Any = ast.parse(f"def outer({', '.join(original.co_freevars)}):\n class {class_name or '_'}: pass")
    outer = scaffold.body[0]
    (outer.body[0] if class_name else outer).body = [ast.copy_location(inner, node)]
    # The class must not bind its name where the function looks for a global.
    if class_name and class_name not in original.co_freevars:
        outer.body.insert(0, ast.Global([class_name]))
    code = _compile(scaffold, original.co_filename, "exec", original.co_flags)
    for _ in range(3 if class_name else 2):
        code = [constant for constant in code.co_consts if isinstance(constant, types.CodeType)][-1]
    # Decorators such as `types.coroutine` set a flag of their own.
    flags = code.co_flags | original.co_flags & inspect.CO_ITERABLE_COROUTINE
    code = _linked(code, code.co_qualname, original.co_qualname)
    return code.replace(co_name=original.co_name, co_flags=flags)


def compile_text(tree: ast.mod, file: str, mode: str, flags: int) -> types.CodeType:
    """The generic code for what `eval` or `exec` is given."""
    return _linked(_compile(Rewriter(_placeholder).visit(tree), file, mode, flags), "", "")


def _placeholder(name: str) -> ast.expr:
    """CPython warns at a call of a constant, but folds a constant condition."""
    return ast.IfExp(ast.Constant(True), ast.Constant(_KERNEL + name.encode()), ast.Constant(None))


def _compile(tree: Any, file: str, mode: str, flags: int) -> types.CodeType:
    _locate(tree, {"lineno": 1, "end_lineno": 1, "col_offset": 0, "end_col_offset": 0})
    return compile(tree, file, mode, flags & __future__.annotations.compiler_flag, dont_inherit=True)  # type: ignore[no-any-return]


def _locate(node: ast.AST, position: dict[str, Any]) -> None:
    """Give each new node the position of the one around it."""
    fields = vars(node)
    if "lineno" in fields:
        position = {name: fields[name] for name in _POSITION}
    elif node._attributes:
        fields.update(position)
    for value in tuple(fields.values()):
        for part in value if type(value) is list else (value,):
            if isinstance(part, ast.AST) and (part._fields or part._attributes):
                _locate(part, position)


def _linked(code: types.CodeType, prefix: str, qualname: str) -> types.CodeType:
    """Put the kernels in their places, and `qualname` in place of the `prefix` of every qualified name."""

    def constant(value: Any) -> Any:
        if isinstance(value, types.CodeType):
            return _linked(value, prefix, qualname)
        if type(value) is str and value == code.co_qualname:
            return renamed(value)
        is_kernel = type(value) is bytes and value.startswith(_KERNEL)
        return getattr(kernels, value.removeprefix(_KERNEL).decode()) if is_kernel else value

    def renamed(name: str) -> str:
        return qualname + name.removeprefix(prefix) if name.startswith(prefix) else name

    return code.replace(co_consts=(*map(constant, code.co_consts), GENERIC), co_qualname=renamed(code.co_qualname))

"""Makes the generic version of a function, which shares the original's globals, cells, defaults, file and lines."""

from __future__ import annotations
import __future__

import ast
import functools
import hashlib
import inspect
import marshal
import sys
import types
import warnings
import weakref
from typing import Any

from adjoint.cache import store
from adjoint.cache.objects import code_digest
from adjoint.frontend.decompiler import NotDecompiled, decompile
from adjoint.frontend.source import find_syntax
from adjoint.generic.core.refusals import GENERIC
from adjoint.generic.core.rewriter import Rewriter
from adjoint.generic.core.tables import kernels
from adjoint.support.errors import SourceError
from adjoint.support.fingerprint import key_for
from adjoint.support.originals import note_originals

# The module of kernels is a constant of the code, so that no name is added to the user's globals. This marks its place.
_KERNELS = b"\0adjoint kernels"
_POSITION = ast.stmt._attributes
# By the identity of a code object, since equal ones may come from different files.
_versions: dict[int, types.CodeType | SourceError] = {}


def generic_version(function: types.FunctionType) -> types.FunctionType:
    """It raises `SourceError` if the function has no source and cannot be decompiled."""
    code = generic_code(function.__code__, function.__globals__)
    cells = dict(zip(function.__code__.co_freevars, function.__closure__ or ()))
    closure = tuple(cells.get(name) or types.CellType() for name in code.co_freevars)
    version = types.FunctionType(code, function.__globals__, function.__name__, function.__defaults__, closure)
    version.__kwdefaults__, version.__qualname__ = function.__kwdefaults__, function.__qualname__
    return version


def generic_code(original: types.CodeType, namespace: dict[str, Any]) -> types.CodeType:
    """For the code of `eval` or `exec`, it gives that of a function which takes the mapping of local names."""
    if (code := _versions.get(id(original))) is None:
        try:
            code = _linked(_stored_or_compiled(original, namespace))
            note_originals(code, original)
        except SourceError as error:
            code = SourceError(error.problem, error.advice, error.position)
        _versions[id(original)] = code
        weakref.finalize(original, _versions.pop, id(original), None).atexit = False
    if isinstance(code, SourceError):
        raise SourceError(code.problem, code.advice, code.position)
    return code


@functools.cache
def _compiler_key() -> str | None:
    return key_for("generic code", str(sys.flags.optimize))


def _key_of(code: types.CodeType) -> str | None:
    compiler, digest = _compiler_key(), code_digest(code)
    return compiler and digest and hashlib.sha256((compiler + digest).encode()).hexdigest()


def _stored_or_compiled(original: types.CodeType, namespace: dict[str, Any]) -> types.CodeType:
    key = _key_of(original)
    if key and (stored := store.read(key)):
        return marshal.loads(stored)  # type: ignore[no-any-return]
    try:
        code = _compile_definition(find_syntax(original, namespace), original)
    except SourceError as error:
        # Whoever has edited the file means the new text to run.
        if error.position:
            raise
        try:
            code = _compile_definition(decompile(original), original)
        except (NotDecompiled, SyntaxError) as reason:
            problem = f"{error.problem}, and it cannot run without its source because it has {reason}"
            raise SourceError(problem, error.advice) from None
    if key:
        store.write(key, marshal.dumps(code))
    return code


def enclosing_class(code: types.CodeType) -> str:
    """The name of the innermost class around a definition, which private names are mangled with."""
    parts = code.co_qualname.split(".")
    classes = [name for name, inner in zip(parts, parts[1:]) if name.isidentifier() and inner != "<locals>"]
    return classes[-1] if classes else ""


def _compile_definition(node: Any, original: types.CodeType) -> types.CodeType:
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
    scaffold: Any = ast.parse("def outer():\n class _: pass")
    outer = scaffold.body[0]
    outer.args.args, outer.body[0].name = [ast.arg(name) for name in original.co_freevars], class_name
    (outer.body[0] if class_name else outer).body = [ast.copy_location(inner, node)]
    # The class must not bind its name where the function looks for a global.
    if class_name and class_name not in original.co_freevars:
        outer.body.insert(0, ast.Global([class_name]))
    code = _compile(scaffold, original.co_filename, "exec", original.co_flags)
    for _ in range(3 if class_name else 2):
        code = [constant for constant in code.co_consts if isinstance(constant, types.CodeType)][-1]
    # Decorators such as `types.coroutine` set a flag of their own.
    flags = code.co_flags | original.co_flags & inspect.CO_ITERABLE_COROUTINE
    code = _renamed(code, code.co_qualname, original.co_qualname)
    return code.replace(co_name=original.co_name, co_flags=flags)


def compile_text(tree: ast.mod, file: str, mode: str, flags: int) -> types.CodeType:
    """The generic code for what `eval` or `exec` is given."""
    return _linked(_compile(Rewriter(_placeholder).visit(tree), file, mode, flags))


def _placeholder(name: str) -> ast.expr:
    return ast.Attribute(ast.Constant(_KERNELS), name, ast.Load())


def _compile(tree: Any, file: str, mode: str, flags: int) -> types.CodeType:
    _locate(tree, {"lineno": 1, "end_lineno": 1, "col_offset": 0, "end_col_offset": 0})
    # The original has had its warnings.
    with warnings.catch_warnings(action="ignore"):
        return compile(tree, file, mode, flags & __future__.annotations.compiler_flag, dont_inherit=True)  # type: ignore[no-any-return]


def _locate(node: ast.AST, position: dict[str, Any]) -> None:
    """Give each new node the position of the one around it."""
    fields = vars(node)
    if "lineno" in fields:
        position = {name: fields[name] for name in _POSITION}
    elif node._attributes:
        fields.update(position)
        # CPython counts the call of an attribute to the line where that attribute ends.
        if type(node) is ast.Attribute:
            fields.update(end_lineno=position["lineno"], end_col_offset=position["col_offset"])
    for value in tuple(fields.values()):
        for part in value if type(value) is list else (value,):
            if isinstance(part, ast.AST) and (part._fields or part._attributes):
                _locate(part, position)


def _renamed(code: types.CodeType, prefix: str, qualname: str) -> types.CodeType:
    """Put `qualname` in place of the `prefix` of every qualified name. A class body has its own as a constant."""
    own = code.co_qualname
    name = qualname + own.removeprefix(prefix) if own.startswith(prefix) else own
    constants = tuple(
        _renamed(value, prefix, qualname)
        if inspect.iscode(value)
        else name
        if type(value) is str and value == own
        else value
        for value in code.co_consts
    )
    return code.replace(co_consts=constants, co_qualname=name)


def _linked(code: types.CodeType) -> types.CodeType:
    """Put the kernels in their place, and mark the code as generic."""

    def constant(value: Any) -> Any:
        if isinstance(value, types.CodeType):
            return _linked(value)
        return kernels if type(value) is bytes and value == _KERNELS else value

    return code.replace(co_consts=(*map(constant, code.co_consts), GENERIC))

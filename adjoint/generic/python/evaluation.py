"""Text as code: `eval`, `exec` and `compile`."""

from __future__ import annotations
import __future__

import ast
import functools
import sys
import types
import warnings
from typing import Any

from adjoint.frontend.bytecode import nested_codes
from adjoint.generic.core.looking import reaches_active
from adjoint.generic.core.recording import thread
from adjoint.generic.core.refusals import fail, is_generic
from adjoint.generic.core.tables import handles, handles_each
from adjoint.generic.core.versions import compile_text, generic_code
from adjoint.generic.python.text import imported
from adjoint.support.errors import SourceError

_FUTURES = __future__.annotations.compiler_flag


@handles(compile)
def _compile(
    source: Any, filename: Any, mode: str, flags: int = 0, dont_inherit: bool = False, *args: Any, **kwargs: Any
) -> Any:
    """The code that it gives is CPython's own. Its tree is kept for `eval` and `exec`."""
    flags |= 0 if dont_inherit else sys._getframe(1).f_code.co_flags & _FUTURES
    code = compile(source, filename, mode, flags, True, *args, **kwargs)
    if isinstance(code, types.CodeType) and thread.recording and not args and not kwargs:
        with warnings.catch_warnings(action="ignore"):
            tree = compile(source, filename, mode, flags | ast.PyCF_ONLY_AST, dont_inherit=True)
        imported(_constants(tree))
        thread.recording.notes[compile, id(code)] = (
            code,
            functools.cache(lambda: compile_text(tree, code.co_filename, mode, code.co_flags)),
        )
    return code


def _constants(tree: ast.AST) -> list[Any]:
    return [node.value for node in ast.walk(tree) if isinstance(node, ast.Constant)]


@functools.lru_cache(maxsize=256)
def _from_text(text: str | bytes, mode: str, flags: int) -> tuple[types.CodeType, list[Any]]:
    blanks: Any = " \t" if isinstance(text, str) else b" \t"
    tree = ast.parse(text.lstrip(blanks) if mode == "eval" else text, "<string>", mode)
    return compile_text(tree, "<string>", mode, flags), _constants(tree)


@handles_each(eval, exec)
def _evaluator(evaluate: Any) -> Any:
    def run(source: Any, /, globals: Any = None, locals: Any = None, **options: Any) -> Any:
        caller = sys._getframe(1)
        if globals is None:
            globals, locals = caller.f_globals, caller.f_locals if locals is None else locals
        if isinstance(source, str | bytes | bytearray | memoryview):
            text = source if isinstance(source, str) else bytes(source)
            source, constants = _from_text(text, evaluate.__name__, caller.f_code.co_flags & _FUTURES)
            imported(constants)
        elif thread.recording and (known := thread.recording.notes.get((compile, id(source)))):
            source = known[1]()
        elif isinstance(source, types.CodeType) and isinstance(globals, dict) and not is_generic(source):
            if version := _compiled_earlier(source, globals, globals if locals is None else locals):
                result = version()
                return result if evaluate is eval else None
        return evaluate(source, globals, locals, **options)

    return run


def _compiled_earlier(code: types.CodeType, globals: dict[str, Any], locals: Any) -> Any:
    """What runs such code as generic code, or None if it names no active value and may run as it is."""
    names = {name for inner in (code, *nested_codes(code)) for name in inner.co_names}
    nearest = map(locals.get, names) if type(locals) is dict else [locals]
    if not reaches_active([*nearest, *map(globals.get, names)]):
        return None
    try:
        version = types.FunctionType(generic_code(code, globals), globals)
    except SourceError as error:
        fail(SourceError(error.problem, "Pass its text to eval or exec."))
    return functools.partial(version, *[locals][: version.__code__.co_argcount])

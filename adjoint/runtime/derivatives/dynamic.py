"""Dynamic operations: calls whose derivative is compiled when they run, for the types and activities found then."""

from __future__ import annotations

import functools
import io
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from adjoint.runtime.checks import attempt
from adjoint.runtime.derivatives.converted import closure_convert, convert_under
from adjoint.runtime.derivatives.modes import DynamicMode
from adjoint.runtime.derivatives.residual import run_sweep
from adjoint.runtime.derivatives.shadows import Shadows
from adjoint.runtime.objects.reachability import reachable
from adjoint.runtime.objects.roles import call_moves_references, is_sink
from adjoint.support.errors import UnsupportedError
from adjoint.support.unwinding import make_fatal

# (modes, tables, catching, function, args, kwargs) -> result
Compiler = Callable[[Any, tuple[Shadows, ...], bool, Any, Any, Any], Any]
compiled_call: Compiler


def use_compiler(compiler: Compiler) -> None:
    """The compiler lies in a layer above, so `adjoint/__init__.py` connects the two."""
    global compiled_call
    compiled_call = compiler


def call(
    levels: tuple[tuple[str, int] | str, ...],
    tables: tuple[Shadows, ...],
    catching: bool,
    keywords: tuple[str, ...],
    function: Any,
    *args: Any,
) -> Any:
    """Call `function` under the derivatives that own `tables`, innermost first."""
    modes, count = tuple(map(DynamicMode.of, levels)), len(args) - len(keywords)
    positional, named = args[:count], dict(zip(keywords, args[count:]))
    texts: list[Shadows] = []
    if function is run_sweep:
        needs_compiling, function = args[0] is not None, function if args[0] is not None else id
    elif function is closure_convert:
        needs_compiling, function = False, functools.partial(convert_under, tables)
    elif not tables or call_moves_references(function, positional) or is_sink(getattr(function, "__func__", function)):
        needs_compiling = False
    else:
        needs_compiling = _is_active(tables, [function, *args], texts)
    if needs_compiling:
        if isinstance(function, types.BuiltinFunctionType | np.ufunc | type(np.sum)):
            positional = tuple(map(_plain, positional))
        run = _attempt_compiled if catching else compiled_call
        return run(modes, tables, catching, function, positional, named)
    for mode, table in zip(modes, tables):
        if not mode.is_forward:
            table.keep(None)
    result = attempt(function, *positional, **named) if catching else function(*positional, **named)
    if texts and not (catching and result[0]):
        if not catching:
            _pass_taint(texts, result)
        elif (passed := attempt(_pass_taint, texts, result[1]))[0]:
            return passed
        for stream in (getattr(function, "__self__", None), *args):
            for table in texts if isinstance(stream, io.StringIO | io.BytesIO) else ():
                table.taint(stream)
    return result


def _attempt_compiled(modes: tuple[DynamicMode, ...], tables: tuple[Shadows, ...], *call: Any) -> Any:
    """An exception that the compiled call raises, rather than returns, leaves its derivative half computed."""
    counts = [len(table.residuals) for table in tables]
    try:
        return compiled_call(modes, tables, *call)
    except BaseException as error:
        # The sweep of a derivative inside the `try` still runs, and takes one residual for this call.
        for mode, table, count in zip(modes, tables, counts):
            if not mode.is_forward:
                del table.residuals[count:]
                table.cursor = count
                table.keep(None)
        return True, make_fatal(error)


def _plain(thing: Any) -> Any:
    """An array as it comes from a file, in a form that compiled code can read. A copy cannot be written to."""
    if type(thing) is np.memmap:
        thing = thing.view(np.ndarray)
    if type(thing) is np.ndarray and thing.dtype.kind in "iufc" and not (thing.dtype.isnative and thing.flags.aligned):
        thing = thing.astype(thing.dtype.newbyteorder("="))
        thing.flags.writeable = False
    return thing


def _is_active(tables: tuple[Shadows, ...], roots: list[Any], texts: list[Shadows]) -> bool:
    for thing in reachable(roots):
        for table in tables:
            if table.is_varied(thing):
                return True
            if id(thing) in table.texts:
                texts.append(table)
    return False


def _pass_taint(tables: list[Shadows], result: Any) -> None:
    """Text made from text that was made from an active value is as good as that; a float is a lost derivative."""
    for thing in reachable([result]) if isinstance(result, list | tuple | dict) else [result]:
        if isinstance(thing, str | bytes):
            for table in tables:
                table.taint(thing)
        elif thing is not None and not isinstance(thing, int | list | tuple | dict) and not callable(thing):
            raise UnsupportedError(
                "this reads a value back from text that was made from an active value, which loses its derivative",
                "Use the number itself, or wrap it in adjoint.stop_gradient before formatting it.",
            )

"""The `%adjoint` magic of IPython."""

from __future__ import annotations

import ast
import html
import inspect
import re
from dataclasses import dataclass
from typing import Any

from IPython.core.error import UsageError
from IPython.core.magic import Magics, line_magic, magics_class, needs_local_scope, no_var_expand

from adjoint.cli import errors
from adjoint.cli.compiling import derivative_of
from adjoint.diagnostics.display import report_html
from adjoint.diagnostics.examples import certain_error, examples
from adjoint.diagnostics.tier_report import TierReport

_USAGE = "%adjoint [--explain] [--argnums 0,1] [--mode reverse|forward] loss(x, 2.0)"
_OPTION = re.compile(r"\s*--(?:(explain)\b|(argnums)[= ] *(-?\d+(?: *, *-?\d+)*)|(mode)[= ] *(reverse|forward)\b)")


@dataclass(frozen=True, repr=False)
class Listing:
    """A derivative's generated Python: plain in a terminal, and beside its source in a notebook."""

    text: str
    markup: str

    def __repr__(self) -> str:
        return self.text

    def _repr_html_(self) -> str:
        return self.markup


def _parse(line: str) -> tuple[dict[str, str], ast.expr]:
    options = {}
    while match := _OPTION.match(line):
        name, *value = filter(None, match.groups())
        options[name], line = "".join(value), line[match.end() :]
    try:
        if not line.lstrip().startswith("--"):
            return options, ast.parse(line.strip(), mode="eval").body
    except SyntaxError:
        pass
    raise UsageError(f"write {_USAGE}")


def _evaluate(node: ast.expr, namespace: dict[str, Any]) -> tuple[Any, list[Any], dict[str, Any]]:
    """The function and the arguments of a call, which is not made."""
    function = eval(ast.unparse(node.func if isinstance(node, ast.Call) else node), namespace)
    if not callable(function):
        raise UsageError(f"a {type(function).__name__} is not a function; write {_USAGE}")
    if not isinstance(node, ast.Call):
        return function, examples(function, None), {}
    operands = ", ".join(map(ast.unparse, [*node.args, *node.keywords]))
    args, kwargs = eval(f"(lambda *args, **kwargs: (args, kwargs))({operands})", namespace)
    if kwargs:
        bound = inspect.signature(function).bind(*args, **kwargs)
        args, kwargs = bound.args, bound.kwargs
    return function, list(args), kwargs


@magics_class
class AdjointMagics(Magics):
    @no_var_expand
    @needs_local_scope
    @line_magic
    def adjoint(self, line: str, local_ns: dict[str, Any] | None = None) -> Any:
        """Show a function's derivative, compiled for the arguments of a call. The function is not run.

        %adjoint loss(x, 2.0)                  the source beside the generated Python
        %adjoint --explain loss(x, 2.0)        also what goes on the tape and why, and what is not native
        %adjoint --argnums 0,1 loss(x, 2.0)    the arguments to differentiate (default: 0)
        %adjoint --mode forward loss(x, 2.0)
        %adjoint loss                          types come from annotations and defaults, else float
        """
        options, node = _parse(line)
        assert self.shell is not None
        function, args, kwargs = _evaluate(node, self.shell.user_global_ns | (local_ns or {}))
        argnums, mode = options.get("argnums"), options.get("mode", "reverse")
        try:
            derivative, args = derivative_of(function, args, kwargs, argnums, mode, "auto")
        except errors.UsageError as error:
            raise UsageError(str(error)) from None
        report = derivative.explain(*args)
        if isinstance(report, TierReport):
            text = derivative.source(*args)
            return report if "explain" in options else Listing(text, f"<pre>{html.escape(text)}</pre>")
        if failure := certain_error(report.program):
            raise failure
        return report if "explain" in options else Listing(derivative.source(*args), report_html(report, remarks=False))


def register(shell: Any) -> None:
    shell.register_magics(AdjointMagics)

"""A report as HTML: the user's source beside the generated code. There are no scripts, and all text is escaped."""

from __future__ import annotations

import ast
import html
import importlib.resources
import itertools
import linecache
import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from pygments.lexers.python import PythonLexer
from pygments.token import Token

from adjoint.backends.python.source import write_module
from adjoint.diagnostics.report import Line, Report
from adjoint.support.position import Position, file_label

_CLASSES = {
    Token.Keyword: "keyword",
    Token.Operator.Word: "keyword",
    Token.Literal: "literal",
    Token.Comment: "comment",
    Token.Name.Function: "definition",
    Token.Name.Decorator: "comment",
}
_LEGEND = "".join(
    f'<span class="{word}">{word}</span>' for word in ("Active", "Duplicated", "Const", "derivative", "taped")
)
# A longer docstring is left out, since it pushes the code apart.
_LONGEST_DOCSTRING = 4

Tokens = list[tuple[Any, str]]
Place = tuple[str, int]


class NotebookReport(Report):
    """A report that a notebook shows beside the generated code."""

    __slots__ = ()

    def _repr_html_(self) -> str:
        return report_html(self)


def report_html(report: Report, remarks: bool = True) -> str:
    """Without `remarks`, the notes on lines and the compile time are left out."""
    links = {(line.position.file, line.position.line): k for k, line in enumerate(report.lines)}
    source = "".join(
        _excerpt(file, list(lines), report, links, remarks)
        for file, lines in itertools.groupby(report.lines, lambda line: line.position.file)
    )
    head = (
        f'<b>{html.escape(report.title)}</b> runs on {html.escape(report.backend)}<span class="legend">{_LEGEND}</span>'
    )
    panes = [source or _title("no source line computes anything"), _generated(report, links)]
    foot = f'<p class="foot">{html.escape(report.compile_time())}</p>' if remarks else ""
    return _page(head, panes, links.values(), foot)


def source_html(title: str, position: Position | None, advice: str) -> str:
    """For a derivative that cannot be compiled without its arguments."""
    panes = [_excerpt(position.file, [Line(position)], None, {}, False)] if position and position.text else []
    return _page(f"<b>{html.escape(title)}</b> {html.escape(advice)}", panes, ())


def _page(head: str, panes: list[str], links: Iterable[int], foot: str = "") -> str:
    style = importlib.resources.files(__package__).joinpath("display.css").read_text(encoding="utf-8")
    # Pointing at a line lights up the lines that belong to it on the other side.
    if selectors := ", ".join(f".adjoint:has(.link{k}:hover) .link{k}" for k in links):
        style += selectors + " { background: rgb(128 128 128 / 0.18); }"
    body = "".join(f'<div class="pane">{pane}</div>' for pane in panes)
    # The last two classes stop MathJax from reading `$` in the code.
    classes = "adjoint tex2jax_ignore mathjax_ignore"
    content = f'<p class="head">{head}</p><div class="panes">{body}</div>{foot}'
    return f'<div class="{classes}"><style>{style}</style>{content}</div>'


def _title(text: str) -> str:
    return f'<div class="file-name">{html.escape(text)}</div>'


def _tokenize(text: str) -> list[Tokens]:
    lines: list[Tokens] = [[]]
    for _, kind, value in PythonLexer().get_tokens_unprocessed(text):
        first, *rest = value.split("\n")
        lines[-1].append((kind, first))
        lines += [[(kind, part)] for part in rest]
    return lines


def _row(
    tokens: Tokens,
    classes_of: Callable[[str], str],
    link: int | None,
    number: int | None = None,
    taped: Iterable[Position] = (),
) -> str:
    parts, previous, column = [], "", 0
    for kind, text in tokens:
        classes = next((name for parent, name in _CLASSES.items() if kind in parent), "")
        if not classes and kind in Token.Name and previous != ".":
            classes = classes_of(text)
        if any(span.start <= column < (span.end or math.inf) for span in taped):
            classes += " taped"
        parts.append(f'<span class="{classes}">{html.escape(text)}</span>' if classes else html.escape(text))
        previous, column = text, column + len(text.encode(errors="replace"))
    linked, numbered = "" if link is None else f" link{link}", f' data-number="{number}"' if number else ""
    return f'<div class="source-line{linked}"{numbered}>{"".join(parts)}</div>'


def _definitions(body: list[ast.stmt]) -> Iterator[ast.stmt]:
    """The outermost statements, with each class replaced by its members."""
    for node in body:
        yield from _definitions(node.body) if isinstance(node, ast.ClassDef) else [node]


def _shown(text: str, wanted: list[int]) -> list[list[int]]:
    """The line numbers of each definition that holds a wanted line."""
    try:
        nodes = list(_definitions(ast.parse(text).body))
    except (SyntaxError, ValueError):
        return [wanted]
    shown = {}
    for node in nodes:
        numbers = list(range(node.lineno, (node.end_lineno or node.lineno) + 1))
        if isinstance(node, ast.FunctionDef):
            numbers[:0] = range(min([node.lineno, *(d.lineno for d in node.decorator_list)]), node.lineno)
            docstring = range(node.body[0].lineno, (node.body[0].end_lineno or 0) + 1)
            if ast.get_docstring(node) and len(docstring) > _LONGEST_DOCSTRING:
                numbers = [number for number in numbers if number not in docstring]
        if not set(numbers).isdisjoint(wanted):
            shown[node.lineno] = numbers
    return list(shown.values())


def _excerpt(file: str, lines: list[Line], report: Report | None, links: dict[Place, int], remarks: bool) -> str:
    text, by_number = "".join(linecache.getlines(file)), {line.position.line: line for line in lines}
    tokens = _tokenize(text)
    rows: list[str] = []
    for numbers in _shown(text, list(by_number)):
        inside = [by_number[number] for number in numbers if number in by_number]
        # A name has its first activity until a line gives it another.
        activities = {name: activity for line in reversed(inside) for name, activity in line.activities.items()}
        if report and any(line.position.function == report.title for line in inside):
            activities |= report.arguments
        elif report:
            activities = report.parameter_activities() | activities
        rows.append('<div class="source-line"></div>' if rows else _title(file_label(file)))
        for number in numbers:
            line = by_number.get(number) or Line(lines[0].position)
            activities |= line.activities

            def classes_of(name: str) -> str:
                return activities.get(name, "") + " taped" * (name in line.taped)

            if number <= len(tokens):
                rows.append(_row(tokens[number - 1], classes_of, links.get((file, number)), number, line.taped_spans))
            rows += [f'<div class="remark">{html.escape(note)}</div>' for note in line.notes if remarks]
    return "".join(rows)


def _generated(report: Report, links: dict[Place, int]) -> str:
    module, rows = write_module(report.program), [_title("generated")]
    activities = report.unambiguous_activities()

    def classes_of(name: str) -> str:
        if name in activities:
            return activities[name]
        return "derivative" if name.startswith("d_") else "taped" if name.partition("_")[0] == "tape" else ""

    for number, tokens in enumerate(_tokenize(module.text.rstrip("\n")), 1):
        position = module.positions.get(number)
        rows.append(_row(tokens, classes_of, links.get((position.file, position.line)) if position else None))
    return "".join(rows)

"""Runs each pass alone on the IR in cases/<its name>.test. `make golden` writes the expected parts anew.

A file holds cases of this form; `adjoint.ir.parser` describes the IR.

    === the name of the case
    # Comments, and any of these settings, in which a number is the place of a parameter:
    with groups = [(0, 1)]                 parameters that may share memory
    with levels = [("forward", 2, [0])]    for each derivative around the function: its mode, table and inputs
    with speculative = True                or `reordered`, or any field of `Options`
    function f(...)
      the IR before
    ---
    the IR after, or the word `unchanged`
"""

import ast
import os
import re
from pathlib import Path
from typing import NamedTuple

import pytest

from adjoint.driver.pass_manager import Options, Unit
from adjoint.driver.pipeline import PASSES
from adjoint.ir.parser import parse
from adjoint.ir.printer import show
from adjoint.ir.verifier import verify
from adjoint.runtime.derivatives.modes import DynamicMode

FILES = sorted(Path(__file__).with_name("cases").glob("*.test"))
BY_NAME = {step.name: step for step in PASSES}
SETTING = re.compile(r"^with (\w+) = (.*)$", re.MULTILINE)


class Case(NamedTuple):
    name: str
    before: str
    after: str

    def __str__(self):
        return f"=== {self.name}\n{self.before}\n---\n{self.after}\n"


def read(path):
    """The text before a file's first case, and its cases."""
    preface, *parts = re.split(r"^=== ", path.read_text(encoding="utf-8"), flags=re.MULTILINE)
    cases = []
    for part in parts:
        name, _, rest = part.partition("\n")
        before, _, after = rest.partition("\n---")
        cases.append(Case(name.strip(), before.rstrip(), after.strip()))
    return preface, cases


def unit_of(text):
    function = parse(SETTING.sub("", text))
    settings = {name: ast.literal_eval(value) for name, value in SETTING.findall(text)}

    def params(places):
        return [function.params[place] for place in places]

    groups = [params(group) for group in settings.pop("groups", ())]
    levels = [
        (DynamicMode(mode), function.params[at], params(inputs)) for mode, at, inputs in settings.pop("levels", ())
    ]
    options = Options(**{name: settings.pop(name) for name in Options._fields if name in settings})
    return Unit(function, groups, levels, options, **settings)


def verify_if_closed(function):
    if not re.search(r"[ (]\$\w", show(function)):
        verify(function)


CASES = [pytest.param(path, case, id=f"{path.stem}: {case.name}") for path in FILES for case in read(path)[1]]


@pytest.mark.parametrize(("path", "case"), CASES)
def test_case(path, case):
    step, unit = BY_NAME[path.stem], unit_of(case.before)
    verify_if_closed(unit.function)
    before = show(unit.function)
    step.run(unit)
    (verify if step.closed else verify_if_closed)(unit.function)
    after = "unchanged" if show(unit.function) == before else show(unit.function).strip()
    if os.environ.get("ADJOINT_UPDATE_GOLDEN"):
        (preface, cases), case = read(path), case._replace(after=after)
        text = "\n".join(str(case if other.name == case.name else other) for other in cases)
        path.write_text(preface + text, encoding="utf-8")
    assert after == case.after


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_a_file_names_a_pass_and_shows_it_at_work(path):
    _, cases = read(path)
    assert path.stem in BY_NAME
    assert len({case.name for case in cases}) == len(cases)
    assert any(case.after != "unchanged" for case in cases)


def test_every_pass_has_cases():
    assert sorted(BY_NAME.keys() - {path.stem for path in FILES}) == []

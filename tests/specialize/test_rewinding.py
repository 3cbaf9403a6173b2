"""A new fact about an object takes the specializer back to where that was made, and no further."""

import numpy as np
import pytest
from fuzz.program_checks import load
from transform.oracles import check_first_order

import adjoint as ad
from adjoint.specialize.interpreter import Interpreter

HEAD = """\
import numpy as np

class Cell:
    def __init__(self, level):
        self.level = level

def program(x):
    total = x[0]
"""


def one_after_another(count):
    for k in range(count):
        yield from (f"v{k} = [np.sin(total * a) for a in x]", f"total = total * v{k}[{k % 2}] + 1")


def histories(count):
    yield from (f"v{k} = []" for k in range(count))
    yield "for a in x:"
    for k in range(count):
        yield from ("    total = np.sin(total + a)", f"    v{k}.append(total)")
    yield from (f"total += v{k}[1]" for k in range(count))


def cells(count):
    for k in range(count):
        yield from (f"v{k} = [Cell(total * a) for a in x]", f"for cell in v{k}:", f"    cell.level *= v{k}[0].level")
        yield f"total = np.sin(v{k}[-1].level)"


@pytest.mark.parametrize("lines", [one_after_another, histories, cells])
def test_the_work_follows_the_number_of_lists(lines, tmp_path, monkeypatch):
    perform, counts = Interpreter.perform, []

    def counted(*args):
        counts[-1] += 1
        perform(*args)

    monkeypatch.setattr(Interpreter, "perform", counted)
    for count in (6, 12):
        program = load(HEAD + "".join(f"    {line}\n" for line in (*lines(count), "return total")), tmp_path)
        counts.append(0)
        assert "generic" not in str(ad.grad(program, backend="python").explain(np.ones(40))).splitlines()[0]
    assert counts[1] < 2.1 * counts[0]
    monkeypatch.undo()
    check_first_order(program, "python")


class Cell:
    def __init__(self, level):
        self.level = level


def written_before_it_is_merged(x):
    first, found = Cell(x[0]), []
    first.level *= x[1]
    chosen = first if x[2] > 0 else Cell(x[3])
    for a in x:
        found.append(a * chosen.level)
    return found[1] * found[2]


def made_in_the_body_of_a_generators_loop(x):
    def pairs():
        seen = []
        for a in x:
            seen.append(a)
            yield a, seen[0] * seen[-1]

    total = 1.0
    for a, b in pairs():
        terms = [total]
        for c in x:
            if len(terms) > 2:
                break
            terms.append(c * a + b)
        total = np.sin(terms[0] * terms[-1])
    return total


def made_after_a_way_out(x):
    total = x[0]
    for a in x:
        if total > 50:
            return total
        terms = []
        if a > 40:
            continue
        for b in x:
            terms.append(a * b)
        total = total * terms[1] + np.sin(terms[2])
    return total


@pytest.mark.parametrize(
    "program", [written_before_it_is_merged, made_in_the_body_of_a_generators_loop, made_after_a_way_out]
)
def test_nothing_of_the_discarded_code_remains(program, backend):
    check_first_order(program, backend)

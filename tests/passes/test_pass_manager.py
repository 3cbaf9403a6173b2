"""The pass manager, and the list of passes."""

import pytest

from adjoint.analysis.aliases import Aliases
from adjoint.driver import pipeline
from adjoint.driver.pass_manager import Log, Pass, Series, Unit, run
from adjoint.ir.builder import Builder
from adjoint.ir.nodes import Block, Function, Value
from adjoint.ir.types import FLOAT
from adjoint.ir.verifier import InvalidIR


def sines(count):
    builder = Builder(Block([value := Value(FLOAT, "x")]))
    for _ in range(count):
        value = builder.map("sin", value)
    builder.block.yields = [value]
    return Function("sines", builder.block)


def test_a_pass_that_breaks_the_ir_is_named():
    with pytest.raises(InvalidIR, match="after drop_first: "):
        run(Pass("drop_first", lambda unit: unit.function.body.ops.pop(0)), Unit(sines(2)))


def test_an_analysis_lasts_while_passes_preserve_it():
    seen = []
    keeping = Pass("keeping", lambda unit: seen.append((unit.aliases, unit.shapes)), preserves=(Aliases,))
    run(Series([keeping, Pass("changing", keeping.run), keeping]), Unit(sines(1)))
    aliases, shapes = zip(*seen)
    assert aliases[0] is aliases[1] is not aliases[2] and shapes[0] is not shapes[1]


@pytest.mark.parametrize(("size", "runs"), [(1, 1), (2, 2), (9, 3)])
def test_rounds_end_when_the_size_stays(size, runs):
    def shorten(unit):
        body = unit.function.body
        if len(body.ops) > 1:
            body.yields = body.ops.pop().args

    names = []
    unit = Unit(sines(size), log=Log(after=lambda name, function: names.append(name)))
    run(Series([Pass("shorten", shorten), Pass("skipped", shorten, when=lambda unit: False)], rounds=3), unit)
    assert names == ["shorten"] * runs and list(unit.log.passes) == ["shorten"]


def test_a_name_stands_for_one_pass():
    stages = Series([pipeline.STRUCTURING, pipeline.RESHAPING, pipeline.differentiating(), pipeline.lowering()])
    assert set(stages.passes()) == set(pipeline.PASSES)

"""The analyses, on IR built by hand."""

import numpy as np
import pytest

from adjoint.analysis.activity import Activity
from adjoint.analysis.aliases import Aliases, is_contiguous
from adjoint.analysis.recording import Recording
from adjoint.ir.builder import Builder
from adjoint.ir.nodes import Block, Function, Value
from adjoint.ir.operations import Assign, Transpose
from adjoint.ir.types import BOOL, FLOAT, INT, Array

VECTOR, MATRIX = Array(np.dtype(float), 1), Array(np.dtype(float), 2)


def start(*types):
    function = Function("f", Block([Value(type) for type in types]))
    return function, Builder(function.body), *function.params


def test_views_and_branches_share_a_class_but_copies_do_not():
    function, builder, a, b, flag = start(MATRIX, MATRIX, BOOL)
    copy = builder.copy(a)
    [either] = builder.branch(flag, lambda: [builder.append(Transpose([a], axes=(1, 0)), MATRIX).result], lambda: [b])
    builder.append(Assign([either, copy]))
    aliases = Aliases(function)
    assert aliases.of(a) is aliases.of(b) is not aliases.of(copy)
    assert aliases.is_written(a) and not aliases.is_written(copy)


def test_a_transpose_is_not_known_to_be_contiguous():
    _, builder, a = start(MATRIX)
    copy = builder.copy(a)
    assert is_contiguous(builder.map("sin", copy))
    assert not is_contiguous(builder.map("sin", builder.append(Transpose([copy], axes=(1, 0)), MATRIX).result))
    assert not is_contiguous(a) and is_contiguous(a, [a])


def test_activity_passes_through_memory_and_stops_at_steps():
    function, builder, x, scratch, i = start(FLOAT, VECTOR, INT)
    unused, step = builder.map("sin", x), builder.map("floor", x)
    builder.store(scratch, [i], x)
    result = builder.map("multiply", builder.load(scratch, [i]), step)
    active = Activity(function, Aliases(function), [x], [result])
    assert active(x) and active(scratch) and active(result)
    assert active.is_varied(unused) and not active(unused)
    assert not active.is_varied(step)


@pytest.mark.parametrize("reusable", [False, True])
def test_an_argument_can_be_read_again_unless_the_caller_runs_in_between(reusable):
    function, builder, a, i = start(VECTOR, INT)
    load = builder.load(a, [i]).op
    assert Recording(function, Aliases(function), reusable).can_repeat(load, a, None) is not reusable


def test_one_write_among_many_reads_is_logged():
    function, builder, x, n = start(VECTOR, INT)
    a, loads = builder.copy(x), []

    def read(i):
        loads.append(builder.load(a, [i]).op)
        return []

    builder.count(n, [], read)
    store = builder.store(a, [n], builder.load(x, [n]))
    recording = Recording(function, Aliases(function), reusable=False)
    recording.decide([(loads[0], a)])
    assert recording.logged == {store}
    assert recording.can_repeat(loads[0], a, loads[0])
    assert not recording.can_repeat(loads[0], a, None)


def test_one_read_among_many_writes_is_cached():
    function, builder, x, n = start(VECTOR, INT)
    a = builder.copy(x)
    first = builder.load(a, [n])
    builder.count(n, [], lambda i: builder.store(a, [i], first).results)
    recording = Recording(function, Aliases(function), reusable=False)
    recording.decide([(first.op, a)])
    assert not recording.logged
    assert not recording.can_repeat(first.op, a, first.op)

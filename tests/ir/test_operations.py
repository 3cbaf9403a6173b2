import dataclasses
import typing

import numpy as np
import pytest

from adjoint.cache.programs import Program
from adjoint.ir import operations
from adjoint.ir.builder import TRUE, Builder, integer
from adjoint.ir.elementwise import TRAITS, Name, Result, name_of
from adjoint.ir.nodes import Block, Function, Op, Value
from adjoint.ir.operations import Loop, Map, Role, Subscript, is_map
from adjoint.ir.rewrite import clone_op, rewrite
from adjoint.ir.types import FLOAT, INT, Array
from adjoint.support.position import Position

CLASSES = [cls for cls in vars(operations).values() if isinstance(cls, type) and issubclass(cls, Op)]
UFUNCS = [name for name in TRAITS if isinstance(getattr(np, name, None), np.ufunc)]


def blank(cls):
    return cls(**{name: "required" for name, default in cls.defaults.items() if default is dataclasses.MISSING})


@pytest.mark.parametrize("cls", CLASSES, ids=lambda cls: cls.mnemonic)
def test_every_attribute_is_cloned_and_is_in_the_cache_key(cls):
    assert {*cls.defaults, "args", "results", "blocks", "position"} == {part.name for part in dataclasses.fields(cls)}
    for name in cls.defaults:
        op = blank(cls)
        setattr(op, name, "changed")
        assert getattr(clone_op(op, {}), name) == "changed"
        assert Program(op).words != Program(blank(cls)).words


def test_classes_differ_in_their_mnemonics_and_cache_keys():
    assert len({cls.mnemonic for cls in CLASSES}) == len(CLASSES)
    assert len({repr(Program(blank(cls)).words) for cls in CLASSES}) == len(CLASSES)


def test_named_operands_are_views():
    x, y, body = Value(FLOAT), Value(FLOAT), Block([Value(INT)], [], [TRUE])
    loop = Loop.over(integer(0), integer(9), integer(1), TRUE, [], body)
    loop.stop, loop.carried, loop.params, loop.updated = Value(INT), [x], [y], [y]
    assert loop.args == [loop.start, loop.stop, loop.step, TRUE, x]
    assert (body.params, body.yields) == ([loop.index, y], [TRUE, y])


def test_a_subscript_pairs_its_pattern_with_its_integers():
    array, i, start, step = Value(Array(FLOAT.dtype, 2)), Value(INT), Value(INT), Value(INT)
    op = Subscript([array, i, start, step], pattern=("i", None, (True, False, True)))
    assert list(op.entries()) == [i, None, (start, None, step)]


def test_an_operation_that_may_raise_or_act_is_not_removable():
    b, array = Builder(), Value(Array(FLOAT.dtype, 1))
    b.load(array, [integer(0)])
    b.foreign(len, [array], [INT], Role.DISCARDS, pure=True)
    b.load(array, [integer(0)], checked=True)
    b.foreign(print, [array], [], Role.DISCARDS)
    b.store(array, [integer(0)], Value(FLOAT))
    assert [op.is_removable for op in b.block.ops] == [True, True, False, False, False]


def test_rewriting_emits_in_place_and_at_the_old_position():
    b, x = Builder(), Value(FLOAT)
    for line, name in enumerate(["sin", "cos", "exp"]):
        b.position = Position("model.py", line, "f")
        b.map(name, x)
    for builder, op in rewrite(b.block):
        if is_map(op, "cos"):
            builder.map("negative", builder.map("tan", x))
        else:
            builder.keep(op)
    found = [(op.name, op.position.line) for op in Function("f", b.block).walk()]
    assert found == [("sin", 0), ("tan", 1), ("negative", 1), ("exp", 2)]


def test_the_type_checker_knows_the_name_of_each_row():
    assert set(typing.get_args(Name)) == set(TRAITS)


def test_a_function_that_only_shares_a_name_with_a_row_is_external():
    def sin(x):
        return x

    assert (name_of(np.sin), name_of("scale")) == ("sin", "scale")
    op = Map.applying(sin, [Value(FLOAT)])
    assert (op.name, op.function, op.is_cheap) == ("external", sin, False)


@pytest.mark.parametrize("name", [name for name in UFUNCS if "f" in TRAITS[name].native])
def test_a_row_agrees_with_numpy(name):
    ufunc, traits = getattr(np, name), TRAITS[name]
    a, b, c = np.array([[0.5, -2.0], [0.25, 3.0], [4.0, -1.0]])
    with np.errstate(all="ignore"):
        assert ufunc(*[a, b][: ufunc.nin]).dtype == (bool if traits.result is Result.BOOL else float)
    if traits.keeps_nan:
        assert np.isnan(ufunc(*[np.nan, 1.0][: ufunc.nin])) and np.isnan(ufunc(*[1.0, np.nan][-ufunc.nin :]))
    if traits.associative:
        np.testing.assert_array_equal(ufunc(ufunc(a, b), c), ufunc(b, ufunc(c, a)))

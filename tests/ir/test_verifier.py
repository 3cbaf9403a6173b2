import numpy as np
import pytest

from adjoint.ir.builder import TRUE, Builder, integer
from adjoint.ir.nodes import Block, Function, Op, Value
from adjoint.ir.types import FLOAT, INT, Array, Stack
from adjoint.ir.verifier import InvalidIR, verify


def used_before_assigned(b, x, a):
    b.map("negative", b.map("sin", x))
    b.block.ops.reverse()


def used_outside_its_region(b, x, a):
    b.branch(TRUE, lambda: [b.map("sin", x)], lambda: [x])
    b.block.yields = b.block.ops[0].blocks[0].yields


def assigned_twice(b, x, a):
    b.map("sin", x)
    b.block.ops *= 2


def taken_from_the_caller(b, x, a):
    b.op("call", [], [FLOAT], callee=Function("inner", Block(yields=[x])))


def unknown_kind(b, x, a):
    b.append(Op())


def condition_is_a_float(b, x, a):
    b.branch(x, list)


def arms_differ(b, x, a):
    b.branch(TRUE, lambda: [x], lambda: [integer(1)])


def carried_value_changes_type(b, x, a):
    b.count(integer(3), [x], lambda i, carried: [i])


def too_few_indices(b, x, a):
    b.load(a, [integer(0)])


def stores_another_dtype(b, x, a):
    b.op("store", [a, integer(0), integer(0), b.cast(x, np.float32)])


def pushes_another_type(b, x, a):
    b.op("push", [b.emit("stack", [], Stack(INT)), x])


def too_many_arguments(b, x, a):
    b.op("call", [x], callee=Function("inner"))


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (used_before_assigned, "out of scope"),
        (used_outside_its_region, "out of scope"),
        (taken_from_the_caller, "out of scope"),
        (assigned_twice, "exactly once"),
        (unknown_kind, "wrong operands"),
        (condition_is_a_float, "wrong operands"),
        (arms_differ, "wrong operands"),
        (carried_value_changes_type, "wrong operands"),
        (too_few_indices, "wrong operands"),
        (stores_another_dtype, "wrong operands"),
        (pushes_another_type, "wrong operands"),
        (too_many_arguments, "wrong operands"),
    ],
)
def test_broken_invariants_are_found(spoil, words):
    b = Builder(Block([Value(FLOAT), Value(Array(FLOAT.dtype, 2))]))
    function = Function("f", b.block)
    verify(function)
    spoil(b, *function.params)
    with pytest.raises(InvalidIR, match=words):
        verify(function)

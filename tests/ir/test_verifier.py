import numpy as np
import pytest

from adjoint.ir.builder import TRUE, Builder, integer
from adjoint.ir.nodes import Block, Function, Op, Value
from adjoint.ir.operations import Apply, Assign, Box, Call, For, Get, If, Map, NewStack, Push, Set, Subscript, Transpose
from adjoint.ir.types import FLOAT, INT, OBJECT, Array, Stack
from adjoint.ir.verifier import InvalidIR, verify, verify_untyped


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
    b.append(Call(callee=Function("inner", Block(yields=[x]))), FLOAT)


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
    b.store(a, [integer(0), integer(0)], b.cast(x, np.float32))


def pushes_another_type(b, x, a):
    b.append(Push([b.append(NewStack(), Stack(INT)).result, x]))


def too_many_arguments(b, x, a):
    b.append(Call([x], callee=Function("inner")))


def operand_is_missing(b, x, a):
    b.append(Assign([a]))


def pattern_takes_more_integers(b, x, a):
    b.append(Subscript([a], pattern=("i",)), Array(FLOAT.dtype, 1))


def untyped_operation(b, x, a):
    b.append(Get(variable="x"), OBJECT)


def unknown_function(b, x, a):
    b.append(Map([x], name="sine"), FLOAT)


def axes_in_a_list(b, x, a):
    b.append(Transpose([a], axes=[1, 0]), a.type)


def pattern_has_a_short_slice(b, x, a):
    b.append(Subscript([a], pattern=((False, False),)), a.type)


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
        (operand_is_missing, "wrong operands"),
        (pattern_takes_more_integers, "wrong operands"),
        (untyped_operation, "wrong operands"),
        (unknown_function, "wrong type for `name`"),
        (axes_in_a_list, "wrong type for `axes`"),
        (pattern_has_a_short_slice, "wrong type for `pattern`"),
    ],
)
def test_broken_invariants_are_found(spoil, words):
    b = Builder(Block([Value(FLOAT), Value(Array(FLOAT.dtype, 2))]))
    function = Function("f", b.block)
    verify(function)
    spoil(b, *function.params)
    with pytest.raises(InvalidIR, match=words):
        verify(function)


@pytest.mark.parametrize(
    "make",
    [
        lambda x: Apply([x, x], results=[Value(OBJECT)], passing=()),
        lambda x: Get(results=[Value(FLOAT)], variable="x"),
        lambda x: Set([Value(OBJECT)], variable="x"),
        lambda x: Set([x], variable=0),
        lambda x: For([x], blocks=[Block()]),
        lambda x: Box([x], results=[Value(OBJECT)]),
    ],
)
def test_untyped_ir_is_verified(make):
    x = Value(OBJECT)
    body = Block([x], [If([x], blocks=[Block(ops=[Set([x], variable="x")]), Block()])])
    verify_untyped(body)
    body.ops.append(make(x))
    with pytest.raises(InvalidIR):
        verify_untyped(body)

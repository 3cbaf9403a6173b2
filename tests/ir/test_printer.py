from adjoint.ir.builder import Builder
from adjoint.ir.nodes import Block, Constant, Function, Value
from adjoint.ir.operations import Role
from adjoint.ir.printer import show
from adjoint.ir.rewrite import clone_program
from adjoint.ir.types import FLOAT, OBJECT, Array


def total():
    x, k = Value(Array(FLOAT.dtype, 1), "x"), Value(FLOAT, "x")
    b = Builder(Block([x, k]))
    b.block.yields = b.count(b.dim(x, 0), [k], lambda i, s: [b.map("add", s, b.load(x, [i], checked=True))])
    return Function("total", b.block)


def test_values_are_told_apart_and_regions_are_indented():
    assert show(total()).splitlines() == [
        "function total(%x: f64[:], %x.1: f64)",
        "  %0: i64 = dim[axis=0] %x",
        "  %1: f64 = loop 0, %0, 1, True, %x.1",
        "    do(%2: i64, %x.2: f64)",
        "      %3: f64 = load[checked] %x, %2",
        "      %4: f64 = map[name='add'] %x.2, %3",
        "      yield True, %4",
        "  yield %1",
    ]


def test_a_copy_prints_the_same():
    function = total()
    assert show(clone_program(function)) == show(function)


def test_no_address_is_printed():
    b = Builder()
    b.foreign(print, [Constant(object())], [OBJECT], Role.DISCARDS)
    assert show(Function("f", b.block)) == "function f()\n  %0 = foreign[role=Role.DISCARDS] @print, <object>\n"

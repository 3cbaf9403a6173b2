import math

import numpy as np
import pytest
from golden import models

import adjoint as ad
from adjoint.driver import pass_manager
from adjoint.ir import parser
from adjoint.ir.nodes import Block, Constant, Function
from adjoint.ir.operations import Call, Loop, Role
from adjoint.ir.parser import ParseError, parse
from adjoint.ir.printer import Opaque, show
from adjoint.ir.types import BOOL, COMPLEX, FLOAT, INT, OBJECT, Array, Scalar, Stack, Vector
from adjoint.ir.verifier import verify

F32 = Scalar(np.dtype(np.float32))


@ad.custom_jvp(lambda primals, tangents: (math.tanh(*primals), tangents[0]))
def softened(x):
    return math.tanh(x)


def medley(x, z):
    def power(n):
        return x[0] if n == 0 else x[1] * power(n - 1)

    total = np.float32(0.5) * math.erf(x[2])
    y = np.empty_like(x)
    for i in ad.prange(len(x)):
        y[i] = np.exp(x[i])
    for item in y[::2]:
        if item > total:
            break
        total += softened(item)
    return total + power(len(x)) + abs(z * 1j) + np.linalg.solve(np.outer(x, x) + np.eye(len(x)), x).sum()


def skeleton(entry):
    """All that the text states, found without the printer."""
    numbers = {}

    def of(thing):
        if isinstance(thing, Constant):
            return thing.type, repr(thing.value) if thing.is_scalar else None
        return numbers.setdefault(thing, len(numbers)), getattr(thing, "type", None)

    def attributes(op):
        return {key: of(value) if key == "callee" else value for key, value in op.attributes().items()}

    found = [(function.contiguous, function.lengths) for function in entry.reachable()]
    for block in entry.blocks():
        found.append([list(map(of, block.params)), list(map(of, block.yields))])
        found += [(type(op), attributes(op), list(map(of, op.args + op.results)), len(op.blocks)) for op in block.ops]
    return found


@pytest.mark.parametrize(
    ("function", "args", "expected"),
    [
        (models.relax, (np.ones(30), 2.0), ["derive", "push"]),
        (medley, (np.linspace(0.1, 1, 20), 1 + 2j), ["rule=Rule(", "$x", "chunks", "shuffle", "@math.erf", "f64x"]),
    ],
)
def test_programs_come_back_after_every_pass(function, args, expected, monkeypatch, tmp_path):
    run_pass, texts = pass_manager.run_pass, {}

    def checking(step, unit):
        run_pass(step, unit)
        if (text := show(unit.function)) not in texts:
            texts[text] = again = parse(text)
            assert show(again) == text
            assert skeleton(again) == skeleton(unit.function)
            if step.closed:
                verify(again)

    monkeypatch.setattr(pass_manager, "run_pass", checking)
    monkeypatch.setenv("ADJOINT_CACHE_DIR", str(tmp_path))
    ad.grad(function, (0, 1), backend="native")(*args)
    assert [word for word in expected if not any(word in text for text in texts)] == []


@pytest.mark.parametrize(
    ("value", "type"),
    [
        (True, BOOL), (-3, INT), (2**70, INT), (-0.0, FLOAT), (1e-300, FLOAT), (1e300, FLOAT), (math.nan, FLOAT),
        (-math.inf, FLOAT), (complex(-0.0, math.inf), COMPLEX), (0.1, F32), (1.0, Vector(F32.dtype, 8)),
        (7, Scalar(np.dtype(np.uint8))), (None, Array(FLOAT.dtype, 0)), (None, Stack(Stack(Array(F32.dtype, 2)))),
        (1, OBJECT), (1.0, OBJECT), (True, OBJECT), (None, OBJECT), (..., OBJECT), ("a, 'b' # \"c\"\n\\", OBJECT),
        (((), (1,), (None, "x")), OBJECT), (frozenset([1]), OBJECT), (np.dtype("f4"), OBJECT), (np.sin, OBJECT),
        (len, OBJECT), (ValueError, OBJECT), (str.join, OBJECT), (Role.MOVES, OBJECT),
    ],
)  # fmt: skip
def test_constants_keep_their_values_and_types(value, type):
    constant = Constant(value, type)
    [again] = parse(show(Function("f", Block(yields=[constant])))).body.yields
    assert (again.type, repr(again.value)) == (type, repr(constant.value))


def test_an_object_with_no_spelling_gets_a_stand_in():
    [constant] = parse(show(Function("f", Block(yields=[Constant([1])])))).body.yields
    assert constant.value == Opaque("list")


def test_functions_of_one_name_stay_apart():
    first, second = Function("<lambda>"), Function("<lambda>")
    entry = Function("f", Block(ops=[Call(callee=callee) for callee in (first, second, first)]))
    a, b, c = (call.callee for call in parse(show(entry)).body.ops)
    assert a is c and a is not b


def test_the_example_in_the_docstring_parses():
    example = parser.__doc__.split("\n\n")[1]
    function = parse(example + "\n    function weigh(%s: f64, %x: f64)\n      yield %x")
    verify(function)
    loop = function.body.ops[1]
    assert isinstance(loop, Loop) and loop.carried == function.params[1:] and function.contiguous == {0}


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("goto", "no operation `goto`"),
        ("%y = box %z", "%z is not defined"),
        ("%y = box $z", r"\$z is not defined"),
        ("%x = box 1", "%x is defined twice"),
        ("call[callee=&g]", "&g is not defined"),
        ("%y = box[week] %x", "week"),
        ("%y: i64 = dim %x", "axis"),
        ("%y: f65 = unbox %x", "expected a type"),
        ("%y = box %x %x", "expected `,`"),
        ("%y = box @numpy.nothing", "nothing"),
        ("%y = box 'text':f64", "text"),
        ("foreign[role=Role.NONE] %x", "member of Role"),
    ],
)
def test_errors_name_the_line(line, words):
    with pytest.raises(ParseError, match=f"line 3: .*{words}"):
        parse(f"# A comment.\nfunction f(%x)\n  {line}\n")

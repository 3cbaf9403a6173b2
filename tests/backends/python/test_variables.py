"""Generated Python must mean what the IR does, however its values are folded and its variables shared."""

import random

import numpy as np
import pytest

from adjoint.backends.python.run import compile_python
from adjoint.backends.python.source import write_module
from adjoint.ir.builder import TRUE, Builder, integer
from adjoint.ir.nodes import Block, Constant, Function, Value
from adjoint.ir.operations import If, Load, Loop, Map, NewStack, Pop, Push, Store
from adjoint.ir.types import INT, Array, Stack
from adjoint.ir.verifier import verify

# Few names, so that values compete for them; some clash with what generated code itself uses.
NAMES = ["", "", "", "", "x", "x", "y", "t", "_", "go", "np", "range", "Tape", "f"]
OPERATIONS = {"add": int.__add__, "subtract": int.__sub__, "remainder": int.__mod__, "less": int.__lt__}


def random_function(seed):
    """Integer arithmetic, loads, stores, pushes and pops in nested regions that permute their values."""
    rng = random.Random(seed)
    array, *params = Value(Array(INT.dtype, 1), "a"), *(Value(INT, name) for name in "xyz")
    b = Builder(Block([array, *params]))
    stack = b.append(NewStack(), Stack(INT)).result

    def named(values):
        for value in values:
            value.name = rng.choice(NAMES)
        return values

    def block(scope, depth, count):
        scope, pushed = list(scope), 0

        def pick(n=None):
            return [pick() for _ in range(n)] if n is not None else rng.choice(scope[-rng.choice([2, 5, 99]) :])

        def small():
            return b.map("remainder", pick(), 4)

        for _ in range(rng.randrange(8)):
            n, made = rng.randrange(4), []
            match rng.choice("add add shift where load store push pop".split() + ["if", "loop", "loop"] * (depth < 3)):
                case "add":
                    made = [b.map("remainder", b.map(rng.choice(["add", "subtract"]), *pick(2)), 1009)]
                case "shift":
                    made = [b.map("add", pick(), 1)]
                case "where":
                    made = [b.map("where", b.map("less", *pick(2)), *pick(2))]
                case "load":
                    made = [b.load(array, [small()])]
                case "store":
                    b.store(array, [small()], pick())
                case "push":
                    b.append(Push([stack, pick()]))
                    pushed += 1
                case "pop" if pushed:
                    made, pushed = [b.pop(stack)], pushed - 1
                case "if":
                    made = b.branch(b.map("less", *pick(2)), *[lambda: block(scope, depth + 1, n)] * 2)
                case "loop":
                    go = rng.choice([TRUE, b.map("less", *pick(2))])
                    args = [integer(0), b.map("add", small(), 1), integer(1), go, *pick(n)]
                    with b.inside(Block(named([Value(INT) for _ in range(n + 1)]))) as body:
                        first, second, *ends = block(scope + body.params, depth + 1, n + 2)
                        body.yields = [TRUE if rng.random() < 0.7 else b.map("less", first, second), *ends]
                    made = b.append(Loop(args, blocks=[body]), *[INT] * n).results
            scope += named(made)
        scope += named([b.pop(stack) for _ in range(pushed)])
        return pick(count)

    b.block.yields = block(block(params, 0, 4) + params, 0, 6)
    return Function("f", b.block)


def interpret(block, args, known):
    known.update(zip(block.params, args))

    def get(values):
        return [value.value if isinstance(value, Constant) else known[value] for value in values]

    for op in block.ops:
        results = []
        match op, get(op.args):
            case If(), [condition]:
                results = interpret(op.blocks[not condition], [], known)
            case Loop(), [start, stop, step, go, *results]:
                for index in range(start, stop, step):
                    if go:
                        go, *results = interpret(op.body, [index, *results], known)
            case Map(name="where"), [condition, then, otherwise]:
                results = [then if condition else otherwise]
            case Load(), [array, index]:
                results = [int(array[index])]
            case Store(), [array, index, item]:
                array[index] = item
            case NewStack(), []:
                results = [[]]
            case Push(), [stack, item]:
                stack.append(item)
            case Pop(), [stack]:
                results = [stack.pop()]
            case Map(name=name), operands:
                results = [OPERATIONS[name](*operands)]
        known.update(zip(op.results, results))
    return get(block.yields)


@pytest.mark.parametrize("batch", range(8))
def test_random_functions_agree_with_an_interpreter(batch):
    for seed in range(60 * batch, 60 * (batch + 1)):
        function = random_function(seed)
        verify(function)
        compiled = compile_python(function)
        for args in [(3, 17, 102), (501, 42, 7)]:
            ours, theirs = np.arange(50, 54), np.arange(50, 54)
            found = *compiled(ours, *args), *ours
            assert found == (*interpret(function.body, [theirs, *args], {}), *theirs), write_module(function).text

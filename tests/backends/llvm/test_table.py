"""Every row of the table of elementwise functions has the native code that it claims, with NumPy's results."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose

from adjoint.analysis.aliases import Aliases
from adjoint.backends.llvm import emit, jit
from adjoint.ir.builder import Builder, scalar
from adjoint.ir.elementwise import TRAITS
from adjoint.ir.nodes import Block, Function, Value
from adjoint.ir.operations import Role
from adjoint.ir.types import OBJECT, Scalar

VALUES = {
    "?": [False, True],
    "i8": [0, 1, -7, 3],
    "u1": [0, 1, 7, 200],
    "f4": [-0.5, 0.25, 1.5, 3.0],
    "f8": [-0.5, 0.25, 1.5, 3.0],
    "c16": [1 + 2j, -0.5j, 3.0],
}
# The rows that are no ufunc of NumPy's: their number of operands, and what they compute if the dtype is kept.
OURS = {
    "scale": (2, np.multiply),
    "stop_gradient": (1, lambda x: x),
    "cast": (1, lambda x: x),
    "int": (1, lambda x: x),
    "real": (1, np.real),
    "imag": (1, np.imag),
    "complex": (2, lambda x, y: x + 1j * y),
    "where": (2, lambda x, y: np.where(x == y, x, y)),
    "multiply_add": (2, lambda x, y: x * y + np.zeros_like(x)),
    # NumPy has no `positive` of truth values.
    "positive": (1, lambda x: x),
}


def reference(name):
    return OURS.get(name) or (getattr(np, name).nin, getattr(np, name))


@pytest.mark.parametrize("code", VALUES)
def test_native_rows(code):
    dtype = np.dtype(code)
    x, y = params = [Value(Scalar(dtype)), Value(Scalar(dtype))]
    builder, names = Builder(Block(params)), []
    for name, traits in TRAITS.items():
        if dtype.kind.replace("u", "i") in traits.native or dtype.kind == "c" and traits.complex_library:
            operands = [builder.map("equal", x, y), x, y] if name == "where" else params[: reference(name)[0]]
            operands += [scalar(0, dtype)] * (name == "multiply_add")
            result = builder.map(name, *operands, dtype=np.result_type(dtype, 1j) if name == "complex" else None)
            assert result.op.is_native, name
            builder.block.yields.append(builder.box(result))
            names.append(name)
    builder.block.yields = builder.foreign(lambda *items: items, builder.block.yields, [OBJECT], Role.MOVES)
    function = Function("rows", builder.block)
    texts, links = zip(*emit.emit_program(function, Aliases(function, []), False))
    compiled = jit.link(jit.object_codes(texts), links)
    for pair in itertools.product(np.array(VALUES[code], dtype), repeat=2):
        for name, found in zip(names, compiled(*pair), strict=True):
            count, function = reference(name)
            with np.errstate(all="ignore"):
                expected = function(*pair[:count])
            assert_allclose(found + 0.0, expected + 0.0, rtol=1e-6 if code == "f4" else 1e-14, err_msg=f"{name}{pair}")

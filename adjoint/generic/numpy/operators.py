"""The operators of arrays and of NumPy's scalars, which come down to ufuncs."""

from __future__ import annotations

from typing import Any

import numpy as np

from adjoint.generic.core.calls import MISSING, call, lookup
from adjoint.generic.core.looking import is_inert
from adjoint.generic.core.partials import differentiate
from adjoint.generic.core.slots import is_array
from adjoint.generic.core.tables import handles, kernels
from adjoint.generic.numpy.conversion import holds_objects
from adjoint.generic.numpy.ufuncs import OPERANDS, apply
from adjoint.generic.python.operators import BINARY, COMPARISONS, UNARY
from adjoint.primitives.registry import PARTIALS


def _defers(self: Any, other: Any, in_place: bool) -> bool:
    """Whether NumPy leaves an operator to its other operand."""
    cls = type(other)
    if cls in OPERANDS or cls is type(self):
        return False
    if (hook := lookup(cls, "__array_ufunc__", MISSING)) is not MISSING:
        return hook is None and not in_place
    priority = getattr(other, "__array_priority__", -1e6)
    return not issubclass(cls, type(self)) and getattr(self, "__array_priority__", -1e6) < priority


def _operator_method(method: Any, primitive: str, form: str) -> Any:
    ufunc = getattr(np, primitive)

    def handler(self: Any, *others: Any) -> Any:
        others = others[:1]
        if others and form != "r" and _defers(self, others[0], form == "i"):
            return NotImplemented
        operands = (*others, self) if form == "r" else (self, *others)
        is_sequence = (
            not is_array(self) and others and isinstance(others[0], list | tuple | str) and primitive == "multiply"
        )
        if is_sequence or is_inert(operands):
            return method(self, *others)
        is_plain = OPERANDS.issuperset(map(type, operands)) and not holds_objects(operands)
        if is_plain and form != "i" and primitive in PARTIALS:
            return differentiate(method(self, *others), primitive, *operands)
        return call(ufunc, *operands, out=(self,)) if form == "i" else kernels.callee(ufunc)(*operands)

    return handler


_PRIMITIVES = UNARY | {name: row[1] for name, row in (BINARY | COMPARISONS).items()}
for _cls in (np.ndarray, np.generic, *{np.dtype(code).type for code in "?bhilqBHILQefdgFDG"}):
    for _name, _primitive in _PRIMITIVES.items():
        for _form in ("", "r", "i"):
            if _method := vars(_cls).get(f"__{_form}{_name}__"):
                handles(_method)(_operator_method(_method, _primitive, _form))

handles(np.ndarray.conj, np.ndarray.conjugate)(
    lambda self, out=None, /: (
        apply(np.conjugate, "__call__", self, out) if self.dtype.kind in "cO" or out is not None else self
    )
)

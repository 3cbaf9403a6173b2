"""Whether anybody could tell that an operation was run twice."""

from __future__ import annotations

from adjoint.ir.kinds import Role
from adjoint.ir.nodes import Op
from adjoint.primitives.definitions import role_of


def may_have_effects(op: Op) -> bool:
    """Writes to arrays do not count here."""
    if op.kind != "foreign":
        return op.kind == "dynamic"
    callee = getattr(op.args[0], "value", None)
    makes_error = isinstance(callee, type) and issubclass(callee, BaseException)
    only_looks = op.attrs["role"] is Role.FORMATS or role_of(callee) is Role.DISCARDS
    return not (op.attrs.get("pure") or makes_error or only_looks)

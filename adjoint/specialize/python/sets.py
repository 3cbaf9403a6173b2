"""Sets, which are always real objects."""

from __future__ import annotations

from adjoint.ir.operations import Role
from adjoint.specialize.core import lattice
from adjoint.specialize.core.context import Context
from adjoint.specialize.core.intrinsic_table import intrinsic
from adjoint.specialize.core.signals import Decline
from adjoint.specialize.core.values import Abstract, Dynamic, Ref, Struct
from adjoint.specialize.heap import boxing


@intrinsic(set)
def _set(cx: Context, *iterable: Abstract) -> Abstract:
    """Making a set computes nothing, as long as no item has a hash of its own."""
    items = cx.invoke(tuple, *iterable)
    if not isinstance(items, Struct) or any(isinstance(item, Ref | Dynamic) for item in cx.items(items)):
        raise Decline
    return boxing.foreign(cx, set, [items], lattice.Boxed(set), Role.MOVES)

"""Sets, which are always real objects."""

from __future__ import annotations

from adjoint.ir.kinds import Role
from adjoint.specialize import boxing, lattice
from adjoint.specialize.context import Context
from adjoint.specialize.intrinsics import intrinsic
from adjoint.specialize.signals import Decline
from adjoint.specialize.values import Abstract, Dynamic, Ref, Struct


@intrinsic(set)
def _set(cx: Context, *iterable: Abstract) -> Abstract:
    """Making a set computes nothing, as long as no item has a hash of its own."""
    items = cx.invoke(tuple, *iterable)
    if not isinstance(items, Struct) or any(isinstance(item, Ref | Dynamic) for item in cx.items(items)):
        raise Decline
    return boxing.foreign(cx, set, [items], lattice.Boxed(set), Role.MOVES)

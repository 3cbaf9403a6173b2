"""`warnings.catch_warnings` and the filters, which run as they are and involve no numbers."""

from __future__ import annotations

import functools
import warnings
from typing import Any

from adjoint.ir.operations import Role
from adjoint.specialize.core import lattice
from adjoint.specialize.core.context import Context
from adjoint.specialize.core.intrinsic_table import intrinsic
from adjoint.specialize.core.values import Abstract, Const
from adjoint.specialize.heap import boxing


def _call(
    function: Any, result: lattice.ValueType | None, cx: Context, /, *args: Abstract, **kwargs: Abstract
) -> Abstract:
    return boxing.foreign(cx, function, args, result, Role.DISCARDS, kwargs)


for _function, _result in (
    (warnings.catch_warnings, lattice.Boxed(warnings.catch_warnings)),
    (warnings.catch_warnings.__enter__, lattice.Boxed()),
    (warnings.simplefilter, None),
    (warnings.filterwarnings, None),
):
    intrinsic(_function, splits=0)(functools.partial(_call, _function, _result))


@intrinsic(warnings.catch_warnings.__exit__, splits=0)
def _exit(cx: Context, manager: Abstract, *error: Abstract) -> Abstract:
    return _call(warnings.catch_warnings.__exit__, None, cx, manager, *[Const(None)] * 3)

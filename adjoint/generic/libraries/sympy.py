"""SymPy runs as it is. It stores floats as integers, so no active value may reach it, and its objects hold none."""

from __future__ import annotations

import types
from typing import Any

from adjoint.generic.core.looking import SCREENED, reaches_active
from adjoint.generic.core.refusals import refuse
from adjoint.generic.core.tables import FAMILIES

SCREENED["sympy"] = lambda cls: lambda thing: ()


def for_sympy(function: Any) -> Any:
    if type(function) is not types.FunctionType or not str(function.__globals__.get("__name__")).startswith("sympy."):
        return None

    def guarded(*args: Any, **kwargs: Any) -> Any:
        if reaches_active((*args, *kwargs.values())):
            refuse(
                "a number loses its derivative in a SymPy expression, and an active value reaches one",
                "Keep it a symbol, and pass its value to the function that sympy.lambdify makes.",
            )
        return function(*args, **kwargs)

    return guarded


FAMILIES.append(for_sympy)

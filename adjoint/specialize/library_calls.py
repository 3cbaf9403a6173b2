"""Compiles calls of functions that the library defines, and holds back those whose source must not be followed."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from adjoint.ir.types import DTYPES
from adjoint.primitives import definitions as registry
from adjoint.primitives import intrinsics as library
from adjoint.specialize import functions
from adjoint.specialize.core.context import Context
from adjoint.specialize.core.intrinsic_table import intrinsic
from adjoint.specialize.core.values import Abstract, Args, Const, Dynamic, Kwargs, class_of
from adjoint.specialize.python import keywords
from adjoint.support.errors import UnsupportedError
from adjoint.support.naming import public_name

# With these functions of `numpy.ma`, code makes sure that its arrays are plain.
_MASK_QUERIES = "isMaskedArray", "is_masked", "getmask", "getmaskarray", "make_mask_none", "filled"


def strategies(cx: Context, target: Any, args: Args, kwargs: Kwargs) -> Iterator[Callable[[], Abstract]]:
    def read(definition: Any) -> Abstract:
        if str(getattr(target, "__module__", "")).startswith("adjoint"):
            return cx.call_definition(definition, args, kwargs)
        return cx.call_definition(definition, *keywords.fit(cx, target, definition, args, kwargs))

    # The whole of a dynamic operation is compiled only if it is active.
    is_active = cx.at_dynamic_entry
    if definition := registry.definition_of(target):
        # A solver's callback that needs dynamic operations waits for the run, which may find nothing active.
        waits = registry.seal_of(target) and not is_active
        yield lambda: functions.on_trial(cx, lambda: read(definition)) if waits else read(definition)
    if is_active and (active := registry.active_definition_of(target)):
        yield lambda: read(active)


@intrinsic(library.is_typed_by_request)
def _is_typed_by_request(cx: Context) -> Abstract:
    return Const(cx.unbounded or not cx.budget.limits)


def _has_other_semantics(thing: Any) -> bool:
    """Whether a class or function belongs to a kind of array whose arithmetic is not that of plain arrays."""
    if getattr(thing, "__name__", None) in _MASK_QUERIES:
        return False
    module = f"{getattr(thing, '__module__', '')}."
    subclass = isinstance(thing, type) and issubclass(thing, np.ndarray) and thing is not np.ndarray
    return subclass or module.startswith(("pandas.", "xarray.", "numpy.ma.", "numpy.matrixlib."))


def waits_for_run(cx: Context, target: Any) -> bool:
    """Whether a call that no definition has taken must not be compiled from its source."""
    undecided = registry.active_definition_of(target) and not cx.at_dynamic_entry
    return bool(undecided or registry.seal_of(target) or _has_other_semantics(target) and not registry.role_of(target))


def refusal(cx: Context, target: Any, args: Args) -> UnsupportedError | None:
    """Why a call cannot be differentiated, where there is more to say than that it has no rule."""
    if advice := registry.seal_of(target):
        return UnsupportedError(f"{public_name(target)} has no derivative with these arguments", advice)
    # Only the arguments of a dynamic operation are sure to have been looked at.
    known = [cx.force(arg) for arg in args] if cx.at_dynamic_entry else []
    for thing in (*map(class_of, known), target):
        if _has_other_semantics(thing):
            name = f"{thing.__module__}.{getattr(thing, '__qualname__', type(thing).__name__)}"
            return UnsupportedError(
                f"an active value meets {name}, which does not compute as a plain array does",
                "Take plain arrays out first, with np.asarray, .to_numpy() or .filled(), and use np.where for a mask.",
            )
    for arg in known:
        thing = cx.entry.paths.get(arg.value, ((), None))[1] if isinstance(arg, Dynamic) else None
        if isinstance(thing, np.ndarray | np.generic) and thing.dtype not in DTYPES:
            return UnsupportedError(
                f"arrays of dtype {thing.dtype} cannot be differentiated", "Use float32 or float64."
            )
    if target in (getattr, setattr) and len(known) > 1 and isinstance(known[1], Const):
        owner = public_name(class_of(known[0]))
        return UnsupportedError(f"the attribute `{known[1].value}` of an active {owner} has no derivative")
    return None

"""Handles `autodiff`'s annotations when it is called inside differentiated code. All of this is compiled."""

from __future__ import annotations

from typing import Any

import numpy as np

from adjoint.api.annotations import Active, BatchDuplicated, Const, Duplicated
from adjoint.primitives import intrinsics
from adjoint.support.errors import ActivityError, UnsupportedError


class NestedCall:
    """The function, then its arguments, sorted by their annotations. The derivative itself checks the shadows."""

    def __init__(self, annotated: tuple[Any, ...], forward: bool) -> None:
        self.constant: tuple[Any, ...] = ()
        self.active, self.duplicated, given = {}, {}, {}
        for k, x in enumerate(annotated):
            if isinstance(x, Active):
                self.active[k] = x.value
            elif isinstance(x, (Duplicated, BatchDuplicated)):
                self.duplicated[k], given[k] = x.value, (x.shadow,) if isinstance(x, Duplicated) else x.shadows
            self.constant += (x.value if isinstance(x, Const) else None if k in self.active or k in given else x,)
        if forward and self.active:
            raise ActivityError("forward mode has no Active arguments")
        widths = [len(lanes) for lanes in given.values()] or [1]
        if min(widths) != max(widths):
            raise ActivityError("the batches have unequal widths; Duplicated has width 1")
        self.function = self.duplicated.get(0, self.constant[0])
        self.is_batch = any([isinstance(x, BatchDuplicated) for x in annotated])
        self.lanes = tuple([{k: lanes[lane] for k, lanes in given.items()} for lane in range(widths[0])])

    def write(self, found: Any, forward: bool) -> None:
        """Put each lane's derivatives of the Duplicated arguments into its shadows."""
        for lane, parts in zip(self.lanes, found):
            for k, shadow in lane.items():
                if not forward and isinstance(shadow, (float, complex, np.inexact)):
                    raise ActivityError("a number cannot be Duplicated in reverse mode", "Make it Active.")
                _written(shadow, parts[1][k])


def _written(shadow: Any, found: Any) -> Any:
    """What should stand in the place of a shadow, which gets the derivatives in place where it is mutable."""
    if found is None:
        return shadow
    if isinstance(shadow, np.ndarray):
        shadow[...] = found
    elif isinstance(shadow, (list, dict)):
        for key in range(len(found)) if isinstance(shadow, list) else found:
            shadow[key] = _written(shadow[key], found[key])
    elif isinstance(shadow, tuple):
        return tuple.__new__(type(shadow), [_written(*pair) for pair in zip(shadow, found)])
    elif isinstance(shadow, (int, float, complex, np.number)):
        return found
    elif names := intrinsics.attribute_names(found):
        for name in names:
            object.__setattr__(shadow, name, _written(getattr(shadow, name, None), getattr(found, name)))
    elif shadow is not None:
        raise UnsupportedError("inside differentiated code, a function cannot be Duplicated", "Use adjoint.vjp or jvp.")
    return found if shadow is None else shadow

"""What generated code calls."""

from adjoint.runtime.arrays.operations import (
    accumulate,
    detach,
    diagonal,
    mirror,
    mirrored_copy,
    scale,
    sum_to,
    viewable,
)

__all__ = ["accumulate", "detach", "diagonal", "mirror", "mirrored_copy", "scale", "sum_to", "viewable"]

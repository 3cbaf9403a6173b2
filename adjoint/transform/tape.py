"""TRANSITIONAL: ask an operation whether it `is_cheap`."""

from adjoint.ir.nodes import Op


def is_cheap(op: Op) -> bool:
    return op.is_cheap

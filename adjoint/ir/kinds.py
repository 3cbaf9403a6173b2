"""TRANSITIONAL: import these from `adjoint.ir.operations`, and ask an operation for its traits."""

from collections.abc import Iterable

from adjoint.ir.nodes import Op, Value
from adjoint.ir.operations import FOREVER, Effect, Request, Role

__all__ = ["FOREVER", "Effect", "Request", "Role", "effect", "flows", "is_removable", "reads", "writes"]


def effect(op: Op) -> Effect:
    return op.effect


def reads(op: Op) -> list[Value]:
    return list(op.reads())


def writes(op: Op) -> list[Value]:
    return list(op.writes())


def is_removable(op: Op) -> bool:
    return op.is_removable


def flows(op: Op) -> Iterable[tuple[Value, Value]]:
    return op.flows()

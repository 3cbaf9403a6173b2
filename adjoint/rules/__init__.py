"""Primitives and their derivatives, written as Python that the compiler itself reads."""

from adjoint.rules import elementwise, linear

__all__ = ["elementwise", "linear"]

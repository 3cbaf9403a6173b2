"""The structured intermediate representation that every pass reads and writes."""

from adjoint.ir import transitional  # noqa: F401  TRANSITIONAL

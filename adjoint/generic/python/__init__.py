"""Kernels for the protocols of the language, and handlers for the standard library."""

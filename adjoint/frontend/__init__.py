"""Finds the source of functions and lowers it to untyped IR."""

"""Definitions of SciPy's functions."""

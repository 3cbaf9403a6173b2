"""Definitions of NumPy's functions."""

"""Kernels and handlers for NumPy."""

"""Definitions of other packages' functions."""

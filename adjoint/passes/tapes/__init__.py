"""Passes that make tapes and sweeps cheaper."""

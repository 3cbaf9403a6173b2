"""Errors, settings, source positions, ownership and import machinery, which every other part may use."""

"""Passes that change functions, calls and exits."""

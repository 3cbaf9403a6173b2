"""Answers for the user about a derivative: what it does, and where it goes wrong."""

"""Finds or compiles the code for a call, and holds the order of the passes."""

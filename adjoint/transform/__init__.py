"""Differentiation of typed IR: forward mode, reverse mode and its tape, batches, checkpoints and custom rules."""

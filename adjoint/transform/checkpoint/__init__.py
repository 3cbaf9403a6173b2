"""Checkpointing: a marked loop keeps a few snapshots in place of a tape, and its sweep recomputes each trip."""

from adjoint.transform.checkpoint.loops import checkpoint_loops, remove_marks

__all__ = ["checkpoint_loops", "remove_marks"]

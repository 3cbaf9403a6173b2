"""A loop with a `Checkpoint` keeps a few snapshots in place of a tape, and its sweep recomputes each trip."""

from adjoint.transform.checkpoint.loops import checkpoint_loops
from adjoint.transform.checkpoint.trip import remove_checkpoints

__all__ = ["checkpoint_loops", "remove_checkpoints"]

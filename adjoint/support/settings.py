"""What compiled code depends on besides the call. Tests turn optimizations off, so that the plain code is an oracle."""

from __future__ import annotations

import os
from dataclasses import dataclass


@dataclass(slots=True)
class Settings:
    # Whether the IR is verified after each pass. The disk cache of programs is then bypassed.
    verify: bool = bool(os.environ.get("ADJOINT_VERIFY"))
    # Whether the passes that only make code faster run before the back end.
    optimize: bool = True
    # Whether a reverse sweep may undo writes, rather than keep copies of the arrays that they change.
    restore: bool = True
    # Whether the user has asked for threads, so that large array statements are compiled to run on them.
    splits_arrays: bool = os.environ.get("ADJOINT_NUM_THREADS", "") not in ("", "1")


settings = Settings()

"""Switches for tests: the verifier after each stage, and the simple ways that serve as oracles."""

from __future__ import annotations

import os
from dataclasses import dataclass


@dataclass(slots=True)
class Settings:
    verify: bool = bool(os.environ.get("ADJOINT_VERIFY"))
    optimize: bool = True
    restore: bool = True


settings = Settings()

"""Imports the optional packages, and names the extra that installs one that is missing."""

from __future__ import annotations

import importlib
from typing import Any


def require(module: str, *, extra: str) -> Any:
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        # If it is a dependency of the package that is missing, the error's own text says more.
        if not f"{module}.".startswith(f"{error.name}."):
            raise
        raise ModuleNotFoundError(
            f"this needs {module}, which comes with the `{extra}` extra of adjoint-ad. "
            f"In adjoint's source directory, run: pip install '.[{extra}]'",
            name=error.name,
        ) from None

"""How to spell a function or class in messages and in generated source."""

from __future__ import annotations

import sys
from typing import Any


def import_path(thing: Any) -> tuple[str, str] | None:
    """The shortest module from which an object can be imported, and its dotted name there."""
    name = getattr(thing, "__qualname__", None) or getattr(thing, "__name__", None)
    home = getattr(thing, "__module__", None) or getattr(getattr(thing, "__objclass__", None), "__module__", None)
    if not isinstance(name, str) or not all(part.isidentifier() for part in name.split(".")):
        return None
    parts = home.split(".") if isinstance(home, str) else ["scipy", "special"]
    for module in [parts[0].lstrip("_"), *(".".join(parts[: k + 1]) for k in range(len(parts)))]:
        found = sys.modules.get(module)
        for part in name.split("."):
            found = getattr(found, "__dict__", {}).get(part)
        if found is thing and all(part.isidentifier() for part in module.split(".")):
            return module, name
    return None


def public_name(thing: Any) -> str:
    module, name = import_path(thing) or ("builtins", getattr(thing, "__name__", type(thing).__name__))
    return name if module.startswith(("builtins", "__main__")) or hasattr(thing, "__code__") else f"{module}.{name}"

"""Makes IPython's `%autoreload` update a decorated function that was imported by name, as it does a plain one."""

from __future__ import annotations

import functools
import sys
from typing import Any


def follow_autoreload(cls: type) -> None:
    if autoreload := sys.modules.get("IPython.extensions.autoreload"):
        _add_rule(autoreload, cls)


@functools.cache
def _add_rule(autoreload: Any, cls: type) -> None:
    def update(old: Any, new: Any) -> None:
        if old is not new:
            # Derivatives that were made from the old one hold its function.
            autoreload.update_generic(old.function, new.function)
            vars(old).update(vars(new))

    autoreload.UPDATE_RULES.append((lambda old, new: type(old) is type(new) and isinstance(old, cls), update))

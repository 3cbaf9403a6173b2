"""Recovers the source of what IPython's `%time` and `%%time` run, which IPython itself does not remember."""

from __future__ import annotations

import linecache
import re
from collections.abc import Iterator

from adjoint.support.position import running_shell

TIMED_FILES = "<timed exec>", "<timed eval>"
_MAGIC = re.compile(r"^\s*%%time\b.*|%time +", re.MULTILINE)


def timed_cells() -> Iterator[str]:
    """File names under which `linecache` has each cell that timed something, without the magic; the latest first."""
    shell = running_shell()
    for number, cell in reversed(list(enumerate(shell.history_manager.input_hist_raw if shell else ()))):
        if _MAGIC.search(cell):
            file, text = f"<timed In[{number}]>", shell.transform_cell(_MAGIC.sub("", cell))
            linecache.cache[file] = len(text), None, text.splitlines(keepends=True), file
            yield file

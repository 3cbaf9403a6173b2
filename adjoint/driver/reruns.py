"""Runs a program with pools until it has had room enough, or has to be left to generic code."""

from __future__ import annotations

import random
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from adjoint.runtime.checks import Retry
from adjoint.runtime.objects.pools import OutOfRoom, Pooling, Printout, Unfit
from adjoint.support.errors import UnsupportedError
from adjoint.support.unwinding import exit_abandoned


def run(code: Callable[..., Any], leaves: tuple[Any, ...], written: Iterable[int], pooling: Pooling) -> Any:
    """Raises `Unfit` only with the arrays that are `written`, and the random generators, as they were."""
    restorers = [_restorer(leaves[k]) for k in (*written, *pooling.generators)]
    printout = next((leaf for leaf in leaves if type(leaf) is Printout), None)
    while True:
        try:
            return code(*leaves)
        except Retry:
            raise
        except (Exception, OutOfRoom) as error:
            # An integer may be too large for its column, even in Python.
            is_ours = isinstance(error, UnsupportedError | OverflowError)
            if not (isinstance(error, OutOfRoom) or pooling.has_fallback and (is_ours or pooling.writes_back)):
                raise
            exit_abandoned(error)
            for restore in restorers:
                restore()
            if printout:
                printout.take()
            if not isinstance(error, OutOfRoom):
                raise Unfit("the run has failed in typed code") from None
            leaves = (*leaves[: pooling.room], error.make_room(), *leaves[pooling.room + 1 :])
        finally:
            if printout and (text := printout.take()):
                print(text, end="")


def _restorer(thing: Any) -> Callable[[], None]:
    if isinstance(thing, np.ndarray):
        contents = thing.copy()
        return lambda: np.copyto(thing, contents) if thing.flags.writeable else None
    if isinstance(thing, np.random.Generator):
        bits = thing.bit_generator.state
        return lambda: setattr(thing.bit_generator, "state", bits)
    if isinstance(thing, random.Random):
        words = thing.getstate()
        return lambda: thing.setstate(words)
    state = thing.get_state(legacy=False)
    return lambda: thing.set_state(state)

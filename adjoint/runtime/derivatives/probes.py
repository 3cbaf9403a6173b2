"""What an adaptive algorithm may ask about the derivatives around it, so that its steps suit those too.

The answers are for decisions alone, and must not flow into a result. These bodies give them outside any derivative;
`transform/probes.py` gives them in typed code, and `generic/derivatives/probes.py` in generic code.
"""

from __future__ import annotations

from typing import Any

import numpy as np

# Its multiples are spread evenly modulo 1, and no two are close.
_GOLDEN = 0.6180339887498949
# The elementwise functions of floats that count as switches, besides the comparisons.
JUMPING = "sign copysign heaviside floor ceil trunc rint floor_divide remainder fmod arctan2".split()


def irregular(counts: Any) -> Any:
    """For each integer a fixed number between 1/2 and 3/2. Together they make a direction with no symmetry."""
    return 0.5 + (counts + 1) * _GOLDEN % 1.0


def probe(array: Any) -> Any:
    """The derivative of an array in one fixed direction that moves every active input, or NaN if that is not known."""
    return np.zeros_like(array)


def count_switches(*results: Any) -> int:
    """A number that grows whenever an active value is compared or rounded on the way to these arrays.

    Only the difference between two counts means anything, and the first of the two takes no arguments.
    """
    return 0

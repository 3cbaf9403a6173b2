"""Declares the NumPy functions that need no definition, since typed code can call them directly."""

import numpy as np

from adjoint.ir.operations import Role
from adjoint.primitives.definitions import typed_call

# Comparisons and index searches: their results are constant between jumps.
typed_call(
    Role.DISCARDS,
    *(np.argmax, np.argmin, np.argsort, np.argwhere, np.searchsorted, np.digitize, np.nanargmax, np.nanargmin),
    *(np.ndarray.argmax, np.ndarray.argmin, np.ndarray.argsort, np.ndarray.searchsorted),
    *(np.isclose, np.allclose, np.array_equal, np.isin, np.linalg.matrix_rank),
    *(np.triu_indices, np.tril_indices, np.hanning, np.hamming, np.blackman),
    *(np.lexsort, np.may_share_memory, np.shares_memory, np.array_equiv, np.tril_indices_from, np.triu_indices_from),
)

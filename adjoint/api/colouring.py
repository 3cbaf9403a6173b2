"""Sparsity patterns: which columns or rows of a matrix can share a sweep, and how to take them apart again."""

from __future__ import annotations

from typing import Any

import numpy as np

from adjoint.api.derivatives import differentiable
from adjoint.support.errors import ActivityError
from adjoint.support.extras import require


@differentiable
def _colour_greedily(starts: Any, members: Any, crossing_starts: Any, crossing_members: Any) -> Any:
    """Give each line of a matrix the lowest colour that no line with an entry in the same place has."""
    count = len(starts) - 1
    colours, taken_by = np.full(count, -1), np.full(count + 1, -1)
    for line in range(count):
        for place in members[starts[line] : starts[line + 1]]:
            for other in crossing_members[crossing_starts[place] : crossing_starts[place + 1]]:
                if colours[other] >= 0:
                    taken_by[colours[other]] = line
        colour = 0
        while taken_by[colour] == line:
            colour += 1
        colours[line] = colour
    return colours


class Pattern:
    def __init__(self, sparsity: Any) -> None:
        sparse = require("scipy.sparse", extra="scipy")
        self._make = sparse.csr_array
        # An entry that is stored counts, even if it is zero: the pattern may be a Jacobian at one point.
        self._rows = self._make(sparsity if sparse.issparse(sparsity) else np.asarray(sparsity), copy=True)
        self._rows.sum_duplicates()
        self._columns = self._rows.tocsc()
        self._colours: dict[bool, Any] = {}

    def require_shape(self, rows: int, columns: int) -> None:
        if self._rows.shape != (rows, columns):
            raise ActivityError(f"the sparsity pattern has the shape {self._rows.shape}, the matrix {rows, columns}")

    def least_colours(self) -> tuple[int, int]:
        """Lower bounds for the columns and for the rows: the fullest row, and the fullest column."""
        return int(np.diff(self._rows.indptr).max(initial=0)), int(np.diff(self._columns.indptr).max(initial=0))

    def colours(self, of_columns: bool) -> Any:
        if of_columns not in self._colours:
            lines, crossing = (self._columns, self._rows) if of_columns else (self._rows, self._columns)
            self._colours[of_columns] = _colour_greedily(lines.indptr, lines.indices, crossing.indptr, crossing.indices)
        return self._colours[of_columns]

    def expand(self, compressed: Any, of_columns: bool) -> Any:
        """The matrix, from the sum of the columns or rows of each colour."""
        columns, starts = self._rows.indices, self._rows.indptr
        rows = np.repeat(np.arange(len(starts) - 1), np.diff(starts))
        coloured, other = (columns, rows) if of_columns else (rows, columns)
        places = self.colours(of_columns)[coloured], other
        entries = compressed[places]
        compressed[places] = 0
        if compressed.any():
            raise ActivityError("the matrix has a non-zero entry outside its sparsity pattern", "Widen the pattern.")
        return self._make((entries, columns.copy(), starts.copy()), shape=self._rows.shape)

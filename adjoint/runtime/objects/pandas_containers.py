"""A pandas Series or DataFrame as a container. Its arrays are its columns of floats, by position."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from adjoint.runtime.objects.containers import Container


def container_for(cls: type) -> Container | None:
    return _Table() if issubclass(cls, pd.Series | pd.DataFrame) else None


def _columns(table: Any) -> list[Any]:
    return [table._values] if table.ndim == 1 else list(table._iter_column_arrays())


def _numbers(column: Any) -> Any:
    return column._data if isinstance(column, pd.arrays.FloatingArray) else column


def _holds_floats(column: Any) -> bool:
    """Floats among objects count, so that they are refused and not passed over."""
    if column.dtype == object:
        return any(isinstance(item, float | complex | np.inexact) and item == item for item in column)
    return column.dtype.kind in "fc"


def _around(model: Any, columns: list[Any]) -> Any:
    if model.ndim == 1:
        made = pd.Series(columns[0], model.index, columns[0].dtype, model.name, copy=False)
    else:
        typed = (pd.Series(c, model.index, object, copy=False) if c.dtype == object else c for c in columns)
        made = pd.DataFrame(dict(enumerate(typed)), model.index, copy=False)
        made.columns = model.columns
    if type(made) is not type(model):
        made = model._constructor_from_mgr(made._mgr, made._mgr.axes)
    return made.__finalize__(model)


class _Table(Container):
    def arrays(self, thing: Any) -> dict[Any, Any]:
        return {k: _numbers(column) for k, column in enumerate(_columns(thing)) if _holds_floats(column)}

    def rebuilt(self, model: Any, arrays: dict[Any, Any]) -> Any:
        columns = _columns(model)
        for k, column in enumerate(columns):
            if k not in arrays:
                columns[k] = column.copy()
            elif arrays[k] is None:
                columns[k] = np.full(len(model), np.nan)
            elif isinstance(column, pd.arrays.FloatingArray):
                columns[k] = pd.arrays.FloatingArray(arrays[k], column._mask.copy())
            else:
                columns[k] = arrays[k]
        return _around(model, columns)

    def derivative(self, model: Any, arrays: dict[Any, Any]) -> Any:
        return self.rebuilt(model, dict.fromkeys(range(len(_columns(model)))) | arrays)

    def aligned(self, model: Any, seed: Any) -> dict[Any, Any]:
        if isinstance(seed, pd.Series | pd.DataFrame):
            if seed.ndim != model.ndim or not all(a.equals(b) for a, b in zip(seed.axes, model.axes)):
                raise ValueError("has other labels than its value")
            return {k: _numbers(column) for k, column in enumerate(_columns(seed))}
        if model.ndim == 1:
            return {0: seed}
        if np.shape(seed) != (len(model), len(positions := self.arrays(model))):
            raise ValueError("has another shape than the columns of floats in its value")
        return dict(zip(positions, np.asarray(seed).T))

    def plain(self, thing: Any) -> Any:
        arrays = list(self.arrays(thing).values())
        return np.column_stack(arrays) if arrays and thing.ndim == 2 else super().plain(thing)

    def private(self, thing: Any) -> Any:
        """Writes must not reach the memory of the original, which other tables share until one is written to."""
        return thing.copy()

    def differs(self, original: Any, private: Any) -> bool:
        return not original.equals(private)

    def assign(self, original: Any, private: Any) -> None:
        original._update_inplace(private)

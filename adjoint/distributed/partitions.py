"""The kinds of data that `map_reduce` takes, and the form in which its function gets a partition."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import dask
import numpy as np
from dask.delayed import Delayed

# The compiler takes no longer dict apart, so that code which reads one would not be native.
WIDEST_DICT = 64


@dataclass(frozen=True, slots=True)
class Plain:
    """A partition that is in the caller's memory."""

    value: Any


def _is_instance(thing: Any, module: str, name: str) -> bool:
    """Without importing a package that the caller has not."""
    return isinstance(thing, getattr(sys.modules.get(module), name, ()))


def split(data: Any) -> tuple[str, list[Delayed | Plain]]:
    """The kind of the data, and its partitions."""
    if _is_instance(data, "dask.array", "Array") and data.ndim:
        return "values", list(data.rechunk(dict.fromkeys(range(1, data.ndim), -1)).to_delayed().ravel())
    if _is_instance(data, "dask.dataframe", "DataFrame") or _is_instance(data, "dask.dataframe", "Series"):
        return "table", data.to_delayed()
    if _is_instance(data, "dask.bag", "Bag"):
        return "bag", data.to_delayed()
    if not isinstance(data, list | tuple | range):
        raise TypeError(
            f"map_reduce cannot split a {type(data).__name__}: it takes a Dask DataFrame, Array or Bag, "
            "or a list of futures, delayed values or plain values"
        )
    return "values", [
        dask.delayed(item)
        if _is_instance(item, "distributed", "Future") or dask.is_dask_collection(item)
        else Plain(item)
        for item in data
    ]


class Columns(Mapping[Any, Any]):
    """A wide table. Its columns are attributes, of which compiled code fetches only those that it names."""

    def __init__(self, columns: dict[Any, Any]) -> None:
        vars(self).update({f"column {name!r}": column for name, column in columns.items()}, names=tuple(columns))

    def __getitem__(self, name: Any) -> Any:
        column = getattr(self, f"column {name!r}", None)
        if column is None:
            raise KeyError(name)
        return column

    def __iter__(self) -> Iterator[Any]:
        return iter(vars(self)["names"])

    def __len__(self) -> int:
        return len(vars(self)["names"])


def _own(thing: Any) -> Any:
    if type(thing) is np.ndarray:
        return np.array(thing, order="C")
    if type(thing) in (list, tuple):
        return type(thing)(map(_own, thing))
    return {key: _own(item) for key, item in thing.items()} if type(thing) is dict else thing


def present(kind: str, partition: Any) -> Any:
    """A partition as the mapped function gets it.

    Its arrays are copies in C order: the function may write to them, and one compilation serves all partitions.
    """
    if kind == "bag":
        return _own(list(partition))
    if kind != "table":
        return _own(partition)
    if partition.ndim == 1:
        return _own(partition.to_numpy())
    columns = {name: _own(column.to_numpy()) for name, column in partition.items()}
    return columns if len(columns) <= WIDEST_DICT else Columns(columns)


def is_empty(partition: Any) -> bool:
    if isinstance(partition, Mapping):
        return all(map(is_empty, partition.values()))
    return hasattr(partition, "__len__") and getattr(partition, "ndim", 1) > 0 and not len(partition)

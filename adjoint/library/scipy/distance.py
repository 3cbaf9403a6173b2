"""`scipy.spatial.distance.cdist` and `pdist`, for the common metrics."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy.spatial import distance

from adjoint.primitives import intrinsics
from adjoint.primitives.definitions import implements


def _lengths(gaps: Any, metric: Any) -> Any:
    if metric not in ("euclidean", "sqeuclidean", "cityblock", "chebyshev"):
        intrinsics.decline()
    if metric == "cityblock" or metric == "chebyshev":
        return np.linalg.norm(gaps, 1 if metric == "cityblock" else np.inf, -1)
    return np.linalg.norm(gaps, axis=-1) if metric == "euclidean" else np.sum(gaps * gaps, -1)


def _points(x: Any) -> Any:
    x = np.asarray(x, float)
    if x.ndim != 2:
        raise ValueError("the points must be the rows of a 2-dimensional array")
    return x


@implements(distance.cdist)
def cdist(XA: Any, XB: Any, metric: Any = "euclidean") -> Any:
    first, second = _points(XA), _points(XB)
    if first.shape[1] != second.shape[1]:
        raise ValueError("XA and XB must have the same number of columns")
    return _lengths(first[:, None] - second, metric)


@implements(distance.pdist)
def pdist(X: Any, metric: Any = "euclidean") -> Any:
    rows, columns = np.triu_indices(len(X), 1)
    return _lengths(_points(X)[rows] - _points(X)[columns], metric)


@implements(distance.squareform)
def squareform(X: Any) -> Any:
    condensed = np.asarray(X)
    if condensed.ndim != 1:
        intrinsics.decline()
    size = int(np.ceil(np.sqrt(2 * len(condensed)))) or 1
    result = np.zeros((size, size), condensed.dtype)
    if size * (size - 1) != 2 * len(condensed):
        raise ValueError("Incompatible vector size.")
    result[np.triu_indices(size, 1)] = condensed
    return result + result.T

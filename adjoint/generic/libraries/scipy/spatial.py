"""`scipy.spatial`. A search gives constant indices, and whatever it measures is computed again from them."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from scipy import sparse, spatial
from scipy.spatial import distance

from adjoint.generic.core.calls import call
from adjoint.generic.core.tables import handles, runs_as_is
from adjoint.generic.libraries.scipy.mechanisms import fixed, named, plainly, require, undefined, varies
from adjoint.generic.libraries.scipy.models import initializing, instead, modelled

_Tree = spatial.cKDTree

runs_as_is(_Tree.__new__, *named(_Tree, "query_ball_point query_ball_tree query_pairs"))
runs_as_is(spatial.Delaunay.find_simplex, spatial.ConvexHull.vertices.fget, spatial.Voronoi.ridge_dict.fget)
runs_as_is(*(field.fget for field in named(spatial.Delaunay, "vertex_to_simplex vertex_neighbor_vertices convex_hull")))
runs_as_is(spatial.Delaunay.points.fget, spatial.ConvexHull.points.fget, spatial.Voronoi.points.fget)


@handles(_Tree)
def _new_tree(*args: Any, **kwargs: Any) -> Any:
    call(_Tree.__init__, tree := _Tree.__new__(_Tree), *args, **kwargs)
    return tree


@initializing(_Tree)
def _tree(
    self: Any,
    data: Any,
    leafsize: Any = 0,
    compact_nodes: Any = 0,
    copy_data: Any = 0,
    balanced_tree: Any = 0,
    boxsize: Any = None,
) -> Any:
    data, box = np.asarray(data), None if boxsize is None else boxsize * np.ones(self.m)
    return {"data": data, "maxes": np.max(data, 0), "mins": np.min(data, 0), "boxsize": box}


def _distances(tree: Any, gaps: Any, p: Any) -> Any:
    if tree.boxsize is not None:
        gaps = gaps - tree.boxsize * np.round(fixed(gaps) / np.where(tree.boxsize > 0, fixed(tree.boxsize), np.inf))
    return np.linalg.norm(gaps, p, -1)


@modelled(_Tree.query)
def _nearest(found: Any, self: Any, x: Any, k: Any = 1, eps: Any = 0, p: Any = 2, *limits: Any, **others: Any) -> Any:
    require(not varies(p))
    x, places = np.asarray(x), np.minimum(found[1], self.n - 1)
    return (_distances(self, self.data[places] - (x[..., None, :] if np.ndim(places) == x.ndim else x), p),)


@modelled(_Tree.count_neighbors)
def _count(found: Any, self: Any, other: Any, r: Any, p: Any = 2, weights: Any = None, cumulative: bool = True) -> None:
    require(not varies(weights))


@instead(_Tree.sparse_distance_matrix)
def _near_pairs(self: Any, other: Any, max_distance: Any, p: Any = 2.0, output_type: str = "dok_matrix") -> Any:
    require(not varies(p) and output_type in ("dok_matrix", "coo_matrix", "dict", "ndarray"))
    pairs = plainly(_Tree.sparse_distance_matrix, self, other, max_distance, p, "ndarray").copy()
    rows, columns = pairs["i"].copy(), pairs["j"].copy()
    values = _distances(self, self.data[rows] - other.data[columns], p)
    if output_type == "ndarray":
        pairs["v"] = values
        return pairs
    if output_type == "dict":
        return dict(zip(zip(rows.tolist(), columns.tolist()), values.tolist()))
    return sparse.coo_matrix((values, (rows, columns)), (self.n, other.n)).asformat(output_type[:3])


def _bounded(points: Any) -> dict[str, Any]:
    return {"points": points, "min_bound": np.min(points, 0), "max_bound": np.max(points, 0)}


@initializing(spatial.Delaunay)
def _triangulation(self: Any, points: Any, *options: Any, **others: Any) -> Any:
    lifted = "equations", "paraboloid_scale", "paraboloid_shift"
    return _bounded(np.asarray(points)) | {name: undefined(getattr(self, name), f"Delaunay.{name}") for name in lifted}


@modelled(spatial.Delaunay.transform.fget)
def _barycentric(found: Any, self: Any) -> Any:
    corners = self.points[self.simplices]
    sides = np.where(np.isnan(fixed(found)[:, :1, :1]), np.eye(self.ndim), corners[:, :-1] - corners[:, -1:])
    return np.concatenate((np.linalg.inv(sides.mT), corners[:, -1:]), 1)


@initializing(spatial.ConvexHull)
def _hull(self: Any, points: Any, *options: Any, **others: Any) -> Any:
    """Each facet is the base of a cone from a point inside."""
    points = np.asarray(points)
    cones = points[self.simplices] - np.mean(fixed(points)[self.vertices], 0)
    sizes = np.abs(np.linalg.det(cones))
    require(np.min(sizes) > 1e-14 * np.max(sizes))
    normals = np.linalg.solve(cones, np.ones((self.ndim, 1)))[..., 0]
    lengths = np.linalg.norm(normals, axis=1)
    normals = normals / lengths[:, None]
    return _bounded(points) | {
        "volume": np.sum(sizes) / math.factorial(self.ndim),
        "area": sizes @ lengths / math.factorial(self.ndim - 1),
        "equations": np.column_stack((normals, -np.sum(normals * points[self.simplices[:, 0]], 1))),
    }


@initializing(spatial.Voronoi)
def _diagram(self: Any, points: Any, *options: Any, **others: Any) -> Any:
    """A vertex is as far from each of the points around it. With more than a simplex of those, it is about to split."""
    points = np.asarray(points)
    around: list[set[int]] = [set() for _ in range(len(self.vertices) + 1)]
    for pair, vertices in zip(self.ridge_points.tolist(), self.ridge_vertices):
        for vertex in vertices:
            around[vertex].update(pair)
    if any(len(near) != self.ndim + 1 for near in around[:-1]):
        return _bounded(points) | {"vertices": undefined(self.vertices, "a Voronoi vertex among points on one sphere")}
    corners = points[np.array([sorted(near) for near in around[:-1]])]
    sides = corners[:, 1:] - corners[:, :1]
    offsets = np.linalg.solve(sides, np.sum(sides * sides, 2, keepdims=True) / 2)[..., 0]
    return _bounded(points) | {"vertices": corners[:, 0] + offsets}


def _measured(
    u: Any, v: Any, everything: Any, metric: Any, p: Any = 2.0, w: Any = None, V: Any = None, VI: Any = None
) -> Any:
    """The distances between rows, which broadcast."""
    gaps, w = u - v, np.ones(u.shape[-1]) if w is None else np.asarray(w)
    if metric == "seuclidean":
        metric, w = "euclidean", 1 / (np.var(everything, 0, ddof=1) if V is None else np.asarray(V))
    if metric == "mahalanobis":
        VI = np.linalg.inv(np.atleast_2d(np.cov(everything.T))) if VI is None else np.asarray(VI)
        return np.linalg.norm(gaps @ np.linalg.cholesky((VI + VI.T) / 2), axis=-1)
    if metric in ("cosine", "correlation"):
        u, v = (x - (x @ w / np.sum(w))[..., None] if metric == "correlation" else x for x in (u, v))
        return 1 - (u * v) @ w / np.sqrt(((u * u) @ w) * ((v * v) @ w))
    if metric == "braycurtis":
        return (np.abs(gaps) @ w) / (np.abs(u + v) @ w)
    if metric == "canberra":
        return (np.abs(gaps) / np.where((u == 0) & (v == 0), 1.0, np.abs(u) + np.abs(v))) @ w
    if metric == "sqeuclidean":
        return (gaps * gaps) @ w
    require(metric in ("minkowski", "euclidean", "cityblock", "chebyshev") and not varies(p))
    p = {"euclidean": 2, "cityblock": 1, "chebyshev": np.inf}.get(metric, p)
    return np.linalg.norm(gaps * w ** (1 / p), p, -1)


@modelled(distance.cdist, second=True)
def _cdist(found: Any, XA: Any, XB: Any, metric: Any = "euclidean", *, out: Any = None, **options: Any) -> Any:
    XA, XB = np.asarray(XA), np.asarray(XB)
    if callable(metric):
        return np.array([[metric(u, v, **options) for v in XB] for u in XA])
    return _measured(XA[:, None], XB, np.vstack((XA, XB)), metric, **options)


@modelled(distance.pdist, second=True)
def _pdist(found: Any, X: Any, metric: Any = "euclidean", *, out: Any = None, **options: Any) -> Any:
    X, (rows, columns) = np.asarray(X), np.triu_indices(len(X), 1)
    if callable(metric):
        return np.array([metric(u, v, **options) for u, v in zip(X[rows], X[columns])])
    return _measured(X[rows], X[columns], X, metric, **options)


@modelled(distance.squareform, second=True)
def _squareform(found: Any, X: Any, force: str = "no", checks: bool = True) -> Any:
    return np.asarray(X)[np.triu_indices(len(X), 1)] if np.ndim(X) == 2 else distance.squareform(X)


@modelled(distance.directed_hausdorff)
def _hausdorff(found: Any, u: Any, v: Any, *options: Any, **others: Any) -> Any:
    return (np.linalg.norm(np.asarray(u)[found[1]] - np.asarray(v)[found[2]]),)

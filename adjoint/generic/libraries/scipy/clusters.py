"""`scipy.cluster`. Which points belong together is constant, and distances and centres are computed again from that."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy.cluster import _hierarchy, _vq

from adjoint.generic.core.tables import runs_as_is
from adjoint.generic.libraries.scipy.mechanisms import fixed, named
from adjoint.generic.libraries.scipy.models import filling, modelled

# They write labels or indices.
runs_as_is(*named(_hierarchy, "cluster_in cluster_dist cluster_maxclust_dist cluster_monocrit prelist leaders"))
runs_as_is(*named(_hierarchy, "cluster_maxclust_monocrit"))

# Lance and Williams's formulas, in SciPy's order of methods: single, complete, average, centroid, median, Ward's and
# weighted. Clusters of `i` and `j` points, `d` apart, are joined. Others, of `k` points, were `a` and `b` from them.
_JOINED = (
    lambda a, b, d, i, j, k: np.minimum(a, b),
    lambda a, b, d, i, j, k: np.maximum(a, b),
    lambda a, b, d, i, j, k: (i * a + j * b) / (i + j),
    lambda a, b, d, i, j, k: np.sqrt((i * a * a + j * b * b - i * j * d * d / (i + j)) / (i + j)),
    lambda a, b, d, i, j, k: np.sqrt((a * a + b * b) / 2 - d * d / 4),
    lambda a, b, d, i, j, k: np.sqrt(((i + k) * a * a + (j + k) * b * b - k * d * d) / (i + j + k)),
    lambda a, b, d, i, j, k: (a + b) / 2,
)


@modelled(*named(_hierarchy, "mst_single_linkage nn_chain fast_linkage"))
def _linkage(found: Any, distances: Any, n: int, method: int = 0) -> Any:
    tree, apart, sizes, rows = fixed(found), np.zeros((n, n)), np.ones(n), list(range(n))
    apart[np.triu_indices(n, 1)] = distances
    apart = apart + apart.T
    for step, (left, right) in enumerate(fixed(found)[:, :2].astype(int).tolist()):
        p, q = rows[left], rows[right]
        i, j, sizes[[p, q]], tree[step, 2] = sizes[p], sizes[q], 0, apart[p, q]
        others = np.flatnonzero(sizes)
        joined = _JOINED[method](apart[p, others], apart[q, others], apart[p, q], i, j, sizes[others])
        apart[p, others], apart[others, p], sizes[p] = joined, joined, i + j
        rows.append(p)
    return tree


@filling(*named(_hierarchy, "cophenetic_distances"), at=1)
def _cophenetic(tree: Any, out: Any, n: int) -> Any:
    members, steps = [[k] for k in range(n)], np.zeros((n, n), int)
    for step, (left, right) in enumerate(fixed(tree)[:, :2].astype(int).tolist()):
        steps[np.ix_(members[left], members[right])] = step
        members.append(members[left] + members[right])
    return tree[(steps + steps.T)[np.triu_indices(n, 1)], 2]


@modelled(_vq.vq)
def _nearest_centres(found: Any, points: Any, centres: Any) -> Any:
    return None, np.linalg.norm((points - centres[found[0]]).reshape(len(points), -1), axis=1)


@modelled(_vq.update_cluster_means)
def _means(found: Any, points: Any, labels: Any, count: int) -> Any:
    is_member = labels == np.arange(count)[:, None]
    return (is_member / np.maximum(is_member.sum(1), 1)[:, None] @ points,)

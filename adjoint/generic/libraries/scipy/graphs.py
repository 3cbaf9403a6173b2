"""`scipy.sparse.csgraph`. The paths and trees are constant, and their lengths are added up again."""

from __future__ import annotations

import functools
import inspect
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from adjoint.generic.core.tables import handles_each
from adjoint.generic.libraries.scipy.mechanisms import fixed, named, plainly, require
from adjoint.generic.libraries.scipy.models import modelled

_SEARCHES = (
    "connected_components breadth_first_order depth_first_order reverse_cuthill_mckee structural_rank "
    "maximum_bipartite_matching min_weight_full_bipartite_matching"
)
handles_each(*named(csgraph, _SEARCHES))(lambda search: functools.partial(plainly, search))


def _lengths(graph: Any, starts: Any, ends: Any, known: Any, is_directed: bool) -> Any:
    """Those of some edges. Without directions, each is the entry on either side of the diagonal that was used."""
    if not len(starts):
        return known
    graph = sparse.csr_array(graph) if sparse.issparse(graph) else np.asarray(graph)
    ahead, back = graph[starts, ends], graph[ends, starts]
    return (
        ahead
        if is_directed
        else np.where(np.abs(ahead - known) <= np.nan_to_num(np.abs(back - known), nan=np.inf), ahead, back)
    )


def _path_model(search: Any) -> Any:
    def model(found: Any, *args: Any, **kwargs: Any) -> Any:
        given = plainly(lambda: inspect.signature(search).bind(*args, **kwargs).arguments)
        if given.get("unweighted"):
            return None
        require(not given.get("overwrite"))
        known, before = map(np.atleast_2d, plainly(search, **given | {"return_predecessors": True})[:2])
        rows, ends = np.nonzero(before >= 0)
        starts, total = before[rows, ends], np.zeros(known.shape)
        gaps = known[rows, ends] - known[rows, starts]
        total[rows, ends] = _lengths(given["csgraph"], starts, ends, gaps, given.get("directed", True))
        # Each round doubles the number of edges that the totals cover.
        before, rows = np.where(before >= 0, before, np.arange(known.shape[1])), np.arange(len(known))[:, None]
        while np.any(before[rows, before] != before):
            total, before = total + total[rows, before], before[rows, before]
        return (total,) if type(found) is tuple else total

    return model


for _search in named(csgraph, "shortest_path dijkstra bellman_ford johnson floyd_warshall"):
    modelled(_search)(_path_model(_search))


@modelled(csgraph.minimum_spanning_tree)
def _spanning_tree(found: Any, csgraph: Any, overwrite: bool = False) -> Any:
    require(not overwrite)
    starts, ends = found.tocoo().coords
    return {"data": _lengths(csgraph, starts, ends, fixed(found.data), False)}

"""Keeps the entries of sparse matrices that are zero but have a slope, wherever SciPy would drop them.

Such a matrix has the pattern that it would have at nearby inputs.
"""

from __future__ import annotations

import bisect
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import _bsr, _coo, _csparsetools, _data, _dia, _dok, _lil

from adjoint.generic.core.calls import call, from_source, rewritten
from adjoint.generic.core.looking import is_inert
from adjoint.generic.core.recording import depth, thread
from adjoint.generic.core.slots import attach, slots_of
from adjoint.generic.core.tables import handles, handles_each, kernels, runs_as_is
from adjoint.generic.libraries.scipy.mechanisms import as_is, named
from adjoint.generic.libraries.scipy.models import instead
from adjoint.generic.numpy.conversion import as_array, nested_slots


def _reached() -> Any:
    """For each slot, a number that is zero if every path to it from an input has an edge of weight zero."""
    recording = thread.recording
    state = recording.state
    done, last, known, reached = recording.notes.get(_reached, (0, b"", 1, np.zeros(1)))
    if done > state.edge_count or recording.edges[max(done - 1, 0) : done].tobytes() != last:
        done, known = 0, 1
    if len(reached) < state.next_slot:
        reached = np.resize(reached, 2 * state.next_slot)
    edges = recording.edges[done : state.edge_count].copy()
    edges["weight"] = edges["weight"] != 0
    reached[known : state.next_slot] = 1.0
    reached[edges["target"][edges["target"] >= known]] = reached[0] = 0.0
    if len(edges):
        kernels.propagate(edges, reached, True)
    done = state.edge_count
    recording.notes[_reached] = done, recording.edges[max(done - 1, 0) : done].tobytes(), state.next_slot, reached
    return reached


@as_is
def is_stored(values: Any) -> Any:
    """Which entries a sparse matrix must hold: those that are not zero, or whose derivative may not be."""
    stored, slots = np.asarray(values != 0), slots_of(values)
    if slots is None or stored.all():
        return stored
    doubtful = ~stored & (slots != 0)
    if depth() == 1 and doubtful.any():
        reached, slots = _reached(), np.asarray(slots)
        doubtful &= (reached[slots.real.astype(int)] != 0) | (reached[slots.imag.astype(int)] != 0)
    return stored | doubtful


def _entries(dense: Any) -> tuple[Any, Any]:
    places = np.nonzero(is_stored(dense))
    return dense[places], places


@handles_each(_coo._coo_base.__init__)
def _from_dense(init: Any) -> Any:
    source = from_source(init)

    def handler(self: Any, arg1: Any, shape: Any = None, *args: Any, **kwargs: Any) -> None:
        if isinstance(arg1, tuple) or sparse.issparse(arg1):
            return source(self, arg1, shape, *args, **kwargs)  # type: ignore[no-any-return]
        dense = np.asarray(as_array(arg1))
        init(self, dense, shape, *args, **kwargs)
        if slots_of(dense) is not None:
            source(
                self, call(_entries, dense if dense.ndim == self.ndim else np.atleast_2d(dense)), self.shape, self.dtype
            )
            self.has_canonical_format = True

    return handler


@handles(*named(_coo, "_get_dense_data_and_coords"))
def _assigned_entries(x: Any, shape: Any) -> Any:
    if shape == ():
        return call(np.ravel, x), ()
    return call(_entries, x if x.shape == shape else np.broadcast_to(x.squeeze(), shape))


@instead(_coo._coo_base.eliminate_zeros)
def _eliminate_zeros(self: Any) -> None:
    stored = is_stored(self.data)
    self.data, self.coords = self.data[stored], tuple(index[stored] for index in self.coords)


@instead(_bsr._bsr_base.eliminate_zeros)
def _eliminate_blocks(self: Any) -> None:
    stored = is_stored(self.data).any((1, 2))
    self.indptr = np.append(0, np.cumsum(stored))[self.indptr].astype(self.indptr.dtype)
    self.data, self.indices = self.data[stored], self.indices[stored]


def _diagonal_entries(self: Any, copy: bool = False) -> Any:
    bands, columns = np.nonzero(self._data_mask() & is_stored(self.data))
    return self._coo_container((self.data[bands, columns], (columns - self.offsets[bands], columns)), self.shape)


# Older versions of SciPy convert diagonals in Python, and drop the zeros there.
if not hasattr(_dia, "dia_tocsr"):
    instead(_dia._dia_base.tocoo)(_diagonal_entries)
    for _name in vars(_dia._dia_base).keys() & {"tocsr", "tocsc"}:
        instead(vars(_dia._dia_base)[_name])(lambda self, copy=False, to=_name: getattr(self.tocoo(), to)())


@instead(sparse.find)
def _find(A: Any) -> Any:
    A = sparse.coo_array(A, copy=True)
    A.sum_duplicates()
    A.eliminate_zeros()
    return A.row, A.col, A.data


@instead(_data._minmax_mixin._min_or_max_axis)
def _extremes(self: Any, axis: int, extreme: Any, explicit: bool = False) -> Any:
    lines = self.tocsc() if axis == 0 else self.tocsr()
    lines.sum_duplicates()
    places, values = lines._minor_reduce(extreme)
    has_gaps = np.diff(lines.indptr)[places] < self.shape[axis]
    dense = np.zeros(self.shape[1 - axis], self.dtype)
    dense[places] = values if explicit else np.where(has_gaps, extreme(values, 0), values)
    return self._coo_container(dense if isinstance(self, sparse.sparray) else np.expand_dims(dense, axis))


# Lists of lists, and dictionaries. They hold numbers as objects, which have slots of their own.

runs_as_is(*named(_csparsetools, "lil_get1 lil_get_lengths lil_get_row_ranges"))


@handles(_csparsetools.lil_insert)
def _insert(height: int, width: int, rows: Any, data: Any, i: int, j: int, x: Any) -> None:
    is_kept = not x and is_stored(x)
    _csparsetools.lil_insert(height, width, rows, data, i, j, 1.0 if is_kept else x)
    if is_kept:
        data[i][bisect.bisect_left(rows[i], j % width)] = x


@handles(_csparsetools.lil_fancy_set)
def _insert_each(height: int, width: int, rows: Any, data: Any, i: Any, j: Any, values: Any) -> None:
    if slots_of(values) is None:
        return _csparsetools.lil_fancy_set(height, width, rows, data, i, j, values)  # type: ignore[no-any-return]
    for place in zip(i.ravel().tolist(), j.ravel().tolist(), kernels.method(call(np.ravel, values), "tolist")()):
        _insert(height, width, rows, data, *place)


@handles(_csparsetools.lil_fancy_get)
def _get_each(height: int, width: int, rows: Any, data: Any, new_rows: Any, new_data: Any, i: Any, j: Any) -> None:
    for place in np.ndindex(i.shape):
        found = _csparsetools.lil_get1(height, width, rows, data, i[place], j[place])
        _insert(len(i), i.shape[1], new_rows, new_data, place[0], place[1], found)


@handles(_csparsetools.lil_flatten_to_array)
def _flatten(lists: Any, flat: Any) -> None:
    _csparsetools.lil_flatten_to_array(lists, flat)
    if flat.dtype.kind in "fc":
        slots = nested_slots([number for row in lists for number in row])
        attach(flat, None if slots is None else np.array(slots))


instead(_lil._lil_base._mul_scalar)(lambda self, other: (self.tocsr() * other).tolil())


def _store(self: Any, key: Any, x: Any) -> None:
    if x or is_stored(x):
        self._dict[key] = x
    else:
        self._dict.pop(key, None)


def _store_each(self: Any, *given: Any) -> None:
    *places, values = (np.ravel(part) for part in given)
    keys = zip(*(index.tolist() for index in places)) if len(places) == 2 else places[0].tolist()
    for key, x in zip(keys, np.broadcast_to(values, places[0].shape)):
        _store(self, key, x)


def _gathered(self: Any, *places: Any) -> Any:
    places = np.broadcast_arrays(*places)
    keys = zip(*(np.ravel(index).tolist() for index in places)) if len(places) == 2 else np.ravel(places[0]).tolist()
    dense = np.array([self._dict.get(key, 0) for key in keys], self.dtype).reshape(places[0].shape)
    return self._coo_container(np.atleast_2d(dense) if len(places) == 2 else dense).todok()


_Dictionary = _dok._dok_base
handles(_Dictionary._set_int)(_store)
handles(_Dictionary._set_intXint)(lambda self, row, column, x: _store(self, (row, column), x))
instead(*named(_Dictionary, "_set_array _set_arrayXarray"))(_store_each)
instead(*named(_Dictionary, "_get_array _get_arrayXarray"))(_gathered)
instead(_Dictionary._get_columnXarray)(lambda self, rows, columns: _gathered(self, np.array(rows)[:, None], columns))


@handles_each(_Dictionary.__init__)
def _dictionary_from_dense(init: Any) -> Any:
    def handler(self: Any, arg1: Any, *args: Any, **kwargs: Any) -> Any:
        if not isinstance(arg1, tuple) and not sparse.issparse(arg1) and not is_inert([arg1]):
            arg1 = call(self._coo_container, arg1)
        return source(self, arg1, *args, **kwargs)

    source = from_source(init)
    return handler


@handles_each(_Dictionary.__add__)
def _dictionary_sum(add: Any) -> Any:
    source = from_source(add)
    return lambda self, other: (
        call(lambda: type(self)(self.toarray() + other)) if np.isscalar(other) else source(self, other)
    )


def _unscreened(method: Any) -> Any:
    """Looking through every entry for an active one would cost more than reading or writing a single one does."""
    versions: list[Any] = []

    def handler(*args: Any) -> Any:
        versions.extend(() if versions else [rewritten(method)])
        return versions[0](*args)

    return handler


for _cls in (_lil._lil_base, _Dictionary):
    handles_each(*named(_cls, "__getitem__ __setitem__ _get_intXint"))(_unscreened)
handles_each(_lil._lil_base._set_intXint)(_unscreened)

"""The compiled routines behind SciPy's sparse matrices, whose `data` has slots like any other array.

Each routine writes to arrays that its caller has made, and the last of those holds the values.
"""

from __future__ import annotations

import copy
import inspect
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import _base, _bsr, _compressed, _coo, _data, _dia, _index, _sputils
from scipy.sparse import _sparsetools as tools

from adjoint.generic.core.calls import call, from_source
from adjoint.generic.core.partials import is_inexact
from adjoint.generic.core.recording import depth
from adjoint.generic.core.slots import attach, is_array, slots_of, unused_slots
from adjoint.generic.core.tables import HANDLERS, handles_each, kernels, runs_as_is
from adjoint.generic.libraries.scipy.mechanisms import named
from adjoint.generic.libraries.scipy.models import instead
from adjoint.generic.libraries.scipy.sparse_zeros import is_stored
from adjoint.library.scipy.sparse import TYPED_ONLY


def _routines(names: str) -> Any:
    """The decorated handler gets the routine and its arguments, if one of those has slots."""

    def register(handler: Any) -> Any:
        @handles_each(*named(tools, names))
        def make(routine: Any) -> Any:
            def screened(*args: Any) -> Any:
                if all(slots_of(arg) is None for arg in args if is_array(arg)):
                    return routine(*args)
                return handler(routine, *args)

            return screened

        return handler

    return register


def _slots(array: Any) -> Any:
    slots = slots_of(array)
    return np.zeros(array.shape, complex if array.dtype.kind == "c" else float) if slots is None else slots


def _taken(array: Any, places: Any) -> Any:
    """Elements that serve as weights, which are active only for derivatives further out."""
    slots = slots_of(array) if depth() > 1 else None
    return array[places] if slots is None else attach(array[places], slots[places])


def _add_terms(total: Any, places: Any, *terms: tuple[Any, Any]) -> None:
    """Record that `total[places]` has gained terms, each a pair of slots and weights. Places may repeat."""
    if not is_inexact(total) or not places.size:
        return
    is_touched = np.zeros(len(total), bool)
    is_touched[places] = True
    old, slots = slots_of(total), np.array(_slots(total))
    slots[is_touched] = unused_slots((int(np.count_nonzero(is_touched)),), total.dtype.kind == "c")
    if old is not None:
        kernels.link(slots[is_touched], old[is_touched], 1.0)
    for sources, weights in terms:
        kernels.link(slots[places], sources, weights)
    attach(total, slots)


def _add_products(total: Any, places: Any, a: Any, in_a: Any, b: Any, in_b: Any) -> None:
    """Record that `total[places]` has gained `a[in_a] * b[in_b]`."""
    factors = (slots_of(a), in_a, b, in_b), (slots_of(b), in_b, a, in_a)
    terms = [(slots[own], _taken(other, its)) for slots, own, other, its in factors if slots is not None]
    _add_terms(total, places, *terms)


def _flat(array: Any) -> Any:
    array = np.asarray(array)
    return array.reshape(-1) if array.flags.c_contiguous else call(np.ravel, array)


def _major(starts: Any) -> Any:
    """For each entry of a compressed matrix, the row or column that holds it."""
    return np.repeat(np.arange(len(starts) - 1), starts[1:] - starts[:-1])


def _keys(width: int, starts: Any, indices: Any) -> Any:
    return _major(starts) * int(width) + indices[: starts[-1]]


# Routines that move entries


@_routines(
    "csr_tocsc coo_tocsr csr_row_index csr_row_slice csr_column_index2 csr_hstack bsr_transpose bsr_tocsr "
    "csc_tocsr csr_sort_indices bsr_sort_indices"
)
def _moving(routine: Any, *args: Any) -> None:
    twin = [_slots(arg) if is_array(arg) and is_inexact(arg) else arg for arg in args]
    twin[-1] = np.array(twin[-1])
    if routine.__name__.endswith("sort_indices"):
        twin[-2] = twin[-2].copy()
    routine(*twin)
    routine(*args)
    attach(args[-1], twin[-1])


@_routines("get_csr_submatrix")
def _submatrix(routine: Any, *args: Any) -> Any:
    made = routine(*args)
    attach(made[2], routine(*args[:4], _slots(args[4]), *args[5:])[2])
    return made


@_routines("csr_sample_values csr_diagonal csr_tobsr")
def _gathering(routine: Any, *args: Any) -> None:
    """These move entries once duplicates have been summed."""
    at = next(k for k, arg in enumerate(args) if is_array(arg))
    starts, indices, data = args[at : at + 3]
    if not tools.csr_has_canonical_format(len(starts) - 1, starts, indices):
        width = int(indices.max()) + 1
        keys, groups = np.unique(_keys(width, starts, indices), return_inverse=True)
        if len(keys) < len(groups):
            starts = np.searchsorted(keys, np.arange(len(starts)) * width).astype(starts.dtype)
            summed = starts, (keys % width).astype(indices.dtype), _summed(data, groups, len(keys))
            args = (*args[:at], *summed, *args[at + 3 :])
    _moving(routine, *args)


@_routines("dia_tocsr")
def _from_diagonals(routine: Any, *args: Any) -> Any:
    *sizes, data, order, values, indices, starts = args
    places = np.empty(len(values))
    marks = np.where(is_stored(data), np.arange(1.0, data.size + 1).reshape(data.shape), 0.0)
    count = routine(*sizes, marks, order, places, indices, starts)
    chosen = np.unravel_index(places[:count].astype(int) - 1, data.shape)
    values[:count] = data[chosen]
    attach(values[:count], _slots(data)[chosen])
    return count


@_routines("csr_eliminate_zeros")
def _eliminate_zeros(routine: Any, height: int, width: int, starts: Any, indices: Any, data: Any) -> None:
    places = np.where(is_stored(data), np.arange(1, len(data) + 1), 0)
    routine(height, width, starts, indices, places)
    chosen = places[: starts[-1]] - 1
    data[: len(chosen)] = data[chosen]
    attach(data[: len(chosen)], _slots(data)[chosen])


# Routines that add entries up


def _summed(data: Any, groups: Any, count: int) -> Any:
    total, data = np.zeros(count, data.dtype), data[: len(groups)]
    np.add.at(total, groups, data)
    if (slots := slots_of(data)) is None:
        return total
    moved = np.zeros(count, slots.dtype)
    moved[groups] = slots
    if np.array_equal(moved[groups], slots) and np.bincount(groups).max() == 1:
        return attach(total, moved)
    _add_terms(total, groups, (slots, 1.0))
    return total


@_routines("csr_sum_duplicates")
def _sum_duplicates(routine: Any, height: int, width: int, starts: Any, indices: Any, data: Any) -> None:
    keys = _keys(width, starts, indices)
    groups = np.cumsum(np.diff(keys, prepend=-1) != 0) - 1
    total = _summed(data, groups, int(groups.max(initial=-1)) + 1)
    routine(height, width, starts, indices, data)
    attach(data[: len(total)], slots_of(total))


@handles_each(_coo._coo_base._sum_duplicates)
def _sum_coordinates(method: Any) -> Any:
    def handler(self: Any, coords: Any, data: Any) -> Any:
        places, values = method(self, coords, data)
        if len(data) and slots_of(data) is not None:
            groups = np.unique(np.array(coords), axis=1, return_inverse=True)[1].ravel()
            attach(values, slots_of(_summed(data, groups, len(values))))
        return places, values

    return handler


@_routines("csr_todense coo_todense coo_todense_nd")
def _to_dense(routine: Any, *args: Any) -> None:
    if routine.__name__ == "csr_todense":
        _, width, starts, indices, data, dense = args
        places = _keys(width, starts, indices)
    elif routine.__name__ == "coo_todense":
        height, width, _, rows, columns, data, dense, by_columns = args
        places = np.ravel_multi_index((rows, columns), (height, width), order="F" if by_columns else "C")
    else:
        strides, count, rank, coordinates, data, dense, _ = args
        places = strides @ coordinates.reshape(rank, count)
    routine(*args)
    _add_terms(_flat(dense), places, (_slots(data)[: len(places)], 1.0))


def _placed(name: str, *args: Any) -> tuple[Any, Any, Any, Any, int]:
    """From a product's arguments: the matrix's data; each entry's place there, row and column; how many vectors."""
    if name.startswith("coo"):
        *sizes, rows, columns, data = args
        return data, np.arange(sizes[0]), rows, columns, sizes[1] if sizes[1:] else 1
    if name.startswith("dia"):
        height, width, _, length, offsets, data, *count = args
        rows = np.arange(length) - offsets[:, None]
        places = np.flatnonzero((rows >= 0) & (rows < height) & (np.arange(length) < width))
        return data, places, rows.ravel()[places], places % max(length, 1), count[0] if count else 1
    _, _, *count, starts, indices, data = args
    lines = _major(starts), indices[: starts[-1]]
    return data, np.arange(starts[-1]), *(lines if name.startswith("csr") else lines[::-1]), count[0] if count else 1


@_routines("csr_matvec csr_matvecs csc_matvec csc_matvecs coo_matvec coo_matmat_dense dia_matvec dia_matvecs")
def _times_dense(routine: Any, *args: Any) -> None:
    data, places, rows, columns, count = _placed(routine.__name__, *args[:-2])
    if count != 1:
        places = places[:, None]
        rows, columns = (index.astype(int)[:, None] * count + np.arange(count) for index in (rows, columns))
    routine(*args)
    _add_products(_flat(args[-1]), rows, _flat(data), places, _flat(args[-2]), columns)


# Routines with a sparse result, from which they leave out the zeros


def _deliver(keys: Any, values: Any, width: int, starts: Any, indices: Any, data: Any) -> None:
    """Give the matrix that a routine has made the slots of `values`, which belong to the sorted `keys`."""
    found = np.searchsorted(keys, _keys(width, starts, indices))
    if len(found) < len(keys):
        values[found], is_kept = data[: len(found)], is_stored(values)
        is_kept[found] = True
        if np.count_nonzero(is_kept) > len(found):
            found = np.flatnonzero(is_kept)
            starts[:] = np.searchsorted(keys[found], np.arange(len(starts)) * int(width))
            indices[: len(found)], data[: len(found)] = keys[found] % width, values[found]
    attach(data[: len(found)], _slots(values)[found])


_OPERATIONS = {
    "plus": np.add, "minus": np.subtract, "elmul": np.multiply, "eldiv": np.divide,
    "maximum": np.maximum, "minimum": np.minimum,
}  # fmt: skip


@_routines(" ".join(f"csr_{name}_csr csc_{name}_csc" for name in _OPERATIONS))
def _entrywise(routine: Any, height: int, width: int, *arrays: Any) -> None:
    routine(height, width, *arrays)
    width = height if routine.__name__.startswith("csc") else width
    left, right = _keys(width, *arrays[:2]), _keys(width, *arrays[3:5])
    keys, groups = np.unique(np.concatenate((left, right)), return_inverse=True)
    a, b = _summed(arrays[2], groups[: len(left)], len(keys)), _summed(arrays[5], groups[len(left) :], len(keys))
    operation = _OPERATIONS[routine.__name__.split("_")[1]]
    with np.errstate(all="ignore"):
        _deliver(keys, call(operation, a, b), width, *arrays[6:])


@_routines("csr_matmat csc_matmat")
def _times_sparse(routine: Any, height: int, width: int, *arrays: Any) -> None:
    routine(height, width, *arrays)
    width = height if routine.__name__.startswith("csc") else width
    starts, inner, a, other_starts, columns, b = arrays[:6] if "csr" in routine.__name__ else arrays[3:6] + arrays[:3]
    inner = inner[: starts[-1]]
    counts = other_starts[inner + 1] - other_starts[inner]
    in_a = np.repeat(np.arange(len(inner)), counts)
    in_b = (other_starts[inner + 1] - np.cumsum(counts))[in_a] + np.arange(len(in_a))
    keys, groups = np.unique(_major(starts)[in_a] * int(width) + columns[in_b], return_inverse=True)
    values = np.zeros(len(keys), arrays[-1].dtype)
    _add_products(values, groups, a, in_a, b, in_b)
    _deliver(keys, values, width, *arrays[6:])


# Blocks and diagonals compute in compressed rows.

_Blocks = _bsr._bsr_base
instead(_Blocks._matmul_vector, _Blocks._matmul_multivector)(lambda self, other: self.tocsr() @ other)
instead(_Blocks.diagonal)(lambda self, k=0: self.tocsr().diagonal(k))
instead(_Blocks._binopt)(lambda self, other, op: self.tocsr()._binopt(other, op).tobsr(self.blocksize))
instead(_Blocks._matmul_sparse)(
    lambda self, other: (self.tocsr() @ other).tobsr((self.blocksize[0], getattr(other, "blocksize", (1, 1))[1]))
)
instead(*[method for name, method in vars(_dia._dia_base).items() if name == "_matmul_sparse"])(
    lambda self, other: (self.tocsr() @ other).asformat("dia" if other.format == "dia" else "csr")
)

# These look at shapes, indices and dtypes only.
runs_as_is(sparse.issparse, sparse.isspmatrix, *named(_index, "_validate_indices"))
runs_as_is(*named(tools, "csr_ne_csr csr_lt_csr csr_gt_csr csr_le_csr csr_ge_csr"))
runs_as_is(
    *named(_sputils, "upcast upcast_char upcast_scalar getdtype isshape isintlike isscalarlike isdense check_shape")
)
runs_as_is(*named(_base._spbase, "__init__ _get_index_dtype get_shape __repr__"), _data._data_matrix.__init__)
runs_as_is(_sputils.get_index_dtype)
_LOOKING = "shape ndim nnz dtype format _shape_as_2d has_canonical_format has_sorted_indices row col _getnnz _swap"
for _cls in {base for cls in TYPED_ONLY if isinstance(cls, type) for base in cls.__mro__}:
    for _name, _member in vars(_cls).items():
        if _name in _LOOKING.split() or _name.endswith("_container") and _name != "_ascontainer":
            _parts = [getattr(_member, part, None) for part in ("fget", "fset", "__func__")]
            runs_as_is(*filter(inspect.isfunction, (_member, *_parts)))


def _checked(method: Any) -> Any:
    """A method that may replace `data` by a copy of its start, and does no more to the values."""

    def handler(self: Any, *args: Any, **kwargs: Any) -> None:
        before = self.data
        method(self, *args, **kwargs)
        _follow(before, self.data)

    return handler


def _follow(before: Any, after: Any) -> None:
    if after is not before and slots_of(after) is None and (slots := slots_of(before)) is not None:
        attach(after, slots[: len(after)])


_Compressed = _compressed._cs_matrix
handles_each(_Compressed.prune, _Compressed.check_format, _coo._coo_base._check)(_checked)


@handles_each(_Compressed.__init__)
def _from_arrays(init: Any) -> Any:
    """Nearly every operation ends by making a matrix from its three arrays, so that runs as it is."""
    source = from_source(init)

    def handler(self: Any, arg1: Any, *args: Any, **kwargs: Any) -> None:
        if type(arg1) is tuple and len(arg1) == 3 and type(arg1[0]) is np.ndarray and arg1[0].dtype != object:
            init(self, arg1, *args, **kwargs)
            _follow(arg1[0], self.data)
        elif type(arg1) is type(self) and not args and not kwargs:
            init(self, arg1)
            _follow(arg1.data, self.data)
        else:
            source(self, arg1, *args, **kwargs)

    return handler


@handles_each(_Compressed._with_data)
def _with_data(method: Any) -> Any:
    def handler(self: Any, data: Any, *args: Any, **kwargs: Any) -> Any:
        made = method(self, data, *args, **kwargs)
        _follow(data, made.data)
        return made

    return handler


def _selection(method: Any) -> Any:
    """A method whose result holds some of the entries, as they are, runs on a matrix of their slots as well."""

    def handler(self: Any, *args: Any, **kwargs: Any) -> Any:
        made = method(self, *args, **kwargs)
        if slots_of(made.data) is None and (slots := slots_of(self.data)) is not None:
            twin = copy.copy(self)
            twin.data = slots
            attach(made.data, method(twin, *args, **kwargs).data)
        return made

    return handler


handles_each(*named(_Compressed, "_major_index_fancy _minor_index_fancy _major_slice _get_submatrix"))(_selection)


# What the library states about these is for typed code.
handles_each(*(method for method in TYPED_ONLY if not isinstance(method, type) and id(method) not in HANDLERS))(
    from_source
)
handles_each(*(cls for cls in TYPED_ONLY if isinstance(cls, type)))(
    lambda cls: lambda *args, **kwargs: call(type.__call__, cls, *args, **kwargs)
)

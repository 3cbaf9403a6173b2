"""The compiled functions with which pandas moves, fills, converts and looks up elements."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from pandas._libs import algos, hashtable, lib

from adjoint.generic.core.calls import call
from adjoint.generic.core.looking import is_inert
from adjoint.generic.core.slots import attach, is_active, is_array, slots_now, slots_of
from adjoint.generic.core.tables import handles, handles_each, kernels, runs_as_is
from adjoint.generic.libraries.pandas.calls import members
from adjoint.generic.numpy.conversion import filled
from adjoint.generic.python.text import imported


def follows(path: str, names: str) -> Callable[[Any], Any]:
    """After an active call of one of these functions, give its result and arguments to the decorated function, which
    sets the slots. It may give another form of the result."""

    def register(derive: Any) -> Any:
        @handles_each(*members(path, names))
        def make(function: Any) -> Any:
            def handler(*args: Any, **kwargs: Any) -> Any:
                result = function(*args, **kwargs)
                if is_inert((*args, *kwargs.values())):
                    return result
                with np.errstate(all="ignore"):
                    other = derive(result, *args, **kwargs)
                return result if other is None else other

            return handler

        return derive

    return register


def slots_or_zeros(value: Any) -> Any:
    """In new memory, with the layout of the value."""
    slots = slots_now(value)
    return np.zeros_like(value, complex if np.iscomplexobj(value) else float) if slots is None else slots


# Moving


@handles_each(*(f for name, f in vars(algos).items() if name.startswith("take_") and "_float" in name[-8:]))
def _taker(function: Any) -> Any:
    on_slots = getattr(algos, function.__name__.rsplit("_", 2)[0] + "_float64_float64")

    def take(values: Any, indexer: Any, out: Any, fill_value: Any = np.nan, **options: Any) -> None:
        function(values, indexer, out, fill_value=fill_value, **options)
        if not is_inert((values, out, fill_value)):
            on_slots(
                slots_or_zeros(values), indexer, slots := slots_or_zeros(out), slots_of(fill_value) or 0.0, **options
            )
            attach(out, slots)

    return take


@handles_each(*members("_libs.algos", "pad_inplace pad_2d_inplace backfill_inplace backfill_2d_inplace"))
def _padder(function: Any) -> Any:
    def pad(values: Any, mask: Any, limit: Any = None) -> None:
        if is_active(values):
            function(slots := slots_now(values), mask.copy(), limit=limit)
            attach(values, slots)
        function(values, mask, limit=limit)

    return pad


@handles_each(*members("_libs.algos", "scalar_fillna_inplace scalar_fillna_2d_inplace"))
def _filler(function: Any) -> Any:
    def fill(values: Any, value: Any, **options: Any) -> Any:
        def gaps() -> Any:
            return np.isnan(values) if options.get("mask") is None else options["mask"].astype(bool)

        if values.dtype.kind != "f" or is_inert((values, value)):
            return function(values, value, **options)
        before, count = gaps(), function(values, value, **options)
        attach(values, np.where(before & ~gaps(), slots_or_zeros(value), slots_or_zeros(values)))
        return count

    return fill


@handles_each(*members("_libs.reshape", "unstack"))
def _unstacker(function: Any) -> Any:
    def unstack(values: Any, mask: Any, stride: int, length: int, width: int, out: Any, *out_mask: Any) -> None:
        function(values, mask, stride, length, width, out, *out_mask)
        if is_active(values) or is_active(out):
            function(slots_or_zeros(values), mask, stride, length, width, slots := slots_or_zeros(out), *out_mask)
            attach(out, slots)

    return unstack


@handles_each(*members("_libs.algos", "kth_smallest"))
def _partitioner(function: Any) -> Any:
    def kth_smallest(values: Any, k: int) -> Any:
        if not is_active(values):
            return function(values, k)
        slots = slots_now(values)
        ranked, result = slots[np.argsort(values)], function(values, k)
        slots[np.argsort(values)] = ranked
        attach(values, slots)
        return attach(result, slots[k])

    return kth_smallest


@follows("_libs.algos", "diff_2d")
def _difference(_: None, values: Any, out: Any, periods: int, axis: int, datetimelike: bool = False) -> None:
    later = np.arange(max(periods, 0), values.shape[axis] + min(periods, 0))
    written = np.moveaxis(out, axis, 0)[max(periods, 0) :][: len(later)]
    sources, targets = np.moveaxis(slots_or_zeros(values), axis, 0), kernels.new_slots(written)
    kernels.link(targets, sources[later], 1.0)
    kernels.link(targets, sources[later - periods], -1.0)


@handles_each(*members("_libs.arrays:NDArrayBacked", "copy delete repeat reshape ravel"))
def _backed_method(method: Any) -> Any:
    def handler(self: Any, *args: Any, **kwargs: Any) -> Any:
        made = method(self, *args, **kwargs)
        if is_active(self._ndarray) and not np.may_share_memory(made._ndarray, self._ndarray):
            attach(made._ndarray, method(self._from_backing_data(slots_of(self._ndarray)), *args, **kwargs)._ndarray)
        return made

    return handler


@follows("_libs.arrays:NDArrayBacked", "_concat_same_type")
def _concatenated(made: Any, cls: type, to_concat: Any, axis: int = 0) -> None:
    if made._ndarray.dtype.kind in "fc":
        attach(made._ndarray, np.concatenate([slots_or_zeros(part._ndarray) for part in to_concat], axis))


# Between arrays of floats and of objects


def _unboxed(made: Any, objects: Any) -> Any:
    """Give what was converted from an array of objects the slots of those."""
    array = made._data if isinstance(made, pd.arrays.FloatingArray) else made
    if is_array(array) and array.dtype.kind in "fc" and array is not objects:
        if array.dtype.kind == "c" or objects.dtype != object:
            filled(array, objects)
        elif (slots := np.fromiter(map(kernels.find, objects.flat), float, objects.size)).any():
            attach(array, slots.reshape(array.shape))
    return made


@handles(lib.maybe_convert_objects)
def _convert_objects(objects: Any, **options: Any) -> Any:
    return _unboxed(lib.maybe_convert_objects(objects, **options), objects)


@follows("_libs.lib", "fast_multiget")
def _looked_up(made: Any, mapping: Any, keys: Any, default: Any = np.nan) -> None:
    _unboxed(made, np.fromiter((mapping[key] if key in mapping else default for key in keys), object, len(keys)))


@handles(lib.maybe_convert_numeric)
def _convert_numeric(values: Any, *args: Any, **options: Any) -> Any:
    made, mask = lib.maybe_convert_numeric(values, *args, **options)
    if is_text := np.array([isinstance(value, str) for value in values], bool).nonzero()[0].tolist():
        imported(made[is_text])
    return _unboxed(made, values), mask


@handles_each(*members("_libs.algos", "ensure_float64 ensure_object"))
def _ensurer(function: Any) -> Any:
    dtype = np.dtype(function.__name__.removeprefix("ensure_"))

    def ensure(values: Any, *args: Any, **kwargs: Any) -> Any:
        if is_array(values):
            return filled(function(values, *args, **kwargs), values)
        return function(values, *args, **kwargs) if is_inert([values]) else call(np.array, values, dtype)

    return ensure


handles(lib.item_from_zerodim)(lambda x: kernels.get_item(x, ()) if type(x) is np.ndarray and not x.ndim else x)


def _boxed(array: Any) -> Any:
    return filled(array.astype(object), array) if is_array(array) and is_active(array) else array


def _listed(row: Any) -> Any:
    """The elements that compiled code would take from a row, with their slots."""
    if isinstance(row, pd.Series | pd.Index | pd.api.extensions.ExtensionArray | np.ndarray) and not is_inert([row]):
        return list(kernels.iterate(row))
    return row


handles(lib.fast_zip)(lambda arrays: lib.fast_zip([_boxed(array) for array in arrays]))
handles(lib.to_object_array)(lambda rows, *args, **kwargs: lib.to_object_array([*map(_listed, rows)], *args, **kwargs))
handles(lib.to_object_array_tuples)(lambda rows: lib.to_object_array_tuples([*map(_listed, kernels.iterate(rows))]))


@handles_each(*members("_libs.reshape", "explode"))
def _exploder(function: Any) -> Any:
    return lambda values: function(np.fromiter(map(_listed, values), object, len(values)))


@handles_each(lib.map_infer, lib.map_infer_mask)
def _mapper(function: Any) -> Any:
    def map_infer(values: Any, f: Any, *args: Any, convert: bool = True, **options: Any) -> Any:
        def follow(value: Any) -> Any:
            result = callee(value)
            return kernels.method(result, "item")() if is_array(result) and not result.ndim else result

        callee, dtype = kernels.callee(f), np.dtype(options.get("dtype", object))
        nullable = {name: options.pop(name) for name in ["convert_to_nullable_dtype"] if name in options}
        options |= {"dtype": np.dtype(object)} if dtype.kind in "fc" else {}
        made = function(_boxed(values), follow, *args, convert=False, **options)
        if dtype.kind in "fc":
            return filled(made.astype(dtype), made)
        return _convert_objects(made, **nullable) if convert else made

    return map_infer


@handles_each(*members("_libs.ops", "scalar_binop vec_binop"))
def _object_operator(function: Any) -> Any:
    return lambda left, right, operator: function(left, right, kernels.callee(operator))


@handles_each(*members("core.arrays.string_arrow:ArrowStringArray", "_cast_pointwise_result"))
def _result_caster(function: Any) -> Any:
    """What a function of each text gave goes through Arrow only to learn its dtype."""

    def cast(self: Any, values: Any) -> Any:
        if is_inert([values]):
            return function(self, values)
        return _convert_objects(np.fromiter(_listed(values), object, len(values)), convert_non_numeric=True)

    return cast


# Labels that are active. Equal ones are one label, which has the derivative of the first.


def _found_among(made: Any, *sources: Any) -> None:
    if any(map(is_active, sources)):
        values, slots = np.concatenate(sources), np.concatenate([slots_or_zeros(source) for source in sources])
        distinct, first = np.unique(values, return_index=True)
        attach(made, slots[first[np.searchsorted(distinct, made).clip(max=len(first) - 1)]])


def _distinct(result: Any, table: Any, values: Any, *args: Any, **kwargs: Any) -> None:
    _found_among(result[0] if type(result) is tuple else result, values)


for _kind in ("Float64", "Float32", "Complex128", "Complex64", "PyObject"):
    follows(f"_libs.hashtable:{_kind}HashTable", "unique factorize")(_distinct)
    runs_as_is(*members(f"_libs.hashtable:{_kind}HashTable", "lookup map_locations get_item __contains__"))
    runs_as_is(*members(f"_libs.hashtable:{_kind.removeprefix('Py')}Factorizer", "factorize hash_inner_join"))
follows("_libs.hashtable", "value_count mode")(lambda result, *args, **kwargs: _distinct(result, hashtable, *args))
follows("_libs.join", "left_join_indexer inner_join_indexer outer_join_indexer")(
    lambda result, left, right: _found_among(result[0], left, right)
)

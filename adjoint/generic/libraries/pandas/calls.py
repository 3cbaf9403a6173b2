"""Decides which of pandas's functions run as they are, and refuses the compiled ones that have no row."""

from __future__ import annotations

import importlib
import itertools
import types
from collections.abc import Callable, Iterable
from typing import Any, NoReturn

import numpy as np
import pandas as pd
from pandas._libs import internals, lib, properties

from adjoint.generic.core.calls import DESCRIPTORS, call, opaque, rewritten
from adjoint.generic.core.looking import SCREENED, is_cython_function, is_inert
from adjoint.generic.core.refusals import fail
from adjoint.generic.core.slots import is_active
from adjoint.generic.core.tables import FAMILIES, handles, handles_each, kernels, runs_as_is
from adjoint.generic.libraries.screening import callers, entry_point, screened, stack_level
from adjoint.generic.python.text import imported
from adjoint.support.errors import UnsupportedError


def members(path: str, names: str) -> list[Any]:
    """What a module or class of pandas has under these names. Which it has depends on the version."""
    module, _, cls = path.partition(":")
    holder = importlib.import_module(f"pandas.{module}")
    found = vars(getattr(holder, cls, object) if cls else holder)
    chosen = [found[name] for name in names.split() if name in found]
    return [getattr(member, "__func__", None) or getattr(member, "fget", member) for member in chosen]


def unsupported() -> UnsupportedError:
    return UnsupportedError(
        f"{entry_point('pandas') or 'this call'} has no derivative here, and an active value reaches it",
        "Compute this step from .to_numpy() with NumPy, or give it a rule with adjoint.custom_vjp.",
    )


def refuse_leaf() -> NoReturn:
    fail(unsupported())


# Looking into pandas's objects


def _nothing(thing: Any) -> Iterable[Any]:
    return ()


def _array_parts(array: Any) -> Iterable[Any]:
    kind = array.dtype.kind
    is_text = kind == "O" and type(array) is np.ndarray and lib.infer_dtype(array, skipna=False) == "string"
    return () if is_text or kind in "iubmM" else (array,)


def _index_parts(index: Any) -> Iterable[Any]:
    """It may be half built."""
    held = vars(index)
    return _array_parts(held["_data"]) if "_data" in held else tuple(held.get("_levels", ()))


def _manager_parts(manager: Any) -> Iterable[Any] | None:
    """Floats come first, since columns of objects take long to look through."""
    if any(is_active(block.values) for block in manager.blocks or ()):
        return None
    return [part for block in manager.blocks or () for part in _array_parts(block.values)] + [manager.axes]


def _finder(cls: type) -> Callable[[Any], Iterable[Any] | None] | None:
    if issubclass(cls, internals.BlockManager):
        return _manager_parts
    if issubclass(cls, internals.Block):
        return lambda block: _array_parts(block.values)
    if issubclass(cls, pd.Index):
        return _index_parts
    if issubclass(cls, pd.CategoricalDtype):
        return lambda dtype: (vars(dtype).get("_categories"),)
    return _nothing if issubclass(cls, _WITHOUT_FLOATS) or cls.__module__.startswith("pandas._libs.tslibs") else None


_WITHOUT_FLOATS = (
    pd.Timestamp, pd.Timedelta, pd.Period, pd.Flags, pd.api.extensions.ExtensionDtype, pd.arrays.DatetimeArray,
    pd.arrays.TimedeltaArray, pd.arrays.PeriodArray, pd.arrays.StringArray, pd.arrays.ArrowExtensionArray,
    internals.BlockPlacement, internals.BlockValuesRefs, type(pd.NA), type(pd.NaT), type(lib.no_default),
)  # fmt: skip
SCREENED["pandas"] = _finder
# pandas keeps text in Arrow's arrays. No active value gets into one, since their compiled code has no rows.
SCREENED["pyarrow"] = lambda cls: _nothing

# Functions that only look, or move references and views

_LOOKING_MODULES = tuple(
    f"pandas.{name}"
    for name in "_config compat.numpy.function core.dtypes.common core.dtypes.generic core.dtypes.inference core.flags "
    "core.indexers.utils util._exceptions _libs.internals _libs.index _libs.missing _libs.properties".split()
)
_LOOKING = {
    "_libs.lib": "infer_dtype has_infs has_nans all_nans array_equivalent_float array_equivalent_bytes "
    "array_equivalent_object fast_unique_multiple_list_gen dicts_to_array first_non_numeric "
    "tuples_to_object_array dtypes_all_equal memory_usage_of_objects eq_NA_compat convert_nans_to_NA",
    "_libs.algos": "is_monotonic rank_1d rank_2d nancorr_spearman nancorr_kendall pad backfill take_1d_object_object "
    "take_2d_axis0_object_object take_2d_axis1_object_object take_2d_multi_object_object",
    "_libs.groupby": "group_rank group_idxmin_idxmax group_any_all",
    "_libs.window.aggregations": "roll_rank roll_nunique",
    "_libs.hashtable": "duplicated ismember get_indexer_non_unique object_hash objects_are_equal",
    "_libs.join": "left_join_indexer_unique asof_join_backward_on_X_by_Y asof_join_forward_on_X_by_Y "
    "asof_join_nearest_on_X_by_Y",
    "_libs.ops": "scalar_compare vec_compare maybe_convert_bool",
    "_libs.indexing:NDFrameIndexerBase": "__new__ __init__",
    "_libs.arrays:NDArrayBacked": "__new__ __init__ __len__ _simple_new _from_backing_data swapaxes transpose",
    "core.dtypes.missing": "isna notna _isna array_equivalent array_equals is_valid_na_for_dtype isna_all",
    "core.common": "is_bool_indexer is_null_slice is_full_slice is_empty_slice any_none all_none any_not_none",
    "core.indexing": "check_dict_or_set_indexers is_label_like need_slice is_nested_tuple",
    "core.indexing:IndexingMixin": "loc iloc at iat",
    "core.generic:NDFrame": "__init__ _from_mgr _get_axis _get_axis_number _get_axis_name _info_axis ndim size empty",
    "core.frame:DataFrame": "__len__ shape axes dtypes _box_col_values",
    "core.series:Series": "__len__ dtype name _values _references axes",
    "core.internals.blocks": "new_block new_block_2d get_block_type check_ndim",
    "core.internals.managers:SingleBlockManager": "__init__",
    "core.internals.managers:BlockManager": "__init__ iget",
}
for _path, _names in _LOOKING.items():
    runs_as_is(*members(_path, _names))


def _module_of(function: Any) -> str:
    if type(function) is types.FunctionType or is_cython_function(function):
        return str(function.__globals__.get("__name__"))
    holder = function.__objclass__ if isinstance(function, DESCRIPTORS) else function
    if type(holder) is types.BuiltinFunctionType and isinstance(holder.__self__, type):
        holder = holder.__self__
    return str(holder.__module__) if isinstance(holder, type | types.BuiltinFunctionType) else ""


def for_pandas(function: Any) -> Any:
    if type(function) is properties.CachedProperty:
        return function if _caches_no_numbers(function) else lambda thing: _cached(function, thing)
    module = _module_of(function)
    if module.partition(".")[0] not in ("pandas", "pyarrow"):
        return None
    if module.startswith(_LOOKING_MODULES) or module == "pandas._libs.lib" and function.__name__.startswith("is_"):
        return function
    if type(function) is not types.FunctionType:
        return opaque(function, unsupported)
    handler = screened(function)
    if module.startswith("pandas.io.") and function.__name__.startswith("read_"):
        return lambda *args, **kwargs: imported(handler(*args, **kwargs))
    return handler


FAMILIES.append(for_pandas)
handles(*members("util._exceptions", "find_stack_level"))(lambda: stack_level("pandas"))


# Cached properties


def _caches_no_numbers(member: Any) -> bool:
    module = str(getattr(member.fget, "__module__", ""))
    return module.startswith(("pandas.core.internals.", "pandas.core.dtypes.", "pandas._libs.tslibs."))


@handles(properties.CachedProperty.__get__)
def _cached(member: Any, thing: Any, owner: Any = None) -> Any:
    cache = getattr(thing, "_cache", None)
    if cache is not None and member.name in cache:
        return cache[member.name]
    if thing is None or _caches_no_numbers(member) or is_inert([thing]):
        return member.__get__(thing, owner or type(thing))
    value = call(member.fget, thing)
    if getattr(thing, "_cache", None) is None:
        thing._cache = {}
    thing._cache[member.name] = value
    return value


# Expressions as text, and accelerators that bypass NumPy


@handles_each(pd.eval, pd.DataFrame.eval, pd.DataFrame.query)
def _evaluator(function: Any) -> Any:
    """An expression may name active variables of the caller, which pandas would find by counting frames."""

    def evaluate(*args: Any, **options: Any) -> Any:
        if options.get("local_dict") is None or options.get("global_dict") is None:
            frame = next(itertools.islice(callers(), options.pop("level", 0), None))
            scopes = {"local_dict": dict(frame.f_locals), "global_dict": frame.f_globals}
            options |= {name: scope for name, scope in scopes.items() if options.get(name) is None}
        return rewritten(function)(*args, **options | {"engine": "python"})

    return evaluate


handles(*members("core.computation.expressions", "_can_use_numexpr"), *members("core.nanops", "_bn_ok_dtype"))(
    lambda *args, **kwargs: False
)


class _Followed:
    """Stands for an object whose methods compiled code calls by name."""

    def __init__(self, thing: Any) -> None:
        self.thing = thing

    def __getattr__(self, name: str) -> Any:
        method = kernels.method(self.thing, name)
        return lambda *args: method(*(self.thing if arg is self else arg for arg in args))


@handles_each(*members("_libs.ops_dispatch", "maybe_dispatch_ufunc_to_dunder_op"))
def _dispatcher(function: Any) -> Any:
    def dispatch(thing: Any, ufunc: Any, method: str, *inputs: Any, **kwargs: Any) -> Any:
        followed = _Followed(thing)
        return function(followed, ufunc, method, *(followed if x is thing else x for x in inputs), **kwargs)

    return dispatch

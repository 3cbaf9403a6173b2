"""Keeps pandas from turning active floats into integers, times or text unnoticed."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from pandas._libs import lib
from pandas.errors import LossySetitemError

from adjoint.generic.core.calls import call, rewritten
from adjoint.generic.core.looking import is_inert
from adjoint.generic.core.refusals import refuse
from adjoint.generic.core.slots import is_active
from adjoint.generic.core.tables import handles, handles_each, runs_as_is
from adjoint.generic.libraries.pandas.calls import members
from adjoint.generic.libraries.pandas.elements import follows
from adjoint.generic.libraries.screening import callers
from adjoint.generic.numpy.conversion import filled
from adjoint.generic.python.text import exported, imported

# Text


@follows("_libs.lib", "ensure_string_array")
def _as_text(made: Any, values: Any, *args: Any, **kwargs: Any) -> None:
    exported(" ".join(map(str, made.flat)), values)


@follows("_libs.writers", "write_csv_rows")
def _written(_: None, columns: Any, index: Any, *args: Any) -> None:
    for column in (*columns, index):
        exported(" ".join(map(str, column)), column)


@handles_each(*members("core.generic:NDFrame", "astype"), pd.to_numeric)
def _parser(function: Any) -> Any:
    def parse(arg: Any, *args: Any, **kwargs: Any) -> Any:
        if not is_inert((arg, *args, *kwargs.values())):
            return rewritten(function)(arg, *args, **kwargs)
        made = function(arg, *args, **kwargs)
        dtypes = arg.dtypes if isinstance(arg, pd.DataFrame) else [getattr(arg, "dtype", np.dtype(object))]
        return imported(made) if any(dtype.kind in "OUT" for dtype in dtypes) else made

    return parse


runs_as_is(pd.Series.__repr__, pd.DataFrame.__repr__)


# pandas keeps integers where floats happen to be whole. An active float is whole only at this one point.


@handles_each(*members("core.dtypes.cast", "np_can_hold_element"))
def _holder(function: Any) -> Any:
    def np_can_hold_element(dtype: Any, element: Any) -> Any:
        if dtype == np.float64 and isinstance(element, float):
            return filled(function(dtype, element), element)
        if dtype.kind == "O" or is_inert([element]):
            return function(dtype, element)
        if dtype.kind in "iu":
            raise LossySetitemError
        return rewritten(function)(dtype, element)

    return np_can_hold_element


@handles_each(*members("core.internals.blocks:Block", "coerce_to_target_dtype"))
@handles_each(*members("core.arrays.masked:BaseMaskedArray", "_validate_setitem_value"))
def _upcaster(function: Any) -> Any:
    def upcast(self: Any, value: Any, *args: Any, **kwargs: Any) -> Any:
        may_change = function.__name__ == "coerce_to_target_dtype" and not kwargs.get("raise_on_upcast", any(args))
        if self.dtype.kind in "iu" and not may_change and not is_inert([value]):
            refuse(
                f"an active value is written to a column of {self.dtype}, which loses its derivative",
                "Make it a column of floats, with 0.0 in place of 0 or with .astype(float).",
            )
        return rewritten(function)(self, value, *args, **kwargs)

    return upcast


@handles_each(*members("core.dtypes.cast", "maybe_downcast_numeric"))
def _downcaster(function: Any) -> Any:
    def downcast(result: Any, dtype: Any, *args: Any, **kwargs: Any) -> Any:
        if is_inert([result]):
            return function(result, dtype, *args, **kwargs)
        return result if dtype.kind in "iub" else rewritten(function)(result, dtype, *args, **kwargs)

    return downcast


@handles_each(*members("core.dtypes.cast", "convert_dtypes"))
def _dtype_chooser(function: Any) -> Any:
    def choose(values: Any, *args: Any, **kwargs: Any) -> Any:
        dtype = function(values, *args, **kwargs)
        return pd.Float64Dtype() if dtype.kind in "iu" and not is_inert([values]) else dtype

    return choose


handles(*members("_libs.lib", "has_only_ints_or_nan"))(lambda x: not is_active(x) and lib.has_only_ints_or_nan(x))


_NARROWING = "pandas.core.array_algos.take", "pandas.core.dtypes.cast"


@handles_each(float.is_integer, np.float32.is_integer, np.float64.is_integer)
def _whole_tester(method: Any) -> Any:
    return lambda x: method(x) and not (is_active(x) and next(callers()).f_globals.get("__name__") in _NARROWING)


@handles(pd.RangeIndex.insert)
def _insert_in_range(index: Any, loc: int, item: Any) -> Any:
    return index.insert(loc, item) if is_inert([item]) else call(pd.Index.insert, index, loc, item)


@handles_each(*members("core.indexes.range:RangeIndex", "_arith_method"))
def _range_operator(function: Any) -> Any:
    def apply(index: Any, other: Any, operator: Any) -> Any:
        if is_inert([other]):
            return function(index, other, operator)
        return call(pd.Index._arith_method, index, other, operator)

    return apply


@handles_each(*members("core.arrays.timedeltas:TimedeltaArray", "__mul__ __truediv__ __floordiv__"))
def _scaler(function: Any) -> Any:
    def scale(times: Any, factor: Any) -> Any:
        if not is_inert([factor]):
            refuse(
                "a time span is scaled by an active value, and spans count whole units, which have no derivative",
                "Compute with numbers, such as those of .dt.total_seconds().",
            )
        return function(times, factor)

    return scale

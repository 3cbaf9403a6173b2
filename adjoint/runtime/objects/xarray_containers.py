"""An xarray DataArray, Variable or Dataset as a container. Its arrays are its data; coordinates are labels."""

from __future__ import annotations

from typing import Any

import numpy as np
import xarray as xr

from adjoint.runtime.objects.containers import Container


def container_for(cls: type) -> Container | None:
    is_data = issubclass(cls, xr.DataArray | xr.Dataset | xr.Variable) and not issubclass(cls, xr.IndexVariable)
    return _Labelled() if is_data else None


def _variables(thing: Any) -> dict[Any, Any]:
    if isinstance(thing, xr.Dataset):
        return {name: thing.variables[name] for name in thing.data_vars}
    return {"data": thing.variable if isinstance(thing, xr.DataArray) else thing}


def _has_same_labels(first: Any, second: Any) -> bool:
    ours, theirs = getattr(first, "indexes", {}), getattr(second, "indexes", {})
    return all(index.equals(theirs[name]) for name, index in ours.items() if name in theirs)


class _Labelled(Container):
    def arrays(self, thing: Any) -> dict[Any, Any]:
        return {name: variable.data for name, variable in _variables(thing).items() if variable.dtype.kind in "fc"}

    def rebuilt(self, model: Any, arrays: dict[Any, Any]) -> Any:
        data = {}
        for name, variable in _variables(model).items():
            array = arrays[name] if name in arrays else variable.data
            data[name] = np.full(variable.shape, np.nan) if array is None else array
        return model.copy(deep=False, data=data if isinstance(model, xr.Dataset) else data["data"])

    def derivative(self, model: Any, arrays: dict[Any, Any]) -> Any:
        made = self.rebuilt(model, dict.fromkeys(_variables(model)) | arrays)
        # Units and the like describe the values.
        for variable in _variables(made).values():
            variable.attrs = {}
        return made

    def aligned(self, model: Any, seed: Any) -> dict[Any, Any]:
        is_labelled = container_for(type(seed)) is not None
        if not is_labelled and not isinstance(model, xr.Dataset):
            return {"data": seed}
        if type(seed) is dict and seed.keys() <= model.keys():
            return seed
        ours, theirs = _variables(model), _variables(seed) if is_labelled else {}
        fits = theirs and all(name in ours and set(v.dims) == set(ours[name].dims) for name, v in theirs.items())
        if not fits or not _has_same_labels(model, seed):
            raise ValueError("has other labels than its value")
        return {name: v.data.transpose(v.get_axis_num(ours[name].dims)) for name, v in theirs.items()}

    def plain(self, thing: Any) -> Any:
        return self.arrays(thing) if isinstance(thing, xr.Dataset) else super().plain(thing)

    def differs(self, original: Any, private: Any) -> bool:
        return not original.equals(private)

    def assign(self, original: Any, private: Any) -> None:
        for cls in type(private).__mro__:
            for name in vars(cls).get("__slots__", ()):
                if not name.startswith("__") and name != "_cache" and hasattr(private, name):
                    object.__setattr__(original, name, getattr(private, name))

"""Subclasses of `ndarray` as containers. Their elements have derivatives, and their attributes are labels."""

from __future__ import annotations

from typing import Any

import numpy as np

from adjoint.runtime.objects.containers import Container


class _Subclass(Container):
    def arrays(self, thing: Any) -> dict[Any, Any]:
        return {"data": np.ndarray.view(thing, np.ndarray)}

    def rebuilt(self, model: Any, arrays: dict[Any, Any]) -> Any:
        if arrays.get("data") is None:
            return None
        # As for any view, `__array_finalize__` sees the model. It need not copy every attribute.
        made = np.ndarray.__array_wrap__(model, arrays["data"])
        for name, value in getattr(model, "__dict__", {}).items():
            vars(made).setdefault(name, value)
        return made


class _Masked(_Subclass):
    def rebuilt(self, model: Any, arrays: dict[Any, Any]) -> Any:
        if model is np.ma.masked:
            return model
        made = super().rebuilt(model, arrays)
        if made is not None and model._mask is not np.ma.nomask:
            made._mask, made._sharedmask = model._mask.copy(), False
        return made

    def aligned(self, model: Any, seed: Any) -> dict[Any, Any]:
        return {"data": np.ma.filled(seed, 0)}

    def differs(self, original: Any, private: Any) -> bool:
        return not np.array_equal(np.ma.getmaskarray(original), np.ma.getmaskarray(private))

    def assign(self, original: Any, private: Any) -> None:
        original.mask = private.mask


def container_for(cls: type) -> Container:
    return _Masked() if any(f"{base.__module__}.".startswith("numpy.ma.") for base in cls.__mro__) else _Subclass()

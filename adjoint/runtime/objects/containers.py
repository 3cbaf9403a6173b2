"""Objects that keep their numbers in arrays, beside labels or a mask, and are differentiated through those arrays."""

from __future__ import annotations

import functools
import importlib
import weakref
from typing import Any

import numpy as np

# By a package's name, the module whose `container_for(cls)` describes its classes. It imports the package.
_MODULES = {"pandas": "pandas_containers", "xarray": "xarray_containers"}


class Container:
    """How the objects of one class are taken apart and built. No method copies or computes from an array it is given,
    unless it says so."""

    def arrays(self, thing: Any) -> dict[Any, Any]:
        """The arrays that may have derivatives, as plain views of the object's memory."""
        raise NotImplementedError

    def rebuilt(self, model: Any, arrays: dict[Any, Any]) -> Any:
        """An object like `model` around other arrays. None stands for an array that has no derivative."""
        raise NotImplementedError

    def derivative(self, model: Any, arrays: dict[Any, Any]) -> Any:
        """Like `rebuilt`, without the values of `model` that would be mistaken for derivatives."""
        return self.rebuilt(model, arrays)

    def aligned(self, model: Any, seed: Any) -> dict[Any, Any]:
        """The part of a tangent or cotangent for each array of `model`. It raises `ValueError` if that does not fit."""
        found = container_of(type(seed))
        return found.arrays(seed) if found else dict.fromkeys(self.arrays(model), seed)

    def plain(self, thing: Any) -> Any:
        """Its numbers without labels, in a form that `aligned` accepts, for the rows or columns of a Jacobian."""
        return next(iter(self.arrays(thing).values()), None)

    def private(self, thing: Any) -> Any:
        """What a differentiated function gets in place of a `rebuilt` input. It runs as generic code, and may copy."""
        return thing

    def differs(self, original: Any, private: Any) -> bool:
        """Whether the function has changed either of these, other than in memory that they share."""
        return False

    def assign(self, original: Any, private: Any) -> None:
        """Give an input the contents of its private copy."""


def _container_of(cls: type) -> Container | None:
    for base in cls.__mro__[:-1]:
        if base is Unpacked:
            return _UnpackedContainer()
        if name := _MODULES.get(str(base.__module__).partition(".")[0]):
            return importlib.import_module(f"{__package__}.{name}").container_for(cls)  # type: ignore[no-any-return]
    if issubclass(cls, np.ndarray) and cls is not np.ndarray:
        return importlib.import_module(f"{__package__}.array_containers").container_for(cls)  # type: ignore[no-any-return]
    return None


# By identity. An entry goes with its class, so that it keeps alive nothing that the class holds.
_known: dict[int, tuple[Container | None, Any]] = {}


def container_of(cls: type) -> Container | None:
    if (known := _known.get(id(cls))) is None:
        known = _known[id(cls)] = _container_of(cls), weakref.ref(cls, functools.partial(_known.pop, id(cls)))
    return known[0]


class Unpacked:
    """A container with stand-ins in place of its arrays. Built again around real arrays, it is a derivative."""

    def __init__(self, container: Container, thing: Any, parts: dict[Any, Any]) -> None:
        # A copy keeps the labels as they are now.
        self.container, self.model, self.parts = container, container.rebuilt(thing, container.arrays(thing)), parts


class _UnpackedContainer(Container):
    def arrays(self, thing: Unpacked) -> dict[Any, Any]:
        return thing.parts

    def rebuilt(self, model: Unpacked, arrays: dict[Any, Any]) -> Any:
        return model.container.derivative(model.model, arrays)

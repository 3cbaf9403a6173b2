"""The parts of `scipy.stats` that have no source, or that inspect signatures. The rest is read as SciPy wrote it."""

from __future__ import annotations

import inspect
from typing import Any

import numpy as np
from scipy.stats import _distn_infrastructure as distributions

from adjoint.primitives import intrinsics
from adjoint.primitives.definitions import implements, implements_each
from adjoint.support.errors import UnsupportedError


@implements_each("_parse_args", "_parse_args_stats")
def _argument_parser(function: Any) -> Any:
    """Each distribution makes these methods with `exec`. They sort its arguments into shapes, location and scale."""
    if not function.__code__.co_filename.startswith("<"):
        return None
    parameters = list(inspect.signature(function).parameters.values())[1:]
    names, defaults = tuple(p.name for p in parameters), tuple(p.default for p in parameters)
    count = names.index("loc")

    def parse(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        if len(args) > len(names) or any(name not in names[len(args) :] for name in kwargs):
            raise TypeError("the distribution got an argument that it does not take")
        values = args + tuple(kwargs.get(name, default) for name, default in zip(names, defaults))[len(args) :]
        if any(value is inspect.Parameter.empty for value in values):
            raise TypeError("the distribution lacks a shape argument")
        return values[:count], values[count], *(() if "scale" in names else (1,)), *values[count + 1 :]

    return parse


@implements(distributions.argsreduce)
def argsreduce(cond: Any, *args: Any) -> list[Any]:
    cond, *spread = np.broadcast_arrays(np.atleast_1d(cond), *args)
    return [arg[cond.astype(bool)] for arg in spread]


@implements(distributions.rv_frozen.__init__)
def freeze(self: Any, dist: Any, /, *args: Any, **kwds: Any) -> None:
    """SciPy copies the distribution, which only matters to a later change of its random state."""
    self.args, self.kwds, self.dist = args, kwds, dist
    self.a, self.b = dist._get_support(*dist._parse_args(*args, **kwds)[0])


@implements_each("axis_nan_policy_wrapper", active=True)
def _statistic(wrapper: Any) -> Any:
    """The decorator that adds `axis` and `nan_policy` to a statistic leaves vectors without NaN as they are."""
    inner, held = wrapper.__wrapped__, inspect.getclosurevars(wrapper).nonlocals
    if not held.keys() >= {"n_samples", "paired", "kwd_samples", "override", "default_axis", "is_too_small"}:
        return None
    signature, count = inspect.signature(inner), held["n_samples"]
    names = tuple(signature.parameters)
    if any(parameter.kind is parameter.VAR_POSITIONAL for parameter in signature.parameters.values()):
        return None
    paired, extra = held["paired"], tuple(held["kwd_samples"])
    vectorized = "axis" in names and not held["override"]["vectorization"]
    default_axis, is_too_small = held["default_axis"], held["is_too_small"]

    def statistic(*args: Any, _no_deco: bool = False, **kwargs: Any) -> Any:
        if _no_deco:
            return inner(*args, **kwargs)
        options = dict(zip(names, args), **kwargs)
        sampled = names[: count(options) if callable(count) else count]
        sampled += tuple(name for name in extra if options.get(name) is not None)
        samples = [np.asarray(options[name]) for name in sampled]
        axis = options.pop("axis", default_axis)
        if options.pop("keepdims", False) or options.pop("nan_policy", "propagate") != "propagate":
            intrinsics.decline()
        dtype = np.result_type(*samples)
        samples = [np.asarray(np.ravel(x) if axis is None else np.moveaxis(x, axis, -1), dtype) for x in samples]
        if samples[0].ndim > 1 and not vectorized or any(x.ndim != samples[0].ndim for x in samples):
            intrinsics.decline()
        if any([np.any(np.isnan(x)) for x in samples]) or is_too_small(samples, options):
            raise UnsupportedError("a statistic of too few samples, or of NaN, has no derivative")
        options.update(zip(sampled, np.broadcast_arrays(*samples) if paired else samples))
        if samples[0].ndim > 1:
            options["axis"] = -1
        return inner(**options)

    return statistic

"""Makes a NumPy function a differentiable operation of PyTorch or JAX. Neither is imported until it is asked for."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from adjoint.support.extras import require

__all__ = ["to_jax", "to_torch"]


def to_torch(f: Callable[..., Any], *, backend: str = "auto", check_branches: bool = True) -> Callable[..., Any]:
    """`f` as a function of tensors, with derivatives of any order in both of PyTorch's modes.

    `f` gets a NumPy copy of each tensor, also inside tuples, lists and dicts, and other arguments as they are.
    """
    require("torch", extra="torch")
    from adjoint.interop.torch_bridge import apply

    return _wrap(f, functools.partial(apply, f, backend, check_branches))


def to_jax(
    f: Callable[..., Any], *, result: Any = None, backend: str = "auto", check_branches: bool = True
) -> Callable[..., Any]:
    """`f` as a function of JAX arrays, for `jit`, `vmap`, and derivatives of any order in both modes.

    Like any JAX function, `f` must be pure; it may write to its arguments, which are copies. JAX needs the result's
    shape in advance, so `f` is first run on made-up arrays. To avoid that, give `result`: a `jax.ShapeDtypeStruct` or
    an array like each of those that `f` returns, or a function of `f`'s arguments that gives them.
    """
    require("jax", extra="jax")
    from adjoint.interop.jax_bridge import apply

    return _wrap(f, functools.partial(apply, f, backend, check_branches, result))


def _wrap(f: Callable[..., Any], apply: Callable[..., Any]) -> Callable[..., Any]:
    if not callable(f):
        raise TypeError(f"only a callable can be differentiated, not {type(f).__name__!r}")

    @functools.wraps(f, updated=())
    def operation(*args: Any, **kwargs: Any) -> Any:
        return apply(args, kwargs)

    return operation

"""Makes the handler of a library's solver from a function that gives its result derivatives."""

from __future__ import annotations

import functools
import inspect
import types
from collections.abc import Callable
from typing import Any

from adjoint.generic.core.tables import handles_each
from adjoint.generic.solvers.callbacks import Callbacks
from adjoint.generic.solvers.vectors import with_derivatives, with_unknown_derivatives

# It is given the callbacks, the solver's result, and the arguments as attributes, defaults included.
Finisher = Callable[[Callbacks, Any, Any], Any]

_signature = functools.cache(inspect.signature)


def arguments_of(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    bound = _signature(function).bind(*args, **kwargs)
    bound.apply_defaults()
    return types.SimpleNamespace(**bound.arguments)


def finishes(*solvers: Any) -> Callable[[Finisher], Finisher]:
    """These solvers run as they are. If anything active reaches one, the decorated function then makes its result."""

    def register(finish: Finisher) -> Finisher:
        @handles_each(*solvers)
        def make(solver: Any) -> Any:
            def handler(*args: Any, **kwargs: Any) -> Any:
                callbacks = Callbacks(args, kwargs)
                if not callbacks.is_active:
                    return solver(*args, **kwargs)
                result = callbacks.run(solver, *args, **kwargs)
                with callbacks:
                    return finish(callbacks, result, arguments_of(solver, args, kwargs))

            return handler

        return finish

    return register


def as_tuple(args: Any) -> tuple[Any, ...]:
    return args if isinstance(args, tuple) else (args,)


def completed(result: Any, computed: dict[Any, Any], exempt: tuple[Any, ...] = ()) -> Any:
    """A solver's dict or tuple. Its `computed` items have those derivatives, and other floats have unknown ones."""
    items = dict(enumerate(result) if isinstance(result, tuple) else result.items())
    others = {
        key: item
        for key, item in items.items()
        if key not in computed and key not in exempt and not isinstance(item, int | str | None)
    }
    names = (
        f"`{key}` of a solver's result" if type(key) is str else f"item {key} of a solver's result" for key in others
    )
    if others:
        items.update(zip(others, with_unknown_derivatives(dict(zip(names, others.values())))))
    items.update({key: with_derivatives(items[key], value) for key, value in computed.items() if key in items})
    if isinstance(result, tuple):
        return tuple(items.values())
    result.update(items)
    return result

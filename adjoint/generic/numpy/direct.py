"""Handlers that link a result of NumPy's straight to its operands, in a few calls. The library's definitions, which are
written for typed code and loop over elements, serve the calls that these do not cover."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from adjoint.generic.core.looking import ATOMS, is_inert
from adjoint.generic.core.recording import depth
from adjoint.generic.core.slots import slots_of
from adjoint.generic.core.tables import handles_each
from adjoint.generic.numpy.conversion import PLAIN, as_array
from adjoint.generic.numpy.definitions import without_handler

Rule = Callable[..., Any]
_REAL_NUMBERS = frozenset([float, int, np.float64, np.float32, np.int64])


def real_operand(thing: Any) -> Any:
    """A real number or plain array, or None for anything that needs more care."""
    cls = type(thing)
    if cls in _REAL_NUMBERS:
        return thing
    if (cls is list or cls is tuple) and PLAIN.issuperset(map(type, thing)):
        thing, cls = as_array(thing), np.ndarray
    return thing if cls is np.ndarray and thing.dtype.kind in "biuf" else None


def links(*targets: Any, operands: int = 1, curved: bool = False, covers: Rule | None = None) -> Callable[[Rule], Rule]:
    """Declare how to link the result of these functions, where the first arguments are real `operands`.

    The rule gets the result, the slots of each operand or None, and then the arguments. It is used for the calls that
    fit its signature, and of which `covers` approves. A rule that is `curved` computes weights from the operands, with
    arithmetic that nothing records, so it serves one derivative only.
    """

    def register(rule: Rule) -> Rule:
        code = rule.__code__
        most = code.co_argcount - 1 - operands
        names = frozenset(code.co_varnames[1 + 2 * operands : code.co_argcount + code.co_kwonlyargcount])

        @handles_each(*targets)
        def make(function: Any) -> Any:
            general = without_handler(function)

            def handler(*args: Any, **kwargs: Any) -> Any:
                fits = operands <= len(args) <= most and names.issuperset(kwargs) and not (curved and depth() > 1)
                options = (*args[operands:], *kwargs.values())
                if not fits or options and not ATOMS.issuperset(map(type, options)) and not is_inert(options):
                    return general(*args, **kwargs)
                given, slots, is_constant = list(args), [], True
                for k in range(operands):
                    given[k] = operand = real_operand(args[k])
                    if operand is None and args[k] is not None:
                        return general(*args, **kwargs)
                    slots.append(found := slots_of(operand))
                    is_constant = is_constant and found is None
                if is_constant:
                    return function(*given, **kwargs)
                if covers and not covers(*given, **kwargs):
                    return general(*args, **kwargs)
                result = function(*given, **kwargs)
                rule(result, *slots, *given, **kwargs)
                return result

            return handler

        return rule

    return register

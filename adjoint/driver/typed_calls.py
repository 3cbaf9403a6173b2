"""The typed tier as generic code sees it: it takes over the rest of a hot loop, and runs the pullbacks that it made."""

from __future__ import annotations

import ctypes
import dis
import enum
import functools
import sys
import types
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from adjoint.driver.tiers import Generic
from adjoint.frontend.source import find_syntax
from adjoint.generic.core.looking import SCALARS, reaches_active
from adjoint.generic.core.recording import at_depth, depth
from adjoint.generic.core.refusals import here, is_generic, position_of, refuse
from adjoint.generic.core.slots import is_array
from adjoint.generic.core.versions import enclosing_class
from adjoint.generic.derivatives.inputs import leaves_of
from adjoint.generic.derivatives.typed_steps import TypedStep, can_run, mode_now
from adjoint.primitives import intrinsics
from adjoint.runtime.checks import outgrows_its_type
from adjoint.runtime.derivatives.residual import run_sweep
from adjoint.runtime.objects.guards import Guards
from adjoint.support.errors import AdjointError

if TYPE_CHECKING:
    from adjoint.frontend.outlining import Outlined

# As `dispatch.ENTRY_LIMITS`, but tighter, since a program has many loops.
_LIMITS = 100, 30_000, 0
# A call gives each element of its arrays a slot, which must not take much longer than the work that it saves.
_ELEMENTS_PER_EDGE = 8
# By the identity of generic code and the place of a loop in it: that code, the loop, and a function that runs it.
_outlined: dict[tuple[int, int, bool], tuple[types.CodeType, Outlined | None, Any]] = {}


def _outline(frame: types.FrameType, is_call: bool) -> tuple[Outlined | None, Any]:
    from adjoint.frontend.outlining import outline_loop

    code = frame.f_code
    key = id(code), frame.f_lasti, is_call
    if key not in _outlined or (known := _outlined[key][2]) and known.__globals__ is not frame.f_globals:
        try:
            found = outline_loop(
                find_syntax(code, frame.f_globals), code, frame.f_lineno, enclosing_class(code), is_call
            )
        except AdjointError:
            found = None
        _outlined[key] = code, found, found and types.FunctionType(found.code, frame.f_globals)
    return _outlined[key][1:]


@functools.lru_cache(maxsize=256)
def _protected(code: types.CodeType) -> list[range]:
    return [range(entry.start, entry.end) for entry in dis.Bytecode(code).exception_entries]  # type: ignore[attr-defined]


def _may_be_caught(frame: types.FrameType | None) -> bool:
    """Whether a `try` or `with` of the program's is around this point, so that it may go on after an exception."""
    while frame is not None:
        if is_generic(frame.f_code) and any(frame.f_lasti in span for span in _protected(frame.f_code)):
            return True
        frame = frame.f_back
    return False


def _holds_floats(key: Any) -> bool:
    return type(key) in SCALARS or isinstance(key, tuple | frozenset) and any(map(_holds_floats, key))


def _is_permuted(thing: Any) -> bool:
    """Whether something is an array whose axes do not lie in C order."""
    steps = [abs(step) for step, n in zip(thing.strides, thing.shape) if step and n > 1] if is_array(thing) else []
    return steps != sorted(steps, reverse=True)


def _may_fold_active(guards: Guards) -> bool:
    """Typed code takes the keys of a dict, the items of a frozen set and the fields of an enum's member for constants.

    Its guards compare the first two by value, so the same code would be found for a key that is active.
    """
    folded = [thing for _, thing in guards.constants]
    if any(isinstance(thing, tuple | frozenset) and _holds_floats(thing) for thing in folded):
        return True
    members = (vars(thing) for thing in folded if isinstance(thing, enum.Enum))
    return reaches_active(field for member in members for field in member.values() if not isinstance(field, type))


@dataclass(frozen=True, slots=True)
class TypedTier:
    """A `recording.Compiler`."""

    dispatcher: Callable[..., Any]
    has_loops: bool

    def _sweep(self, residual: Any) -> None:
        self.dispatcher(residual.sweep, "auto", ())(run_sweep, (residual,), {})

    def resume(self, residual: Any, cotangent: Any) -> Any:
        if not reaches_active([cotangent]):
            return self.dispatcher(residual.sweep, "auto")(_resume, (residual, cotangent), {})
        if depth() == 1:
            dispatcher = self.dispatcher(residual.sweep, "auto", (mode_now(),), False, _LIMITS)
            compiled, leaves = dispatcher.find(_resume, (residual, cotangent), {})
            if not isinstance(compiled, Generic) and can_run(compiled, leaves):
                return TypedStep(here(), self._sweep).run(compiled, leaves, leaves_of(cotangent))
        refuse(
            "this pullback was made by typed code outside the derivative, and cannot be differentiated here",
            'Make it inside the function that is differentiated, or with backend="generic".',
        )

    def finish_loop(self, frame: types.FrameType, items: Any, work: int) -> bool | None:
        outlined, function = _outline(frame, callable(items))
        if outlined is None:
            return None
        variables, catching = frame.f_locals, _may_be_caught(frame)
        if not all(name in variables for name in outlined.inputs):
            return False
        args = (items, *(variables[name] for name in outlined.inputs))
        dispatcher = self.dispatcher(outlined.code, "auto", (mode_now(),), catching, _LIMITS)
        with at_depth(0):
            compiled, leaves = dispatcher.find(function, args, {})
        # The loop has copies of the variables that closures share, which a call in it must not change.
        has_cells = frame.f_code.co_cellvars or frame.f_code.co_freevars
        if isinstance(compiled, Generic) or compiled.writes_cells and has_cells:
            return None
        # A closure or a generator that outlived the loop would keep those copies.
        if compiled.makes_functions or _may_fold_active(compiled.guards):
            return None
        # The first trip shows how NumPy lays out what the loop makes. Typed code would give that in C order.
        made = [variables.get(name) for name in outlined.outputs]
        if any(map(_is_permuted, leaves_of([made, leaves if compiled.stores_objects else ()]))):
            return None
        size = sum(leaf.size for leaf in leaves if is_array(leaf))
        if size > _ELEMENTS_PER_EDGE * work or not can_run(compiled, leaves):
            return False
        try:
            result = TypedStep(position_of(frame.f_code, frame.f_lasti), self._sweep).run(compiled, leaves)
            if catching and result[0]:
                raise result[1]
        except (AdjointError, OverflowError) as error:
            # Generic code does better, or says the same.
            if compiled.is_pure() or outgrows_its_type(error) and compiled.can_start_again():
                return None
            raise
        frame.f_locals.update(zip(outlined.outputs, result[1] if catching else result))
        if sys.version_info < (3, 13):
            ctypes.pythonapi.PyFrame_LocalsToFast(ctypes.py_object(frame), 0)
        return True


def _resume(residual: Any, cotangent: Any) -> Any:
    return intrinsics.resume(residual, cotangent)

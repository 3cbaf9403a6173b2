"""Joins the parts of the specializer: gives the context its ways of calling, and loads every intrinsic."""

from __future__ import annotations

from adjoint.ir.nodes import Block
from adjoint.specialize import calls, functions, interpreter
from adjoint.specialize.core.context import Context
from adjoint.specialize.core.frames import Frame
from adjoint.specialize.core.values import Abstract, Kwargs
from adjoint.specialize.derivatives import callbacks, converted, custom_rules, outlining
from adjoint.specialize.heap import boxing
from adjoint.specialize.pools import objects
from adjoint.specialize.python import (
    arrays,
    managers,
    operators,
    pooled,
    pooled_classes,
    pooled_dates,
    pooled_effects,
    pooled_order,
    pooled_sets,
    pooled_values,
    sets,
    warning_filters,
    wrappers,
)

# Imported for the intrinsics that they register. Several for one function are tried in the order of registering.
_INTRINSICS = (
    arrays,
    callbacks,
    converted,
    outlining,
    managers,
    operators,
    pooled,
    pooled_classes,
    pooled_dates,
    pooled_effects,
    pooled_order,
    pooled_sets,
    pooled_values,
    custom_rules,
    sets,
    warning_filters,
    wrappers,
)


class Evaluator(Context):
    call = calls.call
    call_source = functions.call_source
    call_definition = functions.call_definition
    as_object = boxing.box
    new_row = objects.new_row

    def inline(self, frame: Frame, body: Block, bound: Kwargs, *params: Abstract) -> Abstract:
        with self.frames.setting(running=frame):
            return interpreter.Interpreter(self, frame, self.position).call(body, bound, *params)

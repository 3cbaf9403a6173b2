"""The order of the native back end's passes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from adjoint.analysis.aliases import Aliases
from adjoint.analysis.shapes import Shapes
from adjoint.backends.llvm import jit
from adjoint.backends.llvm.assembler import Module
from adjoint.backends.llvm.emit import emit_module
from adjoint.ir.nodes import Function, Value
from adjoint.ir.types import OBJECT
from adjoint.passes.arrays.delegate import delegate
from adjoint.passes.arrays.fuse import fuse
from adjoint.passes.arrays.kernels import call_kernels
from adjoint.passes.arrays.small_arrays import pass_by_value, place_in_frame, state_lengths
from adjoint.passes.loops.signs import mark_signs
from adjoint.passes.loops.vectorize import Setting
from adjoint.passes.loops.versioning import version_loops
from adjoint.passes.scalar.dead import remove_dead
from adjoint.passes.scalar.simplify import simplify
from adjoint.passes.tapes.joining import join_sweeps, keep_stacks
from adjoint.passes.tapes.leveling import level_tapes
from adjoint.passes.tapes.speculation import is_worthwhile, speculate
from adjoint.passes.threads.plan import plan_threads

Groups = Sequence[Sequence[Value]]
# Emits what a Python function computes: (builder, function, *operands).
Rules = Callable[..., Any]


def _aliases(function: Function, groups: Groups) -> Aliases:
    """An array that comes out of a Python object may be any that Python can see."""
    unboxed = [op.result for op in function.walk() if op.kind == "unbox" and not op.result.is_scalar]
    from_objects = [value for value in unboxed if value.op and not value.op.attrs.get("entry")]
    visible = [*unboxed, *(param for param in function.params if param.type != OBJECT)] if from_objects else []
    return Aliases(function, [*groups, visible])


def _setting(function: Function, groups: Groups, speculative: bool) -> Setting:
    aliases = _aliases(function, groups)
    strided = (param for k, param in enumerate(function.params) if k not in function.contiguous)
    exclusive = not any("parallel" in op.attrs for op in function.walk())
    odd = {*aliases.unboxed, *map(aliases.of, strided)}
    return Setting(aliases, Shapes(function), odd, jit.vector_bytes(), speculative, exclusive)


def _lower(function: Function, groups: Groups, apply_rule: Rules, careful: bool = False) -> Module:
    """Unless it must be `careful`, a program may raise `Retry`, to have its careful version run instead."""
    speculative = not careful and is_worthwhile(function, aliases := _aliases(function, groups))
    reordered = False
    if speculative:
        speculate(function, aliases)
        reordered = join_sweeps(function, aliases)
        simplify(function)
        remove_dead(function)
    level_tapes(function)
    call_kernels(function, apply_rule)
    delegate(function)
    pass_by_value(function, _aliases(function, groups))
    state_lengths(function)
    fuse(function, _aliases(function, groups))
    simplify(function, memory=False, branches=True)
    remove_dead(function)
    plan_threads(function, lambda: _aliases(function, groups))
    mark_signs(function)
    version_loops(function, _setting(function, groups, speculative))
    simplify(function, memory=False, branches=True)
    remove_dead(function)
    keep_stacks(function.body)
    place_in_frame(function, aliases := _aliases(function, groups))
    return emit_module(function, aliases, reordered)


def compile_native(
    function: Function, groups: Groups, apply_rule: Rules, careful: bool = False
) -> tuple[bytes, dict[str, Any]]:
    """What `jit.link` takes, for a flattened function, which this changes. Only parameters in `groups` may overlap."""
    module = _lower(function, groups, apply_rule, careful)
    return jit.object_code(module.text()), {f"object.{number}": thing for number, thing in module.objects.values()}


def llvm_text(function: Function, groups: Groups, apply_rule: Rules) -> str:
    return str(jit.optimised(_lower(function, groups, apply_rule).text()))


def assembly_text(function: Function, groups: Groups, apply_rule: Rules) -> str:
    return str(jit.machine().emit_assembly(jit.optimised(_lower(function, groups, apply_rule).text())))

"""The structure of the inputs and outputs of a derivative, and the matching of tangents and seeds to it."""

from __future__ import annotations

import functools
import types
from collections.abc import Iterator, Sized
from dataclasses import field
from typing import Any, NoReturn

import numpy as np

from adjoint.ir.builder import scalar
from adjoint.ir.nodes import Value, placeholder
from adjoint.ir.operations import Role
from adjoint.ir.types import differentiable
from adjoint.runtime.objects import structure
from adjoint.runtime.objects.reachability import refers_back
from adjoint.runtime.objects.structure import CELLS, collection_base, is_record_class, same, with_contents
from adjoint.specialize.core import control, exceptions, lattice
from adjoint.specialize.core.context import Context
from adjoint.specialize.core.entry import Fixed
from adjoint.specialize.core.signals import Decline, Unpoolable
from adjoint.specialize.core.values import (
    FLOATING,
    ITERATORS,
    NONE,
    STRONG,
    UNBOUND,
    Abstract,
    Choice,
    Const,
    Dynamic,
    Lazy,
    Number,
    Path,
    Ref,
    Row,
    Struct,
    Typed,
    as_typed,
    class_of,
    is_none,
)
from adjoint.specialize.heap import boxing, packing
from adjoint.specialize.pools import symbols
from adjoint.specialize.python import numeric
from adjoint.support.errors import ActivityError, UnsupportedError
from adjoint.support.immutable import immutable_object


@immutable_object
class Leaf:
    """A float or complex scalar or array or, among outputs, an object that may hold some."""

    value: Value
    weak: bool = False


@immutable_object
class Inert:
    """A part with no derivative. If it is `essential`, a structure cannot be built without it."""

    value: Abstract
    essential: bool = False


@immutable_object
class Node:
    """A composite; mutable if it has a `source`. An object that occurs twice is one node."""

    cls: type
    keys: Any
    source: Ref | None
    items: list[Tree] = field(default_factory=list)


Tree = Leaf | Inert | Node

# How many leading items of these composites say what to call, rather than hold data.
_CALLABLE_PARTS = {types.FunctionType: 3, types.MethodType: 1, functools.partial: 1}
# A structure that is larger or deeper than this takes longer to compile than generic code would to run.
_MOST_OBJECTS, _DEEPEST = 1000, 100


def contents_of(cx: Context, value: Abstract) -> tuple[Struct, Ref | None] | None:
    if isinstance(value, Row) and value.cls not in symbols.CLASSES:
        raise Unpoolable(f"a {value.cls.__name__} in a pool is an argument or a result of a derivative")
    if isinstance(value, Dynamic) and value.value in cx.entry.paths:
        path, thing = cx.entry.paths[value.value]
        if isinstance(thing, tuple):
            return cx.entry.open(path, thing), None
        if collection_base(type(thing)) and (held := structure.parts(thing)) is not None:
            return _opened_collection(cx, path, thing, held)
        value = next((ref for ref, origin in cx.entry.origins.items() if origin[1] is thing), value)
    if isinstance(value, Ref) and value.cls not in ITERATORS:
        return cx.heap.content(value), value
    composite = isinstance(value, Struct) and (issubclass(value.cls, tuple | dict) or value.cls in _CALLABLE_PARTS)
    return (value, None) if composite else None  # type: ignore[return-value]


def _opened_collection(cx: Context, path: Path, thing: Any, held: dict[Any, Any]) -> tuple[Struct, Ref]:
    """A real container, read as the dict of its parts."""
    source = Ref(cx.site(("collection", path)), type(thing))
    cx.entry.origins[source] = path, thing
    cx.entry.guard("{} is not None", inside := ("{}({})", Fixed(structure.parts), path))
    content = cx.entry.open(inside, held)
    return Struct(type(thing), content.items, content.keys if isinstance(thing, dict) else None), source


def describe_arguments(cx: Context, inputs: Abstract) -> Tree:
    """The structure of a collection of arguments. An object that two of them hold is a node of its own in each."""
    opened = contents_of(cx, cx.force(inputs))
    if opened is None or opened[0].cls not in (tuple, list, dict):
        tree = describe(cx, inputs, is_input=True)
    else:
        content, source = opened
        tree = Node(content.cls, content.keys, source, [describe(cx, item, is_input=True) for item in content.items])
    if any(map(_may_refer_back, nodes(tree))) and (roots := list(_outermost_origins(cx, tree, set()))):
        answer = refers_back(*(thing for _, thing in roots))
        cx.entry.guard(f"{{}}({'{}, ' * len(roots)}) is {answer}", Fixed(refers_back), *(path for path, _ in roots))
        if answer:
            exceptions.disclaim(cx, "an argument refers to its own parts through a key, a set or another holder")
    return tree


def _may_refer_back(tree: Tree) -> bool:
    """Whether a private copy shares something here with the original that could hold an object."""
    if isinstance(tree, Node) and issubclass(tree.cls, dict):
        return structure.has_instances(tree.keys)
    if isinstance(tree, Node):
        return tree.cls in (types.FunctionType, functools.partial)
    return isinstance(tree, Inert) and isinstance(tree.value, Dynamic) and tree.value.cls not in (str, np.ndarray)


def _outermost_origins(cx: Context, tree: Tree, seen: set[Tree]) -> Iterator[tuple[Path, Any]]:
    if isinstance(tree, Node) and tree.source in cx.entry.origins:
        yield cx.entry.origins[tree.source]
    elif isinstance(tree, Node) and tree not in seen:
        seen.add(tree)
        for item in tree.items:
            yield from _outermost_origins(cx, item, seen)


def describe(
    cx: Context,
    value: Abstract,
    is_input: bool,
    seen: dict[Ref, Node] | None = None,
    opaque: bool = False,
    depth: int = 0,
) -> Tree:
    """With `opaque`, an input that cannot be taken apart is inert, whatever numbers it holds."""
    seen = {} if seen is None else seen
    value = cx.force(value)
    if typed := as_typed(value):
        return Leaf(typed.value, typed.weak) if differentiable(typed.value.type) else Inert(value)
    if isinstance(value, Number):
        floats = [kind for kind in value.kinds if kind & FLOATING]
        return Leaf(value.real, not any(kind & STRONG for kind in floats)) if floats else Inert(value)
    if not is_input and isinstance(value, Choice | Dynamic) and class_of(value) is not str:
        return Leaf(boxing.box(cx, value))
    if is_input and cx.heap.is_packed(value) and (held := packing.floats_in(cx, value)):
        return seen.setdefault(value, Node(list, held[0], value, [Leaf(held[1])]))
    if opened := contents_of(cx, value):
        content, source = opened
        if source in seen:
            return seen[source]
        if len(seen) > _MOST_OBJECTS or depth > _DEEPEST:
            exceptions.prefer_generic(cx, "typed code would have to take too many objects apart")
        node = Node(content.cls, content.keys, source)
        if source:
            seen[source] = node
        fixed = _CALLABLE_PARTS.get(content.cls, 0)
        node.items.extend(Inert(item, True) for item in content.items[:fixed])
        if content.cls is types.FunctionType:
            node.items[0] = Inert(NONE, True)
        node.items.extend(describe(cx, item, is_input, seen, opaque, depth + 1) for item in content.items[fixed:])
        return node
    if isinstance(value, Choice | Dynamic) and class_of(value) is not str:
        if not isinstance(value, Dynamic) or value.value not in cx.entry.paths:
            raise Decline
        thing = cx.entry.paths[value.value][1]
        if isinstance(thing, Sized | float | complex | np.generic) and not (opaque or _is_discrete(thing)):
            what = f"an array of dtype {thing.dtype}" if type(thing) is np.ndarray else f"a {type(thing).__qualname__}"
            advice = "Pass floats and plain float32 or float64 arrays, in tuples, lists, dicts or objects."
            exceptions.fail_like(cx, UnsupportedError(f"{what} cannot be differentiated with respect to", advice))
    return Inert(value, value is UNBOUND)


def _is_discrete(thing: Any) -> bool:
    if isinstance(thing, np.ndarray | np.generic):
        return thing.dtype.kind not in "fcOV"
    return isinstance(thing, set) and not any(isinstance(item, float | complex) for item in thing)


def nodes(*trees: Tree) -> Iterator[Tree]:
    """Depth first, and each once."""
    seen, pending = set(), list(reversed(trees))
    while pending:
        if (tree := pending.pop()) not in seen:
            seen.add(tree)
            yield tree
            pending += reversed(tree.items) if isinstance(tree, Node) else ()


def leaves(tree: Tree) -> list[Leaf]:
    return [node for node in nodes(tree) if isinstance(node, Leaf)]


def detach_callables(tree: Tree) -> None:
    """For a tree that another program will build: leave no part of a callable that only this program could fetch."""
    for node in nodes(tree):
        for k in range(_CALLABLE_PARTS.get(node.cls, 0)) if isinstance(node, Node) else ():
            part = node.items[k].value  # type: ignore[union-attr]
            if not isinstance(part, Const):
                callee = part.sample if isinstance(part, Lazy) else same
                node.items[k] = Inert(NONE if node.cls is types.FunctionType else Const(callee), True)  # type: ignore[union-attr]


def build(cx: Context, tree: Tree, made: dict[Tree, Abstract], primal: bool = False) -> Abstract:
    """A new structure with the leaves in `made`, which gains the nodes. Inert parts stay only in a `primal`."""
    if tree in made:
        return made[tree]
    if isinstance(tree, Inert):
        return tree.value if primal or tree.essential else NONE
    assert isinstance(tree, Node)
    if tree.source and isinstance(tree.keys, lattice.Layout):
        array = made[tree.items[0]]
        assert isinstance(array, Typed)
        made[tree] = packing.over_array(cx, tree.keys, array.value)
        if primal and isinstance(made[tree], Dynamic):
            cx.heap.escape(tree.source)
        return made[tree]
    if tree.source is None:
        return Struct(tree.cls, tuple(build(cx, item, made, primal) for item in tree.items), tree.keys)
    if collection_base(tree.cls):
        items = Struct(tree.cls, tuple(build(cx, item, made, primal) for item in tree.items), tree.keys)
        made[tree] = Dynamic(boxing.box(cx, items), tree.cls)
        if primal:
            model = Dynamic(cx.entry.boxed(*cx.entry.origins[tree.source]))
            made[tree] = boxing.foreign(cx, with_contents, [model, made[tree]], lattice.Boxed(tree.cls), Role.MOVES)
        return made[tree]
    cyclic = tree in nodes(*tree.items)
    if cyclic:
        made[tree] = empty = boxing.allocate(cx, Struct(tree.cls, (UNBOUND,) * (tree.cls in CELLS), tree.keys and ()))
    content = Struct(tree.cls, tuple(build(cx, item, made, primal) for item in tree.items), tree.keys)
    if not cyclic:
        made[tree] = boxing.allocate(cx, content)
    else:
        boxing.refill(cx, empty, content)
    if isinstance(made[tree], Row):
        raise Unpoolable(f"a {tree.cls.__name__} in a pool is an argument or a result of a derivative")
    return made[tree]


def collect(cx: Context, tree: Tree, other: Abstract, what: str, found: dict[Tree, Abstract | None]) -> None:
    """Find the part of `other` that goes with each leaf. `None`, for any part, stands for zeros."""

    def mismatch() -> NoReturn:
        assert isinstance(tree, Node)
        got = (class_of(other) or object).__name__
        problem = f"the {what} has another structure than its value: a {got} does not fit this {tree.cls.__name__}"
        exceptions.fail(cx, ActivityError, problem, "adjoint.make_zero builds one that fits.")

    other = cx.force(other)
    if tree in found or isinstance(tree, Inert):
        return
    found[tree] = None if is_none(other) else other
    if isinstance(tree, Leaf) or is_none(other):
        return
    if tree.source and isinstance(tree.keys, lattice.Layout):
        if not (cx.heap.is_packed(other) and packing.floats_in(cx, other)):
            cx.heap.escape(tree.source)
        found[tree.items[0]] = other
        return
    opened = contents_of(cx, other)
    if opened is None and isinstance(other, Dynamic | Choice):
        raise Decline
    if opened is None:
        mismatch()
    content = opened[0]
    if issubclass(tree.cls, dict) or is_record_class(tree.cls):
        given = dict(zip(content.keys or (), content.items))
        needed = [key for key, item in zip(tree.keys, tree.items) if leaves(item)]
        if content.keys is None or what == "tangent" and any(key not in given for key in needed):
            mismatch()
        if tree.cls is dict and what != "shadow" and not given.keys() <= set(tree.keys):
            mismatch()
        parts = [given.get(key, NONE) for key in tree.keys]
    else:
        parts = list(content.items)
        if len(parts) != len(tree.items) and not (what == "shadow" and tree.cls is list) or content.cls is dict:
            mismatch()
    for item, part in zip(tree.items, parts):
        collect(cx, item, part, what, found)


def conform(cx: Context, like: Value, shape: list[Value] | None, given: Abstract | None, what: str) -> Value:
    """A tangent or seed as a value of the type of `like`, and of `shape` if that is known."""
    if not (like.is_array or like.is_scalar):
        return boxing.box(cx, given or NONE)
    if given is None:
        if like.is_scalar or shape is None:
            return placeholder(like.type)
        return cx.broadcast(scalar(0, like.dtype), shape)

    def convert(one: Abstract) -> Abstract:
        def refuse(problem: str) -> NoReturn:
            exceptions.fail(cx, ActivityError, f"the {what} {problem}", "adjoint.make_zero builds one that fits.")

        if isinstance(one, Dynamic):
            raise Decline
        if not numeric.as_operand(one) and not issubclass(class_of(one) or object, list | tuple):
            refuse(f"of a number or array cannot be a {(class_of(one) or object).__name__}")
        operand = numeric.as_array_operand(cx, one)
        if isinstance(operand, Typed) and operand.value.dtype.kind == "c" and like.dtype.kind != "c":
            refuse("of a real value cannot be complex")
        value = numeric.convert(cx, operand, like.dtype)
        if value.ndim != like.ndim:
            refuse(f"has {value.ndim} dimensions, and its value has {like.ndim}")
        for ours, theirs in zip(shape or (), cx.shape(value)):
            control.branch(cx, cx.map("not_equal", ours, theirs), lambda: refuse("has another shape than its value"))
        return cx.invoke(np.asarray, Typed(value)) if like.is_array else Typed(value)

    typed = as_typed(control.split(cx, given, convert, numbers=False))
    assert typed is not None
    return typed.value

"""Plans the transfer of objects from outside into pools and back, and emits the program's side of it."""

from __future__ import annotations

import collections
from typing import Any

import numpy as np

from adjoint.ir.nodes import Value
from adjoint.ir.operations import Role
from adjoint.ir.types import INT, OBJECT, Array, Scalar
from adjoint.runtime.objects import forms
from adjoint.runtime.objects.structure import is_record_class
from adjoint.runtime.objects.transfer import CODE, WORDS, Column, Plan, Transfer, elements_of
from adjoint.specialize.core import lattice
from adjoint.specialize.core.context import Context
from adjoint.specialize.core.entry import Fixed
from adjoint.specialize.core.signals import Unpoolable
from adjoint.specialize.core.values import KINDS, UNBOUND, WEAK_CLASSES, Const, Path
from adjoint.specialize.pools import arrays, keys, memory, survey, symbols, tables

_NEVER_PUT_BACK = set, collections.defaultdict


class Exchange:
    """The families that objects from outside can reach, and their columns."""

    def __init__(self, cx: Context, writes_arrays: bool) -> None:
        self.cx, self.schema = cx, cx.schema
        self.changed = set(map(self.schema.root, cx.columns.changed))
        self.layouts: dict[int, forms.Layout] = {}
        self.classes: dict[type, int] = {}
        # The columns that are filled at entry, and all those of the families in `layouts`.
        self.given: dict[Column, Scalar] = {WORDS: INT}
        self.columns: dict[Column, Scalar] = {WORDS: INT}
        self.is_whole = False
        self._visit_roots()
        self.has_arrays = any(name == "elements" for _, name, _ in self.given)
        self.writes_arrays = writes_arrays and self.has_arrays
        self.writes_back = self.writes_arrays or not self.changed.isdisjoint(self.layouts)
        if self.writes_back:
            # The objects that the program makes may be handed out too, with all their attributes.
            self.is_whole, self.layouts = True, {}
            self._visit_roots()

    def _visit_roots(self) -> None:
        for _, _, thing, family in self.cx.columns.roots:
            self._link(type(thing), family, True)

    def _link(self, cls: type, family: Any, is_loaded: bool) -> forms.Form:
        if cls is np.ndarray:
            self._add(elements_of(family.dtype), Scalar(family.dtype), is_loaded)
            family = family.dtype, family.ndim
        elif cls not in symbols.CLASSES:
            if cls not in survey.CONTAINERS and not is_record_class(cls) or cls in _NEVER_PUT_BACK and self.is_whole:
                raise Unpoolable(f"an object from outside may hold a {cls.__name__}")
            if (family := self.schema.root(family)) not in self.layouts:
                self._visit(cls, family)
        return forms.Link(frozenset([cls]), 1, family)

    def _visit(self, cls: type, number: int) -> None:
        family, found = self.schema[number], dict[str, forms.Form]()
        loaded = list(family.fields)
        if cls in self.schema.copied:
            raise Unpoolable("an object from outside may be copied, with attributes that pools do not have")
        if is_record_class(cls):
            # An object that gains attributes gets them in this order.
            assigned = [name for owner, name in self.cx.columns.assigned if owner is cls]
            touched = sorted(name for owner, name in self.schema.touched if owner is cls)
            self.classes[cls], loaded = number, list(dict.fromkeys(assigned + touched))
        self.layouts[number] = forms.Layout(
            found, tuple(loaded), family.names, family.key_shape, number in self.changed
        )
        for name, value_type in list(family.fields.items()):
            if name in loaded or self.is_whole:
                found[name] = self._form(value_type, name in loaded)
                for leaf, type in enumerate(lattice.leaf_types(value_type)):
                    assert isinstance(type, Scalar)
                    self._add((number, name, leaf), type, name in loaded)
        if family.key_shape:
            if "key" in family.fields and not survey.fits_key_shape(family.fields["key"], family.key_shape):
                raise Unpoolable("the keys of a dict are of several kinds")
            for leaf in range(1 + keys.code_length(family.key_shape)):
                self._add((number, CODE, leaf), INT, True)

    def _add(self, column: Column, type: Scalar, is_loaded: bool) -> None:
        self.columns[column] = type
        if is_loaded:
            self.given[column] = type

    def _form(self, value_type: lattice.ValueType, is_loaded: bool) -> forms.Form:
        width = len(lattice.leaf_types(value_type))
        match value_type:
            case lattice.Known(value=Const(value=thing) as known) if not isinstance(thing, arrays.Input):
                thing = forms.ABSENT if known is UNBOUND else thing
                return forms.Literal(frozenset([type(thing)]), 0, thing)
            case lattice.Leaf(type=Scalar() as scalar):
                return forms.Plain(frozenset([_class_of(scalar, value_type.weak)]), 1)
            case lattice.Numbers():
                tags = {_class_of(*KINDS[kind]): kind for kind in value_type.kinds}
                return forms.Mixed(frozenset(tags), width, tags)
            case lattice.Rows():
                return self._link(value_type.cls, value_type.family, is_loaded)
            case lattice.Either():
                options = tuple(self._form(option, is_loaded) for option in value_type.options)
                classes = frozenset[type]().union(*(option.classes for option in options))
                return forms.OneOf(classes, width, options, tuple(map(tuple, lattice.arrangement(value_type)[1])))
            case lattice.Record(cls=cls) if issubclass(cls, tuple) or is_record_class(cls):
                if self.is_whole and not issubclass(cls, tuple):
                    # The caller could tell a copy from the object itself.
                    self.schema.give_identity(cls)
                parts = tuple(self._form(item, is_loaded) for item in value_type.items)
                return forms.Parts(frozenset([cls]), width, parts, value_type.keys)
        raise Unpoolable("an object from outside may hold something that only this program can name")

    def _value(self, column: Column) -> Value:
        pool, name, leaf = column
        return self.cx.columns[pool].column(name, self.columns[column], leaf)

    def load(self) -> Path:
        """Emit what fills the first rows. Give the path of the `Transfer`."""
        entry, roots = self.cx.entry, self.cx.columns.roots
        plan = Plan(
            self.layouts,
            tuple((type(thing), self.schema.root(family)) for _, _, thing, family in roots),
            self.classes,
            tuple(self.schema.symbols),
            {column: type.dtype for column, type in self.given.items()},
            tuple(self.columns) if self.writes_back else (),
            self.writes_arrays,
        )
        others = [(path, thing) for ref, (path, thing) in entry.origins.items() if not entry.is_pooled(ref)]
        others += [entry.paths[param] for param in entry.params if param.is_array]
        others = others if self.writes_back else []
        try:
            Transfer(plan, [thing for _, _, thing, _ in roots], [thing for _, thing in others])
        except (ValueError, OverflowError):
            raise Unpoolable("the objects from outside share memory, or hold what columns cannot") from None
        template = f"{{}}({{}}, ({'{}, ' * len(roots)}), ({'{}, ' * len(others)}))"
        path = (template, Fixed(Transfer), Fixed(plan), *(root[1] for root in roots), *(other[0] for other in others))
        for k, (row, *_) in enumerate(roots):
            entry.fulfil(row, (f"{{}}.rows[{k}]", path))
        sources: dict[Any, dict[Column, Value]] = {}
        for k, (column, scalar) in enumerate(self.given.items()):
            entry.contiguous.add(len(entry.params))
            source = entry.parameter((f"{{}}.columns[{k}]", path), None, Array(scalar.dtype, 1))
            sources.setdefault(column[0], {})[column] = source
        for pool in dict.fromkeys([*sources, *self.layouts]):
            count = entry.parameter(
                ("{}.count({})", path, Fixed(pool) if type(pool) is tuple else repr(pool)), None, INT
            )
            self._fill(pool, count, sources.get(pool, {}))
        return path

    def _fill(self, pool: Any, count: Value, sources: dict[Column, Value]) -> None:
        cx = self.cx

        def copy(row: Value) -> None:
            items = {column: memory.load(cx, source, row) for column, source in sources.items()}
            if code := [items.pop(column) for column in sources if column[1] == CODE]:
                tables.link(cx, pool, row, *code)
            for column, item in items.items():
                memory.store(cx, self._value(column), row, item)

        memory.take(cx, cx.columns[pool], count)
        memory.repeat(cx, count, copy)

    def put_back(self, path: Path) -> None:
        transfer = self.cx.entry.parameter(path, None, OBJECT)
        self.cx.foreign(Transfer.put_back, [transfer, *map(self._value, self.columns)], [], Role.DISCARDS)


def _class_of(type: Scalar, weak: bool) -> type:
    return WEAK_CLASSES[type.dtype] if weak else type.dtype.type

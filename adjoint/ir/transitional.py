# mypy: ignore-errors
"""TRANSITIONAL: keeps `op.kind`, `op.attrs`, `op.name`, `Op("kind")`, `builder.op/emit` and the old keywords running.

All of it is patched in at run time, so that mypy reports each use that is left. KINDS and KEYS give the new names.
"""

import functools
from collections.abc import MutableMapping
from dataclasses import MISSING

from adjoint.ir import operations as ops
from adjoint.ir.builder import Builder
from adjoint.ir.nodes import Op

KINDS = {
    "view": ops.Subscript, "mirror": ops.ZerosLike, "part": ops.ComplexPart, "any": ops.AnyLane, "stack": ops.NewStack,
    "read": ops.ReadPrimal, "dynamic": ops.DynamicCall, "block": ops.Labeled, "global": ops.GetGlobal,
}  # fmt: skip
KEYS = {
    "exact": "checks_overflow", "small": "no_wrap", "inside": "in_bounds", "positive": "nonnegative",
    "unit": "unit_axis", "frame": "frame_size", "mirror": "keeps_strides", "index": "pattern", "view": "never_copies",
    "dense": "contiguous", "entry": "at_entry", "packed": "unpacks", "writes": "written", "site": "journal_entry",
    "targets": "typed_writes", "edges": "sources", "views": "aliased", "armed": "applies_rule",
    "reverse": "reverse_call", "twins": "copy_axes", "private": "private_count",
}  # fmt: skip
_OLD_KEYS = {new: old for old, new in KEYS.items()}
_CLASSES = [cls for cls in vars(ops).values() if isinstance(cls, type) and issubclass(cls, Op)]
KINDS |= {cls.mnemonic: cls for cls in _CLASSES if cls not in (*KINDS.values(), ops.View)}
_OLD_KINDS = {cls: kind for kind, cls in KINDS.items()} | {ops.Apply: "call", ops.View: "", Op: ""}


class Attrs(MutableMapping):
    def __init__(self, op):
        self.defaults, self.fields = op.defaults, op.__dict__

    def __contains__(self, key):
        key = KEYS.get(key, key)
        if key not in self.defaults:
            return False
        value, default = self.fields[key], self.defaults[key]
        return value is not default and not (default == () and value == ())

    def __getitem__(self, key):
        return self.fields[KEYS.get(key, key)]

    def get(self, key, default=None):
        return self[key] if key in self else default

    def pop(self, key, default=None):
        value = self.get(key, default)
        if key in self:
            del self[key]
        return value

    def __setitem__(self, key, value):
        key = KEYS.get(key, key)
        if key in self.defaults:
            self.fields[key] = self.defaults[key] if value is False and self.defaults[key] is not MISSING else value
        else:
            _lost(self.defaults, key, value)

    def __delitem__(self, key):
        key = KEYS.get(key, key)
        self.fields[key] = self.defaults[key]

    def __iter__(self):
        return iter([_OLD_KEYS.get(key, key) for key in self.defaults if key in self])

    def __len__(self):
        return len(list(iter(self)))


def _lost(defaults, key, value):
    # An increment hands all of its attributes to the addition in it.
    if value is not False and key not in ops.Increment.defaults:
        raise KeyError(f"no field {key} among {list(defaults)}")


def _set_attrs(op, attrs):
    attrs = dict(attrs)
    op.__dict__.update(op.defaults)
    Attrs(op).update(attrs)
    if isinstance(op, ops.Map) and op.function is not None:
        op.name = "external"


def _set_kind(op, kind):
    op.__class__ = KINDS[kind]
    op.__dict__ = op.defaults | op.__dict__


def _init(op, kind=None, args=(), results=(), attrs=(), blocks=(), position=None):
    op.__class__ = Op if kind is None else ops.Apply if "passing" in attrs else KINDS[kind]
    op.args, op.results, op.blocks, op.position = list(args), results or [], list(blocks), position
    _set_attrs(op, attrs)
    op.__post_init__()


def _op(builder, kind, args, types=(), blocks=(), **attrs):
    return builder.append(Op(kind, args, [], attrs, blocks), *types)


def _with_old_keywords(method):
    known = {*method.__code__.co_varnames[: method.__code__.co_argcount + method.__code__.co_kwonlyargcount]}

    @functools.wraps(method)
    def wrapper(builder, *args, **keywords):
        old = {key: keywords.pop(key) for key in list(keywords) if key not in known}
        if "function" in old:
            args = "external", *args[1:]
        result = method(builder, *args, **keywords)
        if old:
            builder.block.ops[-1].attrs.update(old)
        return result

    return wrapper


Op.__init__ = _init
Op.kind = property(lambda op: _OLD_KINDS[type(op)], _set_kind)
Op.attrs = property(Attrs, _set_attrs)
for _cls in _CLASSES:
    if "name" not in _cls.defaults:
        _cls.name = _OLD_KINDS[_cls]
Builder.op = _op
Builder.emit = lambda builder, kind, args, type, **attrs: builder.op(kind, args, [type], **attrs).result
for _name in ("repeat", "map", "alloc", "broadcast", "copy", "load", "foreign", "count"):
    setattr(Builder, _name, _with_old_keywords(getattr(Builder, _name)))
ops.Request.__init__ = (lambda init: lambda request, mode, *rest, **more: init(request, ops.Mode(mode), *rest, **more))(
    ops.Request.__init__
)

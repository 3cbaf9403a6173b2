"""Says where pools are worth trying, and which virtual containers are better off in one."""

from __future__ import annotations

import functools
import random
from collections import deque
from datetime import date
from typing import Any

import numpy as np

from adjoint.runtime.objects import structure
from adjoint.runtime.objects.structure import is_record_class
from adjoint.specialize.core.context import Context
from adjoint.specialize.core.intrinsic_table import intrinsics_of
from adjoint.specialize.core.protocols import is_modelled
from adjoint.specialize.core.values import (
    Abstract,
    Choice,
    Const,
    Dynamic,
    Lazy,
    Ref,
    Row,
    class_of,
)
from adjoint.specialize.pools import symbols
from adjoint.specialize.python.pooled import MAPPINGS, SEQUENCES, TABLES, is_pooled, viewed

# Once a program has pools, a longer loop is not unrolled for the sake of keeping a list virtual.
MOST_UNROLLED = 8
# A loop over a longer constant string is worth having pools for.
MOST_LETTERS = 32


def is_long_text(value: Abstract) -> bool:
    return isinstance(value, Const) and type(value.value) is str and len(value.value) > MOST_LETTERS


def may_help_with(operand: Abstract) -> bool:
    """Whether a call that is dynamic for the sake of this function or argument may not be so with pools."""
    if isinstance(operand, Const):
        makers = deque, *MAPPINGS[1:], set, functools.cache
        return is_long_text(operand) or any(operand.value is maker for maker in makers)
    return isinstance(operand, Dynamic) and operand.cls in (
        None,
        *SEQUENCES,
        *TABLES,
        *symbols.CLASSES[1:],
        random.Random,
    )


def prefer_row(cx: Context, iterable: Abstract) -> None:
    """Before a loop is unrolled: pool a virtual container that is long, and so plain that a pool is sure to hold it."""
    owner = viewed(iterable)
    if not cx.has_pools or not isinstance(owner, Ref) or owner in cx.heap.originals:
        return
    content = cx.heap.content(owner)
    classes = {type(item.sample) if isinstance(item, Lazy) else class_of(item) for item in content.items}
    if owner.cls is list:
        is_plain = all(map(_is_plain, content.items))
    else:
        # The keys of a dict of numbers may have to be constants, as the names of attributes do.
        is_plain = all(isinstance(item, Row) for item in content.items)
        is_plain &= set(map(type, content.keys)) in ({int}, {str}, {tuple})
    if len(content.items) > MOST_UNROLLED and len(classes) == 1 and is_plain:
        cx.heap.escape(owner)


def _is_plain(item: Abstract) -> bool:
    if not isinstance(item, Lazy):
        return isinstance(item, Row) or class_of(item) in (int, float, np.float64)
    cls = type(item.sample)
    parts = item.sample if cls is tuple else structure.fields(item.sample).values() if is_record_class(cls) else None
    return is_modelled(cls) and all(type(part) in (bool, int, float, str, date) for part in parts or [item.sample])


def needs_each_option(function: Any, first: Abstract) -> bool:
    """Whether a first argument may be a container in a pool or a virtual one, which no single intrinsic takes."""
    if not isinstance(first, Choice) or intrinsics_of(function, has_pools=True) == intrinsics_of(function):
        return False
    return len(set(map(is_pooled, first.options.values()))) > 1

# mypy: disable-error-code="empty-body"
"""The quick tests by which kernels leave a possible tie to `adjoint.generic.core.ties`, and the sweep that probes ties.

See `tables.py` for how these are written.
"""

from adjoint.backends.llvm.kernels import c_api as c
from adjoint.backends.llvm.kernels.c_api import int32, real, word
from adjoint.backends.llvm.kernels.tables import (
    EDGE,
    active_state,
    add_edge,
    by_address,
    class_of,
    holds_integers,
    new,
    size_of,
    slot_distance,
    slot_of,
)

MOST_NESTING = 4
BY_HASH = -(2**63)


# `partials.py` writes the bodies of these. The tests take the number of a function's first partial derivative.
def fabs(x: float) -> float: ...
def sqrt(x: float) -> float: ...
def is_product(first: int) -> bool: ...
def is_quotient(first: int) -> bool: ...
def is_power(first: int) -> bool: ...
def is_square(first: int) -> bool: ...
def is_size(first: int) -> bool: ...
def is_root(first: int) -> bool: ...
def is_scaling(first: int) -> bool: ...
def is_jumping(first: int) -> bool: ...
def is_curved(first: int) -> bool: ...


def watching_state() -> int:
    state = active_state()
    return state if state and word[state + c.KEYS] else 0


def is_double(thing: int) -> bool:
    return class_of(thing) == c.FLOAT or class_of(thing) == c.FLOAT64


def is_derived(state: int, thing: int) -> bool:
    """Whether something is in `Recording.keys`. A dict keeps its length where a tuple does."""
    return word[word[state + c.KEYS] + c.SIZE] != 0 and by_address(word[state + c.KEYS], thing) != 0


def may_be_active(state: int, thing: int, nesting: int) -> bool:
    """Whether something is an active number or array, or a key that is made from one."""
    cls = class_of(thing)
    if word[word[state + c.KEYS] + c.SIZE] and (cls == c.STR or cls == c.INT or cls == c.BYTES or is_double(thing)):
        if by_address(word[state + c.KEYS], c.PyObject_Hash(thing) | BY_HASH):
            return True
    if cls == c.STR or cls == c.INT or cls == c.BYTES:
        return is_derived(state, thing)
    if cls == c.ARRAY:
        return not holds_integers(thing) and slot_distance(state, thing) != 0
    if cls != c.TUPLE and cls != c.LIST:
        return slot_of(state, thing) != 0
    if c.FREE_THREADED:
        if cls == c.LIST and nesting:
            copy = c.PyList_AsTuple(thing)
            if not copy:
                c.PyErr_Clear()
            may_be = not copy or may_be_active(state, copy, nesting)
            c.Py_DecRef(copy)
            return may_be
    items = thing + c.TUPLE_ITEMS if cls == c.TUPLE else word[thing + c.LIST_ITEMS]
    for index in range(word[thing + c.SIZE] if nesting else 0):
        if may_be_active(state, word[items + 8 * index], nesting - 1):
            return True
    return False


def is_active_key(key: int) -> bool:
    state = watching_state()
    return state != 0 and may_be_active(state, key, MOST_NESTING)


def count_switch(a: int, b: int) -> None:
    state = watching_state()
    if state and word[state + c.SWITCHES] and (may_be_active(state, a, 0) or may_be_active(state, b, 0)):
        word[state + c.SWITCHES] = word[state + c.SWITCHES] + 1


def follows_roots(state: int, first: int, exponent: int) -> bool:
    """Whether a result of zero is for `adjoint.generic.core.squares` to look at."""
    is_half = is_power(first) and is_double(exponent) and real[exponent + c.FLOAT_VALUE] == 0.5
    return is_half or is_root(first) or word[state + c.HAS_ROOTS] != 0 and is_scaling(first)


def has_zero(fresh: int) -> bool:
    for index in range(size_of(fresh)):
        if not real[word[fresh + c.DATA] + 8 * index]:
            return True
    return False


def is_near(a: int, x: float, b: int, y: float, share: float) -> bool:
    """`a` and `b` are the objects whose values are `x` and `y`."""
    state = watching_state() if fabs(x - y) <= share * (fabs(x) + fabs(y) + 1.0) else 0
    if not state:
        return False
    return slot_of(state, a) != slot_of(state, b) or is_derived(state, a) or is_derived(state, b)


def as_double(number: int) -> float:
    value = real[number + c.FLOAT_VALUE] if is_double(number) else c.PyLong_AsDouble(number)
    if value == -1.0:
        c.PyErr_Clear()
    return value


def may_be_tied(a: int, b: int, is_equality: bool, share: float) -> bool:
    if is_double(a) and (is_double(b) or class_of(b) == c.INT) or is_double(b) and class_of(a) == c.INT:
        return is_near(a, as_double(a), b, as_double(b), share)
    cls = class_of(a)
    if not is_equality and (cls == c.TUPLE or cls == c.LIST or cls == c.INT and class_of(b) == cls):
        return False
    return is_active_key(a) or is_active_key(b)


def may_be_zero(thing: int) -> bool:
    if is_double(thing):
        return is_near(thing, real[thing + c.FLOAT_VALUE], c.NONE, 0.0, 1e-7)
    cls = class_of(thing)
    return cls != c.TUPLE and cls != c.LIST and cls != c.INT and cls != c.STR and is_active_key(thing)


def bent(state: int, first: int, i: int, j: int, x: float, y: float) -> int:
    """The slot of a product or a size whose operands vanish, with its marks; else 0. There is room for two edges."""
    squares = is_square(first) or is_product(first) and i == j and x == y or is_power(first) and y == 2.0 and not j
    if word[state + c.KEYS] and is_product(first) and i and j and i != j and not x and not y:
        slot = word[state + c.NEXT_SLOT]
        word[state + c.NEXT_SLOT] = slot + 1
        add_edge(state, 0, i, slot + 0.25)
        add_edge(state, 0, j, slot + 0.75)
        return slot
    if not word[state + c.KEYS] or not (squares and i or is_size(first) and not x and not y and i + j):
        return 0
    slot = word[state + c.NEXT_SLOT]
    word[state + c.NEXT_SLOT] = slot + 1
    add_edge(state, 0, i, slot if squares else -slot)
    if squares and x:
        add_edge(state, slot, i, 2.0 * x)
    elif not squares and j:
        add_edge(state, 0, j, -slot)
    return slot


def displace(context: int, args: int, count: int, keywords: int) -> int:
    edges, values = word[word[args] + c.DATA], word[word[args + 8] + c.DATA]
    held = 0.0
    for index in range(size_of(word[args])):
        edge = edges + EDGE * index
        target, weight, change = int32[edge], real[edge + 8], real[values + 8 * int32[edge + 4]]
        part = weight - float(int(weight)) if not target and weight > 0 else 0.0
        if part == 0.25:
            held = change
        elif part == 0.75:
            real[values + 8 * int(weight)] += held * change
            held = 0.0
        elif int32[edge + 4] and weight and change:
            if not target:
                real[values + 8 * int(fabs(weight))] += change * change if weight > 0 else fabs(change)
            else:
                real[values + 8 * target] += sqrt(fabs(change)) if fabs(weight) > 1.7e308 else weight * change
    return new(c.NONE)

# mypy: disable-error-code="empty-body"
"""The kernels for complex128 and float32, under one derivative. See `tables.py` for how these are written.

They are a library of their own, compiled when a program first needs one. Each has the `self` of the kernel that passes
calls on to it. They read an element as an *entry* of four doubles: its two parts, and the slots of those.
"""

from adjoint.backends.llvm.kernels import c_api as c
from adjoint.backends.llvm.kernels.arithmetic import (
    COMPUTE,
    INTEGERS,
    MOST_AXES,
    OUT_OF_PLACE,
    PARTIALS,
    as_doubles,
    blank_shape,
    broadcast,
    describe,
    in_place,
    kind_of,
    linked,
    rank_of,
)
from adjoint.backends.llvm.kernels.c_api import byte, int32, local, real, single, word
from adjoint.backends.llvm.kernels.complex_arithmetic import z_number
from adjoint.backends.llvm.kernels.objects import element
from adjoint.backends.llvm.kernels.tables import (
    UNKNOWN,
    add_edge,
    bound,
    class_of,
    current,
    fall_back,
    has_other_dtype,
    holds_doubles,
    make_room,
    new,
    new_region,
    size_of,
    slot_distance,
    slot_of,
    window,
)
from adjoint.backends.llvm.kernels.ties import follows_roots, is_quotient

# The formats of elements, which are also their sizes in bytes.
AS_SINGLE, AS_DOUBLE, AS_PAIR = 4, 8, 16
# A cursor begins as in `describe`. Then come the format of its elements, and the entry of a number.
FORMAT = 32 + 8 * MOST_AXES
SPARE, CURSOR = FORMAT + 8, FORMAT + 40
THREE_CURSORS = 3 * CURSOR
# In the place of the number of a partial derivative: the three elements are the parts of an edge.
EDGES = -9


# `partials.py` writes the bodies of these.
def is_modulus(first: int) -> bool: ...
def has_complex_partials(first: int) -> bool: ...
def complex_partial(number: int, x: int, y: int, out: int, into: int) -> None: ...


def format_of(thing: int) -> int:
    """Of a number or an array of floats."""
    cls = class_of(thing)
    if cls != c.ARRAY:
        return AS_PAIR if cls == c.COMPLEX or cls == c.COMPLEX128 else AS_SINGLE if cls == c.FLOAT32 else AS_DOUBLE
    code = byte[word[thing + c.DTYPE] + c.DTYPE_CHAR]
    return AS_PAIR if code == 68 else AS_SINGLE if code == 102 else AS_DOUBLE  # "D" and "f"


def slots_at(state: int, thing: int) -> int:
    """The slot of a number, or the `slot_distance` of an array."""
    return slot_distance(state, thing) if class_of(thing) == c.ARRAY else slot_of(state, thing)


def is_unknown(state: int, thing: int) -> bool:
    return class_of(thing) == c.ARRAY and slot_distance(state, thing) == UNKNOWN


def aim(cursor: int, operand: int, ndim: int, slots: int) -> int:
    """Fill a cursor, and give the address of its first element. A number becomes a pair in the cursor itself."""
    format, spare = format_of(operand), cursor + SPARE
    if class_of(operand) == c.ARRAY:
        describe(operand, ndim, slots, cursor)
        word[cursor + FORMAT] = format
        return word[cursor]  # type: ignore[no-any-return]
    describe(operand if format == AS_DOUBLE else c.FALSE, ndim, 0, cursor)
    value = operand + c.FLOAT_VALUE
    first = real[value] if format == AS_PAIR else single[value] if format == AS_SINGLE else real[word[cursor]]
    z_number(first, real[value + 8] if format == AS_PAIR else 0.0, spare)
    z_number(slots, slots + 1 if slots and format == AS_PAIR else 0, spare + 16)
    word[cursor + 8], word[cursor + FORMAT] = 16, AS_PAIR
    return spare


def read(format: int, at: int, distance: int, entry: int) -> int:
    c.memset(entry, 0, 32)
    real[entry] = single[at] if format == AS_SINGLE else real[at]
    if distance:
        real[entry + 16] = float(int32[at + distance]) if format == AS_SINGLE else real[at + distance]
    if format == AS_PAIR:
        real[entry + 8], real[entry + 24] = real[at + 8], real[at + distance + 8] if distance else 0.0
    return entry


def link_parts(state: int, targets: int, sources: int, weight: int) -> bool:
    """Link a pair of slots to another by a complex weight, and give whether that is finite. There is room for that."""
    for k in range(4):
        target, source = real[targets + 8 * (k >> 1)], real[sources + 8 * (k & 1)]
        part = -real[weight + 8] if k == 1 else real[weight + 8] if k == 2 else real[weight]
        if target > 0 and source > 0 and part:
            add_edge(state, int(target), int(source), part)
    return real[weight] - real[weight] == 0 and real[weight + 8] - real[weight + 8] == 0  # type: ignore[no-any-return]


def fresh_slots(state: int, count: int, into: int) -> int:
    slot = word[state + c.NEXT_SLOT]
    word[state + c.NEXT_SLOT] = slot + count
    return z_number(slot, slot + 1 if count > 1 else 0, into)


def link_entries(state: int, first: int, formats: int, x: int, y: int, out: int) -> bool:
    """Fill in the slots of the entry `out`, or give False. `formats` has the bits of those of all three."""
    has_x, has_y, weight = real[x + 16] + real[x + 24], real[y + 16] + real[y + 24], local(16)
    z_number(0.0, 0.0, out + 16)
    if not has_x and not has_y:
        return True
    if not formats & AS_PAIR:
        # An operand in double precision is rounded first, which decides a tie.
        if formats >> 8 == AS_SINGLE:
            single[weight], single[weight + 4] = real[x], real[y]
            real[x], real[y] = single[weight], single[weight + 4]
        real[out + 16] = linked(state, first, int(real[x + 16]), int(real[y + 16]), real[x], real[y], real[out])
        return True
    if formats >> 8 != AS_PAIR:
        z_number(real[x] / real[out], -real[x + 8] / real[out], weight)
        return link_parts(state, fresh_slots(state, 1, out + 16), x + 16, weight)
    fresh_slots(state, 2, out + 16)
    if first == c.CONJUGATE:
        add_edge(state, int(real[out + 16]), int(real[x + 16]), 1.0)
        add_edge(state, int(real[out + 24]), int(real[x + 24]), -1.0)
        return True
    for k in range(2):
        if has_y if k else has_x:
            complex_partial(first + k, x, y, out, weight)
            if not link_parts(state, out + 16, (y if k else x) + 16, weight):
                return False
    return True


def link_all(state: int, first: int, formats: int, shape: int, cursors: int, axis: int, x: int, y: int, z: int) -> bool:
    """Like `link_axis`, but it may give up."""
    is_last, steps, entries = axis + 1 >= word[shape], cursors + 16 + 8 * axis, local(96)
    format, distance = word[cursors + 2 * CURSOR + FORMAT], word[cursors + 2 * CURSOR + 8]
    for _ in range(word[shape + 8 + 8 * axis] if word[shape] else 1):
        if is_last:
            a = read(word[cursors + FORMAT], x, word[cursors + 8], entries)
            b = read(word[cursors + CURSOR + FORMAT], y, word[cursors + CURSOR + 8], entries + 32)
            out = read(format, z, 0, entries + 64)
            if first == EDGES:
                link_parts(state, a, b, out)
            elif not link_entries(state, first, formats, a, b, out):
                return False
            elif format == AS_SINGLE:
                int32[z + distance] = int(real[out + 16])
            else:
                real[z + distance] = real[out + 16]
                if format == AS_PAIR:
                    real[z + distance + 8] = real[out + 24]
        elif not link_all(state, first, formats, shape, cursors, axis + 1, x, y, z):
            return False
        x, y, z = x + word[steps], y + word[steps + CURSOR], z + word[steps + 2 * CURSOR]
    return True


def has_zero_element(out: int) -> bool:
    """Of a real number, or a real array that is new."""
    is_array, format = class_of(out) == c.ARRAY, format_of(out)
    start = word[out + c.DATA] if is_array else out + c.FLOAT_VALUE
    for k in range(size_of(out) if is_array else 1):
        if not (single[start + 4 * k] if format == AS_SINGLE else real[start + 8 * k]):
            return True
    return False


def is_covered(state: int, first: int, a: int, b: int, out: int) -> bool:
    """Whether `link_entries` has the derivative of a result. The Python kernel sees to roots and moduli of zero."""
    is_array = class_of(out) == c.ARRAY
    is_float = holds_doubles(out) if is_array else class_of(out) == c.FLOAT or class_of(out) == c.FLOAT64
    if not (is_float or has_other_dtype(out)) or is_array and (word[out + c.BASE] or not size_of(out) or out == a):
        return False
    if rank_of(a) > rank_of(out) or rank_of(b) > rank_of(out):
        return False
    if format_of(out) == AS_PAIR:
        return first == c.CONJUGATE or has_complex_partials(first)
    if (format_of(a) | format_of(b)) & AS_PAIR:
        return is_modulus(first) and not has_zero_element(out) and not word[state + c.HAS_ROOTS]
    return first >= 0 and not (follows_roots(state, first, b) and has_zero_element(out))


def link_result(state: int, first: int, count: int, a: int, b: int, out: int) -> int:
    """Give 1 if that is done, 0 on an error, and -1 if it is left to Python."""
    is_array, format, cursors = class_of(out) == c.ARRAY, format_of(out), local(THREE_CURSORS)
    size, rank = size_of(out) if is_array else 1, rank_of(out)
    slots = new_region(state, out, (size * format + 7) // 8) if is_array else 0
    if slots:
        c.memset(word[out + c.DATA] + slots, 0, size * format)
    if is_array and not slots or not make_room(state, (8 if format == AS_PAIR else 2) * size):
        return 0
    x = aim(cursors, a, rank, slots_at(state, a))
    y = aim(cursors + CURSOR, b, rank, slots_at(state, b) if count > 1 else 0)
    z, shape = aim(cursors + 2 * CURSOR, out, rank, slots), blank_shape(local(72), rank)
    broadcast(shape, out)
    edges, formats = word[state + c.EDGE_COUNT], format << 8 | format | format_of(a) | format_of(b)
    if not link_all(state, first, formats, shape, cursors, 0, x, y, z):
        word[state + c.EDGE_COUNT] = edges
        return -1
    kept = new(out) if is_array else bound(state, new(out), int(real[z + 16]))
    c.Py_DecRef(kept)
    return kept != 0


def other_elementwise(context: int, args: int, count: int, keywords: int) -> int:
    state, first = current(), word[context + PARTIALS]
    left, right = word[args], word[args + 8 * count - 8]
    is_special = first < 0 and first != c.CONJUGATE or word[state + c.SWITCHES]
    if is_special or is_unknown(state, left) or is_unknown(state, right):
        return fall_back(context, args, count, 0)
    if class_of(left) == c.ARRAY and word[context + OUT_OF_PLACE]:
        fits = kind_of(left) != INTEGERS and (format_of(left) == AS_PAIR or format_of(right) != AS_PAIR)
        return in_place(context, state, args) if fits else fall_back(context, args, count, 0)
    if is_quotient(first) and class_of(right) != c.ARRAY and not c.PyObject_IsTrue(right):
        return fall_back(context, args, count, 0)
    # With references of our own, NumPy does not write the result over an operand.
    a, b = as_doubles(left), as_doubles(right)
    out = c.PyObject_Vectorcall(word[context + COMPUTE], args, count, 0) if a and b else 0
    done = 1 if out == left or out == right else -1 if out else 0
    if done < 0 and is_covered(state, first, a, b, out):
        done = link_result(state, first, count, a, b, out)
    c.Py_DecRef(a)
    c.Py_DecRef(b)
    if done > 0:
        return out
    c.Py_DecRef(out)
    return fall_back(context, args, count, 0) if done else 0


def other_link(context: int, args: int, count: int, keywords: int) -> int:
    state, rank, size, cursors, starts = current(), 0, 1, local(THREE_CURSORS), local(24)
    for k in range(3):
        rank = rank_of(word[args + 8 * k]) if rank_of(word[args + 8 * k]) > rank else rank
    shape = blank_shape(local(72), rank)
    for k in range(3):
        if not broadcast(shape, word[args + 8 * k]):
            return fall_back(context, args, count, 0)
        word[starts + 8 * k] = aim(cursors + CURSOR * k, word[args + 8 * k], rank, 0)
    for axis in range(rank):
        size *= word[shape + 8 + 8 * axis]
    if not make_room(state, 4 * size):
        return 0
    link_all(state, EDGES, 0, shape, cursors, 0, word[starts], word[starts + 8], word[starts + 16])
    return new(c.NONE)


def other_get_item(context: int, args: int, count: int, keywords: int) -> int:
    """Of one element, whose array has slots. Those of a complex number have to be neighbours."""
    state, array, own = current(), word[args], local(16)
    entry = read(format_of(array), element(array, word[args + 8]), slot_distance(state, array), local(32))
    slot = int(real[entry + 16])
    if format_of(array) == AS_PAIR and real[entry + 24] != (slot + 1 if slot else 0):
        if not make_room(state, 4):
            return 0
        link_parts(state, fresh_slots(state, 2, own), entry + 16, z_number(1.0, 0.0, local(16)))
        slot = int(real[own])
    number = c.PyObject_GetItem(array, word[args + 8])
    return bound(state, number, slot) if number else 0


def other_set_item(context: int, args: int, count: int, keywords: int) -> int:
    """Into an array that has slots, of a number or an array of floats."""
    state, value, array, key = current(), word[args], word[args + 8], word[args + 16]
    format, given, is_array = format_of(array), format_of(value), class_of(value) == c.ARRAY
    source, distance = slots_at(state, value), slot_distance(state, array)
    place = 0 if is_array else element(array, key)
    # The slots of single precision are integers, which NumPy copies but must not convert.
    is_copied = format == given and is_array or format != AS_SINGLE and (given != AS_SINGLE or not is_array)
    if is_unknown(state, value) or given == AS_PAIR and format != AS_PAIR or not (place or is_copied):
        return fall_back(context, args, count, 0)
    if c.PyObject_SetItem(array, key, value):
        return 0
    second = source + 1 if source and given == AS_PAIR else 0
    if place and format == AS_SINGLE:
        int32[place + distance] = source
    elif place:
        z_number(source, second, place + distance)
    else:
        targets = window(state, array, distance)
        if is_array:
            sources = window(state, value, source) if source else c.PyFloat_FromDouble(0.0)
        else:
            sources = c.PyComplex_FromDoubles(source, second)
        failed = not targets or not sources or c.PyObject_SetItem(targets, key, sources) != 0
        c.Py_DecRef(targets)
        c.Py_DecRef(sources)
        if failed:
            return 0
    return new(c.NONE)

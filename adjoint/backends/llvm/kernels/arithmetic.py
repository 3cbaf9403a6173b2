"""The kernel for operators and elementwise functions of real numbers and arrays. See `tables.py` for how it is written.

The real function gives each value, so bits, classes and errors are CPython's and NumPy's.
"""

from adjoint.backends.llvm.kernels import c_api as c
from adjoint.backends.llvm.kernels.c_api import int32, local, real, word
from adjoint.backends.llvm.kernels.objects import chosen, is_function, is_in_python
from adjoint.backends.llvm.kernels.tables import (
    EDGE,
    OWN,
    SET_ITEM,
    UNKNOWN,
    active_state,
    add_edge,
    bind_number,
    blank_region,
    bound,
    class_of,
    current,
    done_with,
    fall_back,
    has_other_dtype,
    holds_doubles,
    holds_integers,
    make_room,
    member_of,
    new,
    new_region,
    pass_on,
    put_edge,
    size_of,
    slot_distance,
    slot_of,
    window,
)
from adjoint.backends.llvm.kernels.ties import (
    bent,
    count_switch,
    fabs,
    follows_roots,
    has_zero,
    is_curved,
    is_jumping,
    is_quotient,
)

# The kernel's own words: the real function; how many operands it takes; the number of its first partial derivative, or
# -1 if those are not native; the special methods that it tries, or 0; whether it runs as it is on inert operands; and
# for an operator that works in place, the kernel of the one that does not.
COMPUTE, ARITY, PARTIALS, FIRST_METHOD, SECOND_METHOD, TAKES_INERT, OUT_OF_PLACE = range(OWN, OWN + 56, 8)
# The kinds of operands.
INTEGER, REAL, INTEGERS, REALS, INERT, OTHER = range(6)
MOST_AXES = 8
# The forms of partial derivatives that need no call.
CONSTANT, FIRST, SECOND = range(3)


def partial(number: int, x: float, y: float, out: float) -> float:
    """`partials.py` writes its body."""
    return 0.0


def form_of(number: int) -> int:
    """Whether a partial derivative is a `CONSTANT`, the `FIRST` or `SECOND` operand, or else -1. Written there too."""
    return -1


def kind_of(thing: int) -> int:
    cls = class_of(thing)
    if cls == c.FLOAT or cls == c.FLOAT64:
        return REAL
    if cls == c.INT or cls == c.BOOL or cls == c.INT64:
        return INTEGER
    if cls == c.ARRAY and int32[thing + c.NDIM] <= MOST_AXES:
        return REALS if holds_doubles(thing) else INTEGERS if holds_integers(thing) else OTHER
    is_time = cls == c.DATE or cls == c.DATETIME or cls == c.TIMEDELTA
    return INERT if cls == c.STR or cls == c.LIST or cls == c.TUPLE or is_time else OTHER


def is_numeric(thing: int) -> bool:
    return kind_of(thing) <= REALS or has_other_dtype(thing) and rank_of(thing) <= MOST_AXES


def has_slots(state: int, thing: int) -> bool:
    if class_of(thing) != c.ARRAY:
        return slot_of(state, thing) != 0
    return not holds_integers(thing) and slot_distance(state, thing) != 0


def rank_of(thing: int) -> int:
    return int32[thing + c.NDIM] if class_of(thing) == c.ARRAY else 0


def value_of(number: int) -> float:
    cls = class_of(number)
    if cls == c.FLOAT or cls == c.FLOAT64:
        return real[number + c.FLOAT_VALUE]
    if cls == c.ARRAY:
        return real[word[number + c.DATA]]
    if cls == c.INT64:
        return float(word[number + c.FLOAT_VALUE])
    value = c.PyLong_AsDouble(number)
    if value == -1.0:
        c.PyErr_Clear()
    return value


def linked(state: int, first: int, i: int, j: int, x: float, y: float, out: float) -> int:
    """The slot of a result whose operands have the slots `i` and `j`. There is room for two edges."""
    slot = bent(state, first, i, j, x, y) if fabs(x) <= 1e-7 else 0
    if slot:
        return slot
    a, b = partial(first, x, y, out) if i else 0.0, partial(first + 1, x, y, out) if j else 0.0
    # A multiple of a root is known by its slot, which has to stay.
    is_marked = not x and i and word[state + c.KEYS] and is_curved(first) and not word[state + c.HAS_ROOTS]
    if not b and (a == 1.0 or not a) and not is_marked:
        return i if a else 0
    if not a and b == 1.0:
        return j
    slot = word[state + c.NEXT_SLOT]
    word[state + c.NEXT_SLOT] = slot + 1
    if is_marked:
        add_edge(state, 0, i, slot)
    if a:
        add_edge(state, slot, i, a)
    if b:
        add_edge(state, slot, j, b)
    return slot


def elementwise(context: int, args: int, count: int, keywords: int) -> int:
    state, function = active_state(), word[context + COMPUTE]
    if not state and not current():
        return c.PyObject_Vectorcall(function, args, count, keywords)
    if keywords or count != word[context + ARITY]:
        return fall_back(context, args, count, keywords)
    a, b = word[args], word[args + 8 * count - 8]
    first, second = kind_of(a), kind_of(b)
    if first > REALS or second > REALS:
        if state and is_numeric(a) and is_numeric(b):
            if has_slots(state, a) or has_slots(state, b):
                return pass_on(context, state, args, count)
            return c.PyObject_Vectorcall(function, args, count, 0)
        return overloaded(context, args, count, first, second)
    if state and word[state + c.SWITCHES]:
        if (
            word[context + PARTIALS] == c.DISCRETE
            or word[context + PARTIALS] >= 0
            and is_jumping(word[context + PARTIALS])
        ):
            count_switch(a, b)
    if not state or word[context + PARTIALS] == c.DISCRETE:
        return c.PyObject_Vectorcall(function, args, count, 0)
    i = slot_of(state, a) if first == REAL else slot_distance(state, a) if first == REALS else 0
    j = 0 if count == 1 else slot_of(state, b) if second == REAL else slot_distance(state, b) if second == REALS else 0
    if not i and not j:
        return c.PyObject_Vectorcall(function, args, count, 0)
    is_product = word[context + PARTIALS] == c.PRODUCT and first == REALS and second == REALS
    if is_product and word[state + c.DEPTH] == 1 and not word[context + OUT_OF_PLACE]:
        return matrix_product(context, state, args, i, j)
    if word[state + c.DEPTH] > 1 or word[context + PARTIALS] < 0:
        return fall_back(context, args, count, 0)
    if first > REAL or second > REAL:
        is_unknown = first == REALS and i == UNKNOWN or second == REALS and j == UNKNOWN
        if is_unknown:
            return fall_back(context, args, count, 0)
        if first > REAL and word[context + OUT_OF_PLACE]:
            return in_place(context, state, args) if first == REALS else fall_back(context, args, count, 0)
        if first == INTEGERS or second == INTEGERS or rank_of(a) or rank_of(b):
            return on_arrays(context, state, args, count, i, j)
        i = int(real[word[a + c.DATA] + i]) if first == REALS and i else i
        j = int(real[word[b + c.DATA] + j]) if second == REALS and j else j
    if j and not value_of(b) and is_quotient(word[context + PARTIALS]):
        return fall_back(context, args, count, 0)
    out = c.PyObject_Vectorcall(function, args, count, 0)
    if not out or out == a or out == b:
        return out
    if has_other_dtype(out):
        c.Py_DecRef(out)
        return pass_on(context, state, args, count)
    if kind_of(out) != REAL or not value_of(out) and follows_roots(state, word[context + PARTIALS], b):
        c.Py_DecRef(out)
        return fall_back(context, args, count, 0)
    if not make_room(state, 2):
        c.Py_DecRef(out)
        return 0
    return bound(state, out, linked(state, word[context + PARTIALS], i, j, value_of(a), value_of(b), value_of(out)))


def overloaded(context: int, args: int, count: int, first: int, second: int) -> int:
    """An operator on sequences, or one whose left operand has a method in Python that surely comes first."""
    if word[context + TAKES_INERT] and first != OTHER and second != OTHER:
        if (first == INERT or first == INTEGER) and (second == INERT or second == INTEGER):
            return c.PyObject_Vectorcall(word[context + COMPUTE], args, count, 0)
    cls = class_of(word[args])
    is_first = second <= REALS or class_of(word[args + 8 * count - 8]) == cls
    if not word[context + FIRST_METHOD] or not is_first or not is_in_python(cls):
        return fall_back(context, args, count, 0)
    member = member_of(cls, word[context + FIRST_METHOD])
    if not member and word[context + SECOND_METHOD]:
        member = member_of(cls, word[context + SECOND_METHOD])
    if not is_function(member):
        done_with(member)
        return fall_back(context, args, count, 0)
    function = chosen(context, current(), member)
    done_with(member)
    result = c.PyObject_Vectorcall(function, args, count, 0) if function else 0
    c.Py_DecRef(function)
    if result != c.NOT_IMPLEMENTED or count == 1:
        return result
    c.Py_DecRef(result)
    again = local(24)
    word[again], word[again + 8], word[again + 16] = word[args], word[args + 8], c.TRUE
    return fall_back(context, again, 3, 0)


def in_place(context: int, state: int, args: int) -> int:
    """The result is made apart and then copied, since the partial derivatives need the old values."""
    array, other = word[args], word[args + 8]
    fits = int32[array + c.FLAGS] & c.WRITEABLE != 0 and rank_of(other) <= rank_of(array)
    for axis in range(rank_of(other) if fits else 0):
        length = word[word[other + c.SHAPE] + 8 * axis]
        along = word[word[array + c.SHAPE] + 8 * (rank_of(array) - rank_of(other) + axis)]
        fits = fits and (length == 1 or length == along)
    if not fits:
        return fall_back(context, args, 2, 0)
    given = local(24)
    word[given] = c.PyObject_Vectorcall(word[context + OUT_OF_PLACE], args, 2, 0)
    word[given + 8], word[given + 16] = array, c.ELLIPSIS
    done = c.PyObject_Vectorcall(word[context + SET_ITEM], given, 3, 0) if word[given] else 0
    c.Py_DecRef(word[given])
    c.Py_DecRef(done)
    return new(array) if done else 0


def describe(operand: int, ndim: int, distance: int, cursor: int) -> None:
    """Fill a cursor: the address of an operand's value, how far its slot is from there, and `ndim` steps.

    The two words after those hold the value and slot of a number, whose slot is given as `distance`.
    """
    spare = cursor + 16 + 8 * MOST_AXES
    c.memset(cursor, 0, 32 + 8 * MOST_AXES)
    if class_of(operand) != c.ARRAY:
        real[spare], real[spare + 8] = value_of(operand), float(distance)
        word[cursor], word[cursor + 8] = spare, 8
        return
    word[cursor], word[cursor + 8] = word[operand + c.DATA], distance
    own = int32[operand + c.NDIM]
    for axis in range(own):
        if word[word[operand + c.SHAPE] + 8 * axis] != 1:
            word[cursor + 16 + 8 * (ndim - own + axis)] = word[word[operand + c.STRIDES] + 8 * axis]


def as_doubles(operand: int) -> int:
    if kind_of(operand) != INTEGERS:
        return new(operand)
    args = local(16)
    word[args], word[args + 8] = operand, c.DOUBLE
    return c.PyObject_VectorcallMethod(c.NAME_ASTYPE, args, 2, 0)


def on_arrays(context: int, state: int, args: int, count: int, i: int, j: int) -> int:
    # With references of our own, NumPy does not write the result over an operand.
    a, b = as_doubles(word[args]), as_doubles(word[args + 8 * count - 8])
    out = c.PyObject_Vectorcall(word[context + COMPUTE], args, count, 0) if a and b else 0
    is_odd = out != 0 and (kind_of(out) != REALS or word[out + c.BASE] != 0 or out == a)
    if is_odd or out and follows_roots(state, word[context + PARTIALS], b) and has_zero(out):
        c.Py_DecRef(out)
        out = fall_back(context, args, count, 0)
    elif out and size_of(out):
        size = size_of(out)
        distance = new_region(state, out, size)
        if distance and make_room(state, 2 * size):
            cursors = local(288)
            describe(a, rank_of(out), i, cursors)
            describe(b, rank_of(out), j, cursors + 96)
            describe(out, rank_of(out), distance, cursors + 192)
            shape = blank_shape(local(72), rank_of(out))
            broadcast(shape, out)
            link_axis(
                state,
                word[context + PARTIALS],
                shape,
                cursors,
                0,
                word[cursors],
                word[cursors + 96],
                word[out + c.DATA],
            )
        else:
            if distance:
                c.memset(word[out + c.DATA] + distance, 0, 8 * size)
            c.Py_DecRef(out)
            out = 0
    c.Py_DecRef(a)
    c.Py_DecRef(b)
    return out


def length_along(array: int, axis: int) -> int:
    return word[word[array + c.SHAPE] + 8 * axis]


def step_along(array: int, axis: int) -> int:
    return word[word[array + c.STRIDES] + 8 * axis]


def link_row(state: int, slot: int, count: int, x: int, x_step: int, distance: int, y: int, y_step: int) -> None:
    """Link a dot product to the elements from `x` on, whose slots lie at a distance, with weights from `y` on."""
    for k in range(count if distance else 0):
        if real[x + k * x_step + distance] and real[y + k * y_step]:
            add_edge(state, slot, int(real[x + k * x_step + distance]), real[y + k * y_step])


def matrix_product(context: int, state: int, args: int, i: int, j: int) -> int:
    """Of small vectors and matrices. A vector is a row on the left, and a column on the right."""
    a, b = word[args], word[args + 8]
    if i == UNKNOWN or j == UNKNOWN or not rank_of(a) or not rank_of(b) or rank_of(a) > 2 or rank_of(b) > 2:
        return fall_back(context, args, 2, 0)
    has_rows, has_columns = rank_of(a) - 1, rank_of(b) - 1
    rows, columns = length_along(a, 0) if has_rows else 1, length_along(b, 1) if has_columns else 1
    terms = size_of(a) * columns
    if not terms or terms > c.MOST_TERMS and terms > size_of(a) + size_of(b):
        return fall_back(context, args, 2, 0)
    out = c.PyObject_Vectorcall(word[context + COMPUTE], args, 2, 0)
    # The Python kernel marks a sum of squares that vanishes.
    least = 1e-14 if word[a + c.DATA] == word[b + c.DATA] else 0.0
    vanishes = out and not rank_of(out) and (fabs(value_of(out)) <= least or word[state + c.HAS_ROOTS] != 0)
    if vanishes or out and rank_of(out) and (word[out + c.BASE] or not int32[out + c.FLAGS] & c.CONTIGUOUS):
        c.Py_DecRef(out)
        return fall_back(context, args, 2, 0)
    distance = blank_region(state, out) if out and rank_of(out) else 1
    if not out or not distance or not make_room(state, 2 * terms):
        c.Py_DecRef(out)
        return 0
    first, inner = word[state + c.NEXT_SLOT], length_along(b, 0)
    along_a, along_b = step_along(a, has_rows), step_along(b, 0)
    word[state + c.NEXT_SLOT] = first + rows * columns
    for k in range(rows * columns):
        x = word[a + c.DATA] + k // columns * step_along(a, 0)
        y = word[b + c.DATA] + (k - k // columns * columns) * step_along(b, has_columns)
        link_row(state, first + k, inner, x, along_a, i, y, along_b)
        link_row(state, first + k, inner, y, along_b, j, x, along_a)
        if rank_of(out):
            real[word[out + c.DATA] + distance + 8 * k] = first + k
    return out if rank_of(out) else bound(state, out, first)


def link_axis(state: int, first: int, shape: int, cursors: int, axis: int, x: int, y: int, z: int) -> None:
    """Link the elements along an axis and those after it, which begin at the addresses `x`, `y` and `z`.

    `shape` is the address of the rank and then the lengths. If `first` is -1, the elements are an edge's own parts.
    """
    is_last, steps = axis + 1 >= word[shape], cursors + 16 + 8 * axis
    length = word[shape + 8 + 8 * axis] if word[shape] else 1
    if is_last and first >= 0:
        link_results(state, first, length, cursors, steps, x, y, z)
        return
    for _ in range(length):
        if not is_last:
            link_axis(state, first, shape, cursors, axis + 1, x, y, z)
        elif real[y] > 0 and real[x] > 0 and real[z]:
            add_edge(state, int(real[x]), int(real[y]), real[z])
        x, y, z = x + word[steps], y + word[steps + 96], z + word[steps + 192]


def link_results(state: int, first: int, length: int, cursors: int, steps: int, x: int, y: int, z: int) -> None:
    """`linked` along a last axis. What it does in the usual case is done here, with the counts kept in registers."""
    to_i, to_j, to_slot = word[cursors + 8], word[cursors + 104], word[cursors + 200]
    x_step, y_step, z_step = word[steps], word[steps + 96], word[steps + 192]
    left, right = form_of(first), form_of(first + 1)
    a = partial(first, 0.0, 0.0, 0.0) if left == CONSTANT else 0.0
    b = partial(first + 1, 0.0, 0.0, 0.0) if right == CONSTANT else 0.0
    slot, count, edges = word[state + c.NEXT_SLOT], word[state + c.EDGE_COUNT], word[state + c.EDGE_MEMORY]
    for _ in range(length):
        i, j, u, v = int(real[x + to_i]) if to_i else 0, int(real[y + to_j]) if to_j else 0, real[x], real[y]
        if i and left != CONSTANT:
            a = v if left == SECOND else partial(first, u, v, real[z])
        if j and right != CONSTANT:
            b = u if right == FIRST else partial(first + 1, u, v, real[z])
        has_a, has_b = i != 0 and a != 0.0, j != 0 and b != 0.0
        if -1e-7 <= u and u <= 1e-7 and i + j:
            word[state + c.NEXT_SLOT], word[state + c.EDGE_COUNT] = slot, count
            found = linked(state, first, i, j, u, v, real[z])
            slot, count = word[state + c.NEXT_SLOT], word[state + c.EDGE_COUNT]
        elif not has_b and (not has_a or a == 1.0):
            found = i if has_a else 0
        elif not has_a and b == 1.0:
            found = j
        else:
            found, slot = slot, slot + 1
            if has_a:
                put_edge(edges + EDGE * count, found, i, a)
                count += 1
            if has_b:
                put_edge(edges + EDGE * count, found, j, b)
                count += 1
        real[z + to_slot] = found
        x, y, z = x + x_step, y + y_step, z + z_step
    word[state + c.NEXT_SLOT], word[state + c.EDGE_COUNT] = slot, count


def broadcast(shape: int, operand: int) -> bool:
    """Widen a shape, whose rank is high enough, by that of an operand. Give whether they fit."""
    for axis in range(rank_of(operand)):
        length, place = (
            word[word[operand + c.SHAPE] + 8 * axis],
            shape + 8 * (1 + word[shape] - rank_of(operand) + axis),
        )
        if length != 1 and word[place] != 1 and word[place] != length:
            return False
        word[place] = word[place] if length == 1 else length
    return True


def blank_shape(shape: int, rank: int) -> int:
    word[shape] = rank
    for axis in range(rank):
        word[shape + 8 + 8 * axis] = 1
    return shape


def link(context: int, args: int, count: int, keywords: int) -> int:
    """It serves as `link_reals` too, whose fourth argument is None under one derivative."""
    state, rank, size, cursors = current(), 0, 1, local(288)
    if count < 3 or keywords or not state or word[state + c.DEPTH] > 1:
        return fall_back(context, args, count, keywords)
    if word[args + 8] == c.NONE:
        return new(c.NONE)
    is_real = True
    for k in range(3):
        kind = kind_of(word[args + 8 * k])
        if not is_numeric(word[args + 8 * k]) or kind == INTEGER or kind == INTEGERS:
            return fall_back(context, args, count, 0)
        is_real = is_real and kind != OTHER
        rank = rank_of(word[args + 8 * k]) if rank_of(word[args + 8 * k]) > rank else rank
    if not is_real:
        return pass_on(context, state, args, count)
    shape = blank_shape(local(72), rank)
    for k in range(3):
        if not broadcast(shape, word[args + 8 * k]):
            return fall_back(context, args, count, 0)
        describe(word[args + 8 * k], rank, 0, cursors + 96 * k)
    for axis in range(rank):
        size *= word[shape + 8 + 8 * axis]
    if not make_room(state, size):
        return 0
    link_axis(state, -1, shape, cursors, 0, word[cursors], word[cursors + 96], word[cursors + 192])
    return new(c.NONE)


def new_slots(context: int, args: int, count: int, keywords: int) -> int:
    state, value = current(), word[args]
    if not state:
        return fall_back(context, args, count, keywords)
    kind, first = kind_of(value), word[state + c.NEXT_SLOT]
    is_fresh = kind == REALS and not word[value + c.BASE] and int32[value + c.FLAGS] & c.CONTIGUOUS != 0
    size = size_of(value) if is_fresh and not slot_distance(state, value) else kind == REAL
    if not size or first + size > c.MOST_SLOTS:
        return fall_back(context, args, count, 0)
    word[state + c.NEXT_SLOT] = first + size
    if kind == REAL:
        return c.PyFloat_FromDouble(first) if bind_number(state, value, first) else 0
    distance = new_region(state, value, size)
    for k in range(size if distance else 0):
        real[word[value + c.DATA] + distance + 8 * k] = first + k
    slots = window(state, value, distance) if distance else 0
    # The caller may keep these, so later writes to the array must not change them.
    copy = c.PyArray_NewCopy(slots, 0) if slots else 0
    c.Py_DecRef(slots)
    return copy

"""The table of numbers, the regions of arrays and the edges, as `adjoint.generic.core` has them.

This and the modules of kernels are written in the subset of `low_level.py`, and are translated, never run. An exported
function is a built-in function's C code: it takes its `self`, the address of its arguments, their count, and keywords.
"""

from adjoint.backends.llvm.kernels import c_api as c
from adjoint.backends.llvm.kernels.c_api import byte, int32, local, real, word

# An entry of the table is a number's address and its slot. An edge is as in `EDGE`.
ENTRY, EDGE = 16, 16
FEWEST_BITS = 12
# The multiplier of Fibonacci hashing, as a signed integer.
GOLDEN = -7046029254386353131
# What `slot_distance` gives where only the Python kernel can tell.
UNKNOWN = 1
# The start of each kernel's `self`: its Python version.
FALLBACK = c.BYTES_DATA
# After it come the Python versions of two others, `set_item`, a list that holds its version in `other_dtypes.py`, then
# words of the kernel's own.
CALLEE, MISSING, SET_ITEM, OTHER_DTYPES, OWN = range(FALLBACK + 8, FALLBACK + 48, 8)


def current() -> int:
    return c.PyThread_tss_get(c.THREAD_KEY + c.BYTES_DATA)


def active_state() -> int:
    state = current()
    return state if state and word[state + c.DEPTH] else 0


def new(thing: int) -> int:
    c.Py_IncRef(thing)
    return thing


def class_of(thing: int) -> int:
    return word[thing + c.TYPE]


def fall_back(context: int, args: int, count: int, keywords: int) -> int:
    return c.PyObject_Vectorcall(word[context + FALLBACK], args, count, keywords)


def pass_on(context: int, state: int, args: int, count: int) -> int:
    """Call the kernel's version for other dtypes, which takes one derivative only."""
    if word[state + c.DEPTH] != 1:
        return fall_back(context, args, count, 0)
    return c.PyObject_Vectorcall(word[word[word[context + OTHER_DTYPES] + c.LIST_ITEMS]], args, count, 0)


def call_recording(state: int, name: int, number: int) -> bool:
    """Call a method of the recording, with a number unless that is negative. Give whether it succeeded."""
    args = local(16)
    word[args], word[args + 8] = word[state + c.RECORDING], c.PyLong_FromLongLong(number)
    result = c.PyObject_VectorcallMethod(name, args, 1 + (number >= 0), 0)
    c.Py_DecRef(word[args + 8])
    c.Py_DecRef(result)
    return result != 0


def value_in(table: int, key: int) -> int:
    """A new reference to a value of a dict that other threads may have; or 0, perhaps with an exception."""
    found = local(8)
    if c.FREE_THREADED:
        c.PyDict_GetItemRef(table, key, found)
    else:
        word[found] = new(c.PyDict_GetItemWithError(table, key))
    return word[found]


def member_of(cls: int, name: int) -> int:
    """What a class or a base has under a name, or 0. It lasts until `done_with`, if no Python runs before that."""
    return c._PyType_LookupRef(cls, name) if c.FREE_THREADED else c._PyType_Lookup(cls, name)


def done_with(member: int) -> None:
    if c.FREE_THREADED:
        c.Py_DecRef(member)


def by_address(table: int, address: int) -> int:
    """The table is the recording's, and so this thread's alone."""
    key = c.PyLong_FromLongLong(address)
    found = c.PyDict_GetItem(table, key)
    c.Py_DecRef(key)
    return found


def put_by_address(table: int, address: int, value: int) -> bool:
    key = c.PyLong_FromLongLong(address)
    failed = c.PyDict_SetItem(table, key, value)
    c.Py_DecRef(key)
    return not failed


# Numbers


def entry_of(table: int, bits: int, number: int) -> int:
    """The entry that holds a number, or the empty one where it belongs."""
    index = (number * GOLDEN) >> (64 - bits)
    while word[table + ENTRY * index] and word[table + ENTRY * index] != number:
        index = (index + 1) & ((1 << bits) - 1)
    return table + ENTRY * index


def slot_of(state: int, number: int) -> int:
    table = word[state + c.TABLE]
    return word[entry_of(table, word[state + c.TABLE_BITS], number) + 8] if table else 0


def is_needed(number: int) -> bool:
    """Whether anything but the table holds a number."""
    return number != 0 and (int32[number] != 1 or c.FREE_THREADED != 0)


def release(table: int, size: int) -> None:
    for index in range(size):
        c.Py_DecRef(word[table + ENTRY * index])
    c.PyMem_RawFree(table)


def rebuild(state: int) -> bool:
    """Move the numbers that are still needed to a table with room for several times as many."""
    old, size, live, bits = word[state + c.TABLE], 0, 0, FEWEST_BITS
    if old:
        size = 1 << word[state + c.TABLE_BITS]
    for index in range(size):
        live += is_needed(word[old + ENTRY * index])
    while (1 << bits) < 5 * live:
        bits += 1
    table = c.PyMem_RawCalloc(1 << bits, ENTRY)
    if not table:
        return c.PyErr_NoMemory() != 0
    for index in range(size):
        number = word[old + ENTRY * index]
        if is_needed(number):
            entry = entry_of(table, bits, number)
            word[entry], word[entry + 8] = number, word[old + ENTRY * index + 8]
            word[old + ENTRY * index] = 0
    word[state + c.TABLE], word[state + c.TABLE_BITS], word[state + c.TABLE_COUNT] = table, bits, live
    # Last, since freeing an instance of a subclass may run a kernel.
    release(old, size)
    return True


def bind_number(state: int, number: int, slot: int) -> bool:
    if not word[state + c.TABLE] or 2 * word[state + c.TABLE_COUNT] >= 1 << word[state + c.TABLE_BITS]:
        if not rebuild(state):
            return False
    entry = entry_of(word[state + c.TABLE], word[state + c.TABLE_BITS], number)
    if not word[entry]:
        word[entry] = new(number)
        word[state + c.TABLE_COUNT] += 1
    word[entry + 8] = slot
    return True


def bound(state: int, number: int, slot: int) -> int:
    """A new reference to a number, which now has a slot; or 0, and an exception."""
    if slot and not bind_number(state, number, slot):
        c.Py_DecRef(number)
        return 0
    return number


def enter(context: int, args: int, count: int, keywords: int) -> int:
    c.PyThread_tss_set(c.THREAD_KEY + c.BYTES_DATA, c.PyLong_AsLongLong(word[args]))
    return new(c.NONE)


def start(context: int, args: int, count: int, keywords: int) -> int:
    return c.PyErr_NoMemory() if c.PyThread_tss_create(c.THREAD_KEY + c.BYTES_DATA) else new(c.NONE)


def find(context: int, args: int, count: int, keywords: int) -> int:
    state = active_state()
    return c.PyLong_FromLongLong(slot_of(state, word[args]) if state else 0)


def bind(context: int, args: int, count: int, keywords: int) -> int:
    if not current():
        return fall_back(context, args, count, keywords)
    return new(c.NONE) if bind_number(current(), word[args], c.PyLong_AsLongLong(word[args + 8])) else 0


def part(context: int, args: int, count: int, keywords: int) -> int:
    """Its own words are the name of a part of a complex number, and 1 if that is the imaginary one."""
    state, cls = active_state(), class_of(word[args])
    if not state or cls != c.COMPLEX and cls != c.COMPLEX128:
        return fall_back(context, args, count, keywords)
    number, slot = c.PyObject_GetAttr(word[args], word[context + OWN]), slot_of(state, word[args])
    return bound(state, number, slot + word[context + OWN + 8]) if number and slot else number


def forget_numbers(context: int, args: int, count: int, keywords: int) -> int:
    state = current()
    table = word[state + c.TABLE]
    if table:
        word[state + c.TABLE], word[state + c.TABLE_COUNT] = 0, 0
        release(table, 1 << word[state + c.TABLE_BITS])
    return new(c.NONE)


# Arrays


def address(context: int, args: int, count: int, keywords: int) -> int:
    return c.PyLong_FromLongLong(word[word[args] + c.DATA])


def holds_doubles(array: int) -> bool:
    dtype = word[array + c.DTYPE]
    return byte[dtype + c.DTYPE_CHAR] == 100 and byte[dtype + c.DTYPE_ORDER] == 61  # "d" and "="


def width_of(array: int) -> int:
    """How many doubles an element is: 1, 2 if it is complex, or 0 for any other dtype."""
    dtype = word[array + c.DTYPE]
    is_complex = byte[dtype + c.DTYPE_CHAR] == 68 and byte[dtype + c.DTYPE_ORDER] == 61  # "D" and "="
    return 2 if is_complex else holds_doubles(array)


def has_other_dtype(thing: int) -> bool:
    """Whether something is a number or plain array of complex128 or float32."""
    cls = class_of(thing)
    if cls != c.ARRAY:
        return cls == c.COMPLEX or cls == c.COMPLEX128 or cls == c.FLOAT32
    code = byte[word[thing + c.DTYPE] + c.DTYPE_CHAR]
    return (code == 68 or code == 102) and byte[word[thing + c.DTYPE] + c.DTYPE_ORDER] == 61  # "D", "f" and "="


def holds_integers(array: int) -> bool:
    kind = byte[word[array + c.DTYPE] + c.DTYPE_KIND]
    return kind == 105 or kind == 117 or kind == 98  # "i", "u" and "b"


def size_of(array: int) -> int:
    size = 1
    for axis in range(int32[array + c.NDIM]):
        size *= word[word[array + c.SHAPE] + 8 * axis]
    return size


def owner_of(array: int) -> int:
    while word[array + c.BASE] and c.PyType_IsSubtype(class_of(word[array + c.BASE]), c.ARRAY):
        array = word[array + c.BASE]
    return array


def slot_distance(state: int, array: int) -> int:
    """How many bytes lie between an array's elements and their slots; 0 if it has none, or `UNKNOWN`."""
    owner = owner_of(array)
    entry = by_address(word[state + c.REGIONS], owner)
    if not entry:
        return UNKNOWN if word[owner + c.BASE] else 0
    region = word[entry + c.TUPLE_ITEMS + 8]
    if region == c.NONE:
        return UNKNOWN
    memory = c.PyByteArray_AsString(region)
    return memory + c.HEADER - word[memory]


def new_region(state: int, array: int, size: int) -> int:
    """Give a new array of doubles a region, whose slots are not yet set. Give its `slot_distance`, or 0."""
    word[state + c.ALLOWANCE] -= 8 * size + 256
    if word[state + c.ALLOWANCE] < 0 and not call_recording(state, c.NAME_TIDY, -1):
        return 0
    region, entry = c.PyByteArray_FromStringAndSize(0, c.HEADER + 8 * size), c.PyTuple_New(2)
    if not region or not entry:
        c.Py_DecRef(region)
        c.Py_DecRef(entry)
        return 0
    word[entry + c.TUPLE_ITEMS], word[entry + c.TUPLE_ITEMS + 8] = new(array), region
    memory = c.PyByteArray_AsString(region)
    word[memory] = word[array + c.DATA]
    is_kept = put_by_address(word[state + c.REGIONS], array, entry)
    c.Py_DecRef(entry)
    return memory + c.HEADER - word[memory] if is_kept else 0


def is_dense(array: int) -> bool:
    return int32[array + c.FLAGS] & (c.CONTIGUOUS | c.FORTRAN_CONTIGUOUS) != 0


def can_get_region(array: int) -> bool:
    """Whether `blank_region` serves an array whose buffer has no slots."""
    owner = owner_of(array)
    return width_of(owner) > 0 and is_dense(owner) and not word[owner + c.BASE] and size_of(owner) > 0


def blank_region(state: int, array: int) -> int:
    """Like `new_region`, for any view of the buffer, and with every element constant."""
    owner = owner_of(array)
    size = width_of(owner) * size_of(owner)
    distance = new_region(state, owner, size)
    if distance:
        c.memset(word[owner + c.DATA] + distance, 0, 8 * size)
    return distance


def window(state: int, array: int, distance: int) -> int:
    """The slots of an array of real or complex doubles that has a region, as an array."""
    shape, strides, data = word[array + c.SHAPE], word[array + c.STRIDES], word[array + c.DATA] + distance
    dtype = new(word[array + c.DTYPE])
    slots = c.PyArray_NewFromDescr(c.ARRAY, dtype, int32[array + c.NDIM], shape, strides, data, c.WRITEABLE, 0)
    if slots:
        region = word[by_address(word[state + c.REGIONS], owner_of(array)) + c.TUPLE_ITEMS + 8]
        c.PyArray_SetBaseObject(slots, new(region))
    return slots


def array_slots(context: int, args: int, count: int, keywords: int) -> int:
    state, array = active_state(), word[args]
    if state and not keywords and class_of(array) == c.ARRAY and width_of(array) and size_of(array):
        distance = slot_distance(state, array)
        if not distance and (count == 1 or word[args + 8] == c.FALSE):
            return new(c.NONE)
        if not distance and can_get_region(array):
            distance = blank_region(state, array)
            if not distance:
                return 0
        if distance and distance != UNKNOWN:
            return window(state, array, distance)
    elif not keywords and class_of(array) == c.ARRAY and holds_integers(array):
        return new(c.NONE)
    return fall_back(context, args, count, keywords)


def adopt(state: int, array: int, slots: int) -> bool:
    """Give a dense array of doubles, whose region exists or can be made, slots that broadcast to it."""
    distance = slot_distance(state, array)
    distance = distance if distance else blank_region(state, array)
    own = window(state, array, distance) if distance else 0
    is_done = own != 0 and not c.PyObject_SetItem(own, c.ELLIPSIS, slots)
    for k in range(width_of(array) * size_of(array) if is_done else 0):
        if not real[word[own + c.DATA] + 8 * k] > 0:
            real[word[own + c.DATA] + 8 * k] = 0.0
    c.Py_DecRef(own)
    return is_done


def can_adopt(state: int, array: int) -> bool:
    if class_of(array) != c.ARRAY or not width_of(array) or not is_dense(array) or not size_of(array):
        return False
    distance = slot_distance(state, array)
    return distance != UNKNOWN if distance else can_get_region(array)


def attach_to_array(context: int, args: int, count: int, keywords: int) -> int:
    state, array, slots = active_state(), word[args], word[args + 8]
    width = width_of(slots) if class_of(slots) == c.ARRAY else 0
    if state and width and can_adopt(state, array) and width <= width_of(array):
        return new(c.NONE) if adopt(state, array, slots) else 0
    return fall_back(context, args, count, keywords)


def from_numbers(context: int, args: int, count: int, keywords: int) -> int:
    """Its own words are `np.array` or one of its kin, and whether that gives a plain array back as it is."""
    if c.FREE_THREADED:
        if count == 1 and not keywords and class_of(word[args]) == c.LIST:
            copy = local(8)
            word[copy] = c.PyList_AsTuple(word[args])
            made = from_numbers(context, copy, 1, 0) if word[copy] else 0
            c.Py_DecRef(word[copy])
            return made
    state = active_state()
    if count != 1 or keywords or not state:
        return fall_back(context, args, count, keywords)
    items, cls = word[args], class_of(word[args])
    if cls == c.ARRAY and word[context + OWN + 8]:
        return new(items)
    if cls != c.LIST and cls != c.TUPLE:
        return fall_back(context, args, count, keywords)
    first, is_active = word[items + c.LIST_ITEMS] if cls == c.LIST else items + c.TUPLE_ITEMS, False
    for k in range(word[items + c.SIZE]):
        item = word[first + 8 * k]
        if class_of(item) != c.FLOAT and class_of(item) != c.FLOAT64 and class_of(item) != c.INT:
            return fall_back(context, args, count, keywords)
        is_active = is_active or slot_of(state, item) != 0
    made = c.PyObject_Vectorcall(word[context + OWN], args, 1, 0)
    if not made or not is_active:
        return made
    distance = new_region(state, made, size_of(made)) if holds_doubles(made) else UNKNOWN
    # Making a region may free objects, and so run code that changes a list.
    if distance and distance != UNKNOWN and size_of(made) == word[items + c.SIZE]:
        first = word[items + c.LIST_ITEMS] if cls == c.LIST else first
        for k in range(size_of(made)):
            real[word[made + c.DATA] + distance + 8 * k] = slot_of(state, word[first + 8 * k])
        return made
    c.Py_DecRef(made)
    return fall_back(context, args, count, keywords) if distance else 0


# Edges


def make_room(state: int, count: int) -> bool:
    fits = word[state + c.EDGE_COUNT] + count <= word[state + c.EDGE_CAPACITY]
    return fits or call_recording(state, c.NAME_GROW, count)


def put_edge(edge: int, target: int, source: int, weight: float) -> None:
    int32[edge], int32[edge + 4], real[edge + 8] = target, source, weight


def add_edge(state: int, target: int, source: int, weight: float) -> None:
    put_edge(word[state + c.EDGE_MEMORY] + EDGE * word[state + c.EDGE_COUNT], target, source, weight)
    word[state + c.EDGE_COUNT] += 1


def propagate(context: int, args: int, count: int, keywords: int) -> int:
    edges, values, forward = word[word[args] + c.DATA], word[word[args + 8] + c.DATA], word[args + 16] == c.TRUE
    size, slots = size_of(word[args]), size_of(word[args + 8])
    for index in range(size):
        edge = edges + EDGE * (index if forward else size - 1 - index)
        origin, end, weight = int32[edge + 4 * forward], int32[edge + 4 - 4 * forward], real[edge + 8]
        if (origin | end) < 0 or origin >= slots or end >= slots:
            c.PyErr_SetObject(c.INDEX_ERROR, c.NO_SUCH_SLOT)
            return 0
        if origin and weight and real[values + 8 * origin]:
            real[values + 8 * end] += weight * real[values + 8 * origin]
    return new(c.NONE)

"""Kernels for calls, attributes, items and iteration. See `tables.py` for how these are written."""

from adjoint.backends.llvm.kernels import c_api as c
from adjoint.backends.llvm.kernels.c_api import int32, local, real, word
from adjoint.backends.llvm.kernels.tables import (
    CALLEE,
    FALLBACK,
    MISSING,
    OWN,
    UNKNOWN,
    active_state,
    adopt,
    blank_region,
    bound,
    by_address,
    can_adopt,
    can_get_region,
    class_of,
    current,
    done_with,
    fall_back,
    has_other_dtype,
    holds_doubles,
    holds_integers,
    member_of,
    new,
    pass_on,
    put_by_address,
    slot_distance,
    slot_of,
    value_in,
    width_of,
    window,
)
from adjoint.backends.llvm.kernels.ties import count_switch, is_active_key, may_be_tied, may_be_zero

MOST_ARGUMENTS = 15


def is_in_python(cls: int) -> bool:
    return c.PyType_GetFlags(cls) & (c.HEAP_TYPE | c.IMMUTABLE_TYPE) == c.HEAP_TYPE


def is_builtin(cls: int) -> bool:
    """Whether a class is one of the commonest that call no Python of their own accord."""
    is_number = cls == c.FLOAT or cls == c.INT or cls == c.BOOL or cls == c.FLOAT64 or cls == c.INT64
    is_container = cls == c.TUPLE or cls == c.LIST or cls == c.DICT or cls == c.SET or cls == c.RANGE
    return is_number or is_container or cls == c.STR or cls == c.NUMPY_BOOL or cls == class_of(c.NONE)


def has_generic_code(thing: int, name: int) -> bool:
    code = c.PyObject_GetAttr(thing, name)
    constants = c.PyObject_GetAttr(code, c.NAME_CO_CONSTS) if code else 0
    if not constants:
        c.PyErr_Clear()
        return False
    size = word[constants + c.SIZE]
    is_generic = size > 0 and word[constants + c.TUPLE_ITEMS + 8 * size - 8] == c.GENERIC
    c.Py_DecRef(constants)
    c.Py_DecRef(code)
    return is_generic


def call_with(function: int, argument: int) -> int:
    """Call a function, which may be 0, and release it."""
    args = local(8)
    word[args] = argument
    result = c.PyObject_Vectorcall(function, args, 1, 0) if function else 0
    c.Py_DecRef(function)
    return result


def chosen(context: int, state: int, function: int) -> int:
    """What `callee` gives."""
    known = by_address(word[state + c.CALLEES], function)
    if known:
        return new(known)
    cls = class_of(function)
    # The key 0 says that methods or nested functions may have rules of their own.
    if not by_address(word[state + c.CALLEES], 0):
        if cls == c.METHOD:
            inner = chosen(context, state, c.PyMethod_Function(function))
            method = c.PyMethod_New(inner, c.PyMethod_Self(function)) if inner else 0
            c.Py_DecRef(inner)
            return method
        if cls == c.FUNCTION and has_generic_code(function, c.NAME_CODE):
            return new(function)
    if cls != c.BUILTIN:
        return call_with(new(word[context + CALLEE]), function)
    # Whether the method of a built-in container runs as it is depends on its C function alone.
    receiver, code = c.PyCFunction_GetSelf(function), c.PyCFunction_GetFunction(function)
    is_method = receiver != 0 and class_of(receiver) != c.MODULE and not c.PyType_IsSubtype(class_of(receiver), c.CLASS)
    if is_method and by_address(word[state + c.CALLEES], code):
        return new(function)
    found = call_with(new(word[context + CALLEE]), function)
    if is_method and found == function and not put_by_address(word[state + c.CALLEES], code, c.TRUE):
        c.PyErr_Clear()
    return found


def callee(context: int, args: int, count: int, keywords: int) -> int:
    state = current()
    return chosen(context, state, word[args]) if state else new(word[args])


def runs_no_python(member: int) -> bool:
    """Whether getting or setting a member of a class surely calls nothing that is written in Python."""
    if not member:
        return True
    cls = class_of(member)
    if cls == c.PROPERTY or cls == c.GETSET:
        return False
    if cls == c.MEMBER:
        return is_in_python(word[member + c.DESCRIPTOR_CLASS])
    if c.PyType_GetSlot(cls, c.DESCR_SET):
        return False
    return not is_in_python(cls) or not c.PyType_GetSlot(cls, c.DESCR_GET)


def is_plain_member(cls: int, name: int) -> bool:
    member = member_of(cls, name)
    is_plain = runs_no_python(member)
    done_with(member)
    return is_plain


def inherits_no_python(cls: int, name: int) -> bool:
    """Whether that holds for the member of each base of a class, whichever `super` picks."""
    order = c.PyObject_GetAttr(cls, c.NAME_MRO) if cls else 0
    is_plain = order != 0 and class_of(order) == c.TUPLE
    for k in range(word[order + c.SIZE] if is_plain else 0):
        base = word[order + c.TUPLE_ITEMS + 8 * k]
        is_plain = is_plain and c.PyType_IsSubtype(class_of(base), c.CLASS) != 0
        is_plain = is_plain and is_plain_member(base, name)
    c.PyErr_Clear()
    c.Py_DecRef(order)
    return is_plain


def through_descriptor(context: int, state: int, args: int, member: int, function: int) -> int:
    """An attribute whose descriptor has a Python function as `__get__`. The instance's own entry may hide it."""
    thing, given, result = word[args], local(24), 0
    # Looking into the instance's dict may run code that takes the descriptor from its class.
    c.Py_IncRef(member)
    c.Py_IncRef(function)
    if not c.PyType_GetSlot(class_of(member), c.DESCR_SET):
        entries = c.PyObject_GenericGetDict(thing, 0)
        result = value_in(entries, word[args + 8]) if entries else 0
        c.PyErr_Clear()
        c.Py_DecRef(entries)
    if not result:
        getter = chosen(context, state, function)
        word[given], word[given + 8], word[given + 16] = member, thing, class_of(thing)
        result = c.PyObject_Vectorcall(getter, given, 3, 0) if getter else 0
        c.Py_DecRef(getter)
    c.Py_DecRef(function)
    c.Py_DecRef(member)
    return result


def is_function(thing: int) -> bool:
    return thing != 0 and class_of(thing) == c.FUNCTION


def read_attribute(context: int, state: int, args: int) -> int:
    thing, name = word[args], word[args + 8]
    cls = class_of(thing)
    is_plain = c.PyType_GetSlot(cls, c.GETATTRO) == c.PyType_GetSlot(c.OBJECT, c.GETATTRO)
    if not is_plain and cls != c.MODULE and c._PyType_Lookup(cls, c.NAME_GETATTRIBUTE) != c.PLAIN_GETTER:
        if cls == c.SUPER and inherits_no_python(word[thing + c.SUPER_ORDER], name):
            return c.PyObject_GetAttr(thing, name)
        if c.PyType_GetSlot(cls, c.GETATTRO) == c.PyType_GetSlot(c.CLASS, c.GETATTRO):
            is_own = cls == c.CLASS or is_plain_member(cls, name)
            if is_own and c.PyType_IsSubtype(cls, c.CLASS) and is_plain_member(thing, name):
                return c.PyObject_GetAttr(thing, name)
        return fall_back(context, args, 2, 0)
    member = member_of(cls, name)
    if runs_no_python(member):
        result = c.PyObject_GenericGetAttr(thing, name)
    elif class_of(member) == c.PROPERTY:
        getter = c.PyObject_GetAttr(member, c.NAME_FGET)
        if getter == c.NONE:
            c.Py_DecRef(getter)
            done_with(member)
            return fall_back(context, args, 2, 0)
        result = call_with(chosen(context, state, getter), thing)
        c.Py_DecRef(getter)
    elif not is_in_python(class_of(member)):
        handler = chosen(context, state, member)
        if handler == member:
            c.Py_DecRef(handler)
            result = c.PyObject_GenericGetAttr(thing, name)
        else:
            result = call_with(handler, thing)
    else:
        getter = member_of(class_of(member), c.NAME_GET)
        if not is_function(getter):
            done_with(getter)
            done_with(member)
            return fall_back(context, args, 2, 0)
        result = through_descriptor(context, state, args, member, getter)
        done_with(getter)
    done_with(member)
    if result or is_plain or not c.PyErr_ExceptionMatches(c.ATTRIBUTE_ERROR):
        return result
    c.PyErr_Clear()
    return c.PyObject_Vectorcall(word[context + MISSING], args, 2, 0)


def attribute(context: int, args: int, count: int, keywords: int) -> int:
    state = current()
    return read_attribute(context, state, args) if state else c.PyObject_GetAttr(word[args], word[args + 8])


def handler_of_method(state: int, args: int) -> int:
    """For an instance of a built-in class, which nothing can change: the method's handler if one is known, else 0."""
    member = c._PyType_Lookup(class_of(word[args]), word[args + 8])
    if not member or class_of(member) != c.METHOD_DESCRIPTOR:
        return 0
    if class_of(word[args]) == c.GENERATOR and has_generic_code(word[args], c.NAME_GI_CODE):
        return member
    return by_address(word[state + c.CALLEES], member)


def method(context: int, args: int, count: int, keywords: int) -> int:
    """Its fallback is that of `attribute`."""
    state = current()
    if state and (is_builtin(class_of(word[args])) or class_of(word[args]) == c.GENERATOR):
        handler = handler_of_method(state, args)
        if handler:
            return c.PyMethod_New(handler, word[args])
    if not state:
        return c.PyObject_GetAttr(word[args], word[args + 8])
    if class_of(word[args]) == c.ARRAY:
        member = c._PyType_Lookup(c.ARRAY, word[args + 8])
        if member and class_of(member) == c.METHOD_DESCRIPTOR:
            handler = chosen(context, state, member)
            bound_handler = c.PyMethod_New(handler, word[args]) if handler else 0
            c.Py_DecRef(handler)
            return bound_handler
    found = read_attribute(context, state, args)
    result = chosen(context, state, found) if found else 0
    c.Py_DecRef(found)
    return result


def set_attribute(context: int, args: int, count: int, keywords: int) -> int:
    state, thing, name = current(), word[args + 8], word[args + 16]
    if state:
        cls = class_of(thing)
        # The negative of a class's address is a key once the Python kernel has looked at that class.
        is_plain = c.PyType_GetSlot(cls, c.SETATTRO) == c.PyType_GetSlot(c.OBJECT, c.SETATTRO)
        if not (is_plain and is_plain_member(cls, name) and by_address(word[state + c.CALLEES], -cls)):
            return fall_back(context, args, count, 0)
    return 0 if c.PyObject_SetAttr(thing, name, word[args]) else new(c.NONE)


def instantiate(context: int, args: int, count: int, keywords: int) -> int:
    """Its own words are a class that leaves `__new__` to `object`, its `__init__`, and what checks the result."""
    total, given = count + (word[keywords + c.SIZE] if keywords else 0), local(128)
    if total > MOST_ARGUMENTS:
        return fall_back(context, args, count, keywords)
    made = c.new_object(word[context + OWN], c.EMPTY_TUPLE, 0)
    word[given] = made
    for k in range(total):
        word[given + 8 + 8 * k] = word[args + 8 * k]
    result = c.PyObject_Vectorcall(word[context + OWN + 8], given, count + 1, keywords) if made else 0
    if result and result != c.NONE:
        c.Py_DecRef(call_with(new(word[context + OWN + 16]), result))
    c.Py_DecRef(result)
    if result != c.NONE:
        c.Py_DecRef(made)
    return made if result == c.NONE else 0


def extremum(context: int, args: int, count: int, keywords: int) -> int:
    """Its own word is `min` or `max`, which only compares several arguments of a built-in class."""
    is_plain = count > 1 and not keywords and not is_in_python(class_of(word[args]))
    return c.PyObject_Vectorcall(word[context + (OWN if is_plain else FALLBACK)], args, count, keywords)


def look_up(context: int, args: int, count: int, keywords: int) -> int:
    """Its own word is a method of dicts that takes a key."""
    is_plain = count < 2 or not is_active_key(word[args + 8])
    return c.PyObject_Vectorcall(word[context + (OWN if is_plain else FALLBACK)], args, count, keywords)


def element(array: int, key: int) -> int:
    """The address of the element that a key of integers, which is known to be valid, picks; else 0."""
    keys, count, place = local(8), 1, word[array + c.DATA]
    word[keys] = key
    if class_of(key) == c.TUPLE:
        keys, count = key + c.TUPLE_ITEMS, word[key + c.SIZE]
    if count != int32[array + c.NDIM]:
        return 0
    for axis in range(count):
        if class_of(word[keys + 8 * axis]) != c.INT and class_of(word[keys + 8 * axis]) != c.INT64:
            return 0
        index, length = c.PyNumber_AsSsize_t(word[keys + 8 * axis], 0), word[word[array + c.SHAPE] + 8 * axis]
        if index < -length or index >= length:
            return 0
        place += (index + length if index < 0 else index) * word[word[array + c.STRIDES] + 8 * axis]
    return place


def is_basic(key: int) -> bool:
    """Whether a key is made of integers, slices, None and `...`."""
    cls = class_of(key)
    if cls != c.TUPLE:
        return cls == c.INT or cls == c.SLICE or cls == c.INT64 or key == c.NONE or key == c.ELLIPSIS
    for index in range(word[key + c.SIZE]):
        item = word[key + c.TUPLE_ITEMS + 8 * index]
        if class_of(item) == c.TUPLE or not is_basic(item):
            return False
    return True


def is_advanced(key: int) -> bool:
    """Whether a key has plain arrays of integers or truth values, among basic parts."""
    if class_of(key) != c.TUPLE:
        return class_of(key) == c.ARRAY and holds_integers(key)
    count = 0
    for index in range(word[key + c.SIZE]):
        item = word[key + c.TUPLE_ITEMS + 8 * index]
        if class_of(item) == c.TUPLE or not (is_advanced(item) or is_basic(item)):
            return False
        count += is_advanced(item)
    return count > 0


def gather(context: int, state: int, args: int, distance: int) -> int:
    """The elements that an advanced key picks from an array of doubles, with their slots."""
    made = c.PyObject_GetItem(word[args], word[args + 8])
    if made and not can_adopt(state, made):
        c.Py_DecRef(made)
        return fall_back(context, args, 2, 0)
    own = window(state, word[args], distance) if made else 0
    slots = c.PyObject_GetItem(own, word[args + 8]) if own else 0
    is_done = slots != 0 and adopt(state, made, slots)
    c.Py_DecRef(own)
    c.Py_DecRef(slots)
    if not is_done:
        c.Py_DecRef(made)
    return made if is_done else 0


def get_item(context: int, args: int, count: int, keywords: int) -> int:
    thing, key = word[args], word[args + 8]
    cls = class_of(thing)
    if (cls == c.DICT or cls == c.DEFAULT_DICT) and is_active_key(key):
        return fall_back(context, args, count, 0)
    if is_builtin(cls) and cls != c.FLOAT64 or not current():
        return c.PyObject_GetItem(thing, key)
    if cls == c.DEFAULT_DICT:
        found = value_in(thing, key)
        if found or c.PyErr_Occurred():
            return found
    elif cls == c.ARRAY and is_basic(key):
        state = active_state()
        if not state or holds_integers(thing):
            return c.PyObject_GetItem(thing, key)
        place = element(thing, key)
        distance = slot_distance(state, thing) if place else 0
        if not distance:
            return c.PyObject_GetItem(thing, key)
        if distance != UNKNOWN and holds_doubles(thing):
            number = c.PyObject_GetItem(thing, key)
            return bound(state, number, int(real[place + distance])) if number else 0
        if distance != UNKNOWN and has_other_dtype(thing):
            return pass_on(context, state, args, count)
    elif cls == c.ARRAY and is_advanced(key):
        state = active_state()
        distance = slot_distance(state, thing) if state and not holds_integers(thing) else 0
        if not distance:
            return c.PyObject_GetItem(thing, key)
        if distance != UNKNOWN and width_of(thing):
            return gather(context, state, args, distance)
    return fall_back(context, args, count, 0)


def set_elements(state: int, args: int, source: int, distance: int) -> int:
    """`source` is the slot of a number, or the `slot_distance` of an array."""
    value, array, key = word[args], word[args + 8], word[args + 16]
    if c.PyObject_SetItem(array, key, value):
        return 0
    is_array = class_of(value) == c.ARRAY
    place = 0 if is_array else element(array, key)
    if place:
        real[place + distance] = source
        return new(c.NONE)
    targets = window(state, array, distance)
    sources = window(state, value, source) if is_array and source else c.PyFloat_FromDouble(source)
    failed = not targets or not sources or c.PyObject_SetItem(targets, key, sources) != 0
    c.Py_DecRef(targets)
    c.Py_DecRef(sources)
    return 0 if failed else new(c.NONE)


def set_item(context: int, args: int, count: int, keywords: int) -> int:
    value, thing, key = word[args], word[args + 8], word[args + 16]
    cls, given, state = class_of(thing), class_of(value), active_state()
    is_plain = cls == c.DICT or cls == c.DEFAULT_DICT or cls == c.LIST and class_of(key) != c.SLICE or not current()
    is_array = given == c.ARRAY and holds_doubles(value)
    is_number = given == c.FLOAT or given == c.FLOAT64 or given == c.INT
    if cls == c.ARRAY and state and has_other_dtype(thing) and (is_number or is_array or has_other_dtype(value)):
        distance = slot_distance(state, thing)
        if distance and distance != UNKNOWN and (is_basic(key) or is_advanced(key)):
            return pass_on(context, state, args, count)
    elif cls == c.ARRAY and (is_number or is_array) and (is_basic(key) or is_advanced(key)):
        is_plain = not state or holds_integers(thing)
        if not is_plain and holds_doubles(thing):
            source, distance = (
                slot_distance(state, value) if is_array else slot_of(state, value),
                slot_distance(state, thing),
            )
            is_plain = not source and not distance
            if source and not distance and can_get_region(thing):
                distance = blank_region(state, thing)
                if not distance:
                    return 0
            if distance and distance != UNKNOWN and not (is_array and source == UNKNOWN):
                return set_elements(state, args, source, distance)
    if not is_plain:
        return fall_back(context, args, count, 0)
    return 0 if c.PyObject_SetItem(thing, key, value) else new(c.NONE)


def iterate(context: int, args: int, count: int, keywords: int) -> int:
    """Once the Python kernel has passed an instance of a built-in class on, that class's address plus 1 is a key."""
    thing, state = word[args], current()
    cls = class_of(thing)
    if is_builtin(cls) or not state or by_address(word[state + c.CALLEES], cls + 1):
        return new(thing)
    if cls == c.GENERATOR and has_generic_code(thing, c.NAME_GI_CODE):
        return new(thing)
    result = fall_back(context, args, count, 0)
    is_static = not c.PyType_GetFlags(cls) & c.HEAP_TYPE
    if (
        result == thing
        and is_static
        and cls != c.GENERATOR
        and not put_by_address(word[state + c.CALLEES], cls + 1, cls)
    ):
        c.PyErr_Clear()
    return result


def is_in(context: int, args: int, count: int, keywords: int) -> int:
    if not is_builtin(class_of(word[args + 8])) and class_of(word[args + 8]) != c.DEFAULT_DICT:
        return fall_back(context, args, count, 0)
    found = c.PySequence_Contains(word[args + 8], word[args])
    if found >= 0 and is_active_key(word[args]) and not is_in_python(class_of(word[args])):
        return fall_back(context, args, count, 0)
    return 0 if found < 0 else c.PyBool_FromLong(found)


def truth(context: int, args: int, count: int, keywords: int) -> int:
    if word[args] == c.TRUE or word[args] == c.FALSE:
        return new(word[args])
    if is_in_python(class_of(word[args])) or may_be_zero(word[args]):
        return fall_back(context, args, count, 0)
    found = c.PyObject_IsTrue(word[args])
    return 0 if found < 0 else c.PyBool_FromLong(found)


def tested(context: int, args: int, count: int, keywords: int) -> int:
    """It serves as `untested` too."""
    is_plain = not is_in_python(class_of(word[args])) and not may_be_zero(word[args])
    return new(word[args]) if is_plain else fall_back(context, args, count, 0)


def compare(context: int, args: int, count: int, keywords: int) -> int:
    """Its own word is CPython's number for the comparison. A third argument marks a test of a loop's."""
    if count < 2 or keywords or is_in_python(class_of(word[args])) or is_in_python(class_of(word[args + 8])):
        return fall_back(context, args, count, keywords)
    count_switch(word[args], word[args + 8])
    if may_be_tied(word[args], word[args + 8], word[context + OWN] >> 1 == 1, 1e-3 if count > 2 else 1e-7):
        return fall_back(context, args, count, 0)
    return c.PyObject_RichCompare(word[args], word[args + 8], word[context + OWN])

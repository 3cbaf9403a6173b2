# mypy: disable-error-code="empty-body"
"""What the kernels' source may name: memory, C's functions, the layouts of objects, and some objects' addresses."""

from __future__ import annotations

import collections
import datetime
import sys
import sysconfig
import types
from typing import Any

import numpy as np

from adjoint.generic.core.recording import MOST_SLOTS as MOST_SLOTS
from adjoint.generic.core.recording import State
from adjoint.generic.core.refusals import GENERIC as GENERIC_MARK
from adjoint.generic.core.slots import HEADER as HEADER
from adjoint.generic.numpy.products import MOST_TERMS as MOST_TERMS

# C's `int`, where a plain `int` is 64 bits wide.
CInt = int
word: Any = ...
real: Any = ...
single: Any = ...
int32: Any = ...
byte: Any = ...
local: Any = ...

_HEAD = object.__basicsize__
TYPE = _HEAD - 8
FLOAT_VALUE = _HEAD
SIZE = _HEAD
TUPLE_ITEMS = tuple.__basicsize__
LIST_ITEMS = _HEAD + 8
BYTES_DATA = bytes.__basicsize__ - 1
DESCRIPTOR_CLASS = _HEAD
# In a `super` object, the class whose order of bases it follows, or 0.
SUPER_ORDER = _HEAD + 16
# If so, another thread may change a list, a dict or a class at any time, and an object does not begin with its count.
FREE_THREADED = int(bool(sysconfig.get_config_var("Py_GIL_DISABLED")))
# NumPy's ABI.
DATA, NDIM, SHAPE, STRIDES, BASE, DTYPE, FLAGS = range(_HEAD, _HEAD + 56, 8)
DTYPE_KIND, DTYPE_CHAR, DTYPE_ORDER = _HEAD + 8, _HEAD + 9, _HEAD + 10
CONTIGUOUS, FORTRAN_CONTIGUOUS, WRITEABLE = 0x1, 0x2, 0x400
# In the place of the number of a partial derivative: the result is a truth value, a product of matrices or a conjugate.
DISCRETE, PRODUCT, CONJUGATE = -2, -3, -4
# CPython's stable ABI.
HEAP_TYPE, IMMUTABLE_TYPE = 1 << 9, 1 << 8
DESCR_GET, DESCR_SET, GETATTRO, NEW, SETATTRO = 54, 55, 58, 65, 69

DEPTH = State.depth.offset
NEXT_SLOT = State.next_slot.offset
EDGE_COUNT = State.edge_count.offset
EDGE_CAPACITY = State.edge_capacity.offset
EDGE_MEMORY = State.edge_memory.offset
ALLOWANCE = State.allowance.offset
RECORDING = State.recording.offset
REGIONS = State.regions.offset
CALLEES = State.callees.offset
KEYS = State.keys.offset
SWITCHES = State.switches.offset
HAS_ROOTS = State.has_roots.offset
TABLE = State.table.offset
TABLE_BITS = State.table_bits.offset
TABLE_COUNT = State.table_count.offset


class Address(int):
    """Stands for the address of an object, which the linker supplies."""

    thing: Any

    def __new__(cls, thing: Any) -> Address:
        address = super().__new__(cls, id(thing))
        address.thing = thing
        return address


NONE = Address(None)
TRUE = Address(True)
FALSE = Address(False)
EMPTY_TUPLE = Address(())
ELLIPSIS = Address(...)
DATE = Address(datetime.date)
DATETIME = Address(datetime.datetime)
TIMEDELTA = Address(datetime.timedelta)
NOT_IMPLEMENTED = Address(NotImplemented)
ATTRIBUTE_ERROR = Address(AttributeError)
INDEX_ERROR = Address(IndexError)
NO_SUCH_SLOT = Address("an edge names a slot that does not exist")
OBJECT = Address(object)
CLASS = Address(type)
FLOAT = Address(float)
INT = Address(int)
BOOL = Address(bool)
STR = Address(str)
BYTES = Address(bytes)
LIST = Address(list)
TUPLE = Address(tuple)
DICT = Address(dict)
SET = Address(set)
RANGE = Address(range)
SLICE = Address(slice)
DEFAULT_DICT = Address(collections.defaultdict)
PROPERTY = Address(property)
SUPER = Address(super)
FUNCTION = Address(types.FunctionType)
METHOD = Address(types.MethodType)
BUILTIN = Address(types.BuiltinFunctionType)
METHOD_DESCRIPTOR = Address(types.MethodDescriptorType)
MEMBER = Address(types.MemberDescriptorType)
GETSET = Address(types.GetSetDescriptorType)
MODULE = Address(types.ModuleType)
GENERATOR = Address(types.GeneratorType)
ARRAY = Address(np.ndarray)
FLOAT64 = Address(np.float64)
FLOAT32 = Address(np.float32)
COMPLEX = Address(complex)
COMPLEX128 = Address(np.complex128)
INT64 = Address(np.int64)
NUMPY_BOOL = Address(np.bool_)
DOUBLE = Address(np.dtype(float))
GENERIC = Address(GENERIC_MARK)
PLAIN_GETTER = Address(object.__getattribute__)
NAME_GETATTRIBUTE = Address(sys.intern("__getattribute__"))
NAME_GETATTR = Address(sys.intern("__getattr__"))
NAME_CODE = Address(sys.intern("__code__"))
NAME_CO_CONSTS = Address(sys.intern("co_consts"))
NAME_GI_CODE = Address(sys.intern("gi_code"))
NAME_GET = Address(sys.intern("__get__"))
NAME_MRO = Address(sys.intern("__mro__"))
NAME_FGET = Address(sys.intern("fget"))
NAME_GROW = Address(sys.intern("grow"))
NAME_TIDY = Address(sys.intern("tidy"))
NAME_ASTYPE = Address(sys.intern("astype"))
# Room for the key under which each thread keeps the address of its state.
THREAD_KEY = Address(bytes(64))


def Py_IncRef(thing: int) -> None: ...


def Py_DecRef(thing: int) -> None: ...


def PyThread_tss_create(key: int) -> CInt: ...


def PyThread_tss_get(key: int) -> int: ...


def PyThread_tss_set(key: int, value: int) -> CInt: ...


def PyMem_RawCalloc(count: int, size: int) -> int: ...


def PyMem_RawFree(memory: int) -> None: ...


def PyErr_NoMemory() -> int: ...


def PyErr_Occurred() -> int: ...


def PyErr_SetObject(cls: int, value: int) -> None: ...


def PyErr_Clear() -> None: ...


def PyErr_ExceptionMatches(cls: int) -> CInt: ...


# C's `long` has 32 bits on Windows. The flags fit in those everywhere.
def PyType_GetFlags(cls: int) -> CInt: ...


def PyType_GetSlot(cls: int, slot: CInt) -> int: ...


def _PyType_Lookup(cls: int, name: int) -> int: ...


def _PyType_LookupRef(cls: int, name: int) -> int: ...


def PyObject_Vectorcall(function: int, args: int, count: int, keywords: int) -> int: ...


def PyObject_VectorcallMethod(name: int, args: int, count: int, keywords: int) -> int: ...


def PyObject_GetAttr(thing: int, name: int) -> int: ...


def PyObject_GenericGetDict(thing: int, unused: int) -> int: ...


def PyObject_GenericGetAttr(thing: int, name: int) -> int: ...


def PyObject_SetAttr(thing: int, name: int, value: int) -> CInt: ...


def PyObject_GetItem(thing: int, key: int) -> int: ...


def PyObject_SetItem(thing: int, key: int, value: int) -> CInt: ...


def PyObject_RichCompare(a: int, b: int, comparison: CInt) -> int: ...


def PyObject_Hash(thing: int) -> int: ...


def PyObject_IsTrue(thing: int) -> CInt: ...


def PySequence_Contains(container: int, item: int) -> CInt: ...


def PyNumber_AsSsize_t(number: int, error: int) -> int: ...


def PyBool_FromLong(truth: int) -> int: ...


def PyLong_FromLongLong(number: int) -> int: ...


def PyLong_AsLongLong(number: int) -> int: ...


def PyLong_AsDouble(number: int) -> float: ...


def PyDict_GetItem(table: int, key: int) -> int: ...


def PyDict_GetItemWithError(table: int, key: int) -> int: ...


def PyDict_GetItemRef(table: int, key: int, found: int) -> CInt: ...


def PyList_AsTuple(items: int) -> int: ...


def PyDict_SetItem(table: int, key: int, value: int) -> CInt: ...


def PyTuple_New(size: int) -> int: ...


def PyByteArray_FromStringAndSize(text: int, size: int) -> int: ...


def PyByteArray_AsString(array: int) -> int: ...


def PyMethod_New(function: int, receiver: int) -> int: ...


def PyMethod_Function(method: int) -> int: ...


def PyMethod_Self(method: int) -> int: ...


def PyCFunction_GetFunction(function: int) -> int: ...


def PyCFunction_GetSelf(function: int) -> int: ...


def PyType_IsSubtype(cls: int, base: int) -> CInt: ...


def memset(memory: int, value: CInt, size: int) -> int: ...


def PyFloat_FromDouble(number: float) -> int: ...
def PyComplex_FromDoubles(real: float, imaginary: float) -> int: ...
def PyArray_NewCopy(array: int, order: CInt) -> int: ...
def PyArray_SetBaseObject(array: int, base: int) -> CInt: ...
def PyArray_NewFromDescr(
    cls: int, dtype: int, ndim: CInt, shape: int, strides: int, data: int, flags: CInt, parent: int
) -> int: ...


# The `tp_new` of `object`.
def new_object(cls: int, args: int, keywords: int) -> int: ...

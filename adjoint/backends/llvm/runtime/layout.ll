; The records of the runtime, and what it takes from C, Python and NumPy. The files of this folder are one module,
; with either `posix.ll` or `windows.ll`.
;
; ../layout.py reads the records for the code generator, which knows a field by the name before the colon in its
; comment. That file also supplies the numbers that are written here as a dollar sign and a name.

; Every buffer and stack begins with this.
%Header = type {
  i64, ; 0 references: how many native code holds
  ptr, ; 1 object: its Python object, if it has one
  i64, ; 2 size: in bytes
  i32, ; 3 kind: 0 a buffer whose data follows, 1 Python's array, 2 a stack, $READ_ONLY a read-only array, 4 a window
  i32  ; 4 charged: whether a tape has been charged for it
}

%Stack = type {
  %Header, ; 0 header: as above
  ptr, ; 1 top: just past the last item
  ptr, ; 2 end: just past the room that it has
  ptr, ; 3 base: the first item
  i64, ; 4 item_size: in bytes
  i64, ; 5 owns: what each item holds a reference to: 0 nothing, 1 a header, 2 an object
  ptr, ; 6 hint: where to note the capacity for the next call
  ptr, ; 7 partitions: the stack of its partitions
  ptr  ; 8 partition: the one in use
}

; The start of a NumPy array.
%Array = type {
  [$COUNT_WORDS x i64], ; 0 references: as in any Python object; a free-threaded build also has its owner and lock here
  ptr, ; 1 type: as in any Python object
  ptr, ; 2 data: the first element
  i32, ; 3 ndim: the number of axes
  ptr, ; 4 shape: a length for each axis
  ptr, ; 5 strides: in bytes
  ptr, ; 6 base: the owner of its memory
  ptr, ; 7 dtype: NumPy's descriptor
  i32  ; 8 flags: as in `ndarray.flags.num`
}

; One call of compiled code.
%Run = type {
  i64, ; 0 tape: its bytes so far
  i64, ; 1 limit: of those bytes; until Python has been asked, -1, or -2 if the user has set none and -3 otherwise
  i64, ; 2 calls: how many are left before a RecursionError
  i64, ; 3 floor: the lowest address of the machine's stack that is known to be safe
  i64, ; 4 failed_at: the number of the source position at which it failed
  i64, ; 5 fuel: trips of loops left before the next poll
  ptr, ; 6 thread: its record
  i1,  ; 7 shared: whether other threads may hold its buffers and stacks
  ptr, ; 8 job: the loop of which it is running a chunk, or null
  i64  ; 9 chunk: that chunk
}

%Thread = type {
  ptr,         ; 0 Python's state of the thread while it is without the GIL, otherwise null
  i64,         ; 1 when it last took or gave up the GIL
  i64,         ; 2 for how long it may keep the GIL
  i64,         ; 3 how many objects wait to be released
  [64 x ptr],  ; 4 those objects
  i64,         ; 5 bytes in its free lists
  [257 x ptr]  ; 6 the lists, by size in units of 64 bytes
}

@PyExc_IndexError = external global ptr
@PyExc_ValueError = external global ptr
@PyExc_TypeError = external global ptr
@PyExc_OverflowError = external global ptr
@PyExc_RecursionError = external global ptr
@PyExc_RuntimeError = external global ptr
@PyExc_KeyboardInterrupt = external global ptr
@thread_count = external global i64
@split_count = external global i64
@get_num_threads = external global i8
@ndarray_type = external global i8
@byte_dtype = external global i8
@stack_floor = external global i8
@tape_limit = external global i8
@tape_overflow = external global i8

declare ptr @getenv(ptr)
declare ptr @memcpy(ptr, ptr, i64)
declare i32 @memcmp(ptr, ptr, i64)
declare i32 @PyGILState_Ensure()
declare i32 @Py_GetRecursionLimit()
declare i32 @PyCapsule_SetDestructor(ptr, ptr)
declare void @Py_IncRef(ptr)
declare void @Py_DecRef(ptr)
declare ptr @PyErr_NoMemory()
declare ptr @PyErr_Format(ptr, ptr, ...)
declare void @PyErr_SetObject(ptr, ptr)
declare void @PyErr_Fetch(ptr, ptr, ptr)
declare void @PyErr_Restore(ptr, ptr, ptr)
declare void @PyErr_NormalizeException(ptr, ptr, ptr)
declare i32 @PyErr_CheckSignals()
declare ptr @PyEval_SaveThread()
declare void @PyEval_RestoreThread(ptr)
declare ptr @PyObject_CallFunction(ptr, ptr, ...)
declare i64 @PyLong_AsLongLong(ptr)
declare ptr @PyCapsule_New(ptr, ptr, ptr)
declare ptr @PyCapsule_GetPointer(ptr, ptr)
declare ptr @PyArray_NewFromDescr(ptr, ptr, i32, ptr, ptr, ptr, i32, ptr)
declare i32 @PyArray_SetBaseObject(ptr, ptr)
declare i8 @PyArray_EquivTypes(ptr, ptr)

; The records of the runtime, and what it takes from C, Python and NumPy. The files of this folder are one module.

; Every buffer and stack begins with a count of native references, its Python object if it has one, its size in
; bytes, its kind, and whether a tape has been charged for it. The kinds are 0 for a buffer whose data follows, 1 for
; an array of Python's, 2 for a stack, 3 for a read-only array of Python's, 4 for a window on a stack.
%Header = type { i64, ptr, i64, i32, i32 }
; After the header: top, end, base, the size of an item, what items own (0 nothing, 1 a header, 2 an object), where to
; note the capacity for the next call, the stack of its marks, and the mark in use.
%Stack = type { %Header, ptr, ptr, ptr, i64, i64, ptr, ptr, ptr }
%Array = type { i64, ptr, ptr, i32, ptr, ptr, ptr, ptr, i32 }

; One call of compiled code.
%Run = type {
  i64, ; 0 bytes of tape
  i64, ; 1 their limit; until Python has been asked, -1, or -2 if the user has set none and -3 otherwise
  i64, ; 2 calls left before a RecursionError
  i64, ; 3 the lowest address of the machine's stack that is known to be safe
  i64, ; 4 the operation that failed
  i64, ; 5 trips of loops left before the next poll
  ptr, ; 6 its thread
  i1,  ; 7 whether other threads may hold its buffers and stacks
  ptr, ; 8 the loop of which it is running a chunk, or null
  i64  ; 9 that chunk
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

declare ptr @malloc(i64)
declare ptr @aligned_alloc(i64, i64)
declare ptr @calloc(i64, i64)
declare ptr @realloc(ptr, i64)
declare void @free(ptr)
declare ptr @getenv(ptr)
declare ptr @memcpy(ptr, ptr, i64)
declare i32 @memcmp(ptr, ptr, i64)
declare i32 @timespec_get(ptr, i32)
declare i32 @pthread_key_create(ptr, ptr)
declare ptr @pthread_getspecific(i64)
declare i32 @pthread_setspecific(i64, ptr)
declare i32 @pthread_create(ptr, ptr, ptr, ptr)
declare i32 @pthread_mutex_init(ptr, ptr)
declare i32 @pthread_mutex_lock(ptr)
declare i32 @pthread_mutex_unlock(ptr)
declare i32 @pthread_cond_init(ptr, ptr)
declare i32 @pthread_cond_wait(ptr, ptr)
declare i32 @pthread_cond_broadcast(ptr)
declare i32 @sched_yield()
declare i32 @usleep(i32)
declare i32 @getpid()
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

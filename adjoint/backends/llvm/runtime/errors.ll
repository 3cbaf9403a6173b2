; Sets exceptions. Each of these leaves the thread with the GIL.

@out_of_bounds = private constant [57 x i8] c"index %lld is out of bounds for axis %lld with size %lld\00"
@too_large = private constant [75 x i8] c"an integer outgrew 64 bits; pass backend='python' for integers of any size\00"
@too_deep = private constant [33 x i8] c"maximum recursion depth exceeded\00"
@read_only = private constant [36 x i8] c"assignment destination is read-only\00"
@odd_stride = private constant [88 x i8] c"an array's strides are no multiples of its item size; copy it, or pass backend='python'\00"
@empty_tape = private constant [18 x i8] c"the tape is empty\00"
@object_and_integer = private constant [3 x i8] c"OL\00"

define internal void @set_error(ptr %variable, ptr %message) {
  call void @adjoint_hold()
  %class = load ptr, ptr %variable
  %nothing = call ptr (ptr, ptr, ...) @PyErr_Format(ptr %class, ptr %message)
  ret void
}

define internal void @memory_error() {
  call void @adjoint_hold()
  %nothing = call ptr @PyErr_NoMemory()
  ret void
}

; A null `error` means that making it raised already.
define void @adjoint_raise(ptr %error) {
  call void @adjoint_hold()
  %none = icmp eq ptr %error, null
  br i1 %none, label %done, label %set
set:
  %at = getelementptr ptr, ptr %error, i64 $COUNT_WORDS
  %class = load ptr, ptr %at
  call void @PyErr_SetObject(ptr %class, ptr %error)
  br label %done
done:
  ret void
}

define void @adjoint_index_error(i64 %index, i64 %axis, i64 %length) {
  call void @adjoint_hold()
  %class = load ptr, ptr @PyExc_IndexError
  %nothing = call ptr (ptr, ptr, ...) @PyErr_Format(ptr %class, ptr @out_of_bounds, i64 %index, i64 %axis, i64 %length)
  ret void
}

define void @adjoint_overflow_error() {
  call void @set_error(ptr @PyExc_OverflowError, ptr @too_large)
  ret void
}

define void @adjoint_read_only_error() {
  call void @set_error(ptr @PyExc_ValueError, ptr @read_only)
  ret void
}

define void @adjoint_stride_error() {
  call void @set_error(ptr @PyExc_ValueError, ptr @odd_stride)
  ret void
}

define void @adjoint_empty_tape_error() {
  call void @set_error(ptr @PyExc_IndexError, ptr @empty_tape)
  ret void
}

; Whether a call may go on that has no `calls` left, or whose frame is below the lowest address known to be safe.
define i1 @adjoint_deepen(ptr %run, i64 %calls, i64 %frame) {
  call void @adjoint_hold()
  %answer = call ptr (ptr, ptr, ...) @PyObject_CallFunction(ptr @stack_floor, ptr @one_integer, i64 %frame)
  %failed = icmp eq ptr %answer, null
  br i1 %failed, label %fail, label %note
note:
  %floor = call i64 @PyLong_AsLongLong(ptr %answer)
  call void @Py_DecRef(ptr %answer)
  %at = getelementptr %Run, ptr %run, i32 0, i32 3
  store i64 %floor, ptr %at
  %room = icmp ugt i64 %frame, %floor
  %some = icmp sgt i64 %calls, 0
  %fine = and i1 %room, %some
  br i1 %fine, label %allow, label %refuse
allow:
  ret i1 true
refuse:
  call void @set_error(ptr @PyExc_RecursionError, ptr @too_deep)
  br label %fail
fail:
  ret i1 false
}

; Show the pending exception to `report`, with the number of the operation that failed.
define void @adjoint_report(ptr %report, i64 %position) {
  %class = alloca ptr
  %error = alloca ptr
  %traceback = alloca ptr
  call void @PyErr_Fetch(ptr %class, ptr %error, ptr %traceback)
  call void @PyErr_NormalizeException(ptr %class, ptr %error, ptr %traceback)
  %a = load ptr, ptr %class
  %b = load ptr, ptr %error
  %c = load ptr, ptr %traceback
  %result = call ptr (ptr, ptr, ...) @PyObject_CallFunction(ptr %report, ptr @object_and_integer, ptr %b, i64 %position)
  call void @Py_DecRef(ptr %result)
  call void @PyErr_Restore(ptr %a, ptr %b, ptr %c)
  ret void
}

; Raise what `make()` gives.
define void @adjoint_raise_new(ptr %make) {
  call void @adjoint_hold()
  %error = call ptr (ptr, ptr, ...) @PyObject_CallFunction(ptr %make, ptr null)
  call void @adjoint_raise(ptr %error)
  call void @Py_DecRef(ptr %error)
  ret void
}

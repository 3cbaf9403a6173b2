; What compiled functions call: memory, tapes, and the border with Python. All of it runs with the GIL held.

; Every buffer and stack begins with a count of native references, its Python object if it has one, its size in
; bytes, and its kind: 0 for a buffer whose data follows, 1 for an array of Python's, 2 for a stack, 3 for a
; read-only array of Python's.
%Header = type { i64, ptr, i64, i32, i32 }
; After the header: top, end, base, the size of an item, what items own (0 nothing, 1 a header, 2 an object), and
; where to note the capacity for the next call.
%Stack = type { %Header, ptr, ptr, ptr, i64, i64, ptr }
; One call's bytes of tape, their limit, calls left before a RecursionError, lowest stack address, failing operation.
%Run = type { i64, i64, i64, i64, i64 }
%Array = type { i64, ptr, ptr, i32, ptr, ptr, ptr, ptr, i32 }

@PyExc_IndexError = external global ptr
@PyExc_ValueError = external global ptr
@PyExc_TypeError = external global ptr
@PyExc_OverflowError = external global ptr
@PyExc_RecursionError = external global ptr
@ndarray_type = external global i8
@byte_dtype = external global i8
@stack_floor = external global i8
@tape_limit = external global i8
@tape_overflow = external global i8

@out_of_bounds = private constant [57 x i8] c"index %lld is out of bounds for axis %lld with size %lld\00"
@too_large = private constant [75 x i8] c"an integer outgrew 64 bits; pass backend='python' for integers of any size\00"
@too_deep = private constant [33 x i8] c"maximum recursion depth exceeded\00"
@bad_shape = private constant [43 x i8] c"array dimensions are negative or too large\00"
@wrong_array = private constant [62 x i8] c"%R is not an array of the type that the compiled code expects\00"
@read_only = private constant [36 x i8] c"assignment destination is read-only\00"
@odd_stride = private constant [88 x i8] c"an array's strides are no multiples of its item size; copy it, or pass backend='python'\00"
@empty_tape = private constant [18 x i8] c"the tape is empty\00"
@limit_variable = private constant [19 x i8] c"ADJOINT_TAPE_LIMIT\00"
@one_integer = private constant [2 x i8] c"L\00"
@object_and_integer = private constant [3 x i8] c"OL\00"

; Freed blocks by size class, kept because touching new pages can cost more than the arithmetic done in them.
@pool = internal global [512 x ptr] zeroinitializer
@pooled = internal global i64 0

declare ptr @malloc(i64)
declare ptr @aligned_alloc(i64, i64)
declare ptr @realloc(ptr, i64)
declare void @free(ptr)
declare ptr @getenv(ptr)
declare ptr @memcpy(ptr, ptr, i64)
declare i32 @memcmp(ptr, ptr, i64)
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

; Sizes from 512 bytes up come in eight steps to a doubling.
define internal i64 @rounded(i64 %size) {
  %zeros = call i64 @llvm.ctlz.i64(i64 %size, i1 false)
  %shift = sub i64 60, %zeros
  %step = shl i64 1, %shift
  %mask = sub i64 %step, 1
  %over = add i64 %size, %mask
  %keep = xor i64 %mask, -1
  %up = and i64 %over, %keep
  %small = icmp ult i64 %size, 512
  %result = select i1 %small, i64 %size, i64 %up
  ret i64 %result
}

define internal ptr @list_for(i64 %size) {
  %zeros = call i64 @llvm.ctlz.i64(i64 %size, i1 false)
  %shift = sub i64 60, %zeros
  %top = lshr i64 %size, %shift
  %row = shl i64 %shift, 3
  %class = add i64 %row, %top
  %list = getelementptr ptr, ptr @pool, i64 %class
  ret ptr %list
}

define internal ptr @take(i64 %size) {
  %is_small = icmp ult i64 %size, 512
  br i1 %is_small, label %small, label %large
small:
  %plain = call ptr @malloc(i64 %size)
  ret ptr %plain
large:
  %list = call ptr @list_for(i64 %size)
  %block = load ptr, ptr %list
  %none = icmp eq ptr %block, null
  br i1 %none, label %new, label %reuse
new:
  %aligned = call ptr @aligned_alloc(i64 64, i64 %size)
  ret ptr %aligned
reuse:
  %next = load ptr, ptr %block
  store ptr %next, ptr %list
  %held = load i64, ptr @pooled
  %less = sub i64 %held, %size
  store i64 %less, ptr @pooled
  ret ptr %block
}

define internal void @drain() {
start:
  store i64 0, ptr @pooled
  br label %look
look:
  %class = phi i64 [0, %start], [%class, %drop], [%following, %advance]
  %list = getelementptr ptr, ptr @pool, i64 %class
  %block = load ptr, ptr %list
  %none = icmp eq ptr %block, null
  br i1 %none, label %advance, label %drop
drop:
  %next = load ptr, ptr %block
  store ptr %next, ptr %list
  call void @free(ptr %block)
  br label %look
advance:
  %following = add i64 %class, 1
  %more = icmp ult i64 %following, 512
  br i1 %more, label %look, label %done
done:
  ret void
}

; The pool holds at most 256 MiB, and no block above 128 MiB.
define internal void @give(ptr %block, i64 %size) {
  %above = sub i64 %size, 512
  %fits = icmp ule i64 %above, 134217728
  br i1 %fits, label %weigh, label %drop
drop:
  call void @free(ptr %block)
  ret void
weigh:
  %before = load i64, ptr @pooled
  %would = add i64 %before, %size
  %full = icmp ugt i64 %would, 268435456
  br i1 %full, label %empty, label %keep
empty:
  call void @drain()
  br label %keep
keep:
  %list = call ptr @list_for(i64 %size)
  %next = load ptr, ptr %list
  store ptr %next, ptr %block
  store ptr %block, ptr %list
  %held = load i64, ptr @pooled
  %more = add i64 %held, %size
  store i64 %more, ptr @pooled
  ret void
}

define internal ptr @new_header(i64 %wanted, i32 %kind) {
  %size = call i64 @rounded(i64 %wanted)
  %header = call ptr @take(i64 %size)
  %none = icmp eq ptr %header, null
  br i1 %none, label %fail, label %fill
fail:
  %nothing = call ptr @PyErr_NoMemory()
  ret ptr null
fill:
  %sized = insertvalue %Header { i64 1, ptr null, i64 0, i32 0, i32 0 }, i64 %size, 2
  %whole = insertvalue %Header %sized, i32 %kind, 3
  store %Header %whole, ptr %header
  ret ptr %header
}

; The data begins 64 bytes in. A negative size stands for a shape that is negative or overflows.
define ptr @adjoint_allocate(i64 %bytes) {
  %bad = icmp ugt i64 %bytes, 4611686018427387904
  br i1 %bad, label %refuse, label %make
refuse:
  %class = load ptr, ptr @PyExc_ValueError
  %nothing = call ptr (ptr, ptr, ...) @PyErr_Format(ptr %class, ptr @bad_shape)
  ret ptr null
make:
  %size = add i64 %bytes, 64
  %header = call ptr @new_header(i64 %size, i32 0)
  ret ptr %header
}

define internal void @free_header(ptr %header) {
  %at = getelementptr %Header, ptr %header, i32 0, i32 2
  %size = load i64, ptr %at
  call void @give(ptr %header, i64 %size)
  ret void
}

; Apply `change` to a stack's items, if they own anything: to their headers, or else `change_object` to them.
define internal void @each_item(ptr %stack, ptr %change, ptr %change_object) {
start:
  %whole = load %Stack, ptr %stack
  %top = extractvalue %Stack %whole, 1
  %base = extractvalue %Stack %whole, 3
  %size = extractvalue %Stack %whole, 4
  %owns = extractvalue %Stack %whole, 5
  %objects = icmp eq i64 %owns, 2
  %function = select i1 %objects, ptr %change_object, ptr %change
  %plain = icmp eq i64 %owns, 0
  br i1 %plain, label %done, label %look
look:
  %item = phi ptr [%base, %start], [%next, %visit]
  %more = icmp ult ptr %item, %top
  br i1 %more, label %visit, label %done
visit:
  %held = load ptr, ptr %item
  call void %function(ptr %held)
  %next = getelementptr i8, ptr %item, i64 %size
  br label %look
done:
  ret void
}

define internal void @free_stack(ptr %stack) {
  call void @each_item(ptr %stack, ptr @adjoint_release, ptr @Py_DecRef)
  %whole = load %Stack, ptr %stack
  %end = extractvalue %Stack %whole, 2
  %base = extractvalue %Stack %whole, 3
  %high = ptrtoint ptr %end to i64
  %low = ptrtoint ptr %base to i64
  %capacity = sub i64 %high, %low
  call void @give(ptr %base, i64 %capacity)
  call void @free_header(ptr %stack)
  ret void
}

define internal void @destroy_capsule(ptr %capsule) {
  %header = call ptr @PyCapsule_GetPointer(ptr %capsule, ptr null)
  %at = getelementptr %Header, ptr %header, i32 0, i32 3
  %kind = load i32, ptr %at
  %is_stack = icmp eq i32 %kind, 2
  %function = select i1 %is_stack, ptr @free_stack, ptr @free_header
  call void %function(ptr %header)
  ret void
}

define void @adjoint_retain(ptr %header) {
  %none = icmp eq ptr %header, null
  br i1 %none, label %done, label %count
count:
  %old = load i64, ptr %header
  %new = add i64 %old, 1
  store i64 %new, ptr %header
  br label %done
done:
  ret void
}

; Once Python has seen a buffer or a stack, its capsule frees it, and native references keep the capsule alive.
define void @adjoint_release(ptr %header) {
  %none = icmp eq ptr %header, null
  br i1 %none, label %done, label %count
count:
  %whole = load %Header, ptr %header
  %old = extractvalue %Header %whole, 0
  %object = extractvalue %Header %whole, 1
  %kind = extractvalue %Header %whole, 3
  %new = sub i64 %old, 1
  store i64 %new, ptr %header
  %last = icmp eq i64 %new, 0
  br i1 %last, label %dispose, label %done
dispose:
  %unseen = icmp eq ptr %object, null
  %borrowed = trunc i32 %kind to i1
  %ours = or i1 %unseen, %borrowed
  br i1 %ours, label %free, label %let_go
free:
  %is_stack = icmp eq i32 %kind, 2
  %function = select i1 %is_stack, ptr @free_stack, ptr @free_header
  call void %function(ptr %header)
  br label %let_go
let_go:
  call void @Py_DecRef(ptr %object)
  br label %done
done:
  ret void
}

; After a failure: release what a function still holds. Its slots alternate between headers and objects.
define void @adjoint_unwind(ptr %slots, i64 %count) {
start:
  br label %look
look:
  %k = phi i64 [0, %start], [%next, %drop]
  %more = icmp ult i64 %k, %count
  br i1 %more, label %drop, label %done
drop:
  %slot = getelementptr ptr, ptr %slots, i64 %k
  %held = load ptr, ptr %slot
  %is_object = trunc i64 %k to i1
  %function = select i1 %is_object, ptr @Py_DecRef, ptr @adjoint_release
  call void %function(ptr %held)
  %next = add i64 %k, 1
  br label %look
done:
  ret void
}

define ptr @adjoint_import_array(ptr %object, ptr %dtype, i32 %ndim) {
  %at = getelementptr %Array, ptr %object, i32 0, i32 1
  %class = load ptr, ptr %at
  %is_array = icmp eq ptr %class, @ndarray_type
  br i1 %is_array, label %inspect, label %refuse
inspect:
  %whole = load %Array, ptr %object
  %rank = extractvalue %Array %whole, 3
  %descr = extractvalue %Array %whole, 7
  %same = call i8 @PyArray_EquivTypes(ptr %descr, ptr %dtype)
  %same_dtype = icmp ne i8 %same, 0
  %same_rank = icmp eq i32 %rank, %ndim
  %fits = and i1 %same_dtype, %same_rank
  br i1 %fits, label %wrap, label %refuse
refuse:
  %error = load ptr, ptr @PyExc_TypeError
  %nothing = call ptr (ptr, ptr, ...) @PyErr_Format(ptr %error, ptr @wrong_array, ptr %object)
  ret ptr null
wrap:
  %flags = extractvalue %Array %whole, 8
  %writeable = and i32 %flags, 1024
  %read_only = icmp eq i32 %writeable, 0
  %kind = select i1 %read_only, i32 3, i32 1
  %header = call ptr @new_header(i64 32, i32 %kind)
  %none = icmp eq ptr %header, null
  br i1 %none, label %done, label %hold
hold:
  call void @Py_IncRef(ptr %object)
  %held = getelementptr %Header, ptr %header, i32 0, i32 1
  store ptr %object, ptr %held
  br label %done
done:
  ret ptr %header
}

; Takes over the reference to `base`.
define internal ptr @new_array(ptr %base, ptr %dtype, i32 %ndim, ptr %shape, ptr %strides, ptr %data, i32 %flags) {
  call void @Py_IncRef(ptr %dtype)
  %array = call ptr @PyArray_NewFromDescr(ptr @ndarray_type, ptr %dtype, i32 %ndim, ptr %shape, ptr %strides, ptr %data, i32 %flags, ptr null)
  %failed = icmp eq ptr %array, null
  %alone = icmp eq ptr %base, null
  %skip = or i1 %failed, %alone
  br i1 %skip, label %drop, label %link
drop:
  call void @Py_DecRef(ptr %base)
  ret ptr %array
link:
  %status = call i32 @PyArray_SetBaseObject(ptr %array, ptr %base)
  ret ptr %array
}

; `layout` holds the shape, then the strides in bytes. An array that came from Python goes back as itself.
define ptr @adjoint_export_array(ptr %header, ptr %dtype, i32 %ndim, ptr %layout, ptr %data) {
start:
  %length = alloca i64
  %rank = zext i32 %ndim to i64
  %strides = getelementptr i64, ptr %layout, i64 %rank
  %none = icmp eq ptr %header, null
  br i1 %none, label %empty, label %owned
empty:
  %placeholder = call ptr @new_array(ptr null, ptr %dtype, i32 %ndim, ptr %layout, ptr %strides, ptr %data, i32 1024)
  ret ptr %placeholder
owned:
  %held = getelementptr %Header, ptr %header, i32 0, i32 1
  %object = load ptr, ptr %held
  %unseen = icmp eq ptr %object, null
  br i1 %unseen, label %publish, label %view
publish:
  %capsule = call ptr @PyCapsule_New(ptr %header, ptr null, ptr null)
  %no_capsule = icmp eq ptr %capsule, null
  br i1 %no_capsule, label %fail, label %cover
cover:
  %at = getelementptr %Header, ptr %header, i32 0, i32 2
  %size = load i64, ptr %at
  %bytes = sub i64 %size, 64
  store i64 %bytes, ptr %length
  %first = getelementptr i8, ptr %header, i64 64
  %buffer = call ptr @new_array(ptr %capsule, ptr @byte_dtype, i32 1, ptr %length, ptr null, ptr %first, i32 1024)
  %no_buffer = icmp eq ptr %buffer, null
  br i1 %no_buffer, label %fail, label %note
note:
  %status = call i32 @PyCapsule_SetDestructor(ptr %capsule, ptr @destroy_capsule)
  store ptr %buffer, ptr %held
  br label %view
view:
  %base = load ptr, ptr %held
  call void @Py_IncRef(ptr %base)
  %whole = load %Array, ptr %base
  %its_data = extractvalue %Array %whole, 2
  %its_ndim = extractvalue %Array %whole, 3
  %its_shape = extractvalue %Array %whole, 4
  %its_strides = extractvalue %Array %whole, 5
  %its_dtype = extractvalue %Array %whole, 7
  %its_flags = extractvalue %Array %whole, 8
  %same_data = icmp eq ptr %its_data, %data
  %same_ndim = icmp eq i32 %its_ndim, %ndim
  %same_dtype = icmp eq ptr %its_dtype, %dtype
  %same_type = and i1 %same_ndim, %same_dtype
  %similar = and i1 %same_data, %same_type
  br i1 %similar, label %compare, label %make
compare:
  %span = shl i64 %rank, 3
  %shapes = call i32 @memcmp(ptr %its_shape, ptr %layout, i64 %span)
  %steps = call i32 @memcmp(ptr %its_strides, ptr %strides, i64 %span)
  %differences = or i32 %shapes, %steps
  %same = icmp eq i32 %differences, 0
  br i1 %same, label %itself, label %make
itself:
  ret ptr %base
make:
  %writeable = and i32 %its_flags, 1024
  %array = call ptr @new_array(ptr %base, ptr %dtype, i32 %ndim, ptr %layout, ptr %strides, ptr %data, i32 %writeable)
  ret ptr %array
fail:
  ret ptr null
}

define ptr @adjoint_new_stack(i64 %item, i64 %owns, ptr %hint) {
  %stack = call ptr @new_header(i64 80, i32 2)
  %none = icmp eq ptr %stack, null
  br i1 %none, label %done, label %fill
fill:
  %header = load %Header, ptr %stack
  %a = insertvalue %Stack zeroinitializer, %Header %header, 0
  %b = insertvalue %Stack %a, i64 %item, 4
  %c = insertvalue %Stack %b, i64 %owns, 5
  %d = insertvalue %Stack %c, ptr %hint, 6
  store %Stack %d, ptr %stack
  br label %done
done:
  ret ptr %stack
}

; The place for the capacity belongs to compiled code, which a stack that Python holds may outlive.
@no_hint = internal global i64 0

define ptr @adjoint_export_stack(ptr %stack) {
  %held = getelementptr %Header, ptr %stack, i32 0, i32 1
  %known = load ptr, ptr %held
  %unseen = icmp eq ptr %known, null
  br i1 %unseen, label %publish, label %done
publish:
  %capsule = call ptr @PyCapsule_New(ptr %stack, ptr null, ptr @destroy_capsule)
  store ptr %capsule, ptr %held
  %hint = getelementptr %Stack, ptr %stack, i32 0, i32 6
  store ptr @no_hint, ptr %hint
  br label %done
done:
  %object = load ptr, ptr %held
  call void @Py_IncRef(ptr %object)
  ret ptr %object
}

define ptr @adjoint_import_stack(ptr %capsule) {
  %stack = call ptr @PyCapsule_GetPointer(ptr %capsule, ptr null)
  %none = icmp eq ptr %stack, null
  br i1 %none, label %done, label %count
count:
  %old = load i64, ptr %stack
  call void @adjoint_retain(ptr %stack)
  %first = icmp eq i64 %old, 0
  br i1 %first, label %hold, label %done
hold:
  call void @Py_IncRef(ptr %capsule)
  br label %done
done:
  ret ptr %stack
}

; How many more bytes the tape may take, which is at least `needed`; or -1, with an exception set.
; Python is asked for the limit only if the user has set one or the tape is large.
define internal i64 @allowance(ptr %run, i64 %needed) {
  %used = load i64, ptr %run
  %total = add i64 %used, %needed
  %at = getelementptr %Run, ptr %run, i32 0, i32 1
  %known = load i64, ptr %at
  %unknown = icmp slt i64 %known, 0
  br i1 %unknown, label %guess, label %compare
guess:
  %setting = call ptr @getenv(ptr @limit_variable)
  %unset = icmp eq ptr %setting, null
  %small = icmp slt i64 %total, 134217728
  %surely = and i1 %unset, %small
  br i1 %surely, label %plenty, label %ask
plenty:
  %rest = sub i64 134217728, %used
  ret i64 %rest
ask:
  %answer = call ptr (ptr, ptr, ...) @PyObject_CallFunction(ptr @tape_limit, ptr null)
  %failed = icmp eq ptr %answer, null
  br i1 %failed, label %fail, label %note
note:
  %bytes = call i64 @PyLong_AsLongLong(ptr %answer)
  call void @Py_DecRef(ptr %answer)
  store i64 %bytes, ptr %at
  br label %compare
compare:
  %limit = load i64, ptr %at
  %fits = icmp sle i64 %total, %limit
  br i1 %fits, label %allow, label %refuse
allow:
  %left = sub i64 %limit, %used
  ret i64 %left
refuse:
  %error = call ptr (ptr, ptr, ...) @PyObject_CallFunction(ptr @tape_overflow, ptr @one_integer, i64 %limit)
  call void @adjoint_raise(ptr %error)
  call void @Py_DecRef(ptr %error)
  br label %fail
fail:
  ret i64 -1
}

; Make room for `bytes` more: double, or go straight to the last call's capacity, as far as the limit allows.
define i1 @adjoint_grow(ptr %run, ptr %stack, i64 %bytes) {
  %whole = load %Stack, ptr %stack
  %top = extractvalue %Stack %whole, 1
  %end = extractvalue %Stack %whole, 2
  %base = extractvalue %Stack %whole, 3
  %hint = extractvalue %Stack %whole, 6
  %low = ptrtoint ptr %base to i64
  %middle = ptrtoint ptr %top to i64
  %high = ptrtoint ptr %end to i64
  %filled = sub i64 %middle, %low
  %capacity = sub i64 %high, %low
  %least = add i64 %filled, %bytes
  %needed = sub i64 %least, %capacity
  %allowed = call i64 @allowance(ptr %run, i64 %needed)
  %refused = icmp slt i64 %allowed, 0
  br i1 %refused, label %fail, label %size
size:
  %noted = load i64, ptr %hint
  %doubled = shl i64 %capacity, 1
  %a = call i64 @llvm.smax.i64(i64 %doubled, i64 %noted)
  %b = call i64 @llvm.smax.i64(i64 %a, i64 256)
  ; Other stacks need room too.
  %share = lshr i64 %allowed, 3
  %most = add i64 %capacity, %share
  %c = call i64 @llvm.smin.i64(i64 %b, i64 %most)
  %d = call i64 @llvm.smax.i64(i64 %c, i64 %least)
  %new = call i64 @rounded(i64 %d)
  %huge = icmp sgt i64 %capacity, 33554432
  br i1 %huge, label %remap, label %move
remap:
  %remapped = call ptr @realloc(ptr %base, i64 %new)
  br label %check
move:
  %taken = call ptr @take(i64 %new)
  %not_taken = icmp eq ptr %taken, null
  br i1 %not_taken, label %exhausted, label %copy
copy:
  %copied = call ptr @memcpy(ptr %taken, ptr %base, i64 %filled)
  call void @give(ptr %base, i64 %capacity)
  br label %check
check:
  %memory = phi ptr [%remapped, %remap], [%taken, %copy]
  %none = icmp eq ptr %memory, null
  br i1 %none, label %exhausted, label %install
install:
  %new_top = getelementptr i8, ptr %memory, i64 %filled
  %new_end = getelementptr i8, ptr %memory, i64 %new
  %top_at = getelementptr %Stack, ptr %stack, i32 0, i32 1
  %end_at = getelementptr %Stack, ptr %stack, i32 0, i32 2
  %base_at = getelementptr %Stack, ptr %stack, i32 0, i32 3
  store ptr %new_top, ptr %top_at
  store ptr %new_end, ptr %end_at
  store ptr %memory, ptr %base_at
  %remembered = call i64 @llvm.smin.i64(i64 %new, i64 67108864)
  %forgets = icmp eq ptr %hint, @no_hint
  %next_hint = select i1 %forgets, i64 0, i64 %remembered
  store i64 %next_hint, ptr %hint
  %used = load i64, ptr %run
  %gained = sub i64 %new, %capacity
  %total = add i64 %used, %gained
  store i64 %total, ptr %run
  ret i1 true
exhausted:
  %nothing = call ptr @PyErr_NoMemory()
  br label %fail
fail:
  ret i1 false
}

; Count a buffer that a tape keeps alive, once.
define i1 @adjoint_charge(ptr %run, ptr %header) {
  %none = icmp eq ptr %header, null
  br i1 %none, label %done, label %look
look:
  %mark = getelementptr %Header, ptr %header, i32 0, i32 4
  %marked = load i32, ptr %mark
  %counted = icmp ne i32 %marked, 0
  br i1 %counted, label %done, label %count
count:
  store i32 1, ptr %mark
  %at = getelementptr %Header, ptr %header, i32 0, i32 2
  %size = load i64, ptr %at
  %allowed = call i64 @allowance(ptr %run, i64 %size)
  %used = load i64, ptr %run
  %total = add i64 %used, %size
  store i64 %total, ptr %run
  %fits = icmp sge i64 %allowed, 0
  ret i1 %fits
done:
  ret i1 true
}

define ptr @adjoint_copy_stack(ptr %run, ptr %stack) {
  %whole = load %Stack, ptr %stack
  %top = extractvalue %Stack %whole, 1
  %base = extractvalue %Stack %whole, 3
  %item = extractvalue %Stack %whole, 4
  %owns = extractvalue %Stack %whole, 5
  %low = ptrtoint ptr %base to i64
  %high = ptrtoint ptr %top to i64
  %filled = sub i64 %high, %low
  %copy = call ptr @adjoint_new_stack(i64 %item, i64 %owns, ptr @no_hint)
  %none = icmp eq ptr %copy, null
  br i1 %none, label %fail, label %grow
grow:
  %grown = call i1 @adjoint_grow(ptr %run, ptr %copy, i64 %filled)
  br i1 %grown, label %fill, label %fail
fill:
  %top_at = getelementptr %Stack, ptr %copy, i32 0, i32 1
  %memory = load ptr, ptr %top_at
  %copied = call ptr @memcpy(ptr %memory, ptr %base, i64 %filled)
  %new_top = getelementptr i8, ptr %memory, i64 %filled
  store ptr %new_top, ptr %top_at
  call void @each_item(ptr %copy, ptr @adjoint_retain, ptr @Py_IncRef)
  ret ptr %copy
fail:
  call void @adjoint_release(ptr %copy)
  ret ptr null
}

; Let other threads run, and give Ctrl-C its chance.
define i1 @adjoint_poll() {
  %thread = call ptr @PyEval_SaveThread()
  call void @PyEval_RestoreThread(ptr %thread)
  %status = call i32 @PyErr_CheckSignals()
  %fine = icmp eq i32 %status, 0
  ret i1 %fine
}

; A null `error` means that making it raised already.
define void @adjoint_raise(ptr %error) {
  %none = icmp eq ptr %error, null
  br i1 %none, label %done, label %set
set:
  %at = getelementptr ptr, ptr %error, i64 1
  %class = load ptr, ptr %at
  call void @PyErr_SetObject(ptr %class, ptr %error)
  br label %done
done:
  ret void
}

define void @adjoint_index_error(i64 %index, i64 %axis, i64 %length) {
  %class = load ptr, ptr @PyExc_IndexError
  %nothing = call ptr (ptr, ptr, ...) @PyErr_Format(ptr %class, ptr @out_of_bounds, i64 %index, i64 %axis, i64 %length)
  ret void
}

define void @adjoint_overflow_error() {
  %class = load ptr, ptr @PyExc_OverflowError
  %nothing = call ptr (ptr, ptr, ...) @PyErr_Format(ptr %class, ptr @too_large)
  ret void
}

; Whether a call may go on that has no `calls` left, or whose frame is below the lowest address known to be safe.
define i1 @adjoint_deepen(ptr %run, i64 %calls, i64 %frame) {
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
  %class = load ptr, ptr @PyExc_RecursionError
  %nothing = call ptr (ptr, ptr, ...) @PyErr_Format(ptr %class, ptr @too_deep)
  br label %fail
fail:
  ret i1 false
}

define void @adjoint_read_only_error() {
  %class = load ptr, ptr @PyExc_ValueError
  %nothing = call ptr (ptr, ptr, ...) @PyErr_Format(ptr %class, ptr @read_only)
  ret void
}

define void @adjoint_stride_error() {
  %class = load ptr, ptr @PyExc_ValueError
  %nothing = call ptr (ptr, ptr, ...) @PyErr_Format(ptr %class, ptr @odd_stride)
  ret void
}

define void @adjoint_empty_tape_error() {
  %class = load ptr, ptr @PyExc_IndexError
  %nothing = call ptr (ptr, ptr, ...) @PyErr_Format(ptr %class, ptr @empty_tape)
  ret void
}

; Show the pending exception to `report`, with the number of the operation that failed.
define void @adjoint_report(ptr %report, i64 %site) {
  %class = alloca ptr
  %error = alloca ptr
  %traceback = alloca ptr
  call void @PyErr_Fetch(ptr %class, ptr %error, ptr %traceback)
  call void @PyErr_NormalizeException(ptr %class, ptr %error, ptr %traceback)
  %a = load ptr, ptr %class
  %b = load ptr, ptr %error
  %c = load ptr, ptr %traceback
  %result = call ptr (ptr, ptr, ...) @PyObject_CallFunction(ptr %report, ptr @object_and_integer, ptr %b, i64 %site)
  call void @Py_DecRef(ptr %result)
  call void @PyErr_Restore(ptr %a, ptr %b, ptr %c)
  ret void
}

; Arrays and stacks, on their way to and from Python.

@wrong_array = private constant [62 x i8] c"%R is not an array of the type that the compiled code expects\00"

define internal void @destroy_capsule(ptr %capsule) {
  %run = alloca %Run
  %thread = call ptr @this_thread()
  %none = icmp eq ptr %thread, null
  br i1 %none, label %done, label %free
free:
  call void @start_run(ptr %run, ptr %thread, i64 0)
  call void @share(ptr %run)
  %header = call ptr @PyCapsule_GetPointer(ptr %capsule, ptr null)
  call void @destroy(ptr %run, ptr %header)
  br label %done
done:
  ret void
}

define ptr @adjoint_import_array(ptr %run, ptr %object, ptr %dtype, i32 %ndim) {
  call void @adjoint_hold()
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
  %kind = select i1 %read_only, i32 $READ_ONLY, i32 1
  %header = call ptr @new_header(ptr %run, i64 32, i32 %kind)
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
  call void @adjoint_hold()
  %rank = zext i32 %ndim to i64
  %strides = getelementptr i64, ptr %layout, i64 %rank
  %none = icmp eq ptr %header, null
  br i1 %none, label %empty, label %owned
empty:
  %placeholder = call ptr @new_array(ptr null, ptr %dtype, i32 %ndim, ptr %layout, ptr %strides, ptr %data, i32 1024)
  ret ptr %placeholder
owned:
  %held = getelementptr %Header, ptr %header, i32 0, i32 1
  %object = load atomic ptr, ptr %held acquire, align 8
  %unseen = icmp eq ptr %object, null
  br i1 %unseen, label %publish, label %view
publish:
  %capsule = call ptr @PyCapsule_New(ptr %header, ptr null, ptr null)
  %no_capsule = icmp eq ptr %capsule, null
  br i1 %no_capsule, label %fail, label %cover
cover:
  %at = getelementptr %Header, ptr %header, i32 0, i32 2
  %size = load i64, ptr %at
  %bytes = sub i64 %size, $DATA_OFFSET
  store i64 %bytes, ptr %length
  %first = getelementptr i8, ptr %header, i64 $DATA_OFFSET
  %buffer = call ptr @new_array(ptr %capsule, ptr @byte_dtype, i32 1, ptr %length, ptr null, ptr %first, i32 1024)
  %no_buffer = icmp eq ptr %buffer, null
  br i1 %no_buffer, label %fail, label %claim
claim:
  ; On a free-threaded Python, another chunk may have published the buffer meanwhile.
  %outcome = cmpxchg ptr %held, ptr null, ptr %buffer acq_rel acquire
  %won = extractvalue { ptr, i1 } %outcome, 1
  br i1 %won, label %note, label %withdraw
note:
  %status = call i32 @PyCapsule_SetDestructor(ptr %capsule, ptr @destroy_capsule)
  br label %view
withdraw:
  call void @Py_DecRef(ptr %buffer)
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

define ptr @adjoint_export_stack(ptr %run, ptr %stack) {
  call void @adjoint_hold()
  call void @share(ptr %run)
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

define ptr @adjoint_import_stack(ptr %run, ptr %capsule) {
  call void @adjoint_hold()
  call void @share(ptr %run)
  %stack = call ptr @PyCapsule_GetPointer(ptr %capsule, ptr null)
  %none = icmp eq ptr %stack, null
  br i1 %none, label %done, label %count
count:
  %old = atomicrmw add ptr %stack, i64 1 acq_rel
  %first = icmp eq i64 %old, 0
  br i1 %first, label %hold, label %done
hold:
  call void @Py_IncRef(ptr %capsule)
  br label %done
done:
  ret ptr %stack
}

; The address of a late piece, which `loader` compiles on the first call and `place` then keeps. Null after an error.
define ptr @adjoint_late_piece(ptr %place, ptr %loader) {
  %known = load atomic ptr, ptr %place acquire, align 8
  %missing = icmp eq ptr %known, null
  br i1 %missing, label %compile, label %done
compile:
  call void @adjoint_hold()
  %answer = call ptr (ptr, ptr, ...) @PyObject_CallFunction(ptr %loader, ptr null)
  %failed = icmp eq ptr %answer, null
  br i1 %failed, label %done, label %keep
keep:
  %number = call i64 @PyLong_AsLongLong(ptr %answer)
  call void @Py_DecRef(ptr %answer)
  %address = inttoptr i64 %number to ptr
  store atomic ptr %address, ptr %place release, align 8
  ret ptr %address
done:
  ret ptr %known
}

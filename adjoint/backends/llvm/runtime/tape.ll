; Stacks, and the limit on their size.

@limit_variable = private constant [19 x i8] c"ADJOINT_TAPE_LIMIT\00"
@one_integer = private constant [2 x i8] c"L\00"

; The place for the capacity belongs to compiled code, which a stack that Python holds may outlive.
@no_hint = internal global i64 0

define ptr @adjoint_new_stack(ptr %run, i64 %item, i64 %owns, ptr %hint) hot {
  %stack = call ptr @new_header(ptr %run, i64 $STACK_SIZE, i32 2)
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

; Apply `change` to a stack's items, if they own anything: to their headers, or else `change_object` to them.
define internal void @each_item(ptr %run, ptr %stack, ptr %change, ptr %change_object) hot {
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
  call void %function(ptr %run, ptr %held)
  %next = getelementptr i8, ptr %item, i64 %size
  br label %look
done:
  ret void
}

define internal void @free_stack(ptr %run, ptr %stack) hot {
  call void @each_item(ptr %run, ptr %stack, ptr @adjoint_release, ptr @drop_object)
  %whole = load %Stack, ptr %stack
  %end = extractvalue %Stack %whole, 2
  %base = extractvalue %Stack %whole, 3
  %high = ptrtoint ptr %end to i64
  %low = ptrtoint ptr %base to i64
  %capacity = sub i64 %high, %low
  call void @refund(ptr %run, i64 %capacity)
  call void @give(ptr %run, ptr %base, i64 %capacity)
  %partitions = extractvalue %Stack %whole, 7
  %partition = extractvalue %Stack %whole, 8
  call void @adjoint_release(ptr %run, ptr %partitions)
  call void @adjoint_release(ptr %run, ptr %partition)
  call void @free_header(ptr %run, ptr %stack)
  ret void
}

; Memory that is freed no longer counts towards the limit: a loop may make and sweep a small tape on each trip.
define internal void @refund(ptr %run, i64 %bytes) hot {
  %used = load i64, ptr %run
  %left = sub i64 %used, %bytes
  store i64 %left, ptr %run
  ret void
}

; A call's limit, after a first look at the environment if it has had none.
define internal i64 @limit_setting(ptr %run) {
  %at = getelementptr %Run, ptr %run, i32 0, i32 1
  %known = load i64, ptr %at
  %unknown = icmp eq i64 %known, -1
  br i1 %unknown, label %look, label %done
look:
  %setting = call ptr @getenv(ptr @limit_variable)
  %unset = icmp eq ptr %setting, null
  %found = select i1 %unset, i64 -2, i64 -3
  store i64 %found, ptr %at
  ret i64 %found
done:
  ret i64 %known
}

; How many more bytes the tape may take, which is at least `needed`; or -1, with an exception set.
; Python is asked for the limit only if the user has set one or the tape is large.
define internal i64 @allowance(ptr %run, i64 %needed) {
  %used = load i64, ptr %run
  %total = add i64 %used, %needed
  %at = getelementptr %Run, ptr %run, i32 0, i32 1
  %known = call i64 @limit_setting(ptr %run)
  %unknown = icmp slt i64 %known, 0
  br i1 %unknown, label %guess, label %compare
guess:
  %unset = icmp eq i64 %known, -2
  %small = icmp slt i64 %total, 134217728
  %surely = and i1 %unset, %small
  br i1 %surely, label %plenty, label %ask
plenty:
  %rest = sub i64 134217728, %used
  ret i64 %rest
ask:
  call void @adjoint_hold()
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
  call void @adjoint_hold()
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
  %noted = load atomic i64, ptr %hint monotonic, align 8
  %doubled = shl i64 %capacity, 1
  %a = call i64 @llvm.smax.i64(i64 %doubled, i64 %noted)
  %b = call i64 @llvm.smax.i64(i64 %a, i64 256)
  ; Other stacks need room too.
  %share = lshr i64 %allowed, 3
  %most = add i64 %capacity, %share
  %shared = call i64 @llvm.smin.i64(i64 %b, i64 %most)
  ; Until Python has been asked, the allowance is only a guess. Going by it would miss the last call's block in the pool.
  %limit_at = getelementptr %Run, ptr %run, i32 0, i32 1
  %limit = load i64, ptr %limit_at
  %guessed = icmp slt i64 %limit, 0
  %c = select i1 %guessed, i64 %b, i64 %shared
  %d = call i64 @llvm.smax.i64(i64 %c, i64 %least)
  %new = call i64 @rounded(i64 %d)
  ; Outgrown blocks would stay in the pool, and add up to as much as the tape itself.
  %huge = icmp sgt i64 %capacity, 524288
  br i1 %huge, label %remap, label %move
remap:
  %remapped = call ptr @realloc(ptr %base, i64 %new)
  call void @prefer_huge_pages(ptr %remapped, i64 %new)
  br label %check
move:
  %taken = call ptr @take(ptr %run, i64 %new)
  %not_taken = icmp eq ptr %taken, null
  br i1 %not_taken, label %exhausted, label %copy
copy:
  %copied = call ptr @memcpy(ptr %taken, ptr %base, i64 %filled)
  call void @give(ptr %run, ptr %base, i64 %capacity)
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
  ; The largest block that the pool keeps for the next call.
  %remembered = call i64 @llvm.smin.i64(i64 %new, i64 134217728)
  %forgets = icmp eq ptr %hint, @no_hint
  %next_hint = select i1 %forgets, i64 0, i64 %remembered
  store atomic i64 %next_hint, ptr %hint monotonic, align 8
  %used = load i64, ptr %run
  %gained = sub i64 %new, %capacity
  %total = add i64 %used, %gained
  store i64 %total, ptr %run
  ret i1 true
exhausted:
  call void @memory_error()
  br label %fail
fail:
  ret i1 false
}

; Count a buffer that a tape keeps alive, once.
define i1 @adjoint_charge(ptr %run, ptr %header) hot {
  %none = icmp eq ptr %header, null
  br i1 %none, label %done, label %look
look:
  %flag_at = getelementptr %Header, ptr %header, i32 0, i32 4
  %flag = load i32, ptr %flag_at
  %counted = icmp ne i32 %flag, 0
  br i1 %counted, label %done, label %count
count:
  store i32 1, ptr %flag_at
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
  %copy = call ptr @adjoint_new_stack(ptr %run, i64 %item, i64 %owns, ptr @no_hint)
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
  call void @each_item(ptr %run, ptr %copy, ptr @adjoint_retain, ptr @keep_object)
  %partitions = extractvalue %Stack %whole, 7
  %unpartitioned = icmp eq ptr %partitions, null
  br i1 %unpartitioned, label %done, label %partition
partition:
  %same_partitions = call ptr @adjoint_copy_stack(ptr %run, ptr %partitions)
  %partitions_at = getelementptr %Stack, ptr %copy, i32 0, i32 7
  store ptr %same_partitions, ptr %partitions_at
  %no_partitions = icmp eq ptr %same_partitions, null
  br i1 %no_partitions, label %fail, label %done
done:
  ret ptr %copy
fail:
  call void @adjoint_release(ptr %run, ptr %copy)
  ret ptr null
}

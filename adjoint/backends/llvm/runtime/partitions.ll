; The stacks of a loop that runs in chunks.
;
; Each chunk pushes on a stack of its own, which is appended to the loop's. That one ends up as if the loop had run in
; order, so any code may pop it. It also gains a partition that says where each chunk's items are. A reversed loop that
; finds the partition gives each of its chunks a window on the items of its counterpart.

; A buffer: the loop's tag, its trips, its level, the height of the stack after it, and the height before each chunk.
; The level is 0 if the loop ran in one piece, 1 if in chunks, and 2 if each item is also memory of its own chunk.
%Partition = type { [$DATA_OFFSET x i8], i64, i64, i64, i64, [0 x i64] }

@misplaced = private constant [70 x i8] c"a prange loop lost its place on the tape, which is a fault of adjoint\00"

define internal i64 @height(ptr %stack) {
  %whole = load %Stack, ptr %stack
  %top = extractvalue %Stack %whole, 1
  %base = extractvalue %Stack %whole, 3
  %high = ptrtoint ptr %top to i64
  %low = ptrtoint ptr %base to i64
  %bytes = sub i64 %high, %low
  ret i64 %bytes
}

; Push `bytes` from `source`.
define internal i1 @extend(ptr %run, ptr %stack, ptr %source, i64 %bytes) {
  %whole = load %Stack, ptr %stack
  %old_top = extractvalue %Stack %whole, 1
  %end = extractvalue %Stack %whole, 2
  %wanted = getelementptr i8, ptr %old_top, i64 %bytes
  %fits = icmp ule ptr %wanted, %end
  br i1 %fits, label %copy, label %grow
grow:
  %grown = call i1 @adjoint_grow(ptr %run, ptr %stack, i64 %bytes)
  br i1 %grown, label %copy, label %fail
copy:
  %top_at = getelementptr %Stack, ptr %stack, i32 0, i32 1
  %top = load ptr, ptr %top_at
  %copied = call ptr @memcpy(ptr %top, ptr %source, i64 %bytes)
  %new_top = getelementptr i8, ptr %top, i64 %bytes
  store ptr %new_top, ptr %top_at
  ret i1 true
fail:
  ret i1 false
}

; A stack's newest partition, or null.
define internal ptr @newest_partition(ptr %stack) {
  %partitions_at = getelementptr %Stack, ptr %stack, i32 0, i32 7
  %partitions = load ptr, ptr %partitions_at
  %none = icmp eq ptr %partitions, null
  br i1 %none, label %nothing, label %look
look:
  %whole = load %Stack, ptr %partitions
  %top = extractvalue %Stack %whole, 1
  %base = extractvalue %Stack %whole, 3
  %empty = icmp eq ptr %top, %base
  br i1 %empty, label %nothing, label %found
found:
  %at = getelementptr ptr, ptr %top, i64 -1
  %partition = load ptr, ptr %at
  ret ptr %partition
nothing:
  ret ptr null
}

; The newest partition becomes the one in use.
define internal void @take_partition(ptr %run, ptr %stack, ptr %partition) {
  %partitions_at = getelementptr %Stack, ptr %stack, i32 0, i32 7
  %in_use_at = getelementptr %Stack, ptr %stack, i32 0, i32 8
  %partitions = load ptr, ptr %partitions_at
  %top_at = getelementptr %Stack, ptr %partitions, i32 0, i32 1
  %top = load ptr, ptr %top_at
  %lower = getelementptr ptr, ptr %top, i64 -1
  store ptr %lower, ptr %top_at
  %old = load ptr, ptr %in_use_at
  store ptr %partition, ptr %in_use_at
  call void @adjoint_release(ptr %run, ptr %old)
  ret void
}

; The newest partition whose items have not been popped, or null.
define internal ptr @current_partition(ptr %run, ptr %stack) {
  %height = call i64 @height(ptr %stack)
  br label %look
look:
  %partition = call ptr @newest_partition(ptr %stack)
  %none = icmp eq ptr %partition, null
  br i1 %none, label %done, label %compare
compare:
  %end_at = getelementptr %Partition, ptr %partition, i32 0, i32 4
  %end = load i64, ptr %end_at
  %stale = icmp ugt i64 %end, %height
  br i1 %stale, label %drop, label %done
drop:
  call void @take_partition(ptr %run, ptr %stack, ptr %partition)
  br label %look
done:
  ret ptr %partition
}

; Before a loop that pushes.
define i1 @adjoint_new_partition(ptr %run, ptr %stack, i64 %tag, i64 %trips, i64 %level) {
start:
  %cell = alloca ptr
  %older = call ptr @current_partition(ptr %run, ptr %stack)
  %partitions_at = getelementptr %Stack, ptr %stack, i32 0, i32 7
  %known = load ptr, ptr %partitions_at
  %first = icmp eq ptr %known, null
  br i1 %first, label %begin, label %allocate
begin:
  %new = call ptr @adjoint_new_stack(ptr %run, i64 8, i64 1, ptr @no_hint)
  store ptr %new, ptr %partitions_at
  %no_stack = icmp eq ptr %new, null
  br i1 %no_stack, label %fail, label %allocate
allocate:
  %partitions = phi ptr [%known, %start], [%new, %begin]
  %chunks = call i64 @chunk_count(i64 %trips)
  %whole = icmp eq i64 %level, 0
  %count = select i1 %whole, i64 1, i64 %chunks
  %words = add i64 %count, 5
  %bytes = shl i64 %words, 3
  %partition = call ptr @adjoint_allocate(ptr %run, i64 %bytes)
  %no_partition = icmp eq ptr %partition, null
  br i1 %no_partition, label %fail, label %fill
fill:
  %height = call i64 @height(ptr %stack)
  %a = insertvalue [5 x i64] poison, i64 %tag, 0
  %b = insertvalue [5 x i64] %a, i64 %trips, 1
  %c = insertvalue [5 x i64] %b, i64 %level, 2
  %d = insertvalue [5 x i64] %c, i64 %height, 3
  %e = insertvalue [5 x i64] %d, i64 %height, 4
  %data = getelementptr %Partition, ptr %partition, i32 0, i32 1
  store [5 x i64] %e, ptr %data
  store ptr %partition, ptr %cell
  %pushed = call i1 @extend(ptr %run, ptr %partitions, ptr %cell, i64 8)
  br i1 %pushed, label %charge, label %drop
charge:
  %fits = call i1 @adjoint_charge(ptr %run, ptr %partition)
  ret i1 %fits
drop:
  call void @adjoint_release(ptr %run, ptr %partition)
  br label %fail
fail:
  ret i1 false
}

; Move a chunk's items over, and note their end. `own` is null if the chunk pushed them here itself.
define i1 @adjoint_append(ptr %run, ptr %stack, ptr %own, i64 %chunk) {
  %none = icmp eq ptr %own, null
  br i1 %none, label %note, label %move
move:
  %top_at = getelementptr %Stack, ptr %own, i32 0, i32 1
  %base_at = getelementptr %Stack, ptr %own, i32 0, i32 3
  %base = load ptr, ptr %base_at
  %bytes = call i64 @height(ptr %own)
  %moved = call i1 @extend(ptr %run, ptr %stack, ptr %base, i64 %bytes)
  br i1 %moved, label %empty, label %fail
empty:
  store ptr %base, ptr %top_at
  br label %note
note:
  %partition = call ptr @newest_partition(ptr %stack)
  %height = call i64 @height(ptr %stack)
  %following = add i64 %chunk, 1
  %end_at = getelementptr %Partition, ptr %partition, i32 0, i32 4
  %at = getelementptr %Partition, ptr %partition, i32 0, i32 5, i64 %following
  store i64 %height, ptr %end_at
  store i64 %height, ptr %at
  ret i1 true
fail:
  ret i1 false
}

; Before a loop that pops: the level of the partition that its counterpart left, or 0.
define i64 @adjoint_find_partition(ptr %run, ptr %stack, i64 %tag, i64 %trips) {
  %partition = call ptr @current_partition(ptr %run, ptr %stack)
  %none = icmp eq ptr %partition, null
  br i1 %none, label %nothing, label %compare
compare:
  %data = getelementptr %Partition, ptr %partition, i32 0, i32 1
  %words = load [4 x i64], ptr %data
  %its_tag = extractvalue [4 x i64] %words, 0
  %its_trips = extractvalue [4 x i64] %words, 1
  %level = extractvalue [4 x i64] %words, 2
  %end = extractvalue [4 x i64] %words, 3
  %height = call i64 @height(ptr %stack)
  %same_tag = icmp eq i64 %its_tag, %tag
  %same_trips = icmp eq i64 %its_trips, %trips
  %on_top = icmp eq i64 %end, %height
  %same_loop = and i1 %same_tag, %same_trips
  %fits = and i1 %same_loop, %on_top
  br i1 %fits, label %take, label %nothing
take:
  call void @take_partition(ptr %run, ptr %stack, ptr %partition)
  ret i64 %level
nothing:
  ret i64 0
}

define ptr @adjoint_open_window(ptr %run, ptr %stack, i64 %chunk) {
  %window = call ptr @new_header(ptr %run, i64 128, i32 4)
  %none = icmp eq ptr %window, null
  br i1 %none, label %done, label %fill
fill:
  %whole = load %Stack, ptr %stack
  %memory = extractvalue %Stack %whole, 3
  %partition = extractvalue %Stack %whole, 8
  %trips_at = getelementptr %Partition, ptr %partition, i32 0, i32 2
  %trips = load i64, ptr %trips_at
  %count = call i64 @chunk_count(i64 %trips)
  %mirrored = sub i64 %count, %chunk
  %high_at = getelementptr %Partition, ptr %partition, i32 0, i32 5, i64 %mirrored
  %low_at = getelementptr i64, ptr %high_at, i64 -1
  %high = load i64, ptr %high_at
  %low = load i64, ptr %low_at
  %top = getelementptr i8, ptr %memory, i64 %high
  %base = getelementptr i8, ptr %memory, i64 %low
  %header = load %Header, ptr %window
  %a = insertvalue %Stack %whole, %Header %header, 0
  %b = insertvalue %Stack %a, ptr %top, 1
  %c = insertvalue %Stack %b, ptr %top, 2
  %d = insertvalue %Stack %c, ptr %base, 3
  store %Stack %d, ptr %window
  br label %done
done:
  ret ptr %window
}

; If every chunk empties its window, each has popped just what it would have in a loop run in order.
define i1 @adjoint_close_window(ptr %stack, ptr %window) {
  %none = icmp eq ptr %window, null
  br i1 %none, label %done, label %look
look:
  %whole = load %Stack, ptr %window
  %top = extractvalue %Stack %whole, 1
  %base = extractvalue %Stack %whole, 3
  %empty = icmp eq ptr %top, %base
  br i1 %empty, label %lower, label %fail
lower:
  %top_at = getelementptr %Stack, ptr %stack, i32 0, i32 1
  %end_at = getelementptr %Stack, ptr %window, i32 0, i32 2
  store ptr %base, ptr %top_at
  store ptr %base, ptr %end_at
  br label %done
done:
  ret i1 true
fail:
  call void @set_error(ptr @PyExc_RuntimeError, ptr @misplaced)
  ret i1 false
}

; After a failure the stack still has the items that were popped through a window, and must not release them again.
define internal void @free_window(ptr %run, ptr %window) {
  %whole = load %Stack, ptr %window
  %top = extractvalue %Stack %whole, 1
  %end = extractvalue %Stack %whole, 2
  %low = ptrtoint ptr %top to i64
  %high = ptrtoint ptr %end to i64
  %popped = sub i64 %high, %low
  call void @llvm.memset.p0.i64(ptr %top, i8 0, i64 %popped, i1 false)
  call void @free_header(ptr %run, ptr %window)
  ret void
}

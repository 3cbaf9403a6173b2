; Blocks of memory and their reference counts.
;
; Freed blocks are kept, because touching new pages can cost more than the arithmetic done in them. Those of up to
; 16 KiB go on lists of the thread that frees them, up to 64 MiB a thread. Larger ones go to a pool that all share.

@bad_shape = private constant [43 x i8] c"array dimensions are negative or too large\00"

@pool = internal global [512 x ptr] zeroinitializer
@pooled = internal global i64 0
@pool_lock = internal global i32 0

; Small sizes are multiples of 64. Large ones come in eight steps to a doubling.
define internal i64 @rounded(i64 %size) hot {
  %zeros = call i64 @llvm.ctlz.i64(i64 %size, i1 false)
  %coarse = sub i64 60, %zeros
  %small = icmp ule i64 %size, 16384
  %shift = select i1 %small, i64 6, i64 %coarse
  %step = shl i64 1, %shift
  %mask = sub i64 %step, 1
  %over = add i64 %size, %mask
  %keep = xor i64 %mask, -1
  %up = and i64 %over, %keep
  ret i64 %up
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

; Whoever cannot get the lock soon does without the pool. So nothing hangs in a process that forked while it was held.
define internal i1 @lock_pool() {
start:
  br label %try
try:
  %tries = phi i32 [0, %start], [%next, %try]
  %held = atomicrmw xchg ptr @pool_lock, i32 1 acquire
  %got = icmp eq i32 %held, 0
  %next = add i32 %tries, 1
  %tired = icmp eq i32 %next, 64
  %stop = or i1 %got, %tired
  br i1 %stop, label %done, label %try
done:
  ret i1 %got
}

; A block off a list, or null. `total` counts the bytes on that list and its like.
define internal ptr @unlink(ptr %list, ptr %total, i64 %size) hot {
  %block = load ptr, ptr %list
  %none = icmp eq ptr %block, null
  br i1 %none, label %done, label %reuse
reuse:
  %next = load ptr, ptr %block
  store ptr %next, ptr %list
  %held = load i64, ptr %total
  %less = sub i64 %held, %size
  store i64 %less, ptr %total
  br label %done
done:
  ret ptr %block
}

define internal void @drain(ptr %lists, i64 %count, ptr %total) {
start:
  store i64 0, ptr %total
  br label %look
look:
  %class = phi i64 [0, %start], [%class, %drop], [%following, %advance]
  %list = getelementptr ptr, ptr %lists, i64 %class
  %block = call ptr @unlink(ptr %list, ptr %total, i64 0)
  %none = icmp eq ptr %block, null
  br i1 %none, label %advance, label %drop
drop:
  call void @free(ptr %block)
  br label %look
advance:
  %following = add i64 %class, 1
  %more = icmp ult i64 %following, %count
  br i1 %more, label %look, label %done
done:
  ret void
}

define internal void @drain_thread(ptr %thread) {
  %total = getelementptr %Thread, ptr %thread, i32 0, i32 5
  %lists = getelementptr %Thread, ptr %thread, i32 0, i32 6
  call void @drain(ptr %lists, i64 257, ptr %total)
  ret void
}

; A block of a size that is rounded already, or null.
define internal ptr @take(ptr %run, i64 %size) hot {
  %is_small = icmp ule i64 %size, 16384
  br i1 %is_small, label %small, label %large
small:
  %thread = call ptr @thread_of(ptr %run)
  %class = lshr i64 %size, 6
  %total = getelementptr %Thread, ptr %thread, i32 0, i32 5
  %own_list = getelementptr %Thread, ptr %thread, i32 0, i32 6, i64 %class
  %own = call ptr @unlink(ptr %own_list, ptr %total, i64 %size)
  %held = load i64, ptr %total
  %missing = icmp eq ptr %own, null
  %full = icmp uge i64 %held, 67108864
  %wrong_sizes = and i1 %missing, %full
  br i1 %wrong_sizes, label %make_room, label %found
make_room:
  call void @drain_thread(ptr %thread)
  br label %new
large:
  %locked = call i1 @lock_pool()
  br i1 %locked, label %search, label %new
search:
  %list = call ptr @list_for(i64 %size)
  %shared = call ptr @unlink(ptr %list, ptr @pooled, i64 %size)
  store atomic i32 0, ptr @pool_lock release, align 4
  br label %found
found:
  %block = phi ptr [%own, %small], [%shared, %search]
  %none = icmp eq ptr %block, null
  br i1 %none, label %new, label %reuse
reuse:
  ret ptr %block
new:
  %tiny = icmp ult i64 %size, 512
  %alignment = select i1 %tiny, i64 16, i64 64
  %fresh = call ptr @aligned_alloc(i64 %alignment, i64 %size)
  call void @prefer_huge_pages(ptr %fresh, i64 %size)
  ret ptr %fresh
}

; The pool holds at most 256 MiB, and no block above 128 MiB.
define internal void @give_large(ptr %block, i64 %size) {
  %above = sub i64 %size, 1
  %fits = icmp ult i64 %above, 134217728
  br i1 %fits, label %lock, label %drop
lock:
  %locked = call i1 @lock_pool()
  br i1 %locked, label %weigh, label %drop
drop:
  call void @free(ptr %block)
  ret void
weigh:
  %before = load i64, ptr @pooled
  %would = add i64 %before, %size
  %full = icmp ugt i64 %would, 268435456
  br i1 %full, label %empty, label %keep
empty:
  call void @drain(ptr @pool, i64 512, ptr @pooled)
  br label %keep
keep:
  %list = call ptr @list_for(i64 %size)
  %next = load ptr, ptr %list
  store ptr %next, ptr %block
  store ptr %block, ptr %list
  %held = load i64, ptr @pooled
  %more = add i64 %held, %size
  store i64 %more, ptr @pooled
  store atomic i32 0, ptr @pool_lock release, align 4
  ret void
}

; A null block has the size 0.
define internal void @give(ptr %run, ptr %block, i64 %size) hot {
  %above = sub i64 %size, 1
  %is_small = icmp ult i64 %above, 16384
  br i1 %is_small, label %small, label %large
small:
  %thread_at = getelementptr %Run, ptr %run, i32 0, i32 6
  %thread = load ptr, ptr %thread_at
  %total = getelementptr %Thread, ptr %thread, i32 0, i32 5
  %held = load i64, ptr %total
  %room = icmp ult i64 %held, 67108864
  br i1 %room, label %keep, label %drop
keep:
  %class = lshr i64 %size, 6
  %list = getelementptr %Thread, ptr %thread, i32 0, i32 6, i64 %class
  %next = load ptr, ptr %list
  store ptr %next, ptr %block
  store ptr %block, ptr %list
  %more = add i64 %held, %size
  store i64 %more, ptr %total
  ret void
drop:
  tail call void @free(ptr %block)
  ret void
large:
  tail call void @give_large(ptr %block, i64 %size)
  ret void
}

define internal ptr @new_header(ptr %run, i64 %wanted, i32 %kind) hot {
  %size = call i64 @rounded(i64 %wanted)
  %header = call ptr @take(ptr %run, i64 %size)
  %none = icmp eq ptr %header, null
  br i1 %none, label %fail, label %fill
fail:
  call void @memory_error()
  ret ptr null
fill:
  %sized = insertvalue %Header { i64 1, ptr null, i64 0, i32 0, i32 0 }, i64 %size, 2
  %whole = insertvalue %Header %sized, i32 %kind, 3
  store %Header %whole, ptr %header
  ret ptr %header
}

; The data begins 64 bytes in. A negative size stands for a shape that is negative or overflows.
; The common case, a small block that the thread has at hand, is spelt out to take no call.
define ptr @adjoint_allocate(ptr %run, i64 %bytes) hot {
  %is_small = icmp ule i64 %bytes, 16320
  br i1 %is_small, label %small, label %check
small:
  %padded = add i64 %bytes, 127
  %class = lshr i64 %padded, 6
  %thread_at = getelementptr %Run, ptr %run, i32 0, i32 6
  %thread = load ptr, ptr %thread_at
  %list = getelementptr %Thread, ptr %thread, i32 0, i32 6, i64 %class
  %block = load ptr, ptr %list
  %none = icmp eq ptr %block, null
  br i1 %none, label %make, label %reuse
reuse:
  %next = load ptr, ptr %block
  store ptr %next, ptr %list
  %rounded = shl i64 %class, 6
  %total = getelementptr %Thread, ptr %thread, i32 0, i32 5
  %held = load i64, ptr %total
  %less = sub i64 %held, %rounded
  store i64 %less, ptr %total
  %whole = insertvalue %Header { i64 1, ptr null, i64 0, i32 0, i32 0 }, i64 %rounded, 2
  store %Header %whole, ptr %block
  ret ptr %block
check:
  %bad = icmp ugt i64 %bytes, 4611686018427387904
  br i1 %bad, label %refuse, label %make
refuse:
  call void @set_error(ptr @PyExc_ValueError, ptr @bad_shape)
  ret ptr null
make:
  %size = add i64 %bytes, $DATA_OFFSET
  %header = tail call ptr @new_header(ptr %run, i64 %size, i32 0)
  ret ptr %header
}

define internal void @free_header(ptr %run, ptr %header) {
  %at = getelementptr %Header, ptr %header, i32 0, i32 2
  %size = load i64, ptr %at
  tail call void @give(ptr %run, ptr %header, i64 %size)
  ret void
}

define internal void @destroy(ptr %run, ptr %header) {
  %at = getelementptr %Header, ptr %header, i32 0, i32 3
  %kind = load i32, ptr %at
  %is_stack = icmp eq i32 %kind, 2
  %is_window = icmp eq i32 %kind, 4
  %other = select i1 %is_window, ptr @free_window, ptr @free_header
  %function = select i1 %is_stack, ptr @free_stack, ptr %other
  tail call void %function(ptr %run, ptr %header)
  ret void
}

; From now on, this call changes reference counts atomically.
define internal void @share(ptr %run) {
  %at = getelementptr %Run, ptr %run, i32 0, i32 7
  store i1 true, ptr %at
  ret void
}

define void @adjoint_retain(ptr %run, ptr %header) hot {
  %none = icmp eq ptr %header, null
  br i1 %none, label %done, label %count
count:
  %shared_at = getelementptr %Run, ptr %run, i32 0, i32 7
  %shared = load i1, ptr %shared_at
  br i1 %shared, label %atomic, label %plain
plain:
  %old = load i64, ptr %header
  %new = add i64 %old, 1
  store i64 %new, ptr %header
  br label %done
atomic:
  %before = atomicrmw add ptr %header, i64 1 monotonic
  br label %done
done:
  ret void
}

; Once Python has seen a buffer or a stack, its capsule frees it, and native references keep the capsule alive.
define void @adjoint_release(ptr %run, ptr %header) hot {
  %none = icmp eq ptr %header, null
  br i1 %none, label %done, label %look
look:
  %old = load atomic i64, ptr %header acquire, align 8
  %last = icmp eq i64 %old, 1
  br i1 %last, label %inspect, label %count
inspect:
  %whole = load %Header, ptr %header
  %object = extractvalue %Header %whole, 1
  %kind = extractvalue %Header %whole, 3
  %unseen = icmp eq ptr %object, null
  %is_buffer = icmp eq i32 %kind, 0
  %temporary = and i1 %unseen, %is_buffer
  br i1 %temporary, label %free, label %count
free:
  %size = extractvalue %Header %whole, 2
  %flag = extractvalue %Header %whole, 4
  %charged = trunc i32 %flag to i1
  %charge = select i1 %charged, i64 %size, i64 0
  call void @refund(ptr %run, i64 %charge)
  tail call void @give(ptr %run, ptr %header, i64 %size)
  ret void
count:
  %shared_at = getelementptr %Run, ptr %run, i32 0, i32 7
  %shared = load i1, ptr %shared_at
  br i1 %shared, label %atomic, label %plain
plain:
  %new = sub i64 %old, 1
  store i64 %new, ptr %header
  br i1 %last, label %dispose, label %done
atomic:
  %before = atomicrmw sub ptr %header, i64 1 acq_rel
  %was_last = icmp eq i64 %before, 1
  br i1 %was_last, label %dispose, label %done
dispose:
  tail call void @dispose(ptr %run, ptr %header)
  ret void
done:
  ret void
}

define internal void @dispose(ptr %run, ptr %header) {
  %whole = load %Header, ptr %header
  %object = extractvalue %Header %whole, 1
  %kind = extractvalue %Header %whole, 3
  %unseen = icmp eq ptr %object, null
  %borrowed = trunc i32 %kind to i1
  %ours = or i1 %unseen, %borrowed
  br i1 %ours, label %free, label %let_go
free:
  call void @destroy(ptr %run, ptr %header)
  br label %let_go
let_go:
  call void @drop_object(ptr %run, ptr %object)
  ret void
}

; After a failure: release what a function still holds. Its slots alternate between headers and objects.
define void @adjoint_unwind(ptr %run, ptr %slots, i64 %count) {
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
  %function = select i1 %is_object, ptr @drop_object, ptr @adjoint_release
  call void %function(ptr %run, ptr %held)
  %next = add i64 %k, 1
  br label %look
done:
  ret void
}

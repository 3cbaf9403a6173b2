; Runs a loop in chunks, and merges what they leave in their order. Which thread does either never shows in a result.

%Job = type {
  ptr, ; 0 the function that runs a chunk
  ptr, ; 1 the function that merges one
  ptr, ; 2 the values that both take from around the loop
  i64, ; 3 trips
  i64, ; 4 chunks
  ptr, ; 5 a slot for each chunk, and one more
  i64, ; 6 the size of a slot. It holds whether the chunk has finished, then headers, then what else it leaves.
  i64, ; 7 how many headers
  i64, ; 8 the next chunk to run
  i64, ; 9 the next chunk to merge
  i64, ; 10 whether a thread is merging
  i64, ; 11 the first chunk that failed, or the number of chunks; -1 after an interrupt
  i64, ; 12 the operation that failed
  [3 x ptr], ; 13 its exception
  i64, ; 14 bytes of tape
  i64, ; 15 when to call for helpers; -1 once they have been called
  i64, ; 16 how many helpers are at work
  %Run, ; 17 the call as it was when the loop began
  i64 ; 18 whether a thread is noting a failure, since a free-threaded Python has no GIL to keep others out
}

define internal i64 @chunk_count(i64 %trips) {
  %count = call i64 @llvm.umin.i64(i64 %trips, i64 $MOST_CHUNKS)
  ret i64 %count
}

; The trip with which a chunk begins: the nearest to an even share.
define internal i64 @boundary(i64 %trips, i64 %count, i64 %chunk) {
  %product = mul i64 %trips, %chunk
  %half = lshr i64 %count, 1
  %biased = add i64 %product, %half
  %trip = udiv i64 %biased, %count
  ret i64 %trip
}

define internal ptr @slot_of(ptr %job, i64 %chunk) {
  %slots_at = getelementptr %Job, ptr %job, i32 0, i32 5
  %size_at = getelementptr %Job, ptr %job, i32 0, i32 6
  %slots = load ptr, ptr %slots_at
  %size = load i64, ptr %size_at
  %offset = mul i64 %chunk, %size
  %slot = getelementptr i8, ptr %slots, i64 %offset
  ret ptr %slot
}

define internal void @clear_slot(ptr %run, ptr %slot, i64 %headers) {
start:
  br label %look
look:
  %k = phi i64 [0, %start], [%next, %drop]
  %more = icmp ult i64 %k, %headers
  br i1 %more, label %drop, label %done
drop:
  %next = add i64 %k, 1
  %at = getelementptr ptr, ptr %slot, i64 %next
  %header = load ptr, ptr %at
  store ptr null, ptr %at
  call void @adjoint_release(ptr %run, ptr %header)
  br label %look
done:
  ret void
}

define internal void @enter_chunk(ptr %run, i64 %chunk) {
  %at = getelementptr %Run, ptr %run, i32 0, i32 9
  store i64 %chunk, ptr %at
  ret void
}

; Keep the exception that a loop run in order would have raised. A chunk that was cancelled has none, and comes too late.
define internal void @note_failure(ptr %run, ptr %job) {
start:
  %error = alloca [3 x ptr]
  %value_at = getelementptr ptr, ptr %error, i64 1
  %traceback_at = getelementptr ptr, ptr %error, i64 2
  call void @adjoint_hold()
  call void @PyErr_Fetch(ptr %error, ptr %value_at, ptr %traceback_at)
  %ours = load [3 x ptr], ptr %error
  %class = extractvalue [3 x ptr] %ours, 0
  %interrupt = load ptr, ptr @PyExc_KeyboardInterrupt
  %interrupted = icmp eq ptr %class, %interrupt
  %call = load %Run, ptr %run
  %chunk = extractvalue %Run %call, 9
  %rank = select i1 %interrupted, i64 -1, i64 %chunk
  %failed_at = getelementptr %Job, ptr %job, i32 0, i32 11
  %noting_at = getelementptr %Job, ptr %job, i32 0, i32 18
  br label %lock
lock:
  %busy = atomicrmw xchg ptr %noting_at, i64 1 acquire
  %got = icmp eq i64 %busy, 0
  br i1 %got, label %compare, label %lock
compare:
  %before = atomicrmw min ptr %failed_at, i64 %rank seq_cst
  %first = icmp slt i64 %rank, %before
  br i1 %first, label %swap, label %drop
swap:
  %position_at = getelementptr %Job, ptr %job, i32 0, i32 12
  %kept_at = getelementptr %Job, ptr %job, i32 0, i32 13
  %position = extractvalue %Run %call, 4
  %theirs = load [3 x ptr], ptr %kept_at
  store i64 %position, ptr %position_at
  store [3 x ptr] %ours, ptr %kept_at
  br label %drop
drop:
  %lost = phi [3 x ptr] [%ours, %compare], [%theirs, %swap]
  store atomic i64 0, ptr %noting_at release, align 8
  %a = extractvalue [3 x ptr] %lost, 0
  %b = extractvalue [3 x ptr] %lost, 1
  %c = extractvalue [3 x ptr] %lost, 2
  call void @Py_DecRef(ptr %a)
  call void @Py_DecRef(ptr %b)
  call void @Py_DecRef(ptr %c)
  ret void
}

define internal i1 @next_is_ready(ptr %job) {
  %merged_at = getelementptr %Job, ptr %job, i32 0, i32 9
  %chunk = load atomic i64, ptr %merged_at seq_cst, align 8
  %slot = call ptr @slot_of(ptr %job, i64 %chunk)
  %finished = load atomic i64, ptr %slot seq_cst, align 8
  %ready = icmp ne i64 %finished, 0
  ret i1 %ready
}

; Merge the chunks whose turn has come, unless another thread is at it. That one looks again when it has finished.
define internal i1 @merge_ready(ptr %run, ptr %job) {
  %merge_at = getelementptr %Job, ptr %job, i32 0, i32 1
  %values_at = getelementptr %Job, ptr %job, i32 0, i32 2
  %headers_at = getelementptr %Job, ptr %job, i32 0, i32 7
  %merged_at = getelementptr %Job, ptr %job, i32 0, i32 9
  %busy_at = getelementptr %Job, ptr %job, i32 0, i32 10
  br label %look
look:
  %ready = call i1 @next_is_ready(ptr %job)
  br i1 %ready, label %lock, label %done
lock:
  %busy = atomicrmw xchg ptr %busy_at, i64 1 seq_cst
  %got = icmp eq i64 %busy, 0
  br i1 %got, label %confirm, label %done
confirm:
  %still = call i1 @next_is_ready(ptr %job)
  br i1 %still, label %merge, label %unlock
merge:
  %function = load ptr, ptr %merge_at
  %values = load ptr, ptr %values_at
  %chunk = load i64, ptr %merged_at
  %slot = call ptr @slot_of(ptr %job, i64 %chunk)
  call void @enter_chunk(ptr %run, i64 %chunk)
  %fine = call i1 %function(ptr %run, ptr %values, ptr %slot, i64 %chunk)
  br i1 %fine, label %advance, label %fail
advance:
  %headers = load i64, ptr %headers_at
  call void @clear_slot(ptr %run, ptr %slot, i64 %headers)
  %before = atomicrmw add ptr %merged_at, i64 1 seq_cst
  br label %unlock
unlock:
  store atomic i64 0, ptr %busy_at seq_cst, align 8
  br label %look
done:
  ret i1 true
fail:
  ret i1 false
}

; Run chunks until none is left. One whose turn to be merged has come already may push straight onto the loop's stacks.
define internal void @run_chunks(ptr %run, ptr %job) {
  %values_at = getelementptr %Job, ptr %job, i32 0, i32 2
  %trips_at = getelementptr %Job, ptr %job, i32 0, i32 3
  %count_at = getelementptr %Job, ptr %job, i32 0, i32 4
  %next_at = getelementptr %Job, ptr %job, i32 0, i32 8
  %merged_at = getelementptr %Job, ptr %job, i32 0, i32 9
  %tape_at = getelementptr %Job, ptr %job, i32 0, i32 14
  %job_at = getelementptr %Run, ptr %run, i32 0, i32 8
  %function = load ptr, ptr %job
  %values = load ptr, ptr %values_at
  %trips = load i64, ptr %trips_at
  %count = load i64, ptr %count_at
  store ptr %job, ptr %job_at
  br label %claim
claim:
  %chunk = atomicrmw add ptr %next_at, i64 1 seq_cst
  call void @enter_chunk(ptr %run, i64 %chunk)
  %wanted = call i1 @attend(ptr %run)
  br i1 %wanted, label %work, label %done
work:
  %following = add i64 %chunk, 1
  %first = call i64 @boundary(i64 %trips, i64 %count, i64 %chunk)
  %end = call i64 @boundary(i64 %trips, i64 %count, i64 %following)
  %slot = call ptr @slot_of(ptr %job, i64 %chunk)
  %merged = load atomic i64, ptr %merged_at seq_cst, align 8
  %in_turn = icmp eq i64 %merged, %chunk
  %tape = load atomic i64, ptr %tape_at monotonic, align 8
  store i64 %tape, ptr %run
  %fine = call i1 %function(ptr %run, ptr %values, ptr %slot, i64 %chunk, i64 %first, i64 %end, i1 %in_turn)
  br i1 %fine, label %merge, label %fail
merge:
  store atomic i64 1, ptr %slot seq_cst, align 8
  %merged_fine = call i1 @merge_ready(ptr %run, ptr %job)
  %used = load i64, ptr %run
  %gained = sub i64 %used, %tape
  %before = atomicrmw add ptr %tape_at, i64 %gained monotonic
  br i1 %merged_fine, label %claim, label %fail
fail:
  call void @note_failure(ptr %run, ptr %job)
  br label %done
done:
  store ptr null, ptr %job_at
  ret void
}

; Whether a call should go on with its chunk, if it is in one. This is also where helpers are called, when it is time.
define internal i1 @attend(ptr %run) {
  %job_at = getelementptr %Run, ptr %run, i32 0, i32 8
  %job = load ptr, ptr %job_at
  %none = icmp eq ptr %job, null
  br i1 %none, label %go_on, label %look
look:
  %chunk_at = getelementptr %Run, ptr %run, i32 0, i32 9
  %failed_at = getelementptr %Job, ptr %job, i32 0, i32 11
  %chunk = load i64, ptr %chunk_at
  %failed = load atomic i64, ptr %failed_at seq_cst, align 8
  %wanted = icmp slt i64 %chunk, %failed
  br i1 %wanted, label %time, label %stop
time:
  %when_at = getelementptr %Job, ptr %job, i32 0, i32 15
  %when = load i64, ptr %when_at
  %now = call i64 @now()
  %due = icmp uge i64 %now, %when
  br i1 %due, label %call, label %go_on
call:
  call void @call_helpers(ptr %run, ptr %job)
  br label %go_on
go_on:
  ret i1 true
stop:
  ret i1 false
}

; Have Python settle the number of threads, if it has not yet.
define internal i1 @settle_thread_count() {
  %count = load atomic i64, ptr @thread_count monotonic, align 8
  %known = icmp ne i64 %count, 0
  br i1 %known, label %done, label %ask
ask:
  call void @adjoint_hold()
  %answer = call ptr (ptr, ptr, ...) @PyObject_CallFunction(ptr @get_num_threads, ptr null)
  call void @Py_DecRef(ptr %answer)
  %fine = icmp ne ptr %answer, null
  ret i1 %fine
done:
  ret i1 true
}

; Run a loop of at least one trip in chunks. Helpers are called after 20 microseconds, or at once if the loop took
; twice that the last time, which `was_long` remembers.
define i1 @adjoint_split(ptr %run, ptr %work, ptr %merge, ptr %values, i64 %trips, i64 %size, i64 %headers, ptr %was_long) {
start:
  %job = alloca %Job
  %settled = call i1 @settle_thread_count()
  br i1 %settled, label %allocate, label %fail
allocate:
  %count = call i64 @chunk_count(i64 %trips)
  %slot_count = add i64 %count, 1
  %bytes = mul i64 %slot_count, %size
  %buffer = call ptr @adjoint_allocate(ptr %run, i64 %bytes)
  %none = icmp eq ptr %buffer, null
  br i1 %none, label %fail, label %begin
begin:
  %slots = getelementptr i8, ptr %buffer, i64 $DATA_OFFSET
  call void @llvm.memset.p0.i64(ptr %slots, i8 0, i64 %bytes, i1 false)
  %counted = atomicrmw add ptr @split_count, i64 1 monotonic
  %setting = call i64 @limit_setting(ptr %run)
  call void @share(ptr %run)
  %call = load %Run, ptr %run
  %tape = extractvalue %Run %call, 0
  %began = call i64 @now()
  %long = load atomic i64, ptr %was_long monotonic, align 8
  %eager = trunc i64 %long to i1
  %later = add i64 %began, 20000
  %when = select i1 %eager, i64 0, i64 %later
  %a = insertvalue %Job zeroinitializer, ptr %work, 0
  %b = insertvalue %Job %a, ptr %merge, 1
  %c = insertvalue %Job %b, ptr %values, 2
  %d = insertvalue %Job %c, i64 %trips, 3
  %e = insertvalue %Job %d, i64 %count, 4
  %f = insertvalue %Job %e, ptr %slots, 5
  %g = insertvalue %Job %f, i64 %size, 6
  %h = insertvalue %Job %g, i64 %headers, 7
  %i = insertvalue %Job %h, i64 %count, 11
  %j = insertvalue %Job %i, i64 %tape, 14
  %k = insertvalue %Job %j, i64 %when, 15
  %l = insertvalue %Job %k, %Run %call, 17
  store %Job %l, ptr %job
  call void @run_chunks(ptr %run, ptr %job)
  %ended = call i64 @now()
  call void @dismiss_helpers(ptr %run, ptr %job)
  %took = sub i64 %ended, %began
  %is_long = icmp ugt i64 %took, 40000
  %noted = zext i1 %is_long to i64
  store atomic i64 %noted, ptr %was_long monotonic, align 8
  %outcome = load %Job, ptr %job
  %used = extractvalue %Job %outcome, 14
  %merged = extractvalue %Job %outcome, 9
  store i64 %used, ptr %run
  br label %look
look:
  %chunk = phi i64 [%merged, %begin], [%next, %clear]
  %more = icmp ult i64 %chunk, %count
  br i1 %more, label %clear, label %finish
clear:
  %slot = call ptr @slot_of(ptr %job, i64 %chunk)
  call void @clear_slot(ptr %run, ptr %slot, i64 %headers)
  %next = add i64 %chunk, 1
  br label %look
finish:
  call void @adjoint_release(ptr %run, ptr %buffer)
  %failed = extractvalue %Job %outcome, 11
  %fine = icmp eq i64 %failed, %count
  br i1 %fine, label %done, label %raise
done:
  ret i1 true
raise:
  %position = extractvalue %Job %outcome, 12
  %class = extractvalue %Job %outcome, 13, 0
  %error = extractvalue %Job %outcome, 13, 1
  %traceback = extractvalue %Job %outcome, 13, 2
  %position_at = getelementptr %Run, ptr %run, i32 0, i32 4
  store i64 %position, ptr %position_at
  call void @adjoint_hold()
  call void @PyErr_Restore(ptr %class, ptr %error, ptr %traceback)
  br label %fail
fail:
  ret i1 false
}

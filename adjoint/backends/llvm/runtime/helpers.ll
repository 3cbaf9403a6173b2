; The threads that help with chunks. They serve one loop at a time; any other runs on its own thread until they are free.
; They start when first needed, and Python learns of one only when it needs the GIL.

; The process in which a loop has the helpers, or 0; and the process in which they were started. A fork changes neither,
; so its child finds the helpers free and starts its own.
@claimed_in = internal global i32 0
@started_in = internal global i32 0
@helper_count = internal global i64 0

@mutex = internal global [128 x i8] zeroinitializer, align 16
@wakeup = internal global [128 x i8] zeroinitializer, align 16
; Under the mutex: the loop that wants help, and how many more helpers may join it.
@open_job = internal global ptr null
@seats = internal global i64 0

define internal i1 @claim_helpers() {
  %process = call i32 @getpid()
  %before = atomicrmw xchg ptr @claimed_in, i32 %process acquire
  %free = icmp ne i32 %before, %process
  br i1 %free, label %look, label %done
look:
  %home = load i32, ptr @started_in
  %same = icmp eq i32 %home, %process
  br i1 %same, label %done, label %reset
reset:
  %a = call i32 @pthread_mutex_init(ptr @mutex, ptr null)
  %b = call i32 @pthread_cond_init(ptr @wakeup, ptr null)
  store i64 0, ptr @helper_count
  store i64 0, ptr @seats
  store i32 %process, ptr @started_in
  br label %done
done:
  ret i1 %free
}

; If the system refuses a thread, the loop does with fewer.
define internal void @start_helpers(i64 %wanted) {
  %handle = alloca ptr
  br label %look
look:
  %count = load i64, ptr @helper_count
  %few = icmp slt i64 %count, %wanted
  br i1 %few, label %create, label %done
create:
  %status = call i32 @pthread_create(ptr %handle, ptr null, ptr @serve, ptr null)
  %made = icmp eq i32 %status, 0
  br i1 %made, label %note, label %done
note:
  %more = add i64 %count, 1
  store i64 %more, ptr @helper_count
  br label %look
done:
  ret void
}

define internal void @offer(ptr %job, i64 %seats) {
  %a = call i32 @pthread_mutex_lock(ptr @mutex)
  store ptr %job, ptr @open_job
  store atomic i64 %seats, ptr @seats monotonic, align 8
  %b = call i32 @pthread_mutex_unlock(ptr @mutex)
  ret void
}

define internal void @call_helpers(ptr %run, ptr %job) {
  %count_at = getelementptr %Job, ptr %job, i32 0, i32 4
  %next_at = getelementptr %Job, ptr %job, i32 0, i32 8
  %when_at = getelementptr %Job, ptr %job, i32 0, i32 15
  %count = load i64, ptr %count_at
  %next = load i64, ptr %next_at
  %left = sub i64 %count, %next
  %threads = load atomic i64, ptr @thread_count monotonic, align 8
  %others = sub i64 %threads, 1
  %wanted = call i64 @llvm.smin.i64(i64 %left, i64 %others)
  %some = icmp sgt i64 %wanted, 0
  br i1 %some, label %claim, label %done
claim:
  %got = call i1 @claim_helpers()
  br i1 %got, label %call, label %done
call:
  store i64 -1, ptr %when_at
  call void @let_go(ptr %run)
  call void @start_helpers(i64 %wanted)
  call void @offer(ptr %job, i64 %wanted)
  %status = call i32 @pthread_cond_broadcast(ptr @wakeup)
  br label %done
done:
  ret void
}

; Wait for the helpers, if any were called: for a millisecond busily, then in naps. Ctrl-C cancels their chunks.
define internal void @dismiss_helpers(ptr %run, ptr %job) {
  %when_at = getelementptr %Job, ptr %job, i32 0, i32 15
  %active_at = getelementptr %Job, ptr %job, i32 0, i32 16
  %when = load i64, ptr %when_at
  %called = icmp eq i64 %when, -1
  br i1 %called, label %close, label %done
close:
  call void @offer(ptr null, i64 0)
  %began = call i64 @now()
  br label %look
look:
  %active = load atomic i64, ptr %active_at acquire, align 8
  %none = icmp eq i64 %active, 0
  br i1 %none, label %free, label %wait
wait:
  call void @let_go(ptr %run)
  %time = call i64 @now()
  %waited = sub i64 %time, %began
  %brief = icmp ult i64 %waited, 1000000
  br i1 %brief, label %spin, label %nap
spin:
  %a = call i32 @sched_yield()
  br label %look
nap:
  %b = call i32 @usleep(i32 100)
  %fine = call i1 @adjoint_poll(ptr %run)
  br i1 %fine, label %look, label %interrupt
interrupt:
  call void @note_failure(ptr %run, ptr %job)
  br label %look
free:
  store atomic i32 0, ptr @claimed_in release, align 4
  br label %done
done:
  ret void
}

; The next loop to help with. One often follows another, so a helper stays awake for 100 microseconds.
define internal ptr @take_seat() {
  %began = call i64 @now()
  br label %spin
spin:
  %yielded = call i32 @sched_yield()
  %seen = load atomic i64, ptr @seats monotonic, align 8
  %time = call i64 @now()
  %waited = sub i64 %time, %began
  %nothing = icmp eq i64 %seen, 0
  %brief = icmp ult i64 %waited, 100000
  %awake = and i1 %nothing, %brief
  br i1 %awake, label %spin, label %lock
lock:
  %a = call i32 @pthread_mutex_lock(ptr @mutex)
  br label %look
look:
  %seats = load i64, ptr @seats
  %none = icmp eq i64 %seats, 0
  br i1 %none, label %sleep, label %take
sleep:
  %b = call i32 @pthread_cond_wait(ptr @wakeup, ptr @mutex)
  br label %look
take:
  %fewer = sub i64 %seats, 1
  store atomic i64 %fewer, ptr @seats monotonic, align 8
  %job = load ptr, ptr @open_job
  %active_at = getelementptr %Job, ptr %job, i32 0, i32 16
  %before = atomicrmw add ptr %active_at, i64 1 seq_cst
  %c = call i32 @pthread_mutex_unlock(ptr @mutex)
  ret ptr %job
}

define internal ptr @serve(ptr %unused) {
  %run = alloca %Run
  %thread = call ptr @this_thread()
  %none = icmp eq ptr %thread, null
  br i1 %none, label %quit, label %begin
quit:
  ret ptr null
begin:
  store ptr @no_state, ptr %thread
  br label %wait
wait:
  %job = call ptr @take_seat()
  %call_at = getelementptr %Job, ptr %job, i32 0, i32 17
  %call = load %Run, ptr %call_at
  %limit = extractvalue %Run %call, 1
  %calls = extractvalue %Run %call, 2
  call void @start_run(ptr %run, ptr %thread, i64 %calls)
  %limit_at = getelementptr %Run, ptr %run, i32 0, i32 1
  store i64 %limit, ptr %limit_at
  call void @share(ptr %run)
  %since_at = getelementptr %Thread, ptr %thread, i32 0, i32 1
  %time = call i64 @now()
  store i64 %time, ptr %since_at
  call void @run_chunks(ptr %run, ptr %job)
  %waiting_at = getelementptr %Thread, ptr %thread, i32 0, i32 3
  %waiting = load i64, ptr %waiting_at
  %clean = icmp eq i64 %waiting, 0
  br i1 %clean, label %leave, label %release
release:
  call void @adjoint_hold()
  br label %leave
leave:
  call void @let_go(ptr %run)
  %active_at = getelementptr %Job, ptr %job, i32 0, i32 16
  %before = atomicrmw sub ptr %active_at, i64 1 release
  br label %wait
}

; The start of a call, and the GIL. A call gives it up at its first poll, so a short one never does. Whatever needs
; Python takes it back, and it then stays until the next poll.

@thread_key = internal global i64 0
; Stands for the state of a helper that Python has not met yet.
@no_state = internal global i8 0

; In nanoseconds.
define internal i64 @now() {
  %time = alloca { i64, i64 }
  %base = call i32 @timespec_get(ptr %time, i32 1)
  %both = load { i64, i64 }, ptr %time
  %seconds = extractvalue { i64, i64 } %both, 0
  %rest = extractvalue { i64, i64 } %both, 1
  %whole = mul i64 %seconds, 1000000000
  %sum = add i64 %whole, %rest
  ret i64 %sum
}

define internal void @end_thread(ptr %thread) {
  call void @drain_thread(ptr %thread)
  call void @free(ptr %thread)
  ret void
}

; Called once, when the runtime has been loaded. Gives 0 if it succeeds.
define i32 @adjoint_start() {
  %status = call i32 @pthread_key_create(ptr @thread_key, ptr @end_thread)
  ret i32 %status
}

; Null if there is no memory for it.
define internal ptr @this_thread() {
  %key = load i64, ptr @thread_key
  %known = call ptr @pthread_getspecific(i64 %key)
  %none = icmp eq ptr %known, null
  br i1 %none, label %make, label %found
found:
  ret ptr %known
make:
  %new = call ptr @calloc(i64 1, i64 ptrtoint (ptr getelementptr (%Thread, ptr null, i32 1) to i64))
  %refused = call i32 @pthread_setspecific(i64 %key, ptr %new)
  %kept = icmp eq i32 %refused, 0
  br i1 %kept, label %done, label %drop
done:
  ret ptr %new
drop:
  call void @free(ptr %new)
  ret ptr null
}

; Recursive functions may use 32 KiB of the machine's stack before the system is asked how much there is.
define internal void @start_run(ptr %run, ptr %thread, i64 %calls) {
  %frame = ptrtoint ptr %run to i64
  %floor = sub i64 %frame, 32768
  %a = insertvalue %Run zeroinitializer, i64 -1, 1
  %b = insertvalue %Run %a, i64 %calls, 2
  %c = insertvalue %Run %b, i64 %floor, 3
  %d = insertvalue %Run %c, i64 32768, 5
  %e = insertvalue %Run %d, ptr %thread, 6
  store %Run %e, ptr %run
  ret void
}

define i1 @adjoint_begin(ptr %run) {
  %thread = call ptr @this_thread()
  %limit = call i32 @Py_GetRecursionLimit()
  %calls = sext i32 %limit to i64
  call void @start_run(ptr %run, ptr %thread, i64 %calls)
  %fine = icmp ne ptr %thread, null
  br i1 %fine, label %done, label %fail
fail:
  %nothing = call ptr @PyErr_NoMemory()
  br label %done
done:
  ret i1 %fine
}

; Take the GIL, unless this thread has it. Beside a thread that is busy in Python, the wait can be far longer than the
; work done without the GIL. The thread may then keep it for the difference, up to Python's own 5 ms.
define void @adjoint_hold() {
  %key = load i64, ptr @thread_key
  %thread = call ptr @pthread_getspecific(i64 %key)
  %state = load ptr, ptr %thread
  %holds = icmp eq ptr %state, null
  br i1 %holds, label %done, label %take
take:
  %since_at = getelementptr %Thread, ptr %thread, i32 0, i32 1
  %owed_at = getelementptr %Thread, ptr %thread, i32 0, i32 2
  %count_at = getelementptr %Thread, ptr %thread, i32 0, i32 3
  %asked = call i64 @now()
  %new = icmp eq ptr %state, @no_state
  br i1 %new, label %introduce, label %restore
introduce:
  %unlocked = call i32 @PyGILState_Ensure()
  br label %taken
restore:
  call void @PyEval_RestoreThread(ptr %state)
  br label %taken
taken:
  store ptr null, ptr %thread
  %got = call i64 @now()
  %since = load i64, ptr %since_at
  %worked = sub i64 %asked, %since
  %waited = sub i64 %got, %asked
  %lost = call i64 @llvm.usub.sat.i64(i64 %waited, i64 %worked)
  %owed = call i64 @llvm.umin.i64(i64 %lost, i64 5000000)
  store i64 %got, ptr %since_at
  store i64 %owed, ptr %owed_at
  br label %look
look:
  %count = load i64, ptr %count_at
  %none = icmp eq i64 %count, 0
  br i1 %none, label %done, label %drop
drop:
  %last = sub i64 %count, 1
  store i64 %last, ptr %count_at
  %at = getelementptr %Thread, ptr %thread, i32 0, i32 4, i64 %last
  %object = load ptr, ptr %at
  call void @Py_DecRef(ptr %object)
  br label %look
done:
  ret void
}

; Give up the GIL, if this thread has it.
define internal void @let_go(ptr %run) {
  %thread = call ptr @thread_of(ptr %run)
  %state = load ptr, ptr %thread
  %holds = icmp eq ptr %state, null
  br i1 %holds, label %save, label %done
save:
  ; Python changes the environment with the GIL held.
  %setting = call i64 @limit_setting(ptr %run)
  %saved = call ptr @PyEval_SaveThread()
  store ptr %saved, ptr %thread
  %time = call i64 @now()
  %since_at = getelementptr %Thread, ptr %thread, i32 0, i32 1
  store i64 %time, ptr %since_at
  br label %done
done:
  ret void
}

define internal ptr @thread_of(ptr %run) {
  %at = getelementptr %Run, ptr %run, i32 0, i32 6
  %thread = load ptr, ptr %at
  ret ptr %thread
}

; Release an object, or null, now or when this thread next has the GIL.
define internal void @drop_object(ptr %run, ptr %object) {
  %none = icmp eq ptr %object, null
  br i1 %none, label %done, label %look
look:
  %thread = call ptr @thread_of(ptr %run)
  %state = load ptr, ptr %thread
  %count_at = getelementptr %Thread, ptr %thread, i32 0, i32 3
  %count = load i64, ptr %count_at
  %without = icmp ne ptr %state, null
  %room = icmp ult i64 %count, 64
  %waits = and i1 %without, %room
  br i1 %waits, label %later, label %at_once
later:
  %at = getelementptr %Thread, ptr %thread, i32 0, i32 4, i64 %count
  store ptr %object, ptr %at
  %more = add i64 %count, 1
  store i64 %more, ptr %count_at
  br label %done
at_once:
  call void @adjoint_hold()
  call void @Py_DecRef(ptr %object)
  br label %done
done:
  ret void
}

define internal void @keep_object(ptr %run, ptr %object) {
  call void @adjoint_hold()
  call void @Py_IncRef(ptr %object)
  ret void
}

; Let other threads run, and give Ctrl-C its chance: without the GIL, every 50 ms.
; A chunk that has been cancelled fails here without an exception.
define i1 @adjoint_poll(ptr %run) {
  %wanted = call i1 @attend(ptr %run)
  br i1 %wanted, label %time_it, label %fail
time_it:
  %thread = call ptr @thread_of(ptr %run)
  %since_at = getelementptr %Thread, ptr %thread, i32 0, i32 1
  %owed_at = getelementptr %Thread, ptr %thread, i32 0, i32 2
  %state = load ptr, ptr %thread
  %since = load i64, ptr %since_at
  %owed = load i64, ptr %owed_at
  %time = call i64 @now()
  %passed = sub i64 %time, %since
  %holds = icmp eq ptr %state, null
  %period = select i1 %holds, i64 %owed, i64 50000000
  %due = icmp uge i64 %passed, %period
  br i1 %due, label %check, label %done
check:
  call void @adjoint_hold()
  %status = call i32 @PyErr_CheckSignals()
  %fine = icmp eq i32 %status, 0
  br i1 %fine, label %go_on, label %interrupt
interrupt:
  ; What a signal's handler raises cancels every chunk.
  call void @enter_chunk(ptr %run, i64 -1)
  br label %fail
go_on:
  call void @let_go(ptr %run)
  br label %done
done:
  ret i1 true
fail:
  ret i1 false
}

; The functions of `posix.ll` for Windows, as far as the runtime uses them.

declare ptr @_aligned_malloc(i64, i64)
declare ptr @_aligned_recalloc(ptr, i64, i64, i64)
declare ptr @_aligned_realloc(ptr, i64, i64)
declare void @_aligned_free(ptr)
declare ptr @_beginthreadex(ptr, i32, ptr, ptr, i32, ptr)
declare i32 @CloseHandle(ptr)
declare void @GetSystemTimePreciseAsFileTime(ptr)
declare i32 @FlsAlloc(ptr)
declare ptr @FlsGetValue(i32)
declare i32 @FlsSetValue(i32, ptr)
declare void @InitializeSRWLock(ptr)
declare void @AcquireSRWLockExclusive(ptr)
declare void @ReleaseSRWLockExclusive(ptr)
declare void @InitializeConditionVariable(ptr)
declare i32 @SleepConditionVariableSRW(ptr, ptr, i32, i32)
declare void @WakeAllConditionVariable(ptr)
declare i32 @SwitchToThread()
declare i32 @GetCurrentProcessId()

; Aligned blocks have their own functions to resize and free them, so every block is an aligned one.

define internal ptr @aligned_alloc(i64 %alignment, i64 %size) {
  %block = tail call ptr @_aligned_malloc(i64 %size, i64 %alignment)
  ret ptr %block
}

define internal ptr @calloc(i64 %count, i64 %size) {
  %block = tail call ptr @_aligned_recalloc(ptr null, i64 %count, i64 %size, i64 16)
  ret ptr %block
}

; The alignment must not change. Only large blocks are resized, and `take` aligns those to 64 bytes.
define internal ptr @realloc(ptr %old, i64 %size) {
  %block = tail call ptr @_aligned_realloc(ptr %old, i64 %size, i64 64)
  ret ptr %block
}

define internal void @free(ptr %block) {
  tail call void @_aligned_free(ptr %block)
  ret void
}

; Windows counts in ticks of 100 ns since 1601, and POSIX from 1970.
define internal i32 @timespec_get(ptr %time, i32 %base) {
  call void @GetSystemTimePreciseAsFileTime(ptr %time)
  %since_1601 = load i64, ptr %time
  %ticks = sub i64 %since_1601, 116444736000000000
  %seconds = udiv i64 %ticks, 10000000
  %rest = urem i64 %ticks, 10000000
  %nanoseconds = mul i64 %rest, 100
  %second_half = getelementptr i64, ptr %time, i64 1
  store i64 %seconds, ptr %time
  store i64 %nanoseconds, ptr %second_half
  ret i32 %base
}

; Storage for fibers serves threads too, and unlike theirs it has destructors.
define internal i32 @pthread_key_create(ptr %key, ptr %destructor) {
  %index = call i32 @FlsAlloc(ptr %destructor)
  store i32 %index, ptr %key
  %failed = icmp eq i32 %index, -1
  %status = zext i1 %failed to i32
  ret i32 %status
}

define internal ptr @pthread_getspecific(i64 %key) {
  %index = trunc i64 %key to i32
  %value = tail call ptr @FlsGetValue(i32 %index)
  ret ptr %value
}

define internal i32 @pthread_setspecific(i64 %key, ptr %value) {
  %index = trunc i64 %key to i32
  %done = call i32 @FlsSetValue(i32 %index, ptr %value)
  %failed = icmp eq i32 %done, 0
  %status = zext i1 %failed to i32
  ret i32 %status
}

; The stack is as large as on Linux. The flag, STACK_SIZE_PARAM_IS_A_RESERVATION, leaves its pages uncommitted.
define internal i32 @pthread_create(ptr %unused, ptr %attributes, ptr %function, ptr %argument) {
  %handle = call ptr @_beginthreadex(ptr null, i32 8388608, ptr %function, ptr %argument, i32 65536, ptr null)
  %failed = icmp eq ptr %handle, null
  br i1 %failed, label %fail, label %detach
detach:
  %closed = call i32 @CloseHandle(ptr %handle)
  ret i32 0
fail:
  ret i32 1
}

define internal i32 @pthread_mutex_init(ptr %mutex, ptr %attributes) {
  call void @InitializeSRWLock(ptr %mutex)
  ret i32 0
}

define internal i32 @pthread_mutex_lock(ptr %mutex) {
  call void @AcquireSRWLockExclusive(ptr %mutex)
  ret i32 0
}

define internal i32 @pthread_mutex_unlock(ptr %mutex) {
  call void @ReleaseSRWLockExclusive(ptr %mutex)
  ret i32 0
}

define internal i32 @pthread_cond_init(ptr %condition, ptr %attributes) {
  call void @InitializeConditionVariable(ptr %condition)
  ret i32 0
}

define internal i32 @pthread_cond_wait(ptr %condition, ptr %mutex) {
  %woken = call i32 @SleepConditionVariableSRW(ptr %condition, ptr %mutex, i32 -1, i32 0)
  ret i32 0
}

define internal i32 @pthread_cond_broadcast(ptr %condition) {
  call void @WakeAllConditionVariable(ptr %condition)
  ret i32 0
}

define internal i32 @sched_yield() {
  %switched = call i32 @SwitchToThread()
  ret i32 0
}

; The shortest sleep can last 16 ms, which would be added to each parallel loop. So a nap only yields.
define internal i32 @usleep(i32 %microseconds) {
  %status = tail call i32 @sched_yield()
  ret i32 %status
}

define internal i32 @getpid() {
  %process = tail call i32 @GetCurrentProcessId()
  ret i32 %process
}

; Large pages take a privilege that few users have.
define internal void @prefer_huge_pages(ptr %block, i64 %size) {
  ret void
}

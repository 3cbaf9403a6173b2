; What the runtime takes from a POSIX system. `windows.ll` stands in for this file.

declare ptr @aligned_alloc(i64, i64)
declare ptr @calloc(i64, i64)
declare ptr @realloc(ptr, i64)
declare void @free(ptr)
declare i32 @timespec_get(ptr, i32)
declare i32 @pthread_key_create(ptr, ptr)
declare ptr @pthread_getspecific(i64)
declare i32 @pthread_setspecific(i64, ptr)
declare i32 @pthread_create(ptr, ptr, ptr, ptr)
declare i32 @pthread_mutex_init(ptr, ptr)
declare i32 @pthread_mutex_lock(ptr)
declare i32 @pthread_mutex_unlock(ptr)
declare i32 @pthread_cond_init(ptr, ptr)
declare i32 @pthread_cond_wait(ptr, ptr)
declare i32 @pthread_cond_broadcast(ptr)
declare i32 @sched_yield()
declare i32 @usleep(i32)
declare i32 @getpid()
declare i32 @getpagesize()
declare i32 @madvise(i64, i64, i32)

; From 4 MiB on, as NumPy does. The advice covers every page of the block: a mapping that it split could not be resized.
define internal void @prefer_huge_pages(ptr %block, i64 %size) {
  %is_large = icmp uge i64 %size, 4194304
  %exists = icmp ne ptr %block, null
  %wanted = and i1 %is_large, %exists
  br i1 %wanted, label %advise, label %done
advise:
  %narrow = call i32 @getpagesize()
  %page = zext i32 %narrow to i64
  %address = ptrtoint ptr %block to i64
  %offset = urem i64 %address, %page
  %start = sub i64 %address, %offset
  %length = add i64 %size, %offset
  %status = call i32 @madvise(i64 %start, i64 %length, i32 $HUGE_PAGE_ADVICE)
  br label %done
done:
  ret void
}

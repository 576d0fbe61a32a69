; Threads and clocks on Linux and macOS. `windows.ll` defines the same functions.

@stack_key = internal global i64 0

declare i32 @pthread_create(ptr, ptr, ptr, ptr)
declare i32 @pthread_attr_init(ptr)
declare i32 @pthread_attr_setstacksize(ptr, i64)
declare i32 @pthread_attr_destroy(ptr)
declare i32 @pthread_mutex_init(ptr, ptr)
declare i32 @pthread_mutex_lock(ptr)
declare i32 @pthread_mutex_unlock(ptr)
declare i32 @pthread_cond_init(ptr, ptr)
declare i32 @pthread_cond_wait(ptr, ptr)
declare i32 @pthread_cond_signal(ptr)
declare i32 @pthread_key_create(ptr, ptr)
declare ptr @pthread_getspecific(i64)
declare i32 @pthread_setspecific(i64, ptr)
declare ptr @pthread_self()
declare i32 @sched_yield()
declare i32 @usleep(i32)
declare i32 @clock_gettime(i32, ptr)

define void @rg_initialise() {
  call i32 @pthread_key_create(ptr @stack_key, ptr null)
  ret void
}

; Returns whether it started.
define internal i1 @start_thread(ptr %main, ptr %argument, i64 %stack_bytes) {
  %thread = alloca ptr
  %attributes = alloca [16 x i64]
  call i32 @pthread_attr_init(ptr %attributes)
  call i32 @pthread_attr_setstacksize(ptr %attributes, i64 %stack_bytes)
  %error = call i32 @pthread_create(ptr %thread, ptr %attributes, ptr %main, ptr %argument)
  call i32 @pthread_attr_destroy(ptr %attributes)
  %started = icmp eq i32 %error, 0
  ret i1 %started
}

; What Python's `threading.get_ident` gives.
define internal ptr @this_thread() alwaysinline {
  %self = call ptr @pthread_self()
  ret ptr %self
}

; One word that each thread has for itself, and that starts as null.
define internal ptr @stack_limit() alwaysinline {
  %key = load i64, ptr @stack_key
  %limit = call ptr @pthread_getspecific(i64 %key)
  ret ptr %limit
}

define internal void @set_stack_limit(ptr %limit) alwaysinline {
  %key = load i64, ptr @stack_key
  call i32 @pthread_setspecific(i64 %key, ptr %limit)
  ret void
}

define void @rg_yield_core() {
  call i32 @sched_yield()
  ret void
}

define internal void @nap(i32 %microseconds) alwaysinline {
  call i32 @usleep(i32 %microseconds)
  ret void
}

define internal i64 @nanoseconds() {
  %time = alloca {i64, i64}
  %clock = load i32, ptr @monotonic_clock
  call i32 @clock_gettime(i32 %clock, ptr %time)
  %parts = load {i64, i64}, ptr %time
  %seconds = extractvalue {i64, i64} %parts, 0
  %fraction = extractvalue {i64, i64} %parts, 1
  %whole = mul i64 %seconds, 1000000000
  %now = add i64 %whole, %fraction
  ret i64 %now
}

define internal void @prepare_to_wait(ptr %mutex, ptr %condition) alwaysinline {
  call i32 @pthread_mutex_init(ptr %mutex, ptr null)
  call i32 @pthread_cond_init(ptr %condition, ptr null)
  ret void
}

define internal void @acquire(ptr %mutex) alwaysinline {
  call i32 @pthread_mutex_lock(ptr %mutex)
  ret void
}

define internal void @relinquish(ptr %mutex) alwaysinline {
  call i32 @pthread_mutex_unlock(ptr %mutex)
  ret void
}

define internal void @await_signal(ptr %condition, ptr %mutex) alwaysinline {
  call i32 @pthread_cond_wait(ptr %condition, ptr %mutex)
  ret void
}

define internal void @send_signal(ptr %condition) alwaysinline {
  call i32 @pthread_cond_signal(ptr %condition)
  ret void
}

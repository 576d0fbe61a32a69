; Locks, and threads that sleep until they are needed.

%Sleeper = type {
  i64,         ; 0 whether it is asleep, or about to be
  [15 x i64],  ; 1 room for a pthread_mutex_t
  [16 x i64]   ; 2 room for a pthread_cond_t
}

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
declare ptr @pthread_self()
declare i32 @sched_yield()
declare i32 @usleep(i32)
declare i32 @clock_gettime(i32, ptr)

define internal void @lock(ptr %lock) {
  br label %try
try:
  %before = atomicrmw xchg ptr %lock, i64 1 acquire
  %won = icmp eq i64 %before, 0
  br i1 %won, label %done, label %wait
wait:
  call i32 @sched_yield()
  br label %try
done:
  ret void
}

define internal void @unlock(ptr %lock) alwaysinline {
  store atomic i64 0, ptr %lock release, align 8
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

; One turn of a busy wait, whose `state` is two words that start as zero: the turns so far, and
; a deadline. It soon yields the core, in case the awaited thread needs it. Returns whether the
; wait has lasted a millisecond, after which sleeping is the better bargain.
define internal i1 @spin(ptr %state) {
  %deadline_at = getelementptr i64, ptr %state, i64 1
  %before = load i64, ptr %state
  %turns = add i64 %before, 1
  store i64 %turns, ptr %state
  call void @relax()
  %phase = and i64 %turns, 127
  %due = icmp eq i64 %phase, 0
  br i1 %due, label %yield, label %go_on
yield:
  call i32 @sched_yield()
  %now = call i64 @nanoseconds()
  %is_first = icmp eq i64 %turns, 128
  br i1 %is_first, label %first, label %later
first:
  %limit = add i64 %now, 1000000
  store i64 %limit, ptr %deadline_at
  br label %go_on
later:
  %deadline = load i64, ptr %deadline_at
  %tired = icmp sgt i64 %now, %deadline
  ret i1 %tired
go_on:
  ret i1 false
}

; Start a thread that runs `main(argument)` and sleeps on `sleeper`. Returns whether it started.
define internal i1 @spawn(ptr %sleeper, ptr %main, ptr %argument) {
  %thread = alloca ptr
  %attributes = alloca [16 x i64]
  %mutex = getelementptr %Sleeper, ptr %sleeper, i64 0, i32 1
  %condition = getelementptr %Sleeper, ptr %sleeper, i64 0, i32 2
  store i64 0, ptr %sleeper
  call i32 @pthread_mutex_init(ptr %mutex, ptr null)
  call i32 @pthread_cond_init(ptr %condition, ptr null)
  call i32 @pthread_attr_init(ptr %attributes)
  call i32 @pthread_attr_setstacksize(ptr %attributes, i64 8388608)
  %error = call i32 @pthread_create(ptr %thread, ptr %attributes, ptr %main, ptr %argument)
  call i32 @pthread_attr_destroy(ptr %attributes)
  %started = icmp eq i32 %error, 0
  ret i1 %started
}

; Sleep until woken, unless `word` no longer holds `expected`. A waker changes the word and then
; reads the flag; the sleeper sets the flag and then reads the word. So one sees the other.
define internal void @sleep_while(ptr %sleeper, ptr %word, i64 %expected) {
  %mutex = getelementptr %Sleeper, ptr %sleeper, i64 0, i32 1
  %condition = getelementptr %Sleeper, ptr %sleeper, i64 0, i32 2
  call i32 @pthread_mutex_lock(ptr %mutex)
  store atomic i64 1, ptr %sleeper seq_cst, align 8
  %value = load atomic i64, ptr %word seq_cst, align 8
  %unchanged = icmp eq i64 %value, %expected
  br i1 %unchanged, label %wait, label %done
wait:
  call i32 @pthread_cond_wait(ptr %condition, ptr %mutex)
  br label %done
done:
  store atomic i64 0, ptr %sleeper seq_cst, align 8
  call i32 @pthread_mutex_unlock(ptr %mutex)
  ret void
}

define internal void @wake(ptr %sleeper) {
  %flag = load atomic i64, ptr %sleeper seq_cst, align 8
  %asleep = icmp ne i64 %flag, 0
  br i1 %asleep, label %signal, label %done
signal:
  %mutex = getelementptr %Sleeper, ptr %sleeper, i64 0, i32 1
  %condition = getelementptr %Sleeper, ptr %sleeper, i64 0, i32 2
  call i32 @pthread_mutex_lock(ptr %mutex)
  store atomic i64 0, ptr %sleeper seq_cst, align 8
  call i32 @pthread_mutex_unlock(ptr %mutex)
  call i32 @pthread_cond_signal(ptr %condition)
  br label %done
done:
  ret void
}

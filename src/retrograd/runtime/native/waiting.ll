; Locks, and threads that sleep until they are needed.

%Sleeper = type {
  i64,         ; 0 whether it is asleep, or about to be
  [15 x i64],  ; 1 room for the system's mutex
  [16 x i64]   ; 2 room for its condition variable
}

define internal void @lock(ptr %lock) {
  br label %try
try:
  %before = atomicrmw xchg ptr %lock, i64 1 acquire
  %won = icmp eq i64 %before, 0
  br i1 %won, label %done, label %wait
wait:
  call void @rg_yield_core()
  br label %try
done:
  ret void
}

define internal void @unlock(ptr %lock) alwaysinline {
  store atomic i64 0, ptr %lock release, align 8
  ret void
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
  call void @rg_yield_core()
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
  %mutex = getelementptr %Sleeper, ptr %sleeper, i64 0, i32 1
  %condition = getelementptr %Sleeper, ptr %sleeper, i64 0, i32 2
  store i64 0, ptr %sleeper
  call void @prepare_to_wait(ptr %mutex, ptr %condition)
  %started = call i1 @start_thread(ptr %main, ptr %argument, i64 8388608)
  ret i1 %started
}

; Sleep until woken, unless `word` no longer holds `expected`. A waker changes the word and then
; reads the flag; the sleeper sets the flag and then reads the word. So one sees the other.
define internal void @sleep_while(ptr %sleeper, ptr %word, i64 %expected) {
  %mutex = getelementptr %Sleeper, ptr %sleeper, i64 0, i32 1
  %condition = getelementptr %Sleeper, ptr %sleeper, i64 0, i32 2
  call void @acquire(ptr %mutex)
  store atomic i64 1, ptr %sleeper seq_cst, align 8
  %value = load atomic i64, ptr %word seq_cst, align 8
  %unchanged = icmp eq i64 %value, %expected
  br i1 %unchanged, label %wait, label %done
wait:
  call void @await_signal(ptr %condition, ptr %mutex)
  br label %done
done:
  store atomic i64 0, ptr %sleeper seq_cst, align 8
  call void @relinquish(ptr %mutex)
  ret void
}

define internal void @wake(ptr %sleeper) {
  %flag = load atomic i64, ptr %sleeper seq_cst, align 8
  %asleep = icmp ne i64 %flag, 0
  br i1 %asleep, label %signal, label %done
signal:
  %mutex = getelementptr %Sleeper, ptr %sleeper, i64 0, i32 1
  %condition = getelementptr %Sleeper, ptr %sleeper, i64 0, i32 2
  call void @acquire(ptr %mutex)
  store atomic i64 0, ptr %sleeper seq_cst, align 8
  call void @relinquish(ptr %mutex)
  call void @send_signal(ptr %condition)
  br label %done
done:
  ret void
}

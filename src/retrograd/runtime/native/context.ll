; The state of one thread within one call: its failure, its stack, and its polling for signals.
;
; Note [Polling]. While any call runs, a ticker thread advances @rg_tick ten times a second.
; Outer loops compare it with the last tick that they saw, and call @rg_poll when it differs.
; There the main thread runs Python's signal handlers, and a chunk learns that it is not needed.

; `retrograd.runtime.context` names the fields that generated code uses.
%Context = type {
  i64,        ; 0 the lowest safe stack address; all ones until it is first needed
  i64,        ; 1 the last tick seen
  i64,        ; 2 the threads that a launch could use
  ptr,        ; 3 the call's table of warnings
  ptr,        ; 4 Python's saved thread state, on the main thread only
  i64,        ; 5 the chunk of the pool's job that it is running, or -1
  %Failure    ; 6
}

%Failure = type {
  i64,        ; 0 which check failed; -1 if a Python exception is already set
  [32 x i64]  ; 1 the values that its message shows
}

@rg_tick = global i64 0, align 128
@rg_main_thread = global ptr null

@calls_running = internal global i64 0, align 128
@ticker_started = internal global i8 0
@ticker_lock = internal global i64 0  ; for its start, in a Python with no GIL
@ticker = internal global %Sleeper zeroinitializer

declare ptr @PyEval_SaveThread()
declare void @PyEval_RestoreThread(ptr)
declare i32 @PyErr_CheckSignals()

define internal void @open_context(ptr %context, i64 %threads, ptr %warnings, ptr %python) {
  %tick = load volatile i64, ptr @rg_tick
  %c0 = insertvalue {i64, i64, i64, ptr, ptr, i64} poison, i64 -1, 0
  %c1 = insertvalue {i64, i64, i64, ptr, ptr, i64} %c0, i64 %tick, 1
  %c2 = insertvalue {i64, i64, i64, ptr, ptr, i64} %c1, i64 %threads, 2
  %c3 = insertvalue {i64, i64, i64, ptr, ptr, i64} %c2, ptr %warnings, 3
  %c4 = insertvalue {i64, i64, i64, ptr, ptr, i64} %c3, ptr %python, 4
  %c5 = insertvalue {i64, i64, i64, ptr, ptr, i64} %c4, i64 -1, 5
  store {i64, i64, i64, ptr, ptr, i64} %c5, ptr %context
  ret void
}

; Begin a call and release the GIL. Returns what @rg_leave needs.
define ptr @rg_enter(ptr %context, ptr %warnings) {
  atomicrmw add ptr @calls_running, i64 1 seq_cst
  %ticking = load atomic i8, ptr @ticker_started acquire, align 1
  %is_ticking = trunc i8 %ticking to i1
  br i1 %is_ticking, label %rouse, label %start
start:
  call void @start_ticker()
  br label %rouse
rouse:
  call void @wake(ptr @ticker)
  %threads = load i64, ptr @rg_threads
  %state = call ptr @PyEval_SaveThread()
  %self = call ptr @this_thread()
  %main = load ptr, ptr @rg_main_thread
  %is_main = icmp eq ptr %self, %main
  %python = select i1 %is_main, ptr %state, ptr null
  call void @open_context(ptr %context, i64 %threads, ptr %warnings, ptr %python)
  ret ptr %state
}

define internal void @start_ticker() cold {
  call void @lock(ptr @ticker_lock)
  %ticking = load i8, ptr @ticker_started
  %too_late = trunc i8 %ticking to i1
  br i1 %too_late, label %done, label %start
start:
  %started = call i1 @spawn(ptr @ticker, ptr @tick_forever, ptr null)
  %flag = zext i1 %started to i8
  store atomic i8 %flag, ptr @ticker_started release, align 1
  br label %done
done:
  call void @unlock(ptr @ticker_lock)
  ret void
}

define void @rg_leave(ptr %state) {
  atomicrmw sub ptr @calls_running, i64 1 monotonic
  call void @PyEval_RestoreThread(ptr %state)
  ret void
}

define void @rg_ticker_after_fork() {
  store i8 0, ptr @ticker_started
  store i64 0, ptr @ticker_lock
  store i64 0, ptr @calls_running
  ret void
}

define internal ptr @tick_forever(ptr %unused) {
  br label %tick
tick:
  call void @nap(i32 100000)
  atomicrmw add ptr @rg_tick, i64 1 monotonic
  call void @sleep_while(ptr @ticker, ptr @calls_running, i64 0)
  br label %tick
}

; Returns whether to stop.
define zeroext i1 @rg_poll(ptr %context) {
  %tick_at = getelementptr %Context, ptr %context, i64 0, i32 1
  %python_at = getelementptr %Context, ptr %context, i64 0, i32 4
  %chunk_at = getelementptr %Context, ptr %context, i64 0, i32 5
  %tick = load volatile i64, ptr @rg_tick
  store i64 %tick, ptr %tick_at
  %chunk = load i64, ptr %chunk_at
  %in_job = icmp sge i64 %chunk, 0
  %overtaken = call i1 @is_overtaken(i64 %chunk)
  %needless = and i1 %in_job, %overtaken
  br i1 %needless, label %abandon, label %needed
abandon:
  call void @rg_fail(ptr %context, i64 0, i64 0, i64 0)  ; the lower chunk's failure is reported
  ret i1 true
needed:
  %python = load ptr, ptr %python_at
  %is_main = icmp ne ptr %python, null
  br i1 %is_main, label %signals, label %go_on
signals:
  call void @PyEval_RestoreThread(ptr %python)
  %status = call i32 @PyErr_CheckSignals()
  call ptr @PyEval_SaveThread()
  %raised = icmp ne i32 %status, 0
  br i1 %raised, label %interrupt, label %go_on
interrupt:
  store ptr null, ptr %python_at  ; no handler may run while the exception is set
  call void @rg_fail(ptr %context, i64 -1, i64 0, i64 0)
  ret i1 true
go_on:
  ret i1 false
}

; Record a failure and the first two of its values. The caller stores any others.
define void @rg_fail(ptr %context, i64 %check, i64 %first, i64 %second) {
  %failure = getelementptr %Context, ptr %context, i64 0, i32 6
  %first_at = getelementptr i64, ptr %failure, i64 1
  %second_at = getelementptr i64, ptr %failure, i64 2
  store i64 %check, ptr %failure
  store i64 %first, ptr %first_at
  store i64 %second, ptr %second_at
  ret void
}

; Called when the stack is below the context's limit, which may not have been found yet.
define zeroext i1 @rg_stack_exhausted(ptr %context) {
start:
  %known = call ptr @stack_limit()
  %unknown = icmp eq ptr %known, null
  br i1 %unknown, label %find, label %compare
find:
  ; Leave room for the largest frame and for signal handlers, and tame an unlimited stack.
  %bounds = call {ptr, i64} @stack_top_and_size()
  %top = extractvalue {ptr, i64} %bounds, 0
  %whole = extractvalue {ptr, i64} %bounds, 1
  %size = call i64 @llvm.umin.i64(i64 %whole, i64 268435456)
  %half = lshr i64 %size, 1
  %margin = call i64 @llvm.umin.i64(i64 %half, i64 524288)
  %depth = sub i64 %margin, %size
  %found = getelementptr i8, ptr %top, i64 %depth
  call void @set_stack_limit(ptr %found)
  br label %compare
compare:
  %limit = phi ptr [%known, %start], [%found, %find]
  store ptr %limit, ptr %context
  %stack = call ptr @llvm.stacksave()
  %exhausted = icmp ult ptr %stack, %limit
  ret i1 %exhausted
}

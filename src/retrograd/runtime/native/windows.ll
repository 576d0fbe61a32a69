; Threads, clocks and stacks on Windows. `posix.ll` says what each function is for.

@stack_key = internal global i32 0
@counts_a_second = internal global i64 0

declare ptr @CreateThread(ptr, i64, ptr, ptr, i32, ptr)
declare i32 @CloseHandle(ptr)
declare i32 @GetCurrentThreadId()
declare void @GetCurrentThreadStackLimits(ptr, ptr)
declare i32 @TlsAlloc()
declare ptr @TlsGetValue(i32)
declare i32 @TlsSetValue(i32, ptr)
declare i32 @SwitchToThread()
declare void @Sleep(i32)
declare i32 @QueryPerformanceFrequency(ptr)
declare i32 @QueryPerformanceCounter(ptr)
declare void @AcquireSRWLockExclusive(ptr)
declare void @ReleaseSRWLockExclusive(ptr)
declare i32 @SleepConditionVariableSRW(ptr, ptr, i32, i32)
declare void @WakeConditionVariable(ptr)

define void @rg_initialise() {
  %key = call i32 @TlsAlloc()
  store i32 %key, ptr @stack_key
  call i32 @QueryPerformanceFrequency(ptr @counts_a_second)
  ret void
}

define internal i1 @start_thread(ptr %main, ptr %argument, i64 %stack_bytes) {
  ; 65536 is STACK_SIZE_PARAM_IS_A_RESERVATION.
  %thread = call ptr @CreateThread(
      ptr null, i64 %stack_bytes, ptr %main, ptr %argument, i32 65536, ptr null)
  %started = icmp ne ptr %thread, null
  br i1 %started, label %detach, label %done
detach:
  call i32 @CloseHandle(ptr %thread)
  br label %done
done:
  ret i1 %started
}

define internal ptr @this_thread() alwaysinline {
  %number = call i32 @GetCurrentThreadId()
  %self = inttoptr i32 %number to ptr
  ret ptr %self
}

define internal ptr @stack_limit() alwaysinline {
  %key = load i32, ptr @stack_key
  %limit = call ptr @TlsGetValue(i32 %key)
  ret ptr %limit
}

define internal void @set_stack_limit(ptr %limit) alwaysinline {
  %key = load i32, ptr @stack_key
  call i32 @TlsSetValue(i32 %key, ptr %limit)
  ret void
}

define void @rg_yield_core() {
  call i32 @SwitchToThread()
  ret void
}

; Less than a millisecond only gives up the time slice, since any real sleep can last sixteen.
define internal void @nap(i32 %microseconds) alwaysinline {
  %milliseconds = udiv i32 %microseconds, 1000
  call void @Sleep(i32 %milliseconds)
  ret void
}

define internal i64 @nanoseconds() {
  %count_at = alloca i64
  call i32 @QueryPerformanceCounter(ptr %count_at)
  %count = load i64, ptr %count_at
  %rate = load i64, ptr @counts_a_second
  %seconds = udiv i64 %count, %rate
  %rest = urem i64 %count, %rate
  %whole = mul i64 %seconds, 1000000000
  %scaled = mul i64 %rest, 1000000000
  %fraction = udiv i64 %scaled, %rate
  %now = add i64 %whole, %fraction
  ret i64 %now
}

define internal void @prepare_to_wait(ptr %mutex, ptr %condition) alwaysinline {
  store ptr null, ptr %mutex
  store ptr null, ptr %condition
  ret void
}

define internal void @acquire(ptr %mutex) alwaysinline {
  call void @AcquireSRWLockExclusive(ptr %mutex)
  ret void
}

define internal void @relinquish(ptr %mutex) alwaysinline {
  call void @ReleaseSRWLockExclusive(ptr %mutex)
  ret void
}

define internal void @await_signal(ptr %condition, ptr %mutex) alwaysinline {
  call i32 @SleepConditionVariableSRW(ptr %condition, ptr %mutex, i32 -1, i32 0)
  ret void
}

define internal void @send_signal(ptr %condition) alwaysinline {
  call void @WakeConditionVariable(ptr %condition)
  ret void
}

define internal {ptr, i64} @stack_top_and_size() {
  %bottom_at = alloca i64
  %top_at = alloca ptr
  call void @GetCurrentThreadStackLimits(ptr %bottom_at, ptr %top_at)
  %bottom = load i64, ptr %bottom_at
  %top = load ptr, ptr %top_at
  %address = ptrtoint ptr %top to i64
  %size = sub i64 %address, %bottom
  %half_done = insertvalue {ptr, i64} poison, ptr %top, 0
  %bounds = insertvalue {ptr, i64} %half_done, i64 %size, 1
  ret {ptr, i64} %bounds
}

define internal void @prefer_huge_pages(ptr %block, i64 %size) {
  ret void
}

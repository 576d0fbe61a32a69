; Holds BLAS to fewer threads while compiled code calls it.
;
; Its thread count is one setting for the whole process. So each call lowers it as far as it needs,
; and the last call to leave puts back what the first one found. OpenBLAS has buffers for only so
; many callers, and can crash beyond them, so the 65th waits.

@rg_blas_get_threads = global ptr null  ; both stay null if the library has no such setting
@rg_blas_set_threads = global ptr null
@rg_blas_lock = global i64 0
@rg_blas_callers = global i64 0
@found = internal global i32 0
@current = internal global i32 0

declare void @rg_yield_core()

; Takes the lock, unless there is nothing to limit. Returns whether it did.
define internal i1 @engage(i64 %threads) {
  %set = load ptr, ptr @rg_blas_set_threads
  %settable = icmp ne ptr %set, null
  %asked = icmp sgt i64 %threads, 0
  %needed = and i1 %settable, %asked
  br i1 %needed, label %try, label %done
try:
  %before = atomicrmw xchg ptr @rg_blas_lock, i64 1 acquire
  %won = icmp eq i64 %before, 0
  br i1 %won, label %done, label %wait
wait:
  call void @rg_yield_core()
  br label %try
done:
  ret i1 %needed
}

; Leaves the library with `threads` threads, and gives up the lock.
define internal void @settle(i32 %threads) {
  %current = load i32, ptr @current
  %same = icmp eq i32 %current, %threads
  br i1 %same, label %done, label %change
change:
  %set = load ptr, ptr @rg_blas_set_threads
  call void %set(i32 %threads)
  store i32 %threads, ptr @current
  br label %done
done:
  store atomic i64 0, ptr @rg_blas_lock release, align 8
  ret void
}

define void @rg_blas_enter(i64 %threads) {
  br label %try
try:
  %engaged = call i1 @engage(i64 %threads)
  br i1 %engaged, label %admit, label %done
admit:
  %inside = load i64, ptr @rg_blas_callers
  %has_room = icmp slt i64 %inside, 64
  br i1 %has_room, label %count, label %wait
wait:
  store atomic i64 0, ptr @rg_blas_lock release, align 8
  call void @rg_yield_core()
  br label %try
count:
  %others = atomicrmw add ptr @rg_blas_callers, i64 1 monotonic
  %is_first = icmp eq i64 %others, 0
  br i1 %is_first, label %look, label %lower
look:
  %get = load ptr, ptr @rg_blas_get_threads
  %found = call i32 %get()
  store i32 %found, ptr @found
  store i32 %found, ptr @current
  br label %lower
lower:
  %current = load i32, ptr @current
  %allowed = trunc i64 %threads to i32
  %least = call i32 @llvm.smin.i32(i32 %current, i32 %allowed)
  call void @settle(i32 %least)
  br label %done
done:
  ret void
}

define void @rg_blas_leave(i64 %threads) {
  %engaged = call i1 @engage(i64 %threads)
  br i1 %engaged, label %count, label %done
count:
  %callers = atomicrmw sub ptr @rg_blas_callers, i64 1 monotonic
  %is_last = icmp eq i64 %callers, 1
  %source = select i1 %is_last, ptr @found, ptr @current
  %wanted = load i32, ptr %source
  call void @settle(i32 %wanted)
  br label %done
done:
  ret void
}

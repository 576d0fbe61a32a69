; How a thread reports a failure. See Note [Status].

%Status = type {
  i64,        ; 0 the lowest rank that has failed
  i64,        ; 1 a lock on what follows
  i64,        ; 2 which check failed
  [32 x i64]  ; 3 the values that its message shows
}

; A check shows `first` and `second`, and then `count` more values.
define void @report_failure(
    ptr %status, i64 %rank, i64 %check, i64 %first, i64 %second, ptr %more, i64 %count
) cold noinline nounwind {
start:
  %lock = getelementptr %Status, ptr %status, i64 0, i32 1
  %before = atomicrmw min ptr %status, i64 %rank monotonic
  %leads = icmp slt i64 %rank, %before
  br i1 %leads, label %wait, label %done
wait:
  %held = atomicrmw xchg ptr %lock, i64 1 monotonic
  %free = icmp eq i64 %held, 0
  br i1 %free, label %confirm, label %wait
confirm:
  fence seq_cst
  %lowest = load volatile i64, ptr %status
  %still_leads = icmp eq i64 %lowest, %rank
  br i1 %still_leads, label %describe, label %unlock
describe:
  %check_at = getelementptr %Status, ptr %status, i64 0, i32 2
  %first_at = getelementptr %Status, ptr %status, i64 0, i32 3, i64 0
  %second_at = getelementptr %Status, ptr %status, i64 0, i32 3, i64 1
  %more_at = getelementptr %Status, ptr %status, i64 0, i32 3, i64 2
  store i64 %check, ptr %check_at
  store i64 %first, ptr %first_at
  store i64 %second, ptr %second_at
  %bytes = shl i64 %count, 3
  call void @llvm.memcpy.p0.p0.i64(ptr align 8 %more_at, ptr align 8 %more, i64 %bytes, i1 false)
  br label %unlock
unlock:
  fence seq_cst
  atomicrmw xchg ptr %lock, i64 0 monotonic
  br label %done
done:
  ret void
}

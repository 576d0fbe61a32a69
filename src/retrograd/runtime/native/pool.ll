; The thread pool. It runs one job at a time, and the thread that launched the job works too.
;
; The chunks are dealt into one share for each thread. A thread drains its own share, so that it
; meets the same memory on every launch, and then steals from the others. Nothing waits for a
; worker that has not passed the gate, so one that is slow, or was never started, costs nothing.

; Bits 0-14: workers inside. Bit 15: open. Bits 16-31: shares. The rest: the job's number.
@gate = internal global i64 0, align 128

%Job = type {
  ptr,  ; 0 the body: (context, captured, chunk) -> failed
  ptr,  ; 1 what it captured
  i64,  ; 2 shares
  ptr   ; 3 the call's table of warnings
}
%Share = type {
  i64,        ; 0 the next chunk
  i64,        ; 1 the end
  [14 x i64]  ; 2 keeps shares on separate cache lines
}

@job = internal global %Job zeroinitializer, align 128
@lowest_failed = internal global i64 0
@failure = internal global %Failure zeroinitializer, align 128
@failure_lock = internal global i64 0
@shares = internal global [1024 x %Share] zeroinitializer, align 128
@sleepers = internal global [1024 x %Sleeper] zeroinitializer, align 128

@rg_threads = global i64 0, align 128  ; set before the first program is loaded
@pool_taken = internal global i64 0, align 128
@workers = internal global i64 0

; Run `body` on every chunk. Returns whether one failed.
define zeroext i1 @rg_launch(ptr %context, ptr %body, ptr %captured, i64 %count) {
start:
  %threads_at = getelementptr %Context, ptr %context, i64 0, i32 2
  %threads = load i64, ptr %threads_at
  store i64 1, ptr %threads_at
  %shares = call i64 @llvm.smin.i64(i64 %threads, i64 %count)
  %several = icmp sgt i64 %shares, 1
  br i1 %several, label %take, label %inline
take:
  %taken = atomicrmw xchg ptr @pool_taken, i64 1 acquire
  %free = icmp eq i64 %taken, 0
  br i1 %free, label %pooled, label %inline
pooled:
  call void @publish(ptr %context, ptr %body, ptr %captured, i64 %count, i64 %shares)
  call void @work(ptr %context, i64 0)
  %job_failed = call i1 @finish(ptr %context)
  call void @unlock(ptr @pool_taken)
  br label %done
inline:
  %chunk = phi i64 [0, %start], [0, %take], [%next, %run]
  %more = icmp slt i64 %chunk, %count
  br i1 %more, label %run, label %done
run:
  %chunk_failed = call zeroext i1 %body(ptr %context, ptr %captured, i64 %chunk)
  %next = add i64 %chunk, 1
  br i1 %chunk_failed, label %done, label %inline
done:
  %failed = phi i1 [%job_failed, %pooled], [false, %inline], [true, %run]
  store i64 %threads, ptr %threads_at
  ret i1 %failed
}

define void @rg_pool_after_fork() {
  store i64 0, ptr @gate
  store i64 0, ptr @workers
  store i64 0, ptr @pool_taken
  store i64 0, ptr @failure_lock
  ret void
}

; Describe the job, open the gate, and see that each share's worker exists and is awake.
define internal void @publish(ptr %context, ptr %body, ptr %captured, i64 %count, i64 %shares) {
start:
  %warnings_at = getelementptr %Context, ptr %context, i64 0, i32 3
  %warnings = load ptr, ptr %warnings_at
  %j0 = insertvalue %Job poison, ptr %body, 0
  %j1 = insertvalue %Job %j0, ptr %captured, 1
  %j2 = insertvalue %Job %j1, i64 %shares, 2
  %j3 = insertvalue %Job %j2, ptr %warnings, 3
  store %Job %j3, ptr @job
  store atomic i64 u0x7FFFFFFFFFFFFFFF, ptr @lowest_failed monotonic, align 8
  br label %deal
deal:
  %index = phi i64 [0, %start], [%dealt, %deal]
  %first = phi i64 [0, %start], [%end, %deal]
  %chunks_left = sub i64 %count, %first
  %shares_left = sub i64 %shares, %index
  %size = udiv i64 %chunks_left, %shares_left
  %end = add i64 %first, %size
  %next_at = getelementptr %Share, ptr @shares, i64 %index, i32 0
  %end_at = getelementptr %Share, ptr @shares, i64 %index, i32 1
  store i64 %first, ptr %next_at
  store i64 %end, ptr %end_at
  %dealt = add i64 %index, 1
  %more = icmp ult i64 %dealt, %shares
  br i1 %more, label %deal, label %open
open:
  %closed = load atomic i64, ptr @gate monotonic, align 8
  %number = and i64 %closed, u0xFFFFFFFF00000000
  %width = shl i64 %shares, 16
  %described = or i64 %number, %width
  %opened = add i64 %described, u0x100008000
  store atomic i64 %opened, ptr @gate seq_cst, align 8
  br label %muster
muster:
  %worker = phi i64 [1, %open], [%following, %mustered]
  %sleeper = getelementptr %Sleeper, ptr @sleepers, i64 %worker
  %workers = load i64, ptr @workers
  %exists = icmp ule i64 %worker, %workers
  br i1 %exists, label %rouse, label %hire
rouse:
  call void @wake(ptr %sleeper)
  br label %mustered
hire:
  %argument = inttoptr i64 %worker to ptr
  %started = call i1 @spawn(ptr %sleeper, ptr @serve, ptr %argument)
  br i1 %started, label %hired, label %done
hired:
  store i64 %worker, ptr @workers
  br label %mustered
mustered:
  %following = add i64 %worker, 1
  %others = icmp ult i64 %following, %shares
  br i1 %others, label %muster, label %done
done:
  ret void
}

; Run chunks until none is left to claim, starting with the share `own`.
define internal void @work(ptr %context, i64 %own) {
start:
  %chunk_at = getelementptr %Context, ptr %context, i64 0, i32 5
  %job = load %Job, ptr @job
  %body = extractvalue %Job %job, 0
  %captured = extractvalue %Job %job, 1
  %shares = extractvalue %Job %job, 2
  br label %visit
visit:
  %share = phi i64 [%own, %start], [%neighbour, %move_on]
  %next_at = getelementptr %Share, ptr @shares, i64 %share, i32 0
  %end_at = getelementptr %Share, ptr @shares, i64 %share, i32 1
  %end = load i64, ptr %end_at
  br label %peek
peek:
  %next = load atomic i64, ptr %next_at monotonic, align 8
  %any = icmp slt i64 %next, %end
  br i1 %any, label %claim, label %move_on
claim:
  %chunk = atomicrmw add ptr %next_at, i64 1 monotonic
  %beyond = icmp sge i64 %chunk, %end
  %overtaken = call i1 @is_overtaken(i64 %chunk)
  %skip = or i1 %beyond, %overtaken
  br i1 %skip, label %move_on, label %run
run:
  store i64 %chunk, ptr %chunk_at
  %failed = call zeroext i1 %body(ptr %context, ptr %captured, i64 %chunk)
  br i1 %failed, label %report, label %peek
report:
  call void @offer_failure(ptr %context, i64 %chunk)
  br label %peek
move_on:
  %above = add i64 %share, 1
  %wraps = icmp eq i64 %above, %shares
  %neighbour = select i1 %wraps, i64 0, i64 %above
  %round = icmp eq i64 %neighbour, %own
  br i1 %round, label %done, label %visit
done:
  store i64 -1, ptr %chunk_at
  ret void
}

; Close the gate and wait for the workers inside. Returns whether the job failed.
define internal i1 @finish(ptr %context) {
  %patience = alloca [2 x i64]
  store i64 0, ptr %patience
  atomicrmw and ptr @gate, i64 -32769 monotonic
  br label %look
look:
  %gate = load atomic i64, ptr @gate acquire, align 8
  %inside = and i64 %gate, 32767
  %empty = icmp eq i64 %inside, 0
  br i1 %empty, label %judge, label %wait
wait:
  %tired = call i1 @spin(ptr %patience)
  br i1 %tired, label %doze, label %look
doze:
  call void @nap(i32 50)
  %seen_at = getelementptr %Context, ptr %context, i64 0, i32 1
  %seen = load i64, ptr %seen_at
  %tick = load volatile i64, ptr @rg_tick
  %due = icmp ne i64 %tick, %seen
  br i1 %due, label %poll, label %look
poll:
  %interrupted = call zeroext i1 @rg_poll(ptr %context)
  br i1 %interrupted, label %cancel, label %look
cancel:
  call void @offer_failure(ptr %context, i64 -1)
  br label %look
judge:
  %failed = call i1 @is_overtaken(i64 u0x7FFFFFFFFFFFFFFF)
  br i1 %failed, label %adopt, label %done
adopt:
  %own = getelementptr %Context, ptr %context, i64 0, i32 6
  call void @copy_failure(ptr %own, ptr @failure)
  br label %done
done:
  ret i1 %failed
}

; Whether a lower chunk has failed.
define internal i1 @is_overtaken(i64 %chunk) alwaysinline {
  %lowest = load atomic i64, ptr @lowest_failed monotonic, align 8
  %overtaken = icmp slt i64 %lowest, %chunk
  ret i1 %overtaken
}

; Keep the failure of the lowest chunk. An exception from a signal handler outranks them all.
define internal void @offer_failure(ptr %context, i64 %chunk) {
  %own = getelementptr %Context, ptr %context, i64 0, i32 6
  %check = load i64, ptr %own
  %interrupted = icmp eq i64 %check, -1
  %rank = select i1 %interrupted, i64 -1, i64 %chunk
  call void @lock(ptr @failure_lock)
  %lowest = atomicrmw min ptr @lowest_failed, i64 %rank monotonic
  %lower = icmp slt i64 %rank, %lowest
  br i1 %lower, label %keep, label %done
keep:
  call void @copy_failure(ptr @failure, ptr %own)
  br label %done
done:
  call void @unlock(ptr @failure_lock)
  ret void
}

define internal void @copy_failure(ptr %to, ptr %from) {
  %end = getelementptr %Failure, ptr null, i64 1
  %size = ptrtoint ptr %end to i64
  call void @llvm.memcpy.p0.p0.i64(ptr %to, ptr %from, i64 %size, i1 false)
  ret void
}

; The life of a worker. Its number is also that of its share.
define internal ptr @serve(ptr %argument) {
start:
  %context = alloca %Context
  %patience = alloca [2 x i64]
  %worker = ptrtoint ptr %argument to i64
  %sleeper = getelementptr %Sleeper, ptr @sleepers, i64 %worker
  call i64 @rg_keep_subnormals()  ; a thread inherits the mode of whichever started it
  br label %rest
rest:
  %served = phi i64 [-1, %start], [%number, %invited], [%number, %inside], [%served, %sleep]
  store i64 0, ptr %patience
  br label %look
look:
  %gate = load atomic i64, ptr @gate monotonic, align 8
  %number = lshr i64 %gate, 32
  %high = lshr i64 %gate, 16
  %shares = and i64 %high, 65535
  %is_new = icmp ne i64 %number, %served
  %has_share = icmp ult i64 %worker, %shares
  %wanted = and i1 %is_new, %has_share
  br i1 %wanted, label %invited, label %wait
wait:
  %tired = call i1 @spin(ptr %patience)
  br i1 %tired, label %sleep, label %look
sleep:
  call void @sleep_while(ptr %sleeper, ptr @gate, i64 %gate)
  br label %rest
invited:
  %open = and i64 %gate, 32768
  %too_late = icmp eq i64 %open, 0
  br i1 %too_late, label %rest, label %enter
enter:
  %one_more = add i64 %gate, 1
  %attempt = cmpxchg ptr @gate, i64 %gate, i64 %one_more acquire monotonic
  %entered = extractvalue {i64, i1} %attempt, 1
  br i1 %entered, label %inside, label %look
inside:
  %job = load %Job, ptr @job
  %warnings = extractvalue %Job %job, 3
  call void @open_context(ptr %context, i64 1, ptr %warnings, ptr null)
  call void @work(ptr %context, i64 %worker)
  atomicrmw sub ptr @gate, i64 1 release
  br label %rest
}

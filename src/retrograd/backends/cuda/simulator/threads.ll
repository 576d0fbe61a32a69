; What simulated threads have in place of a GPU. `machine.py` mirrors these types.

%Machine = type {
  %Context,  ;  0 for polling
  ptr,       ;  1 the kernel's parameter
  i64,       ;  2 the block that is running
  i64,       ;  3 its width
  i64,       ;  4 the thread that is running
  i64,       ;  5 the round of the schedule
  ptr,       ;  6 the block's shared memory
  ptr,       ;  7 a %Stop for each thread
  ptr,       ;  8 the threads' frames, once the first has started
  i64,       ;  9 the bytes in each
  ptr,       ; 10 the stack pointer above all that a thread puts there
  ptr,       ; 11 the log
  i64,       ; 12 the entries in it
  i64,       ; 13 the entries that it can hold; 0 if accesses are not logged
  ptr,       ; 14 the Python function that empties it
  i64        ; 15 the site of an access that has strayed into the host's memory, or -1
}

; The site where a thread has stopped, and a word that it offers there, which the scheduler
; replaces with its answer.
%Stop = type {i64, i64}
%Entry = type {ptr, i64, i64, i64, i64}  ; address, bytes, site, thread, round

declare ptr @malloc(i64)
declare void @free(ptr)
declare ptr @rg_enter(ptr, ptr)
declare void @rg_leave(ptr)
declare zeroext i1 @rg_call_python(ptr, ptr, ptr)

; Run each of these threads until it stops. Returns whether one was interrupted.
define zeroext i1 @run_threads(ptr %machine, ptr %kernel, ptr %order, i64 %count) {
start:
  %thread_at = getelementptr %Machine, ptr %machine, i64 0, i32 4
  %stack_at = getelementptr %Machine, ptr %machine, i64 0, i32 10
  %stack = call ptr @llvm.stacksave()
  store ptr %stack, ptr %stack_at
  %python = call ptr @rg_enter(ptr %machine, ptr null)
  br label %test
test:
  %turn = phi i64 [0, %start], [%next, %stopped]
  %more = icmp slt i64 %turn, %count
  br i1 %more, label %choose, label %done
choose:
  %chosen_at = getelementptr i64, ptr %order, i64 %turn
  %thread = load i64, ptr %chosen_at
  store i64 %thread, ptr %thread_at
  %stop = call ptr @own_stop(ptr %machine)
  %before = load i64, ptr %stop
  %is_new = icmp eq i64 %before, -1  ; UNSTARTED
  br i1 %is_new, label %begin, label %resume
begin:
  call void %kernel(ptr %machine)
  br label %stopped
resume:
  %frame = call ptr @own_frame(ptr %machine)
  call void @llvm.coro.resume(ptr %frame)
  br label %stopped
stopped:
  %after = load i64, ptr %stop
  %failed = icmp eq i64 %after, -3  ; INTERRUPTED
  %next = add i64 %turn, 1
  br i1 %failed, label %done, label %test
done:
  call void @rg_leave(ptr %python)
  ret i1 %more
}

; Run whole blocks of a kernel that never synchronises, backwards. Returns the same.
define zeroext i1 @run_straight(ptr %machine, ptr %kernel, i64 %blocks) {
start:
  %block_at = getelementptr %Machine, ptr %machine, i64 0, i32 2
  %width_at = getelementptr %Machine, ptr %machine, i64 0, i32 3
  %thread_at = getelementptr %Machine, ptr %machine, i64 0, i32 4
  %stack_at = getelementptr %Machine, ptr %machine, i64 0, i32 10
  %stack = call ptr @llvm.stacksave()
  store ptr %stack, ptr %stack_at
  %width = load i64, ptr %width_at
  %count = mul i64 %blocks, %width
  %python = call ptr @rg_enter(ptr %machine, ptr null)
  br label %test
test:
  %left = phi i64 [%count, %start], [%number, %run]
  %more = icmp sgt i64 %left, 0
  br i1 %more, label %run, label %done
run:
  %number = sub i64 %left, 1
  %block = udiv i64 %number, %width
  %thread = urem i64 %number, %width
  store i64 %block, ptr %block_at
  store i64 %thread, ptr %thread_at
  call void %kernel(ptr %machine)
  %stop = call ptr @own_stop(ptr %machine)
  %after = load i64, ptr %stop
  %failed = icmp eq i64 %after, -3  ; INTERRUPTED
  br i1 %failed, label %done, label %test
done:
  call void @rg_leave(ptr %python)
  ret i1 %more
}

define internal ptr @own_stop(ptr %machine) {
  %thread_at = getelementptr %Machine, ptr %machine, i64 0, i32 4
  %stops_at = getelementptr %Machine, ptr %machine, i64 0, i32 7
  %thread = load i64, ptr %thread_at
  %stops = load ptr, ptr %stops_at
  %stop = getelementptr %Stop, ptr %stops, i64 %thread
  ret ptr %stop
}

define internal void @stop_at(ptr %machine, i64 %site, i64 %offer) {
  %stop = call ptr @own_stop(ptr %machine)
  %offer_at = getelementptr %Stop, ptr %stop, i64 0, i32 1
  store i64 %site, ptr %stop
  store i64 %offer, ptr %offer_at
  ret void
}

define internal i64 @answer(ptr %machine) {
  %stop = call ptr @own_stop(ptr %machine)
  %answer_at = getelementptr %Stop, ptr %stop, i64 0, i32 1
  %answer = load i64, ptr %answer_at
  ret i64 %answer
}

; Frames

define internal ptr @frame_of(ptr %machine, i64 %thread) {
  %frames_at = getelementptr %Machine, ptr %machine, i64 0, i32 8
  %size_at = getelementptr %Machine, ptr %machine, i64 0, i32 9
  %frames = load ptr, ptr %frames_at
  %size = load i64, ptr %size_at
  %offset = mul i64 %size, %thread
  %rounded_up = getelementptr i8, ptr %frames, i64 1023
  %first = call ptr @llvm.ptrmask.p0.i64(ptr %rounded_up, i64 -1024)
  %frame = getelementptr i8, ptr %first, i64 %offset
  ret ptr %frame
}

define internal ptr @own_frame(ptr %machine) {
  %thread_at = getelementptr %Machine, ptr %machine, i64 0, i32 4
  %thread = load i64, ptr %thread_at
  %frame = call ptr @frame_of(ptr %machine, i64 %thread)
  ret ptr %frame
}

; Only a coroutine knows its frame's size, so the first to start makes room for all.
define internal ptr @new_frame(ptr %machine, i64 %bytes) {
  %width_at = getelementptr %Machine, ptr %machine, i64 0, i32 3
  %frames_at = getelementptr %Machine, ptr %machine, i64 0, i32 8
  %size_at = getelementptr %Machine, ptr %machine, i64 0, i32 9
  %known = load ptr, ptr %frames_at
  %is_first = icmp eq ptr %known, null
  br i1 %is_first, label %make, label %done
make:
  %width = load i64, ptr %width_at
  %padded = or i64 %bytes, 1023  ; enough to align the widest vector
  %size = add i64 %padded, 1
  %total = mul i64 %size, %width
  %with_slack = add i64 %total, 1023  ; since Windows has no aligned_alloc
  %frames = call ptr @malloc(i64 %with_slack)
  store ptr %frames, ptr %frames_at
  store i64 %size, ptr %size_at
  br label %done
done:
  %frame = call ptr @own_frame(ptr %machine)
  ret ptr %frame
}

define void @free_frames(ptr %frames) {
  call void @free(ptr %frames)
  ret void
}

; The log. Each of these returns whether to stop.

define internal i1 @record(ptr %machine, ptr %address, i64 %bytes, i64 %site) {
  %thread_at = getelementptr %Machine, ptr %machine, i64 0, i32 4
  %round_at = getelementptr %Machine, ptr %machine, i64 0, i32 5
  %log_at = getelementptr %Machine, ptr %machine, i64 0, i32 11
  %count_at = getelementptr %Machine, ptr %machine, i64 0, i32 12
  %capacity_at = getelementptr %Machine, ptr %machine, i64 0, i32 13
  %thread = load i64, ptr %thread_at
  %round = load i64, ptr %round_at
  %log = load ptr, ptr %log_at
  %count = load i64, ptr %count_at
  %capacity = load i64, ptr %capacity_at
  %unwatched = icmp eq i64 %capacity, 0
  br i1 %unwatched, label %done, label %append
append:
  %e0 = insertvalue %Entry poison, ptr %address, 0
  %e1 = insertvalue %Entry %e0, i64 %bytes, 1
  %e2 = insertvalue %Entry %e1, i64 %site, 2
  %e3 = insertvalue %Entry %e2, i64 %thread, 3
  %e4 = insertvalue %Entry %e3, i64 %round, 4
  %entry = getelementptr %Entry, ptr %log, i64 %count
  store %Entry %e4, ptr %entry
  %more = add i64 %count, 1
  store i64 %more, ptr %count_at
  %full = icmp eq i64 %more, %capacity
  br i1 %full, label %empty, label %done
empty:
  %drain_at = getelementptr %Machine, ptr %machine, i64 0, i32 14
  %drain = load ptr, ptr %drain_at
  %failed = call zeroext i1 @rg_call_python(ptr %machine, ptr %drain, ptr null)
  ret i1 %failed
done:
  ret i1 false
}

; An access. One to the thread's frame or stack is its own affair, though others use the same bytes.
define internal i1 @observe(ptr %machine, ptr %address, i64 %bytes, i64 %site) {
  %number = ptrtoint ptr %address to i64
  %on_device = icmp uge i64 %number, u0x80000000000000  ; DEVICE_BIT
  br i1 %on_device, label %note, label %search
search:
  %width_at = getelementptr %Machine, ptr %machine, i64 0, i32 3
  %top_at = getelementptr %Machine, ptr %machine, i64 0, i32 10
  %width = load i64, ptr %width_at
  %top = load ptr, ptr %top_at
  %bottom = call ptr @llvm.stacksave()
  %first = call ptr @frame_of(ptr %machine, i64 0)
  %end = call ptr @frame_of(ptr %machine, i64 %width)
  %on_stack = call i1 @is_between(ptr %bottom, ptr %address, ptr %top)
  %in_frame = call i1 @is_between(ptr %first, ptr %address, ptr %end)
  %local = or i1 %on_stack, %in_frame
  br i1 %local, label %skip, label %stray
stray:
  %stray_at = getelementptr %Machine, ptr %machine, i64 0, i32 15
  store i64 %site, ptr %stray_at
  ret i1 true
note:
  %stop = call i1 @record(ptr %machine, ptr %address, i64 %bytes, i64 %site)
  ret i1 %stop
skip:
  ret i1 false
}

define internal i1 @is_between(ptr %low, ptr %address, ptr %end) alwaysinline {
  %above = icmp uge ptr %address, %low
  %below = icmp ult ptr %address, %end
  %inside = and i1 %above, %below
  ret i1 %inside
}

; What host code can put on a GPU's stream without Python. Each function says whether it did; if
; not, the host makes the same request of `runtime/cuda/requests.py`, which also reports errors.

; `runtime.cuda.queue.Queue` has the same fields.
%Queue = type {
  ptr,           ; 0 cuLaunchKernel; this and the next two are null on the simulator
  ptr,           ; 1 cuMemcpyHtoDAsync
  ptr,           ; 2 cuMemsetD8Async
  ptr,           ; 3 the stream
  i64,           ; 4 the address of the call's status; see Note [Status]
  i64,           ; 5 launches since the status was read
  i64,           ; 6 the most that may be
  ptr,           ; 7 the handle of each kernel
  [64 x %Spare]  ; 8
}

; A buffer that the queue has a reference to. Once that is the only one, it can be used again.
%Spare = type {
  ptr,  ; 0 its owner, or null
  i64,  ; 1 its address on the device
  i64   ; 2 its size
}

@rg_device_server = global ptr null  ; the Python function that takes a request

define zeroext i1 @rg_request(ptr %context, ptr %request) {
  %server = load ptr, ptr @rg_device_server
  %raised = call zeroext i1 @rg_call_python(ptr %context, ptr %server, ptr %request)
  ret i1 %raised
}

define internal ptr @queue_word(ptr %queue, i64 %field) alwaysinline {
  %at = getelementptr ptr, ptr %queue, i64 %field
  %value = load ptr, ptr %at
  ret ptr %value
}

define zeroext i1 @rg_queue_launch(ptr %queue, i64 %kernel, i64 %blocks, i64 %width, ptr %parameters) {
  %pointers = alloca ptr
  %empty = icmp sle i64 %blocks, 0
  br i1 %empty, label %nothing, label %examine
nothing:
  ret i1 true
examine:
  %launch = call ptr @queue_word(ptr %queue, i64 0)
  %unchecked_at = getelementptr %Queue, ptr %queue, i64 0, i32 5
  %most_at = getelementptr %Queue, ptr %queue, i64 0, i32 6
  %unchecked = load i64, ptr %unchecked_at
  %most = load i64, ptr %most_at
  %is_real = icmp ne ptr %launch, null
  %has_room = icmp slt i64 %unchecked, %most
  %is_one_wave = icmp sle i64 %blocks, 2147483647
  %may = and i1 %is_real, %has_room
  %can = and i1 %may, %is_one_wave
  br i1 %can, label %go, label %decline
go:
  %number = add i64 %unchecked, 1
  store i64 %number, ptr %unchecked_at
  %rank = shl i64 %number, 40
  %status = call ptr @queue_word(ptr %queue, i64 4)
  %p0 = insertvalue {ptr, i64, i64, i64} zeroinitializer, ptr %status, 0
  %p1 = insertvalue {ptr, i64, i64, i64} %p0, i64 %rank, 1
  store {ptr, i64, i64, i64} %p1, ptr %parameters  ; as `launches.Parameter` lays them out
  store ptr %parameters, ptr %pointers
  %handles = call ptr @queue_word(ptr %queue, i64 7)
  %handle = call ptr @queue_word(ptr %handles, i64 %kernel)
  %stream = call ptr @queue_word(ptr %queue, i64 3)
  %grid = trunc i64 %blocks to i32
  %block = trunc i64 %width to i32
  %error = call i32 %launch(
      ptr %handle, i32 %grid, i32 1, i32 1, i32 %block, i32 1, i32 1, i32 0, ptr %stream,
      ptr %pointers, ptr null)
  %queued = icmp eq i32 %error, 0
  ret i1 %queued
decline:
  ret i1 false
}

define zeroext i1 @rg_queue_send(ptr %queue, ptr %source, ptr %target, i64 %size) {
  %upload = call ptr @queue_word(ptr %queue, i64 1)
  %is_real = icmp ne ptr %upload, null
  br i1 %is_real, label %go, label %decline
go:
  %stream = call ptr @queue_word(ptr %queue, i64 3)
  %error = call i32 %upload(ptr %target, ptr %source, i64 %size, ptr %stream)
  %queued = icmp eq i32 %error, 0
  ret i1 %queued
decline:
  ret i1 false
}

; Leaves a spare buffer's owner and address in `answer`.
define zeroext i1 @rg_queue_allocate(ptr %queue, i64 %size, i64 %zeroed, ptr %answer) {
start:
  br label %test
test:
  %index = phi i64 [0, %start], [%next, %look], [%next, %ask]
  %more = icmp slt i64 %index, 64
  br i1 %more, label %look, label %decline
look:
  %next = add i64 %index, 1
  %spare_at = getelementptr %Queue, ptr %queue, i64 0, i32 8, i64 %index
  %spare = load %Spare, ptr %spare_at
  %owner = extractvalue %Spare %spare, 0
  %its_size = extractvalue %Spare %spare, 2
  %is_held = icmp ne ptr %owner, null
  %fits = icmp eq i64 %its_size, %size
  %may_do = and i1 %is_held, %fits
  br i1 %may_do, label %ask, label %test
ask:
  %references = load atomic i64, ptr %owner acquire, align 8
  %is_idle = icmp eq i64 %references, 1
  br i1 %is_idle, label %found, label %test
found:
  %address = extractvalue %Spare %spare, 1
  %bytes = mul i64 %zeroed, %size
  %is_ready = icmp eq i64 %bytes, 0
  br i1 %is_ready, label %lend, label %dirty
dirty:
  %clear = call ptr @queue_word(ptr %queue, i64 2)
  %is_real = icmp ne ptr %clear, null
  br i1 %is_real, label %wipe, label %decline
wipe:
  %stream = call ptr @queue_word(ptr %queue, i64 3)
  %error = call i32 %clear(i64 %address, i8 zeroext 0, i64 %size, ptr %stream)
  %queued = icmp eq i32 %error, 0
  br i1 %queued, label %lend, label %decline
lend:
  call void @rg_retain(ptr %owner)
  %address_at = getelementptr i64, ptr %answer, i64 1
  store ptr %owner, ptr %answer
  store i64 %address, ptr %address_at
  ret i1 true
decline:
  ret i1 false
}

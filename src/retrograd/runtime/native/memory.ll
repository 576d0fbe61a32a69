; Reference-counted buffers, and the arena that keeps them between calls.
;
; Note [Owners]. Every reference has an owner, which is one of:
;   null             no memory, or memory on the stack;
;   an odd address   one more than the address of the ndarray argument whose memory it is;
;   a header         which the buffer's data follows at once.
; Only headers are counted.

%Header = type {
  i64,  ; 0 references to it; once it is dead, the next dead header
  i64,  ; 1 the bytes that it added to @rg_measured
  i64,  ; 2 how many owners its data holds, the first at its start
  i64,  ; 3 the bytes from one of those owners to the next
  ptr,  ; 4 the block from malloc that it lies in
  i64   ; 5 that block's size, if it belongs to the arena; -1 if field 4 is a Python object
}

; Live buffers, counted on several cache lines so that threads seldom share one.
@rg_live = global [64 x [16 x i64]] zeroinitializer, align 128

@rg_measuring = global i64 0, align 128
@rg_measured = global i64 0, align 128
@rg_peak = global i64 0

; Free blocks by size class, each list linked through its blocks' first words.
@arena = internal global [512 x ptr] zeroinitializer
@arena_lock = internal global i64 0
@arena_turn = internal global i64 0
@rg_arena_bytes = global i64 0
@rg_arena_limit = global i64 0

declare ptr @malloc(i64)
declare ptr @calloc(i64, i64)
declare void @free(ptr)
declare ptr @memset(ptr, i32, i64)

; A buffer with one reference, or null. One that holds owners must be `zeroed`.
define ptr @rg_allocate(i64 %bytes, i64 %zeroed, i64 %owners, i64 %stride) {
start:
  %absurd = icmp ugt i64 %bytes, u0x1000000000000000
  br i1 %absurd, label %fail, label %choose
choose:
  %clear = icmp ne i64 %zeroed, 0
  ; malloc gives blocks back to the system after a call, and the next one faults them in again. But
  ; it keeps a few for each thread. So it serves tiny ones while other threads are at work, and
  ; modest ones while another is in the arena, so that threads do not queue there.
  %calls = load atomic i64, ptr @calls_running monotonic, align 8
  %pooled = load atomic i64, ptr @pool_taken monotonic, align 8
  %parties = add i64 %calls, %pooled
  %alone = icmp ule i64 %parties, 1
  br i1 %alone, label %large, label %share
share:
  %holder = load atomic i64, ptr @arena_lock monotonic, align 8
  %busy = icmp ne i64 %holder, 0
  %least = select i1 %busy, i64 32768, i64 976
  %is_large = icmp uge i64 %bytes, %least
  br i1 %is_large, label %large, label %small
small:
  %is_tiny = icmp ult i64 %bytes, 512
  %slack = select i1 %is_tiny, i64 0, i64 63
  %padded = add i64 %bytes, %slack
  %size = add i64 %padded, 48
  %plain = call ptr @malloc(i64 %size)
  br label %place
large:
  ; Successive buffers start nine cache lines apart within a page, so that the same element of
  ; equal grids does not fall in the same cache set.
  %turn = load atomic i64, ptr @arena_turn monotonic, align 8
  %phase = add i64 %turn, 576
  store atomic i64 %phase, ptr @arena_turn monotonic, align 8
  %spans_pages = icmp uge i64 %bytes, 16384
  %play = select i1 %spans_pages, i64 4095, i64 63
  %shifted = add i64 %bytes, %play
  %needed = add i64 %shifted, 65
  %rounded = call i64 @class_size(i64 %needed)
  %cached = call ptr @arena_take(i64 %rounded)
  %missed = icmp eq ptr %cached, null
  br i1 %missed, label %grow, label %reuse
reuse:
  %held = call i64 @free_block_size(ptr %cached)
  br label %place
grow:
  %fresh = call ptr @fresh_block(i64 %rounded, i1 %clear)
  br label %place
place:
  %block = phi ptr [%plain, %small], [%cached, %reuse], [%fresh, %grow]
  %capacity = phi i64 [0, %small], [%held, %reuse], [%rounded, %grow]
  %mask = phi i64 [%slack, %small], [%play, %reuse], [%play, %grow]
  %wanted = phi i64 [0, %small], [%phase, %reuse], [%phase, %grow]
  %dirty = phi i1 [%clear, %small], [%clear, %reuse], [false, %grow]
  %refused = icmp eq ptr %block, null
  br i1 %refused, label %fail, label %describe
describe:
  %address = ptrtoint ptr %block to i64
  %earliest = add i64 %address, 48
  %distance = sub i64 %wanted, %earliest
  %shift = and i64 %distance, %mask
  %header = getelementptr i8, ptr %block, i64 %shift
  %measured = call i64 @measure(i64 %bytes)
  %h0 = insertvalue %Header poison, i64 1, 0
  %h1 = insertvalue %Header %h0, i64 %measured, 1
  %h2 = insertvalue %Header %h1, i64 %owners, 2
  %h3 = insertvalue %Header %h2, i64 %stride, 3
  %h4 = insertvalue %Header %h3, ptr %block, 4
  %h5 = insertvalue %Header %h4, i64 %capacity, 5
  store %Header %h5, ptr %header
  call void @count_live(i64 1)
  br i1 %dirty, label %wipe, label %done
wipe:
  %data = getelementptr %Header, ptr %header, i64 1
  call ptr @memset(ptr %data, i32 0, i64 %bytes)
  br label %done
done:
  ret ptr %header
fail:
  ret ptr null
}

; A header with one reference and no data, or null. It keeps alive a Python object, such as one
; that stands for a device's memory. The GIL must be held.
define ptr @rg_adopt(ptr %object) {
  %header = call ptr @malloc(i64 48)
  %refused = icmp eq ptr %header, null
  br i1 %refused, label %done, label %describe
describe:
  %described = insertvalue %Header {i64 1, i64 0, i64 0, i64 0, ptr null, i64 -1}, ptr %object, 4
  store %Header %described, ptr %header
  call void @Py_IncRef(ptr %object)
  call void @count_live(i64 1)
  br label %done
done:
  ret ptr %header
}

define void @rg_retain(ptr %owner) {
  %counted = call i1 @is_header(ptr %owner)
  br i1 %counted, label %count, label %done
count:
  atomicrmw add ptr %owner, i64 1 monotonic
  br label %done
done:
  ret void
}

; Dead buffers wait on a list, so a chain of any length is freed without recursion.
define void @rg_release(ptr %owner) {
start:
  %first = call ptr @drop(ptr %owner, ptr null)
  br label %next
next:
  %dead = phi ptr [%first, %start], [%waiting, %dispose]
  %finished = icmp eq ptr %dead, null
  br i1 %finished, label %done, label %open
open:
  %rest = load ptr, ptr %dead
  %header = load %Header, ptr %dead
  %owners = extractvalue %Header %header, 2
  %stride = extractvalue %Header %header, 3
  %data = getelementptr %Header, ptr %dead, i64 1
  br label %scan
scan:
  %left = phi i64 [%owners, %open], [%fewer, %child]
  %slot = phi ptr [%data, %open], [%following, %child]
  %waiting = phi ptr [%rest, %open], [%longer, %child]
  %scanned = icmp eq i64 %left, 0
  br i1 %scanned, label %dispose, label %child
child:
  ; A long tape's arrays have left the cache, so each header is asked for some slots early.
  %far = icmp ugt i64 %left, 8
  %lead = select i1 %far, i64 8, i64 0
  %reach = mul i64 %lead, %stride
  %ahead = getelementptr i8, ptr %slot, i64 %reach
  %coming = load ptr, ptr %ahead
  call void @llvm.prefetch.p0(ptr %coming, i32 1, i32 3, i32 1)
  %held = load ptr, ptr %slot
  %longer = call ptr @drop(ptr %held, ptr %waiting)
  %fewer = sub i64 %left, 1
  %following = getelementptr i8, ptr %slot, i64 %stride
  br label %scan
dispose:
  call void @dispose(ptr %dead)
  br label %next
done:
  ret void
}

; Release what a failing function still holds.
define void @rg_release_frame(ptr %frame, i64 %slots) {
start:
  br label %test
test:
  %index = phi i64 [0, %start], [%next, %release]
  %more = icmp ult i64 %index, %slots
  br i1 %more, label %release, label %done
release:
  %slot = getelementptr ptr, ptr %frame, i64 %index
  %owner = load ptr, ptr %slot
  call void @rg_release(ptr %owner)
  %next = add i64 %index, 1
  br label %test
done:
  ret void
}

define internal i1 @is_header(ptr %owner) alwaysinline {
  %address = ptrtoint ptr %owner to i64
  %odd = trunc i64 %address to i1
  %present = icmp ne i64 %address, 0
  %counted = select i1 %odd, i1 false, i1 %present
  ret i1 %counted
}

; Give up one reference. Returns the list of dead buffers, with this one on it if it died.
define internal ptr @drop(ptr %owner, ptr %dead) {
  %counted = call i1 @is_header(ptr %owner)
  br i1 %counted, label %look, label %alive
look:  ; no other thread can be counting a buffer that has only this reference
  %references = load atomic i64, ptr %owner acquire, align 8
  %sole = icmp eq i64 %references, 1
  br i1 %sole, label %died, label %count
count:
  %before = atomicrmw sub ptr %owner, i64 1 acq_rel
  %last = icmp eq i64 %before, 1
  br i1 %last, label %died, label %alive
died:
  store ptr %dead, ptr %owner
  ret ptr %owner
alive:
  ret ptr %dead
}

define internal void @dispose(ptr %owner) alwaysinline {
  %header = load %Header, ptr %owner
  %measured = extractvalue %Header %header, 1
  %block = extractvalue %Header %header, 4
  %capacity = extractvalue %Header %header, 5
  call void @count_live(i64 -1)
  %was_measured = icmp ne i64 %measured, 0
  br i1 %was_measured, label %unmeasure, label %choose
unmeasure:
  atomicrmw sub ptr @rg_measured, i64 %measured monotonic
  br label %choose
choose:
  switch i64 %capacity, label %large [i64 0, label %small  i64 -1, label %adopted]
adopted:
  %lock = call i32 @PyGILState_Ensure()
  call void @Py_DecRef(ptr %block)
  call void @PyGILState_Release(i32 %lock)
  call void @free(ptr %owner)
  ret void
small:
  call void @free(ptr %block)
  ret void
large:
  call void @arena_give(ptr %block, i64 %capacity)
  ret void
}

; Statistics

; A hash of the stack's address stands in for the thread's identity.
define internal void @count_live(i64 %change) alwaysinline {
  %stack = call ptr @llvm.stacksave()
  %address = ptrtoint ptr %stack to i64
  %region = lshr i64 %address, 20
  %hash = mul i64 %region, u0x9E3779B97F4A7C15
  %line = lshr i64 %hash, 58
  %counter = getelementptr [16 x i64], ptr @rg_live, i64 %line
  atomicrmw add ptr %counter, i64 %change monotonic
  ret void
}

; Returns how many of the bytes were counted: all or none.
define internal i64 @measure(i64 %bytes) alwaysinline {
  %measuring = load atomic i64, ptr @rg_measuring monotonic, align 8
  %off = icmp eq i64 %measuring, 0
  br i1 %off, label %skip, label %count
count:
  %before = atomicrmw add ptr @rg_measured, i64 %bytes monotonic
  %now = add i64 %before, %bytes
  atomicrmw max ptr @rg_peak, i64 %now monotonic
  ret i64 %bytes
skip:
  ret i64 0
}

; The arena. There are eight size classes to each doubling: a size keeps its top four bits.

define internal i64 @class_shift(i64 %size) alwaysinline {
  %zeros = call i64 @llvm.ctlz.i64(i64 %size, i1 true)
  %shift = sub i64 60, %zeros
  ret i64 %shift
}

define internal i64 @class_size(i64 %needed) alwaysinline {
  %shift = call i64 @class_shift(i64 %needed)
  %steps = lshr i64 %needed, %shift
  %more = add i64 %steps, 1
  %size = shl i64 %more, %shift
  ret i64 %size
}

define internal ptr @class_list(i64 %size) alwaysinline {
  %shift = call i64 @class_shift(i64 %size)
  %steps = lshr i64 %size, %shift
  %list = getelementptr [8 x ptr], ptr @arena, i64 %shift, i64 %steps
  ret ptr %list
}

; A free block of this size or up to twice it, with its size in its second word; or null.
define internal ptr @arena_take(i64 %size) {
start:
  %own = call ptr @class_list(i64 %size)
  call void @lock(ptr @arena_lock)
  br label %look
look:
  %step = phi i64 [0, %start], [%next, %advance]
  %list = getelementptr ptr, ptr %own, i64 %step
  %block = load ptr, ptr %list
  %empty = icmp eq ptr %block, null
  br i1 %empty, label %advance, label %found
advance:
  %next = add i64 %step, 1
  %more = icmp ult i64 %next, 8
  br i1 %more, label %look, label %missed
found:
  call void @arena_unlink(ptr %list)
  br label %done
missed:
  %limit = load i64, ptr @rg_arena_limit
  %will_be_kept = icmp ule i64 %size, %limit
  br i1 %will_be_kept, label %evict, label %done
evict:  ; the new block will serve the users of those down to half its size
  %half = getelementptr ptr, ptr %own, i64 -8
  call void @arena_free(ptr %half, ptr %own)
  br label %done
done:
  call void @unlock(ptr @arena_lock)
  ret ptr %block
}

define internal void @arena_unlink(ptr %list) {
  %block = load ptr, ptr %list
  %rest = load ptr, ptr %block
  store ptr %rest, ptr %list
  call void @llvm.prefetch.p0(ptr %rest, i32 1, i32 3, i32 1)
  %size = call i64 @free_block_size(ptr %block)
  %change = sub i64 0, %size
  call void @arena_count(i64 %change)
  ret void
}

; The caller holds the lock.
define internal void @arena_count(i64 %change) alwaysinline {
  %before = load atomic i64, ptr @rg_arena_bytes monotonic, align 8
  %after = add i64 %before, %change
  store atomic i64 %after, ptr @rg_arena_bytes monotonic, align 8
  ret void
}

define internal i64 @free_block_size(ptr %block) alwaysinline {
  %word = getelementptr i64, ptr %block, i64 1
  %size = load i64, ptr %word
  ret i64 %size
}

; Return the blocks of a range of lists to the system. The caller holds the lock.
define internal void @arena_free(ptr %first, ptr %end) {
start:
  br label %look
look:
  %list = phi ptr [%first, %start], [%list, %unlink], [%next, %advance]
  %block = load ptr, ptr %list
  %empty = icmp eq ptr %block, null
  br i1 %empty, label %advance, label %unlink
unlink:
  call void @arena_unlink(ptr %list)
  call void @free(ptr %block)
  br label %look
advance:
  %next = getelementptr ptr, ptr %list, i64 1
  %more = icmp ult ptr %next, %end
  br i1 %more, label %look, label %done
done:
  ret void
}

; A full arena is emptied, so that sizes no longer in use cannot keep the current ones out.
define internal void @arena_give(ptr %block, i64 %size) {
  %limit = load i64, ptr @rg_arena_limit
  %too_large = icmp ugt i64 %size, %limit
  br i1 %too_large, label %discard, label %weigh
weigh:
  %held = load atomic i64, ptr @rg_arena_bytes monotonic, align 8
  %total = add i64 %held, %size
  %full = icmp ugt i64 %total, %limit
  br i1 %full, label %empty, label %keep
empty:
  call void @rg_arena_empty()
  br label %keep
keep:
  %list = call ptr @class_list(i64 %size)
  call void @lock(ptr @arena_lock)
  %rest = load ptr, ptr %list
  store ptr %rest, ptr %block
  %word = getelementptr i64, ptr %block, i64 1
  store i64 %size, ptr %word
  store ptr %block, ptr %list
  call void @arena_count(i64 %size)
  call void @unlock(ptr @arena_lock)
  ret void
discard:
  call void @free(ptr %block)
  ret void
}

define void @rg_arena_empty() {
  call void @lock(ptr @arena_lock)
  %end = getelementptr ptr, ptr @arena, i64 512
  call void @arena_free(ptr @arena, ptr %end)
  call void @unlock(ptr @arena_lock)
  ret void
}

; The thread that held the lock at a fork does not exist in the child.
define void @rg_arena_after_fork() {
  call void @unlock(ptr @arena_lock)
  ret void
}

; If the system refuses, it is asked again once the arena has returned all that it holds.
define internal ptr @fresh_block(i64 %size, i1 %zeroed) {
start:
  br label %ask
ask:
  %retried = phi i1 [false, %start], [true, %retry]
  br i1 %zeroed, label %clean, label %any
clean:
  %zeros = call ptr @calloc(i64 %size, i64 1)
  br label %check
any:
  %bytes = call ptr @malloc(i64 %size)
  br label %check
check:
  %block = phi ptr [%zeros, %clean], [%bytes, %any]
  %refused = icmp eq ptr %block, null
  br i1 %refused, label %again, label %done
again:
  br i1 %retried, label %fail, label %retry
retry:
  call void @rg_arena_empty()
  br label %ask
done:
  call void @prefer_huge_pages(ptr %block, i64 %size)
  ret ptr %block
fail:
  ret ptr null
}

; What kernels on a GPU have in place of the host's runtime.

declare ptr @malloc(i64)
declare void @free(ptr)

; Failures. The first thread to fail describes its failure in the context, which the host must be
; able to read after a trap. The trap stops the threads that would wait for it at a barrier.

@some_thread_failed = internal addrspace(1) global i32 0

; Returns only to the first thread that calls it.
define void @claim_failure() cold noinline {
  %before = atomicrmw xchg ptr addrspace(1) @some_thread_failed, i32 1 monotonic
  %first = icmp eq i32 %before, 0
  br i1 %first, label %report, label %leave
report:
  ret void
leave:
  call void @llvm.nvvm.exit()
  unreachable
}

define void @rg_fail(ptr %context, i64 %check, i64 %first, i64 %second) cold noinline {
  %failure = getelementptr %ToFailure, ptr %context, i64 1
  %first_at = getelementptr i64, ptr %failure, i64 1
  %second_at = getelementptr i64, ptr %failure, i64 2
  store i64 %check, ptr %failure
  store i64 %first, ptr %first_at
  store i64 %second, ptr %second_at
  fence seq_cst
  call void @llvm.trap()
  unreachable
}

; The heap. A block keeps its buffers on a list, linked through their headers, until it ends.

define void @open_heap(ptr %list) alwaysinline convergent {
  %thread = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
  %leads = icmp eq i32 %thread, 0
  br i1 %leads, label %clear, label %wait
clear:
  store ptr null, ptr %list
  br label %wait
wait:
  call void @llvm.nvvm.barrier.cta.sync.aligned.all(i32 0)
  ret void
}

define ptr @allocate(ptr %list, i64 %bytes, i64 %zeroed) noinline {
  %header = ptrtoint ptr getelementptr (%Header, ptr null, i64 1) to i64
  %size = call i64 @llvm.uadd.sat.i64(i64 %bytes, i64 %header)
  %owner = call ptr @malloc(i64 %size)
  %refused = icmp eq ptr %owner, null
  br i1 %refused, label %done, label %link
link:
  %rest = atomicrmw xchg ptr %list, ptr %owner monotonic
  store ptr %rest, ptr %owner
  %clear = icmp ne i64 %zeroed, 0
  br i1 %clear, label %wipe, label %done
wipe:
  %data = getelementptr %Header, ptr %owner, i64 1
  call void @llvm.memset.p0.i64(ptr %data, i8 0, i64 %bytes, i1 false)
  br label %done
done:
  ret ptr %owner
}

define void @close_heap(ptr %list) alwaysinline convergent {
start:
  call void @llvm.nvvm.barrier.cta.sync.aligned.all(i32 0)
  %thread = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
  %leads = icmp eq i32 %thread, 0
  br i1 %leads, label %open, label %done
open:
  %first = load ptr, ptr %list
  br label %test
test:
  %owner = phi ptr [%first, %open], [%rest, %release]
  %finished = icmp eq ptr %owner, null
  br i1 %finished, label %done, label %release
release:
  %rest = load ptr, ptr %owner
  call void @free(ptr %owner)
  br label %test
done:
  ret void
}

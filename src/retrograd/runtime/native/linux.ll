; What Linux does in its own way.

@monotonic_clock = internal constant i32 1

declare i32 @pthread_getattr_np(ptr, ptr)
declare i32 @pthread_attr_getstack(ptr, ptr, ptr)
declare i32 @madvise(ptr, i64, i32)

define internal {ptr, i64} @stack_top_and_size() {
  %attributes = alloca [16 x i64]
  %bottom_at = alloca ptr
  %size_at = alloca i64
  %self = call ptr @pthread_self()
  %error = call i32 @pthread_getattr_np(ptr %self, ptr %attributes)
  %known = icmp eq i32 %error, 0
  br i1 %known, label %read, label %assume
read:
  call i32 @pthread_attr_getstack(ptr %attributes, ptr %bottom_at, ptr %size_at)
  call i32 @pthread_attr_destroy(ptr %attributes)
  %bottom = load ptr, ptr %bottom_at
  %size = load i64, ptr %size_at
  %top = getelementptr i8, ptr %bottom, i64 %size
  %half_done = insertvalue {ptr, i64} poison, ptr %top, 0
  %bounds = insertvalue {ptr, i64} %half_done, i64 %size, 1
  ret {ptr, i64} %bounds
assume:  ; the main thread, where /proc is not mounted
  %here = call ptr @llvm.stacksave()
  %modest = insertvalue {ptr, i64} {ptr null, i64 1048576}, ptr %here, 0
  ret {ptr, i64} %modest
}

; Huge pages make the first touch of a block of 4 MiB or more several times cheaper.
define internal void @prefer_huge_pages(ptr %block, i64 %size) {
  %worthwhile = icmp uge i64 %size, 4194304
  br i1 %worthwhile, label %advise, label %done
advise:
  %inside = getelementptr i8, ptr %block, i64 65535
  %page = call ptr @llvm.ptrmask.p0.i64(ptr %inside, i64 -65536)
  %length = sub i64 %size, 65536
  call i32 @madvise(ptr %page, i64 %length, i32 14)  ; MADV_HUGEPAGE
  br label %done
done:
  ret void
}

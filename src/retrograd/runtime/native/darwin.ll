; What macOS does in its own way.

@monotonic_clock = internal constant i32 6

declare ptr @pthread_get_stackaddr_np(ptr)
declare i64 @pthread_get_stacksize_np(ptr)

define internal {ptr, i64} @stack_top_and_size() {
  %self = call ptr @pthread_self()
  %top = call ptr @pthread_get_stackaddr_np(ptr %self)
  %size = call i64 @pthread_get_stacksize_np(ptr %self)
  %half_done = insertvalue {ptr, i64} poison, ptr %top, 0
  %bounds = insertvalue {ptr, i64} %half_done, i64 %size, 1
  ret {ptr, i64} %bounds
}

define internal void @prefer_huge_pages(ptr %block, i64 %size) {
  ret void
}

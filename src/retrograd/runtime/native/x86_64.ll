; Tell an x86 core that it is in a busy wait.
define internal void @relax() alwaysinline {
  call void @llvm.x86.sse2.pause()
  ret void
}

; Stop flushing subnormals to zero on this thread. Returns the mode that it had.
define i64 @rg_keep_subnormals() {
  %word = alloca i32
  call void @llvm.x86.sse.stmxcsr(ptr %word)
  %narrow = load i32, ptr %word
  %mode = zext i32 %narrow to i64
  %exact = and i64 %mode, -32833  ; clears FTZ and DAZ
  call void @rg_set_float_mode(i64 %exact)
  ret i64 %mode
}

define void @rg_set_float_mode(i64 %mode) {
  %word = alloca i32
  %narrow = trunc i64 %mode to i32
  store i32 %narrow, ptr %word
  call void @llvm.x86.sse.ldmxcsr(ptr %word)
  ret void
}

; Tell an x86 core that it is in a busy wait.
define internal void @relax() alwaysinline {
  call void @llvm.x86.sse2.pause()
  ret void
}

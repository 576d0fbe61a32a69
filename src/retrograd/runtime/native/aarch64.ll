; Tell an Arm core that it is in a busy wait. `isb` pauses, where `yield` usually does nothing.
define internal void @relax() alwaysinline {
  call void @llvm.aarch64.isb(i32 15)
  ret void
}

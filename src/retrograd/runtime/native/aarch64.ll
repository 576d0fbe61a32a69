; Tell an Arm core that it is in a busy wait. `isb` pauses, where `yield` usually does nothing.
define internal void @relax() alwaysinline {
  call void @llvm.aarch64.isb(i32 15)
  ret void
}

; Stop flushing subnormals to zero on this thread. Returns the mode that it had.
define i64 @rg_keep_subnormals() {
  %mode = call i64 @llvm.aarch64.get.fpcr()
  %exact = and i64 %mode, -16777217  ; clears FZ
  call void @rg_set_float_mode(i64 %exact)
  ret i64 %mode
}

define void @rg_set_float_mode(i64 %mode) {
  call void @llvm.aarch64.set.fpcr(i64 %mode)
  ret void
}

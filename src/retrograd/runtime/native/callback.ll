; Calls from compiled code into Python.

@two_integers = internal constant [3 x i8] c"KK\00"

declare i32 @PyGILState_Ensure()
declare void @PyGILState_Release(i32)
declare ptr @PyObject_CallFunction(ptr, ptr, ...)

; Calls `callable(context, argument)` with both addresses, from the thread that Python called.
; Returns whether it failed: by raising, or by putting a failure in the context and giving True.
define zeroext i1 @rg_call_python(ptr %context, ptr %callable, ptr %argument) {
  %lock = call i32 @PyGILState_Ensure()
  %answer = call ptr (ptr, ptr, ...) @PyObject_CallFunction(
      ptr %callable, ptr @two_integers, ptr %context, ptr %argument)
  %raised = icmp eq ptr %answer, null
  call void @Py_DecRef(ptr %answer)
  call void @PyGILState_Release(i32 %lock)
  br i1 %raised, label %pass_on, label %answered
pass_on:
  call void @rg_fail(ptr %context, i64 -1, i64 0, i64 0)
  ret i1 true
answered:
  %failed = icmp eq ptr %answer, @_Py_TrueStruct
  ret i1 %failed
}

@_Py_TrueStruct = external global i8

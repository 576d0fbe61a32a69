; Calls from compiled code into Python.

@one_integer = internal constant [2 x i8] c"K\00"
@rg_performer = global ptr null ; the Python function that carries out a `perform`

declare i32 @PyGILState_Ensure()
declare void @PyGILState_Release(i32)
declare ptr @PyObject_CallFunction(ptr, ptr, ...)

; Calls `callable(argument)` with that address, from the thread that Python called.
; Returns whether it raised.
define zeroext i1 @rg_call_python(ptr %context, ptr %callable, ptr %argument) {
  %lock = call i32 @PyGILState_Ensure()
  %answer = call ptr (ptr, ptr, ...) @PyObject_CallFunction(
      ptr %callable, ptr @one_integer, ptr %argument)
  %raised = icmp eq ptr %answer, null
  call void @Py_DecRef(ptr %answer)
  call void @PyGILState_Release(i32 %lock)
  br i1 %raised, label %pass_on, label %answered
pass_on:
  call void @rg_fail(ptr %context, i64 -1, i64 0, i64 0)
  ret i1 true
answered:
  ret i1 false
}

define zeroext i1 @rg_perform(ptr %context, ptr %row) {
  %performer = load ptr, ptr @rg_performer
  %raised = call zeroext i1 @rg_call_python(ptr %context, ptr %performer, ptr %row)
  ret i1 %raised
}

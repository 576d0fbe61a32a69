; Turns results and failures into Python objects. The GIL is held throughout.

; The public start of NumPy's PyArrayObject, after the object's header.
%ArrayFields = type {
  ptr,  ; 0 data
  i32,  ; 1 rank
  ptr,  ; 2 extents
  ptr,  ; 3 strides in bytes
  ptr,  ; 4 base
  ptr,  ; 5 dtype
  i32   ; 6 flags
}

@rg_numpy = global ptr null  ; NumPy's table of C functions
@rg_object_header = global i64 0  ; the size of PyObject

@handle_name = internal constant [17 x i8] c"retrograd.handle\00"

@_Py_NoneStruct = external global i8
declare void @Py_IncRef(ptr)
declare void @Py_DecRef(ptr)
declare ptr @PyErr_Occurred()
declare ptr @PyTuple_New(i64)
declare i32 @PyTuple_SetItem(ptr, i64, ptr)
declare ptr @PyCapsule_New(ptr, ptr, ptr)
declare ptr @PyCapsule_GetPointer(ptr, ptr)
declare ptr @PyCapsule_GetContext(ptr)
declare i32 @PyCapsule_SetContext(ptr, ptr)
declare ptr @PyBytes_FromStringAndSize(ptr, i64)
declare ptr @PyObject_CallFunctionObjArgs(ptr, ...)

; An ndarray over `data`, taking over the reference to `owner`. See Note [Owners].
define ptr @rg_box_array(ptr %owner, ptr %data, i32 %dtype, i32 %rank, ptr %extents, ptr %strides) {
start:
  %is_null = icmp eq ptr %owner, null
  br i1 %is_null, label %none, label %present
none:
  call void @Py_IncRef(ptr @_Py_NoneStruct)
  ret ptr @_Py_NoneStruct
present:
  %counted = call i1 @is_header(ptr %owner)
  br i1 %counted, label %buffer, label %borrowed
buffer:
  %handle = call ptr @rg_box_handle(ptr %owner, ptr null, i64 0)
  %no_handle = icmp eq ptr %handle, null
  br i1 %no_handle, label %fail, label %build
borrowed:
  %argument = getelementptr i8, ptr %owner, i64 -1
  call void @Py_IncRef(ptr %argument)
  %offset = load i64, ptr @rg_object_header
  %fields = getelementptr i8, ptr %argument, i64 %offset
  %flags_at = getelementptr %ArrayFields, ptr %fields, i64 0, i32 6
  %flags = load i32, ptr %flags_at
  %inherited = and i32 %flags, 1024  ; NPY_ARRAY_WRITEABLE
  %whole = call i1 @is_window(ptr %fields, ptr %data, i32 %rank, ptr %extents, ptr %strides)
  br i1 %whole, label %same, label %build
same:
  ret ptr %argument
build:
  %base = phi ptr [%handle, %buffer], [%argument, %borrowed]
  %writeable = phi i32 [1024, %buffer], [%inherited, %borrowed]
  %ndarray = call ptr @numpy(i64 2)
  %PyArray_New = call ptr @numpy(i64 93)
  %array = call ptr %PyArray_New(
      ptr %ndarray, i32 %rank, ptr %extents, i32 %dtype, ptr %strides, ptr %data, i32 0,
      i32 %writeable, ptr null)
  %no_array = icmp eq ptr %array, null
  br i1 %no_array, label %abandon, label %attach
attach:
  %PyArray_SetBaseObject = call ptr @numpy(i64 282)
  call i32 %PyArray_SetBaseObject(ptr %array, ptr %base)
  ret ptr %array
abandon:
  call void @Py_DecRef(ptr %base)
  br label %fail
fail:
  ret ptr null
}

; A new one-dimensional ndarray with a copy of `data`.
define ptr @rg_box_copy(ptr %data, i32 %dtype, i64 %length, i64 %bytes) {
  %extents = alloca i64
  store i64 %length, ptr %extents
  %ndarray = call ptr @numpy(i64 2)
  %PyArray_New = call ptr @numpy(i64 93)
  %array = call ptr %PyArray_New(
      ptr %ndarray, i32 1, ptr %extents, i32 %dtype, ptr null, ptr null, i32 0, i32 0, ptr null)
  %no_array = icmp eq ptr %array, null
  br i1 %no_array, label %done, label %fill
fill:
  %offset = load i64, ptr @rg_object_header
  %fields = getelementptr i8, ptr %array, i64 %offset
  %its_data = load ptr, ptr %fields
  call void @llvm.memcpy.p0.p0.i64(ptr %its_data, ptr %data, i64 %bytes, i1 false)
  br label %done
done:
  ret ptr %array
}

define internal ptr @numpy(i64 %index) alwaysinline {
  %table = load ptr, ptr @rg_numpy
  %entry = getelementptr ptr, ptr %table, i64 %index
  %value = load ptr, ptr %entry
  ret ptr %value
}

; Whether an ndarray is exactly this window. A stride that is never taken does not count.
define internal i1 @is_window(ptr %fields, ptr %data, i32 %rank, ptr %extents, ptr %strides) {
start:
  %array = load %ArrayFields, ptr %fields
  %its_data = extractvalue %ArrayFields %array, 0
  %its_rank = extractvalue %ArrayFields %array, 1
  %its_extents = extractvalue %ArrayFields %array, 2
  %its_strides = extractvalue %ArrayFields %array, 3
  %same_data = icmp eq ptr %data, %its_data
  %same_rank = icmp eq i32 %rank, %its_rank
  %alike = and i1 %same_data, %same_rank
  br i1 %alike, label %test, label %no
test:
  %axis = phi i32 [0, %start], [%next, %compare]
  %same_steps = phi i1 [true, %start], [%still_same, %compare]
  %empty = phi i1 [false, %start], [%now_empty, %compare]
  %more = icmp slt i32 %axis, %rank
  br i1 %more, label %compare, label %judge
compare:
  %extent = call i64 @word(ptr %extents, i32 %axis)
  %stride = call i64 @word(ptr %strides, i32 %axis)
  %its_extent = call i64 @word(ptr %its_extents, i32 %axis)
  %its_stride = call i64 @word(ptr %its_strides, i32 %axis)
  %same_stride = icmp eq i64 %stride, %its_stride
  %single = icmp eq i64 %extent, 1
  %same_step = or i1 %same_stride, %single
  %still_same = and i1 %same_steps, %same_step
  %nothing = icmp eq i64 %extent, 0
  %now_empty = or i1 %empty, %nothing
  %next = add i32 %axis, 1
  %same_extent = icmp eq i64 %extent, %its_extent
  br i1 %same_extent, label %test, label %no
judge:
  %same = or i1 %same_steps, %empty
  ret i1 %same
no:
  ret i1 false
}

define internal i64 @word(ptr %words, i32 %index) alwaysinline {
  %at = getelementptr i64, ptr %words, i32 %index
  %value = load i64, ptr %at
  ret i64 %value
}

; A capsule that takes over the reference to `owner`, and keeps the call's arguments alive,
; since the record may hold their memory. A later call must not store its own arguments there.
define ptr @rg_box_handle(ptr %owner, ptr %arguments, i64 %count) {
start:
  %is_null = icmp eq ptr %owner, null
  br i1 %is_null, label %none, label %gather
none:
  call void @Py_IncRef(ptr @_Py_NoneStruct)
  ret ptr @_Py_NoneStruct
gather:
  %kept = call ptr @PyTuple_New(i64 %count)
  %no_tuple = icmp eq ptr %kept, null
  br i1 %no_tuple, label %fail, label %test
test:
  %index = phi i64 [0, %gather], [%next, %keep]
  %more = icmp slt i64 %index, %count
  br i1 %more, label %keep, label %wrap
keep:
  %at = getelementptr ptr, ptr %arguments, i64 %index
  %argument = load ptr, ptr %at
  call void @Py_IncRef(ptr %argument)
  call i32 @PyTuple_SetItem(ptr %kept, i64 %index, ptr %argument)
  %next = add i64 %index, 1
  br label %test
wrap:
  %handle = call ptr @PyCapsule_New(ptr %owner, ptr @handle_name, ptr @close_handle)
  %no_handle = icmp eq ptr %handle, null
  br i1 %no_handle, label %fail, label %done
done:
  call i32 @PyCapsule_SetContext(ptr %handle, ptr %kept)
  ret ptr %handle
fail:
  call void @Py_DecRef(ptr %kept)
  call void @rg_release(ptr %owner)
  ret ptr null
}

; The owner inside a handle, borrowed.
define ptr @rg_unbox_handle(ptr %handle) {
  %is_none = icmp eq ptr %handle, @_Py_NoneStruct
  br i1 %is_none, label %none, label %open
open:
  %owner = call ptr @PyCapsule_GetPointer(ptr %handle, ptr @handle_name)
  ret ptr %owner
none:
  ret ptr null
}

define internal void @close_handle(ptr %handle) {
  %owner = call ptr @rg_unbox_handle(ptr %handle)
  call void @rg_release(ptr %owner)
  %kept = call ptr @PyCapsule_GetContext(ptr %handle)
  call void @Py_DecRef(ptr %kept)
  ret void
}

; A tuple that takes over `items`, or null if any of them is.
define ptr @rg_box_results(ptr %items, i64 %count) {
start:
  %empty = call ptr @PyTuple_New(i64 %count)
  br label %test
test:
  %index = phi i64 [0, %start], [%next, %put], [%next, %discard]
  %tuple = phi ptr [%empty, %start], [%tuple, %put], [null, %discard]
  %more = icmp slt i64 %index, %count
  br i1 %more, label %take, label %done
take:
  %at = getelementptr ptr, ptr %items, i64 %index
  %item = load ptr, ptr %at
  %next = add i64 %index, 1
  %no_item = icmp eq ptr %item, null
  %no_tuple = icmp eq ptr %tuple, null
  %broken = or i1 %no_item, %no_tuple
  br i1 %broken, label %discard, label %put
put:
  call i32 @PyTuple_SetItem(ptr %tuple, i64 %index, ptr %item)
  br label %test
discard:
  call void @Py_DecRef(ptr %item)
  call void @Py_DecRef(ptr %tuple)
  br label %test
done:
  ret ptr %tuple
}

; Call `reporter(failure, warnings)` with two byte strings, the first empty if `results` stand.
; Returns `results`, or null if an exception is raised.
define ptr @rg_report(ptr %reporter, ptr %context, i64 %warning_bytes, ptr %results) {
  %warnings_at = getelementptr %Context, ptr %context, i64 0, i32 3
  %warnings = load ptr, ptr %warnings_at
  %failure = getelementptr %Context, ptr %context, i64 0, i32 6
  %failed = icmp eq ptr %results, null
  %raised = call ptr @PyErr_Occurred()
  %already = icmp ne ptr %raised, null
  br i1 %already, label %fail, label %report
report:
  %end = getelementptr %Failure, ptr null, i64 1
  %size = ptrtoint ptr %end to i64
  %failure_bytes = select i1 %failed, i64 %size, i64 0
  %first = call ptr @PyBytes_FromStringAndSize(ptr %failure, i64 %failure_bytes)
  %second = call ptr @PyBytes_FromStringAndSize(ptr %warnings, i64 %warning_bytes)
  %answer = call ptr (ptr, ...) @PyObject_CallFunctionObjArgs(
      ptr %reporter, ptr %first, ptr %second, ptr null)
  call void @Py_DecRef(ptr %first)
  call void @Py_DecRef(ptr %second)
  %refused = icmp eq ptr %answer, null
  br i1 %refused, label %fail, label %done
done:
  call void @Py_DecRef(ptr %answer)
  ret ptr %results
fail:
  call void @Py_DecRef(ptr %results)
  ret ptr null
}

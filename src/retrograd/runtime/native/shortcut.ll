; Repeats a call without Python's help, if its values pass the tests that `shortcuts.py` lays out.

%Shortcut = type {
  i64,       ; 0 the number of arguments
  i64,       ; 1 the number of tests
  ptr,       ; 2 what to call if one fails
  ptr,       ; 3 what to call with the values that pass
  [2 x ptr], ; 4 what to apply to its result, in turn; null for nothing
  [0 x %Test]
}

%Test = type {
  i64,  ; 0 its form: 0 identity, 1 type, 2 integer, 3 array
  ptr,  ; 1 a getter for the value; null for the arguments, whose tests come first
  ptr,  ; 2 the object that the value must be, or else its type
  ptr,  ; 3 an integer's %Range, or an %ArrayTest
  ptr,  ; 4 the getter's arguments
  i64   ; 5 their number
}

%Range = type {i64, i64}  ; both ends included

%ArrayTest = type {
  i64,  ; 0 the dtype's word that holds its kind, byte order and number
  i64,  ; 1 the rank
  i64,  ; 2 the flags that matter
  i64,  ; 3 those of them that must be set
  i64,  ; 4 the size of an element, a power of two
  i64,  ; 5 the layout: 0 contiguous, 1 rows, 2 strided
  [0 x %Range]  ; 6 of each extent
}

declare ptr @PyTuple_GetItem(ptr, i64)
declare ptr @PyLong_AsVoidPtr(ptr)
declare i64 @PyLong_AsLongLongAndOverflow(ptr, ptr)
declare ptr @PyObject_Vectorcall(ptr, ptr, i64, ptr)

; A `METH_FASTCALL | METH_KEYWORDS` function. The first item of `self` is its %Shortcut's address.
define ptr @rg_shortcut(ptr %self, ptr %arguments, i64 %count, ptr %keywords) {
start:
  %address = call ptr @PyTuple_GetItem(ptr %self, i64 0)
  %shortcut = call ptr @PyLong_AsVoidPtr(ptr %address)
  %expected = call i64 @word(ptr %shortcut, i32 0)
  %tests = call i64 @word(ptr %shortcut, i32 1)
  %values = alloca ptr, i64 %tests  ; those passed on, each with a reference
  %spans = alloca %Range, i64 %tests  ; the bytes of each array among them
  %arrays = alloca i64
  store i64 0, ptr %arrays
  %header = load i64, ptr @rg_object_header
  %as_many = icmp eq i64 %count, %expected
  %positional = icmp eq ptr %keywords, null
  %alike = and i1 %as_many, %positional
  br i1 %alike, label %next, label %elsewhere
next:
  %index = phi i64 [0, %start], [%following, %identical], [%following, %kept]
  %held = phi i64 [0, %start], [%held, %identical], [%now_held, %kept]
  %more = icmp slt i64 %index, %tests
  br i1 %more, label %fetch, label %run
fetch:
  %following = add i64 %index, 1
  %test = getelementptr %Shortcut, ptr %shortcut, i64 0, i32 5, i64 %index
  %form = load i64, ptr %test
  %getter = call ptr @pointer(ptr %test, i64 1)
  %wanted = call ptr @pointer(ptr %test, i64 2)
  %given = icmp eq ptr %getter, null
  br i1 %given, label %take, label %get
take:
  %argument = call ptr @pointer(ptr %arguments, i64 %index)
  call void @Py_IncRef(ptr %argument)
  br label %judge
get:
  %operands = call ptr @pointer(ptr %test, i64 4)
  %arity = call i64 @word(ptr %test, i32 5)
  %got = call ptr @PyObject_Vectorcall(ptr %getter, ptr %operands, i64 %arity, ptr null)
  %raised = icmp eq ptr %got, null
  br i1 %raised, label %fail, label %judge
judge:
  %value = phi ptr [%argument, %take], [%got, %get]
  %by_identity = icmp eq i64 %form, 0
  br i1 %by_identity, label %identical, label %hold
identical:
  %same = icmp eq ptr %value, %wanted
  call void @Py_DecRef(ptr %value)
  br i1 %same, label %next, label %miss
hold:
  %slot = getelementptr ptr, ptr %values, i64 %held
  store ptr %value, ptr %slot
  %now_held = add i64 %held, 1
  %fields = getelementptr i8, ptr %value, i64 %header
  %type = call ptr @pointer(ptr %fields, i64 -1)
  %same_type = icmp eq ptr %type, %wanted
  %settled = icmp eq i64 %form, 1
  %detail = call ptr @pointer(ptr %test, i64 3)
  br i1 %same_type, label %typed, label %kept
typed:
  br i1 %settled, label %kept, label %detailed
detailed:
  %is_integer = icmp eq i64 %form, 2
  br i1 %is_integer, label %integer, label %array
integer:
  %in_range = call i1 @integer_passes(ptr %value, ptr %detail)
  br label %kept
array:
  %fits = call i1 @array_passes(ptr %fields, ptr %detail, ptr %spans, ptr %arrays)
  br label %kept
kept:
  %passes = phi i1 [false, %hold], [true, %typed], [%in_range, %integer], [%fits, %array]
  br i1 %passes, label %next, label %miss
run:
  %runner = call ptr @pointer(ptr %shortcut, i64 3)
  %results = call ptr @PyObject_Vectorcall(ptr %runner, ptr %values, i64 %held, ptr null)
  call void @drop_all(ptr %values, i64 %held)
  %first = call ptr @pointer(ptr %shortcut, i64 4)
  %second = call ptr @pointer(ptr %shortcut, i64 5)
  %halfway = call ptr @apply(ptr %first, ptr %results)
  %result = call ptr @apply(ptr %second, ptr %halfway)
  ret ptr %result
fail:
  call void @drop_all(ptr %values, i64 %held)
  ret ptr null
miss:
  %dropped = phi i64 [%held, %identical], [%now_held, %kept]
  call void @drop_all(ptr %values, i64 %dropped)
  br label %elsewhere
elsewhere:
  %otherwise = call ptr @pointer(ptr %shortcut, i64 2)
  %answer = call ptr @PyObject_Vectorcall(ptr %otherwise, ptr %arguments, i64 %count, ptr %keywords)
  ret ptr %answer
}

define internal i1 @integer_passes(ptr %value, ptr %range) alwaysinline {
  %overflow_at = alloca i32
  %number = call i64 @PyLong_AsLongLongAndOverflow(ptr %value, ptr %overflow_at)
  %overflow = load i32, ptr %overflow_at
  %fits = icmp eq i32 %overflow, 0
  %within = call i1 @is_within(i64 %number, ptr %range)
  %passes = and i1 %fits, %within
  ret i1 %passes
}

; It must also lie apart from the `*arrays` spans so far, which it joins.
define internal i1 @array_passes(ptr %fields, ptr %test, ptr %spans, ptr %arrays) {
start:
  %data = call i64 @word(ptr %fields, i32 0)
  %rank_at = getelementptr %ArrayFields, ptr %fields, i64 0, i32 1
  %rank = load i32, ptr %rank_at
  %extents = call ptr @pointer(ptr %fields, i64 2)
  %strides = call ptr @pointer(ptr %fields, i64 3)
  %dtype = call ptr @pointer(ptr %fields, i64 5)
  %header = load i64, ptr @rg_object_header
  %dtype_fields = getelementptr i8, ptr %dtype, i64 %header
  %element = call i64 @word(ptr %dtype_fields, i32 1)
  %flags = call i64 @word(ptr %fields, i32 6)
  %its_element = call i64 @word(ptr %test, i32 0)
  %its_rank = call i64 @word(ptr %test, i32 1)
  %mask = call i64 @word(ptr %test, i32 2)
  %its_flags = call i64 @word(ptr %test, i32 3)
  %size = call i64 @word(ptr %test, i32 4)
  %layout = call i64 @word(ptr %test, i32 5)
  %wide_rank = zext i32 %rank to i64
  %masked = and i64 %flags, %mask
  %same_element = icmp eq i64 %element, %its_element
  %same_rank = icmp eq i64 %wide_rank, %its_rank
  %same_flags = icmp eq i64 %masked, %its_flags
  %same_type = and i1 %same_element, %same_rank
  %alike = and i1 %same_type, %same_flags
  %last_byte = sub i64 %size, 1
  %first_end = add i64 %data, %last_byte
  %contiguous = icmp eq i64 %layout, 0
  br i1 %alike, label %axes, label %no
axes:
  %axis = phi i32 [0, %start], [%next_axis, %measure]
  %low = phi i64 [%data, %start], [%new_low, %measure]
  %high = phi i64 [%first_end, %start], [%new_high, %measure]
  %last_stride = phi i64 [0, %start], [%stride, %measure]
  %last_width = phi i64 [u0x7FFFFFFFFFFFFFFF, %start], [%width, %measure]
  %last_span = phi i64 [0, %start], [%axis_span, %measure]
  %narrowing = phi i1 [true, %start], [%still_narrowing, %measure]
  %widening = phi i1 [true, %start], [%still_widening, %measure]
  %more_axes = icmp slt i32 %axis, %rank
  br i1 %more_axes, label %measure, label %rows
measure:
  %next_axis = add i32 %axis, 1
  %extent = call i64 @word(ptr %extents, i32 %axis)
  %stride = call i64 @word(ptr %strides, i32 %axis)
  %steps = sub i64 %extent, 1
  %reach = mul i64 %steps, %stride
  %backwards = icmp slt i64 %reach, 0
  %down = select i1 %backwards, i64 %reach, i64 0
  %up = sub i64 %reach, %down
  %new_low = add i64 %low, %down
  %new_high = add i64 %high, %up
  %width = call i64 @llvm.abs.i64(i64 %stride, i1 false)
  %axis_span = mul i64 %width, %extent
  %inside_last = icmp ule i64 %axis_span, %last_width
  %around_last = icmp ule i64 %last_span, %width
  %still_narrowing = and i1 %narrowing, %inside_last
  %still_widening = and i1 %widening, %around_last
  %range = getelementptr %ArrayTest, ptr %test, i64 0, i32 6, i32 %axis
  %within = call i1 @is_within(i64 %extent, ptr %range)
  %remainder = and i64 %stride, %last_byte
  %whole = icmp eq i64 %remainder, 0
  %moves = icmp ne i64 %stride, 0
  %regular = and i1 %whole, %moves
  %stride_fits = or i1 %regular, %contiguous
  %axis_fits = and i1 %within, %stride_fits
  br i1 %axis_fits, label %axes, label %no
rows:
  %in_rows = icmp eq i64 %last_stride, %size
  %wants_rows = icmp eq i64 %layout, 1
  %same_rows = icmp eq i1 %in_rows, %wants_rows
  %same_layout = or i1 %same_rows, %contiguous
  ; No two elements meet if each axis fits in one step of its neighbour, in C or Fortran order.
  %nested = or i1 %narrowing, %widening
  %distinct = or i1 %nested, %contiguous
  %writeable = and i64 %mask, 1024
  %only_read = icmp eq i64 %writeable, 0
  %safe = or i1 %distinct, %only_read
  %usable = and i1 %same_layout, %safe
  %earlier = load i64, ptr %arrays
  br i1 %usable, label %others, label %no
others:
  %other = phi i64 [0, %rows], [%next_other, %compare]
  %span = getelementptr %Range, ptr %spans, i64 %other
  %next_other = add i64 %other, 1
  %more_others = icmp slt i64 %other, %earlier
  br i1 %more_others, label %compare, label %join
compare:
  %other_low = call i64 @word(ptr %span, i32 0)
  %other_high = call i64 @word(ptr %span, i32 1)
  %below = icmp ult i64 %high, %other_low
  %above = icmp ugt i64 %low, %other_high
  %apart = or i1 %below, %above
  br i1 %apart, label %others, label %no
join:
  %high_at = getelementptr %Range, ptr %span, i64 0, i32 1
  store i64 %low, ptr %span
  store i64 %high, ptr %high_at
  store i64 %next_other, ptr %arrays
  ret i1 true
no:
  ret i1 false
}

define internal i1 @is_within(i64 %number, ptr %range) alwaysinline {
  %least = call i64 @word(ptr %range, i32 0)
  %most = call i64 @word(ptr %range, i32 1)
  %enough = icmp sge i64 %number, %least
  %not_more = icmp sle i64 %number, %most
  %within = and i1 %enough, %not_more
  ret i1 %within
}

; `function(value)`, taking over `value`; just `value` if either is null.
define internal ptr @apply(ptr %function, ptr %value) alwaysinline {
  %argument = alloca ptr
  %no_function = icmp eq ptr %function, null
  %no_value = icmp eq ptr %value, null
  %nothing = or i1 %no_function, %no_value
  br i1 %nothing, label %skip, label %call
call:
  store ptr %value, ptr %argument
  %result = call ptr @PyObject_Vectorcall(ptr %function, ptr %argument, i64 1, ptr null)
  call void @Py_DecRef(ptr %value)
  ret ptr %result
skip:
  ret ptr %value
}

define internal void @drop_all(ptr %values, i64 %count) alwaysinline {
start:
  br label %test
test:
  %index = phi i64 [0, %start], [%next, %drop]
  %more = icmp slt i64 %index, %count
  br i1 %more, label %drop, label %done
drop:
  %value = call ptr @pointer(ptr %values, i64 %index)
  call void @Py_DecRef(ptr %value)
  %next = add i64 %index, 1
  br label %test
done:
  ret void
}

define internal ptr @pointer(ptr %pointers, i64 %index) alwaysinline {
  %at = getelementptr ptr, ptr %pointers, i64 %index
  %value = load ptr, ptr %at
  ret ptr %value
}

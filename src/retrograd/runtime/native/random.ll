; Bit generators over the words of library/random/states.py, in the form that NumPy's distributions
; call. runtime/natives.py adds the function that fills an array, and gives each name that begins
; with random_ its address in NumPy.

%Source = type {ptr, ptr, ptr, ptr, ptr}  ; NumPy's bitgen_t: state, uint64, uint32, double, raw

declare double @log(double)
declare double @sin(double)
declare double @cos(double)

define internal void @open(ptr %source, ptr %state) {
  %engine = load i64, ptr %state
  %is_pcg = icmp eq i64 %engine, 0
  %wide = select i1 %is_pcg, ptr @pcg_64, ptr @twister_64
  %narrow = select i1 %is_pcg, ptr @pcg_32, ptr @twister_32
  %real = select i1 %is_pcg, ptr @pcg_double, ptr @twister_double
  %s0 = insertvalue %Source poison, ptr %state, 0
  %s1 = insertvalue %Source %s0, ptr %wide, 1
  %s2 = insertvalue %Source %s1, ptr %narrow, 2
  %s3 = insertvalue %Source %s2, ptr %real, 3
  %s4 = insertvalue %Source %s3, ptr %wide, 4
  store %Source %s4, ptr %source
  ret void
}

; PCG64: a 128-bit congruential step, then the halves folded and rotated by the top six bits.

define internal i64 @pcg_64(ptr %state) {
  %at = getelementptr i64, ptr %state, i64 3
  %increment_at = getelementptr i64, ptr %state, i64 5
  %old = load i128, ptr %at, align 8
  %increment = load i128, ptr %increment_at, align 8
  %scaled = mul i128 %old, 47026247687942121848144207491837523525
  %new = add i128 %scaled, %increment
  store i128 %new, ptr %at, align 8
  %shifted = lshr i128 %new, 64
  %high = trunc i128 %shifted to i64
  %low = trunc i128 %new to i64
  %folded = xor i64 %high, %low
  %turn = lshr i64 %high, 58
  %result = call i64 @llvm.fshr.i64(i64 %folded, i64 %folded, i64 %turn)
  ret i64 %result
}

define internal i32 @pcg_32(ptr %state) {
  %flag_at = getelementptr i64, ptr %state, i64 1
  %spare_at = getelementptr i64, ptr %state, i64 2
  %flag = load i64, ptr %flag_at
  %flipped = xor i64 %flag, 1
  store i64 %flipped, ptr %flag_at
  %has_spare = icmp ne i64 %flag, 0
  br i1 %has_spare, label %spare, label %fresh
spare:
  %kept = load i64, ptr %spare_at
  %second = trunc i64 %kept to i32
  ret i32 %second
fresh:
  %both = call i64 @pcg_64(ptr %state)
  %high = lshr i64 %both, 32
  store i64 %high, ptr %spare_at
  %first = trunc i64 %both to i32
  ret i32 %first
}

define internal double @pcg_double(ptr %state) {
  %word = call i64 @pcg_64(ptr %state)
  %bits = lshr i64 %word, 11
  %whole = sitofp i64 %bits to double
  %result = fmul double %whole, 0x3CA0000000000000  ; 2 ** -53
  ret double %result
}

; The Mersenne Twister.

define internal void @twist(ptr %key) {
entry:
  br label %word
word:
  %k = phi i64 [0, %entry], [%next, %word]
  %next = add i64 %k, 1
  %after = urem i64 %next, 624
  %leap = add i64 %k, 397
  %far = urem i64 %leap, 624
  %own_at = getelementptr i64, ptr %key, i64 %k
  %after_at = getelementptr i64, ptr %key, i64 %after
  %far_at = getelementptr i64, ptr %key, i64 %far
  %own = load i64, ptr %own_at
  %following = load i64, ptr %after_at
  %distant = load i64, ptr %far_at
  %top = and i64 %own, u0x80000000
  %rest = and i64 %following, u0x7FFFFFFF
  %joined = or i64 %top, %rest
  %halved = lshr i64 %joined, 1
  %odd = and i64 %joined, 1
  %feedback = mul i64 %odd, u0x9908B0DF
  %mixed = xor i64 %distant, %halved
  %new = xor i64 %mixed, %feedback
  store i64 %new, ptr %own_at
  %more = icmp ult i64 %next, 624
  br i1 %more, label %word, label %done
done:
  ret void
}

define internal i32 @twister_32(ptr %state) {
entry:
  %position_at = getelementptr i64, ptr %state, i64 3
  %key = getelementptr i64, ptr %state, i64 4
  %old = load i64, ptr %position_at
  %spent = icmp uge i64 %old, 624
  br i1 %spent, label %refill, label %temper
refill:
  call void @twist(ptr %key)
  br label %temper
temper:
  %position = phi i64 [%old, %entry], [0, %refill]
  %next = add i64 %position, 1
  store i64 %next, ptr %position_at
  %at = getelementptr i64, ptr %key, i64 %position
  %word = load i64, ptr %at
  %y0 = trunc i64 %word to i32
  %a = lshr i32 %y0, 11
  %y1 = xor i32 %y0, %a
  %b = shl i32 %y1, 7
  %b_kept = and i32 %b, u0x9D2C5680
  %y2 = xor i32 %y1, %b_kept
  %c = shl i32 %y2, 15
  %c_kept = and i32 %c, u0xEFC60000
  %y3 = xor i32 %y2, %c_kept
  %d = lshr i32 %y3, 18
  %y4 = xor i32 %y3, %d
  ret i32 %y4
}

define internal i64 @twister_64(ptr %state) {
  %first = call i32 @twister_32(ptr %state)
  %second = call i32 @twister_32(ptr %state)
  %high = zext i32 %first to i64
  %low = zext i32 %second to i64
  %raised = shl i64 %high, 32
  %result = or i64 %raised, %low
  ret i64 %result
}

define internal double @twister_double(ptr %state) {
  %both = call i64 @twister_64(ptr %state)
  %high = lshr i64 %both, 37
  %shifted = lshr i64 %both, 6
  %low = and i64 %shifted, u0x3FFFFFF
  %raised = shl i64 %high, 26
  %bits = or i64 %raised, %low
  %whole = sitofp i64 %bits to double
  %result = fmul double %whole, 0x3CA0000000000000
  ret double %result
}

; What NumPy does not export in a form that can be called for one number.

define internal i64 @own_word(ptr %source) {
  %state = load ptr, ptr %source
  %function_at = getelementptr %Source, ptr %source, i64 0, i32 2
  %function = load ptr, ptr %function_at
  %word = call i32 %function(ptr %state)
  %result = zext i32 %word to i64
  ret i64 %result
}

define internal i64 @up_to(ptr %source, i64 %largest, i1 %masked) {
  %cell = alloca i64
  call void @random_bounded_uint64_fill(ptr %source, i64 0, i64 %largest, i64 1, i1 zeroext %masked, ptr %cell)
  %result = load i64, ptr %cell
  ret i64 %result
}

define internal i64 @own_bounded(ptr %source, i64 %largest) {
  %result = call i64 @up_to(ptr %source, i64 %largest, i1 false)
  ret i64 %result
}

define internal i64 @own_masked(ptr %source, i64 %largest) {
  %result = call i64 @up_to(ptr %source, i64 %largest, i1 true)
  ret i64 %result
}

define internal i64 @own_binomial(ptr %source, double %p, i64 %n) {
  %cache = alloca [32 x i64]  ; room for NumPy's binomial_t, which says that it holds nothing
  store i64 0, ptr %cache
  %result = call i64 @random_binomial(ptr %source, double %p, i64 %n, ptr %cache)
  ret i64 %result
}

; The older streams. They are here so that they round as the C library does.

define internal double @own_exponential(ptr %source) {
  %uniform = call double @random_standard_uniform(ptr %source)
  %rest = fsub double 1.0, %uniform
  %logarithm = call double @log(double %rest)
  %result = fneg double %logarithm
  ret double %result
}

; Normals come in pairs. One is given now, and the other is kept in the state.
define internal double @from_pair(ptr %source, ptr %make_pair) {
  %state = load ptr, ptr %source
  %flag_at = getelementptr i64, ptr %state, i64 1
  %spare_at = getelementptr i64, ptr %state, i64 2
  %flag = load i64, ptr %flag_at
  %flipped = xor i64 %flag, 1
  store i64 %flipped, ptr %flag_at
  %has_spare = icmp ne i64 %flag, 0
  br i1 %has_spare, label %spare, label %fresh
spare:
  %kept = load double, ptr %spare_at
  store double 0.0, ptr %spare_at
  ret double %kept
fresh:
  %first = call double %make_pair(ptr %source, ptr %spare_at)
  ret double %first
}

define internal double @polar_pair(ptr %source, ptr %spare_at) {
entry:
  br label %try
try:
  %u = call double @random_standard_uniform(ptr %source)
  %v = call double @random_standard_uniform(ptr %source)
  %u2 = fmul double %u, 2.0
  %v2 = fmul double %v, 2.0
  %x = fsub double %u2, 1.0
  %y = fsub double %v2, 1.0
  %xx = fmul double %x, %x
  %yy = fmul double %y, %y
  %square = fadd double %xx, %yy
  %outside = fcmp oge double %square, 1.0
  %central = fcmp oeq double %square, 0.0
  %rejected = or i1 %outside, %central
  br i1 %rejected, label %try, label %scale
scale:
  %logarithm = call double @log(double %square)
  %doubled = fmul double %logarithm, -2.0
  %ratio = fdiv double %doubled, %square
  %factor = call double @llvm.sqrt.f64(double %ratio)
  %second = fmul double %factor, %x
  store double %second, ptr %spare_at
  %first = fmul double %factor, %y
  ret double %first
}

define internal double @angle_pair(ptr %source, ptr %spare_at) {
  %u = call double @random_standard_uniform(ptr %source)
  %angle = fmul double %u, 0x401921FB54442D18  ; 2 pi
  %energy = call double @own_exponential(ptr %source)
  %square = fmul double %energy, 2.0
  %radius = call double @llvm.sqrt.f64(double %square)
  %sine = call double @sin(double %angle)
  %cosine = call double @cos(double %angle)
  %second = fmul double %sine, %radius
  store double %second, ptr %spare_at
  %first = fmul double %cosine, %radius
  ret double %first
}

define internal double @own_polar(ptr %source) {
  %result = call double @from_pair(ptr %source, ptr @polar_pair)
  ret double %result
}

define internal double @own_box_muller(ptr %source) {
  %result = call double @from_pair(ptr %source, ptr @angle_pair)
  ret double %result
}

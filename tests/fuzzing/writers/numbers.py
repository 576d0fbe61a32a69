"""Writes arithmetic on scalars of every type, and calls it with the values at their edges."""

import random

from fuzzing.samples import Inputs, Sample, Unfit
from fuzzing.writers.conditioning import judgeable
from fuzzing.writers.grammar import Grammar, parse

HEADER = """\
import math
import numpy as np

def edge(draw, kind):
    low, high = int(np.iinfo(kind).min), int(np.iinfo(kind).max)
    near_zero = [max(low, -1), max(low, -7), *range(8)]
    return kind(draw.among([low, high, high - 1, high // 2 + 1, *near_zero]))

def arguments(draw):
    x, y = (6 * draw.floats(2)).tolist()
    z = draw.among([0.0, -0.0, 0.5, -2.5, 1.0, 3.0, -1.0{}])
    f, i, j = np.{}(y / 2), edge(draw, np.{}), edge(draw, np.{})
    return x, y, f, z, draw.int(-9, 10), draw.int(0, 6), x > 0, i, j

def program(x, y, f, z, m, n, t, i, j):
"""
INTEGERS = ["int8", "int16", "int32", "int64", "int64", "uint8", "uint16", "uint32", "uint64"]
RULES = parse("""
int:
    m | n | i | j | i | j | t | 0 | 1 | 2 | -1 | 3 | 8 | -4 | 127
    ($int $operator $int) | ($int $operator $int) | ($int $bitwise $int) | (-$int) | (~$int)
    abs($int) | ($int << n) | ($int >> n) | ($int ** 2) | ($int ** (n % 3)) | np.$integer($int)
    $rounding($float) | $test | divmod($int, $int)[0] | np.$on_ints($int, $int) | np.sign($int)
    math.gcd(m, $int) | math.isqrt(abs($int)) | min(m, n) | (m if $test else n) | (m or n)
    np.clip($int, $int, $int) | (np.where($test, n, $int) * 1) | len(range(m, $int % 9, n - 3))
operator:
    + | - | * | // | %
bitwise:
    & | ^ | & ~
integer:
    int8 | int32 | int64 | uint8 | uint32 | uint64
rounding:
    int | round | math.floor | math.ceil | math.trunc
on_ints:
    minimum | maximum | fmod | gcd | lcm | floor_divide | remainder | bitwise_or
    | left_shift | right_shift
float:
    x | y | f | z | x | y | 0.5 | 2.0 | -1.0 | 0.0 | 1.0
    ($float $operator $any) | ($any $operator $float) | ($any / $any) | (-$float) | abs($float)
    math.$unary($any) | np.$ufunc($float) | math.$binary($any, $any) | np.$on_floats($float, $any)
    ($float ** $exponent) | (abs($float) ** $float) | float($any) | np.float64($any) | min(x, z)
    max(z, y) | (x if $test else z) | math.modf($float)[0] | math.ldexp($float, m) | round(x, 2)
    np.clip($float, $any, $any) | (np.where($test, $float, $any) * 1) | divmod($float, $any)[1]
exponent:
    2 | 3 | -1 | 0 | 1 | 0.5 | 1.5 | -2 | n | m | 2.0
unary:
    sin | cos | tan | exp | expm1 | log | log1p | log2 | log10 | sqrt | cbrt | tanh | sinh | cosh
    | asin | acos | atan | asinh | acosh | atanh | erf | erfc | fabs | exp2 | lgamma | gamma
ufunc:
    sin | exp | log | sqrt | tanh | floor | ceil | rint | trunc | sign | square | reciprocal | sinc
binary:
    atan2 | hypot | copysign | fmod | pow | remainder
on_floats:
    minimum | maximum | fmin | fmax | fmod | hypot | logaddexp | heaviside | arctan2 | power
    | copysign
any:
    $int | $float
test:
    t | ($any $comparison $any) | ($int $comparison $int)
    (not $any) | bool($any) | bool($any < $any <= $any) | bool($test and $test)
    | bool($test or $test)
    math.isnan($float) | np.isfinite($float) | ($int in (1, m, 3)) | ($int in range(m, n))
comparison:
    < | <= | == | != | > | >=
""")
CALLS = 16
NAMES = ("x", "y", "f", "z", "m", "n", "t", "i", "j")


def draw(seed):
    rng = random.Random(seed)
    grammar, single, smooth = Grammar(rng, RULES), rng.random() < 0.25, rng.random() < 0.4
    header = HEADER.format(
        "" if smooth else ", math.inf, -math.inf, math.nan",
        "float32" if single else "float64",
        *rng.choices(INTEGERS, k=2),
    )
    module = Sample(seed, header + "    pass").load()
    drawn = (module.arguments(Inputs(seed, call)) for call in range(CALLS))
    calls = [vars(module) | dict(zip(NAMES, args, strict=True)) for args in drawn]
    kept = []
    for _ in range(100):
        text = grammar.expand("$float" if smooth else rng.choice(["$int", "$float", "$test"]), 4)
        try:
            left = judgeable(text, calls, single, smooth)
        except Unfit:
            continue
        if len(left) >= 10:
            calls, kept = left, [*kept, text]
        if len(kept) == (3 if smooth else 6):
            break
    lines = [f"    out{k} = {text}\n" for k, text in enumerate(kept)]
    names = ", ".join(f"out{k}" for k in range(len(kept)))
    if smooth:
        lines.append(f"    out = np.array([x, {names}], np.float64)\n    return np.sum(out), out\n")
    else:
        lines.append(f"    return 0, {names}\n")
    source = header + "".join(lines)
    sample = Sample(seed, source, wrt=(0, 1), calls=CALLS, single=single, typed=True)
    return sample.varied(**{"vjp": 2, "jvp": 1, "hvp": 1} if smooth else {"jit": 1})

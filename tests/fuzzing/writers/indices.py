"""Writes loop nests with awkward bounds and indices, which may race or run out of range."""

import random

from fuzzing.samples import DERIVATIVES, Sample
from fuzzing.writers.contexts import sometimes_within
from fuzzing.writers.grammar import Grammar, parse

RULES = parse("""
arguments:
    x, y = draw.floats(size)$single, draw.floats(size + draw.among([0, 0, 3, -1]))$single; $others
others:
    $grid; z = $overlapping; w = draw.ints(draw.int(-3, 1), max(n, 1), size).astype($integer)
grid:
    A = draw.floats(size, size + 5) | A = draw.floats(size + 5, size + 5).T
    | A = draw.floats(size, 4)
overlapping:
    draw.floats(size) | draw.floats(size) | draw.floats(2 * size)[::-2] | y | y[1:] | y[::-1]
integer:
    np.int64 | np.int64 | np.int32 | np.int8
small:
    1 | 1 | 2 | 3 | k
bound:
    n | n | n - 1 | len(x) | len(x) - 2 | k | 3 | n // 2 | min(n, len(y)) | n + k | w[0]
trips:
    $bound | $bound | $small, $bound | k, $bound, 2 | $bound - 1, -1, -1 | -2, $bound | n, k, -3
inner_trips:
    $trips | $trips | i | i + 1, $bound | i - 1, i + 2 | w[i] | max(0, i - k), i | w[i], w[i + 1]
counter:
    i | i | j
index:
    $counter | $counter | $counter + $small | $counter - $small | $small
    n - 1 - $counter | 2 * $counter | i + j | i - j | i * k + j | -$counter | w[$index] | m
    ($index) % len(x) | ($index) // 2 | min($index, n - 1) | max($index, 0) | abs($index) | i ^ 1
    ($index if $test else $index) | ($index) % 3 | ($index) & 3 | ($index) >> 1 | ($index) % (k + 1)
test:
    $index < $index | $index >= $small | $counter % 2 == 0 | $index != $index | x[i] > 0.2137
    0 <= $index < len(x) | ($test and $test) | ($test or $test) | $index == $index
vector:
    x | y | z | x | y
    $vector[1:] | $vector[::-1] | A[$index] | A[:, $index] | $vector[k:] | $vector[::2]
element:
    $vector[$index] | $vector[$index] | A[$index, $index]
value:
    $element | $element * $element | a * $element | 0.25 * $counter
    math.sin($value) | ($value + $value) / 2 | $value * $element | np.sum($vector[i:i + $small])
update:
    $element = $value | $element += 0.3 * $value | total += $value | $vector[i] = $value
    $element *= math.cos($value) | total = max(total, $value) | $vector[i] -= 0.3 * $value
    counts[$index] += $index | counts[$index] = max(counts[$index], $index)
    | m += max(-99, min($index, 99))
    $vector[$index:$index] = $value | y[j] = 0.5 * y[j] + math.sin($value) | $serial
serial:
    m += 1 | m = $index | w[$index] = $index | x, y = y, x | a = math.sin(a + $value)
    if $test: {break} | if $test: {continue} | assert $test or $test | if $test: {return total, z}
inner:
    $update | $update | $update; $update | if $test: {$update} | if $test: {$update} else: {$update}
outer:
    j = 1; $inner | $nest | $nest | j = 0; $inner; $nest | $nest; j = i; $inner
nest:
    for j in range($inner_trips): {$inner} | for j in $loop($trips): {$inner}
loops:
    $top | $top | $top; $top | for step in range(k + 1): {$top; $between}
between:
    x, y = y, x | $top | n -= 1 | a = math.cos(a * x[0])
top:
    for i in $loop($trips): {$outer}
loop:
    range
result:
    x | y | z | A[0]
""")
PARALLEL = parse("""
loop:
    prange | prange | range
serial:
    if $test: {continue} | total -= $value
""")
PROGRAM = """
import math; import numpy as np; from retrograd import prange
def arguments(draw): {
    n = draw.among([0, 1, 2, 3, 5, 8, 13, 21]); size = draw.among([n + 2, 2 * n + 6, 3 * n + 9])
    $arguments; return x, A, draw.float(), y, z, w, np.zeros(size, int), n, draw.int(0, 4)
}
def program(x, A, a, y, z, w, counts, n, k): {
    total = 0.0; m = 0; $loops; return total + a * y[0] * z[-1] + A[1, 1] + m, $result
}
"""


def draw(seed):
    rng = random.Random(seed)
    parallel, single = rng.random() < 0.5, rng.random() < 0.2
    rules = RULES | (PARALLEL if parallel else {})
    rules |= {"single": [[".astype(np.float32)" * single]]}
    source = Grammar(rng, rules).source(PROGRAM, rng.choice([2, 3, 3]))
    wrt = tuple(k for k in range(3) if rng.random() < 0.7) or (0,)
    sample = Sample(seed, source, wrt=wrt, calls=10, single=single, orderly=not parallel)
    return sometimes_within(sample.varied(jit=12, **DERIVATIVES))

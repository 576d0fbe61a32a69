"""Writes loops whose trips are apart and take their own paths, so that they may run in lockstep."""

import random
from dataclasses import replace

from fuzzing.samples import DERIVATIVES, Sample
from fuzzing.writers.contexts import sometimes_within
from fuzzing.writers.grammar import Grammar, parse

RULES = parse("""
arguments:
    n, m = draw.among([1, 7, 8, 9, 16, 21]), draw.int(2, 6); $arrays
arrays:
    x, A, table = $members, $rows, draw.floats(m); w = draw.ints(0, m + $excess, n)$narrow
members:
    draw.floats(n) | draw.floats(n) | draw.floats(2 * n)[::-2]
rows:
    draw.floats(n, m) | draw.floats(n, m) | draw.floats(m, n).T
excess:
    0 | 0 | 0 | 0 | draw.among([0, 0, 1])
narrow:
    .copy() | .astype(np.int32) | .astype(np.uint8)
column:
    j | j | 0 | -1 | w[i] | j - 1 | (j + 1) % m | c % m | (i + j) % m | min(c, m - 1)
    int(abs(math.sin(u)) * m) | ($column if $test else $column)
own:
    u | v | u | v | A[i, $column] | own[$column] | y[i] | pair[c % 2] | pair[0]
element:
    $own | $own | x[i] | table[$column] | x[i - 1] | x[w[i] % n] | x[n - 1 - i] | a | 0.37
value:
    $element | $element * $element | 0.1 * c
    math.$function($value) | ($value + $value) / 2 | $value * $element | max($value, $value - 0.013)
    ($value if $test else $value) | abs($value + 0.013) | $value / (2 + $element ** 2)
    (1.5 + math.sin($value)) ** math.cos($element) | math.sqrt(1 + $element ** 2)
    math.log(2 + math.sin($value)) | math.atan2($value, 1.5) | min($value, 0.4173) | np.sum(own) / m
    (math.sqrt(u) if u > 0.2137 else $value) | ($element + 0.013) % 0.37 | relax($value, w[i])
function:
    sin | cos | tanh | atan | erf | asinh
test:
    $element > 0.2137 | $element < -0.1137 | w[i] > j | i % 3 == 0 | k > 1 | c > 1 | flag
    $value < 0.4173 | ($test and $test) | ($test or $test) | not $test
simple:
    $own = math.sin($value) | $own += 0.3 * math.sin($value) | $own *= math.cos($value) | c += 1
    | u, v = v, u | flag = $test | $shared | $shared | c = int(w[i]) | own[:] = np.sin(own * u)
shared:
    total += 0.1 * $value | sums[$column] += 0.1 * $value | best = max(best, $value) | count += c
trips:
    m | m | 1, m | m - 1, -1, -1 | w[i] | k % m | i % m | w[i], m | 2 | 0, m, 2
statement:
    $simple
    $simple | if $test: {$block} | if $test: {$block} else: {$block}
    for j in range($trips): {$trip} | for j in range($trips): {$trip}
    while fuel < 5 and $test:  # keep{fuel += 1  # keep; $trip}
    for j in range(m): {$row}; u = math.sin(u) | for j in range(m): {$row; $row}; v = math.cos(v)
    for j in range(m): {$trip} else: {$simple} | assert u < 0.97 or $test
row:
    u += 0.3 * A[i, j] * table[j] | v += 0.1 * u * A[i, j] | A[i, j] *= v | sums[j] += u * A[i, j]
block:
    $statement | $statement; $statement
trip:
    $block | $block; $simple | $simple; if $test: {$jump}; $block
jump:
    break | continue
start:
    u = x[i]; v = a; j = c = fuel = 0; flag = u > 0.013; own = $scratch; pair = np.array([u, a])
scratch:
    np.zeros(m) | A[i].copy() | table * u | A[i] | np.ones(m)
loop:
    prange(n) | prange(n) | range(n) | range(n) | prange(1, n) | range(n - 1, -1, -1)
member:
    $start; $statement; $statement; $finish | $start; $statement; if $test: {continue}; $finish
finish:
    y[i] += u * v + own[-1] | total += u * math.cos(v) + pair[1] | y[i] = u; $shared
""")
PROGRAM = """
import math
import numpy as np
from retrograd import prange
def relax(e, steps): {for _ in range(steps): {e = math.cos(e); if e > 0.9137: {return e}}; return e}
def arguments(draw): {$arguments; return x, A, table, draw.float(), draw.int(0, 4), w}
def program(x, A, table, a, k, w): {
    n, m = A.shape; y, sums = np.zeros(n), np.zeros(m); total, best, count = 0.0, -1.0, 0
    for i in $loop: {$member}
    return total + best + 0.01 * count + np.sum(np.sin(y)) + np.sum(np.sin(sums + A[-1])), y
}
"""


def draw(seed):
    rng = random.Random(seed)
    wrt = tuple(k for k in range(4) if rng.random() < 0.7) or (0,)
    sample = Sample(seed, "", wrt=wrt, calls=4, orderly=True).varied(jit=8, **DERIVATIVES)
    source = Grammar(rng, RULES).source(PROGRAM, 2 if sample.costly else rng.choice([3, 3, 4]))
    moved = {*sample.thresholds, *rng.choice([["lockstep"], ["lockstep", "rows"]] * 2 + [[]])}
    orderly = "prange(" not in source
    sample = replace(sample, source=source, thresholds=tuple(sorted(moved)), orderly=orderly)
    return sometimes_within(sample)

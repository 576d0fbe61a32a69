"""Writes runs of whole-array statements on one grid, which read and overwrite each other's results.

Their loops may be fused, exchanged, and split at their boundaries.
"""

import random
from dataclasses import replace

from fuzzing.samples import DERIVATIVES, Sample
from fuzzing.writers.contexts import sometimes_within
from fuzzing.writers.grammar import Grammar, parse

# A `field` has the grid's shape, and an `inner` lacks two of its rows.
RULES = parse("""
arguments:
    n, m = $extent, $extent; u, v = $grid, $grid; f = $other; row = draw.floats($breadth)
extent:
    draw.int(3, 8) | draw.int(3, 8) | 4 | draw.int(17, 22)
grid:
    draw.floats(n, m) | draw.floats(n, m) | draw.floats(m, n).T | draw.floats(n, m)[::-1]
other:
    draw.floats(n, m) | draw.floats(n, m) | draw.floats(n, 1) | draw.floats(draw.among([1, n]), m)
breadth:
    m | m | draw.among([1, m])
name:
    u | v | p | q
field:
    $name | $name | $name | $name[::-1] | $name[:, ::-1]
    np.sin($field) | ($field + $term) / 2 | $field * $term | np.roll($field, $shift, $axis)
    np.where($field > 0.2137, $term, $term) | np.maximum($field, $term - 0.013) | blend($field, p)
    ($field - ($field).$reducer(axis=$axis, keepdims=True)) | 0.3 * np.cumsum($field, $axis)
    $name[w] | smoothed($field) | ($field).copy() | $field / (1 + np.sum($field ** 2))
    np.concatenate(($name[:1], $inner, $name[-1:])) | np.tanh($field @ ($name.T @ $name))
    np.pad($inner, ((1, 1), (0, 0))) | (np.roll($name, 1, $axis) - np.roll($name, -1, $axis)) / 2
term:
    $field | $field | f | row | a | total | $name[$line] | $name[:, :1] | $name[1, 2] | 0.37
reducer:
    mean | max | sum
shift:
    1 | -1 | 2 | k
axis:
    0 | 1
line:
    0 | -1 | k | 1
rows:
    1:-1 | 1:-1 | 2: | :-2
inner:
    $name[$rows]
    ($inner - $inner) / 2 | $inner * $inner | np.tanh($inner) | ($field)[$rows] | $inner * row
statement:
    $name = $field | $name = $field | $name[:] = $field | $name $update 0.3 * $field
    | $name[$rows] = $inner | $name[$rows] $update 0.3 * $inner | u, v = v, u | p, u = u, $field
    | $name[$line] = $name[$line] | $name[:, 0] = $name[:, -2] | total += 0.01 * np.sum($field)
    | $name[$field > 0.2137] = a | mask = $field > 0.1137; $name[mask] *= np.cos($name[mask])
    | a = np.cos(np.$reducer($field)) | row = np.mean($field, axis=0) | damp($name, $field)
    | np.multiply($field, $term, out=$name) | $nest | $nest | $name[1, 2] = total
update:
    += | -= | *=
nest:
    for i in $loop(1, n - 1): {for j in range(m): {$cell}}
    | for j in $loop(m): {for i in range(1, n - 1): {$cell}}
    | for i in $loop(n - 1): {for j in range(m): {$cell}}
loop:
    range | range | prange
cell:
    r[i, j] = $neighbour * $neighbour | r[i, j] += 0.3 * math.sin($neighbour - $neighbour)
    | total += 0.01 * $neighbour * $neighbour | $name[i, j] *= math.cos(r[i - 1, j])
    | if $name[i, j] > 0.2137: {r[i, j] = $neighbour} else: {r[i, j] -= a * $neighbour}
neighbour:
    $name[i, j] | $name[i + 1, j] | $name[i - 1, j] | $name[i, (j + 1) % m] | $name[i, j - 1]
    | $name[(i + k) % n, (j - 1) % m] | $name[i, min(j + 1, m - 1)] | r[i, j]
run:
    $statement; $statement | $statement; $statement; $statement
body:
    $run | $run; $statement | for _ in range(k + 1): {$run} | $statement; if k: {$run}
    | for _ in range(k + 1): {$run; u = np.tanh(u + r)}; $statement
""")
PROGRAM = """
import math
import numpy as np
from retrograd import prange
def blend(s, t): {d = s - t; return s - 0.3 * d * np.cos(d)}
def smoothed(s): {t = s.copy(); t[1:-1] = (s[2:] + s[:-2]) / 2; return t}
def damp(s, t): {s *= np.cos(t); s[0] = t[-1]}
def arguments(draw): {
    $arguments; return u, v, f, row, draw.float(), draw.int(0, 3), draw.ints(0, n, n)
}
def program(u, v, f, row, a, k, w): {
    n, m = u.shape; total = 0.0; p = u * v; q = np.sin(v + f); r = np.zeros((n, m)); $body
    return total + np.mean(np.sin($name + r)) + np.mean($name * row), $name
}
"""


def draw(seed):
    rng = random.Random(seed)
    wrt = tuple(k for k in range(5) if rng.random() < 0.7) or (0,)
    sample = Sample(seed, "", wrt=wrt, calls=3).varied(jit=14, **DERIVATIVES)
    source = Grammar(rng, RULES).source(PROGRAM, 1 if sample.costly else rng.choice([2, 2, 3]))
    return sometimes_within(replace(sample, source=source))

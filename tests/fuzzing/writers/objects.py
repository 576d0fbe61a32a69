"""Writes programs that pass small arrays, dataclasses, tuples and closures around.

Every name has one type and is always assigned, but any two of one type may be the same object.
"""

import random
from dataclasses import replace

from fuzzing.samples import DERIVATIVES, Sample
from fuzzing.writers.contexts import sometimes_within
from fuzzing.writers.grammar import Grammar, parse

HEADER = """\
import dataclasses, functools, math, typing
import numpy as np
from retrograd import custom_jvp, custom_vjp, prange

@dataclasses.dataclass
class Body:
    pos: np.ndarray
    vel: np.ndarray
    mass: float
    def kick(self, force):
        self.vel += 0.1 * force
        self.mass = math.cos(self.mass)
    @property
    def energy(self):
        return math.tanh(self.mass * (self.vel @ self.vel))

@dataclasses.dataclass(frozen=True)
class Link:
    first: Body
    second: Body

class Pair(typing.NamedTuple):
    weight: float
    vector: np.ndarray

@custom_jvp
def soften(e, scale):
    return math.tanh(e) * scale
soften.defjvps(lambda t, _, e, s: t * s / math.cosh(e) ** 2, lambda t, _, e, s: t * math.tanh(e))

@custom_vjp
def turn(v):
    return np.sin(v[::-1])
turn.defvjp(lambda v: (turn(v), np.cos(v)), lambda slopes, seed: (slopes * seed[::-1],))

def spoil(v):
    v[1] = math.cos(v[0] + v[1])
    return v

def nudge(body):
    body.mass, body.pos, body.vel = math.sin(body.mass + 1), body.vel, body.pos
    return body

def arguments(draw):
    n = draw.int(2, 8)
    given = Body(draw.floats(3), draw.floats(3), draw.float())
    levels = [draw.float(), 0.5]
    return draw.floats(n, 3), draw.floats(n), draw.float(), draw.int(0, 4), given, levels
"""
RULES = parse("""
axis:
    0 | 1 | 2 | -1 | k % 3 | i % 3
row:
    i | i | 0 | -1 | i - 1 | k % n
scalar:
    a | b | c
name:
    p | q | r
body:
    s | t
    nudge($body) | link.first | link.second | (s if $test else t) | (s, t)[i % 2]
place:
    $scalar | $scalar | $name[$axis] | x[$row] | P[$row, $axis]
    $stored[$axis] | $body.mass | M[$axis, $axis] | levels[i % 2] | $body.mass
stored:
    $name | $name | P[$row]
    $body.pos | $body.vel | M[$axis] | M[:, $axis] | pair.vector | $name[::-1] | both[i % 2]
    ($stored if $test else $stored) | spoil($stored) | (q := $stored) | $perhaps
perhaps:
    (u if held else p) | (w.pos if held else q) | (u if held else r) | u
number:
    $place | $place | 0.37 | a
    $number * $number | math.sin($number + $number) | math.tanh($vector @ $vector) | $body.energy
    pair.weight | max($number, $number - 0.013) | ($number if $test else $number) | pair[0]
    0.3 * np.sum($vector) | math.cos(np.linalg.norm($vector + 2.0)) | np.max($vector)
    sum(math.sin(e) for e in $vector) | math.sin(np.linalg.det($matrix)) | ($number, b, c)[$axis]
    (lambda e: e * $number)($number) | math.sin(np.trace($matrix)) | (c := math.sin($number))
    np.sum(np.sin(grown)) | grown[-1] | spoil($stored)[1]
    soften($number, $number) | dict(u=$number, v=b)['u'] | math.hypot(2.0, *$vector)
    functools.reduce(lambda d, e: math.sin(d) * e, $vector, $number) | math.atan2($number, 1.5)
vector:
    $stored | $stored | np.zeros(3)
    np.sin($vector) | $vector * $number | 0.5 * ($vector + $vector) | np.cross($vector, $vector)
    np.array([$number, $number, $number]) | $stored.copy() | np.tanh($matrix @ $vector)
    np.where($vector > 0.213, $vector, $number) | np.full(3, $number) | $vector * $vector
    turn($vector) | np.array([e * $number for e in (a, b, c)]) | np.roll($vector, i)
    np.linalg.solve(np.sin($matrix) + 4 * np.eye(3), $vector) | np.mean(P, axis=0)
matrix:
    M | M.T
    np.outer($vector, $vector) | np.sin($matrix @ $matrix) | np.stack(($vector, $vector, $vector))
test:
    i % 2 == 0 | k > 1 | $place > 0.2137 | i < k
    $number < 0.4173 | ($test and $test) | ($test or $test) | not $test
simple:
    $place = math.sin($number) | $place += 0.3 * $number | $name = $vector | $name = $stored
    $place *= math.cos($number) | $stored[:] = $vector | $name += 0.3 * $vector | p, q = q, p
    p, q, r = q, r, $vector | $stored[1:] = $stored[:-1] | $name *= np.cos($vector) | s, t = t, s
    $body.pos = $vector | $body.vel = $stored | $body.kick($vector) | P[$row] = $vector
    s = Body($vector, $vector, $number) | t = $body | link = Link($body, $body) | M = $matrix
    s.pos, t.vel = t.vel, s.pos | t = dataclasses.replace($body, mass=$number) | M[:] = $matrix
    pair = Pair($number, $vector) | b, r = pair | both = $stored, $vector | p, q = both
    a, b, c = $vector | $place, $place = $number, $number | P[$row] -= 0.2 * $vector
    $call | $call | u = $vector; w = $body; held = True
    u = $stored; w = Body(p, u, a); held = True
    grown = np.append(grown[-4:], $number) | grown = $stored | grown = grown[::2] | grown = x
    grown[0] = $number | grown = np.sin(grown) * $number | $body.vel += $vector
call:
    b, $name = helper($stored, $vector, $body, $number, P, x, k, levels) | $place = inner($number)
statement:
    $simple
    $simple | if $test: {$block} | if $test: {$block} else: {$block} | for i in range(n): {$trip}
    for i in range(k % n): {$trip} | for i in range(2): {$trip} | for r in P: {$trip}
    for i, b in enumerate(x): {$trip} | for q, c in zip(P, reversed(x)): {$trip}
    for t in (s, link.second): {$trip} | for i in range(n - 1, -1, -1): {$trip} else: {$simple}
    while fuel < 5 and $test:  # keep{fuel += 1  # keep; $trip} | if $test: {$simple; $exit}
    for j in prange(n): {d = np.sin(P[j] * $number); x[j] += 0.1 * d[$axis] * d[0]}
    for j in prange(n): {$sharing} | for j in prange(n): {$sharing; $sharing}
sharing:
    $stored[:] += 0.1 * np.sin(P[j]) | $body.mass += 0.1 * x[j] * a
    | b += 0.2 * math.sin(P[j] @ $name)
    | P[j] = np.tanh(M @ P[j]) | $name += 0.1 * np.cross(P[j], M[0]) | c = max(c, x[j] * $name[0])
    | M += 0.1 * np.outer(P[j], $name) | x[j] = Body(P[j], $name * x[j], a).energy
block:
    $statement | $statement; $statement
trip:
    $block | $block; $simple | $simple; if $test: {$jump}; $block
jump:
    break | continue
exit:
    return math.sin($number), $vector
start:
    c = 0.3; i = fuel = 0; n = len(x); M = np.outer(p, q); link = Link(s, t); $bundles; $optional
optional:
    grown = x[:2]; held = False; if k > 5: {u = p; w = s}
bundles:
    pair = Pair(a, r); both = p, q | pair = Pair(b, p); both = r, r
end:
    return a * b + c + $place * $place + grown[0] + p[0] * q[1] + p[2] * r[0], $stored
""")
PROGRAM = """
def program(P, x, a, k, given, levels): {
    b = 0.5 * a; p = np.sin(P[0]); q = np.array([a, x[0], 0.4]); r = $initial
    s = Body(np.cos(p), P[-1].copy(), a); t = $other; $start
    $closure; $statement; $statement; $end
}
"""
HELPER = """
def helper(p, q, s, a, P, x, k, levels): {
    b = 0.2; r = np.cos(q); t = Body(p, r, a); $start; $block; $recursion; $end
}
"""
OWN_RULES = parse("""
initial:
    np.zeros(3) | P[1] | p | np.ones(3)
other:
    given | Body(q, np.zeros(3), 0.4) | Body(q, np.zeros(3), 0.4) | s
closure:
    def inner(e): {$stored[$axis] *= math.cos(e); return e * $place}
    def inner(e): {nonlocal b, q; b = math.sin(b + e); q = $stored; return $place}
recursion:
    pass | pass | if k > 1: {b, r = helper(q, $stored, $body, b, P, x, k - 1, levels)}
""")


def draw(seed):
    rng = random.Random(seed)
    wrt = tuple(k for k in range(3) if rng.random() < 0.7) or (0,)
    checks = DERIVATIVES | {"jit": 10, "nested": 0}  # that one cannot pass a dataclass
    sample = Sample(seed, "", wrt=wrt, calls=4).varied(**checks)
    depth = 2 if sample.costly else rng.choice([2, 3, 3, 4])
    source = Grammar(rng, RULES | OWN_RULES).source(PROGRAM, depth)
    if "helper(" in source:
        no_calls = {"call": [["$place = $number"]]}
        source = Grammar(rng, RULES | OWN_RULES | no_calls).source(HELPER, 2) + source
    return sometimes_within(replace(sample, source=HEADER + source))

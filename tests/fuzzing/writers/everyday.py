"""Writes programs of classes, containers, exceptions and generators, which print as they go."""

import random
from dataclasses import replace

from fuzzing.samples import DERIVATIVES, Sample
from fuzzing.writers.contexts import sometimes_within
from fuzzing.writers.grammar import Grammar, parse

HEADER = """\
import copy
import math
from collections import defaultdict, deque
import numpy as np

class Stop(Exception):
    pass

class Cell:
    def __init__(self, value):
        self.value, self.past, self.last = value, [], None
    def push(self, value):
        self.past.append(self.value)
        self.value = self.last = math.sin(value)
        return self.value
    @property
    def square(self):
        return self.value * self.value

class Loud(Cell):
    def push(self, value):
        print(f"push {len(self.past)}")
        if value > 0.8:
            raise Stop("too large")
        return 2 * super().push(value)

def positives(x):
    for value in x:
        if value > 0:
            yield value

def arguments(draw):
    return draw.floats(5), draw.int(0, 4)
"""
# Nothing escapes from it, so that every `finally` runs and every call has a derivative.
PROGRAM = """
def program(x, n): {
    a = x[0]; v = np.sin(x[:3]); cell = Cell(x[1]); loud = Loud(x[2]); items = [x[3]]
    table = $table; window = deque([x[1]], 3); rows = $rows
    try: {$block; $block}
    except (Stop, LookupError): {print('stopped')}
    print(n, len(items), sorted(table), len(cell.past), len(rows))
    a += cell.value * loud.value + sum(items) + sum(table.values()) + sum(window)
    return a + sum(row[0] * row[1] for row in rows), v.copy()
}
"""
RULES = parse("""
table:
    dict([(0, x[0])]) | dict() | defaultdict(float)
rows:
    [v] | [v * 2, np.cos(v)] | [v * e for e in x] | [np.ones(3)] * 2
number:
    a | x[n] | items[-1] | items[n] | items.pop() | table[n] | table.get(n, a) | window[0]
    | cell.push(a) | loud.push(x[n]) | (cell.last or 0.5) | cell.square | rows[n][1] | v[2]
    | sum(e * a for e in loud.past) | max(items, default=a) | copy.deepcopy(cell).push(a)
vector:
    v | v * a | np.sin(rows[-1]) | rows[0] | rows[n] | rows.pop() | v + rows[0] | x[1:4].copy()
simple:
    a = math.sin($number * $number) | a += $number | n = (n + 2) % 5 | cell.value = $number
    | items.append($number) | items.insert(n, $number) | items.sort() | items[n:] = [$number]
    | items = [e * a for e in items if e > -0.5] | table[n] = $number | table.pop(n, None)
    | window.appendleft($number) | if $number > 0.6: {raise Stop('enough')}
    | print('at', n, len(items)) | print('a is %.2f' % (a + 9))
    | v = $vector | v *= 0.9 | rows.append($vector) | rows[n] = $vector | rows[-1] += $vector
    | rows[0][1] = $number | rows.reverse() | rows = [row * a for row in rows]
block:
    $simple | $simple; $simple
    $block; $block | if $number > 0: {$block} | $loop: {$body} | $simple; $block
    | try: {$block}; except $caught: {$block}; $rest
body:
    $block | $block; if a > 0.3: {$jump}
    try: {$body}; except $caught: {$body}; $rest | $block; $body
rest:
    pass | pass | else: {$simple} | finally: {$simple}
loop:
    for _ in range(n) | for a in positives(x) | for a in items[:3] | for v in rows[:2]
jump:
    break | continue | return a, v.copy()
caught:
    Stop | LookupError | (Stop, IndexError, KeyError)
""")


def draw(seed):
    rng = random.Random(seed)
    checks = DERIVATIVES | {"jit": 4, "nested": 0}  # that one bypasses the journal of messages
    sample = Sample(seed, "", wrt=(0,), calls=5).varied(**checks)
    source = Grammar(rng, RULES).source(PROGRAM, 2 if sample.costly else rng.choice([3, 4]))
    return sometimes_within(replace(sample, source=HEADER + source))

"""Writes slice assignments and reductions whose sides overlap, or stretch only at run time."""

import random

from fuzzing.samples import DERIVATIVES, Sample
from fuzzing.writers.contexts import sometimes_within

ROWS = (":", ":", "::-1", "k:k + 1", "k, None")  # each keeps the length of its axis, or makes it 1
SHIFTS = ("1:", ":-1", ":0:-1")
PROGRAM = """\
import numpy as np
def arguments(draw, n={}):
    return draw.floats(n, n), draw.floats(draw.among([1, n]), {}), draw.int(0, n)
def program(a, b, k):
    {}
    return a[0, -1] * a[k, 0], a
"""


def draw(seed):
    rng = random.Random(seed)
    n, lines = rng.choice([3, 5, 6, 9]), [statement(rng) for _ in range(rng.choice([1, 1, 2]))]
    source = PROGRAM.format(n, rng.choice("nn1"), "\n    ".join(lines))
    sample = Sample(seed, source, wrt=rng.choice([(0,), (1,), (0, 1)]), calls=4)
    return sometimes_within(sample.varied(jit=12, **DERIVATIVES))


def view(rng, window):
    name = rng.choice(("a", "a", "a.T", "b"))
    if rng.random() < 0.25:
        return f"{name}[{rng.choice(('k', '0', '-1'))}, {rng.choice(window[1])}]"
    return f"{name}[{rng.choice(window[0])}, {rng.choice(window[1])}]"


def expression(rng, window, depth):
    if depth == 0:
        return view(rng, window)
    x, y = (expression(rng, window, rng.randrange(depth)) for _ in range(2))
    reduction = (
        f"np.{rng.choice(('sum', 'max', 'mean'))}({y}, {rng.choice((0, -1))}, keepdims=True)"
    )
    forms = f"({x} + {y})", f"{x} * {y}", f"np.where({x} > 0, {y}, 0.5)", f"({x} - {reduction})"
    return rng.choice(forms)


def statement(rng):
    window = [rng.choice((ROWS, SHIFTS)) for _ in range(2)]
    target = f"{rng.choice(('a', 'a.T'))}[{rng.choice(window[0][:3])}, {rng.choice(window[1][:3])}]"
    return f"{target} {rng.choice(('=', '+=', '*='))} {expression(rng, window, rng.randrange(3))}"

"""Random slice assignments and reductions, with overlap and stretching, against NumPy."""

import random

import numpy as np
import pytest
from checks import wiggle
from differential import agrees, load

ROWS = (":", ":", "::-1", "k:k + 1", "k, None")  # each keeps the length of its axis, or makes it 1
SHIFTS = ("1:", ":-1", ":0:-1")
SHAPES = [((5, 5), (5, 5)), ((5, 5), (1, 5)), ((6, 6), (6, 1)), ((3, 3), (3, 3)), ((1, 1), (1, 1))]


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


@pytest.mark.parametrize("seed", range(25))
def test_random_statements(seed, tmp_path):
    rng = random.Random(seed)
    body = "".join(f"    {statement(rng)}\n" for _ in range(2))
    module = load(tmp_path / "random.py", f"import numpy as np\ndef f(a, b, k):\n{body}")
    calls = [(wiggle(a), wiggle(b, 1.0), rng.randrange(min(a))) for a, b in SHAPES]
    agrees(module.f, *calls, (np.asfortranarray(calls[0][0]), *calls[0][1:]), rtol=1e-9)

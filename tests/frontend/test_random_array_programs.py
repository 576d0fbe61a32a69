"""Random slice assignments and reductions, with overlap and stretching, against NumPy."""

import random

import numpy as np
import pytest
from checks import wiggle
from differential import agrees, load
from fuzzing.writers.slices import statement

SHAPES = [((5, 5), (5, 5)), ((5, 5), (1, 5)), ((6, 6), (6, 1)), ((3, 3), (3, 3)), ((1, 1), (1, 1))]


@pytest.mark.heavy(keep=17)
@pytest.mark.parametrize("seed", range(25))
def test_random_statements(seed, tmp_path):
    rng = random.Random(seed)
    body = "".join(f"    {statement(rng)}\n" for _ in range(2))
    module = load(tmp_path / "random.py", f"import numpy as np\ndef f(a, b, k):\n{body}")
    calls = [(wiggle(a), wiggle(b, 1.0), rng.randrange(min(a))) for a, b in SHAPES]
    agrees(module.f, *calls, (np.asfortranarray(calls[0][0]), *calls[0][1:]), rtol=1e-9)

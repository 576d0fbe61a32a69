"""Random programs of classes, containers and `try` agree with CPython, and print the same."""

from dataclasses import replace

import pytest
from fuzzing.transforms import judge
from fuzzing.writers.everyday import draw


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.heavy(keep=1)
def test_random_program(seed):
    judge(replace(draw(seed), options={"fallback": False}))

"""A few seeds of each family. `make fuzz` tries others, and shrinks what fails."""

from dataclasses import replace

import pytest
from fuzzing.transforms import CHECKS, judge
from fuzzing.writers import loops


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("check", [each for each in CHECKS if each != "inside"])
def test_transforms_agree_with_dual_numbers(check, seed):
    sample = loops.draw(10 * CHECKS.index(check) + seed, **{check: 1})
    print(sample)
    judge(replace(sample, options={}))

"""A few seeds of each family. `make fuzz` tries others, and shrinks what fails."""

from dataclasses import replace

import pytest
from fuzzing import families
from fuzzing.transforms import CHECKS, judge
from fuzzing.writers import loops


@pytest.mark.heavy(keep=5)
@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("check", [each for each in CHECKS if each != "inside"])
def test_transforms_agree_with_dual_numbers(check, seed):
    sample = loops.draw(10 * CHECKS.index(check) + seed, **{check: 1})
    print(sample)
    judge(replace(sample, options={}))


@pytest.mark.heavy(keep=6)
@pytest.mark.parametrize("seed", [0, 1, 3, 4])
@pytest.mark.parametrize("family", ["arrays", "indices", "objects", "numbers"])
def test_other_families_agree_with_cpython_and_differences(family, seed):
    sample = families.draw(family, seed)
    print(sample)
    found = families.outcome(family, sample)
    assert found.verdict == "checked", found.detail

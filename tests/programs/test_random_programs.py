"""A few seeds of each family. `make fuzz` tries others, and shrinks what fails."""

from dataclasses import replace

import pytest
from fuzzing import families
from fuzzing.transforms import CHECKS, judge
from fuzzing.writers import loops


@pytest.mark.heavy(keep=2)
@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("check", [each for each in CHECKS if each != "inside"])
def test_transforms_agree_with_dual_numbers(check, seed):
    sample = loops.draw(10 * CHECKS.index(check) + seed, **{check: 1})
    print(sample)
    judge(replace(sample, options={}))


OTHERS = "arrays indices numbers objects ensembles fields complexes draws library special".split()  # noqa: SIM905


@pytest.mark.heavy(keep=2)
@pytest.mark.parametrize("family", OTHERS)
def test_other_families_agree_with_cpython_and_differences(family):
    """A program may race, or sit on a kink, so two of the first four must be checked."""
    checked = 0
    for seed in range(4):
        sample = families.draw(family, seed)
        found = families.outcome(family, sample)
        assert found.verdict != "failed", f"{sample}\n{found.detail}"
        if (checked := checked + (found.verdict == "checked")) == 2:
            return
    pytest.fail("the others were refused or skipped")

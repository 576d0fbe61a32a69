"""`python tests/random_programs.py FIRST LAST` tries other seeds, and shrinks what fails."""

import pytest
from random_programs import CHECKS, Sample, failure


@pytest.mark.parametrize("seed", range(36))
def test_transforms_agree_with_dual_numbers(seed):
    """Compiling is what takes the time, so the checks take turns."""
    sample = Sample.draw(seed)
    checks = CHECKS if sample.simulation else [each for each in CHECKS if each != "budget"]
    turn = seed // 3 if sample.simulation else seed
    if found := failure(sample, [checks[turn % len(checks)]]):
        check, error = found
        raise AssertionError(f"{check} failed on {sample}") from error

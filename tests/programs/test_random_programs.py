"""`python tests/random_programs.py FIRST LAST` tries other seeds, and shrinks what fails."""

import pytest
from random_programs import Sample, failure


@pytest.mark.parametrize("seed", range(24))
def test_every_transform_agrees_with_dual_numbers(seed):
    sample = Sample.draw(seed)
    if found := failure(sample):
        check, error = found
        raise AssertionError(f"{check} failed on {sample}") from error

"""Random programs of classes, containers and `try` agree with CPython, and print the same."""

import pytest
from everyday_programs import check, source


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.heavy(keep=1)
def test_random_program(seed):
    check(source(seed), seed)

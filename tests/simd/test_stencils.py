"""Stencils whose arrays are new at each step, and whose rows may be one and the same."""

import numpy as np
import pytest
from checks import Case, check_gradient, check_value, wiggle


def periodic(u, shift):
    for _ in range(3):
        around = np.roll(u, 1, 0) + np.roll(u, shift, 0) + np.roll(u, 1, 1) + np.roll(u, -1, 1)
        u = u + 0.1 * u * around
    return np.sum(u * u)


def rolled_in_place(u, shift):
    u = u.copy()
    u[:] = np.roll(np.roll(u, shift, 0), -2, 1) * u
    u[0] += np.roll(u[0] * u[-1], 1)
    return np.sum(np.roll(u, (1, shift), (0, 1)) * np.arange(u.shape[1]))


@pytest.mark.optimised
@pytest.mark.heavy(keep=1)
@pytest.mark.parametrize("f", [periodic, rolled_in_place])
def test_rolls_of_any_number_of_rows(f):
    for rows, shift in (1, -1), (2, -1), (5, 0), (5, -7):
        case = Case(f, lambda rows=rows, shift=shift: (wiggle((rows, 13), rows), shift), (0,))
        check_value(case)
        check_gradient(case)

"""A loop has two versions if only the shapes of a call can say which is faster."""

import numpy as np
import pytest
from checks import Case, check_gradient, wiggle

import retrograd as rg


def kernel(x):
    r = np.sqrt(np.sum((x[:, None] - x) ** 2, axis=2) + 1.0)
    return np.sum(np.exp(-r) * np.sin(r))


@pytest.mark.parametrize("width", [5, 20])
def test_both_versions(width):
    check_gradient(Case(kernel, lambda: (wiggle((11, width)) / 3,), (0,)))


def test_one_is_in_lockstep():
    assert "pack(" in rg.explain(kernel, wiggle((11, 5))).ir


def in_parts(y):
    return np.sum(y[:3] ** 2) * np.sum(np.sin(y[3:6]))


@pytest.mark.heavy
def test_slices_that_turn_out_to_be_cut_short():
    for n in 7, 6, 4, 2, 7:
        check_gradient(Case(in_parts, lambda n=n: (wiggle(n),), (0,)))

"""The derivative of a maximum is that of the term which wins, and needs no tape."""

import numpy as np
import pytest
from checks import Case, agree, check_gradient, check_hvp, wiggle
from snippets import check_derivatives, lines

import retrograd as rg

PROGRAMS = lines(
    """
np.max(A * B, axis=0)
np.min(A * B, axis=1)
t = x[:, None] + S; top = np.max(t, axis=0); top + np.log(np.sum(np.exp(t - top), axis=0))
t = z[:, None] * x; np.sum(t * np.sum(t, axis=0), axis=1)
np.max(x * y) * np.min(T)
np.max(A, axis=0, initial=s)
np.min(T, axis=1)
np.max(x, initial=s + 5)
A * np.exp(-y)
"""
)


@pytest.mark.heavy(keep=3)
@pytest.mark.parametrize("source", PROGRAMS)
def test_against_differences(tmp_path, source):
    check_derivatives(tmp_path, source)


def nearest(points, x):
    best = np.inf
    for p in points:
        best = min(best, np.sum((p - x) ** 4))
    return best


def test_a_search_in_a_loop():
    case = Case(nearest, lambda: (wiggle((7, 6)), wiggle(6, 1.0)), (0, 1))
    check_gradient(case)
    check_hvp(case)


@pytest.mark.parametrize("axis", [0, 1])
def test_a_tie_goes_to_the_first(axis):
    def f(a):
        return np.sum(np.max(a, axis=axis))

    want = np.zeros((6, 6))
    np.moveaxis(want, axis, 0)[0] = 1
    agree(rg.grad(f)(np.ones((6, 6))), want)
    spoilt = wiggle((6, 6))
    spoilt[2, 3] = np.nan
    assert np.isnan(rg.value_and_grad(f)(spoilt)[0])

"""Small programs on which differentiation commonly goes wrong, under every transform."""

import checks
import numpy as np
import pytest
from pitfalls import loops, mutation, numerics, parallel, records, scale

import retrograd as rg

CASES = checks.cases_in(loops, mutation, numerics, parallel, records, scale)
SMOOTH_CASES = [case for case in CASES if case.expect is None]


def for_each(cases):
    return pytest.mark.parametrize("case", cases, ids=lambda case: case.f.__name__)


@pytest.mark.heavy(keep=4)
@for_each(CASES)
def test_first_order(case):
    checks.check_value(case)
    checks.check_gradient(case)
    checks.check_lanes(case)
    checks.check_jvp(case)


@pytest.mark.heavy(keep=8)
@for_each(SMOOTH_CASES)
def test_second_order(case):
    checks.check_hvp(case)


REPOINTING = [records.store_through_reloaded_field, records.store_through_reallocated_field]


def power_pullback(f, rate, steps):
    return rg.vjp(f, records.Buffers(np.ones(1), np.zeros(1)), rate, steps, argnums=1)


@pytest.mark.parametrize("f", REPOINTING)
@pytest.mark.parametrize("width", [1, 2, 3, 4, 8])
def test_every_lane_follows_a_repointed_field(f, width):
    seeds = np.arange(1.0, width + 1)
    for steps in range(1, 7):
        value, pullback = power_pullback(f, 1.1, steps)
        checks.agree(value, 1.1**steps)
        checks.agree(pullback.batched(seeds), seeds * steps * 1.1 ** (steps - 1))


@pytest.mark.parametrize("f", REPOINTING)
def test_the_slope_of_a_fourth_power_in_two_lanes(f):
    _, pullback = power_pullback(f, 1.1, 4)
    checks.agree(pullback.batched(np.array([1.0, 2.0])), [5.324, 10.648])

"""Passes that read memory ahead of a loop must not touch what the program never would."""

import math
from dataclasses import dataclass

import numpy as np
import pytest
from checks import Case, check_gradient, check_value, wiggle

import retrograd as rg


@dataclass
class Bins:
    totals: np.ndarray


def snapshot_of_optional_array(x, wanted, n):
    total = x[0]
    for step in range(n):
        if wanted:
            small = np.zeros(3)
            for k in range(n):
                small[k % 3] += x[k % 3]
        for i in range(n):
            for j in range(n):
                if wanted:
                    total += math.sin(small[(i + j) % 3] * x[0])
        if wanted:
            small[step % 3] = 0.0
    return total


def scatter_into_optional_array(x, wanted, n):
    if wanted:
        small = np.zeros(3)
    total = 0.0
    for i in rg.prange(2000 * n):
        total += math.sin(x[0] * i / 2000) / 2000
        if wanted:
            small[i % 3] += x[1] / 2000
    return total * small[1] if wanted else total


def scatter_into_optional_field(x, wanted, n):
    if wanted:
        bins = Bins(np.zeros(n))
    total = 0.0
    for i in rg.prange(2000 * n):
        total += math.sin(x[0] * i / 2000) / 2000
        if wanted:
            bins.totals[i % n] += x[1] / 2000
    return total * bins.totals[1] if wanted else total


@pytest.mark.heavy(keep=3)
@pytest.mark.parametrize("wanted", [False, True])
@pytest.mark.parametrize(
    "f",
    [
        snapshot_of_optional_array,
        scatter_into_optional_array,
        scatter_into_optional_field,
    ],
)
def test_memory_that_exists_on_one_path_only(f, wanted):
    case = Case(f, lambda: (wiggle(6), wanted, 6), wrt=(0,))
    check_value(case)
    check_gradient(case)


def test_trip_counts_in_an_unassigned_array_raise():
    def f(x, wanted, n):
        if wanted:
            counts = np.zeros(3, np.int64)
            counts[n % 3] = n
        level = x[0]
        for i in range(n):
            for _ in range(counts[i % 3]):
                level = math.sin(level)
        return level

    with pytest.raises(UnboundLocalError):
        rg.grad(f)(np.ones(6), False, 6)


def test_an_invariant_load_of_an_unassigned_array_raises():
    def f(x, wanted, n):
        if wanted:
            small = np.zeros(3)
            small[n % 3] = x[0]
        total = 0.0
        for i in range(n):
            total += small[1] * x[i]
        return total

    with pytest.raises(UnboundLocalError):
        rg.jit(f)(np.ones(6), False, 6)

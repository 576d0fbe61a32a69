"""Each lane of a group walks its own row if that is long, and all gather theirs if it is short."""

import math

import numpy as np
import pytest
from checks import Case, agree, check_gradient, wiggle

import retrograd as rg
from retrograd.schedule.simd import widening


@pytest.fixture
def by_lane(monkeypatch):
    """The loops that were written for one lane at a time."""
    loops, run = [], widening.run_by_lane

    def noted(widener, loop, *args):
        loops.append(loop)
        return run(widener, loop, *args)

    monkeypatch.setattr(widening, "run_by_lane", noted)
    return loops


def regression(w, x):
    total = 0.0
    for i in rg.prange(len(x)):
        z = 0.1 * i
        for j in range(len(w)):
            z += x[i, j] * w[j]
        total += math.log1p(math.exp(z))
    return total


def scaled_rows(x):
    out, sums = np.empty(x.shape), np.empty(len(x))
    for i in rg.prange(len(x)):
        factor, total = math.exp(math.sin(x[i, 0])), 0.0
        for j in range(x.shape[1]):
            out[i, j] = factor * x[i, j]
            total += x[i, j]
        sums[i] = math.tanh(total)
    return out, sums


@pytest.mark.optimised
def test_values_for_every_last_group_and_length_of_row(by_lane):
    compiled = rg.jit(scaled_rows)
    for rows in range(19):
        for columns in 5, 12, 13, 16, 23:
            x = wiggle((rows, columns))
            agree(compiled(x), scaled_rows(x))
    assert by_lane


@pytest.mark.heavy
def test_spare_lanes_add_nothing_to_a_gradient(by_lane):
    for n in 6, 19:
        check_gradient(Case(regression, lambda n=n: (wiggle(n), wiggle((13, n), 1.0)), (0, 1)))
    assert by_lane

"""Hazards through uniform statements, views, swapped names and skipped code."""

import numpy as np
import pytest
from block_kernels import data
from kernel_checks import assert_runs_as_python, on_device

from retrograd import blocks, shared, threads


def uniform_statements(x, out):
    """One thread stores for all of them, and then all read."""
    for b in blocks(2):
        cells = shared(2)
        for t in threads(64):
            cells[0] += x[t]
        cells[1] = cells[0] * 2
        for t in threads(64):
            out[b * 64 + t] = cells[1]


def through_views(x, out):
    """Only the last loop reads another thread's element, and by a negative index."""
    for b in blocks(2):
        tile = shared(128)
        low, high, grid = tile[:64], tile[64:], tile.reshape(2, 64)
        for t in threads(64):
            low[t] = x[t]
        for t in threads(64):
            high[t] = 2 * low[t]
        for t in threads(64):
            out[b * 64 + t] = grid[0, t] + grid[1, t]
        for t in threads(64):
            out[b * 64 + t] += tile[-1 - t]


def swapped_names(x, out):
    for b in blocks(2):
        u, v = shared(66), shared(66)
        for t in threads(64):
            u[t + 1] = x[b * 64 + t]
        for _ in range(5):
            for t in threads(64):
                v[t + 1] = u[t] + u[t + 2]
            u, v = v, u
        for t in threads(64):
            out[b * 64 + t] = u[t + 1]


def carried_by_steps_of_two(x, out):
    for _ in blocks(1):
        ring = shared((5, 64))
        for k in range(0, 24, 2):
            for t in threads(64):
                ring[k % 5, t] = x[t] + k
            for t in threads(64):
                out[t] += ring[(k + 1) % 5, 63 - t]


def skipped_barrier(x, out):
    """The barrier in the branch is no use to a block that does not take it."""
    for b in blocks(2):
        always, sometimes = shared(64), shared(64)
        for t in threads(64):
            always[t] = x[t]
        if b == 0:
            for t in threads(64):
                sometimes[t] = x[t]
            for t in threads(64):
                out[t] = sometimes[63 - t]
        for t in threads(64):
            out[b * 64 + t] += always[63 - t]


def exclusive_branches(x, out):
    """No block both stores and reads."""
    for b in blocks(2):
        tile, first = shared(64), b == 0
        if first:
            for t in threads(64):
                tile[t] = x[t]
        if not first:
            for t in threads(64):
                out[t] = tile[63 - t]


FEWEST = {
    uniform_statements: 2,
    through_views: 1,
    swapped_names: 1,
    carried_by_steps_of_two: 1,
    skipped_barrier: 2,
    exclusive_branches: 0,
}


@pytest.mark.parametrize("f", FEWEST)
def test_the_fewest_barriers_are_enough(f):
    args = data(128), np.zeros(128)
    assert len(on_device(f, *args).barriers) == FEWEST[f]
    assert_runs_as_python(f, args, device="cuda-sim")

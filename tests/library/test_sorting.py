"""Lines that are long enough for NumPy's own sorts."""

import numpy as np
import pytest

import retrograd as rg


def both(a):
    return np.sort(a), np.argsort(a)


def weighted(a):
    return np.sort(a) @ np.arange(len(a))


@pytest.mark.heavy(keep=1)
@pytest.mark.parametrize("dtype", [np.float64, np.int32, np.bool_])
def test_long_lines_are_sorted_stably(dtype):
    a = np.random.default_rng(0).integers(0, 40, 1000).astype(dtype)
    if dtype is np.float64:
        a[::7] = np.nan
    for line in a[:31], a[:32], a:
        ranked, order = rg.jit(both)(line)
        np.testing.assert_array_equal(ranked, np.sort(line))
        np.testing.assert_array_equal(order, np.argsort(line, stable=True))


def test_each_element_has_the_weight_of_its_rank():
    a = np.random.default_rng(1).permutation(200).astype(float)
    np.testing.assert_array_equal(rg.grad(weighted, fallback=False)(a), a)

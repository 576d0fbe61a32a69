"""Whole arrays that a `prange` loop accumulates into."""

import numpy as np
import pytest
from checks import agree, wiggle

import retrograd as rg


def corner(x):
    low = np.full(x.shape[1], np.inf)
    for i in rg.prange(len(x)):
        low[:] = np.minimum(low, x[i])
    return low


def rebound(x):
    first = np.ones(x.shape[1])
    total, high = first, first
    for i in rg.prange(len(x)):
        total = total + x[i]
        if i % 2:
            high = np.maximum(high, x[i] * 2)
        for j in range(i):
            total = total - np.sin(x[j])
    return total + high + first


@pytest.mark.parametrize("f", [corner, rebound])
@pytest.mark.parametrize("columns", [3, 7])
def test_an_array_reduction_is_no_race(f, columns):
    x = wiggle((9, columns))
    agree(rg.jit(f)(x), f(x))
    assert "proved independent" in str(rg.explain(f, x))


def test_its_gradient():
    def f(x):
        total = np.zeros(x.shape[1])
        for i in rg.prange(len(x)):
            total = total + x[i] ** 2
        return np.sum(np.sin(total))

    x = wiggle((9, 7))
    agree(rg.grad(f)(x), 2 * x * np.cos(np.sum(x**2, 0)))


def test_a_sum_that_broadcasting_widens_runs_serially():
    def f(x, n):
        total = np.zeros(n)
        for i in rg.prange(len(x)):
            total = total + x[i]
        return total

    x = wiggle((9, 7))
    agree([rg.jit(f)(x, 1), rg.jit(f)(x, 7)], [x.sum(0)] * 2)


def reversing(x):
    total = np.zeros(x.shape[1])
    for i in rg.prange(len(x)):
        total = total[::-1] + x[i]
    return total


def decaying(x):
    total = np.zeros(x.shape[1])
    for i in rg.prange(len(x)):
        total = 0.5 * total + x[i]
    return total


@pytest.mark.parametrize("f", [reversing, decaying])
def test_any_other_update_is_still_a_race(f):
    with pytest.raises(rg.RaceError):
        rg.jit(f)(wiggle((9, 7)))

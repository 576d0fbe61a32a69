"""A root has the derivative of its equation, and an iteration that lacks it says so."""

import math
import warnings

import numpy as np
import pytest
from checks import agree, wiggle

import retrograd as rg


def bisected(load):
    low, high = 0.0, 3.0
    for _ in range(60):
        middle = 0.5 * (low + high)
        if middle * math.exp(middle) < load:
            low = middle
        else:
            high = middle
    return low


def lambert(load):
    return rg.implicit(lambda x, load: x * math.exp(x) - load, bisected(load), load)


def by_newton(load, x):
    while abs(x**3 + x - load) > 1e-13:
        x -= (x**3 + x - load) / (3 * x * x + 1)
    return x


def test_a_scalar_root_in_every_mode():
    w = lambert(2.0)
    assert w == bisected(2.0)
    slope = w / (2.0 * (1 + w))
    with warnings.catch_warnings(action="error"):
        agree([rg.grad(rg.jit(lambert))(2.0), rg.jvp(lambert, (2.0,), (1.0,))[1]], [slope] * 2)
        agree(rg.hessian(lambert)(2.0), -(slope**2) * (2 + w) / (1 + w))


@pytest.mark.heavy
def test_an_array_root_that_is_small_or_large():
    def f(feed, u):
        def residual(u):
            return feed + 0.3 * np.roll(u, 1) + 0.1 * np.roll(u, -1) - u

        return np.sum(rg.implicit(residual, u) * np.cos(np.arange(len(u))))

    for n in (6, 500):
        matrix = np.eye(n) - 0.3 * np.roll(np.eye(n), 1, 0) - 0.1 * np.roll(np.eye(n), -1, 0)
        gradient = rg.grad(rg.jit(f))(wiggle(n), np.linalg.solve(matrix, wiggle(n)))
        agree(gradient, np.linalg.solve(matrix.T, np.cos(np.arange(n))), 1e-9)


def test_a_solver_of_ones_own():
    def f(a):
        def diagonal(apply, b):
            return b / apply(np.ones_like(b))

        return np.sum(rg.implicit(lambda x: x * x - a, np.sqrt(a), solve=diagonal))

    a = 2 + wiggle(6)
    agree(rg.grad(rg.jit(f))(a), 0.5 / np.sqrt(a))


def test_a_root_with_no_slope_is_an_error():
    with pytest.raises(np.linalg.LinAlgError, match="no slope"):
        rg.grad(lambda a: rg.implicit(lambda x: x * x - a, 0.0))(0.0)


@pytest.mark.interpreted
def test_a_root_in_interpreted_code():
    def f(load):
        exec("pass")
        return rg.implicit(lambda x: x * x - load, 2.0)

    with pytest.warns(rg.InterpretedWarning):
        agree(rg.grad(f)(4.0), 0.25)


def test_a_search_is_warned_of():
    with pytest.warns(rg.DerivativeWarning, match=r"(?s)comparisons.*implicit.*range\(60\)"):
        rg.grad(bisected)(2.0)


def test_a_warm_start_is_warned_of_and_a_cold_one_is_not():
    with pytest.warns(rg.DerivativeWarning, match=r"(?s)within one trip.*while abs"):
        rg.grad(by_newton)(2.0, 1.0)
    with warnings.catch_warnings(action="error"):
        agree(rg.grad(by_newton)(2.0, 3.0), 0.25, 1e-9)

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


def by_signs(a):
    low, high = 0.0, 3.0
    while high - low > 1e-9:
        middle = (low + high) / 2
        if np.sign(middle**3 - a) == np.sign(low**3 - a):
            low = middle
        else:
            high = middle
    return low


def by_halving_steps(a):
    x, step = 0.0, 3.0
    for _ in range(50):
        step *= 0.5
        if (x + step) ** 3 < a:
            x += step
    return x


def many_at_once(a):
    low, high = np.zeros(int(a) + 9), np.full(int(a) + 9, 3.0)
    for _ in range(50):
        middle = 0.5 * (low + high)
        is_short = middle**3 < a
        low = np.where(is_short, middle, low)
        high = np.where(is_short, high, middle)
    return low.sum()


def to_a_relative_tolerance(a):
    x = 1.0
    for _ in range(50):
        step = (x**3 + x - a) / (3 * x * x + 1)
        if abs(step) < 1e-12 * abs(x):
            break
        x -= step
    return x


def until_a_flag(a):
    x, is_done = np.ones(int(a) + 9), False
    while not is_done:
        miss = x**3 + x - a
        if np.dot(miss, miss) < 1e-24:
            is_done = True
        else:
            x = x - miss / (3 * x * x + 1)
    return x.sum()


@pytest.mark.heavy
@pytest.mark.parametrize("interpreted", ["", "1"])
@pytest.mark.parametrize(
    "f", [by_signs, by_halving_steps, many_at_once, to_a_relative_tolerance, until_a_flag]
)
def test_other_ways_to_write_them(monkeypatch, f, interpreted):
    monkeypatch.setenv("RETROGRAD_DISABLE_JIT", interpreted)
    with pytest.warns(rg.DerivativeWarning):
        rg.grad(f)(2.0)


def test_a_warm_start_is_warned_of_and_a_cold_one_is_not():
    with pytest.warns(rg.DerivativeWarning, match=r"(?s)within one trip.*while abs"):
        rg.grad(by_newton)(2.0, 1.0)
    with warnings.catch_warnings(action="error"):
        agree(rg.grad(by_newton)(2.0, 3.0), 0.25, 1e-9)

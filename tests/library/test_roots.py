"""Compiled root finders. Values are judged by SciPy, and derivatives by Kepler's equation."""

import math

import numpy as np
import pytest
from scipy import optimize

import retrograd as rg


def kepler(x, e, mean):
    return x - e * math.sin(x) - mean


def slope(x, e, mean):
    return 1 - e * math.cos(x)


def anomalies(e, mean, tolerance):
    return (
        optimize.brentq(lambda x: kepler(x, e, mean), -7, 9, xtol=tolerance),
        optimize.bisect(kepler, 9, -7, (e, mean), tolerance),
        optimize.newton(kepler, mean, args=(e, mean), tol=tolerance),
        optimize.newton(kepler, mean, slope, (e, mean), tolerance),
        optimize.newton(kepler, mean, slope, (e, mean), tolerance, 50, lambda x, e, _: e),
    )


@pytest.mark.heavy
def test_they_take_scipys_steps():
    compiled, rng = rg.jit(anomalies), np.random.default_rng(0)
    for e, mean, digits in rng.uniform((0, -5, 1), (0.7, 5, 12), (100, 3)).tolist():
        given = e, mean, 10**-digits
        np.testing.assert_allclose(compiled(*given), anomalies(*given), rtol=0, atol=1e-13)
    with pytest.raises(ValueError, match="different signs"):
        compiled(0.5, 20.0, 1e-9)


@pytest.mark.heavy(keep=1)
def test_derivatives_come_from_the_equation():
    def total(e):
        return sum(optimize.brentq(lambda x: kepler(x, k, 1.0), 0, 3) for k in e)  # noqa: B023

    e = np.array([0.0, 0.3, 0.8])
    x = np.array([optimize.brentq(kepler, 0, 3, (each, 1.0)) for each in e])
    rate = np.sin(x) / (1 - e * np.cos(x))
    np.testing.assert_allclose(rg.grad(total)(e), rate)
    bend = (2 * np.cos(x) * rate - e * np.sin(x) * rate**2) / (1 - e * np.cos(x))
    np.testing.assert_allclose(rg.hvp(total, (e,), np.ones(3)), bend)


@pytest.mark.heavy
def test_a_jump_is_no_root():
    def place(k, level):
        return k * optimize.bisect(lambda x: np.sign(x - level) + (x - level) / 10, -3, 3)

    assert rg.grad(place)(2.0, 0.7) == pytest.approx(0.7)
    with pytest.raises(np.linalg.LinAlgError, match="stopped at a jump"):
        rg.grad(place, 1)(2.0, 0.7)

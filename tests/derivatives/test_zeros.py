"""A zero adjoint or tangent contributes zero, and still has derivatives of its own."""

import math

import numpy as np
import pytest
from checks import agree

import retrograd as rg


def roots(x):
    y = np.empty_like(x)
    for i in range(len(x)):
        y[i] = np.sqrt(x[i])
    return y


def test_the_square_of_a_root_has_slope_zero_at_zero():
    assert rg.grad(lambda x: math.sqrt(x) ** 2)(0.0) == 0


@pytest.mark.parametrize("mode", ["forward", "reverse"])
def test_infinite_and_nan_slopes_stay_in_their_own_lanes(mode):
    jacobian = rg.jacobian(roots, mode=mode)(np.array([0.0, 4.0, -1.0]))
    np.testing.assert_array_equal(jacobian, np.diag([math.inf, 0.25, math.nan]))


def test_a_branch_not_taken_contributes_nothing_at_any_order():
    def f(x):
        unused = np.log(x)
        return unused if x > 0 else x * x

    for x in (0.0, -1.0):
        assert rg.grad(f)(x) == rg.jvp(f, (x,), (1.0,))[1] == 2 * x
        assert rg.hessian(f)(x) == 2


def test_an_overwritten_infinity_contributes_nothing():
    def f(x):
        y = roots(x)
        y[0] = x[0]
        return y[0] + y[1]

    x = np.array([0.0, 4.0])
    agree(rg.grad(f)(x), [1, 0.25])
    agree(rg.jvp(f, (x,), (np.ones(2),))[1], 1.25)


@pytest.mark.parametrize("x", [0.0, 0.7])
def test_the_hessian_at_a_zero_residual(x):
    def misfit(x, y):
        return (math.sin(x) - y) ** 2

    y = rg.jit(lambda x: math.sin(x))(x)
    assert rg.value_and_grad(misfit, (0, 1))(x, y) == (0, (0, 0))
    slope = math.cos(x)
    agree(rg.hessian(misfit, (0, 1))(x, y), [[2 * slope**2, -2 * slope], [-2 * slope, 2]])
    agree(rg.hvp(misfit, (x, y), 1.0), 2 * slope**2)


@pytest.mark.parametrize("power", [0.0, 1.0, 2.0, 3.0])
def test_powers_at_zero(power):
    def f(x, power):
        return x**power

    assert rg.grad(f)(0.0, power) == (power == 1)
    assert rg.hessian(f)(0.0, power) == 2 * (power == 2)

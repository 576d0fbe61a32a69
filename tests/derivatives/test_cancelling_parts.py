"""Branches, powers, thresholds and infinite slopes that cancel leave a function its derivative."""

import math

import numpy as np
import pytest
from checks import agree

import retrograd as rg

X = np.array([0.0, 0.5, 0.0, -0.25, 0.0])
WEIGHTS = np.arange(1.0, 6.0)


def slopes(f, *others):
    """In both modes."""
    gradient = rg.grad(f)(X, *others)
    agree(rg.jacobian(f, mode="forward")(X, *others), gradient, 1e-12)
    agree(rg.jit(f)(X, *others), f(X, *others), 1e-12)
    return gradient


def summed(x, w):
    total = 0.0
    for i in range(len(x)):
        if x[i] > 0:
            total += w[i] * math.sin(x[i])
        elif x[i] < 0:
            total += math.sin(x[i]) * w[i]
    return total


def stored(x, w):
    out = np.zeros(len(x))
    for i in rg.prange(len(x)):
        v = x[i]
        if v < 0:
            out[i] = w[i] * math.sin(v)
        elif v > 0:
            out[i] = math.sin(v) * w[i]
    return out.sum()


def added(x, w):
    out = np.ones(len(x))
    for i in range(len(x)):
        if x[i] > 0:
            out[i] += w[i] * math.sin(x[i])
        elif x[i] < 0:
            out[i] += math.sin(x[i]) * w[i]
    return out.sum()


@pytest.mark.heavy(keep=1)
@pytest.mark.parametrize("f", [summed, stored, added])
def test_two_branches_that_leave_out_zero(f):
    agree(slopes(f, WEIGHTS), WEIGHTS * np.cos(X), 1e-12)


@pytest.mark.heavy(keep=1)
@pytest.mark.parametrize("f", [summed, stored, added])
@pytest.mark.parametrize("w", [WEIGHTS[:4], np.array([1, 2, 3, 4, math.inf])])
def test_a_branch_that_would_fail_or_differ_is_not_taken(f, w):
    value, gradient = rg.value_and_grad(f)(X, w)
    assert value == pytest.approx(f(X, w))
    assert gradient[4] == 0


def assigned(x, w):
    out, above, below = np.zeros_like(x), x > 0, x < 0
    out[above] = np.sin(x[above])
    out[below] = np.sin(x)[below]
    return out @ w


def apart(x, w):
    gains, losses = np.zeros_like(x), np.zeros_like(x)
    gains[x > 0] = x[x > 0]
    losses[x < 0] = x[x < 0]
    return np.sin(gains + losses) @ w


def multiplied(x, w):
    above, below = x > 0, x < 0
    return np.sin(above * x + x * below) @ w + 0.0 * np.sum(above | below)


def selected(x, w):
    return np.select([x < 0, x > 0], [np.sin(x), np.sin(x)], 0.0) @ w


def stepped(x, w):
    return np.sin(x * np.heaviside(x, 0.0) + x * np.heaviside(-x, 0.0)) @ w


@pytest.mark.heavy(keep=1)
@pytest.mark.parametrize("f", [assigned, apart, multiplied, selected, stepped])
def test_two_masks_that_leave_out_zero(f):
    agree(slopes(f, WEIGHTS), WEIGHTS * np.cos(X), 1e-12)


@pytest.mark.heavy(keep=1)
@pytest.mark.parametrize(
    "f",
    [
        lambda x, p: np.sum(np.sign(x) * np.abs(x) ** p),
        lambda x, p: np.sum(np.copysign(np.abs(x) ** p, x)),
    ],
)
def test_a_signed_power_that_is_not_a_constant(f):
    agree(slopes(f, 1.0), np.ones(5), 1e-12)
    agree(slopes(f, 2.0), 2 * np.abs(X), 1e-12)
    agree(slopes(f, 0.5), np.array([0, 0.5**0.5, 0, 1, 0]), 1e-12)  # as for any root


SOFT_THRESHOLDS = [
    lambda x, t: np.sum(np.sign(x) * np.maximum(np.abs(x) - t, 0)),
    lambda x, t: np.sum(np.maximum(x - t, 0) + np.minimum(x + t, 0)),
    lambda x, t: np.sum(np.sign(x) * np.maximum(0, np.abs(x) - t)),
    lambda x, t: np.sum(np.copysign(np.maximum(np.abs(x) - t, 0), x)),
    lambda x, t: np.sum(np.maximum(x - t, 0) - np.maximum(-x - t, 0)),
    lambda x, t: np.sum(x - np.clip(x, -t, t)),
    lambda x, t: np.sum(np.where(x > t, x - t, np.where(x < -t, x + t, 0.0))),
]


@pytest.mark.heavy(keep=2)
@pytest.mark.parametrize("f", SOFT_THRESHOLDS)
def test_a_soft_threshold_of_zero_is_the_identity(f):
    agree(slopes(f, 0.0), np.ones(5), 0)
    agree(slopes(f, 0.3), np.array([0.0, 1, 0, 0, 0]), 0)


@pytest.mark.heavy(keep=1)
@pytest.mark.parametrize(
    "f",
    [
        lambda x: np.sum(np.sqrt(x - x) + x),
        lambda x: np.sum(np.cbrt(2 * x - x - x) + x),
        lambda x: np.sum(np.arccos((x + 1) / (x + 1)) + x),
        lambda x: np.sum(np.sqrt(np.abs(x + 1) - (x + 1)) + x),
    ],
)
def test_an_infinite_slope_over_what_does_not_move(f):
    agree(slopes(f), np.ones(5), 0)


def test_an_infinite_slope_over_what_does_move():
    assert rg.grad(lambda x: math.sqrt(3 * x - math.sin(x)))(0.0) == math.inf

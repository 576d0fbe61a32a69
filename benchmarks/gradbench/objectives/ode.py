"""Runge-Kutta steps on a chain of linear equations."""

from functools import partial

import numpy as np

import retrograd as rg


def slope(x, y):
    out = np.empty_like(y)
    out[0] = x[0]
    out[1:] = x[1:] * y[:-1]
    return out


def solve(x, steps):
    y, h = np.zeros_like(x), 2 / steps
    for _ in range(steps):
        k1 = slope(x, y)
        k2 = slope(x, y + h / 2 * k1)
        k3 = slope(x, y + h / 2 * k2)
        k4 = slope(x, y + h * k3)
        y += h / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
    return y


def last(x, steps):
    return solve(x, steps)[-1]


def primal(x, s):
    return partial(rg.jit(solve), np.array(x, float), s)


def gradient(x, s):
    return partial(rg.grad(last), np.array(x, float), s)

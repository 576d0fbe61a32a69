"""The squared error of a polynomial fit to the sign function."""

from functools import partial

import numpy as np

import retrograd as rg


def misfit(coefficients, n):
    total = 0.0
    for i in rg.prange(n):
        t = 2 * i / (n - 1) - 1
        residual, power = np.sign(t), 1.0
        for coefficient in coefficients:
            residual -= coefficient * power
            power *= t
        total += residual * residual
    return total / 2


def primal(x, n):
    return partial(rg.jit(misfit), np.array(x, float), n)


def gradient(x, n):
    return partial(rg.grad(misfit), np.array(x, float), n)

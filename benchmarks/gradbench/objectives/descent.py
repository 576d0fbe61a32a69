"""The optimiser that `particle` and `saddle` prescribe, and gradients in either mode."""

import math

import retrograd as rg

TOLERANCE = 1e-5


def forward(f):
    return rg.jacobian(f, mode="forward")


MODES = {"f": forward, "r": rg.grad}


def norm(x):
    return math.sqrt((x**2).sum())


def argmin(f, x, differentiate):
    gradient = differentiate(f)
    value, slope, rate, successes = f(x), gradient(x), 1e-5, 0
    while norm(slope) > TOLERANCE:
        if successes == 10:
            rate, successes = 2 * rate, 0
        trial = x - rate * slope
        if norm(x - trial) <= TOLERANCE:
            break
        if (trial_value := f(trial)) < value:
            x, value, slope, successes = trial, trial_value, gradient(trial), successes + 1
        else:
            rate, successes = rate / 2, 0
    return x


def argmax(f, x, differentiate):
    return argmin(lambda y: -f(y), x, differentiate)

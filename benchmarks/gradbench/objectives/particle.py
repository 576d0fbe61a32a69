"""Steers a charged particle to the origin. The force is itself a gradient."""

from functools import partial

import numpy as np

import retrograd as rg

from .descent import MODES, argmin, norm

STEP = 0.1


def miss(control, differentiate):
    def potential(x):
        return 1 / norm(x - np.array([10, 10 - control[0]])) + 1 / norm(x - np.array([10.0, 0.0]))

    x, velocity = np.array([0.0, 8.0]), np.array([0.75, 0.0])
    while (following := x + STEP * velocity)[1] > 0:
        x, velocity = following, velocity - STEP * differentiate(potential)(x)
    return (x[0] - velocity[0] * x[1] / velocity[1]) ** 2


@rg.jit
def best_control(w, outer, inner):
    return argmin(lambda control: miss(control, inner), np.array([w]), outer)[0]


def steer(outer, inner, w):
    return partial(best_control, float(w), MODES[outer], MODES[inner])


ff, fr, rf, rr = (partial(steer, outer, inner) for outer in "fr" for inner in "fr")

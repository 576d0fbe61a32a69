"""A saddle point, by an optimiser whose objective runs another optimiser."""

from functools import partial

import numpy as np

import retrograd as rg

from .descent import MODES, argmax, argmin


def payoff(x, y):
    return (x**2).sum() - (y**2).sum()


@rg.jit
def saddle_point(first, second, outer, inner):
    start = np.array([first, second])

    def best_reply(x, differentiate):
        return argmax(lambda y: payoff(x, y), start, differentiate)

    x = argmin(lambda x: payoff(x, best_reply(x, inner)), start, outer)
    return *x, *best_reply(x, outer)


def solve(outer, inner, start):
    return partial(saddle_point, *map(float, start), MODES[outer], MODES[inner])


ff, fr, rf, rr = (partial(solve, outer, inner) for outer in "fr" for inner in "fr")

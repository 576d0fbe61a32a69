"""The square, and its slope."""

from functools import partial

import retrograd as rg


def squared(x):
    return x * x


compiled, slope = rg.jit(squared), rg.grad(squared)


def square(x):
    return partial(compiled, float(x))


def double(x):
    return partial(slope, float(x))

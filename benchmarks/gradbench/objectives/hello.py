"""The square, and its slope."""

from functools import partial

import retrograd as rg


def squared(x):
    return x * x


def square(x):
    return partial(rg.jit(squared), float(x))


def double(x):
    return partial(rg.grad(squared), float(x))

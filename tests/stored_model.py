"""The functions that `tests/api/pickles/` name. They must stay here, under these names."""

import numpy as np

import retrograd as rg


def cubes(x, scale=1.0):
    return scale * np.sum(x**3)


def squares(x):
    return x * x


def doubled(tangent, result, x):
    return 4.0 * x * tangent


def applying(transform, x):
    return transform(cubes, (x,), (x,))[1]


@rg.jit(memory="64MB")
def named(x):
    return x + 1.0

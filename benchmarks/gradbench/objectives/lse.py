"""Log-sum-exp."""

import math
from functools import partial

import numpy as np

import retrograd as rg


def log_sum_exp(x):
    peak = x.max()
    return peak + math.log(np.exp(x - peak).sum())


def primal(x):
    return partial(rg.jit(log_sum_exp), np.array(x, float))


def gradient(x):
    return partial(rg.grad(log_sum_exp), np.array(x, float))

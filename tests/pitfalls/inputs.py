"""Repeatable arguments for the programs on which differentiation commonly goes wrong."""

import math

import numpy as np


def vec(n, phase=0.0):
    return np.array([0.9 * math.sin(1.7 * i + 0.4 + phase) + 0.15 for i in range(n)])


def mat(n, m, phase=0.0):
    return np.array(
        [
            [math.sin(0.9 * i * i + 1.3 * j + 0.7 * i * j + 0.5 + phase) for j in range(m)]
            for i in range(n)
        ]
    )


def ints(*values):
    return np.array(values, dtype=np.int64)

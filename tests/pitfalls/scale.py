"""Small programs that a careless compiler makes huge."""

import math

import numpy as np
from checks import case


@case(args=lambda: (0.8, 0.3), wrt=(0, 1))
def long_loop_with_literal_bound(amp, phase):
    """A literal trip count in the thousands must not be unrolled at compile time."""
    loss = 0.0
    for k in range(1, 6001):
        loss += math.sin(amp * math.cos(phase + 0.01 * k)) / k
    return loss


def tier0(v, c):
    return v + 0.002 * math.sin(c * v) if v > 0.0 else 0.5 * v


def tier1(v, c):
    return tier0(tier0(tier0(tier0(v, c), c), c), c)


def tier2(v, c):
    return tier1(tier1(tier1(tier1(v, c), c), c), c)


def tier3(v, c):
    return tier2(tier2(tier2(tier2(v, c), c), c), c)


def tier4(v, c):
    return tier3(tier3(tier3(tier3(v, c), c), c), c)


def tier5(v, c):
    return tier4(tier4(tier4(tier4(v, c), c), c), c)


@case(args=lambda: (0.4, 0.9), wrt=(0, 1))
def call_tree_explodes_if_inlined(v, c):
    """Six one-line helpers become 1024 branching bodies if every call is inlined."""
    return tier5(v, c)


@case(args=lambda: (0.5, 0.9, 20000), wrt=(0, 1))
def one_store_per_trip_in_large_array(first, rate, n):
    """Saving or copying the whole array per store turns a linear loop quadratic."""
    path = np.zeros(n)
    path[0] = first
    for t in range(1, n):
        path[t] = path[t - 1] - rate * math.sin(path[t - 1]) / n
    return path[n - 1] + path[n // 2]

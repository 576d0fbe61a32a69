"""Parallel loops whose reverse has conflicts that the forward loop lacks."""

import math

import numpy as np
from checks import case
from pitfalls.inputs import mat, vec

from retrograd import prange


@case(args=lambda: (vec(2000), 0.6), wrt=(1,))
def prange_shared_scalar_read(x, phase):
    """Every trip reads one scalar, so the reverse pass has a reduction the forward pass lacks."""
    y = np.empty(len(x))
    for i in prange(len(x)):
        y[i] = math.sin(phase + x[i])
    loss = 0.0
    for i in range(len(x)):
        loss += y[i]
    return loss


@case(args=lambda: (vec(32),), wrt=(0,))
def prange_pair_must_not_fuse(x):
    """The second loop reads neighbours the first one wrote, and its reverse writes collide."""
    n = len(x)
    e = np.empty(n)
    for i in prange(n):
        e[i] = math.exp(x[i])
    loss = 0.0
    for i in prange(n):
        loss += e[i] * e[(i + 1) % n] / e[(i + 5) % n]
    return loss


@case(args=lambda: (mat(16, 3),), wrt=(0,))
def prange_private_scratch(a):
    """An array allocated inside a parallel body belongs to that trip alone, in both passes."""
    loss = 0.0
    for i in prange(a.shape[0]):
        tmp = np.zeros(3)
        for sweep in range(2):
            for j in range(3):
                tmp[j] += a[i, j] * math.cos(tmp[j - 1])
        loss += tmp[0] * tmp[2]
    return loss


@case(
    args=lambda: (np.array([0.2 + 0.37 * (i % 7) + 0.001 * i for i in range(24)]), vec(24)),
    wrt=(0, 1),
)
def prange_deposit_on_shared_cells(pos, mass):
    """Parallel `+=` lands on shared elements whose index is derived from an active value."""
    grid = np.zeros(4)
    for p in prange(len(pos)):
        c = math.floor(pos[p])
        f = pos[p] - c
        grid[c] += (1.0 - f) * mass[p]
        grid[c + 1] += f * mass[p]
    return grid[0] * grid[1] + grid[2] * grid[2] + grid[3]

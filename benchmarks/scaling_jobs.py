"""Programs whose work is proportional to `len(x)`, for `scaling.py`."""

import bisect
import heapq
import math
from collections import deque
from dataclasses import dataclass

import numpy as np
from scipy import fft, interpolate, ndimage, sparse
from scipy.sparse import linalg


def lists(x):
    history = [0.0]
    for value in x:
        history.append(math.sin(history[-1] + value))
    total = 0.0
    while history:
        total += history.pop() ** 2
    return total


def lists_of_arrays(x):
    states = [np.zeros(8)]
    for value in x:
        states.append(np.sin(states[-1] + value))
    return np.sum(np.array(states) ** 2)


def dicts(x):
    table = {0: 0.0}
    for k in range(len(x)):
        table[7 * k + 7] = math.sin(table[7 * k] + table.setdefault(7 * (k // 2), 0.0) * x[k])
        table[7 * k + 7] += x[k]
    return sum(table.values())


@dataclass
class Body:
    place: float
    speed: float


def objects(x):
    bodies = [Body(value, 0.0) for value in x]
    for k in range(1, len(bodies)):
        bodies[k].speed += math.sin(bodies[k - 1].place - bodies[k].place)
    return sum(body.speed**2 for body in bodies)


def chain(x):
    return sparse.diags_array([-x[1:], 3 + x, -x[1:]], offsets=[-1, 0, 1], format="csr")


def direct_solve(x):
    return np.sum(linalg.spsolve(chain(x), x) ** 2)


def iterative_solve(x):
    return np.sum(linalg.cg(chain(x), x, rtol=1e-10)[0] ** 2)


def assembly(x):
    matrix = sparse.lil_matrix((len(x), len(x)))
    for k in range(len(x)):
        matrix[k, k] = 3.0
    for k in range(1, len(x)):
        matrix[k, k] += x[k]
        matrix[k, k - 1] -= x[k]
    return np.sum(linalg.spsolve(matrix.tocsr(), x) ** 2)


def elements(x):
    u = np.zeros(len(x))
    for k in range(1, len(x)):
        u[k] = math.sin(u[k - 1] + x[k])
    return u @ u


def rows(x):
    u = np.zeros((len(x), 20))
    for k in range(1, len(x)):
        u[k] = np.sin(u[k - 1] + x[k])
    return np.sum(u * u)


def gathers(x):
    u, total = np.outer(x, np.ones(20)), 0.0
    for k in range(1, len(x)):
        at = np.array([k - 1, k])
        np.add.at(u, at, 0.1 * u[at, 0].sum())
        np.put(u, [k], x[k])
        total += np.take(u, at, 0).sum()
    return total


def pieces(x):
    return sum(piece @ piece for piece in np.split(x, len(x) // 2))


def queues(x):
    events, waiting, seen, ranked = [], deque(), set(), []
    for k in range(len(x)):
        heapq.heappush(events, (k * 7919 % len(x), k))
        waiting.extend([k, k])
        seen.add(waiting.popleft())
        bisect.insort(ranked, k)
    return sum(x[heapq.heappop(events)[1]] * x[waiting.pop()] for _ in seen)


def cosines(x):
    return np.sum(np.sin(fft.idct(fft.dst(x) * x)))


def splines(x):
    grid = np.arange(len(x), dtype=float)
    moved = interpolate.make_interp_spline(grid, x)(grid[1:] - 0.5)
    return np.sum(ndimage.shift(moved, 0.3, mode="mirror") ** 2)


# Each with the smaller of its two sizes.
COMPILED = {
    lists: 100_000,
    lists_of_arrays: 10_000,
    dicts: 50_000,
    objects: 20_000,
    direct_solve: 20_000,
    iterative_solve: 20_000,
    assembly: 5_000,
}
INTERPRETED = {
    lists: 1_000,
    lists_of_arrays: 200,
    dicts: 500,
    objects: 400,
    direct_solve: 10_000,
    iterative_solve: 10_000,
    assembly: 150,
    elements: 1_000,
    rows: 150,
    gathers: 50,
    pieces: 300,
    queues: 300,
    cosines: 10_000,
    splines: 3_000,
}

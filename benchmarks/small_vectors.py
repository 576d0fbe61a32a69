"""nbody and mpm written with small-vector expressions, against their scalar forms.

A ratio is the vector form's time over the scalar form's.
"""

import math
from functools import partial

import numpy as np
import workloads
from timing import medians

import retrograd as rg


def nbody(x0, v0, mass, target, steps, dt, soft):
    n = len(x0)
    x, v = x0.copy(), v0.copy()
    for _ in range(steps):
        for i in rg.prange(n):
            a = np.zeros(3)
            for j in range(n):
                d = x[j] - x[i]
                r2 = d @ d + soft * soft
                a += mass[j] / (r2 * math.sqrt(r2)) * d
            v[i] += dt * a
        x += dt * v
    return np.sum((x - target) ** 2)


def spline(position):
    """The first of the three nearest nodes on each axis, the offset from it, and their weights."""
    corner = (position - 0.5).astype(np.int64)
    f = position - corner
    return corner, f, (0.5 * (1.5 - f) ** 2, 0.75 - (f - 1.0) ** 2, 0.5 * (f - 0.5) ** 2)


def mpm(x0, v0, target, n_grid, steps, dt, mu, lam):
    n, dx, scale = len(x0), 1.0 / n_grid, 4.0 * n_grid * n_grid
    x, v = x0.copy(), v0.copy()
    C, F = np.zeros((n, 2, 2)), np.zeros((n, 2, 2))
    F[:] = np.eye(2)
    grid_v, grid_m = np.zeros((n_grid, n_grid, 2)), np.zeros((n_grid, n_grid))
    for _ in range(steps):
        grid_v[:] = 0.0
        grid_m[:] = 0.0
        for p in range(n):
            strain = F[p] + dt * (C[p] @ F[p])
            F[p] = strain
            pressure = lam * math.log(np.linalg.det(strain)) - mu
            affine = C[p] - dt * scale * (mu * (strain @ strain.T) + pressure * np.eye(2))
            (bi, bj), f, weights = spline(x[p] * n_grid)
            for i in range(3):
                for j in range(3):
                    w = weights[i][0] * weights[j][1]
                    offset = (np.array([i, j]) - f) * dx
                    grid_v[bi + i, bj + j] += w * (v[p] + affine @ offset)
                    grid_m[bi + i, bj + j] += w
        for gi in rg.prange(n_grid):
            for gj in range(n_grid):
                if grid_m[gi, gj] > 0.0:
                    grid_v[gi, gj] /= grid_m[gi, gj]
                    grid_v[gi, gj, 1] -= dt * 9.81
                    if gj < 3 and grid_v[gi, gj, 1] < 0.0:
                        grid_v[gi, gj, 1] = 0.0
        for p in rg.prange(n):
            (bi, bj), f, weights = spline(x[p] * n_grid)
            velocity, spin = np.zeros(2), np.zeros((2, 2))
            for i in range(3):
                for j in range(3):
                    g = weights[i][0] * weights[j][1] * grid_v[bi + i, bj + j]
                    velocity += g
                    spin += scale * np.outer(g, np.array([i, j]) - f) * dx
            v[p], C[p] = velocity, spin
            x[p] += dt * velocity
    return np.sum((x - target) ** 2)


def _flat(result):
    return np.concatenate(result, None) if isinstance(result, tuple) else result


def main():
    for vector in (nbody, mpm):
        name = vector.__name__
        args = getattr(workloads, f"{name}_inputs")("full")
        gradient = partial(rg.grad, argnums=workloads.WRT[name])
        for label, transform in (("value", rg.jit), ("gradient", gradient)):
            runs = [partial(transform(f), *args) for f in (getattr(workloads, name), vector)]
            want, got = (_flat(run()) for run in runs)
            np.testing.assert_allclose(got, want, rtol=1e-7, atol=1e-12)
            scalar_time, vector_time = medians(*runs)
            print(
                f"{name:6} {label:9} scalar {1e3 * scalar_time:6.1f} ms,"
                f" vector {1e3 * vector_time:6.1f} ms, {vector_time / scalar_time:.2f}x"
            )


if __name__ == "__main__":
    main()

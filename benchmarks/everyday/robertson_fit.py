"""Fit Robertson's stiff kinetics: adaptive SDIRK2 with Newton inside, written by hand."""

import numpy as np
from scipy.linalg import lu_factor, lu_solve

GAMMA = 1 - np.sqrt(0.5)


class NewtonFailed(Exception):
    pass


def rhs(y, k):
    a, b, c = k[0] * y[0], k[1] * y[1] ** 2, k[2] * y[1] * y[2]
    return np.array([-a + c, a - b - c, b])


def jac(y, k):
    return np.array(
        [
            [-k[0], k[2] * y[2], k[2] * y[1]],
            [k[0], -2 * k[1] * y[1] - k[2] * y[2], -k[2] * y[1]],
            [0, 2 * k[1] * y[1], 0],
        ]
    )


def stage(base, h, k):
    z = base.copy()
    for _ in range(12):
        lu = lu_factor(np.eye(3) - h * jac(z, k))
        dz = lu_solve(lu, base + h * rhs(z, k) - z)
        z += dz
        if np.linalg.norm(dz) < 1e-13:
            return z
    raise NewtonFailed(f"no convergence with h={h:.3g}")


def integrate(y, times, k, rtol=1e-3, atol=1e-7, verbose=False):
    t, h = 0.0, 1e-4
    out = []
    for t_next in times:
        while t < t_next:
            dt = min(h, t_next - t)
            try:
                z1 = stage(y, GAMMA * dt, k)
                z2 = stage(y + (1 - GAMMA) / GAMMA * (z1 - y), GAMMA * dt, k)
            except NewtonFailed:
                h = dt / 4
                continue
            error = np.linalg.norm((z2 - y - (z1 - y) / GAMMA) / (atol + rtol * np.abs(z2)))
            if error <= 1:
                t, y = t + dt, z2
            elif verbose:
                print(f"rejected a step of {dt:.2e} at t={t:.2e}")
            h = dt * np.clip(0.9 / np.sqrt(error + 1e-12), 0.2, 5.0)
        out.append(y)
    return np.array(out)


def loss(log_k, times, data):
    ys = integrate(np.array([1.0, 0.0, 0.0]), times, np.exp(log_k))
    return np.sum(((ys - data) * [1, 1e4, 1]) ** 2)


def inputs():
    times = np.geomspace(1e-2, 1e2, 12)
    data = integrate(np.array([1.0, 0.0, 0.0]), times, np.array([0.04, 3e7, 1e4]))
    return np.log([0.06, 2e7, 1.5e4]), times, data


# The same model with arrays only


def array_stage(base, h, k):
    z = base.copy()
    for _ in range(12):
        lu = lu_factor(np.eye(3) - h * jac(z, k))
        dz = lu_solve(lu, base + h * rhs(z, k) - z)
        z += dz
        if np.linalg.norm(dz) < 1e-13:
            return z, True
    return z, False


def array_loss(log_k, times, data, rtol=1e-3, atol=1e-7):
    y, k = np.array([1.0, 0.0, 0.0]), np.exp(log_k)
    t, h = 0.0, 1e-4
    out = np.empty((len(times), 3))
    for n, t_next in enumerate(times):
        while t < t_next:
            dt = min(h, t_next - t)
            z1, converged = array_stage(y, GAMMA * dt, k)
            z2 = z1
            if converged:
                z2, converged = array_stage(y + (1 - GAMMA) / GAMMA * (z1 - y), GAMMA * dt, k)
            if not converged:
                h = dt / 4
                continue
            error = np.linalg.norm((z2 - y - (z1 - y) / GAMMA) / (atol + rtol * np.abs(z2)))
            if error <= 1:
                t, y = t + dt, z2
            h = dt * np.clip(0.9 / np.sqrt(error + 1e-12), 0.2, 5.0)
        out[n] = y
    return np.sum(((out - data) * np.array([1, 1e4, 1])) ** 2)


array_inputs = inputs

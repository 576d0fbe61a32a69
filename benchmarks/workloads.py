"""Six differentiable-simulation workloads written as plain scalar loops.

Each ``NAME(...)`` returns a scalar loss, updates its own state in place and
leaves its arguments untouched.  It runs as is under CPython and under
``numba.njit`` (rebind the module's ``prange`` to ``numba.prange`` first for
``parallel=True``).  ``NAME_inputs(size)`` builds seeded arguments for size
``"tiny"`` or ``"full"``, or for ten times the full job, ``"longer"`` or
``"wider"``, or to fill a GPU, ``"gpu"``; ``WRT[NAME]`` lists the arguments
to differentiate.

Every ``prange`` loop is race-free under Numba's rules, so the two scatter-add
loops (springs in ``cloth``, particle-to-grid in ``mpm``) use ``range``.
"""

import math

import numpy as np

from retrograd import prange

WRT: dict[str, tuple[int, ...]] = {
    "wave": (0,),
    "nbody": (1, 2),
    "cloth": (0,),
    "march": (0, 1),
    "mpm": (1,),
    "chain": (0, 1),
}


def wave(vel: np.ndarray, source: np.ndarray, observed: np.ndarray, row: int, dt: float) -> float:
    """Misfit of a 2-D acoustic wave at receiver row ``row`` (unit grid spacing)."""
    ny, nx = vel.shape
    prev = np.zeros((ny, nx))
    cur = np.zeros((ny, nx))
    nxt = np.zeros((ny, nx))
    loss = 0.0
    for t in range(source.shape[0]):
        for i in prange(1, ny - 1):
            for j in range(1, nx - 1):
                lap = (
                    cur[i - 1, j] + cur[i + 1, j] + cur[i, j - 1] + cur[i, j + 1] - 4.0 * cur[i, j]
                )
                c = vel[i, j] * dt
                nxt[i, j] = 2.0 * cur[i, j] - prev[i, j] + c * c * lap
        nxt[ny // 2, nx // 2] += source[t]
        for j in range(nx):
            r = nxt[row, j] - observed[t, j]
            loss += 0.5 * r * r
        prev, cur, nxt = cur, nxt, prev
    return loss


def wave_inputs(size: str) -> tuple:
    """A layered medium with a fast lens, a Ricker source and noisy data."""
    sizes = {
        "tiny": (12, 16),
        "full": (256, 200),
        "longer": (256, 2000),
        "wider": (808, 200),
        "gpu": (2048, 200),
    }
    n, steps = sizes[size]
    rng = np.random.default_rng(1)
    y, x = np.meshgrid(np.linspace(0, 1, n), np.linspace(0, 1, n), indexing="ij")
    vel = 1.0 + 0.2 * y + 0.1 * np.exp(-40.0 * ((x - 0.55) ** 2 + (y - 0.45) ** 2))
    a = ((np.arange(steps) - steps / 5) / (steps / 12)) ** 2
    source = (1.0 - 2.0 * a) * np.exp(-a)
    observed = 0.01 * rng.standard_normal((steps, n))
    return vel, source, observed, n // 3, 0.45


def nbody(
    x0: np.ndarray,
    v0: np.ndarray,
    mass: np.ndarray,
    target: np.ndarray,
    steps: int,
    dt: float,
    soft: float,
) -> float:
    """Squared distance to ``target`` after symplectic-Euler steps of softened gravity."""
    n = x0.shape[0]
    x = x0.copy()
    v = v0.copy()
    for _ in range(steps):
        for i in prange(n):
            ax = 0.0
            ay = 0.0
            az = 0.0
            for j in range(n):
                dx = x[j, 0] - x[i, 0]
                dy = x[j, 1] - x[i, 1]
                dz = x[j, 2] - x[i, 2]
                r2 = dx * dx + dy * dy + dz * dz + soft * soft
                w = mass[j] / (r2 * math.sqrt(r2))
                ax += w * dx
                ay += w * dy
                az += w * dz
            v[i, 0] += dt * ax
            v[i, 1] += dt * ay
            v[i, 2] += dt * az
        for i in prange(n):
            for k in range(3):
                x[i, k] += dt * v[i, k]
    loss = 0.0
    for i in range(n):
        for k in range(3):
            loss += (x[i, k] - target[i, k]) ** 2
    return loss


def nbody_inputs(size: str) -> tuple:
    """A Gaussian cluster of total mass about one."""
    sizes = {
        "tiny": (8, 6),
        "full": (512, 20),
        "longer": (512, 200),
        "wider": (1619, 20),
        "gpu": (8192, 20),
    }
    n, steps = sizes[size]
    rng = np.random.default_rng(2)
    x0 = rng.standard_normal((n, 3))
    v0 = 0.3 * rng.standard_normal((n, 3))
    mass = rng.uniform(0.5, 1.5, n) / n
    target = x0 + 0.1 * rng.standard_normal((n, 3))
    return x0, v0, mass, target, steps, 0.05, 0.2


def cloth(
    rest: np.ndarray,
    edges: np.ndarray,
    x0: np.ndarray,
    inv_mass: np.ndarray,
    target: np.ndarray,
    steps: int,
    dt: float,
    stiffness: float,
) -> float:
    """Squared distance to ``target`` of a damped mass-spring sheet (``inv_mass`` 0 pins a node)."""
    n = x0.shape[0]
    x = x0.copy()
    v = np.zeros((n, 3))
    f = np.zeros((n, 3))
    for _ in range(steps):
        for i in prange(n):
            f[i, 0] = 0.0
            f[i, 1] = 0.0
            f[i, 2] = -9.81
        for e in range(edges.shape[0]):
            a = edges[e, 0]
            b = edges[e, 1]
            dx = x[b, 0] - x[a, 0]
            dy = x[b, 1] - x[a, 1]
            dz = x[b, 2] - x[a, 2]
            length = math.sqrt(dx * dx + dy * dy + dz * dz)
            s = stiffness * (length - rest[e]) / length
            f[a, 0] += s * dx
            f[a, 1] += s * dy
            f[a, 2] += s * dz
            f[b, 0] -= s * dx
            f[b, 1] -= s * dy
            f[b, 2] -= s * dz
        for i in prange(n):
            for k in range(3):
                v[i, k] = 0.99 * v[i, k] + dt * inv_mass[i] * f[i, k]
                x[i, k] += dt * v[i, k]
    loss = 0.0
    for i in range(n):
        for k in range(3):
            loss += (x[i, k] - target[i, k]) ** 2
    return loss


def cloth_inputs(size: str) -> tuple:
    """A square sheet with stretch and shear springs, pinned along one side."""
    sizes = {
        "tiny": (4, 12),
        "full": (64, 100),
        "longer": (64, 1000),
        "wider": (202, 100),
        "gpu": (1024, 100),
    }
    n, steps = sizes[size]
    rng = np.random.default_rng(3)
    ids = np.arange(n * n).reshape(n, n)
    pairs = [
        (ids[:, :-1], ids[:, 1:]),
        (ids[:-1, :], ids[1:, :]),
        (ids[:-1, :-1], ids[1:, 1:]),
        (ids[:-1, 1:], ids[1:, :-1]),
    ]
    edges = np.concatenate([np.stack([a.ravel(), b.ravel()], axis=1) for a, b in pairs])
    flat = 0.1 * np.stack([ids.ravel() // n, ids.ravel() % n, np.zeros(n * n)], axis=1)
    rest = np.linalg.norm(flat[edges[:, 1]] - flat[edges[:, 0]], axis=1)
    rest *= rng.uniform(0.95, 1.0, rest.shape)
    x0 = flat + 0.002 * rng.standard_normal(flat.shape)
    inv_mass = np.ones(n * n)
    inv_mass[:n] = 0.0
    return rest, edges, x0, inv_mass, flat, steps, 0.005, 2000.0


def march(centres: np.ndarray, radii: np.ndarray, target: np.ndarray, sharpness: float) -> float:
    """Mean squared depth error of a sphere-traced log-sum-exp union of spheres."""
    ny, nx = target.shape
    far = 6.0
    loss = 0.0
    for i in prange(ny):
        for j in range(nx):
            u = (j + 0.5) / nx - 0.5
            w = (i + 0.5) / ny - 0.5
            inv = 1.0 / math.sqrt(u * u + w * w + 1.0)
            t = 0.0
            dist = 1.0
            count = 0
            while dist > 1e-4 and t < far and count < 64:
                total = 0.0
                for s in range(radii.shape[0]):
                    dx = t * u * inv - centres[s, 0]
                    dy = t * w * inv - centres[s, 1]
                    dz = t * inv - 3.0 - centres[s, 2]
                    total += math.exp(
                        -sharpness * (math.sqrt(dx * dx + dy * dy + dz * dz) - radii[s])
                    )
                dist = -math.log(total) / sharpness
                t += dist
                count += 1
            loss += (min(t, far) - target[i, j]) ** 2
    return loss / (ny * nx)


def march_inputs(size: str) -> tuple:
    """Eight overlapping spheres and a dome-shaped target depth map."""
    n = {"tiny": 8, "full": 256, "wider": 810, "gpu": 1024}[size]
    rng = np.random.default_rng(4)
    centres = rng.uniform(-0.8, 0.8, (8, 3))
    radii = rng.uniform(0.3, 0.5, 8)
    y, x = np.meshgrid(np.linspace(-1, 1, n), np.linspace(-1, 1, n), indexing="ij")
    return centres, radii, 2.0 + 2.0 * (x * x + y * y), 8.0


def mpm(
    x0: np.ndarray,
    v0: np.ndarray,
    target: np.ndarray,
    n_grid: int,
    steps: int,
    dt: float,
    mu: float,
    lam: float,
) -> float:
    """Squared distance to ``target`` of a neo-Hookean MLS-MPM block of unit particles."""
    n = x0.shape[0]
    dx = 1.0 / n_grid
    scale = 4.0 * n_grid * n_grid
    x = x0.copy()
    v = v0.copy()
    C = np.zeros((n, 2, 2))
    F = np.zeros((n, 2, 2))
    for p in range(n):
        F[p, 0, 0] = 1.0
        F[p, 1, 1] = 1.0
    grid_v = np.zeros((n_grid, n_grid, 2))
    grid_m = np.zeros((n_grid, n_grid))
    for _ in range(steps):
        grid_v[:] = 0.0
        grid_m[:] = 0.0
        for p in range(n):  # particle to grid
            f00 = F[p, 0, 0] + dt * (C[p, 0, 0] * F[p, 0, 0] + C[p, 0, 1] * F[p, 1, 0])
            f01 = F[p, 0, 1] + dt * (C[p, 0, 0] * F[p, 0, 1] + C[p, 0, 1] * F[p, 1, 1])
            f10 = F[p, 1, 0] + dt * (C[p, 1, 0] * F[p, 0, 0] + C[p, 1, 1] * F[p, 1, 0])
            f11 = F[p, 1, 1] + dt * (C[p, 1, 0] * F[p, 0, 1] + C[p, 1, 1] * F[p, 1, 1])
            F[p, 0, 0] = f00
            F[p, 0, 1] = f01
            F[p, 1, 0] = f10
            F[p, 1, 1] = f11
            pressure = lam * math.log(f00 * f11 - f01 * f10) - mu
            shear = mu * (f00 * f10 + f01 * f11)
            a00 = C[p, 0, 0] - dt * scale * (mu * (f00 * f00 + f01 * f01) + pressure)
            a01 = C[p, 0, 1] - dt * scale * shear
            a10 = C[p, 1, 0] - dt * scale * shear
            a11 = C[p, 1, 1] - dt * scale * (mu * (f10 * f10 + f11 * f11) + pressure)
            bi = int(x[p, 0] * n_grid - 0.5)
            bj = int(x[p, 1] * n_grid - 0.5)
            fx = x[p, 0] * n_grid - bi
            fy = x[p, 1] * n_grid - bj
            wx = (0.5 * (1.5 - fx) ** 2, 0.75 - (fx - 1.0) ** 2, 0.5 * (fx - 0.5) ** 2)
            wy = (0.5 * (1.5 - fy) ** 2, 0.75 - (fy - 1.0) ** 2, 0.5 * (fy - 0.5) ** 2)
            for i in range(3):
                for j in range(3):
                    w = wx[i] * wy[j]
                    ox = (i - fx) * dx
                    oy = (j - fy) * dx
                    grid_v[bi + i, bj + j, 0] += w * (v[p, 0] + a00 * ox + a01 * oy)
                    grid_v[bi + i, bj + j, 1] += w * (v[p, 1] + a10 * ox + a11 * oy)
                    grid_m[bi + i, bj + j] += w
        for gi in prange(n_grid):  # momentum to velocity, gravity, slip floor
            for gj in range(n_grid):
                if grid_m[gi, gj] > 0.0:
                    grid_v[gi, gj, 0] /= grid_m[gi, gj]
                    grid_v[gi, gj, 1] /= grid_m[gi, gj]
                    grid_v[gi, gj, 1] -= dt * 9.81
                    if gj < 3 and grid_v[gi, gj, 1] < 0.0:
                        grid_v[gi, gj, 1] = 0.0
        for p in prange(n):  # grid to particle
            bi = int(x[p, 0] * n_grid - 0.5)
            bj = int(x[p, 1] * n_grid - 0.5)
            fx = x[p, 0] * n_grid - bi
            fy = x[p, 1] * n_grid - bj
            wx = (0.5 * (1.5 - fx) ** 2, 0.75 - (fx - 1.0) ** 2, 0.5 * (fx - 0.5) ** 2)
            wy = (0.5 * (1.5 - fy) ** 2, 0.75 - (fy - 1.0) ** 2, 0.5 * (fy - 0.5) ** 2)
            for k in range(2):
                v[p, k] = 0.0
                C[p, k, 0] = 0.0
                C[p, k, 1] = 0.0
                for i in range(3):
                    for j in range(3):
                        g = wx[i] * wy[j] * grid_v[bi + i, bj + j, k]
                        v[p, k] += g
                        C[p, k, 0] += scale * g * (i - fx) * dx
                        C[p, k, 1] += scale * g * (j - fy) * dx
                x[p, k] += dt * v[p, k]
    loss = 0.0
    for p in range(n):
        for k in range(2):
            loss += (x[p, k] - target[p, k]) ** 2
    return loss


def mpm_inputs(size: str) -> tuple:
    """A jittered square block thrown at the floor."""
    side, n_grid, steps, dt = {
        "tiny": (4, 8, 8, 5e-3),
        "full": (64, 64, 50, 5e-4),
        "longer": (64, 64, 500, 5e-5),
        "wider": (202, 202, 50, 1.5e-4),
        "gpu": (1024, 1024, 50, 3e-5),
    }[size]
    rng = np.random.default_rng(5)
    ids = np.arange(side * side)
    cells = np.stack([ids // side, ids % side], axis=1) + rng.uniform(0.3, 0.7, (ids.size, 2))
    x0 = np.array([0.25, 3.0 / n_grid]) + 0.5 * cells / n_grid
    v0 = np.array([0.5, -1.0]) + 0.1 * rng.standard_normal(x0.shape)
    return x0, v0, x0 + np.array([0.02, 0.0]), n_grid, steps, dt, 40.0, 40.0


def chain(lengths: np.ndarray, theta0: np.ndarray, steps: int, dt: float) -> float:
    """Squared tip distance from (0.5, -0.5), summed over pendulum chains of unit point masses."""
    n_chains, n = lengths.shape
    loss = 0.0
    for c in prange(n_chains):
        theta = theta0[c].copy()
        omega = np.zeros(n)
        M = np.zeros((n, n))
        b = np.zeros(n)
        for _ in range(steps):
            for i in range(n):  # mass matrix and right-hand side
                b[i] = -9.81 * (n - i) * lengths[c, i] * math.sin(theta[i])
                for j in range(i + 1):
                    w = (n - i) * lengths[c, i] * lengths[c, j]
                    M[i, j] = w * math.cos(theta[i] - theta[j])
                    s = w * math.sin(theta[i] - theta[j])
                    b[i] -= s * omega[j] * omega[j]
                    b[j] += s * omega[i] * omega[i]
            for j in range(n):  # Cholesky factor overwrites the lower triangle
                for k in range(j):
                    M[j, j] -= M[j, k] * M[j, k]
                M[j, j] = math.sqrt(M[j, j])
                for i in range(j + 1, n):
                    for k in range(j):
                        M[i, j] -= M[i, k] * M[j, k]
                    M[i, j] /= M[j, j]
            for i in range(n):  # forward substitution
                for k in range(i):
                    b[i] -= M[i, k] * b[k]
                b[i] /= M[i, i]
            for i in range(n - 1, -1, -1):  # back substitution
                for k in range(i + 1, n):
                    b[i] -= M[k, i] * b[k]
                b[i] /= M[i, i]
            for i in range(n):
                omega[i] += dt * b[i]
                theta[i] += dt * omega[i]
        tip_x = 0.0
        tip_y = 0.0
        for i in range(n):
            tip_x += lengths[c, i] * math.sin(theta[i])
            tip_y -= lengths[c, i] * math.cos(theta[i])
        loss += (tip_x - 0.5) ** 2 + (tip_y + 0.5) ** 2
    return loss


def chain_inputs(size: str) -> tuple:
    """Chains of total length about one, released from rest."""
    n_chains, n, steps = {
        "tiny": (2, 4, 10),
        "full": (256, 12, 50),
        "longer": (256, 12, 500),
        "wider": (2560, 12, 50),
        "gpu": (32768, 12, 50),
    }[size]
    rng = np.random.default_rng(6)
    lengths = rng.uniform(0.8, 1.2, (n_chains, n)) / n
    theta0 = 0.6 + 0.2 * rng.standard_normal((n_chains, n))
    return lengths, theta0, steps, 0.004

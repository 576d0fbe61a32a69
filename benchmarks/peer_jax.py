"""The workloads in idiomatic JAX (float64, jit + scan, vectorised).

``NAME(*args)`` returns ``run``; ``run()`` gives ``(loss, gradients)`` and
``run.primal()`` the loss alone.  ``remat`` wraps each step in ``jax.checkpoint``;
the default is whichever was faster at size "full".
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

jax.config.update("jax_enable_x64", True)


def _runner(loss_fn, arrays, argnums):
    arrays = [jnp.asarray(a) for a in arrays]
    primal = jax.jit(loss_fn)
    both = jax.jit(jax.value_and_grad(loss_fn, argnums))

    def run():
        loss, grads = both(*arrays)
        return float(loss), tuple(np.asarray(g) for g in grads)

    run.primal = lambda: float(primal(*arrays))
    return run


def _scan(step, state, remat, xs=None, length=None, unroll=1):
    step = jax.checkpoint(step, prevent_cse=False) if remat else step
    return lax.scan(step, state, xs, length=length, unroll=unroll)


def wave(vel, source, observed, row, dt, remat=False, unroll=1, halo=True):
    """``halo`` slices the interior and pads the result; otherwise the input is padded."""
    ny, nx = vel.shape

    def loss_fn(vel, source, observed):
        c2 = (vel[1:-1, 1:-1] * dt) ** 2

        def step(state, data):
            prev, cur = state
            u = cur if halo else jnp.pad(cur, 1)
            lap = u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:] - 4.0 * u[1:-1, 1:-1]
            nxt = 2.0 * cur - prev + (jnp.pad(c2 * lap, 1) if halo else jnp.pad(c2, 1) * lap)
            nxt = nxt.at[ny // 2, nx // 2].add(data[0])
            return (cur, nxt), 0.5 * jnp.sum((nxt[row] - data[1]) ** 2)

        zero = jnp.zeros_like(vel)
        return _scan(step, (zero, zero), remat, (source, observed), unroll=unroll)[1].sum()

    return _runner(loss_fn, (vel, source, observed), (0,))


def nbody(x0, v0, mass, target, steps, dt, soft, remat=True):
    def loss_fn(x0, v0, mass, target):
        def step(state, _):
            x, v = state  # (3, n): one n-by-n array per component
            d = [c[None, :] - c[:, None] for c in x]
            r2 = d[0] ** 2 + d[1] ** 2 + d[2] ** 2 + soft * soft
            w = mass / (r2 * jnp.sqrt(r2))
            v = v + dt * jnp.stack([(w * c).sum(1) for c in d])
            return (x + dt * v, v), None

        (x, _), _ = _scan(step, (x0.T, v0.T), remat, length=steps)
        return jnp.sum((x.T - target) ** 2)

    return _runner(loss_fn, (x0, v0, mass, target), (1, 2))


def cloth(rest, edges, x0, inv_mass, target, steps, dt, stiffness, remat=False):
    def loss_fn(rest, edges, x0, inv_mass, target):
        a, b = edges[:, 0], edges[:, 1]

        def step(state, _):
            x, v = state
            d = x[b] - x[a]
            length = jnp.sqrt(jnp.sum(d * d, axis=1))
            pull = (stiffness * (length - rest) / length)[:, None] * d
            f = (
                jnp.broadcast_to(jnp.array([0.0, 0.0, -9.81]), x.shape)
                .at[a]
                .add(pull)
                .at[b]
                .add(-pull)
            )
            v = 0.99 * v + dt * inv_mass[:, None] * f
            return (x + dt * v, v), None

        (x, _), _ = _scan(step, (x0, jnp.zeros_like(x0)), remat, length=steps)
        return jnp.sum((x - target) ** 2)

    return _runner(loss_fn, (rest, edges, x0, inv_mass, target), (0,))


def march(centres, radii, target, sharpness, remat=True):
    """Reverse mode rejects ``while_loop``, so every ray takes 64 masked steps."""
    ny, nx = target.shape

    def loss_fn(centres, radii, target):
        w, u = jnp.meshgrid(
            (jnp.arange(ny) + 0.5) / ny - 0.5, (jnp.arange(nx) + 0.5) / nx - 0.5, indexing="ij"
        )
        inv = 1.0 / jnp.sqrt(u * u + w * w + 1.0)

        def step(state, _):
            t, active = state
            total = 0.0
            for s in range(radii.shape[0]):
                dx, dy, dz = (
                    t * u * inv - centres[s, 0],
                    t * w * inv - centres[s, 1],
                    t * inv - 3.0 - centres[s, 2],
                )
                total += jnp.exp(-sharpness * (jnp.sqrt(dx * dx + dy * dy + dz * dz) - radii[s]))
            dist = -jnp.log(total) / sharpness
            t = jnp.where(active, t + dist, t)
            return (t, active & (dist > 1e-4) & (t < 6.0)), None

        (t, _), _ = _scan(step, (jnp.zeros((ny, nx)), jnp.ones((ny, nx), bool)), remat, length=64)
        return jnp.mean((jnp.minimum(t, 6.0) - target) ** 2)

    return _runner(loss_fn, (centres, radii, target), (0, 1))


def mpm(x0, v0, target, n_grid, steps, dt, mu, lam, remat=False):
    n = x0.shape[0]
    scale = 4.0 * n_grid * n_grid
    offsets = np.array([(i, j) for i in range(3) for j in range(3)])
    floor = (np.arange(n_grid * n_grid) % n_grid) < 3

    def matmul(a, b):  # explicit 2x2 products, which XLA can fuse
        return a[..., :, 0, None] * b[..., None, 0, :] + a[..., :, 1, None] * b[..., None, 1, :]

    def step(state, _):
        x, v, C, F = state
        F = F + dt * matmul(C, F)
        J = F[:, 0, 0] * F[:, 1, 1] - F[:, 0, 1] * F[:, 1, 0]
        stress = mu * matmul(F, F.swapaxes(1, 2)) + (lam * jnp.log(J) - mu)[
            :, None, None
        ] * jnp.eye(2)
        A = C - dt * scale * stress
        base = (x * n_grid - 0.5).astype(int)
        fx = x * n_grid - base
        w1 = jnp.stack(
            [0.5 * (1.5 - fx) ** 2, 0.75 - (fx - 1.0) ** 2, 0.5 * (fx - 0.5) ** 2], axis=1
        )
        w = (w1[:, :, None, 0] * w1[:, None, :, 1]).reshape(n, 9, 1)
        off = (offsets - fx[:, None]) / n_grid
        node = (base[:, :1] + offsets[:, 0]) * n_grid + base[:, 1:] + offsets[:, 1]
        momentum = w * (v[:, None] + matmul(off, A.swapaxes(1, 2)))
        grid = jnp.zeros((n_grid * n_grid, 3)).at[node].add(jnp.concatenate([momentum, w], axis=2))
        gv = grid[:, :2] / jnp.where(
            grid[:, 2:] > 0, grid[:, 2:], 1.0
        )  # guard before dividing, or NaN gradient
        vy = gv[:, 1] - dt * 9.81
        gv = jnp.stack([gv[:, 0], jnp.where(floor & (vy < 0), 0.0, vy)], axis=1)
        g = w * gv[node]
        v = g.sum(1)
        C = scale * (g[..., None] * off[:, :, None, :]).sum(1)
        return (x + dt * v, v, C, F), None

    def loss_fn(x0, v0, target):
        state = (x0, v0, jnp.zeros((n, 2, 2)), jnp.broadcast_to(jnp.eye(2), (n, 2, 2)))
        return jnp.sum((_scan(step, state, remat, length=steps)[0][0] - target) ** 2)

    return _runner(loss_fn, (x0, v0, target), (1,))


def chain(lengths, theta0, steps, dt, remat=False):
    n = lengths.shape[1]
    below = n - np.maximum.outer(np.arange(n), np.arange(n))

    def one(length, theta):
        w = below * jnp.outer(length, length)

        def step(state, _):
            theta, omega = state
            s, c = jnp.sin(theta), jnp.cos(theta)  # angle-sum identities: 2n trig calls, not 2n^2
            M = w * (jnp.outer(c, c) + jnp.outer(s, s))
            b = -9.81 * below.diagonal() * length * s - (
                w * (jnp.outer(s, c) - jnp.outer(c, s)) * omega**2
            ).sum(1)
            omega = omega + dt * jax.scipy.linalg.solve(M, b, assume_a="pos")
            return (theta + dt * omega, omega), None

        (theta, _), _ = _scan(step, (theta, jnp.zeros(n)), remat, length=steps)
        return (length @ jnp.sin(theta) - 0.5) ** 2 + (0.5 - length @ jnp.cos(theta)) ** 2

    return _runner(
        lambda length, theta: jax.vmap(one)(length, theta).sum(), (lengths, theta0), (0, 1)
    )

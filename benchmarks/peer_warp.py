"""The workloads in NVIDIA Warp on the CPU (float64, ``wp.Tape``).

``NAME(*args)`` returns ``run``; ``run()`` gives ``(loss, gradients)`` and
``run.primal()`` the loss of the in-place program, with no tape.
``natural=True`` differentiates the in-place program instead of the rewrite.
"""

import numpy as np
import warp as wp

wp.init()

f64, vec2, vec3, mat2 = wp.float64, wp.vec2d, wp.vec3d, wp.mat22d
Reals, Grid = wp.array(dtype=f64), wp.array2d(dtype=f64)
Vec2s, Vec3s, Mat2s = wp.array(dtype=vec2), wp.array(dtype=vec3), wp.array(dtype=mat2)


def _array(a, dtype=f64, grad=False):
    return wp.array(a, dtype=dtype, requires_grad=grad)


def _history(count, shape, dtype, keep, ring=1):
    """``count`` arrays: all distinct if ``keep``, otherwise ``ring`` buffers reused."""
    pool = [
        wp.zeros(shape, dtype=dtype, requires_grad=True) for _ in range(count if keep else ring)
    ]
    return [pool[t % len(pool)] for t in range(count)]


def _runner(build, params, natural):
    loss = wp.zeros(1, dtype=f64, requires_grad=True)
    taped, in_place = build(not natural), build(False)

    def run():
        loss.zero_()
        with wp.Tape() as tape:
            taped(loss)
        value = float(loss.numpy()[0])
        tape.backward(loss)
        grads = tuple(p.grad.numpy().copy() for p in params)
        tape.zero()
        return value, grads

    def primal():
        loss.zero_()
        in_place(loss)
        return float(loss.numpy()[0])

    run.primal = primal
    return run


@wp.kernel(module="wave")
def _wave_step(vel: Grid, prev: Grid, cur: Grid, dt: f64, pulse: f64, sy: int, sx: int, nxt: Grid):
    a, b = wp.tid()
    i = a + 1
    j = b + 1
    lap = cur[i - 1, j] + cur[i + 1, j] + cur[i, j - 1] + cur[i, j + 1] - f64(4.0) * cur[i, j]
    c = vel[i, j] * dt
    nxt[i, j] = (
        f64(2.0) * cur[i, j]
        - prev[i, j]
        + c * c * lap
        + wp.where(i == sy and j == sx, pulse, f64(0.0))
    )


@wp.kernel(module="wave")
def _wave_misfit(u: Grid, observed: Grid, t: int, row: int, loss: Reals):
    j = wp.tid()
    r = u[row, j] - observed[t, j]
    wp.atomic_add(loss, 0, f64(0.5) * r * r)


def wave(vel, source, observed, row, dt, natural=False):
    ny, nx = vel.shape
    vel, observed = _array(vel, grad=True), _array(observed)

    def build(keep):
        u = _history(len(source) + 2, (ny, nx), f64, keep, ring=3)

        def forward(loss):
            u[0].zero_(), u[1].zero_()
            for t, pulse in enumerate(source):
                wp.launch(
                    _wave_step,
                    (ny - 2, nx - 2),
                    [vel, u[t], u[t + 1], dt, pulse, ny // 2, nx // 2],
                    [u[t + 2]],
                )
                wp.launch(_wave_misfit, nx, [u[t + 2], observed, t, row], [loss])

        return forward

    return _runner(build, [vel], natural)


@wp.kernel(module="points")
def _distance3(x: Vec3s, target: Vec3s, loss: Reals):
    i = wp.tid()
    wp.atomic_add(loss, 0, wp.length_sq(x[i] - target[i]))


@wp.kernel(module="points")
def _kick(x: Vec3s, v: Vec3s, mass: Reals, dt: f64, soft: f64, v_new: Vec3s):
    i = wp.tid()
    xi = x[i]
    acc = vec3()
    for j in range(x.shape[0]):
        d = x[j] - xi
        r2 = wp.dot(d, d) + soft * soft
        acc += d * (mass[j] / (r2 * wp.sqrt(r2)))
    v_new[i] = v[i] + dt * acc


@wp.kernel(module="points")
def _drift(x: Vec3s, v: Vec3s, dt: f64, x_new: Vec3s):
    i = wp.tid()
    x_new[i] = x[i] + dt * v[i]


def nbody(x0, v0, mass, target, steps, dt, soft, natural=False):
    n = len(x0)
    x0, v0, mass, target = (
        _array(x0, vec3),
        _array(v0, vec3, True),
        _array(mass, grad=True),
        _array(target, vec3),
    )

    def build(keep):
        x, v = [x0, *_history(steps, n, vec3, keep)], [v0, *_history(steps, n, vec3, keep)]

        def forward(loss):
            for t in range(steps):
                wp.launch(_kick, n, [x[t], v[t], mass, dt, soft], [v[t + 1]])
                wp.launch(_drift, n, [x[t], v[t + 1], dt], [x[t + 1]])
            wp.launch(_distance3, n, [x[-1], target], [loss])

        return forward

    return _runner(build, [v0, mass], natural)


@wp.kernel(module="points")
def _springs(x: Vec3s, edges: wp.array2d(dtype=int), rest: Reals, stiffness: f64, f: Vec3s):
    e = wp.tid()
    a = edges[e, 0]
    b = edges[e, 1]
    d = x[b] - x[a]
    length = wp.length(d)
    pull = d * (stiffness * (length - rest[e]) / length)
    wp.atomic_add(f, a, pull)
    wp.atomic_sub(f, b, pull)


@wp.kernel(module="points")
def _integrate(x: Vec3s, v: Vec3s, f: Vec3s, inv_mass: Reals, dt: f64, x_new: Vec3s, v_new: Vec3s):
    i = wp.tid()
    vi = f64(0.99) * v[i] + dt * inv_mass[i] * (f[i] + vec3(f64(0.0), f64(0.0), f64(-9.81)))
    v_new[i] = vi
    x_new[i] = x[i] + dt * vi


def cloth(rest, edges, x0, inv_mass, target, steps, dt, stiffness, natural=False):
    n = len(x0)
    rest, edges, inv_mass = (
        _array(rest, grad=True),
        _array(edges.astype(np.int32), int),
        _array(inv_mass),
    )
    x0, v0, target = _array(x0, vec3), wp.zeros(n, dtype=vec3), _array(target, vec3)

    def build(keep):
        x, v = [x0, *_history(steps, n, vec3, keep)], [v0, *_history(steps, n, vec3, keep)]
        f = _history(steps, n, vec3, keep)

        def forward(loss):
            for t in range(steps):
                f[t].zero_()
                wp.launch(_springs, len(rest), [x[t], edges, rest, stiffness], [f[t]])
                wp.launch(_integrate, n, [x[t], v[t], f[t], inv_mass, dt], [x[t + 1], v[t + 1]])
            wp.launch(_distance3, n, [x[-1], target], [loss])

        return forward

    return _runner(build, [rest], natural)


@wp.func
def _ray(i: int, j: int, ny: int, nx: int):
    return wp.normalize(
        vec3(
            (f64(j) + f64(0.5)) / f64(nx) - f64(0.5),
            (f64(i) + f64(0.5)) / f64(ny) - f64(0.5),
            f64(1.0),
        )
    )


@wp.func
def _sdf(p: vec3, centres: Vec3s, radii: Reals, sharpness: f64):
    q = p - vec3(f64(0.0), f64(0.0), f64(3.0))
    total = f64(0.0)
    for s in range(8):  # a literal bound, so that Warp unrolls it
        total += wp.exp(-sharpness * (wp.length(q - centres[s]) - radii[s]))
    return -wp.log(total) / sharpness


@wp.func
def _trace(ray: vec3, centres: Vec3s, radii: Reals, sharpness: f64):
    t = f64(0.0)
    dist = f64(1.0)
    count = int(0)  # noqa: RUF046, UP018 (Warp makes a bare literal a constant)
    while dist > f64(1e-4) and t < f64(6.0) and count < 64:
        dist = _sdf(t * ray, centres, radii, sharpness)
        t += dist
        count += 1
    return t


@wp.kernel(module="march_natural")
def _march_natural(centres: Vec3s, radii: Reals, target: Grid, sharpness: f64, loss: Reals):
    i, j = wp.tid()
    t = _trace(_ray(i, j, target.shape[0], target.shape[1]), centres, radii, sharpness)
    r = wp.min(t, f64(6.0)) - target[i, j]
    wp.atomic_add(loss, 0, r * r / f64(target.shape[0] * target.shape[1]))


@wp.kernel(module="march")
def _march_step(
    centres: Vec3s,
    radii: Reals,
    sharpness: f64,
    k: int,
    t: Grid,
    stop: wp.array2d(dtype=int),
    t_new: Grid,
):
    i, j = wp.tid()
    if k < stop[i, j]:  # ``stop`` only ever drops to k + 1, so the replayed test agrees
        dist = _sdf(t[i, j] * _ray(i, j, t.shape[0], t.shape[1]), centres, radii, sharpness)
        t_new[i, j] = t[i, j] + dist
        if dist <= f64(1e-4) or t[i, j] + dist >= f64(6.0):
            stop[i, j] = k + 1
    else:
        t_new[i, j] = t[i, j]


@wp.kernel(module="march")
def _march_loss(t: Grid, target: Grid, loss: Reals):
    i, j = wp.tid()
    r = wp.min(t[i, j], f64(6.0)) - target[i, j]
    wp.atomic_add(loss, 0, r * r / f64(target.shape[0] * target.shape[1]))


def march(centres, radii, target, sharpness, natural=False):
    """The rewrite turns the ``while`` loop into 64 launches, each with its own depth image."""
    shape = target.shape
    centres, radii, target = _array(centres, vec3, True), _array(radii, grad=True), _array(target)

    def build(keep):
        if not keep:
            return lambda loss: wp.launch(
                _march_natural, shape, [centres, radii, target, sharpness], [loss]
            )
        t, stop = _history(65, shape, f64, True), wp.zeros(shape, dtype=int)

        def forward(loss):
            stop.fill_(64)
            for k in range(64):
                wp.launch(
                    _march_step, shape, [centres, radii, sharpness, k, t[k]], [stop, t[k + 1]]
                )
            wp.launch(_march_loss, shape, [t[-1], target], [loss])

        return forward

    return _runner(build, [centres, radii], natural)


@wp.func
def _weights(f: f64):
    a = f64(1.5) - f
    b = f - f64(1.0)
    c = f - f64(0.5)
    return vec3(f64(0.5) * a * a, f64(0.75) - b * b, f64(0.5) * c * c)


@wp.kernel(module="mpm")
def _p2g(
    x: Vec2s,
    v: Vec2s,
    C: Mat2s,
    F: Mat2s,
    dt: f64,
    mu: f64,
    lam: f64,
    F_new: Mat2s,
    grid: wp.array2d(dtype=vec3),
):
    p = wp.tid()
    n = f64(grid.shape[0])
    Fp = F[p] + dt * (C[p] @ F[p])
    stress = mu * (Fp @ wp.transpose(Fp)) + (lam * wp.log(wp.determinant(Fp)) - mu) * wp.identity(
        2, dtype=f64
    )
    A = C[p] - dt * f64(4.0) * n * n * stress
    F_new[p] = Fp
    pos = x[p] * n
    bi = int(pos[0] - f64(0.5))
    bj = int(pos[1] - f64(0.5))
    fx = pos - vec2(f64(bi), f64(bj))
    wx = _weights(fx[0])
    wy = _weights(fx[1])
    vp = v[p]
    for i in range(3):
        for j in range(3):
            m = vp + A @ ((vec2(f64(i), f64(j)) - fx) / n)
            wp.atomic_add(grid, bi + i, bj + j, wx[i] * wy[j] * vec3(m[0], m[1], f64(1.0)))


@wp.kernel(module="mpm")
def _grid_update(grid: wp.array2d(dtype=vec3), dt: f64, grid_v: wp.array2d(dtype=vec2)):
    i, j = wp.tid()
    g = grid[i, j]
    out = vec2()
    if g[2] > f64(0.0):
        vy = g[1] / g[2] - dt * f64(9.81)
        out = vec2(g[0] / g[2], wp.where(j < 3 and vy < f64(0.0), f64(0.0), vy))
    grid_v[i, j] = out


@wp.kernel(module="mpm")
def _g2p(
    x: Vec2s, grid_v: wp.array2d(dtype=vec2), dt: f64, x_new: Vec2s, v_new: Vec2s, C_new: Mat2s
):
    p = wp.tid()
    n = f64(grid_v.shape[0])
    pos = x[p] * n
    bi = int(pos[0] - f64(0.5))
    bj = int(pos[1] - f64(0.5))
    fx = pos - vec2(f64(bi), f64(bj))
    wx = _weights(fx[0])
    wy = _weights(fx[1])
    vp = vec2()
    Cp = mat2()
    for i in range(3):
        for j in range(3):
            g = wx[i] * wy[j] * grid_v[bi + i, bj + j]
            vp += g
            Cp += wp.outer(g, vec2(f64(i), f64(j)) - fx)
    v_new[p] = vp
    C_new[p] = f64(4.0) * n * Cp
    x_new[p] = x[p] + dt * vp


@wp.kernel(module="mpm")
def _distance2(x: Vec2s, target: Vec2s, loss: Reals):
    i = wp.tid()
    wp.atomic_add(loss, 0, wp.length_sq(x[i] - target[i]))


def mpm(x0, v0, target, n_grid, steps, dt, mu, lam, natural=False):
    n, cells = len(x0), (n_grid, n_grid)
    x0, v0, target = _array(x0, vec2), _array(v0, vec2, True), _array(target, vec2)
    C0, F0 = wp.zeros(n, dtype=mat2), _array(np.tile(np.eye(2), (n, 1, 1)), mat2)

    def build(keep):
        x, v, C, F = ([a, *_history(steps, n, a.dtype, keep)] for a in (x0, v0, C0, F0))
        grid, grid_v = _history(steps, cells, vec3, keep), _history(steps, cells, vec2, keep)

        def forward(loss):
            for t in range(steps):
                grid[t].zero_()
                wp.launch(_p2g, n, [x[t], v[t], C[t], F[t], dt, mu, lam], [F[t + 1], grid[t]])
                wp.launch(_grid_update, cells, [grid[t], dt], [grid_v[t]])
                wp.launch(_g2p, n, [x[t], grid_v[t], dt], [x[t + 1], v[t + 1], C[t + 1]])
            wp.launch(_distance2, n, [x[-1], target], [loss])

        return forward

    return _runner(build, [v0], natural)


def chain(lengths, theta0, steps, dt, natural=False, in_place_cholesky=False):
    """The link count is baked in, every inner loop is unrolled and each step is one launch.

    ``in_place_cholesky=True`` overwrites the local matrix; its gradient is silently
    wrong unless ``WARP_OVERWRITES=1``.  The default writes each component once.
    """
    count, N = lengths.shape
    vec, mat = wp.types.vector(N, f64), wp.types.matrix((N, N), f64)
    Vecs = wp.array(dtype=vec)

    @wp.kernel(module="chain_in_place")
    def step_in_place(
        lengths: Vecs, thetas: Vecs, omegas: Vecs, dt: f64, theta_new: Vecs, omega_new: Vecs
    ):
        c = wp.tid()
        length = lengths[c]
        theta = thetas[c]
        omega = omegas[c]
        M = mat()
        b = vec()
        for i in range(N):
            b[i] = f64(-9.81) * f64(N - i) * length[i] * wp.sin(theta[i])
            for j in range(wp.static(i + 1)):
                w = f64(N - i) * length[i] * length[j]
                M[i, j] = w * wp.cos(theta[i] - theta[j])
                s = w * wp.sin(theta[i] - theta[j])
                b[i] -= s * omega[j] * omega[j]
                b[j] += s * omega[i] * omega[i]
        for j in range(N):
            for k in range(wp.static(j)):
                M[j, j] -= M[j, k] * M[j, k]
            M[j, j] = wp.sqrt(M[j, j])
            for i in range(wp.static(j + 1), N):
                for k in range(wp.static(j)):
                    M[i, j] -= M[i, k] * M[j, k]
                M[i, j] = M[i, j] / M[j, j]
        for i in range(N):
            for k in range(wp.static(i)):
                b[i] -= M[i, k] * b[k]
            b[i] = b[i] / M[i, i]
        for i in range(wp.static(N - 1), -1, -1):
            for k in range(wp.static(i + 1), N):
                b[i] -= M[k, i] * b[k]
            b[i] = b[i] / M[i, i]
        spin = omega + dt * b
        omega_new[c] = spin
        theta_new[c] = theta + dt * spin

    @wp.kernel(module="chain")
    def step_write_once(
        lengths: Vecs, thetas: Vecs, omegas: Vecs, dt: f64, theta_new: Vecs, omega_new: Vecs
    ):
        c = wp.tid()
        length = lengths[c]
        theta = thetas[c]
        omega = omegas[c]
        L = mat()
        b = vec()
        y = vec()
        z = vec()
        for i in range(N):
            b[i] += f64(-9.81) * f64(N - i) * length[i] * wp.sin(theta[i])
            for j in range(wp.static(i + 1)):
                w = f64(N - i) * length[i] * length[j]
                s = w * wp.sin(theta[i] - theta[j])
                b[i] -= s * omega[j] * omega[j]
                b[j] += s * omega[i] * omega[i]
                m = w * wp.cos(theta[i] - theta[j])
                for k in range(wp.static(j)):
                    m -= L[i, k] * L[j, k]
                if wp.static(i == j):
                    L[i, j] = wp.sqrt(m)
                else:
                    L[i, j] = m / L[j, j]
        for i in range(N):
            r = b[i]
            for k in range(wp.static(i)):
                r -= L[i, k] * y[k]
            y[i] = r / L[i, i]
        for i in range(wp.static(N - 1), -1, -1):
            r = y[i]
            for k in range(wp.static(i + 1), N):
                r -= L[k, i] * z[k]
            z[i] = r / L[i, i]
        spin = omega + dt * z
        omega_new[c] = spin
        theta_new[c] = theta + dt * spin

    step = step_in_place if in_place_cholesky else step_write_once

    @wp.kernel(module="chain")
    def tip(lengths: Vecs, thetas: Vecs, loss: Reals):
        c = wp.tid()
        length = lengths[c]
        theta = thetas[c]
        p = vec2(f64(-0.5), f64(0.5))
        for i in range(N):
            p += length[i] * vec2(wp.sin(theta[i]), -wp.cos(theta[i]))
        wp.atomic_add(loss, 0, wp.length_sq(p))

    lengths, theta0, omega0 = (
        _array(lengths, vec, True),
        _array(theta0, vec, True),
        wp.zeros(count, dtype=vec),
    )

    def build(keep):
        theta, omega = (
            [theta0, *_history(steps, count, vec, keep)],
            [omega0, *_history(steps, count, vec, keep)],
        )

        def forward(loss):
            for t in range(steps):
                wp.launch(
                    step, count, [lengths, theta[t], omega[t], dt], [theta[t + 1], omega[t + 1]]
                )
            wp.launch(tip, count, [lengths, theta[-1]], [loss])

        return forward

    return _runner(build, [lengths, theta0], natural)

"""Gradients through SciPy's solvers, beside what SciPy takes for the value alone.

python solvers.py [sparse] [stiff] [diffrax]
"""

import sys
import warnings
from functools import partial

import numpy as np
from scipy import sparse
from scipy.integrate import solve_ivp
from scipy.sparse.linalg import spsolve
from timing import medians

import retrograd as rg

SIDE = 317  # of a square grid, which so has 100,489 unknowns

RATES = np.array(
    [2, 0.5, 3e4, 1e3, 8, 0.3, 5e3, 40, 1, 0.2, 2e5, 9e3, 4, 1, 700, 5, 0.6, 0.1, 60, 2]
)
START, TIMES = np.array([1.0, 0.8, 0, 0, 0.3, 0, 0, 0.5, 0, 0]), np.geomspace(1e-3, 50, 30)
TOLERANCES = {"rtol": 1e-6, "atol": 1e-9}


def conduction(log_conductivity, ends):
    """The matrix of a network of conductors, each node of which also leaks."""
    k, (a, b), nodes = np.exp(log_conductivity), ends, np.arange(SIDE**2)
    values = np.concatenate((k, k, -k, -k, np.full(len(nodes), 1e-3)))
    places = np.concatenate((a, b, a, b, nodes)), np.concatenate((a, b, b, a, nodes))
    return sparse.csc_array((values, places))


def heating(log_conductivity, ends, source):
    return np.sum(spsolve(conduction(log_conductivity, ends), source) ** 2)


def time_sparse():
    rng, grid = np.random.default_rng(0), np.arange(SIDE**2).reshape(SIDE, SIDE)
    ends = np.array(
        [np.r_[grid[1:].flat, grid[:, 1:].flat], np.r_[grid[:-1].flat, grid[:, :-1].flat]]
    )
    x, v, source = *rng.normal(0, 0.3, (2, ends.shape[1])), rng.normal(size=SIDE**2)
    both, matrix = rg.value_and_grad(heating, fallback=False), conduction(x, ends)
    slope = (heating(x + 1e-5 * v, ends, source) - heating(x - 1e-5 * v, ends, source)) / 2e-5
    np.testing.assert_allclose(both(x, ends, source)[1] @ v, slope, rtol=1e-5)
    solve, ours = medians(lambda: spsolve(matrix, source), lambda: both(x, ends, source), rounds=5)
    print(f"spsolve {solve:.2f} s; assembly, solve and gradient {ours:.2f} s: {ours / solve:.2f}x")


def reactions(t, y, k):
    """Ten species and ten reversible reactions, whose rates span six decades."""
    a, b, c, d, e, f, g, h, i, j = y
    r0, r1 = k[0] * a * b - k[1] * c, k[2] * c - k[3] * d
    r2, r3 = k[4] * d * e - k[5] * f, k[6] * f - k[7] * g * e
    r4, r5 = k[8] * g - k[9] * b * b, k[10] * g * h - k[11] * i
    r6, r7 = k[12] * i - k[13] * j * h, k[14] * j * j - k[15] * a
    r8, r9 = k[16] * a - k[17] * h, k[18] * d * j - k[19] * e
    return [
        r7 - r0 - r8,
        2 * r4 - r0,
        r0 - r1,
        r1 - r2 - r9,
        r3 - r2 + r9,
        r2 - r3,
        r3 - r4 - r5,
        r6 - r5 + r8,
        r5 - r6,
        r6 - 2 * r7 - r9,
    ]


def concentrations(rates, method, **tolerances):
    span = 0, TIMES[-1]
    return solve_ivp(reactions, span, START, method, TIMES, args=(rates,), **tolerances).y.T


def misfit(log_rates, data, method, tolerances):
    return np.sum((concentrations(np.exp(log_rates), method, **tolerances) - data) ** 2)


def kinetics():
    """The point, the data, and the error of a gradient there against differences."""
    tight = {"rtol": 1e-12, "atol": 1e-14}
    x, data = np.log(RATES) + 0.3 * np.cos(np.arange(20)), concentrations(RATES, "LSODA", **tight)
    f = partial(misfit, data=data, method="LSODA", tolerances=tight)
    true = np.array([f(x + h) - f(x - h) for h in 1e-4 * np.eye(20)]) / 2e-4
    return x, data, lambda found: np.abs(found - true).max() / np.abs(true).max()


def time_stiff():
    (x, data, error_of), both = kinetics(), rg.value_and_grad(misfit)
    for method in "BDF", "Radau", "LSODA":
        args = x, data, method, TOLERANCES
        value, ours = medians(partial(misfit, *args), partial(both, *args))
        print(
            f"{method:5} value {1e3 * value:.1f} ms; value and gradient {1e3 * ours:.1f} ms:"
            f" {ours / value:.2f}x, error {error_of(both(*args)[1]):.0e}"
        )


def time_diffrax():
    """At several tolerances, so that one has the accuracy of each row above."""
    import diffrax
    import jax
    from jax import numpy as jnp

    jax.config.update("jax_enable_x64", True)
    x, data, error_of = kinetics()

    @jax.jit
    @jax.value_and_grad
    def both(log_rates, rtol):
        found = diffrax.diffeqsolve(
            diffrax.ODETerm(lambda t, y, k: jnp.array(reactions(t, y, k))),
            diffrax.Kvaerno5(),
            *(0, TIMES[-1], None, START, jnp.exp(log_rates)),
            saveat=diffrax.SaveAt(ts=TIMES),
            stepsize_controller=diffrax.PIDController(rtol, rtol / 1000),
        )
        return jnp.sum((found.ys - data) ** 2)

    for rtol in 1e-4, 1e-5, 1e-6:
        (seconds,) = medians(lambda rtol=rtol: jax.block_until_ready(both(x, rtol)))
        error = error_of(both(x, rtol)[1])
        print(f"diffrax, Kvaerno5 at rtol {rtol:.0e}: {1e3 * seconds:.1f} ms, error {error:.0e}")


if __name__ == "__main__":
    warnings.simplefilter("ignore", rg.InterpretedWarning)
    parts = {"sparse": time_sparse, "stiff": time_stiff, "diffrax": time_diffrax}
    for name in sys.argv[1:] or parts:
        parts[name]()

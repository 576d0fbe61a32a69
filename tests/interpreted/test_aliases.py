"""What shares memory in a plain call shares it under a derivative, and nothing else does."""

# ruff: noqa: B023

import numpy as np
import pytest
from scipy import integrate, optimize, sparse
from scipy.linalg import solve_sylvester
from scipy.sparse import linalg

import retrograd as rg

X = np.random.default_rng(0).uniform(0.3, 1.3, (3, 3)) + 2 * np.eye(3)
ROWS, COLUMNS = np.indices((3, 3), np.int32).reshape(2, -1)
STARTS = np.arange(0, 10, 3, dtype=np.int32)


def diagonal_by_einsum(x):
    a = x * x
    np.einsum("ii->i", a)[:] += x[0]
    turned = np.einsum(a, [0, 1], [1, 0])
    a[0, 1] = x[2, 2]
    np.block(a)[1] = 0  # a copy
    return turned


def parts_of_a_complex_array(x):
    z = x[0] + 1j * x[1]
    real, imaginary, found = z.real, z.imag[::-1], []
    for k in range(3):
        z *= np.exp(1j * x[2])
        z[k] += real[0] * imaginary[0] / 9
        found.append(real * imaginary / 9)
    return np.array(found)


def entries_of_a_sparse_matrix(x):
    entries = x.ravel() * 1
    a = sparse.csr_array((entries, COLUMNS, STARTS))
    b = sparse.coo_matrix((entries, (ROWS, COLUMNS)))
    shared = [a.T, a.tocsr(), a.asformat("csr"), sparse.csr_matrix(a), b, b.T, a.tocoo(copy=False)]
    shared.append(sparse.spdiags(entries.reshape(3, 3), [-1, 0, 1], 3, 3))
    apart = [a.tocsc(), a.tocoo(), a.copy(), a.tocsr(copy=True), sparse.csr_array(a, copy=True)]
    entries[:3] *= x[1]
    a *= x[0, 1]
    return np.array([*(each @ x[0] for each in shared + apart), entries[:3]]) / 9


def dense_matrix_of_a_sparse_one(x):
    first = second = sparse.csr_matrix(x).todense()
    first += x * x
    return np.asarray(second)


def factors_of_a_matrix_that_changes(x):
    a = sparse.csc_array(x)
    factors = linalg.splu(a)
    a.data[:] = 2 * a.data**2
    return factors.solve(x[0])


def pattern_that_changes(x):
    rows = ROWS.copy()
    a = sparse.coo_array((x.ravel(), (rows, COLUMNS)))
    found = linalg.gmres(a, x[0], rtol=1e-13)[0]
    a.row[:] = rows[:] = ROWS[::-1]
    return found


def operator_that_changes(x):
    """Its solves are too large to be factorised."""
    u, scale = np.resize(x, 6000), 1.0
    operator = linalg.LinearOperator((6000, 6000), lambda v: scale * v, dtype=float)
    for _ in range(2):
        u = linalg.cg(operator, u, rtol=1e-12)[0]
        scale += 1
    return u[:9]


def control_that_changes(x):
    y, push = x[0], np.ones(3)
    for method in ("RK45", "Radau"):
        found = integrate.solve_ivp(
            lambda t, y: -push * y * x[1] / 4, (0, 1), y, method, rtol=1e-9, atol=1e-11
        )
        y = found.y[:, -1]
        push += 1
    return y


def target_that_changes(x):
    target, found = np.ones(3), []
    for _ in range(2):
        found.append(optimize.fsolve(lambda y: target * y**3 - x[0], np.ones(3), xtol=1e-13))
        found.append(optimize.least_squares(lambda y: target * y - x[1], np.ones(3)).x)
        target *= 2
    return np.array(found)


def shift_that_changes(x):
    shift = np.array([1, 2])
    found = np.roll(x, shift, (0, 1))
    shift += 1
    return found


def coefficients_that_change(x):
    a = X.copy()
    found = solve_sylvester(a, a, x)
    a += 1
    return found


gather = rg.custom_vjp(lambda x, at: x[at] ** 2)
gather.defvjp(
    lambda x, at: (gather(x, at), (x, at)),
    lambda kept, seed: (2 * kept[0] * np.bincount(kept[1], seed, 3), None),
)


def indices_that_change(x):
    at = np.array([0, 0, 1])
    found = gather(x[0], at)
    at += 1
    return found


@pytest.mark.heavy(keep=4)
@pytest.mark.parametrize(
    "f",
    [
        diagonal_by_einsum,
        parts_of_a_complex_array,
        entries_of_a_sparse_matrix,
        dense_matrix_of_a_sparse_one,
        factors_of_a_matrix_that_changes,
        pattern_that_changes,
        operator_that_changes,
        control_that_changes,
        target_that_changes,
        shift_that_changes,
        coefficients_that_change,
        indices_that_change,
    ],
)
def test_values_and_derivatives(agrees, f):
    agrees(f, X, tolerance=1e-5, step=1e-4)

"""SciPy's solvers take the transforms as they are."""

import numpy as np
import pytest
from scipy import integrate, optimize, sparse

import retrograd as rg


def rosenbrock(x, steepness):
    return np.sum(steepness * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


@pytest.mark.parametrize(
    "method, second",
    [
        ("L-BFGS-B", {}),
        ("trust-exact", {"hess": rg.hessian(rosenbrock)}),
        ("Newton-CG", {"hessp": lambda x, v, steepness: rg.hvp(rosenbrock, (x, steepness), v)}),
    ],
)
def test_minimize(method, second):
    objective = rg.value_and_grad(rosenbrock)
    start = np.full(5, 0.8)
    found = optimize.minimize(objective, start, (100.0,), method, jac=True, tol=1e-10, **second)
    np.testing.assert_allclose(found.x, 1, atol=1e-3)


def residuals(x):
    return np.concatenate((10 * (x[1:] - x[:-1] ** 2), 1 - x))


@pytest.mark.parametrize(
    "sparsity", [None, sparse.vstack([sparse.eye(4, 5) + sparse.eye(4, 5, k=1), sparse.eye(5)])]
)
def test_least_squares(sparsity):
    jacobian = rg.jacobian(residuals, sparsity=sparsity)
    found = optimize.least_squares(rg.jit(residuals), np.zeros(5), jacobian)
    np.testing.assert_allclose(found.x, 1, atol=1e-6)


@pytest.mark.parametrize("method", ["Radau", "BDF", "LSODA"])
def test_solve_ivp(method):
    def decay(t, y, fast):
        return np.array([-y[0], fast * (y[0] - y[1])])

    slope, jacobian = rg.jit(decay), rg.jacobian(decay, argnums="y")
    found = integrate.solve_ivp(
        slope, (0, 1), [1, 0], method, args=(1e4,), jac=jacobian, rtol=1e-8, atol=1e-10
    )
    assert found.njev > 0
    np.testing.assert_allclose(found.y[:, -1], np.exp(-1) * np.array([1, 1e4 / 9999]), rtol=1e-6)

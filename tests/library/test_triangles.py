"""Matrices that are large enough for their zeros to be looked for."""

import numpy as np
import pytest

import retrograd as rg


def solved(a, b):
    return np.linalg.solve(a, b), np.linalg.slogdet(a)[1]


def log_determinant(a):
    return 2 * np.sum(np.log(np.diag(np.linalg.cholesky(a))))


def test_a_triangle_is_solved_without_elimination():
    rng = np.random.default_rng(0)
    full, b = rng.uniform(-1, 1, (40, 40)) + 8 * np.eye(40), rng.random(40)
    for a in np.tril(full), np.triu(full), np.tril(full) + np.eye(40, k=39):
        for got, want in zip(rg.jit(solved)(a, b), solved(a, b), strict=True):
            np.testing.assert_allclose(got, want, rtol=1e-11)
    with pytest.raises(np.linalg.LinAlgError, match="Singular"):
        rg.jit(solved)(np.tril(full, -1), b)


@pytest.mark.heavy(keep=0)
def test_the_rules_of_cholesky_skip_only_zeros():
    x = np.random.default_rng(1).standard_normal((200, 200))
    a, inverse = x @ x.T + 200 * np.eye(200), np.linalg.inv(x @ x.T + 200 * np.eye(200))
    gradient = rg.grad(log_determinant)(a)
    np.testing.assert_allclose((gradient + gradient.T) / 2, inverse, atol=1e-15)
    _, slope = rg.jvp(log_determinant, (a,), (x + x.T,))
    assert slope == pytest.approx(np.sum(inverse * (x + x.T)))

"""Functions of a matrix, through eigenvalues or singular values that repeat or vanish."""

import numpy as np
import pytest
from checks import agree, wiggle
from scipy.linalg import expm_frechet, solve_sylvester

import retrograd as rg


@pytest.fixture(params=["compiled", "interpreted"])
def compiles(request, monkeypatch):
    if request.param == "interpreted":
        monkeypatch.setenv("RETROGRAD_DISABLE_JIT", "1")
    return request.param == "compiled"


def symmetric(a):
    return 0.5 * (a + a.T)


def rotated(values):
    turn = np.linalg.qr(wiggle((len(values),) * 2)).Q
    return symmetric(turn * values @ turn.T)


def by_columns(w, v):
    return (v * np.exp(w)) @ v.T


def by_diagonal(w, v):
    return v @ np.diag(np.exp(w)) @ v.T


def by_projectors(w, v):
    total = np.zeros_like(v)
    for k in range(len(w)):
        total += np.outer(v[:, k], v[:, k]) * np.exp(w[k] / 4) * np.exp(0.75 * w[k])
    return total


def by_halves(w, v):
    half = v * np.exp(w / 2)
    return half @ half.T


def check(f, points, want, tolerance=1e-9):
    for a in points:
        value, gradient = rg.value_and_grad(f)(a)
        assert value == pytest.approx(f(a), abs=1e-12)
        agree(gradient, want(a), tolerance)
        e = wiggle(a.shape, 2.0)
        agree(rg.jvp(f, (a,), (e,))[1], np.sum(want(a) * e), 10 * tolerance)


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("rebuild", "n"),
    [(by_columns, 3), (by_projectors, 5), (by_diagonal, 5), (by_halves, 2), (by_projectors, 3)],
)
def test_the_exponential(rebuild, n, compiles):
    weights = wiggle((n, n), 1.0)

    def f(a):
        w, v = np.linalg.eigh(symmetric(a))
        return np.sum(rebuild(w, v) * weights)

    spectra = [0.0] * n, [1e-9] * n, [1e-4] * (n - 1) + [-2e-4], [0.0] * (n - 1) + [2], wiggle(n)
    if compiles:  # only the compiler sees on what scale `exp` bends
        spectra += (1e-16 * wiggle(n),)  # the strain of a rigid turn
    check(f, map(rotated, spectra), lambda a: expm_frechet(a, symmetric(weights))[1])


@pytest.mark.heavy
def test_the_curvature_of_the_exponential_at_zero():
    weights, e = symmetric(wiggle((2, 2), 1.0)), symmetric(wiggle((2, 2)))

    def f(a):
        w, v = np.linalg.eigh(symmetric(a))
        return np.sum(by_columns(w, v) * weights)

    agree(rg.hvp(f, (np.zeros((2, 2)),), e), symmetric(weights @ e), 1e-3)


def test_a_root_at_any_scale(compiles):
    weights = wiggle((2, 2), 1.0)

    def f(a):
        w, v = np.linalg.eigh(symmetric(a))
        return weights[0] @ (v @ (np.sqrt(w) * (v.T @ weights[1])))

    want = symmetric(np.outer(*weights)) / 2
    check(f, (np.eye(2) * size for size in (1e-20, 1.0, 1e6)), lambda a: want / a[0, 0] ** 0.5)


@pytest.mark.heavy
def test_a_lyapunov_equation_solved_in_the_eigenbasis(compiles):
    c, weights = wiggle((5, 5)), wiggle((5, 5), 1.0)

    def f(a):
        w, v = np.linalg.eigh(symmetric(a))
        return np.sum(v @ (v.T @ c @ v / (w[:, None] + w)) @ v.T * weights)

    def want(a):
        x, adjoint = solve_sylvester(a, a, c), solve_sylvester(a, a, weights)
        return -symmetric(adjoint @ x.T + x.T @ adjoint)

    check(f, [rotated([1.0, 1, 1, 3, 3])], want)


@pytest.mark.heavy
@pytest.mark.parametrize("shape", [(2, 2), (3, 3), (7, 5), (2, 3)])
def test_singular_values_that_vanish(shape, compiles):
    weights = wiggle(shape, 1.0)

    def f(a):
        u, s, vt = np.linalg.svd(a, full_matrices=False)
        return np.sum((u * (s + s**3)) @ vt * weights)

    def want(a):
        return weights + weights @ a.T @ a + a @ weights.T @ a + a @ a.T @ weights

    rank_one = np.outer(wiggle(shape[0]), wiggle(shape[1]))
    check(f, [np.zeros(shape), rank_one, 1e-9 * np.eye(*shape), np.eye(*shape)], want)


def test_the_stiffness_of_an_energy_of_principal_strains(compiles):
    def energy(e):
        w = np.linalg.eigvalsh(symmetric(e))
        return np.sum(w**2) + np.sum(w) ** 2 + w[0] * w[1]

    d = wiggle((2, 2))
    want = symmetric(d) + 3 * np.trace(d) * np.eye(2)
    for e in (np.zeros((2, 2)), 1e-7 * np.eye(2)):
        agree(rg.hvp(energy, (e,), d), want)


@pytest.mark.heavy
def test_a_stack_in_a_time_loop(compiles):
    def f(a, y):
        for _ in range(len(y) + 1):
            w, v = np.linalg.eigh(0.5 * (a + np.swapaxes(a, 1, 2)))
            for k in range(len(y)):
                y[k] = v[k] @ (np.exp(w[k]) * (v[k].T @ y[k]))
        return np.sum(y)

    y = wiggle((5, 2))
    want = [6 * symmetric(np.outer(np.ones(2), row)) for row in y]
    agree(rg.grad(f)(np.zeros((5, 2, 2)), y), want)


def test_values_and_vectors_that_the_caller_puts_together():
    (w, v), pullback = rg.vjp(lambda a: tuple(np.linalg.eigh(symmetric(a))), np.eye(2))
    weights = symmetric(wiggle((2, 2)))
    seeds = np.diag(v.T @ weights @ v) * np.exp(w), 2 * weights @ v * np.exp(w)
    agree(pullback(seeds)[0], np.e * weights, 1e-6)


@pytest.mark.heavy
def test_the_general_problem_gives_nan_for_the_vectors_of_equal_values(compiles):
    def f(a, column):
        w, v = np.linalg.eig(a)
        whole = np.sum(((v * np.exp(w)) @ np.linalg.inv(v)).real * wiggle((3, 3)))
        return whole if column is None else np.sum(w.real) + v[0, column].real

    a = np.diag([1.0, 1.0, 3.0])
    assert np.isnan(rg.grad(f)(a, None)[0, 1])
    agree(rg.grad(f)(a, 2), np.eye(3) + np.eye(3, k=2) / 2)

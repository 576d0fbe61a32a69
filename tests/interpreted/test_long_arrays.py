"""The rules that avoid a dense matrix, or a search of a whole container, are right."""

# ruff: noqa: B023

import collections
import heapq
import queue
import random
from itertools import product

import numpy as np
import pytest
from scipy import fft, fftpack, interpolate, ndimage, sparse

import retrograd as rg
from retrograd.interpreted import reach

X = np.random.default_rng(0).uniform(0.3, 1.3, 70)


@pytest.fixture(autouse=True)
def uncompiled(monkeypatch):
    monkeypatch.setenv("RETROGRAD_DISABLE_JIT", "1")


def assert_has_its_matrix(function, n):
    """For a linear function, in both modes."""
    matrix = np.transpose([function(column) for column in np.eye(n)])
    value, pullback = rg.vjp(function, X[:n])
    np.testing.assert_allclose(value, matrix @ X[:n], atol=1e-11)
    np.testing.assert_allclose(pullback(np.sin(value))[0], np.sin(value) @ matrix, atol=1e-11)
    np.testing.assert_allclose(
        rg.jvp(function, (X[:n],), (X[-n:],))[1], matrix @ X[-n:], atol=1e-11
    )


@pytest.mark.heavy(keep=1)
@pytest.mark.parametrize("name", ["dct", "idct", "dst", "idst"])
def test_cosine_and_sine_transforms(name):
    ours, older = getattr(fft, name), getattr(fftpack, name)
    for kind, n, norm in product((1, 2, 3, 4), (None, 8), (None, "ortho", "forward")):
        for flag in (None, norm != "ortho"):
            assert_has_its_matrix(lambda x: ours(x, kind, n, 0, norm, orthogonalize=flag), 5)
        if norm != "forward":
            assert_has_its_matrix(lambda x: older(x, kind, n, 0, norm), 5)


@pytest.mark.parametrize("n", [5, 6])
def test_fftpacks_real_transforms(n):
    for length in (None, 3, 8):
        assert_has_its_matrix(lambda x: fftpack.rfft(x, length), n)
        assert_has_its_matrix(lambda x: fftpack.irfft(x, length), n)
    for order in (-1, 0, 1, 2):
        assert_has_its_matrix(lambda x: fftpack.diff(x, order, 3.0), n)


@pytest.mark.parametrize(
    "mode", ["nearest", "wrap", "reflect", "mirror", "constant", "grid-wrap", "grid-constant"]
)
def test_the_spline_filter(mode):
    for n, order in product((6, 70), (2, 5)):
        assert_has_its_matrix(lambda x: ndimage.spline_filter1d(x, order, mode=mode), n)


@pytest.mark.parametrize("ends", [None, "natural", "periodic"])
def test_an_interpolating_spline(ends):
    grid = np.cumsum(X[:10])

    def moved(y):
        return interpolate.make_interp_spline(grid, np.append(y, y[0]), 3, None, ends)(
            grid[1:] - 0.1
        )

    assert_has_its_matrix(moved, 9)


def test_take():
    def taken(x):
        a = x.reshape(2, 3).T
        row = np.take(a, 1, 0)
        a[1] *= 2  # which the copy does not see
        parts = row, a.take([[-1], [2]]), np.take(a, [3, -5], -1, mode="wrap"), np.take(a, 4)
        return np.concatenate([*parts, a.take([], 1), *np.split(a, [1, 1])], None)

    assert_has_its_matrix(lambda x: taken(x.copy()), 6)


def assembled(cls):
    def assemble(x):
        matrix = cls((len(x), len(x)))
        for k in range(len(x) - 1):
            matrix[k, k] = matrix[k, -1] + 1.0
            matrix[k : k + 2, k : k + 2] += x[k] * np.array([[1.0, 0], [-1, 2]])
            matrix[np.ix_([k, 0], [0, k])] += x[k + 1] ** 2 * np.ones((2, 2))
        return np.sum(np.sin(matrix.tocsr() @ x))

    return assemble


def queued(x):
    events, waiting, jobs, table, values = [], collections.deque(), queue.Queue(), {}, list(x)
    for k, value in enumerate(x):
        heapq.heappush(events, (k * 7 % 5, k))
        waiting.extend([k, k])
        jobs.put(value * random.Random(k).choice(values))
        table.setdefault(k, waiting.popleft())
    return sum(jobs.get() * x[heapq.heappop(events)[1]] * table[k] for k in table) / len(x)


@pytest.mark.heavy(keep=1)
@pytest.mark.parametrize("f", [queued, assembled(sparse.lil_matrix), assembled(sparse.dok_array)])
def test_a_step_does_not_search_the_whole_container(agrees, monkeypatch, f):
    agrees(f, X[:6], second=False)
    counts, inside = [], reach._inside

    def counted(value):
        counts[-1] += len(found := inside(value))
        return found

    monkeypatch.setattr(reach, "_inside", counted)
    for n in (30, 120):
        counts.append(0)
        rg.grad(f)(np.resize(X, n))
    assert counts[1] <= 4.4 * counts[0]

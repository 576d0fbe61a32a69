"""Jacobians, Hessians and batches of seeds or tangents, against formulas."""

import math

import numpy as np
import pytest
import scipy.sparse
from checks import agree, wiggle

import retrograd as rg

MODES = ["auto", "forward", "reverse"]


def sines(x, weights):
    y = np.zeros(weights.shape[0])
    for i in range(len(y)):
        for j in range(len(x)):
            y[i] += weights[i, j] * math.sin(x[j])
    return y


def neighbours(x):
    """In place, so that each group of lanes needs the entry values afresh."""
    before = 0.0
    for i in range(len(x)):
        after = x[i + 1] if i + 1 < len(x) else 0.0
        before, x[i] = x[i], 2.0 * before + x[i] * after
    return x


def neighbours_jacobian(x):
    return 2 * np.eye(len(x), k=-1) + np.diag([*x[1:], 0]) + np.diag(x[:-1], 1)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("shape", [(3, 19), (19, 5), (1, 1), (0, 5)])
def test_jacobian_is_shaped_result_then_argument(mode, shape):
    weights, x = wiggle(shape), wiggle(shape[1], 1.0)
    by_x, by_weights = rg.jacobian(sines, (0, 1), mode)(x, weights)
    np.testing.assert_allclose(by_x, weights * np.cos(x), atol=1e-14, strict=True)
    want = np.einsum("ik,j->ikj", np.eye(shape[0]), np.sin(x))
    np.testing.assert_allclose(by_weights, want, atol=1e-14, strict=True)


@pytest.mark.parametrize("mode", MODES)
def test_jacobian_of_a_tuple_result(mode):
    def f(a, x):
        return a * x[0], x

    (a_a, a_x), (x_a, x_x) = rg.jacobian(f, (0, 1), mode)(2.0, np.array([3.0, 4.0]))
    assert (a_a, a_x.tolist(), x_a.tolist(), x_x.tolist()) == (3, [2, 0], [0, 0], [[1, 0], [0, 1]])


@pytest.mark.parametrize("mode", MODES)
def test_sparse_jacobian(mode):
    x = wiggle(30)
    want, after = neighbours_jacobian(x), neighbours(x.copy())
    pattern = scipy.sparse.csr_array(sum(np.eye(30, k=k) for k in (-1, 0, 1)))
    found = rg.jacobian(neighbours, mode=mode, sparsity=pattern)(x)
    assert scipy.sparse.issparse(found)
    agree(found.toarray(), want)
    agree(x, after)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("shape", [(5, 6), (6, 5)])
def test_a_sparsity_pattern_of_the_wrong_shape_is_refused(mode, shape):
    pattern = scipy.sparse.csr_array(np.ones(shape))
    with pytest.raises(ValueError, match="shape"):
        rg.jacobian(neighbours, mode=mode, sparsity=pattern)(np.ones(6))


def test_an_unknown_mode_is_refused():
    with pytest.raises(ValueError, match="auto, forward, reverse"):
        rg.jacobian(neighbours, mode="backward")


@pytest.mark.parametrize("count", [0, 1, 2, 3, 5, 8, 9, 17])
def test_any_number_of_seeds_and_tangents(count):
    entry, batch = wiggle(6), wiggle((count, 6), 1.0)
    jacobian, after = neighbours_jacobian(entry), neighbours(entry.copy())
    (gradients,) = rg.vjp(neighbours, entry.copy())[1].batched(batch)
    np.testing.assert_allclose(gradients, batch @ jacobian, atol=1e-14, strict=True)
    x = entry.copy()
    value, tangents = rg.jvp(neighbours, (x,), (batch,), batched=True)
    np.testing.assert_allclose(tangents, batch @ jacobian.T, atol=1e-14, strict=True)
    agree((value, x, batch), (after, after, wiggle((count, 6), 1.0)))


def test_hessian_blocks():
    def f(a, m):
        return a * a * m[0, 1] + m[1, 2] * m[0, 1] ** 2

    m = wiggle((2, 3))
    (a_a, a_m), (m_a, m_m) = rg.hessian(f, (0, 1))(3.0, m)
    mixed, want = np.zeros((2, 3)), np.zeros((2, 3, 2, 3))
    mixed[0, 1] = 6.0
    want[0, 1, 0, 1] = 2 * m[1, 2]
    want[0, 1, 1, 2] = want[1, 2, 0, 1] = 2 * m[0, 1]
    agree(a_a, 2 * m[0, 1])
    for got, block in ((a_m, mixed), (m_a, mixed), (m_m, want)):
        np.testing.assert_allclose(got, block, atol=1e-14, strict=True)


def test_hessian_of_an_array_result():
    weights, x = wiggle((2, 10)), wiggle(10, 1.0)
    want = np.einsum("ij,jk->ijk", -weights * np.sin(x), np.eye(10))
    np.testing.assert_allclose(rg.hessian(sines)(x, weights), want, atol=1e-14, strict=True)

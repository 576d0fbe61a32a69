"""The eigenpairs of a matrix with a Jordan block have the derivatives that exist, and no others."""

import numpy as np
import pytest
from checks import agree, wiggle
from scipy import linalg

import retrograd as rg

pytestmark = [
    pytest.mark.heavy,
    pytest.mark.interpreted,
    pytest.mark.filterwarnings("ignore::retrograd.InterpretedWarning"),
]

# A population whose last three ages no longer breed.
LESLIE = np.diag([0.6, 0.5, 0.4, 0.3], -1) + np.outer(np.eye(5)[0], [0.5, 1, 0, 0, 0])
UPPER = np.array([[3.0, 1, 1], [0, 1, 1], [0, 0, 1]])
ROTATING = linalg.block_diag([[3.0, 1], [-2, 3]], UPPER[1:, 1:]) + np.eye(4, k=2)


def dominant(a, eig=np.linalg.eig):
    w, v = eig(a)
    k = np.argmax(w.real + 0.1 * w.imag)
    return abs(w[k]) + (v[1, k] / np.sum(v[:, k])).real


@pytest.mark.parametrize(
    "a", [LESLIE, UPPER, UPPER.T.copy(), ROTATING], ids=["leslie", "upper", "lower", "rotating"]
)
@pytest.mark.parametrize("f", [dominant, lambda a: dominant(a, linalg.eig)], ids=["numpy", "scipy"])
def test_a_simple_eigenpair_beside_a_block(f, a, monkeypatch):
    monkeypatch.setenv("RETROGRAD_DISABLE_JIT", "1")
    u, step = wiggle(a.shape), 1e-4
    below, at, above = (f(a + h * u) for h in (-step, 0, step))
    agree(np.sum(rg.grad(f)(a) * u), (above - below) / (2 * step), 1e-5)
    agree(rg.jvp(f, (a,), (u,))[1], (above - below) / (2 * step), 1e-5)
    agree(np.sum(rg.hvp(f, (a,), u) * u), (above - 2 * at + below) / step**2, 1e-4)


def test_a_change_that_keeps_the_block():
    def slowest(rate):
        return np.max(np.linalg.eigvals(rate * (np.eye(4, k=-1) - np.eye(4))).real)

    agree(rg.grad(slowest)(0.5), -1)
    agree(rg.jvp(slowest, (0.5,), (1.0,))[1], -1)
    agree(rg.grad(dominant)(LESLIE), rg.grad(dominant)(LESLIE + 1e-9 * wiggle((5, 5))), 1e-7)


def test_a_change_that_splits_the_block_has_no_slope():
    def f(a):
        return np.sum(np.exp(np.linalg.eigvals(a))).real

    agree(rg.grad(f)(np.array([[0.0, 1], [0, 0]])), [[1, 0], [np.nan, 1]])
    agree(rg.grad(f)(np.array([[[0.0, 1], [0, 0]], np.eye(2)]))[1], np.e * np.eye(2))
    critically_damped = np.array([[0.0, 1], [-1, -2]])
    assert np.isnan(rg.grad(f)(critically_damped)).all()
    with pytest.raises(NotImplementedError, match="defective"):
        rg.grad(f, fallback=False)(critically_damped)

import numpy as np
import pytest

import retrograd as rg


@pytest.fixture
def agrees(monkeypatch):
    """Check the interpreted tier against CPython's value, and against differences of that."""
    monkeypatch.setenv("RETROGRAD_DISABLE_JIT", "1")

    def check(f, x, tolerance=1e-6, second=True, step=1e-6):
        def loss(x):
            found = np.ravel(f(x))
            return np.sum(np.sin(found.real + 2 * found.imag + np.arange(found.size)))

        v = np.cos(np.arange(x.size)).reshape(x.shape)
        slope = (loss(x + step * v) - loss(x - step * v)) / (2 * step)
        value, gradient = rg.value_and_grad(loss)(x.copy())
        close = {"rel": tolerance, "abs": tolerance * np.abs(gradient).max()}
        assert value == pytest.approx(loss(x.copy()), rel=tolerance / 100)
        assert np.sum(gradient * v) == pytest.approx(slope, **close)
        assert rg.jvp(loss, (x.copy(),), (v,))[1] == pytest.approx(slope, **close)
        if second:
            above, below = (rg.grad(loss)(x + h * v) for h in (step, -step))
            wanted = (above - below) / (2 * step)
            slack = 30 * tolerance * np.abs(wanted).max()
            np.testing.assert_allclose(rg.hvp(loss, (x.copy(),), v), wanted, rtol=0, atol=slack)

    return check

"""SciPy's special functions exist only on the host, and stay there."""

import numpy as np
from scipy import special

import retrograd as rg


def test_a_gradient_through_a_bessel_function(device):
    def f(x):
        return np.sum(special.j0(x) * x) + special.j0(np.sum(x * x))

    x = np.linspace(0.1, 1.0, 7)
    want = special.j0(x) - x * special.j1(x) - 2 * x * special.j1(np.sum(x * x))
    np.testing.assert_allclose(rg.grad(f, device=device)(x), want, rtol=1e-12)

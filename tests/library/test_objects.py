"""Objects of NumPy's and SciPy's that are made outside, and called in compiled code."""

import numpy as np
import pytest
from scipy import interpolate, stats

import retrograd as rg

X = np.linspace(0, 1, 7)
Y = np.cos(2 * np.pi * X)
CALLABLES = {
    "periodic": interpolate.CubicSpline(X, Y, bc_type="periodic"),
    "filled": interpolate.interp1d(X, Y, bounds_error=False, fill_value=(2.0, 3.0)),
    "quadratic": interpolate.interp1d(X, Y, "quadratic", fill_value="extrapolate"),
    "basis": interpolate.make_interp_spline(X, Y),
    "grid": interpolate.RegularGridInterpolator((X,), Y, bounds_error=False, fill_value=None),
    "density": stats.gaussian_kde(Y),
    "poly1d": np.poly1d(Y),
    "series": np.polynomial.Chebyshev.fit(X, Y, 3),
}


@pytest.mark.heavy(keep=0)
@pytest.mark.parametrize("curve", CALLABLES.values(), ids=CALLABLES)
def test_values_and_slopes_are_the_objects_own(curve):
    points = np.array([-0.2, 0.3, 0.71, 1.4])
    value, slope = rg.jvp(rg.jit(lambda x: curve(x)), (points,), (np.ones(4),))
    np.testing.assert_allclose(value, curve(points), strict=True)
    wanted = (curve(points + 1e-6) - curve(points - 1e-6)) / 2e-6
    np.testing.assert_allclose(slope, wanted, 1e-6, 1e-8)


def test_a_basis_that_is_not_ours_is_refused():
    curve = interpolate.BPoly([[1.0], [2.0]], [0, 1])
    with pytest.raises(rg.CompileError, match="Bernstein"):
        rg.jit(lambda x: curve(x))(0.5)

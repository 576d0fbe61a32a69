"""Derivatives at the points where a function's value comes from a special case."""
# ruff: noqa: E501

import warnings

import numpy as np
import pytest
from differential import load
from snippets import lines

import retrograd as rg
from retrograd.backends.cpu import Executable

pytestmark = [pytest.mark.heavy, pytest.mark.filterwarnings("ignore")]

HEAD = """
import numpy as np, numpy.linalg as la, scipy.signal as sg, scipy.special as sp
from scipy import stats
M = np.array([[2, 0.3, 0.1], [0.5, 1, 0.2], [0.1, -0.4, 0.3], [0.2, 0.1, 0.1]])
N = np.cos(np.arange(16.0) ** 2).reshape(4, 4)
"""
POINT, DIRECTION, STEP = np.array([0.0, 1.0, 2.0]), np.array([0.7, -0.4, 0.9]), 1e-5

# `o`, `i` and `two` are the point's elements.
TWICE = """
(i + 2j) ** two, np.array([2j, -1 + 1j, 0]) ** i, (1 + 1j) ** o, complex(two, i) ** -i, (o + 0j) ** (1 + 0j)
sp.binom(i, 2), sp.binom(o, 3), sp.binom(1, two), sp.poch(o, two), sp.poch(-i, 2.5), sp.rgamma(o)
la.det(np.array([[o, 1j], [i - 1, 2]])), la.det(N * [0, 1, 1j, 2] + o * N.T), la.det(N * [0, 1j, 0, 2] + o * N.T), la.det(np.stack((N, N.T)) * 1j + o)
stats.poisson.pmf(np.arange(4), o), stats.binom.pmf(np.arange(5), 3, o), stats.binom.pmf(2, 3, i), stats.bernoulli.pmf(0, i), stats.nbinom.pmf(1, two, i)
stats.geom.pmf(2, i), stats.geom.cdf(1, i), stats.geom.sf(1, i)
stats.multinomial.pmf([[1, 2, 1], [0, 2, 2], [2, 1, 1], [1, 1, 1]], 4, np.array([o, 0.5 - o, 0.5]))
stats.skewnorm.pdf(0.3, o), stats.genpareto.pdf(i, o), stats.genextreme.logpdf(0.3, o, scale=two), stats.genextreme.ppf(0.3, o)
sp.pseudo_huber(o, two), sp.voigt_profile(0.5, o, i), sp.inv_boxcox(i, o), sp.inv_boxcox1p(i, two)
"""
IDS = "power binom det pmf geom multinomial shapes special"
TRUNCATED = "la.pinv(M * i + o, 0.3), la.lstsq(M.T + o, x, 0.6)[0]"


@pytest.fixture(autouse=True)
def hasty(monkeypatch):
    monkeypatch.setattr(Executable, "hasty", True)


@pytest.fixture(params=["compiled", "interpreted"])
def either_tier(request, monkeypatch):
    if request.param == "interpreted":
        monkeypatch.setenv("RETROGRAD_DISABLE_JIT", "1")


def program(path, source):
    """The sum of the results, each under a weight of its own."""
    text = f"""{HEAD}
def f(x):
    o, i, two = x[0], x[1], x[2]
    y = np.concatenate([np.ravel(each) for each in ({source},)])
    return np.sum((y.real + 2 * y.imag) * np.cos(np.arange(len(y))))
"""
    return load(path / "snippet.py", text).f


def check(f, twice):
    """The differences are on one side, since some points are at the end of their domain."""
    a, b, c, d = (f(POINT + k * STEP * DIRECTION) for k in range(4))
    value, slope = rg.jvp(f, (POINT,), (DIRECTION,))
    assert value == pytest.approx(a, 1e-12)
    assert slope == pytest.approx((4 * b - 3 * a - c) / (2 * STEP), 1e-6)
    if twice:
        gradient, bend = rg.jvp(rg.grad(f), (POINT,), (DIRECTION,))
        assert bend @ DIRECTION == pytest.approx((2 * a - 5 * b + 4 * c - d) / STEP**2, 1e-3, 1e-3)
    else:
        gradient = rg.grad(f)(POINT)
    assert gradient @ DIRECTION == pytest.approx(slope, 1e-10)


@pytest.mark.parametrize("source", lines(TWICE), ids=IDS.split())
def test_both_tiers(source, either_tier, tmp_path):
    check(program(tmp_path, source), True)


def test_the_characteristic_polynomial_of_a_jordan_block(either_tier, tmp_path):
    check(
        program(tmp_path, "np.poly(np.array([[o, 1, 0], [i - 1, 0, 1], [o, two - 2, 0]]))"), False
    )


@pytest.mark.interpreted
def test_a_shortcut_that_has_no_compiled_form_warns(tmp_path):
    with pytest.warns(rg.DerivativeWarning, match="pearson3"):
        rg.grad(program(tmp_path, "stats.pearson3.cdf(0.3, o)"))(POINT)
    with warnings.catch_warnings():
        warnings.simplefilter("error", rg.DerivativeWarning)
        check(program(tmp_path, "stats.pearson3.cdf(0.3, i, o)"), False)


def test_a_cutoff_that_drops_more_than_zeros(tmp_path):
    check(program(tmp_path, TRUNCATED), False)
    with pytest.raises(NotImplementedError, match="second derivative"):
        rg.hvp(rg.jit(program(tmp_path, "la.pinv(M + o, 0.3)")), (POINT,), DIRECTION)


def test_the_moments_of_an_extreme_value_near_gumbels(either_tier, tmp_path):
    f = program(tmp_path, "stats.genextreme.mean(o), stats.genextreme.var(o)")
    a, b, c, d = (f(POINT + step * np.eye(3)[0]) for step in (-2e-3, -1e-3, 1e-3, 2e-3))
    value, gradient = rg.value_and_grad(f)(POINT)
    assert value == pytest.approx(f(POINT), 1e-14)
    assert gradient[0] == pytest.approx((8 * (c - b) - (d - a)) / 12e-3, 1e-5)
    assert rg.jit(f)(POINT + 0.009) == pytest.approx(f(POINT + 0.009), 1e-10)


def test_a_dropped_leading_zero_has_no_slope(either_tier, tmp_path):
    f = program(tmp_path, "np.polymul(x, [0, 1, 2])")
    value, gradient = rg.value_and_grad(f)(POINT)
    assert value == pytest.approx(f(POINT))
    np.testing.assert_allclose(gradient, [np.nan, 1 + 2 * np.cos(1), np.cos(1) + 2 * np.cos(2)])


def test_an_interpreted_poly1d_marks_its_leading_zeros(monkeypatch):
    monkeypatch.setenv("RETROGRAD_DISABLE_JIT", "1")
    slopes = rg.value_and_grad(lambda p: np.poly1d(p)(2.0))
    np.testing.assert_equal(slopes(POINT), (4, [np.nan, 2, 1]))
    np.testing.assert_equal(slopes(0 * POINT), (0, [np.nan, np.nan, 1]))
    assert rg.grad(lambda k: np.poly1d([0, k, 1])(2.0))(3.0) == 2
    squared = rg.grad(lambda c: (np.polynomial.Polynomial(c) ** 2)(2.0))
    np.testing.assert_equal(squared(POINT[::-1].copy()), [8, 16, np.nan])


def test_a_chirp_that_does_not_sweep(tmp_path):
    f = program(tmp_path, 'sg.chirp(0.3, two, 1, 2 * i, "log")')
    a, b, c = (f(POINT + step * DIRECTION) for step in (-1e-3, 0, 1e-3))
    bend = rg.hvp(f, (POINT,), DIRECTION) @ DIRECTION
    assert bend == pytest.approx((a - 2 * b + c) / 1e-6, 1e-4)


def test_a_root_at_zero_moves(tmp_path, monkeypatch):
    monkeypatch.setenv("RETROGRAD_DISABLE_JIT", "1")
    check(program(tmp_path, "np.exp(np.roots(x[::-1])).sum()"), False)


def test_an_unused_matrix_of_nans_spoils_no_other(either_tier, tmp_path):
    stack = "(np.stack((N, N * np.nan)) + o)"
    check(program(tmp_path, f"la.det({stack})[0], la.inv({stack})[0]"), False)


def test_scalars_are_arrays_of_no_axes():
    def f(x):
        return np.add.reduce(x), np.hypot.reduce(x), np.argwhere(x), np.argwhere(0 * x)

    for ours, theirs in zip(rg.jit(f)(2.0), f(2.0), strict=True):
        np.testing.assert_array_equal(ours, theirs, strict=True)

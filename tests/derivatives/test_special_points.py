"""A smooth function has its derivatives where its parts have kinks, zeros or infinities."""

import math

import numpy as np
import pytest
from checks import agree, wiggle
from scipy import special

import retrograd as rg


def both_modes(f, x, *others):
    gradient = rg.grad(f)(x, *others)
    direction = wiggle(np.shape(x), 0.4)
    tangent = rg.jvp(f, (x, *others), (direction, *[None] * len(others)))[1]
    assert tangent == pytest.approx(np.sum(gradient * direction), abs=1e-12)
    return gradient


def logistic_loss_in_three_sums(z):
    return np.sum(np.maximum(z, 0)) - 0.25 * np.sum(z) + np.sum(np.log1p(np.exp(-np.abs(z))))


def upwind_by_parts(v):
    rightward, leftward = np.maximum(v, 0.0), np.minimum(v, 0.0)
    return np.sum(rightward * 0.25) + np.sum(leftward * 0.25)


def signed_logarithm_of_stored_parts(x):
    sign, size = np.sign(x), np.abs(x)
    return np.sum(sign * 0.25 * np.log(1 + size))


def sigmoid_by_branch(x):
    total = 0.0
    for level in x:
        small = math.exp(-abs(level))
        total += 1 / (1 + small) if level >= 0 else small / (1 + small)
    return total


def softplus_with_sharpness(x):
    sharpness = -1.0 - len(x)
    return 0.5 * np.sum(np.maximum(0, x) + np.log1p(np.exp(-np.abs(sharpness * x))) / -sharpness)


CANCELLING = [
    logistic_loss_in_three_sums,
    signed_logarithm_of_stored_parts,
    sigmoid_by_branch,
    lambda x: 0.25 * np.sum(np.where(x > 0, x, 0) + np.where(x < 0, x, 0)),
    lambda x: 0.25 * np.sum((x > 0) * x + (x < 0) * x),
    lambda x: 0.25 * np.sum(np.copysign(np.expm1(np.abs(x)), x)),
    lambda x: 0.25 * np.sum(np.maximum(x, 0) - np.maximum(-x, 0)),
    lambda x: 0.25 * np.sum(np.clip(x, 0, 9) + np.clip(x, -9, 0)),
    upwind_by_parts,
    lambda x: 0.25 * np.sum(np.maximum(x, 0) + np.minimum(np.expm1(x), 0)),
    softplus_with_sharpness,
]


@pytest.mark.heavy(keep=6)
@pytest.mark.parametrize("f", CANCELLING)
def test_kinks_that_cancel_have_the_slope_of_the_whole(f):
    x = np.array([0.0, -0.0, 0.0, 0.0, -0.0, 0.0])
    agree(both_modes(f, x), np.full(6, 0.25))
    assert rg.value_and_grad(f)(x + wiggle(6))[0] == pytest.approx(f(x + wiggle(6)), rel=1e-13)


def test_a_tie_between_neighbours_cancels_too():
    def f(x):
        larger = np.sum(np.maximum(x[:-1], x[1:]))
        return larger + np.sum(np.log1p(np.exp(-np.abs(x[1:] - x[:-1]))))

    agree(both_modes(f, np.full(6, 0.4)), [0.5, 1, 1, 1, 1, 0.5])


@pytest.mark.parametrize(
    ("f", "slope"),
    [
        (lambda x: abs(x) + 2 * abs(x), 0),
        (lambda x: max(x, 0.0) + 2 * max(x, 0.0), 3),
        (lambda x: abs(x) + np.sign(x), 0),
        (lambda x: np.sign(x) * math.sqrt(2 * abs(x)), 0),
    ],
)
def test_a_kink_that_nothing_cancels_keeps_its_slope(f, slope):
    assert both_modes(f, 0.0) == slope


def test_a_test_does_not_change_sides_for_a_zero_by_chance():
    def f(w, t):
        return np.sign(t) * w * math.exp(-abs(t)) + (w if t > 0 else 0.0) + (w if t < 0 else 0.0)

    assert rg.grad(f)(0.0, 0.0) == 0


def log_cosh(x):
    return np.sum(np.abs(x) + np.log1p(np.exp(-2 * np.abs(x))))


def matern_of_stored_distances(x):
    distance = np.sqrt(np.sum(x.reshape(-1, 1) ** 2, axis=1)) * 2.0
    total = 0.0
    for r in distance:
        total -= (1 + r) * math.exp(-r) / 4
    return total


def huber(x):
    size = np.linalg.norm(x)
    return 0.5 * size * size if size < 1 else size - 0.5


EVEN = [
    huber,
    matern_of_stored_distances,
    log_cosh,
    lambda x: -math.cos(math.sqrt(x @ x)),
    lambda x: np.sum(np.fabs(2 * x) * abs(-x / 4)),
    lambda x: (
        0.5 * math.hypot(x[0], x[1], x[2]) ** 2 + 0.5 * np.sum(np.abs(x[3:]) ** (len(x) - 3.0))
    ),
]


@pytest.mark.heavy(keep=3)
@pytest.mark.parametrize("f", EVEN)
def test_an_even_function_of_a_length_has_its_curvature_at_zero(f):
    x, direction = np.zeros(5), wiggle(5)
    agree(rg.hvp(f, (x,), direction), direction)
    agree(rg.grad(lambda x: rg.jvp(f, (x,), (direction,))[1])(x), direction)


def test_a_lone_kink_keeps_its_slope_beneath_another_derivative():
    inner = rg.grad(lambda x: (abs(x) + 1) ** 2)
    assert rg.value_and_grad(lambda x: inner(x) + x)(0.0)[0] == 0


def distances_with_diagonal(x):
    gaps = x[:, None, :] - x[None, :, :]
    return np.sum(np.exp(-np.sqrt(np.sum(gaps**2, axis=-1))))


def test_a_distance_that_is_always_zero_adds_nothing():
    x = wiggle((5, 3))
    gaps = x[:, None] - x
    r = np.linalg.norm(gaps, axis=-1) + np.eye(5)
    agree(
        both_modes(distances_with_diagonal, x), -2 * np.sum((np.exp(-r) / r)[..., None] * gaps, 1)
    )


def test_a_zero_slope_absorbs_an_infinite_adjoint_through_memory():
    def f(rate, times):
        spread = rate * times
        return np.sum(np.sqrt(spread)) + np.sum(np.arccos(np.cos(spread)))

    agree(both_modes(f, 0.25, np.array([0.0, 4, 0, 0, 0])), 2 + 4)


@pytest.mark.parametrize(
    "steep",
    [
        lambda still: np.power(-2.0, still),
        lambda still: special.gammainc(0.5, still),
        lambda still: special.jv(0.5, still) + special.ellipe(1 + still),
        lambda still: np.arctan2(still, 2 * still),
    ],
)
def test_a_zero_slope_absorbs_that_of_any_function(steep):
    assert both_modes(lambda x, off: x + steep(x * off), 0.25, 0.0) == 1


def test_a_root_that_is_really_steep_stays_so():
    assert rg.grad(lambda x, c: math.sqrt(x * x + c))(1.0, -1.0) == math.inf


def test_an_exponential_may_overflow_on_the_way_to_zero():
    def f(x):
        return np.sum(1 / (1 + np.exp(-x)))

    x = np.array([-900.0, -400.0, 0.0])
    agree(both_modes(f, x), [0, 0, 0.25])
    np.testing.assert_allclose(rg.hessian(f)(x), 0, atol=1e-100)
    np.testing.assert_allclose(rg.grad(lambda x: np.sum(rg.grad(f)(x)))(x), 0, atol=1e-100)


@pytest.mark.heavy
def test_a_nan_that_is_dropped_passes_through_solve():
    def f(shift, a, b):
        return np.nansum(np.linalg.solve(a + shift * np.eye(5), b))

    a, b = wiggle((2, 5, 5)) + 4 * np.eye(5), wiggle((2, 5, 6))
    kept = np.linalg.solve(a[0], np.linalg.solve(a[0], np.delete(b[0], 1, 1)))
    a[1] = b[0, 2, 1] = math.nan
    agree(both_modes(f, 0.0, a, b), -kept.sum())


@pytest.mark.heavy
@pytest.mark.parametrize("rank", [5, 4, 3])
def test_the_curvature_of_a_singular_determinant(rank):
    def f(a):
        return np.linalg.det(a)

    a, e = wiggle((5, rank)) @ wiggle((rank, 5), 1.0), wiggle((5, 5), 2.0)
    slope = [rg.grad(f)(a + h * e) for h in (-2, -1, 1, 2)]  # a quartic, so this is exact
    agree(rg.hvp(f, (a,), e), (slope[0] - 8 * slope[1] + 8 * slope[2] - slope[3]) / 12, 1e-9)


@pytest.mark.optimised
def test_equal_products_cancel():
    def f(r, x):
        squared = r * r
        return np.sqrt(r * r - x * x), squared - x * x, r * 0.3 + -x * 0.3, squared

    r = wiggle(20)
    assert not np.any(rg.jit(f)(r, r.copy())[:3])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_slope_of_sinc_is_accurate_near_zero(dtype):
    x = np.array([1e-7, 5e-5, 1e-3, 0.03, 0.3, 0.33], dtype)
    angle = np.pi * x.astype(float)
    terms = (
        (-1) ** k * 2 * k * angle ** (2 * k - 1) / math.factorial(2 * k + 1) for k in range(1, 15)
    )
    got = rg.grad(lambda x: np.sum(np.sinc(x)))(x)
    np.testing.assert_allclose(got, np.pi * sum(terms), rtol=20 * np.finfo(dtype).eps)


def test_long_float32_sums_of_adjoints():
    def f(k, p, w, x):
        return np.sum(k * x) + np.sum(p[1] * x) + np.sum(x @ w) + np.sum(x * w)

    x, w = np.full((400_000, 5), 0.1, np.float32), np.ones(5, np.float32)
    by_k, by_p, by_w = rg.grad(f, (0, 1, 2))(np.float32(2), w[:2].copy(), w, x)
    np.testing.assert_allclose([by_k, by_p[1], *by_w], [2e5, 2e5, *[8e4] * 5], rtol=1e-6)

"""A smooth function has its slope at the origin of polar coordinates, and where pieces meet."""

import math

import numpy as np
import pytest
from checks import agree, wiggle

import retrograd as rg

pytestmark = pytest.mark.filterwarnings("error")


def gradients(f, *args):
    """In both modes, compiled."""
    return [rg.jacobian(f, mode=mode, fallback=False)(*args) for mode in ("reverse", "forward")]


def turned(p):
    r, t = math.hypot(p[0], p[1]), math.atan2(p[1], p[0])
    return r * math.cos(t) + 2 * r * math.sin(t)


def by_complex_numbers(p):
    z = p[0] + 1j * p[1]
    return (abs(z) * np.exp(1j * np.angle(z)) * (1 - 2j)).real


def in_two_steps(p):
    r, t = math.sqrt(p[0] ** 2 + p[1] ** 2), math.atan2(-p[1], p[0])
    x, y = math.expm1(r) * math.cos(t), math.sin(r) * math.sin(t)
    return (x * math.cos(t) + y * math.sin(t)) * (math.cos(t) - 2 * math.sin(t))


def on_the_axis_of_a_sphere(p):
    across = math.hypot(p[0], p[1])
    r, tilt, turn = (
        math.hypot(across, p[2] + 3),
        math.atan2(across, p[2] + 3),
        math.atan2(p[1], p[0]),
    )
    return r * math.sin(tilt) * (math.cos(turn) + 2 * math.sin(turn))


@pytest.mark.heavy(keep=1)
@pytest.mark.parametrize("f", [turned, by_complex_numbers, in_two_steps, on_the_axis_of_a_sphere])
def test_the_slope_at_the_origin(f):
    for origin in (np.zeros(3), -np.zeros(3)):
        agree(gradients(f, origin), [[1, 2, 0]] * 2)
    point = np.array([0.3, -0.4, 0.1])
    agree(rg.value_and_grad(f)(point)[0], f(point))
    rg.check_grads(f, (point,))


def zernike(centre, xs, ys, weights):
    x, y = xs - centre[0], ys - centre[1]
    r, t = np.sqrt(x**2 + y**2), np.arctan2(y, x)
    radial = np.zeros_like(r)
    for k in range(len(r) - 3):
        radial += r ** (2 * k + 1)
    return np.sum(weights * (radial * np.sin(t + 0.3) + r**2 * np.cos(2 * t)))


@pytest.mark.heavy
@pytest.mark.parametrize("at_centre", [0.0, 1.0])
def test_a_grid_with_a_point_at_its_centre(at_centre):
    xs, weights = np.arange(-2.0, 3), np.array([0.1, 0.2, at_centre, 0.3, 0.4])
    steps = 1e-6 * np.eye(2)
    want = [
        (zernike(h, xs, 2 * xs, weights) - zernike(-h, xs, 2 * xs, weights)) / 2e-6 for h in steps
    ]
    agree(gradients(zernike, np.zeros(2), xs, 2 * xs, weights), [want] * 2, 1e-8)


@pytest.mark.heavy
def test_pairs_with_their_diagonal():
    def f(p, w):
        gaps = p[:, None] - p
        r, t = np.linalg.norm(gaps, axis=2), np.arctan2(gaps[..., 1], gaps[..., 0])
        return np.sum(w * r * np.sin(t))

    p, w = wiggle((6, 2)), wiggle((6, 6), 1.0)
    agree(gradients(f, p, w), [np.outer(w.sum(1) - w.sum(0), [0, 1])] * 2)
    row = w[:1]  # it broadcasts, so nothing is fused
    agree(rg.grad(f)(p, row), np.outer(row.sum() - 6 * row[0], [0, 1]))


def saddle(p):
    return math.hypot(p[0], p[1]) ** 2 * math.cos(2 * math.atan2(p[1], p[0]))


def scaled(p, size):
    return math.hypot(p[0] / size, p[1] / size) * math.cos(math.atan2(p[1], p[0]))


def by_norm(p):
    return np.linalg.norm(p) * math.sin(math.atan2(p[1], p[0]))


def pursuit(p, steps):
    x, y = p[0], p[1]
    for _ in range(steps):
        r, t = math.hypot(x, y), math.atan2(y, x)
        x, y = r * math.cos(t + 0.1), r * math.sin(t + 0.1)
    return x


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("derivative", "others", "want"),
    [
        (rg.hessian(saddle), (), np.diag([2.0, -2])),
        (rg.grad(scaled), (2.0,), [0.5, 0]),
        (rg.grad(by_norm), (), [0, 1]),
        (rg.grad(pursuit), (5,), [math.cos(0.5), -math.sin(0.5)]),
    ],
)
def test_a_limit_that_is_not_taken_warns_only_at_the_origin(derivative, others, want):
    agree(derivative(np.array([0.3, 0.4]), *others), want)
    with pytest.warns(rg.DerivativeWarning, match="(?s)origin.*atan2"):
        derivative(np.zeros(2), *others)


def by_arrays(p, power, weight):
    xs = np.arange(-2.0, 3) * np.ones((2, 1)) - p[:2, None]
    r, t = np.sqrt(xs[0] ** 2 + xs[1] ** 2), np.arctan2(xs[1], xs[0])
    return np.sum(np.where(r > 0, 1, weight) * r**power * np.sin(power * t))


def test_the_interpreted_tier_warns_only_where_a_slope_is_lost(monkeypatch):
    monkeypatch.setenv("RETROGRAD_DISABLE_JIT", "1")
    origin = np.zeros(2)
    for f, others in ((turned, ()), (by_complex_numbers, ()), (by_norm, ()), (by_arrays, (1, 1.0))):
        with pytest.warns(rg.DerivativeWarning, match="origin"):
            rg.grad(f)(origin, *others)
    with pytest.warns(rg.DerivativeWarning, match="origin"):
        rg.hessian(saddle)(origin)
    agree(rg.grad(saddle)(origin), [0, 0])
    agree(rg.grad(by_arrays)(origin, 2, 1.0), [0, 0], 1e-9)
    agree(rg.grad(by_arrays)(origin, 1, 0.0), [0, -4], 1e-9)


def both_sides(x):
    return np.sum(np.piecewise(x, [x < 0, x > 0], [np.sin, lambda e: e + e * e]))


def named_masks_and_a_default(x):
    below, above = (x > -2) & (x < 0), ~(x <= 0)
    return np.sum(np.piecewise(x, [below, above], [np.exp, lambda e: 1 + e, 1.0]))


def with_a_dead_zone(x):
    return np.sum(np.piecewise(x, [x < -0.5, x > 0.5], [lambda e: e, lambda e: e]))


def with_a_jump(x):
    return np.sum(np.piecewise(x, [x < 0, x > 0], [lambda e: e - 1, lambda e: e + 1]))


@pytest.mark.heavy(keep=1)
@pytest.mark.parametrize(
    ("f", "want"),
    [
        (both_sides, [1, 1, 3, math.cos(1), 1]),
        (named_masks_and_a_default, [1, 1, 1, math.exp(-1), 1]),
        (with_a_dead_zone, [0, 0, 1, 1, 0]),
        (with_a_jump, [0, 0, 1, 1, 0]),
    ],
)
def test_a_point_between_two_pieces_joins_one_if_no_value_changes(f, want):
    x = np.array([0.0, -0.0, 1, -1, 0])
    value, gradient = rg.value_and_grad(f, fallback=False)(x)
    agree(value, f(x))
    agree(gradient, want)


def test_pieces_are_joined_in_the_interpreted_tier_too(monkeypatch):
    monkeypatch.setenv("RETROGRAD_DISABLE_JIT", "1")
    x = np.array([0.0, -0.0, 1, -1, 0])
    agree(rg.grad(both_sides)(x), [1, 1, 3, math.cos(1), 1])
    agree(rg.grad(both_sides)(np.zeros(3)), np.ones(3))
    agree(rg.grad(with_a_jump)(x), [0, 0, 1, 1, 0])


def by_branches(v):
    return sum(u if u > 0 else math.sin(u) if u < 0 else 0.0 for u in v)


def by_stores(v):
    out = np.zeros(len(v))
    out[v > 0] = v[v > 0]
    out[v < 0] = np.sin(v[v < 0])
    return out.sum()


@pytest.mark.parametrize("f", [by_branches, by_stores])
def test_the_interpreted_tier_warns_of_cases_that_it_cannot_join(f, monkeypatch, recwarn):
    monkeypatch.setenv("RETROGRAD_DISABLE_JIT", "1")
    rg.grad(f)(np.array([1.0, -1]))
    rg.grad(lambda v: sorted([v[0], v[1], v[0]])[0] + both_sides(v))(np.zeros(2))
    assert not recwarn
    with pytest.warns(rg.DerivativeWarning, match="leave out a tie"):
        rg.grad(f)(np.array([1.0, 0]))

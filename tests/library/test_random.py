"""Compiled draws are NumPy's and Python's own, and leave each generator where they would."""

import random

import numpy as np
import pytest

import retrograd as rg


def mixed(rng):
    return rng.normal(0.3, 1.7, 700), rng.permutation(5), rng.random(), rng.uniform(-1, 2, 3)


def state(rng):
    return repr(rng.get_state() if hasattr(rng, "get_state") else rng.bit_generator.state)


@pytest.mark.heavy(keep=2)
@pytest.mark.parametrize(
    "make",
    [
        np.random.default_rng,
        np.random.RandomState,
        lambda seed: np.random.Generator(np.random.MT19937(seed)),
    ],
)
def test_a_generator_that_is_passed_in_goes_on_bit_for_bit(make):
    ours, theirs = make(5), make(5)
    for _ in range(2):
        np.testing.assert_equal(rg.jit(mixed)(ours), mixed(theirs))
        assert state(ours) == state(theirs)


@pytest.mark.heavy
def test_seeds_of_any_width_give_numpys_stream():
    def first(seed):
        return np.random.default_rng(seed).random(2)

    for seed in ([0], [2**40 + 3, 1], [1, 2, 3, 4, 5, 6]):
        np.testing.assert_array_equal(rg.jit(first)(np.array(seed)), first(seed))


def test_the_global_generators_advance_once_under_a_derivative():
    def noisy(x):
        return np.sum(x * np.random.randn(len(x))) * random.gauss(1.0, 0.1) + np.random.rand()

    def run(function):
        np.random.seed(1)
        random.seed(2)
        return function(np.ones(3)), np.random.randn(), random.gauss()

    value, *after = run(noisy)
    found, *ours = run(rg.value_and_grad(rg.jit(noisy)))
    assert (found[0], ours) == (pytest.approx(value), after)


def walk(x, rng, steps):
    u = np.full(50, x)
    for _ in range(steps):
        u[:] = np.sin(u) + 0.1 * x * rng.standard_normal(50)
    return u.sum()


def test_checkpoints_draw_the_same_numbers_again():
    above, below = (walk(0.5 + h, np.random.default_rng(0), 400) for h in (1e-6, -1e-6))
    ours, theirs = np.random.default_rng(0), np.random.default_rng(0)
    slope = rg.grad(rg.jit(walk), memory=60_000)(0.5, ours, 400)
    walk(0.5, theirs, 400)
    assert slope == pytest.approx((above - below) / 2e-6, 1e-6)
    assert state(ours) == state(theirs)


def test_a_generator_for_each_iteration_is_parallel():
    def mean(x, n):
        total = 0.0
        for i in rg.prange(n):
            total += np.random.default_rng([3, i]).normal(x, x) ** 2
        return total / n

    assert rg.grad(rg.jit(mean))(0.5, 300) == pytest.approx(4 * mean(0.5, 300))


def test_a_shared_generator_is_a_race():
    def fill(out, rng):
        for i in rg.prange(len(out)):
            out[i] = rng.random()

    with pytest.raises(rg.RaceError, match="iterations"):
        rg.jit(fill)(np.zeros(9), np.random.default_rng(0))


def test_a_draw_by_rejection_has_no_derivative_by_its_shape():
    def f(shape, scale):
        return np.random.default_rng(0).gamma(shape, scale)

    assert rg.grad(rg.jit(f), 1)(2.0, 3.0) == pytest.approx(f(2.0, 1.0))
    with pytest.raises(rg.CompileError, match="no derivative by `shape"):
        rg.grad(rg.jit(f))(2.0, 3.0)


@pytest.mark.heavy
def test_a_generator_that_is_passed_in_can_be_returned():
    def step(x, rng):
        return x * rng.normal(), rng

    ours, theirs = np.random.default_rng(3), np.random.default_rng(3)
    (value, returned), slope = rg.value_and_grad(step, has_aux=True)(2.0, ours)
    assert returned is ours and (value, slope) == (2 * (z := theirs.normal()), z)
    assert rg.jit(step)(1.0, ours) == (theirs.normal(), ours)
    with pytest.raises(rg.CompileError, match="handed back"):
        rg.jit(lambda seed: np.random.default_rng(seed))(1)
